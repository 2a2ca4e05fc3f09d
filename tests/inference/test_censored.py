"""The condition-free tests when the response is censored, and censoring depends on x."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg

from sdrformula import SDR, Surv, subspace_distance
from sdrformula.inference.sufficiency import parts as dealing
from sdrformula.inference.sufficiency.blocks import dimension_blocks
from sdrformula.inference.sufficiency.model import NullModel
from tests.samples import censored


def test_the_tests_see_the_hazard_and_not_the_censoring():
    y, x = censored(800, shape=lambda x: np.exp(0.7 * x[:, 2]))
    res = SDR(y, x, "directional", numdir=3).fit()
    assert (res.dimension_test()["pvalue"] < 0.01).tolist() == [True, True, False]
    table = res.drop1()["pvalue"]
    assert sorted(table.index[table < 0.01]) == ["x1", "x3"]
    assert SDR(np.c_[y.status, y.time], x).fit().coordinate_test("~ . - x2").pvalue < 1e-6


def test_pvalues_are_uniform_when_only_the_censoring_depends_on_a_predictor():
    fits = (SDR(*censored(200, seed=seed), numdir=2).fit() for seed in range(20))
    pvalues = np.array(
        [(r.dimension_test()["pvalue"][1], r.coordinate_test("~ . - x2").pvalue) for r in fits]
    )
    assert (np.sum(pvalues < 0.05, axis=0) <= 3).all()
    assert_allclose(pvalues.mean(axis=0), 0.5, atol=0.2)


def test_times_in_whole_years_keep_the_level_and_the_power():
    def pvalue(seed, bend):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(400, 6))
        time = rng.exponential(size=400) * np.exp(-x[:, 0] - bend * x[:, 1] ** 2)
        y = Surv(np.ceil(3 * time.clip(max=1)), time < 1)
        return SDR(y, x, "directional").fit()._tests.pvalue(1)

    assert_allclose(np.mean([pvalue(seed, 0) for seed in range(12)]), 0.5, atol=0.2)
    assert np.median([pvalue(seed, 0.4) for seed in range(5)]) < 0.01


def test_exposures_do_not_shape_the_functions_that_residuals_are_set_against():
    """Events have short exposures. Weighted by those, their w would stand out in its squares."""
    pvalues = []
    for seed in range(40):
        y, x = censored(200, 7, seed, lambda x: 2 * x[:, 0] + x[:, 2] * x[:, 0])
        parts = SDR(y, x).fit()._tests.parts
        model = NullModel(parts.first, np.linalg.qr(parts.to_z(np.eye(7)[:, [0, 2]])).Q)
        pvalues.append(list(dimension_blocks(model, 2, True))[1][1].pvalue())
    assert np.mean(pvalues) > 0.42


def test_in_one_slice_and_with_no_knots_the_model_is_coxs(monkeypatch):
    monkeypatch.setattr("sdrformula.inference.sufficiency.model.SETTLED", 1e-7)
    y, x = censored(40, seed=1)
    parts = SDR(y, x).fit()._tests.parts
    assert len(parts.first.groups) == 1
    model = NullModel(parts.first, np.eye(4)[:, :1], [np.empty(0, int)]).refined(30)
    cox = PHReg(y.time, x, y.status).fit()
    assert subspace_distance(parts.scale.whiten @ model.basis, cox.params) < 0.05
    # Each step of the baseline takes 1 from the log of the partial likelihood.
    assert model.deviance == pytest.approx(-2 * (cox.llf - y.status.sum()), abs=0.5)


def test_large_data_with_rare_events_keep_every_event(monkeypatch):
    monkeypatch.setattr(dealing, "PART_ROWS", 4000)
    y, x = censored(12_000)
    end = np.quantile(y.time[y.status == 1], 0.03)
    y = Surv(y.time.clip(max=end), y.status * (y.time < end))
    res = SDR(y, x, numdir=2).fit()
    parts = res._tests.parts
    assert len(parts.positions) > 1
    assert y.status[np.concatenate(parts.positions)].sum() == y.status.sum() > parts.n / 12
    assert (res.dimension_test()["pvalue"] < 0.01).tolist() == [True, False]
    assert res.coordinate_test("~ . - x2").pvalue > 0.01


def test_it_is_the_events_that_must_be_enough():
    _, x = censored(300, 10)
    tests = SDR(Surv(np.arange(300), np.arange(300) % 30 == 0), x).fit()._tests
    assert tests.obstacle(1) == "there are too few events, 10, for 10 predictors"
