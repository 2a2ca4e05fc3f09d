"""What `diagnose()` says: each finding, whether it bears on the method, and what to do."""

from dataclasses import dataclass, field
from math import isnan
from typing import TYPE_CHECKING, Any

import pandas as pd

from sdrformula.core.fit import Method
from sdrformula.core.source import MemorySource
from sdrformula.data import factor_columns
from sdrformula.inference.conditions import LEAST_ROWS, LIMITS, Check, check_conditions
from sdrformula.inference.reslice import reslice
from sdrformula.inference.screen import QUICK, THOROUGH, Screen, screen
from sdrformula.report.markup import Grid, as_html, wrap
from sdrformula.report.prediction import evident_dimension

if TYPE_CHECKING:
    from sdrformula.results import SDRResults

_REMEDIES = {
    "linearity": 'Try transform_predictors("normal_scores"), or weights from '
    'sdrformula.elliptical_weights(), or method="mave", which does not need linearity.',
    "constant variance": 'Try transform_predictors("normal_scores"), or method="sir" or "mave", '
    "which do not need a constant variance.",
    "tails": 'Try transform_predictors("normal_scores"); or, for one long tail, log() or '
    "yeo_johnson() in the formula.",
    "influence": "Check the rows listed in outliers, and leave them out with subset= if they are "
    'errors. Otherwise try transform_predictors("normal_scores").',
    "slicing": 'Try slicing="even" if the response has ties, fewer slices, or a method that does '
    'not slice, such as "cume" or "pooled".',
}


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
        What was not checked.
    """

    table: pd.DataFrame
    slicings: pd.DataFrame | None
    outliers: "pd.Index[Any]"
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether every condition that the method needs passed."""
        return bool(self.table["ok"][self.table["needed"]].all())

    def __repr__(self) -> str:
        return "\n\n".join([self._grid().text(), *map(wrap, self._paragraphs())])

    def _repr_html_(self) -> str:
        return "\n".join(
            [self._grid().html(), *(f"<p>{as_html(p)}</p>" for p in self._paragraphs())]
        )

    def _grid(self) -> Grid:
        rows = [
            [
                str(name),
                f"{row.value:.2f}",
                f"{row.limit:.2f}",
                "" if isnan(row.pvalue) else f"{row.pvalue:.4f}",
                "ok" if row.ok else "FAILS" if row.needed else "fails, not needed",
            ]
            for name, row in self.table.iterrows()
        ]
        return Grid("Diagnostics", ["", "value", "limit", "pvalue", "verdict"], rows)

    def _paragraphs(self) -> list[str]:
        lines = []
        for name, row in self.table[~self.table["ok"]].iterrows():
            advice = row.remedy if row.needed else "This method does not rely on that."
            lines.append(f"{str(name).capitalize()}: {row.finding}. {advice}")
        if len(self.outliers):
            more = ", ..." * (len(self.outliers) > 10)
            lines.append(f"Outliers: {', '.join(map(str, self.outliers[:10]))}{more}")
        return (lines or ["No check fails."] * bool(len(self.table))) + self.notes


def diagnose(res: "SDRResults") -> Diagnosis:
    """Run every check."""
    fit, data = res.fit, res.model.data
    sample = screen(fit, evident_dimension(res), factor_columns(data), THOROUGH)
    checks = check_conditions(sample)
    notes, slicings = _left_out(sample, fit.estimate.scale.p, checks), None
    if sliced := reslice(fit):
        checks.append(sliced[0])
        slicings = sliced[1]
    rows = [
        (
            *(check.value, LIMITS[check.name], check.pvalue),
            *(not check.fails(), _needs(fit.method, check.name)),
            *((check.finding, _REMEDIES[check.name]) if check.fails() else ("", "")),
        )
        for check in checks
    ]
    table = pd.DataFrame(
        rows,
        index=pd.Index([check.name for check in checks], name="check"),
        columns=["value", "limit", "pvalue", "ok", "needed", "finding", "remedy"],
    ).astype({"ok": bool, "needed": bool})
    far = [
        int(i) for check in checks if check.rows is not None and check.fails() for i in check.rows
    ]
    index = data.index if isinstance(fit.source, MemorySource) else pd.RangeIndex(res.nobs)
    return Diagnosis(table, slicings, index.take(far), notes)


def quick_note(res: "SDRResults") -> list[str]:
    """A line for the summary if a condition that the method needs clearly fails; else nothing."""
    method = res.fit.method
    if not _needs(method, "linearity") or not res.fit.source.schema.responses:
        return []
    sample = screen(res.fit, 1, factor_columns(res.model.data), QUICK)
    checks = check_conditions(sample, variance=_needs(method, "constant variance"))
    failed = {check.name: check for check in checks if check.fails(clearly=True)}
    for name in ("linearity", "influence", "tails", "constant variance"):
        if name in failed:
            return [f"Caution: {failed[name].finding}; see diagnose()."]
    return []


def _needs(method: Method, condition: str) -> bool:
    return method.conditions >= {"slicing": 0, "constant variance": 2}.get(condition, 1)


def _left_out(sample: Screen, p: int, checks: list[Check]) -> list[str]:
    notes = []
    if sample.discrete:
        notes.append(
            f"Not checked: {sample.discrete} of {p} columns, which are indicators or parts of a "
            "factor. They cannot meet the conditions; group= conditions on a factor instead."
        )
    if sample.names and not checks:
        notes.append(f"The predictors were not checked: that takes {LEAST_ROWS} rows.")
    elif len(sample.names) < p - sample.discrete:
        notes.append(f"Checked the {len(sample.names)} columns that weigh most in the directions.")
    return notes
