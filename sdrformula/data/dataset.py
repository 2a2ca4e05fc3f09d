"""The data of one fit, and the two ways to make it: from a formula and from arrays."""

import sys
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdrformula.core.batch import Batch, Response, Schema
from sdrformula.core.source import MemorySource, Source
from sdrformula.core.types import Codes, Matrix, Vector
from sdrformula.data.arrays import default_names, join_arrays, new_rows
from sdrformula.data.columns import all_finite
from sdrformula.data.design import Term
from sdrformula.data.export import translate
from sdrformula.data.formula import terms
from sdrformula.data.formula.memory import Memory
from sdrformula.data.formula.syntax import Name, Node, names_in, tidy
from sdrformula.data.formula.terms import Formula
from sdrformula.data.lazy import PartitionSource
from sdrformula.data.model import Model, ModelSource, build
from sdrformula.data.partitions import Partitions, as_partitions
from sdrformula.data.replay import check_present, check_rowwise, encode
from sdrformula.data.request import Names, Request, read_options
from sdrformula.data.survey import survey
from sdrformula.data.table import Table, as_table
from sdrformula.errors import DataError, SDRError, UnsupportedError, check_choice, suggestion

_MISSING = ("raise", "drop")
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


class Dataset:
    """The rows of a fit, with what is needed to name, change and extend them. It never changes.

    Attributes
    ----------
    source : Source
        Complete, finite rows; x has no intercept and may have aliased columns.
    """

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def model(self) -> Model:
        """The formula, design and table behind the rows."""
        if isinstance(self.source, ModelSource | PartitionSource):
            return self.source.model
        # Clean arrays skipped the formula machinery; take them through it, without a copy.
        x, y, *_ = self.source.rows("Naming terms")
        names = self.source.schema.columns
        table = Table({"y": y[:, 0]}, len(x), None, x, names)
        request = Request(_additive(Name("y"), names), None, exog=names)
        return build(request, table, Memory(), {}).model

    def __getstate__(self) -> dict[str, Any]:
        return {"source": self.source}

    @property
    def formula(self) -> str | None:
        """The formula for display; None for arrays."""
        return self.model.request.text

    @property
    def names(self) -> Names:
        """The text given for weights, group, subset and labels."""
        return self.model.request.names

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.model.design.terms

    @property
    def n_missing(self) -> int:
        return self.model.gaps.n_missing

    @property
    def n_zero_weight(self) -> int:
        return self.model.gaps.n_zero_weight

    @property
    def rows(self) -> Codes:
        """Positions in the input of the rows used."""
        self.source.rows("Listing the rows used")
        model = self.model
        return np.arange(model.n_input) if model.rows is None else model.rows.copy()

    @cached_property
    def index(self) -> "pd.Index[Any]":
        """Index labels of the rows used."""
        self.source.rows("The index of the rows used")
        model = self.model
        index = pd.RangeIndex(model.n_input) if model.table.index is None else model.table.index
        return index if model.rows is None else index[model.rows]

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
                is_logical = set(response.levels) <= {"FALSE", "TRUE"}
                labels = np.array(response.levels, dtype=object)
                values = (labels == "TRUE" if is_logical else labels)[values.astype(np.intp)]
            columns.append(values)
        return columns[0] if len(columns) == 1 else np.column_stack(columns) if columns else y

    def in_r(self, formula: Formula | None = None) -> tuple[Formula, dict[str, Node]]:
        """`formula` (by default our own) in R's vocabulary, and what each variable then holds."""
        return translate(formula or self.model.request.formula, self.model.memory)

    def select(
        self, text: str | Sequence[str], scope: Mapping[str, Any] | None = None
    ) -> tuple[int, ...]:
        """Positions in `terms` of the terms in a formula such as "~ . - x1", or a list of labels.

        Nothing is evaluated, so `scope` is not consulted.
        """
        return terms.select(self.model.request.formula, text)

    def keep(self, term_positions: Iterable[int]) -> "Dataset":
        """The same rows with only these terms' columns, in the model's order."""
        positions = sorted(set(term_positions))
        model = self.model.keep(positions)
        columns = [j for i in positions for j in self.terms[i].columns]
        if isinstance(self.source, PartitionSource):
            return Dataset(self.source.narrow(model, columns))
        batch = self.source.rows("Dropping terms")
        schema = self.source.schema._replace(columns=model.design.columns)
        return Dataset(ModelSource(batch.with_x(batch.x[:, columns]), schema, model))

    def encode(self, data: Any) -> tuple[Matrix, "pd.Index[Any]"]:
        """x for new rows, matched by name, with NaN in incomplete rows; and their index."""
        if as_partitions(data):
            raise UnsupportedError("New rows must be in memory here; only transform() stays lazy.")
        model = self.model
        table = new_rows(data, self._inputs, model.request.exog, model.memory)
        x = encode(model.design, model.memory, table)
        return x, pd.RangeIndex(len(x)) if table.index is None else table.index

    @cached_property
    def _inputs(self) -> list[str]:
        """The names that new rows must have, once we know that new rows can be encoded at all."""
        model = self.model
        if not isinstance(self.source, PartitionSource):  # which has passed this check already
            nodes = list(model.design.formula.variables.values())
            check_rowwise(nodes, model.memory, model.table, "on new rows")
        return model.inputs()

    def map_rows(
        self, f: Callable[[Matrix], Matrix], columns: Sequence[str], data: Any = None
    ) -> Any:
        """A frame of ``f(x)``, for the rows used or for new `data`.

        A Dask frame gives a Dask frame, and a pyarrow dataset a ``pyarrow.RecordBatchReader``.
        """
        if partitions := as_partitions(data):
            check_present(self._inputs, partitions.empty())
            design, memory = self.model.design, self.model.memory
            return partitions.map_rows(
                lambda table: (f(encode(design, memory, table)), table.index), self._inputs, columns
            )
        if data is None and isinstance(self.source, PartitionSource):
            return self.source.map_rows(f, columns)
        x, index = (self.source.rows("").x, self.index) if data is None else self.encode(data)
        return pd.DataFrame(f(x), index=index, columns=list(columns), copy=False)

    def update(self, formula: str | None, scope: Mapping[str, Any], **changes: Any) -> "Dataset":
        """R's ``update``. Options that are not named stay as they were; None removes one."""
        valid = ("data", "missing", *Names._fields)
        for option in changes.keys() - valid:
            raise SDRError(f"update() has no option {option!r}.{suggestion(option, valid)}")
        model = self.model
        old, new_data = model.request, "data" in changes
        data: Table | Partitions = model.table
        if new_data:
            data = _open(changes.pop("data"))
        elif isinstance(self.source, PartitionSource):
            data = self.source.partitions
        table = data if isinstance(data, Table) else data.empty()
        missing = changes.pop("missing", old.missing)
        check_choice("missing", missing, _MISSING)
        roles, names, arrays = read_options(changes, table, old.roles, old.names)
        request = old._replace(roles=roles, names=names, missing=missing)
        request = request.revised(formula, old.roles, table.names if new_data else None)
        mentioned = set(names_in(*request.expressions(), *request.formula.removed))
        if isinstance(data, Table) and not new_data:
            for name in mentioned & model.not_stored:
                raise DataError(f"The saved fit does not hold the column {name!r}. Pass data=.")
        kept = {k: v for k, v in model.memory.variables.items() if k in mentioned}
        memory = Memory(kept | arrays, dict(model.memory.functions))
        if isinstance(data, Table) and not new_data:
            return Dataset(build(request, data, memory, scope, model.not_stored))
        return _evaluate(request, data, memory, scope)


def _open(data: Any) -> Table | Partitions:
    return as_partitions(data) or as_table(data)


def _evaluate(
    request: Request, data: Table | Partitions, memory: Memory, scope: Mapping[str, Any]
) -> Dataset:
    if isinstance(data, Table):
        return Dataset(build(request, data, memory, scope))
    return Dataset(survey(request, data, memory, scope))


_additive = lru_cache(maxsize=64)(terms.additive)
_tidy = lru_cache(maxsize=256)(tidy)


@lru_cache(maxsize=64)
def _array_schema(p: int) -> Schema:
    return Schema(default_names("x", p), (Response("y"),))


def caller_scope() -> Mapping[str, Any]:
    """The variables of the nearest caller outside this package: locals, then globals."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "sdrformula":
        frame = frame.f_back
    layers = [frame.f_locals]
    while frame.f_back and frame.f_code.co_name in _COMPREHENSIONS:
        frame = frame.f_back
        layers.append(frame.f_locals)
    return ChainMap(*layers, frame.f_globals)


def from_formula(
    formula: str,
    data: Any,
    scope: Mapping[str, Any],
    *,
    weights: Any = None,
    group: Any = None,
    subset: Any = None,
    labels: Any = None,
    missing: str = "raise",
) -> Dataset:
    """Evaluate an R formula on `data`, looking in `scope` for names that are not columns.

    >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
    >>> from_formula("y ~ . + I(a^2)", data, {}).source.schema.columns
    ('a', 'gv', 'I(a^2)')
    """
    check_choice("missing", missing, _MISSING)
    terms.sides(formula)
    data = _open(data)
    table = data if isinstance(data, Table) else data.empty()
    options = {"weights": weights, "group": group, "subset": subset, "labels": labels}
    roles, names, arrays = read_options(options, table)
    expanded = terms.expand(formula, table.names, roles.reserved())
    request = Request(expanded, _tidy(formula), roles, names, missing)
    return _evaluate(request, data, Memory(arrays), scope)


def from_arrays(
    endog: Any,
    exog: Any,
    *,
    weights: Any = None,
    group: Any = None,
    subset: Any = None,
    labels: Any = None,
    missing: str = "raise",
) -> Dataset:
    """Take the response and predictors as arrays, lists, series or frames, matched by position.

    >>> from_arrays([1, 2, 3], [[1, 0], [2, 1], [4, 0]]).source.schema.columns
    ('x1', 'x2')
    """
    check_choice("missing", missing, _MISSING)
    if weights is group is subset is labels is None and _are_plain(endog, exog):
        x, y = exog.astype(np.float64), endog.astype(np.float64)
        if all_finite(x) and all_finite(y):
            x.setflags(write=False)
            y.setflags(write=False)
            return Dataset(MemorySource(Batch(x, y[:, None]), _array_schema(x.shape[1])))
        del x
    table, response, columns = join_arrays(endog, exog)
    options = {"weights": weights, "group": group, "subset": subset, "labels": labels}
    roles, names, arrays = read_options(options, table)
    reserved = roles.reserved()
    formula = _additive(response, tuple(name for name in columns if name not in reserved))
    request = Request(formula, None, roles, names, missing, columns)
    return Dataset(build(request, table, Memory(arrays), {}))


def _are_plain(y: Any, x: Any) -> bool:
    return (
        type(y) is type(x) is np.ndarray
        and x.ndim == 2
        and y.shape == x.shape[:1]
        and x.size > 0
        and x.dtype.kind in "fiu"
        and y.dtype.kind in "fiu"
    )
