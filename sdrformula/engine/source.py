"""Rows as plain arrays (`Batch`), and where they come from (`Source`).

Estimators see only these, so one logic serves memory, files and Dask.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from sdrformula.engine.threads import BLOCK_VALUES, add_up, sum_in_threads, tiles
from sdrformula.engine.types import Codes, Mask, Matrix, Vector

T = TypeVar("T")


@dataclass(frozen=True)
class Response:
    """One response column. A class response has `levels`, and its values are their codes.

    A `censored` response holds times, and the batch's `event` says which of them were seen. If
    they came as `durations`, they are in days.
    """

    name: str
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    censored: bool = False
    durations: bool = False

    @property
    def kind(self) -> Literal["numeric", "classes", "censored"]:
        return "censored" if self.censored else "numeric" if self.levels is None else "classes"


class FactorTerm(NamedTuple):
    """The columns of a term that involves a factor, and those of the terms that it contains.

    Another baseline mixes the `columns` with one another, the `margins` and the intercept.
    """

    columns: tuple[int, ...]
    margins: tuple[int, ...] = ()


class Schema(NamedTuple):
    """What the columns of a `Batch` are called. `absorbed` has the levels of that factor."""

    columns: tuple[str, ...]
    responses: tuple[Response, ...]
    groups: tuple[str, ...] = ()
    weighted: bool = False
    factors: tuple[FactorTerm, ...] = ()
    covariates: tuple[str, ...] = ()
    absorbed: tuple[str, ...] = ()

    def of_columns(self, kept: list[int]) -> "Schema":
        """For an x of only these columns."""
        place = {j: k for k, j in enumerate(kept)}
        terms = ([tuple(place[j] for j in own if j in place) for own in t] for t in self.factors)
        factors = tuple(FactorTerm(*term) for term in terms if term[0])
        return self._replace(columns=tuple(self.columns[j] for j in kept), factors=factors)


@dataclass(frozen=True, eq=False)
class Batch:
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
    cluster : (n,) or None
        Rows that share a code may be dependent. Codes can have gaps.
    event : (n,) or None
        For a censored response, whether the time is that of the event.
    counts : (n,) or None
        How many observations each row stands for. `weights` is then their total case weight.
        Stacked replicates have (b, n) of these too.
    covariates : (n, k) or None
        Columns that act beside the index, with no intercept.
    absorbed : (n,) or None
        Codes of a covariate factor that has too many levels to be given columns.
    offset : (n,) or None
        A covariate whose coefficient is 1.
    """

    x: Matrix
    y: Matrix
    weights: Vector | None = None
    group: Codes | None = None
    labels: Codes | None = None
    cluster: Codes | None = None
    event: Mask | None = None
    counts: Vector | None = None
    covariates: Matrix | None = None
    absorbed: Codes | None = None
    offset: Vector | None = None

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def nobs(self) -> int:
        """The observations that the rows stand for."""
        return len(self.y) if self.counts is None else round(self.counts.sum(axis=-1).mean())

    @property
    def weighted(self) -> bool:
        """Whether observations have case weights; with counts, whether those are unequal."""
        if self.weights is None or self.counts is None:
            return self.weights is not None
        each = self.weights / self.counts
        return bool(np.ptp(each) > 1e-14 * each.max())

    @property
    def effective_size(self) -> float:
        """Kish's number of equal observations that give a mean as precise."""
        if not self.weighted:
            return self.nobs
        return float(self.case_weights().sum() ** 2 / self.squared_weights().sum())

    @property
    def adjusted(self) -> bool:
        """Whether anything acts beside the index."""
        return not (self.covariates is None and self.absorbed is None and self.offset is None)

    def replace(self, **changes: Any) -> "Batch":
        """The same rows with some fields changed."""
        new = object.__new__(Batch)  # a fifth of the cost of __init__, which a tiny fit would feel
        vars(new).update(vars(self), **changes)
        assert len(vars(new)) == len(vars(self)), changes
        return new

    def with_x(self, x: Matrix) -> "Batch":
        """The same rows with other predictors."""
        return self.replace(x=x)

    def take(self, rows: slice | Codes | Mask) -> "Batch":
        """The chosen rows; a `slice` gives views."""
        fields = ((name, a) for name, a in vars(self).items() if a is not None)
        tables = ("x", "y", "covariates")
        return Batch(**{k: a[..., rows, :] if k in tables else a[..., rows] for k, a in fields})

    def case_weights(self) -> Vector:
        """The weights, or ones."""
        return np.ones(self.n) if self.weights is None else self.weights

    def frequencies(self) -> Vector:
        """The counts, or ones."""
        return np.ones(self.n) if self.counts is None else self.counts

    def squared_weights(self) -> Vector:
        """For each row, the sum of the squared weights of its observations."""
        return self.case_weights() ** 2 / self.frequencies()

    def root_weights(self) -> Matrix:
        """(n, 1): the factor on each row that makes least squares weighted."""
        return np.sqrt(self.case_weights())[:, None]

    def weigh(self, values: Matrix) -> Matrix:
        """Multiply each row of `values`, (n, k), by its case weight."""
        return values if self.weights is None else values * self.weights[..., None]


def effective_size(weights: Vector) -> float:
    """Kish's (Σw)² / Σw²: the number of equal rows that give a mean as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))


def concatenate(batches: list[Batch]) -> Batch:
    """Join batches end to end."""
    fields = zip(*(vars(batch).values() for batch in batches), strict=True)
    joined: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in fields]
    return Batch(*joined)


class Source(Protocol):
    """Rows that can be read again and again, always in the same order.

    Only the predictors may be too large for memory. The few other columns are always at hand.
    """

    @property
    def schema(self) -> Schema: ...

    @property
    def n(self) -> int: ...

    def reduce(self, f: Callable[[Batch], T], min_rows: int = 0) -> T:
        """Apply `f` to non-empty blocks of rows and `add_up` the results in order: one pass.

        `min_rows` asks for blocks at least that tall, when `f` has a high cost per call.
        `f` may be sent to other processes, so it should not refer to the source.
        """

    def head(self) -> Batch:
        """A few of the first rows, at no cost."""

    def outcomes(self) -> Batch:
        """Every row without its predictors (`x` has no columns), at no cost."""

    def with_outcomes(self, outcomes: Batch) -> "Source":
        """The same predictors, row for row, beside the y, weights, group and labels given."""

    def take(self, positions: Codes) -> Batch:
        """The rows at these increasing positions: at most one pass."""

    def rows(self, purpose: str) -> Batch:
        """Every row at once, or an error saying that `purpose` needs the data in memory."""


class MemorySource:
    """A `Source` over arrays that nobody else will change."""

    def __init__(self, batch: Batch, schema: Schema) -> None:
        self.batch = batch
        self.schema = schema
        self.n = len(batch.y)
        self._outcomes: Batch | None = None

    def reduce(self, f: Callable[[Batch], T], min_rows: int = 0) -> T:
        return reduce_blocks(self.batch, f, min_rows)

    def head(self) -> Batch:
        return self.batch if self.n <= 256 else self.batch.take(slice(256))

    def outcomes(self) -> Batch:
        self._outcomes = self._outcomes or self.batch.with_x(self.batch.x[..., :0])
        return self._outcomes

    def with_outcomes(self, outcomes: Batch) -> "MemorySource":
        return MemorySource(outcomes.with_x(self.batch.x), self.schema)

    def take(self, positions: Codes) -> Batch:
        return self.batch if len(positions) == self.n else self.batch.take(positions)

    def rows(self, purpose: str) -> Batch:
        return self.batch


def reduce_blocks(batch: Batch, f: Callable[[Batch], T], min_rows: int = 0) -> T:
    """Apply `f` to blocks of the rows of `batch`, and `add_up` the results."""
    n, p = batch.x.shape[-2:]
    rows = block_rows(p, min_rows)
    if n <= rows:
        return f(batch)
    return sum_in_threads(lambda block: f(batch.take(block)), tiles(n, rows))


def block_rows(p: int, min_rows: int) -> int:
    """A block yields p × p sums, so wide data need tall blocks to pay for them."""
    return max(BLOCK_VALUES // (p + 4), 4 * p, min_rows)


def in_strips(f: Callable[[Batch], T], width: int) -> Callable[[Batch], T]:
    """Have `f`, which makes `width` values for every row, work on a few rows at a time."""
    rows = max(128, 2 * BLOCK_VALUES // width)
    return lambda block: reduce(add_up, (f(block.take(i)) for i in tiles(block.n, rows)))
