"""Sliced inverse regression (Li 1991), and its sandwich tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import ClassVar

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.chisq import Approximation, Mixture, chi2_sf
from sdrformula.core.cumulants import SliceMoments
from sdrformula.core.fit import Fit, Support
from sdrformula.core.hypothesis import Test
from sdrformula.core.partial import by_group, group_frames
from sdrformula.core.sandwich import Part, sandwich_laws
from sdrformula.core.types import Matrix, Tensor, Vector
from sdrformula.errors import SDRError
from sdrformula.methods.base import SlicedMethod
from sdrformula.methods.fitted import sliced_source, spectrum

EXACT_OPERATIONS = 4e9  # past this, the sandwich's variance comes from a subsample


@dataclass(frozen=True, kw_only=True)
class SIR(SlicedMethod):
    """Sliced inverse regression: M = Var E(z | y), the inverse cumulant of order 1.

    It finds trends, and misses a direction along which y is symmetric.

    Parameters
    ----------
    nslices, slicing
        See `SlicedMethod`.
    pool
        With `group=`, take the groups to share one covariance.
    ridge
        Add this share of each predictor's variance to it before whitening.
    chi2approx
        How the tail of a χ² mixture is found: "bx" matches two moments, "wood" three.
    """

    name = "sir"
    title = "Sliced inverse regression"
    support: ClassVar[Support] = SlicedMethod.support._replace(groups=True)
    order = 1

    pool: bool = False
    ridge: float = 0.0
    chi2approx: Approximation = "bx"

    @property
    def stacks(self) -> bool:
        return not self.ridge

    def kernel(self, m: SliceMoments) -> Matrix:
        return m.square(1)

    def dimension_tests(self, fit: Fit, count: int) -> list[Test]:
        theory = _Sandwich(self, fit)
        left, values, right = np.linalg.svd(theory.means)
        parts = [Part(slice(m, None), slice(m, None)) for m in range(count)]
        laws = theory.laws(right.T, theory.frames.trailing(left, whiten=False), parts)
        tests = []
        for m, law in enumerate(laws):
            statistic = fit.source.n * float(values[m:] @ values[m:])
            df = (len(left) - m) * (theory.slices.contrasts - m)
            normal = None if theory.weighted else chi2_sf(statistic, df)
            tests.append(Test(statistic, df, law.sf(statistic, self.chi2approx), normal))
        return tests

    def coordinate_tests(self, fit: Fit, contrasts: Sequence[Matrix], d: int | None) -> list[Test]:
        theory = _Sandwich(self, fit)
        n, (p, h) = fit.source.n, theory.means.shape
        # A dimension as large as the slices can show says nothing, so the test is marginal.
        d = None if d is not None and d >= fit.estimate.rank else d
        _, values, right = np.linalg.svd(theory.means, full_matrices=False)
        statistics, maps, parts, start = [], [], [], 0
        for contrast in contrasts:
            inside, outside = theory.scale.split(contrast)
            r = outside.shape[1]
            maps.append(theory.frames.trailing(outside, whiten=d is None))
            parts.append(Part(slice(None), slice(start, start := start + r)))
            if d is None:
                statistics.append(n * theory.norm(maps[-1]))
            elif d > p - r:
                raise SDRError(f"d={d} directions cannot lie in the {p - r} columns that remain.")
            else:
                confined = np.linalg.svd(inside.T @ theory.means, compute_uv=False)
                statistics.append(n * float(np.sum(values[:d] ** 2 - confined[:d] ** 2)))
        view = (np.eye(h) if d is None else right[:d].T, np.dstack(maps), parts)
        general = theory.laws(*view)
        # Estimating the d directions as well makes the classical law too narrow in small samples.
        laws = general if d is None or theory.few_rows else theory.laws(*view, leverage=True)

        weights, tests = theory.restricted_weights(d), []
        for statistic, law, classical, t in zip(statistics, laws, general, maps, strict=True):
            test = Test(statistic, nan, law.sf(statistic, self.chi2approx))
            if weights is not None:
                restricted = Mixture.of(weights).times(1, t.shape[-1])
                test = replace(
                    test,
                    pvalue_general=classical.sf(statistic, self.chi2approx),
                    pvalue_restricted=restricted.sf(statistic, self.chi2approx),
                )
            tests.append(test)
        return tests


class _Sandwich:
    """The influence of each row on the slice means, with or without groups and weights."""

    def __init__(self, method: SIR, fit: Fit) -> None:
        estimate = spectrum(fit)
        assert estimate.slices is not None
        assert isinstance(estimate.moments, SliceMoments)
        self.method, self.source = method, sliced_source(fit)
        self.scale, self.slices, self.moments = estimate.scale, estimate.slices, estimate.moments
        self.weighted = fit.source.head().weights is not None
        self.frames = group_frames(self.scale, method.pool)
        # Groups and weights leave each regression with fewer rows than it seems to have.
        self.few_rows = self.weighted or len(self.frames.mean) > 1
        self.root = np.sqrt(self.moments.share)
        self.means = self.moments.cumulant(1).T * self.root  # (p, h); the kernel is its square
        h = self.slices.count
        self.group = np.zeros(h, dtype=int) if self.slices.group is None else self.slices.group
        member = self.group == np.arange(len(self.frames.mean))[:, None]
        self.within = member / (member @ self.moments.share)[:, None]  # (g, h)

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
        coupling = np.ones_like(self.within) if self.method.pool else self.within
        slopes = (self.means * coupling[:, None, :]) @ slice_basis

        n, pool, frames = self.source.n, self.method.pool, self.frames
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

        third = self.method.chi2approx == "wood"
        return sandwich_laws(self.source, terms, 1, parts, third=third, budget=EXACT_OPERATIONS)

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
