"""Rows that stand for several observations, for the few steps that must see them one by one."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from sdrformula.engine.source import Batch
from sdrformula.engine.types import Codes, Vector
from sdrformula.errors import TooLargeError

MOST_REPEATED = 10**6  # observations that are ever written out as rows
# Identical rows are left out together, lest one be predicted from its copy. But a table's cell has
# all the rows with that x and y, and the rest then point the wrong way: so only up to this many.
MOST_COPIES = 10


class Runs(Sequence[float]):
    """Each of the `values`, as often as its count, without the memory that this would take."""

    def __init__(self, values: Vector, counts: Vector) -> None:
        self._values, self._ends = values.data, counts.astype(np.int64).cumsum().data

    def __len__(self) -> int:
        return int(self._ends[-1])

    def __getitem__(self, rank: Any) -> Any:
        return self._values[bisect_right(self._ends, rank)]


def in_order(values: Vector, counts: Vector | None) -> Sequence[float]:
    """The observations' values, sorted."""
    if counts is None:
        return np.sort(values).data  # indexes as plain floats
    order = values.argsort()
    return Runs(values[order], counts[order])


def cell_counts(codes: Codes, counts: Vector | None, cells: int = 0) -> Codes:
    """The observations in each cell."""
    return np.bincount(codes, counts, cells).astype(np.intp)


def parent_rows(rows: Batch, purpose: str, remedy: str) -> Codes:
    """The row of each observation; or an error that they are too many for this `purpose`."""
    if rows.nobs > max(MOST_REPEATED, rows.n):
        raise TooLargeError(
            f"{purpose} needs a row for each of the {rows.nobs:,} observations in freq_weights=, "
            f"and the limit is {MOST_REPEATED:,}. {remedy}"
        )
    return np.arange(rows.n).repeat(rows.frequencies().astype(np.intp))


def repeated(rows: Batch, parents: Codes) -> Batch:
    """A row for each observation, given its `parent_rows`. Weights have mean 1."""
    each = (rows.case_weights() / rows.frequencies())[parents]
    return rows.take(parents).replace(
        weights=each / each.mean() if rows.weighted else None, counts=None
    )


def in_proportion(counts: Vector | None) -> tuple[Codes | slice, Codes | slice]:
    """The rows as a function of a whole column should see them, and where each first occurs.

    It may take quantiles, so rows are repeated: past `MOST_REPEATED`, in proportion to the counts.
    """
    if counts is None:
        return slice(None), slice(None)
    copies = np.ceil(counts / max(1, counts.sum() / MOST_REPEATED)).astype(np.intp)
    return np.arange(len(counts)).repeat(copies), copies.cumsum() - copies
