"""A fit's rows, in an order of their own, dealt into parts of bounded size.

Each part is a fair sample of the whole. Nothing depends on the order in which the rows came, on
their units, or on whether identical rows came one by one or with a count.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from sdrformula.engine.fit import Fit
from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.scale import Scale
from sdrformula.engine.source import Batch, MemorySource, Source
from sdrformula.engine.spectrum import general_position
from sdrformula.engine.standardize import standardize
from sdrformula.engine.subsample import sort_by, spaced
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.index.rows import trimmed
from sdrformula.inference.sufficiency.sample import Sample, sample_of

PART_ROWS = 20_000  # keeps the working arrays near 100 MB
PERIODS = 4  # the rows that a censored row becomes, on average, when there are many
PART_CLUSTERS = 200  # at least, since a part's law rests on its clusters
FETCHED_ROWS = 100_000  # out of core, the sample that is brought to one place
COMMON_PER_RARE = 10  # more controls for each case would add under 10% to the information
TABLE = 2  # observations for each distinct row, from which counts save work
DRAWS_PER_ROW = 5  # from a table that is too long for one part, which bounds the work by its rows


class Parts:
    """A fit's rows as a sequence of `Sample`s.

    A table, whose distinct rows stand for `TABLE` observations or more on average, is one part with
    counts. Otherwise each row of a part is one observation.

    Attributes
    ----------
    n : int
        Observations in all the parts.
    trimmed : int
        How many weights were cut down.
    """

    def __init__(self, fit: Fit) -> None:
        self.responses, self.central = fit.source.schema.responses, fit.method.aim.space != "mean"
        source, self.trimmed = _with_trimmed_weights(fit.source)
        scale = fit.estimate.scale
        if self.trimmed or not isinstance(scale, Scale) or scale.covariance is not None:
            scale = standardize(source)[0]
        self.scale, rows = scale, source.outcomes()
        if rows.counts is not None:
            rows = rows.replace(
                weights=rows.case_weights() / rows.counts if rows.weighted else None
            )
        distinct, counts = _distinct(rows, _places(source, scale))
        self.source = source.with_outcomes(rows := rows.replace(counts=None))
        self._counts = None
        if TABLE * len(distinct) <= counts.sum() and len(distinct) <= DRAWS_PER_ROW * _part_rows(
            rows
        ):
            self.positions, self._counts = [distinct], counts
        else:
            order = distinct[_observations(counts)]
            self.positions = _deal(rows, order)
            if rows.event is not None:
                self.source = _as_case_cohort(self.source, order, np.concatenate(self.positions))
        if not isinstance(source, MemorySource):
            self._fetch()
        self.n = sum(map(len, self.positions)) if self._counts is None else round(counts.sum())

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, j: int) -> Sample:
        return self._sample(self._rows(j)) if j else self.first

    @cached_property
    def first(self) -> Sample:
        return self._sample(self.first_rows)

    @cached_property
    def first_rows(self) -> Batch:
        """The first part, with x as it came."""
        return self._rows(0)

    def thinned(self, most: int) -> Sample:
        """The first part, or `most` observations at even steps through it."""
        rows = self.first_rows
        if rows.n <= 1.5 * most:
            return self.first
        if rows.counts is None:
            return self._sample(rows.take(spaced(rows.n, most)))
        order = _without_surplus(rows, _observations(rows.counts))
        single = rows.replace(weights=rows.case_weights() / rows.counts, counts=None)
        return self._sample(single.take(order[spaced(len(order), most)]))

    def to_z(self, basis: Matrix) -> Matrix:
        """Directions on the z scale that give the same scores as these on the x scale."""
        kept, rows = self.scale.kept, self.first_rows
        if not np.delete(basis, kept, axis=0).any():
            return np.asarray(scipy.linalg.solve_triangular(self.scale.whiten[kept], basis[kept]))
        scores = (rows.x - self.scale.mean) @ basis  # a ridge gives weight to aliased columns
        return np.asarray(np.linalg.lstsq(self.first.rows.x, scores)[0], dtype=float)

    def dummies(self) -> Matrix:
        """The z-scale directions whose scores are the columns that take two values."""
        x, kept = self.first_rows.x, self.scale.kept
        two = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
        return self.to_z(np.eye(len(two))[:, kept[two[kept]]])

    def _fetch(self) -> None:
        """Bring the first few parts into memory, in one pass."""
        wanted = self.positions[: max(FETCHED_ROWS // len(self.positions[0]), 1)]
        held = np.unique(np.concatenate(wanted))
        self.source = MemorySource(self.source.take(held), self.source.schema)
        self.positions = [held.searchsorted(positions) for positions in wanted]

    def _rows(self, j: int) -> Batch:
        rows, counts = self.source.rows("The tests").take(self.positions[j]), self._counts
        if counts is None:
            return rows
        return rows.replace(weights=counts * rows.case_weights(), counts=counts)

    def _sample(self, rows: Batch) -> Sample:
        return sample_of(rows.with_x(self.scale.z(rows.x)), self.responses, self.central)


def _as_case_cohort(source: Source, cohort: Codes, kept: Codes) -> Source:
    """If censored rows were left out, those `kept` stand for them, and each row is a cluster."""
    rows = source.outcomes()
    assert rows.event is not None
    if len(kept) == len(cohort):
        return source
    whole, part = (np.bincount(rows.event[own], minlength=2) for own in (cohort, kept))
    sizes = whole / part.clip(1)
    weights = sizes[rows.event.astype(np.intp)] * rows.case_weights()
    cluster = np.arange(rows.n) if rows.cluster is None else rows.cluster
    return source.with_outcomes(rows.replace(weights=weights, cluster=cluster))


def _with_trimmed_weights(source: Source) -> tuple[Source, int]:
    """With how many observations were cut down."""
    rows = source.outcomes()
    if not rows.weighted:
        return source, 0
    given, counts = rows.case_weights(), rows.frequencies()
    weights = trimmed(given, counts)
    rows = rows.replace(weights=weights / weights.mean())
    return source.with_outcomes(rows), round(counts[weights < given].sum())


def _places(source: Source, scale: Scale) -> Matrix:
    """(n, 2): each row's squared distance from its group's centre, and an arbitrary score."""

    def keys(block: Batch) -> list[Matrix]:
        z = scale.z(block.x)
        if scale.groups is not None:
            z -= scale.groups.mean[block.group]
        return [np.array([squared_norms(z), z @ general_position(scale.p, 1)[:, 0]])]

    return np.hstack(source.reduce(keys)).round(7).T


def _distinct(rows: Batch, places: Matrix) -> tuple[Codes, Vector]:
    """The distinct rows, by group and from the centre outwards, and their counts."""
    radius, arbitrary = places.T
    weights = None if rows.weights is None else np.log(rows.weights).round(9)
    found: list[Any] = [radius, *rows.y.T, arbitrary, rows.event, weights, rows.cluster, rows.group]
    order, rank = sort_by(key for key in found if key is not None)
    counts = np.bincount(rank, rows.frequencies()[order]).astype(float)
    order = order[np.diff(rank, prepend=-1) > 0]
    within = np.arange(len(order))
    if rows.event is not None:  # so that every part has its share of the events
        within = np.argsort(rows.event[order], kind="stable")
    if rows.group is not None:
        # Groups come in the order of their most central rows, so that their names do not matter.
        groups = rows.group[order[within]]
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        within = within[np.argsort(first[group], kind="stable")]
    return order[within], counts[within]


def _observations(counts: Vector) -> Codes:
    """The row of each observation; of very many, those at even steps."""
    total = round(counts.sum())
    if total == len(counts):
        return np.arange(total)
    drawn = min(total, DRAWS_PER_ROW * len(counts))
    return counts.cumsum().searchsorted((np.arange(drawn) + 0.5) * (total / drawn))


def _part_rows(rows: Batch) -> int:
    return PART_ROWS if rows.event is None else PART_ROWS // PERIODS


def _deal(rows: Batch, order: Codes) -> list[Codes]:
    """The positions of each part's rows, in `order`. A cluster is never split between parts."""
    order = _without_surplus(rows, order)
    count = -(-len(order) // _part_rows(rows))
    if rows.cluster is None or count == 1:
        return [order[j::count] for j in range(count)]
    _, first, cluster = np.unique(rows.cluster[order], return_index=True, return_inverse=True)
    count = max(1, min(count, len(first) // PART_CLUSTERS))
    part = (first.argsort().argsort() % count)[cluster]
    parts = (order[part == j] for j in range(count))
    return [own[spaced(len(own), 2 * PART_ROWS)] for own in parts]


def _without_surplus(rows: Batch, order: Codes) -> Codes:
    """Thin a response that is nearly always one value, so that every part holds the other values.

    Choosing rows by y alone leaves the central subspace as it is. Censored rows are thinned too,
    but that needs `_as_case_cohort`.
    """
    if len(order) <= PART_ROWS // 4:
        return order
    usual = np.median(rows.y[order[spaced(len(order), 1001)]], axis=0)
    common = ((rows.y == usual).all(axis=1) if rows.event is None else ~rows.event)[order]
    surplus = np.flatnonzero(common)
    most = max(COMMON_PER_RARE * (len(order) - len(surplus)), PART_ROWS // 4)
    common[surplus[spaced(len(surplus), most)]] = False
    return order[~common]
