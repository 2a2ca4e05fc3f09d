"""A smooth function of a few indices u, fitted by weighted least squares with nothing to tune.

The function is a Gaussian process with a Gaussian plus a linear kernel, in a low-rank (Nyström)
form. Its amplitude, and a length scale along each of its axes, maximise the marginal likelihood.
Long scales give polynomials, short ones local detail, and no amplitude a constant.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sdrformula.core.spectrum import eigen
from sdrformula.core.types import Matrix, Vector
from sdrformula.methods.forward.kernel import gaussian
from sdrformula.methods.forward.rows import spaced

RIDGES = np.geomspace(1e-9, 1e6, 70)
MOST_CENTRES = 150
SIZES = (0.1, 8.0)  # the range of 1 / (shortest length scale)


class Features(NamedTuple):
    """Kernels about m centres in u @ metric, mixed to have independent unit priors; then u."""

    metric: Matrix
    centres: Matrix
    mix: Matrix

    def at(self, u: Matrix) -> tuple[Matrix, Matrix]:
        """The kernels (n, m) and the features (n, m + d)."""
        kernels = gaussian(u @ self.metric, self.centres)
        return kernels, np.hstack([kernels @ self.mix, u])


def choose_features(u: Matrix, metric: Matrix, detail: float) -> Features:
    """Take as centres the rows that a pivoted Cholesky factorisation finds most informative.

    `detail` scales their number, which grows as √n.
    """
    n, d = u.shape
    most = max(20, int(detail * min(3.5 * np.sqrt(n), MOST_CENTRES)))
    radius = np.vecdot(u, u)
    # Outlying rows say most about the directions, so the fit must be able to reach them.
    offered = np.union1d(spaced(n, min(60 * d, 2 * most, 160)), np.argsort(radius)[-12 * d :])
    points = u[offered] @ metric
    preference = 1 / (1 + radius[offered] / 8)  # without it the first pivots would be ties
    gram = gaussian(points, points) * np.outer(preference, preference)
    factor, pivots, rank, _ = lapack.dpstrf(gram, tol=1e-10, lower=1)
    m = min(rank, most)
    chosen = pivots[:m] - 1
    inverse = lapack.dtrtri(np.tril(factor[:m, :m]), lower=1)[0]
    return Features(metric, points[chosen], (inverse * preference[chosen]).T)


class Design:
    """Features at the rows, centred and turned so that their weighted Gram matrix is diagonal."""

    def __init__(self, u: Matrix, weights: Vector, metric: Matrix, detail: float = 1.0) -> None:
        self.u, self.weights, self.total = u, weights, weights.sum()
        self.features = choose_features(u, metric, detail)
        self.kernels, self.columns = self.features.at(u)
        self.centre = weights @ self.columns / self.total
        self.columns -= self.centre
        rooted = self.columns * np.sqrt(weights)[:, None]
        values, self.axes = eigen(rooted.T @ rooted)
        self.values = np.maximum(values, 0)

    @cached_property
    def turned(self) -> Matrix:
        return self.columns @ self.axes


class Curve(NamedTuple):
    """What is kept of a fit: the function, its values at the rows, and a metric to try next.

    `stretch` is the factor by which the metric's size is next changed, and `turn` counts proposals.
    """

    features: Features
    coefficients: Vector
    intercept: float
    cost: float
    fitted: Vector
    leverage: Vector
    proposal: Matrix | None
    stretch: float
    turn: int

    def at(self, u: Matrix) -> "Curve":
        """The same function on rows that had no part in fitting it. Its metric is now settled."""
        fitted = self.intercept + self.features.at(u)[1] @ self.coefficients
        return self._replace(fitted=fitted, leverage=np.zeros(len(u)), proposal=None)


class Smooth:
    """The ridge regression of `target` on a design, at the ridge of most evidence.

    The target's variance is dispersion / weights. The dispersion is 1 unless `blur` is given: then
    it is estimated, with `blur` added to each squared residual.

    Attributes
    ----------
    evidence
        The log marginal likelihood, less that of a constant.
    cost
        What the evidence charges for the function: the log likelihood less the evidence.
    """

    def __init__(self, design: Design, target: Vector, blur: Vector | None = None) -> None:
        self.design, self.target = design, target
        n, weights = len(target), design.weights
        self.level = weights @ target / design.total
        centred = target - self.level
        products = (weights * centred) @ design.columns @ design.axes
        ridges = RIDGES[:, None] * design.total / n
        total = weights @ centred**2
        misfit = np.maximum(
            total - (products**2 / (design.values + ridges)).sum(axis=1), 1e-12 * total
        )
        occam = np.log1p(design.values / ridges).sum(axis=1) / 2
        if blur is None:
            dispersion, evidence = np.ones(len(ridges)), -misfit / 2 - occam
        else:
            dispersion = (misfit + weights @ blur) / n
            evidence = -n / 2 * np.log(dispersion) - occam
        best = evidence.argmax()
        self.evidence = float(evidence[best] - evidence[-1])
        self.dispersion, ridge = float(dispersion[best]), ridges[best, 0]
        self.shrink = 1 / (design.values + ridge)
        self.coefficients = design.axes @ (products * self.shrink)
        penalty = ridge * (self.coefficients @ self.coefficients) / self.dispersion
        self.cost = float(occam[best] + penalty / 2)

    @cached_property
    def fitted(self) -> Vector:
        fitted: Vector = self.level + self.design.columns @ self.coefficients
        return fitted

    @property
    def scores(self) -> Vector:
        """The derivative of each row's log likelihood with respect to its fitted value."""
        return self.design.weights * (self.target - self.fitted) / self.dispersion

    @cached_property
    def slopes(self) -> Matrix:
        """The gradient of the function at each row, (n, d)."""
        design, (metric, centres, mix) = self.design, self.design.features
        heights = mix @ self.coefficients[: len(mix)]
        towards = design.kernels @ (heights[:, None] * centres)
        towards -= (design.kernels @ heights)[:, None] * (design.u @ metric)
        slopes: Matrix = towards @ metric.T + self.coefficients[len(mix) :]
        return slopes

    def curve(self, stretch: float = 1.5, turn: int = 0) -> Curve:
        """The fit without its large arrays. Proposals take turns to change shape and size."""
        design, metric = self.design, self.design.features.metric
        if len(metric) > 1 and turn % 2 == 0:
            shape = self._shape()
            proposal = shape * np.linalg.norm(metric) / np.linalg.norm(shape)
        else:
            size = np.linalg.norm(metric, axis=0).max()
            proposal = metric * np.clip(size * stretch, *SIZES) / size
        leverage = design.weights * (design.turned**2 @ self.shrink + 1 / design.total)
        intercept = self.level - design.centre @ self.coefficients
        function = design.features, self.coefficients, intercept, self.cost
        return Curve(*function, self.fitted, np.minimum(leverage, 0.99), proposal, stretch, turn)

    def _shape(self) -> Matrix:
        """A metric with short scales where the slope varies most."""
        weights = self.design.weights
        varying = self.slopes - weights @ self.slopes / self.design.total
        values, axes = eigen(varying.T * weights @ varying)
        share = np.maximum(values, 0) / max(values[0], 1e-300)
        shape: Matrix = axes * np.maximum(share**0.25, 0.15)
        return shape


def smooth(
    u: Matrix,
    target: Vector,
    weights: Vector,
    last: Curve | None,
    blur: Vector | None = None,
    detail: float = 1.0,
) -> tuple[Smooth, Curve]:
    """Fit with the metric of the `last` curve and with its proposal, and keep the better.

    The search for the length scales thus advances one step with each call.
    """
    d = u.shape[1]

    def fit(metric: Matrix) -> Smooth:
        return Smooth(Design(u, weights, metric, detail), target, blur)

    if last is None:
        fits = [fit(size * np.eye(d)) for size in ((0.3, 1.0) if d < 3 else (0.4,))]
        best = max(fits, key=lambda fit: round(fit.evidence, 3))
        return best, best.curve()
    best, stretch = fit(last.features.metric), last.stretch
    if last.proposal is None:
        return best, best.curve(stretch, last.turn)
    if (proposed := fit(last.proposal)).evidence > best.evidence + 1e-3:
        best = proposed
    elif d == 1 or last.turn % 2:
        stretch **= -0.8  # go the other way, and less far
    return best, best.curve(stretch, last.turn + 1)
