"""What the user asked for: a formula, and the variables that weigh, group and choose rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd
from pandas.api.types import is_integer_dtype

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.memory import Memory
from sdrformula.data.formula.syntax import DOT, Name, Node, deparse, names_in, parse, quote, walk
from sdrformula.data.formula.terms import Formula, expand
from sdrformula.data.formula.update import update
from sdrformula.data.tables.misread import check_saved_index, index_like
from sdrformula.data.tables.table import Table, check_aligned, copied
from sdrformula.errors import DataError, FormulaError, check_choice, warn


class Names(NamedTuple):
    """The text given for each option; None where it was an array, or not given."""

    weights: str | None = None
    group: str | None = None
    subset: str | None = None
    labels: str | None = None
    cluster: str | None = None
    freq_weights: str | None = None


class Roles(NamedTuple):
    """The expressions behind each option. An array is a variable with a name like "weights="."""

    weights: tuple[Node, ...] = ()
    group: tuple[Node, ...] = ()
    subset: tuple[Node, ...] = ()
    labels: tuple[Node, ...] = ()
    cluster: tuple[Node, ...] = ()
    freq_weights: tuple[Node, ...] = ()

    def reserved(self) -> tuple[str, ...]:
        """The columns that "." leaves out. ``subset="age > 30"`` leaves `age` a predictor."""
        others = (*self.weights, *self.freq_weights, *self.subset, *self.labels)
        bare = (node for node in others if isinstance(node, Name))
        return names_in(*self.group, *self.cluster, *bare)


class ModelSpec(NamedTuple):
    """Everything but the data. `text` is the formula to display, and None for arrays."""

    formula: Formula
    text: str | None
    roles: Roles = Roles()
    names: Names = Names()
    missing: str = "raise"
    exog: tuple[str, ...] = ()  # for arrays, the names given to the columns

    def expressions(self, predictors: Mapping[str, Node] | None = None) -> tuple[Node, ...]:
        """All that is evaluated; or all with only these `predictors`."""
        predictors = self.formula.variables if predictors is None else predictors
        options = (node for role in self.roles for node in role)
        return (*self.formula.outcomes(), *predictors.values(), *options)

    def revised(
        self, text: str | None, before: Roles, columns: tuple[str, ...] | None
    ) -> "ModelSpec":
        """Apply the update formula `text`, after a change of roles or to data with `columns`."""
        reserved = self.roles.reserved()
        if text is None and columns and self.text and DOT in walk(parse(self.text)):
            return self._replace(formula=expand(self.text, columns, reserved))
        formula = replace(self.formula, removed=(), notes=())
        # A column that "." brought in leaves it on becoming the weights or a group.
        taken = set(map(quote, formula.dotted.intersection(reserved)))
        if taken:
            formula = formula.keep(term for term in formula.terms if taken.isdisjoint(term))
        if text is not None:
            formula = update(formula, text)
        elif not (formula.dotted and set(before.reserved()) - set(reserved)):
            return self._replace(formula=formula)
        return self._replace(formula=formula, text=self.text and formula.text())

    def check(self, evaluator: Evaluator) -> None:
        """Check what can be checked before any row is read."""
        formula, table = self.formula, evaluator.table
        for name in names_in(*formula.removed):
            if name not in table:  # it must exist, but need not be remembered
                Evaluator(table, Memory(), evaluator.scope).name(name)
        response = formula.response
        if isinstance(response, Name) and response.name not in table:
            _ = evaluator.survival(response) or evaluator.name(response.name)
        self.check_counters(table)
        for note in formula.notes:
            warn(note)
        if not formula.terms:
            raise FormulaError("The formula has no predictors. Name some after '~', or use '.'.")

    def check_counters(self, table: Table) -> None:
        """Refuse a saved index or a row number that "." took in."""
        for name in index_like(self.formula.dotted):
            check_saved_index(name, quote(name), table)


def check_missing(missing: str) -> None:
    check_choice("missing", missing, ("raise", "drop"))


_CROSSED = ("group", "cluster")  # options that take several variables, as in "~ site + id"
_NO_ROLES, _NO_NAMES = Roles(), Names()


def read_options(
    options: Mapping[str, Any], table: Table, roles: Roles = _NO_ROLES, names: Names = _NO_NAMES
) -> tuple[Roles, Names, dict[str, Any]]:
    """Change `roles` and `names` by `options`; also give the arrays among them, by name."""
    arrays: dict[str, Any] = {}
    for option, value in options.items():
        if value is None and not getattr(roles, option):
            continue
        nodes: tuple[Node, ...] = ()
        if type(value) is int and str(value) in table:
            value = str(value)
        if isinstance(value, str):
            nodes = _expressions(option, value, table)
        elif option in _CROSSED and _lists_columns(value, table):
            nodes = tuple(map(Name, value))
            value = "~ " + " + ".join(map(deparse, nodes))
        elif value is not None:
            given = _arrays(option, value, table)
            nodes = tuple(map(Name, given))
            arrays |= given
        roles = roles._replace(**{option: nodes})
        names = names._replace(**{option: value if isinstance(value, str) else None})
    return roles, names, arrays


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
        return {f"{option} {name}=": value.raw(name) for name in value.names}
    return {f"{option}=": value}


def _lists_columns(value: Any, table: Table) -> bool:
    if not isinstance(value, list) or len(value) in (0, table.n):
        return False
    return all(isinstance(item, str) and item in table for item in value)


def _expressions(option: str, text: str, table: Table) -> tuple[Node, ...]:
    if text in table:
        return (Name(text),)
    if option in _CROSSED and text.lstrip().startswith("~"):
        if not (nodes := tuple(expand(text, ()).variables.values())):
            raise FormulaError(f"{option}={text!r} names no variable.")
        return nodes
    try:
        return (parse(text.lstrip().removeprefix("~")),)
    except FormulaError:
        if set(text) & set("<>=&|(%"):
            raise
        return (Name(text),)  # a misspelt column name, to be reported as one
