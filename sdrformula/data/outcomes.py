"""The few variables beside x: responses, weights, groups and the user's slice labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sdrformula.core.batch import Batch, Response, Schema
from sdrformula.core.types import Codes
from sdrformula.data.columns import Column
from sdrformula.data.diagnose import check_spelling, check_text
from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.syntax import Call, Name, Node, deparse
from sdrformula.data.request import Request
from sdrformula.errors import DataError


class Outcomes(NamedTuple):
    """The values of each variable, under its label."""

    responses: dict[str, Column]
    weights: dict[str, Column]
    group: dict[str, Column]
    labels: dict[str, Column]

    def take(self, rows: Codes | None) -> "Outcomes":
        if rows is None:
            return self
        return Outcomes._make({k: v.take(rows) for k, v in role.items()} for role in self)


def evaluate_outcomes(request: Request, evaluator: Evaluator) -> Outcomes:
    roles = request.roles
    return Outcomes(
        _responses(request, evaluator),
        _vectors("weights", roles.weights, evaluator),
        _vectors("group", roles.group, evaluator),
        _vectors("labels", roles.labels, evaluator),
    )


def _label(node: Node) -> str:
    return node.name.removesuffix("=") if isinstance(node, Name) else deparse(node)


def _vectors(option: str, nodes: Sequence[Node], evaluator: Evaluator) -> dict[str, Column]:
    found = {}
    for node in nodes:
        column = found[_label(node)] = evaluator.variable(node)
        if column.values.ndim != 1:
            raise DataError(f"{option} must have one value per row, not a matrix.")
    return found


def _responses(request: Request, evaluator: Evaluator) -> dict[str, Column]:
    """One column per response. Those in ``cbind`` keep their own kinds, so classes stay classes."""
    node = request.formula.response
    if node is None:
        return {}
    parts = [(request.formula.response_label, node)]
    if isinstance(node, Call) and node.function == "cbind" and node.args:
        keys = node.keywords or [""] * len(node.args)
        parts = [(key or _label(arg), arg) for key, arg in zip(keys, node.args, strict=True)]
    found: list[tuple[str, Column]] = []
    for label, part in parts:
        column = evaluator.variable(part)
        if column.values.ndim == 1:
            found.append((label, column))
            continue
        for j, values in enumerate(column.values.T):
            name = (column.names and column.names[j]) or f"{label}{j + 1}"
            found.append((name, Column(values, column.kind)))
    if len(responses := dict(found)) < len(found):
        raise DataError(f"The response {request.formula.response_label} has a column twice.")
    return responses


class OutcomeCoder:
    """Turns complete outcomes into arrays. The first rows that it sees fix the codes."""

    def __init__(self) -> None:
        self.levels: dict[tuple[str, str], tuple[str, ...]] = {}
        self.cells: list[Any] = []  # the cells that occur, as each further group is crossed in

    def _codes(self, role: str, label: str, column: Column) -> Codes:
        column = column.as_factor()
        if (role, label) not in self.levels:
            self.levels[role, label] = column.observed()
        return column.recode(self.levels[role, label], "factor").values.astype(np.intp)

    def code(self, outcomes: Outcomes, n: int) -> Batch:
        """The outcomes of `n` rows, as a batch without predictors."""
        ys = [
            column.values if column.kind == "number" else self._codes("response", label, column)
            for label, column in outcomes.responses.items()
        ]
        y = np.ascontiguousarray(ys[0][None] if len(ys) == 1 else ys, np.float64).reshape(-1, n).T
        weights = labels = group = None
        for column in outcomes.weights.values():
            weights = np.ascontiguousarray(column.values)
        for label, column in outcomes.labels.items():
            labels = self._codes("labels", label, column)
        for i, (label, column) in enumerate(outcomes.group.items()):
            codes = self._codes("group", label, column)
            if group is not None:
                codes += group * len(self.levels["group", label])
                if len(self.cells) < i:
                    self.cells.append(np.unique(codes))
                codes = np.searchsorted(self.cells[i - 1], codes)
            group = codes
        return Batch(y[:, :0], y, weights, group, labels)

    def schema(self, outcomes: Outcomes, columns: tuple[str, ...]) -> Schema:
        """Name what was coded, and question any text in it."""
        responses = []
        for label, column in outcomes.responses.items():
            levels = self.levels.get(("response", label))
            if levels and column.kind == "text":
                check_text(label, levels, len(column.values))
            responses.append(Response(label, levels, column.kind == "ordered"))
        names: Sequence[str] = ()
        for i, (label, column) in enumerate(outcomes.group.items()):
            levels = self.levels["group", label]
            if column.kind == "text":
                check_spelling(label, levels)
            if i:
                pairs = (divmod(cell, len(levels)) for cell in self.cells[i - 1])
                names = [f"{names[first]}:{levels[second]}" for first, second in pairs]
            else:
                names = levels
        return Schema(columns, tuple(responses), tuple(names), bool(outcomes.weights))
