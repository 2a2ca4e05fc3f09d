"""The rows that the tests see: whitened, and with y made into features."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
import scipy

from sdrformula.engine.cells import times
from sdrformula.engine.source import Batch, Response
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.index.rows import normal_scores, summer, tally
from sdrformula.inference.sufficiency.censored import person_periods, time_slices
from sdrformula.inference.sufficiency.features import features_of
from sdrformula.inference.sufficiency.working import Working


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows, by group, and features of the response whose means the null model must explain.

    Attributes
    ----------
    rows
        Those that it was made from.
    z : (n, p)
        Whitened predictors, centred within groups.
    counts : (n,)
        The identical observations that each row stands for.
    features : (n, k)
        Of variance 1. The first `located` measure location; any others, shape.
    continuous
        The features whose spread, and whose correlations, may also depend on x.
    discrete
        Whether one value of y is so common that whole regions of x may show no other.
    floor : (k,)
        What is added to each feature's residual variance, where that is its weight in the fit.
    root : (n, 1)
        The roots of the weights, which add up to the observations.
    groups
        The rows of each group.
    cluster : (n,) or None
        Codes from 0, with no gaps.
    worth
        Kish's effective sample size over the observations, which scales the likelihood.
    hazards
        For a censored response. Its periods are the groups, and it gives the feature and weights.
    tested : (n, r) or None
        Predictors that were taken out of z, for a test of whether y needs them.
    """

    rows: Batch
    z: Matrix
    counts: Vector
    features: Matrix
    located: int
    continuous: list[int]
    discrete: bool
    floor: Vector
    root: Matrix
    groups: list[slice]
    cluster: Codes | None
    worth: float
    hazards: Working | None = None
    tested: Matrix | None = None

    def split(self, inside: Matrix, outside: Matrix) -> "Sample":
        """With only the directions `inside` left in z, and those `outside` set apart to test."""
        return replace(self, z=times(self.z, inside), tested=times(self.z, outside))

    def location(self) -> "Sample":
        """With the first feature alone."""
        return replace(self, features=self.features[:, :1], floor=np.zeros(1), continuous=[])

    def ranked(self) -> "Sample":
        """With the normal scores of each feature, and only the case weights."""
        scores = np.column_stack([normal_scores(own, self.counts) for own in self.features.T])
        return replace(self, features=scores, root=self.rows.root_weights())

    def predictable(self) -> "Sample":
        """Person-periods without their exposures, which are shorter where there is an event.

        A function of x that was fitted with those as weights would depend on y.
        """
        assert self.hazards is not None
        return replace(self, root=np.sqrt(self.hazards.rows.w)[:, None], hazards=None)

    @property
    def n(self) -> int:
        return len(self.z)

    @cached_property
    def nobs(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def sizes(self) -> list[float]:
        """The observations in each group."""
        return [float(self.counts[rows].sum()) for rows in self.groups]

    @cached_property
    def repeats(self) -> Vector | None:
        """How many independent units each row of `by_cluster` stands for, unless it is one."""
        return self.counts if self.cluster is None and self.nobs > self.n else None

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
        """Sums over each cluster, the independent unit, of `values` for all rows or these.

        A row's observations are units too. Its values are scaled to have the squares of them all.
        """
        if self.cluster is None:
            return values if self.repeats is None else values / np.sqrt(self.repeats)[:, None]
        return (self._summer if rows is None else self._summer[:, rows]) @ values

    @cached_property
    def _summer(self) -> "scipy.sparse.csc_array":
        assert self.cluster is not None
        return summer(self.cluster).tocsc()


def sample_of(rows: Batch, responses: tuple[Response, ...], central: bool) -> Sample:
    """Of `rows` that are whitened and in order of group. Their x is centred in place."""
    weights, z = rows.case_weights(), rows.x
    rows = rows.replace(weights=(weights := weights * (rows.nobs / weights.sum())))
    groups = _runs(rows.group, rows.n)
    for own in groups:
        z[own] -= weights[own] @ z[own] / weights[own].sum()
    if rows.event is not None:
        return censored_sample(rows, time_slices(rows))
    tallies = (tally(y, weights) for y in rows.y.T)  # so that a tie survives rounding error
    rows = rows.replace(y=np.column_stack([values[which] for values, which, _ in tallies]))
    features = features_of(responses, rows, groups, central)._asdict()
    cluster, worth = _codes(rows.cluster), rows.effective_size / rows.nobs
    counts = rows.frequencies()
    return Sample(rows, z, counts, groups=groups, cluster=cluster, worth=worth, **features)


def censored_sample(rows: Batch, slices: int) -> Sample:
    """The person-periods, in about so many `slices` of time."""
    who, fit = person_periods(rows, slices)
    return Sample(
        rows,
        rows.x[who],
        rows.frequencies()[who],
        features=fit.response,
        located=1,
        continuous=[],
        discrete=True,
        floor=np.zeros(1),
        root=fit.root,
        groups=_runs(fit.rows.group, len(who)),
        cluster=None if rows.cluster is None else _codes(rows.cluster[who]),
        worth=1.0,
        hazards=fit,
    )


def _runs(group: Codes | None, n: int) -> list[slice]:
    starts = [] if group is None else (np.flatnonzero(np.diff(group)) + 1).tolist()
    return [slice(*ends) for ends in pairwise([0, *starts, n])]


def _codes(cluster: Codes | None) -> Codes | None:
    return None if cluster is None else np.unique(cluster, return_inverse=True)[1]
