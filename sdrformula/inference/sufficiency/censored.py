"""A censored response as person-period rows: one for each slice of time in which a row is at risk.

The null model is Cox's within each slice, with a log hazard that is any smooth function of u. Its
residuals D − μ are martingale increments, so they have mean 0 however censoring depends on x. The
tests see it as least squares, through the working response of its last scoring step.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sdrformula.engine.risksets import hazard_steps, risk_sets, time_ranks
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Codes, Mask, Matrix, Vector
from sdrformula.inference.sufficiency.polyharmonic import Spline

LEAST_EVENTS, MOST_SLICES = 15, 8
ROUNDS, SETTLED = 8, 1.0  # scoring ends when a step is worth less than this deviance
LONGEST_RISE = 2.0  # of a log hazard in one step; Newton's method overshoots only upwards


class Period(NamedTuple):
    """The rows at risk in one slice, and the scoring step from one fit of their `log_hazard`.

    Attributes
    ----------
    rank, event, weights
        The order of the times, the events in this slice, and the case weights.
    response, root
        The working response, and the roots of its weights.
    offset
        −2 log partial likelihood, less the sum of squares that stands for it.
    """

    rank: Codes
    event: Mask
    weights: Vector
    log_hazard: Vector
    response: Vector
    root: Vector
    offset: float

    @classmethod
    def of(cls, rank: Codes, event: Mask, weights: Vector, log_hazard: Vector) -> "Period":
        risk = _relative_risk(log_hazard)
        steps = hazard_steps(rank, event, weights, risk)
        mean = np.maximum(risk * np.cumsum(steps)[rank], 1e-12)
        excess, precision = event / mean - 1, weights * mean
        partial = weights[event] @ np.log((risk * steps[rank])[event])
        offset = float(-2 * partial - precision @ excess**2)
        return cls(rank, event, weights, log_hazard, log_hazard + excess, precision**0.5, offset)

    @property
    def variance(self) -> Vector:
        """Of each row's weighted Pearson residual.

        Where times are tied, a hazard h is no longer small, and an event has variance h(1 − h).
        """
        risk = _relative_risk(self.log_hazard)
        steps = hazard_steps(self.rank, self.event, self.weights, risk)
        tied = 1 - 1 / np.bincount(self.rank, self.event).clip(1)
        hazard = np.cumsum(tied * steps**2) / (np.cumsum(steps) + 1e-300)
        return self.weights * np.maximum(1 - risk * hazard[self.rank], 0)

    def fitted(self, u: Matrix, knots: Codes) -> "Period":
        """With a log hazard that is a penalised spline in u."""
        period = self
        for _ in range(ROUNDS):
            rank, event, weights, log_hazard, response, root, _ = period
            spline = Spline(u, knots, root[:, None])
            fit = spline.smooth((root * response)[:, None], standardised=True)
            step = spline.fitted(fit.coefficients)[:, 0] / root - log_hazard
            period = Period.of(rank, event, weights, log_hazard + np.minimum(step, LONGEST_RISE))
            if np.sum((root * step) ** 2) < SETTLED:
                break
        return period


def _relative_risk(log_hazard: Vector) -> Vector:
    return np.exp(np.maximum(log_hazard - log_hazard.max(), -200))


class Hazards(NamedTuple):
    """Every period, end to end."""

    periods: list[Period]

    @property
    def groups(self) -> list[slice]:
        ends = np.cumsum([0, *(len(period.rank) for period in self.periods)]).tolist()
        return [slice(*pair) for pair in pairwise(ends)]

    def column(self, name: str) -> Matrix:
        """One field of every period, (n, 1)."""
        return np.concatenate([getattr(period, name) for period in self.periods])[:, None]

    @property
    def offset(self) -> float:
        return sum(period.offset for period in self.periods)

    @property
    def deviance(self) -> float:
        """−2 log partial likelihood."""
        squares = (np.sum((p.root * (p.response - p.log_hazard)) ** 2) for p in self.periods)
        return self.offset + float(sum(squares))

    def at(self, log_hazard: Vector) -> "Hazards":
        pairs = zip(self.periods, self.groups, strict=True)
        return Hazards([Period.of(*period[:3], log_hazard[rows]) for period, rows in pairs])

    def fitted(self, u: Matrix, knots: list[Codes]) -> "Hazards":
        each = zip(self.periods, self.groups, knots, strict=True)
        return Hazards([period.fitted(u[rows], own) for period, rows, own in each])


def time_slices(rows: Batch) -> int:
    """How many slices of time the events can support.

    An effect that changes within a slice leaves a bias of the order of its squared width, so the
    slices must outgrow the fourth root of the events. They go as the cube root.
    """
    assert rows.event is not None
    return min(round(np.cbrt(rows.frequencies() @ rows.event / 4)), MOST_SLICES)


def person_periods(rows: Batch, slices: int) -> tuple[Codes, Hazards]:
    """Which of the `rows` each person-period is of, and the fit in which x plays no part."""
    assert rows.event is not None
    weights, counts = rows.case_weights(), rows.frequencies()
    # The events carry the information, so it is their weights that have mean 1.
    weights = weights * (counts @ rows.event) / (weights @ rows.event)
    periods = risk_sets(rows, slices, LEAST_EVENTS).periods()
    found = [(who, event > 0) for _, who, event, _ in periods if len(who)]
    hazards = [
        Period.of(time_ranks(rows.y[who, 0]), event, weights[who], np.zeros(len(who)))
        for who, event in found
    ]
    return np.concatenate([who for who, _ in found]), Hazards(hazards)
