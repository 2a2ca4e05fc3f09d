"""R's ``model.frame``: evaluate the variables, count their gaps, and decide which rows are used."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.syntax import Name, Node, quote
from sdrformula.data.formula.terms import Formula
from sdrformula.data.rows.outcomes import Outcomes, evaluate_outcomes
from sdrformula.data.rows.request import ModelSpec
from sdrformula.data.tables.column import Column, all_finite
from sdrformula.data.tables.survival import events, highest
from sdrformula.data.tables.table import Table
from sdrformula.engine.threads import sum_in_threads, tiles
from sdrformula.engine.types import Codes, Mask, Matrix
from sdrformula.errors import DataError, TooLargeError


class Fault(NamedTuple):
    """The rows in which a variable is missing, and those in which it is infinite."""

    missing: Mask
    infinite: Mask


def find_faults(variables: Iterable[tuple[str, Matrix]]) -> dict[str, Fault]:
    """The fault of each labelled vector or matrix that has one."""
    return {
        label: Fault(_by_row(np.isnan(values)), _by_row(np.isinf(values)))
        for label, values in variables
        if not all_finite(values)
    }


def incomplete_rows(variables: Iterable[tuple[str, Matrix]], n: int) -> Mask:
    """Which of `n` new rows have anything missing. An infinite value in another is an error."""
    faults, incomplete = find_faults(variables), np.zeros(n, bool)
    for fault in faults.values():
        incomplete |= fault.missing
    for label, fault in faults.items():
        if (fault.infinite & ~incomplete).any():
            raise DataError(f"{label} has infinite values in the new data.")
    return incomplete


def _by_row(flags: Mask) -> Any:
    return flags if flags.ndim == 1 else flags.any(axis=1)


class Gaps(NamedTuple):
    """How many values of each variable are missing or infinite, and the rows removed.

    `lost` counts the incomplete rows of a censored response by their status: None if only the
    status is missing.
    """

    missing: Counter[str]
    infinite: Counter[str]
    n_missing: int = 0
    n_empty: int = 0
    n_zero_weight: int = 0
    lost: Mapping[float | None, int] = Counter()

    def complaint(self, missing: str, rows_remain: bool = True) -> str:
        """What the option `missing` does not allow, in words; "" if nothing."""
        problems = []
        if self.missing and (missing == "raise" or not rows_remain):
            problems.append(f"Missing values (NaN) in {_counts(self.missing)}.")
            if self.n_empty:
                problems.append(f"{self.n_empty:,} row(s) are entirely empty.")
            fix = "Pass missing='drop' to leave those rows out."
            problems.append(fix if rows_remain else "No complete rows remain.")
        if self.infinite:
            problems.append(
                f"Infinite values in {_counts(self.infinite)}, as from the log of 0 or a division "
                "by 0. Change the transformation, or leave those rows out with subset=."
            )
        return " ".join(problems)

    def check(self, missing: str, n: int) -> None:
        """Refuse what the option `missing` does not allow, and having `n` = 0 rows left."""
        if complaint := self.complaint(missing, n > 0):
            raise DataError(complaint)
        if not n:
            why = ": all weights are zero" if self.n_zero_weight else ""
            raise DataError(f"There are no rows to fit{why}.")

    def check_censoring(self, kept: Outcomes, highest_status: float) -> None:
        """Refuse to lose every censored row, or every event: what is left would be biased."""
        for status in kept.status.values() if self.lost else ():
            if len(left := np.unique(status.values)) != 1 or self.lost.keys() == {left[0]}:
                return
            kind = "censored row" if events(left, highest_status)[0] else "event"
            raise DataError(
                f"Missing values (NaN) in {_counts(self.missing)}. Leaving those rows out would "
                f"lose every {kind}. A censored row needs a status, and the time at which it was "
                "last seen. Fill them in; or, if you do mean it, choose the rows with subset=."
            )


NO_GAPS = Gaps(Counter(), Counter())


def _counts(counts: Counter[str]) -> str:
    shown = [f"{k} ({v:,} row{'s' * (v > 1)})" for k, v in list(counts.items())[:10]]
    return ", ".join(shown) + (f" and {len(counts) - 10} more" if len(counts) > 10 else "")


@lru_cache(maxsize=128)
def split_plain(
    formula: Formula, numeric: frozenset[str]
) -> tuple[dict[str, str], dict[str, Node]]:
    """The variables that are `numeric` columns, with their names; and the rest, as trees."""
    items = formula.variables.items()
    plain = {label: v.name for label, v in items if isinstance(v, Name) and v.name in numeric}
    return plain, {label: node for label, node in items if label not in plain}


class Predictors:
    """The variables to the right of "~", on every row of a table.

    A *plain* one is just a numeric column, both in the fit (`numeric`) and here. It stays in the
    table, where it can be read together with its neighbours. The others have `values`.
    """

    def __init__(self, formula: Formula, numeric: frozenset[str], evaluator: Evaluator) -> None:
        self.table = table = evaluator.table
        self.numeric = numeric if numeric <= table.numeric else numeric & table.numeric
        self.plain, others = split_plain(formula, self.numeric)
        self.values = {label: evaluator.variable(node) for label, node in others.items()}
        self.n = evaluator.n or 0
        self._blocks: dict[tuple[str, ...], list[NDArray[Any]]] = {}

    def column(self, label: str) -> Column:
        return self.table.column(self.plain[label]) if label in self.plain else self.values[label]

    def blocks(self, names: tuple[str, ...]) -> list[NDArray[Any]]:
        """Some plain columns, each converted at most once."""
        if names not in self._blocks:
            self._blocks[names] = self.table.blocks(names)
        return self._blocks[names]

    def suspects(self) -> Iterator[tuple[str, Matrix]]:
        """The variables that may have gaps. Plain ones are cleared by their sums."""
        blocks = self.blocks(tuple(self.plain.values()))
        if len(blocks) > 1 or (blocks and not all_finite(blocks[0])):

            def sums(rows: slice) -> Matrix:
                return np.concatenate([np.einsum("ij->j", block[rows]) for block in blocks])

            # Only columns that are interleaved in memory gain by sharing the cache.
            together = 1 if all(block.flags.f_contiguous for block in blocks) else len(self.plain)
            with np.errstate(all="ignore"):
                clear = np.isfinite(sum_in_threads(sums, strips(self.n, together)))
            for label in compress(self.plain, ~clear):
                yield label, self.column(label).values
        yield from ((label, column.values) for label, column in self.values.items())


def strips(n: int, p: int) -> list[slice]:
    """Stretches of `n` rows that stay in the cache while their `p` columns are read in turn."""
    return tiles(n, max(2**19 // p, 4096)) if n else [slice(0)]


class ModelFrame(NamedTuple):
    """A request evaluated on a table.

    Attributes
    ----------
    rows : (n,) or None
        The positions of the rows in use; None for all.
    outcomes
        On those rows only.
    """

    predictors: Predictors
    outcomes: Outcomes
    rows: Codes | None
    gaps: Gaps
    highest_status: float

    @property
    def n(self) -> int:
        return self.predictors.n if self.rows is None else len(self.rows)


def model_frame(request: ModelSpec, numeric: frozenset[str], evaluator: Evaluator) -> ModelFrame:
    """Evaluate on every row, then leave out those outside the subset, incomplete or of weight 0."""
    outcomes = evaluate_outcomes(request, evaluator)
    predictors = Predictors(request.formula, numeric, evaluator)
    beside = outcomes.labelled()
    c = len(outcomes.responses)  # faults are reported in the order of the call
    faults = find_faults(chain(beside[:c], predictors.suspects(), beside[c:]))
    status = highest(*outcomes.status.values()) if outcomes.status else 1
    if not (faults or outcomes.weights or outcomes.counts or request.roles.subset):
        return ModelFrame(predictors, outcomes, None, NO_GAPS, status)

    subset = evaluator.column(request.roles.subset[0]) if request.roles.subset else None
    rows, undecided = _subset(subset, predictors.n, request.roles.subset, evaluator.table)
    if rows is not None:
        faults = {k: Fault(v.missing[rows], v.infinite[rows]) for k, v in faults.items()}
    absent = np.zeros(predictors.n if rows is None else len(rows), np.int32)
    for fault in faults.values():
        absent += fault.missing
    complete = used = absent == 0
    for label, weights in outcomes.weights.items():
        used = used & _weighs(label, weights.take(rows))
    for label, counts in outcomes.counts.items():
        used = used & _occurs(label, counts.take(rows))
    n_variables = len(set(request.formula.variables).union(*outcomes))
    gaps = Gaps(
        +Counter({"subset": undecided} | {k: _count(v.missing) for k, v in faults.items()}),
        +Counter({k: _count(v.infinite & used) for k, v in faults.items()}),
        n_missing=_count(~complete) + undecided,
        n_empty=_count(absent == n_variables) if n_variables > 1 else 0,
        n_zero_weight=_count(complete) - _count(used),
        lost=_statuses(outcomes, np.flatnonzero(~complete) if rows is None else rows[~complete]),
    )
    if not used.all():
        rows = np.flatnonzero(used) if rows is None else rows[used]
    return ModelFrame(predictors, outcomes.take(rows), rows, gaps, status)


def _statuses(outcomes: Outcomes, rows: Codes) -> Counter[float | None]:
    """Count these `rows` by status. One that has neither a time nor a status says nothing."""
    found: Counter[float | None] = Counter()
    for status, time in zip(outcomes.status.values(), outcomes.responses.values(), strict=False):
        known = ~np.isnan(values := status.values[rows])
        found.update(values[known].tolist())
        found[None] = _count(~known & ~np.isnan(time.values[rows]))
    return +found


def _count(flags: Mask) -> int:
    return int(np.count_nonzero(flags))


def _weighs(label: str, weights: Column) -> Mask:
    """Which rows have a weight other than zero."""
    if weights.labelled:
        raise DataError(f"The weights must be numbers, but {label} has {weights.odd_level()!r}.")
    if negative := _count((weights.values < 0) & (weights.values > -np.inf)):
        raise DataError(f"Weights cannot be negative, as {label} is in {negative} row(s).")
    return weights.values != 0


def _occurs(label: str, counts: Column) -> Mask:
    """Which rows stand for at least one observation."""
    _weighs(label, counts)
    if (odd := counts.values[fractional(counts.values)]).size:
        raise DataError(
            f"freq_weights= counts observations, so it must be whole numbers, but {label} has "
            f"{odd[0]:.10g}. For sampling or precision weights, use weights=."
        )
    if 2**53 <= np.nansum(counts.values) < np.inf:
        raise TooLargeError(f"{label} counts over 9e15 observations, the most that add up exactly.")
    return np.asarray(np.rint(counts.values) != 0)


def fractional(values: Matrix) -> Mask:
    """Which values are further from a whole number than rounding leaves, as in 0.29 * 100."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(values - np.rint(values)) > 1e-12 * np.abs(values))


def _subset(
    subset: Column | None, n: int, written: Sequence[Node], table: Table
) -> tuple[Codes | None, int]:
    """The chosen positions, and the number of rows for which the choice is missing."""
    if subset is None:
        return None, 0
    values = subset.values
    if subset.kind == "logical" or (values.size and np.isnan(values).all()):
        if values.shape != (n,):
            raise DataError(f"subset has {values.size} value(s), but there are {n} rows.")
        return np.flatnonzero(values == 1), int(np.isnan(values).sum())
    if subset.labelled or values.ndim != 1 or (values != np.floor(values)).any():
        raise DataError("subset must be booleans, one per row, or whole-number row positions.")
    if len(values) == n > 2 and np.isin(values, (0, 1)).all():
        raise DataError("subset has only 0s and 1s. Make it boolean, as in subset='keep == 1'.")
    if not isinstance(written[0], Name):
        raise DataError(
            "A subset written as text must be a condition, since R numbers rows from 1 and Python "
            "from 0. Pass the positions themselves: R's subset = 1:50 is subset=range(50)."
        )
    if written[0].name in table:
        name = quote(written[0].name)
        raise DataError(f"subset names a column of numbers. Write a condition, such as {name} > 0.")
    if ((values < 0) | (values >= n)).any():
        raise DataError(f"Row positions in subset must be from 0 to {n - 1}.")
    return values.astype(np.intp), 0
