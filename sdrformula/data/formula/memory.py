"""What an evaluated formula remembers, so that new rows are treated as the fitted ones were."""

import pickle
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sdrformula.data.formula.functions.values import State
from sdrformula.data.formula.syntax import Call, Constant, Name, Node, names_in, walk
from sdrformula.data.tables.column import Column
from sdrformula.data.tables.table import Table
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError

FEW_LEVELS = 10  # so few that they cannot be the names of rows
# These read a factor's labels, and not its order or its unused levels.
_BY_LABEL = {"==", "!=", "%in%", "is.na", "factor", "droplevels", "as.character", "nchar"}
_BY_LABEL |= {"tolower", "toupper", "trimws", "substr", "paste", "paste0"}


@dataclass
class Memory:
    """What evaluating a formula took from the caller and learnt from the rows.

    Attributes
    ----------
    variables, functions : dict
        Copies of the names that were found in the calling scope.
    constants : dict
        Values, by expression, that are not one per row: ``mean(x)``, or a list of knots.
    states : dict
        What each call such as ``scale(x)`` learnt.
    inputs : dict
        The kind and levels of each name that has a value per row, and a matrix's column names.
    opaque : set
        Calls whose value for one row may depend on the other rows.
    """

    variables: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Any] = field(default_factory=dict)
    constants: dict[Node, Column] = field(default_factory=dict)
    states: dict[Node, State] = field(default_factory=dict)
    inputs: dict[str, Column] = field(default_factory=dict)
    opaque: set[Node] = field(default_factory=set)

    def for_update(
        self, needed: Collection[str], written: Sequence[Node], scope: Mapping[str, Any]
    ) -> "Memory":
        """The caller's variables and functions that an update starts from.

        Those that it has `written` anew are left to be found in `scope`, as they may have changed.
        """
        calls = (node.function for node in walk(*written) if isinstance(node, Call))
        names = (*names_in(*written), *calls)
        fresh = {name for name in names if name in scope or name.partition(".")[0] in scope}
        return Memory(
            {k: v for k, v in self.variables.items() if k in needed and k not in fresh},
            {k: f for k, f in self.functions.items() if k not in fresh},
        )

    def for_saving(self, nodes: Sequence[Node]) -> "Memory":
        """Without the other columns of a frame that `nodes` use only as in ``frame$column``."""
        picked: dict[str, list[str]] = {}
        uses = Counter(node.name for node in walk(*nodes) if isinstance(node, Name))
        for node in walk(*nodes):
            match node:
                case Call("$", (Name(frame), Name(key))) | Call(
                    "$" | "[", (Name(frame), Constant(_, str(key)))
                ):
                    picked.setdefault(frame, []).append(key)
        trimmed = {
            name: table.for_saving(picked[name])
            for name, table in self.variables.items()
            if isinstance(table, Table) and len(picked.get(name, ())) == uses[name] > 0
        }
        return replace(self, variables=self.variables | trimmed)

    def for_new_rows(self, nodes: Sequence[Node]) -> "Memory":
        """Only what replaying `nodes` reads, which has nothing with a value for each row.

        A factor of many levels is taken for text where that will do, so they need not be saved.
        """
        parts = dict.fromkeys(walk(*nodes, closed=self.constants))
        calls = [part for part in parts if isinstance(part, Call) and part not in self.constants]
        inputs = {
            name: self.inputs[name] for name in row_inputs(nodes, self) if name in self.inputs
        }
        by_code = (c for c in calls if c.function not in _BY_LABEL or c.function in self.functions)
        coded = {*nodes, *(arg for call in by_code for arg in call.args)}
        for name, own in inputs.items():
            if own.kind == "factor" and len(own.levels) > FEW_LEVELS and Name(name) not in coded:
                inputs[name] = own._replace(kind="text", dtype=None)
        return Memory(
            {},
            {c.function: self.functions[c.function] for c in calls if c.function in self.functions},
            {part: self.constants[part] for part in parts if part in self.constants},
            {call: self.states[call] for call in calls if call in self.states},
            inputs,
        )

    def __getstate__(self) -> dict[str, Any]:
        if not self.functions:
            return vars(self)
        import cloudpickle

        return vars(self) | {"functions": cloudpickle.dumps(self.functions)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self.functions, bytes):
            self.functions = pickle.loads(self.functions)


def row_inputs(nodes: Iterable[Node], memory: Memory) -> list[str]:
    """The names on which `nodes` depend row by row, and not just through a remembered summary."""
    parts = walk(*nodes, closed=memory.constants)
    names = (part.name for part in parts if isinstance(part, Name) and part not in memory.constants)
    return [name for name in dict.fromkeys(names) if name != "None"]


def conform(column: Column, known: Column, name: str) -> Column:
    """New values of a variable, in the form that it had in the fit."""
    if known.values.ndim == 2 and column.values.shape[1:] != known.values.shape[1:]:
        raise DataError(f"{name!r} must be a matrix with {known.values.shape[1]} columns.")
    if not known.labelled:
        values = still_numeric(column, repr(name))
        if known.kind == "logical" and not np.isin(np.nan_to_num(values), (0, 1)).all():
            raise DataError(f"{name!r} was true or false in the fit, but now has other numbers.")
        if column.dates != known.dates and not np.isnan(values).all():
            was, now = ("dates", "numbers") if known.dates else ("numbers", "dates")
            raise DataError(f"{name!r} had {was} in the fit, but now has {now}.")
        if bool(column.zone) != bool(known.zone) and not np.isnan(values).all():
            raise DataError(
                f"{name!r} had {f'the time zone {known.zone}' if known.zone else 'no time zone'} "
                "in the fit. Make the new times alike, with .dt.tz_localize()."
            )
        # pytz and zoneinfo read one zone's clock differently after 2037. The user's reading holds.
        own = column.narrow or (column.zone and str(column.zone) == str(known.zone))
        return known._replace(values=values, dtype=column.dtype if own else known.dtype)
    column = column.as_factor(known.levels)
    if known.kind == "text":
        return column._replace(kind="text", dtype=None)
    if (new := column.unknown(known.levels)) is not None:
        raise DataError(f"{name!r} has the level {new!r}, which was not in the fit.")
    return column.recode(known.levels, known.kind)._replace(dtype=known.dtype)


def still_numeric(column: Column, label: str) -> Matrix:
    """New values of a variable that was numeric in the fit."""
    if column.labelled and column.observed():
        raise DataError(f"{label} was numeric in the fit, but now has {column.odd_level()!r}.")
    return column.values
