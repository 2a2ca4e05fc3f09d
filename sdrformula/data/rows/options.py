"""Read the arguments that weigh, group, choose and adjust rows: text, lists and arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype

from sdrformula.data.formula.syntax import (
    DOT,
    Call,
    Constant,
    Name,
    Node,
    deparse,
    names_in,
    parse,
    quote,
    tidy,
    walk,
)
from sdrformula.data.formula.terms import Formula, additive, expand, sides
from sdrformula.data.formula.update import update
from sdrformula.data.rows.request import NO_TERMS, ModelSpec
from sdrformula.data.tables.arrays import has_names, with_names
from sdrformula.data.tables.column import Column
from sdrformula.data.tables.table import Table, as_table, check_aligned, check_unique, copied
from sdrformula.errors import DataError, FormulaError

_CROSSED = ("group", "cluster")  # options that take several variables, as in "~ site:id"


def read_options(
    request: ModelSpec, options: Mapping[str, Any], table: Table
) -> tuple[ModelSpec, dict[str, Any]]:
    """`request` changed by `options`; and the arrays among them, as variables by name."""
    arrays: dict[str, Any] = {}
    for option, value in options.items():
        if option == "covariates":
            formula, text, given = _covariates(value, table, request.covariates)
            request = request._replace(covariates=formula)
        elif value is not None or getattr(request.roles, option):
            nodes, text, given = _role(option, value, table)
            request = request._replace(roles=request.roles._replace(**{option: nodes}))
        else:
            continue
        request = request._replace(names=request.names._replace(**{option: text}))
        arrays |= given
    return request, arrays


def _role(
    option: str, value: Any, table: Table
) -> tuple[tuple[Node, ...], str | None, dict[str, Any]]:
    """The expressions that an option stands for, its text, and its arrays."""
    if value is None:
        return (), None, {}
    if type(value) is int and str(value) in table:
        value = str(value)
    if option in _CROSSED and _lists_names(value, table):
        value = "~ " + " + ".join(quote(str(name)) for name in value)
    if isinstance(value, str):
        return _expressions(option, value, table), value, {}
    given = _arrays(option, value, table)
    return tuple(map(Name, given)), None, given


def _arrays(option: str, value: Any, table: Table) -> dict[str, Any]:
    """The array given for `option`; for a frame of groups or clusters, each of its columns."""
    if not hasattr(value, "__len__") or isinstance(value, set | Mapping):
        raise DataError(f"{option} must be a column name or an array, not {value!r}.")
    labels = option == "subset" and isinstance(value, pd.Index) and value.dtype != bool
    if labels and table.index is not None and not table.index.equals(pd.RangeIndex(table.n or 0)):
        raise DataError("subset takes row positions, not index labels. Use df.index.isin(labels).")
    if option != "subset" or not is_integer_dtype(value):  # positions are not rows
        check_aligned(
            option.replace("labels", "slicing"), getattr(value, "index", None), table.index
        )
    value = copied(value)
    if option in _CROSSED and isinstance(value, Table):
        if option == "cluster" and len(value.names) > 1:
            raise _two_way(list(map(quote, value.names)))
        return {f"{option} {name}=": value.raw(name) for name in value.names}
    return {f"{option}=": value}


def _lists_names(value: Any, table: Table) -> bool:
    """Whether these are the names of columns, and not a label for each row."""
    if not (isinstance(value, list | tuple | pd.Index | np.ndarray) and len(value)):
        return False
    if table.n is None or len(value) >= table.n:
        return all(isinstance(item, str) and item in table for item in value)
    few = len(value) <= len(table.names)  # so a misspelt name is reported as one
    return few and all(isinstance(v, str) or (type(v) is int and str(v) in table) for v in value)


def _expressions(option: str, text: str, table: Table) -> tuple[Node, ...]:
    if text in table:
        return (Name(text),)
    body = text.lstrip().removeprefix("~").strip()
    try:
        node = parse(body)
    except FormulaError:
        if set(text) & set("<>=&|(%"):
            raise
        return (Name(text),)  # a misspelt column name, to be reported as one
    if text.lstrip().startswith("~"):
        _check_tilde(option, body, node)
    if option not in _CROSSED or _is_condition(node):
        return (node,)
    # To R, Stata's firm#year is firm and a comment.
    return (Name(text),) if "#" in body and "#" not in tidy(body) else _labels(option, body, node)


def _check_tilde(option: str, text: str, node: Node) -> None:
    """A leading "~" is passed over, unless another library gives it a meaning here."""
    while option == "subset" and isinstance(node, Call) and node.function in ("&", "|"):
        node = node.args[0]
    match option, node:
        case "subset", Name() | Call("(" | "is.na"):
            raise FormulaError(
                f'subset="~{text}" starts a formula in R, but means "not" in pandas. '
                f'Write "{text}" or "!{text}".'
            )
        case "weights", Call("+", (first, Name() as second)):
            raise FormulaError(
                f'weights="~ {text}" is a product of stages in the survey package. Write '
                f'"{deparse(first)} * {deparse(second)}"; or, for the sum, "{text}".'
            )


def _is_condition(node: Node) -> bool:
    """Whether ``|`` or ``%in%`` can only have its logical meaning here."""
    match node:
        case Call("|", (Call(), Call())) | Call("%in%", (_, Call("c" | ":") | Constant())):
            return True
    return False


def _labels(option: str, text: str, node: Node) -> tuple[Node, ...]:
    """The variables whose values label the rows. Like a formula's, they are never arithmetic."""
    try:
        formula = expand(f"~ {text}", ())
    except FormulaError:
        formula = NO_TERMS
    if not (names := names_in(node)):
        raise FormulaError(f"{option}={text!r} names no variable.")
    joined = isinstance(node, Call) and node.function == "&" and Name in map(type, node.args)
    if joined or formula.removed or formula.notes or formula.offsets or not formula.terms:
        raise FormulaError(
            f"{option}={text!r} is read as a formula, and not as arithmetic. For a label from the "
            f'values of the variables, write "~ {":".join(map(quote, names))}"; to compute one, '
            f'"I({text})".'
        )
    if option == "cluster" and len(formula.terms) > 1:
        raise _two_way(list(formula.variables))
    return tuple(formula.variables.values())


def _two_way(labels: Sequence[str]) -> FormulaError:
    return FormulaError(
        f"cluster= has {' and '.join(labels)}. In fixest and sandwich that means multi-way "
        "clustering, which is not supported. Choose the unit within which rows are most dependent "
        f'(the outer one, if they are nested), as in cluster="{labels[0]}"; or, for a cluster of '
        f'each combination, write cluster="~ {":".join(labels)}".'
    )


def _covariates(
    value: Any, table: Table, old: Formula
) -> tuple[Formula, str | None, dict[str, Any]]:
    """The formula of the covariates, its text, and its arrays. "." stands for the `old` ones."""
    if value is None or (isinstance(value, list | tuple) and not value):
        return NO_TERMS, None, {}
    if isinstance(value, str) and value in table:
        value = [value]
    if _lists_names(value, table):
        names = tuple(dict.fromkeys(map(str, value)))
        formula = additive(None, names)
        return formula, formula.text(), {}
    if not isinstance(value, str):
        names, given = _covariate_arrays(value, table)
        return additive(None, names), None, given
    text = tidy(value if "~" in value else f"~ {value}")
    left, right = sides(text)
    if left is not None:
        raise FormulaError(f'covariates= has no left side. Write "~ {deparse(right)}".')
    if DOT not in walk(right):
        formula = expand(text, ())
    elif not (old.terms or old.offsets):
        raise FormulaError(
            "'.' in covariates= stands for the earlier covariates in update(), and there are none. "
            'Name them, as in covariates="~ age + sex".'
        )
    else:
        text = (formula := update(old, text)).text()
    # The link has a level of its own, so a factor always loses its baseline.
    return replace(formula, intercept=True), text, {}


def _covariate_arrays(value: Any, table: Table) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The names of the columns of a frame or an array, and those that `table` does not have."""
    named = has_names(value) or isinstance(getattr(value, "name", None), str)
    given = as_table(value) if has_names(value) else with_names(value, "covariates", "z")
    check_unique(given.names)
    check_aligned("covariates", given.index, table.index)
    if given.n != table.n and None not in (given.n, table.n):
        raise DataError(f"covariates has {given.n} rows, but the data have {table.n}.")
    for name in given.names:
        if name in table and not (named and _same(given.column(name), table.column(name))):
            raise DataError(
                f"A covariate and another column of the data are both called {name!r}. "
                "Give the covariates as a frame, with names of their own."
            )
    return given.names, {name: copied(given.raw(name)) for name in given.names if name not in table}


def _same(one: Column, other: Column) -> bool:
    return one.levels == other.levels and np.array_equal(one.values, other.values, equal_nan=True)
