"""The cubic polyharmonic spline: a plane, plus multiples of |u − knot|³.

In one variable it is the natural cubic spline. It has no length scale to search for, so it is cheap
to refit as the indices u move, and one eigendecomposition gives the REML fit at every penalty.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.spectrum import eigen
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector

PENALTIES = np.geomspace(1e-9, 1e4, 40)  # for each observation; from interpolation to the plane


class PenalisedFit(NamedTuple):
    """Penalised fits to k columns.

    Attributes
    ----------
    coefficients : (m, k)
    deviance : (k,)
        −2 log restricted likelihood, up to a constant.
    saturation : (k,)
        The share of the bends' degrees of freedom that the fit uses.
    """

    coefficients: Matrix
    deviance: Vector
    saturation: Vector


class Spline:
    """The splines in u, (n, d), with knots at some of its rows. Values are all times `root`.

    Attributes
    ----------
    root : (n, 1)
        The roots of the rows' weights.
    worth
        The effective sample size over `nobs`. It is less than 1 if the weights are not precisions.
    nobs
        The observations that the rows stand for.
    """

    def __init__(
        self, u: Matrix, knots: Codes, root: Matrix, worth: float = 1.0, nobs: float | None = None
    ) -> None:
        self.nobs = nobs or len(u)
        self.u, self.root, self.knots, self.worth = u, root, u[knots], worth
        flat = u.shape[1] + 1
        self._free = np.empty((len(knots), 0))
        design = np.empty((max(len(knots), flat), len(u)))
        design[0], design[1:flat] = 1, u.T
        if len(knots) > flat:
            cubes = self._cubed_distances()
            self._free = _unit_roughness(cubes[:, knots], design[:flat, knots].T)
            np.matmul(self._free.T, cubes, out=design[flat:])
        design *= root.T
        self._design, gram = design.T, design @ design.T
        # Mixtures of the design that are orthonormal: the plane, and then the bends beyond it.
        plane, _ = _whitening(gram[:flat, :flat], gram[0, 0])
        overlap = plane.T @ gram[:flat, flat:]
        beyond = gram[flat:, flat:] - overlap.T @ overlap
        bends, self._smoothness = _whitening(beyond, gram.trace())
        self._flat = plane.shape[1]
        self._mix = np.zeros((len(gram), self._flat + bends.shape[1]))
        self._mix[:flat] = np.hstack([plane, -plane @ overlap @ bends])
        self._mix[flat:, self._flat :] = bends

    def _cubed_distances(self) -> Matrix:
        """(knots, n). The distances themselves are kept for the gradient."""
        u, knots = self.u, self.knots
        left = np.column_stack([-2 * knots, squared_norms(knots), np.ones(len(knots))])
        squares: Matrix = left @ np.vstack([u.T, np.ones(len(u)), squared_norms(u)])
        self._distances = np.sqrt(np.abs(squares, out=squares))
        squares *= self._distances
        return squares

    @cached_property
    def columns(self) -> Matrix:
        """An orthonormal basis of the splines, (n, m)."""
        return self._design @ self._mix

    def effects(self, values: Matrix) -> Matrix:
        """The coordinates of each column on the orthonormal `columns`."""
        return self._mix.T @ (self._design.T @ values)

    def residuals(self, values: Matrix) -> Matrix:
        """What the unpenalised spline leaves of each column."""
        fitted = self.fitted(self._mix @ self.effects(values))
        return np.subtract(values, fitted, out=fitted)

    def fitted(self, coefficients: Matrix) -> Matrix:
        return (coefficients.T @ self._design.T).T

    def smooth(
        self, values: Matrix, standardised: bool = False, floor: Vector | float = 0.0
    ) -> PenalisedFit:
        """Fit each column at the penalty that REML prefers; `standardised` ones have noise 1.

        In the deviance alone, `floor` is added to the variance that the fit leaves.
        """
        effects, total = self.effects(values), squared_norms(values.T)
        flat, free = self._flat, self.nobs - self._flat
        kept, complexity = self._shrinkage
        left = total - squared_norms(effects[:flat].T) - kept @ effects[flat:] ** 2
        if not standardised:
            left = self.worth * free * np.log(np.maximum(left, 1e-10 * total + 1e-300))
        deviances = left + complexity
        kept = kept[deviances.argmin(axis=0)]
        effects[flat:] *= kept.T
        saturation = kept.sum(axis=1) / max(kept.shape[1], 1)
        deviance = deviances.min(axis=0)
        if np.any(floor) and (rows := self.worth * free):
            deviance = rows * np.log(np.exp(deviance / rows) + free * floor)
        return PenalisedFit(self._mix @ effects, deviance, saturation)

    @cached_property
    def _shrinkage(self) -> tuple[Matrix, Matrix]:
        """At each penalty: the share of each bend that is kept, and what REML adds for them."""
        ratios = self._smoothness / (self.nobs * PENALTIES[:, None])
        return ratios / (1 + ratios), np.log1p(ratios).sum(axis=1, keepdims=True)

    def gradients(self, coefficients: Matrix) -> Tensor:
        """Of each fitted function at each row, (k, d, n), times `root`."""
        (n, d), k = self.u.shape, coefficients.shape[1]
        slopes = coefficients[1 : d + 1].T[:, :, None]
        if self._free.size:
            heights = 3 * (self._free @ coefficients[d + 1 :]).T[:, None, :]
            moments = heights * np.vstack([np.ones(len(self.knots)), self.knots.T])
            sums = (moments.reshape(k * (d + 1), -1) @ self._distances).reshape(k, d + 1, n)
            slopes = slopes + sums[:, :1] * self.u.T - sums[:, 1:]
        return slopes * self.root.T


def spread_knots(u: Matrix, count: int) -> Codes:
    """Rows that cover the others: each is the farthest from those before it.

    Distances are compressed far from the centre, so that a long tail does not take every knot.
    """
    radius = np.sqrt(squared_norms(u)) + 1e-12
    points = u.T * (np.arcsinh(radius) / radius)
    sizes, gap = squared_norms(points.T), np.full(len(u), np.inf)
    chosen: list[int] = []
    # Equal distances, as in a designed experiment, go to the earlier row whatever the rounding.
    handicap = 1e-9 * np.arange(len(u)) / len(u)
    row = int((radius - handicap).argmax())
    while len(chosen) < count and gap[row] > 1e-6:
        chosen.append(row)
        np.minimum(gap, sizes - handicap - 2 * points[:, row] @ points + sizes[row], out=gap)
        row = int(gap.argmax())
    return np.array(chosen, dtype=np.intp)


def _unit_roughness(cubes: Matrix, plane: Matrix) -> Matrix:
    """Combinations of the knots that grow linearly, and whose roughness is a sum of squares."""
    free = np.linalg.qr(plane, mode="complete").Q[:, plane.shape[1] :]
    roughness = free.T @ cubes @ free
    roughness.flat[:: len(roughness) + 1] += 1e-12 * cubes.sum()  # knots may have come together
    return np.asarray(free @ lapack.dtrtri(lapack.dpotrf(roughness)[0])[0])


def _whitening(gram: Matrix, size: float) -> tuple[Matrix, Vector]:
    """W with W′ gram W = I, and the eigenvalues: of those that rounding, on this `size`, spares."""
    values, vectors = eigen(gram) if len(gram) else (np.empty(0), gram)
    kept = values > 1e-12 * size
    return vectors[:, kept] / np.sqrt(values[kept]), values[kept]
