"""Averages of the prediction over rows, with their errors by the delta method."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdrformula.engine.source import Batch
from sdrformula.engine.threads import tiles
from sdrformula.engine.types import Matrix, Vector
from sdrformula.index.families import Baseline
from sdrformula.index.families.classes import contrasts
from sdrformula.index.linear import by_outputs
from sdrformula.index.model import IndexModel
from sdrformula.index.predictor import given
from sdrformula.index.rows import Rows

BLOCK_ROWS = 20_000


class Effects(NamedTuple):
    """Estimates, their standard errors, and the degrees of freedom of those."""

    estimate: Vector
    std_error: Vector
    df: float


def covariate_effects(model: IndexModel) -> Effects:
    """γ of each kept covariate; with several classes, for each against the first."""
    predictor = model.with_errors
    (link,), errors, adjustment = predictor.links, given(predictor.errors), predictor.adjustment
    k, c = link.coefficients.shape[1], len(adjustment.kept)
    outputs = np.eye(1, k)
    if k > 1 and not isinstance(link.outcome, Baseline):
        outputs = (contrasts(k + 1)[:, 1:] - contrasts(k + 1)[:, :1]).T
    chosen = np.zeros((c * len(outputs), len(errors.variance.total)))
    chosen[:, k : k + c * k] = np.kron(np.eye(c), outputs)
    units = (link.unit / adjustment.spread).repeat(len(outputs))
    estimate = chosen[:, : link.coefficients.size] @ link.coefficients.ravel()
    return Effects(units * estimate, units * errors.variance.errors(chosen), errors.df)


def weighted_sum(
    model: IndexModel, terms: list[tuple[Batch, Vector]], times: Vector | None
) -> Effects:
    """Σ weight × prediction, over the rows of each term: an average slope, or a contrast (11).

    The prediction is the mean, the chance of each class, the risk score, or survival at `times`.
    """
    predictor = model.with_errors
    (link,), errors = predictor.links, given(predictor.errors)
    # What was profiled out, as absorbed levels and baseline hazards are, follows θ and δ.
    means, variances = errors.level_means, errors.level_variances
    if times is not None:
        means, variances = model.baseline_errors
    value, gradient, by_level = [], [], []
    for whole, weights in terms:
        for block in tiles(whole.n, BLOCK_ROWS):
            rows, w = predictor.rows(batch := whole.take(block)), weights[block]
            eta, codes = link.eta(rows), link.level_codes(rows)
            if times is None:
                found, slopes = link.outcome(eta, rows.group), link.outcome.slopes(eta)
                levels = np.zeros((len(means), found.shape[1]))
                if codes is not None:
                    np.add.at(levels, codes, w[:, None] * slopes[:, 0])
            else:
                found, slopes, levels = _survival(model, eta, codes, w, times)
            value.append(w @ found)
            gradient.append(predictor.gradient(batch, rows, w[:, None, None] * slopes))
            by_level.append(levels.T)
    levels = np.sum(by_level, axis=0)
    own = errors.variance.errors(np.sum(gradient, axis=0) - levels @ means)
    spread = np.sqrt(own**2 + levels**2 @ variances)
    return Effects(np.sum(value, axis=0), link.unit * spread, errors.df)


def _survival(
    model: IndexModel, eta: Matrix, group: np.ndarray | None, w: Vector, times: Vector
) -> tuple[Matrix, np.ndarray, Matrix]:
    """Survival at each time, its derivative by η, and that of its sum by each log baseline step."""
    baseline, sets = model.with_errors.links[0].outcome, model.mean_part.sets
    assert isinstance(baseline, Baseline)
    assert sets is not None
    assert group is not None
    hazards, trends = baseline.hazards(eta, group, times)
    survival, line = np.exp(-hazards.sum(axis=1)), sets.line
    sums = np.zeros((line.groups, len(line.trends), len(times)))
    np.add.at(
        sums, group, np.exp(eta @ line.trends.T)[:, :, None] * (w[:, None] * survival)[:, None]
    )
    reached = line.times[line.rank][:, None] <= times
    by_step = -sets.steps[:, None] * reached * sums[line.group, line.slice]
    return survival, -survival[:, None] * (trends.T @ hazards), by_step


class Profile(NamedTuple):
    """η along one score, with the other scores and the covariates at their means.

    The `curve` and its `errors` are at the points asked for. Each fitted row has a `score`, and a
    `partial` residual with its `weight`: the curve at that score, plus its working residual.
    """

    curve: Vector
    errors: Vector
    score: Vector
    partial: Vector
    weight: Vector


def profile(model: IndexModel, direction: Vector, points: Vector, group: int) -> Profile:
    """Along a z-scale `direction` in the model's span, for one group if each has its own link."""
    predictor, mean = model.predictor if model.obstacle else model.with_errors, model.means[0]
    (link,), toward = predictor.links, model.basis.T @ direction / (direction @ direction)
    own = model.rows.groups[group] if link.basis.copies > 1 else slice(None)
    rows, along = model.rows.take(own), link.along

    def at(scores: Vector) -> Rows:
        flat = rows.take(np.zeros(len(scores), np.intp)).with_offset(0)
        beside = np.tile(np.average(rows.beside, 0, rows.w), (len(scores), 1))
        return replace(flat, z=np.outer(scores, toward), beside=beside)

    level = 0.0 if link.levels is None else np.average(link.levels[rows.absorbed, 0], 0, rows.w)

    def curve(scores: Vector) -> Vector:
        return (link._replace(levels=None).eta(at(scores)) @ along)[:, 0] + link.unit * level

    errors = np.full(len(points), np.nan)
    if not isinstance(known := predictor.errors, str):
        design = by_outputs(link.design(at(points))[0].T, along[None])[:, 0]
        design = np.pad(design, ((0, 0), (0, len(known.variance.total) - design.shape[1])))
        if (codes := link.level_codes(rows)) is not None:
            design -= np.average(known.level_means[codes], 0, rows.w)
        errors = link.unit * known.variance.errors(design)
    _, score, weights = mean.family.scoring(mean.fit.rows, mean.fit.fitted)
    weight, scores = weights[own, 0, 0] + 1e-300, rows.z @ direction
    partial = curve(scores) + link.unit * score[own, 0] / weight
    return Profile(curve(points), errors, scores, partial, weight)
