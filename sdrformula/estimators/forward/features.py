"""The functions of the response whose conditional means the local-linear methods smooth."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sdrformula.engine.source import Response
from sdrformula.engine.types import Matrix, Vector
from sdrformula.index.laws.rivals import indicators
from sdrformula.index.rows import normal_scores

FREQUENCIES = ((0.6, 1.0), (1.4, 0.7))  # each with its weight


def is_classes(response: Response, y: Vector) -> bool:
    """Whether the values are mere labels: unordered classes, or any two values."""
    return bool(response.levels and not response.ordered) or len(np.unique(y)) == 2


def mean_features(responses: Sequence[Response], y: Matrix) -> Matrix:
    """Each response standardised. The mean of a class response is its class probabilities."""
    blocks = [
        indicators(column) if is_classes(response, column) else column[:, None]
        for response, column in zip(responses, y.T, strict=True)
    ]
    return np.hstack([_unit_variance(block) for block in blocks])


def central_features(responses: Sequence[Response], y: Matrix, w: Vector) -> Matrix:
    """Sines and cosines of the normal scores, whose means describe the whole distribution.

    They are smooth slices. Products across responses carry how those depend on one another.
    """
    blocks = [
        _unit_variance(indicators(column) if is_classes(response, column) else _waves(column, w))
        for response, column in zip(responses, y.T, strict=True)
    ]
    pairs = combinations(blocks, 2)
    return np.hstack(blocks + [(a[:, :, None] * b[:, None]).reshape(len(y), -1) for a, b in pairs])


def feature_count(responses: Sequence[Response], central: bool) -> int:
    """About how many columns `central_features` or `mean_features` would give."""
    widths = [
        len(r.levels) if r.levels and not r.ordered else 2 * len(FREQUENCIES) if central else 1
        for r in responses
    ]
    return sum(widths) + central * sum(a * b for a, b in combinations(widths, 2))


def _waves(y: Vector, w: Vector) -> Matrix:
    score = normal_scores(y, w)
    waves = [weight * f(t * score) for t, weight in FREQUENCIES for f in (np.cos, np.sin)]
    return np.column_stack(waves)


def _unit_variance(block: Matrix) -> Matrix:
    block = block - block.mean(axis=0)
    block /= np.abs(block).max()  # so that squares cannot overflow
    scaled: Matrix = block / np.sqrt(block.var(axis=0).sum())
    return scaled
