"""Apply a fitted design to other rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from sdrformula.core.types import Matrix
from sdrformula.data.columns import Column, all_finite
from sdrformula.data.design import Design
from sdrformula.data.diagnose import absent_column
from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.memory import Memory, row_inputs
from sdrformula.data.formula.syntax import Name, Node, deparse, walk
from sdrformula.data.table import Table
from sdrformula.errors import DataError, UnsupportedError


def overflow(design: Design, x: Matrix) -> DataError:
    column = design.columns[np.isfinite(x).all(axis=0).argmin()]
    return DataError(f"{column} has infinite values. Rescale or transform its variables.")


def evaluate_variables(design: Design, evaluator: Evaluator) -> dict[str, Column]:
    variables, numeric = design.formula.variables, evaluator.table.numeric
    return {
        label: evaluator.variable(node)
        for label, node in variables.items()
        if design.plain.get(label) not in numeric
    }


def check_present(names: Iterable[str], table: Table) -> None:
    for name in names:
        if name not in table:
            raise DataError("The new data are incomplete. " + absent_column(name, table.names))


def encode(design: Design, memory: Memory, table: Table) -> Matrix:
    """x for every row of `table`, with NaN throughout a row that has anything missing."""
    check_present(row_inputs(design.formula.variables.values(), memory), table)
    if not table.numeric.issuperset(design.plain.values()):
        design = replace(
            design, plain={k: v for k, v in design.plain.items() if v in table.numeric}
        )
    evaluator = Evaluator(table, memory, None)
    with np.errstate(all="ignore"):
        values = evaluate_variables(design, evaluator)
        x = design.matrix(table, values, None, evaluator.n or 0)
    factors = [column.values for column in values.values() if column.kind != "number"]
    if not (all_finite(x) and all(map(all_finite, factors))):
        gaps = np.isnan(np.column_stack([x, *factors])).any(axis=1)
        if np.isinf(x[~gaps]).any():
            raise overflow(design, x[~gaps])
        x = np.where(gaps[:, None], np.nan, x)
    return x


def check_rowwise(nodes: Sequence[Node], memory: Memory, table: Table, purpose: str) -> None:
    """Refuse a call whose value for a row changes with the rows that it is given."""
    if not memory.opaque:
        return
    for node in dict.fromkeys(part for whole in nodes for part in walk(whole)):
        if node in memory.opaque and not _is_rowwise(node, Evaluator(table, memory, None)):
            raise UnsupportedError(
                f"{deparse(node)} gives a row a value that depends on the other rows, so it cannot "
                f"be used {purpose}. Compute it as a column first, or use scale(), mean() and the "
                "like, which remember the fit."
            )


def _is_rowwise(node: Node, whole: Evaluator) -> bool:
    """Whether a few subsets of the rows get the values that they have among all rows."""
    if not (names := row_inputs([node], whole.memory)):
        return True
    with np.errstate(all="ignore"):
        expected = whole.column(node)
        inputs = {name: whole.column(Name(name)) for name in names}
        n = len(inputs[names[0]].values)
        if expected.values.shape[:1] != (n,):
            return False
        for rows in (np.arange(n // 2, n)[:500], np.array([0]), np.array([n - 1])):
            few = Table({name: column.take(rows) for name, column in inputs.items()}, len(rows))
            try:
                found = Evaluator(few, whole.memory, None).column(node)
            except DataError:
                return False
            if expected.labelled:
                found = found.as_factor().recode(expected.levels, expected.kind)
            wanted = expected.values[rows].ravel()
            if found.values.size != wanted.size or not np.allclose(
                found.values.ravel(), wanted, rtol=1e-9, atol=0, equal_nan=True
            ):
                return False
    return True
