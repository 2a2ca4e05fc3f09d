"""The test's spline, against SciPy's splines and against REML written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

from sdrformula.inference.sufficiency import polyharmonic
from sdrformula.inference.sufficiency.polyharmonic import Spline, spread_knots

RNG = np.random.default_rng(0)


def test_in_one_variable_it_spans_the_natural_cubic_splines():
    u = np.sort(RNG.normal(size=200))[:, None]
    knots = np.linspace(0, 199, 8).astype(int)
    natural = CubicSpline(u[knots, 0], RNG.normal(size=8), bc_type="natural")(u)
    spline = Spline(u, knots, np.ones((200, 1)))
    assert spline.columns.shape[1] == 8
    assert_allclose(spline.residuals(natural), 0, atol=1e-7)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_fit_its_deviance_and_its_gradient_are_those_of_the_mixed_model(d):
    n, u, root = 120, RNG.normal(size=(120, d)), RNG.uniform(0.5, 1.5, (120, 1))
    y = root * (np.sin(2 * u[:, :1]) + 0.3 * RNG.normal(size=(n, 1)))
    knots = spread_knots(u, 15)
    free = np.linalg.svd(np.column_stack([np.ones(15), u[knots]])).U[:, d + 1 :]

    def design(at):
        cubes = np.linalg.norm(at[:, None] - u[knots], axis=2) ** 3
        return np.column_stack([np.ones(n), at, cubes @ free])

    x, roughness = root * design(u), free.T @ design(u)[knots, d + 1 :]
    fits = []
    for penalty in n * polyharmonic.PENALTIES:
        precision = x.T @ x
        precision[d + 1 :, d + 1 :] += penalty * roughness
        beta = np.linalg.solve(precision, x.T @ y)
        logs = [
            np.linalg.slogdet(m)[1]
            for m in (precision, penalty * roughness, precision[: d + 1, : d + 1])
        ]
        fits.append(
            (
                (n - d - 1) * np.log((y.T @ (y - x @ beta)).item()) + logs[0] - logs[1] - logs[2],
                beta,
            )
        )
    deviance, beta = min(fits, key=lambda fit: fit[0])

    spline = Spline(u, knots, root)
    smooth = spline.smooth(y)
    assert smooth.deviance.item() == pytest.approx(deviance, rel=1e-6)
    assert_allclose(spline.fitted(smooth.coefficients), x @ beta, atol=1e-6)
    steps = [(design(u + h) - design(u - h)) @ beta[:, 0] / 2e-5 for h in 1e-5 * np.eye(d)]
    assert_allclose(spline.gradients(smooth.coefficients)[0], root.T * steps, atol=1e-5)


def test_knots_reach_an_outlier_and_never_repeat_a_value():
    u = np.append(RNG.integers(0, 3, 100), 50.0)[:, None]
    assert sorted(u[spread_knots(u, 10), 0]) == [0, 1, 2, 50]
