"""The rows that the tests see: whitened, in an order of their own, and with y made into features.

Large data are dealt into parts of bounded size, each a fair sample of the whole. Nothing here
depends on the order in which the rows came, nor on their units.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import scipy

from sdrformula.engine.cells import times
from sdrformula.engine.fit import Fit
from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.scale import Scale
from sdrformula.engine.source import Batch, MemorySource, Source, effective_size
from sdrformula.engine.spectrum import general_position
from sdrformula.engine.standardize import standardize
from sdrformula.engine.subsample import sort_by, spaced
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.inference.sufficiency.censored import Hazards, person_periods
from sdrformula.inference.sufficiency.features import features_of

PART_ROWS = 20_000  # keeps the working arrays near 100 MB
PERIODS = 4  # the rows that a censored row becomes, on average, when there are many
PART_CLUSTERS = 200  # at least, since a part's law rests on its clusters
FETCHED_ROWS = 100_000  # out of core, the sample that is brought to one place
COMMON_PER_RARE = 10  # more controls for each case would add under 10% to the information


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows, by group, and features of the response whose means the null model must explain.

    Attributes
    ----------
    z : (n, p)
        Whitened predictors, centred within groups.
    features : (n, k)
        Of variance 1. The first `located` measure location; any others, shape.
    continuous
        The features whose spread, and whose correlations, may also depend on x.
    discrete
        Whether one value of y is so common that whole regions of x may show no other.
    floor : (k,)
        What is added to each feature's residual variance, where that is its weight in the fit.
    root : (n, 1)
        The roots of the weights, which have mean 1.
    groups
        The rows of each group.
    cluster : (n,) or None
        Codes from 0, with no gaps.
    worth
        Kish's effective sample size over n, which scales the likelihood.
    hazards
        For a censored response. Its periods are the groups, and it gives the feature and weights.
    tested : (n, r) or None
        Predictors that were taken out of z, for a test of whether y needs them.
    """

    z: Matrix
    features: Matrix
    located: int
    continuous: list[int]
    discrete: bool
    floor: Vector
    root: Matrix
    groups: list[slice]
    cluster: Codes | None
    worth: float
    hazards: Hazards | None = None
    tested: Matrix | None = None

    def split(self, inside: Matrix, outside: Matrix) -> "Sample":
        """With only the directions `inside` left in z, and those `outside` set apart to test."""
        return replace(self, z=times(self.z, inside), tested=times(self.z, outside))

    def linearised(self, u: Matrix, knots: list[Codes]) -> "Sample":
        """The least-squares problem for these indices: this one, unless y is censored."""
        if self.hazards is None:
            return self
        fit = self.hazards.fitted(u, knots)
        return replace(self, features=fit.column("response"), root=fit.column("root"), hazards=fit)

    def predictable(self) -> "Sample":
        """Person-periods without their exposures, which are shorter where there is an event.

        A function of x that was fitted with those as weights would depend on y.
        """
        assert self.hazards is not None
        return replace(self, root=np.sqrt(self.hazards.column("weights")), hazards=None)

    @property
    def n(self) -> int:
        return len(self.z)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Of the continuous features; of many, only those that follow one another."""
        few = len(self.continuous) <= 4
        return list(combinations(self.continuous, 2) if few else pairwise(self.continuous))

    @cached_property
    def membership(self) -> Matrix:
        """(n, groups) indicators."""
        sizes = [rows.stop - rows.start for rows in self.groups]
        return np.eye(len(sizes)).repeat(sizes, axis=0)

    def by_cluster(self, values: Matrix, rows: slice | None = None) -> Matrix:
        """Sums over each cluster, the independent unit, of `values` for all rows or these."""
        if self.cluster is None:
            return values
        return (self._summer if rows is None else self._summer[:, rows]) @ values

    @cached_property
    def _summer(self) -> "scipy.sparse.csc_array":
        assert self.cluster is not None
        return scipy.sparse.csc_array((np.ones(self.n), (self.cluster, np.arange(self.n))))


class Parts:
    """A fit's rows as a sequence of `Sample`s.

    Attributes
    ----------
    n : int
        Rows in all the parts.
    trimmed : int
        How many weights were cut down.
    """

    def __init__(self, fit: Fit) -> None:
        self.responses, self.central = fit.source.schema.responses, fit.method.aim.space != "mean"
        source, self.trimmed = _with_trimmed_weights(fit.source)
        scale = fit.estimate.scale
        if self.trimmed or not isinstance(scale, Scale) or scale.covariance is not None:
            scale = standardize(source)[0]
        self.scale, self.source = scale, source
        order = _order(source.outcomes(), _places(source, scale))
        self.positions = _deal(self.source.outcomes(), order)
        if source.head().event is not None:
            self.source = _as_case_cohort(self.source, order, np.concatenate(self.positions))
        if not isinstance(source, MemorySource):
            self._fetch()
        self.n = sum(map(len, self.positions))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, j: int) -> Sample:
        return self._sample(self._rows(self.positions[j])) if j else self.first

    @cached_property
    def first(self) -> Sample:
        return self._sample(self._first_rows)

    def thinned(self, most: int) -> Sample:
        """The first part, or `most` rows at even steps through it."""
        rows = self._first_rows
        return self.first if rows.n <= 1.5 * most else self._sample(rows.take(spaced(rows.n, most)))

    def to_z(self, basis: Matrix) -> Matrix:
        """Directions on the z scale that give the same scores as these on the x scale."""
        kept, rows = self.scale.kept, self._first_rows
        if not np.delete(basis, kept, axis=0).any():
            return np.asarray(scipy.linalg.solve_triangular(self.scale.whiten[kept], basis[kept]))
        scores = (rows.x - self.scale.mean) @ basis  # a ridge gives weight to aliased columns
        z = self.first.z if rows.event is None else self.scale.z(rows.x)
        return np.asarray(np.linalg.lstsq(z, scores)[0], dtype=float)

    @cached_property
    def _first_rows(self) -> Batch:
        return self._rows(self.positions[0])

    def _fetch(self) -> None:
        """Bring the first few parts into memory, in one pass."""
        wanted = self.positions[: max(FETCHED_ROWS // len(self.positions[0]), 1)]
        held = np.sort(np.concatenate(wanted))
        self.source = MemorySource(self.source.take(held), self.source.schema)
        self.positions = [held.searchsorted(positions) for positions in wanted]

    def _rows(self, positions: Codes) -> Batch:
        return self.source.rows("The tests").take(positions)

    def _sample(self, rows: Batch) -> Sample:
        weights = np.ones(rows.n) if rows.weights is None else rows.weights / rows.weights.mean()
        starts = [] if rows.group is None else (np.flatnonzero(np.diff(rows.group)) + 1).tolist()
        groups = [slice(*ends) for ends in pairwise([0, *starts, rows.n])]
        z = self.scale.z(rows.x)
        for own in groups:
            z[own] -= weights[own] @ z[own] / weights[own].sum()
        if rows.event is not None:
            return _censored_sample(rows, z)

        features = features_of(self.responses, rows.y, z, weights, groups, self.central)
        cluster = None if rows.cluster is None else np.unique(rows.cluster, return_inverse=True)[1]
        worth = effective_size(weights) / rows.n
        return Sample(z, groups=groups, cluster=cluster, worth=worth, **features._asdict())


def _censored_sample(rows: Batch, z: Matrix) -> Sample:
    who, fit = person_periods(rows)
    cluster = None if rows.cluster is None else np.unique(rows.cluster[who], return_inverse=True)[1]
    return Sample(
        z[who],
        features=fit.column("response"),
        located=1,
        continuous=[],
        discrete=True,
        floor=np.zeros(1),
        root=fit.column("root"),
        groups=fit.groups,
        cluster=cluster,
        worth=1.0,
        hazards=fit,
    )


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
    """No weight may pass √n times the mean (Ionides 2008), or a few rows would be the sample."""
    rows = source.outcomes()
    if rows.weights is None:
        return source, 0
    weights = rows.weights
    while weights.max() > 1.01 * (cap := np.sqrt(rows.n) * weights.mean()):
        weights = np.minimum(weights, cap)
    trimmed = int(np.count_nonzero(weights < rows.weights))
    return source.with_outcomes(rows.replace(weights=weights / weights.mean())), trimmed


def _places(source: Source, scale: Scale) -> Matrix:
    """(n, 2): each row's squared distance from the centre, and an arbitrary score."""

    def keys(block: Batch) -> list[Matrix]:
        z = scale.z(block.x)
        return [np.array([squared_norms(z), z @ general_position(scale.p, 1)[:, 0]])]

    return np.hstack(source.reduce(keys)).round(7).T


def _order(rows: Batch, places: Matrix) -> Codes:
    """The rows by group, and from the centre outwards."""
    radius, arbitrary = places.T
    found: list[Any] = [radius, *rows.y.T, arbitrary, rows.event, rows.weights, rows.cluster]
    order = sort_by(key for key in found if key is not None)[0]
    if rows.event is not None:  # so that every part has its share of the events
        order = order[np.argsort(rows.event[order], kind="stable")]
    if rows.group is None:
        return order
    # Groups come in the order of their most central rows, so that their names do not matter.
    _, first, group = np.unique(rows.group[order], return_index=True, return_inverse=True)
    return order[np.argsort(first[group], kind="stable")]


def _deal(rows: Batch, order: Codes) -> list[Codes]:
    """The positions of each part's rows, in `order`. A cluster is never split between parts."""
    order = _without_surplus(rows, order)
    count = -(-len(order) // (PART_ROWS if rows.event is None else PART_ROWS // PERIODS))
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
