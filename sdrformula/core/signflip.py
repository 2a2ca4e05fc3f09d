"""The sign-flip test that response terms e and predictor features P are uncorrelated.

After both are regressed on some controls, the evidence is ‖e′P‖² = |Σᵢ ψᵢ|², with ψᵢ = eᵢ ⊗ Pᵢ. Its
terms that pair different rows have mean 0 under the null. Their variance and skewness under random
signs on the ψᵢ have closed forms, which a shifted χ² then matches. Nothing is resampled, and
nothing is assumed of the variances or tails of e and P.
"""

from collections.abc import Callable
from itertools import chain
from math import sqrt
from typing import NamedTuple

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.blocks import in_strips, sum_in_threads, tiles
from sdrformula.core.chisq import chi2_sf
from sdrformula.core.hermite import Hermite, squared_norms
from sdrformula.core.limits import check_work
from sdrformula.core.sandwich import kronecker_rows
from sdrformula.core.source import Source
from sdrformula.core.subsample import subsample
from sdrformula.core.types import Matrix, Vector

SAMPLE_ROWS = 1024


class Block(NamedTuple):
    """One test's terms on some rows: e (n, K), and P = `basis`(w) for w (n, q)."""

    e: Matrix
    w: Matrix
    basis: Hermite
    controls: Matrix


def sign_flip(source: Source, tests: Callable[[Batch], list[list[Block]]]) -> list[list[float]]:
    """A p-value for each block of each of the `tests`, in a fixed number of passes."""

    def blocks(rows: Batch) -> list[Block]:
        return list(chain(*tests(rows)))

    layout = tests(source.head().take(slice(1)))
    pvalues = iter(_pvalues(source, blocks, list(chain(*layout))) if any(layout) else [])
    return [[next(pvalues) for _ in test] for test in layout]


def _pvalues(
    source: Source, blocks: Callable[[Batch], list[Block]], shapes: list[Block]
) -> list[float]:
    n = source.n
    widths = [block.basis.width(block.w.shape[1]) for block in shapes]
    costs = [_costs(n, block, width) for block, width in zip(shapes, widths, strict=True)]
    check_work(
        "This test",
        sum(map(min, costs)),
        "Lower numdir, use fewer predictors or slices, or test a sample of the rows.",
    )
    paired = [by_pairs < by_features for by_features, by_pairs in costs]
    built = [d for d, pairs in zip(widths, paired, strict=True) if not pairs]
    strip = max(built + [shape.e.shape[1] for shape in shapes])

    def first_pass(rows: Batch) -> tuple[_Sums, ...]:
        return tuple(_sum(*job, _root(rows)) for job in zip(blocks(rows), paired, strict=True))

    sums = source.reduce(in_strips(first_pass, strip))
    fits = [_Regression(shape, part) for shape, part in zip(shapes, sums, strict=True)]

    def own_terms(rows: Batch) -> list[Vector]:
        jobs = zip(fits, blocks(rows), strict=True)
        return [fit.residuals(block, _root(rows)).own for fit, block in jobs]

    def size(rows: Batch) -> Vector:
        """A cheap stand-in for |ψᵢ|², in which every block has about the same say."""
        total = np.zeros(rows.n)
        for fit, block in zip(fits, blocks(rows), strict=True):
            spread = squared_norms(fit.response(block)) / fit.variance
            total += spread * block.basis.norms(block.w) / block.w.shape[1] ** block.basis.order
        return total * _root(rows)[:, 0] ** 4

    widest = max(d * shape.e.shape[1] for d, shape in zip(widths, shapes, strict=True))
    sample, counts = subsample(source, max(SAMPLE_ROWS, min(10**8 // widest**2, 20_000)), size)
    # The terms that pair a row with itself are subtracted, so they must come from every row.
    totals = [None] * len(fits)
    if sample.n < n:
        totals = source.reduce(in_strips(lambda rows: np.sum(own_terms(rows), axis=1), strip))
    jobs = zip(fits, blocks(sample), totals, strict=True)
    return [fit.pvalue(block, _root(sample), counts, total) for fit, block, total in jobs]


def _costs(n: int, block: Block, width: int) -> tuple[float, float]:
    """Operations needed with P built, and with only its inner products."""
    columns = block.e.shape[1] + block.controls.shape[1]
    return n * width * (4.0 * columns + 200), n * n * (4.0 * (block.w.shape[1] + columns) + 300)


def _root(rows: Batch) -> Matrix:
    """The square roots of the case weights, as a column."""
    return np.ones((rows.n, 1)) if rows.weights is None else np.sqrt(rows.weights)[:, None]


class _Sums(NamedTuple):
    """Sums of V = [controls, e] under the case weights."""

    gram: Matrix  # against the controls
    total: float  # Σ|eᵢ|²
    cross: Matrix | None  # against P
    rows: list[tuple[Matrix, Matrix]]  # w and V themselves, where P is too wide to build


def _sum(block: Block, paired: bool, root: Matrix) -> _Sums:
    v = np.hstack([block.controls, block.e])
    weighted = v * root**2
    gram, total = block.controls.T @ weighted, float(squared_norms(block.e) @ root[:, 0] ** 2)
    if paired:
        return _Sums(gram, total, None, [(block.w, weighted)])
    return _Sums(gram, total, block.basis.explicit(block.w) @ weighted, [])


class _Residuals(NamedTuple):
    e: Matrix  # e's residuals, scaled for leverage
    q: Matrix  # orthonormal controls
    image: Matrix  # with G = PP′, the part of GQ that projecting G takes off each side
    own: Vector  # |ψᵢ|²


class _Regression:
    """One block's regressions on its controls, and from them its test."""

    def __init__(self, shape: Block, sums: _Sums) -> None:
        k, self.basis = shape.controls.shape[1], shape.basis
        # Controls may be collinear, as powers of a two-valued score are.
        length = np.sqrt(np.maximum(sums.gram.diagonal()[:k], 1e-300))
        values, vectors = np.linalg.eigh(sums.gram[:k, :k] / np.outer(length, length))
        keep = values > 1e-10
        self.whiten = vectors[:, keep] / np.sqrt(values[keep]) / length[:, None]
        explained = self.whiten.T @ sums.gram[:k, k:]
        self.slope = self.whiten @ explained
        left = sums.total - np.vdot(explained, explained)
        self.exact = left <= 1e-13 * sums.total  # only rounding is left of e
        self.variance = 1.0 if self.exact else left / sums.gram[0, 0]

        def split(v: Matrix) -> tuple[Matrix, Matrix]:
            return v[:, :k] @ self.whiten, v[:, k:] - v[:, :k] @ self.slope

        self.coefficients: Matrix | None = None
        if sums.cross is not None:
            self.coefficients, cross = split(sums.cross)
            self.evidence = np.vdot(cross, cross)
            self.middle = self.coefficients.T @ self.coefficients
        else:
            self.w, v = (np.vstack(parts) for parts in zip(*sums.rows, strict=True))
            self.q, e = split(v)
            image = self._gram_times(self.w, np.hstack([self.q, e]))
            self.evidence = np.vdot(e, image[:, keep.sum() :])
            self.middle = self.q.T @ image[:, : keep.sum()]

    def _gram_times(self, w: Matrix, v: Matrix) -> Matrix:
        """The inner products of the features of `w` with those of all rows, times `v`."""

        def strip(i: slice) -> list[Matrix]:
            parts = (self.basis.gram(w[i], self.w[j]) @ v[j] for j in tiles(len(v), 512))
            return [sum(parts, np.zeros(1))]

        return np.vstack(sum_in_threads(strip, tiles(len(w), 256)))

    def response(self, block: Block) -> Matrix:
        return block.e - block.controls @ self.slope

    def residuals(self, block: Block, root: Matrix) -> _Residuals:
        q = block.controls @ self.whiten
        if self.coefficients is None:
            image = self._gram_times(block.w, self.q)
        else:
            image = self.basis.explicit(block.w).T @ self.coefficients
        image -= q @ self.middle / 2
        left = np.maximum(1 - squared_norms(q * root), 1e-6)[:, None]
        e = self.response(block) * root**2 / np.sqrt(left)
        norms = self.basis.norms(block.w) - 2 * np.einsum("ij,ij->i", q, image)
        return _Residuals(e, q, image, squared_norms(e) * norms)

    def pvalue(self, block: Block, root: Matrix, counts: Vector, total: float | None) -> float:
        """`block` is on a sample whose rows stand for `counts` rows; `total` is Σ|ψᵢ|² over all."""
        e, q, image, own = self.residuals(block, root)
        own, e = own * counts, e * np.sqrt(counts)[:, None]
        if self.exact or own.sum() <= 1e-10 * squared_norms(e) @ self.basis.norms(block.w):
            return 1.0
        if self.coefficients is not None and e.shape[1] * len(self.coefficients) < len(e) / 2:
            psi = kronecker_rows(e, self.basis.explicit(block.w) - self.coefficients @ q.T)
            gamma = psi @ psi.T
            squares = float(np.vdot(gamma, gamma) - own @ own)
            crossed = np.vdot(gamma @ gamma - 3 * (psi * own) @ psi.T, gamma)
            cubes = float(crossed + 2 * np.sum(own**3))
        else:
            inner = self.basis.gram(block.w, block.w)
            inner -= np.hstack([q, image]) @ np.hstack([image, q]).T
            inner *= e @ e.T
            np.fill_diagonal(inner, 0)
            squares, cubes = float(np.vdot(inner, inner)), float(np.vdot(inner.T @ inner, inner))
        total = own.sum() if total is None else total
        if squares <= 1e-12 * own @ own:
            return 1.0
        sd = sqrt(2 * squares)
        nu = 8 / max(8 * cubes / sd**3, 0.01) ** 2
        score = (self.evidence - total) / (sd * total / own.sum())
        return chi2_sf(nu + score * sqrt(2 * nu), nu)
