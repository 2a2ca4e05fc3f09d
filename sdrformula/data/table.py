"""Private snapshots of the user's frames, read through one interface."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdrformula.core.types import Codes, Matrix
from sdrformula.data.columns import Column, as_column, library
from sdrformula.errors import DataError

# From pandas 3, a shallow copy is a snapshot: whoever writes first makes the real copy.
_DEEP = int(pd.__version__.partition(".")[0]) < 3
# Up to this many cells, converting a whole frame is quicker than picking out its columns.
_SMALL = 50_000


class Table:
    """Named columns that nobody else will change.

    Attributes
    ----------
    names : tuple of str
    numeric : set of str
        The columns known to be vectors of numbers without reading them.
    n : int or None
        The number of rows; None for a dict whose entries differ in length.
    """

    _owner: "Table"

    def __init__(
        self,
        columns: Mapping[str, Any],
        n: int | None = None,
        index: "pd.Index[Any] | None" = None,
        block: NDArray[Any] | None = None,
        block_names: tuple[str, ...] = (),
    ) -> None:
        self._columns, self._block, self._slots = columns, block, _positions(block_names)
        self.names = (*(name for name in block_names if name not in columns), *columns)
        numeric = (k for k, v in columns.items() if _is_numeric(v) and len(v) == n)
        self.numeric = frozenset((*self._slots, *numeric))
        self.n, self.index = n, index

    def __contains__(self, name: str) -> bool:
        return name in self._slots or name in self._columns

    def raw(self, name: str) -> Any:
        """A column as it is stored."""
        if self._block is not None and name in self._slots:
            return self._block[:, self._slots[name]]
        return self._columns[name]

    def view(self, names: Sequence[str]) -> NDArray[Any] | None:
        """These numeric columns as a matrix, if they lie side by side in memory."""
        run = _run(self._slots, names)
        return None if self._block is None or run is None else self._block[:, run]

    def copy_into(self, out: Matrix, names: Sequence[str], rows: Codes | None) -> None:
        """Fill `out` with `rows` of these numeric columns, making no large temporary."""
        if (block := self.view(names)) is not None:
            step = max(_SMALL // len(names), 256)  # so that changing order stays in the cache
            for start in range(0, len(out), step):
                span = slice(start, start + step)
                out[span] = block[span if rows is None else rows[span]]
            return
        for j, name in enumerate(names):
            raw = self.raw(name)
            values = raw if type(raw) is np.ndarray else as_column(raw, name).values
            out[:, j] = values if rows is None else values[rows]

    def only(self, names: Iterable[str]) -> "Table":
        return Table({name: self.raw(name) for name in names if name in self}, self.n, self.index)

    def plus(self, columns: Mapping[str, Any], owner: "Table") -> "Table":
        """The same table with more columns, taken from `owner`."""
        table = copy(self)
        table._columns = ChainMap(dict(columns), self._columns)  # type: ignore[arg-type]
        table.names = (*self.names, *columns)
        table.index = owner.index if self.index is None else self.index
        table._owner = owner  # pandas copies on write only while the snapshot is alive
        return table

    def as_matrix(self, name: str) -> Column:
        """The whole table, which the formula calls `name`, as one numeric matrix."""
        block = self.view(self.names)
        if block is None:
            columns = [as_column(self.raw(column), column) for column in self.names]
            for label, column in zip(self.names, columns, strict=True):
                if column.labelled:
                    raise DataError(
                        f"Column {label!r} of {name!r} is not numeric, so {name!r} cannot be a "
                        f"matrix term. Pass data={name} and use '.' for its columns."
                    )
            block = np.array([column.values for column in columns]).T
        return Column(np.asarray(block, np.float64), names=self.names)


class _FrameColumns(Mapping[str, Any]):
    """Columns of a pandas frame, taken out only when asked for, as that is slow."""

    def __init__(self, frame: pd.DataFrame, names: tuple[str, ...]) -> None:
        self.frame, self.positions = frame, _positions(names)

    def __getitem__(self, name: str) -> Any:
        position = self.positions[name]
        if position < 0:
            raise _repeated(name)
        series = self.frame[self._labels[position]]
        return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array

    @cached_property
    def _labels(self) -> list[Any]:
        return self.frame.columns.tolist()

    def __contains__(self, name: object) -> bool:
        return name in self.positions

    def __iter__(self) -> Any:
        return iter(self.positions)

    def __len__(self) -> int:
        return len(self.positions)


class _FrameTable(Table):
    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame = frame.copy(deep=_DEEP)
        self.names = names = tuple(map(str, frame.columns.tolist()))
        self._columns = _FrameColumns(frame, names)
        self._positions = self._columns.positions
        self.index = frame.index
        self.n = len(self.index)
        dtypes = frame.dtypes.tolist()
        self.numeric = frozenset(k for k, t in zip(names, dtypes, strict=True) if t.kind in "fiu")
        self._block, self._slots = None, {}
        plain = len(self.numeric) == len(names) and all(isinstance(t, np.dtype) for t in dtypes)
        if plain and self.n * len(names) <= _SMALL:
            self._block, self._slots = frame.to_numpy(), self._positions

    def view(self, names: Sequence[str]) -> NDArray[Any] | None:
        run = _run(self._positions, names)
        if self._block is not None or run is None:
            return super().view(names)
        first_row = self._frame.iloc[:1, run]
        if not np.may_share_memory(first_row.to_numpy(), first_row.to_numpy()):
            return None  # pandas would have to copy them
        block = self._frame.iloc[:, run].to_numpy()
        return block if block.dtype.kind in "fiu" else None


def is_frame(data: object) -> bool:
    """Whether `data` is a pandas, Polars or Arrow table held in memory."""
    return isinstance(data, pd.DataFrame) or (
        library(data) in ("polars", "pyarrow")
        and type(data).__name__ in ("DataFrame", "Table", "RecordBatch")
    )


def as_table(data: Any) -> Table:
    """Take a snapshot of a frame, a dict, a record array or None."""
    if isinstance(data, pd.DataFrame):
        if data.columns.nlevels > 1:
            raise DataError("The frame has several levels of column labels; flatten them to one.")
        return _FrameTable(data)
    if data is None:
        return Table({})
    if is_frame(data):
        if library(data) == "polars":
            return Table({column.name: column for column in data.get_columns()}, len(data))
        check_unique(data.column_names)
        return Table(dict(zip(data.column_names, data.columns, strict=True)), len(data))
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        return _from_mapping(data)
    hint = {
        "ndarray": "For arrays use SDR(y, X), or the formula 'y ~ X' without data.",
        "LazyFrame": "Call .collect() on it first.",
        "str": "Read the file first, for example with pandas.read_csv.",
    }.get(type(data).__name__, "For large data, pass a Dask frame or a pyarrow dataset.")
    raise DataError(
        f"data must be a pandas, Polars or Arrow frame or a dict, not {type(data).__name__}. {hint}"
    )


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    check_unique(list(map(str, data)))
    given = {str(name): value for name, value in data.items()}
    doubles = {
        name: v
        for name, v in given.items()
        if type(v) is np.ndarray and v.ndim == 1 and v.dtype == float
    }
    columns = {name: v if name in doubles else snapshot(v) for name, v in given.items()}
    lengths = {len(v) for v in columns.values() if getattr(v, "shape", ())}
    if len(lengths) != 1 or not doubles:
        columns |= {name: v.copy() for name, v in doubles.items()}
        return Table(columns, lengths.pop() if len(lengths) == 1 else None)
    # Copied side by side, they can serve as x without being copied again.
    return Table(
        columns | dict.fromkeys(doubles),
        lengths.pop(),
        None,
        np.array([*doubles.values()]).T,
        (*doubles,),
    )


def snapshot(value: Any) -> Any:
    """A version of the user's variable that their later edits do not reach."""
    if isinstance(value, np.ndarray):
        # Widening now lets the design matrix be this very copy.
        widen = value.ndim == 2 and value.dtype.kind in "fiu"
        return value.astype(np.float64 if widen else value.dtype, order="K")
    if isinstance(value, pd.Series):
        return value.copy(deep=_DEEP)
    if is_frame(value) or isinstance(value, Mapping):
        return as_table(value)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        with suppress(ValueError):  # ragged; the column's reader will say so
            if (array := np.array(value)).dtype.kind in "fiub":
                return array
        return np.array(value, dtype=object)
    if library(value) == "dask":
        raise DataError("Dask collections are read only as data=; name their columns in the call.")
    if library(value) == "polars":
        return value.clone()
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return value.copy()
    immutable = isinstance(value, pd.Index) or library(value) == "pyarrow"
    return np.asarray(value).copy() if hasattr(value, "__array__") and not immutable else value


def check_unique(names: Sequence[str]) -> None:
    for name, position in _positions(tuple(names)).items():
        if position < 0:
            raise _repeated(name)


def _repeated(name: str) -> DataError:
    return DataError(f"More than one column is called {name!r}. Rename or drop the extra ones.")


@lru_cache(maxsize=64)
def _positions(names: tuple[str, ...]) -> dict[str, int]:
    """Where each name is; -1 for a name that is repeated."""
    counts = Counter(names)
    return {name: i if counts[name] == 1 else -1 for i, name in enumerate(names)}


def _run(positions: Mapping[str, int], names: Sequence[str]) -> slice | None:
    found = [positions.get(name, -1) for name in names]
    if not found or found[0] < 0 or found != list(range(found[0], found[0] + len(found))):
        return None
    return slice(found[0], found[-1] + 1)


def _is_numeric(raw: Any) -> bool:
    if library(raw) == "polars":
        return bool(raw.dtype.is_integer() or raw.dtype.is_float())
    if library(raw) == "pyarrow":
        return str(raw.type).startswith(("double", "float", "int8", "int16", "int32", "int64"))
    return getattr(raw, "ndim", 0) == 1 and raw.dtype.kind in "fiu"
