"""A likelihood as least squares: the working response and weights of a scoring step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.index.families import Family, Scoring
from sdrformula.index.rows import Rows


class Working(NamedTuple):
    """A `family` on some `rows`, at the linear predictor `eta`.

    Attributes
    ----------
    response, root : (n, 1)
        The working response, and the roots of its weights.
    deviance
        −2 log likelihood.
    """

    family: Family
    rows: Rows
    eta: Matrix
    response: Matrix
    root: Matrix
    deviance: float

    @classmethod
    def of(
        cls, family: Family, y: Matrix, weights: Vector, counts: Vector, group: Codes | None = None
    ) -> "Working":
        """At η = 0."""
        none, zeros, groups = y[:, :0], np.zeros((len(y), 1)), 1 if group is None else group[-1] + 1
        rows = Rows(none, y, weights, counts, none, zeros[:, 0], group, group_count=groups)
        return cls(family, rows, zeros, zeros, zeros, 0.0).at(zeros)

    def at(self, eta: Matrix) -> "Working":
        likelihood, score, weights = self.family.scoring(self.rows, eta)
        weights = np.maximum(weights[:, 0], 1e-12 * self.rows.w[:, None])
        response, root = eta + score / weights, np.sqrt(weights)
        return Working(self.family, self.rows, eta, response, root, -2 * likelihood)

    @property
    def offset(self) -> float:
        """The deviance, less the sum of squares that stands for it."""
        return self.deviance - float(np.sum((self.root * (self.response - self.eta)) ** 2))


@dataclass(frozen=True)
class Poisson(Family):
    """With no dispersion to estimate, as in `glm`."""

    def scoring(self, rows: Rows, fitted: Matrix) -> Scoring:
        y, w, mean = rows.y, rows.w[:, None], np.exp(fitted.clip(-30, 100))
        likelihood = np.sum(w * (y * fitted - mean - scipy.special.gammaln(y + 1)))
        return Scoring(float(likelihood), w * (y - mean), (w * mean)[:, :, None])
