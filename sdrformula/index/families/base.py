"""What a family offers."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from sdrformula.engine.types import Matrix, Tensor
from sdrformula.index.regression import Noise
from sdrformula.index.rows import Rows
from sdrformula.index.smooth import Target

LONGEST_STEP = 4.0  # of one row's log odds, log mean or log hazard; further would overshoot


class Scoring(NamedTuple):
    """The log likelihood; and by each row's η its gradient (n, k) and information (n, k, k)."""

    likelihood: float
    score: Matrix
    weights: Tensor


@dataclass(frozen=True)
class Family:
    """A likelihood for `rows.y`, in which each row counts `rows.w` times.

    Its functions take the fitted values f, (n, k), and η = origin + unit · f + offset.
    """

    dispersed: ClassVar[bool] = False  # whether its variance has a factor that must be estimated
    adjusted: ClassVar[int | None] = None  # see `Target`

    @property
    def scale(self) -> str:
        """What η is, as in "log odds"."""
        raise NotImplementedError

    @property
    def linear(self) -> bool:
        """Whether η is the mean and the weights are fixed, so that one step is the whole fit."""
        return False

    def units(self) -> tuple[float, float]:
        """The origin and the unit."""
        return 0.0, 1.0

    def outputs(self, rows: Rows) -> int:
        """k: how many directions a straight link can tell apart."""
        return 1

    def start(self, rows: Rows) -> Matrix:
        """Fitted values to begin from."""
        raise NotImplementedError

    def scoring(self, rows: Rows, fitted: Matrix) -> Scoring:
        raise NotImplementedError

    def account(self, rows: Rows, fitted: Matrix) -> str:
        """The model in sentences, for the summary."""
        raise NotImplementedError

    def in_r(self, rows: Rows) -> str:
        """What fits it in R, with a straight link."""
        raise NotImplementedError

    def target(self, rows: Rows, fitted: Matrix, scoring: Scoring) -> Target:
        """The least-squares problem whose solution is a step of Fisher scoring."""
        _, score, weights = scoring
        if not self.linear:
            weights = _steadied(score, weights)
        products = score + np.einsum("iab,ib->ia", weights, fitted)
        noise = None
        if self.dispersed:
            noise = Noise(float(np.sum(products**2 / (weights[:, 0] + 1e-300))), rows.w.sum())
        return Target(products, weights, noise, adjusted=self.adjusted)


def _steadied(score: Matrix, weights: Tensor) -> Tensor:
    """More weight for a surprising row. That shortens the step, and leaves the optimum as it is."""
    if score.shape[1] == 1:
        return np.maximum(weights, np.abs(score)[:, None] / LONGEST_STEP)
    size = np.sqrt(np.vecdot(score, score))
    along = score / (size[:, None] + 1e-300)
    held = np.vecdot(along, np.einsum("iab,ib->ia", weights, along))
    along *= np.sqrt(np.maximum(size / LONGEST_STEP - held, 0))[:, None]
    return weights + along[:, :, None] * along[:, None]
