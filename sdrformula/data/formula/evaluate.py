"""Give expressions their values, remembering whatever new rows will need."""

import inspect
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial, reduce
from keyword import iskeyword
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from sdrformula.data.columns import Column, as_column, odd_text
from sdrformula.data.diagnose import absent_column
from sdrformula.data.formula.functions import ENTANGLED, FALSE, ROWWISE, SUMMARIES, TRUE, number
from sdrformula.data.formula.operators import OPERATORS, logical, numbers, positions, scalar, text
from sdrformula.data.formula.stateful import STATEFUL, State
from sdrformula.data.formula.syntax import EMPTY, Call, Constant, Name, Node, deparse
from sdrformula.data.table import Table, snapshot
from sdrformula.errors import DataError, FormulaError, SDRError, suggestion

BUILT_IN: dict[str, Callable[..., Column]] = {
    **OPERATORS,
    **ROWWISE,
    **SUMMARIES,
    **ENTANGLED,
    **STATEFUL,
}
# NumPy's spellings of R's functions. They take R's rules for missing values.
NUMPY = {
    f"np.{f}": f for f in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
}
NUMPY |= {"np.where": "ifelse", "np.minimum": "pmin", "np.maximum": "pmax"}
_CONSTANTS = {"pi": number(np.pi), "T": TRUE, "F": FALSE, "True": TRUE, "False": FALSE}
# A function imported from one of these does not hide R's function of the same name.
_LIBRARIES = {"numpy", "scipy", "pandas", "sklearn", "statsmodels", "patsy", "formulaic"}
_LIBRARIES |= {"statistics", "matplotlib", "sympy", "polars", "dask"}


@dataclass
class Memory:
    """What evaluating a formula took from the caller and learnt from the rows.

    Attributes
    ----------
    variables, functions : dict
        Snapshots of the names that were found in the calling scope.
    constants : dict
        Values, by expression, that are not one per row: ``mean(x)``, or a list of knots.
    states : dict
        What each call such as ``scale(x)`` learnt.
    inputs : dict
        The kind and levels of each name that has a value per row, and a matrix's column names.
    opaque : set
        Calls whose value for one row may depend on the other rows.
    """

    variables: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Any] = field(default_factory=dict)
    constants: dict[Node, Column] = field(default_factory=dict)
    states: dict[Node, State] = field(default_factory=dict)
    inputs: dict[str, Column] = field(default_factory=dict)
    opaque: set[Node] = field(default_factory=set)

    def __getstate__(self) -> dict[str, Any]:
        if not self.functions:
            return vars(self)
        import cloudpickle

        return vars(self) | {"functions": cloudpickle.dumps(self.functions)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self.functions, bytes):
            self.functions = pickle.loads(self.functions)


class Evaluator:
    """Evaluates on one table. With a `scope` it fills `memory`; without, it only replays it."""

    def __init__(self, table: Table, memory: Memory, scope: Mapping[str, Any] | None) -> None:
        self.table, self.memory, self.n = table, memory, table.n
        self.learning, self.scope = scope is not None, {} if scope is None else scope

    def variable(self, node: Node) -> Column:
        """The value of `node`, which must have one entry or matrix row for each row of data."""
        column = self.column(node)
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
                self.memory.inputs[node.name] = _kind_of(value)
        return value

    def name(self, name: str) -> Column | Table | None:
        if name in self.table:
            raw = self.table.raw(name)
        elif name in self.memory.variables:
            raw = self.memory.variables[name]
        elif name in self.scope and _is_data(self.scope[name]):
            raw = self.memory.variables[name] = snapshot(self.scope[name])
        elif name in _CONSTANTS or name == "None":
            return _CONSTANTS.get(name)
        else:
            return self.attribute(name)
        if isinstance(raw, Table):
            return raw
        column = as_column(raw, name)
        known = None if self.learning else self.memory.inputs.get(name)
        return column if known is None else _conform(column, known, name)

    def attribute(self, name: str) -> Column:
        """Python's reading of a dotted name that is no column: ``np.pi`` or ``df.age``."""
        root, _, rest = name.partition(".")
        owner = self.scope.get(root, np if root == "np" else None) if rest else None
        if isinstance(owner, ModuleType | pd.DataFrame) and _is_data(getattr(owner, rest, len)):
            self.memory.variables[name] = snapshot(getattr(owner, rest))
            return self.column(Name(name))
        in_scope = [key for key, value in self.scope.items() if hasattr(type(value), "shape")]
        raise FormulaError(absent_column(name, self.table.names, in_scope))

    def call(self, node: Call) -> Column | Table | None:
        name = node.function
        if name in ("$", "[") and (picked := self.pick(node)) is not None:
            return picked
        if (own := self.own_function(name)) is not None:
            return self.call_python(own, node)
        name = NUMPY.get(name) or name.rpartition("::")[2]
        f = BUILT_IN[name]
        if name == "C" and len(node.args) > 1:
            raise ValueError("other contrasts are not supported; relevel() sets the baseline")
        args = [self.argument(arg) for arg in node.args]
        if name in ENTANGLED or (name == "[" and args[1] is not None):
            self.memory.opaque.add(node)
        if name == "cbind":
            keys = node.keywords or [""] * len(args)
            bare = [arg.name if isinstance(arg, Name) else "" for arg in node.args]
            return f(*args, names=tuple(k or b for k, b in zip(keys, bare, strict=True)))
        state = [self.memory.states.setdefault(node, {})] if name in STATEFUL else []
        positional, named = _match(f, [*state, *args], ("",) * len(state) + node.keywords)
        return f(*positional, **named)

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
                raise FormulaError(absent_column(name, frame.names))
        if not rows and not chosen.labelled:
            raise ValueError("pick a frame's columns by name, or by number as in df[, 1:2]")
        names = [frame.names[j] for j in positions(chosen, len(frame.names), frame.names)]
        return frame.only(names) if len(names) > 1 else as_column(frame.raw(names[0]), names[0])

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
            self.memory.inputs[node.name] = _kind_of(column)
            return column
        if known.names and value.names != known.names:
            for name in set(known.names).difference(value.names):
                raise DataError(absent_column(name, value.names))
            value = value.only(known.names)
        return _conform(value.as_matrix(node.name), known, node.name)

    def own_function(self, name: str) -> Any:
        """The Python function that `name` means, or None if it is one of R's."""
        if name in OPERATORS or name in NUMPY:
            return None
        if name in self.memory.functions:
            return self.memory.functions[name]
        found = self.scope.get(name)
        if name.rpartition("::")[2] in BUILT_IN:
            if not isinstance(found, FunctionType) or _package(found) in _LIBRARIES:
                return None
        elif found is None and "." in name:
            root, *path = name.split(".")
            owner = self.scope.get(root, {"np": np, "pd": pd}.get(root))
            if root not in self.table and owner is not None and not _is_data(owner):
                found = reduce(lambda value, part: getattr(value, part, None), path, owner)
            elif path[-1] in SUMMARIES or path[-1] == "std":
                column, method = name.rsplit(".", 1)
                better = f"{'sd' if method == 'std' else method}({column})"
                raise FormulaError(f"Methods are not called in a formula: write {better}.")
        if not callable(found):
            if not name[0].isalpha():
                raise FormulaError(f"The operator {name!r} is not supported here.")
            raise FormulaError(
                f"The function {name!r} is not supported.{suggestion(name, BUILT_IN)} "
                "Define it in Python, or compute the column first."
            )
        self.memory.functions[name] = found
        return found

    def call_python(self, f: Callable[..., Any], node: Call) -> Column:
        args = [_to_python(self.argument(arg)) for arg in node.args]
        keys = node.keywords or [""] * len(args)
        if isinstance(f, np.ufunc):
            if len(args) != f.nin:  # NumPy would take the next one as the place for its output
                raise TypeError(f"{f.__name__} takes {f.nin} argument(s)")
        else:
            self.memory.opaque.add(node)
        result = snapshot(
            f(
                *(arg for key, arg in zip(keys, args, strict=True) if not key),
                **{key: arg for key, arg in zip(keys, args, strict=True) if key},
            )
        )
        label = deparse(node)
        return result.as_matrix(label) if isinstance(result, Table) else as_column(result, label)


@lru_cache(maxsize=256)
def _constant(spelling: str, value: float | str | bool | None) -> Column | None:
    if spelling in ("NULL", ""):
        return None
    if isinstance(value, str):
        return text(value)
    convert = logical if isinstance(value, bool) or spelling == "NA" else number
    return convert(np.nan if value is None else value)


def _package(f: FunctionType) -> str:
    return (f.__module__ or "").partition(".")[0]


def _is_data(value: object) -> bool:
    return not (value is None or callable(value) or isinstance(value, ModuleType))


def _kind_of(column: Column) -> Column:
    return Column(np.empty((0, *column.values.shape[1:])), *column[1:])


def _conform(column: Column, known: Column, name: str) -> Column:
    """New values of a variable, in the form that it had in the fit."""
    if known.values.ndim == 2 and column.values.shape[1:] != known.values.shape[1:]:
        raise DataError(f"{name!r} must be a matrix with {known.values.shape[1]} columns.")
    if not known.labelled:
        if column.labelled and column.observed():
            raise DataError(f"{name!r} was numeric in the fit, but now has {odd_text(column)!r}.")
        if known.kind == "logical" and not np.isin(np.nan_to_num(column.values), (0, 1)).all():
            raise DataError(f"{name!r} was true or false in the fit, but now has other numbers.")
        return Column(column.values, *known[1:])
    column = column.as_factor()
    if known.kind == "text":
        return column._replace(kind="text")
    if new := set(column.observed()) - set(known.levels):
        raise DataError(f"{name!r} has the level {min(new)!r}, which was not in the fit.")
    return column.recode(known.levels, known.kind)


def _to_python(column: Column | None) -> Any:
    if column is None:
        return None
    if column.values.ndim == 0:
        value = scalar(column)
        if column.kind == "logical" and value == value:
            return bool(value)
        return int(value) if isinstance(value, float) and value.is_integer() else value
    return numbers(column).copy() if column.values.ndim == 2 else pd.Series(column.to_pandas())


@cache
def _parameters(f: Callable[..., Column]) -> tuple[inspect.Parameter, ...]:
    return tuple(inspect.signature(f).parameters.values())


@cache
def _required(f: Callable[..., Column]) -> int:
    return sum(p.kind == p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in _parameters(f))


def _match(
    f: Callable[..., Column], args: list[Any], keywords: tuple[str, ...]
) -> tuple[list[Any], dict[str, Any]]:
    """Match arguments as R does: names first, shortened or not, then the rest in order."""
    parameters = _parameters(f)
    if isinstance(f, partial) or (not any(keywords) and 0 < len(args) == _required(f)):
        return args, {}
    valid = [p.name for p in parameters if p.kind != p.VAR_POSITIONAL and p.name != "state"]
    named, unnamed = {}, []
    for arg, key in zip(args, keywords if any(keywords) else [""] * len(args), strict=True):
        if not key:
            unnamed.append(arg)
            continue
        spelt = key.replace(".", "_") + "_" * iskeyword(key)
        found = [spelt] if spelt in valid else [name for name in valid if name.startswith(spelt)]
        if len(found) != 1:
            raise TypeError(f"the argument {key!r} is not supported")
        named[found[0]] = arg
    positional = []
    for p in parameters:
        if p.kind != p.POSITIONAL_OR_KEYWORD:
            break
        if p.name not in named and not unnamed and p.default is p.empty:
            raise TypeError(f"the argument {p.name!r} is missing")
        positional.append(
            named.pop(p.name) if p.name in named else unnamed.pop(0) if unnamed else p.default
        )
    if unnamed and not any(p.kind == p.VAR_POSITIONAL for p in parameters):
        raise TypeError("it has more arguments than are supported")
    return positional + unnamed, named
