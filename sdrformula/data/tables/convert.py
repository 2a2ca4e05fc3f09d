"""Read one variable as a `Column`, from NumPy, pandas, Arrow, Polars or Python, and back."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdrformula.data.tables.column import Column, ColumnKind, from_codes, label_of, sorted_levels
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError

DOUBLE, DURATION = np.dtype(np.float64), np.dtype("m8[us]")
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_LABELS = str | bytes | int | float | np.integer | np.floating | np.bool | pd.Interval
_R_INTEGER_NA = -(2**31)


def library(value: object) -> str:
    """The package that defines the type of `value`, found without importing it."""
    return type(value).__module__.partition(".")[0]


def stored(raw: Any) -> Any:
    """The array behind a pandas series or index; anything else as it is."""
    if not isinstance(raw, pd.Series | pd.Index):
        return raw
    return raw.values if isinstance(raw.dtype, np.dtype) else raw.array


def number_type(raw: Any) -> np.dtype[Any] | None:
    """NumPy's type for `raw`, if that is known to be a vector of numbers without reading it."""
    if (package := library(raw)) in ("polars", "pyarrow"):
        return _named_type(str(getattr(raw, "dtype" if package == "polars" else "type", "")))
    dtype = getattr(raw, "dtype", None)
    if dtype is None or getattr(raw, "ndim", 0) != 1 or dtype.kind not in "fiu":
        return None
    return dtype if isinstance(dtype, np.dtype) else np.dtype(getattr(dtype, "numpy_dtype", float))


@cache
def _named_type(name: str) -> np.dtype[Any] | None:
    """From the name that Polars or Arrow has for a type. NumPy has no 128-bit integers."""
    name = {"double": "float64", "float": "float32", "halffloat": "float16"}.get(name, name.lower())
    is_number = name.rstrip("0123456789") in ("float", "int", "uint")
    return np.dtype("float64" if name.endswith("128") else name) if is_number else None


def arrow_columns(table: Any) -> list[tuple[str, Any]]:
    """The columns of an Arrow table. Those that Polars wrote keep the meaning they have there."""
    import pyarrow as pa

    columns = []
    for field, column in zip(table.schema, table.columns, strict=True):
        marks = b" ".join(field.metadata or ()) if pa.types.is_dictionary(field.type) else b""
        if b"_PL_ENUM" in marks:
            column = column.cast(pa.dictionary(field.type.index_type, field.type.value_type))
        elif b"_PL_CATEGORICAL" in marks:
            column = column.cast(field.type.value_type)
        columns.append((field.name, column))
    return columns


def as_column(raw: Any, name: str) -> Column:
    """Read a scalar, list, array or series. The result may share memory with `raw`."""
    if type(raw := stored(raw)) is np.ndarray:
        return _from_numpy(raw, name)
    if isinstance(raw, Column):
        return raw
    match library(raw):
        case "pyarrow":
            return _from_arrow(raw, name)
        case "polars" if hasattr(raw, "dtype"):
            return _from_polars(raw, name)
        case "scipy":
            raise DataError(f"{name!r} is a sparse matrix; pass {name}.toarray().")
    if isinstance(raw, pd.api.extensions.ExtensionArray):
        return _from_pandas(raw, name)
    if isinstance(raw, np.ma.MaskedArray) and raw.dtype.kind in "fiubMm":
        column = _from_numpy(raw.filled(np.zeros(1, raw.dtype)[0]), name)
        return column._replace(values=np.where(np.ma.getmaskarray(raw), np.nan, column.values))
    if isinstance(raw, np.ma.MaskedArray):
        return _from_numpy(np.where(np.ma.getmaskarray(raw), np.array(None), raw.data), name)
    return _from_numpy(np.asarray(raw, dtype=None if hasattr(raw, "__array__") else object), name)


def check_integers(values: NDArray[Any], name: str, dtype: Any = None) -> None:
    """Refuse R's missing integer among `values` of this `dtype` (by default their own)."""
    if (values.dtype if dtype is None else dtype) == np.int32 and _R_INTEGER_NA in values:
        raise DataError(
            f"{name!r} holds {_R_INTEGER_NA}, which is how R's integer NA can arrive in Python. "
            f"Make it missing, as with df.replace({_R_INTEGER_NA}, np.nan)."
        )


def _numbers(values: NDArray[Any], dtype: Any, name: str) -> Column:
    check_integers(values, name, dtype)
    return Column(np.asarray(values, np.float64), dtype=None if dtype == np.float64 else dtype)


def _from_numpy(raw: NDArray[Any], name: str) -> Column:
    if raw.ndim > 2:
        raise DataError(f"{name!r} has {raw.ndim} dimensions; give a vector or a matrix.")
    if raw.dtype == DOUBLE:
        return Column(np.asarray(raw))
    if raw.dtype.kind in "fiu":
        return _numbers(raw, raw.dtype, name)
    if raw.dtype.kind == "b":
        return Column(raw.astype(np.float64), "logical")
    column = _from_objects(
        pd.Series(raw.ravel(), dtype=object if raw.dtype == object else None), name
    )
    return column._replace(values=column.values.reshape(raw.shape))


def _from_pandas(raw: Any, name: str) -> Column:
    dtype = raw.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        labels = list(map(label_of, stored(dtype.categories)))
        column = from_codes(raw.codes, labels, "ordered" if dtype.ordered else "factor")
        return column._replace(dtype=dtype if len(column.levels) == len(labels) else None)
    if isinstance(dtype, pd.StringDtype):
        return _text(raw)
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(raw.__arrow_array__(), name)
    if dtype.kind in "fiub":
        values = pd.Series(raw, copy=False).to_numpy(np.float64, na_value=np.nan)
        is_number = dtype.kind != "b"
        return _numbers(values, number_type(raw), name) if is_number else Column(values, "logical")
    return _from_objects(pd.Series(raw), name)


def _from_arrow(raw: Any, name: str) -> Column:
    if (dtype := number_type(raw)) is not None:
        return _numbers(raw.to_numpy(zero_copy_only=False), dtype, name)
    import pyarrow as pa

    if pa.types.is_decimal(raw.type):
        # Through text, as a direct cast often misses the nearest double.
        return _from_arrow(raw.cast("string").cast("float64"), name)
    if pa.types.is_boolean(raw.type):
        return Column(raw.cast("float64").to_numpy(zero_copy_only=False), "logical")
    if pa.types.is_dictionary(raw.type):
        # pandas cannot have a missing value among its categories.
        chunks = getattr(raw, "chunks", [raw])
        raw = pa.chunked_array(list(map(_without_null_level, chunks)), raw.type)
    return as_column(raw.to_pandas(date_as_object=False), name)


def _without_null_level(array: Any) -> Any:
    import pyarrow as pa

    missing = array.dictionary.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    if not missing.any():
        return array
    moved = pa.array((~missing).cumsum() - 1, mask=missing).cast(array.type.index_type)
    levels = array.dictionary.filter(~missing)
    return pa.DictionaryArray.from_arrays(
        moved.take(array.indices), levels, ordered=array.type.ordered
    )


def _from_polars(raw: Any, name: str) -> Column:
    if (dtype := number_type(raw)) is not None:
        return _numbers((raw if raw.dtype.is_float() else raw.cast(float)).to_numpy(), dtype, name)
    import polars as pl

    if raw.dtype.is_decimal():
        raw = raw.cast(pl.String).cast(pl.Float64)
    if raw.dtype == pl.Boolean:
        return Column(raw.cast(pl.Float64).to_numpy(), "logical")
    kind: ColumnKind = "factor"
    if raw.dtype in (pl.String, pl.Categorical):
        levels = sorted_levels(raw.unique().drop_nulls().to_list())
        raw, kind = raw.cast(pl.String).cast(pl.Enum(levels)), "text"
    if raw.dtype == pl.Enum:
        codes, levels = raw.to_physical().cast(pl.Float64), raw.dtype.categories.to_list()
        categories = pd.CategoricalDtype(levels) if kind == "factor" else None
        return Column(codes.to_numpy(), kind, tuple(levels), dtype=categories)
    if zone := getattr(raw.dtype, "time_zone", None):
        return as_column(pd.to_datetime(raw.to_numpy(), utc=True).tz_convert(zone), name)
    return _from_numpy(raw.to_numpy(), name)


def _from_objects(series: "pd.Series[Any]", name: str) -> Column:
    """Python objects, NumPy's text, and dates."""
    if pd.api.types.infer_dtype(series, skipna=True) == "string":
        return _text(series)
    if series.dtype == object:
        series = series.where(series.notna(), None)
    found = pd.api.types.infer_dtype(series, skipna=True)
    if found in _NUMBERS or found == "boolean":
        values = series.astype(object).to_numpy(na_value=np.nan).astype(np.float64)
        if found == "boolean":
            return Column(values, "logical")
        return Column(values, dtype=np.dtype(np.int64) if found == "integer" else None)
    if found.startswith("date"):
        dtype = series.infer_objects().dtype
        if dtype == np.dtype(object) and any(getattr(v, "tzinfo", None) for v in series):
            raise DataError(
                f"{name!r} holds times in several zones. Put them in one, as with "
                "pandas.to_datetime(utc=True)."
            )
        moments = pd.to_datetime(series, utc=True).dt.tz_localize(None)
        days = _days(moments - pd.Timestamp(0).as_unit("s"))
        return Column(days, dates=True, dtype=dtype if hasattr(dtype, "tz") else None)
    if found.startswith("timedelta"):
        return Column(_days(series), dtype=DURATION)
    for value in series.dropna():
        if not isinstance(value, _LABELS):
            raise DataError(
                f"{name!r} holds values of type {type(value).__name__}. "
                "Convert it to real numbers, booleans, text or dates."
            )
    return _text(series)


def _days(durations: "pd.Series[Any]") -> Matrix:
    return pd.to_timedelta(durations).dt.total_seconds().to_numpy(np.float64) / 86400


def _text(values: Any) -> Column:
    codes, distinct = values.factorize()
    labels = list(map(label_of, distinct.tolist()))
    return from_codes(codes, labels, "text", sorted_levels(labels))


def to_pandas(column: Column) -> Any:
    """The inverse of `as_column` for a vector: a new array, in the user's type where that fits."""
    values, dtype = column.values, column.dtype
    if column.dates:
        return column.moments().array
    if column.kind == "logical":
        gaps = np.isnan(values)
        return pd.arrays.BooleanArray(values == 1, gaps) if gaps.any() else values == 1
    if column.kind == "text":
        return column.lookup(column.levels, None)
    if column.labelled:
        dtype = dtype or pd.CategoricalDtype(list(column.levels), column.kind == "ordered")
        return pd.Categorical.from_codes(column.codes(), dtype=dtype)
    if column.durations:
        return pd.to_timedelta(np.rint(values * 86400e6), unit="us").array
    with np.errstate(invalid="ignore"):
        typed = values.astype(dtype or np.float64)
    return typed if column.narrow or np.array_equal(typed, values) else values.copy()
