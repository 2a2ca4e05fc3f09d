"""The large-sample laws of SIR's statistics, which need no constant covariance."""

from math import sqrt

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.chisq import Approximation, Mixture
from sdrformula.core.cumulants import SliceMoments
from sdrformula.core.fit import Fit
from sdrformula.core.partial import by_group, group_frames
from sdrformula.core.sandwich import Part, sandwich_laws
from sdrformula.core.types import Matrix, Tensor, Vector
from sdrformula.methods.fitted import sliced_source, spectrum

EXACT_OPERATIONS = 4e9  # past this, the sandwich's variance comes from a subsample


class Sandwich:
    """The influence of each row on the slice means, with or without groups and weights."""

    def __init__(self, fit: Fit, pool: bool, chi2approx: Approximation) -> None:
        estimate = spectrum(fit)
        assert estimate.slices is not None
        assert isinstance(estimate.moments, SliceMoments)
        self.pool, self.third, self.source = pool, chi2approx == "wood", sliced_source(fit)
        self.scale, self.slices, self.moments = estimate.scale, estimate.slices, estimate.moments
        self.weighted = fit.source.head().weights is not None
        self.frames = group_frames(self.scale, pool)
        # Groups and weights leave each regression with fewer rows than it seems to have.
        self.few_rows = self.weighted or len(self.frames.mean) > 1
        self.root = np.sqrt(self.moments.share)
        self.means = self.moments.cumulant(1).T * self.root  # (p, h); the kernel is its square
        h = self.slices.count
        self.group = np.zeros(h, dtype=int) if self.slices.group is None else self.slices.group
        member = self.group == np.arange(len(self.frames.mean))[:, None]
        self.within = member / (member @ self.moments.share)[:, None]  # (g, h)

    @property
    def holds(self) -> bool:
        """Whether there are rows enough for the law.

        Its residuals are short by about p/n, beside a relative spread of √(2/df) in the statistic.
        """
        p, groups = self.scale.p, len(self.frames.mean)
        return self.source.n >= groups * p * max(20, 2 * sqrt(p * self.slices.contrasts))

    def norm(self, maps: Tensor) -> float:
        """The weighted sum of squares of the slice means, each under its group's map."""
        raw = (self.frames.covariance @ maps)[self.group]
        return float(np.sum((self.means.T[:, None, :] @ raw) ** 2))

    def laws(
        self, slice_basis: Matrix, maps: Tensor, parts: list[Part], leverage: bool = False
    ) -> list[Mixture]:
        """Null laws for the slice means seen through `slice_basis` and the groups' `maps`.

        With `leverage`, each row's residual is scaled up for the pull that it has on the fit.
        """
        own = slice_basis / self.root[:, None]
        level = (self.within * self.root) @ slice_basis
        coupling = np.ones_like(self.within) if self.pool else self.within
        slopes = (self.means * coupling[:, None, :]) @ slice_basis

        n, pool, frames = self.source.n, self.pool, self.frames
        leverage = leverage or self.few_rows
        scale, precision, counts = self.scale, frames.precision, n / self.within.max(axis=1)

        def terms(block: Batch) -> tuple[Matrix, Matrix]:
            # e is what a regression on z leaves of the slice indicators.
            z = frames.centre(scale.z(block.x), block.group)
            e = own[block.labels] - by_group(z, block.group, slopes)
            e -= level[0 if block.group is None else block.group]
            if leverage:
                spread = np.einsum("ij,ij->i", z, by_group(z, block.group, precision))
                size = counts[0 if block.group is None else block.group]
                hat = block.weigh((1 / size + spread / (n if pool else size))[:, None])
                e /= np.sqrt(np.maximum(1 - hat, 1e-6))
            return block.weigh(e), by_group(z, block.group, maps)

        return sandwich_laws(
            self.source, terms, 1, parts, third=self.third, budget=EXACT_OPERATIONS
        )

    def restricted_weights(self, d: int | None) -> Vector | None:
        """The weights 1 − λⱼ of the law that assumes constant covariance, where there is one."""
        if self.weighted or (d is not None and self.slices.group is not None):
            return None
        weights = []
        for k, covariance in enumerate(self.frames.covariance):
            means = (self.means * np.sqrt(self.within[k]))[:, self.group == k]
            values = np.linalg.eigvalsh(means.T @ covariance @ means)[:0:-1]
            weights.append(1 - values[:d])
        return np.concatenate(weights)
