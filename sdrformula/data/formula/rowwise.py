"""Find calls that mix rows, by trying them on a few. They can be fitted, but not replayed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.memory import Memory, row_inputs
from sdrformula.data.formula.syntax import Call, Constant, Name, Node, deparse, walk
from sdrformula.data.tables.column import Column
from sdrformula.data.tables.convert import library, stored
from sdrformula.data.tables.table import Table
from sdrformula.engine.types import Codes
from sdrformula.errors import DataError, UnsupportedError


def check_rowwise(nodes: Sequence[Node], memory: Memory, table: Table, purpose: str) -> None:
    """Refuse a call whose value for a row changes with the rows that it is given."""
    if table.n == 0:  # partitioned data were checked on a sample
        return
    suspects = [node for node in walk(*nodes) if node in memory.opaque] if memory.opaque else []
    suspects += (node for node in nodes if _has_fixed_rows(node, memory))
    for node in dict.fromkeys(suspects):
        if not _is_rowwise(node, Evaluator(table, memory, None), node in nodes):
            raise UnsupportedError(
                f"{deparse(node)} gives a row a value that depends on the other rows, so it cannot "
                f"be used {purpose}. Compute it as a column first, or use scale(), mean() and the "
                "like, which remember the fit."
            )


def _has_fixed_rows(node: Node, memory: Memory) -> bool:
    """Whether a value for each row is made of remembered ones, as in ``c(0, diff(x))``."""
    known = memory.constants
    return any(
        all(isinstance(arg, Constant) or arg in known for arg in part.args)
        for part in walk(node, closed=known)
        if isinstance(part, Call) and part not in known
    )


def _is_rowwise(node: Node, whole: Evaluator, is_variable: bool) -> bool:
    """Whether a few subsets of the rows get the values that they have among all rows."""
    if not (names := row_inputs([node], whole.memory)):
        return not is_variable  # a part may be a table to look up, as in x %in% 1:100
    expected = whole.column(node)
    inputs = {name: whole.column(Name(name)) for name in names}
    n = len(inputs[names[0]].values)
    if expected.values.shape[:1] != (n,):
        return False
    # Trimming at a quantile, or at so many deviations, shows only in the extreme rows.
    firsts = (np.nan_to_num(own.values.reshape(n, -1)[:, 0]) for own in inputs.values())
    alone = {0, n - 1, *(int(row) for own in firsts for row in (own.argmin(), own.argmax()))}
    for rows in (np.arange(n // 2, n)[:500], *np.array(sorted(alone))[:, None]):
        try:
            found = _on_rows(node, whole, {k: _take(whole, k, rows) for k in names}, rows)
        except DataError:
            return False
        if expected.labelled:
            found = found.as_factor().recode(expected.levels, expected.kind)
        wanted = expected.values[rows].ravel()
        if found.values.size != wanted.size or not np.allclose(
            found.values.ravel(), wanted, rtol=1e-9, atol=0, equal_nan=True
        ):
            return False
    return not any(_fills_gaps(node, inputs, name, whole) for name in names)


def _take(whole: Evaluator, name: str, rows: Codes) -> Any:
    """Some rows of a variable, in the user's own type if pandas can hold that."""
    raw = stored(whole.raw(name))
    return raw[rows] if library(raw) in ("numpy", "pandas") else whole.column(Name(name)).take(rows)


def _on_rows(node: Node, whole: Evaluator, columns: dict[str, Any], rows: Codes) -> Column:
    table = Table(columns, len(rows), None if whole.index is None else whole.index[rows])
    return Evaluator(table, whole.memory, None).column(node)


def _fills_gaps(node: Node, inputs: dict[str, Column], name: str, whole: Evaluator) -> bool:
    """Whether a row that lacks `name` gets a value from the rows around it, as imputation does."""
    values, found = inputs[name].values, []
    first = np.nan_to_num(values[:500].reshape(min(len(values), 500), -1)[:, 0])
    for neighbour in (first.argmin(), first.argmax()):
        rows = np.array([neighbour, 0, neighbour])
        few = {key: column.take(rows) for key, column in inputs.items()}
        few[name].values[1] = np.nan
        try:
            column = _on_rows(node, whole, few, rows)
        except DataError:  # so a gap is an error, which is safe
            return False
        found.append(column.take(slice(1, 2)))
    one, other = found
    if one.labelled or other.labelled:
        return one.observed() != other.observed()
    return not np.allclose(one.values, other.values, rtol=1e-9, atol=0, equal_nan=True)
