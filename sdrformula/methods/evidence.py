"""Turn a hypothesis about directions into blocks of the sign-flip test.

The standardised predictors split into U, which the null allows to matter, and W, which it does not.
Features F of the response are then set against features of W, order by order.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.cells import times
from sdrformula.core.fit import Method
from sdrformula.core.hermite import Hermite, Traceless, squared_norms
from sdrformula.core.partial import GroupFrames, by_group, within_groups
from sdrformula.core.sandwich import kronecker_rows
from sdrformula.core.scale import Scale
from sdrformula.core.signflip import Block, Probe
from sdrformula.core.source import Source
from sdrformula.core.stein import Features
from sdrformula.core.types import Codes, Matrix, Vector


class Refit(NamedTuple):
    """A method to take a second opinion from, with the words for when only that one passes."""

    method: Method
    how: str = "to damp the outlying rows"
    remedy: str = "See diagnose() and elliptical_weights()."


class Evidence(NamedTuple):
    """Where a method looks for dependence.

    Attributes
    ----------
    orders
        The orders of the features of W.
    cross : (K, p) or None
        Cov(F, z), if the method fits its directions to it. In a test of dimension only the
        combinations of F that are uncorrelated with U are then left to test at order 1.
    detrend
        The method ignores linear trends, so every block controls for all of z.
    mixed
        Also set F times features of U against lower orders of W, to see terms such as x₁²x₂.
    damp
        The features grow with |U|, as powers of y do, so rows with a long U count for less.
    hessian : (p, p) or None
        E[F zz′], if the method asks U to hold its image of U. F·U then joins F at order 1.
    refit
        Where to get a second opinion, if the method's own kernel is too noisy to give one.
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
    refit: Refit | None = None


class Split:
    """One division of z into U and W, each whitened within groups; or a stack of divisions.

    Its methods take standardised rows, whose `y` is the features F. Without groups,
    `dimension_blocks` wants them turned to the axes of U and W, which all dimensions share.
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
        if group is None:
            u, w = z[:, : self.u_map.shape[-1]], z[:, self.u_map.shape[-1] :]
        else:
            u, w = by_group(z, group, self.u_map), by_group(z, group, self.w_map)
        blocks, top = [], self.orders[-1]
        if self.orders[0] == 1:
            # An error in U cancels here only with linear controls, and the groups on one scale.
            e = np.hstack([f, f * u]) if self.iterated else f
            e = e if self.reduction is None else times(e, self.reduction)
            t = w if group is None else by_group(z, group, self.common_map)
            blocks += [Block(e, self._controls([u], group), probes(t, [1]))] if e.shape[1] else []
        if top == 1:
            return blocks
        f, smooth = f / _length(u) if self.damp else f, [u, *radial(squared_norms(u), u.shape[-1])]
        # Tempered cubes hold a little of W itself, which must not count at their order.
        controls = self._controls([*smooth, w] if self.detrend or top > 2 else smooth, group)
        blocks.append(Block(f, controls, probes(w, [r for r in self.orders if r > 1])))
        for order in range(1, top if self.mixed and u.shape[1] else 1):
            e = _mixed(f, u, top - order)
            blocks.append(Block(e, self._controls(smooth, group), probes(w, [order])))
        return blocks

    def coordinate_blocks(self, rows: Batch) -> list[Block]:
        """A predictor must not be dropped for acting at a lower order, so every order is tried."""
        z, f, _, group, _ = rows
        u, w = by_group(z, group, self.u_map), by_group(z, group, self.w_map)
        controls, top = (
            self._controls([u, *radial(squared_norms(u), u.shape[-1])], group),
            self.orders[-1],
        )
        blocks = [
            Block(_mixed(f, u, power), controls, probes(w, range(1, top - power + 1)))
            for power in range(min(top, 3) if self.mixed and u.shape[-1] else 1)
        ]
        if self.reduction is not None:  # all of F stays, since W may carry a direction of its own
            blocks.append(Block(times(f, self.reduction), controls, probes(w, [1])))
        return blocks

    def _controls(self, columns: list[Matrix], group: Codes | None) -> Matrix:
        return within_groups(columns, group, self.u_map.shape[-3])


def probes(w: Matrix, orders: Iterable[int]) -> list[Probe]:
    """The features of W of these orders. Order 2 is split in two: the shape of W, and its length.

    With heavy elliptical tails the length of W grows with that of U, and a few long rows dominate.
    The shape is free of both once W is projected towards the sphere, and the log of the length is
    left with a smooth trend in |U|, which the controls remove. Both depend on W alone, so they
    also stay valid when W is independent of U, whatever its law.
    """
    found = []
    for order in orders:
        if order != 2:
            found.append(Probe(w if order == 1 else _temper(w), Hermite(order)))
            continue
        length = 1 + squared_norms(w)[..., None]
        if w.shape[-1] > 1:
            found.append(Probe(w / np.sqrt(length), Traceless()))
        found.append(Probe(np.log(length), Hermite(1)))
    return found


def _temper(w: Matrix) -> Matrix:
    """Shorten the longest rows, so that high powers stay bounded. Usual rows keep their length."""
    return w * np.sqrt(4 / (2 + _length(w)))


def _mixed(f: Matrix, u: Matrix, order: int) -> Matrix:
    """Each feature of the response times each Hermite feature of U."""
    return kronecker_rows(f, Hermite(order).explicit(_temper(u))).mT if order else f


def radial(size: Vector, columns: int) -> list[Matrix]:
    """Smooth functions of `size`, which is |U|²."""
    length = 1 + size[..., None] / (columns + 2)
    return [np.log(length), 1 / length] if columns else []


def _length(u: Matrix) -> Matrix:
    return 1 + squared_norms(u)[..., None] / (u.shape[-1] + 2)
