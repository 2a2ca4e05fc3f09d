"""Cox's model: the log hazard is α(t) + η₀ + η₁ψ₁(t) + …, with a baseline α for each group.

The ψ are Legendre polynomials in the rank of the time, constant within slices. With η₀ alone the
hazards are proportional. The baseline is profiled out.

An event of hazard h, one of D at its time, adds κ log(1 − e⁻ʰ) + (1 − κ)(log h − h) to the log
likelihood, for κ = 1 − 1/D. With no ties that is Cox's partial likelihood, with a few it agrees
with Efron's rule to first order, and with many it is that of grouped times (Prentice and Gloeckler
1978), which Efron's rule falls short of.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.polynomial.legendre import legvander

from sdrformula.engine.risksets import risk_sets, time_ranks
from sdrformula.engine.source import Batch
from sdrformula.engine.subsample import systematic
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.index.families.base import Family, Scoring
from sdrformula.index.rows import Rows, summer

SLICES = 8
TERMS = (1, 3)  # the rival models: proportional hazards, and effects that change with time
MOST_TIMES = 500  # the steps of a stored survival curve


class Baseline(NamedTuple):
    """What turns η into risk scores and survival curves. It holds no rows.

    Attributes
    ----------
    times : (m,)
        Where the curves step down.
    trends : (m, k)
        ψ at those times.
    steps : (groups, m)
        Of the cumulative hazard, when η is 0.
    heights : (groups,)
        What each group adds to a risk score: the log of its `paired` cumulative hazard.
    """

    times: Vector
    trends: Matrix
    steps: Matrix
    heights: Vector

    def __call__(self, eta: Matrix, group: Codes | None = None) -> Matrix:
        """(n, 1): the log hazard, averaged over the events by the pairs that each one decides."""
        level = self.heights[0 if group is None else group]
        return (eta @ self.slopes(eta[:1])[0, :, 0] + level)[:, None]

    def slopes(self, eta: Matrix) -> Tensor:
        """(n, k, 1): the derivative by η."""
        average = (pairs := paired(self.times, self.times)) @ self.trends / pairs.sum()
        return np.broadcast_to(average[:, None], (*eta.shape, 1))

    def hazards(self, eta: Matrix, group: Codes | None, times: Vector) -> tuple[Tensor, Matrix]:
        """The cumulative hazard at each time from each slice, (n, slices, times); and their ψ."""
        trends, which = np.unique(self.trends, axis=0, return_inverse=True)
        within = which.ravel() == np.arange(len(trends))[:, None]
        totals = self.steps[:, None] * within @ (self.times[:, None] <= times)
        return _relative(eta @ trends.T)[:, :, None] * totals[0 if group is None else group], trends

    def survival(self, eta: Matrix, group: Codes | None, times: Vector) -> Matrix:
        """(n, times): the chance of surviving past each."""
        return np.exp(-self.hazards(eta, group, times)[0].sum(axis=1))


@dataclass(frozen=True)
class Hazard(Family):
    """With this many `terms` in time. y has the `columns`."""

    terms: int = 1
    adjusted: ClassVar[int | None] = 1

    @staticmethod
    def columns(y: Matrix, counts: Vector) -> Matrix:
        """The times and events, with their ranks and slices, which hold for any of the rows."""
        rows = Batch(y[:, :0], y[:, :1], counts, event=y[:, 1] > 0, counts=counts)
        return np.column_stack([y, time_ranks(y[:, 0]), risk_sets(rows, SLICES).slices.codes])

    @property
    def scale(self) -> str:
        return "log hazard"

    def start(self, rows: Rows) -> Matrix:
        return np.zeros((rows.n, self.terms))

    def at(self, rows: Rows, fitted: Matrix) -> "RiskSets":
        timelines = _TIMELINES.setdefault(rows, {})
        if self.terms not in timelines:
            timelines[self.terms] = Timeline(rows, self.terms)
        line = timelines[self.terms]
        return RiskSets(line, _relative(fitted @ line.trends.T + rows.offset[:, None]))

    def scoring(self, rows: Rows, fitted: Matrix) -> Scoring:
        """Its weights take the baseline as known. `RiskSets.overlap` has what that leaves out."""
        return self.at(rows, fitted).scoring()

    def account(self, rows: Rows, fitted: Matrix) -> str:
        how = "The hazards are proportional" if self.terms == 1 else "Effects change with time"
        return f"The response is modelled by its hazard. {how}."

    def in_r(self, rows: Rows) -> str:
        return "coxph"


class Timeline:
    """The cells, one for each time in each group, in order; and the rows and events in each."""

    def __init__(self, rows: Rows, terms: int) -> None:
        time, event, rank, slices = rows.y.T
        group = np.zeros(rows.n, np.intp) if rows.group is None else rows.group.astype(np.intp)
        keys = group * (rank.max() + 1) + rank
        _, first, self.cell = np.unique(keys, return_index=True, return_inverse=True)
        self.group, self.groups, self.rank = group[first], rows.group_count, rank[first].astype(int)
        self.slice = slices[first].astype(np.intp) * (terms > 1)
        count = self.slice.max() + 1
        self.trends = legvander((2 * np.arange(count) + 1) / count - 1, terms - 1)
        ends = [0, *(np.flatnonzero(np.diff(self.group)) + 1), len(first)]
        self.strata = [slice(*pair) for pair in pairwise(ends)]
        self.w, self.summer, self.failed = rows.w, summer(self.cell), np.flatnonzero(event)
        self.tied = np.bincount(self.cell, event * rows.counts)
        self.times = np.full(self.rank.max() + 1, np.inf)
        np.minimum.at(self.times, rank.astype(np.intp), time)

    def running(self, values: Matrix, later: bool = False) -> Matrix:
        """For each cell, the sum over it and the earlier ones of its group; or the later ones."""
        step, sums = -1 if later else 1, np.empty_like(values)
        for own in self.strata:
            sums[own] = values[own][::step].cumsum(axis=0)[::step]
        return sums


_TIMELINES: WeakKeyDictionary[Rows, dict[int, Timeline]] = WeakKeyDictionary()


class RiskSets:
    """The likeliest baseline for the relative `risk` of each row in each slice.

    `grouped` takes κ = 1 throughout. That is Kalbfleisch and Prentice's estimate, whose curve for
    equal risks is Kaplan and Meier's.

    Attributes
    ----------
    steps : (cells,)
    hazard, kappa : (events,)
        h and κ of each event, at its own time.
    """

    def __init__(self, line: Timeline, risk: Matrix, grouped: bool = False) -> None:
        self.line, self.weighted = line, line.w[:, None] * risk
        cells, self.cell = len(line.slice), line.cell[line.failed]
        w, own = line.w[line.failed], risk[line.failed, line.slice[self.cell]]
        self.kappa = np.ones(len(w)) if grouped else 1 - 1 / line.tied[self.cell]
        at_risk = line.running(line.summer @ self.weighted, True)[np.arange(cells), line.slice]
        survivors = np.maximum(at_risk - np.bincount(self.cell, w * own, cells), 0)
        self.steps, self.hazard = np.zeros(cells), np.zeros(len(w))
        # The score falls and is convex in each step, so Newton's method climbs to its root.
        for _ in range(40 if self.kappa.any() else 1):
            share, exposure = self._event_terms()
            score = np.bincount(self.cell, w * share, cells) - self.steps * survivors
            change = score / (
                survivors + np.bincount(self.cell, w * own * exposure, cells) + 1e-300
            )
            self.steps += change
            self.hazard = self.steps[self.cell] * own
            if np.all(change <= 1e-6 * self.steps):
                break

    def _event_terms(self) -> tuple[Vector, Vector]:
        """Each event's score by log h, and its information over h: its share of time at risk."""
        h, kappa = self.hazard.clip(1e-5, 500), self.kappa
        ratio = h / np.expm1(h)
        return kappa * ratio + (1 - kappa) * (1 - self.hazard), 1 - kappa * (
            1 - ratio * (h + ratio - 1) / h
        )

    def _survived(self, per_cell: Matrix) -> Matrix:
        """For each row, the sum of `per_cell` over the times that it outlived."""
        sums = self.line.running(per_cell)[self.line.cell]
        sums[self.line.failed] -= per_cell[self.cell]
        return sums

    def scoring(self) -> Scoring:
        line, h, kappa = self.line, self.hazard.clip(1e-300), self.kappa
        within = line.slice[:, None] == np.arange(len(line.trends))
        expected = self.weighted * self._survived(self.steps[:, None] * within).clip(0)
        w, own = line.w[line.failed], (line.failed, line.slice[self.cell])
        events = kappa * np.log(-np.expm1(-h)) + (1 - kappa) * (np.log(h) - h)
        likelihood, score = float(w @ events - expected.sum()), -expected
        share, exposure = self._event_terms()
        score[own] += w * share
        expected[own] += w * h * exposure
        k, squares = line.trends.shape[1], line.trends[:, :, None] * line.trends[:, None]
        information = (expected @ squares.reshape(-1, k * k)).reshape(-1, k, k)
        return Scoring(likelihood, score @ line.trends, information)

    def means(self, design: Tensor) -> tuple[Matrix, Vector]:
        """Of a `design` (n, k, P) in each cell's risk set, by information; and that information."""
        line, sums = self.line, np.zeros((len(self.steps), design.shape[2] + 1))
        unexposed = 1 - self._event_terms()[1]
        for h, trend in enumerate(line.trends):
            values = np.column_stack([trend @ design, np.ones(len(design))]) * self.weighted[:, [h]]
            at_risk = line.running(line.summer @ values, True)
            np.subtract.at(at_risk, self.cell, values[line.failed] * unexposed[:, None])
            sums[line.slice == h] = at_risk[line.slice == h]
        return sums[:, :-1] / sums[:, -1:].clip(1e-300), self.steps * sums[:, -1].clip(0)

    def overlap(self, design: Tensor) -> Matrix:
        """O, such that O′O is the information that the baseline takes from the `design`."""
        means, information = self.means(design)
        return means * np.sqrt(information)[:, None]

    def baseline_scores(self, design: Tensor) -> Matrix:
        """(n, P): what the baseline takes from each row's score (Lin and Wei 1989)."""
        line, means = self.line, self.means(design)[0]
        taken = np.zeros((len(design), design.shape[2]))
        taken[line.failed] = (line.w[line.failed] * self._event_terms()[0])[:, None] * means[
            self.cell
        ]
        for h in range(len(line.trends)):
            steps = (self.steps * (line.slice == h))[:, None]
            taken -= self.weighted[:, [h]] * self._survived(steps * means)
        return taken

    def height_shares(self, knots: Vector) -> Matrix:
        """(groups, cells): each step's term in its group's cumulative hazard, as `paired`."""
        line = self.line
        own = line.group == np.arange(line.groups)[:, None]
        return own * self.steps * paired(line.times[line.rank], knots)

    def baseline(self) -> Baseline:
        """The steps at up to `MOST_TIMES` times. Each takes in the small ones before it."""
        line, seen = self.line, np.flatnonzero(self.line.tied)
        ranks, slices = np.unique(line.rank[seen]), np.zeros(len(line.times), np.intp)
        slices[line.rank] = line.slice
        if len(ranks) > MOST_TIMES:
            # A step matters by the fall in a typical row's curve, and to early rows by its events.
            typical = self.steps * np.median(self.weighted / line.w[:, None], axis=0)[line.slice]
            fall = np.exp(typical - line.running(typical)) * -np.expm1(-typical)
            size = np.bincount(line.rank, fall / fall.sum() + line.tied / line.tied.sum())[ranks]
            ends = np.flatnonzero(np.diff(slices[ranks], append=-1))
            ranks = ranks[np.union1d(systematic((size * MOST_TIMES / 2).clip(max=1)), ends)]
        steps = np.zeros((line.groups, len(ranks)))
        # Where none survive, that estimate is infinite.
        grouped = RiskSets(line, self.weighted / line.w[:, None], True).steps[seen].clip(max=1e30)
        np.add.at(steps, (line.group[seen], ranks.searchsorted(line.rank[seen])), grouped)
        heights = np.log(self.height_shares(line.times[ranks]).sum(axis=1) + 1e-12)
        return Baseline(line.times[ranks], line.trends[slices[ranks]], steps, heights)


def paired(times: Vector, knots: Vector) -> Vector:
    """The share of the `knots` from each time on: about that of the pairs that it decides."""
    return 1 - knots.searchsorted(times) / len(knots)


def _relative(log_hazard: Matrix) -> Matrix:
    return np.exp(log_hazard.clip(-40, 40))
