"""The rows that an index model is fitted to: what each counts for, and their order.

Identical rows are held as one with a count, which changes no sum. So a table and its expanded rows
are the same data here.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from sdrformula.engine.source import Batch
from sdrformula.engine.spectrum import general_position
from sdrformula.engine.subsample import identical_rows, spaced
from sdrformula.engine.types import Codes, Matrix, Vector

EXTREME, SKEWED_EXTREME = 3.0, 30.0  # times a column's reach
FEW_ROWS = 4  # so many far rows may be slips; more are part of the data


@dataclass(frozen=True, eq=False)
class Rows:
    """Whitened predictors z (n, p), the response y (n, k) in some form, and all else about a row.

    Attributes
    ----------
    w, counts
        The row's weight in the log likelihood, and how many observations share that weight.
    beside : (n, c)
        Columns that act beside the index: covariates, and contrasts of the groups.
    absorbed
        Codes of a factor that acts beside it too, and has too many levels for columns.
    chance
        If the rows are a sample of the data, that with which each was drawn.
    """

    z: Matrix
    y: Matrix
    w: Vector
    counts: Vector
    beside: Matrix
    offset: Vector
    group: Codes | None = None
    absorbed: Codes | None = None
    cluster: Codes | None = None
    chance: Vector | None = None
    group_count: int = 1

    @property
    def n(self) -> int:
        return len(self.w)

    @property
    def adjusted(self) -> bool:
        """Whether anything acts beside the index."""
        return bool(self.beside.size or self.absorbed is not None or self.offset.any())

    @cached_property
    def groups(self) -> list[Codes | slice]:
        """The positions of each group's rows."""
        if self.group is None:
            return [slice(None)]
        ends = np.cumsum(np.bincount(self.group, minlength=self.group_count))
        return list(np.split(np.argsort(self.group, kind="stable"), ends[:-1]))

    @cached_property
    def patterns(self) -> int:
        """How many different values z takes."""
        return len(np.unique((self.z @ general_position(self.z.shape[1], 1)).round(6)))

    @cached_property
    def by_level(self) -> "scipy.sparse.csr_array | None":
        """(levels, n): it sums over each level of the absorbed factor."""
        return None if self.absorbed is None else summer(self.absorbed)

    def take(self, positions: Codes | slice) -> "Rows":
        arrays = {k: getattr(self, k) for k in self.__dataclass_fields__ if k != "group_count"}
        return replace(self, **{k: v[positions] for k, v in arrays.items() if v is not None})

    def with_z(self, z: Matrix) -> "Rows":
        return replace(self, z=z)

    def with_offset(self, multiple: float) -> "Rows":
        return replace(self, offset=multiple * self.offset)

    def thinned(self, most: int) -> "Rows":
        """At most `most` rows, at even steps."""
        return self if self.n <= most else self.take(spaced(self.n, most))


def summer(codes: Codes) -> "scipy.sparse.csr_array":
    """The matrix that sums rows with the same code."""
    return scipy.sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def collapsed(rows: Batch) -> Batch:
    """One row, with a count and a total weight, for each set of identical observations."""
    counts, weights = rows.frequencies(), rows.case_weights()
    each = (weights / counts).astype(np.float32)  # equal but for the rounding of a division
    which = identical_rows(rows.replace(y=np.column_stack([rows.y, each / each.max()])))
    if which[-1] == rows.n - 1:
        return rows.replace(weights=weights, counts=counts)
    first = np.unique(which, return_index=True)[1]
    totals = {"weights": np.bincount(which, weights), "counts": np.bincount(which, counts)}
    return rows.take(first).replace(**totals)


def trimmed(weights: Vector, counts: Vector) -> Vector:
    """No observation may weigh over √n times the mean (Ionides 2008), or a few would be all."""
    root = np.sqrt(counts.sum())
    while np.any(weights > 1.01 * (cap := counts * weights.sum() / root)):
        weights = np.minimum(weights, cap)
    return weights


def evidence_weights(weights: Vector, counts: Vector) -> Vector:
    """`trimmed` weights that sum to Kish's effective sample size, (Σw)²/Σw²."""
    weights = trimmed(weights / weights.max(), counts)
    return weights * (weights.sum() / np.sum(weights**2 / counts))


def leverage_weights(x: Matrix, counts: Vector) -> Vector:
    """1, or less for a row that is extreme in some column: so much less that its pull vanishes.

    A column's reach is its largest distance from the median but for a few: 1% of the rows, or four,
    and at most a tenth of those that are not 0. So the rows of a rare level are never extreme, nor
    is a whole cluster of far rows. Weights that depend on x alone cause no bias.
    """
    distance, few = np.ones(len(x)), max(len(x) // 100, FEW_ROWS)
    for column in x.T:
        low, middle, high = np.quantile(column, [0.1, 0.5, 0.9])
        gaps = np.abs(column - middle)
        if len(positive := gaps[gaps > 1e-9 * np.abs(column).mean()]):
            place = max(int(0.9 * (len(positive) - 1)), len(positive) - 1 - few)
            # Sizes and amounts have a long tail, in which a far row is no slip.
            skewed = np.where(
                column > middle,
                high - middle >= 2 * (middle - low),
                middle - low >= 2 * (high - middle),
            )
            limit = np.where(skewed, SKEWED_EXTREME, EXTREME) * np.partition(positive, place)[place]
            np.maximum(distance, gaps / limit, out=distance)
    distance[counts > FEW_ROWS] = 1
    return np.maximum(distance**-4, 1e-200)


def design_effect(rows: Rows, residuals: Matrix | None) -> float:
    """By how much clusters inflate the variance of scores z·residual, by Moulton's (1986) formula.

    The residuals' correlation within clusters is pooled over their columns; 1 for None. The
    directions of z count in proportion to their own inflation, since noise gathers in the worst.
    """
    if rows.cluster is None:
        return 1.0
    w, own = rows.w, rows.w**2 / rows.counts
    by_cluster = summer(rows.cluster) * w
    between = (sums := by_cluster @ rows.z).T @ sums / own.sum()
    inflation = np.sum(between**2) / max(np.trace(between), 1e-12)
    correlation = 1.0
    if residuals is not None:
        size = np.sum(by_cluster.sum(axis=1) ** 2) / own.sum()
        residuals = residuals - w @ residuals / w.sum()
        ratio = np.sum((by_cluster @ residuals) ** 2) / (np.sum(own @ residuals**2) + 1e-300)
        correlation = (ratio - 1) / max(size - 1, 1e-12)
    return float(1 + max(inflation - 1, 0) * np.clip(correlation, 0, 1))


def mean_and_spread(x: Matrix, weights: Vector) -> tuple[Vector, Vector]:
    """Of each column. A constant one gets a spread of 1."""
    share = weights / weights.sum()
    spread = np.hypot.reduce(np.sqrt(share)[:, None] * (x - share @ x), axis=0)  # no overflow
    return share @ x, np.where(spread > 0, spread, 1)


def tally(y: Vector, weights: Vector) -> tuple[Vector, Codes, Vector]:
    """The distinct values in order, each row's place among them, and the weight of each.

    Values that differ only by rounding are one, so that a tie survives a change of 1e-9.
    """
    values, which = np.unique(y, return_inverse=True)
    middle_half = values[(3 * len(values)) // 4] - values[len(values) // 4]
    gaps = np.diff(values)
    new = np.append(True, gaps > 1e-7 * (middle_half if len(values) > 20 else gaps.max(initial=0)))
    which = (np.cumsum(new) - 1)[which]
    return values[new], which, np.bincount(which, weights).astype(float)


def normal_scores(y: Vector, weights: Vector) -> Vector:
    """The normal quantile of each row's mid-rank."""
    _, which, mass = tally(y, weights)
    return scipy.special.ndtri((mass.cumsum() - mass / 2) / mass.sum()).clip(-8, 8)[which]


def quantile(values: Vector, weights: Vector, shares: Vector | float) -> Vector:
    """Interpolated between mid-ranks, so that it mirrors when the values do."""
    order = np.argsort(values)
    running = weights[order].cumsum()
    places = (running - weights[order] / 2) / running[-1]
    return np.asarray(np.interp(shares, places, values[order]), float)
