"""A binomial response as R's ``glm`` takes it, made into rows of 1 and of 0 that have counts."""

import numpy as np

from sdrformula.data.rows.model_frame import ModelFrame, fractional
from sdrformula.data.rows.outcomes import Outcomes
from sdrformula.data.tables.column import Column
from sdrformula.engine.types import Codes, Matrix
from sdrformula.errors import DataError

ROUNDED_SHARE = 1e-3  # how far share × trials may be from whole: the slack of R's binomial()


def split_trials(frame: ModelFrame, label: str) -> tuple[ModelFrame, Codes | None]:
    """A row for the successes of each row and one for its failures, unless there are none.

    Also gives where each former row now starts; None if the response is not of trials.
    """
    outcomes = frame.outcomes
    if outcomes.status:
        return frame, None
    if len(outcomes.responses) == 2:
        counts = _from_two_columns(outcomes)
    elif (shares := _from_shares(outcomes)) is not None:
        counts, outcomes = shares, outcomes._replace(weights={})
    else:
        return frame, None
    for column in outcomes.counts.values():
        counts = counts * np.rint(column.values)[:, None]
    source, failed = np.nonzero(counts)
    if not source.size:
        raise DataError(f"There are no rows to fit: {label} has no trials.")
    starts = np.flatnonzero(np.diff(source, prepend=-1))
    outcomes = outcomes.take(source)._replace(
        responses={label: Column(np.where(failed, 0.0, 1.0))},
        counts={"trials": Column(counts[source, failed])},
    )
    gaps = frame.gaps._replace(n_zero_weight=frame.gaps.n_zero_weight + frame.n - len(starts))
    rows = source if frame.rows is None else frame.rows[source]
    return frame._replace(outcomes=outcomes, rows=rows, gaps=gaps), starts


def are_counts(values: Matrix) -> bool:
    return bool(values.min() >= 0 and not fractional(values).any())


def _from_two_columns(outcomes: Outcomes) -> Matrix:
    for label, column in outcomes.responses.items():
        if column.labelled or not are_counts(column.values):
            raise DataError(
                'With family="binomial", two responses are cbind(successes, failures), so they '
                f"must be whole numbers and not negative. {label} is not."
            )
    return np.rint(np.column_stack([column.values for column in outcomes.responses.values()]))


def _from_shares(outcomes: Outcomes) -> Matrix | None:
    """The successes and failures, if y is a share of the weights.

    Weights on a y of only 0 and 1 stay case weights: a survey's are often whole numbers too.
    """
    if not len(outcomes.responses) == len(outcomes.weights) == 1:
        return None
    (y,), (weights,) = outcomes.responses.values(), outcomes.weights.values()
    if y.kind != "number" or not are_counts(weights.values) or np.isin(y.values, (0, 1)).all():
        return None
    counts = np.column_stack([y.values, 1 - y.values]) * weights.values[:, None]
    whole = np.rint(counts)
    return whole if whole.min() >= 0 and np.abs(counts - whole).max() <= ROUNDED_SHARE else None
