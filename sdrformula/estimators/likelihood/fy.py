"""PFC's option `fy`: the user's own features, always held as a function of the response."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sdrformula.data import Dataset, check_aligned
from sdrformula.engine.counts import in_proportion
from sdrformula.engine.source import MemorySource, Source
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError, SDRError, UnsupportedError

FUNCTION = "Give fy as a function of y, such as fy=lambda y: np.column_stack([y, np.abs(y)])."


@dataclass(frozen=True, eq=False)
class FeatureFunction:
    """`fy` as a function. It sees every value or label of y at once, so it may place knots."""

    f: Callable[[Any], Any]

    def __call__(self, source: Source) -> Matrix:
        shown, first = in_proportion(source.outcomes().counts)
        y = Dataset(source).endog()[shown].copy()
        if len(values := _numbers(self.f(y))) != len(y):
            raise DataError(f"fy returned {len(values)} rows for {len(y)} values of y.")
        return _finite(values[first])

    def __repr__(self) -> str:
        name = getattr(self.f, "__name__", "")
        return name if name.isidentifier() else "..."

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # f may be a lambda

        return _load_function, (cloudpickle.dumps(self.f),)


class FeatureArray:
    """`fy` as a row for each row of the data, before it has met the data."""

    def __init__(self, values: Any) -> None:
        self.values, self.index = _numbers(values), getattr(values, "index", None)

    def __call__(self, source: Source) -> Matrix:
        raise UnsupportedError(f"An array fy cannot follow the rows here. {FUNCTION}")

    def __repr__(self) -> str:
        return "..."

    def lookup(self, data: Dataset) -> "FeatureLookup":
        """The same features by value of y, which no subset, resample or fold can misalign."""
        if not isinstance(data.source, MemorySource):
            raise UnsupportedError(f"An array fy needs the data in memory. {FUNCTION}")
        if len(self.values) != (n := data.model.n_input):
            raise DataError(
                f"fy has {len(self.values)} rows and the data have {n}. Give it one for each, "
                "including any that subset= or missing= leaves out."
            )
        check_aligned("fy", self.index, data.model.table.index)
        values, y = _finite(self.values[data.rows]), _responses(data.source)
        first = ~y.duplicated()
        lookup = FeatureLookup(y[first], values[first])
        if (np.abs(lookup(data.source) - values) > 1e-8 * np.abs(values).max(axis=0)).any():
            raise DataError(
                "fy differs between rows with the same y, so it is not a function of y. Check that "
                "its rows are in the order of the data. For slices of your own, use slicing=."
            )
        return lookup


@dataclass(frozen=True, eq=False, repr=False)
class FeatureLookup:
    """`fy` as a row of `table` for each of the values `y`."""

    y: "pd.Index[Any]"
    table: Matrix

    def __call__(self, source: Source) -> Matrix:
        y = _responses(source)
        if y.names != self.y.names or (rows := self.y.get_indexer(y)).min() < 0:
            raise DataError(f"fy was an array for other values of y, so give it again. {FUNCTION}")
        return self.table[rows]

    def __repr__(self) -> str:
        return "..."


def read_fy(fy: Any) -> FeatureFunction | FeatureArray | FeatureLookup:
    """The option `fy`, in a form that compares, prints and pickles."""
    if isinstance(fy, FeatureFunction | FeatureArray | FeatureLookup):
        return fy
    if isinstance(fy, str) or not (callable(fy) or hasattr(fy, "__len__")):
        raise SDRError(f"fy must be an array, a frame or a function, not {fy!r}. {FUNCTION}")
    return FeatureFunction(fy) if callable(fy) else FeatureArray(fy)


def _responses(source: Source) -> "pd.Index[Any]":
    """Each row's y, under the responses' names. Classes go by label, since codes can change."""
    responses = source.schema.responses
    columns = [
        y if response.levels is None else np.array(response.levels)[y.astype(np.intp)]
        for y, response in zip(source.outcomes().y.T, responses, strict=True)
    ]
    names = [response.name for response in responses]
    return pd.DataFrame(dict(zip(names, columns, strict=True))).set_index(names).index


def _numbers(values: Any) -> Matrix:
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise DataError("fy must hold numbers, with a column for each feature.") from None
    if numbers.ndim not in (1, 2):
        raise DataError(f"fy must have a row for each y, not the shape {numbers.shape}.")
    return numbers[:, None] if numbers.ndim == 1 else numbers


def _finite(values: Matrix) -> Matrix:
    if len(bad := np.flatnonzero(~np.isfinite(values).all(axis=0))):
        raise DataError(
            f"Column {bad[0] + 1} of fy is missing or infinite for some y. Change that feature, or "
            "leave those rows out with subset=."
        )
    return values


def _load_function(saved: bytes) -> FeatureFunction:
    import cloudpickle

    return FeatureFunction(cloudpickle.loads(saved))
