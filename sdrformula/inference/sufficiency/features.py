"""The functions of y whose means the null model must explain, and how much each row counts."""

from typing import NamedTuple

import numpy as np
import scipy

from sdrformula.engine.source import Response
from sdrformula.engine.types import Matrix, Vector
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
    responses: tuple[Response, ...],
    y: Matrix,
    z: Matrix,
    weights: Vector,
    groups: list[slice],
    central: bool,
) -> Features:
    """For the whole law of y if `central`, and otherwise for its mean."""
    location: list[Vector] = []
    shape: list[Vector] = []
    continuous, discrete, precision = [], False, np.ones(len(y))
    for own, response in zip(y.T, responses, strict=True):
        values, counts = np.unique(own, return_counts=True)
        unordered = response.kind == "classes" and not response.ordered
        discrete |= unordered or 2 * counts.max() >= len(y)
        if len(values) <= 2:
            location.append((own == values[-1]).astype(float))
        elif unordered:
            location += [(own == value).astype(float) for value in values]
        elif central:
            if len(values) <= FEW_VALUES:
                shape += [(own == value).astype(float) for value in values]
            else:
                continuous.append(len(location))
            location.append(np.concatenate([_normal_scores(own[rows]) for rows in groups]))
        else:
            location.append(scaled := (own - np.median(own)) / np.ptp(own))
            spread = [_excess_spread(scaled[rows], z[rows]) for rows in groups]
            precision = np.minimum(precision, np.concatenate(spread) ** -2)
    features = np.array(location + shape).T
    floor = _noise_floor(features)
    features -= precision @ features / precision.sum()
    features /= np.maximum(np.sqrt(precision @ features**2 / precision.sum()), 1e-100)
    root = np.sqrt(weights * precision / np.mean(weights * precision))[:, None]
    return Features(features, len(location), continuous, discrete, floor, root)


def _normal_scores(y: Vector) -> Vector:
    _, which, counts = np.unique(y, return_inverse=True, return_counts=True)
    return scipy.special.ndtri((counts.cumsum() - counts / 2) / len(y))[which]


def _noise_floor(features: Matrix) -> Vector:
    """For each indicator among several features, the share of its variance added to its noise.

    A normal likelihood gains without bound from an exact fit, so one rare value would decide the
    basis. With this floor it gains what the Bernoulli likelihood can: 2n times the entropy.
    """
    share = features.mean(axis=0).clip(0, 1)
    entropy = scipy.special.entr(share) + scipy.special.entr(1 - share)
    rival = (features.shape[1] > 1) & ((features == 0) | (features == 1)).all(axis=0)
    return np.divide(1, np.expm1(2 * entropy), np.zeros(len(share)), where=rival & (entropy > 0))


def _excess_spread(y: Vector, z: Matrix) -> Vector:
    """Each row's spread over the median one, or 1, from a pilot fit along the trend in y's ranks.

    Where the spread grows with the mean, as that of prices does, least squares would rest on the
    few largest rows. Weights that depend on x alone leave the mean as it is.
    """
    index = z @ (z.T @ _normal_scores(y))[:, None]
    if len(y) < 4 * PILOT_KNOTS or index.std() < 1e-6 or not np.ptp(y):
        return np.ones(len(y))
    index /= index.std()
    spline = Spline(index, spread_knots(index, PILOT_KNOTS), np.ones((len(y), 1)))
    sizes = np.abs(spline.residuals(y[:, None]))
    logs = spline.fitted(spline.smooth(np.log(sizes + np.median(sizes) / 10 + 1e-9)).coefficients)
    # Where y is nearly always one value it has no spread, and those rows must not set the standard.
    usual = np.median(logs[y != np.median(y)])
    return np.exp(np.maximum(logs[:, 0] - usual, 0))
