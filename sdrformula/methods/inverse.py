"""What SAVE, SAT and directional regression share: sign-flip tests on the slice indicators."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import factorial
from typing import ClassVar, NamedTuple

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.cumulants import SliceMoments
from sdrformula.core.fit import Fit
from sdrformula.core.hypothesis import Test
from sdrformula.core.partial import group_frames
from sdrformula.core.tensors import distinct_entries
from sdrformula.core.types import Matrix
from sdrformula.methods.base import SlicedMethod, check_marginal, sliced_source, spectrum
from sdrformula.methods.blocks import Evidence, coordinate_pvalues, dimension_pvalues


class _Indicators(NamedTuple):
    """Column h is the features of a row in slice h."""

    table: Matrix

    def __call__(self, block: Batch) -> Matrix:
        assert block.labels is not None
        return self.table.take(block.labels, axis=1).T


@dataclass(frozen=True, kw_only=True)
class InverseCumulant(SlicedMethod):
    """M = Σ shareₕ KₕKₕ′, for Kₕ the departure of slice h's cumulant from that of N(0, I)."""

    tested_orders: ClassVar[tuple[int, ...]]

    def kernel(self, m: SliceMoments) -> Matrix:
        return m.square(self.order)

    def dimension_tests(self, fit: Fit, count: int) -> list[Test]:
        vectors = spectrum(fit).vectors
        pvalues = dimension_pvalues(self._evidence(fit), vectors, count)
        return [self._test(fit, vectors[:, m:], pvalue) for m, pvalue in enumerate(pvalues)]

    def coordinate_tests(self, fit: Fit, contrasts: Sequence[Matrix], d: int | None) -> list[Test]:
        check_marginal(self, d)
        scale = spectrum(fit).scale
        pvalues = zip(contrasts, coordinate_pvalues(self._evidence(fit), contrasts), strict=True)
        return [self._test(fit, scale.split(contrast)[1], pvalue) for contrast, pvalue in pvalues]

    def _evidence(self, fit: Fit) -> Evidence:
        estimate, m = spectrum(fit), _moments(fit)
        root = np.sqrt(m.share)
        return Evidence(
            sliced_source(fit),
            estimate.scale,
            _Indicators(np.diag(1 / root)),
            self.tested_orders,
            cross=root[:, None] * m.cumulant(1),
            pool=getattr(self, "pool", False),
        )

    def _test(self, fit: Fit, outside: Matrix, pvalue: float) -> Test:
        """The record, with the normal-theory statistic on the span of `outside`."""
        estimate, pool = spectrum(fit), getattr(self, "pool", False)
        slices, basis = estimate.slices, outside
        assert slices is not None
        if slices.group is not None:  # whiten within each group
            frames = group_frames(estimate.scale, pool)
            basis = (frames.covariance @ frames.trailing(outside, whiten=True))[slices.group]
        statistic = fit.source.n * _moments(fit).norm(self.order, basis) / factorial(self.order)
        # Whitening ties the slices' covariances together, but not their third moments.
        free = slices.count if self.order == 3 else slices.count - 1 if pool else slices.contrasts
        return Test(statistic, free * distinct_entries(outside.shape[1], self.order), pvalue)


def _moments(fit: Fit) -> SliceMoments:
    moments = spectrum(fit).moments
    assert isinstance(moments, SliceMoments)
    return moments
