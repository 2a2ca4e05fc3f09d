"""Refit many resamples at once, as arrays with one more axis in front.

With a few hundred rows a fit is mostly overhead, and a stack pays that once: see
``python -m benchmarks.speed_resampling``. Only the sums are stacked here. The kernels are the
methods' own, which broadcast. A stack has none of a fit's guards, so each copy that would have
needed one is marked, to be fitted on its own.
"""

from dataclasses import dataclass, replace

import numpy as np

from sdrformula.engine.cells import cell_members, identity, indicator, outer
from sdrformula.engine.fit import Fit, Method, Spectrum
from sdrformula.engine.scale import GroupScales, Scale
from sdrformula.engine.slicing import Slices
from sdrformula.engine.source import Batch, MemorySource, Schema
from sdrformula.engine.spectrum import inverse_root
from sdrformula.engine.standardize import Moments, Sums, Totals
from sdrformula.engine.types import Mask, Matrix, Tensor
from sdrformula.estimators.inverse_cumulants.directional import Directional
from sdrformula.estimators.inverse_cumulants.save import SAVE
from sdrformula.estimators.inverse_cumulants.sir import SIR
from sdrformula.estimators.inverse_cumulants.sliced import (
    PartialMoments,
    SlicedMethod,
    SliceMoments,
)
from sdrformula.estimators.kernel import KernelMethod, Measured
from sdrformula.estimators.stein.lemma import SteinMoments
from sdrformula.estimators.stein.ols import OLS
from sdrformula.estimators.stein.phd import PHD, PHDY

MOST_STACKED = 40  # columns or slices; past that, the arithmetic outweighs the cost of a call
JITTER = 1e-12  # keeps a copy that misses a rare level from stopping the rest


def can_stack(fit: Fit) -> bool:
    """Whether the kernel is one of those that broadcast, and the fit is small enough to gain."""
    slices = 1 if fit.estimate.slices is None else fit.estimate.slices.count
    return (
        type(fit.method) in (SIR, SAVE, Directional, OLS, PHDY, PHD)
        and not fit.method.options().keys() & {"ridge", "adjust"}
        and fit.source.outcomes().event is None
        and max(fit.estimate.scale.p, slices) <= MOST_STACKED
    )


def fit_stack(
    method: Method, copies: Batch, schema: Schema, slices: Slices | None, d: int
) -> tuple[Spectrum, Mask]:
    """The fits to copies of standardised rows, and which of them truly show `d` directions."""
    assert isinstance(method, KernelMethod)
    if isinstance(method, SlicedMethod):
        assert slices is not None
        stack = method.spectrum(_sliced(method, copies, slices))
    else:
        stack = method.spectrum(_stein(copies, schema))
    assert stack.scale.covariance is not None
    sound = stack.scale.covariance.diagonal(axis1=1, axis2=2).min(axis=1) > 0.999  # full rank
    sound &= np.isfinite(stack.strength[:, 0]) & (stack.strength[:, d - 1] > JITTER)
    if stack.scale.groups is not None:
        sound &= np.linalg.eigvalsh(stack.scale.groups.covariance).min(axis=(1, 2)) > 1e-9
    return stack, sound


def _sliced(method: SlicedMethod, copies: Batch, slices: Slices) -> Measured:
    x, p = copies.x, copies.x.shape[-1]
    weighted = copies.weigh(x)
    member = indicator(slices.codes, slices.count, dense=True)
    if method.order == 1 and slices.group is None:
        second = weighted.mT @ x
    else:
        second = np.empty((len(x), slices.count, p, p))
        for h, own in enumerate(cell_members(slices.codes)):
            rows = x.take(own, axis=1)
            second[:, h] = (rows if weighted is x else weighted.take(own, axis=1)).mT @ rows
    totals = Totals(copies.case_weights() @ member.T, member @ weighted, second)
    scale, (share, mean, covariance, _) = _whiten(totals, slices)
    m = SliceMoments(share, (mean,) if covariance is None else (mean, covariance))
    if slices.group is None or scale.groups is None:
        return Measured(scale, m, p, slices)
    _, centres, within = scale.groups
    within = np.broadcast_to(identity(p), within.shape) if method.pool else within
    scales = GroupScales(centres, within, inverse_root(within + JITTER * identity(p)))
    return Measured(scale, PartialMoments.split(m, slices.group, scales), p, slices)


def _stein(copies: Batch, schema: Schema) -> Measured:
    x, y, weights = copies.x, copies.y[:, 0], copies.case_weights()
    f = y - (weights @ y / copies.n)[..., None]
    first, joint = np.split(np.stack([weights, weights * f], axis=-2) @ x, 2, axis=-2)
    totals = Totals(np.array([float(copies.n)]), first, copies.weigh(x).mT @ x)
    scale, _ = _whiten(totals, None)
    variance = np.vecdot(weights * f, f)[..., None, None] / copies.n
    slope = joint @ scale.whiten / copies.n
    m = _SteinStack(MemorySource(copies, schema), scale, lambda rows: f, variance, slope)
    return Measured(scale, m, scale.p)


@dataclass(frozen=True, eq=False)
class _SteinStack(SteinMoments):
    """Orders 1 and 2 of one feature, whose values are (n,) or (b, n)."""

    def derivative(self, order: int, basis: Matrix | None = None) -> Tensor:
        if order == 1:
            return self.slope
        rows, whiten = self.source.rows("Resampling"), self.scale.whiten
        f = self.features(rows) * rows.case_weights()
        raw = whiten.mT @ ((rows.x * f[..., None]).mT @ rows.x) @ whiten / rows.n
        shift = outer(self.scale.mean[:, None] @ whiten, self.slope)  # from raw x to centred z
        return raw[:, None] - shift - shift.mT

    def residual(self) -> "_SteinStack":
        slope, features, mean = self.scale.whiten @ self.slope.mT, self.features, self.scale.mean
        return replace(
            self,
            features=lambda rows: features(rows) - (rows.x @ slope - mean[:, None] @ slope)[..., 0],
            covariance=self.covariance - self.slope @ self.slope.mT,
            slope=0 * self.slope,
        )


def _whiten(totals: Totals, slices: Slices | None) -> tuple[Scale, Moments]:
    b, h, p = totals.first.shape
    sums = Sums(totals._replace(weight=np.broadcast_to(totals.weight, (b, h))), slices)
    whiten = np.linalg.inv(np.linalg.cholesky(sums.pooled + JITTER * identity(p))).mT
    scale = Scale(sums.centre, np.arange(p), whiten, whiten.mT @ sums.pooled @ whiten)
    return sums.finish(scale, whiten)
