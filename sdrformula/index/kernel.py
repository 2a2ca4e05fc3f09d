"""The Gaussian kernel: as local weights, and as a basis of functions of a few indices u."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sdrformula.engine.subsample import spaced
from sdrformula.engine.types import Codes, Matrix, Tensor


def gaussian(a: Matrix, b: Matrix) -> Matrix:
    """exp(−‖aᵢ − bⱼ‖²/2) for every row of `a` and of `b`, from one matrix product."""
    left, right = np.ones((len(a), a.shape[1] + 2)), np.ones((len(b), b.shape[1] + 2))
    left[:, 2:], left[:, 0] = a, -0.5 * np.vecdot(a, a)
    right[:, 2:], right[:, 1] = b, -0.5 * np.vecdot(b, b)
    exponent: Matrix = left @ right.T
    # Arithmetic on numbers near underflow is very slow, and rounding can pass 0 for a far row.
    return np.exp(exponent.clip(-60, 0, out=exponent), out=exponent)


def bandwidth(share: float, d: int) -> float:
    """The h at which Gaussian weights w have (Σw)²/Σw² = `share` · n.

    That is for normal rows in d dimensions, about a point at the typical distance √d.
    """
    s = np.geomspace(1e-6, 1e3, 200)  # h²
    per_axis = np.log(s / (1 + s)) - np.log(s / (2 + s)) / 2 - 1 / (1 + s) + 1 / (2 + s)
    return float(np.sqrt(np.interp(np.log(share), d * per_axis, s)))


class Basis(NamedTuple):
    """The functions of u in a link: its d coordinates, and m bends.

    The bends are mixtures of the kernels exp(−‖u @ metric − centre‖²/2). With independent unit
    priors on their coefficients, they are a Gaussian process in its low-rank (Nyström) form.

    Attributes
    ----------
    metric : (d, d)
        The inverse of the length scales.
    centres : (m, d)
    mixture : (m, m)
        A row for each bend.
    copies
        1, or the number of groups if each has its own functions.
    """

    metric: Matrix
    centres: Matrix
    mixture: Matrix
    copies: int = 1

    @property
    def slopes(self) -> int:
        return self.copies * len(self.metric)

    @property
    def bends(self) -> int:
        return self.copies * len(self.centres)

    def kernels(self, u: Matrix) -> Matrix:
        """(m, n)."""
        return gaussian(self.centres, u @ self.metric)

    def values(self, u: Matrix, kernels: Matrix, beside: Matrix, group: Codes | None) -> Matrix:
        """The design, a row for each function: 1, the columns `beside`, the slopes, the bends."""
        n, fixed = len(u), 1 + beside.shape[1]
        plane = fixed + self.slopes
        values = np.empty((plane + self.bends, n))
        values[0], values[1:fixed] = 1, beside.T
        if self.copies == 1:
            values[fixed:plane] = u.T
            np.matmul(self.mixture, kernels, out=values[plane:])
        else:
            own = (np.arange(self.copies)[:, None] == group)[:, None]
            values[fixed:plane] = (own * u.T).reshape(self.slopes, n)
            values[plane:] = (own * (self.mixture @ kernels)).reshape(self.bends, n)
        return values

    def gradients(
        self, u: Matrix, kernels: Matrix, coefficients: Matrix, group: Codes | None
    ) -> Tensor:
        """(n, d, k) gradients of the k functions with these `coefficients` on the `values`."""
        (n, d), (m, k) = u.shape, (len(kernels), coefficients.shape[1])
        plane = len(coefficients) - self.bends
        slopes = coefficients[plane - self.slopes : plane].reshape(self.copies, d, k)
        gradients = np.empty((n, d, k))
        for g, bends in enumerate(coefficients[plane:].reshape(self.copies, m, k)):
            rows = slice(None) if self.copies == 1 else group == g
            heights, near = self.mixture.T @ bends, kernels[:, rows].T
            moments = (self.centres @ self.metric.T)[:, :, None] * heights[:, None]
            towards = (near @ moments.reshape(m, d * k)).reshape(len(near), d, k)
            away = u[rows] @ (self.metric @ self.metric.T)
            gradients[rows] = slopes[g] + towards - away[:, :, None] * (near @ heights)[:, None]
        return gradients


def choose_basis(u: Matrix, metric: Matrix, most: int, tolerance: float) -> Basis:
    """At most `most` bends, about the rows that a pivoted Cholesky factorisation picks.

    It stops once no row has more than `tolerance` of its prior variance left. The rows must come
    in an order that they themselves fix.
    """
    n, d = u.shape
    if not (d and most):
        return Basis(metric, u[:0], np.empty((0, 0)))
    radius = np.vecdot(u, u)
    # Outlying rows say most about the directions, so the fit must be able to reach them.
    outlying = np.argpartition(radius, -min(12 * d, n))[-12 * d :]
    offered = np.concatenate([spaced(n, min(60 * d, max(2 * most, 40), 160)), outlying])
    # Rounded, so that no centre is a row's own scores.
    points = np.round(16 * u[offered] @ metric) / 16
    preference = 1 / (1 + radius[offered] / 8)  # without it the first pivots would be ties
    preference /= preference.max()
    gram = gaussian(points, points) * np.outer(preference, preference)
    factor, pivots, rank, _ = lapack.dpstrf(gram, tol=tolerance, lower=1)
    m = min(rank, most)
    chosen = pivots[:m] - 1
    inverse = lapack.dtrtri(np.tril(factor[:m, :m]), lower=1)[0]
    return Basis(metric, points[chosen], inverse * preference[chosen])
