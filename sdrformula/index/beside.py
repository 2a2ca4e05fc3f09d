"""What acts beside the index, unshrunk: the covariates, and the levels of the groups."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from sdrformula.engine.source import Batch, Schema
from sdrformula.engine.standardize import TOLERANCE
from sdrformula.engine.types import Codes, Mask, Matrix, Vector
from sdrformula.errors import DataError, check_memory
from sdrformula.index.rows import Rows, mean_and_spread, summer

MOST_CONTRASTS = 50  # more groups than this are absorbed
# With T rows to a level, log odds and log hazards are too large by a share of about 1/T.
ROWS_PER_LEVEL = 20


class Adjustment(NamedTuple):
    """How any rows become `Rows`. It holds none itself.

    Attributes
    ----------
    kept, centre, spread
        The positions of the covariates that are not aliased, and their standardisation.
    groups, levels
        How many there are; the levels are those of the absorbed factor.
    stratified
        Whether the groups have baseline hazards in place of levels.
    absorbs
        Whether a factor can be absorbed, as it can from a model with one mean for each row.
    """

    kept: Codes
    centre: Vector
    spread: Vector
    groups: int
    levels: int
    stratified: bool
    absorbs: bool

    @classmethod
    def of(cls, schema: Schema, kept: Codes, centre: Vector, spread: Vector) -> "Adjustment":
        stratified = any(response.censored for response in schema.responses)
        absorbs = not stratified and all(len(r.levels or ()) <= 2 for r in schema.responses)
        groups, levels = max(len(schema.groups), 1), len(schema.absorbed)
        return cls(kept, centre, spread, groups, levels, stratified, absorbs)

    @property
    def absorbs_groups(self) -> bool:
        return self.absorbs and self.groups > MOST_CONTRASTS and not self.levels

    @property
    def factors(self) -> tuple[int, int]:
        """The numbers of groups and of levels, or 1 for those that get no columns."""
        groups = 1 if self.stratified or self.absorbs_groups else self.groups
        return groups, 1 if self.absorbs else max(self.levels, 1)

    @property
    def width(self) -> int:
        """Of `Rows.beside`."""
        return len(self.kept) + sum(self.factors) - 2

    def rows(self, batch: Batch, z: Matrix, w: Vector | None = None) -> Rows:
        n, absorbed = len(z), batch.absorbed if self.absorbs else None
        check_memory(f"{self.width} levels and covariates", 8 * n * self.width, "Merge levels.")
        columns = [z[:, :0]]
        if batch.covariates is not None:
            columns.append((batch.covariates[:, self.kept] - self.centre) / self.spread)
        for codes, count in zip((batch.group, batch.absorbed), self.factors, strict=True):
            if count > 1:  # orthonormal contrasts, so that no level is a baseline
                columns.append(helmert(count).T[codes])
        return Rows(
            z,
            batch.y,
            np.ones(n) if w is None else w,
            np.ones(n) if batch.counts is None else batch.counts,
            np.hstack(columns),
            np.zeros(n) if batch.offset is None else batch.offset,
            batch.group,
            batch.group if self.absorbs_groups else absorbed,
            batch.cluster,
            group_count=self.groups,
        )


def learn_adjustment(batch: Batch, schema: Schema, predictors: Codes) -> Adjustment:
    """Leave out aliased covariates, and refuse any of the `predictors` that they determine."""
    if batch.covariates is None and batch.absorbed is None:
        return Adjustment.of(schema, predictors[:0], np.empty(0), np.empty(0))
    c, weights = len(schema.covariates), batch.case_weights()
    columns = batch.x[:, predictors]
    columns = columns if batch.covariates is None else np.hstack([batch.covariates, columns])
    centre, spread = mean_and_spread(columns, weights)
    varies = spread > 1e-12 * np.abs(centre)
    aliased = _aliased(varies * (columns - centre) / spread, batch, c)
    for j in predictors[aliased[c:]]:
        raise DataError(
            f"The predictor {schema.columns[j]!r} is determined by the covariates and earlier "
            "predictors, so the index cannot tell its effect from theirs. Leave it out of one."
        )
    kept = np.flatnonzero(~aliased[:c])
    return Adjustment.of(schema, kept, centre[kept], spread[kept])


def _aliased(columns: Matrix, batch: Batch, covariates: int) -> Mask:
    """Which standardised columns the factors and the columns before them leave nothing of."""
    (n, p), earlier = columns.shape, 0
    if batch.group is not None and batch.absorbed is not None:
        columns = np.hstack([groups := summer(batch.group).toarray().T, columns])
        earlier = groups.shape[1]
    codes = batch.group if batch.absorbed is None else batch.absorbed
    sums = summer(codes := np.zeros(n, np.intp) if codes is None else codes)
    columns = columns - (sums @ columns / sums.sum(axis=1).clip(1)[:, None])[codes]
    # With more columns than rows, each predictor is held only against the covariates.
    last = earlier + (p if columns.shape[1] <= n - sums.shape[0] else covariates)
    root = np.asarray(np.linalg.qr(columns / np.sqrt(n), mode="r"), float)
    aliased = np.zeros(root.shape[1], np.bool)
    for j, column in enumerate(root.T):
        aliased[j] = (length := np.linalg.norm(column)) < TOLERANCE
        if j < last and not aliased[j]:
            root[:, j + 1 :] -= np.outer(column, column @ root[:, j + 1 :]) / length**2
    return aliased[earlier:]


def check_levels(batch: Batch, schema: Schema) -> None:
    """Refuse so many covariates that a logit or a hazard is biased (Neyman and Scott 1948)."""
    count = len(schema.absorbed) + len(schema.covariates)
    if batch.event is not None:
        size, unit, remedy = (
            int(batch.frequencies()[batch.event].sum()),
            "events",
            "group=, which stratifies",
        )
    else:
        size, unit, remedy = (
            batch.nobs,
            "rows",
            'cluster=, or model as.numeric(y) by family="gaussian"',
        )
    if count > ROWS_PER_LEVEL and size < ROWS_PER_LEVEL * count:
        raise DataError(
            f"The covariates have {count:,} columns and levels, and with under {ROWS_PER_LEVEL} "
            f"{unit} for each, every effect on this response would come out too large. Merge "
            f"levels, or name the factor in {remedy}."
        )
