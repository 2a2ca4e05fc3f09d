"""Risk sets: a censored response as events D and exposures E in slices of time.

D_ih is 1 if row i has its event in slice h. E_ih is the rise of the Nelson-Aalen estimate within
that slice, up to the row's time, with Efron's rule for ties. So D_ih has mean E_ih times the row's
relative hazard, however censoring depends on x. Both need only the order of the times.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from sdrformula.engine.cells import cell_members
from sdrformula.engine.counts import cell_counts, in_order
from sdrformula.engine.slicing import Slices, even_rule
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Codes, Mask, Vector
from sdrformula.errors import DataError

LEAST_EVENTS = 5  # in a slice, on average, unless the user asks for more slices
SAME_TIME = 2.0**-26  # the root of the machine's precision, 1.5e-8
SAME_DIGITS, ROUNDING = 2.0**-16, 1e-12  # shares of a time itself, and of the median time


class RiskSets(NamedTuple):
    """Slices of time with equal numbers of events. Each group has its own, and its own risk sets.

    Attributes
    ----------
    slices
        The slice in which each row's time falls.
    event, exposure : (n,)
        D and E in that slice. In the earlier slices of its group they are 0 and the whole `rise`.
    rise, events : (h,)
        The rise of the Nelson-Aalen estimate over each slice, and the weight of its events.
    """

    slices: Slices
    event: Mask
    exposure: Vector
    rise: Vector
    events: Vector

    def by_group(self) -> list[range]:
        """The slices of each group, in order of time."""
        group, count = self.slices.group, self.slices.count
        starts = [] if group is None else (np.flatnonzero(np.diff(group)) + 1).tolist()
        return list(map(range, [0, *starts], [*starts, count]))

    def periods(self) -> Iterator[tuple[int, Codes, Vector, Vector]]:
        """Each slice, the positions of the rows that are at risk in it, and their D and E."""
        last = self.slices.labels
        for own in self.by_group():
            rows = np.flatnonzero((last >= own.start) & (last < own.stop))
            for h in own:
                ends = last[rows] == h
                exposure = np.where(ends, self.exposure[rows], self.rise[h])
                event, at_risk = 1.0 * (ends & self.event[rows]), exposure > 0
                yield h, rows[at_risk], event[at_risk], exposure[at_risk]
                rows = rows[~ends]


def risk_sets(rows: Batch, count: int, least: int = LEAST_EVENTS) -> RiskSets:
    """Up to `count` slices in each group, of `least` events on average. Ties share a slice."""
    assert rows.event is not None
    if not rows.event.any():  # as in a fold or a resample
        raise DataError("There are no events among the rows to be fitted: all are censored.")
    weights, times = rows.case_weights(), time_ranks(rows.y[:, 0])
    codes, exposure = np.empty(rows.n, dtype=np.intp), np.empty(rows.n)
    rises: list[float] = []
    for own in [np.arange(rows.n)] if rows.group is None else cell_members(rows.group):
        if not len(own):
            continue
        rank = times if rows.group is None else np.unique(times[own], return_inverse=True)[1]
        event, counts = rows.event[own], None if rows.counts is None else rows.counts[own]
        whole, partial = efron_steps(rank, event, weights[own], counts=counts)
        hazard = np.cumsum(whole)
        cuts = _last_times(rank[event], None if counts is None else counts[event], count, least)
        edges, h = np.r_[0, hazard[cuts], hazard[-1]], cuts.searchsorted(rank)
        codes[own] = h + len(rises)
        exposure[own] = hazard[rank] - edges[h] - event * (whole - partial)[rank]
        rises.extend(np.diff(edges))
    group = None
    if rows.group is not None:
        group = np.empty(len(rises), dtype=np.intp)
        group[codes] = rows.group
    sizes = cell_counts(codes, rows.counts)
    slices = Slices(codes.astype(np.min_scalar_type(len(rises))), sizes, group)
    events = np.bincount(codes, weights * rows.event).astype(float)
    return RiskSets(slices, rows.event, exposure, np.array(rises), events)


def _last_times(rank: Codes, counts: Vector | None, most: int, least: int) -> Codes:
    """Given the events' ranks, that of the last event in each slice but the last."""
    seen = in_order(rank.astype(float), counts) if len(rank) else []
    wanted = min(most, len(seen) // least)
    ends = even_rule(seen, wanted)[:-1] if wanted > 1 else []
    return np.array([seen[end - 1] for end in ends], dtype=np.intp)


def time_ranks(time: Vector) -> Codes:
    """0 for the earliest time, 1 for the next, …, with ties as in R's survival (`aeqSurv`).

    Neighbours are tied if they differ by `SAME_TIME`, absolutely or relative to the mean of the
    distinct times. That alone would tie all times in tiny units, and all the early ones when the
    last is vast. So they must also agree to about five digits, or both be 0 but for rounding.
    """
    times, rank = np.unique(time, return_inverse=True)
    if len(times) < 2:
        return rank
    size = np.abs(times)
    own = SAME_DIGITS * size[1:] + ROUNDING * size[len(size) // 2]
    apart = np.diff(times) > np.minimum(SAME_TIME * max(size.mean(), 1), own)
    return np.append(0, np.cumsum(apart))[rank]


def efron_steps(
    rank: Codes,
    event: Mask,
    weights: Vector,
    risk: Vector | float = 1.0,
    counts: Vector | None = None,
) -> tuple[Vector, Vector]:
    """The hazard's step at each distinct time: for a row that outlasts it, and for one that fails.

    By Efron's rule, as in `coxph`, d tied events happen one after another, and each takes 1/d of
    their total risk out of the risk set. The sum over them is harmonic, so any d costs the same.
    """
    failing, events, staying = event_totals(rank, event, weights, risk)
    whole = events / (staying + failing)
    partial, d = whole.copy(), np.bincount(rank, event if counts is None else event * counts)
    if len(tied := np.flatnonzero((d > 1) & (failing > 0))):
        others, size = staying[tied] / failing[tied], d[tied].astype(float)
        harmonic, rate = _harmonic(others * size, size), events[tied] / failing[tied]
        whole[tied], partial[tied] = rate * harmonic, rate * (1 - others * harmonic)
    return whole, partial


def event_totals(
    rank: Codes, event: Mask, weights: Vector, risk: Vector | float
) -> tuple[Vector, Vector, Vector]:
    """At each distinct time: the risk of those who fail, their weight, and the others' risk."""
    each = weights * risk
    failing, censored = np.bincount(rank, each * event), np.bincount(rank, each * ~event)
    later = np.append(np.cumsum((failing + censored)[:0:-1])[::-1], 0)
    return failing.astype(float), np.bincount(rank, weights * event).astype(float), later + censored


def _harmonic(a: Vector, d: Vector) -> Vector:
    """1/(a + 1) + … + 1/(a + d). For large a, two digammas would cancel, so this expands them."""
    low, high = a + 0.5, a + d + 0.5
    series = np.log1p(d / low) + (high**-2 - low**-2) / 24
    return np.where(a > 1e3, series, scipy.special.psi(a + d + 1) - scipy.special.psi(a + 1))


def martingale_residuals(rows: Batch) -> Vector:
    """Each row's events less its exposure, over all time: positive if it fared badly."""
    sets = risk_sets(rows, 1)
    return np.asarray(sets.event - sets.exposure)
