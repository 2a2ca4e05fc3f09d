"""A design and what its formula remembers, as plain JSON values and back.

Reading them runs nothing. Expressions are text for our own parser, and the functions that they may
call are R's, NumPy's elementwise ones, and those that the reader passes under their exact names.
"""

import re
from collections.abc import Container, Mapping
from datetime import timedelta, timezone
from math import prod
from typing import Any, get_args
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype

from sdrformula.data.formula.functions import STATEFUL
from sdrformula.data.formula.memory import Memory
from sdrformula.data.formula.syntax import Call, Constant, Node, deparse, parse, rewrite, walk
from sdrformula.data.formula.terms import Formula
from sdrformula.data.rows.model_matrix import NUMBER, CodedVariable, Coding, Design
from sdrformula.data.tables.column import Column, ColumnKind, label_of
from sdrformula.engine.source import Response
from sdrformula.errors import FormulaError, UnsupportedError

_ELEMENTWISE = {f"np.{k}": f for k, f in vars(np).items() if isinstance(f, np.ufunc)}
_ELEMENTWISE |= {"np.clip": np.clip, "np.round": np.round}  # type: ignore[dict-item]
_LABEL_TYPE = re.compile(r"(u?int|float|U?Int|Float)\d+|bool|boolean|string|object")


def write(value: Any) -> Any:
    """Any value that a formula remembers. Each that JSON lacks is a dict with one key, its type."""
    match value:
        case int() if abs(value) > 2**53:  # many JSON tools would round it
            return {"integer": str(value)}
        case None | bool() | int() | str():
            return value
        case float() if np.isfinite(value) and not isinstance(value, np.floating):
            return value
        case float() | np.floating() | np.ndarray():
            numbers = np.asarray(value, np.float64)
            items = [v if np.isfinite(v) else str(v) for v in numbers.ravel().tolist()]
            return {"array": [list(numbers.shape), items]}
        case Column():
            keys = ("values", "kind", "levels", "names", "dates", "dtype")
            return {"column": {key: write(getattr(value, key)) for key in keys}}
        case tuple() | list():
            return list(map(write, value))
        case dict():
            return {"dict": {key: write(item) for key, item in value.items()}}
        case np.dtype():
            return {"dtype": str(value)}
        case pd.DatetimeTZDtype():
            return {"zone": _zone(value.tz)}
        case pd.CategoricalDtype():
            return {"categories": [write(value.categories), bool(value.ordered)]}
        case pd.CategoricalIndex():
            return {"categorical": [value.codes.tolist(), write(value.dtype)]}
        case pd.DatetimeIndex():
            zone = value.tz and _zone(value.tz)
            return {"times": [_write_ticks(value, "M8"), zone]}
        case pd.TimedeltaIndex():
            return {"durations": _write_ticks(value, "m8")}
        case pd.IntervalIndex():
            return {"intervals": [write(value.left), write(value.right), value.closed]}
        case pd.Index():
            items = [v if isinstance(v, int | float) else label_of(v) for v in value.tolist()]
            dtype = str(value.dtype)
            return {"index": [write(items), dtype if _LABEL_TYPE.fullmatch(dtype) else None]}
    raise TypeError(f"{type(value).__name__} has no plain form")


def read(plain: Any) -> Any:
    """The inverse of `write`, with tuples for lists."""
    match plain:
        case list():
            return tuple(map(read, plain))
        case {"integer": str(digits)}:
            return int(digits)
        case {"array": [shape, items]}:
            return np.array(list(map(_read_number, items))).reshape(shape)
        case {"column": fields}:
            return _read_column(fields)
        case {"dict": items}:
            return {key: read(item) for key, item in items.items()}
        case {"dtype": str(name)} if np.dtype(name).kind in "biufMm":
            return np.dtype(name)
        case {"zone": zone}:
            return pd.DatetimeTZDtype("us", _read_zone(zone))
        case {"categories": [categories, ordered]}:
            return pd.CategoricalDtype(read(categories), ordered)
        case {"categorical": [codes, dtype]}:
            return pd.Index(pd.Categorical.from_codes(codes, dtype=read(dtype)))
        case {"times": [ticks, zone]}:
            times = pd.DatetimeIndex(_read_ticks(ticks, "M8"))
            return times if zone is None else times.tz_localize("UTC").tz_convert(_read_zone(zone))
        case {"durations": ticks}:
            return pd.TimedeltaIndex(_read_ticks(ticks, "m8"))
        case {"intervals": [left, right, closed]}:
            return pd.IntervalIndex.from_arrays(read(left), read(right), closed)
        case {"index": [items, dtype]} if dtype is None or _LABEL_TYPE.fullmatch(dtype):
            return pd.Index(list(read(items)), dtype)
        case dict():
            raise ValueError(f"{', '.join(plain)[:40]!r} is no known type")
    return plain


def texts(plain: Any) -> tuple[str, ...]:
    if not isinstance(plain, list) or not all(isinstance(item, str) for item in plain):
        raise TypeError("a list of text is expected")
    return tuple(plain)


def flag(plain: Any) -> bool:
    if not isinstance(plain, bool):
        raise TypeError("true or false is expected")
    return plain


def _read_number(plain: Any) -> float:
    if type(plain) not in (int, float) and plain not in ("nan", "inf", "-inf"):
        raise TypeError("a number is expected")
    return float(plain)


def _read_column(plain: Mapping[str, Any]) -> Column:
    values, kind, names = read(plain["values"]), plain["kind"], plain["names"]
    if not isinstance(values, np.ndarray | float) or kind not in get_args(ColumnKind):
        raise TypeError("a column is expected")
    names = None if names is None else texts(names)
    levels, dates = texts(plain["levels"]), flag(plain["dates"])
    if not isinstance(dtype := read(plain["dtype"]), np.dtype | ExtensionDtype | None):
        raise TypeError("a column's dtype is expected")
    return Column(np.asarray(values), kind, levels, names, dates, dtype)


def _write_ticks(times: pd.DatetimeIndex | pd.TimedeltaIndex, kind: str) -> Any:
    """Microseconds, unless they are too coarse."""
    unit = "us" if (times.as_unit("us") == times).all() else "ns"
    ticks = write(times.to_numpy(f"{kind}[{unit}]").astype(np.int64).tolist())
    return ticks if unit == "us" else {"nanoseconds": ticks}


def _read_ticks(plain: Any, kind: str) -> Any:
    unit, ticks = ("ns", plain["nanoseconds"]) if isinstance(plain, dict) else ("us", plain)
    return np.array(read(ticks), np.int64).astype(f"{kind}[{unit}]")


def _zone(zone: Any) -> str | float:
    """A zone's name, or else its fixed offset in seconds."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if (offset := zone.utcoffset(None)) is None:
        raise UnsupportedError(f"The time zone {zone} has no name. Use one such as 'Asia/Tokyo'.")
    return offset.total_seconds()


def _read_zone(zone: str | float) -> Any:
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))


def write_expression(node: Node) -> str:
    """Text that parses to `node` itself. R's own text keeps only 15 digits of a number."""

    def in_full(part: Node) -> Node:
        if isinstance(part, Constant) and isinstance(part.value, float):
            return part if float(part.text) == part.value else part._replace(text=repr(part.value))
        return part

    return deparse(rewrite(node, in_full))


def read_expression(text: str) -> Node:
    try:
        return parse(*texts([text]))
    except FormulaError as error:
        raise ValueError(str(error).rstrip(".")) from None


def write_design(design: Design) -> dict[str, Any]:
    codings = {part.label: part.coding for parts in design.parts for part in parts}
    variables = [
        {"label": label, "expression": write_expression(node)}
        | _write_coding(codings.get(label, NUMBER))
        for label, node in design.formula.variables.items()
    ]
    return {
        "variables": variables,
        "terms": [[[part.label, part.every_level] for part in parts] for parts in design.parts],
        "numeric": sorted(design.numeric),
        "backticks": design.backticks,
    }


def _write_coding(coding: Coding) -> dict[str, Any]:
    if coding.levels:
        return {"levels": list(coding.levels), "seen": list(coding.seen), "ordered": coding.ordered}
    return {} if coding == NUMBER else {"suffixes": list(coding.suffixes)}


def _read_coding(plain: Mapping[str, Any]) -> Coding:
    if "levels" in plain:
        return Coding(texts(plain["levels"]), texts(plain["seen"]), flag(plain["ordered"]))
    return Coding(suffixes=texts(plain.get("suffixes", [""])))


def read_design(plain: Mapping[str, Any], width: int) -> Design:
    """The design, which must have `width` columns."""
    labels = texts([own["label"] for own in plain["variables"]])
    codings = dict(zip(labels, map(_read_coding, plain["variables"]), strict=True))
    parts = tuple(
        tuple(CodedVariable(label, codings[label], flag(every)) for label, every in term)
        for term in plain["terms"]
    )
    if not all(parts) or sum(prod(len(part.names()) for part in term) for term in parts) != width:
        raise ValueError("the terms do not make the columns")
    variables = {own["label"]: read_expression(own["expression"]) for own in plain["variables"]}
    formula = Formula(None, variables, tuple(tuple(part.label for part in term) for term in parts))
    return Design(formula, parts, frozenset(texts(plain["numeric"])), flag(plain["backticks"]))


def write_response(response: Response, labels: "pd.Index[Any] | None") -> dict[str, Any]:
    named: dict[str, Any] = {"name": response.name, "kind": response.kind}
    if response.levels is None:
        return named | ({"durations": True} if response.durations else {})
    classes = {"levels": list(response.levels), "ordered": response.ordered}
    return named | classes | {"labels": write(labels)}


def read_response(plain: Mapping[str, Any]) -> tuple[Response, "pd.Index[Any] | None"]:
    """The response, and the user's own label for each class."""
    name, kind = texts([plain["name"], plain["kind"]])
    if kind in ("numeric", "censored"):
        durations = flag(plain.get("durations", False))
        return Response(name, censored=kind == "censored", durations=durations), None
    levels, labels = texts(plain["levels"]), read(plain["labels"])
    if kind != "classes" or not isinstance(labels, pd.Index) or len(labels) != len(levels):
        raise ValueError("a response does not have a label for each class")
    return Response(name, levels, flag(plain["ordered"])), labels


def write_memory(memory: Memory, shown: Container[str]) -> dict[str, Any]:
    """A text column may hold names or addresses, so only its values that are `shown` are kept."""
    inputs = {
        name: own._replace(levels=tuple(v for v in own.levels if own.kind != "text" or v in shown))
        for name, own in memory.inputs.items()
    }
    return {
        "functions": sorted(memory.functions),
        "constants": {write_expression(k): write(v) for k, v in memory.constants.items()},
        "states": {write_expression(k): write(v) for k, v in memory.states.items()},
        "inputs": {name: write(column) for name, column in inputs.items()},
    }


def read_memory(plain: Mapping[str, Any], nodes: list[Node], context: Mapping[str, Any]) -> Memory:
    """The memory with which to replay `nodes`. The user's functions come from `context`."""
    functions = {
        name: context.get(name, _ELEMENTWISE.get(name)) for name in texts(plain["functions"])
    }
    if absent := [name for name, f in functions.items() if not callable(f)]:
        pairs = ", ".join(f"{name!r}: ..." for name in absent)
        raise FormulaError(
            f"The formula calls {', '.join(absent)}, and functions are not saved. "
            f"Give it again: load(path, context={{{pairs}}})."
        )
    constants = {read_expression(text): read(value) for text, value in plain["constants"].items()}
    states = {read_expression(text): read(state) for text, state in plain["states"].items()}
    inputs = {name: read(column) for name, column in plain["inputs"].items()}
    if not all(isinstance(column, Column) for column in (*constants.values(), *inputs.values())):
        raise TypeError("a column is expected")
    if not all(isinstance(state, dict) for state in states.values()):
        raise TypeError("a state is expected")
    for node in walk(*nodes, closed=constants):
        name = node.function if isinstance(node, Call) and node not in constants else ""
        if name.rpartition("::")[2] in STATEFUL and name not in functions and node not in states:
            raise ValueError(f"what {deparse(node)} learnt is missing")
    return Memory({}, functions, constants, states, inputs)
