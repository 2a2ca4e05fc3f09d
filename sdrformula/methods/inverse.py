"""What SAVE, SAT and directional regression share: sign-flip tests on features of the slices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import factorial
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from sdrformula.core.batch import Batch
from sdrformula.core.cumulants import SliceMoments
from sdrformula.core.fit import Fit
from sdrformula.core.hypothesis import Test
from sdrformula.core.partial import GroupFrames, group_frames
from sdrformula.core.scale import Spans
from sdrformula.core.tensors import distinct_entries
from sdrformula.core.types import Matrix, Vector
from sdrformula.methods import blocks
from sdrformula.methods.base import SlicedMethod
from sdrformula.methods.blocks import Evidence
from sdrformula.methods.fitted import check_marginal, sliced_source, spectrum


@dataclass(frozen=True, eq=False)
class _SliceFeatures:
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
        tests = blocks.dimension_tests(fit, self._evidence(fit), count)
        spans = Spans.trailing(spectrum(fit).vectors, count)
        return self.with_statistics(fit, tests, spans, of_dimension=True)

    def coordinate_tests(self, fit: Fit, contrasts: Sequence[Matrix], d: int | None) -> list[Test]:
        check_marginal(self, d)
        tests = blocks.coordinate_tests(self._evidence(fit), contrasts)
        spans = spectrum(fit).scale.spans(contrasts)
        return self.with_statistics(fit, tests, spans, of_dimension=False)

    def with_statistics(
        self, fit: Fit, tests: list[Test], spans: Spans, *, of_dimension: bool
    ) -> list[Test]:
        """Give each test the normal-theory statistic within its span."""
        slices, frames, bases = fit.estimate.slices, self._frames(fit), spans.bases()
        assert slices is not None
        if frames is not None:  # whiten within each group
            bases = [np.linalg.qr(frames.whitener @ basis).Q[slices.group] for basis in bases]
        norms = _moments(fit).norms(self.order, bases)
        # Whitening ties the slices' covariances together, but not their third moments.
        ties = 0 if self.order == 3 else slices.count - slices.contrasts
        free = slices.count - (1 if getattr(self, "pool", False) else ties)
        return [
            replace(
                test,
                statistic=fit.source.n * norm / factorial(self.order),
                df=free * distinct_entries(basis.shape[-1], self.order),
            )
            for test, norm, basis in zip(tests, norms, bases, strict=True)
        ]

    def _frames(self, fit: Fit) -> GroupFrames | None:
        scale = spectrum(fit).scale
        return None if scale.groups is None else group_frames(scale, getattr(self, "pool", False))

    def _evidence(self, fit: Fit) -> Evidence:
        m = _moments(fit)
        table = _contrasts(fit, m.share)
        return Evidence(
            sliced_source(fit),
            spectrum(fit).scale,
            _SliceFeatures(table),
            self.tested_orders,
            cross=(table * m.share) @ m.cumulant(1),
            frames=self._frames(fit),
        )


def _contrasts(fit: Fit, share: Vector) -> Matrix:
    """The features of each slice, (K, h).

    Slices of one ordered response differ smoothly, so slow cosines across them gain much power
    over their indicators, and a tiny last slice cannot dominate.
    """
    responses, slices = fit.source.schema.responses, fit.estimate.slices
    assert slices is not None
    unordered = len(responses) > 1 or (responses[0].levels and not responses[0].ordered)
    if unordered or fit.source.head().labels is not None:
        return np.diag(1 / np.sqrt(share))
    group = np.zeros(slices.count, dtype=int) if slices.group is None else slices.group
    tables = []
    for within in np.split(share, np.flatnonzero(np.diff(group)) + 1):
        middle = (within.cumsum() - within / 2) / within.sum()
        j = np.arange(1, min(len(within), 7))[:, None]
        tables.append(np.cos(np.pi * j * middle) / (j**0.75 * np.sqrt(within.sum())))
    return tables[0] if len(tables) == 1 else block_diag(*tables)


def _moments(fit: Fit) -> SliceMoments:
    moments = spectrum(fit).moments
    assert isinstance(moments, SliceMoments)
    return moments
