"""Student's t law for residuals, written in terms of their squares."""

from math import lgamma, log, pi
from typing import NamedTuple

import numpy as np

from sdrformula.engine.types import Vector
from sdrformula.index.laws.base import PLAIN_ODDS

DEGREES = np.array([1.0, 2, 4, 8, 1000])  # the last is the normal law
MEDIAN_SQUARE = np.array([1, 0.667, 0.549, 0.499, 0.455])  # of t on those degrees of freedom


def _log_constant(df: float) -> float:
    return lgamma((df + 1) / 2) - lgamma(df / 2) - log(pi * df) / 2


LOG_CONSTANTS = np.array([_log_constant(df) for df in DEGREES])


class Student(NamedTuple):
    """Degrees of freedom, and each row's squared scale."""

    df: float
    variance: Vector

    def likelihood(self, squares: Vector, weights: Vector) -> float:
        """The log likelihood, less the prior odds against heavy tails."""
        tail = (self.df + 1) * np.log1p(squares / (self.df * self.variance))
        densities = _log_constant(self.df) - (np.log(self.variance) + tail) / 2
        return float(weights @ densities) - PLAIN_ODDS * (self.df < DEGREES[-1])

    def precision(self, squares: Vector) -> Vector:
        """The weights that make least squares a step towards maximum likelihood."""
        return (self.df + 1) / (self.df * self.variance + squares)


def fit_student(
    squares: Vector, weights: Vector, log_variance: Vector | None = None, least: float = 0.0
) -> Student:
    """The likeliest law whose squared scale is a multiple of exp(`log_variance`).

    It has at `least` so many degrees of freedom.
    """
    shape = np.ones(len(squares)) if log_variance is None else np.exp(log_variance.clip(-50, 50))
    odds = 2 * PLAIN_ODDS * (DEGREES[-1] > DEGREES) / weights.sum()
    squares, weights = squares / shape, weights / weights.sum()
    sample = squares[weights > 0]
    multiple = np.partition(sample, len(sample) // 2)[len(sample) // 2] / MEDIAN_SQUARE
    for _ in range(3):  # Newton's method on the log of the multiple
        share = squares / ((DEGREES * multiple)[:, None] + squares)
        mean = share @ weights
        step = (mean - 1 / (DEGREES + 1)) / (mean - share**2 @ weights + 1e-15)
        multiple *= np.exp(np.maximum(np.minimum(step, 1.5), -1.5))
    tails = (DEGREES + 1) * (np.log1p(squares / (DEGREES * multiple)[:, None]) @ weights) + odds
    best = np.where(least > DEGREES, -np.inf, 2 * LOG_CONSTANTS - np.log(multiple) - tails).argmax()
    return Student(float(DEGREES[best]), multiple[best] * shape)
