"""What the forward methods share: their rows, the signs of their directions, and their model."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sdrformula.engine.risksets import martingale_residuals
from sdrformula.engine.scale import Centre
from sdrformula.engine.solved import Solution, SolvedEstimate
from sdrformula.engine.source import Batch, Response, Source
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import DataError
from sdrformula.index.columns import Prepared, prepare
from sdrformula.index.laws.rivals import indicators
from sdrformula.index.model import IndexModel
from sdrformula.index.rows import Rows, normal_scores

MOST_CLASSES = 50
TREND = 2.0  # standard errors: a score with less of a trend keeps its largest entry positive


@dataclass(frozen=True, eq=False, kw_only=True)
class ForwardEstimate(SolvedEstimate[Solution]):
    """Its solutions are on the z scale of its `data`."""

    scale: Centre  # type: ignore[assignment]
    data: Prepared
    numdir: int
    _models: dict[int, IndexModel] = field(default_factory=dict, init=False, repr=False)

    @property
    def most_directions(self) -> int:
        return self.rank

    def basis(self, d: int) -> Matrix:
        whiten = self.data.whiten
        return whiten @ self.solution(d).vectors if d else whiten[:, :0]

    def signs(self, basis: Matrix) -> Vector | None:
        """So that y, or its hazard, rises with a score wherever it has a trend."""
        if (trend := self._trend).shape[1] > 1:
            return None
        rows = self.data.rows
        terms = rows.z @ self.data.to_z(basis) * (rows.w[:, None] * trend)
        error = np.sqrt((1 / rows.counts) @ terms**2)
        # With few rows the error holds much of the trend itself.
        return np.where(terms.sum(axis=0) < -min(TREND, np.sqrt(rows.n) / 3) * error, -1.0, 1.0)

    @cached_property
    def _trend(self) -> Matrix:
        return response_residuals(self.data.rows, self.data.schema.responses[0])

    @cached_property
    def eigenvalues(self) -> Vector:
        """Of the mean outer product of the link's gradient; 0 past the directions that it has."""
        sizes = self.gradient_sizes()
        return np.pad(sizes, (0, self.scale.p - len(sizes)))

    def gradient_sizes(self) -> Vector:
        raise NotImplementedError

    def model(self, d: int) -> IndexModel:
        """The index model of d directions, fitted once."""
        if d not in self._models:
            with own_threads():
                self._models[d] = self.fit_model(d)
        return self._models[d]

    def fit_model(self, d: int) -> IndexModel:
        raise NotImplementedError


def forward_rows(source: Source, name: str, robust: bool = False, wide: bool = False) -> Prepared:
    """See `prepare`."""
    for response, values in zip(source.schema.responses, source.outcomes().y.T, strict=True):
        count = len(np.unique(values)) if response.levels and not response.ordered else 0
        if count > MOST_CLASSES:
            raise DataError(
                f'The response {response.name!r} has {count} classes, and method="{name}" takes at '
                f'most {MOST_CLASSES}. Merge the rare ones, or use "sir" or "directional".'
            )
    return prepare(source, name, robust, wide)


def response_residuals(rows: Rows, response: Response) -> Matrix:
    """The first response's normal scores, classes or excess of events, `less_covariates`."""
    y = rows.y[:, 0]
    if response.censored:
        counts, event = rows.counts, rows.y[:, 1] > 0
        batch = Batch(rows.z, rows.y[:, :1], rows.w, rows.group, event=event, counts=counts)
        values = martingale_residuals(batch)[:, None]
    elif len(response.levels or ()) > 2 and not response.ordered:
        values = indicators(y)
    else:
        values = normal_scores(y, rows.w)[:, None]
    return less_covariates(values, rows)


def less_covariates(values: Matrix, rows: Rows) -> Matrix:
    """What least squares on all that acts beside the index leaves of each column."""
    known = np.column_stack([np.ones(rows.n), rows.beside, rows.offset])
    if rows.by_level is not None:
        sums = rows.by_level * rows.w
        mass = sums.sum(axis=1).clip(1e-300)[:, None]
        values, known = (own - (sums @ own / mass)[rows.absorbed] for own in (values, known))
    weighted = known.T * rows.w
    return values - known @ np.linalg.lstsq(weighted @ known, weighted @ values, 1e-12)[0]


def balanced_parts(y: Vector, least: int) -> list[Codes]:
    """Sets of rows to sample from: one set of all, unless nearly all rows share one response.

    A sample would then hold too few of the others. So each set has all of those, and its own share
    of the common rows: 20 to 40 times as many, and at least `least`. Choosing rows by y leaves the
    central subspace as it is.
    """
    usual = y == np.median(y)
    common, others = np.flatnonzero(usual), np.flatnonzero(~usual)
    count = len(common) // max(20 * len(others), least)
    if count < 2:
        return [np.arange(len(y))]
    return [np.sort(np.concatenate([common[j::count], others])) for j in range(count)]
