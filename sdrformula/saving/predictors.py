"""The predictor for one dimension, as JSON values and back."""

from typing import Any

import numpy as np

from sdrformula.engine.source import Response, Schema
from sdrformula.index.beside import Adjustment
from sdrformula.index.families import Amount, Baseline, Chances
from sdrformula.index.families.amounts import SCALES
from sdrformula.index.families.hazard import paired
from sdrformula.index.kernel import Basis
from sdrformula.index.linear import Variance
from sdrformula.index.predictor import QUANTILES, Errors, Link, Predictor, Scatter
from sdrformula.saving.fields import Fields, numbers


def _each(**arrays: Any) -> dict[str, Any]:
    return {key: numbers(value) for key, value in arrays.items()}


def write_predictor(predictor: Predictor) -> dict[str, Any]:
    own, errors, scatter = predictor.adjustment, predictor.errors, predictor.scatter
    return _each(origin=predictor.origin, basis=predictor.basis) | {
        "covariates": {"kept": own.kept.tolist()} | _each(centre=own.centre, spread=own.spread),
        "responses": list(map(_write_link, predictor.links)),
        "confidence": errors if isinstance(errors, str) else _write_errors(errors),
        "scatter": scatter if isinstance(scatter, str) else _write_scatter(scatter),
    }


def read_predictor(saved: Fields, d: int, schema: Schema) -> Predictor:
    p, own = len(schema.columns), saved.child("covariates")
    d = min(d, saved.width("basis"))  # a sparse fit may have selected fewer columns
    c = len(kept := own.positions("kept", len(schema.covariates)))
    adjustment = Adjustment.of(schema, kept, own.array("centre", c), own.positive("spread", c))
    pairs = zip(saved.children("responses", len(schema.responses)), schema.responses, strict=True)
    links = [_read_link(own, response, d, adjustment) for own, response in pairs]
    errors, scatter = saved.values.get("confidence"), saved.values.get("scatter")
    if not isinstance(errors, str):
        errors = _read_errors(saved.child("confidence"), links[0], p, adjustment)
    if not isinstance(scatter, str):
        if not isinstance(links[0].outcome, Amount):
            raise saved.wrong("scatter", "text, as the response is not a number")
        scatter = _read_scatter(saved.child("scatter"), d, adjustment)
    origin, basis = saved.array("origin", p), saved.array("basis", p, d)
    return Predictor(origin, basis, adjustment, links, errors, scatter)


def _write_link(link: Link) -> dict[str, Any]:
    basis, outcome = link.basis, link.outcome
    written = _each(metric=basis.metric, knots=basis.centres, mixture=basis.mixture)
    written |= _each(coefficients=link.coefficients, plane=link.plane, levels=link.levels)
    written |= _each(bounds=link.bounds, reach=link.reach, origin=link.origin, unit=link.unit)
    written["apart"] = basis.copies > 1
    if isinstance(outcome, Baseline):
        return written | _each(
            times=outcome.times, trends=outcome.trends, steps=outcome.steps, heights=outcome.heights
        )
    if isinstance(outcome, Chances):
        return written | _each(coding=outcome.coding)
    return (
        written
        | {"link": outcome.link}
        | _each(limits=outcome.limits, top=outcome.top, onward=outcome.onward)
    )


def _read_link(saved: Fields, response: Response, d: int, adjustment: Adjustment) -> Link:
    outcome, k = _read_outcome(saved, response, adjustment.groups)
    m, copies = saved.length("knots"), adjustment.groups if saved.get("apart", bool) else 1
    metric, knots = saved.array("metric", d, d), saved.array("knots", m, d)
    basis = Basis(metric, knots, saved.array("mixture", m, m), copies)
    shape = 1 + adjustment.width + basis.slopes + basis.bends, k
    count = (
        adjustment.groups if adjustment.absorbs_groups else adjustment.levels * adjustment.absorbs
    )
    return Link(
        basis,
        saved.array("coefficients", *shape),
        saved.array("plane", *shape),
        saved.array("bounds", 2, d),
        saved.array("reach", 2, k),
        saved.array("levels", count, 1) if saved.has("levels") else None,
        float(saved.array("origin")),
        float(saved.positive("unit")),
        outcome,
    )


def _read_outcome(
    saved: Fields, response: Response, groups: int
) -> tuple[Amount | Chances | Baseline, int]:
    """And how many outputs it takes."""
    if response.censored:
        return (baseline := read_baseline(saved, groups)), baseline.trends.shape[1]
    if response.levels or "coding" in saved.values:
        if (rows := saved.length("coding")) < 2:
            raise saved.wrong("coding", "longer")
        return Chances(saved.array("coding", rows, len(response.levels or "y"))), rows - 1
    if (link := saved.get("link", str)) not in SCALES:
        raise saved.wrong("link", " or ".join(SCALES))
    limits = saved.array("limits", 2, gaps=True)
    limits = np.where(np.isnan(limits), [-np.inf, np.inf], limits)
    top = float(saved.array("top")) if saved.has("top") else np.inf
    return Amount(link, limits, top, float(saved.array("onward"))), 1  # type: ignore[arg-type]


def read_baseline(saved: Fields, groups: int, version: int = 2) -> Baseline:
    m = saved.length("times")
    times, steps = saved.array("times", m), saved.array("steps", groups, m)
    if not m or (times[1:] < times[:-1]).any() or (steps < 0).any():
        raise saved.wrong("times", "in order, with steps that are not negative")
    if version == 1:
        heights = np.log(steps @ paired(times, times) + 1e-12)
    else:
        heights = saved.array("heights", groups)
    return Baseline(times, saved.array("trends", m, saved.width("trends")), steps, heights)


def _write_errors(errors: Errors) -> dict[str, Any]:
    (covariance, unknown), df = errors.variance, min(errors.df, 1e9)
    written = _each(covariance=covariance, unknown=unknown, df=df, outward=errors.outward)
    return written | _each(level_means=errors.level_means, level_variances=errors.level_variances)


def _read_errors(saved: Fields, link: Link, p: int, adjustment: Adjustment) -> Errors:
    q = saved.width("outward")
    size = link.coefficients.size + q * len(link.basis.metric)
    count = 0 if link.levels is None else len(link.levels)
    count = adjustment.groups if isinstance(link.outcome, Baseline) else count
    unknown = saved.array("unknown", size, size) if saved.has("unknown") else None
    return Errors(
        Variance(saved.array("covariance", size, size), unknown),
        float(saved.positive("df")),
        saved.array("outward", p, q),
        saved.array("level_means", count, size),
        saved.array("level_variances", count),
    )


def _write_scatter(scatter: Scatter) -> dict[str, Any]:
    spread = {"spread": _write_link(scatter.spread)}
    return spread | _each(power=scatter.power, means=scatter.means, quantiles=scatter.quantiles)


def _read_scatter(saved: Fields, d: int, adjustment: Adjustment) -> Scatter:
    spread = _read_link(saved.child("spread"), Response("spread"), d, adjustment)
    m = max(saved.length("means"), 1)
    return Scatter(
        spread,
        float(saved.array("power")),
        saved.array("means", m),
        saved.array("quantiles", m, len(QUANTILES)),
    )
