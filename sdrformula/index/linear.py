"""The model, linearised about its fit: the one source of standard errors and tests.

Each function of u has coefficients θ, and the basis may move to B + Wδ, for W its orthogonal
complement. Only the bends keep their penalty, so that with a straight link this is the GLM's own
weighted least squares. The equations are numbered as in docs/methods/forward.md.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.index.families import Hazard, Multinomial
from sdrformula.index.laws.base import Component
from sdrformula.index.rows import summer
from sdrformula.index.smooth import VAGUE

# A row of leverage h shares its information with about 1/h rows. The model's variance counts for
# this many of them, against their own squared residuals.
PRIOR_ROWS = 20
MOST_LEVERAGE = 0.75  # so that no row's variance is more than quadrupled
ABSORBED = 0.9  # a cluster whose mean has this leverage leaves no trace of it in the residuals


def _flat(design: Tensor) -> Matrix:
    return design.reshape(design.shape[0] * design.shape[1], design.shape[2])


def _times(design: Tensor, matrix: Matrix) -> Tensor:
    return (_flat(design) @ matrix).reshape(*design.shape[:2], matrix.shape[1])


def _weigh(weights: Tensor, design: Tensor) -> Tensor:
    return weights * design if weights.shape[1] == 1 else weights @ design


def by_outputs(columns: Matrix, factors: Tensor) -> Tensor:
    """(n, k, q·d): each of the `columns` (n, q), times each of the `factors` (n or 1, d, k)."""
    products = np.multiply(columns[:, None, :, None], factors.mT[:, :, None, :], order="C")
    return products.reshape(len(columns), factors.shape[2], columns.shape[1] * factors.shape[1])


class Part:
    """One function of u. Each design is (n, k, parameters), less the means of absorbed levels.

    Attributes
    ----------
    link, free
        The derivatives of η by θ; and by δ, less what θ could do as well (5).
    follows
        How θ follows a change in δ, negated.
    level_means
        Of the derivatives by θ and δ.
    """

    def __init__(self, component: Component, outside: Matrix, slopes: Tensor | None = None) -> None:
        self.fit, self.curvature, family = fit, *_ = component
        self.rows, self.discrete = fit.rows, isinstance(family, Hazard | Multinomial)
        score, self.weights = fit.residuals * fit.posterior.dispersion, fit.target.weights
        self.sets = family.at(fit.rows, fit.fitted) if isinstance(family, Hazard) else None
        if family:
            _, score, self.weights = family.scoring(fit.rows, fit.fitted)
        self.score, self.k = score / self.curvature, score.shape[1]
        self.slopes = fit.gradients if slopes is None else slopes
        link = by_outputs(fit.values.T, np.eye(self.k)[None])
        moves = by_outputs(outside, self.slopes)
        self.level_means = np.hstack([self._means(link), self._means(moves)])
        self.link, moves = self.centred(link), self.centred(moves)

        self.penalty, plane = fit.penalty, len(fit.regression.fixed)
        slopes_at = slice(plane - fit.basis.slopes * self.k, plane)
        self.penalty[slopes_at] = 0 if fit.target.noise else VAGUE
        pull = self.total(self.link, self.score) - self.penalty * fit.posterior.coefficients.ravel()
        gram = self.cross(self.link, self.link)
        if self.sets:  # the baseline holds the intercepts
            self.penalty[: self.k], pull[: self.k] = self.weights.sum(), 0
        self.penalty += 1e-10 * gram.diagonal().max() * (self.penalty < VAGUE) + 1e-12
        self.inverse = _inverse(gram + np.diag(self.penalty))
        self.parameters = float(np.vdot(self.inverse, gram)) + len(self.level_means)
        self.follows = self.inverse @ self.cross(self.link, moves)
        self.free = moves - _times(self.link, self.follows)
        self.information = self.cross(self.free, self.free) + self.prior(self.follows)
        self.step = self.inverse @ pull
        self.pull = self.total(moves, self.score) - self.follows.T @ pull

    @property
    def design(self) -> Tensor:
        """The derivatives of η by θ and by δ."""
        return np.concatenate([self.link, self.free + _times(self.link, self.follows)], axis=2)

    def _means(self, design: Tensor) -> Matrix:
        if not (levels := self.fit.regression.levels):
            return design[:0, 0]
        totals = levels.summer @ self.weights[:, 0] + 1e-300
        return levels.summer @ (self.weights[:, 0] * design[:, 0]) / totals

    def centred(self, design: Tensor) -> Tensor:
        if not self.fit.regression.levels:
            return design
        return design - self._means(design)[self.rows.absorbed][:, None]

    def cross(self, a: Tensor, b: Tensor) -> Matrix:
        """The information that two designs share, for a dispersion of 1."""
        total = _flat(a).T @ _flat(_weigh(self.weights, b))
        if not self.sets:
            return total
        overlap = self.sets.overlap(a)
        return total - overlap.T @ (overlap if a is b else self.sets.overlap(b))

    def total(self, design: Tensor, score: Matrix) -> Vector:
        return score.ravel() @ _flat(design)

    def prior(self, coefficients: Matrix) -> Matrix:
        """The penalty's Bayesian term, for statistics that lean on θ by these `coefficients`."""
        return coefficients.T * self.penalty @ coefficients


class Variance(NamedTuple):
    """That of some statistics; and the share of it, if any, that clusters leave unknown."""

    total: Matrix
    unknown: Matrix | None = None

    def mapped(self, matrix: Matrix) -> "Variance":
        """For `matrix` @ statistics."""
        return Variance(*(v if v is None else matrix @ v @ matrix.T for v in self))  # type: ignore[arg-type]

    def errors(self, matrix: Matrix) -> Vector:
        """The standard errors of `matrix` @ statistics; NaN where most of one is unknown."""
        total = np.vecdot(matrix @ self.total, matrix).clip(0)
        if self.unknown is not None:
            total[np.vecdot(matrix @ self.unknown, matrix) > total / 2] = np.nan
        return np.sqrt(total)


class Linear:
    """The `steering` parts, which determine the basis; and a `passive` one, which follows it.

    Attributes
    ----------
    step, bread
        The unshrunk Gauss-Newton step in δ, and the inverse of its information.
    precisions, residuals, changes
        For each part: one over its dispersion; its scores after the step; the step in its η.
    df
        What the parameters leave of the rows or clusters; infinite if nothing needs estimating.
    """

    def __init__(self, steering: Sequence[Part], passive: Part | None = None) -> None:
        self.steering, self.parts = steering, [*steering, *filter(None, [passive])]
        self.rows, self.df = steering[0].rows, np.inf
        self.precisions = [part.curvature / part.fit.posterior.dispersion for part in self.parts]
        self._solve()
        self.residuals, self.changes = [], []
        for j, part in enumerate(self.parts):
            change = part.link @ part.step + (part.free @ self.step if part in steering else 0)
            residuals = part.score - _weigh(part.weights, change[:, :, None])[:, :, 0]
            self.changes.append(change)
            self.residuals.append(residuals)
            if part.fit.target.noise:
                spent = self.precisions[j] * np.vdot(self.bread, part.information)
                df = part.rows.w.sum() - part.parameters - min(spent, len(self.step))
                squares = np.sum((part.curvature * residuals) ** 2 / (part.weights[:, 0] + 1e-300))
                floor = 1e-20 * part.weights.sum()
                self.precisions[j] = part.curvature * max(df, 1e-3) / (squares + floor)
                self.df = min(self.df, df)
        self._solve()
        if self.rows.cluster is not None:
            self._clusters = summer(np.unique(self.rows.cluster, return_inverse=True)[1])
            self.df = min(self.df, self._clusters.shape[0] - 1)

    def _solve(self) -> None:
        pairs = list(zip(self.precisions, self.steering, strict=False))
        information = np.asarray(sum(precision * part.information for precision, part in pairs))
        floor = 1e-12 * np.trace(information) + 1e-100
        self.bread = _inverse(information + floor * np.eye(len(information)))
        self.step = self.bread @ sum(precision * part.pull for precision, part in pairs)

    @cached_property
    def starts(self) -> list[int]:
        """Where each part's θ starts among the parameters, and then δ."""
        return np.cumsum([0, *(len(part.step) for part in self.parts)]).tolist()

    @cached_property
    def steps(self) -> Vector:
        """In every θ and δ."""
        own = [part.step - part.follows @ self.step for part in self.parts]
        return np.concatenate([*own, self.step])

    @cached_property
    def covariance(self) -> Variance:
        """Of every θ and δ (6)."""
        first, size = self.starts[-1], len(self.steps)
        bread, designs, prior = np.zeros((size, size)), [], np.zeros((size, size))
        bread[first:, first:] = self.bread
        for part, precision, start in zip(self.parts, self.precisions, self.starts, strict=False):
            own, steers = slice(start, start + len(part.step)), part in self.steering
            bread[own, own] = part.inverse / precision
            bread[own, first:] = -part.follows @ self.bread
            free = part.free * (steers * self._jackknife(part))
            if self.rows.chance is not None:  # the basis has seen all the rows, not just these
                free = free * np.sqrt(self.rows.chance)[:, None, None]
            places = np.r_[own, first:size]
            designs.append((places, np.concatenate([part.link, free], axis=2)))
            leaning = np.hstack([np.eye(len(part.step)), -part.follows * steers])
            prior[np.ix_(places, places)] += precision * part.prior(leaning)
        return self._variance(designs, prior).mapped(bread)

    def _jackknife(self, part: Part) -> Tensor | float:
        """What takes a row's score for δ to its size with the row left out, where that matters.

        The gradient of a surface, or of a spread, is least sure at the very rows that say most
        about δ. The linear model takes it as known.
        """
        if not (part.fit.target.secondary or (part.fit.basis.bends and part.slopes.shape[1] > 1)):
            return 1.0
        return 1 / np.sqrt(1 - self._leverage(part).clip(max=MOST_LEVERAGE))[:, None, None]

    def score(self, columns: Tensor) -> tuple[Vector, Variance]:
        """The score for further `columns` of the first part's design, and its variance (9)."""
        first, columns = self.parts[0], self.parts[0].centred(columns)
        total = first.total(columns, first.score)
        total -= first.cross(columns, self.changes[0][:, :, None])[:, 0]
        turn = self.bread @ (self.precisions[0] * first.cross(first.free, columns))
        designs, prior = [], np.zeros((len(total),) * 2)
        for part, precision in zip(self.steering, self.precisions, strict=False):
            design, leaning = -_times(part.free, turn), -part.follows @ turn
            if part is first:
                leaning += (fitted := part.inverse @ part.cross(part.link, columns))
                design += columns - _times(part.link, fitted)
            designs.append((np.arange(len(total)), design))
            prior += precision * part.prior(leaning)
        return self.precisions[0] * total, self._variance(designs, prior)

    def _variance(self, designs: list[tuple[np.ndarray, Tensor]], prior: Matrix) -> Variance:
        """Of sums of scores times `designs`, each with its places among the statistics (7)."""
        total, seen, trust = prior, np.zeros((self.rows.n, len(prior))), self._trust
        unknown = np.zeros_like(prior) if self._absorbed.any() else None
        for j, (places, design) in enumerate(designs):
            part, precision, block = self.parts[j], self.precisions[j], np.ix_(places, places)
            each = part.rows.w / part.rows.counts  # the weight of one observation
            if trust.min() < 1:
                expected = design * np.sqrt((1 - trust) * each)[:, None, None]
                total[block] += precision * part.cross(expected, expected)
            if trust.any():
                scores = np.einsum("ik,ikp->ip", self.residuals[j], design)
                scores -= part.sets.baseline_scores(design) if part.sets else 0
                seen[:, places] += precision * scores
            if unknown is not None:
                unknown[block] += precision * self._between(part, design, self._absorbed)
        if self.rows.cluster is not None:
            left = 1 - np.where(self._absorbed, 0, self._cluster_leverage)
            seen = self._clusters @ seen / np.sqrt(left)[:, None]
        elif trust.any():
            seen *= np.sqrt(trust / (self.rows.counts * (1 - self.leverage)))[:, None]
        total += seen.T @ seen if trust.any() else 0
        return Variance(total if unknown is None else total + unknown, unknown)

    @cached_property
    def _trust(self) -> Vector:
        """The share of each row's variance that comes from its own residual, and not the model."""
        rows = self.rows
        if rows.cluster is not None:
            return np.ones(rows.n)
        if all(part.discrete for part in self.parts):  # the mean fixes the variance
            each = rows.w / rows.counts
            uneven = rows.w.sum() ** 2 < 0.95 * rows.counts.sum() * (rows.w @ each)
            return np.full(rows.n, float(uneven))
        return 1 / (1 + PRIOR_ROWS * self.leverage)

    @cached_property
    def leverage(self) -> Vector:
        """Of each observation in the first part."""
        return self._leverage(self.parts[0])

    def _leverage(self, part: Part) -> Vector:
        total = np.zeros(self.rows.n)
        for design, inverse in self._hat(part):
            total += np.einsum("ikp,ikp->i", _times(design, inverse), _weigh(part.weights, design))
        if levels := part.fit.regression.levels:
            total += part.weights[:, 0, 0] / levels.precision[levels.codes]
        return (total / (part.k * self.rows.counts)).clip(0, 0.99)

    def _hat(self, part: Part) -> list[tuple[Tensor, Matrix]]:
        precision = self.precisions[self.parts.index(part)]
        return [(part.link, part.inverse), (part.free, precision * self.bread)]

    def _cluster_sums(self, part: Part, design: Tensor) -> Tensor:
        """(clusters, k, P): of the weighted design, over the root of the cluster's weight."""
        n, k, size = design.shape
        sums = self._clusters @ _weigh(part.weights, design).reshape(n, k * size)
        mass = self._clusters @ np.einsum("ikk->ik", part.weights)
        return sums.reshape(len(sums), k, size) / np.sqrt(mass + 1e-300)[:, :, None]

    def _between(self, part: Part, design: Tensor, chosen: np.ndarray) -> Matrix:
        sums = _flat(self._cluster_sums(part, design)[chosen])
        return sums.T @ sums

    @cached_property
    def _cluster_leverage(self) -> Vector:
        """Of each cluster's mean: the correction of Bell and McCaffrey (2002) along that alone."""
        part, total = self.parts[0], np.zeros(self._clusters.shape[0])
        for design, inverse in self._hat(part):
            sums = self._cluster_sums(part, design)
            total += np.einsum("gkp,gkp->g", _times(sums, inverse), sums) / part.k
        return total.clip(0, 1)

    @cached_property
    def _absorbed(self) -> np.ndarray:
        return np.zeros(0, bool) if self.rows.cluster is None else self._cluster_leverage > ABSORBED

    @cached_property
    def stretch(self) -> Matrix:
        """(d·d, parameters): how much of a change in the links a change u → u(I + R) amounts to.

        A slope and the length of its direction are one thing, so a test of B must allow for R.
        """
        d, size = self.steering[0].slopes.shape[1], len(self.steps)
        information, shared = np.zeros((d * d, d * d)), np.zeros((d * d, size))
        for part, precision, start in zip(
            self.steering, self.precisions, self.starts, strict=False
        ):
            radial = part.centred(by_outputs(part.fit.u, part.slopes))
            fixed = part.link[:, :, : part.fit.free * part.k]
            gram = part.cross(fixed, fixed) + np.diag(part.penalty[: fixed.shape[2]])
            radial -= _times(fixed, _inverse(gram) @ part.cross(fixed, radial))
            information += precision * part.cross(radial, radial)
            shared[:, start : start + len(part.step)] = precision * part.cross(radial, part.link)
        # An R that barely moves η, as a turn of a round link, stays near 0.
        information += 1e-3 * (d > 1) * np.trace(information) / d**2 * np.eye(d * d)
        return np.linalg.pinv(information, hermitian=True) @ shared


def critical_value(df: Matrix | float, level: float) -> Any:
    """How many standard errors an interval reaches to each side."""
    return scipy.special.stdtrit(np.minimum(df, 1e9), (1 + level) / 2)


def _inverse(matrix: Matrix) -> Matrix:
    """Of a positive definite matrix whose diagonal may span many powers of ten."""
    scale = 1 / np.sqrt(np.abs(matrix.diagonal()))
    balanced = matrix * scale * scale[:, None] + 1e-13 * np.eye(len(matrix))
    return np.linalg.inv(balanced) * scale * scale[:, None]
