"""The bounded sample of rows and columns on which the conditions on the predictors are checked.

Rows are sorted by their distance from the mean. The farthest are all taken, and the others at even
steps. So nothing is random, row order does not matter, and no gross outlier is missed.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from sdrformula.engine.fit import Fit
from sdrformula.engine.scale import Scale
from sdrformula.engine.source import Batch
from sdrformula.engine.spectrum import general_position
from sdrformula.engine.subsample import spaced
from sdrformula.engine.types import Codes, Mask, Matrix, Vector

MOST_ROWS = 5000  # enough to measure a share of variance to about 0.01
MOST_OUTLIERS = 200
MOST_COLUMNS = 60  # the checks compare every column with every other, on every row
MOST_DISTANCES = 200  # of more dimensions, so many in general position show a far row as well


class ScaledSample(NamedTuple):
    """Some rows of some columns, each centred and scaled within groups.

    Attributes
    ----------
    x : (m, k)
        The chosen columns, with the `continuous` ones first. The rest are indicators or parts of
        a factor.
    usual, scores : (m′, k), (m′, d)
        Those columns and the leading scores, standardised, on the rows that make an ordinary
        sample: one with the far rows at their fair rate.
    positions, mass : (m,)
        Where each row is in the data, and the share of all the weight that it stands for. A row
        with a count may be taken several times.
    own : (m,)
        The share of all the weight that is the row's own.
    """

    x: Matrix
    usual: Matrix
    scores: Matrix
    names: list[str]
    continuous: int
    positions: Codes
    mass: Vector
    own: Vector
    n: int


def take_sample(fit: Fit, d: int, factors: Collection[int]) -> ScaledSample:
    """Sample the rows; of many columns, keep those that load most on the first `d` directions."""
    source, scale = fit.source, fit.estimate.scale
    basis, kept = fit.estimate.basis(d), scale.kept
    positions, mass, even, own = _draw(fit, basis)
    distinct, copies = np.unique(positions, return_inverse=True)
    rows, n = source.take(distinct), fit.nobs
    rows = rows if rows.counts is None else rows.take(copies)
    x = rows.x[:, kept] - scale.mean[kept]
    unit = np.abs(x).max(axis=0, initial=1e-300)  # squares of extreme units would overflow
    x, basis = x / unit, basis[kept] * unit[:, None]
    basis /= np.abs(basis).max(axis=0, initial=1e-300)
    chosen = _choose(x[even], basis)
    inner = ((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0)  # a third value
    continuous = (inner & ~np.isin(kept, list(factors)))[chosen]
    chosen, k = np.append(chosen[continuous], chosen[~continuous]), len(chosen)
    both = _within_groups(
        np.hstack([x[:, chosen], _clear_scores(x, basis, even, n)]), mass, rows.group
    )
    usual = both[even]
    if len(usual) < n or fit.weighted:  # else they are standardised already
        usual = _within_groups(usual, np.ones(len(usual)), None)
    names, count = [source.schema.columns[j] for j in kept[chosen]], int(continuous.sum())
    return ScaledSample(
        both[:, :k], usual[:, :k], usual[:, k:], names, count, positions, mass, own, n
    )


def _choose(x: Matrix, basis: Matrix) -> Codes:
    """The columns that vary and load most on `basis`: at most one for every five rows."""
    varied = np.flatnonzero(np.ptp(x, axis=0))
    size = np.abs(basis) * x.std(axis=0)[:, None]
    size = (size / size.max(axis=0, initial=1e-300)).max(axis=1)
    most = min(MOST_COLUMNS, max(len(x) // 5, 2))
    return np.sort(varied[np.argsort(-size[varied], kind="stable")[:most]])


def _clear_scores(x: Matrix, basis: Matrix, even: Mask, n: int) -> Matrix:
    """The scores, less the columns whose loadings are under 3/√n: about three standard errors.

    Otherwise a score that is one indicator plus a trace of noise would seem to predict the noise.
    """
    size, spread = np.abs(basis) * x[even].std(axis=0)[:, None], (x[even] @ basis).std(axis=0)
    return x @ np.where(size >= np.minimum(3 * spread / np.sqrt(n), size.max(axis=0)), basis, 0)


def _draw(fit: Fit, basis: Matrix) -> tuple[Codes, Vector, Mask, Vector]:
    """The `positions` and `mass` of a `ScaledSample`, a mask of its `usual` rows, and its `own`."""
    source, scale, n = fit.source, fit.estimate.scale, fit.nobs
    rows = source.outcomes()
    counts = rows.frequencies()
    if not rows.weighted and n <= MOST_ROWS:
        share = np.full(n, 1 / n)
        return np.arange(rows.n).repeat(counts.astype(np.intp)), share, np.ones(n, bool), share
    if isinstance(scale, Scale):
        basis = scale.whiten
        if scale.p > MOST_DISTANCES:
            basis = basis @ general_position(scale.p, MOST_DISTANCES)
    shift = (scale.mean @ basis)[:, None]

    def distances(block: Batch) -> list[Vector]:
        z = basis.T @ block.x.T - shift
        return [np.einsum("ij,ij->j", z, z)]

    order = np.argsort(np.concatenate(source.reduce(distances)))
    counts, weights = counts[order], (rows.case_weights() / counts)[order] / rows.n
    ends = counts.cumsum()  # from here on, an observation is known by its rank in distance
    if rows.weighted:
        # Keeping rows in proportion to their weight gives a plain sample of the weighted law.
        heavy = np.quantile(weights, 0.9, weights=counts, method="inverted_cdf")
        chance = np.minimum(min(MOST_ROWS, 1 / heavy) * weights, 1)
        total = np.append(0, np.cumsum(counts * chance))
        steps = np.interp(np.arange(0.5, total[-1]), total, np.append(0, ends)).astype(np.int64)
    else:
        steps, chance = spaced(n, MOST_ROWS), np.full(rows.n, MOST_ROWS / n)
    first_far = max(n - MOST_OUTLIERS, 0)
    ranks = np.union1d(steps, np.arange(first_far, n))
    places = ends.searchsorted(ranks, "right")
    back = order[places].argsort(kind="stable")
    ranks, places = ranks[back], places[back]
    own = weights[places]
    mass = np.where(ranks >= first_far, own, own / chance[places])
    return order[places], mass / mass.sum(), np.isin(ranks, steps), own


def _within_groups(x: Matrix, mass: Vector, group: Codes | None) -> Matrix:
    """Give each column mean 0 and variance 1 in each group, in place."""
    for members in [slice(None)] if group is None else [group == g for g in np.unique(group)]:
        share = mass[members] / mass[members].sum()
        part = x[members] - share @ x[members]
        x[members] = part / np.sqrt(np.maximum(share @ part**2, 1e-300))
    return x
