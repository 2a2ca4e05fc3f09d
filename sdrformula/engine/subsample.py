"""Bounded samples of rows, taken at even steps through an order that the rows themselves fix.

So nothing is random, and neither the order in which the rows came nor their units matter.
"""

from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from sdrformula.engine.source import Batch, Schema, Source
from sdrformula.engine.spectrum import general_position, pseudo_inverse_root
from sdrformula.engine.types import Codes, Vector

FEW_DISTINCT = 20  # so few different rows are the cells of a table, however their values look
COINCIDENCE = 0.05  # a row that is less likely than this to have a twin by chance was copied


def spaced(n: int, most: int) -> Codes:
    """At most `most` positions below n, at even steps."""
    count = min(n, most)
    return (2 * np.arange(count) + 1) * n // (2 * count)


def systematic(chance: Vector) -> Codes:
    """Positions at even steps through the running total of each one's `chance`, at most 1."""
    return np.flatnonzero(np.diff(np.floor(0.5 + np.cumsum(chance)), prepend=0))


def sort_by(keys: Iterable[Vector | Codes]) -> tuple[Codes, Codes]:
    """The order of the rows by one key after another, and their ranks 0, 1, … in that order.

    Rows that agree on every key share a rank. A key is read only if some rows are still tied.
    """
    keys = iter(keys)
    order = np.argsort(key := next(keys))
    tied = key[order[1:]] == key[order[:-1]]  # with the row before
    while tied.any() and (later := next(keys, None)) is not None:
        unsettled = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
        rows, run = order[unsettled], np.append(0, np.cumsum(~tied))[unsettled]
        order[unsettled] = rows[np.lexsort((later[rows], run))]
        tied &= later[order[1:]] == later[order[:-1]]
    return order, np.append(0, np.cumsum(~tied))


def places(rows: Batch, weights: Vector) -> Iterator[Vector]:
    """Keys that tell rows with a whitened x apart, and that no rotation of x changes.

    The first is the distance from the centre. Designed experiments put many rows at one distance,
    so the others are projections on directions that the rows themselves define.
    """
    z, share = rows.x, weights / weights.sum()
    radius = np.vecdot(z, z)
    yield radius.round(6)
    for y in rows.y.T:
        y = np.unique(y, return_inverse=True)[1]
        y = y / max(y.max(), 1)
        yield np.abs(fitted := z @ (z.T @ (share * y))).round(6)
        yield (fitted * (y - share @ y)).round(6)
    yield (z @ (z.T @ (share * radius))).round(6)
    others: list[Any] = [*rows.y.T, rows.event, rows.group, weights]
    yield from (key for key in others if key is not None)
    yield from () if rows.covariates is None else rows.covariates.T
    yield z @ general_position(z.shape[1], 1)[:, 0]


def outwards(rows: Batch, weights: Vector) -> Codes:
    """The order of rows with a whitened x, from the centre outwards."""
    return sort_by(places(rows, weights))[0]


def by_response(rows: Batch) -> Codes:
    """The order of the rows by group and response, and then `outwards`."""

    def keys() -> Iterator[Any]:
        yield from (rows.group, rows.event, *rows.y.T)
        weights = rows.case_weights() / rows.case_weights().sum()
        x = (rows.x - weights @ rows.x) / np.where((width := np.ptp(rows.x, axis=0)) > 0, width, 1)
        whiten = pseudo_inverse_root(x.T * weights @ x, 1e-13) if x.size else np.eye(0)
        yield from places(rows.with_x(x @ whiten), weights)

    return sort_by(key for key in keys() if key is not None)[0]


def identical_rows(rows: Batch) -> Codes:
    """Codes 0, 1, … that rows share if they agree in x, y and all else but weight and count."""
    key = np.zeros(rows.n, dtype=np.uint64)
    for name, values in vars(rows).items():
        if values is not None and name not in ("weights", "counts", "labels"):
            for column in np.atleast_2d(values.T):  # adding 0.0 makes doubles, and no −0
                key = pd.util.hash_array(key + (column + 0.0).view(np.uint64))
    return pd.factorize(key)[0]


def repeated_share(rows: Batch) -> float:
    """The share of the observations that repeat another; 0 where that may be chance."""
    first = np.unique(identical_rows(rows), return_index=True)[1]
    if not FEW_DISTINCT <= len(first) < rows.nobs:
        return 0.0
    x, y = rows.x[first].T, rows.y[first].T
    # Two rows are seen to share x, or would if its columns were independent.
    same_x = max(_tied(x), prod(_tied([column]) for column in x))
    return 0.0 if len(first) * same_x * _tied(y) > COINCIDENCE else 1 - len(first) / rows.nobs


def _tied(keys: Iterable[Vector | Codes]) -> float:
    """The chance that two rows agree on every key."""
    sizes = np.bincount(sort_by(keys)[1])
    return float(sizes @ (sizes - 1) / (sizes.sum() * (sizes.sum() - 1)))


def thin(rows: Batch, schema: Schema, most: int, tails: bool = False) -> Batch:
    """The rows that `draw` picks, if there are more than `most`, weighted to stand for them all."""
    if rows.n <= most:
        return rows
    drawn, chance = draw(rows, schema, most, tails)
    return rows.take(drawn).replace(weights=rows.case_weights()[drawn] / chance)


def draw(rows: Batch, schema: Schema, most: int, tails: bool = False) -> tuple[Codes, Vector]:
    """About `most` positions at even steps through the responses, and the chance of each.

    Rare classes or events, and small groups, are kept whole. Rows are drawn by their weight.
    `tails` also favours numeric responses far from their mean, which say most about that mean.
    """
    cell = np.zeros(rows.n, dtype=np.intp) if rows.group is None else rows.group.astype(np.intp)
    if schema.responses and (levels := schema.responses[0].levels):
        cell = cell * len(levels) + rows.y[:, 0].astype(np.intp)
    if rows.event is not None:
        cell, tails = 2 * cell + rows.event, False
    weights = rows.case_weights()
    totals = np.bincount(cell, weights)
    quota = most * np.maximum(totals / totals.sum(), 0.25 / np.count_nonzero(totals))
    size = weights.copy()
    for y, response in zip(rows.y.T, schema.responses, strict=True) if tails else ():
        if response.levels is None:
            distance = np.abs(y - np.bincount(cell, weights * y)[cell] / totals[cell])
            size += weights * distance / (np.average(distance, weights=weights) or 1)
    chance = np.minimum(size * quota[cell] / np.bincount(cell, size)[cell], 1)
    order = by_response(rows)
    drawn = order[systematic(chance[order])]
    return drawn, chance[drawn]


def subsample(source: Source, most: int, size: Callable[[Batch], Vector]) -> tuple[Batch, Vector]:
    """At most `most` rows, drawn in proportion to their `size`, and how many each stands for.

    This is for the variance and skewness of a null law: sums over pairs and triples of rows, which
    are needed to a few per cent, and which a few large rows can dominate.
    """
    n = source.n
    if n <= most:
        return source.take(np.arange(n)), np.ones(n)
    sizes = np.concatenate(source.reduce(lambda block: [size(block)]))
    order = np.argsort(sizes)
    sizes = sizes[order] + sizes.mean() / 2  # no row is left without a fair chance
    running = np.cumsum(sizes)
    # The largest rows are certain to be drawn; the others share what is left of the sample.
    left = np.arange(1, most + 1)
    draws = int(left[sizes[-most:] * left <= running[-most:]].max())
    uncertain = n - most + draws
    step = running[uncertain - 1] / draws
    drawn = running.searchsorted((np.arange(draws) + 0.5) * step)
    positions = order[np.concatenate([drawn, np.arange(uncertain, n)])]
    counts = np.concatenate([step / sizes[drawn], np.ones(n - uncertain)])
    ascending = np.argsort(positions)
    return source.take(positions[ascending]), counts[ascending]
