"""R's operators on columns: doubles throughout, and missing values that stay missing."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from sdrformula.data.formula.functions.values import (
    FormulaFunction,
    aligned,
    arithmetic,
    logical,
    numbers,
    scalar,
)
from sdrformula.data.tables.column import Column, check_code, sorted_levels
from sdrformula.data.tables.convert import as_column


def _sign(unary: np.ufunc, binary: np.ufunc, *args: Column) -> Column:
    result = arithmetic(unary if len(args) == 1 else binary, *args)
    dated = [arg for arg in args if arg.dates]
    return result._replace(dates=True, dtype=dated[0].dtype) if len(dated) == 1 else result


def as_date(x: Column, format: Column | None = None, *, tz: Column | None = None) -> Column:
    if x.labelled:
        return Column(x.lookup(np.floor(_read_dates(x.levels, format).values)), dates=True)
    if not x.dates or format is not None:
        raise TypeError("it takes text, or times without a format")
    if x.zone and tz is None and str(x.zone) != "UTC":
        raise TypeError(f'R would take the date in UTC. Say which zone, as in tz = "{x.zone}"')
    if tz is not None:
        if not x.zone:
            raise TypeError("tz needs times that have a zone")
        local = x.moments().tz_convert(ZoneInfo(scalar(tz))).tz_localize(None)
        x = x._replace(values=as_column(local, "dates").values.reshape(x.values.shape))
    return Column(np.floor(x.values), dates=True)


def _read_dates(labels: Sequence[str], format: Column | None) -> Column:
    """As R's ``strptime`` has them: what follows the date, a zone included, is ignored."""
    if format is None:
        parts = pd.Series(labels, dtype=object).str.extract(r"^\s*(\d{4})([-/])(\d\d?)\2(\d\d?)")
        if parts[0].isna().any():
            raise ValueError(f"{labels[int(parts[0].isna().argmax())]!r} needs a format")
        labels, pattern = [f"{y}-{m}-{d}" for y, _, m, d in parts.to_numpy()], "%Y-%m-%d"
    else:
        codes = set(re.findall("%(.?)", pattern := scalar(format)))
        if not (codes <= set("YymbBdHMS") and all(codes & {*part} for part in ("Yy", "mbB", "d"))):
            raise ValueError("the format needs %Y or %y, %m, %b or %B, and %d; and may have %H%M%S")
    return as_column(pd.to_datetime(list(labels), format=pattern), "dates")


def _like(x: Column, other: Column) -> Column:
    """A constant as the user's library reads it beside `other`: in its zone, at its precision."""
    if other.narrow and not x.labelled and x.values.ndim == 0:
        return x._replace(values=other.rounded(x.values))
    if x.labelled and other.durations:
        return Column(x.lookup(as_column(pd.to_timedelta(list(x.levels)), "durations").values))
    if other.dates and not (x.dates or x.labelled or np.isnan(x.values).all()):
        raise TypeError('a date is compared with a date, or with text such as "2020-01-31"')
    if not other.dates or not (x.labelled or (x.dates and other.zone and not x.zone)):
        return x
    if not x.labelled and x.values.ndim:
        raise TypeError("times with a zone cannot be compared with times that have none")
    moments = pd.to_datetime(list(x.levels), format="ISO8601") if x.labelled else x.moments()
    if moments.tz is None:
        moments = moments.tz_localize(other.zone)
    elif not other.zone:
        raise TypeError("the text has a time zone, but the column has none")
    days = as_column(moments, "dates").values
    return other._replace(values=x.lookup(days) if x.labelled else days.reshape(()))


def _check_codes(*columns: Column) -> None:
    for column in columns:
        if column.dtype is not None and column.dtype.kind in "iu":
            check_code(float(np.fmax.reduce(np.abs(column.values), None, initial=0)))


def _compare(f: np.ufunc, a: Column, b: Column) -> Column:
    a, b = _like(a, b), _like(b, a)
    if a.labelled or b.labelled:
        ranked = next((c for c in (a, b) if c.kind == "ordered"), None)
        if ranked is None and f not in (np.equal, np.not_equal) and not a.kind == b.kind == "text":
            raise TypeError(
                "only numbers, text and ordered factors have an order, each among their own kind. "
                "Use ordered(); or as.numeric(as.character()), if the levels are numbers"
            )
        a, b = a.as_factor(b.levels), b.as_factor(a.levels)
        levels = ranked.levels if ranked else sorted_levels((*a.levels, *b.levels))
        if f in (np.equal, np.not_equal):
            levels = list(dict.fromkeys((*levels, *a.levels, *b.levels)))
        elif strange := {*a.levels, *b.levels} - {*levels}:
            raise ValueError(f"{min(strange)!r} is not one of the levels {', '.join(levels)}")
        a, b = a.recode(levels, "text"), b.recode(levels, "text")
    elif f in (np.equal, np.not_equal):
        _check_codes(a, b)
    x, y = aligned(*(c.rounded(c.values) for c in (a, b)))
    return logical(f(x, y), np.isnan(x) | np.isnan(y))._replace(names=a.names or b.names)


def _connective(decisive: bool, a: Column, b: Column) -> Column:
    """``|`` is decided by one TRUE and ``&`` by one FALSE, even beside a missing value."""
    x, y = aligned(numbers(a), numbers(b))
    decided = (np.abs(np.sign(x)) == decisive) | (np.abs(np.sign(y)) == decisive)
    return logical(decided == decisive, ~decided & (np.isnan(x) | np.isnan(y)))


def _member(x: Column, table: Column) -> Column:
    table = _like(table, x) if x.dates else table
    has_missing = bool(np.isnan(table.values).any())
    if x.labelled or table.labelled:
        x, wanted = x.as_factor(table.levels), set(table.as_factor(x.levels).observed())
        return logical(x.lookup((level in wanted for level in x.levels), has_missing))
    _check_codes(x, table)
    return logical(
        np.isin(x.rounded(x.values), x.rounded(table.values)) | (np.isnan(x.values) & has_missing)
    )


def sequence(start: float, stop: float, step: float) -> Column:
    count = np.floor((stop - start) / step + 1e-10) + 1
    if not 1 <= count <= 1e8:
        raise ValueError(f"cannot count from {start:g} to {stop:g} in steps of {step:g}")
    return Column(np.clip(start + step * np.arange(count), min(start, stop), max(start, stop)))


def _range(a: Column, b: Column) -> Column:
    if a.values.size != 1 or b.values.size != 1:
        raise ValueError("inside a call ':' makes a range such as 1:3; for a product use '*'")
    start, stop = scalar(a), scalar(b)
    return sequence(start, stop, 1.0 if stop >= start else -1.0)


def positions(chosen: Column | None, size: int, names: tuple[str, ...] | None = None) -> Any:
    """What R's subscript means: from 1, negative to leave out, by name or by mask."""
    if chosen is None:
        return np.arange(size)
    if chosen.labelled:
        if absent := set(chosen.levels) - set(names or ()):
            raise ValueError(f"there is no column {min(absent)!r}")
        chosen = Column(chosen.lookup((names or ()).index(s) + 1 for s in chosen.levels))
    values = chosen.values.ravel()
    if np.isnan(values).any():
        raise ValueError("a subscript is missing")
    if chosen.kind == "logical":
        return np.flatnonzero(np.broadcast_to(values, size))
    whole = values.astype(np.intp)
    if (whole == 0).any() or (np.abs(whole) > size).any() or len(set(np.sign(whole))) > 1:
        raise ValueError(f"subscripts count from 1 to {size} as in R, or are all negative")
    return whole - 1 if (whole > 0).all() else np.setdiff1d(np.arange(size), -whole - 1)


def _index(x: Column, *subscripts: Column | None, drop: Column | None = None) -> Column:
    if len(subscripts) == 2 and x.values.ndim == 1:  # R's scale(x) is a matrix of one column
        x = x._replace(values=x.values[:, None])
    if len(subscripts) != x.values.ndim:
        raise ValueError("a vector takes one subscript, x[i], and a matrix two, X[, j]")
    if subscripts[0] is not None:
        x = x.take(positions(subscripts[0], len(x.values)))
    if len(subscripts) == 1:
        return x
    columns = positions(subscripts[1], x.values.shape[1], x.names)
    if len(columns) == 1 and (drop is None or scalar(drop)):
        return x._replace(values=x.values[:, columns[0]], names=None)
    names = x.names and tuple(x.names[j] for j in columns)
    return x._replace(values=x.values[:, columns], names=names)


OPERATORS: dict[str, FormulaFunction] = {
    "(": lambda x: x,
    "+": partial(_sign, np.positive, np.add),
    "-": partial(_sign, np.negative, np.subtract),
    "*": partial(arithmetic, np.multiply),
    "/": partial(arithmetic, np.divide),
    "^": partial(arithmetic, np.power),
    "%%": partial(arithmetic, np.mod),
    "%/%": partial(arithmetic, np.floor_divide),
    "%*%": lambda a, b: Column(numbers(a) @ numbers(b), names=b.names),
    "<": partial(_compare, np.less),
    ">": partial(_compare, np.greater),
    "<=": partial(_compare, np.less_equal),
    ">=": partial(_compare, np.greater_equal),
    "==": partial(_compare, np.equal),
    "!=": partial(_compare, np.not_equal),
    "&": partial(_connective, False),
    "|": partial(_connective, True),
    "!": lambda x: logical(numbers(x) == 0, np.isnan(x.values)),
    "%in%": _member,
    ":": _range,
    "[": _index,
}
