"""Cook's tests that SIR's subspace does not involve some predictors, with or without groups."""

from collections.abc import Sequence
from math import nan

import numpy as np

from sdrformula.engine.cells import identity
from sdrformula.engine.fit import Fit
from sdrformula.engine.hypothesis import Approximation, ClassicalTest, Mixture, check_room
from sdrformula.engine.sandwich import Part, sandwich_laws
from sdrformula.engine.scale import by_group, group_scales
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.estimators.inverse_cumulants.sliced import PartialMoments


def cook_tests(
    fit: Fit, contrasts: Sequence[Matrix], d: int | None, pool: bool, tail: Approximation
) -> list[ClassicalTest]:
    """The marginal test of each contrast, or with `d` the one that takes the dimension as known.

    The restricted law assumes a constant covariance; the general one, a sandwich, does not.
    """
    # A dimension as large as the slices can show says nothing, so the test is marginal.
    d = None if d is not None and d >= fit.estimate.rank else d
    slices, spans = _SliceMeans(fit, pool), fit.spectrum.scale.spans(contrasts)
    maps = [slices.scales.residual(basis, whiten=d is None) for basis in spans.bases()]
    if d is None:
        tested, norms = identity(fit.slices.count), list(map(slices.norm, maps))
    else:
        tested, norms = _lost_eigenvalues(slices.means, spans.bases(), d)
    statistics = [fit.nobs * norm for norm in norms]

    general: list[float | None] = [None] * len(contrasts)
    restricted = general
    if not fit.weighted and (d is None or fit.slices.group is None):
        parts = [Part(slice(None), span) for span in spans.columns]
        laws = slices.sandwich(tested, np.dstack(maps), parts, third=tail == "wood")
        general = [law.sf(x, tail) for law, x in zip(laws, statistics, strict=True)]
        law, each = Mixture.of(slices.unexplained(d)), zip(contrasts, statistics, strict=True)
        restricted = [law.times(1, contrast.shape[1]).sf(x, tail) for contrast, x in each]
    return [
        ClassicalTest(
            name=f"Cook's {'marginal' if d is None else 'conditional'} coordinate test",
            assumes="linearly related predictors",
            statistic=statistic,
            df=nan,
            pvalue_general=g,
            pvalue_restricted=r,
        )
        for statistic, g, r in zip(statistics, general, restricted, strict=True)
    ]


class _SliceMeans:
    """The slices' `means`, (p, h), scaled so that SIR's kernel is means @ means′."""

    def __init__(self, fit: Fit, pool: bool) -> None:
        m, slices, self.scale = fit.spectrum.moments, fit.slices, fit.spectrum.scale
        self.pool, self.source = pool, slices.label(fit.source)
        self.scales = group_scales(self.scale, pool)
        groups = m.groups if isinstance(m, PartialMoments) else [(1, identity(self.scale.p), m)]
        share = np.concatenate([f * own.share for f, _, own in groups])
        self.root = np.sqrt(share)
        self.means = np.vstack([own.cumulant(1) @ w for _, w, own in groups]).T * self.root
        self.group = np.zeros(slices.count, dtype=int) if slices.group is None else slices.group
        member = self.group == np.arange(len(groups))[:, None]
        self.within = member / (member @ share)[:, None]  # (g, h): 1 over the group's share

    def norm(self, maps: Tensor) -> float:
        """The sum of squares of the means, each under its group's map."""
        raw = (self.scales.covariance @ maps)[self.group]
        return float(np.sum((self.means.T[:, None, :] @ raw) ** 2))

    def unexplained(self, d: int | None) -> Vector:
        """1 − λⱼ, for the eigenvalues λⱼ of each group's own SIR."""
        weights = []
        for k, covariance in enumerate(self.scales.covariance):
            means = (self.means * np.sqrt(self.within[k]))[:, self.group == k]
            weights.append(1 - np.linalg.eigvalsh(means.T @ covariance @ means)[:0:-1][:d])
        return np.concatenate(weights)

    def sandwich(
        self, tested: Matrix, maps: Tensor, parts: list[Part], third: bool
    ) -> list[Mixture]:
        """Null laws for the `tested` combinations of slices, seen through the groups' `maps`."""
        scale, scales = self.scale, self.scales
        own, level = tested / self.root[:, None], (self.within * self.root) @ tested
        coupling = np.ones_like(self.within) if self.pool else self.within
        slopes = (self.means * coupling[:, None, :]) @ tested
        n = self.source.outcomes().nobs
        sizes = n / self.within.max(axis=1)
        fitted_on = np.full_like(sizes, n) if self.pool else sizes

        def terms(block: Batch) -> tuple[Matrix, Matrix]:
            # e is what a regression on z leaves of the slice indicators.
            z, k = scales.centre(scale.z(block.x), block.group), block.group
            e = own[block.labels] - by_group(z, k, slopes) - level[0 if k is None else k]
            if k is not None and len(sizes) > 1:  # a regression in each group: HC2's correction
                distance = np.vecdot(z, by_group(z, k, scales.precision))
                leverage = 1 / sizes[k] + distance / fitted_on[k]
                e /= np.sqrt(np.maximum(1 - leverage, 1e-6))[:, None]
            return e, by_group(z, k, maps)

        return sandwich_laws(self.source, terms, 1, parts, third=third)


def _lost_eigenvalues(means: Matrix, outsides: list[Matrix], d: int) -> tuple[Matrix, list[float]]:
    """The d leading combinations of slices, and what d eigenvalues lose without each span."""
    _, values, right = np.linalg.svd(means, full_matrices=False)
    losses = []
    for outside in outsides:
        check_room(len(means), [outside], d)
        confined = np.linalg.svd(means - outside @ (outside.T @ means), compute_uv=False)
        losses.append(float(np.sum(values[:d] ** 2 - confined[:d] ** 2)))
    return right[:d].T, losses
