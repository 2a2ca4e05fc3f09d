"""The idioms of other R packages are refused with what to write here, and that advice works."""

import re

import numpy as np
import pandas as pd
import pytest

from sdrformula import FormulaError
from sdrformula.data import from_formula

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["y", "x", "z"]).assign(
    firm=np.arange(60) % 5, year=2000 + np.arange(60) % 3
)


def refusal(right):
    with pytest.raises(FormulaError) as caught:
        from_formula(f"y ~ x + {right}", DATA, {})
    return str(caught.value)


@pytest.mark.parametrize(
    ("right", "advice"),
    [
        ("z:strata(firm)", "group="),
        ("tt(z)", "group="),
        ("frailty.gamma(firm)", "cluster="),
        ("Error(firm/year)", "cluster="),
        ("(1 | firm/year)", 'cluster="firm"'),
        ("(z || firm)", 'cluster="firm"'),
        ("mgcv::s(z)", "ns(x, 3)"),
        ("i(year, z, ref = 2001)", "relevel("),
        ("l(z, 1)", "shift(1)"),
        ("stats::lag(z)", "shift(1)"),
        ("csw(z, year)", "update("),
        ("firm^year", "interaction(firm, year"),
        ("1 | firm | z ~ year", "Instrumental"),
        ("C(firm, contr.sum)", "relevel("),
        ("relevel(factor(year), ref = 2001)", 'ref = "2001"'),
        ("I(z - weighted.mean(z, year))", "sum(w * x)"),
        ("I(z > 0 && x > 0)", "Use &"),
    ],
)
def test_an_idiom_names_ours(right, advice):
    assert advice in refusal(right)


@pytest.mark.parametrize(
    ("effects", "rank"), [("firm + year", 4 + 2), ("firm^year", 15 - 1), ("firm[z]", 4 + 5)]
)
def test_the_advised_fixed_effects_span_those_of_fixest(effects, rank):
    terms = re.search('covariates="~ (.*?)"', refusal(f"z | {effects}"))[1]
    x = from_formula(f"y ~ {terms}", DATA, {}).source.rows("").x
    assert np.linalg.matrix_rank(x - x.mean(axis=0)) == rank
