"""One representation for every kind of variable: float64 values, with NaN for missing."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial
from math import isfinite
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdrformula.core.blocks import sum_in_threads, tiles
from sdrformula.core.types import Codes, Matrix
from sdrformula.errors import DataError

Kind = Literal["number", "logical", "text", "factor", "ordered"]
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_PUNCTUATION = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_RANKS = str.maketrans({mark: chr(rank) for rank, mark in enumerate(_PUNCTUATION)})


class Column(NamedTuple):
    """A scalar, vector or matrix as R sees it.

    Text and factors hold positions in `levels`; logicals hold 0 and 1. A matrix may have `names`.
    Dates are numbers of days since 1970 that are written as dates when they become labels.
    """

    values: Matrix
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    names: tuple[str, ...] | None = None
    dates: bool = False

    @property
    def labelled(self) -> bool:
        return self.kind not in ("number", "logical")

    def take(self, rows: Codes | slice | None) -> "Column":
        return self if rows is None else self._replace(values=self.values[rows])

    def lookup(self, per_level: Iterable[Any], absent: Any = np.nan) -> NDArray[Any]:
        """Give each row the entry for its level."""
        table = np.array([*per_level, absent], dtype=object if absent is None else np.float64)
        codes = np.where(np.isnan(self.values), -1, self.values).astype(np.intp)
        return np.asarray(table[codes], table.dtype)

    def recode(self, levels: Sequence[str], kind: Kind) -> "Column":
        """The same labels as positions in other `levels`; labels not among them go missing."""
        if tuple(levels) == self.levels:
            return Column(self.values, kind, self.levels)
        position = {level: i for i, level in enumerate(levels)}
        codes = self.lookup(position.get(level, np.nan) for level in self.levels)
        return Column(codes, kind, tuple(levels))

    def observed(self) -> tuple[str, ...]:
        """The levels that occur."""
        codes = self.values[~np.isnan(self.values)].astype(np.intp)
        return tuple(self.levels[i] for i in np.flatnonzero(np.bincount(codes)).tolist())

    def as_factor(self) -> "Column":
        """Any vector with levels, named and ordered as by R's ``factor``."""
        if self.labelled:
            return self
        if self.kind == "logical":
            return Column(self.values, "factor", ("FALSE", "TRUE"))
        codes, distinct = pd.factorize(self.values.ravel(), sort=True)
        labels = list(map(_date_text if self.dates else number_text, distinct))
        found = Column(_codes(codes).reshape(self.values.shape), "factor", tuple(labels))
        return found.recode(list(dict.fromkeys(labels)), "factor")

    def to_pandas(self) -> Any:
        """The values of a vector in the nearest dtype of pandas."""
        if self.dates:
            return pd.to_datetime(np.rint(self.values * 86400), unit="s").array
        if self.kind == "number":
            return self.values.copy()
        if self.kind == "logical":
            gaps = np.isnan(self.values)
            truth = self.values == 1
            return pd.arrays.BooleanArray(truth, gaps) if gaps.any() else truth
        labels = self.lookup(self.levels, None)
        if self.kind == "text":
            return labels
        return pd.Categorical(labels, list(self.levels), ordered=self.kind == "ordered")


def number_text(value: float) -> str:
    """A number as R writes it: 15 significant digits, in the shorter notation."""
    if not isfinite(value):
        return "NaN" if value != value else "Inf" if value > 0 else "-Inf"
    rounded = float(f"{value:.15g}") + 0.0
    fixed = np.format_float_positional(rounded, trim="-")
    scientific = np.format_float_scientific(rounded, trim="-")
    return fixed if len(fixed) <= len(scientific) else scientific


def _date_text(days: float) -> str:
    moment = np.datetime64(round(days * 86400), "s")
    return str(moment).replace("T", " ").removesuffix(" 00:00:00")


def collation(label: str) -> tuple[str, str, str]:
    """Sort key of R in an English locale: letters first, then accents, then lower before upper."""
    accented = unicodedata.normalize("NFD", label.casefold())
    letters = "".join(c for c in accented if not unicodedata.combining(c))
    return letters.translate(_RANKS), accented, label.swapcase()


def odd_text(column: Column) -> str:
    """The level that best shows why a column is not numeric."""
    numbers = pd.to_numeric(pd.Series(column.levels, dtype=object), errors="coerce")
    return column.levels[numbers.isna().argmax()] if column.levels else ""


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


def join(parts: Sequence[Column]) -> Column:
    """Columns end to end. Factors keep their level order only if all parts agree on it."""
    # A part with nothing but missing values has no kind of its own.
    typed = parts
    if len({part.kind for part in parts}) > 1:
        typed = [p for p in parts if p.labelled or not np.isnan(p.values).all()] or parts
    first = typed[0]
    if any(part.labelled for part in typed) and any(p[1:3] != first[1:3] for p in typed):
        parts = [part.as_factor() for part in parts]
        levels = _sorted(level for part in parts for level in part.levels)
        parts = [part.recode(levels, "text") for part in parts]
        first = parts[0]
    elif any(part.kind == "number" for part in typed):
        first = first._replace(kind="number")
    return first._replace(values=np.concatenate([np.atleast_1d(part.values) for part in parts]))


def library(value: object) -> str:
    """The package that defines the type of `value`, found without importing it."""
    return type(value).__module__.partition(".")[0]


def as_column(raw: Any, name: str) -> Column:
    """Read a scalar, list, array or series. The result may share memory with `raw`."""
    if type(raw) is not np.ndarray:
        if isinstance(raw, Column):
            return raw
        raw = _unwrap(raw, name)
    dtype = raw.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = tuple(map(_label, dtype.categories))
        codes = _codes(pd.Categorical(raw).codes)
        return Column(codes, "ordered" if dtype.ordered else "factor", levels)
    if raw.ndim > 2:
        raise DataError(f"{name!r} has {raw.ndim} dimensions; give a vector or a matrix.")
    if dtype.kind in "fiub":
        if not isinstance(raw, np.ndarray):
            raw = raw.to_numpy(np.float64, na_value=np.nan)
        return Column(np.asarray(raw, np.float64), "logical" if dtype.kind == "b" else "number")
    flat = pd.Series(raw.ravel() if isinstance(raw, np.ndarray) else raw)
    column = _from_objects(flat, name)
    return column._replace(values=column.values.reshape(raw.shape))


def _unwrap(raw: Any, name: str) -> Any:
    """A NumPy array, or a pandas series of one of its own dtypes."""
    if isinstance(raw, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        if isinstance(raw.dtype, np.dtype):
            return raw.to_numpy()
        if not str(raw.dtype).startswith("dictionary"):
            return pd.Series(raw)
        raw = pd.Series(raw).array.__arrow_array__()
    if library(raw) == "pyarrow":
        if str(raw.type) in ("double", "float"):
            return raw.to_numpy(zero_copy_only=False)
        return _unwrap(raw.to_pandas(), name)
    if library(raw) == "polars" and hasattr(raw, "dtype"):
        if str(raw.dtype).startswith("Enum"):
            return pd.Series(pd.Categorical(raw.to_numpy(), raw.dtype.categories.to_list()))
        return raw.to_numpy()
    if isinstance(raw, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(raw), np.array(None), raw.data)
    if library(raw) == "scipy":
        raise DataError(f"{name!r} is a sparse matrix; pass {name}.toarray().")
    return np.asarray(raw, dtype=None if hasattr(raw, "__array__") else object)


def _from_objects(series: "pd.Series[Any]", name: str) -> Column:
    if series.dtype == object:
        series = series.where(series.notna(), None)
    found = pd.api.types.infer_dtype(series, skipna=True)
    if found in _NUMBERS or found == "boolean":
        values = series.astype(object).to_numpy(na_value=np.nan).astype(np.float64)
        return Column(values, "logical" if found == "boolean" else "number")
    if found.startswith(("date", "timedelta")):
        if found.startswith("date"):
            series = pd.to_datetime(series, utc=True).dt.tz_localize(None) - pd.Timestamp(
                0
            ).as_unit("s")
        days = pd.to_timedelta(series).dt.total_seconds() / 86400
        return Column(np.asarray(days.to_numpy(na_value=np.nan), np.float64), dates=found[0] == "d")
    odd = [] if found == "string" else [v for v in series.dropna() if not _is_label(v)]
    if odd:
        raise DataError(
            f"{name!r} holds values of type {type(odd[0]).__name__}. "
            "Convert it to real numbers, booleans, text or dates."
        )
    codes, distinct = pd.factorize(series)
    labels = tuple(distinct.tolist() if found == "string" else map(_label, distinct.tolist()))
    return Column(_codes(codes), "text", labels).recode(_sorted(labels), "text")


def _sorted(labels: Iterable[str]) -> list[str]:
    distinct = dict.fromkeys(labels)
    # Beyond this many, they are identifiers about to be refused, and collating would be slow.
    return sorted(distinct, key=collation if len(distinct) <= 50_000 else None)


def _is_label(value: object) -> bool:
    return isinstance(value, str | bytes | int | float | np.integer | np.floating | np.bool)


def _label(value: object) -> str:
    if isinstance(value, bool | np.bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return number_text(value) if isinstance(value, float) else str(value)


def _codes(codes: Codes) -> Matrix:
    return np.where(codes < 0, np.nan, codes)
