"""Standard errors without resampling, against least squares, repeated samples and the bootstrap."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from sdrformula import SDR, UnsupportedError, sdr
from tests.samples import frame


@pytest.mark.parametrize("cluster", [None, np.arange(60).repeat(10)])
def test_under_a_linear_link_they_are_the_jackknifes_for_least_squares(cluster):
    rng = np.random.default_rng(0)
    x, e = rng.normal(size=(600, 4)), rng.normal(size=600)
    if cluster is not None:
        x, e = x + rng.normal(size=(60, 4))[cluster], e + rng.normal(size=60)[cluster]
    y = 2 * x[:, 0] + e
    design, unit = sm.add_constant(x), np.arange(600) if cluster is None else cluster
    slopes = np.linalg.lstsq(design, y)[0]
    left_out = [np.linalg.lstsq(design[unit != k], y[unit != k])[0] for k in np.unique(unit)]
    jackknife = np.linalg.norm(left_out - slopes, axis=0)
    ours = SDR(y, x, "mave", cluster=cluster).fit().bse["Dir1"]
    assert_allclose(ours[1:], jackknife[2:] / slopes[1], rtol=0.05)


def test_a_faint_signal_widens_them_by_its_squared_angular_error():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(500, 10))
    y = 0.35 * x[:, 0] + rng.normal(size=500)
    design = np.column_stack([np.ones(500), x])
    slopes, (rss,) = np.linalg.lstsq(design, y)[:2]
    doubt = 9 * rss / 489 / 500 / (slopes[1:] @ slopes[1:])
    assert 0.1 < doubt < 0.25
    total = np.linalg.norm(SDR(y, x, "mave").fit().bse)
    assert total == pytest.approx(np.sqrt(doubt) / (1 - doubt), rel=0.06)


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


def test_a_few_rare_events_give_none():
    data = frame(500, 8, link=lambda x: x[:, 0]).assign(y=lambda d: d.y > 2)
    assert sdr("y ~ .", data, "auto").tidy(1)["std_error"].isna().all()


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
