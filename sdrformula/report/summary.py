"""What `summary()` says, in the order that dr says it."""

from collections.abc import Iterable
from math import isnan
from typing import TYPE_CHECKING

import pandas as pd

from sdrformula.errors import TooLargeError, UnsupportedError
from sdrformula.inference.dimension import first_not_rejected
from sdrformula.report.document import Document
from sdrformula.report.markup import Grid

if TYPE_CHECKING:
    from sdrformula.results import SDRResults


def summarize(res: "SDRResults", notes: list[str]) -> Document:
    """The summary of a fit, closing with `notes`."""
    method = res.fit.method
    grids = [_about(res), _directions(res)]
    try:
        tests = res.dimension_test()
    except (UnsupportedError, TooLargeError) as reason:
        verdict = [f"No dimension tests. {reason}"]
    else:
        grids.append(_tests(tests))
        verdict = _verdict(tests, res.fit.estimate.rank)
    if res.dimension is not None:
        verdict = [f"Chosen dimension: {res.dimension}."]
    title = f"{method.title} ({method.name})" if method.title else method.name
    return Document(title, grids, verdict + notes)


def _about(res: "SDRResults") -> Grid:
    data, schema, slices = res.model.data, res.fit.source.schema, res.slices
    rows = f"n = {res.nobs}"
    left_out = [(data.n_missing, "with missing values"), (data.n_zero_weight, "of zero weight")]
    if any(count for count, _ in left_out):
        reasons = (f"{_count(count, 'row')} {why}" for count, why in left_out if count)
        rows += f" ({' and '.join(reasons)} dropped)"
    lines = [
        ["Call:", res.model.call()],
        ["Data:", f"{rows}, {_count(res.fit.estimate.scale.p, 'predictor')}"],
    ]
    if res.dropped:
        lines.append(["Dropped:", f"{', '.join(res.dropped)} (constant or aliased)"])
    if schema.groups:
        lines.append(["Groups:", _some(schema.groups, ", ")])
    if slices is not None:
        lines.append(["Slices:", f"{slices.count} slices, of sizes {_some(slices.sizes, ' ')}"])
    return Grid("", [], lines)


def _directions(res: "SDRResults") -> Grid:
    shown = max(min(res.numdir, res.fit.estimate.rank), 1)
    params = res.basis(shown)
    # A method that selects variables leaves exact zeros, which would fill pages.
    used = params if len(params) <= 30 else params[params.any(axis=1)]
    rows = [
        [str(name), *map(_loading, row)] for name, row in zip(used.index, used.values, strict=True)
    ]
    foot = []
    if res.eigenvalues is not None:
        foot.append(["Eigenvalues", *map(_value, res.eigenvalues.iloc[:shown])])
    r2 = res.r2_ols
    for name, row in r2.iterrows() if isinstance(r2, pd.DataFrame) else [("", r2)]:
        if row.notna().any():
            foot.append([f"R^2(OLS|dr) {name}".strip(), *(f"{v:.4f}" for v in row.iloc[:shown])])
    title = "Estimated basis vectors" + " (rows of zeros left out)" * (len(used) < len(params))
    return Grid(title, ["", *params.columns], rows + [[""] * (shown + 1)] * bool(foot) + foot)


def _tests(tests: pd.DataFrame) -> Grid:
    names = [name.replace("pvalue_", "p_") for name in tests.columns]
    rows = [
        [f"{m}D vs >= {m + 1}D", _statistic(statistic), "" if isnan(df) else f"{df:.0f}"]
        + [_pvalue(p) for p in pvalues]
        for m, (statistic, df, *pvalues) in enumerate(tests.to_numpy(float))
    ]
    return Grid("Marginal dimension tests", ["", *names], rows)


def _verdict(tests: pd.DataFrame, rank: int) -> list[str]:
    d = first_not_rejected(tests["pvalue"].tolist())
    if d < len(tests):
        lines = [f"Suggested dimension: {d} (the first test with pvalue above 0.05)."]
    elif d == rank:
        lines = [f"Suggested dimension: {d} (every test rejects, and this fit can show no more)."]
    else:
        lines = [f"Suggested dimension: {d} or more (every test rejects; raise numdir to go on)."]
    if others := [name.replace("pvalue_", "p_") for name in tests.columns[3:]]:
        are = "is" if len(others) == 1 else "are"
        lines.append(
            f"Act on pvalue, which holds its level without normal predictors; {', '.join(others)} "
            f"{are} for comparison with R's dr."
        )
    return [*lines, *tests.attrs["notes"]]


def _count(n: int, noun: str) -> str:
    return f"{n} {noun}" + "s" * (n != 1)


def _some(values: Iterable[object], between: str) -> str:
    words = [str(value) for value in values]
    return between.join(words if len(words) <= 60 else [*words[:50], "...", *words[-5:]])


def _loading(value: float) -> str:
    return f"{value:.2e}" if 0 < abs(value) < 1e-4 else f"{value:.5f}"


def _value(value: float) -> str:
    return f"{value:.4f}" if 0.01 <= abs(value) < 1e4 else f"{value:#.4g}"


def _statistic(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 1e8 else f"{value:#.3g}"


def _pvalue(value: float) -> str:
    if isnan(value):
        return ""
    return f"{value:.4f}" if value >= 1e-3 else f"{value:.2e}" if value >= 1e-300 else "<1e-300"
