"""How far predictions fall from a response, for each kind of response."""

import numpy as np

from sdrformula.engine.source import Batch, Response
from sdrformula.engine.types import Matrix
from sdrformula.inference.concordance import concordance


def targets(response: Response, y: Matrix) -> Matrix:
    """What `predict` estimates the mean of: y (n, 1), or the indicators of its classes."""
    return np.asarray(y == np.arange(len(response.levels)), float) if response.levels else y


def root_loss(response: Response, rows: Batch, predicted: Matrix) -> float:
    """Of the mean squared error, Brier's score, or the share of discordant pairs.

    It is the root because extreme units do not square. `rows` have this response alone.
    """
    if response.censored:
        return float(np.sqrt(max(1 - concordance(rows, predicted[:, 0]), 0)))
    weights = rows.case_weights()
    misses = np.sqrt(weights / weights.sum())[:, None] * (targets(response, rows.y) - predicted)
    return float(np.hypot.reduce(misses, axis=None))


def each_response(rows: Batch, responses: tuple[Response, ...]) -> list[tuple[Response, Batch]]:
    """Each response, and the rows with that one alone."""
    return [(response, rows.replace(y=rows.y[:, [j]])) for j, response in enumerate(responses)]
