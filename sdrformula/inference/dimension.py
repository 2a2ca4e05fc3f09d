"""Tests of dimension: the method's classical one, beside the one that needs no conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import isnan, nan
from typing import ClassVar

import numpy as np
import pandas as pd

from sdrformula.data import Dataset
from sdrformula.engine.fit import Fit
from sdrformula.engine.hypothesis import ClassicalTest
from sdrformula.engine.progress import progress
from sdrformula.engine.source import MemorySource
from sdrformula.engine.threads import threads_for
from sdrformula.errors import UnsupportedError, warn
from sdrformula.inference.sufficiency import LEVEL, MOST_GROUPS, Sufficiency

ROWS_PER_GROUP = 10  # with fewer, a link in each group leaves little to test


@dataclass(frozen=True)
class Test:
    """The outcome of one hypothesis test.

    Attributes
    ----------
    statistic, df
        Of the method's classical test, with dr's digits where dr has it right; NaN if it has none.
    pvalue
        The p-value to act on, which needs no condition on the predictors. It is not a function of
        `statistic`.
    pvalue_normal, pvalue_indep, pvalue_general, pvalue_restricted
        The classical p-values, as dr prints them; None where the method has no such law.
    caveat
        Why `pvalue` is NaN for a term that is a function of the others; or a sentence about the
        classical test, if it needs one.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
    >>> test = SDR(y, x).fit().coordinate_test("~ . - x1")
    >>> bool(test.pvalue < 0.01)
    True
    """

    __test__: ClassVar[bool] = False  # not a test case, whatever pytest makes of the name

    statistic: float = nan
    df: float = nan
    pvalue: float = nan
    pvalue_normal: float | None = None
    pvalue_indep: float | None = None
    pvalue_general: float | None = None
    pvalue_restricted: float | None = None
    caveat: str | None = None

    @classmethod
    def of(cls, classical: ClassicalTest | None, pvalue: float) -> "Test":
        """A classical test, if there is one, beside our p-value."""
        if classical is None:
            return cls(pvalue=pvalue)
        return cls(pvalue=pvalue, caveat=classical.caveat, **classical.values())

    def values(self) -> dict[str, float]:
        """The numbers that this test has.

        Returns
        -------
        dict
            By the name of the attribute.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> "pvalue" in SDR(y, x).fit().coordinate_test("~ . - x1").values()
        True
        """
        return {k: v for k, v in vars(self).items() if not isinstance(v, str | None)}

    def __repr__(self) -> str:
        shown = [f"{k}={v:.6g}" for k, v in self.values().items()]
        shown += [f"caveat={self.caveat!r}"] * bool(self.caveat and isnan(self.pvalue))
        return f"Test({', '.join(shown)})"


def testable_dimensions(fit: Fit) -> int:
    """How many null dimensions 0, 1, … are shown: past the rank the method has no direction."""
    return min(fit.numdir, fit.estimate.rank)


def classical_tests(fit: Fit) -> list[ClassicalTest]:
    """The method's own large-sample tests, if it has any. All of them take rows as independent."""
    if fit.source.head().cluster is not None:
        return []
    with threads_for(fit.source.n, fit.estimate.scale.p):
        return fit.method.dimension_tests(fit, testable_dimensions(fit))


def classical_table(fit: Fit) -> pd.DataFrame:
    """The classical columns alone."""
    if not (tests := classical_tests(fit)):
        raise UnsupportedError(
            f'This fit by method="{fit.method.name}" has no classical test, as with cluster=, '
            "ridge=, censoring or a kernel of your own. Leave out classical=True."
        )
    return tabulate([test.values() for test in tests], pd.RangeIndex(len(tests), name="d"))


@progress("Testing the dimension")
def dimension_table(tests: Sufficiency) -> pd.DataFrame:
    """A row for each null dimension, with the classical columns and `pvalue`."""
    fit, classical = tests.fit, classical_tests(tests.fit)
    count = max(len(classical), testable_dimensions(fit))
    if not fit.source.schema.responses:
        found = [test.values()["pvalue_normal"] for test in classical]
    elif (reason := tests.obstacle(0)) and not classical:
        raise UnsupportedError(
            f"The dimension cannot be tested: {reason}.{in_place_of_tests(tests)}"
        )
    else:
        found = [tests.pvalue(d) for d in range(count)]
        if (d := first_not_rejected(found)) < count and isnan(found[d]):
            warn(f"There is no pvalue from d = {d} on: {tests.obstacle(d)}.{for_groups(tests)}")
    rows = [Test.of(test, pvalue).values() for test, pvalue in zip_longest(classical, found)]
    return tabulate(rows, pd.RangeIndex(len(rows), name="d"))


def for_groups(tests: Sufficiency) -> str:
    """What to run if the groups are too many or too small for a link in each; otherwise ""."""
    source = tests.fit.source
    groups = len(source.schema.groups)
    if groups <= MOST_GROUPS and tests.fit.nobs >= ROWS_PER_GROUP * groups:
        return ""
    name = (Dataset(source).names.group or "g").lstrip("~ ")
    return (
        f' For a level in each group, use method="auto" with covariates="~ factor({name})" in '
        "place of group=."
    )


def in_place_of_tests(tests: Sufficiency) -> str:
    """How to choose the dimension when there is no pvalue."""
    return for_groups(tests) or " Use select_dimension()."


def leading_pvalues(tests: Sufficiency, level: float = LEVEL) -> list[float] | None:
    """The p-values as far as the first that is not rejected; None if there are none."""
    fit = tests.fit
    if not fit.source.schema.responses:
        return dimension_table(tests)["pvalue"].tolist()
    if tests.obstacle(0):
        return None
    most = testable_dimensions(fit)
    return [tests.pvalue(d) for d in range(min(tests.needed(most, level) + 1, most))]


def shortfall(tests: Sufficiency, d: int, level: float = LEVEL) -> str:
    """A sentence for when y may need more than the d directions suggested; otherwise ""."""
    fit = tests.fit
    if d >= fit.estimate.scale.p:
        return ""
    if d == fit.numdir < fit.estimate.rank:
        return (
            "This is the largest dimension tried, so y may need more. Refit with a larger numdir."
        )
    if not fit.source.schema.responses:
        return ""
    if reason := tests.obstacle(d):
        return f"Whether {d} is enough cannot be tested: {reason}."
    if tests.pvalue(d) <= level:
        return f"y needs more directions than the {d} that this fit can show. Run {_remedy(fit)}."
    return ""


def misdirection(tests: Sufficiency, d: int) -> str:
    """A sentence for when the method's d directions are not those that y needs; otherwise ""."""
    if not tests.misdirected(d):
        return ""
    finding = f"The first {d} directions say clearly less about y than the best {d} would."
    if d == 1:
        finding = "Dir1 says clearly less about y than the best direction would."
    fit = tests.fit
    several = len(fit.source.schema.responses) > 1
    # No method would do better than these.
    if fit.estimate.dimension is not None or (several and not fit.method.conditions):
        return f"{finding} select_dimension().basis has those."
    if (enough := tests.carrying(d)) is not None:
        return f"{finding} Use this fit's first {enough} directions, or run {_remedy(fit)}."
    return f"{finding} Run {_remedy(fit)}."


def _remedy(fit: Fit) -> str:
    """A method that needs no condition on the predictors, and that takes these data."""
    several = len(fit.source.schema.responses) > 1
    method = 'method="mave" with space="central"' if several else 'method="auto"'
    return method if isinstance(fit.source, MemorySource) else f"{method} on a sample in memory"


def first_not_rejected(pvalues: Sequence[float], level: float = LEVEL) -> int:
    """The dimension that sequential tests choose; their number if every one rejects."""
    return next((m for m, pvalue in enumerate(pvalues) if not pvalue <= level), len(pvalues))


def tabulate(
    rows: Sequence[Mapping[str, float]], index: "pd.Index[str] | pd.Index[int]"
) -> pd.DataFrame:
    """A row for each test's values."""
    return pd.DataFrame({k: np.array(v) for k, v in columns(rows).items()}, index, copy=False)


def columns(rows: Sequence[Mapping[str, float]]) -> dict[str, list[float]]:
    """`pvalue` and each field that any of the tests has, with NaN where one lacks it."""
    present = {k for row in rows for k, value in row.items() if k == "pvalue" or not isnan(value)}
    present = present if rows else set(Test().values())
    return {name: [row.get(name, nan) for row in rows] for name in vars(Test()) if name in present}
