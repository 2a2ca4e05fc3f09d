"""Functions that make factors, and remember their levels."""

from itertools import product
from math import prod
from typing import Any

import numpy as np

from sdrformula.data.formula.functions.values import (
    FALSE,
    TRUE,
    FormulaFunction,
    State,
    number,
    numbers,
    scalar,
    undated,
    whole_number,
)
from sdrformula.data.tables.column import Column, ColumnKind


def _labels(x: Column) -> list[str]:
    x = x.as_factor()
    return [label for label in x.lookup(x.levels, None).ravel() if label is not None]


def _with_levels(state: State, x: Column, kind: ColumnKind, keep_unused: bool = False) -> Column:
    x = x.as_factor(state.get("levels", ()))
    if "levels" not in state:
        state["levels"] = x.levels if keep_unused else x.observed()
    elif (new := x.unknown(state["levels"])) is not None:
        raise ValueError(f"the level {new!r} was not in the data that were fitted")
    return x.recode(state["levels"], kind)


def factor(
    state: State,
    x: Column,
    levels: Column | None = None,
    labels: Column | None = None,
    *,
    ordered: Column | None = None,
) -> Column:
    kind: ColumnKind = (
        "ordered" if (scalar(ordered) if ordered else x.kind == "ordered") else "factor"
    )
    if levels:
        x = x.as_factor(_labels(levels)).recode(_labels(levels), kind)
    else:
        x = _with_levels(state, x, kind)
    if len(set(x.levels)) < len(x.levels):
        raise ValueError("a level is given twice")
    return _relabel(x, labels) if labels else x


def _relabel(x: Column, labels: Column) -> Column:
    names = _labels(labels)
    if len(names) == 1 < len(x.levels):
        names = [f"{names[0]}{i + 1}" for i in range(len(x.levels))]
    if len(names) != len(x.levels):
        raise ValueError(f"there are {len(names)} labels for {len(x.levels)} levels")
    return x._replace(levels=tuple(names)).recode(list(dict.fromkeys(names)), x.kind)


def as_factor(state: State, x: Column) -> Column:
    kind: ColumnKind = "ordered" if x.kind == "ordered" else "factor"
    return _with_levels(state, x, kind, keep_unused=x.kind in ("factor", "ordered"))


def ordered(
    state: State, x: Column, levels: Column | None = None, labels: Column | None = None
) -> Column:
    return factor(state, x, levels, labels, ordered=TRUE)


def relevel(state: State, x: Column, ref: Column) -> Column:
    if x.kind not in ("factor", "text"):
        raise TypeError("only an unordered factor has a reference level, as in factor(k)")
    x, first = as_factor(state, x), scalar(ref)
    if not ref.labelled and 1 <= first <= len(x.levels):
        first = x.levels[int(first) - 1]
    elif not ref.labelled:
        raise ValueError(f'a number is a position, from 1. For a level, write ref = "{first:g}"')
    if first not in x.levels:
        raise ValueError(f"{first!r} is not one of the levels {', '.join(map(repr, x.levels))}")
    return x.recode([first, *(level for level in x.levels if level != first)], "factor")


def interaction(
    state: State, *args: Column, drop: Column = FALSE, sep: Column | None = None
) -> Column:
    parts = [as_factor(state.setdefault(str(i), {}), arg) for i, arg in enumerate(args)]
    if (count := prod(len(part.levels) for part in parts)) > 1e6:
        raise ValueError(f"it would have {count:,} levels")
    codes: Any = 0.0
    for part in reversed(parts):
        codes = codes * len(part.levels) + part.values
    cells = product(*(part.levels for part in reversed(parts)))
    glue = scalar(sep) if sep else "."
    crossed = Column(codes, "factor", tuple(glue.join(reversed(cell)) for cell in cells))
    return _with_levels(state, crossed, "factor", keep_unused=not scalar(drop))


def cut(
    state: State,
    x: Column,
    breaks: Column,
    labels: Column | None = None,
    include_lowest: Column = FALSE,
    right: Column = TRUE,
    dig_lab: Column | None = None,
    ordered_result: Column = FALSE,
) -> Column:
    values, edges = x.rounded(numbers(undated(x))), np.sort(numbers(breaks).ravel())
    if len(edges) == 1:
        if "edges" not in state:
            low, high = np.nanmin(values), np.nanmax(values)
            state["edges"] = np.linspace(low, high, whole_number(breaks, "breaks", 2) + 1)
            state["edges"][[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
        edges = state["edges"]
    if not (np.diff(edges) > 0).all():
        raise ValueError("the breaks are not distinct")
    closed_right, count = bool(scalar(right)), len(edges) - 1
    codes = np.searchsorted(x.rounded(edges), values, "left" if closed_right else "right") - 1.0
    for digits in range(int(scalar(dig_lab)) if dig_lab else 3, 13):
        ends = [f"{edge + 0.0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    ends = [" Inf" if end == "Inf" and ends[0] == "-Inf" else end for end in ends]  # R pads it
    names = [
        ("({},{}]" if closed_right else "[{},{})").format(*ends[i : i + 2]) for i in range(count)
    ]
    if scalar(include_lowest):
        end = 0 if closed_right else -1
        codes[values == x.rounded(edges)[end]] = end % count
        names[end] = f"[{names[end][1:-1]}]"
    codes[(codes < 0) | (codes >= count) | np.isnan(values)] = np.nan
    if labels and labels.kind == "logical":
        return number(codes + 1)
    binned = Column(
        np.asarray(codes, np.float64),
        "ordered" if scalar(ordered_result) else "factor",
        tuple(names),
    )
    return _relabel(binned, labels) if labels else binned


# What these learn depends only on which values occur, not on how often.
LEVEL_MAKERS: dict[str, FormulaFunction] = {
    "factor": factor,
    "as.factor": as_factor,
    "C": as_factor,
    "ordered": ordered,
    "as.ordered": lambda state, x: ordered(state, x),
    "droplevels": lambda state, x: factor(state, x),
    "relevel": relevel,
    "interaction": interaction,
}
