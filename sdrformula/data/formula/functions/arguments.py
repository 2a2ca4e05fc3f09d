"""Hand the arguments of a call to R's functions, and to the caller's Python ones."""

import inspect
from functools import cache, partial
from keyword import iskeyword
from typing import Any

import numpy as np
import pandas as pd

from sdrformula.data.formula.functions.values import Function, numbers, scalar
from sdrformula.data.tables.column import Column


def to_python(column: Column | None) -> Any:
    """A scalar, or a series or matrix that the function is free to overwrite."""
    if column is None:
        return None
    if column.values.ndim == 0:
        value = scalar(column)
        if column.kind == "logical" and value == value:
            return bool(value)
        return int(value) if isinstance(value, float) and value.is_integer() else value
    return numbers(column).copy() if column.values.ndim == 2 else pd.Series(_to_pandas(column))


def _to_pandas(column: Column) -> Any:
    values = column.values
    if column.dates:
        return pd.to_datetime(np.rint(values * 86400), unit="s").array
    if column.kind == "number":
        return values.copy()
    if column.kind == "logical":
        gaps = np.isnan(values)
        return pd.arrays.BooleanArray(values == 1, gaps) if gaps.any() else values == 1
    labels = column.lookup(column.levels, None)
    if column.kind == "text":
        return labels
    return pd.Categorical(labels, list(column.levels), ordered=column.kind == "ordered")


@cache
def _parameters(f: Function) -> tuple[inspect.Parameter, ...]:
    return tuple(inspect.signature(f).parameters.values())


@cache
def _required(f: Function) -> int:
    return sum(p.kind == p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in _parameters(f))


def match_arguments(
    f: Function, args: list[Any], keywords: tuple[str, ...]
) -> tuple[list[Any], dict[str, Any]]:
    """Match arguments as R does: names first, shortened or not, then the rest in order."""
    parameters = _parameters(f)
    if isinstance(f, partial) or (not any(keywords) and 0 < len(args) == _required(f)):
        return args, {}
    valid = [p.name for p in parameters if p.kind != p.VAR_POSITIONAL and p.name != "state"]
    named, unnamed = {}, []
    for arg, key in zip(args, keywords if any(keywords) else [""] * len(args), strict=True):
        if not key:
            unnamed.append(arg)
            continue
        spelt = key.replace(".", "_") + "_" * iskeyword(key)
        found = [spelt] if spelt in valid else [name for name in valid if name.startswith(spelt)]
        if len(found) != 1:
            raise TypeError(f"the argument {key!r} is not supported")
        named[found[0]] = arg
    positional = []
    for p in parameters:
        if p.kind != p.POSITIONAL_OR_KEYWORD:
            break
        if p.name not in named and not unnamed and p.default is p.empty:
            raise TypeError(f"the argument {p.name!r} is missing")
        positional.append(
            named.pop(p.name) if p.name in named else unnamed.pop(0) if unnamed else p.default
        )
    if unnamed and not any(p.kind == p.VAR_POSITIONAL for p in parameters):
        raise TypeError("it has more arguments than are supported")
    return positional + unnamed, named
