"""What the user asked for: a formula, and the variables that weigh, group and choose rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sdrformula.data.formula import terms
from sdrformula.data.formula.syntax import Name, Node, names_in, parse
from sdrformula.data.formula.terms import Formula
from sdrformula.data.table import Table, snapshot
from sdrformula.errors import DataError, FormulaError


class Names(NamedTuple):
    """The text given for each option; None where it was an array, or not given."""

    weights: str | None = None
    group: str | None = None
    subset: str | None = None
    labels: str | None = None


class Roles(NamedTuple):
    """The expressions behind each option. An array is a variable with a name like "weights="."""

    weights: tuple[Node, ...] = ()
    group: tuple[Node, ...] = ()
    subset: tuple[Node, ...] = ()
    labels: tuple[Node, ...] = ()

    def reserved(self) -> tuple[str, ...]:
        """The columns that "." leaves out. ``subset="age > 30"`` leaves `age` a predictor."""
        bare = (n for n in (*self.weights, *self.subset, *self.labels) if isinstance(n, Name))
        return names_in(*self.group, *bare)


class Request(NamedTuple):
    """Everything but the data. `text` is the formula to display, and None for arrays."""

    formula: Formula
    text: str | None
    roles: Roles = Roles()
    names: Names = Names()
    missing: str = "raise"
    exog: tuple[str, ...] = ()  # for arrays, the names given to the columns

    def expressions(self) -> tuple[Node, ...]:
        response = () if self.formula.response is None else (self.formula.response,)
        options = (node for role in self.roles for node in role)
        return (*response, *self.formula.variables.values(), *options)


def read_options(
    options: Mapping[str, Any], table: Table, roles: Roles = Roles(), names: Names = Names()
) -> tuple[Roles, Names, dict[str, Any]]:
    """Change `roles` and `names` by `options`; also give the arrays among them, by name."""
    arrays = {}
    for option, value in options.items():
        nodes: tuple[Node, ...] = ()
        if isinstance(value, int) and not isinstance(value, bool) and str(value) in table:
            value = str(value)
        if isinstance(value, str):
            nodes = _expressions(option, value, table)
        elif (
            isinstance(value, list)
            and 0 < len(value) != table.n
            and option == "group"
            and all(isinstance(item, str) and item in table for item in value)
        ):
            nodes = tuple(map(Name, value))
        elif value is not None:
            if not hasattr(value, "__len__") or isinstance(value, set | Mapping):
                raise DataError(f"{option} must be a column name or an array, not {value!r}.")
            nodes, arrays[f"{option}="] = (Name(f"{option}="),), snapshot(value)
        if nodes or getattr(roles, option):
            roles = roles._replace(**{option: nodes})
            names = names._replace(**{option: value if isinstance(value, str) else None})
    return roles, names, arrays


def _expressions(option: str, text: str, table: Table) -> tuple[Node, ...]:
    if text in table:
        return (Name(text),)
    if option == "group" and text.lstrip().startswith("~"):
        if not (nodes := tuple(terms.expand(text, ()).variables.values())):
            raise FormulaError(f"group={text!r} names no variable.")
        return nodes
    try:
        return (parse(text.lstrip().removeprefix("~")),)
    except FormulaError:
        if set(text) & set("<>=&|(%"):
            raise
        return (Name(text),)  # a misspelt column name, to be reported as one
