"""Make the rows of a fit from a table in memory, and keep the record of how they were made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.memory import Memory
from sdrformula.data.formula.syntax import names_in
from sdrformula.data.rows.contingency import check_not_table, may_be_counts
from sdrformula.data.rows.covariates import NO_COVARIATES, Covariates, learn_covariates
from sdrformula.data.rows.model_frame import NO_GAPS, Gaps, model_frame, split_plain
from sdrformula.data.rows.model_matrix import Design, learn_design
from sdrformula.data.rows.outcomes import OutcomeLevels, learn_outcomes
from sdrformula.data.rows.request import ModelSpec
from sdrformula.data.rows.trials import split_trials
from sdrformula.data.tables.column import level_values
from sdrformula.data.tables.convert import as_column, library, to_pandas
from sdrformula.data.tables.table import Table
from sdrformula.engine.source import Batch, MemorySource, Response, Schema
from sdrformula.engine.types import Codes, Matrix
from sdrformula.errors import TooLargeError


@dataclass(frozen=True)
class ModelRecord:
    """A request, and what was learnt in evaluating it. A pickle keeps only the columns in use.

    Attributes
    ----------
    table
        The data; for partitioned data, their columns with no rows.
    rows
        The positions in `table` of the rows in use; None for all.
    starts
        If rows were split into successes and failures, where in `rows` each of them starts.
    """

    request: ModelSpec
    table: Table
    memory: Memory
    design: Design
    levels: OutcomeLevels
    rows: Codes | None
    gaps: Gaps
    n_input: int
    covariates: Covariates = NO_COVARIATES
    starts: Codes | None = None

    def __getstate__(self) -> dict[str, Any]:
        nodes = self.request.expressions()
        table, memory = self.table.for_saving(names_in(*nodes)), self.memory.for_saving(nodes)
        return vars(self) | {"table": table, "memory": memory}

    def keep(self, positions: Sequence[int]) -> "ModelRecord":
        """The model with only the terms at these positions."""
        design = self.design.keep(positions)
        text = self.request.text and design.formula.text()
        request = self.request._replace(formula=design.formula, text=text)
        return replace(self, request=request, design=design)

    def schema(self, outcomes: Batch) -> Schema:
        """The names for rows with these `outcomes`."""
        design, levels, weighted = self.design, self.levels, outcomes.weights is not None
        schema = Schema(design.columns, levels.responses, levels.groups, weighted, design.factors)
        return schema if self.covariates is NO_COVARIATES else self.covariates.named(schema)

    def class_labels(self, response: Response) -> "pd.Index[Any]":
        """The user's own value for each level of a class response, in the type that it came in."""
        node = self.request.formula.response
        assert node is not None
        assert response.levels is not None
        levels = list(response.levels)
        for name in names_in(node):
            raw = self.table.raw(name) if name in self.table else self.memory.variables.get(name, 0)
            if name not in response.name or isinstance(raw, Table) or np.ndim(raw) != 1:
                continue
            values = pd.Series(
                raw if library(raw) in ("numpy", "pandas") else to_pandas(as_column(raw, name))
            )
            if isinstance(values.dtype, pd.CategoricalDtype):
                values = pd.Series(values.dtype.categories, dtype=values.dtype)
            elif values.empty and values.dtype.kind in "iuf":  # the rows are out of core
                values = (
                    pd.Series(pd.to_numeric(levels, errors="coerce")).dropna().astype(values.dtype)
                )
            values = values.dropna().drop_duplicates()
            column = as_column(values, name).as_factor(levels)
            position = {text: i for i, text in enumerate(column.lookup(column.levels, None))}
            if position.keys() >= set(levels):
                if values.dtype == "float16":  # pandas has no index of those
                    values = values.astype("float32")
                return pd.Index(values.array.take([position[level] for level in levels]))
        return pd.Index(level_values(levels).tolist())

    def index(self) -> "pd.Index[Any]":
        """Index labels of the rows in use."""
        index = pd.RangeIndex(self.n_input) if self.table.index is None else self.table.index
        return index if self.rows is None else index[self.rows]


MAX_GROWTH_BYTES = 8 << 30
CHEAP_TO_COPY = 1_000_000  # cells, which take about a millisecond


def table_source(
    request: ModelSpec, table: Table, memory: Memory, scope: Mapping[str, Any]
) -> "TableSource":
    """Evaluate `request` on `table`."""
    if table.shared:  # plain columns are left out, as x will be their copy
        others = split_plain(request.formula, table.numeric)[1]
        table = table.own(names_in(*request.expressions(others)))
    evaluator = Evaluator(table, memory, scope)
    request.check(evaluator)
    if table.n == 0:
        NO_GAPS.check(request.missing, 0)
    for node in request.roles.freq_weights:
        evaluator.count_by(node)
    frame = model_frame(request, table.numeric, evaluator)
    frame.gaps.check_censoring(frame.outcomes, frame.highest_status)
    frame.gaps.check(request.missing, frame.n)
    starts = None
    if request.binomial:
        frame, starts = split_trials(frame, request.formula.response_label)
    predictors, outcomes, rows, gaps, status = frame
    nobs = outcomes.nobs(frame.n)
    used = {k: v.take(rows) if v.labelled else v for k, v in predictors.values.items()}
    design = learn_design(request, table.numeric, used, nobs)
    _check_growth(design, frame.n)
    levels, batch = learn_outcomes(outcomes, frame.n, status)
    if may_be_counts(batch):
        check_not_table(request, Evaluator(table, memory, None))
    covariates = NO_COVARIATES
    if outcomes.covariates or outcomes.offsets:
        covariates = learn_covariates(request, outcomes, frame.n)
        batch = covariates.add_to(batch, outcomes)
        if batch.covariates is not None:
            covariates.design.check_products(batch.covariates, slice(None))
    x = design.encode(frame)
    if table.shared:
        table = _detached(table, predictors.plain, design, x if rows is None else None)
    model = ModelRecord(
        request, table, memory, design, levels, rows, gaps, predictors.n, covariates, starts
    )
    return TableSource(batch.with_x(x), model.schema(batch), model)


def _detached(table: Table, plain: Mapping[str, str], design: Design, x: Matrix | None) -> Table:
    """`table` with its own copies of the `plain` columns, which `x` has if it has every row.

    Only an `update` that names them can need the other columns, so many are left where they are.
    """
    terms = (term for term in design.terms if term.label in plain)
    doubles = {} if x is None else {plain[t.label]: x[:, t.columns[0]] for t in terms}
    table = table.own(plain.values(), doubles)
    cheap = len(table.shared) * (table.n or 0) <= CHEAP_TO_COPY
    return table.own(table.shared) if cheap else table


class TableSource(MemorySource):
    """Rows in memory. They pickle as their model, so that x is not stored beside its columns."""

    def __init__(self, batch: Batch, schema: Schema, model: ModelRecord) -> None:
        batch.x.setflags(write=False)
        batch.y.setflags(write=False)
        super().__init__(batch, schema)
        self.model, self.data = model, model.table

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.model, self.outcomes(), self.schema)

    def with_outcomes(self, outcomes: Batch) -> "TableSource":
        return TableSource(outcomes.with_x(self.batch.x), self.schema, self.model)

    def keep(self, model: ModelRecord, columns: list[int]) -> "TableSource":
        """The same rows with only these `columns`, which are those of `model`."""
        batch = self.batch.with_x(self.batch.x[:, columns])
        return TableSource(batch, model.schema(batch), model)

    def map_rows(self, f: Callable[[Matrix], Matrix], columns: Sequence[str]) -> pd.DataFrame:
        batch, index = self.as_given()
        return pd.DataFrame(f(batch.x), index, list(columns), copy=False)

    def as_given(self) -> tuple[Batch, "pd.Index[Any]"]:
        """The rows and their index, with successes and failures joined again: y is their share."""
        batch, index, starts = self.batch, self.model.index(), self.model.starts
        if starts is None:
            return batch, index
        assert batch.counts is not None
        summed = (batch.counts * batch.y[:, 0], batch.counts, batch.case_weights())
        successes, counts, weights = (np.add.reduceat(values, starts) for values in summed)
        share = (successes / counts)[:, None]
        return batch.take(starts).replace(y=share, counts=counts, weights=weights), index[starts]


def _restore(model: ModelRecord, outcomes: Batch, schema: Schema) -> TableSource:
    predictors = model.design.predictors(Evaluator(model.table, model.memory, None))
    return TableSource(outcomes.with_x(model.design.matrix(predictors, model.rows)), schema, model)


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
