"""One representation for every kind of variable, and its values as R labels and orders them."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache, partial
from math import isfinite
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdrformula.engine.threads import sum_in_threads, tiles
from sdrformula.engine.types import Codes, Matrix
from sdrformula.errors import DataError

_PUNCTUATION = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_RANKS = str.maketrans({mark: chr(rank) for rank, mark in enumerate(_PUNCTUATION)})


def number_text(value: float) -> str:
    """A number as R writes it: 15 significant digits, in the shorter notation."""
    if not isfinite(value):
        return "NaN" if value != value else "Inf" if value > 0 else "-Inf"
    rounded = float(f"{value:.15g}") + 0.0
    fixed = np.format_float_positional(rounded, trim="-")
    scientific = np.format_float_scientific(rounded, trim="-")
    return fixed if len(fixed) <= len(scientific) else scientific


def code_text(value: float, known: Container[str] = (), integer: bool = False) -> str:
    """A number as a level: as R writes a double or an `integer`, unless the other is `known`."""
    text = number_text(value)
    if not value.is_integer() or abs(value) >= 2**64:
        return text
    check_code(value)
    full = f"{value + 0.0:.0f}"
    in_full = full in known or float(text) != value or (integer and text not in known)
    return full if in_full else text


def check_code(value: float) -> None:
    """Refuse a label that may have been rounded on becoming a double."""
    if 2**53 <= abs(value) < 2**64 and float(number_text(value)) != value:
        raise DataError(
            f"Codes as long as {value:.0f} lose their last digits as numbers, and would be "
            "confused. Convert the column to text."
        )


def label_of(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, datetime | np.datetime64):
        moment = pd.Timestamp(value)
        text = str(moment.tz_localize(None)).removesuffix(" 00:00:00")
        return f"{text} {moment:%z}" if moment.fold else text  # the hour that comes twice
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.timedelta64):
        return str(pd.Timedelta(value))
    # A float32 is shown with the digits that it has: 0.1, not 0.100000001490116.
    return number_text(float(str(value))) if isinstance(value, float | np.floating) else str(value)


def level_values(levels: Sequence[str]) -> NDArray[Any]:
    """The levels as an array: of booleans for R's FALSE and TRUE, otherwise of text."""
    labels = np.array(levels, dtype=object)
    return labels == "TRUE" if set(levels) <= {"FALSE", "TRUE"} else labels


def sorted_levels(labels: Iterable[str]) -> list[str]:
    """The distinct labels in the order of R in an English locale, which is Unicode's."""
    distinct = sorted(set(labels))
    if len(distinct) > 50_000:  # identifiers about to be refused; collating would be slow
        return distinct
    if all(map(str.isascii, distinct)):  # the same order, without reading Unicode's table
        return sorted(distinct, key=lambda s: (s.lower().translate(_RANKS), s.swapcase()))
    return sorted(distinct, key=_collation())


@cache
def _collation() -> Callable[[str], Any]:
    from pyuca import Collator

    return lru_cache(maxsize=4096)(Collator().sort_key)


ColumnKind = Literal["number", "logical", "text", "factor", "ordered"]


class Column(NamedTuple):
    """A scalar, vector or matrix as R sees it.

    Text and factors hold positions in `levels`; logicals hold 0 and 1. A matrix may have `names`.
    Dates are numbers of days since 1970 that are written as dates when they become labels.
    `dtype` is the user's type, where that says more: integers, float32, a zone, categories.
    """

    values: Matrix
    kind: ColumnKind = "number"
    levels: tuple[str, ...] = ()
    names: tuple[str, ...] | None = None
    dates: bool = False
    dtype: Any = None

    @property
    def labelled(self) -> bool:
        return self.kind not in ("number", "logical")

    @property
    def zone(self) -> Any:
        return getattr(self.dtype, "tz", None)

    @property
    def durations(self) -> bool:
        return self.dtype is not None and self.dtype.kind == "m"

    @property
    def narrow(self) -> bool:
        """Whether the user holds the values in floats of under 64 bits."""
        return self.dtype is not None and self.dtype.kind == "f" and self.dtype.itemsize < 8

    def like(self, other: "Column") -> bool:
        """Whether the user's library has one type for both."""
        same = (self.kind, self.dates, str(self.dtype)) == (
            other.kind,
            other.dates,
            str(other.dtype),
        )
        return same and (self.kind == "text" or self.levels == other.levels)

    def rounded(self, values: Matrix) -> Matrix:
        """`values` at this column's precision, which is how NumPy compares it with a number."""
        return values.astype(self.dtype).astype(np.float64) if self.narrow else values

    def moments(self) -> pd.DatetimeIndex:
        """Dates and times, to the microsecond and in their zone."""
        moments = pd.DatetimeIndex(np.rint(self.values.ravel() * 86400e6).astype("M8[us]"))
        return moments.tz_localize("UTC").tz_convert(self.zone) if self.zone else moments

    def codes(self) -> Codes:
        """Positions in `levels` as integers, with −1 for missing."""
        return np.fmax(self.values, -1).astype(np.intp)

    def without_rows(self) -> "Column":
        return Column(np.empty((0, *self.values.shape[1:])), *self[1:])

    def take(self, rows: Codes | slice | None) -> "Column":
        return self if rows is None else self._replace(values=self.values[rows])

    def lookup(self, per_level: Iterable[Any], absent: Any = np.nan) -> NDArray[Any]:
        """Give each row the entry for its level."""
        table = np.array([*per_level, absent], dtype=object if absent is None else np.float64)
        return np.asarray(table[self.codes()], table.dtype)

    def recode(self, levels: Sequence[str], kind: ColumnKind) -> "Column":
        """The same labels as positions in other `levels`; labels not among them go missing."""
        if tuple(levels) == self.levels:
            return Column(self.values, kind, self.levels)
        return from_codes(self.codes(), self.levels, kind, levels)

    def observed(self) -> tuple[str, ...]:
        """The levels that occur."""
        occurs = np.zeros(len(self.levels) + 1, bool)
        occurs[self.codes()] = True
        return tuple(self.levels[i] for i in occurs[:-1].nonzero()[0].tolist())

    def unknown(self, known: Iterable[str]) -> str | None:
        """A level that occurs but is not among those `known`, if there is one."""
        suspects = set(self.levels).difference(known)
        return min(suspects.intersection(self.observed()), default=None) if suspects else None

    def odd_level(self) -> str:
        """The level that best shows why the column is not numeric."""
        numbers = pd.to_numeric(pd.Series(self.levels, dtype=object), errors="coerce")
        return self.levels[numbers.isna().argmax()] if self.levels else ""

    def as_factor(self, like: Sequence[str] = ()) -> "Column":
        """Any vector with levels, named and ordered as by R's ``factor``.

        A value that is among the levels `like` in Python's spelling, as 100000 or True, takes that.
        """
        if self.labelled:
            return self
        if self.kind == "logical":
            spelt = bool(like) and set(like) <= {"False", "True"}
            return Column(self.values, "factor", ("False", "True") if spelt else ("FALSE", "TRUE"))
        codes, distinct = pd.factorize(self.values.ravel(), sort=True)
        if self.dates:
            labels = list(map(label_of, self._replace(values=distinct).moments()))
        else:
            if self.narrow:
                distinct = distinct.astype(self.dtype).astype(str).astype(np.float64)
            known, integer = set(like), self.dtype is not None and self.dtype.kind in "iu"
            labels = [code_text(value, known, integer) for value in distinct.tolist()]
        return from_codes(codes.reshape(self.values.shape), labels, "factor")


def from_codes(
    codes: Codes, labels: Sequence[str], kind: ColumnKind, levels: Sequence[str] | None = None
) -> Column:
    """A column of ``labels[codes]``, missing at −1. Its `levels` default to the distinct labels."""
    levels = tuple(dict.fromkeys(labels) if levels is None else levels)
    position = {level: i for i, level in enumerate(levels)}
    table = np.array([*(position.get(label, np.nan) for label in labels), np.nan])
    return Column(np.asarray(table.take(codes)), kind, levels)


def join(parts: Sequence[Column]) -> Column:
    """Columns end to end. Factors keep their level order only if all parts agree on it."""
    typed = parts
    if len({(part.kind, part.levels, part.dates) for part in parts}) > 1:
        # A part with nothing but missing values has no kind of its own.
        typed = [p for p in parts if p.levels or not np.isnan(p.values).all()] or parts
    first = typed[0]
    if any(part.labelled for part in typed) and len({(p.kind, p.levels) for p in typed}) > 1:
        parts = [part.as_factor() for part in parts]
        levels = sorted_levels(level for part in parts for level in part.levels)
        parts = [part.recode(levels, "text") for part in parts]
        first = parts[0]
    elif any(part.kind == "number" for part in typed):
        first = first._replace(kind="number")
    if len({str(part.dtype) for part in typed}) > 1:
        if any(part.zone for part in typed):
            raise DataError("Times in different zones cannot be joined. Convert them to one.")
        first = first._replace(dtype=None)
    return first._replace(values=np.concatenate([np.atleast_1d(part.values) for part in parts]))


def all_finite(values: Matrix) -> bool:
    """Whether every value is finite, in one pass and without a temporary when that is so."""
    if values.size < 8192:
        flat = values.ravel("K")
        total = float(np.vdot(flat, flat))
    else:
        add = partial(np.einsum, "ij->" if values.ndim == 2 else "i->")
        runs = tiles(len(values), max(2**21 * len(values) // values.size, 1))
        total = sum_in_threads(lambda rows: float(add(values[rows])), runs)
    return isfinite(total) or bool(np.isfinite(values).all())  # the sum alone may overflow


def join_each(parts: Sequence[Mapping[str, Column]]) -> dict[str, Column]:
    """`join` the columns that all the parts have."""
    shared = (name for name in parts[0] if all(name in part for part in parts))
    return {name: join([part[name] for part in parts]) for name in shared}
