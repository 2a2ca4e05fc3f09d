"""The linear, logistic, Poisson or Cox model of y: an index model whose link is straight.

Where it fits, the test of a trend is its F or likelihood-ratio test, and pays for no spline.
"""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.types import Matrix, Vector
from sdrformula.index.families import Multinomial
from sdrformula.inference.sufficiency.model import NullModel
from sdrformula.inference.sufficiency.sample import Sample, censored_sample
from sdrformula.inference.sufficiency.working import Poisson, Working

Kind = Literal["raw", "feature", "binomial", "poisson", "hazard"]

ROUNDS, SETTLED = 50, 1e-3  # scoring ends when a step gains less than this deviance
NOT_NORMAL = 9.2  # the 1% point of Jarque and Bera's statistic
POISSON_START = 3.0  # in deviance: the normal model has one parameter more, and must clearly win


class Plane(NullModel):
    """The fit on all of z, with an intercept for each group.

    It has no index for a spline to bend along, so its `step` is the vector of slopes.

    Attributes
    ----------
    kind
        Least squares on y as it is ("raw") or on its location "feature"; or a likelihood.
    working
        For a likelihood, the last step of its fit.
    """

    def __init__(self, sample: Sample, kind: Kind) -> None:
        self.given, self.kind = sample, kind
        self.working = None if kind in ("raw", "feature") else self._maximum()
        super().__init__(sample, np.empty((sample.z.shape[1], 0)))

    @classmethod
    def of(cls, sample: Sample, kind: Kind) -> "Plane":
        """From the sample that the spline's model sees."""
        if kind == "hazard":
            return cls(censored_sample(sample.rows, 1), kind)
        plain = sample.location()
        if kind == "feature":
            return cls(plain, kind)
        y, weights = sample.rows.y, sample.rows.case_weights()
        if kind == "raw":
            y = y - weights @ y / sample.nobs
            y = y / (np.sqrt(weights @ y**2 / sample.nobs) or 1)
        elif kind == "binomial":
            y = 1.0 * (y == y.max())
        return cls(replace(plain, features=y, root=np.sqrt(weights)[:, None]), kind)

    def without(self, inside: Matrix, outside: Matrix) -> "Plane":
        """Fitted again on the directions `inside`."""
        return Plane(self.given.split(inside, outside), self.kind)

    def _maximum(self) -> Working:
        """By Fisher's scoring, with a step halved until it gains."""
        sample = self.given
        y, weights = sample.features, sample.root[:, 0] ** 2
        if sample.hazards:
            fit = sample.hazards
        elif self.kind == "binomial":
            fit = Working.of(Multinomial(), np.hstack([1 - y, y]), weights, sample.counts)
        else:
            fit = Working.of(Poisson(), y, weights, sample.counts)
            fit = fit.at(fit.eta + np.log(weights @ y / sample.nobs + 1e-9))
        for _ in range(ROUNDS):
            step = _least_squares(sample, fit) - fit.eta
            while (new := fit.at(fit.eta + step)).deviance > fit.deviance + SETTLED:
                step /= 2
            gain, fit = fit.deviance - new.deviance, new
            if gain < SETTLED:
                break
        return fit

    def _linearised(self, sample: Sample) -> Sample:
        if fit := self.working:
            sample = replace(sample, features=fit.response, root=fit.root)
        return replace(sample, hazards=None, discrete=False)

    @cached_property
    def _errors(self) -> tuple[Matrix, Vector]:
        return self.centred(self.features), np.ones(1)

    @cached_property
    def jacobian(self) -> list[Matrix]:
        return [self.centred(self.sample.root / self.unit * self.sample.z)]

    @cached_property
    def normal_equations(self) -> tuple[Matrix, Vector]:
        jacobian = self.jacobian[0]
        return jacobian.T @ jacobian, self.residuals[0] @ jacobian

    def beyond(self, outside: Matrix) -> tuple[Matrix, Vector]:
        return outside.T, self.step @ outside

    @property
    def direction(self) -> Matrix:
        """(p, 1), of length 1."""
        return np.linalg.qr(self.step[:, None]).Q

    @property
    def index(self) -> Matrix:
        return self.sample.z @ self.direction

    def ratio(self, wider: "Plane") -> float | None:
        """The likelihood ratio to a fit on more columns; None for least squares.

        Where the events are few for the slopes, its mean passes its degrees of freedom. It is
        divided by about that factor, as in Bartlett's correction.
        """
        if self.working is None or wider.working is None:
            return None
        sample, fall = self.given, max(self.working.deviance - wider.working.deviance, 0)
        if self.kind == "poisson":
            return fall
        if sample.hazards:
            events = 2 * float(sample.counts @ sample.hazards.rows.y[:, 1])
        else:
            events = 2 * min(
                ones := float(sample.counts @ sample.features[:, 0]), sample.nobs - ones
            )
        return float(fall / (1 + (1 + (len(self.step) + len(wider.step)) / 2) / max(events, 1)))


def plane_for(sample: Sample) -> Plane | None:
    """The model that suits y. There is none for several responses or several classes.

    Under the normal linear model, the shape of the residuals is independent of every F test. So
    choosing by it leaves their level alone.
    """
    if sample.hazards:
        return Plane.of(sample, "hazard")
    if sample.located > 1:
        return None
    y = sample.rows.y[:, 0]
    if ((y == y.min()) | (y == y.max())).all():
        return Plane.of(sample, "binomial")
    raw = Plane.of(sample, "raw")
    if y.min() >= 0 and np.abs(y - y.round()).max() < 1e-6:
        counts = Plane.of(sample, "poisson")
        assert counts.working is not None
        if counts.working.deviance < _rounded_normal_deviance(raw, y) + POISSON_START:
            return counts
    if (departure := _jarque_bera(raw)) < NOT_NORMAL:
        return raw
    feature = Plane.of(sample, "feature")
    return feature if _jarque_bera(feature) < departure else raw


def _least_squares(sample: Sample, fit: Working) -> Matrix:
    """The fitted values."""
    both, weights = np.hstack([sample.z, fit.response]), fit.root[:, 0] ** 2
    for rows in sample.groups:
        both[rows] -= weights[rows] @ both[rows] / weights[rows].sum()
    scaled = both * fit.root
    gram = scaled.T @ scaled
    slopes = np.linalg.solve(gram[:-1, :-1] + 1e-6 * np.eye(len(gram) - 1), gram[:-1, -1:])
    return fit.response - both[:, -1:] + both[:, :-1] @ slopes


def _rounded_normal_deviance(raw: Plane, y: Vector) -> float:
    """−2 log likelihood of whole numbers. The floor keeps the density below 1, as a chance is."""
    sample, weights = raw.sample, raw.sample.root[:, 0] ** 2
    share = squared_norms(raw.final_residuals)[0] / squared_norms(raw.features.T / raw.unit)[0]
    variance = share * weights @ (y - weights @ y / sample.nobs) ** 2 / max(raw.residual_df, 1)
    return float(sample.nobs * np.log(2 * np.pi * max(variance, 0.25)) + raw.residual_df)


def _jarque_bera(plane: Plane) -> float:
    """Of the residuals. Short tails do least squares no harm, and do not count."""
    sample = plane.sample
    errors = plane.final_residuals[0] / np.sqrt(sample.counts)
    errors /= np.sqrt(sample.counts @ errors**2 / sample.nobs) + 1e-6
    skew, kurtosis = (sample.counts @ errors**k / sample.nobs for k in (3, 4))
    return float(sample.nobs * (skew**2 / 6 + max(kurtosis - 3, 0) ** 2 / 24))
