"""Marginal tests of dimension, and the dimension that they suggest."""

from collections.abc import Sequence
from math import nan

import numpy as np
import pandas as pd

from sdrformula.core.fit import Fit, Spectrum
from sdrformula.core.hypothesis import HasDimensionTest, Test
from sdrformula.errors import UnsupportedError

_ALWAYS = ("statistic", "df", "pvalue")


def testable_dimensions(fit: Fit) -> int:
    """How many null dimensions 0, 1, … can be tested: past the rank there is nothing left."""
    return min(fit.numdir, fit.estimate.rank)


def dimension_table(fit: Fit) -> pd.DataFrame:
    """The method's large-sample tests, a row for each null dimension."""
    if not isinstance(fit.method, HasDimensionTest):
        other = (
            "permutation_test()"
            if isinstance(fit.estimate, Spectrum)
            else 'select_dimension(by="cv")'
        )
        raise UnsupportedError(
            f'method="{fit.method.name}" has no large-sample test of dimension. Use {other}.'
        )
    tests = fit.method.dimension_tests(fit, testable_dimensions(fit))
    table = tabulate(tests, pd.RangeIndex(len(tests), name="d"))
    chosen = tests[first_not_rejected([test.pvalue for test in tests]) :][:1]
    table.attrs["notes"] = [test.caveat for test in chosen if test.caveat]
    return table


def tabulate(tests: Sequence[Test], index: "pd.Index[str] | pd.Index[int]") -> pd.DataFrame:
    """A row for each test, and a column for each field that any of them has."""
    rows = [test.values() for test in tests]
    names = [name for name in vars(Test(0, 0, 0)) if any(name in row for row in rows)]
    columns = {name: np.array([row.get(name, nan) for row in rows]) for name in names or _ALWAYS}
    return pd.DataFrame(columns, index, copy=False)


def first_not_rejected(pvalues: Sequence[float], level: float = 0.05) -> int:
    """The dimension that sequential tests choose; their number if every one rejects."""
    return next((m for m, pvalue in enumerate(pvalues) if pvalue > level), len(pvalues))
