"""A right-censored response, and R's codings of its status."""

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from sdrformula.data.tables.column import Column
from sdrformula.data.tables.convert import DURATION, as_column, to_pandas
from sdrformula.engine.source import Response
from sdrformula.engine.types import Mask, Vector
from sdrformula.errors import DataError, SDRError

_CODINGS = (
    "The status must be 0 (censored) and 1 (event), or 1 (censored) and 2 (event), or true for an "
    "event. Otherwise say which rows are events, as in Surv(time, status == 2)."
)
RIGHT_ONLY = (
    "Only right censoring is supported, not left or interval censoring, delayed entry or several "
    "states."
)


class Surv:
    """A right-censored response for `SDR` and `SDRTransformer`, like R's ``Surv(time, status)``.

    Parameters
    ----------
    time : (n,)
        The time of the event or of censoring; not negative. Durations are taken in days.
    status, event : (n,)
        Either of these. True, or 1 among 0 and 1, or 2 among 1 and 2, where the event was seen.
        With neither, every event was seen.
    type : "right"
        As in R. There is no other kind of censoring here.

    Attributes
    ----------
    time, status : (n,)
        Copies, with the status as 0 or 1, and NaN where it is missing.

    Examples
    --------
    >>> from sdrformula import Surv
    >>> Surv([5, 8, 13], [2, 1, 2])
    Surv([5, 8+, 13])
    """

    def __init__(
        self, time: Any, status: Any = None, event: Any = None, type: str = "right"
    ) -> None:
        if not is_right(type) or not (status is None or event is None):
            raise DataError(f"{RIGHT_ONLY} Write Surv(time, status), or Surv(time=, event=).")
        times, status = as_column(time, "time"), event if status is None else status
        codes = as_column(np.ones_like(times.values) if status is None else status, "status")
        check_kinds(times, codes)
        if len(times.values) != len(codes.values):
            raise DataError(f"time has {len(times.values)} rows, but status {len(codes.values)}.")
        indexes = [v.index for v in (time, status) if isinstance(v, pd.Series)]
        if len(indexes) == 2 and not indexes[0].equals(indexes[1]):
            raise DataError("time and status have different indexes. Take them from one frame.")
        known = ~np.isnan(codes.values)
        self.index = indexes[0] if indexes else None
        self.durations = times.durations
        self.time, self.status = times.values.copy(), codes.values.copy()
        self.status[known] = events(codes.values[known], highest(codes))

    @property
    def shape(self) -> tuple[int]:
        """(n,), as for any single response.

        Returns
        -------
        tuple of int

        Examples
        --------
        >>> from sdrformula import Surv
        >>> Surv([5, 8, 3], [1, 0, 1]).shape
        (3,)
        """
        return (len(self.time),)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Any) -> Self:
        """Some rows by position, as scikit-learn takes them for a fold."""
        rows = np.atleast_1d(np.arange(len(self))[rows])
        part = copy(self)
        part.time, part.status = self.time[rows], self.status[rows]
        part.index = None if self.index is None else self.index[rows]
        return part

    def __repr__(self) -> str:
        marks = ({0: "+", 1: ""}.get(status, "?") for status in self.status[:10])
        shown = ", ".join(f"{time:g}{mark}" for time, mark in zip(self.time, marks, strict=False))
        return f"Surv([{shown}{', ...' * (len(self) > 10)}])"


def time_column(y: Surv) -> Column:
    return Column(y.time, dtype=DURATION if y.durations else None)


def is_right(kind: object) -> bool:
    """Whether it is R's ``type="right"``, which may be shortened."""
    return isinstance(kind, str) and bool(kind) and "right".startswith(kind)


def asked_times(times: Any, response: Response) -> tuple[Vector, "pd.Index[Any]"]:
    """The user's `times=` as numbers on the scale of the fit, and as the labels of columns."""
    given = times if pd.api.types.is_list_like(times) else np.atleast_1d(times)
    column = as_column(given, "times")
    values = column.values
    is_plain = column.kind == "number" and not column.dates and values.ndim == 1
    if not (is_plain and values.size and values.min() >= 0):
        raise SDRError(
            "times must be one or more numbers or durations, none negative or missing, "
            f"not {times!r}."
        )
    if column.durations and not response.durations:
        raise SDRError(
            f"times has durations, but the times in {response.name} were plain numbers, whose unit "
            "is unknown. Give numbers in that unit."
        )
    return values, pd.Index(to_pandas(column), name="time")


def as_response(y: Any) -> Any:
    """A `Surv` for scikit-survival's records of an event flag and a time; otherwise `y`."""
    if isinstance(y, np.ndarray) and len(fields := y.dtype.names or ()) == 2:
        event, time = (y[field] for field in fields)
        if event.dtype == bool and time.dtype.kind in "fiu":
            return Surv(time, event)
    return y


def check_kinds(time: Column, status: Column) -> None:
    """Refuse what R's ``Surv`` would not read as right censoring."""
    if time.values.ndim != 1 or status.values.ndim != 1:
        raise DataError("Surv() takes one time and one status for each row.")
    if time.kind != "number" or time.dates:
        what = "dates" if time.dates else f"{time.odd_level() or 'true and false'!r}"
        raise DataError(f"The time in Surv() must be numbers, such as days, but it has {what}.")
    if status.labelled or status.dates:
        labels = ", ".join(map(repr, status.levels[:8]))
        advice = f'It has {labels}: say which is the event, as in Surv(time, status == "dead").'
        raise DataError(
            "The status in Surv() is not numbers or true and false. "
            + (advice if labels else _CODINGS)
        )


def highest(status: Column) -> float:
    """The greatest status. R reads the coding from it, before any row is left out."""
    return float(np.fmax.reduce(status.values, initial=-np.inf))


def events(status: Vector, greatest: float) -> Mask:
    """Which rows are events, in a column whose `greatest` status is this."""
    event = 2 if greatest == 2 else 1
    if not np.isin(status, (event - 1, event)).all():
        found = ", ".join(f"{value:g}" for value in np.union1d(status, [greatest])[:8])
        raise DataError(f"The status in Surv() has the values {found}. {_CODINGS}")
    return status == event


def check_times(time: Vector, event: Mask) -> None:
    """Refuse the rows of a fit if they cannot be survival times."""
    if negative := np.count_nonzero(time < 0):
        raise DataError(
            f"The time in Surv() is negative in {negative:,} row(s). Give the times themselves: "
            "only their order matters, so a logarithm changes nothing."
        )
    if not event.any():
        raise DataError(f"There are no events: every row of Surv() is censored. {_CODINGS}")
