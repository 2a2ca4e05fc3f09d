"""The regression of the slice indicators on the predictors, within each group.

Its slopes are what IRE fits, and their covariance Γ gives the weights. In group k, with covariance
Sₖ on the z scale, everything is summed on u = Sₖ^(−1/2)(z − group mean) and on h − 1 contrasts e
between the slices, so that both have covariance I. Without groups there is one, and u = z.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdrformula.engine.cells import by_cell, identity
from sdrformula.engine.sandwich import kronecker_rows
from sdrformula.engine.scale import GroupScales, Scale, group_scales
from sdrformula.engine.slicing import Slices
from sdrformula.engine.source import Batch, Source, in_strips
from sdrformula.engine.standardize import Moments
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.estimators.ire.discrepancy import Discrepancy

NO_VARIANCE = 1e-9  # on a scale where variances are about 1


@dataclass(frozen=True, eq=False)
class SliceRegression:
    """The slopes of e on u in each of g groups. Those with fewer than q contrasts end in zeros.

    Attributes
    ----------
    source
        The rows, labelled with their slices.
    scales
        Each group's mean, and its whitener Sₖ^(−1/2), which takes centred z to u.
    counts : (g,)
        The contrasts in each group.
    contrasts : (h, q)
        The value of e in each slice.
    slopes : (g, q, p)
    """

    source: Source
    scale: Scale
    scales: GroupScales
    share: Vector
    counts: Codes
    contrasts: Matrix
    slopes: Tensor

    @property
    def free(self) -> int:
        """The contrasts of all the groups together."""
        return int(self.counts.sum())

    @cached_property
    def root(self) -> Tensor:
        """Sₖ^(1/2), (g, p, p), which takes a direction from the z scale to the u scale."""
        return self.scales.covariance @ self.scales.whitener

    @cached_property
    def target(self) -> Tensor:
        """The slopes on z, (g, q, p): every row lies in the subspace, whatever its group."""
        return self.slopes @ self.scales.whitener

    @cached_property
    def sir_vectors(self) -> Matrix:
        """All p z-scale directions of SIR, from which each search starts."""
        kernel = np.tensordot(self.share, self.target.mT @ self.target, 1)
        return np.linalg.eigh(kernel).eigenvectors[:, ::-1]

    def spanned(self, basis: Matrix) -> Tensor:
        """For each group, an orthonormal u-scale basis of the scores on z-scale `basis`."""
        return basis[None] if len(self.share) == 1 else np.linalg.qr(self.root @ basis).Q

    def slopes_within(self, basis: Matrix) -> Tensor:
        """The slopes when only the scores on `basis` may enter the regression."""
        axes = self.spanned(basis)
        return self.slopes @ axes @ axes.mT

    def discrepancy(self, basis: Matrix) -> Discrepancy:
        """The discrepancy of a fit to `target`, with Γ estimated as if `basis` sufficed."""
        (g, q, p), root = self.slopes.shape, self.root[:, None]
        _, weight, singular = self.discrepancies([(basis, identity(p))])[0]
        if g > 1:
            for _ in range(2):
                weight = (root @ weight.reshape(g, q, p, -1)).reshape(g, q * p, -1).mT
        return Discrepancy(self.target, np.ascontiguousarray(weight), singular)

    def discrepancies(self, jobs: Sequence[tuple[Matrix, Tensor]]) -> list[Discrepancy]:
        """For each z-scale `basis` and u-scale `axes`, the slopes along `axes`, weighted by nΓ⁻¹.

        Γ is the covariance of ε ⊗ axes′u, where ε is what a regression on `basis` leaves of e. It
        is singular when, say, two dummies are 0 throughout two slices. The slopes are then no more
        certain than elsewhere, so what has no variance gets the 1 that independence would give.
        """
        (g, q, _), n, nobs = self.slopes.shape, self.source.n, self.source.outcomes().nobs
        terms = [
            (self.slopes_within(basis), np.broadcast_to(axes, (g, *axes.shape[-2:])))
            for basis, axes in jobs
        ]
        sizes = [q * axes.shape[-1] for _, axes in terms]

        def block_sums(block: Batch) -> tuple[Tensor, ...]:
            sums = tuple(np.zeros((g, size, size)) for size in sizes)
            for k, u, e, weights in self._by_group(block):
                for total, (slopes, axes) in zip(sums, terms, strict=True):
                    residual = e - u @ slopes[k].T
                    if weights is not None:
                        residual *= np.sqrt(weights)[:, None]
                    psi = kronecker_rows(residual, axes[k].T @ u.T)
                    total[k] = psi @ psi.T
            return sums

        sums = self.source.reduce(in_strips(block_sums, max(min(max(sizes), 512) // g, 1)))
        out = []
        for total, (slopes, axes) in zip(sums, terms, strict=True):
            mean, singular = ((self.slopes - slopes) @ axes).reshape(g, -1), False
            for k, share in enumerate(self.share):
                gamma = total[k] / (n * share) - np.outer(mean[k], mean[k])
                padding = np.arange(self.counts[k] * axes.shape[-1], len(gamma))
                gamma[padding, padding] = 1
                inverse, filled = _invert(gamma)
                total[k], singular = nobs * share * inverse, singular or filled
            out.append(Discrepancy(self.slopes @ axes, total, singular))
        return out

    def _by_group(self, block: Batch) -> list[tuple[int, Matrix, Matrix, Vector | None]]:
        """Each group that has rows here: its number, u, e and case weights."""
        z, e, p = self.scale.z(block.x), self.contrasts[block.labels], self.scale.p
        if block.group is None:
            return [(0, z, e, block.weights)]
        mean, whitener = self.scales.mean, self.scales.whitener
        cells = by_cell(block.with_x(np.hstack([z, e])), block.group, len(self.share))
        return [
            (k, (rows[:, :p] - mean[k]) @ whitener[k], rows[:, p:], weights)
            for k, rows, weights in cells
        ]


def regress(source: Source, scale: Scale, slices: Slices, moments: Moments) -> SliceRegression:
    """The regression, from the slice means of z. The source's labels are the slices."""
    scales = group_scales(scale, names=source.schema.groups)
    share = np.ones(1) if scale.groups is None else scale.groups.share
    counts = contrast_counts(slices)
    contrasts = np.zeros((slices.count, counts.max()))
    slopes = np.zeros((len(share), counts.max(), scale.p))
    for k, own in enumerate(np.split(np.arange(slices.count), np.cumsum(counts + 1)[:-1])):
        size = np.sqrt(moments.share[own] / share[k])[:, None]
        basis = np.linalg.qr(size, mode="complete").Q[:, 1:]
        contrasts[own, : counts[k]] = basis / size
        slopes[k, : counts[k]] = (basis * size).T @ moments.mean[own] @ scales.whitener[k]
    return SliceRegression(source, scale, scales, share, counts, contrasts, slopes)


def contrast_counts(slices: Slices) -> Codes:
    """For each group, its slices less one."""
    return np.array([slices.count - 1]) if slices.group is None else np.bincount(slices.group) - 1


def _invert(gamma: Matrix) -> tuple[Matrix, bool]:
    """The inverse of a covariance matrix, and whether any of its variances had to be filled in."""
    with suppress(np.linalg.LinAlgError), np.errstate(over="ignore"):
        inverse = np.linalg.inv(gamma)
        if np.linalg.norm(inverse) < 1 / NO_VARIANCE:
            return np.asarray(inverse + inverse.T, dtype=float) / 2, False
    values, vectors = np.linalg.eigh(gamma)
    empty = values < NO_VARIANCE
    return (vectors / np.where(empty, 1.0, values)) @ vectors.T, bool(empty.any())
