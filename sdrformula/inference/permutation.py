"""Cook and Yin's permutation test of dimension, for any method with a kernel."""

from functools import partial

import numpy as np
import pandas as pd
import scipy

from sdrformula.engine.counts import MOST_REPEATED
from sdrformula.engine.fit import Estimate, Fit, Spectrum
from sdrformula.engine.progress import progress
from sdrformula.engine.slicing import rank_shares
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Codes, Matrix, Seed, Tensor, Vector
from sdrformula.errors import UnsupportedError, generator
from sdrformula.inference.dimension import testable_dimensions
from sdrformula.inference.resample import (
    Draw,
    Resampler,
    check_refits,
    group_members,
    need_spectrum,
    threaded,
)
from sdrformula.inference.sufficiency import LEVEL, Sufficiency

PURPOSE = "The permutation test"
TIE = 1e-9  # a statistic this close to the observed one differs only by rounding


def permutation_table(tests: Sufficiency, npermute: int, rng: Seed) -> pd.DataFrame:
    """The permutation tests, with each rejection past d = 0 confirmed by the condition-free test.

    Permuting also breaks any curve between the predictors, and the kernel sees that as a direction.
    """
    table = _permutations(tests.fit, npermute, rng)
    own = table["pvalue"]
    confirmed = [np.fmax(p, tests.pvalue(m)) if m and p <= LEVEL else p for m, p in enumerate(own)]
    if confirmed == own.tolist():
        return table
    return table.assign(pvalue=confirmed, pvalue_permutation=own)


@threaded
def _permutations(fit: Fit, npermute: int, rng: Seed) -> pd.DataFrame:
    """For each null dimension m, n times the strength past m, against its permutation law."""
    check_refits("npermute", npermute, 1)
    if fit.source.head().event is not None:
        raise UnsupportedError(
            "Censoring may depend on the predictors, so the rows cannot be permuted against a "
            "censored response. Use dimension_test()."
        )
    estimate = need_spectrum(fit, PURPOSE)
    if not fit.source.schema.responses:
        raise UnsupportedError(
            "With no response there is nothing to permute the rows against. Use dimension_test()."
        )
    if fit.source.head().cluster is not None:
        raise UnsupportedError(
            "Rows in clusters are not exchangeable, so they cannot be permuted. Use "
            "dimension_test(), which allows for cluster=."
        )
    resampler, random = Resampler(fit, PURPOSE), generator(rng)
    dims = range(testable_dimensions(fit))
    observed = np.array([_tail(m, estimate) for m in dims])
    pvalues, shuffle = [], shuffler
    if resampler.rows.counts is None:
        copies = resampler
    elif _pairs_are_fewer(resampler.rows):
        kept = _pairs(resampler.rows)[0]
        copies, shuffle = resampler.with_rows(resampler.rows.take(kept), kept), table_shuffler
    else:
        resampler = copies = resampler.unrolled("Use dimension_test().")
    with progress(PURPOSE, len(dims) * npermute) as advance:
        for m, tail in enumerate(observed):
            draw = shuffle(resampler.rows, resampler.basis(m), random)
            null = copies.run(npermute, draw, partial(_tail, m), advance)
            null.check("count against rejection")
            above = np.count_nonzero(null.values >= tail - TIE * (tail + TIE)) + len(null.failed)
            pvalues.append((1 + above) / (npermute + 1))
    return pd.DataFrame(
        {"statistic": fit.nobs * observed, "pvalue": pvalues},
        index=pd.RangeIndex(len(dims), name="d"),
    )


def shuffler(rows: Batch, basis: Matrix, rng: np.random.Generator) -> Draw:
    """Within each group, permute what the scores on `basis` leave unexplained of x."""
    members, (fixed, fixed_weight) = group_members(rows), _staying(rows, basis)
    moving = rows.x - fixed

    def draw(b: int) -> Batch:
        order = np.empty((b, rows.n), dtype=np.intp)
        for permutation in order:
            for own in members:
                permutation[own] = rng.permutation(own)
        x = moving.take(order, axis=0)
        x += fixed
        if rows.weights is None:
            return rows.with_x(x)
        weights = fixed_weight * (rows.weights / fixed_weight)[order]
        return rows.replace(x=x, weights=weights / weights.mean(axis=1, keepdims=True))

    return draw


def table_shuffler(rows: Batch, basis: Matrix, rng: np.random.Generator) -> Draw:
    """The same for rows with counts, at a cost that does not grow with those.

    A permutation matters only through how many observations of row i get the moving part of row j.
    That is a random table with the counts as both margins, which Patefield's algorithm draws.
    """
    counts, (i, j), (fixed, fixed_weight) = rows.frequencies(), _pairs(rows), _staying(rows, basis)
    pairs, x = rows.take(i), fixed[i] + (rows.x - fixed)[j]
    each = fixed_weight[i] * (rows.case_weights() / counts / fixed_weight)[j]
    margins = [counts[own].astype(np.int64) for own in group_members(rows)]

    def table(margin: Codes) -> Vector:
        if len(margin) == 1:
            return margin.astype(float)
        drawn = scipy.stats.random_table.rvs(margin, margin, method="patefield", random_state=rng)
        return np.asarray(drawn, dtype=float).ravel()

    def draw(b: int) -> Batch:
        drawn = np.array([np.concatenate(list(map(table, margins))) for _ in range(b)])
        weights = drawn * each
        weights /= weights.mean(axis=1, keepdims=True)
        return pairs.replace(x=np.broadcast_to(x, (b, *x.shape)), weights=weights, counts=drawn)

    return draw


def _pairs(rows: Batch) -> tuple[Codes, Codes]:
    """The positions (i, j) of every pair of rows in a group."""
    members = group_members(rows)
    first = np.concatenate([own.repeat(len(own)) for own in members])
    return first, np.concatenate([np.tile(own, len(own)) for own in members])


def _pairs_are_fewer(rows: Batch) -> bool:
    """Whether a row for each of the `_pairs` is within the limit, and beats one per observation."""
    return sum(len(own) ** 2 for own in group_members(rows)) <= min(rows.nobs, MOST_REPEATED)


def _staying(rows: Batch, basis: Matrix) -> tuple[Matrix, Vector]:
    """The parts of x and of an observation's case weight that stay in place.

    A case weight is the product of two parts. The one that y and the scores explain stays with
    them, and the other moves with the rest of x, on which it may depend.
    """
    scores, root = rows.x @ basis, rows.root_weights()
    fixed, fixed_weight = np.empty_like(rows.x), np.ones(rows.n)
    for own in group_members(rows):
        # The rows are centred, so there is no intercept.
        slope = np.linalg.lstsq(root[own] * scores[own], root[own] * rows.x[own])[0]
        fixed[own] = scores[own] @ slope
        if rows.weighted:
            fixed_weight[own] = _explained(rows.with_x(scores).take(own))
    return fixed, fixed_weight


def _explained(rows: Batch) -> Vector:
    """The fit of a log-linear model for the case weights, smooth in the ranks of y and of x."""
    ranks = np.column_stack([rank_shares(v, rows.counts) for v in np.hstack([rows.y, rows.x]).T])
    waves = np.cos(np.pi * ranks[:, :, None] * np.arange(1, 7)).reshape(rows.n, -1)
    design, counts = np.hstack([np.ones((rows.n, 1)), waves]), rows.frequencies()
    root, logs = np.sqrt(counts), np.log(rows.case_weights() / counts)
    return np.asarray(np.exp(design @ np.linalg.lstsq(root[:, None] * design, root * logs)[0]))


def _tail(m: int, estimate: Estimate, rows: Batch | None = None) -> Tensor:
    assert isinstance(estimate, Spectrum)
    return np.asarray(estimate.strength[..., m:].sum(axis=-1))
