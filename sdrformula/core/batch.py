"""Rows of data as plain arrays, and the names that go with their columns."""

from typing import NamedTuple

import numpy as np

from sdrformula.core.types import Codes, Matrix, Vector


class Response(NamedTuple):
    """One response column. A class response has `levels`, and its values are their codes."""

    name: str
    levels: tuple[str, ...] | None = None
    ordered: bool = False


class Schema(NamedTuple):
    """What the columns of a `Batch` are called."""

    columns: tuple[str, ...]
    responses: tuple[Response, ...]
    groups: tuple[str, ...] = ()
    weighted: bool = False


class Batch(NamedTuple):
    """Some rows, complete and finite.

    Attributes
    ----------
    x : (n, p)
        Predictors, in either memory order. Resampling stacks replicates in front: (b, n, p).
    y : (n, c)
        Responses; c is 0 for a one-sided formula.
    weights : (n,) or None
        Positive case weights on any scale. Stacked replicates have (b, n), zeros allowed.
    group, labels : (n,) or None
        Codes 0, 1, … of each row's group, and of the slice that the user put it in.
    """

    x: Matrix
    y: Matrix
    weights: Vector | None = None
    group: Codes | None = None
    labels: Codes | None = None

    @property
    def n(self) -> int:
        return len(self.y)

    def take(self, rows: slice | Codes | np.ndarray[tuple[int], np.dtype[np.bool]]) -> "Batch":
        """The chosen rows; a `slice` gives views."""
        x, y, weights, group, labels = self
        return Batch(
            x[..., rows, :],
            y[rows],
            None if weights is None else weights[..., rows],
            None if group is None else group[rows],
            None if labels is None else labels[rows],
        )

    def with_x(self, x: Matrix) -> "Batch":
        """The same rows with other predictors."""
        return Batch(x, self.y, self.weights, self.group, self.labels)

    def weigh(self, values: Matrix) -> Matrix:
        """Multiply each row of `values`, (n, k), by its case weight."""
        return values if self.weights is None else values * self.weights[..., None]


def concatenate(batches: list[Batch]) -> Batch:
    """Join batches end to end."""
    columns = zip(*batches, strict=True)
    return Batch._make(None if parts[0] is None else np.concatenate(parts) for parts in columns)
