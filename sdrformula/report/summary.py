"""What `summary()` says, in the order that dr says it."""

from collections.abc import Mapping
from math import isnan

import numpy as np

from sdrformula.data import Dataset
from sdrformula.engine.fit import Fit, Spectrum
from sdrformula.engine.source import MemorySource
from sdrformula.engine.subsample import repeated_share
from sdrformula.engine.types import Matrix
from sdrformula.estimators.forward.base import ForwardEstimate
from sdrformula.report import formats
from sdrformula.report.likelihood import likelihood_grids
from sdrformula.report.loadings import MOST_ROWS, Loadings
from sdrformula.report.markup import Grid, Page

REPEATED = 0.1  # a share of repeated rows that would shrink a standard error by 5%
MOST_COMPARED = 200_000  # rows, in the search for repeats


def summary_page(
    fit: Fit,
    data: Dataset,
    call: str,
    r2: Matrix,
    loadings: Loadings,
    conclusions: tuple[list[Grid], list[str]],
) -> Page:
    """The whole summary as text, with none of the rows."""
    tests, sentences = conclusions
    grids = [_about(fit, data, call), _basis(fit, r2, loadings), *loadings.grids()]
    grids += [*likelihood_grids(fit), *tests]
    notes = [*sentences, *fit.method.notes(fit), *_about_rows(fit, data)]
    if len(loadings.names) > MOST_ROWS:
        notes.append("The columns that load most are shown. params and loadings() have them all.")
    schema, prose = fit.source.schema, " ".join([*(row[1] for row in grids[0].rows), *notes])
    names = [*schema.columns, *schema.groups, *(response.name for response in schema.responses)]
    if data.formula is not None:
        names += data.model.design.formula.variables
    names = [name for name in dict.fromkeys(names) if name in prose]
    return Page([], [grid for grid in grids if grid.rows], notes, names)


def _about_rows(fit: Fit, data: Dataset) -> list[str]:
    """Sentences for rows that may not be what they were taken for."""
    notes, source, head = [], fit.source, fit.source.head()
    if data.two_counts:
        notes.append(
            "The two responses are counts. If they are successes and failures, as in glm, use "
            'method="auto", family="binomial".'
        )
    independent = isinstance(source, MemorySource) and head.cluster is None and head.counts is None
    if (
        independent
        and (share := repeated_share(source.take(np.arange(min(source.n, MOST_COMPARED)))))
        > REPEATED
    ):
        notes.append(
            f"{share:.0%} of the rows repeat another, which is beyond chance. Each counts as an "
            "observation. If they are copies of one, name what was copied in cluster=."
        )
    return notes


def _about(fit: Fit, data: Dataset, call: str) -> Grid:
    method, schema, slices = fit.method, fit.source.schema, fit.estimate.slices
    rows = f"n = {fit.nobs}"
    left_out = [(data.n_missing, "with missing values"), (data.n_zero_weight, "of zero weight")]
    if reasons := [f"{formats.count(n, 'row')} {why}" for n, why in left_out if n]:
        rows += f" ({' and '.join(reasons)} dropped)"
    if (cluster := fit.source.outcomes().cluster) is not None:
        rows += f" in {formats.count(len(np.unique(cluster)), 'cluster')}"
    if (event := fit.source.outcomes().event) is not None:
        rows += f", {formats.count(int(fit.source.outcomes().frequencies()[event].sum()), 'event')}"
    lines = [
        ["Call:", formats.some(call.split("+"), "+")],
        ["Data:", f"{rows}, {formats.count(fit.estimate.scale.p, 'predictor')}"],
    ]
    kept = set(fit.estimate.scale.kept.tolist())
    if dropped := [name for j, name in enumerate(schema.columns) if j not in kept]:
        lines.append(["Dropped:", f"{formats.some(dropped, ', ')} (constant or aliased)"])
    if schema.groups:
        lines.append(["Groups:", formats.some(schema.groups, ", ")])
    if slices is not None:
        sizes = formats.some(slices.sizes.tolist(), " ")
        lines.append(["Slices:", f"{slices.count} slices, of sizes {sizes}"])
    return Grid(f"{method.title} ({method.name})" if method.title else method.name, [], lines)


def _basis(fit: Fit, r2: Matrix, loadings: Loadings) -> Grid:
    """dr's table. Of many columns it has the same ones as the table of loadings."""
    estimate, names, shown = fit.estimate, loadings.names, loadings.largest()
    d = max(min(fit.numdir, estimate.rank), 1)
    if isinstance(estimate, ForwardEstimate):  # each d is solved afresh, so show the one kept
        d = loadings.estimate.shape[1]
    basis = fit.basis(d)[estimate.scale.kept]
    rows = [[names[i], *map(formats.loading, basis[i].tolist())] for i in shown]
    foot = []
    if isinstance(estimate, Spectrum | ForwardEstimate):
        foot.append(["Eigenvalues", *map(formats.eigenvalue, estimate.eigenvalues[:d])])
    for response, values in zip(fit.source.schema.responses, r2[:, :d].tolist(), strict=True):
        if not all(map(isnan, values)):
            label = f"R^2(OLS|dr) {response.name}" if len(r2) > 1 else "R^2(OLS|dr)"
            foot.append([label, *("" if isnan(value) else f"{value:.4f}" for value in values)])
    some = f" ({len(shown)} of {len(names)} rows)" * (len(shown) < len(names))
    header = ["", *formats.directions(d)]
    rows = [*rows, [""] * len(header), *foot] if foot else rows
    return Grid(f"Estimated basis vectors{some}", header, rows)


def call_text(data: Dataset, options: Mapping[str, object]) -> str:
    """The call with these `options`."""
    start = "SDR(y, X" if data.formula is None else f"sdr({_literal(data.formula)}"
    return f"{start}, {', '.join(f'{name}={_literal(value)}' for name, value in options.items())})"


def _literal(value: object) -> str:
    if isinstance(value, str):
        return f'"{value}"' if '"' not in value else repr(value)
    return "..." if value is ... else repr(value)
