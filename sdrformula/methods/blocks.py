"""Turn a hypothesis about directions into blocks of the sign-flip test.

The standardised predictors split into U, which the null allows to matter, and W, which it does not.
Each block sets features F of the response against features of W of one order, and the hypothesis
gets the smallest of its blocks' p-values, times their number.
"""

from collections.abc import Callable, Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.fit import Fit
from sdrformula.core.hermite import Hermite, Traceless, squared_norms
from sdrformula.core.hypothesis import Test
from sdrformula.core.partial import GroupFrames, by_group
from sdrformula.core.scale import Scale
from sdrformula.core.signflip import Block, sign_flip
from sdrformula.core.source import MappedSource, Source
from sdrformula.core.spectrum import complete
from sdrformula.core.stein import Features
from sdrformula.core.types import Codes, Matrix
from sdrformula.errors import DataError
from sdrformula.methods.fitted import spectrum

SECOND_OPINION = 0.2  # a p-value below this is checked against the directions of a robust refit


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
    damp
        The features grow with |U|, as powers of y do, so rows with a long U count for less.
    hessian : (p, p) or None
        E[F zz′], if the method asks U to hold its image of U. F·U then joins F at order 1.
    """

    source: Source
    scale: Scale
    features: Features
    orders: tuple[int, ...]
    cross: Matrix | None = None
    detrend: bool = False
    mixed: bool = False
    damp: bool = False
    hessian: Matrix | None = None
    frames: GroupFrames | None = None


def dimension_tests(fit: Fit, evidence: Evidence, count: int) -> list[Test]:
    """For m = 0, …, count − 1, test that the fit's first m directions suffice.

    A few long rows can turn a kernel's directions, and the test then rejects a true dimension.
    So the method is refitted to rows pulled in towards the sphere, and the larger p-value stands:
    it takes only one set of m directions to suffice.
    """

    def pvalues(vectors: Matrix, nulls: Sequence[int]) -> list[float]:
        splits = [_Split(evidence, vectors[:, :m], vectors[:, m:]) for m in nulls]
        return _pvalues(evidence, [split.dimension_blocks for split in splits])

    shown = pvalues(spectrum(fit).vectors, range(count))
    tests = [Test(nan, nan, pvalue) for pvalue in shown]
    doubtful = [m for m in range(1, count) if shown[m] < SECOND_OPINION]
    if doubtful and (robust := _robust_vectors(fit, evidence, count)) is not None:
        for m, pvalue in zip(doubtful, pvalues(robust, doubtful), strict=True):
            caveat = None
            if shown[m] < 0.01 and pvalue > 0.05:
                caveat = (
                    f"Dimension {m} passes only with directions refitted to damp the outlying "
                    "rows; those shown are less accurate. See diagnose() and elliptical_weights()."
                )
            tests[m] = Test(nan, nan, max(shown[m], pvalue), caveat=caveat)
    return tests


def coordinate_tests(evidence: Evidence, contrasts: Sequence[Matrix]) -> list[Test]:
    """For each contrast C, test that no direction β has C′β ≠ 0."""
    splits = [_Split(evidence, *evidence.scale.split(contrast)) for contrast in contrasts]
    pvalues = _pvalues(evidence, [split.coordinate_blocks for split in splits])
    return [Test(nan, nan, pvalue) for pvalue in pvalues]


def _standardiser(evidence: Evidence) -> Callable[[Batch], Matrix]:
    scale, frames = evidence.scale, evidence.frames
    if frames is None:
        return lambda rows: scale.z(rows.x)
    return lambda rows: frames.centre(scale.z(rows.x), rows.group)


def _robust_vectors(fit: Fit, evidence: Evidence, count: int) -> Matrix | None:
    p, standardise = evidence.scale.p, _standardiser(evidence)

    def pull_in(rows: Batch) -> Matrix:
        z = standardise(rows)
        return z / np.sqrt(p / 2 + squared_norms(z))[:, None]

    try:
        basis = fit.method.fit(MappedSource(fit.source, pull_in, p), count).basis(count - 1)
    except DataError:  # the first opinion then stands
        return None
    return complete(np.linalg.qr(basis).Q)


def _pvalues(
    evidence: Evidence, hypotheses: list[Callable[[Matrix, Matrix, Codes | None], list[Block]]]
) -> list[float]:
    standardise, features = _standardiser(evidence), evidence.features

    def blocks(rows: Batch) -> list[list[Block]]:
        z, f = standardise(rows), features(rows)
        return [hypothesis(z, f, rows.group) for hypothesis in hypotheses]

    return [
        min([1.0, *(len(part) * p for p in part)]) for part in sign_flip(evidence.source, blocks)
    ]


class _Split:
    """One division of z into U and W, each whitened within groups."""

    def __init__(self, evidence: Evidence, inside: Matrix, outside: Matrix) -> None:
        self.orders, self.detrend, self.mixed = evidence.orders, evidence.detrend, evidence.mixed
        self.damp = evidence.damp
        self.u_map, self.w_map = inside[None], outside[None]
        if (frames := evidence.frames) is not None:
            self.u_map, self.w_map = frames.leading(inside), frames.trailing(outside, whiten=True)
            self.common_map = frames.trailing(outside, whiten=False)
        self.reduction, self.iterated = None, evidence.hessian is not None
        if (cross := evidence.cross) is not None:
            if evidence.hessian is not None:
                cross = np.vstack([cross, inside.T @ evidence.hessian])
            self.reduction = np.linalg.svd(cross @ inside).U[:, inside.shape[1] :]

    def dimension_blocks(self, z: Matrix, f: Matrix, group: Codes | None) -> list[Block]:
        u, w = by_group(z, group, self.u_map), by_group(z, group, self.w_map)
        blocks, top = [], self.orders[-1]
        if self.orders[0] == 1:
            # An error in U cancels here only with linear controls, and the groups on one scale.
            e = np.hstack([f, f * u]) if self.iterated else f
            e = e if self.reduction is None else e @ self.reduction
            t = w if group is None else by_group(z, group, self.common_map)
            blocks += [Block(e, t, Hermite(1), self._controls([u], group))] if e.shape[1] else []
        f, smooth = f / _length(u) if self.damp else f, [u, *_radial(u)]
        # Tempered cubes hold a little of W itself, which must not count at their order.
        controls = self._controls([*smooth, w] if self.detrend or top > 2 else smooth, group)
        for order in self.orders:
            blocks += _blocks(f, w, order, controls) if order > 1 else []
        for order in range(1, top if self.mixed and u.shape[1] else 1):
            blocks += _blocks(_times(f, u, top - order), w, order, self._controls(smooth, group))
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
        member = group == np.arange(len(self.u_map))[:, None]
        return (member[:, None] * controls).reshape(-1, len(group)).T


def _blocks(e: Matrix, w: Matrix, order: int, controls: Matrix) -> list[Block]:
    """The block of one order. Order 2 is split in two: the shape of W, and its length.

    With heavy elliptical tails the length of W grows with that of U, and a few long rows dominate.
    The shape is free of both once W is projected towards the sphere, and the log of the length is
    left with a smooth trend in |U|, which the controls remove. Both depend on W alone, so they
    also stay valid when W is independent of U, whatever its law.
    """
    if order != 2:
        return [Block(e, w if order == 1 else _temper(w), Hermite(order), controls)]
    length = 1 + squared_norms(w)[:, None]
    radial = Block(e, np.log(length), Hermite(1), controls)
    if w.shape[1] == 1:
        return [radial]
    return [Block(e, w / np.sqrt(length), Traceless(), controls), radial]


def _temper(w: Matrix) -> Matrix:
    """Shorten the longest rows, so that high powers stay bounded. Usual rows keep their length."""
    return w * np.sqrt(4 / (2 + _length(w)))


def _times(f: Matrix, u: Matrix, order: int) -> Matrix:
    """Each feature of the response times each Hermite feature of U."""
    if order == 0:
        return f
    return (f.T[:, None] * Hermite(order).explicit(_temper(u))).reshape(-1, len(f)).T


def _radial(u: Matrix) -> list[Matrix]:
    """Smooth functions of |U|."""
    length = _length(u)
    return [np.log(length), 1 / length] if u.shape[1] else []


def _length(u: Matrix) -> Matrix:
    return 1 + squared_norms(u)[:, None] / (u.shape[1] + 2)
