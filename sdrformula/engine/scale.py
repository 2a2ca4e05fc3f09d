"""The map from predictors x to standardised predictors z, and from directions in z back to x.

With groups, z has the pooled covariance I, and each group has a mean and covariance of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sdrformula.engine.cells import identity, times
from sdrformula.engine.spectrum import inverse_root
from sdrformula.engine.threads import BLOCK_VALUES, sum_in_threads, tiles
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.errors import DataError


class GroupMoments(NamedTuple):
    """Each group's share (g,), mean (g, p) and covariance (g, p, p), on the z scale."""

    share: Vector
    mean: Matrix
    covariance: Tensor


class Spans(NamedTuple):
    """The subspaces of several tests: each has some `columns` of `basis`, which are orthonormal."""

    basis: Matrix
    columns: list[slice]

    @classmethod
    def trailing(cls, vectors: Matrix, count: int) -> "Spans":
        """What follows the first m `vectors`, for m = 0, …, count − 1."""
        return cls(vectors, [slice(m, None) for m in range(count)])

    def bases(self) -> list[Matrix]:
        return [self.basis[:, span] for span in self.columns]


@dataclass(frozen=True, eq=False)
class Centre:
    """The training mean of every column, and the positions of those kept in the fit."""

    mean: Vector
    kept: Codes

    @property
    def p(self) -> int:
        return len(self.kept)


@dataclass(frozen=True, eq=False)
class Scale(Centre):
    """z = (x − mean) @ whiten has mean 0 and covariance I (within groups, pooled).

    Attributes
    ----------
    whiten : (columns, p)
        Triangular, with a row of zeros for each dropped column. It also takes a direction from the
        z scale to the x scale.
    ridge, covariance
        The share of each variance that was added to it; and if any, the covariance of z.
    stable
        Whether second moments keep their digits if they are summed first and whitened afterwards.
    """

    whiten: Matrix
    covariance: Matrix | None = None
    ridge: float = 0.0
    groups: GroupMoments | None = None
    stable: bool = False

    @property
    def whitens_all(self) -> bool:
        """Whether z has covariance I over all the rows, and late whitening keeps its digits."""
        return self.stable and self.groups is None and self.covariance is None

    def z(self, x: Matrix, rotation: Matrix | None = None) -> Matrix:
        """Standardise rows, and turn them by `rotation`. Each column comes out contiguous."""
        whiten = self.whiten if rotation is None else self.whiten @ rotation
        return times(x - self.mean, whiten)

    def split(self, contrast: Matrix) -> tuple[Matrix, Matrix]:
        """Orthonormal z-scale bases of the directions β with contrast′β = 0, and of the rest.

        `contrast` is (p, r), on the x scale, with a row for each kept column; or a stack of such.
        """
        r = contrast.shape[-1]
        q = np.linalg.qr(self.whiten[self.kept].T @ contrast, mode="complete").Q
        return q[..., r:], q[..., :r]

    def spans(self, contrasts: Sequence[Matrix]) -> Spans:
        """For each contrast, the second basis of `split`: the directions that it rules out."""
        ends = [0, *accumulate(contrast.shape[1] for contrast in contrasts)]
        columns = list(map(slice, ends, ends[1:]))
        basis = self.whiten[self.kept].T @ np.hstack(contrasts)
        basis /= np.hypot.reduce(basis, axis=0)
        for span in columns:
            if span.stop - span.start > 1:
                basis[:, span] = np.linalg.qr(basis[:, span]).Q
        return Spans(basis, columns)

    def to_symmetric(self) -> Matrix:
        """The rotation that takes our z to the textbook Σ^(−1/2)(x − mean)."""
        u, _, vt = np.linalg.svd(self.whiten[self.kept])
        return u @ vt


def project(x: Matrix, mean: Vector, matrix: Matrix, places: Codes | None = None) -> Matrix:
    """(x − mean) @ matrix, without a centred copy of all of x. Row i goes to `places[i]`."""
    out = np.empty((len(x), matrix.shape[1]))

    def fill(rows: slice) -> None:
        out[rows if places is None else places[rows]] = (x[rows] - mean) @ matrix

    if len(x):
        sum_in_threads(fill, tiles(len(x), max(BLOCK_VALUES // max(len(mean), 1), 256)))
    return out


@dataclass(frozen=True, eq=False)
class GroupScales:
    """Each group's mean (g, p), covariance and its inverse root (g, p, p), on the z scale."""

    mean: Matrix
    covariance: Tensor
    whitener: Tensor

    @cached_property
    def precision(self) -> Tensor:
        return self.whitener @ self.whitener

    def centre(self, z: Matrix, group: Codes | None) -> Matrix:
        """Rows less their group's mean."""
        return z if group is None else z - self.mean[group]

    def residual(self, basis: Matrix, *, whiten: bool) -> Tensor:
        """For each group, the map from centred rows to what the complement of `basis` leaves."""
        residual = self.precision @ basis
        return residual @ inverse_root(basis.mT @ residual) if whiten else residual


def group_scales(scale: Scale, pool: bool = False, names: tuple[str, ...] = ()) -> GroupScales:
    """The groups' scales. With `pool`, or with no groups, every covariance is the pooled one, I."""
    eye = identity(scale.p)
    if scale.groups is None:
        return GroupScales(np.zeros((1, scale.p)), eye[None], eye[None])
    _, mean, covariance = scale.groups
    if pool:
        pooled = np.broadcast_to(eye, covariance.shape)
        return GroupScales(mean, pooled, pooled)
    for name, smallest in zip(names, np.linalg.eigvalsh(covariance)[:, 0], strict=False):
        if smallest < 1e-10:
            raise DataError(
                f"The predictors are collinear within group {name!r}: it has too few rows, or a "
                "column that is constant there. Merge groups, drop that column, or, if the groups "
                'share one covariance, use a sliced method such as "sir" with pool=True.'
            )
    return GroupScales(mean, covariance, inverse_root(covariance))


def by_group(rows: Matrix, group: Codes | None, maps: Tensor) -> Matrix:
    """Multiply each row by its own group's matrix. `maps` is (g, p, q)."""
    if group is None:
        return times(rows, maps[0])
    out = np.empty((len(rows), maps.shape[-1]))
    for k, own in enumerate(maps):
        members = np.flatnonzero(group == k)
        out[members] = rows[members] @ own
    return out
