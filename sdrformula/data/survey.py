"""The first look at partitioned data: all that must be known before any partition is coded.

One pass counts rows and gaps, and gathers levels and outcomes. Calls such as ``scale(x)`` and
``factor(k)`` need a pass before that, over just the columns in them.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sdrformula.core.blocks import add_up
from sdrformula.data.columns import Column, as_column, join
from sdrformula.data.diagnose import MAX_TEXT_LEVELS, check_text
from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.functions import SUMMARIES
from sdrformula.data.formula.memory import Memory
from sdrformula.data.formula.stateful import LEVEL_MAKERS, STATEFUL
from sdrformula.data.formula.syntax import Call, Name, Node, deparse, names_in, walk
from sdrformula.data.frame import NO_GAPS, Gaps
from sdrformula.data.lazy import Encoder, Note, NotFinite, PartitionSource, Reader, Stamp, stamp
from sdrformula.data.model import Model, check_formula, learn_design
from sdrformula.data.outcomes import OutcomeCoder, Outcomes
from sdrformula.data.partitions import Partitions
from sdrformula.data.replay import check_rowwise
from sdrformula.data.request import Request
from sdrformula.data.table import Table
from sdrformula.errors import DataError, SDRError, TooLargeError, UnsupportedError

MAX_GATHERED_BYTES = 2 << 30
_SAMPLE_ROWS = 64
_USES_CODES = ("as.numeric", "as.double", "as.integer", "ifelse", "cbind")


class Findings(NamedTuple):
    """What the survey learns from the rows in use of one partition."""

    n_input: int = 0
    n: int = 0
    gaps: Gaps = NO_GAPS
    outcomes: Outcomes = Outcomes({}, {}, {}, {})
    distinct: Mapping[str, Column] = {}  # of each variable, enough values to learn its coding
    sample: Mapping[str, Column] = {}  # of each column read, the first values


def survey(
    request: Request, partitions: Partitions, memory: Memory, scope: Mapping[str, Any]
) -> PartitionSource:
    """Evaluate `request` on partitioned data."""
    empty = partitions.empty()
    check_formula(request, Evaluator(empty, Memory(), scope))
    _capture(request, Evaluator(empty, memory, scope))
    _learn_state(request, partitions, empty, memory)
    reader = Reader(request, memory, empty.numeric)
    # Unless gaps drop rows, plain predictors can wait: the next pass reads and checks them anyway.
    quick = replace(reader, skips_plain=request.missing == "raise")
    quick = quick if quick.names() else reader
    parts: list[Findings] = partitions.run(partial(_inspect, quick), quick.names()) or []
    gaps, n = reduce(add_up, (part.gaps for part in parts), NO_GAPS), sum(part.n for part in parts)
    if n and quick.skips_plain and (gaps.missing or gaps.infinite):
        reader.report_gaps(partitions)
    gaps.check(request.missing, n)

    used = [part for part in parts if part.n]
    _check_sample(request, memory, [part.sample for part in used])
    design = learn_design(request, empty.numeric, _joined([part.distinct for part in used]), n)
    outcomes = Outcomes._make(map(_joined, zip(*(part.outcomes for part in used), strict=True)))
    coder = OutcomeCoder()
    batch = coder.code(outcomes, n)
    notes, start = [], 0
    for part in parts:
        own = stamp(batch.take(slice(start, start := start + part.n))) if part.n else Stamp(0, 0, 0)
        notes.append(Note(own, not part.gaps.n_missing, {}))
    encoder = Encoder(reader, design, coder)
    try:
        first = next(i for i, part in enumerate(parts) if part.n)
        first_rows = partitions.run_one(encoder.first_rows, reader.names(), first)
    except NotFinite:
        reader.report_gaps(partitions)
        raise
    model = Model(request, empty, memory, design, None, gaps, sum(p.n_input for p in parts))
    schema = coder.schema(outcomes, design.columns)
    return PartitionSource(partitions, encoder, model, schema, (*notes,), first_rows, batch, batch)


def _capture(request: Request, evaluator: Evaluator) -> None:
    """Take the caller's constants and functions now, since workers cannot see their scope."""
    for expression in request.expressions():
        for node in walk(expression):
            if isinstance(node, Call):
                evaluator.own_function(node.function)
            elif (
                isinstance(node, Name) and node.name not in evaluator.table and node.name != "None"
            ):
                evaluator.memory.constants[node] = evaluator.column(node)
        if not any(name in evaluator.table for name in names_in(expression)):
            raise UnsupportedError(
                f"{deparse(expression).strip('`')} is not a column of the data. With a Dask frame "
                "or a pyarrow dataset, every variable must be one, given by its name."
            )


def _learns(node: Node, memory: Memory) -> str | None:
    """The function that `node` calls, if it learns from its rows."""
    if not isinstance(node, Call):
        return None
    name = node.function.rpartition("::")[2]
    if name in memory.functions:
        summary = name.removeprefix("np.").removeprefix("nan") in (*SUMMARIES, "std")
        return name if summary and name.startswith("np.") else None
    return name if name in STATEFUL or name in SUMMARIES else None


def _learn_state(request: Request, partitions: Partitions, empty: Table, memory: Memory) -> None:
    """Evaluate the calls that learn from their rows on all rows, gathering only their columns."""
    wanted: dict[Node, tuple[tuple[str, ...], bool]] = {}
    for node in (part for expression in request.expressions() for part in walk(expression)):
        names = tuple(name for name in names_in(node) if name in empty)
        if _learns(node, memory) and names and not _is_stateless(node, empty, memory):
            calls = {_learns(part, memory) for part in walk(node)} - {None}
            wanted[node] = names, calls <= LEVEL_MAKERS.keys()
    if not wanted:
        return
    in_full = {name for names, distinct in wanted.values() if not distinct for name in names}
    if in_full and (size := 8 * len(in_full) * partitions.count()) > MAX_GATHERED_BYTES:
        calls_text = ", ".join(deparse(node) for node, want in wanted.items() if not want[1])
        raise TooLargeError(
            f"{calls_text[:200]} would gather {size / 2**30:,.1f} GiB of whole columns; the limit "
            f"is {MAX_GATHERED_BYTES >> 30} GiB. Compute them in the data first. Scaling changes "
            "no subspace, and poly(raw = TRUE) needs no gathering."
        )
    groups = list(dict.fromkeys(wanted.values()))
    columns = list({name: None for names, _ in groups for name in names})
    if not (parts := partitions.run(partial(_gather, groups), columns)):
        raise DataError("There are no rows to fit.")
    for i, group in enumerate(groups):
        evaluator = Evaluator(_as_table([part[i] for part in parts]), memory, {})
        with np.errstate(all="ignore"):
            for node in (node for node, want in wanted.items() if want == group):
                evaluator.value(node)
    memory.inputs.clear()  # the survey must see each partition's own levels


def _is_stateless(node: Node, empty: Table, memory: Memory) -> bool:
    """Whether a call such as ``cut(x, c(0, 1, 2))`` gets by without learning anything."""
    scratch = Memory(memory.variables, memory.functions)
    with suppress(SDRError), np.errstate(all="ignore"):
        if isinstance(node, Call) and node.function in ("cut", "poly", "factor", "ordered"):
            Evaluator(empty, scratch, None).value(node)
            return not scratch.states[node]
    return False


def _gather(
    groups: Sequence[tuple[tuple[str, ...], bool]], table: Table, _: None
) -> list[list[dict[str, Column]]] | None:
    found = []
    for names, distinct in groups:
        columns = {name: as_column(table.raw(name), name) for name in names}
        rows = np.arange(table.n or 0)
        if distinct:
            rows = rows[~pd.DataFrame({k: v.values for k, v in columns.items()}).duplicated()]
        found.append({name: column.take(rows) for name, column in columns.items()})
    return [found] if table.n else None


def _inspect(reader: Reader, table: Table, _: None) -> list[Findings]:
    if not table.n:
        return [Findings()]
    with np.errstate(all="ignore"):
        frame = reader.frame(table)
        if frame.subset and frame.subset.kind != "logical":
            raise UnsupportedError("With partitioned data, subset must be true or false by row.")
        rows, gaps = frame.choose_rows(scan=True)
    n = frame.n if rows is None else len(rows)
    first = np.arange(min(n, _SAMPLE_ROWS)) if rows is None else rows[:_SAMPLE_ROWS]
    distinct = {}
    for label, column in frame.values.items():
        if column.labelled:
            column = column._replace(values=pd.unique(column.take(rows).values))
            if column.kind == "text" and len(column.values) > MAX_TEXT_LEVELS:
                check_text(label, column.observed(), n)
        distinct[label] = column if column.labelled else column.take(first[:1])
    sample = {name: as_column(table.raw(name), name).take(first) for name in reader.names()}
    # Copies, as a view would keep the whole partition in memory.
    outcomes = Outcomes._make(
        {label: column._replace(values=column.values.copy()) for label, column in role.items()}
        for role in frame.outcomes.take(rows)
    )
    return [Findings(frame.n, n, gaps, outcomes, distinct, sample)]


def _check_sample(request: Request, memory: Memory, parts: list[Mapping[str, Column]]) -> None:
    """Refuse what would depend on the partitioning, and note the kind of each column."""
    sample = _as_table(parts)
    calls = (part for node in request.expressions() for part in walk(node))
    by_code = [
        a for c in calls if isinstance(c, Call) and c.function in _USES_CODES for a in c.args
    ]
    for name in sample.names:
        column, kind = sample.raw(name), parts[0][name].kind
        memory.inputs[name] = column.take(slice(0))
        if kind != column.kind and (
            kind == "ordered" or (kind == "factor" and Name(name) in by_code)
        ):
            raise DataError(
                f"The partitions disagree on the categories of {name!r}, and their order matters "
                "here. Give them all one CategoricalDtype, or use factor() with levels=."
            )
    with np.errstate(all="ignore"):
        for node in request.expressions():
            if isinstance(node, Call):
                Evaluator(sample, memory, None).value(node)  # which finds the opaque calls
    check_rowwise(request.expressions(), memory, sample, "with partitioned data")


def _joined(parts: Iterable[Mapping[str, Column]]) -> dict[str, Column]:
    first, *_ = parts = list(parts)
    return {label: join([part[label] for part in parts]) for label in first}


def _as_table(parts: Iterable[Mapping[str, Column]]) -> Table:
    columns = _joined(parts)
    return Table(columns, len(next(iter(columns.values())).values))
