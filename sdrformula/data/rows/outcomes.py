"""The few variables beside x: responses, weights, groups, clusters, slice labels and covariates."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.syntax import Call, Name, Node, deparse
from sdrformula.data.formula.terms import offset_label
from sdrformula.data.rows.request import ModelSpec
from sdrformula.data.tables.column import Column, check_code, from_codes
from sdrformula.data.tables.misread import check_labels, check_spelling
from sdrformula.data.tables.survival import check_kinds, check_times, events, time_column
from sdrformula.engine.source import Batch, Response
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import DataError


class Outcomes(NamedTuple):
    """The values of each variable, under its label."""

    responses: Mapping[str, Column]
    weights: Mapping[str, Column] = {}
    group: Mapping[str, Column] = {}
    labels: Mapping[str, Column] = {}
    cluster: Mapping[str, Column] = {}
    status: Mapping[str, Column] = {}
    counts: Mapping[str, Column] = {}
    covariates: Mapping[str, Column] = {}
    offsets: Mapping[str, Column] = {}

    def nobs(self, n: int) -> int:
        """The observations that these `n` rows stand for."""
        return next((round(column.values.sum()) for column in self.counts.values()), n)

    def labelled(self) -> list[tuple[str, Matrix]]:
        """Every variable's label and values."""
        return [(label, column.values) for role in self for label, column in role.items()]

    def take(self, rows: Codes | None) -> "Outcomes":
        if rows is None:
            return self
        return Outcomes._make({k: v.take(rows) for k, v in role.items()} for role in self)


def evaluate_outcomes(request: ModelSpec, evaluator: Evaluator) -> Outcomes:
    roles = request.roles
    responses, status = _censored(request, evaluator) or (_responses(request, evaluator), {})
    if not (any(roles) or request.beside()):
        return Outcomes(responses, status=status)
    return Outcomes(
        responses,
        _vectors("weights", roles.weights, evaluator),
        _vectors("group", roles.group, evaluator),
        _vectors("labels", roles.labels, evaluator),
        _vectors("cluster", roles.cluster, evaluator),
        status,
        _vectors("freq_weights", roles.freq_weights, evaluator),
        {label: evaluator.variable(node) for label, node in request.covariates.variables.items()},
        evaluate_offsets(request.offsets, evaluator),
    )


def evaluate_offsets(nodes: Iterable[Node], evaluator: Evaluator) -> dict[str, Column]:
    found = {offset_label(node): evaluator.variable(node) for node in nodes}
    for label, column in found.items():
        if column.values.ndim != 1 or (column.labelled and column.observed()):
            raise DataError(f"{label} must be one number for each row.")
    return found


def _censored(
    request: ModelSpec, evaluator: Evaluator
) -> tuple[dict[str, Column], dict[str, Column]] | None:
    """The time and the status as given, if the response is censored."""
    formula = request.formula
    label = formula.response_label
    if formula.survival:
        time, status = evaluator.time(formula.survival[0]), evaluator.variable(formula.survival[1])
        check_kinds(time, status)
        return {label: time}, {_label(formula.survival[1]): status}
    if formula.response and (given := evaluator.survival(formula.response)) is not None:
        time = evaluator.per_row(time_column(given), formula.response)
        return {label: time}, {f"the status of {label}": Column(given.status)}
    return None


def _label(node: Node) -> str:
    return node.name.removesuffix("=") if isinstance(node, Name) else deparse(node)


def _vectors(option: str, nodes: Sequence[Node], evaluator: Evaluator) -> dict[str, Column]:
    found = {}
    for node in nodes:
        column = found[_label(node)] = evaluator.variable(node)
        if column.values.ndim != 1:
            raise DataError(f"{option} must have one value per row, not a matrix.")
    return found


def _responses(request: ModelSpec, evaluator: Evaluator) -> dict[str, Column]:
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


class OutcomeLevels(NamedTuple):
    """The classes, groups and slice labels of a fit, in the order of their codes."""

    responses: tuple[Response, ...]
    groups: tuple[str, ...]
    labels: tuple[str, ...]
    clusters: Vector | tuple[str, ...]  # numbers stay numbers, as there may be millions
    highest_status: float

    def encode(self, outcomes: Outcomes, n: int) -> Batch:
        """The complete outcomes of `n` rows, as a batch without predictors."""
        ys = [
            column.values if response.levels is None else _codes(column, response.levels)
            for column, response in zip(outcomes.responses.values(), self.responses, strict=True)
        ]
        y = np.ascontiguousarray(ys[0][None] if len(ys) == 1 else ys, np.float64).reshape(-1, n).T
        weights = group = labels = cluster = event = counts = None
        for column in outcomes.weights.values():
            weights = np.ascontiguousarray(column.values)
        for column in outcomes.counts.values():
            counts = np.rint(column.values)
            weights = counts if weights is None else counts * weights
        if outcomes.group:
            group = _codes(interaction(outcomes.group.values()), self.groups)
        for column in outcomes.labels.values():
            labels = _codes(column, self.labels)
        if outcomes.cluster:
            column = _crossed(outcomes.cluster)
            if isinstance(self.clusters, tuple):
                cluster = _codes(column, self.clusters)
            else:
                cluster = self.clusters.searchsorted(column.values)
        for column in outcomes.status.values():
            event = events(column.values, self.highest_status)
        return Batch(y[:, :0], y, weights, group, labels, cluster, event, counts)


def learn_outcomes(
    outcomes: Outcomes, n: int, highest_status: float
) -> tuple[OutcomeLevels, Batch]:
    """Find the levels that occur in all `n` rows of a fit, questioning any text, and code them."""
    responses = []
    for label, column in outcomes.responses.items():
        classes = None if column.kind == "number" else column.as_factor().observed()
        check_labels(label, column, outcomes.nobs(n))
        ordered, censored = column.kind == "ordered", bool(outcomes.status)
        responses.append(Response(label, classes, ordered, censored, censored and column.durations))
    for label, column in (*outcomes.group.items(), *outcomes.cluster.items()):
        if column.kind == "text":
            check_spelling(label, column.observed())
    group = {"group": interaction(outcomes.group.values())} if outcomes.group else {}
    labels = {label: column.as_factor() for label, column in outcomes.labels.items()}
    clusters = _clusters(outcomes.cluster, outcomes.nobs(n)) if outcomes.cluster else ()
    levels = OutcomeLevels(
        tuple(responses), _observed(group), _observed(labels), clusters, highest_status
    )
    if group or labels:
        outcomes = outcomes._replace(group=group, labels=labels)
    batch = levels.encode(outcomes, n)
    if batch.event is not None:
        check_times(batch.y, batch.event)
    return levels, batch


def _crossed(role: Mapping[str, Column]) -> Column:
    return interaction(role.values()) if len(role) > 1 else next(iter(role.values()))


def _clusters(role: Mapping[str, Column], nobs: int) -> Vector | tuple[str, ...]:
    """The distinct labels, in an order that neither the rows nor a list of categories affects."""
    label, column = ":".join(role), _crossed(role)
    found: Vector | tuple[str, ...]
    if column.kind == "number" and not column.dates:
        found = np.unique(column.values)
        check_code(float(np.abs(found).max()))
    else:
        labels = np.array(sorted(column.as_factor().observed()), object)
        found = tuple(labels[np.argsort(pd.to_numeric(labels, errors="coerce"), kind="stable")])
    if len(found) < 2:
        raise DataError(
            f"cluster= needs at least 2 clusters, but {label} has one value in all the rows used. "
            "Give the unit whose rows may be dependent, such as the patient."
        )
    if len(found) == nobs:
        raise DataError(
            f"cluster= would do nothing, since {label} differs in every row used. Give the unit "
            "whose rows may be dependent, such as the patient; or, if the rows are independent, "
            "leave cluster= out: pvalue and the intervals allow for unequal variances without it."
        )
    return found


def interaction(variables: Iterable[Column]) -> Column:
    """One factor of the combinations that occur, with levels such as "male:north"."""
    crossed, *others = map(Column.as_factor, variables)
    for other in others:
        width = len(other.levels)
        codes, cells = pd.factorize(crossed.values * width + other.values, sort=True)
        pairs = (divmod(int(cell), width) for cell in cells)
        names = [f"{crossed.levels[i]}:{other.levels[j]}" for i, j in pairs]
        crossed = from_codes(codes, names, "factor")
        if len(crossed.levels) < len(names):
            name = Counter(names).most_common(1)[0][0]
            raise DataError(f"Two groups would be called {name!r}. Take the ':' out of the levels.")
    return crossed


def group_codes(variables: Iterable[Column], groups: Sequence[str]) -> Codes:
    """The group of each new row, as a position among the fit's `groups`; −1 if missing."""
    crossed = interaction(variables)
    if (unknown := crossed.unknown(groups)) is not None:
        raise DataError(f"The group {unknown!r} was not in the fit.")
    return crossed.recode(groups, "factor").codes()


def _observed(role: Mapping[str, Column]) -> tuple[str, ...]:
    return _crossed(role).observed() if role else ()


def _codes(column: Column, levels: Sequence[str]) -> Codes:
    return column.as_factor(levels).recode(levels, "factor").codes()
