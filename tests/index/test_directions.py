"""Standard errors without resampling, against least squares, the GLM and repeated samples."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from sdrformula import SDR, UnsupportedError, sdr
from tests.samples import frame


@pytest.mark.parametrize("cluster", [None, np.arange(60).repeat(10)])
def test_under_a_linear_link_they_are_bell_and_mccaffreys_for_least_squares(cluster):
    rng = np.random.default_rng(0)
    x, e = rng.normal(size=(600, 4)), rng.normal(size=600)
    if cluster is not None:
        x, e = x + rng.normal(size=(60, 4))[cluster], e + rng.normal(size=60)[cluster]
    y = 2 * x[:, 0] + e
    design, unit = sm.add_constant(x), np.arange(600) if cluster is None else cluster
    slopes = np.linalg.lstsq(design, y)[0]
    bread, residuals, influence = np.linalg.pinv(design), y - design @ slopes, []
    for own in unit == np.unique(unit)[:, None]:
        values, axes = np.linalg.eigh(np.eye(own.sum()) - design[own] @ bread[:, own])
        influence.append(bread[:, own] @ (axes / np.sqrt(values)) @ axes.T @ residuals[own])
    expected = np.linalg.norm(influence, axis=0)
    ours = SDR(y, x, "mave", cluster=cluster).fit().bse["Dir1"]
    assert_allclose(ours[1:], expected[2:] / slopes[1], rtol=0.05)


def test_a_faint_signal_has_its_angular_error_and_intervals_that_lean_outwards():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(500, 10))
    y = 0.35 * x[:, 0] + rng.normal(size=500)
    design = np.column_stack([np.ones(500), x])
    slopes, (rss,) = np.linalg.lstsq(design, y)[:2]
    doubt = 9 * rss / 489 / 500 / (slopes[1:] @ slopes[1:])
    assert 0.1 < doubt < 0.25
    table = SDR(y, x, "mave").fit().tidy(1)
    assert np.linalg.norm(table.std_error) == pytest.approx(np.sqrt(doubt), rel=0.06)
    middle = (table.conf_low + table.conf_high) / 2
    assert_allclose(2 * middle / table.estimate - 1, 1 / np.sqrt(1 - doubt), rtol=0.02)


def test_intervals_cover_on_skewed_predictors():
    rng, covered = np.random.default_rng(0), []
    truth = np.array([1, -1, 0.5, 0, 0]) / 1.5
    for _ in range(80):
        x = rng.gamma(2, size=(200, 5))
        x[:, 3] += x[:, 0] ** 2 / 4
        res = SDR(np.tanh(x @ truth) + 0.3 * rng.normal(size=200), x, "mave").fit()
        ends = res.conf_int().loc["Dir1"]
        signed = truth * np.sign(res.basis(1).iloc[0, 0])
        covered += list((ends.lower <= signed) & (signed <= ends.upper))
    assert 0.93 <= np.mean(covered) <= 0.975


def test_they_are_free_of_units_and_hold_the_estimate():
    data = frame(300)
    plain = sdr("y ~ .", data, "opg").tidy(2)
    scaled = sdr("y ~ .", data.assign(x3=data.x3 * 1e6, y=data.y / 100), "opg").tidy(2)
    assert_allclose(scaled["std_error"], plain["std_error"], rtol=1e-3)
    assert ((plain.conf_low <= plain.estimate) & (plain.estimate <= plain.conf_high)).all()


def test_a_direction_made_of_noise_has_none():
    res = sdr("y ~ .", frame(300, 6, link=lambda x: x[:, 0]), "mave")
    assert res.tidy(2).groupby("direction")["std_error"].count().tolist() == [6, 0]
    noise = sdr("y ~ .", frame(300, link=lambda x: 0), "auto")
    assert noise.bse.isna().all(axis=None)
    assert "No standard errors" in str(noise.summary())


def test_a_few_rare_events_give_those_of_logistic_regression():
    data = frame(500, 8, link=lambda x: x[:, 0]).assign(y=lambda d: d.y > 2)
    glm = sm.Logit(data.y, sm.add_constant(data.drop(columns="y"))).fit(disp=0)
    slopes, covariance = glm.params.to_numpy()[1:], glm.cov_params().to_numpy()[1:, 1:]
    across = (np.eye(8) - np.outer(slopes, slopes) / (slopes @ slopes)) / np.linalg.norm(slopes)
    ratio = sdr("y ~ .", data, "auto").bse["Dir1"] / np.sqrt(np.diag(across @ covariance @ across))
    assert data.y.sum() == 12
    assert ratio.between(0.8, 1.25).all(), ratio


def test_they_are_in_the_summary_and_a_moment_method_points_to_the_bootstrap():
    assert "std err" in str(sdr("y ~ .", frame(), "auto").summary())
    with pytest.raises(UnsupportedError, match="bootstrap"):
        sdr("y ~ .", frame()).conf_int()


@pytest.mark.parametrize(("columns", "levels"), [(2, 2), (2, 3), (5, 2)])
def test_on_factors_alone_they_are_those_of_least_squares(columns, levels):
    rng = np.random.default_rng(0)
    x = rng.integers(levels, size=(400, columns)).astype(float)
    y = 2 * x[:, 0] + rng.normal(size=400)
    ols = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC3")
    assert_allclose(SDR(y, x, "mave").fit().bse["Dir1"][1:], ols.bse[2:] / ols.params[1], rtol=0.1)


def test_a_direction_that_the_model_ignores_is_not_known_exactly():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 5))
    res = SDR(x[:, 0] + x[:, 1] + 0.5 * rng.normal(size=300), x, "mave").fit()
    assert res.tidy(2)["std_error"][5:].isna().all()
