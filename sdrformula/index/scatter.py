"""How y scatters about its prediction, learnt from the residuals of rows that were left out."""

from dataclasses import replace
from itertools import product

import numpy as np
import scipy

from sdrformula.engine.source import Response
from sdrformula.engine.types import Vector
from sdrformula.index.families import Quasi
from sdrformula.index.laws.base import Scored, converge
from sdrformula.index.links import link_of
from sdrformula.index.mean import Mean
from sdrformula.index.predictor import QUANTILES, Link, Scatter
from sdrformula.index.rows import Rows, quantile, tally
from sdrformula.index.smooth import Form

WINDOW = 100  # rows, at least, for the tail quantiles of a residual: five lie beyond the 95%
MOST_WINDOWS = 12
TAIL_DF = 5  # past the largest residual, the quantiles go on as those of this t law


def scatter_of(link: Link, rows: Rows, residuals: Vector) -> Scatter:
    """About the mean that `link` gives. `rows.z` has its indices."""
    w, fitted = rows.w, link.outcome(link.eta(rows))[:, 0]
    sizes = np.abs(residuals) + 1e-300
    sizes += w @ sizes / w.sum() / 20  # so that no spread is fitted as 0
    family, columns = Quasi.of("log", 1, sizes, w)
    # A count's spread grows as the root of its exposure, or if over-dispersed, as the exposure.
    exposed = rows.offset.any() and getattr(link.outcome, "link", "") == "log"
    fits = []
    for power, detail in product((0.5, 1.0) if exposed else (0.0,), (0, 0.5)):
        own = replace(rows.with_offset(power), y=columns, absorbed=None)
        fits.append((Mean.of(converge(Scored(family), rows.z, own, Form(detail), {})), power))
    spread, power = max(fits, key=lambda fit: fit[0].evidence)
    rows = replace(spread.fit.rows, y=sizes[:, None])
    curve = link_of(spread, Response("spread"), rows)
    # A row's own residual pulls its spread towards it, which that of a new row would not.
    local, leverage = curve.outcome(curve.eta(rows))[:, 0], np.minimum(spread.fit.leverage, 0.5)
    scaled = residuals / np.maximum(local - leverage * (sizes - local) / (1 - leverage), local / 2)

    # The skew changes with the mean, as near a floor. So quantiles are from windows on the mean.
    count = int(min(max(2 * w.sum() // WINDOW - 1, 1), MOST_WINDOWS))
    _, place, mass = tally(fitted, w)
    rank = (mass.cumsum() - mass / 2)[place] * (count + 1) / w.sum()
    windows = [own for j in range(count) if (own := (rank >= j) & (rank <= j + 2)).any()]
    means = np.array([np.average(fitted[own], weights=w[own]) for own in windows])
    return Scatter(
        curve, power, means, np.array([_quantiles(scaled[own], w[own]) for own in windows])
    )


def _quantiles(values: Vector, w: Vector) -> Vector:
    """Those that a new value falls below with the chances asked, as in conformal prediction."""
    n, chances = w.sum(), scipy.special.ndtr(QUANTILES)
    within = chances.clip(1 / (n + 1), n / (n + 1))
    found, middle = quantile(values, w, (within * (n + 1) - 0.5) / n), quantile(values, w, 0.5)
    asked, seen = scipy.special.stdtrit(TAIL_DF, [chances, within])
    return middle + (found - middle) * np.divide(asked, seen, np.ones(len(found)), where=seen != 0)
