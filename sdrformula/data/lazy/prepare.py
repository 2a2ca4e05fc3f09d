"""Settle what a formula takes from its caller and learns from all rows, ahead of the partitions.

Calls such as ``scale(x)`` and ``factor(k)`` need a pass for that, over just the columns in them.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.functions import STATEFUL
from sdrformula.data.formula.functions.factors import LEVEL_MAKERS
from sdrformula.data.formula.functions.summaries import SUMMARIES
from sdrformula.data.formula.memory import Memory
from sdrformula.data.formula.syntax import Call, Name, Node, deparse, names_in, walk
from sdrformula.data.lazy.partitions import Partitions
from sdrformula.data.rows.gaps import NO_GAPS
from sdrformula.data.rows.request import Request
from sdrformula.data.tables.column import Column
from sdrformula.data.tables.table import Table, join_tables
from sdrformula.errors import SDRError, TooLargeError, UnsupportedError

MAX_GATHERED_BYTES = 2 << 30


class _Inputs(NamedTuple):
    """The columns that a call learns from, and whether their distinct rows are enough."""

    names: tuple[str, ...]
    distinct: bool


def capture_scope(request: Request, evaluator: Evaluator) -> None:
    """Take the caller's constants and functions now, since workers cannot see their scope."""
    table = evaluator.table
    for expression in request.expressions():
        for node in walk(expression):
            if isinstance(node, Call):
                evaluator.own_function(node.function)
            elif isinstance(node, Name) and node.name not in table and node.name != "None":
                evaluator.memory.constants[node] = evaluator.column(node)
        if not any(name in table for name in names_in(expression)):
            raise UnsupportedError(
                f"{deparse(expression).strip('`')} is not a column of the data. With a Dask frame "
                "or a pyarrow dataset, every variable must be one, given by its name."
            )


def learn_states(request: Request, partitions: Partitions, header: Table, memory: Memory) -> None:
    """Evaluate the calls that learn from their rows on all rows, gathering only their columns."""
    calls: dict[_Inputs, dict[Node, None]] = {}
    for node in walk(*request.expressions()):
        if not _learns(node, memory) or _is_stateless(node, header, memory):
            continue
        if names := tuple(name for name in names_in(node) if name in header):
            within = {_learns(part, memory) for part in walk(node)} - {None}
            calls.setdefault(_Inputs(names, within <= LEVEL_MAKERS.keys()), {})[node] = None
    if not calls:
        return
    _check_size({k: v for k, v in calls.items() if not k.distinct}, partitions)
    columns = list({name: None for inputs in calls for name in inputs.names})
    if not (parts := partitions.run(partial(_gather, list(calls)), columns)):
        NO_GAPS.check(request.missing, 0)
    for nodes, gathered in zip(calls.values(), zip(*parts, strict=True), strict=True):
        evaluator = Evaluator(join_tables(gathered), memory, {})
        for node in nodes:
            evaluator.value(node)
    memory.inputs.clear()  # the survey must see each partition's own levels


def _learns(node: Node, memory: Memory) -> str | None:
    """The function that `node` calls, if it learns from its rows."""
    if not isinstance(node, Call):
        return None
    name = node.function.rpartition("::")[2]
    if name in memory.functions:
        summary = name.removeprefix("np.").removeprefix("nan") in (*SUMMARIES, "std")
        return name if summary and name.startswith("np.") else None
    return name if name in STATEFUL or name in SUMMARIES else None


def _is_stateless(node: Node, header: Table, memory: Memory) -> bool:
    """Whether a call such as ``cut(x, c(0, 1, 2))`` gets by without learning anything."""
    scratch = Memory(memory.variables, memory.functions)
    with suppress(SDRError):
        if isinstance(node, Call) and node.function in ("cut", "poly", "factor", "ordered"):
            Evaluator(header, scratch, None).value(node)
            return not scratch.states[node]
    return False


def _check_size(calls: Mapping[_Inputs, Iterable[Node]], partitions: Partitions) -> None:
    columns = sum(len(inputs.names) for inputs in calls)
    if columns and (size := 8 * columns * partitions.count()) > MAX_GATHERED_BYTES:
        text = ", ".join(deparse(node) for nodes in calls.values() for node in nodes)
        raise TooLargeError(
            f"{text[:200]} would gather {size / 2**30:,.1f} GiB of whole columns; the limit "
            f"is {MAX_GATHERED_BYTES >> 30} GiB. Compute them in the data first. Scaling changes "
            "no subspace, and poly(raw = TRUE) needs no gathering."
        )


def _gather(wanted: Sequence[_Inputs], table: Table) -> list[list[dict[str, Column]]] | None:
    if not table.n:
        return None
    found = []
    for names, distinct in wanted:
        columns = {name: table.column(name) for name in names}
        rows = np.arange(table.n)
        if distinct:
            rows = rows[~pd.DataFrame({k: v.values for k, v in columns.items()}).duplicated()]
        found.append({name: column.take(rows) for name, column in columns.items()})
    return [found]
