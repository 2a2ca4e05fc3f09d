"""A `Source` whose predictors stay in their partitions, beside outcomes that are held in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.memory import Memory, row_inputs
from sdrformula.data.lazy.partitions import Partitions
from sdrformula.data.lazy.unchanged import (
    Checksum,
    CrossProducts,
    FirstPass,
    Reordered,
    as_at_first,
    changed,
    outcome_ranks,
)
from sdrformula.data.rows.model import ModelRecord
from sdrformula.data.rows.model_frame import NO_GAPS, Gaps, ModelFrame, model_frame, split_plain
from sdrformula.data.rows.model_matrix import Design
from sdrformula.data.rows.outcomes import OutcomeLevels
from sdrformula.data.rows.request import ModelSpec
from sdrformula.data.tables.table import Table
from sdrformula.engine.source import Batch, Schema, reduce_blocks
from sdrformula.engine.types import Codes, Matrix
from sdrformula.errors import DataError, UnsupportedError


class Incomplete(DataError):
    """A partition has gaps that are not allowed."""


@dataclass(frozen=True)
class Reader:
    """Evaluates a request on partitions whose `numeric` columns are these."""

    request: ModelSpec
    memory: Memory
    numeric: frozenset[str]

    def names(self) -> list[str]:
        """The columns to read."""
        return row_inputs(self.request.expressions(), self.memory)

    def without_plain(self) -> "Reader":
        """A reader that leaves out the predictors that are just numeric columns."""
        formula = self.request.formula
        formula = replace(formula, variables=split_plain(formula, self.numeric)[1])
        return replace(self, request=self.request._replace(formula=formula))

    def frame(self, table: Table) -> ModelFrame:
        return model_frame(self.request, self.numeric, Evaluator(table, self.memory, None))

    def gaps(self, table: Table) -> Gaps:
        return self.frame(table).gaps if table.n else NO_GAPS

    @contextmanager
    def counting_gaps(self, partitions: Partitions) -> Iterator[None]:
        """On meeting a gap that is not allowed, count them all for the error message."""
        try:
            yield
        except Incomplete:
            gaps = partitions.run(self.gaps, self.names())
            raise DataError(gaps.complaint(self.request.missing)) from None


@dataclass(frozen=True)
class PartitionEncoder:
    """Turns a partition into a `Batch`, by the design and levels that the survey found."""

    reader: Reader
    design: Design
    levels: OutcomeLevels

    def _encode(self, table: Table) -> tuple[Batch | None, Codes | None]:
        """The rows in use, if there are any, and their positions in `table`."""
        if not table.n:
            return None, None
        frame = self.reader.frame(table)
        if complaint := frame.gaps.complaint(self.reader.request.missing):
            raise Incomplete(complaint)
        if not frame.n:
            return None, frame.rows
        outcomes = self.levels.encode(frame.outcomes, frame.n)
        return outcomes.with_x(self.design.encode(frame)), frame.rows

    def batch(self, table: Table, n: int) -> Batch | None:
        """The rows in use, of which the survey found `n`."""
        batch = self._encode(table)[0]
        if n != (0 if batch is None else batch.n):
            raise changed()
        return batch

    def scores(
        self, f: Callable[[Matrix], Matrix], table: Table
    ) -> tuple[Matrix, "pd.Index[Any] | None"]:
        """``f(x)`` for the rows in use, and their index."""
        batch, rows = self._encode(table)
        x = np.empty((0, len(self.design.columns))) if batch is None else batch.x
        return f(x), table.index if rows is None or table.index is None else table.index[rows]


T = TypeVar("T")


class Assignment(NamedTuple):
    """What a worker is told about its partition.

    It computes the partition's own outcomes again, which is cheaper than sending them.
    """

    checksum: Checksum
    replaced: Mapping[str, Any] = {}  # outcomes that stand in for the partition's own
    positions: Codes | None = None  # of the rows wanted
    ranks: Codes | None = None  # with which to put shuffled rows back in order


def _apply(
    f: Callable[[Batch], T], encoder: PartitionEncoder, assignment: Assignment, table: Table
) -> tuple[CrossProducts, T] | None:
    if (own := encoder.batch(table, assignment.checksum.n)) is None:
        return None
    own = as_at_first(own, assignment.checksum, assignment.ranks)
    batch = own.replace(**assignment.replaced)
    if isinstance(batch.weights, float):
        batch = batch.replace(weights=own.weights * assignment.replaced["weights"])
    return CrossProducts.of(own), f(
        batch if assignment.positions is None else batch.take(assignment.positions)
    )


@dataclass(frozen=True)
class PartitionSource:
    """Rows in partitions. `own` has their outcomes as read, and `current` as the fit wants them."""

    data: Partitions
    encoder: PartitionEncoder
    model: ModelRecord
    schema: Schema
    checksums: tuple[Checksum, ...]
    first_rows: Matrix
    own: Batch
    current: Batch
    first_pass: FirstPass = field(default_factory=FirstPass)

    @property
    def n(self) -> int:
        return self.own.n

    def reduce(self, f: Callable[[Batch], T], min_rows: int = 0) -> T:
        differences = _differences(self.own, self.current)
        assignments = [
            Assignment(first, {k: v[span] if np.ndim(v) else v for k, v in differences.items()})
            for first, span in zip(self.checksums, self._spans(), strict=True)
        ]
        return self._run(partial(reduce_blocks, f=f, min_rows=min_rows), assignments)

    def head(self) -> Batch:
        return self.current.take(slice(len(self.first_rows))).with_x(self.first_rows)

    def outcomes(self) -> Batch:
        return self.current

    def with_outcomes(self, outcomes: Batch) -> "PartitionSource":
        return replace(self, current=outcomes)

    def take(self, positions: Codes) -> Batch:
        assignments = []
        for first, span in zip(self.checksums, self._spans(), strict=True):
            start, stop = np.searchsorted(positions, [span.start, span.stop])
            assignments.append(Assignment(first, positions=positions[start:stop] - span.start))
        x = np.concatenate(self._run(lambda batch: [batch.x], assignments))
        return self.current.take(positions).with_x(x)

    def rows(self, purpose: str) -> Batch:
        raise needs_memory(purpose)

    def keep(self, model: ModelRecord, columns: list[int]) -> "PartitionSource":
        """The same rows with only these `columns`, which are those of `model`."""
        reader = self.encoder.reader
        if not model.gaps.n_missing:  # otherwise the other variables still decide which rows go
            reader = replace(reader, request=model.request)
        return replace(
            self,
            encoder=replace(self.encoder, reader=reader, design=model.design),
            model=model,
            schema=model.schema(self.own),
            first_rows=self.first_rows[:, columns],
            first_pass=self.first_pass.keep(columns),
        )

    def map_rows(self, f: Callable[[Matrix], Matrix], columns: Sequence[str]) -> Any:
        names = self.encoder.reader.names()
        return self.data.map_rows(partial(self.encoder.scores, f), names, columns)

    def _spans(self) -> list[slice]:
        return spans(first.n for first in self.checksums)

    def _run(self, f: Callable[[Batch], T], assignments: Sequence[Assignment]) -> T:
        """One pass; or two, if the first finds that rows have changed places."""
        try:
            return self._pass(f, assignments)
        except Reordered:
            ranks = (outcome_ranks(self.own.take(s), self.current.take(s)) for s in self._spans())
            return self._pass(
                f, [n._replace(ranks=r) for n, r in zip(assignments, ranks, strict=True)]
            )

    def _pass(self, f: Callable[[Batch], T], assignments: Sequence[Assignment]) -> T:
        tasks = [partial(_apply, f, self.encoder, assignment) for assignment in assignments]
        with self.encoder.reader.counting_gaps(self.data):
            products, total = self.data.run(tasks, self.encoder.reader.names())
        self.first_pass.check(products, self.schema.columns)
        return total


def needs_memory(purpose: str) -> UnsupportedError:
    return UnsupportedError(
        f"{purpose[:1].upper()}{purpose[1:]} needs the data in memory. Fit on all or a sample "
        "of the rows as a frame: .compute() of a Dask frame, .to_table() of a pyarrow dataset."
    )


def spans(sizes: Iterable[int]) -> list[slice]:
    """Where partitions of these sizes lie among all the rows."""
    return [slice(start, stop) for start, stop in pairwise(np.cumsum([0, *sizes]).tolist())]


def _differences(own: Batch, current: Batch) -> dict[str, Any]:
    """The outcomes to send to workers; for weights that were only rescaled, just the factor."""
    found = {k: new for k, new in vars(current).items() if k != "x" and new is not vars(own)[k]}
    if found.get("weights") is not None and own.weights is not None:
        factor = float(found["weights"][0] / own.weights[0])
        if np.allclose(own.weights * factor, found["weights"], rtol=1e-15, atol=0):
            found["weights"] = factor
    return found
