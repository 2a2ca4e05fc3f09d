"""Families for a numeric response. Each has an estimating equation that is unbiased for E(y)."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import scipy

from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.index.families.base import Family, Scoring
from sdrformula.index.rows import Rows, mean_and_spread

LinkName = Literal["identity", "log", "logit"]
SCALES = {"identity": "mean", "log": "log mean", "logit": "log odds"}
SIZES = np.array([0.1, 0.25, 0.5, 1, 2, 4, 10, 30, 1e5])  # variance = μ + μ²/size
REACH = 30.0  # of a log mean or log odds, in a fit: any further and the weights lose their digits


class Amount(NamedTuple):
    """The mean of y at η.

    Attributes
    ----------
    limits : (2,)
        The least and the greatest value that y can take.
    top, onward
        Past this η, a log link goes on as a straight line of this slope.
    """

    link: LinkName
    limits: Vector
    top: float = np.inf
    onward: float = 0.0

    def __call__(self, eta: Matrix, group: Codes | None = None) -> Matrix:
        return self._curve(eta)[0].clip(*self.limits)

    def slopes(self, eta: Matrix) -> Tensor:
        """(n, 1, 1): the derivative by η."""
        mean, slope = self._curve(eta)
        return (slope * (mean == mean.clip(*self.limits)))[:, :, None]

    def _curve(self, eta: Matrix) -> tuple[Matrix, Matrix]:
        within = np.minimum(eta, self.top)
        mean, slope = _inverse(self.link, within)
        return mean + self.onward * (eta - within), np.where(eta > within, self.onward, slope)


def _inverse(link: LinkName, eta: Matrix) -> tuple[Matrix, Matrix]:
    """The mean, and its derivative."""
    if link == "identity":
        return eta, np.ones_like(eta)
    if link == "log":
        return (mean := np.exp(np.minimum(eta, 700))), mean
    return (mean := scipy.special.expit(eta)), mean * (1 - mean)


@dataclass(frozen=True)
class Quasi(Family):
    """Wedderburn's quasi-likelihood, for a variance of φ·V(μ)/precision.

    The columns of y are the standardised response and the precision. V is μ to the `power`, or
    μ(1 − μ) with the logit link. `centre` and `spread` are the standardisation.
    """

    link: LinkName
    power: int
    centre: float
    spread: float
    dispersed: ClassVar[bool] = True

    @classmethod
    def of(
        cls, link: LinkName, power: int, y: Vector, w: Vector, precision: Vector | float = 1.0
    ) -> tuple["Quasi", Matrix]:
        """The family, and its columns."""
        centre, spread = (float(value[0]) for value in mean_and_spread(y[:, None], w))
        if link != "identity":
            centre, spread = 0.0, centre if link == "log" else 1.0
        columns = np.column_stack(np.broadcast_arrays((y - centre) / spread, precision))
        return cls(link, power, centre, spread), columns

    @property
    def scale(self) -> str:
        return SCALES[self.link]

    @property
    def linear(self) -> bool:
        return self.link == "identity"

    def units(self) -> tuple[float, float]:
        return (self.centre, self.spread) if self.linear else (float(np.log(self.spread)), 1.0)

    def start(self, rows: Rows) -> Matrix:
        y = rows.y[:, :1]
        if not self.linear:
            y = (y + rows.w @ y / rows.w.sum()) / 2
            y = np.log(y) if self.link == "log" else scipy.special.logit(y)
        return y - rows.offset[:, None] / self.units()[1]

    def scoring(self, rows: Rows, fitted: Matrix) -> Scoring:
        eta = fitted + rows.offset[:, None] / self.units()[1]
        mean, slope = _inverse(self.link, eta if self.linear else eta.clip(-REACH, REACH))
        y, w = rows.y[:, :1], rows.w[:, None] * rows.y[:, 1:]
        factor = w if self.link == "logit" else w * slope / mean**self.power
        n, deviance = rows.w.sum(), np.vdot(w, self._deviances(y, mean))
        likelihood = -n / 2 * np.log(deviance / n + 1e-14)
        return Scoring(float(likelihood), factor * (y - mean), (factor * slope)[:, :, None])

    def _deviances(self, y: Matrix, mean: Matrix) -> Matrix:
        divergence = scipy.special.kl_div
        if self.link == "logit":
            return 2 * (divergence(y, mean) + divergence(1 - y, 1 - mean))
        if self.power == 1:
            return 2 * divergence(y, mean)
        return 2 * divergence(1, y / mean) if self.power == 2 else (y - mean) ** 2

    def account(self, rows: Rows, fitted: Matrix) -> str:
        law = "quasi-binomial" if self.link == "logit" else ("normal", "quasi-Poisson", "gamma")
        return f"The response is modelled as {law if isinstance(law, str) else law[self.power]}."

    def in_r(self, rows: Rows) -> str:
        logs = "quasipoisson" if self.power == 1 else 'Gamma("log")'
        return (
            "lm"
            if self.linear
            else f"glm(family = {logs if self.link == 'log' else 'quasibinomial'})"
        )


@dataclass(frozen=True)
class Counts(Family):
    """The negative binomial law with a log link, at the likeliest of the `SIZES`."""

    @property
    def scale(self) -> str:
        return SCALES["log"]

    def start(self, rows: Rows) -> Matrix:
        return np.log((rows.y + rows.w @ rows.y / rows.w.sum()) / 2 + 1e-9) - rows.offset[:, None]

    def scoring(self, rows: Rows, fitted: Matrix) -> Scoring:
        mean, likelihood, size = self._profile(rows, fitted)
        weights = rows.w * mean * size / (mean + size)
        score = weights * (rows.y[:, 0] / mean - 1)
        return Scoring(likelihood, score[:, None], weights[:, None, None])

    def _profile(self, rows: Rows, fitted: Matrix) -> tuple[Vector, float, float]:
        """The means, the highest log likelihood, and the size that gives it."""
        eta = (fitted[:, 0] + rows.offset).clip(-REACH, REACH)
        y, w, mean = rows.y[:, 0], rows.w, np.exp(eta)
        values, which = np.unique(y, return_inverse=True)
        mass, size, gammaln = np.bincount(which, w), SIZES[:, None], scipy.special.gammaln
        totals = (gammaln(values + size) - gammaln(size) - values * np.log(size)) @ mass
        totals -= ((y + size) * np.log1p(mean / size)) @ w
        common = w @ (y * eta) - mass @ gammaln(values + 1)
        return mean, float(totals.max() + common), float(SIZES[totals.argmax()])

    def account(self, rows: Rows, fitted: Matrix) -> str:
        law = "Poisson" if self._profile(rows, fitted)[2] > 10 else "negative binomial"
        return f"The response is modelled as {law} counts."
