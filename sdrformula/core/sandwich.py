"""The null law of a squared norm |Σᵢ ψᵢ|²/n: a χ² mixture weighted by the spectrum of Cov(ψ).

Here ψᵢ = eᵢ ⊗ H_r(tᵢ), for response terms e and trailing predictors t.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.blocks import in_strips
from sdrformula.core.chisq import Mixture
from sdrformula.core.hermite import Hermite, squared_norms
from sdrformula.core.source import Source
from sdrformula.core.subsample import subsample
from sdrformula.core.types import Matrix, Vector

MOST_COLUMNS = 3000  # of Cov(ψ), if it is to be built
MOST_PAIRED_ROWS = 2500  # if the inner products of all rows are to be


class Part(NamedTuple):
    """The columns of e and of t that one test uses, and |E ψ|² if that is not 0.

    At order 2 the columns of t must run to the last.
    """

    e: slice
    t: slice
    mean_norm: float = 0.0


def sandwich_laws(
    source: Source,
    terms: Callable[[Batch], tuple[Matrix, Matrix]],
    order: int,
    parts: Sequence[Part],
    *,
    third: bool,
    budget: float = 5e10,
) -> list[Mixture]:
    """The law for each part, exact unless both forms would cost over `budget` operations.

    `terms` gives e and t for a block of rows. `third` also asks for the third power sum.
    """
    n, basis = source.n, Hermite(order)
    k, q = (a.shape[1] for a in terms(source.head().take(slice(1))))
    width = k * basis.width(q)
    by_columns = n * width**2
    by_pairs = len(parts) * n**2 * (2 * (k + q) + 100 + third * n)
    if by_columns < (by_pairs if n <= MOST_PAIRED_ROWS else budget) and width <= MOST_COLUMNS:
        return _from_covariance(source, terms, basis, parts, (k, q), third)
    return _from_pairs(source, terms, basis, parts, third)


def kronecker_rows(e: Matrix, features: Matrix) -> Matrix:
    """ψ as (K·D, n), from e (n, K) and features (D, n)."""
    return (np.ascontiguousarray(e.T)[:, None] * features).reshape(-1, len(e))


def _from_covariance(
    source: Source,
    terms: Callable[[Batch], tuple[Matrix, Matrix]],
    basis: Hermite,
    parts: Sequence[Part],
    shape: tuple[int, int],
    third: bool,
) -> list[Mixture]:
    """Sum Cov(ψ) once; each part's covariance is a submatrix."""
    k, q = shape
    index = np.arange(k * basis.width(q)).reshape(k, -1)

    def sums(block: Batch) -> tuple[Matrix, Vector]:
        e, t = terms(block)
        psi = kronecker_rows(e, basis.explicit(t))
        return psi @ psi.T, psi.sum(axis=1)

    second, first = source.reduce(in_strips(sums, min(index.size, 512)))
    covariance = second / source.n - np.outer(first, first) / source.n**2
    laws = []
    for part in parts:
        columns = part.t if basis.order == 1 else slice(-basis.width(len(range(q)[part.t])), None)
        chosen = index[part.e, columns].ravel()
        laws.append(_power_sums(covariance[chosen[:, None], chosen], third))
    return laws


def _from_pairs(
    source: Source,
    terms: Callable[[Batch], tuple[Matrix, Matrix]],
    basis: Hermite,
    parts: Sequence[Part],
    third: bool,
) -> list[Mixture]:
    """Use the inner products ψᵢ′ψⱼ, whose matrix has the same spectrum."""
    n = source.n

    def norms(block: Batch) -> list[Vector]:
        e, t = terms(block)
        return [squared_norms(e[:, part.e]) * basis.norms(t[:, part.t]) for part in parts]

    most = MOST_PAIRED_ROWS if n <= MOST_PAIRED_ROWS else 1000
    rows, counts = subsample(source, most, lambda block: norms(block)[0])
    # The trace is the mean of the law, so it must come from every row.
    traces = source.reduce(lambda block: np.sum(norms(block), axis=1)) / n
    (e, t), share = terms(rows), counts / n
    laws = []
    for part, trace in zip(parts, traces, strict=True):
        inner = basis.gram(t[:, part.t], t[:, part.t])
        inner *= e[:, part.e] @ e[:, part.e].T
        if part.mean_norm and rows.n == n:  # at the sizes that are sampled, the mean is negligible
            inner -= inner.mean(axis=0)
            inner -= inner.mean(axis=1)[:, None]
        own = inner.diagonal() / n
        inner *= np.sqrt(share)[:, None] * np.sqrt(share)
        np.fill_diagonal(inner, 0)
        # A sampled row stands for `counts` rows, each of which pairs with itself only once.
        across = squared_norms(inner)
        s2 = counts @ own**2 + across.sum()
        s3 = (
            counts @ own**3 + 3 * own @ across + np.vdot(inner.T @ inner, inner)
            if third
            else np.nan
        )
        laws.append(Mixture(float(trace - part.mean_norm), float(s2), float(s3)))
    return laws


def _power_sums(covariance: Matrix, third: bool) -> Mixture:
    s3 = np.vdot(covariance.T @ covariance, covariance) if third else np.nan
    return Mixture(float(covariance.trace()), float(np.vdot(covariance, covariance)), float(s3))
