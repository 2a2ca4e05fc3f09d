"""Find what a formula remembers that would put a column's values in a saved file.

A file may hold a few numbers that sum up a column, and the levels that name the model's own columns
and groups. Values picked from rows, or a list of most that occur, are data.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.functions.factors import LEVEL_MAKERS
from sdrformula.data.formula.functions.summaries import SUMMARIES
from sdrformula.data.formula.memory import FEW_LEVELS, Memory, row_inputs
from sdrformula.data.formula.syntax import Call, Name, Node, deparse, names_in, walk
from sdrformula.data.tables.column import Column
from sdrformula.data.tables.table import Table

FEW, MOST = 21, 201  # values that sum up a column: the quantiles at every 5%, and at every 0.5%
_SUMMARIES = {*SUMMARIES}
_SUMMARIES |= {f"np.{nan}{f}" for f in (*SUMMARIES, "std", "percentile") for nan in ("", "nan")}
_MATCHING = ("%in%", "==", "!=")
_FIRST = "Compute the term as a column first"


def disclosure(nodes: Sequence[Node], memory: Memory, table: Table, n: int) -> str:
    """Why `nodes`, fitted on the `n` rows of `table`, cannot be saved; or nothing if they can."""
    return next(_Audit(nodes, memory, table, n).findings(), "")


class _Audit:
    def __init__(self, nodes: Sequence[Node], memory: Memory, table: Table, n: int) -> None:
        self.nodes, self.memory, self.table = nodes, memory, table
        self.few = min(FEW, max(n // 2, FEW_LEVELS))
        self.quantiles = max(self.few, min(n // 10, MOST))

    def findings(self) -> Iterator[str]:
        kept = self.memory.for_new_rows(self.nodes)
        calls = [
            node for node in walk(*self.nodes, closed=kept.constants) if isinstance(node, Call)
        ]
        matched = {arg for call in calls if call.function in _MATCHING for arg in call.args}
        for node, value in kept.constants.items():
            # One number, as in t - t[1], tells no more than min(t), unless it is someone's key.
            is_origin = value.values.size == 1 and not value.labelled and node not in matched
            if not is_origin and self.holds_rows(node):
                yield f"{deparse(node)} is values taken from the rows. {_FIRST}"
        named = set(_naming(self.nodes))
        for node, state in kept.states.items():
            parts = [state, *(part for part in state.values() if isinstance(part, dict))]
            label = deparse(node)
            if any(len(part.get("values", ())) > self.few for part in parts):
                yield f"{label} is a table of every value in the rows. Refit with yeo_johnson()"
            if len(set(state.get("knots", ()))) > self.quantiles:
                yield f"{label} has a knot for every few rows. Lower df"
            if node not in named and any(len(own.get("levels", ())) > self.few for own in parts):
                yield f"{label} is a list of every value in the rows. {_FIRST}"
        for name, column in kept.inputs.items():
            if column.kind != "text" and len(column.levels) > self.few and Name(name) not in named:
                yield f"the formula needs the list of all the categories of {name!r}. {_FIRST}"
        for node in calls:
            if node not in kept.constants and self.looks_up_rows(node):
                yield (
                    f"{deparse(node)} looks rows up in a list from your program. {_FIRST}, or if "
                    "the list is not private, write it out in the formula"
                )

    def holds_rows(self, node: Node) -> bool:
        """Whether a column's values reach `node` other than through a summary."""
        if isinstance(node, Name):
            frame = isinstance(self.memory.variables.get(node.name), Table)
            return frame or node.name in self.table or node.name in self.memory.inputs
        if not isinstance(node, Call):
            return False
        return not self.is_summary(node) and any(map(self.holds_rows, node.args))

    def is_summary(self, node: Call) -> bool:
        name, value = node.function.rpartition("::")[2], self.memory.constants.get(node)
        if value is None or value.labelled:
            return False
        if name in self.memory.functions and not name.startswith("np."):
            return value.values.ndim == 0
        if name.endswith(("quantile", "percentile")):
            return value.values.size <= self.quantiles
        return name in _SUMMARIES

    def looks_up_rows(self, node: Call) -> bool:
        """As in ``id %in% ill`` and ``income[id]``, where `ill` and `income` are the caller's."""
        known = self.memory.constants
        lists = [known[arg] for arg in node.args if arg in known and self.is_callers(arg)]
        if node.function == "[":
            return any(own.values.size > self.few for own in lists)
        if node.function not in (*_MATCHING, *self.memory.functions):
            return False
        # Numbers in any other call are more likely to be its parameters.
        least = 0 if node.function == "%in%" else self.few
        lists = [own for own in lists if own.labelled or own.values.size > least]
        keys = (arg for arg in node.args if row_inputs([arg], self.memory))
        return any(self.picks_out(own, key) for key in keys for own in lists)

    def is_callers(self, node: Node) -> bool:
        return any(name in self.memory.variables for name in names_in(node))

    def picks_out(self, values: Column, key: Node) -> bool:
        """Whether `key` has many values, and these are among them."""
        if self.table.n == 0:  # partitioned data, which are not read again for this
            return True
        column = Evaluator(self.table, self.memory, None).column(key)
        if len(pd.unique(column.values.ravel())) <= self.few:
            return False
        if column.labelled or values.labelled:
            return not {*column.as_factor().levels}.isdisjoint(values.as_factor().observed())
        return bool(np.isin(values.values, column.values).any())


def _naming(nodes: Sequence[Node]) -> Iterator[Node]:
    """The variables, and the factors within them whose levels become theirs."""
    for node in nodes:
        yield node
        if isinstance(node, Call) and node.function.rpartition("::")[2] in {
            *LEVEL_MAKERS,
            "I",
            "(",
        }:
            yield from _naming(node.args)
