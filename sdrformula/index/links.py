"""From a fitted mean to the `Link` that predicts it."""

import numpy as np

from sdrformula.engine.source import Response
from sdrformula.engine.types import Matrix
from sdrformula.index.families import Amount, Baseline, Chances, Hazard, Multinomial, Quasi
from sdrformula.index.mean import Mean
from sdrformula.index.predictor import Link
from sdrformula.index.rows import Rows, tally
from sdrformula.index.smooth import Smooth

MARGIN = 0.1  # of a fitted range: a bend is followed this much further on each side
HEAPED = 0.05  # an extreme value that this share of the rows have is a floor or a ceiling


def link_of(mean: Mean, response: Response, rows: Rows, named: bool = False) -> Link:
    """`rows` have the response as it came. A family that was `named` is left as the GLM has it."""
    fit, (origin, unit) = mean.fit, mean.family.units()
    coefficients = fit.posterior.coefficients
    plane, reach = _plane(fit)
    outcome = _outcome(mean, response, rows, named)
    link = Link(
        fit.basis,
        coefficients,
        plane,
        _widened(fit.u),
        reach,
        fit.level_effects,
        origin,
        unit,
        outcome,
    )
    if not isinstance(outcome, Amount) or named:
        return link
    shift = _calibration(outcome, link.eta(rows.with_z(fit.u)), rows, unit)
    return link._replace(origin=origin + shift, outcome=outcome._replace(top=outcome.top + shift))


def on_basis_of(link: Link, other: Smooth) -> Link:
    """A straight link, with a coefficient of 0 for each bend of another fit."""
    padding = (0, other.basis.bends - link.basis.bends), (0, 0)
    coefficients, plane = (np.pad(own, padding) for own in (link.coefficients, link.plane))
    return link._replace(basis=other.basis, coefficients=coefficients, plane=plane)


def _plane(fit: Smooth) -> tuple[Matrix, Matrix]:
    """The coefficients of the plane nearest to the fit, and how far the fit may depart from it."""
    plane, bends = fit.posterior.coefficients.copy(), fit.basis.bends
    if not bends:
        return plane, np.zeros((2, plane.shape[1]))
    flat = np.r_[0, len(plane) - bends - fit.basis.slopes : len(plane) - bends]
    departure, root = fit.values[-bends:].T @ plane[-bends:], np.sqrt(fit.rows.w)[:, None]
    slopes = np.linalg.lstsq(root * fit.values[flat].T, root * departure)[0]
    plane[flat] += slopes
    plane[-bends:] = 0
    counted = fit.rows.w > 1e-3 * np.median(fit.rows.w)
    return plane, _widened((departure - fit.values[flat].T @ slopes)[counted])


def _widened(values: Matrix) -> Matrix:
    low, high = values.min(axis=0), values.max(axis=0)
    return np.array([low - MARGIN * (high - low), high + MARGIN * (high - low)])


def _outcome(
    mean: Mean, response: Response, rows: Rows, named: bool
) -> Amount | Chances | Baseline:
    family, fit = mean.family, mean.fit
    if isinstance(family, Hazard):
        return family.at(fit.rows, fit.fitted).baseline()
    values, _, sizes = tally(rows.y[:, 0], rows.counts)
    coding = values[:, None]
    if response.levels:
        coding = np.asarray(coding == np.arange(len(response.levels)), dtype=float)
    if isinstance(family, Multinomial):
        return Chances(coding)
    link = family.link if isinstance(family, Quasi) else "log"
    if named:
        ends = {"log": (0, np.inf), "logit": (0, 1)}.get(link, (-np.inf, np.inf))
        outcome = Amount(link, np.array(ends, float))
        return _levelled(outcome, mean, rows) if fit.basis.bends else outcome
    # An amount is never negative, and a share never over 1.
    limits = np.array([0 if values[0] >= 0 else -np.inf, np.inf])
    limits[1] = 1 if values[0] >= 0 and 0.5 < values[-1] <= 1 else np.inf
    for end in (0, -1) if link == "identity" else ():
        if sizes[end] >= max(HEAPED * sizes.sum(), 5):
            limits[end] = values[end]
    return _levelled(Amount(link, limits), mean, rows)


def _levelled(outcome: Amount, mean: Mean, rows: Rows) -> Amount:
    """A log link that goes on, past the fitted means, along their overall trend.

    Its tangent there would be far steeper. An exposure is no extrapolation, so an offset has none.
    """
    if outcome.link != "log" or rows.offset.any():
        return outcome
    counted = rows.w > 1e-3 * np.median(rows.w)
    eta, w = mean.fit.fitted[counted, 0], rows.w[counted] / rows.w[counted].sum()
    (origin, _), top, centred = mean.family.units(), eta.max(), eta - w @ eta
    slope = (w * centred) @ np.exp(eta - top) / (w @ centred**2 + 1e-300)
    onward = np.exp(origin + top) * min(float(slope), 1)
    return outcome._replace(top=float(origin + top + np.log1p(MARGIN)), onward=float(onward))


def _calibration(outcome: Amount, eta: Matrix, rows: Rows, unit: float) -> float:
    """The shift in η that makes the predictions add up to y, as weights and limits undo that."""
    share, shift = rows.w / rows.w.sum(), 0.0
    for _ in range(10):
        own = outcome._replace(top=outcome.top + shift)
        gap, slope = (
            share @ (rows.y - own(eta + shift))[:, 0],
            share @ own.slopes(eta + shift)[:, 0, 0],
        )
        if slope <= 0 or abs(step := gap / slope) < 1e-9 * unit:
            break
        shift += min(max(step, -unit), unit)
    return float(shift)
