"""The null law of a squared norm |Σᵢ ψᵢ|²/n: a χ² mixture weighted by the spectrum of Cov(ψ).

Here ψᵢ = eᵢ ⊗ H_r(tᵢ), for response terms e and trailing predictors t.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sdrformula.engine.cells import cross
from sdrformula.engine.hermite import Hermite, squared_norms
from sdrformula.engine.hypothesis import Mixture
from sdrformula.engine.source import Batch, Source, in_strips
from sdrformula.engine.subsample import subsample
from sdrformula.engine.threads import share_out
from sdrformula.engine.types import Matrix, Vector

MOST_OPERATIONS = 5e10  # about a second; past it, a sample of rows gives the variance of the law
MOST_COLUMNS = 3000  # of Cov(ψ), if it is to be built
MOST_PAIRED_ROWS = 2500  # if the inner products of all rows are to be


class Part(NamedTuple):
    """The columns of e and of t that one test uses, and |E ψ|² if that is not 0.

    Parts either share no column of t, or all run to its last.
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
) -> list[Mixture]:
    """The law for each part, exact unless both forms would cost over `MOST_OPERATIONS`.

    Any weights must be counts, of mean 1. `terms` gives e and t for a block of rows. `third`
    also asks for the third power sum.
    """
    n, basis = source.n, Hermite(order)
    k, q = (a.shape[1] for a in terms(source.head().take(slice(1))))
    whole = Part(slice(k), slice(q))
    widths = [len(range(k)[e]) * basis.width(len(range(q)[t])) for e, t, _ in [whole, *parts]]
    # Nested parts are submatrices of one covariance; parts that do not overlap are cheaper apart.
    nested = widths[0] ** 2 <= sum(width**2 for width in widths[1:])
    widths = widths[:1] if nested else widths[1:]
    by_columns = n * sum(width**2 for width in widths)
    by_pairs = len(parts) * n**2 * (2 * (k + q) + 100 + third * n)
    if max(widths) > MOST_COLUMNS or by_columns > (
        by_pairs if n <= MOST_PAIRED_ROWS else MOST_OPERATIONS
    ):
        return _from_pairs(source, terms, basis, parts, third)
    covariances = _covariances(source, terms, basis, [whole] if nested else parts, max(widths))
    if nested:
        index = np.arange(widths[0]).reshape(k, -1)
        tails = (index[e, -basis.width(len(range(q)[t])) :].ravel() for e, t, _ in parts)
        covariances = [covariances[0][tail[:, None], tail] for tail in tails]
    return [_power_sums(covariance, third) for covariance in covariances]


def kronecker_rows(e: Matrix, features: Matrix) -> Matrix:
    """ψ as (K·D, n), from e (n, K) and features (D, n)."""
    psi = np.ascontiguousarray(e.mT)[..., None, :] * features[..., None, :, :]
    return psi.reshape(*psi.shape[:-3], -1, psi.shape[-1])


def _covariances(
    source: Source,
    terms: Callable[[Batch], tuple[Matrix, Matrix]],
    basis: Hermite,
    parts: Sequence[Part],
    widest: int,
) -> list[Matrix]:
    """Cov(ψ) for each part."""

    def sums(block: Batch) -> tuple[tuple[Matrix, Vector], ...]:
        e, t = terms(block)
        root = block.root_weights()
        e = e * root
        psis = (kronecker_rows(e[:, part.e], basis.explicit(t[:, part.t])) for part in parts)
        return tuple((cross(psi.T, psi.T), psi.dot(root[:, 0])) for psi in psis)

    totals, n = source.reduce(in_strips(sums, min(widest, 512))), source.n
    return [second / n - np.outer(first, first) / n**2 for second, first in totals]


def _from_pairs(
    source: Source,
    terms: Callable[[Batch], tuple[Matrix, Matrix]],
    basis: Hermite,
    parts: Sequence[Part],
    third: bool,
) -> list[Mixture]:
    """Use the inner products ψᵢ′ψⱼ, whose matrix has the same spectrum."""
    n = source.n

    responses = {(part.e.start, part.e.stop): part.e for part in parts}  # which parts may share

    def norms(block: Batch, parts: Sequence[Part]) -> list[Vector]:
        e, t = terms(block)
        weights = block.case_weights()
        sizes = {key: weights * squared_norms(e[:, own]) for key, own in responses.items()}
        return [sizes[part.e.start, part.e.stop] * basis.norms(t[:, part.t]) for part in parts]

    most = MOST_PAIRED_ROWS if n <= MOST_PAIRED_ROWS else 1000
    rows, counts = subsample(source, most, lambda block: norms(block, parts[:1])[0])
    # The trace is the mean of the law, so it must come from every row.
    traces = source.reduce(lambda block: np.sum(norms(block, parts), axis=1)) / n
    (e, t), share = terms(rows), rows.case_weights() / n
    root = np.sqrt(counts * share)
    shared = e[:, parts[0].e] @ e[:, parts[0].e].T if len(responses) == 1 else None

    def law(part: Part, trace: float) -> Mixture:
        inner = basis.gram(t[:, part.t], t[:, part.t])
        inner *= e[:, part.e] @ e[:, part.e].T if shared is None else shared
        if part.mean_norm and rows.n == n:  # at the sizes that are sampled, the mean is negligible
            inner -= share @ inner
            inner -= (inner @ share)[:, None]
        own = inner.diagonal() * share
        inner *= root
        inner *= root[:, None]
        np.fill_diagonal(inner, 0)
        # A sampled row stands for `counts` rows, each of which pairs with itself only once.
        across, s3 = squared_norms(inner), np.nan
        if third:
            s3 = float(counts @ own**3 + 3 * own @ across + np.vdot(inner.T @ inner, inner))
        return Mixture(
            float(trace - part.mean_norm), float(counts @ own**2 + across.sum()), float(s3)
        )

    return share_out(lambda job: law(*job), zip(parts, traces, strict=True))


def _power_sums(covariance: Matrix, third: bool) -> Mixture:
    s3 = np.vdot(covariance.T @ covariance, covariance) if third else np.nan
    return Mixture(float(covariance.trace()), float(np.vdot(covariance, covariance)), float(s3))
