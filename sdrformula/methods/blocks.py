"""Turn a hypothesis about directions into blocks of the sign-flip test.

The standardised predictors split into U, which the null allows to matter, and W, which it does not.
Each block sets features F of the response against features of W of one order, and the hypothesis
gets the smallest of its blocks' p-values, times their number.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.hermite import Hermite, Traceless, squared_norms
from sdrformula.core.partial import by_group, group_frames
from sdrformula.core.scale import Scale
from sdrformula.core.signflip import Block, sign_flip
from sdrformula.core.source import Source
from sdrformula.core.stein import Features
from sdrformula.core.types import Codes, Matrix

K = dict(degree=8, temper=1.0, radial=True, flex=True)


class Evidence(NamedTuple):
    """Where a method looks for dependence.

    Attributes
    ----------
    orders
        The orders of the features of W.
    cross : (K, p) or None
        Cov(F, z), if the method fits its directions to it. At order 1 only the combinations of F
        that are uncorrelated with U are then left to test.
    detrend
        The method ignores linear trends, so every block controls for all of z.
    mixed
        Also set F times features of U against lower orders of W, to see terms such as x₁²x₂.
    """

    source: Source
    scale: Scale
    features: Features
    orders: tuple[int, ...]
    cross: Matrix | None = None
    detrend: bool = False
    mixed: bool = False
    pool: bool = False


def dimension_pvalues(evidence: Evidence, vectors: Matrix, count: int) -> list[float]:
    """For m = 0, …, count − 1, test that the first m of the z-scale `vectors` suffice."""
    splits = [_Split(evidence, vectors[:, :m], vectors[:, m:]) for m in range(count)]
    return _pvalues(evidence, [split.dimension_blocks for split in splits])


def coordinate_pvalues(evidence: Evidence, contrasts: Sequence[Matrix]) -> list[float]:
    """For each contrast C, test that no direction β has C′β ≠ 0."""
    splits = [_Split(evidence, *evidence.scale.split(contrast)) for contrast in contrasts]
    return _pvalues(evidence, [split.coordinate_blocks for split in splits])


def _pvalues(
    evidence: Evidence, hypotheses: list[Callable[[Matrix, Matrix, Codes | None], list[Block]]]
) -> list[float]:
    scale, features = evidence.scale, evidence.features
    frames = group_frames(scale, evidence.pool)

    def blocks(rows: Batch) -> list[list[Block]]:
        z, f = frames.centre(scale.z(rows.x), rows.group), features(rows)
        return [hypothesis(z, f, rows.group) for hypothesis in hypotheses]

    counts = [len(part) for part in blocks(evidence.source.head().take(slice(1)))]
    each = iter(sign_flip(evidence.source, lambda rows: [b for part in blocks(rows) for b in part]))
    return [min([1.0, *(count * next(each) for _ in range(count))]) for count in counts]


class _Split:
    """One division of z into U and W, each whitened within groups."""

    def __init__(self, evidence: Evidence, inside: Matrix, outside: Matrix) -> None:
        frames = group_frames(evidence.scale, evidence.pool)
        self.n, self.groups = evidence.source.n, len(frames.mean)
        self.orders, self.detrend, self.mixed = evidence.orders, evidence.detrend, evidence.mixed
        self.u_map = frames.leading(inside)
        self.w_map = frames.trailing(outside, whiten=True)
        self.common_map = frames.trailing(outside, whiten=False)
        self.reduction = None
        if evidence.cross is not None:
            self.reduction = np.linalg.svd(evidence.cross @ inside).U[:, inside.shape[1] :]

    def dimension_blocks(self, z: Matrix, f: Matrix, group: Codes | None) -> list[Block]:
        u, w = by_group(z, group, self.u_map), by_group(z, group, self.w_map)
        linear = [u, w] if self.detrend else [u]
        blocks = []
        if self.orders[0] == 1:
            e = f if self.reduction is None else f @ self.reduction
            if e.shape[1]:
                t = w if group is None else by_group(z, group, self.common_map)
                blocks.append(Block(e, t, Hermite(1), self._controls([u], group)))
        if self.orders[-1] > 1:
            curves = _curves(u, self.n // self.groups) if K["flex"] else []
            smooth = self._controls([*linear, *_radial(u), *curves], group)
            for order in self.orders:
                if order > 1:
                    blocks += _blocks(f, w, order, smooth)
        if self.mixed and u.shape[1]:
            top = self.orders[-1]
            for order in range(1, top):
                blocks += _blocks(_times(f, u, top - order), w, order, smooth)
        return blocks

    def coordinate_blocks(self, z: Matrix, f: Matrix, group: Codes | None) -> list[Block]:
        """A predictor must not be dropped for acting at a lower order, so every order is tried."""
        u, w = by_group(z, group, self.u_map), by_group(z, group, self.w_map)
        controls, top = self._controls([u, *_radial(u)], group), self.orders[-1]
        blocks = []
        for order in range(1, top + 1):
            for power in range(min(top - order, 2) + 1 if self.mixed and u.shape[1] else 1):
                blocks += _blocks(_times(f, u, power), w, order, controls)
        return blocks

    def _controls(self, columns: list[Matrix], group: Codes | None) -> Matrix:
        """An intercept and these columns, with coefficients of their own in each group."""
        controls = np.concatenate([np.ones((1, len(columns[0]))), *(c.T for c in columns)])
        if group is None:
            return controls.T
        member = group == np.arange(self.groups)[:, None]
        return (member[:, None] * controls).reshape(-1, len(group)).T


def _blocks(e: Matrix, w: Matrix, order: int, controls: Matrix) -> list[Block]:
    """The block of one order. Order 2 is split in two, into the shape of W and its length.

    With heavy elliptical tails the length of W grows with that of U, and a few long rows dominate.
    The shape is free of both once W is projected towards the sphere, and the log of the length is
    left with a smooth trend in |U|, which the controls remove.
    """
    if order != 2:
        return [Block(e, w, Hermite(order), controls)]
    length = squared_norms(w)[:, None] + K["temper"]
    radial = Block(e, np.log(length), Hermite(1), controls)
    if w.shape[1] == 1:
        return [radial]
    return [Block(e, w / np.sqrt(length), Traceless(), controls), radial]


def _times(f: Matrix, u: Matrix, order: int) -> Matrix:
    """Each feature of the response times each Hermite feature of U."""
    if order == 0:
        return f
    return (f.T[:, None] * Hermite(order).explicit(u)).reshape(-1, len(f)).T


def _radial(u: Matrix) -> list[Matrix]:
    """Smooth functions of |U|."""
    if not u.shape[1]:
        return []
    length = 1 + squared_norms(u)[:, None] / (u.shape[1] + 2)
    return [np.log(length), 1 / length]


def _curves(u: Matrix, n: int) -> list[Matrix]:
    """Bounded polynomials in each column of U, and their products, as far as n rows can afford."""
    m = u.shape[1]
    if not m:
        return []
    t = np.tanh(0.7 * u)
    curves = [t]
    for _ in range(min(K["degree"], n // (20 * m)) - 1):
        curves.append(curves[-1] * t)
    if 20 * m * m <= n:
        curves += [t[:, :j] * t[:, j : j + 1] for j in range(1, m)]
    return curves
