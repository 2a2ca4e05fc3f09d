"""Rough bases for the likelihood to start from. No one of them finds every kind of structure."""

from dataclasses import replace

import numpy as np

from sdrformula.engine.source import Batch, MemorySource, Response, Schema
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import DataError
from sdrformula.estimators.forward.base import less_covariates, response_residuals
from sdrformula.estimators.forward.features import central_features, is_classes
from sdrformula.estimators.forward.local import descend
from sdrformula.estimators.inverse_cumulants.directional import Directional
from sdrformula.index.columns import within_groups
from sdrformula.index.gradients import gradient_axes
from sdrformula.index.laws.transforms import standardised
from sdrformula.index.regression import Noise, Regression
from sdrformula.index.rows import Rows, evidence_weights

ROWS_PER_COMPONENT = 4
LOCAL_COLUMNS = 15


def components(n: int, p: int) -> int:
    """How many principal components the starts that have no penalty can bear."""
    return min(p, max(n // ROWS_PER_COMPONENT, 1))


def rough_bases(rows: Rows, variances: Vector, response: Response) -> list[list[Matrix]]:
    """Bases for d = 1, 2, … from each of several quick estimators; first from ridge regression."""
    (n, p), linear = rows.z.shape, response_residuals(rows, response)
    classes = not response.censored and is_classes(response, rows.y[:, 0])
    if not (classes or response.censored):
        linear = np.arcsinh(standardised(rows.y[:, 0], rows.w)[0] / 3)[:, None]
        linear = less_covariates(linear, rows)
    ridge = _ridge(replace(rows, z=less_covariates(rows.z, rows), y=linear), variances)

    leading = within_groups(rows.with_z(rows.z[:, : components(n, p)]))
    leading, starts = replace(leading, w=evidence_weights(rows.w, np.ones(n))), []
    if rows.adjusted and linear.shape[1] == 1:  # the covariates' effects would hide the index's
        leading, response, classes = replace(leading, y=linear), Response("residual"), False
    if not response.censored:
        features = central_features([response], leading.y, leading.w)
        starts.append(_gradient(leading, features))
    if not (classes or response.censored):
        starts.append(_gradient(leading, linear))
    starts.append(_directional(leading, response))
    return [ridge, *([np.eye(p, len(basis)) @ basis for basis in start] for start in starts)]


def _gradient(rows: Rows, targets: Matrix) -> list[Matrix]:
    """OPG, whose local fits cost p² a row. Of many columns, it sees a kernel regression's best."""
    axes = np.eye(rows.z.shape[1])
    if len(axes) > LOCAL_COLUMNS:
        axes = gradient_axes(rows.z, targets, rows.w, rows.group)[:, :LOCAL_COLUMNS]
    return [axes @ basis for basis in descend(replace(rows, z=rows.z @ axes, y=targets))]


def _ridge(rows: Rows, variances: Vector) -> list[Matrix]:
    """The span of the ridge regressions of the columns of y on the standardised predictors."""
    spread, w = np.sqrt(variances), rows.w
    values = np.vstack([np.ones(len(w)), (rows.z * spread).T])
    regression = Regression(values, w[:, None, None], np.array([[1e-12]]), 1, None)
    fits = [regression.solve((w * y)[:, None], Noise(w @ y**2, w.sum())) for y in rows.y.T]
    slopes = spread[:, None] * np.hstack([fit.coefficients[1:] for fit in fits])
    axes = np.linalg.svd(slopes, full_matrices=False).U[:, : max(len(fits) - 1, 1)]
    return [axes[:, : d + 1] for d in range(axes.shape[1])]


def _directional(rows: Rows, response: Response) -> list[Matrix]:
    p, event = rows.z.shape[1], rows.y[:, 1] > 0 if response.censored else None
    weights = None if np.ptp(rows.w) == 0 else rows.w / rows.w.mean()
    schema = Schema(tuple(map(str, range(p))), (response,), weighted=weights is not None)
    source = MemorySource(Batch(rows.z, rows.y[:, :1], weights, event=event), schema)
    method = Directional().under_censoring() if response.censored else Directional()
    try:
        estimate = method.fit(source, p)
    except DataError:  # too few rows, or too many ties, to slice
        return []
    axes = np.linalg.qr(estimate.basis(estimate.scale.p)).Q
    return [axes[:, : d + 1] for d in range(axes.shape[1])]
