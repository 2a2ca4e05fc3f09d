"""Tests that the subspace does not involve some predictors."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from sdrformula.data import Dataset
from sdrformula.engine.fit import Fit
from sdrformula.engine.hypothesis import ClassicalTest
from sdrformula.engine.progress import progress
from sdrformula.engine.spectrum import normalize
from sdrformula.engine.threads import threads_for
from sdrformula.engine.types import Matrix
from sdrformula.errors import SDRError, UnsupportedError, check_count, warn
from sdrformula.inference.dimension import Test, for_groups
from sdrformula.inference.sufficiency import Restricted, Sufficiency

DETERMINED = "No test: it is a function of the other terms."

Terms = str | Sequence[str]


def named_terms(data: Dataset, terms: Terms | None) -> set[str]:
    """The labels of the terms in a formula such as "~ . - x1", or in a list."""
    return set() if terms is None else {data.terms[i].label for i in data.select(terms)}


def hypothesis_contrast(
    fit: Fit, data: Dataset, hypothesis: Terms | ArrayLike, names: list[str]
) -> Matrix:
    """The contrast for the terms, or the directions, that stay."""
    if np.asarray(hypothesis).dtype.kind != "U":
        return span_contrast(fit, hypothesis, names)
    stay = named_terms(data, hypothesis)  # type: ignore[arg-type]
    leaving = (term for term in data.terms if term.label not in stay)
    return column_contrast(fit, (j for term in leaving for j in term.columns))


def column_contrast(fit: Fit, columns: Iterable[int]) -> Matrix:
    """The contrast that tests these design columns, less any that the fit dropped."""
    contrast = np.equal.outer(fit.estimate.scale.kept, list(columns))
    return contrast[:, contrast.any(axis=0)].astype(float)


def span_contrast(fit: Fit, given: ArrayLike, names: list[str]) -> Matrix:
    """The contrast that tests whether the subspace lies within the columns `given`."""
    if isinstance(given, pd.DataFrame | pd.Series) and not isinstance(given.index, pd.RangeIndex):
        if sorted(map(str, given.index)) != sorted(names):
            raise SDRError(f"The rows of the hypothesis must be those of params: {names}.")
        given = given.rename(index=str).loc[names]
    scale, span = fit.estimate.scale, np.asarray(given, dtype=float)
    span = span[:, None] if span.ndim == 1 else span
    if span.ndim != 2 or len(span) != scale.p or not np.isfinite(span).all():
        raise SDRError(
            f"A hypothesis matrix needs finite numbers in {scale.p} rows, one for each row of "
            f"params, not shape {span.shape}. Its columns span the directions that stay."
        )
    return np.asarray(null_space(normalize(span[:, span.any(axis=0)]).T), dtype=float)


class CoordinateTest(NamedTuple):
    """A test, and the fit without the predictors that it tests."""

    test: Test
    restricted: Restricted


@progress("Testing predictors")
def coordinate_tests(
    tests: Sufficiency, contrasts: Sequence[Matrix], d: int | None, start: Matrix | None = None
) -> list[CoordinateTest]:
    """For each contrast C, test that C′β = 0 for every direction β.

    `start`, on the x scale, is a basis that is known to suffice, which saves the search for one.
    """
    fit = tests.fit
    _check(fit, contrasts, d)
    if not contrasts:
        return []
    classical = _classical(fit, contrasts, d)
    if not fit.source.schema.responses:
        found = [Restricted(t.values()["pvalue_normal"], t.statistic, None) for t in classical]
    elif reason := tests.obstacle_to_predictors():
        if not classical:
            raise UnsupportedError(f"The predictors cannot be tested: {reason}.{for_groups(tests)}")
        warn(f"There is no pvalue, only the classical test: {reason}.{for_groups(tests)}")
        found = [Restricted(nan, test.statistic, None) for test in classical]
    else:
        return _with_pvalues(tests, contrasts, classical, d, start)
    pairs = zip(classical, found, strict=True)
    return [CoordinateTest(Test.of(test, ours.pvalue), ours) for test, ours in pairs]


def _with_pvalues(
    tests: Sufficiency,
    contrasts: Sequence[Matrix],
    classical: list[ClassicalTest],
    d: int | None,
    start: Matrix | None,
) -> list[CoordinateTest]:
    """Our test of each contrast, unless its null is true by construction."""
    asked = [k for k, c in enumerate(contrasts) if not tests.dependence.determined(c)]
    found = {}
    if asked:
        answers = tests.test_predictors([contrasts[k] for k in asked], d, start)
        found = dict(zip(asked, answers, strict=True))
    return [
        CoordinateTest(Test.of(test, found[k].pvalue), found[k])
        if k in found
        else CoordinateTest(
            replace(Test.of(test, nan), caveat=DETERMINED), Restricted(nan, nan, None)
        )
        for k, test in zip_longest(range(len(contrasts)), classical)
    ]


def _classical(fit: Fit, contrasts: Sequence[Matrix], d: int | None) -> list[ClassicalTest]:
    if fit.source.head().cluster is not None:
        return []
    with threads_for(fit.source.n, fit.estimate.scale.p):
        return fit.method.coordinate_tests(fit, contrasts, d)


def joint_test(tests: Sufficiency, contrast: Matrix, d: int) -> Test:
    """Test the dimension and the contrast together. Each has half the level."""
    fit = tests.fit
    check_count("d", d, 1)
    _check(fit, [contrast], d)
    if (classical := fit.method.joint_test(fit, contrast, d)) is None:
        raise UnsupportedError(
            f'method="{fit.method.name}" has no joint test; "ire" does. Or use coordinate_test().'
        )
    pvalues = [tests.pvalue(d), coordinate_tests(tests, [contrast], d)[0].test.pvalue]
    independent = fit.source.head().cluster is None
    return Test.of(classical if independent else None, float(np.minimum(2 * np.min(pvalues), 1)))


def _check(fit: Fit, contrasts: Sequence[Matrix], d: int | None) -> None:
    if d is not None:
        check_count("d", d, 1, fit.estimate.scale.p)
    if any(contrast.shape[1] == 0 for contrast in contrasts):
        raise SDRError(
            "The hypothesis removes no column of the fit, so there is nothing to test. It names "
            'what stays: "~ . - x1" tests x1.'
        )
