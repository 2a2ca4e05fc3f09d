"""A `Source` over partitions, each of which goes through the code that serves data in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar
from zlib import crc32

import numpy as np
import pandas as pd

from sdrformula.core.batch import Batch, Schema, concatenate
from sdrformula.core.blocks import reduce_blocks
from sdrformula.core.types import Codes, Matrix
from sdrformula.data.columns import all_finite
from sdrformula.data.design import Design, split_plain
from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.memory import Memory, row_inputs
from sdrformula.data.frame import NO_GAPS, Frame, Gaps
from sdrformula.data.model import Model
from sdrformula.data.outcomes import OutcomeCoder
from sdrformula.data.partitions import Partitions, changed
from sdrformula.data.replay import overflow
from sdrformula.data.request import Request
from sdrformula.data.table import Table
from sdrformula.errors import DataError, UnsupportedError

T = TypeVar("T")


@dataclass(frozen=True)
class Reader:
    """What a worker needs in order to evaluate a request on one partition."""

    request: Request
    memory: Memory
    numeric: frozenset[str]
    skips_plain: bool = False  # leave the plain numeric predictors unread

    def names(self) -> list[str]:
        """The columns to read."""
        formula = self.request.formula
        if self.skips_plain:
            formula = replace(formula, variables=split_plain(formula, self.numeric)[1])
        return row_inputs(self.request._replace(formula=formula).expressions(), self.memory)

    def frame(self, table: Table) -> Frame:
        plain, others = split_plain(self.request.formula, self.numeric)
        plain = {} if self.skips_plain else plain
        for name in set(plain.values()) - table.numeric:
            raise DataError(f"The column {name!r} is numeric in some partitions, but not in all.")
        return Frame(self.request, Evaluator(table, self.memory, None), plain, others)

    def _gaps(self, table: Table, _: None) -> Gaps:
        with np.errstate(all="ignore"):
            return self.frame(table).choose_rows(scan=True)[1] if table.n else NO_GAPS

    def report_gaps(self, partitions: Partitions) -> None:
        """Having met a gap that is not allowed, count them all for the error message."""
        whole = replace(self, skips_plain=False)
        partitions.run(whole._gaps, whole.names()).check(self.request.missing, 1)


class NotFinite(DataError):
    """A partition's predictors are not all finite."""


class Stamp(NamedTuple):
    """Enough about a partition's outcomes to notice that it has changed or been reordered."""

    n: int
    content: int
    order: int


def _columns(batch: Batch) -> list[Any]:
    return [values for values in (*batch.y.T, *batch[2:]) if values is not None]


def stamp(outcomes: Batch) -> Stamp:
    content = order = 0
    for column in _columns(outcomes):
        values = np.ascontiguousarray(column, np.float64)
        content += int(values.view(np.uint64).sum())
        order = crc32(values.data, order)
    return Stamp(outcomes.n, content, order)


class _Reordered(DataError):
    """A partition has its rows in another order than at first, as after a shuffle in Dask."""


class Note(NamedTuple):
    """What is known about one partition before a pass, and what the pass should do with it."""

    stamp: Stamp
    complete: bool
    replaced: dict[str, Any]  # outcomes that stand in for the partition's own
    positions: Codes | None = None  # of the rows wanted
    ranks: Codes | None = None  # of the outcomes, with which to put rows back in order


@dataclass(frozen=True)
class Encoder:
    """Turns a partition into a `Batch`."""

    reader: Reader
    design: Design
    coder: OutcomeCoder

    def encode(self, table: Table, scan: bool) -> tuple[Batch | None, Codes | None]:
        """The rows in use, if any, and their positions in `table`."""
        if not table.n:
            return None, None
        with np.errstate(all="ignore"):
            frame = self.reader.frame(table)
            rows, _ = frame.choose_rows(scan)
            if not (n := frame.n if rows is None else len(rows)):
                return None, rows
            x = self.design.matrix(table, frame.values, rows, n)
            if not all_finite(x):
                raise NotFinite(str(overflow(self.design, x)))
            return self.coder.code(frame.outcomes.take(rows), n).with_x(x), rows

    def first_rows(self, table: Table, _: None) -> Matrix:
        batch, _rows = self.encode(table, scan=self.reader.request.missing == "drop")
        if batch is None:
            raise changed()
        return batch.x[:256].copy()

    def apply(self, f: Callable[[Batch], T], table: Table, note: Note) -> T | None:
        """`f` of a partition's rows, once it is certain that they are those first seen."""
        batch, _ = self.encode(table, not note.complete)
        found = Stamp(0, 0, 0) if batch is None else stamp(batch)
        if found[:2] != note.stamp[:2]:
            raise changed()
        if batch is None:
            return None
        by_position = note.positions is not None or any(map(np.ndim, note.replaced.values()))
        if by_position and found != note.stamp:
            if note.ranks is None:
                raise _Reordered
            batch = batch.take(np.lexsort(_columns(batch))[note.ranks])
            if stamp(batch) != note.stamp:
                raise changed()
        batch = _with(batch, note.replaced)
        return f(batch if note.positions is None else batch.take(note.positions))

    def scores(
        self, f: Callable[[Matrix], Matrix], table: Table
    ) -> tuple[Matrix, "pd.Index[Any] | None"]:
        batch, rows = self.encode(table, True)
        x = np.empty((0, len(self.design.columns))) if batch is None else batch.x
        return f(x), table.index if rows is None or table.index is None else table.index[rows]


def _with(batch: Batch, replaced: dict[str, Any]) -> Batch:
    """`batch` with other outcomes. A number in place of the weights multiplies them."""
    if isinstance(factor := replaced.get("weights"), float) and batch.weights is not None:
        replaced = replaced | {"weights": batch.weights * factor}
    return batch._replace(**replaced)


@dataclass(frozen=True)
class PartitionSource:
    """Predictors that stay in their partitions, beside outcomes that are held in memory.

    Workers compute a partition's own outcomes again, which is cheaper than sending them.
    """

    partitions: Partitions
    encoder: Encoder
    model: Model
    schema: Schema
    notes: tuple[Note, ...]
    first_rows: Matrix
    own: Batch
    current: Batch

    @property
    def n(self) -> int:
        return self.own.n

    def _spans(self) -> list[slice]:
        ends = np.cumsum([note.stamp.n for note in self.notes]).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def _run(self, f: Callable[[Batch], T], notes: Sequence[Note]) -> T:
        run = partial(
            self.partitions.run, partial(self.encoder.apply, f), self.encoder.reader.names()
        )
        total: T
        try:
            try:
                total = run(notes)
            except _Reordered:
                pairs = zip(notes, self._spans(), strict=True)
                total = run([note._replace(ranks=self._ranks(span)) for note, span in pairs])
        except NotFinite:
            self.encoder.reader.report_gaps(self.partitions)
            raise
        return total

    def _ranks(self, span: slice) -> Codes:
        """Rows with equal outcomes cannot be told apart, so they must be treated alike."""
        own = _columns(self.own.take(span))
        order = np.lexsort(own)
        tied = np.all([np.diff(values[order]) == 0 for values in own], axis=0)
        if any(np.diff(values[order])[tied].any() for values in _columns(self.current.take(span))):
            raise changed()
        return np.argsort(order)

    def reduce(self, f: Callable[[Batch], T], min_rows: int = 0) -> T:
        differences = _differences(self.own, self.current)
        notes = [
            note._replace(
                replaced={k: v[span] if np.ndim(v) else v for k, v in differences.items()}
            )
            for note, span in zip(self.notes, self._spans(), strict=True)
        ]
        min_rows = max(min_rows, self.partitions.block_values // len(self.schema.columns))
        return self._run(partial(reduce_blocks, f=f, min_rows=min_rows), notes)

    def head(self) -> Batch:
        return self.current.take(slice(len(self.first_rows))).with_x(self.first_rows)

    def outcomes(self) -> Batch:
        return self.current

    def with_outcomes(self, outcomes: Batch) -> "PartitionSource":
        return replace(self, current=outcomes)

    def take(self, positions: Codes) -> Batch:
        notes = []
        for note, span in zip(self.notes, self._spans(), strict=True):
            first, last = np.searchsorted(positions, [span.start, span.stop])
            notes.append(note._replace(positions=positions[first:last] - span.start))
        x = concatenate(self._run(lambda batch: [batch], notes)).x
        return self.current.take(positions).with_x(x)

    def rows(self, purpose: str) -> Batch:
        raise UnsupportedError(
            f"{purpose[:1].upper()}{purpose[1:]} needs the data in memory. Fit on all or a sample "
            "of the rows as a frame: .compute() of a Dask frame, .to_table() of a pyarrow dataset."
        )

    def narrow(self, model: Model, columns: list[int]) -> "PartitionSource":
        """The same rows with only these `columns`, which are those of `model`."""
        return replace(
            self,
            encoder=replace(self.encoder, design=model.design),
            model=model,
            schema=self.schema._replace(columns=model.design.columns),
            first_rows=self.first_rows[:, columns],
        )

    def map_rows(self, f: Callable[[Matrix], Matrix], columns: Sequence[str]) -> Any:
        names = self.encoder.reader.names()
        return self.partitions.map_rows(partial(self.encoder.scores, f), names, columns)


def _differences(own: Batch, current: Batch) -> dict[str, Any]:
    """The outcomes to send to workers; for weights that were only rescaled, just the factor."""
    pairs = zip(Batch._fields[1:], own[1:], current[1:], strict=True)
    found: dict[str, Any] = {field: new for field, old, new in pairs if new is not old}
    if found.get("weights") is not None and own.weights is not None:
        factor = float(found["weights"][0] / own.weights[0])
        if np.allclose(own.weights * factor, found["weights"], rtol=1e-15, atol=0):
            found["weights"] = factor
    return found
