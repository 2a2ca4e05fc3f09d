"""The fitted model, η = g(B′x) + γ′z. Errors, effects and predictions are read from it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from sdrformula.engine.scale import Centre
from sdrformula.engine.source import Batch, Response, Schema
from sdrformula.engine.subsample import draw
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import MAX_OPERATIONS, fits_in_memory
from sdrformula.index.columns import Prepared, from_batch
from sdrformula.index.families import Baseline, Counts, Hazard
from sdrformula.index.families.hazard import TERMS
from sdrformula.index.laws.base import Component, State
from sdrformula.index.linear import Linear, Part, Variance
from sdrformula.index.links import link_of, on_basis_of
from sdrformula.index.mean import Mean, checked_counts, fit_mean
from sdrformula.index.predictor import Errors, Predictor
from sdrformula.index.rows import Rows, collapsed, design_effect, evidence_weights, mean_and_spread

MOST_ROWS = 20_000  # for a link alone; more would lower the prediction error by under 1%
LEAST_DF = 2


class IndexModel:
    """The responses of `data.rows` as functions of the indices z @ `basis`, (p, d) orthonormal.

    Parameters
    ----------
    law
        The fit that found the basis, if it was found here. Otherwise the basis is held fixed.
    spent
        The effective number of parameters that finding it took from the mean.
    named, at_mode
        Whether the law is a family that the user named; and whether the basis is its mode.
    """

    def __init__(
        self,
        data: Prepared,
        basis: Matrix,
        law: State | None = None,
        spent: float = 0.0,
        named: bool = False,
        at_mode: bool = False,
    ) -> None:
        self.data, self.basis, self.law, self.spent, self.named = data, basis, law, spent, named
        self.rows, self.u, self.at_mode = data.rows, data.rows.z @ basis, at_mode

    @classmethod
    def on_scores(
        cls, scores: Batch, schema: Schema, spent: float = 0.0, most: int = MOST_ROWS
    ) -> "IndexModel":
        """With every column of `scores.x` for an index."""
        batch, d = collapsed(scores), scores.x.shape[1]
        if batch.n > most and batch.absorbed is None:
            positions, chance = draw(batch, schema, most, tails=True)
            batch = batch.take(positions)
            batch = batch.replace(weights=batch.case_weights() / chance)
        centre = Centre(mean_and_spread(batch.x, batch.case_weights())[0], np.arange(d))
        data = from_batch(batch, schema._replace(factors=()), centre, robust=True)
        # The components of uncorrelated scores are arbitrary, so turn them back to the scores.
        basis = np.linalg.qr(data.to_z(np.eye(d))).Q if d else np.eye(0)
        return cls(_discounted(data), basis, spent=spent * batch.n / scores.n)

    def through(self, origin: Vector, basis: Matrix) -> "IndexModel":
        """For a model `on_scores`, the same in terms of the x behind (x − `origin`) @ `basis`."""
        size = np.abs(basis).max(axis=1, keepdims=True, initial=0)  # units may be extreme
        size[size == 0] = 1
        origin = origin + self.data.origin @ np.linalg.pinv(basis / size) / size[:, 0]
        data = self.data._replace(origin=origin, whiten=basis @ self.data.whiten)
        return IndexModel(data, self.basis, spent=self.spent)

    @property
    def evidence(self) -> float:
        """Of the means, with every observation at full weight: to compare with other indices'."""
        return (
            sum(mean.evidence for mean in self.means) * self.rows.counts.sum() / self.rows.w.sum()
        )

    def responses(self) -> list[tuple[Response, Rows]]:
        """Each response, and the rows with that one alone."""
        responses, rows = self.data.schema.responses, self.rows
        if len(responses) == 1:
            return [(responses[0], rows)]
        return [(own, replace(rows, y=rows.y[:, [j]])) for j, own in enumerate(responses)]

    @cached_property
    def own_mean(self) -> bool:
        """Whether the law is that of a family, and so has the mean as its η."""
        parts = self.law.parts if self.law else {}
        return list(parts) == ["mean"] and parts["mean"].family is not None

    @cached_property
    @own_threads()  # its many small solves run several times slower on BLAS's threads
    def means(self) -> list[Mean]:
        shrinking = self.spent if self.at_mode else 0.0  # only a mode has a prior to match
        if not (self.law and self.own_mean):
            return [fit_mean(*pair, self.u, shrinking) for pair in self.responses()]
        own = Mean.of(self.law)
        if isinstance(own.family, Counts) and not self.rows.adjusted:
            return [checked_counts(own, self.rows, shrinking)]
        return [own]

    @cached_property
    def predictor(self) -> Predictor:
        pairs = zip(self.means, self.responses(), strict=True)
        links = [link_of(mean, *pair, self.named) for mean, pair in pairs]
        return Predictor(
            self.data.origin, self.data.whiten @ self.basis, self.data.adjustment, links
        )

    @property
    def is_glm(self) -> bool:
        """Whether the mean is straight, on the scale that `glm` or `lm` would take by default."""
        family, fit = self.means[0].family, self.means[0].fit
        usual = family.linear or (self.own_mean and family == self.steering[0].family)
        return usual and not (fit.basis.bends or fit.form.apart) and family != Hazard(TERMS[1])

    # The linearised model

    @cached_property
    def complement(self) -> Matrix:
        """W, (p, p − d)."""
        return np.linalg.qr(self.basis, mode="complete").Q[:, self.basis.shape[1] :]

    @property
    def steering(self) -> list[Component]:
        """The functions whose fit says where the basis lies."""
        if self.law:
            return list(self.law.parts.values())
        return [Component(mean.fit, family=mean.family) for mean in self.means]

    @cached_property
    def obstacle(self) -> str:
        """Why the model has no standard errors or tests; "" if it has."""
        (n, p), d, fit = self.rows.z.shape, self.basis.shape[1], self.steering[0].fit
        k, unknowns = fit.fitted.shape[1], (p - d) * d
        size = unknowns + k * len(fit.values)
        if not fits_in_memory(6 * n * k * size) or 100 * n * k * size**2 > MAX_OPERATIONS:
            return f"{p} predictors and this response would pass the size limit"
        if p < len(self.data.scale.kept) or self.rows.w.sum() * k < unknowns + d + 1 + LEAST_DF:
            return (
                f"{self.rows.counts.sum():.0f} rows are too few for {self.data.scale.p} predictors"
            )
        return "the model leaves too few rows or clusters" * bool(self.linear.df < LEAST_DF)

    @cached_property
    @own_threads()
    def linear(self) -> Linear:
        outside = self.rows.z @ self.complement
        return Linear([Part(component, outside) for component in self.steering])

    @cached_property
    def mean_part(self) -> Part:
        """The first response's mean, in the fit that may bend."""
        mean = self.means[0]
        bending = mean.may_bend() if self.basis.shape[1] else mean.fit
        if bending is self.steering[0].fit:
            return self.linear.parts[0]
        outside = self.rows.z @ self.complement
        return Part(Component(bending, family=mean.family), outside, mean.fit.gradients)

    @cached_property
    def baseline_errors(self) -> tuple[Matrix, Vector]:
        """How the log of each step of the baseline hazard follows θ and δ, and varies besides."""
        assert self.mean_part.sets is not None
        means, information = self.mean_part.sets.means(self.mean_part.design)
        return means, np.divide(1, information, np.zeros(len(means)), where=information > 1e-9)

    @cached_property
    @own_threads()
    def with_errors(self) -> Predictor:
        """The predictor, with the covariance of its link and basis."""
        if self.obstacle:
            return replace(self.predictor, errors=f"There are no intervals: {self.obstacle}.")
        part, linear = self.mean_part, self.linear
        link = on_basis_of(self.predictor.links[0], part.fit)
        if part not in linear.parts:
            linear = Linear(linear.steering, part)
        j, ends = linear.parts.index(part), [*linear.starts, len(linear.steps)]
        chosen = np.r_[ends[j] : ends[j + 1], ends[-2] : ends[-1]]
        total, unknown = linear.covariance.mapped(np.eye(len(linear.steps))[chosen])
        # The choice of a straight link is one more error, as large as the change that it made (8).
        change = np.zeros(len(chosen))
        change[: len(part.step)] = (part.fit.posterior.coefficients - link.coefficients).ravel()
        means, variances = part.level_means, np.empty(0)
        if levels := part.fit.regression.levels:
            variances = 1 / (linear.precisions[j] * levels.precision)
        if part.sets and isinstance(link.outcome, Baseline):
            by_group = part.sets.height_shares(link.outcome.times)
            by_group /= by_group.sum(axis=1, keepdims=True).clip(1e-300)
            means, variances = (
                by_group @ self.baseline_errors[0],
                by_group**2 @ self.baseline_errors[1],
            )
        variance = Variance(total + np.outer(change, change), unknown)
        errors = Errors(variance, linear.df, self.data.whiten @ self.complement, means, variances)
        return replace(self.predictor, links=[link], errors=errors)

    def residuals(self) -> Vector:
        """Of the first response, each enlarged to what it would be had its row been left out."""
        rows, link = self.rows.with_z(self.u), self.predictor.links[0]
        left = (1 - self.means[0].fit.leverage) * (1 - self.spent / rows.w.sum())
        return (rows.y - link.outcome(link.eta(rows)))[:, 0] / np.maximum(left, 0.1)


def _discounted(data: Prepared) -> Prepared:
    """With every weight divided by the clusters' design effect on y itself.

    Residuals would not do, as a curve could fit the clusters' own effects.
    """
    rows = data.rows
    if rows.cluster is None or not rows.z.shape[1]:
        return data
    y = rows.y[:, -1:] if data.schema.responses[0].censored else rows.y
    if data.schema.responses[0].levels:
        y = np.asarray(y[:, :1] == np.unique(y[:, 0]), dtype=float)
    centre, spread = mean_and_spread(y, rows.w)
    return data._replace(rows=replace(rows, w=rows.w / design_effect(rows, (y - centre) / spread)))


def sample_of(rows: Rows, schema: Schema, most: int) -> tuple[np.ndarray | slice, Rows]:
    """About `most` of the rows, weighted to stand for them all, and their positions."""
    if rows.n <= most:
        return slice(None), rows
    event = rows.y[:, 1] > 0 if schema.responses[0].censored else None
    y = rows.y if event is None else rows.y[:, :1]
    batch = Batch(rows.z[:, :1], y, rows.w, rows.group, event=event)
    positions, chance = draw(batch, schema, most, tails=True)
    few = rows.take(positions)
    w = evidence_weights(few.w / chance, few.counts) * (rows.w.sum() / rows.counts.sum())
    # More rows of the same clusters need not make the basis any surer.
    return positions, replace(few, w=w, chance=chance if rows.cluster is None else None)
