"""Make sure that partitions, when read again, hold the rows that they held at first."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from sdrformula.engine.source import Batch
from sdrformula.engine.types import Codes, Vector
from sdrformula.errors import DataError

ROUNDING = 1e-10  # of a sum over rows, taken in another order or on another machine


def changed(what: str = "other rows, or another order,") -> DataError:
    return DataError(
        f"The data gave {what} when read again. If files changed, fit again; "
        "if a Dask frame is shuffled or sampled, call .persist() on it or write it out."
    )


class Reordered(DataError):
    """A partition may have its rows in another order than at first, as after a shuffle in Dask."""


class Checksum(NamedTuple):
    """The size of a partition, and a checksum of its outcomes in order."""

    n: int = 0
    crc: int = 0


def _outcomes(batch: Batch) -> list[Any]:
    fields = (values for name, values in vars(batch).items() if name != "x" and values is not None)
    return [column for values in fields for column in np.atleast_2d(values.T)]


def checksum(batch: Batch) -> Checksum:
    crc = 0
    for values in _outcomes(batch):
        crc = crc32(np.ascontiguousarray(values).data, crc)
    return Checksum(batch.n, crc)


def outcome_ranks(own: Batch, current: Batch) -> Codes:
    """The rank of each row by its `own` outcomes, with which `as_at_first` can undo a shuffle.

    Rows with equal outcomes cannot be told apart, so their `current` ones must be equal too.
    """
    order = np.lexsort(_outcomes(own))
    tied = np.all([np.diff(values[order]) == 0 for values in _outcomes(own)], axis=0)
    if any(np.diff(values[order])[tied].any() for values in _outcomes(current)):
        raise changed()
    return np.argsort(order)


def as_at_first(batch: Batch, first: Checksum, ranks: Codes | None) -> Batch:
    """The rows of a partition, in the order that they had when it got the checksum `first`."""
    if checksum(batch) == first:
        return batch
    if ranks is None:
        raise Reordered
    batch = batch.take(np.lexsort(_outcomes(batch))[ranks])
    if checksum(batch) != first:
        raise changed()
    return batch


class CrossProducts(NamedTuple):
    """Σx², Σxy and Σy² for each predictor, which change if it does, but not with the row order."""

    xx: Vector
    xy: Vector
    yy: float

    @classmethod
    def of(cls, batch: Batch) -> "CrossProducts":
        y = batch.y[:, 0] if batch.y.size else np.ones(batch.n)
        with np.errstate(all="ignore"):
            return cls(np.vecdot(batch.x.T, batch.x.T), y @ batch.x, float(y @ y))


class FirstPass:
    """Holds the `CrossProducts` of the first pass, to compare later ones with."""

    def __init__(self, first: CrossProducts | None = None) -> None:
        self.first = first

    def check(self, found: CrossProducts, columns: Sequence[str]) -> None:
        xx, xy, yy = self.first = self.first or found
        with np.errstate(all="ignore"):
            differs = np.abs(found.xx - xx) > ROUNDING * xx
            differs |= np.abs(found.xy - xy) > ROUNDING * np.sqrt(xx) * np.sqrt(yy)
        if differs.any():
            raise changed(f"other values of {columns[int(differs.argmax())]}")

    def keep(self, columns: list[int]) -> "FirstPass":
        first = self.first
        return FirstPass(first and CrossProducts(first.xx[columns], first.xy[columns], first.yy))
