"""The first passes: what the formula learns from all rows, then counts, levels and outcomes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.functions import STATEFUL
from sdrformula.data.formula.functions.factors import LEVEL_MAKERS
from sdrformula.data.formula.functions.summaries import SUMMARIES
from sdrformula.data.formula.memory import Memory
from sdrformula.data.formula.rowwise import check_rowwise
from sdrformula.data.formula.syntax import Call, Name, Node, deparse, names_in, walk
from sdrformula.data.lazy.partitions import Partitions
from sdrformula.data.lazy.source import (
    PartitionEncoder,
    PartitionSource,
    Reader,
    needs_memory,
    spans,
)
from sdrformula.data.lazy.unchanged import checksum
from sdrformula.data.rows.contingency import check_not_table, may_be_counts
from sdrformula.data.rows.model import ModelRecord
from sdrformula.data.rows.model_frame import NO_GAPS, Gaps
from sdrformula.data.rows.model_matrix import learn_design
from sdrformula.data.rows.outcomes import Outcomes, learn_outcomes
from sdrformula.data.rows.request import ModelSpec
from sdrformula.data.tables.column import Column, join_each
from sdrformula.data.tables.misread import MAX_TEXT_LEVELS, check_text
from sdrformula.data.tables.table import Table, join_tables
from sdrformula.engine.threads import add_up
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError, SDRError, TooLargeError, UnsupportedError

MAX_GATHERED_BYTES = 2 << 30


class _Inputs(NamedTuple):
    """The columns that a call learns from, and whether their distinct rows are enough."""

    names: tuple[str, ...]
    distinct: bool


def capture_scope(request: ModelSpec, evaluator: Evaluator) -> None:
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


def learn_states(request: ModelSpec, partitions: Partitions, header: Table, memory: Memory) -> None:
    """Evaluate the calls that learn from their rows on all rows, gathering only their columns."""
    calls: dict[_Inputs, dict[Node, None]] = {}
    counted = tuple(name for name in names_in(*request.roles.freq_weights) if name in header)
    for node in walk(*request.expressions()):
        if not _learns(node, memory) or _is_stateless(node, header, memory):
            continue
        if names := tuple(name for name in names_in(node) if name in header):
            within = {_learns(part, memory) for part in walk(node)} - {None}
            # The user's function may read the index, so equal values are not enough.
            within |= {p.function for p in walk(node) if isinstance(p, Call)} & {*memory.functions}
            if not (distinct := within <= LEVEL_MAKERS.keys()):
                names = tuple(dict.fromkeys(names + counted))
            calls.setdefault(_Inputs(names, distinct), {})[node] = None
    if not calls:
        return
    _check_size({k: v for k, v in calls.items() if not k.distinct}, partitions)
    columns = list({name: None for inputs in calls for name in inputs.names})
    if not (parts := partitions.run(partial(_gather, list(calls)), columns)):
        NO_GAPS.check(request.missing, 0)
    for (inputs, nodes), gathered in zip(calls.items(), zip(*parts, strict=True), strict=True):
        evaluator = Evaluator(join_tables(gathered), memory, {})
        for node in () if inputs.distinct else request.roles.freq_weights:
            evaluator.count_by(node)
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


def _gather(wanted: Sequence[_Inputs], table: Table) -> list[list[Table]] | None:
    if not table.n:
        return None
    found = []
    for names, distinct in wanted:
        rows = np.arange(table.n)
        if distinct:
            rows = rows[~pd.DataFrame({k: table.column(k).values for k in names}).duplicated()]
        found.append(table.take(names, rows))
    return [found]


_SAMPLE_ROWS = 64
_HEAD_ROWS = 256
_CELLS = 1_000_000  # values, of data small enough to be read whole for a check
_USES_CODES = ("as.numeric", "as.double", "as.integer", "ifelse", "cbind")


class PartitionSummary(NamedTuple):
    """What the survey learns from the rows in use of one partition."""

    n_input: int = 0
    n: int = 0
    gaps: Gaps = NO_GAPS
    outcomes: Outcomes = Outcomes({})
    distinct: Mapping[str, Column] = {}  # of each variable, enough values to learn its coding
    sample: Table = Table({})  # of each column read, the first values
    highest_status: float = -np.inf


def survey(
    request: ModelSpec, partitions: Partitions, memory: Memory, scope: Mapping[str, Any]
) -> PartitionSource:
    """Evaluate `request` on partitioned data."""
    if request.beside():
        raise needs_memory("A fit with covariates or offsets")
    header = partitions.header()
    evaluator = Evaluator(header, memory, scope)
    request.check(evaluator)
    capture_scope(request, evaluator)
    learn_states(request, partitions, header, memory)
    reader = Reader(request, memory, header.numeric)
    parts, gaps = _inspect_all(reader, partitions)
    used, n = [part for part in parts if part.n], sum(part.n for part in parts)
    gaps.check(request.missing, n)

    _check_sample(request, memory, [part.sample for part in used])
    outcomes = Outcomes._make(map(join_each, zip(*(part.outcomes for part in used), strict=True)))
    distinct = join_each([part.distinct for part in used])
    design = learn_design(request, header.numeric, distinct, outcomes.nobs(n))
    status = max(part.highest_status for part in parts)
    gaps.check_censoring(outcomes, status)
    levels, batch = learn_outcomes(outcomes, n, status)
    if may_be_counts(batch) and sum(part.n_input for part in parts) * len(header.names) <= _CELLS:
        _check_not_table(reader, partitions)
    checksums = tuple(checksum(batch.take(span)) for span in spans(part.n for part in parts))

    encoder = PartitionEncoder(reader, design, levels)
    first = next(i for i, part in enumerate(parts) if part.n)
    with reader.counting_gaps(partitions):
        head = partitions.run_one(partial(_head, encoder, used[0].n), reader.names(), first)
    model = ModelRecord(
        request, header, memory, design, levels, None, gaps, sum(p.n_input for p in parts)
    )
    schema = model.schema(batch)
    return PartitionSource(partitions, encoder, model, schema, checksums, head, batch, batch)


def _inspect_all(reader: Reader, partitions: Partitions) -> tuple[list[PartitionSummary], Gaps]:
    missing, quick = reader.request.missing, reader.without_plain()
    # Unless gaps drop rows, plain predictors can wait: the next pass reads and checks them anyway.
    if missing == "drop" or not quick.names():
        quick = reader
    parts: list[PartitionSummary] = partitions.run(partial(_inspect, quick), quick.names()) or []
    gaps = reduce(add_up, (part.gaps for part in parts), NO_GAPS)
    if quick is not reader and gaps.complaint(missing):
        gaps = partitions.run(reader.gaps, reader.names())  # to name every column that has some
    return parts, gaps


def _inspect(reader: Reader, table: Table) -> list[PartitionSummary]:
    if not table.n:
        return [PartitionSummary()]
    for node in reader.request.roles.subset:
        subset = Evaluator(table, reader.memory, None).column(node)
        if subset.kind != "logical" and not np.isnan(subset.values).all():
            raise UnsupportedError("With partitioned data, subset must be true or false by row.")
    frame = reader.frame(table)
    first = (
        np.arange(min(frame.n, _SAMPLE_ROWS)) if frame.rows is None else frame.rows[:_SAMPLE_ROWS]
    )
    distinct = {}
    for label, column in frame.predictors.values.items():
        if column.labelled:
            column = column._replace(values=pd.unique(column.take(frame.rows).values))
            if column.kind == "text" and len(column.values) > MAX_TEXT_LEVELS:
                check_text(label, column.observed(), frame.n)  # before identifiers pile up
        distinct[label] = column if column.labelled else column.take(first[:1])
    sample = table.take(reader.without_plain().names(), first)
    # Copies, as a view would keep the whole partition in memory.
    outcomes = Outcomes._make(
        {label: column._replace(values=column.values.copy()) for label, column in role.items()}
        for role in frame.outcomes
    )
    return [
        PartitionSummary(
            table.n, frame.n, frame.gaps, outcomes, distinct, sample, frame.highest_status
        )
    ]


def _check_sample(request: ModelSpec, memory: Memory, parts: list[Table]) -> None:
    """Refuse what would depend on the partitioning, and note the kind of each column."""
    sample = join_tables(parts)
    calls = [node for node in walk(*request.expressions()) if isinstance(node, Call)]
    by_code = {_own_levels(arg) for c in calls if c.function in _USES_CODES for arg in c.args}
    by_code |= {_own_levels(call) for call in calls if call.function.endswith("ordered")}
    for name in sample.names:
        column, kind = sample.column(name), parts[0].column(name).kind
        memory.inputs[name] = column.without_rows()
        order_matters = kind == "ordered" or (kind == "factor" and Name(name) in by_code)
        if order_matters and kind != column.kind:
            raise DataError(
                f"The partitions disagree on the categories of {name!r}, and their order matters "
                "here. Give them all one CategoricalDtype, or use factor() with levels=."
            )
    for node in request.expressions():
        if isinstance(node, Call):
            Evaluator(sample, memory, None).value(node)  # which finds the opaque calls
    check_rowwise(request.expressions(), memory, sample, "with partitioned data")


def _check_not_table(reader: Reader, partitions: Partitions) -> None:
    """Only the columns in use are read, so a margin of a larger table is not recognised."""
    table = join_tables(partitions.run(partial(_whole, reader.names()), reader.names()))
    check_not_table(reader.request, Evaluator(table, reader.memory, None))


def _whole(names: Sequence[str], table: Table) -> list[Table] | None:
    return [table.take(names, np.arange(table.n))] if table.n else None


def _own_levels(node: Node) -> Node:
    """What lies within any calls such as ``factor(k)`` that keep the order of its levels."""
    while isinstance(node, Call) and node.function in LEVEL_MAKERS and len(node.args) == 1:
        node = node.args[0]
    return node


def _head(encoder: PartitionEncoder, n: int, table: Table) -> Matrix:
    encoder.reader.request.check_counters(table)
    batch = encoder.batch(table, n)
    assert batch is not None
    return batch.x[:_HEAD_ROWS].copy()
