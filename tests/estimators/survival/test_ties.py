"""Tied times mean what they mean in R's survival, and the curves are adjusted as the fit was."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from sdrformula import SDR, Surv
from sdrformula.engine.risksets import efron_steps, time_ranks
from sdrformula.engine.source import Batch, Response, Schema
from sdrformula.report.survival import kaplan_meier
from tests.rtools import run_r

UNITS = {"days": 365, "quarters": 4, "years": 1}


def study(n, per_year, effect=1.0, seed=0):
    """A hazard of exp(effect × a)/2.5 a year, followed for 5 years; times are rounded up."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    death = rng.exponential(2.5 * np.exp(-effect * a))
    time = np.ceil(np.minimum(death, 5) * per_year) / per_year
    age = rng.uniform(40, 80, n).round(1)
    return pd.DataFrame({"t": (age + time) - age, "s": 1 * (death < 5), "a": a, "b": b})


def test_ties_and_efrons_rule_are_those_of_coxph(tmp_path):
    weights = np.random.default_rng(0).uniform(0.5, 2, 600)
    sets = [study(600, k).assign(unit=k, w=weights) for k in UNITS.values()]
    pd.concat(sets).to_csv(tmp_path / "d.csv", float_format="%.17g")
    script = """library(survival); all <- read.csv(commandArgs(TRUE))
    for (unit in unique(all$unit)) {
      d <- all[all$unit == unit, ]
      cat(as.integer(factor(aeqSurv(Surv(d$t, d$s))[, 1])) - 1, "")
      cat(format(residuals(coxph(Surv(t, s) ~ offset(a), d, weights = w)), digits = 15), "")
      cat(rep(coxph(Surv(t, s) ~ b, d)$score, nrow(d)), "")
    }"""
    theirs = np.array(run_r(script, tmp_path / "d.csv").split(), float).reshape(3, 3, 600)
    for d, (ranks, residuals, score) in zip(sets, theirs, strict=True):
        rank, event, risk = time_ranks(d.t.to_numpy()), d.s.to_numpy() == 1, np.exp(d.a.to_numpy())
        assert_array_equal(rank, ranks)
        whole, partial = efron_steps(rank, event, weights, risk)
        exposure = whole.cumsum()[rank] - event * (whole - partial)[rank]
        assert_allclose(event - risk * exposure, residuals, atol=1e-9)
        # With a single slice of time, SIR's classical test is Cox's score test.
        fit = SDR(Surv(d.t, d.s), d[["b"]]).fit().raw
        whole = fit.estimate.moments.merged()
        shift, covariance = whole.shift()[0], whole.at_risk()[1][0]
        ours = whole.events[0] * shift @ np.linalg.solve(covariance, shift)
        assert ours == pytest.approx(score[0], rel=0.02)


def test_times_in_tiny_units_or_beside_a_vast_one_are_not_all_tied():
    assert_array_equal(time_ranks(np.array([0, 0.1 + 0.2 - 0.3, 1, 2, 1e12])), [0, 0, 1, 2, 3])
    assert_array_equal(time_ranks(np.array([3e-9, 1e-9, 2e-9, 1e-9 + 1e-20])), [2, 0, 1, 0])


@pytest.mark.parametrize("others", [0, 7, 999, 5000, 10**9])
def test_efrons_sum_in_closed_form(others):
    counts, k = np.array([40.0, others or 1e-300]), np.arange(40)
    whole, partial = efron_steps(np.zeros(2, int), np.array([True, False]), counts, counts=counts)
    assert_allclose(whole, np.sum(1 / (others + 40 - k)), rtol=1e-11)
    assert_allclose(partial, np.sum((1 - k / 40) / (others + 40 - k)), rtol=1e-7)


@pytest.mark.parametrize("method", ["sir", "save", "directional"])
def test_a_time_computed_by_subtraction_gives_the_fit_of_the_exact_one(method):
    d = study(400, 10)
    assert d.t.nunique() > d.t.round(1).nunique()
    fits = (SDR(Surv(t, d.s), d[["a", "b"]], method).fit() for t in (d.t, d.t.round(1)))
    assert_allclose(*(res.kernel for res in fits), atol=1e-12)


def test_the_classical_test_keeps_its_size_with_times_in_years():
    samples = (study(300, 1, effect=0, seed=seed) for seed in range(100))
    fits = (SDR(Surv(d.t, d.s), d[["a", "b"]]).fit().raw for d in samples)
    tests = [fit.method.dimension_tests(fit, 1)[0] for fit in fits]
    assert np.mean([test.statistic / test.df for test in tests]) == pytest.approx(1, abs=0.12)


def heights(figure, time):
    lines = figure.axes[0].lines
    return [line.get_ydata()[line.get_xdata().searchsorted(time, "right") - 1] for line in lines]


def confounded(n=6000):
    """The hazard depends on age alone, and x follows age."""
    rng = np.random.default_rng(0)
    age = rng.normal(size=n)
    death = rng.exponential(np.exp(-age))
    return Surv(np.minimum(death, 3), death < 3), age, age + rng.normal(size=n)


def test_pooled_curves_are_adjusted_for_the_groups():
    y, age, x = confounded()
    bands = pd.qcut(age, 20, labels=False)
    plain, adjusted = (SDR(y, x, group=group).fit().plot(d=1) for group in (None, bands))
    assert np.ptp(heights(plain, 1)) > 0.35
    assert_allclose(heights(adjusted, 1), np.mean(y.time > 1), atol=0.03)


def test_curves_are_adjusted_for_covariates():
    y, age, x = confounded()
    rows = Batch(x[:, None], y.time[:, None], event=y.status == 1, offset=age + 3)
    schema = Schema(("x",), (Response("time", censored=True),))
    figure = kaplan_meier(rows, schema, Figure().subplots())
    assert_allclose(heights(figure, 1), np.mean(y.time > 1), atol=0.03)
