"""Multinomial log odds. c classes have c − 1 functions, in orthonormal contrasts.

So no class is a baseline. Two classes have the usual log odds, of the second against the first.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from sdrformula.engine.types import Codes, Matrix, Tensor
from sdrformula.index.families.amounts import REACH
from sdrformula.index.families.base import Family, Scoring
from sdrformula.index.rows import Rows


@cache
def contrasts(count: int) -> Matrix:
    """(c − 1, c): η @ this has the log probabilities, up to a constant."""
    return np.array([[-0.5, 0.5]]) if count == 2 else np.asarray(helmert(count), dtype=float)


def log_chances(eta: Matrix) -> Matrix:
    """(n, c) log probabilities."""
    logits = contrasts(eta.shape[1] + 1).T @ eta.T
    logits = np.maximum(logits - logits.max(axis=0), -REACH)
    return (logits - np.log(np.exp(logits).sum(axis=0))).T


class Chances(NamedTuple):
    """The classes' probabilities at η, times a `coding` that has a row for each."""

    coding: Matrix

    def __call__(self, eta: Matrix, group: Codes | None = None) -> Matrix:
        return np.exp(log_chances(eta)) @ self.coding

    def slopes(self, eta: Matrix) -> Tensor:
        """(n, k, columns of the coding): the derivative by η."""
        chances, weights = np.exp(log_chances(eta)), contrasts(len(self.coding))
        return (weights - (chances @ weights.T)[:, :, None]) * chances[:, None] @ self.coding


@dataclass(frozen=True)
class Multinomial(Family):
    """y has the indicators of the classes."""

    @property
    def scale(self) -> str:
        return "log odds"

    def outputs(self, rows: Rows) -> int:
        return rows.y.shape[1] - 1

    def start(self, rows: Rows) -> Matrix:
        weights, logs = contrasts(rows.y.shape[1]), np.log(rows.w @ rows.y + 0.01)
        eta = weights @ logs / np.vecdot(weights, weights)
        return np.tile(eta - rows.w @ rows.offset / rows.w.sum(), (rows.n, 1))

    def scoring(self, rows: Rows, fitted: Matrix) -> Scoring:
        logs, w = log_chances(fitted + rows.offset[:, None]), rows.w[:, None]
        chances, weights, k = np.exp(logs), contrasts(rows.y.shape[1]), fitted.shape[1]
        if k == 1:
            information = w * chances[:, :1] * chances[:, 1:]
        else:
            mean = chances @ weights.T
            information = (
                w * chances @ (weights.T[:, :, None] * weights.T[:, None]).reshape(-1, k * k)
            )
            information -= ((w * mean)[:, :, None] * mean[:, None]).reshape(-1, k * k)
        score = w * (rows.y - chances) @ weights.T
        return Scoring(float(np.vdot(w * rows.y, logs)), score, information.reshape(-1, k, k))

    def account(self, rows: Rows, fitted: Matrix) -> str:
        return "The response is modelled as classes."

    def in_r(self, rows: Rows) -> str:
        return "glm(family = binomial)" if self.outputs(rows) == 1 else "multinom"
