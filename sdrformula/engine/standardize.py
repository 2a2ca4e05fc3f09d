"""Standardise the predictors, and take their means and covariances in each slice, in one pass.

Rows are shifted to near their mean and summed as they are; the small sums are whitened afterwards.
That loses digits in proportion to the collinearity, so when it is severe the scale comes from a QR
factorisation instead, and the sums are taken again on whitened rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from sdrformula.engine.cells import (
    cell_moments,
    cell_sums,
    cell_weights,
    cross,
    identity,
    indicator,
    outer,
    scatter,
    side_by_side,
)
from sdrformula.engine.scale import GroupMoments, Scale
from sdrformula.engine.slicing import Slices
from sdrformula.engine.source import Batch, Source
from sdrformula.engine.spectrum import inverse_cholesky
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.errors import DataError, all_constant, check_memory

# The summed variance inflation factors multiply rounding error: this leaves 11 digits.
MAX_INFLATION = 1e5
TOLERANCE = 1e-7  # R's: a column with less than this share of its norm left is aliased


class Moments(NamedTuple):
    """Moments of z in each of h slices (or in one, for all the rows).

    Attributes
    ----------
    share : (h,)
    mean : (h, p)
    covariance : (h, p, p) or None
        With divisor the slice's own size.
    cross : (K, p) or None
        The covariance of each response feature with z.
    """

    share: Vector
    mean: Matrix
    covariance: Tensor | None
    cross: Matrix | None


class Request(NamedTuple):
    """Which moments are wanted.

    Attributes
    ----------
    slices
        Take moments slice by slice.
    covariances
        Also find the covariance in each slice. Groups always need them.
    features
        Gives (n, K) functions of the response, whose covariance with z is wanted.
    """

    slices: Slices | None = None
    covariances: bool = False
    features: Callable[[Batch], Matrix] | None = None


class Totals(NamedTuple):
    """Weighted sums of powers of some rows u, and of response features F. Blocks' totals add."""

    weight: Vector  # (h,)
    first: Matrix  # (h, p)
    second: Tensor  # (h, p, p) by slice, or (p, p) for all the rows
    feature: Vector | None = None  # (K,)
    joint: Matrix | None = None  # (K, p)


class Sums:
    """`Totals`, on their way to being moments.

    Attributes
    ----------
    centre, raw, pooled
        The mean of u, its raw second moment, and its covariance within groups.
    """

    def __init__(self, totals: Totals, slices: Slices | None) -> None:
        self._totals, self._member = totals, None
        if slices is not None and slices.group is not None:
            self._member = indicator(slices.group, slices.count - slices.contrasts, dense=True)
        weight, first, second, _, _ = self._totals
        self._total = total = np.add.reduce(weight, axis=-1, keepdims=True)
        self.centre = np.add.reduce(first, axis=-2) / total
        if second.ndim > first.ndim:
            second = np.add.reduce(second, axis=-3)
        self.raw = second / total[..., None]
        if self._member is None:
            self.pooled = self.raw - outer(self.centre, self.centre)
        else:
            group_sum = self._member @ first
            between = group_sum.mT @ (group_sum / (weight @ self._member.T)[..., None])
            self.pooled = self.raw - between / total[..., None]

    def finish(self, scale: Scale, step: Matrix) -> tuple[Scale, Moments]:
        """The moments of z = (u − centre) @ step, and `scale` with its groups. Call it once."""
        weight, first, second, feature, joint = self._totals
        share = weight / self._total
        size = np.maximum(weight, 1e-300)[..., None]  # a resample can leave a slice empty
        u_mean = first / size
        mean = (u_mean - self.centre[..., None, :]) @ step
        covariance = None
        if second.ndim > first.ndim:
            second /= size[..., None]
            second -= outer(u_mean, u_mean)
            covariance = step.mT[..., None, :, :] @ second @ step[..., None, :, :]
        if feature is not None and joint is not None:
            joint = (joint - outer(feature, self.centre)) @ step / self._total[..., None]
        if self._member is not None and covariance is not None:
            scale = replace(scale, groups=_groups(self._member, share, mean, covariance))
        return scale, Moments(share, mean, covariance, joint)


def sum_rows(
    source: Source, request: Request, origin: Vector, whiten: Matrix | None = None
) -> Sums:
    """One pass: the sums of u = (x − origin) @ whiten that `request` needs."""
    (slices, by_slice, features), h, p = request, 1, len(origin)
    if slices is not None:
        source, h = slices.label(source), slices.count
        by_slice = by_slice or slices.group is not None
    check_memory(
        f"Covariance matrices of {p} columns",
        6 * (h if by_slice else 1) * p**2,
        'Use fewer predictors or slices, or method="sparse".',
    )
    # A partial, unlike a closure, is cheap for a cluster to send with every task.
    block_sums = partial(_sum, origin, whiten, h, by_slice, features)
    return Sums(source.reduce(block_sums, h * max(256, 2 * p) if by_slice else 0), slices)


def _sum(
    origin: Vector,
    whiten: Matrix | None,
    h: int,
    by_slice: bool,
    features: Callable[[Batch], Matrix] | None,
    block: Batch,
) -> Totals:
    # Slices are gathered from wide blocks, which outgrow the cache, a whole row at a time.
    order: Literal["C", "K"] = "C" if by_slice and len(origin) >= 32 else "K"
    u = np.subtract(block.x, origin, order=order)
    u = u if whiten is None else u @ whiten
    labels = block.labels if h > 1 else None
    weight = cell_weights(labels, h, block.weights, block.n)
    if by_slice and labels is not None:
        first, second = cell_moments(block.with_x(u), labels, h)
    else:
        first, second = cell_sums(block.weigh(u), labels, h), scatter(u, block.weights)
    if features is None:
        return Totals(weight, first, second)
    f = block.weigh(features(block))
    return Totals(weight, first, second, np.add.reduce(f), cross(f, u))


def _groups(member: Matrix, share: Vector, mean: Matrix, covariance: Tensor) -> GroupMoments:
    """Merge each group's slices. `member` is (g, h), with a 1 where a slice is in a group."""
    group_share = share @ member.T
    within = member * share[..., None, :] / np.maximum(group_share, 1e-300)[..., None]
    group_mean = within @ mean
    spread = mean - member.T @ group_mean
    second = (covariance + outer(spread, spread)).reshape(*mean.shape[:-1], -1)
    return GroupMoments(group_share, group_mean, (within @ second).reshape(*group_mean.shape, -1))


def standardize(
    source: Source,
    slices: Slices | None = None,
    *,
    covariances: bool = False,
    features: Callable[[Batch], Matrix] | None = None,
    ridge: float = 0.0,
) -> tuple[Scale, Moments]:
    """The scale of the predictors, less constant and aliased columns, and moments of z.

    `ridge` multiplies each variance by 1 + ridge. See `Request` for the other options.
    """
    request = Request(slices, covariances, features)
    return _standardize(source, lambda p: request, ridge)[1:]


def slice_and_standardize(
    source: Source,
    cut: Callable[[int], Slices],
    covariances: Callable[[Slices, int], bool] | None = None,
    ridge: float = 0.0,
) -> tuple[Slices, Scale, Moments]:
    """`standardize` on the slices that `cut` makes for the number of columns that it keeps.

    `covariances` says, for given slices and columns, whether each slice's covariance is wanted.
    """

    def request(p: int) -> Request:
        slices = cut(p)
        return Request(slices, covariances is not None and covariances(slices, p))

    (slices, _, _), scale, moments = _standardize(source, request, ridge)
    assert slices is not None
    return slices, scale, moments


def _standardize(
    source: Source, request: Callable[[int], Request], ridge: float
) -> tuple[Request, Scale, Moments]:
    head = source.head().x
    columns = head.shape[-1]
    if source.n <= columns and not ridge and (n := source.outcomes().nobs) <= columns:
        raise DataError(
            f"There are {n} rows for {columns} predictor columns, and this method needs "
            'more rows than columns. Use fewer predictors, method="sparse", or ridge="auto".'
        )
    wanted, kept = request(columns), np.arange(columns)
    origin = np.add.reduce(head) / len(head)
    with np.errstate(over="ignore", invalid="ignore"):  # the QR route copes with these
        sums = sum_rows(source, wanted, origin)
        step = _whiten_by_cholesky(sums, origin, ridge)
    # The sums know of groups only through slices; the QR route always centres within them.
    if step is not None and (wanted.slices is not None or not source.schema.groups):
        covariance = step.T @ sums.pooled @ step if ridge else None
        scale = Scale(origin + sums.centre, kept, step, covariance, ridge, stable=True)
        return wanted, *sums.finish(scale, step)

    mean, independent, whiten = _whiten_by_qr(source, origin, ridge)
    wanted = wanted if len(independent) == columns else request(len(independent))
    sums = sum_rows(source, wanted, mean, whiten)
    scale = Scale(mean, independent, whiten, sums.pooled if ridge else None, ridge)
    return wanted, *sums.finish(scale, identity(len(independent)))


def _whiten_by_cholesky(sums: Sums, origin: Vector, ridge: float) -> Matrix | None:
    """A triangular W with W′ pooled W = I, or None if the sums cannot give it accurately."""
    pooled = sums.pooled + ridge * np.diag(sums.pooled.diagonal()) if ridge else sums.pooled
    if (whiten := inverse_cholesky(pooled)) is None:
        return None
    # The second term makes a column that varies only in its last digit count as inflated.
    size = sums.raw.diagonal() + (1e-12 * origin) ** 2
    inflation = np.vdot(whiten.T * size, whiten.T)
    return whiten if inflation < MAX_INFLATION + 10 * len(origin) else None


class _Triangle:
    """R of the QR factorisation of some rows; adding two stacks their rows."""

    def __init__(self, rows: Matrix) -> None:
        # Unlike numpy's, this call copies once and lets other threads run.
        packed = lapack.dgeqrf(rows, lwork=32 * rows.shape[1])[0]
        self.r = np.triu(packed[: rows.shape[1]])

    def __add__(self, other: "_Triangle") -> "_Triangle":
        return _Triangle(np.vstack([self.r, other.r]))


def _whiten_by_qr(source: Source, origin: Vector, ridge: float) -> tuple[Vector, Codes, Matrix]:
    """The mean, the kept columns and the whitening matrix. `origin` is any point near the mean."""
    g = 1 if source.head().group is None else len(source.schema.groups)

    def factorise(block: Batch) -> _Triangle:
        group = np.zeros(block.n, dtype=np.intp) if block.group is None else block.group
        rows = side_by_side([indicator(group, g, dense=True).T, block.x - origin])
        return _Triangle(rows if block.weights is None else rows * block.root_weights())

    # The group indicators come first, so what follows them in R is centred within groups.
    r = source.reduce(factorise).r
    ones = r[:g, :g].sum(axis=1)
    r = r[:, g:] / np.linalg.norm(ones)
    mean = origin + ones @ r[:g] / np.linalg.norm(ones)
    spread = np.hypot.reduce(r[g:], axis=0, initial=0.0)  # hypot cannot overflow
    noise = 1e-15 * np.abs(origin) + 1e-12 * np.hypot.reduce(r, axis=0)
    kept = np.flatnonzero(spread > noise)
    if not len(kept):
        raise all_constant(bool(source.schema.groups))
    root = r[g:, kept] / spread[kept]
    if ridge:
        root = np.vstack([root, np.sqrt(ridge) * np.eye(len(kept))])
    independent = independent_columns(root)
    kept, factor = kept[independent], _Triangle(root[:, independent]).r
    factor *= np.sign(factor.diagonal())[:, None]
    whiten = np.zeros((len(origin), len(kept)))
    whiten[kept] = solve_triangular(factor, np.eye(len(kept))) / spread[kept, None]
    return mean, kept, whiten


def independent_columns(a: Matrix) -> Codes:
    """Going left to right, the unit-length columns that the earlier kept ones do not explain."""
    rows, columns = a.shape
    if rows >= columns and np.abs(_Triangle(a).r.diagonal()).min() >= TOLERANCE:
        return np.arange(columns)
    basis = np.empty((min(rows, columns), rows))
    kept: list[int] = []
    for j, column in enumerate(a.T):
        q = basis[: len(kept)]
        for _ in range(2):  # Gram-Schmidt needs a second sweep to be accurate
            column = column - (q @ column) @ q
        if (norm := np.linalg.norm(column)) >= TOLERANCE:
            basis[len(kept)] = column / norm
            kept.append(j)
    return np.array(kept)
