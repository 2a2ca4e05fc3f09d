"""PFC's maximum for each structure of Δ, from S and C = Cov(f, x). The fitted covariance is C′C."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sdrformula.engine.cells import cross
from sdrformula.engine.fit import Spectrum
from sdrformula.engine.scale import Centre
from sdrformula.engine.slicing import Slices
from sdrformula.engine.solved import Solution, SolvedEstimate
from sdrformula.engine.source import Batch
from sdrformula.engine.spectrum import eigen, general_position
from sdrformula.engine.standardize import standardize
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import DataError, all_constant, warn
from sdrformula.estimators.likelihood.base import Maximum, normal_llf
from sdrformula.estimators.likelihood.features import WhitenedFeatures

EXACT = 1e-12  # the least share of a variance left to the errors: less is rounding
TOLERANCE, MOST_STEPS = 1e-10, 10_000  # of the relative change in a diagonal Δ


def _mean_parameters(p: int, r: int, d: int) -> int:
    """In μ, span Γ and β."""
    return p + d * (p - d) + d * r


@dataclass(frozen=True, eq=False, kw_only=True)
class Unstructured(Spectrum):
    """Any Δ. The eigenvalues are the squared canonical correlations ρ² of x with f."""

    n: float
    r: int

    @classmethod
    def of(cls, features: WhitenedFeatures, slices: Slices | None) -> "Unstructured":
        source, r = features.source, features.r
        if (n := source.outcomes().nobs) <= (p := len(source.schema.columns)) + r:
            raise DataError(
                f'structure="unstr" needs more rows than columns and features together, {p} + {r}, '
                f'and there are {n}. Use structure="aniso", or fewer of either.'
            )
        scale, moments = standardize(source, features=features.of)
        assert moments.cross is not None
        values, vectors = eigen(kernel := moments.cross.T @ moments.cross)
        return cls(
            scale=scale,
            rank=min(scale.p, r),
            slices=slices,
            kernel=kernel,
            eigenvalues=values,
            eigenvectors=vectors,
            strength=np.maximum(values, 0),
            moments=moments,
            n=source.outcomes().effective_size,
            r=r,
        )

    @property
    def exact(self) -> bool:
        """Whether the features fit some combination of the columns without error."""
        return bool(self.eigenvalues[0] > 1 - EXACT)

    def maximum(self, d: int) -> Maximum:
        """log det Δ = log det S + Σ log(1 − ρⱼ²), over j ≤ d."""
        p, whiten = self.scale.p, self.scale.whiten[self.scale.kept]
        unexplained = np.maximum(1 - self.eigenvalues[:d], EXACT)
        log_det = -2 * np.linalg.slogdet(whiten).logabsdet + np.log(unexplained).sum()
        count = _mean_parameters(p, self.r, d) + p * (p + 1) // 2
        return Maximum(normal_llf(self.n, p, log_det), count)


@dataclass(frozen=True, eq=False, kw_only=True)
class Diagonal(SolvedEstimate[Solution]):
    """A diagonal Δ, or σ²I. No p × p matrix is needed, so there can be more columns than rows.

    Nothing is whitened: a solution's vectors are on the x scale, and its objective is log det Δ.
    """

    scale: Centre  # type: ignore[assignment]
    n: float
    isotropic: bool
    variances: Vector
    cross: Matrix

    @classmethod
    def of(cls, features: WhitenedFeatures, slices: Slices | None, isotropic: bool) -> "Diagonal":
        source, r = features.source, features.r
        if (n := source.outcomes().nobs) <= r + 1:
            raise DataError(f"{r} features of y fit all {n} rows exactly. Use fewer.")
        origin = source.head().x.mean(axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            sums = source.reduce(partial(_sums, origin, features.of))
        shift, squares, joint = (total / source.n for total in sums)
        if not np.isfinite(squares).all():
            name = source.schema.columns[np.isfinite(squares).argmin()]
            raise DataError(f"The column {name!r} is too large to square. Rescale it.")
        variances = squares - shift**2
        if not len(kept := np.flatnonzero(variances > EXACT * squares + (1e-15 * origin) ** 2)):
            raise all_constant()
        return cls(
            scale=Centre(origin + shift, kept),
            rank=min(len(kept), r),
            slices=slices,
            n=source.outcomes().effective_size,
            isotropic=isotropic,
            variances=variances[kept],
            cross=joint[:, kept],
        )

    @property
    def exact(self) -> bool:
        """Whether the features fit some column without error; for σ²I, every column."""
        return bool((self._errors(self.cross) <= self._errors(None)).any())

    def solve(self, d: int) -> Solution:
        """Alternate between the best fit of rank d given Δ, and the best Δ given that fit."""
        delta, count, converged = self._errors(self.cross), 0, False
        while not converged and count < MOST_STEPS:
            left, _, right = np.linalg.svd(self.cross / np.sqrt(delta), full_matrices=False)
            before, delta = delta, self._errors(left[:, :d].T @ self.cross)
            count, converged = count + 1, bool(np.abs(delta / before - 1).max() < TOLERANCE)
        if not converged:
            warn(f'structure="aniso" did not converge for d = {d}. Use "unstr", or fewer features.')
        vectors = right[:d].T
        if d > self.rank:  # the features say no more, and a fixed choice fills the basis
            filler = general_position(self.scale.p, d - self.rank)
            vectors = np.linalg.qr(np.hstack([vectors, filler])).Q
        log_det = float(np.log(delta).sum())
        llf = normal_llf(self.n, self.scale.p, log_det)
        return Solution(vectors / np.sqrt(before)[:, None], log_det, count, converged, llf)

    def basis(self, d: int) -> Matrix:
        basis = np.zeros((len(self.scale.mean), d))
        basis[self.scale.kept] = self.solution(d).vectors
        return basis

    def maximum(self, d: int) -> Maximum:
        p = self.scale.p
        count = _mean_parameters(p, len(self.cross), d) + (1 if self.isotropic else p)
        return Maximum(normal_llf(self.n, p, self.solution(d).objective), count)

    def _errors(self, fitted: Matrix | None) -> Vector:
        """The diagonal of S − fitted′fitted, or its mean throughout. None fits everything."""
        left = 0 if fitted is None else self.variances - (fitted**2).sum(axis=0)
        errors = np.maximum(left, EXACT * self.variances)
        return np.full_like(errors, errors.mean()) if self.isotropic else errors


def _sums(origin: Vector, features: Any, block: Batch) -> tuple[Vector, Vector, Matrix]:
    u = block.x - origin
    weighted = block.weigh(u)
    return (
        weighted.sum(axis=0),
        np.einsum("ij,ij->j", weighted, u),
        cross(features(block), weighted),
    )
