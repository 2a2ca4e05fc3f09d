"""Penalised weighted least squares on any basis, with the penalty that has the most evidence.

The evidence is the log marginal likelihood when the penalty is read as a normal prior (MacKay
1992). There may be k outputs, with a k × k weight for each row.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sdrformula.engine.spectrum import eigen
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.index.rows import Rows

RIDGES = np.geomspace(1e-9, 1e6, 61)  # as multiples of the mean weight
# Shrinking a fit by a share s saves that share of its error of estimation. Below this it is not
# worth the bias, and fades out, so that a clear effect is the GLM's.
SLIGHT = 0.05


def kronecker_sum(a: Matrix, weights: Tensor, b: Matrix) -> Matrix:
    """Σᵢ aᵢbᵢ′ ⊗ weightsᵢ, for a column of `a` and of `b` and a matrix of weights for each row."""
    n, k, j = weights.shape
    total = np.empty((len(a), k, len(b), j))
    for column in range(j):
        weighted = np.multiply(a[:, None], weights[:, :, column].T, order="C")
        total[..., column] = (weighted.reshape(len(a) * k, n) @ b.T).reshape(len(a), k, len(b))
    return total.reshape(len(a) * k, len(b) * j)


def gram_matrix(a: Matrix, weights: Tensor) -> Matrix:
    """`kronecker_sum` of `a` with itself, for symmetric weights, at half the work or less."""
    (n, k, _), m = weights.shape, len(a)
    if k == 1:
        root = a * np.sqrt(np.abs(weights[:, 0, 0]))
        return root @ root.T
    total, columns = np.empty((m, k, m, k)), np.ascontiguousarray(weights.transpose(1, 2, 0))
    for j in range(k):
        block = ((columns[j, j:, None] * a).reshape(-1, n) @ a.T).reshape(k - j, m, m)
        total[:, j, :, j:], total[:, j:, :, j] = block.transpose(1, 2, 0), block.transpose(1, 0, 2)
    return total.reshape(m * k, m * k)


class Levels:
    """An intercept for each level of the absorbed factor, profiled out of a fit with one output."""

    def __init__(self, rows: Rows, weights: Vector, ridge: float) -> None:
        assert rows.by_level is not None
        self.summer, self.codes = rows.by_level, rows.absorbed
        # Some ridge is needed, or the levels and the constant could trade places.
        self.precision = self.summer @ weights + max(ridge, 1e-7 * weights.mean())

    def overlap(self, weighted: Matrix) -> Matrix:
        """O, such that O @ O′ is the information that the levels take from `weighted`'s rows."""
        return (self.summer @ weighted.T).T / np.sqrt(self.precision)

    def means(self, weighted: Matrix) -> Matrix:
        """In each level, of values (n, columns) that are already times their weights."""
        return self.summer @ weighted / self.precision[:, None]


class Noise(NamedTuple):
    """For a dispersion that must be estimated: the target's weighted squares, and their count."""

    squares: float
    rows: float


class Posterior(NamedTuple):
    """The outcome of a `Regression`.

    Attributes
    ----------
    coefficients : (functions, k)
    root : (functions · k, functions · k)
        The covariance of the coefficients is dispersion · root @ root′.
    evidence
        Less that of the free functions alone.
    complexity
        The log likelihood less the evidence: the Occam factor and the penalty.
    """

    coefficients: Matrix
    root: Matrix
    ridge: float
    dispersion: float
    evidence: float
    complexity: float


class Regression:
    """One factorisation, which serves every ridge and every target.

    Parameters
    ----------
    values : (functions, n)
        The basis at each row.
    weights : (n, k, k)
    ridges : (f, k)
        Those of the first f functions. The other functions share the one that is chosen.
    free
        How many of them are unknown under every model, and so play no part in the evidence.
    """

    def __init__(
        self, values: Matrix, weights: Tensor, ridges: Matrix, free: int, levels: Levels | None
    ) -> None:
        self.values, self.levels, self.k = values, levels, weights.shape[1]
        self.fixed, self.free = ridges.ravel(), free * self.k
        self.grid = RIDGES * (np.einsum("ikk->", weights) / (len(weights) * self.k))
        gram, f = gram_matrix(values, weights), len(self.fixed)
        if levels:
            self.overlap = levels.overlap(values * weights[:, 0, 0])
            gram -= self.overlap @ self.overlap.T
        known = gram[:f, :f] + np.diag(self.fixed + 1e-13 * gram.diagonal()[:f])
        factor = np.linalg.cholesky(known)
        inverse = lapack.dtrtri(factor, lower=1)[0]
        shared = inverse @ gram[:f, f:]
        rest = gram[f:, f:] - shared.T @ shared
        spectrum, axes = eigen(rest) if rest.size else (rest.diagonal(), rest)
        self.spectrum = np.maximum(spectrum, 0)
        # Combinations of the functions that are orthogonal under the weights and the fixed ridges.
        self.axes = np.zeros_like(gram)
        self.axes[:f, :f], self.axes[f:, f:] = inverse.T, axes
        self.axes[:f, f:] = -inverse.T @ shared @ axes
        precisions = factor.diagonal() ** 2
        self.nuisance = precisions[self.k : self.free]
        if levels:
            self.nuisance = np.append(self.nuisance, levels.precision)
        trends = np.log(precisions / self.fixed)[self.free :].sum()
        self.occam = (trends + np.log1p(self.spectrum / self.grid[:, None]).sum(axis=1)) / 2

    def solve(self, products: Matrix, noise: Noise | None = None, spent: float = 0.0) -> Posterior:
        """Fit the target whose products with the weights are given, (n, k).

        Its dispersion is 1 unless there is `noise`. `spent` is the effective number of parameters
        that were fitted to this target in making the basis. They shrink the fit as James and
        Stein's rule does, which for a linear index gives ridge regression.
        """
        f, free = len(self.fixed), self.free
        sums, absorbed = (self.values @ products).ravel(), 0.0
        if self.levels:
            taken = self.levels.overlap(products.T)[0]
            sums, absorbed = sums - self.overlap @ taken, taken @ taken
        effects = sums @ self.axes
        inverses = 1 / (self.spectrum + self.grid[:, None])
        explained = effects[free:f] @ effects[free:f] + inverses @ effects[f:] ** 2
        if noise is None:
            dispersion, evidence = np.ones(len(explained)), explained / 2 - self.occam
        else:
            left = float(noise.squares - absorbed - effects[:free] @ effects[:free])
            total = max(left, 1e-12 * noise.squares, 1e-100)
            share = np.maximum(1 - explained / total, 1e-12)
            count = max(noise.rows - self.k - len(self.nuisance) - spent, 1)
            dispersion, evidence = share * total / count, -count / 2 * np.log(share) - self.occam
        best = int(evidence.round(6).argmax())
        ridge, variance = float(self.grid[best]), float(dispersion[best])
        deviation = np.ones_like(effects)
        deviation[f:] = np.sqrt(inverses[best])
        if spent:
            noise_share = spent * variance / max(explained[best], 1e-100)
            noise_share *= noise_share / (noise_share + SLIGHT)
            effects[free:] *= (1 + max(1 - 4 * noise_share, 0) ** 0.5) / 2
        root = self.axes * deviation
        squares = (coefficients := root @ (effects * deviation)) ** 2
        penalty = (squares[free:f] @ self.fixed[free:] + ridge * squares[f:].sum()) / variance
        # As in REML, free parameters cost more as the noise falls, and many of them add up.
        nuisance = np.log1p(self.nuisance / variance).sum() if noise else 0.0
        complexity = float(self.occam[best] + (penalty + nuisance) / 2)
        coefficients = coefficients.reshape(-1, self.k)
        return Posterior(coefficients, root, ridge, variance, float(evidence[best]), complexity)
