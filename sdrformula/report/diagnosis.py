"""What `diagnose()` says: each finding, whether it bears on the method, and what to do."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from sdrformula.data import Dataset, factor_columns, normalized_formula
from sdrformula.diagnostics.conditions import (
    LEAST_ROWS,
    LEVEL,
    LIMITS,
    Check,
    check_conditions,
    needs,
    with_cluster_pvalues,
)
from sdrformula.diagnostics.reslice import reslice
from sdrformula.diagnostics.sample import ScaledSample, take_sample
from sdrformula.engine.fit import Fit, check_support, fit_method
from sdrformula.engine.source import MemorySource
from sdrformula.errors import SDRError, UnsupportedError
from sdrformula.estimators import METHODS
from sdrformula.inference.dimension import misdirection
from sdrformula.inference.selection import evident_dimension
from sdrformula.inference.sufficiency import TOLERABLE_ANGLE, Sufficiency
from sdrformula.report import formats
from sdrformula.report.markup import Grid, Page


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Whether the data suit the method. Print it to read the findings.

    Attributes
    ----------
    table : DataFrame
        A row for each check. It is `ok` unless its `value` is over its `limit` and its `pvalue`
        under 0.01; then it has a `finding` and a `remedy`. `needed` says whether this method
        relies on the condition.
    slicings : DataFrame or None
        For other slicings, the suggested `d`, and the `agreement` (smallest canonical
        correlation) with the fit on the leading directions, of which `compared` are clear.
    outliers : Index
        The rows that dominate the covariance, farthest first. Out of core, positions among the
        rows used.
    notes : list of str
        What was not checked, and whether a failure did little harm.
    caution : str
        Empty, unless the method's directions are measurably off those that y needs.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
    >>> "linearity" in SDR(y, x).fit().diagnose().table.index
    True
    """

    table: pd.DataFrame
    slicings: pd.DataFrame | None
    outliers: "pd.Index[Any]"
    notes: list[str] = field(default_factory=list)
    caution: str = ""
    _names: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether every condition that the method needs passed, and there is no `caution`.

        Returns
        -------
        bool

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> SDR(y, x).fit().diagnose().ok
        True
        """
        return bool(self.table["ok"][self.table["needed"]].all()) and not self.caution

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    def _page(self) -> Page:
        last = [*self.notes, *[f"Caution: {self.caution}"] * bool(self.caution)]
        if self.table.empty:
            return Page(["Diagnostics"], [], last)
        rows = [
            [
                str(name),
                f"{row.value:.2f}",
                f"{row.limit:.2f}",
                formats.pvalue(row.pvalue),
                "ok" if row.ok else "FAILS" if row.needed else "fails, not needed",
            ]
            for name, row in self.table.iterrows()
        ]
        grid = Grid("Diagnostics", ["", "value", "limit", "pvalue", "verdict"], rows)
        rule = f"A check fails if its value is over the limit and its pvalue under {LEVEL}."
        notes = [rule, *(self._findings() or ["No check fails."]), *last]
        return Page([], [grid], notes, self._names)

    def _findings(self) -> list[str]:
        lines = []
        for name, row in self.table[~self.table["ok"]].iterrows():
            lines.append(f"{str(name).capitalize()}: {row.finding}. {row.remedy}")
        if len(self.outliers):
            more = ", ..." * (len(self.outliers) > 10)
            lines.append(f"Outliers: {', '.join(map(str, self.outliers[:10]))}{more}")
        return lines


def diagnose(tests: Sufficiency, data: Dataset) -> Diagnosis:
    """Run every check."""
    fit = tests.fit
    d = evident_dimension(fit, tests)
    sample = take_sample(fit, d, factor_columns(data))
    checks, slicings = check_conditions(sample), None
    notes = _left_out(sample, fit.estimate.scale.p)
    if fit.source.head().cluster is not None:
        checks = with_cluster_pvalues(checks, fit, d, factor_columns(data))
        notes.append("Rows in a cluster are dependent, so the p-values are from one row of each.")
    if resliced := reslice(tests):
        check, slicings = resliced
        checks.append(check)
    remedies = _remedies(fit, data, d, [check for check in checks if check.fails()])
    table = pd.DataFrame(
        [
            (c.value, LIMITS[c.name], c.pvalue, not c.fails(), needs(fit.method, c.name))
            + ((c.finding, remedies[c.name]) if c.fails() else ("", ""))
            for c in checks
        ],
        index=pd.Index([check.name for check in checks], name="check"),
        columns=["value", "limit", "pvalue", "ok", "needed", "finding", "remedy"],
    ).astype({"ok": bool, "needed": bool})
    far: Any = next((c.rows for c in checks if c.rows is not None and c.fails()), [])
    index = data.index if isinstance(fit.source, MemorySource) else pd.RangeIndex(fit.source.n)
    off = misdirection(tests, d) if needs(fit.method, "linearity") else ""
    failed = (table["needed"] & ~table["ok"]).any()
    if failed and (angle := tests.angle(d)) <= TOLERABLE_ANGLE:
        notes.insert(0, f"Even so, the fit is only {angle:.0f} degrees from what y needs.")
    return Diagnosis(
        table, slicings, index.take(list(dict.fromkeys(far))), notes, off, sample.names
    )


def _remedies(fit: Fit, data: Dataset, d: int, failures: list[Check]) -> dict[str, str]:
    """What to do about each failure. Only what works on these data is named, so no advice loops."""
    needed = {check.name for check in failures if needs(fit.method, check.name)}
    mended = needed & _passed_on_normal_scores(fit, data, d) if needed - {"slicing"} else set()
    try:
        check_support(
            METHODS["auto"](), fit.source.with_outcomes(fit.source.outcomes().replace(labels=None))
        )
        other = 'method="auto" does not rely on it.'
    except UnsupportedError:
        other = "The directions may be biased, but the pvalue of a test does not rely on it."

    def remedy(name: str) -> str:
        if name not in needed:
            return "This method does not rely on that."
        steps = ["See whether the rows in outliers are errors."] * (name == "influence")
        steps += ['transform_predictors("normal_scores") mends this.'] * (name in mended)
        return " ".join([*steps, other])

    return {check.name: remedy(check.name) for check in failures}


def _passed_on_normal_scores(fit: Fit, data: Dataset, d: int) -> set[str]:
    """The checks that a refit on normal scores passes; none if there can be no such refit."""
    try:
        data = data.update(normalized_formula(data, "normal_scores"), {})
        refit = fit_method(fit.method, data.source, fit.numdir)
        sample = take_sample(refit, min(d, refit.numdir), factor_columns(data))
    except SDRError:
        return set()
    return {check.name for check in check_conditions(sample) if not check.fails()}


def _left_out(sample: ScaledSample, p: int) -> list[str]:
    if len(sample.usual) < LEAST_ROWS:
        return [f"The predictors were not checked: that takes {LEAST_ROWS} rows."]
    notes = []
    if len(sample.names) < p:
        notes.append(f"Checked the {len(sample.names)} of {p} columns that load most.")
    if discrete := len(sample.names) - sample.continuous:
        notes.append(
            f"Checked for linearity only: {discrete} of {p} columns, which are indicators or parts "
            "of a factor."
        )
    return notes
