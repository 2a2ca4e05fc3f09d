"""Give arrays column names, so that they take the same road as a frame."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from sdrformula.data.columns import as_column
from sdrformula.data.formula.memory import Memory
from sdrformula.data.formula.syntax import Call, Name, Node
from sdrformula.data.table import Table, as_table, check_unique, is_frame, snapshot
from sdrformula.errors import DataError


@lru_cache(maxsize=64)
def default_names(prefix: str, count: int) -> tuple[str, ...]:
    if (prefix, count) == ("y", 1):
        return ("y",)
    return tuple(f"{prefix}{j + 1}" for j in range(count))


def _has_names(data: Any) -> bool:
    if isinstance(data, pd.DataFrame):
        return not (isinstance(data.columns, pd.RangeIndex) and 0 in data.columns[:1])
    is_records = isinstance(data, np.ndarray) and data.dtype.names is not None
    return is_records or is_frame(data) or isinstance(data, Mapping)


def _shape(data: Any, what: str) -> tuple[int, ...]:
    if not hasattr(data, "__len__") or isinstance(data, str | set):
        raise DataError(f"{what} must be an array, a list or a frame, not {type(data).__name__}.")
    shape: tuple[int, ...] = data.shape if hasattr(data, "shape") else (len(data),)
    if len(shape) not in (1, 2):
        raise DataError(f"{what} must have one or two dimensions, not {len(shape)}.")
    return shape


def _with_names(data: Any, what: str, names: str | Sequence[str]) -> Table:
    """Unnamed columns as a table, under `names` or under that prefix and a number."""
    values = data if isinstance(data, pd.DataFrame) else snapshot(data)
    n, *width = _shape(values, what)
    count = width[0] if width else 1
    if isinstance(names, str):
        own = getattr(data, "name", None)
        names = (own,) if own and isinstance(own, str) else default_names(names, count)
    elif len(names) != count:
        raise DataError(f"{what} must have {len(names)} column(s), as in the fit, not {count}.")
    if isinstance(values, pd.DataFrame):
        return as_table(values.set_axis(list(names), axis=1))
    if not width:
        return Table({names[0]: values}, n, data.index if isinstance(data, pd.Series) else None)
    if type(values) is not np.ndarray:
        values = as_column(values, what).values
    if values.dtype.kind == "f":
        return Table({}, n, None, values, tuple(names))
    return Table(dict(zip(names, values.T, strict=True)), n)


def _named(data: Any, what: str, prefix: str) -> Table:
    table = as_table(data) if _has_names(data) else _with_names(data, what, prefix)
    check_unique(table.names)
    if not table.names:
        raise DataError(f"{what} has no columns.")
    return table


def join_arrays(endog: Any, exog: Any) -> tuple[Table, Node | None, tuple[str, ...]]:
    """One table of both, the response as an expression, and the names of the predictors."""
    if exog is None:
        raise DataError("exog is None. Pass the predictors, as in SDR(y, X).")
    if isinstance(endog, str):
        raise DataError(f"endog is the text {endog!r}. For a formula, use sdr(formula, data).")
    table = _named(exog, "exog", "x")
    if endog is None:
        return table, None, table.names
    given = _named(endog, "endog", "y")
    if given.n != table.n and None not in (given.n, table.n):
        raise DataError(f"endog has {given.n} rows, but exog has {table.n}.")
    responses: dict[str, Any] = {}
    for name in given.names:
        free = name
        while free in table or free in responses:
            free += "_"
        responses[free] = given.raw(name)
    nodes = tuple(map(Name, responses))
    response = nodes[0] if len(nodes) == 1 else Call("cbind", nodes)
    return table.plus(responses, given), response, table.names


def new_rows(data: Any, needed: Sequence[str], exog: Sequence[str], memory: Memory) -> Table:
    """New data as a table. Arrays are taken only where the order of columns is beyond doubt."""
    if isinstance(data, pd.Series) and all(name in data.index for name in needed):
        data = data.to_dict()
    if isinstance(data, Mapping) and all(np.ndim(data.get(name, 0)) == 0 for name in needed):
        data = {name: [value] for name, value in data.items() if np.ndim(value) == 0}  # one row

    if _has_names(data) or (isinstance(data, pd.DataFrame) and {*needed} <= {*map(str, data)}):
        return _by_name(as_table(data), needed, memory)
    if isinstance(data, list | tuple):
        data = snapshot(data)
    what, width = "The new data", _shape(data, "The new data")[1:]
    if exog and set(needed) <= set(exog):
        if not width and len(exog) > 1:
            data, width = np.asarray(data)[None], (len(data),)
        return _with_names(data, what, needed if width == (len(needed),) != (len(exog),) else exog)
    if len(needed) != 1:
        raise DataError(
            f"New rows are matched by name: pass a frame or a dict with {', '.join(needed[:8])}."
        )
    index = data.index if isinstance(data, pd.Series | pd.DataFrame) else None
    known = memory.inputs.get(needed[0])
    if not width and known and known.values.shape[1:] > (1,):
        data, index = np.asarray(data)[None], None
    values = np.asarray(data) if width else data
    return Table({needed[0]: snapshot(values)}, len(values), index)


def _by_name(table: Table, needed: Sequence[str], memory: Memory) -> Table:
    """A frame that was a matrix term may come as its own columns."""
    for name in needed:
        known = memory.inputs.get(name)
        if name not in table and known and known.names and all(k in table for k in known.names):
            table = table.plus({name: table.only(known.names)}, table)
    return table
