"""R's ``model.frame``: evaluate the variables, and decide which rows are used."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sdrformula.core.types import Codes
from sdrformula.data.columns import Column, all_finite, as_column, odd_text
from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.syntax import Node
from sdrformula.data.outcomes import evaluate_outcomes
from sdrformula.data.request import Request
from sdrformula.errors import DataError


class Gaps(NamedTuple):
    """How many values of each variable are missing or infinite, and the rows removed."""

    missing: Counter[str]
    infinite: Counter[str]
    n_missing: int = 0
    n_empty: int = 0
    n_zero_weight: int = 0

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
        self.outcomes = evaluate_outcomes(request, evaluator)
        self.values = {label: evaluator.variable(node) for label, node in others.items()}
        self.n = evaluator.n or 0
        subset = request.roles.subset
        self.subset = evaluator.column(subset[0]) if subset else None

    def looks_complete(self) -> bool:
        """Whether all but the plain columns, which are checked as part of x, are finite."""
        return all(
            all_finite(c.values) for role in (self.values, *self.outcomes) for c in role.values()
        )

    def _variables(self) -> Iterator[tuple[str, Column]]:
        yield from self.outcomes.responses.items()
        for label, name in self.plain.items():
            yield label, as_column(self.table.raw(name), name)
        for role in (self.values, *self.outcomes[1:]):
            yield from role.items()

    def _faulty(self) -> tuple[dict[str, tuple[Codes, Codes]], int]:
        """The missing and infinite rows of each variable with any; and how many were looked at."""
        found, labels = {}, set()
        for label, column in self._variables():
            labels.add(label)
            if not all_finite(column.values):
                found[label] = _any(np.isnan(column.values)), _any(np.isinf(column.values))
        return found, len(labels)

    def choose_rows(self, scan: bool) -> tuple[Codes | None, Gaps]:
        """The positions of the rows to use, None for all. Only a `scan` looks for gaps."""
        faulty, count = self._faulty() if scan else ({}, 0)
        if not (faulty or self.subset or self.outcomes.weights):
            return None, NO_GAPS
        rows, undecided = _subset(self.subset, self.n)
        size = self.n if rows is None else len(rows)
        missing = Counter({"subset": undecided} if undecided else {})
        absent, infinite = np.zeros(size, np.int32), {}
        for label, flags in faulty.items():
            gaps, infinite[label] = flags if rows is None else (flags[0][rows], flags[1][rows])
            absent += gaps
            missing[label] = int(gaps.sum())
        used = absent == 0
        n_complete = int(used.sum())
        for label, column in self.outcomes.weights.items():
            weights = column.take(rows).values
            if column.labelled:
                raise DataError(
                    f"The weights must be numbers, but {label} has {odd_text(column)!r}."
                )
            if negative := int(((weights < 0) & (weights > -np.inf)).sum()):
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
