"""A smooth function of a few indices u, with nothing to tune: a plane plus a Gaussian process.

The variances of the plane's slopes and of the bends, and a length scale along each axis, maximise
the evidence. Long scales give polynomials, short ones local detail, and no bends a linear model.
Each call of `smooth` is one round of that search, and of the caller's reweighting.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sdrformula.engine.progress import tick
from sdrformula.engine.spectrum import eigen
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.index.kernel import Basis, choose_basis
from sdrformula.index.regression import Levels, Noise, Regression
from sdrformula.index.rows import Rows

MOST_CENTRES = 150
MOST_COEFFICIENTS = 300  # of the bends, over all outputs and groups
SIZES = (0.1, 8.0)  # the range of 1 / (shortest length scale)
FIRST_SIZES = {1: (0.3, 1.0), 2: (0.5,)}
SLOPE_VARIANCES = (1e-3, 1e4)
VAGUE = 1e-2  # the ridge on a free log odds or log mean, since a level may lack a class or a count
SETTLED = 0.2  # a gain in evidence too small to matter


class Form(NamedTuple):
    """`detail` scales the number of bends, and is 0 for a straight link.

    With `apart` each group has its own function, and otherwise only its own level.
    """

    detail: float = 1.0
    apart: bool = False


class Target(NamedTuple):
    """What to smooth, as a weighted least-squares problem with k outputs.

    Attributes
    ----------
    products : (n, k)
        The weights times the target, which is on a scale of about 1.
    weights : (n, k, k)
    noise
        None if the weights are the target's precision, and not just proportional to it.
    secondary
        Whether it is about 0 throughout, so that covariates are shrunk and priced like slopes.
    adjusted
        How many of the outputs the covariates act on; None for all.
    """

    products: Matrix
    weights: Tensor
    noise: Noise | None = None
    secondary: bool = False
    adjusted: int | None = None

    @classmethod
    def of(cls, values: Vector, weights: Vector, noise: Noise | None = None) -> "Target":
        """For one output."""
        return cls((weights * values)[:, None], weights[:, None, None], noise)

    @classmethod
    def noisy(
        cls, values: Vector, weights: Vector, rows: float, rounding: Vector | float
    ) -> "Target":
        """For one output of unknown dispersion. `rounding` is added to each squared residual."""
        return cls.of(values, weights, Noise(float(weights @ (values**2 + rounding)), rows))


class Settings(NamedTuple):
    """Where the search for the hyperparameters stands.

    Attributes
    ----------
    slope_variance
        The prior variance of the plane's slopes, as a multiple of the dispersion.
    tolerance
        The share of the process's variance that is too small for the data to show.
    proposal, stretch, turn
        A metric to try, the factor by which its size is next changed, and the proposals so far.
    spent
        See `Regression.solve`.
    """

    metric: Matrix
    slope_variance: float = 1.0
    tolerance: float = 1e-5
    proposal: Matrix | None = None
    stretch: float = 1.5
    turn: int = 0
    spent: float = 0.0


class Curve(NamedTuple):
    """What one round of fitting hands to the next: a `Smooth` without its large arrays."""

    basis: Basis
    coefficients: Matrix
    fitted: Matrix
    settings: Settings
    leverage: Vector | float = 0.0

    def adjusted(self, **changes: object) -> "Curve":
        return self._replace(settings=self.settings._replace(**changes))  # type: ignore[arg-type]

    def at(self, u: Matrix, rows: Rows) -> "Curve":
        """The same function on other rows, less any absorbed levels. Its metric is now settled."""
        values = self.basis.values(u, self.basis.kernels(u), rows.beside, rows.group)
        curve = self._replace(fitted=values.T @ self.coefficients, leverage=0.0)
        return curve.adjusted(proposal=None, turn=0, spent=0.0)


class Smooth:
    """The fit to one target at given settings."""

    def __init__(
        self, u: Matrix, rows: Rows, target: Target, settings: Settings, form: Form
    ) -> None:
        tick()
        self.u, self.rows, self.target, self.settings, self.form = u, rows, target, settings, form
        k, copies = target.products.shape[1], rows.group_count if form.apart else 1
        most = max(20, int(form.detail * min(3.5 * np.sqrt(rows.n / copies), MOST_CENTRES)))
        most = min(most, MOST_COEFFICIENTS // (k * copies)) if form.detail else 0
        basis = choose_basis(u, settings.metric, most, settings.tolerance)
        self.basis, self.kernels = basis._replace(copies=copies), basis.kernels(u)
        self.values = self.basis.values(u, self.kernels, rows.beside, rows.group)

        fixed, vague = 1 + rows.beside.shape[1], 1e-12 if target.noise else VAGUE
        self.free, levels = 1 if target.secondary else fixed, None
        ridges = np.full((fixed + self.basis.slopes, k), 1 / settings.slope_variance)
        ridges[: self.free] = vague
        if target.adjusted:
            ridges[1:fixed, target.adjusted :] = 1 / np.finfo(float).eps
        if rows.absorbed is not None and not target.secondary:
            levels = Levels(rows, target.weights[:, 0, 0], vague)
        self.regression = Regression(self.values, target.weights, ridges, self.free, levels)
        self.posterior = self.regression.solve(target.products, target.noise, settings.spent)

    def refit(self, target: Target) -> "Smooth":
        """The unshrunk fit to a target with the same weights, at little cost."""
        other = copy(self)
        for name in ("level_effects", "fitted", "gradients", "leverage", "residuals"):
            vars(other).pop(name, None)
        other.target, other.posterior = target, self.regression.solve(target.products, target.noise)
        return other

    @property
    def penalty(self) -> Vector:
        """The ridge on each coefficient, in the order of `coefficients.ravel()`."""
        bends = np.full(len(self.regression.spectrum), self.posterior.ridge)
        return np.append(self.regression.fixed, bends)

    @cached_property
    def level_effects(self) -> Matrix | None:
        """(levels, 1), of the absorbed factor."""
        if not (levels := self.regression.levels):
            return None
        smooth = self.values.T @ self.posterior.coefficients
        return levels.means(self.target.products - self.target.weights[:, 0] * smooth)

    @cached_property
    def fitted(self) -> Matrix:
        """(n, k)."""
        fitted = self.values.T @ self.posterior.coefficients
        effects = self.level_effects
        return fitted if effects is None else fitted + effects[self.rows.absorbed]

    @cached_property
    def residuals(self) -> Matrix:
        """Times their precision, (n, k): the derivative of the log likelihood by `fitted`."""
        expected = np.einsum("iab,ib->ia", self.target.weights, self.fitted)
        return (self.target.products - expected) / self.posterior.dispersion

    @cached_property
    def gradients(self) -> Tensor:
        """Of the function at each row, (n, d, k)."""
        coefficients = self.posterior.coefficients
        return self.basis.gradients(self.u, self.kernels, coefficients, self.rows.group)

    @cached_property
    def leverage(self) -> Vector:
        """Of each observation, for one output."""
        values, weights, own = self.values, self.target.weights[:, 0, 0], 0.0
        if levels := self.regression.levels:
            values = values - levels.means((values * weights).T)[levels.codes].T
            own = 1 / levels.precision[levels.codes]
        half = self.posterior.root.T @ values
        variance = np.einsum("ij,ij->j", half, half) + own
        return np.minimum(variance * weights / self.rows.counts, 0.99)

    def curve(self) -> Curve:
        """The fit, with settings for the next round. Proposals change shape and size in turn."""
        settings = self.settings._replace(slope_variance=self._slope_variance())
        if (d := self.u.shape[1]) and self.form.detail:
            if d > 1 and settings.turn % 2 == 0:
                shape = self._shape()
                proposal = shape * np.linalg.norm(settings.metric) / np.linalg.norm(shape)
            else:
                size = np.linalg.norm(settings.metric, axis=0).max()
                low, high = SIZES
                proposal = settings.metric * (min(max(size * settings.stretch, low), high) / size)
            visible = self.posterior.ridge / np.einsum("ikk->", self.target.weights)
            tolerance = min(max(visible / 10, 1e-10), 1e-3)
            settings = settings._replace(tolerance=tolerance, proposal=proposal)
        return Curve(self.basis, self.posterior.coefficients, self.fitted, settings)

    def _slope_variance(self) -> float:
        """MacKay's update: the squared slopes, over the number that the data determine."""
        shrunk = slice(self.regression.free, len(self.regression.fixed))
        slopes, root = self.posterior.coefficients.ravel()[shrunk], self.posterior.root[shrunk]
        if not len(slopes):
            return self.settings.slope_variance
        determined = max(len(slopes) - np.vdot(root, root) / self.settings.slope_variance, 1e-3)
        low, high = SLOPE_VARIANCES
        return min(max(float(slopes @ slopes / determined / self.posterior.dispersion), low), high)

    def _shape(self) -> Matrix:
        """A metric with short length scales along the axes where the gradient varies most."""
        weights, varying = np.einsum("ikk->i", self.target.weights), self.gradients.copy()
        for rows in self.rows.groups if self.form.apart else [slice(None)]:
            total = np.einsum("i,iak->ak", weights[rows], varying[rows])
            varying[rows] -= total / (weights[rows].sum() + 1e-300)
        values, axes = eigen(outer_products(varying, self.target.weights).sum(axis=0))
        share = (np.maximum(values, 0) + 1e-12) / (max(values[0], 0) + 1e-12)
        shape: Matrix = axes * np.maximum(share**0.25, 0.15)
        return shape


def outer_products(gradients: Tensor, weights: Tensor) -> Tensor:
    """(n, d, d): each row's `gradients`, (d, k), times its `weights` times their transpose."""
    if weights.shape[1] == 1:  # a stack of tiny matrix products is slow
        return gradients * weights * gradients.mT
    return gradients @ weights @ gradients.mT


def smooth(u: Matrix, rows: Rows, target: Target, last: Curve | None, form: Form) -> Smooth:
    """Fit with the metric of the `last` curve and with its proposal, and keep the better."""

    def fit(settings: Settings) -> Smooth:
        return Smooth(u, rows, target, settings, form)

    d = u.shape[1]
    if last is None:
        variance = 1.0 if target.noise or target.secondary else 10.0  # log odds run larger
        sizes = FIRST_SIZES.get(d, (0.4,))[: 1 + bool(form.detail)]
        fits = [fit(Settings(size * np.eye(d), variance)) for size in sizes]
        return max(fits, key=lambda fit: round(fit.posterior.evidence, 3))
    settings = last.settings
    if (proposal := settings.proposal) is None or not form.detail:
        return fit(settings)
    settings = settings._replace(turn=settings.turn + 1)
    kept, proposed = fit(settings), fit(settings._replace(metric=proposal))
    if proposed.posterior.evidence > kept.posterior.evidence + 1e-3:
        return proposed
    if d == 1 or last.settings.turn % 2:  # go the other way, and less far
        kept.settings = settings._replace(stretch=settings.stretch**-0.8)
    return kept


def coarse_smooth(u: Matrix, rows: Rows, values: Vector, apart: bool = False) -> Smooth:
    """A quick look at noisy `values` of mean 0: a few bends, with no search for length scales."""
    target = Target.noisy(values, rows.w, rows.w.sum(), 1e-3)._replace(secondary=True)
    settings = Settings(0.5 * np.eye(u.shape[1]), slope_variance=0.03, tolerance=1e-2)
    return Smooth(u, rows, target, settings, Form(apart=apart))
