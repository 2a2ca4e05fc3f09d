"""What acts beside the index: columns of covariates, a factor that is absorbed, and offsets."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.syntax import Node
from sdrformula.data.formula.terms import Formula
from sdrformula.data.rows.model_matrix import Coding, Design, lay_out, learn_coding, term_columns
from sdrformula.data.rows.outcomes import Outcomes, evaluate_offsets
from sdrformula.data.rows.request import NO_TERMS, ModelSpec
from sdrformula.data.tables.column import Column
from sdrformula.data.tables.misread import check_labels
from sdrformula.engine.source import Batch, Schema
from sdrformula.engine.types import Mask
from sdrformula.errors import DataError, check_memory

MOST_CODED_LEVELS = 50


class Absorbed(NamedTuple):
    """A factor that is kept as codes, since it has too many levels to be given columns."""

    label: str
    node: Node
    levels: tuple[str, ...]

    @property
    def coding(self) -> Coding:
        return Coding(self.levels, self.levels)


class Covariates(NamedTuple):
    """How a fit makes the `covariates`, `absorbed` and `offset` of a `Batch`."""

    design: Design = Design(NO_TERMS, (), frozenset(), True)
    absorbed: Absorbed | None = None
    offsets: tuple[Node, ...] = ()

    def variables(self) -> dict[str, Node]:
        """The expression behind each label, without the offsets."""
        absorbed = {self.absorbed.label: self.absorbed.node} if self.absorbed else {}
        return self.design.formula.variables | absorbed

    def nodes(self) -> tuple[Node, ...]:
        return (*self.variables().values(), *self.offsets)

    def codings(self) -> dict[str, Coding]:
        absorbed = {self.absorbed.label: self.absorbed.coding} if self.absorbed else {}
        return self.design.codings | absorbed

    def named(self, schema: Schema) -> Schema:
        """`schema` with the names of the covariates' columns, and the absorbed levels."""
        levels = self.absorbed.levels if self.absorbed else ()
        return schema._replace(covariates=self.design.columns, absorbed=levels)

    def evaluate(self, evaluator: Evaluator) -> Outcomes:
        values = {label: evaluator.variable(node) for label, node in self.variables().items()}
        return Outcomes({}, covariates=values, offsets=evaluate_offsets(self.offsets, evaluator))

    def add_to(self, batch: Batch, values: Outcomes) -> Batch:
        """`batch` with the covariates that have these `values`. A missing level has the code −1."""
        if self.design.parts:
            blocks = [term_columns(p, values.covariates.__getitem__) for p in self.design.parts]
            batch = batch.replace(covariates=np.concatenate(blocks, axis=1, dtype=np.float64))
        if own := self.absorbed:
            factor = own.coding.recode(own.label, values.covariates[own.label])
            batch = batch.replace(absorbed=factor.codes())
        if self.offsets:
            batch = batch.replace(offset=sum(column.values for column in values.offsets.values()))
        return batch


NO_COVARIATES = Covariates()


def blanked(batch: Batch, incomplete: Mask) -> Batch:
    """`batch` with NaN throughout x in the `incomplete` rows, and 0 for what is beside it."""
    if not incomplete.any():
        return batch
    fields = {"x": np.where(incomplete[:, None], np.nan, batch.x)}
    for name in ("group", "covariates", "absorbed", "offset"):
        if (values := getattr(batch, name)) is not None:
            fields[name] = np.where(incomplete, 0, values.T).T
    return batch.replace(**fields)


def learn_covariates(request: ModelSpec, outcomes: Outcomes, n: int) -> Covariates:
    """The covariates of a fit whose `n` rows have these `outcomes`."""
    formula, values, nobs = request.covariates, outcomes.covariates, outcomes.nobs(n)
    if absorbed := _absorbed(formula, values, nobs):
        formula = formula.keep(term for term in formula.terms if term != (absorbed.label,))
    codings = tuple(_coding(label, values[label], nobs) for label in formula.variables)
    backticks = request.text is not None
    design = lay_out(formula, frozenset(), codings, backticks, request.formula.terms)
    remedy = "Only one factor is absorbed, and none in an interaction: merge the others' levels."
    check_memory(f"{len(design.columns):,} columns of covariates", n * len(design.columns), remedy)
    return Covariates(design, absorbed, request.offsets)


def _absorbed(formula: Formula, values: Mapping[str, Column], n: int) -> Absorbed | None:
    """The factor with the most levels among those in no interaction, if they are too many."""
    uses = Counter(label for term in formula.terms for label in term)
    alone = (term[0] for term in formula.terms if len(term) == uses[term[0]] == 1)
    levels = {label: values[label].observed() for label in alone if values[label].labelled}
    label = max(levels, key=lambda label: len(levels[label]), default="")
    if len(levels.get(label, ())) <= MOST_CODED_LEVELS:
        return None
    check_labels(label, values[label], n, many=True)
    return Absorbed(label, formula.variables[label], levels[label])


def _coding(label: str, column: Column, n: int) -> Coding:
    """As ``lm`` does, drop the levels that no row has: the baseline might be one of them."""
    if column.labelled and len(seen := column.observed()) < 2:
        raise DataError(f"The covariate {label} is {seen[0]!r} in every row used. Leave it out.")
    coding = learn_coding(label, column, n)
    return coding._replace(levels=coding.seen)
