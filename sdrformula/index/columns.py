"""From a fit's source to `Rows`: whitened columns, in coordinates that suit the prior."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdrformula.engine.scale import Centre
from sdrformula.engine.source import Batch, FactorTerm, Schema, Source
from sdrformula.engine.standardize import standardize
from sdrformula.engine.subsample import outwards
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import all_constant
from sdrformula.index.beside import Adjustment, learn_adjustment
from sdrformula.index.rows import Rows, collapsed, evidence_weights, leverage_weights, summer


class Prepared(NamedTuple):
    """A source's observations, from the centre outwards.

    Even steps through this order give a stratified sample that depends neither on the order in
    which the rows came nor on the coding of the columns.

    Attributes
    ----------
    rows
        Its z is (x − `origin`) @ `whiten`. A censored y has the times and then the events.
    whiten : (columns, p)
        The principal components of the standardised columns, whose `variances` are given.
    extreme
        How many rows lost over half their weight, for lying far out in a predictor.
    """

    scale: Centre
    schema: Schema
    rows: Rows
    origin: Vector
    whiten: Matrix
    variances: Vector
    adjustment: Adjustment
    extreme: int

    def to_z(self, basis: Matrix) -> Matrix:
        """Directions on the z scale that give the same scores as these on the x scale."""
        whiten = self.whiten[kept := self.scale.kept]
        unit = np.abs(whiten).max(axis=1, keepdims=True).clip(1e-300)
        return np.asarray(np.linalg.lstsq(whiten / unit, basis[kept] / unit)[0], dtype=float)


def prepare(source: Source, name: str, robust: bool = False, wide: bool = False) -> Prepared:
    """`robust` down-weights rows with an extreme predictor, and `wide` allows p > n."""
    batch, schema = source.rows(f'method="{name}"'), source.schema
    wide = wide and batch.nobs < len(schema.columns) + max(len(schema.groups), 1)
    scale = _varying(batch) if wide else standardize(source)[0]
    return from_batch(collapsed(batch), schema, scale, robust)


def from_batch(batch: Batch, schema: Schema, scale: Centre, robust: bool) -> Prepared:
    """Likewise, for rows whose aliased columns are known."""
    adjustment, counts = learn_adjustment(batch, schema, scale.kept), batch.frequencies()
    x = batch.x[:, scale.kept]
    x -= scale.mean[scale.kept]
    x /= (unit := np.abs(x).max(axis=0, initial=1e-300))  # extreme units do not square
    w, extreme = evidence_weights(batch.case_weights(), counts), 0
    if robust:
        coded = [j for term in schema.factors for j in term.columns]
        kept = leverage_weights(x[:, ~np.isin(scale.kept, coded)], counts)
        w, extreme = w * kept, int(counts[kept < 0.5].sum())
    x -= (shift := w @ x / w.sum())
    axes, variances = _principal_components(x, w, schema.factors, scale.kept)
    origin, whiten = scale.mean.copy(), np.zeros((len(scale.mean), len(variances)))
    origin[scale.kept] += shift * unit
    whiten[scale.kept] = axes / unit[:, None]

    y = batch.y if batch.event is None else np.column_stack([batch.y, batch.event])
    rows = replace(adjustment.rows(batch, x @ axes, w), y=y)
    del x
    order = outwards(batch.with_x(rows.z), w)
    return Prepared(scale, schema, rows.take(order), origin, whiten, variances, adjustment, extreme)


def within_groups(rows: Rows) -> Rows:
    """With z about each group's mean."""
    if rows.group is None:
        return rows
    sums = summer(rows.group) * rows.w
    means = sums @ rows.z / sums.sum(axis=1).clip(1e-300)[:, None]
    return replace(rows, z=rows.z - means[rows.group])


def _varying(batch: Batch) -> Centre:
    groups = (
        [slice(None)] if batch.group is None else batch.group == np.unique(batch.group)[:, None]
    )
    width = np.max([np.ptp(batch.x[rows], axis=0) for rows in groups], axis=0)
    mean = np.average(batch.x, axis=0, weights=batch.weights)
    if not len(kept := np.flatnonzero(width > 1e-12 * np.abs(mean))):
        raise all_constant()
    return Centre(mean, kept)


def _principal_components(
    x: Matrix, w: Vector, factors: tuple[FactorTerm, ...], kept: Codes
) -> tuple[Matrix, Vector]:
    """Of the standardised columns: the map to components of variance 1, and their variances."""
    share = np.sqrt(w / w.sum())[:, None]
    blocks = [slice(start, start + 20_000) for start in range(0, len(x), 20_000)]
    root = np.vstack([np.linalg.qr(share[b] * x[b], mode="r") for b in blocks])
    spread = np.hypot.reduce(root, axis=0, initial=0.0)
    root /= np.where(spread > 0, spread, 1)
    coding = _without_baselines(root, factors, kept)
    _, values, axes = np.linalg.svd(root @ coding, full_matrices=False)
    rank = np.count_nonzero(values > 1e-10)
    coding /= np.where(spread > 0, spread, 1)[:, None]
    return coding @ axes[:rank].T / values[:rank], values[:rank] ** 2


def _without_baselines(root: Matrix, factors: tuple[FactorTerm, ...], kept: Codes) -> Matrix:
    """Recode each term with a factor: orthonormal, and orthogonal to the terms that it contains.

    Any baseline or contrast then gives the same columns up to a rotation, and so the same prior.
    """
    coding = np.eye(root.shape[1])
    for term in factors:
        own, margins = (np.flatnonzero(np.isin(kept, columns)) for columns in term)
        if len(own):
            coding[np.ix_(margins, own)] = -np.linalg.lstsq(root[:, margins], root[:, own], 1e-10)[
                0
            ]
            _, values, axes = np.linalg.svd(root @ coding[:, own], full_matrices=False)
            real = values > 1e-7
            coding[:, own] = coding[:, own] @ (axes[real].T / values[real] @ axes[real])
    return coding
