"""Turn a hypothesis about directions into blocks of the sign-flip test.

The standardised predictors split into U, which the null allows to matter, and W, which it does not.
Features F of the response are set against features of W, order by order, and the hypothesis gets
the smallest of those p-values, times their number.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from math import nan
from typing import NamedTuple

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.blocks import tiles
from sdrformula.core.cells import times
from sdrformula.core.fit import Fit, Method
from sdrformula.core.hermite import Hermite, Traceless, squared_norms
from sdrformula.core.hypothesis import Test
from sdrformula.core.partial import GroupFrames, by_group, within_groups
from sdrformula.core.sandwich import kronecker_rows
from sdrformula.core.scale import Scale
from sdrformula.core.signflip import Block, Hypothesis, Probe, sign_flip
from sdrformula.core.source import MappedSource, Source
from sdrformula.core.spectrum import complete
from sdrformula.core.stein import Features
from sdrformula.core.types import Codes, Matrix, Tensor
from sdrformula.errors import DataError
from sdrformula.methods.fitted import spectrum

SECOND_OPINION = 0.2  # a p-value below this is checked against the directions of a robust refit
STACKED_VALUES = 2**15  # of z, in the coordinate tests that are worked out together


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
    refit
        The method with fewer slices, for a second opinion on a fit whose slices are thin.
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
    refit: Method | None = None


def dimension_tests(fit: Fit, evidence: Evidence, count: int) -> list[Test]:
    """For m = 0, …, count − 1, test that the fit's first m directions suffice.

    A few long rows, or thin slices, can turn a kernel's directions, and the test then rejects a
    true dimension. So the method is refitted to rows pulled in towards the sphere, and the larger
    p-value stands: it takes only one set of m directions to suffice.
    """

    def pvalues(vectors: Matrix, nulls: Sequence[int]) -> list[float]:
        splits = [_Split(evidence, vectors[:, :m], vectors[:, m:]) for m in nulls]
        return list(map(float, _pvalues(evidence, [split.dimension_blocks for split in splits])))

    shown = pvalues(spectrum(fit).vectors, range(count))
    tests = [Test(nan, nan, pvalue) for pvalue in shown]
    doubtful = [m for m in range(1, count) if shown[m] < SECOND_OPINION]
    if doubtful and (robust := _robust_vectors(fit, evidence, count)) is not None:
        for m, pvalue in zip(doubtful, pvalues(robust, doubtful), strict=True):
            caveat = None
            if shown[m] < 0.01 and pvalue > 0.05:
                caveat = _caveat(m, evidence.refit)
            tests[m] = Test(nan, nan, max(shown[m], pvalue), caveat=caveat)
    return tests


def coordinate_tests(
    evidence: Evidence, contrasts: Sequence[Matrix], d: int | None = None
) -> list[Test]:
    """For each contrast C, test that no direction β has C′β ≠ 0.

    With `d`, only the d combinations of F that U explains best are tested.
    """
    evidence = evidence._replace(cross=None) if d is None else evidence
    height = max(1, STACKED_VALUES // (evidence.source.n * evidence.scale.p))
    runs = (list(run) for _, run in groupby(contrasts, np.shape))
    stacks = (np.array(run[i]) for run in runs for i in tiles(len(run), height))
    splits = [_Split(evidence, *evidence.scale.split(stack), d) for stack in stacks]
    pvalues = np.concatenate(_pvalues(evidence, [split.coordinate_blocks for split in splits]))
    return [Test(nan, nan, pvalue) for pvalue in pvalues.tolist()]


def _caveat(m: int, refit: Method | None) -> str:
    how, remedy = "to damp the outlying rows", "See diagnose() and elliptical_weights()."
    if refit is not None:
        how, remedy = "on fewer slices", f"Try nslices={refit.options()['nslices']}."
    return (
        f"Dimension {m} passes only with directions refitted {how}; those shown are less "
        f"accurate. {remedy}"
    )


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
        basis = (
            (evidence.refit or fit.method)
            .fit(MappedSource(fit.source, pull_in, p), count)
            .basis(count - 1)
        )
    except DataError:  # the first opinion then stands
        return None
    return complete(np.linalg.qr(basis).Q)


def _pvalues(evidence: Evidence, hypotheses: list[Hypothesis]) -> list[Tensor]:
    standardise, features = _standardiser(evidence), evidence.features

    def prepare(rows: Batch) -> Batch:
        return rows._replace(x=standardise(rows), y=features(rows))

    each = sign_flip(evidence.source, prepare, hypotheses)
    return [(len(pvalues) * pvalues).min(axis=0, initial=1.0) for pvalues in each]


class _Split:
    """One division of z into U and W, each whitened within groups; or a stack of divisions.

    Its methods take standardised rows, whose `y` is the features F.
    """

    def __init__(
        self, evidence: Evidence, inside: Matrix, outside: Matrix, d: int | None = None
    ) -> None:
        self.orders, self.detrend, self.mixed = evidence.orders, evidence.detrend, evidence.mixed
        self.damp, self.iterated = evidence.damp, evidence.hessian is not None
        self.u_map, self.w_map = inside[..., None, :, :], outside[..., None, :, :]
        if (frames := evidence.frames) is not None:
            self.u_map, self.w_map = frames.leading(inside), frames.trailing(outside, whiten=True)
            self.common_map = frames.trailing(outside, whiten=False)
        self.reduction = None
        if (cross := evidence.cross) is not None:
            if evidence.hessian is not None:
                cross = np.vstack([cross, inside.T @ evidence.hessian])
            combinations = np.linalg.svd(cross @ inside).U
            self.reduction = (
                combinations[:, inside.shape[1] :] if d is None else combinations[..., :d]
            )

    def dimension_blocks(self, rows: Batch) -> list[Block]:
        z, f, _, group, _ = rows
        u, w = by_group(z, group, self.u_map), by_group(z, group, self.w_map)
        blocks, top = [], self.orders[-1]
        if self.orders[0] == 1:
            # An error in U cancels here only with linear controls, and the groups on one scale.
            e = np.hstack([f, f * u]) if self.iterated else f
            e = e if self.reduction is None else times(e, self.reduction)
            t = w if group is None else by_group(z, group, self.common_map)
            blocks += [Block(e, self._controls([u], group), _probes(t, [1]))] if e.shape[1] else []
        if top == 1:
            return blocks
        f, smooth = f / _length(u) if self.damp else f, [u, *_radial(u)]
        # Tempered cubes hold a little of W itself, which must not count at their order.
        controls = self._controls([*smooth, w] if self.detrend or top > 2 else smooth, group)
        blocks.append(Block(f, controls, _probes(w, [r for r in self.orders if r > 1])))
        for order in range(1, top if self.mixed and u.shape[1] else 1):
            e = _mixed(f, u, top - order)
            blocks.append(Block(e, self._controls(smooth, group), _probes(w, [order])))
        return blocks

    def coordinate_blocks(self, rows: Batch) -> list[Block]:
        """A predictor must not be dropped for acting at a lower order, so every order is tried."""
        z, f, _, group, _ = rows
        u, w = by_group(z, group, self.u_map), by_group(z, group, self.w_map)
        controls, top = self._controls([u, *_radial(u)], group), self.orders[-1]
        f = f if self.reduction is None else times(f, self.reduction)
        return [
            Block(_mixed(f, u, power), controls, _probes(w, range(1, top - power + 1)))
            for power in range(min(top, 3) if self.mixed and u.shape[-1] else 1)
        ]

    def _controls(self, columns: list[Matrix], group: Codes | None) -> Matrix:
        return within_groups(columns, group, self.u_map.shape[-3])


def _probes(w: Matrix, orders: Iterable[int]) -> list[Probe]:
    """The features of W of these orders. Order 2 is split in two: the shape of W, and its length.

    With heavy elliptical tails the length of W grows with that of U, and a few long rows dominate.
    The shape is free of both once W is projected towards the sphere, and the log of the length is
    left with a smooth trend in |U|, which the controls remove. Both depend on W alone, so they
    also stay valid when W is independent of U, whatever its law.
    """
    probes = []
    for order in orders:
        if order != 2:
            probes.append(Probe(w if order == 1 else _temper(w), Hermite(order)))
            continue
        length = 1 + squared_norms(w)[..., None]
        if w.shape[-1] > 1:
            probes.append(Probe(w / np.sqrt(length), Traceless()))
        probes.append(Probe(np.log(length), Hermite(1)))
    return probes


def _temper(w: Matrix) -> Matrix:
    """Shorten the longest rows, so that high powers stay bounded. Usual rows keep their length."""
    return w * np.sqrt(4 / (2 + _length(w)))


def _mixed(f: Matrix, u: Matrix, order: int) -> Matrix:
    """Each feature of the response times each Hermite feature of U."""
    return kronecker_rows(f, Hermite(order).explicit(_temper(u))).mT if order else f


def _radial(u: Matrix) -> list[Matrix]:
    """Smooth functions of |U|."""
    length = _length(u)
    return [np.log(length), 1 / length] if u.shape[-1] else []


def _length(u: Matrix) -> Matrix:
    return 1 + squared_norms(u)[..., None] / (u.shape[-1] + 2)
