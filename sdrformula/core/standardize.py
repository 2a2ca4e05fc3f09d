"""The first pass over the data: the scale of the predictors, and their low moments by slice.

Rows are shifted to near their mean and summed as they are; the small sums are whitened afterwards.
That loses digits in proportion to the collinearity, so when it is severe the scale comes from a QR
factorisation instead, and the sums are taken again on whitened rows.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdrformula.core.aliasing import whiten_by_qr
from sdrformula.core.batch import Batch
from sdrformula.core.cells import cell_moments, cell_sums, cell_weights, identity, indicator, outer
from sdrformula.core.limits import check_memory
from sdrformula.core.scale import Groups, Scale
from sdrformula.core.slicing import Slices
from sdrformula.core.source import Source
from sdrformula.core.spectrum import inverse_cholesky
from sdrformula.core.types import Codes, Matrix, Tensor, Vector
from sdrformula.errors import DataError

# The summed variance inflation factors multiply rounding error: this leaves 11 digits.
MAX_INFLATION = 1e5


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


class _Sums(NamedTuple):
    weight: Vector  # (h,)
    first: Matrix  # (h, p)
    second: Tensor  # (h, p, p) by slice, or (p, p) for all the rows
    feature: Vector | None  # (K,)
    cross: Matrix | None  # (K, p)


def standardize(
    source: Source,
    slices: Slices | None = None,
    *,
    covariances: bool = False,
    features: Callable[[Batch], Matrix] | None = None,
    ridge: float = 0.0,
) -> tuple[Scale, Moments]:
    """Find the scale of the predictors, dropping constant and aliased columns, and moments of z.

    Parameters
    ----------
    slices
        Take moments slice by slice. The source's `labels` must be their codes.
    covariances
        Also find the covariance in each slice. Groups always need them.
    features
        Gives (n, K) functions of the response, whose covariance with z is wanted.
    ridge
        Whiten with each variance multiplied by 1 + ridge.
    """
    head = source.head().x
    columns = head.shape[-1]
    _check_enough_rows(source.n, columns, ridge)
    h = 1 if slices is None else slices.count
    member = None
    if slices is not None and slices.group is not None:
        member = indicator(slices.group, h - slices.contrasts, dense=True)
    by_slice = covariances or member is not None
    check_memory(
        f"Covariance matrices of {columns} columns",
        6 * (h if by_slice else 1) * columns**2,
        'Use fewer predictors or slices, or method="sparse".',
    )

    def sum_about(origin: Vector, whiten: Matrix | None) -> _Sums:
        def block_sums(block: Batch) -> _Sums:
            u = block.x if block.x.ndim == 3 else block.x - origin  # resamples come centred
            return _sum(block, u if whiten is None else u @ whiten, h, by_slice, features)

        return source.reduce(block_sums, h * max(256, 2 * columns) if by_slice else 0)

    if head.ndim == 3:  # resamples of standardised rows, which need no guards
        origin = np.zeros(columns)
        sums = sum_about(origin, None)
        centre, _, pooled = _pool(sums, member)
        # The jitter keeps a resample that misses a rare level from stopping the rest.
        whiten = np.linalg.inv(np.linalg.cholesky(pooled + 1e-12 * identity(columns))).mT
        scale = Scale(centre, np.arange(columns), whiten, whiten.mT @ pooled @ whiten)
        return _finish(scale, sums, centre, whiten, member)

    origin = np.add.reduce(head) / len(head)
    with np.errstate(over="ignore", invalid="ignore"):  # the QR route copes with these
        sums = sum_about(origin, None)
        centre, raw, pooled = _pool(sums, member)
        step = _whiten_by_cholesky(pooled, raw, origin, ridge)
    kept: Codes
    if step is not None:
        mean, kept, whiten = origin + centre, np.arange(columns), step
    else:
        mean, kept, whiten = whiten_by_qr(source, origin, ridge)
        sums = sum_about(mean, whiten)
        centre, _, pooled = _pool(sums, member)
        step = identity(len(kept))
    scale = Scale(
        mean, kept, whiten, step.T @ pooled @ step if ridge else None, stable=whiten is step
    )
    return _finish(scale, sums, centre, step, member)


def slice_and_standardize(
    source: Source,
    cut: Callable[[int], Slices],
    covariances: Callable[[Slices, int], bool] | None = None,
    ridge: float = 0.0,
) -> tuple[Slices, Scale, Moments]:
    """`standardize` on the slices that `cut` makes for the number of columns that it keeps.

    That number is known only afterwards, so a dropped column can cost a second round.
    `covariances` says, for given slices and columns, whether each slice's covariance is wanted.
    """

    def attempt(slices: Slices, p: int) -> tuple[Slices, Scale, Moments]:
        wanted = covariances is not None and covariances(slices, p)
        return slices, *standardize(slices.label(source), slices, covariances=wanted, ridge=ridge)

    p = len(source.schema.columns)
    _check_enough_rows(source.n, p, ridge)
    slices, scale, _ = first = attempt(cut(p), p)
    if scale.p == p or np.array_equal((recut := cut(scale.p)).codes, slices.codes):
        return first
    return attempt(recut, scale.p)


def _check_enough_rows(n: int, p: int, ridge: float = 0.0) -> None:
    """Refuse data too wide to whiten."""
    if n <= p and not ridge:
        raise DataError(
            f"There are {n} rows for {p} predictor columns, and this method needs more rows than "
            'columns. Use fewer predictors, method="sparse", or ridge=.'
        )


def _sum(
    block: Batch, u: Matrix, h: int, by_slice: bool, features: Callable[[Batch], Matrix] | None
) -> _Sums:
    """Weighted sums of powers 0, 1 and 2 of u, the shifted rows of one block."""
    labels, weighted = block.labels if h > 1 else None, block.weigh(u)
    weight = cell_weights(labels, h, block.weights, block.n)
    if by_slice and labels is not None:
        first, second = cell_moments(block.with_x(u), labels, h)
    else:
        first, second = cell_sums(weighted, labels, h), weighted.mT @ u
    if features is None:
        return _Sums(weight, first, second, None, None)
    f = block.weigh(features(block))
    return _Sums(weight, first, second, np.add.reduce(f, axis=-2), f.mT @ u)


def _pool(sums: _Sums, member: Matrix | None) -> tuple[Vector, Matrix, Matrix]:
    """The mean, the raw second moment, and the covariance within groups."""
    weight, first, second = sums[:3]
    total = np.add.reduce(weight, axis=-1, keepdims=True)
    centre = np.add.reduce(first, axis=-2) / total
    raw = (np.add.reduce(second, axis=-3) if second.ndim > first.ndim else second) / total[
        ..., None
    ]
    if member is None:
        return centre, raw, raw - outer(centre, centre)
    group_sum = member @ first
    between = group_sum.mT @ (group_sum / (weight @ member.T)[..., None])
    return centre, raw, raw - between / total[..., None]


def _whiten_by_cholesky(pooled: Matrix, raw: Matrix, origin: Vector, ridge: float) -> Matrix | None:
    """A triangular W with W′ pooled W = I, or None if the sums cannot give it accurately."""
    if ridge:
        pooled = pooled + ridge * np.diag(pooled.diagonal())
    if (whiten := inverse_cholesky(pooled)) is None:
        return None
    # The second term makes a column that varies only in its last digit count as inflated.
    size = raw.diagonal() + (1e-12 * origin) ** 2
    inflation = np.vdot(whiten.T * size, whiten.T)
    return whiten if inflation < MAX_INFLATION + 10 * len(origin) else None


def _finish(
    scale: Scale, sums: _Sums, centre: Vector, step: Matrix, member: Matrix | None
) -> tuple[Scale, Moments]:
    """Turn sums of u into moments of z = (u − centre) @ step."""
    weight, first, second, feature, cross = sums
    total = np.add.reduce(weight, axis=-1, keepdims=True)
    share = weight / total
    # A bootstrap resample can leave a slice empty.
    size = (weight if step.ndim == 2 else np.maximum(weight, 1e-300))[..., None]
    u_mean = first / size
    mean = (u_mean - centre[..., None, :]) @ step
    covariance = None
    if second.ndim > first.ndim:
        second /= size[..., None]
        second -= outer(u_mean, u_mean)
        covariance = step.mT[..., None, :, :] @ second @ step[..., None, :, :]
    if feature is not None and cross is not None:
        cross = (cross - outer(feature, centre)) @ step / total[..., None]
    if member is not None and covariance is not None:
        group_share = share @ member.T
        within = member * share[..., None, :] / np.maximum(group_share, 1e-300)[..., None]
        group_mean = within @ mean
        spread = mean - member.T @ group_mean
        group_covariance = np.einsum(
            "...gh,...hij->...gij", within, covariance + outer(spread, spread)
        )
        scale = replace(scale, groups=Groups(group_share, group_mean, group_covariance))
    return scale, Moments(share, mean, covariance, cross)
