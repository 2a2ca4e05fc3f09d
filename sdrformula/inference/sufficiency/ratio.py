"""The likelihood ratio of the best model of d + 1 directions to the best of d.

A block of scores spreads its power over every function in it, and takes its variance from
residuals that hold the signal. With few rows it can miss a direction that a fit finds plainly.
"""

import numpy as np

from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.hypothesis import chi2_sf
from sdrformula.inference.sufficiency.model import NullModel
from sdrformula.inference.sufficiency.scores import RESOLUTION

# REML charges the wider spline for its bends, so the ratio's χ² is cautious. In simulation it takes
# about this share of the level. Against d = 0 it is not cautious, and is held to its share.
SHARE, FIRST_SHARE = 0.1, 0.3


def ratio_pvalue(null: NullModel, wider: NullModel) -> float:
    """The fall in the location features' deviance, against χ² on the new direction's entries.

    Each fall is divided by its design effect (Rao and Scott 1981): by how much unequal spread,
    weights or clusters inflate the variance of the residuals along the change in the fit.
    """
    (p, d), sample = null.basis.shape, null.sample
    groups, change = len(sample.groups), wider.fitted - null.fitted
    # REML counts one row fewer for each slope of the plane, which alone lowers the deviance.
    slopes = groups * np.log(sample.nobs / groups * wider.noise**2)
    # With next to no noise, the wider model's further knots would gain that much by themselves.
    resolution = sample.nobs * np.log1p((RESOLUTION / wider.noise) ** 2)
    falls = null.deviances - wider.deviances - sample.worth * (slopes + resolution)
    effects = squared_norms(sample.by_cluster(change * null.errors.T).T)
    effects /= squared_norms(change.T) + 1e-300
    statistic = (falls / np.maximum(effects, 1))[: sample.located].sum()
    return chi2_sf(max(statistic, 0), p - d - 1 + sample.located * groups) / (
        1 if d else FIRST_SHARE
    )


def explained(model: NullModel, none: NullModel) -> float:
    """1 − exp(−G²/n), for G² the fall in deviance from a model with no direction to this one.

    G² counts location and spread, less a unit for each entry of the basis that was free.
    """
    (p, d), sample, groups = model.basis.shape, model.sample, len(model.sample.groups)
    if sample.hazards:
        falls = np.array([none.deviance - model.deviance])
    else:
        slopes = d * groups * np.log(sample.nobs / groups * model.noise**2)
        falls = (none.deviances - model.deviances) / sample.worth - slopes
        falls = np.delete(falls, range(sample.located, sample.features.shape[1]))
    return float(-np.expm1(-max(falls.sum() - d * (p - d), 0) / sample.rows.nobs / sample.located))


def with_ratio(scores: float, ratio: float, d: int) -> float:
    """One p-value from that of the scores and that of the ratio, by Šidák's rule."""
    with np.errstate(divide="ignore"):
        return min(float(-np.expm1(np.log1p(-scores) / (1 - (SHARE if d else FIRST_SHARE)))), ratio)
