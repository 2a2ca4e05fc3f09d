"""Give expressions their values, remembering whatever new rows will need."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from sdrformula.data.formula.functions import BUILT_IN, DISTRIBUTIONAL, NUMPY, STATEFUL
from sdrformula.data.formula.functions.operators import OPERATORS, positions
from sdrformula.data.formula.functions.summaries import ENTANGLED, SUMMARIES
from sdrformula.data.formula.functions.values import (
    FALSE,
    TRUE,
    logical,
    match_arguments,
    number,
    numbers,
    scalar,
    text,
)
from sdrformula.data.formula.memory import Memory, conform
from sdrformula.data.formula.syntax import CHAIN, DOT, EMPTY, Call, Constant, Name, Node, deparse
from sdrformula.data.formula.terms import SURV
from sdrformula.data.tables.column import Column
from sdrformula.data.tables.convert import DURATION, as_column, stored, to_pandas
from sdrformula.data.tables.misread import absent_column
from sdrformula.data.tables.survival import Surv
from sdrformula.data.tables.table import Table, check_aligned, copied, reordered
from sdrformula.dr_names import FUNCTIONS
from sdrformula.engine.counts import in_proportion
from sdrformula.engine.types import Vector
from sdrformula.errors import DataError, FormulaError, SDRError, suggestion

_CONSTANTS = {"pi": number(np.pi), "T": TRUE, "F": FALSE, "True": TRUE, "False": FALSE}
_PANDAS = np.ndarray | pd.api.extensions.ExtensionArray
_MODULES = {"np": np, "pd": pd}
# A function imported from one of these does not hide R's function of the same name.
_LIBRARIES = {"numpy", "scipy", "pandas", "sklearn", "statsmodels", "patsy", "formulaic"}
_LIBRARIES |= {"statistics", "matplotlib", "sympy", "polars", "dask"}


class Evaluator:
    """Evaluates on one table. With a `scope` it fills `memory`; without, it only replays it."""

    def __init__(self, table: Table, memory: Memory, scope: Mapping[str, Any] | None) -> None:
        self.table, self.memory, self.n = table, memory, table.n
        self.learning, self.scope = scope is not None, {} if scope is None else scope
        self.index = table.index
        self.counts: Vector | None = None

    def count_by(self, node: Node) -> None:
        """From now on, learn as if each row occurred so often. Bad counts are refused later."""
        counts = self.variable(node).values
        if counts.ndim == 1:
            counts = np.rint(np.nan_to_num(counts, nan=1, posinf=1)).clip(0)
            self.counts = counts if counts.any() else None

    def variable(self, node: Node) -> Column:
        """The value of `node`, which must have one entry or matrix row for each row of data."""
        return self.per_row(self.column(node), node)

    def per_row(self, column: Column, node: Node) -> Column:
        shape = column.values.shape
        if self.n is None and shape:
            self.n = shape[0]
        if not shape or shape[0] != self.n:
            label = node.name if isinstance(node, Name) else deparse(node)
            rows = "one per row is needed" if self.n is None else f"there are {self.n} rows"
            raise DataError(f"{label} has {shape[0] if shape else 1} value(s), but {rows}.")
        if len(shape) == 2 and shape[1] == 1:
            return Column(column.values[:, 0], column.kind, column.levels)
        if len(shape) == 2 and column.labelled:
            raise DataError(f"{deparse(node)} is a matrix of text. Convert it to numbers.")
        return column

    def column(self, node: Node) -> Column:
        column = self.argument(node)
        if column is None:
            raise FormulaError("NULL cannot stand for a variable.")
        return column

    def value(self, node: Node) -> Column | Table | None:
        if isinstance(node, Constant):
            return _constant(node.text, node.value)
        if self.memory.constants and node in self.memory.constants:
            return self.memory.constants[node]
        if isinstance(node, Name):
            value = self.name(node.name)
        else:
            try:
                with np.errstate(all="ignore"):  # log(0) and the like are reported as gaps
                    value = self.call(node)
            except SDRError:
                raise
            except Exception as error:  # the caller's own functions may raise anything
                reason = str(error).rstrip(".") or type(error).__name__
                kind = FormulaError if self.learning else DataError
                raise kind(f"Cannot evaluate {deparse(node)}: {reason}.") from error
        if self.learning and isinstance(value, Column):
            shape = value.values.shape
            summary = (
                isinstance(node, Call)
                and node.function in SUMMARIES
                and node not in self.memory.opaque
            )
            if summary or not shape or (self.n is not None and shape[0] != self.n):
                self.memory.constants[node] = value
            elif isinstance(node, Name):
                self.memory.inputs[node.name] = value.without_rows()
        return value

    def survival(self, node: Node) -> Surv | None:
        """The `Surv` that `node` names, if it names one."""
        if not isinstance(node, Name) or node.name in self.table.numeric:
            return None
        if not isinstance(found := self.raw(node.name), Surv):
            return None
        self.align(node.name, found.index)
        return found

    def time(self, node: Node) -> Column:
        """The time in ``Surv()``, marked as a duration if it is one, or lies between two dates."""
        column = self.variable(node)
        return column._replace(dtype=DURATION) if self.is_duration(node) else column

    def is_duration(self, node: Node) -> bool:
        match node:
            case Call("-", (end, start)) if self.column(end).dates:
                return self.column(start).dates
            case Call("(" | "I" | "+" | "-" | "pmin" | "pmax", args):
                return any(map(self.is_duration, args))
        return self.column(node).durations

    def raw(self, name: str) -> Any:
        """A column, or else a variable of the caller's, in the user's own type; None if neither."""
        if name in self.table:
            return self.table.raw(name)
        if name not in self.memory.variables and _is_data(self.scope.get(name)):
            self.memory.variables[name] = copied(self.scope[name])
        return self.memory.variables.get(name)

    def align(self, name: str, index: Any) -> None:
        """Take the `index` of a variable for that of the rows, or check it against theirs."""
        if self.index is None and index is not None and self.n in (None, len(index)):
            self.index = index
        check_aligned(name, index, self.index)

    def name(self, name: str) -> Column | Table | None:
        if (raw := self.raw(name)) is None:
            return _CONSTANTS.get(name) if name in (*_CONSTANTS, "None") else self.attribute(name)
        if isinstance(raw, Table | pd.Series) and name not in self.table.numeric:
            self.align(name, raw.index)
        if isinstance(raw, Table):
            return raw
        if isinstance(raw, Surv):
            raise _misplaced(name)
        column = as_column(raw, name)
        known = None if self.learning else self.memory.inputs.get(name)
        return column if known is None else conform(column, known, name)

    def attribute(self, name: str) -> Column:
        """Python's reading of a dotted name that is no column: ``np.pi`` or ``df.age``."""
        root, _, rest = name.partition(".")
        owner = self.scope.get(root, _MODULES.get(root)) if rest and self.learning else None
        if isinstance(owner, ModuleType | pd.DataFrame) and _is_data(getattr(owner, rest, len)):
            self.memory.variables[name] = copied(getattr(owner, rest))
            return self.column(Name(name))
        in_scope = [key for key, value in self.scope.items() if hasattr(type(value), "shape")]
        raise FormulaError(absent_column(name, self.table, in_scope))

    def call(self, node: Call) -> Column | Table | None:
        name = node.function
        if name == CHAIN:
            total = self.column(node.args[0])
            for symbol, operand in zip(node.keywords[1:], node.args[1:], strict=True):
                self.own_function(symbol)  # which refuses one that is not supported
                total = OPERATORS[symbol](total, self.column(operand))
            return total
        if name in ("$", "[") and len(node.args) > 1 and (picked := self.pick(node)) is not None:
            return picked
        if (own := self.own_function(name)) is not None:
            return self.call_python(own, node)
        name = NUMPY.get(name) or name.rpartition("::")[2]
        f = BUILT_IN[name]
        if name == "C" and len(node.args) > 1:
            raise ValueError(f"other contrasts are not supported. Use {FUNCTIONS['contr.sum']}")
        args = [self.argument(arg) for arg in node.args]
        if name in ENTANGLED or (name == "[" and any(args[1:2])):
            self.memory.opaque.add(node)
        if name == "cbind":
            if "deparse.level" in (keys := node.keywords or [""] * len(args)):
                raise TypeError("the argument 'deparse.level' is not supported")
            bare = [arg.name if isinstance(arg, Name) else "" for arg in node.args]
            return f(*args, names=tuple(k or b for k, b in zip(keys, bare, strict=True)))
        if name in OPERATORS and name != "[":
            return f(*args)
        state = [self.memory.states.setdefault(node, {})] if name in STATEFUL else []

        def run(args: list[Column | None]) -> Column:
            keywords = ("",) * len(state) + node.keywords
            positional, named = match_arguments(f, [*state, *args], keywords)
            return f(*positional, **named)

        if self.counts is not None and name in DISTRIBUTIONAL and not any(state):
            learnt = run(list(map(self.repeated, node.args, args)))
            if not state:
                return learnt
        return run(args)

    def repeated(self, node: Node, value: Column | None) -> Column | None:
        """An argument with each row as often as its count, if it has rows."""
        if value is None or node in self.memory.constants or value.values.shape[:1] != (self.n,):
            return value
        return value.take(in_proportion(self.counts)[0])

    def pick(self, node: Call) -> Column | Table | None:
        """Columns of a frame, as in ``df$a``, ``df["a"]`` or ``df[, 2:5]``; otherwise None."""
        owner, *rows, key = node.args
        if rows not in ([], [EMPTY]) or not isinstance(frame := self.value(owner), Table):
            return None
        chosen = (
            text(key.name) if node.function == "$" and isinstance(key, Name) else self.column(key)
        )
        for name in chosen.levels:
            if name not in frame:
                raise FormulaError(absent_column(name, frame))
        if not rows and not chosen.labelled:
            raise ValueError("pick a frame's columns by name, or by number as in df[, 1:2]")
        names = [frame.names[j] for j in positions(chosen, len(frame.names), frame.names)]
        return frame.only(names) if len(names) > 1 else frame.column(names[0])

    def argument(self, node: Node) -> Column | None:
        """The value of `node`, with a frame taken as a matrix."""
        value = self.value(node)
        if not isinstance(value, Table):
            return value
        if not isinstance(node, Name):
            return value.as_matrix(deparse(node))
        known = self.memory.inputs.get(node.name)
        if self.learning or known is None:
            column = value.as_matrix(node.name)
            self.memory.inputs[node.name] = column.without_rows()
            return column
        if known.names and value.names != known.names:
            for name in set(known.names).difference(value.names):
                raise DataError(absent_column(name, value))
            value = value.only(known.names)
        return conform(value.as_matrix(node.name), known, node.name)

    def own_function(self, name: str) -> Any:
        """The Python function that `name` means, or None if it is one of R's."""
        if name in OPERATORS or name in NUMPY or name == CHAIN:
            return None
        if name in SURV:
            raise _misplaced("Surv()")
        if name in self.memory.functions:
            return self.memory.functions[name]
        found = self.scope.get(name)
        if name.rpartition("::")[2] in BUILT_IN:
            meant = isinstance(self.scope, ChainMap) and name in self.scope.maps[0]  # the context
            own = isinstance(found, FunctionType) and _package(found) not in _LIBRARIES
            if not (own or (meant and callable(found))):
                return None
        elif found is None and "." in name and self.learning:
            root, *path = name.split(".")
            owner = self.scope.get(root, _MODULES.get(root))
            if root not in self.table and owner is not None and not _is_data(owner):
                found = reduce(lambda value, part: getattr(value, part, None), path, owner)
            elif name not in FUNCTIONS and path[-1] in (*SUMMARIES, "std"):
                column, method = name.rsplit(".", 1)
                better = f"{'sd' if method == 'std' else method}({column})"
                raise FormulaError(f"Methods are not called in a formula: write {better}.")
        if not callable(found):
            if not name[0].isalpha():
                hint = f" Use {FUNCTIONS[name]}." if name in FUNCTIONS else ""
                raise FormulaError(f"The operator {name!r} is not supported here.{hint}")
            if instead := FUNCTIONS.get(name.rpartition("::")[2]):
                raise FormulaError(
                    f"{name}() is not a term here. Use {instead}. If it is a function of your "
                    f"own, pass context={{{name!r}: ...}}."
                )
            raise FormulaError(
                f"The function {name!r} is not supported.{suggestion(name, BUILT_IN)} "
                "Define it in Python, and if that is not where you make the call, pass "
                f"context={{{name!r}: ...}}. Or compute the column first."
            )
        self.memory.functions[name] = found
        return found

    def call_python(self, f: Callable[..., Any], node: Call) -> Column:
        if not isinstance(f, np.ufunc):
            self.memory.opaque.add(node)
        elif len(node.args) != f.nin:  # NumPy would take the next as the place for its output
            raise TypeError(f"{f.__name__} takes {f.nin} argument(s)")

        def run(index: Any) -> Any:
            args = [self.to_python(arg, index, isinstance(f, np.ufunc)) for arg in node.args]
            pairs = list(zip(node.keywords or [""] * len(args), args, strict=True))
            return f(*(v for key, v in pairs if not key), **{key: v for key, v in pairs if key})

        for arg in node.args if self.index is None else ():
            self.value(arg)  # a series or frame among them lends its index
        result = copied(_in_row_order(run, self.index))
        label = deparse(node)
        if isinstance(result, Surv):
            raise _misplaced(label)
        return result.as_matrix(label) if isinstance(result, Table) else as_column(result, label)

    def to_python(self, node: Node, index: Any, in_doubles: bool) -> Any:
        """A scalar, or a series or matrix that the user's function is free to overwrite."""
        if (column := self.argument(node)) is None:
            return None
        if column.values.ndim == 2:
            return numbers(column).copy()
        if column.values.ndim == 0:
            if column.dates:
                return column.moments()[0]
            value = scalar(column)
            if column.kind == "logical" and value == value:
                return bool(value)
            return int(value) if isinstance(value, float) and value.is_integer() else value
        if node in self.memory.constants or index is None or len(index) != len(column.values):
            index = None
        name = node.name if isinstance(node, Name) else None
        values: Any = None
        if in_doubles and column.kind == "number" and not column.dates:
            values = column.values.copy()  # as in R's arithmetic, nothing overflows
        elif name and isinstance(raw := stored(self.raw(name)), _PANDAS):
            # New rows may have another type than the fitted ones, which the function expects.
            values = raw.copy() if raw.ndim == 1 and as_column(raw, name).like(column) else None
        values = to_pandas(column) if values is None else values
        return pd.Series(values, index, name=name, copy=False)


def _in_row_order(run: Callable[[Any], Any], index: Any) -> Any:
    """The result of a function given rows with this `index`, matched to them as pandas would."""
    result = run(index)
    labelled = isinstance(result, pd.Series | pd.DataFrame)
    index = pd.RangeIndex(len(result)) if labelled and index is None else index
    if not labelled or len(result) != len(index) or result.index.equals(index):
        return result
    same_labels = reordered(result.index, index)
    # Labels 0, 1, … may be the rows' own, sorted; or new ones, if the function ignores the index.
    numbered = result.index.equals(pd.RangeIndex(len(index)))
    if numbered and (not same_labels or result.equals(run(result.index))):
        return result
    if not same_labels:
        raise ValueError("its result has other row labels than the data, so it cannot be matched")
    return result.reindex(index)


@lru_cache(maxsize=256)
def _constant(spelling: str, value: float | str | bool | None) -> Column | None:
    if spelling in ("NULL", ""):
        return None
    if spelling == DOT.text:
        raise FormulaError("'.' stands for terms. A column of that name goes in backticks.")
    if isinstance(value, str):
        return text(value)
    convert = logical if isinstance(value, bool) or spelling == "NA" else number
    return convert(np.nan if value is None else value)


def _misplaced(what: str) -> FormulaError:
    return FormulaError(
        f"{what} is a censored response, so it must be all of the left side of '~', as in "
        "'Surv(time, status) ~ x'. It cannot be a predictor, or be inside cbind() or another call."
    )


def _package(f: FunctionType) -> str:
    return (f.__module__ or "").partition(".")[0]


def _is_data(value: object) -> bool:
    return not (value is None or callable(value) or isinstance(value, ModuleType))
