"""The data of one fit as the other layers see them, made from a formula or from arrays."""

import sys
from collections import ChainMap
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdrformula.data.encoding import ClassLabels, Encoding, response_classes
from sdrformula.data.formula.export import translate
from sdrformula.data.formula.functions.normalize import NORMALIZING
from sdrformula.data.formula.memory import Memory
from sdrformula.data.formula.syntax import Call, Name, Node, names_in, parse, tidy
from sdrformula.data.formula.terms import Formula, additive, expand, sides
from sdrformula.data.formula.update import term_positions
from sdrformula.data.lazy import as_partitions
from sdrformula.data.lazy.partitions import Partitions
from sdrformula.data.lazy.source import PartitionSource
from sdrformula.data.lazy.survey import survey
from sdrformula.data.rows.model import ModelRecord, TableSource, table_source
from sdrformula.data.rows.model_matrix import Term
from sdrformula.data.rows.options import read_options
from sdrformula.data.rows.request import ModelSpec, Names, check_missing
from sdrformula.data.rows.trials import are_counts
from sdrformula.data.rows.variables import Variable, Variables
from sdrformula.data.tables.arrays import default_names, join_arrays
from sdrformula.data.tables.column import all_finite, level_values
from sdrformula.data.tables.table import Table, as_table
from sdrformula.engine.source import Batch, MemorySource, Response, Schema, Source
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import DataError, SDRError, check_choice, suggestion


class Dataset:
    """The rows of a fit, with what is needed to name, change and extend them. It never changes.

    Attributes
    ----------
    source : Source
        Complete, finite rows; x has no intercept and may have aliased columns.
    """

    def __init__(self, source: Source) -> None:
        self.source = source

    def __getstate__(self) -> dict[str, Any]:
        return {"source": self.source}

    @cached_property
    def _modelled(self) -> TableSource | PartitionSource:
        """The source, with the model that made it."""
        if isinstance(self.source, TableSource | PartitionSource):
            return self.source
        # Clean arrays skipped the formula machinery; take them through it, without a copy.
        rows = self.source.rows("Naming terms")
        x, y = rows.x, rows.y
        names = self.source.schema.columns
        table = Table({"y": y[:, 0]}, len(x), None, x, names)
        request = ModelSpec(additive(Name("y"), names), None, exog=names)
        return table_source(request, table, Memory(), {})

    @property
    def model(self) -> ModelRecord:
        """The formula, design and table behind the rows."""
        return self._modelled.model

    @cached_property
    def encoding(self) -> Encoding:
        """All that new rows need, with none of the rows used."""
        return Encoding.of(self.model, self.source.schema)

    @property
    def schema(self) -> Schema:
        return self.source.schema

    @cached_property
    def classes(self) -> ClassLabels:
        return response_classes(self.model, self.schema)

    @property
    def formula(self) -> str | None:
        """The formula for display; None for arrays."""
        return self.model.request.text

    @property
    def names(self) -> Names:
        """The text given for options such as weights and group."""
        return self.model.request.names

    def arguments(self) -> dict[str, object]:
        """The arguments of the call that choose and label the rows. An array is ``...``."""
        request, names = self.model.request, self.names._asdict()
        roles = request.roles._asdict() | {"covariates": names["covariates"] or request.arrays()}
        order = ("covariates", "group", "weights", "freq_weights", "cluster", "subset", "labels")
        given = {k.replace("labels", "slicing"): names[k] or ... for k in order if roles[k]}
        return given | ({"missing": "drop"} if self.n_missing else {})

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.model.design.terms

    @property
    def absorbed_label(self) -> str | None:
        """The covariate whose levels are `schema.absorbed`."""
        return self.model.covariates.absorbed.label if self.model.covariates.absorbed else None

    @property
    def n_missing(self) -> int:
        return self.model.gaps.n_missing

    @property
    def n_zero_weight(self) -> int:
        return self.model.gaps.n_zero_weight

    @property
    def rows(self) -> Codes:
        """The position in the input of each row of `source`."""
        self.source.rows("Listing the rows used")
        model = self.model
        return np.arange(model.n_input) if model.rows is None else model.rows.copy()

    @cached_property
    def index(self) -> "pd.Index[Any]":
        """The index label of each row of `source`."""
        self.source.rows("The index of the rows used")
        return self.model.index()

    def fitted_rows(self) -> tuple[Batch, "pd.Index[Any]"]:
        """One row for each input row in use, and their index.

        These are the rows of `source`, unless that has a binomial response's successes and
        failures in rows of their own. Then y is the share of successes.
        """
        self.source.rows("Listing the fitted rows")
        assert isinstance(self._modelled, TableSource)
        return self._modelled.as_given()

    @property
    def two_counts(self) -> bool:
        """Whether there are two responses that ``glm`` would take for successes and failures."""
        kinds = [response.kind for response in self.schema.responses]
        return kinds == ["numeric"] * 2 and are_counts(self.source.outcomes().y)

    def read_otherwise(self, binomial: bool) -> bool:
        """Whether the rows may change if the family is, or is not, the `binomial`."""
        matters = self.schema.weighted or len(self.schema.responses) == 2
        return matters and binomial != self.model.request.binomial

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self.model)

    def variables(self) -> tuple[Variable, ...]:
        """The user's own variables behind the predictors, covariates, offsets and group."""
        self.source.rows("Listing the variables")
        return tuple(self._variables.listed.values())

    def term_inputs(self, term: Term) -> frozenset[str]:
        """The names of the `variables` that a term is computed from."""
        nodes = self.model.design.formula.variables
        return frozenset(self._variables.inputs(*(nodes[label] for label in term.variables)))

    def altered(self, changes: Mapping[str, Any]) -> Batch:
        """The rows of `source` with some `variables` set to one value, or to one for each row.

        They are encoded as new rows are: knots, centres and levels stay those of the fit.
        """
        return self._variables.altered(self.source.rows("Changing a variable"), changes)

    def spread(self, values: Vector, name: str) -> "pd.Series[float]":
        """Values for the rows used, laid out over every input row, with 0 for those left out."""
        out = np.zeros(self.model.n_input)
        out[self.rows] = values
        return pd.Series(out, self.model.table.index, name=name)

    def endog(self) -> NDArray[Any]:
        """The response as numbers or class labels: (n,), or (n, c) unless there is just one."""
        y = self.source.outcomes().y
        columns = []
        for values, response in zip(y.T, self.source.schema.responses, strict=True):
            if response.levels is not None:
                values = level_values(response.levels)[values.astype(np.intp)]
            columns.append(values)
        return columns[0] if len(columns) == 1 else np.column_stack(columns) if columns else y

    def clusters(self) -> NDArray[Any] | None:
        """The cluster of each row used, by its label."""
        if (codes := self.source.outcomes().cluster) is None:
            return None
        labels = np.asarray(self.model.levels.clusters)
        whole = labels.dtype == float and (labels % 1 == 0).all()
        return (labels.astype(np.int64) if whole else labels)[codes]

    def in_r(
        self, formula: Formula | None = None, computed: Container[Node] = ()
    ) -> tuple[Formula, dict[str, Node]]:
        """`formula` (by default our own) in R's vocabulary, and what each variable then holds."""
        return translate(formula or self.model.request.formula, self.model.memory, computed)

    def select(self, text: str | Sequence[str]) -> tuple[int, ...]:
        """Positions in `terms` of those in a formula such as "~ . - x1", or in a list of labels."""
        return term_positions(self.model.request.formula, text)

    def keep(self, chosen: Iterable[int]) -> "Dataset":
        """The same rows with only these terms' columns, in the model's order."""
        positions = sorted(set(chosen))
        columns = [j for i in positions for j in self.terms[i].columns]
        return Dataset(self._modelled.keep(self.model.keep(positions), columns))

    def encode(self, data: Any) -> tuple[Matrix, "pd.Index[Any]"]:
        """x for new rows, and their index."""
        return self.encoding.encode(data)

    def new_rows(self, data: Any) -> tuple[Batch, "pd.Index[Any]"]:
        """New rows with all that the model needs of them, and their index."""
        return self.encoding.new_rows(data)

    def map_rows(
        self, f: Callable[[Matrix], Matrix], columns: Sequence[str], data: Any = None
    ) -> Any:
        """A frame of ``f(x)``, for the rows used or for new `data`. Lazy data stay lazy."""
        if data is None:
            return self._modelled.map_rows(f, columns)
        return self.encoding.map_rows(f, columns, data)

    def update(
        self,
        formula: str | None,
        scope: Mapping[str, Any],
        renewed: Iterable[str] = (),
        **changes: Any,
    ) -> "Dataset":
        """R's ``update``. Options that are not named stay as they were; None removes one.

        The names `renewed` are looked up in `scope` again, like those that the update mentions.
        """
        valid = ("data", "missing", "binomial", *Names._fields)
        for option in changes.keys() - valid:
            raise SDRError(f"update() has no option {option!r}.{suggestion(option, valid)}")
        old, memory, new_data = self.model.request, self.model.memory, "data" in changes
        data, header = open_data(changes.pop("data") if new_data else self._modelled.data)
        check_missing(missing := changes.pop("missing", old.missing))
        request = old._replace(missing=missing, binomial=changes.pop("binomial", old.binomial))
        request, arrays = read_options(request, changes, header)
        request = request.revised(formula, old, header.names if new_data else None)
        mentioned = set(names_in(*request.expressions(), *request.formula.removed))
        for name in mentioned & header.not_saved:
            raise DataError(f"The saved fit does not hold the column {name!r}. Pass data=.")
        inherited = {name for name in mentioned if name.endswith("=")} - arrays.keys()
        if "covariates" not in changes and any(name not in header for name in request.arrays()):
            inherited.add("covariates=")
        if new_data and inherited and not _same_index(header, self.model.table):
            option = min(inherited).split()[0].rstrip("=").replace("labels", "slicing")
            raise DataError(f"{option}= was an array for the old rows. Give it again with data=.")
        roles = request.roles._asdict() | {"covariates": request.beside()}
        written = [node for option in changes for node in roles[option]]
        written += [] if formula is None else [parse(formula)]
        written += map(Name, renewed)
        memory = memory.for_update(mentioned, written, scope)
        memory.variables |= arrays
        return evaluate(request, data, memory, scope)


def _same_index(new: Table, old: Table) -> bool:
    return new.index is None or old.index is None or new.index.equals(old.index)


def open_data(data: Any) -> tuple[Table | Partitions, Table]:
    """The data as a table or as partitions, and a table that has their columns."""
    if isinstance(data, pd.DataFrame):
        data = as_table(data)
    elif not isinstance(data, Table | Partitions):
        data = as_partitions(data) or as_table(data)
    return data, data if isinstance(data, Table) else data.header()


def evaluate(
    request: ModelSpec, data: Table | Partitions, memory: Memory, scope: Mapping[str, Any]
) -> Dataset:
    if isinstance(data, Table):
        return Dataset(table_source(request, data, memory, scope))
    return Dataset(survey(request, data, memory, scope))


_BASES = ("poly", "polym", "bs", "ns")
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


def caller_scope(context: Mapping[str, Any] | None = None) -> Mapping[str, Any]:
    """The `context`, then the locals and globals of the nearest caller outside this package."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "sdrformula":
        frame = frame.f_back
    layers = [dict(context or {}), frame.f_locals]
    while frame.f_back and frame.f_code.co_name in _COMPREHENSIONS:
        frame = frame.f_back
        layers.append(frame.f_locals)
    return ChainMap(*layers, frame.f_globals)


def from_formula(
    formula: str,
    data: Any,
    scope: Mapping[str, Any],
    *,
    missing: str = "raise",
    binomial: bool = False,
    **options: Any,
) -> Dataset:
    """Evaluate an R formula on `data`, looking in `scope` for names that are not columns.

    The `options` are those of `Names`, such as weights and group.

    >>> from sdrformula.data import from_formula
    >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
    >>> from_formula("y ~ . + I(a^2)", data, {}).source.schema.columns
    ('a', 'gv', 'I(a^2)')
    """
    check_missing(missing)
    sides(formula)  # a faulty formula is reported ahead of faulty data
    data, header = open_data(data)
    request = ModelSpec(text=tidy(formula), missing=missing, binomial=binomial)
    request, arrays = read_options(request, options, header)
    request = request._replace(formula=expand(formula, header.names, request.reserved()))
    return evaluate(request, data, Memory(arrays), scope)


def from_arrays(
    endog: Any,
    exog: Any,
    context: Mapping[str, Any] | None = None,
    *,
    missing: str = "raise",
    binomial: bool = False,
    **options: Any,
) -> Dataset:
    """Take the response and predictors as arrays, lists, series or frames, matched by position.

    >>> from sdrformula.data import from_arrays
    >>> from_arrays([1, 2, 3], [[1, 0], [2, 1], [4, 0]]).source.schema.columns
    ('x1', 'x2')
    """
    check_missing(missing)
    if all(value is None for value in options.values()) and _are_plain(endog, exog):
        x, y = exog.astype(np.float64), endog.astype(np.float64)
        if all_finite(x) and all_finite(y):
            x.setflags(write=False)
            y.setflags(write=False)
            return Dataset(MemorySource(Batch(x, y[:, None]), _array_schema(x.shape[1])))
        del x
    table, responses, columns = join_arrays(endog, exog)
    request = ModelSpec(missing=missing, exog=columns, binomial=binomial)
    request, arrays = read_options(request, options, table)
    reserved = request.reserved()
    formula = additive(_cbind(responses), tuple(name for name in columns if name not in reserved))
    request = request._replace(formula=formula)
    return evaluate(request, table, Memory(arrays), ChainMap(dict(context or {})))


def _cbind(names: tuple[str, ...]) -> Node | None:
    nodes = tuple(map(Name, names))
    return Call("cbind", nodes) if len(nodes) > 1 else next(iter(nodes), None)


def _are_plain(y: Any, x: Any) -> bool:
    """Whether these are numeric arrays, which need no formula machinery if they are complete."""
    return (
        type(y) is type(x) is np.ndarray
        and x.ndim == 2
        and y.shape == x.shape[:1]
        and x.size > 0
        and x.dtype.kind in "fiu"
        and y.dtype.kind in "fiu"
        and np.int32 not in (x.dtype, y.dtype)  # which may hold R's NA
    )


@lru_cache(maxsize=64)
def _array_schema(p: int) -> Schema:
    return Schema(default_names("x", p), (Response("y"),))


def factor_columns(data: Dataset) -> list[int]:
    """The positions in x of the terms that involve a factor."""
    return [j for term in data.schema.factors for j in term.columns]


def normalized_formula(data: Dataset, how: str) -> str:
    """The right-hand side, with the formula function `how` around every numeric variable."""
    check_choice("how", how, NORMALIZING)
    design = data.model.design
    numeric = {part.label for parts in design.parts for part in parts if not part.coding.levels}
    variables = dict(design.formula.variables)
    for label in numeric:
        node = variables[label]
        function = node.function if isinstance(node, Call) else None
        if isinstance(node, Call) and function in NORMALIZING:
            variables[label] = node._replace(function=how)
        elif function not in _BASES:
            variables[label] = Call(how, (node,))
    if not numeric:
        raise SDRError("There is no numeric predictor to transform.")
    return replace(design.formula, response=None, variables=variables).text()
