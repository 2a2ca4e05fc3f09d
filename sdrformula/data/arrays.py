"""Give arrays column names, so that they take the same road as a frame."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from sdrformula.data.columns import as_column
from sdrformula.data.formula.evaluate import Memory
from sdrformula.data.formula.syntax import Call, Name, Node
from sdrformula.data.table import Table, as_table, check_unique, is_frame, snapshot
from sdrformula.errors import DataError


@lru_cache(maxsize=64)
def default_names(prefix: str, count: int) -> tuple[str, ...]:
    return (
        ("y",) if (prefix, count) == ("y", 1) else tuple(f"{prefix}{j + 1}" for j in range(count))
    )


def _has_names(data: Any) -> bool:
    if isinstance(data, pd.DataFrame):
        return (
            not data.columns.equals(pd.RangeIndex(data.shape[1]))
            if isinstance(data.columns, pd.RangeIndex)
            else True
        )
    return (
        is_frame(data)
        or isinstance(data, dict)
        or bool(getattr(getattr(data, "dtype", None), "names", None))
    )


def name_columns(data: Any, what: str, names: str | Sequence[str]) -> Table:
    """`data` as a table. Columns without names take `names`, or that prefix and a number."""
    if _has_names(data):
        table = as_table(data)
        check_unique(table.names)
        return table
    index = data.index if isinstance(data, pd.Series | pd.DataFrame) else None
    values = data if isinstance(data, pd.DataFrame) else snapshot(data)
    if not hasattr(values, "shape") and not hasattr(values, "__len__") or isinstance(values, str):
        raise DataError(f"{what} must be an array, a list or a frame, not {type(data).__name__}.")
    shape = values.shape if hasattr(values, "shape") else (len(values),)
    if len(shape) not in (1, 2):
        raise DataError(f"{what} must have one or two dimensions, not {len(shape)}.")
    count = shape[1] if len(shape) == 2 else 1
    if isinstance(names, str):
        own = getattr(data, "name", None)
        names = (own,) if own and isinstance(own, str) else default_names(names, count)
    elif len(names) != count:
        raise DataError(f"{what} must have {len(names)} column(s), as in the fit, not {count}.")
    if isinstance(values, pd.DataFrame):
        return as_table(values.set_axis(list(names), axis=1))
    if len(shape) == 1:
        return Table({names[0]: values}, shape[0], index)
    if type(values) is not np.ndarray:
        values = as_column(values, what).values
    if values.dtype.kind == "f":
        return Table({}, shape[0], None, values, tuple(names))
    return Table(dict(zip(names, values.T, strict=True)), shape[0])


def join_arrays(endog: Any, exog: Any) -> tuple[Table, Node | None, tuple[str, ...]]:
    """One table of both, the response as an expression, and the names of the predictors."""
    if exog is None:
        raise DataError("exog is None. Pass the predictors, as in SDR(y, X).")
    table = name_columns(exog, "exog", "x")
    predictors = table.names
    if endog is None:
        return table, None, predictors
    given = name_columns(endog, "endog", "y")
    if given.n != table.n and None not in (given.n, table.n):
        raise DataError(f"endog has {given.n} rows, but exog has {table.n}.")
    responses = {}
    for name in given.names:
        free = name
        while free in table or free in responses:
            free += "_"
        responses[free] = given.raw(name)
    table = table.plus(responses, given)
    nodes = tuple(map(Name, responses))
    return table, nodes[0] if len(nodes) == 1 else Call("cbind", nodes), predictors


def new_rows(data: Any, needed: Sequence[str], exog: Sequence[str], memory: Memory) -> Table:
    """New data as a table. Arrays are taken only where the order of columns is beyond doubt."""
    if isinstance(data, pd.Series) and all(name in data.index for name in needed):
        data = data.to_dict()
    if isinstance(data, dict) and all(np.ndim(data.get(name)) == 0 for name in needed):
        data = {name: [value] for name, value in data.items() if np.ndim(value) == 0}
    if _has_names(data) or (isinstance(data, pd.DataFrame) and set(needed) <= set(map(str, data))):
        table = as_table(data)
        for name in needed:  # a frame that was a matrix term may come as its columns
            frame = memory.variables.get(name)
            if (
                isinstance(frame, Table)
                and name not in table
                and all(k in table for k in frame.names)
            ):
                table = table.plus({name: table.only(frame.names)}, table)
        return table
    if exog and set(needed) <= set(exog):
        if np.ndim(data) == 1 and len(exog) > 1:
            data = [list(data)]
        return name_columns(
            data,
            "The new data",
            needed if np.shape(data)[1:] == (len(needed),) != (len(exog),) else exog,
        )
    if len(needed) != 1:
        raise DataError(
            f"New rows are matched by name: pass a frame or a dict with {', '.join(needed[:8])}."
        )
    known = memory.variables.get(needed[0])
    if isinstance(known, Table):
        return Table(
            {needed[0]: (table := name_columns(data, "The new data", known.names))},
            table.n,
            table.index,
        )
    index = data.index if isinstance(data, pd.Series | pd.DataFrame) else None
    values = snapshot(data.to_numpy() if isinstance(data, pd.DataFrame) else data)
    if np.ndim(known) == 2 and np.ndim(values) == 1 and known.shape[1] > 1:  # type: ignore[union-attr]
        values, index = np.asarray(values)[None], None
    return Table({needed[0]: values}, len(values) if np.ndim(values) else None, index)
