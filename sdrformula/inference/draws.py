"""The bootstrap's draws: of rows, of the observations that rows stand for, or of clusters."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from sdrformula.engine.cells import cell_members
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Codes, Matrix
from sdrformula.errors import DataError
from sdrformula.inference.resample import Draw, group_members


def with_replacement(rows: Batch, *stages: np.random.Generator) -> Draw:
    """Draws observations, or whole clusters, with replacement: as weights on the rows there are.

    With a second generator, each copy is a resample of the resample that the first one draws.
    """
    by_counts = rows.counts is not None and rows.cluster is None
    multiples = (_multinomial if by_counts else _picks)(rows, stages)

    def draw(b: int) -> Batch:
        times = multiples(b)
        weights = times if rows.weights is None else times * rows.weights
        return rows.replace(
            x=np.broadcast_to(rows.x, (b, *rows.x.shape)),
            weights=weights / weights.mean(axis=1, keepdims=True),
            counts=None if rows.counts is None else np.rint(times * rows.counts),
        )

    return draw


def _multinomial(rows: Batch, stages: Sequence[np.random.Generator]) -> Callable[[int], Matrix]:
    """For b resamples of the observations in each group, each row's count over its own."""
    counts, members = rows.frequencies(), group_members(rows)

    def multiples(b: int) -> Matrix:
        drawn = np.tile(counts, (b, 1))
        for rng, resample, own in product(stages, drawn, members):
            total = resample[own].sum()
            resample[own] = rng.multinomial(round(total), resample[own] / total)
        return drawn / counts

    return multiples


def _picks(rows: Batch, stages: Sequence[np.random.Generator]) -> Callable[[int], Matrix]:
    """For b resamples of the rows or clusters, how often each row is drawn."""
    unit, strata = sampling_units(rows)
    order, sizes = np.concatenate(strata), np.array([len(members) for members in strata])
    size, start, m = sizes.repeat(sizes), (sizes.cumsum() - sizes).repeat(sizes), len(order)

    def multiples(b: int) -> Matrix:
        picks = order + m * np.arange(b)[:, None]
        for rng in stages:
            # One run of uniform numbers, so that no copy depends on the height of its stack.
            chosen = start + (rng.random((b, m)) * size).astype(np.intp)
            picks = np.take_along_axis(picks, chosen, axis=1)
        return np.bincount(picks.ravel(), minlength=b * m).reshape(b, m)[:, unit].astype(float)

    return multiples


def sampling_units(rows: Batch) -> tuple[Codes | slice, list[Codes]]:
    """The unit that each row is drawn with, and the units of each stratum.

    The strata are the groups, unless some cluster lies in several.
    """
    if rows.cluster is None:
        return slice(None), group_members(rows)
    _, first, unit = np.unique(rows.cluster, return_index=True, return_inverse=True)
    if rows.group is None or (rows.group != rows.group[first][unit]).any():
        return unit, [np.arange(len(first))]
    strata = cell_members(rows.group[first])
    if min(map(len, strata)) < 2:
        raise DataError(
            "A group lies within one cluster, so resampling cannot show how it varies. Use finer "
            "clusters, or leave out group=."
        )
    return unit, strata
