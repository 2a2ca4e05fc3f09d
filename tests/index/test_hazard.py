"""The hazard model: `auto`, predictions and concordance, against known truths and R's survival."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize_scalar
from statsmodels.duration.hazard_regression import PHReg

from sdrformula import (
    SDR,
    SDRError,
    Surv,
    UnsupportedError,
    compare,
    slice_response,
    subspace_distance,
)
from sdrformula.engine.source import Batch, Response, Schema
from sdrformula.estimators.forward import auto
from sdrformula.index.families import Hazard
from sdrformula.index.families.hazard import MOST_TIMES
from sdrformula.inference.concordance import concordance
from sdrformula.inference.references import cox_slopes
from sdrformula.sklearn import SDRTransformer
from tests.index.rows import rows_of
from tests.rtools import run_r
from tests.samples import censored

AXES = np.eye(4)
SLOPES = np.array([[0.5], [-0.2], [0], [0.1]])
CROSSING = {"shape": lambda x: np.exp(0.7 * x[:, 2])}


def in_r(script, path, y, **columns):
    pd.DataFrame({"t": y.time, "s": y.status, **columns}).to_csv(path / "d.csv")
    script = (
        f"library(survival); d <- read.csv(commandArgs(TRUE)); cat(format({script}, digits = 15))"
    )
    return np.array(run_r(script, path / "d.csv").split(), float)


@pytest.mark.parametrize(
    ("model", "axes", "words"),
    [
        ({"log_hazard": lambda x: 0}, [], "no direction stands out"),
        ({}, [0], "are proportional"),
        ({"log_hazard": lambda x: x[:, 0] ** 2}, [0], "are proportional"),
        (CROSSING, [0, 2], "change with time"),
    ],
)
def test_auto_finds_the_directions_of_the_hazard_and_not_of_the_censoring(model, axes, words):
    res = SDR(*censored(600, **model), "auto").fit()
    assert res.dimension == len(axes)
    assert not axes or subspace_distance(res.basis(len(axes)), AXES[:, axes]) < 0.3
    assert words in " ".join(str(res.summary()).split())


def test_auto_is_close_to_cox_when_hazards_are_proportional():
    y, x = censored(400)
    cox = PHReg(y.time, x, y.status).fit().params
    assert subspace_distance(SDR(y, x, "auto").fit().basis(1), cox) < 0.03
    rows = Batch(x, y.time[:, None], np.ones(400), event=y.status == 1)
    schema = Schema(tuple("abcd"), (Response("t", censored=True),))
    assert_allclose(cox_slopes(rows, schema)[:, 0], cox, atol=0.03)


def test_rows_beyond_the_search_count_in_full(monkeypatch):
    y, x = censored(3000, ties=True)
    whole = SDR(y, x, "auto", numdir=1).fit().basis(1)
    monkeypatch.setattr(auto, "SEARCH_ROWS", 200)
    res = SDR(y, x, "auto", numdir=1).fit()
    assert len(res.raw.estimate.folds) > 5
    assert subspace_distance(res.basis(1), whole) < 0.03


def timed_rows(y, x, w=None, **others):
    columns = Hazard.columns(np.column_stack([y.time, y.status]), np.ones(len(x)))
    return rows_of(x, columns, w, **others)


def test_the_likelihood_is_the_stated_one_at_its_best_baseline():
    (y, x), group = censored(120, ties=True), np.arange(120) % 2
    w, risk = np.random.default_rng(1).uniform(0.5, 2, 120), np.exp(x @ SLOPES)[:, 0]

    def loss(log_step, failed, survived):
        h, kappa = np.exp(log_step) * risk, 1 - 1 / failed.sum()
        events = kappa * np.log(1 - np.exp(-h)) + (1 - kappa) * (np.log(h) - h)
        return w @ (survived * h - failed * events)

    expected = 0
    for g, time in set(zip(group[y.status == 1], y.time[y.status == 1], strict=True)):
        failed = (group == g) & (y.time == time) & (y.status == 1)
        survived = (group == g) & (y.time >= time) & ~failed
        expected -= minimize_scalar(loss, (-3, -2), args=(failed, survived)).fun
    found = Hazard().scoring(timed_rows(y, x, w, group=group), x @ SLOPES)
    assert found.likelihood == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("terms", [1, 3])
@pytest.mark.parametrize("ties", [False, True])
def test_the_score_is_the_likelihoods_gradient(terms, ties):
    (y, x), rng = censored(60, ties=ties), np.random.default_rng(1)
    rows = timed_rows(y, x, rng.uniform(0.5, 2, 60), group=np.arange(60) % 2, offset=x[:, 3])
    family, slopes = Hazard(terms), rng.normal(size=4 * terms) / 4
    numeric = approx_fprime(slopes, lambda b: family.scoring(rows, x @ b.reshape(4, -1))[0], 1e-7)
    score = family.scoring(rows, x @ slopes.reshape(4, -1)).score
    assert_allclose((x.T @ score).ravel(), numeric, atol=1e-4)


def test_with_no_ties_the_likelihood_score_and_information_are_coxs():
    (y, x), group = censored(120), np.arange(120) % 2
    cox = PHReg(y.time, x, y.status, strata=group, offset=x[:, 3] / 2)
    sets = Hazard().at(timed_rows(y, x, group=group, offset=x[:, 3] / 2), x @ SLOPES)
    (likelihood, score, weights), overlap = sets.scoring(), sets.overlap(x[:, None])
    assert_allclose(likelihood + y.status.sum(), cox.loglike(SLOPES[:, 0]))
    assert_allclose(score[:, 0] @ x, cox.score(SLOPES[:, 0]))
    assert_allclose(x.T * weights[:, 0, 0] @ x - overlap.T @ overlap, -cox.hessian(SLOPES[:, 0]))


def test_the_robust_variance_is_that_of_coxph(tmp_path):
    (y, x), rng = censored(150, p=2), np.random.default_rng(1)
    w, g = rng.uniform(0.5, 2, 150), rng.integers(2, size=150)
    script = """with(coxph(Surv(t, s) ~ a + b + strata(g), d, weights = w, robust = TRUE),
    c(coefficients, var))"""
    slopes, expected = np.split(in_r(script, tmp_path, y, a=x[:, 0], b=x[:, 1], w=w, g=g), [2])
    sets = Hazard().at(timed_rows(y, x, w, group=g), x @ slopes[:, None])
    (_, score, weights), overlap = sets.scoring(), sets.overlap(x[:, None])
    information = x.T * weights[:, 0, 0] @ x - overlap.T @ overlap
    influence = np.linalg.solve(information, (score * x - sets.baseline_scores(x[:, None])).T)
    assert_allclose((influence @ influence.T).ravel(), expected, rtol=1e-7)


def test_coarse_times_cost_no_more_than_under_efrons_rule(tmp_path):
    """Five years of follow-up. The yardstick is Cox's fit to the exact times."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    exact = rng.exponential(size=3000) * np.exp(-x[:, 0])
    y, steps = Surv(exact.clip(max=5), exact < 5), {"days": 365, "quarters": 4, "years": 1}
    times = {unit: np.ceil(y.time * count) for unit, count in steps.items()}
    script = """c(sqrt(coxph(Surv(t, s) ~ a + b, d)$var[1]),
    sapply(d[c("t", "days", "quarters", "years")],
    function(time) coef(coxph(Surv(time, d$s) ~ d$a + d$b))[1]))"""
    error, cox, *efron = in_r(script, tmp_path, y, a=x[:, 0], b=x[:, 1], **times)
    risks = [
        SDR(Surv(own, y.status), x, "auto", numdir=1).fit().predict() for own in times.values()
    ]
    ours = np.linalg.lstsq(np.c_[x, np.ones(3000)], np.transpose(risks))[0][0]
    # The prior shrinks a slope, by up to a tenth of its standard error.
    assert (np.abs(ours - cox) < np.abs(efron - cox) + error / 10).all()
    assert abs(ours[-1] - cox) < abs(efron[-1] - cox) / 3


@pytest.mark.parametrize("ties", [False, True])
def test_with_no_direction_the_curve_is_kaplan_and_meiers(ties):
    y, x = censored(200, ties=ties)
    times = np.unique(y.time)
    factors = [1 - y.status[y.time == t].sum() / np.sum(y.time >= t) for t in times]
    ours = SDR(y, x).fit().predict(x[:1], d=0, times=times)
    assert_allclose(ours.iloc[0], np.cumprod(factors), atol=1e-9)


def test_concordance_is_that_of_r(tmp_path):
    (y, x), rng = censored(200, ties=True), np.random.default_rng(1)
    risk, w, g = x[:, 0].round(1), rng.uniform(0.5, 2, 200), rng.integers(3, size=200)
    script = """c(concordance(Surv(t, s) ~ r, d, reverse = TRUE)$concordance,
    concordance(Surv(t, s) ~ r + strata(g), d, weights = w, reverse = TRUE)$concordance)"""
    rows = Batch(x, y.time[:, None], event=y.status == 1)
    ours = [concordance(own, risk) for own in (rows, rows.replace(weights=w, group=g))]
    assert_allclose(ours, in_r(script, tmp_path, y, r=risk, w=w, g=g), rtol=1e-12)


def test_with_no_direction_the_curves_are_those_of_survfit(tmp_path):
    y, x = censored(200, ties=True)
    w, g = np.random.default_rng(1).uniform(0.5, 2, 200), np.arange(200) % 2
    script = """summary(survfit(Surv(t, s) ~ g, d, weights = w), times = c(0, 1, 2.5, 8, 99),
    extend = TRUE)$surv"""
    ours = SDR(y, x, group=g, weights=w).fit().predict(d=0, times=[0, 1, 2.5, 8, 99])
    assert_allclose(
        ours.iloc[:2].to_numpy().ravel(), in_r(script, tmp_path, y, w=w, g=g), atol=1e-9
    )


def test_the_plot_has_the_curves_of_survfit_with_censored_rows_marked(tmp_path):
    y, x = censored(150, ties=True)
    res = SDR(y, x).fit()
    ax = res.plot(ax=Figure().subplots()).axes[0]
    high = res.transform(d=1)["Dir1"].rank().to_numpy() > 100
    script = "summary(survfit(Surv(t, s) ~ 1, d))$surv"
    assert_allclose(ax.lines[2].get_ydata()[1:-1], in_r(script, tmp_path, y[high]), atol=1e-12)
    marked = np.concatenate([marks.get_offsets()[:, 0] for marks in ax.collections])
    assert_array_equal(np.sort(marked), np.sort(y.time[y.status == 0]))


@pytest.mark.parametrize("model", [{}, CROSSING])
def test_survival_curves_are_near_the_truth_and_never_rise(model):
    y, x = censored(1500, **model)
    res, times = SDR(y, x, "auto").fit(), np.array([0, 0.1, 0.4, 1, 2])
    curves, shape = res.predict(times=times), model.get("shape", lambda x: np.ones(1500))(x)
    truth = np.exp(-((np.exp(x[:, :1]) * times) ** (1 / shape[:, None])))
    assert np.abs(curves - truth).to_numpy().mean() < 0.03
    assert (curves.diff(axis=1).iloc[:, 1:] <= 0).all(axis=None)
    rows = Batch(x, y.time[:, None], event=y.status == 1)
    cox = x @ PHReg(y.time, x, y.status).fit().params
    assert concordance(rows, res.predict().to_numpy()) > concordance(rows, cox) - 0.005
    assert model or np.polyfit(x[:, 0], res.predict(), 1)[0] == pytest.approx(1, abs=0.1)


def test_a_long_curve_keeps_few_steps_and_stays_close():
    y, x = censored(4000)
    times = np.sort(y.time)
    curve = SDR(y, x).fit().predict(x[:1], d=0, times=times).iloc[0]
    assert curve.nunique() <= MOST_TIMES + 1 < y.status.sum() / 4
    exact = np.cumprod(1 - y.status[y.time.argsort()] / np.arange(4000, 0, -1))
    assert_allclose(curve, exact, atol=2 / MOST_TIMES)


def test_compare_and_cross_validation_use_concordance():
    y, x = censored(400, log_hazard=lambda x: x[:, 0] ** 2)
    df = pd.DataFrame(x, columns=list("abcd")).assign(t=y.time, s=y.status)
    scores = compare("Surv(t, s) ~ .", df, ["directional"])["cv_concordance"]
    best = concordance(Batch(x, y.time[:, None], event=y.status == 1), x[:, 0] ** 2)
    assert scores["directional"] == pytest.approx(best, abs=0.02)
    assert scores["cox"] == pytest.approx(0.5, abs=0.05)
    assert SDR(y, x, "directional", numdir=2).fit().select_dimension("cv").d == 1


def test_the_concordance_of_an_adjusted_fit_includes_its_covariates():
    y, x = censored(300, log_hazard=lambda x: x[:, 0] / 2 + x[:, 3])
    df = pd.DataFrame(x, columns=list("abcd")).assign(t=y.time, s=y.status)
    scores = compare("Surv(t, s) ~ a + b", df, ["auto"], covariates="~ d", numdir=1, folds=3)
    best = concordance(Batch(x, y.time[:, None], event=y.status == 1), x[:, 0] / 2 + x[:, 3])
    assert_allclose(scores["cv_concordance"], best, atol=0.02)


def test_resampling_and_the_transformer_keep_the_status():
    y, x = censored(400)
    res = SDR(y, x).fit()
    low, high = res.bootstrap(1, nboot=50, rng=0).tidy().loc[1, ["conf_low", "conf_high"]]
    assert -0.4 < low < 0 < high < 0.4  # x2 drives only the censoring
    assert res.select_dimension("ladle", nboot=30, rng=0).d == 1
    assert_allclose(SDRTransformer().fit(x, y).components_.T, res.basis(1))
    assert_allclose(SDR(res.model.endog, x).fit().params, res.params)
    assert f"{y.status.sum():.0f} events" in (text := str(res.summary()))
    assert "OLS" not in text


@pytest.mark.parametrize(
    "ask",
    [
        lambda res: res.permutation_test(),
        lambda res: res.select_dimension("bic"),
        lambda res: res.r2_ols,
        lambda res: res.to_r(),
        lambda res: res.predict(d=0, proba=True),
        lambda res: slice_response(res.model.endog),
        lambda res: SDR(res.model.endog.time, res.model.exog).fit().predict(d=0, times=1),
    ],
)
def test_what_censoring_makes_invalid_is_refused(ask):
    with pytest.raises(UnsupportedError, match="censored"):
        ask(SDR(*censored(60)).fit())


@pytest.mark.parametrize("times", [-1, [1, np.nan], "1", [], [[1, 2]]])
def test_bad_times(times):
    with pytest.raises(SDRError, match="times must be"):
        SDR(*censored(60)).fit().predict(d=0, times=times)


def test_a_censored_twin_is_not_a_copy():
    y, x = censored(60)
    twins = Surv(np.tile(y.time, 2), np.arange(120) < 60)
    curve = SDR(twins, np.vstack([x, x])).fit().predict(d=0, times=y.time.min())
    assert_allclose(curve, 119 / 120)


@pytest.mark.parametrize("search_rows", [4000, 100])
def test_many_small_groups_share_one_function(search_rows, monkeypatch):
    monkeypatch.setattr(auto, "SEARCH_ROWS", search_rows)
    (y, x), group = censored(400), np.arange(400) % 40
    res = SDR(Surv(y.time * 2.0**group, y.status), x, "auto", group=group, numdir=1).fit()
    assert res.dimension == 1
    assert subspace_distance(res.basis(1), AXES[0]) < 0.4
    both = res.transform(d=1).assign(risk=res.predict())
    assert (both - both.groupby(group).transform("mean")).corr().iloc[0, 1] > 1 - 1e-9


def test_groups_may_have_opposite_effects():
    group = np.arange(400) % 2
    y, x = censored(400, log_hazard=lambda x: (2 * group - 1) * x[:, 0])
    res = SDR(y, x, "auto", group=group, numdir=2).fit()
    assert res.dimension == 1
    assert subspace_distance(res.basis(1), AXES[0]) < 0.3
