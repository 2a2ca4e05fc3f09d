"""A censored response as person-period rows: one for each slice of time in which a row is at risk.

The null model is Cox's within each slice, with a log hazard that is any smooth function of u. Its
residuals are martingale increments, so they have mean 0 however censoring depends on x. The tests
see it as least squares, through the working response of its last scoring step.
"""

import numpy as np

from sdrformula.engine.risksets import risk_sets, time_ranks
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Codes, Matrix
from sdrformula.index.families import Hazard
from sdrformula.inference.sufficiency.polyharmonic import Spline
from sdrformula.inference.sufficiency.working import Working

LEAST_EVENTS, MOST_SLICES = 15, 8
ROUNDS, SETTLED = 8, 1.0  # scoring ends when a step is worth less than this deviance, in each slice
LONGEST_RISE = 2.0  # of a log hazard in one step; Newton's method overshoots only upwards


def time_slices(rows: Batch) -> int:
    """How many slices of time the events can support.

    An effect that changes within a slice leaves a bias of the order of its squared width, so the
    slices must outgrow the fourth root of the events. They go as the cube root.
    """
    assert rows.event is not None
    return min(round(np.cbrt(rows.frequencies()[rows.event].sum() / 4)), MOST_SLICES)


def person_periods(rows: Batch, slices: int) -> tuple[Codes, Working]:
    """Which of the `rows` each person-period is of, and the fit in which x plays no part.

    Its groups are the periods.
    """
    assert rows.event is not None
    weights, counts, time = rows.case_weights(), rows.frequencies(), rows.y[:, 0]
    # The events carry the information, so it is their weights that have mean 1.
    weights = weights * (counts @ rows.event) / (weights @ rows.event)
    periods = risk_sets(rows, slices, LEAST_EVENTS).periods()
    members, events = zip(*((who, event) for _, who, event, _ in periods if len(who)), strict=True)
    who, period = np.concatenate(members), np.arange(len(members)).repeat([*map(len, members)])
    y = np.column_stack([time[who], np.concatenate(events), time_ranks(time)[who], 0 * who])
    return who, Working.of(Hazard(), y, weights[who], counts[who], period)


def smooth_hazards(fit: Working, periods: list[slice], u: Matrix, knots: list[Codes]) -> Working:
    """With a log hazard that is a penalised spline in u, in each of the `periods`."""
    for _ in range(ROUNDS):
        step, gain = -fit.eta, 0.0
        for rows, own in zip(periods, knots, strict=True):
            spline = Spline(u[rows], own, root := fit.root[rows], nobs=fit.rows.counts[rows].sum())
            smooth = spline.smooth(root * fit.response[rows], standardised=True)
            step[rows] += spline.fitted(smooth.coefficients) / root
            gain = max(gain, np.sum((root * step[rows]) ** 2))
        fit = fit.at(fit.eta + np.minimum(step, LONGEST_RISE))
        if gain < SETTLED:
            break
    return fit
