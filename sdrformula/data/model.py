"""A request joined to its data: the design, the rows in use, and how they are saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdrformula.core.batch import Batch, Schema
from sdrformula.core.source import MemorySource
from sdrformula.core.types import Codes, Matrix
from sdrformula.data.columns import Column, all_finite
from sdrformula.data.design import Design, learn_coding, make_design, split_plain
from sdrformula.data.diagnose import check_dotted, check_text
from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.memory import Memory, row_inputs
from sdrformula.data.formula.syntax import Name, names_in
from sdrformula.data.frame import Frame, Gaps
from sdrformula.data.outcomes import OutcomeCoder
from sdrformula.data.replay import evaluate_variables, overflow
from sdrformula.data.request import Request
from sdrformula.data.table import Table
from sdrformula.errors import DataError, FormulaError, TooLargeError, warn

MAX_GROWTH_BYTES = 8 << 30


@dataclass(frozen=True)
class Model:
    """All that is needed to build the rows again. A pickle keeps only the columns in use."""

    request: Request
    table: Table
    memory: Memory
    design: Design
    rows: Codes | None
    gaps: Gaps
    n_input: int
    not_stored: frozenset[str] = frozenset()

    def __getstate__(self) -> dict[str, Any]:
        table = self.table.only(names_in(*self.request.expressions()))
        left_out = self.not_stored | {name for name in self.table.names if name not in table}
        return vars(self) | {"table": table, "not_stored": left_out}

    def keep(self, positions: Sequence[int]) -> "Model":
        design = self.design.keep(positions)
        text = self.request.text and design.formula.text()
        request = self.request._replace(formula=design.formula, text=text)
        return replace(self, request=request, design=design)

    def inputs(self) -> list[str]:
        """The names that new rows must supply."""
        return row_inputs(self.design.formula.variables.values(), self.memory)


class ModelSource(MemorySource):
    """Rows in memory. They pickle as their model, so that x is not stored beside its columns."""

    def __init__(self, batch: Batch, schema: Schema, model: Model) -> None:
        batch.x.setflags(write=False)
        batch.y.setflags(write=False)
        super().__init__(batch, schema)
        self.model = model

    def with_outcomes(self, outcomes: Batch) -> "ModelSource":
        return ModelSource(outcomes.with_x(self.batch.x), self.schema, self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.model, self.outcomes(), self.schema)


def _restore(model: Model, outcomes: Batch, schema: Schema) -> ModelSource:
    evaluator = Evaluator(model.table, model.memory, None)
    with np.errstate(all="ignore"):
        values = evaluate_variables(model.design, evaluator)
        x = model.design.matrix(model.table, values, model.rows, outcomes.n)
    return ModelSource(outcomes.with_x(x), schema, model)


def check_formula(request: Request, evaluator: Evaluator) -> None:
    """Check what can be checked before any row is read."""
    formula, table = request.formula, evaluator.table
    for node in formula.removed:
        for name in names_in(node):
            if name not in table:
                Evaluator(table, Memory(), evaluator.scope).name(name)
    if isinstance(formula.response, Name) and formula.response.name not in table:
        evaluator.name(formula.response.name)
    check_dotted(formula.dotted, table)
    for note in formula.notes:
        warn(note)
    if not formula.terms:
        raise FormulaError("The formula has no predictors. Name some after '~', or use '.'.")


def learn_design(
    request: Request, numeric: frozenset[str], values: Mapping[str, Column], n: int
) -> Design:
    """The design for `n` rows on which the variables, plain columns apart, take these `values`."""
    codings = []
    for label, column in values.items():
        if column.kind == "text":
            check_text(label, column.observed(), n)
        codings.append(learn_coding(label, column))
    return make_design(request.formula, numeric, tuple(codings), request.text is not None)


def build(
    request: Request,
    table: Table,
    memory: Memory,
    scope: Mapping[str, Any],
    not_stored: frozenset[str] = frozenset(),
) -> ModelSource:
    """Evaluate `request` on data in memory."""
    evaluator = Evaluator(table, memory, scope)
    check_formula(request, evaluator)
    if table.n == 0:
        raise DataError("There are no rows to fit.")
    with np.errstate(all="ignore"):
        frame = Frame(request, evaluator, *split_plain(request.formula, table.numeric))
        # Most data are complete, and then one sum over x is the only check that they need.
        found = _assemble(request, frame, scan=False) if frame.looks_complete() else None
        found = found or _assemble(request, frame, scan=True)
    assert found is not None
    x, design, rows, gaps = found
    coder, outcomes = OutcomeCoder(), frame.outcomes.take(rows)
    batch = coder.code(outcomes, len(x)).with_x(x)
    model = Model(request, table, memory, design, rows, gaps, frame.n, not_stored)
    return ModelSource(batch, coder.schema(outcomes, design.columns), model)


def _assemble(
    request: Request, frame: Frame, scan: bool
) -> tuple[Matrix, Design, Codes | None, Gaps] | None:
    """Choose the rows and fill x; None if it turns out that a `scan` for gaps is needed."""
    rows, gaps = frame.choose_rows(scan)
    n = frame.n if rows is None else len(rows)
    gaps.check(request.missing, n)
    used = {k: v.take(rows) if v.labelled else v for k, v in frame.values.items()}
    design = learn_design(request, frame.table.numeric, used, n)
    _check_growth(design, n)
    x = design.matrix(frame.table, frame.values, rows, n)
    if all_finite(x):
        return x, design, rows, gaps
    if scan:
        raise overflow(design, x)
    return None


def _check_growth(design: Design, n: int) -> None:
    if 8 * n * len(design.columns) <= MAX_GROWTH_BYTES:
        return
    given = {part.label: len(part.coding.suffixes) for parts in design.parts for part in parts}
    if (extra := 8 * n * (len(design.columns) - sum(given.values()))) > MAX_GROWTH_BYTES:
        raise TooLargeError(
            f"Factors and interactions make {len(design.columns):,} columns, which adds "
            f"{extra / 2**30:,.0f} GiB; the limit is {MAX_GROWTH_BYTES >> 30} GiB. Use fewer "
            "levels or terms, or pass the data as a Dask frame."
        )
