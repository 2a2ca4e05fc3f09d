"""The functions of y whose means the null model must explain, and how much each row counts."""

from typing import NamedTuple

import numpy as np
import scipy

from sdrformula.engine.source import Batch, Response
from sdrformula.engine.types import Matrix, Vector
from sdrformula.index.rows import normal_scores, quantile, tally
from sdrformula.inference.sufficiency.polyharmonic import Spline, spread_knots

FEW_VALUES = 10  # numbers with no more values may be the codes of classes
PILOT_KNOTS = 6


class Features(NamedTuple):
    """See `Sample`, whose fields these become."""

    features: Matrix
    located: int
    continuous: list[int]
    discrete: bool
    floor: Vector
    root: Matrix


def features_of(
    responses: tuple[Response, ...], rows: Batch, groups: list[slice], central: bool
) -> Features:
    """For the whole law of y if `central`, and otherwise for its mean."""
    location: list[Vector] = []
    shape: list[Vector] = []
    y, z, counts = rows.y, rows.x, rows.frequencies()
    continuous, discrete, precision = [], False, np.ones(len(y))
    for own, response in zip(y.T, responses, strict=True):
        values, which = np.unique(own, return_inverse=True)
        unordered = response.kind == "classes" and not response.ordered
        discrete |= unordered or 2 * np.bincount(which, counts).max() >= rows.nobs
        if len(values) <= 2:
            location.append((own == values[-1]).astype(float))
        elif unordered:
            location += [(own == value).astype(float) for value in values]
        elif central:
            if len(values) <= FEW_VALUES:
                shape += [(own == value).astype(float) for value in values]
            else:
                continuous.append(len(location))
            location.append(np.concatenate([normal_scores(own[g], counts[g]) for g in groups]))
        else:
            location.append(scaled := (own - _median(own, counts)) / np.ptp(own))
            spread = [_excess_spread(scaled[g], z[g], counts[g]) for g in groups]
            precision = np.minimum(precision, np.concatenate(spread) ** -2)
    features = np.array(location + shape).T
    floor, shares = _noise_floor(features, counts), counts * precision / (counts @ precision)
    features -= shares @ features
    features /= np.maximum(np.sqrt(shares @ features**2), 1e-100)
    weights = rows.case_weights() * precision
    root = np.sqrt(weights * (rows.nobs / weights.sum()))[:, None]
    return Features(features, len(location), continuous, discrete, floor, root)


def _median(values: Vector, counts: Vector) -> float:
    distinct, _, mass = tally(values, counts)
    return float(quantile(distinct, mass, 0.5))


def _noise_floor(features: Matrix, counts: Vector) -> Vector:
    """For each indicator among several features, the share of its variance added to its noise.

    A normal likelihood gains without bound from an exact fit, so one rare value would decide the
    basis. With this floor it gains what the Bernoulli likelihood can: 2n times the entropy.
    """
    share = (counts @ features / counts.sum()).clip(0, 1)
    entropy = scipy.special.entr(share) + scipy.special.entr(1 - share)
    rival = (features.shape[1] > 1) & ((features == 0) | (features == 1)).all(axis=0)
    return np.divide(1, np.expm1(2 * entropy), np.zeros(len(share)), where=rival & (entropy > 0))


def _excess_spread(y: Vector, z: Matrix, counts: Vector) -> Vector:
    """Each row's spread over the median one, or 1, from a pilot fit along the trend in y's ranks.

    Where the spread grows with the mean, as that of prices does, least squares would rest on the
    few largest rows. Weights that depend on x alone leave the mean as it is.
    """
    index, n = z @ (z.T @ (counts * normal_scores(y, counts)))[:, None], counts.sum()
    size, root = np.sqrt(counts @ index**2 / n), np.sqrt(counts)[:, None]
    if n < 4 * PILOT_KNOTS or size < 1e-6 or not np.ptp(y):
        return np.ones(len(y))
    index /= size
    spline = Spline(index, spread_knots(index, PILOT_KNOTS), root, nobs=n)
    sizes = np.abs(spline.residuals(root * y[:, None]) / root)[:, 0]
    logs = root * np.log(sizes + _median(sizes, counts) / 10 + 1e-9)[:, None]
    logs = (spline.fitted(spline.smooth(logs).coefficients) / root)[:, 0]
    # Where y is nearly always one value it has no spread, and those rows must not set the standard.
    distinct, _, mass = tally(y, counts)
    varied = ~np.isin(y, distinct[2 * mass > n])
    usual = _median(logs[varied], counts[varied])
    return np.exp(np.maximum(logs - usual, 0))
