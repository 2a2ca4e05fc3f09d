"""Give new rows the columns that the rows of a fit have, without holding any of those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from sdrformula.data import plain
from sdrformula.data.formula.disclosure import disclosure
from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.memory import Memory, row_inputs
from sdrformula.data.formula.rowwise import check_rowwise
from sdrformula.data.formula.syntax import Constant, Node, deparse, names_in, walk
from sdrformula.data.lazy import as_partitions
from sdrformula.data.rows.covariates import NO_COVARIATES, Absorbed, Covariates, blanked
from sdrformula.data.rows.model import ModelRecord
from sdrformula.data.rows.model_frame import incomplete_rows
from sdrformula.data.rows.model_matrix import Design
from sdrformula.data.rows.outcomes import group_codes
from sdrformula.data.tables.arrays import has_names, shape_of, with_names
from sdrformula.data.tables.misread import absent_column
from sdrformula.data.tables.table import Table, as_table, copied
from sdrformula.engine.source import Batch, Schema
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError, FormulaError, UnsupportedError

ClassLabels = tuple["pd.Index[Any] | None", ...]


def response_classes(model: ModelRecord, schema: Schema) -> ClassLabels:
    """For each response, the user's own label for each class; None if it has no classes."""
    return tuple(model.class_labels(r) if r.levels else None for r in schema.responses)


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a fit turns new rows into a `Batch`, and class codes into labels. It holds no rows.

    Attributes
    ----------
    schema : Schema
        The names of the columns of x, the responses and the groups.
    classes : tuple
        For each response, the user's own label for each class; None if it has no classes.
    group
        The expressions that give a row's group, or the reason why new rows can have none.
    exog
        After a fit to arrays, the names given to their columns.
    known
        The columns of the fitted data, by which a labelled row is told from a column.
    stacked
        The names of covariates that came as an array. A new array has them after those of `exog`.
    private
        Why it cannot be saved, if its memory has a column's values.
    """

    design: Design
    memory: Memory
    schema: Schema
    classes: ClassLabels
    group: tuple[Node, ...] | str
    exog: tuple[str, ...]
    known: tuple[str, ...] = ()
    covariates: Covariates = NO_COVARIATES
    stacked: tuple[str, ...] = ()
    private: str = ""

    @classmethod
    def of(cls, model: ModelRecord, schema: Schema) -> Self:
        """The encoding of a fit, or an error if its formula cannot be replayed."""
        request, memory = model.request, model.memory
        nodes = [*model.design.formula.variables.values(), *model.covariates.nodes()]
        check_rowwise(nodes, memory, model.table, "on new rows")
        group: tuple[Node, ...] | str = model.request.roles.group
        try:
            if any(
                name.endswith("=") and name in memory.variables
                for name in names_in(*model.request.roles.group)
            ):
                raise UnsupportedError(
                    "group= was an array, so the groups of new rows are unknown. Fit with the name "
                    'of a column, as in group="site".'
                )
            check_rowwise(model.request.roles.group, memory, model.table, "on new rows")
            nodes += model.request.roles.group
        except UnsupportedError as error:
            group = str(error)
        classes = response_classes(model, schema)
        private = disclosure(nodes, memory, model.table, model.n_input)
        memory, exog, known = memory.for_new_rows(nodes), request.exog, model.table.names
        stacked = tuple(name for name in request.arrays() if exog and name not in exog)
        design, covariates = model.design, model.covariates
        return cls(
            design, memory, schema, classes, group, exog, known, covariates, stacked, private
        )

    @property
    def absorbed_label(self) -> str | None:
        """The covariate whose levels are `schema.absorbed`, as in "factor(firm)"."""
        return self.covariates.absorbed.label if self.covariates.absorbed else None

    def to_dict(self) -> dict[str, Any]:
        """Plain values that ``json.dumps`` accepts. Python functions are named, not saved."""
        if self.private:
            raise UnsupportedError(f"A saved file never holds the data, but {self.private}.")
        group, schema = self.group, self.schema
        beside = {"covariates": _write_covariates(self.covariates, self.stacked)}
        return {
            "columns": list(schema.columns),
            **plain.write_design(self.design),
            **plain.write_memory(self.memory, self._shown()),
            "responses": list(map(plain.write_response, schema.responses, self.classes)),
            "groups": list(schema.groups),
            "group": group if isinstance(group, str) else list(map(plain.write_expression, group)),
            "weighted": schema.weighted,
            "positional": list(self.exog),
            **(beside if self.covariates.nodes() else {}),
        }

    def _shown(self) -> set[str]:
        """The labels that name a column or a group, or that the formula itself has."""
        codings = (*self.design.codings.values(), *self.covariates.codings().values())
        shown = {level for coding in codings for level in coding.levels}
        nodes = [*self.design.formula.variables.values(), *self.covariates.nodes()]
        if not isinstance(self.group, str):
            nodes += self.group
            shown.update(self.schema.groups, *(name.split(":") for name in self.schema.groups))
        shown.update(str(node.value) for node in walk(*nodes) if isinstance(node, Constant))
        return shown.union(*(column.levels for column in self.memory.constants.values()))

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], context: Mapping[str, Any] | None = None) -> Self:
        """The inverse of `to_dict`. `context` has the user's functions, by their exact names."""
        try:
            columns, group = plain.texts(saved["columns"]), saved["group"]
            design = plain.read_design(saved, len(columns))
            covariates, stacked = _read_covariates(saved.get("covariates"))
            nodes = [*design.formula.variables.values(), *covariates.nodes()]
            if not isinstance(group, str):
                nodes += (group := tuple(map(plain.read_expression, plain.texts(group))))
            pairs = list(map(plain.read_response, saved["responses"]))
            responses, classes = tuple(r for r, _ in pairs), tuple(c for _, c in pairs)
            groups, weighted = plain.texts(saved["groups"]), plain.flag(saved["weighted"])
            if bool(groups) != bool(group):
                raise ValueError("the groups do not match their expressions")
            schema = covariates.named(Schema(columns, responses, groups, weighted, design.factors))
            exog = plain.texts(saved["positional"])
            memory = plain.read_memory(saved, nodes, context or {})
            return cls(design, memory, schema, classes, group, exog, (), covariates, stacked)
        except FormulaError:
            raise
        except (
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            OverflowError,
            RecursionError,
        ) as error:
            raise DataError(f"its encoding has the fault {error!r}") from error

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that new rows need for x."""
        return row_inputs(self.design.formula.variables.values(), self.memory)

    def encode(self, data: Any) -> tuple[Matrix, "pd.Index[Any]"]:
        """x for new rows, matched by name, with NaN in incomplete rows; and their index."""
        table = self._table(data)
        x = self._matrix(table)
        return x, pd.RangeIndex(len(x)) if table.index is None else table.index

    def new_rows(self, data: Any) -> tuple[Batch, "pd.Index[Any]"]:
        """New rows with their group, covariates and offset, but no y; and their index.

        A row that has anything missing is NaN throughout x, and 0 in the rest.
        """
        if isinstance(self.group, str):
            raise DataError(self.group)
        roles = {"each row's group": self.group, "the covariates": self.covariates.nodes()}
        needed = {name: why for why in roles for name in row_inputs(roles[why], self.memory)}
        table = self._table(data, list(needed))
        x = self._matrix(table)
        for name, why in needed.items():
            if name not in table:
                raise DataError(f"The new data need the column {name!r}, for {why}.")
        evaluator = Evaluator(table, self.memory, None)
        evaluator.n = n = len(x)  # which a dict may not agree on
        values = self.covariates.evaluate(evaluator)
        group = {deparse(node): evaluator.variable(node) for node in self.group}
        batch = self.covariates.add_to(Batch(x, np.empty((n, 0))), values)
        if group:
            batch = batch.replace(group=group_codes(group.values(), self.schema.groups))
        incomplete = incomplete_rows(values._replace(group=group).labelled(), n)
        return blanked(batch, incomplete), pd.RangeIndex(n) if table.index is None else table.index

    def map_rows(self, f: Callable[[Matrix], Matrix], columns: Sequence[str], data: Any) -> Any:
        """A frame of ``f(x)`` for new rows.

        A Dask frame gives a Dask frame, and a pyarrow dataset a ``pyarrow.RecordBatchReader``.
        """
        if lazy := as_partitions(data):
            self._check_columns(lazy.header())
            return lazy.map_rows(lambda t: (f(self._matrix(t)), t.index), self.inputs, columns)
        x, index = self.encode(data)
        return pd.DataFrame(f(x), index, list(columns), copy=False)

    def _table(self, data: Any, also: Sequence[str] = ()) -> Table:
        """`data` as a table. Arrays are taken only where the order of columns is beyond doubt."""
        if data is None:
            raise UnsupportedError("A saved file holds no training rows. Pass the rows, as data=.")
        if as_partitions(data):
            raise UnsupportedError("New rows must be in memory here; only transform() stays lazy.")
        needed = list(dict.fromkeys([*self.inputs, *also]))
        # A frame that was a matrix term may come as its own columns.
        columns = {column for name in needed for column in self._columns(name) or (name,)}
        if isinstance(data, pd.Series) and self._is_a_row(data, columns):
            data = data.to_dict()
        if isinstance(data, Mapping):
            used = (value for name, value in data.items() if name in needed or name in columns)
            if not any(map(is_list_like, used)):
                data = {name: [value] for name, value in data.items() if not is_list_like(value)}
        if has_names(data) or (isinstance(data, pd.DataFrame) and columns <= {*map(str, data)}):
            return self._by_name(as_table(data), needed)
        return self._by_position(copied(data) if isinstance(data, list | tuple) else data, needed)

    def _columns(self, name: str) -> tuple[str, ...] | None:
        """The column names of a matrix variable, if it had any."""
        known = self.memory.inputs.get(name)
        return None if known is None else known.names

    def _is_a_row(self, series: "pd.Series[Any]", columns: set[str]) -> bool:
        """Whether it is labelled by variables, and not by rows."""
        return bool(series.index.isin([*columns, *self.known]).any())

    def _by_name(self, table: Table, needed: Sequence[str]) -> Table:
        for name in needed:
            if name not in table and (own := self._columns(name)) and all(c in table for c in own):
                table = table.plus({name: table.only(own)})
        return table

    def _by_position(self, data: Any, needed: Sequence[str]) -> Table:
        what, exog = "The new data", self.exog
        width = shape_of(data, what)[1:]
        if exog and set(needed) <= set(everything := exog + self.stacked):
            if not width and (len(exog) > 1 or not set(needed) <= set(exog)):
                data, width = np.asanyarray(data)[None], (len(data),)
            if width == (len(everything),):
                return with_names(data, what, everything)
            if not set(needed) <= set(exog):
                raise DataError(
                    f"{what} need {len(exog)} column(s) of predictors and then {len(self.stacked)} "
                    "of covariates, as from np.column_stack([X, Z]); or a frame with their names."
                )
            only_needed = width == (len(needed),) != (len(exog),)
            return with_names(data, what, needed if only_needed else exog)
        if len(needed) != 1:
            names = ", ".join(needed[:8])
            raise DataError(f"New rows are matched by name: pass a frame or a dict with {names}.")
        index = data.index if isinstance(data, pd.Series | pd.DataFrame) else None
        known = self.memory.inputs.get(needed[0])
        if not width and known and known.values.shape[1:] > (1,):
            data, index = np.asanyarray(data)[None], None
        values = np.asanyarray(data) if width else data
        return Table({needed[0]: copied(values)}, len(values), index)

    def _check_columns(self, table: Table) -> None:
        for name in self.inputs:
            if name not in table:
                raise DataError("The new data are incomplete. " + absent_column(name, table))

    def _matrix(self, table: Table) -> Matrix:
        """x for every row of `table`, with NaN throughout a row that has anything missing."""
        self._check_columns(table)
        predictors = self.design.predictors(Evaluator(table, self.memory, None))
        x = self.design.matrix(predictors, None)
        incomplete = incomplete_rows(predictors.suspects(), len(x))
        self.design.check_products(x, ~incomplete if incomplete.any() else slice(None))
        return blanked(Batch(x, x[:, :0]), incomplete).x


def _write_covariates(covariates: Covariates, stacked: Sequence[str]) -> dict[str, Any]:
    own = covariates.absorbed
    absorbed = own and {
        "label": own.label,
        "expression": plain.write_expression(own.node),
        "levels": list(own.levels),
    }
    return {
        "columns": list(covariates.design.columns),
        **plain.write_design(covariates.design),
        "absorbed": absorbed,
        "offsets": list(map(plain.write_expression, covariates.offsets)),
        "positional": list(stacked),
    }


def _read_covariates(saved: Mapping[str, Any] | None) -> tuple[Covariates, tuple[str, ...]]:
    if saved is None:
        return NO_COVARIATES, ()
    design, absorbed = plain.read_design(saved, len(plain.texts(saved["columns"]))), None
    if (own := saved["absorbed"]) is not None:
        label, text = plain.texts([own["label"], own["expression"]])
        absorbed = Absorbed(label, plain.read_expression(text), plain.texts(own["levels"]))
    offsets = tuple(map(plain.read_expression, plain.texts(saved["offsets"])))
    return Covariates(design, absorbed, offsets), plain.texts(saved["positional"])
