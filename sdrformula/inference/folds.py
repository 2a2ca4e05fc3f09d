"""Leave rows out: folds that are balanced on the response, and fits to the other rows."""

from collections.abc import Iterator

import numpy as np

from sdrformula.engine.fit import Fit, fit_method
from sdrformula.engine.source import Batch, MemorySource
from sdrformula.engine.subsample import by_response, identical_rows, repeated_share
from sdrformula.engine.types import Codes, Matrix, Seed
from sdrformula.errors import DataError, check_count, generator


def units(rows: Batch) -> Codes | None:
    """What is left out whole: a cluster, or a row with its copies; None for one observation.

    The rows of a table's cell are no copies. Left out together, they would tell the fit that the
    cell has only its other outcomes.
    """
    if rows.cluster is not None:
        return np.unique(rows.cluster, return_inverse=True)[1]
    return identical_rows(rows) if repeated_share(rows) else None


def fold_counts(rows: Batch, folds: int, rng: Seed, fewer: bool = False) -> Matrix:
    """(folds, n): how many of each row's observations lie in each fold.

    The units are dealt in order of response, and each run of `folds` gives one to each. `fewer`
    allows fewer folds.
    """
    unit, counts, rank = units(rows), rows.frequencies(), np.empty(rows.n)
    count = rows.nobs if unit is None else int(unit.max()) + 1
    if fewer:
        folds = min(folds, count)
    elif rows.cluster is not None and isinstance(folds, int) and folds > count:
        raise DataError(f"{count} clusters cannot fill {folds} folds. Ask for fewer with folds=.")
    check_count("folds", folds, 2 - fewer, count)
    rank[by_response(rows)] = np.arange(rows.n)
    if unit is None:
        sizes, order = counts.astype(np.int64), np.argsort(rank)
    else:
        order = np.argsort(np.bincount(unit, rank) / np.bincount(unit), kind="stable")
        sizes = np.ones(count, np.int64)
    # The fold of each turn. It repeats, so a table's turns need not all be listed.
    turns = np.tile(np.arange(folds), (2 * -(-len(sizes) // (2 * folds)), 1))
    if rng is None:
        turns[1::2] = turns[1::2, ::-1]  # back and forth, so that no fold always gets the lowest
    else:
        turns = generator(rng).permuted(turns, axis=1)
    rounds, rest = np.divmod(np.append(0, sizes[order].cumsum()), turns.size)
    dealt = np.empty((folds, len(sizes)))
    for k, own in enumerate(dealt):
        own[order] = np.diff(rounds * len(turns) + np.append(0, np.cumsum(turns == k))[rest])
    return dealt if unit is None else dealt[:, unit] * counts


def splits(
    rows: Batch, folds: int, rng: Seed, fewer: bool = False
) -> Iterator[tuple[Batch, Batch]]:
    """For each fold, the rows outside it and those in it."""
    for counts in fold_counts(rows, folds, rng, fewer):
        yield _part(rows, rows.frequencies() - counts), _part(rows, counts)


def _part(rows: Batch, counts: np.ndarray) -> Batch:
    if rows.counts is not None:
        rows = rows.replace(weights=rows.case_weights() * counts / rows.counts, counts=counts)
    return rows.take(counts > 0)


def refit(fit: Fit, rows: Batch, numdir: int) -> Fit:
    """The same method on other rows."""
    return fit_method(fit.method, MemorySource(rows, fit.source.schema), numdir)


def leading(fit: Fit, d: int) -> Matrix:
    """The first d directions, or all that there are: a fold can lose a rare level's column."""
    estimate = fit.estimate
    if d == 0:
        return np.zeros((len(estimate.scale.mean), 0))
    return estimate.basis(min(d, estimate.most_directions))
