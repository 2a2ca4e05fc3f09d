"""What LAD and CORE share: the covariances of slices, and the subspace in which they differ.

Both maximise ℓ(B) = c − (n/2) [log det S − log det B′SB + Σ shareₕ log det B′SₕB].
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from sdrformula.engine.fit import Fit, Support
from sdrformula.engine.scale import Scale
from sdrformula.engine.slicing import Slices, make_slices
from sdrformula.engine.solved import Solution, SolvedEstimate
from sdrformula.engine.source import Source
from sdrformula.engine.spectrum import inverse_root
from sdrformula.engine.standardize import slice_and_standardize
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.errors import DataError, check_work, warn
from sdrformula.estimators.likelihood import grassmann
from sdrformula.estimators.likelihood.base import (
    NOT_NESTED,
    LikelihoodMethod,
    Maximum,
    normal_llf,
)
from sdrformula.estimators.options import SliceCounts, SlicingRule

MOST_SLICES, ROWS_PER_COLUMN = 5, 4  # by default: each slice has a whole covariance to estimate
SINGULAR = 1e-10  # a slice's variance, as a share of the overall one; rounding error is 1e-11


@dataclass(frozen=True, kw_only=True)
class CovarianceMethod(LikelihoodMethod):
    """A normal model of x in each slice. Subclasses say what S is, and count the parameters."""

    support: ClassVar[Support] = Support(
        weights=True, multivariate=True, labels=True, out_of_core=True
    )

    nslices: SliceCounts = None
    slicing: SlicingRule = "even"

    def reference(self, share: Vector, covariances: Tensor) -> Matrix:
        """S on the z scale: the covariance that every slice has when d = 0."""
        raise NotImplementedError

    def parameters(self, p: int, h: int, d: int) -> int:
        """How many the model of dimension `d` has, with `h` slices."""
        raise NotImplementedError

    def fit(self, source: Source, numdir: int) -> "CovarianceEstimate":
        def cut(p: int) -> Slices:
            default = min(max(source.outcomes().nobs // (ROWS_PER_COLUMN * p), 2), MOST_SLICES)
            d = min(numdir, p - 1)
            check_work(
                f"Newton's method for {d} directions of {p} columns",
                grassmann.operations(p, d),
                'Use fewer predictors, a lower numdir, or method="directional".',
            )
            return make_slices(
                source.outcomes(), source.schema, self.nslices, default, self.slicing
            )

        slices, scale, (share, _, covariances, _) = slice_and_standardize(
            source, cut, lambda slices, p: True
        )
        assert covariances is not None
        self._check_regular(source, slices, scale, covariances)
        root = inverse_root(self.reference(share, covariances))
        return CovarianceEstimate(
            scale=scale,
            rank=scale.p,
            slices=slices,
            method=self,
            n=source.outcomes().effective_size,
            share=share,
            root=root,
            covariances=root @ covariances @ root,
        )

    def notes(self, fit: Fit) -> list[str]:
        return [NOT_NESTED] * (fit.numdir > 1)

    def _check_regular(
        self, source: Source, slices: Slices, scale: Scale, covariances: Tensor
    ) -> None:
        """Refuse a singular covariance, along whose null vector the likelihood has no bound."""
        least = np.linalg.eigvalsh(covariances)[:, 0]
        if least[h := int(least.argmin())] > SINGULAR:
            return
        rows, (response, *others) = source.outcomes(), source.schema.responses
        where, fewer = f"slice {h + 1} of {slices.count}", "ask for fewer slices"
        if response.levels and not others and rows.labels is None:
            where, fewer = f"class {response.levels[h]!r}", "merge classes"
        if slices.sizes[h] <= scale.p:
            why = f"it has {slices.sizes[h]} rows for {scale.p} columns. Use fewer predictors"
        else:
            whiten = scale.whiten[scale.kept]
            null = whiten @ np.linalg.eigh(covariances[h]).eigenvectors[:, 0]
            size = np.abs(null) * np.linalg.norm(np.linalg.inv(whiten), axis=0)  # free of units
            names = [repr(source.schema.columns[j]) for j in scale.kept[size > 1e-4 * size.max()]]
            what = names[0] if len(names) == 1 else f"a combination of {', '.join(names)}"
            why = f"{what} is constant there. Leave {names[-1]} out"
        raise DataError(
            f'method="{self.name}" has no maximum, since the covariance of {where} is singular: '
            f'{why}, {fewer}, or use method="pfc" or "directional".'
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class CovarianceEstimate(SolvedEstimate[Solution]):
    """The slices' `covariances` are those of z @ `root`, on which scale S is I."""

    method: CovarianceMethod
    n: float
    share: Vector
    root: Matrix
    covariances: Tensor

    def solve(self, d: int) -> Solution:
        best = grassmann.minimise(self.share, self.covariances, d)
        if not best.converged:
            warn(f'method="{self.method.name}" did not converge for d = {d}. Use fewer slices.')
        return replace(best, vectors=self.root @ best.vectors, llf=self._llf(best.objective))

    def maximum(self, d: int) -> Maximum:
        llf = self._llf(self.solution(d).objective if d else 0)
        return Maximum(llf, self.method.parameters(self.scale.p, len(self.share), d))

    def _llf(self, objective: float) -> float:
        whiten = self.scale.whiten[self.scale.kept] @ self.root
        log_det = -2 * np.linalg.slogdet(whiten).logabsdet
        return normal_llf(self.n, self.scale.p, log_det + objective)
