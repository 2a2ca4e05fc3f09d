"""The user's own variables behind the terms of a fit, and its rows with some of them changed."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.functions.factors import LEVEL_MAKERS
from sdrformula.data.formula.functions.operators import positions
from sdrformula.data.formula.memory import row_inputs
from sdrformula.data.formula.rowwise import check_rowwise
from sdrformula.data.formula.syntax import EMPTY, Call, Name, Node, deparse
from sdrformula.data.rows.covariates import blanked
from sdrformula.data.rows.model import ModelRecord
from sdrformula.data.rows.model_frame import incomplete_rows
from sdrformula.data.rows.model_matrix import term_columns
from sdrformula.data.rows.outcomes import Outcomes, group_codes
from sdrformula.data.tables.column import Column
from sdrformula.data.tables.convert import as_column, to_pandas
from sdrformula.data.tables.table import Table
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Vector
from sdrformula.errors import DataError, suggestion


class Variable(NamedTuple):
    """A column of the user's, such as `age` under ``log(age)``, ``ns(age, 3)`` and ``age:sex``.

    Attributes
    ----------
    levels, labels
        Of a factor: the user's own values with the baseline first, and their text.
    values : (n,) or None
        Of a number, on the rows of the fit.
    offset_only, group_only
        Whether that is its only part in the model.
    stepped
        Whether it is a number that only makes classes, as in ``cut(age, 3)``, and has no slope.
    """

    name: str
    levels: tuple[Any, ...] | None
    labels: tuple[str, ...]
    values: Vector | None
    offset_only: bool
    group_only: bool
    stepped: bool


class _Place(NamedTuple):
    """Where a variable is: a name of the formula, and a column if that is a frame or a matrix."""

    holder: str
    column: str | None = None


class Variables:
    """The variables of a `model`."""

    def __init__(self, model: ModelRecord) -> None:
        self.model = model
        self._evaluator = Evaluator(model.table, model.memory, None)
        self._places: dict[str, _Place] = {}
        self._held: dict[str, Column | Table] = {}
        self._levels: dict[str, Column] = {}
        self._inputs: dict[Node, tuple[str, ...]] = {}
        self._in_terms = model.design.formula.variables | model.covariates.variables()
        self._group = model.request.roles.group

    def inputs(self, *nodes: Node) -> tuple[str, ...]:
        """The names of the variables that these expressions are computed from, row by row."""
        for node in nodes:
            if node not in self._inputs:
                self._inputs[node] = self._find(node)
        return tuple(dict.fromkeys(name for node in nodes for name in self._inputs[node]))

    def _find(self, node: Node) -> tuple[str, ...]:
        if not (holders := row_inputs([node], self.model.memory)):
            return ()
        if not isinstance(node, Call):
            return self._register(holders[0], self._columns(holders[0]) or [None])
        if picked := self._picked(node):
            return self._register(holders[0], picked)
        return self.inputs(*node.args[: 1 if node.function == "$" else None])

    def _register(self, holder: str, columns: Iterable[str | None]) -> tuple[str, ...]:
        """Name the variables as R names their columns: "age", "X2" or "df$age"."""
        prefix = holder.removesuffix("=") + "$" * isinstance(self._value(holder), Table)
        places = {prefix + (column or ""): _Place(holder, column) for column in columns}
        self._places |= places
        return tuple(places)

    def _value(self, holder: str) -> Column | Table:
        """What a name of the formula holds, on the rows of the fit."""
        if holder not in self._held:
            value, rows = self._evaluator.name(holder), self.model.rows
            assert value is not None
            if isinstance(value, Column):
                value = value.take(rows)
            elif rows is not None:
                value = value.take(value.names, rows)
            self._held[holder] = value
        return self._held[holder]

    def _columns(self, holder: str) -> tuple[str, ...]:
        if isinstance(value := self._value(holder), Table):
            return value.names
        if value.values.ndim == 1:
            return ()
        numbered = tuple(str(j + 1) for j in range(value.values.shape[1]))
        return value.names if value.names and all(value.names) else numbered

    def _picked(self, node: Node) -> list[str]:
        """The columns that `node` takes from a frame or a matrix, as ``X[, 2]`` and ``df$a`` do."""
        match node:
            case Call("$", (Name(), Name(column))):
                return [column]
            case Call("$" | "[", (Name(holder), *rows, key)) if rows in ([], [EMPTY]):
                names = () if row_inputs([key], self.model.memory) else self._columns(holder)
                if names and (rows or isinstance(self._value(holder), Table)):
                    chosen = self._evaluator.argument(key)
                    return [names[j] for j in positions(chosen, len(names), names)]
        return []

    def _column(self, name: str) -> Column:
        holder, column = self._places[name]
        if isinstance(value := self._value(holder), Table):
            return value.column(str(column))
        if column is None:
            return value
        return Column(value.values[:, self._columns(holder).index(column)], value.kind)

    @cached_property
    def listed(self) -> dict[str, Variable]:
        """Those behind the predictors, the covariates, the offsets and the group, in that order."""
        model, terms = self.model, self._in_terms
        offsets, group = model.covariates.offsets, self._group
        nodes = (*terms.values(), *offsets, *group)
        check_rowwise(nodes, model.memory, model.table, "on changed rows")
        codings = model.design.codings | model.covariates.codings()
        smooth = {*self.inputs(*offsets, *(terms[k] for k in terms if not codings[k].levels))}
        not_offset = set(self.inputs(*terms.values(), *group))
        not_group = set(self.inputs(*terms.values(), *offsets))
        factors = self._factors([terms[k] for k in terms if codings[k].levels] + [*group])
        found = {}
        for name in self.inputs(*nodes):
            column, roles = self._column(name), (name not in not_offset, name not in not_group)
            if name in factors or column.kind != "number":
                levels = self._levels[name] = self._distinct(column, factors.get(name))
                labels = tuple((own := levels.as_factor()).lookup(own.levels, None))
                values = tuple(pd.Series(to_pandas(levels)).tolist())
                found[name] = Variable(name, values, labels, None, *roles, False)
            else:
                found[name] = Variable(name, None, (), column.values, *roles, name not in smooth)
        return found

    def _factors(self, nodes: Iterable[Node]) -> dict[str, Node]:
        """The variables whose values are levels in these factors, with the first such factor."""

        def within(node: Node) -> tuple[str, ...]:
            if not isinstance(node, Call) or self._picked(node):
                return self.inputs(node)
            if node.function.rpartition("::")[2] in (*LEVEL_MAKERS, "as.character", "I", "("):
                return tuple(name for arg in node.args for name in within(arg))
            return ()

        return {name: node for node in reversed([*nodes]) for name in within(node)}

    def _distinct(self, column: Column, factor: Node | None) -> Column:
        """The values of `column`, once each, in the order that they have in `factor`."""
        rows = np.unique(column.values, return_index=True)[1]
        if factor is not None and len(self.inputs(factor)) == 1:
            codes = self._reading([factor], {}).variable(factor).values
            rows = rows[np.argsort(codes[rows], kind="stable")]
        return column.take(rows)

    def altered(self, batch: Batch, changes: Mapping[str, Any]) -> Batch:
        """The model's own `batch` with some variables set, and all that depends on them."""
        changed = {name: self._set(name, value, batch.n) for name, value in changes.items()}
        design, covariates = self.model.design, self.model.covariates
        touched = sorted({i for name in changed for i in self._terms_of.get(name, ())})
        nodes = {k: self._in_terms[k] for i in touched for k in design.formula.terms[i]}
        adjusts = not changed.keys().isdisjoint(self.inputs(*covariates.nodes()))
        group = () if changed.keys().isdisjoint(self.inputs(*self._group)) else self._group
        evaluator = self._reading([*nodes.values(), *covariates.nodes() * adjusts, *group], changed)

        predictors = {label: evaluator.variable(node) for label, node in nodes.items()}
        if touched:
            batch = batch.with_x(batch.x.copy("F"))
        for i in touched:
            batch.x[:, design.terms[i].columns] = term_columns(
                design.parts[i], predictors.__getitem__
            )
        values = covariates.evaluate(evaluator) if adjusts else Outcomes({})
        if adjusts:
            batch = covariates.add_to(batch, values)
        if group:
            values = values._replace(group={deparse(v): evaluator.variable(v) for v in group})
            batch = batch.replace(
                group=group_codes(values.group.values(), self.model.levels.groups)
            )
        labelled = [(label, column.values) for label, column in predictors.items()]
        return blanked(batch, incomplete_rows(labelled + values.labelled(), batch.n))

    @cached_property
    def _terms_of(self) -> dict[str, list[int]]:
        """For each variable, the positions of the predictors' terms that hold it."""
        found: dict[str, list[int]] = {}
        for i, term in enumerate(self.model.design.formula.terms):
            for name in self.inputs(*(self._in_terms[label] for label in term)):
                found.setdefault(name, []).append(i)
        return found

    def _set(self, name: str, value: Any, n: int) -> Column:
        """The variable `name` with this `value` in all `n` rows, or with one for each."""
        if name not in self.listed:
            hint = suggestion(name, self.listed) or f" It has {', '.join([*self.listed][:8])}."
            raise DataError(f"The model has no variable {name!r}.{hint}")
        given = pd.Series(value if is_list_like(value) else [value])
        if is_list_like(value) and len(given) != n:
            raise DataError(f"{name} takes one value, or one for each of the {n} rows fitted.")
        column, variable = self._column(name), self.listed[name]
        if variable.levels is not None:
            codes, distinct = pd.factorize(given, use_na_sentinel=False)
            values = self._levels[name].values[[_level(variable, v) for v in distinct]][codes]
        elif (new := as_column(given, name)).labelled or new.dates > column.dates:
            raise DataError(f"{name} is a number, so it cannot be set to {given.iloc[0]!r}.")
        else:
            values = new.values
        # A narrow type would round away the small step of a numerical derivative.
        dtype = None if column.narrow and variable.levels is None else column.dtype
        return column._replace(values=np.broadcast_to(values, n).copy(), dtype=dtype)

    def _reading(self, nodes: Iterable[Node], changed: Mapping[str, Column]) -> Evaluator:
        """An evaluator of `nodes` on the rows of the fit, with the `changed` variables."""
        held = {name: self._value(name) for name in row_inputs(nodes, self.model.memory)}
        for name, new in changed.items():
            holder, column = self._places[name]
            if isinstance(old := held[holder], Table):
                held[holder] = Table({k: new if k == column else old.raw(k) for k in old.names})
            elif column is None:
                held[holder] = new
            else:
                held[holder] = matrix = old._replace(values=old.values.copy())
                matrix.values[:, self._columns(holder).index(column)] = new.values
        index = self.model.index()
        return Evaluator(Table(held, len(index), index), self.model.memory, None)


def _level(variable: Variable, value: Any) -> int:
    """The position among the variable's levels of the user's own `value`, or of its label."""
    for known in (variable.levels or (), variable.labels):
        if not pd.isna(value) and value in known:
            return known.index(value)
    hint = suggestion(value, variable.labels)
    raise DataError(
        f"{variable.name} has no level {value!r} in the fit.{hint} "
        f"Its levels are {', '.join(map(repr, (variable.levels or ())[:10]))}."
    )
