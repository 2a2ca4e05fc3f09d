"""Local-linear regression about anchor rows, and the OPG and MAVE updates that it gives.

Neighbours are weighted by their distance within the current subspace. One matrix product gives the
weighted moments of every neighbourhood, and both updates need nothing else.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdrformula.engine.spectrum import eigen
from sdrformula.engine.subsample import spaced
from sdrformula.engine.threads import sum_in_threads, tiles
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.errors import check_memory, check_work
from sdrformula.index.kernel import bandwidth, gaussian
from sdrformula.index.rows import Rows

BLOCK_VALUES = 2**19
DESCENT_ANCHORS = 100


class Neighbourhoods(NamedTuple):
    """Weighted moments about each of m anchors.

    Attributes
    ----------
    z_mean, y_mean : (m, p), (m, k)
    covariance, cross : (m, p, p), (m, p, k)
        Of z with itself, and with y.
    mass, size : (m,)
        Σw, where the anchor's own w is its case weight, and the effective number of rows (Σw)²/Σw².
    trust : (m,)
        The anchor's case weight where the data are dense, and near 0 about an isolated row.
    """

    z_mean: Matrix
    y_mean: Matrix
    covariance: Tensor
    cross: Tensor
    mass: Vector
    size: Vector
    trust: Vector


def check_size(name: str, n: int, p: int, anchors: int, k: int = 1) -> None:
    """Refuse data on which the moments about each anchor, of z and k features, are too much."""
    m, what = min(anchors, n), f'method="{name}" on {n:,} rows and {p} columns'
    remedy = 'Use fewer predictors, method="sparse", or a moment method such as "directional".'
    if k > p:
        what += f", with {k:,} functions of the response,"
        remedy = 'Use fewer responses or classes, or a moment method such as "directional".'
    check_memory(what, 6 * m * p * (p + k) + 3 * n * k, remedy)
    check_work(what, 10 * m * (n + p) * p * (p + 2 * k), remedy)


def usual_size(rows: Rows) -> float:
    """A rule of thumb for the number of rows in a neighbourhood."""
    return float(np.sqrt(_group_size(rows) * (rows.z.shape[1] + 1)))


def _group_size(rows: Rows) -> float:
    """The effective number of rows in a typical row's group."""
    totals = np.array([rows.w[own].sum() for own in rows.groups])
    return float(totals @ totals / (rows.w @ rows.w))


def neighbourhoods(rows: Rows, basis: Matrix, anchors: int, size: float) -> Neighbourhoods:
    """Moments of about `size` rows that are near each anchor in z @ basis."""
    n, p = rows.z.shape
    within_reach = _group_size(rows)
    size = min(size, 0.7 * within_reach)
    metric = basis / bandwidth(size / within_reach, basis.shape[1])
    u = rows.z @ metric
    centres = u[places := spaced(n, anchors)]
    i, j = np.triu_indices(p + 1)
    weighted = rows.w.min() < 1 or rows.w.max() > 1

    def block_sums(block: slice) -> tuple[Matrix, Matrix, Vector]:
        z, y = rows.z[block], rows.y[block]
        terms = np.ones((p + 1, len(z)))
        terms[1:] = z.T
        w = gaussian(centres, u[block])
        if weighted:
            w *= rows.w[block]
        if rows.group is not None:
            w *= rows.group[places, None] == rows.group[block]
        with_y = (terms[:, None] * y.T).reshape(-1, len(z))
        return w @ (terms[i] * terms[j]).T, w @ with_y.T, np.vecdot(w, w)

    width = len(centres) + len(i) + (p + 1) * rows.y.shape[1]
    pairs, with_y, squares = sum_in_threads(block_sums, tiles(n, max(BLOCK_VALUES // width, 256)))

    mass = pairs[:, 0].copy()
    pairs /= mass[:, None]
    with_y = (with_y / mass[:, None]).reshape(len(centres), p + 1, -1)
    z_mean, y_mean = pairs[:, 1 : p + 1, None].copy(), with_y[:, :1]
    position = np.empty((p + 1, p + 1), dtype=np.intp)
    position[i, j] = position[j, i] = np.arange(len(i))
    covariance = pairs.take(position[1:, 1:], axis=1)
    covariance -= z_mean * z_mean.mT
    if size < 0.7 * within_reach and _clustered(
        centres, metric.T @ covariance.mean(axis=0) @ metric
    ):
        return neighbourhoods(rows, basis, anchors, 2 * size)
    cross = with_y[:, 1:] - z_mean * y_mean
    sizes = mass**2 / (squares + 1e-300) + 1e-9
    trust = rows.w[places] * sizes / (sizes + 0.08 * size)
    return Neighbourhoods(z_mean[..., 0], y_mean[:, 0], covariance, cross, mass, sizes, trust)


def gradient_axes(near: Neighbourhoods) -> Matrix:
    """Eigenvectors (p, p) of the average outer product of the local slopes of y on z."""
    p = near.z_mean.shape[1]
    return _principal_axes(_ridged(near.covariance, 0.01 * p / near.size), near.cross, near)[1]


def gradient_sizes(near: Neighbourhoods, basis: Matrix) -> Vector:
    """The eigenvalues of that product, for the slopes within the span of `basis`."""
    within = _ridged(basis.T @ near.covariance @ basis, 1e-3 / near.size)
    return _principal_axes(within, basis.T @ near.cross, near)[0].clip(0)


def mave_step(near: Neighbourhoods, basis: Matrix) -> Matrix:
    """Lower the average local residual variance of y on z @ basis, by a Gauss-Newton step.

    The local slopes are profiled out. Alternating between them and the basis, as the paper does,
    has the same fixed point but needs many more steps.
    """
    p, d = basis.shape
    along = near.covariance @ basis
    within = _ridged(basis.T @ along, 1e-3 / near.size)
    inverse = np.linalg.inv(within)
    slopes = inverse @ (basis.T @ near.cross)
    weighted = near.trust[:, None, None] * slopes
    gradient = ((near.cross - along @ slopes) @ weighted.mT).sum(axis=0)
    across = near.covariance - along @ inverse @ along.mT
    hessian = np.tensordot(across, weighted @ slopes.mT, (0, 0)).transpose(0, 2, 1, 3)
    hessian = hessian.reshape(p * d, p * d)
    damping = 1e-4 * np.trace(hessian) / (p * d) + 1e-12
    step = np.linalg.solve(hessian + damping * np.eye(p * d), gradient.ravel()).reshape(p, d)
    ordered = _principal_axes(within, basis.T @ near.cross, near)[1]
    return np.linalg.qr((basis + step - basis @ (basis.T @ step)) @ ordered).Q


def prediction_error(rows: Rows, basis: Matrix, anchors: int, size: float) -> float:
    """The leave-one-out error, at the anchors, of a local-linear fit of y on z @ basis."""
    d = basis.shape[1]
    reduced = replace(rows, z=rows.z @ basis)
    near = neighbourhoods(reduced, np.eye(d), anchors, size)
    own = reduced.thinned(anchors)
    u, y = own.z, own.y
    offset = (u - near.z_mean)[..., None]
    solved = np.linalg.solve(_ridged(near.covariance, 1e-3 / near.size), offset).mT
    leverage = (1 + (solved @ offset)[:, 0]) * (own.w / near.mass)[:, None]
    left_out = (y - near.y_mean - (solved @ near.cross)[:, 0]) / np.maximum(1 - leverage, 1e-3)
    radius = np.vecdot(u, u)
    inner = radius <= np.quantile(radius, 0.9) * (1 + 1e-9)  # the rest would be extrapolation
    return float(np.sum(own.w[inner] @ left_out[inner] ** 2))


def descend(rows: Rows) -> list[Matrix]:
    """Rough bases for d = 1, …, p: OPG in ever fewer dimensions, where smoothing gets easier."""
    p = rows.z.shape[1]
    bases, axes, d = [], np.eye(p), p
    while d:
        near = neighbourhoods(rows, axes[:, :d], DESCENT_ANCHORS, 1.5 * usual_size(rows))
        axes, lower = gradient_axes(near), min(d - 1, -(-7 * d // 10))
        bases += [axes[:, :k] for k in range(d, lower, -1)]
        d = lower
    return bases[::-1]


def _clustered(u: Matrix, local_covariance: Matrix) -> bool:
    """Whether neighbourhoods are far narrower than smoothly spread u, at bandwidth 1, would give.

    Each then lies within one cluster, as along a dummy, and its slope is nothing but noise.
    """
    low, high = np.sort(u, axis=0)[[len(u) // 20, -1 - len(u) // 20]]
    variance = ((high - low) / 3.29) ** 2
    return bool(np.any(local_covariance.diagonal() < 0.4 * variance / (1 + variance)))


def _ridged(covariance: Tensor, ridge: Vector) -> Tensor:
    """Add a multiple of the average covariance. A multiple of I would swamp the narrow axes."""
    typical = covariance.mean(axis=0) + 1e-6 * np.eye(covariance.shape[-1])
    return covariance + ridge[:, None, None] * typical


def _principal_axes(
    covariance: Tensor, cross: Tensor, near: Neighbourhoods
) -> tuple[Vector, Matrix]:
    slopes, share = np.linalg.solve(covariance, cross), near.trust / near.trust.sum()
    return eigen(np.tensordot(share[:, None, None] * slopes, slopes, ((0, 2), (0, 2))))
