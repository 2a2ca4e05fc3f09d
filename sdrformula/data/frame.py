"""R's ``model.frame``: evaluate the variables, and decide which rows are used."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sdrformula.core.batch import Batch, Response, Schema
from sdrformula.core.types import Codes, Matrix
from sdrformula.data.columns import Column, all_finite, as_column
from sdrformula.data.diagnose import check_spelling, check_text
from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.syntax import Call, Name, Node, deparse
from sdrformula.data.request import Request
from sdrformula.errors import DataError


class Outcomes(NamedTuple):
    """The variables beside x, each under its label."""

    responses: dict[str, Column]
    weights: dict[str, Column]
    group: dict[str, Column]
    labels: dict[str, Column]

    def take(self, rows: Codes | None) -> "Outcomes":
        if rows is None:
            return self
        return Outcomes._make({k: v.take(rows) for k, v in role.items()} for role in self)


class Gaps(NamedTuple):
    """How many values of each variable are missing or infinite, and the rows removed."""

    missing: Counter[str]
    infinite: Counter[str]
    n_missing: int = 0
    n_empty: int = 0
    n_zero_weight: int = 0

    def plus(self, other: "Gaps") -> "Gaps":
        return Gaps._make(a + b for a, b in zip(self, other, strict=True))  # type: ignore[operator]

    def check(self, missing: str, n: int) -> None:
        """Refuse what the option `missing` does not allow, and having `n` = 0 rows left."""
        problems = []
        if self.missing and (missing == "raise" or not n):
            empty = f" {self.n_empty:,} row(s) are entirely empty." if self.n_empty else ""
            fix = (
                "Pass missing='drop' to leave those rows out." if n else "No complete rows remain."
            )
            problems.append(f"Missing values (NaN) in {_counts(self.missing)}.{empty} {fix}")
        if self.infinite:
            problems.append(
                f"Infinite values in {_counts(self.infinite)}, as from the log of 0 or a division "
                "by 0. Change the transformation, or leave those rows out with subset=."
            )
        if problems:
            raise DataError(" ".join(problems))
        if not n:
            why = ": all weights are zero" if self.n_zero_weight else ""
            raise DataError(f"There are no rows to fit{why}.")


NO_GAPS = Gaps(Counter(), Counter())


def _counts(counts: Counter[str]) -> str:
    shown = [f"{k} ({v:,} row{'s' * (v > 1)})" for k, v in list(counts.items())[:10]]
    return ", ".join(shown) + (f" and {len(counts) - 10} more" if len(counts) > 10 else "")


def _label(node: Node) -> str:
    return node.name.removesuffix("=") if isinstance(node, Name) else deparse(node)


class Frame:
    """The variables of a request on one table; plain numeric columns stay in the table."""

    def __init__(
        self,
        request: Request,
        evaluator: Evaluator,
        plain: Mapping[str, str],
        others: Mapping[str, Node],
    ) -> None:
        self.table, self.plain = evaluator.table, plain
        responses = _responses(request, evaluator)
        self.values = {label: evaluator.variable(node) for label, node in others.items()}
        weights, group, subset, labels = request.roles
        self.outcomes = Outcomes(
            responses,
            _vectors("weights", weights, evaluator),
            _vectors("group", group, evaluator),
            _vectors("labels", labels, evaluator),
        )
        self.n = evaluator.n or 0
        self.subset = evaluator.column(subset[0]) if subset else None

    def looks_complete(self) -> bool:
        """Whether all but the plain columns, which are checked as part of x, are finite."""
        return all(
            all_finite(c.values) for role in (self.values, *self.outcomes) for c in role.values()
        )

    def variables(self) -> Iterator[tuple[str, Column]]:
        yield from self.outcomes.responses.items()
        for label, name in self.plain.items():
            yield label, as_column(self.table.raw(name), name)
        for role in (self.values, *self.outcomes[1:]):
            yield from role.items()

    def choose_rows(self, scan: bool) -> tuple[Codes | None, Gaps]:
        """The positions of the rows to use, None for all. Only a `scan` looks for gaps."""
        if not (scan or self.subset or self.outcomes.weights):
            return None, NO_GAPS
        rows, undecided = _subset(self.subset, self.n)
        size = self.n if rows is None else len(rows)
        missing = Counter({"subset": undecided} if undecided else {})
        absent, infinite, count = np.zeros(size, np.int32), {}, 0
        for label, column in self.variables() if scan else ():
            count += 1
            if not all_finite(column.values):
                values = column.take(rows).values
                gaps, infinite[label] = (_any(test(values)) for test in (np.isnan, np.isinf))
                absent += gaps
                missing[label] = int(gaps.sum())
        used = absent == 0
        n_complete = int(used.sum())
        for label, column in self.outcomes.weights.items():
            weights = column.take(rows).values
            if column.labelled:
                raise DataError(
                    f"The weights must be numbers, but {label} has {column.levels[0]!r}."
                )
            if negative := int((weights < 0).sum()):
                raise DataError(f"Weights cannot be negative, as {label} is in {negative} row(s).")
            used &= weights != 0
        found = Gaps(
            +missing,
            +Counter({label: int((flags & used).sum()) for label, flags in infinite.items()}),
            size - n_complete + undecided,
            int((absent == count).sum()) if count > 1 else 0,
            n_complete - int(used.sum()),
        )
        if used.all():
            return rows, found
        return np.flatnonzero(used) if rows is None else rows[used], found


def _any(flags: np.ndarray[tuple[int, ...], np.dtype[np.bool]]) -> Codes:
    return np.asarray(flags if flags.ndim == 1 else flags.any(axis=1))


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


def _subset(subset: Column | None, n: int) -> tuple[Codes | None, int]:
    """The chosen positions, and the number of rows for which the choice is missing."""
    if subset is None:
        return None, 0
    values = subset.values
    if subset.kind == "logical":
        if values.shape != (n,):
            raise DataError(f"subset has {values.size} value(s), but there are {n} rows.")
        return np.flatnonzero(values == 1), int(np.isnan(values).sum())
    if subset.labelled or values.ndim != 1 or (values != np.floor(values)).any():
        raise DataError("subset must be booleans, one per row, or whole-number row positions.")
    if len(values) == n > 2 and np.isin(values, (0, 1)).all():
        raise DataError("subset has only 0s and 1s. Make it boolean, as in subset='keep == 1'.")
    if ((values < 0) | (values >= n)).any():
        raise DataError(f"Row positions in subset must be from 0 to {n - 1}.")
    return values.astype(np.intp), 0


def _classes(column: Column) -> Column:
    column = column.as_factor()
    seen = column.observed()
    return column if seen == column.levels else column.recode(seen, column.kind)


def code_outcomes(outcomes: Outcomes, x: Matrix, columns: tuple[str, ...]) -> tuple[Batch, Schema]:
    """Turn complete outcomes into the arrays that estimators read."""
    n = len(x)
    y, responses = np.empty((n, len(outcomes.responses)), order="F"), []
    for j, (label, column) in enumerate(outcomes.responses.items()):
        if column.kind == "number":
            responses.append(Response(label))
        else:
            column = _classes(column)
            if column.kind == "text":
                check_text(label, column.levels, n)
            responses.append(Response(label, column.levels, column.kind == "ordered"))
        y[:, j] = column.values
    weights = labels = group = None
    for column in outcomes.weights.values():
        weights = np.ascontiguousarray(column.values)
    for column in outcomes.labels.values():
        labels = np.unique(column.values, return_inverse=True)[1]
    cells: list[str] = []
    for label, column in outcomes.group.items():
        column = _classes(column)
        if column.kind == "text":
            check_spelling(label, column.levels)
        codes, count = column.values.astype(np.intp), len(column.levels)
        if group is None:
            group, cells = codes, list(column.levels)
        else:
            found, group = np.unique(group * count + codes, return_inverse=True)
            cells = [f"{cells[k // count]}:{column.levels[k % count]}" for k in found]
    schema = Schema(columns, tuple(responses), tuple(cells), weights is not None)
    return Batch(x, y, weights, group, labels), schema
