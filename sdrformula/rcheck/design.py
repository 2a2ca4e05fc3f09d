"""Have R build the design matrix from the raw variables, and set ours beside it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sdrformula.data import Column
from sdrformula.data.formula.syntax import (
    EMPTY,
    Call,
    Name,
    Node,
    deparse,
    nested,
    parse,
    rewrite,
    walk,
)
from sdrformula.engine.types import Codes, Matrix
from sdrformula.rcheck.bridge import RSession, flat, matrix, positions
from sdrformula.rcheck.call import Results, formula_to_send, input_counts
from sdrformula.rcheck.verdict import PRECISION, Row, judge


class ModelMatrix(NamedTuple):
    """R's model matrix and response on the rows used; each column's term; the columns kept."""

    names: list[str]
    x: Matrix
    y: Matrix
    term: Codes
    kept: Codes


def ask_design(res: Results, r: RSession) -> ModelMatrix:
    """Have R evaluate the formula on the raw variables, with a row for each observation."""
    data, outcomes = res.model.data, res.raw.source.outcomes()
    (formula, variables), rows, group = formula_to_send(res), data.rows, outcomes.group
    if (counts := input_counts(res)) is not None:
        variables = {
            name: column.take(np.arange(len(counts)).repeat(counts))
            for name, column in variables.items()
        }
        starts = counts.cumsum() - counts
        rows = np.concatenate([starts[i] + np.arange(counts[i]) for i in rows])
    tree = rewrite(parse(formula.text()), nested)
    reply = r.call(
        "design",
        formula=tuple(map(_part, reversed(list(walk(tree))))),
        variables=tuple(_variable(*item) for item in variables.items()),
        rows=(rows + 1).tolist(),
        group=[0] * len(rows) if group is None else group.tolist(),
    )
    x, y = (matrix(reply[name], len(rows)) for name in "xy")
    return ModelMatrix(reply["names"], x, y, positions(reply["term"]), positions(reply["kept"]))


def _part(node: Node) -> dict[str, Any]:
    """One node of the formula, as `assemble` in design.R takes it."""
    if isinstance(node, Call):
        return {
            "kind": "call",
            "value": node.function.split("::"),
            "count": len(node.args),
            "keywords": list(node.keywords) or None,
        }
    if isinstance(node, Name):
        return {"kind": "name", "value": node.name}
    if node.value is None and node.text != "NULL":
        return {"kind": "gap" if node == EMPTY else "missing"}
    return {"kind": "constant", "value": node.value}


def _variable(name: str, column: Column) -> dict[str, Any]:
    """A variable as doubles, since rpy2's own conversions change some dtypes silently."""
    values = {"name": name, "values": flat(column.values + column.labelled)}
    if column.values.ndim == 2:
        names = column.names and list(column.names)
        return values | {"kind": "matrix", "levels": names, "width": column.values.shape[1]}
    return values | {"kind": "date" if column.dates else column.kind, "levels": list(column.levels)}


def design_rows(res: Results, design: ModelMatrix) -> Iterator[Row]:
    """The design matrix, its names, the response, and the columns that were kept."""
    section, x, y = "Design", res.raw.source.rows("crosscheck()").x, res.raw.source.outcomes().y
    yield judge(section, "design columns", x.shape[1], design.x.shape[1], 0)
    yield judge(section, "response columns", y.shape[1], design.y.shape[1], 0)
    if x.shape != design.x.shape or y.shape != design.y.shape:
        return
    # R breaks a very long name into lines.
    wrong = [(a, b) for a, b in _name_pairs(res, design) if a.split() != b.split()]
    row = judge(section, "design names unlike R's", len(wrong), 0, 0)
    yield row._replace(reason="R writes {1} for {0}.".format(*wrong[0])) if wrong else row
    yield _worst_entry(section, "design matrix", x, design.x)
    r_y = design.y.copy()
    for column, response in zip(r_y.T, res.raw.source.schema.responses, strict=True):
        if response.levels:  # only the order of the classes' codes has a meaning
            column[:] = np.unique(column, return_inverse=True)[1]
    yield _worst_entry(section, "response", y, r_y)
    kept = res.raw.estimate.scale.kept
    yield judge(section, "columns kept by one only", len(np.setxor1d(kept, design.kept)), 0, 0)


def _name_pairs(res: Results, design: ModelMatrix) -> Iterator[tuple[str, str]]:
    """Our name and R's for each column, unless its term had to be reworded for R."""
    same = {
        label
        for label, node in formula_to_send(res)[0].variables.items()
        # The columns of an array fit are named without R's backticks.
        if label == deparse(node) and (res.model.data.formula or node == Name(label))
    }
    names = res.model.data.model.design.r_columns
    for term in res.model.data.terms:
        if term.variables <= same:
            yield from ((names[j], design.names[j]) for j in term.columns)


def _worst_entry(section: str, quantity: str, ours: Matrix, theirs: Matrix) -> Row:
    tolerance = 1e-12 * np.abs(ours).max(axis=0) + PRECISION * np.ptp(ours, axis=0) + 1e-300
    i, j = np.unravel_index(np.argmax((np.abs(ours - theirs) / tolerance).round(2)), ours.shape)
    return judge(section, f"{quantity}, worst entry", ours[i, j], theirs[i, j], tolerance[j])
