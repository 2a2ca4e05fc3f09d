"""auto finds a known subspace and dimension, and says what it chose."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import load_wine
from sklearn.linear_model import BayesianRidge, LogisticRegression

from sdrformula import SDR, DataError, UnsupportedError, sdr, subspace_distance
from sdrformula.estimators.forward import auto

N = 400
RNG = np.random.default_rng(0)
X, E, F = RNG.normal(size=(N, 5)), RNG.normal(size=N), RNG.normal(size=N)
A, B, C = X.T[:3]
CHANCE, COUNTS = RNG.random(N), RNG.poisson(np.exp(A))

# Each has its response, dimension, a bound on the error, and words for the summary.
CASES = {
    "curved": (np.cos(2 * A) + B + 0.3 * E, 2, 0.15, "The mean carries"),
    "product": (A * B * C + 0.3 * E, 3, 0.15, "The mean carries"),
    "exact": (np.abs(A), 1, 0.001, "The link bends"),
    "spread": (A + 0.5 * np.exp(B) * E, 2, 0.2, "Its spread changes"),
    "bimodal": (np.where(A > 0, E, 0.97 * np.sign(E) + 0.2 * F), 1, 0.35, "shape"),
    "outliers": (np.where(CHANCE < 0.05, 1e9, A**2 + 0.3 * E), 1, 0.1, "outliers down-weighted"),
    "skewed": (np.exp(2 * A + E), 1, 0.15, "on a log scale"),
    "overdispersed": (RNG.poisson(np.exp(1 + A + E)), 1, 0.3, "negative binomial"),
    "uneven grades": (
        np.array([0, 1.3, 7.1])[np.digitize(A + 0.3 * E, [-1, 1])],
        1,
        0.15,
        "ranked",
    ),
    "mostly zero": (np.where(A + E > 1, np.exp(B + 0.3 * F), 0), 2, 0.3, "One value"),
    "binary": (expit(6 * A * B) > CHANCE, 2, 0.25, "as classes"),
    "rare class": (A + 0.3 * E > 1.7, 1, 0.3, "as classes"),
}


def fit(y, x=X, **options):
    return SDR(y, x, method="auto", **options).fit()


def words(res):
    return " ".join(str(res.summary()).split())


@pytest.mark.parametrize("case", CASES)
def test_finds_the_subspace_and_says_how(case):
    y, d, bound, phrase = CASES[case]
    res = fit(y)
    assert res.dimension == d
    assert subspace_distance(res.basis(d), np.eye(5)[:, :d]) < bound
    assert phrase in words(res)


@pytest.mark.parametrize("case", ["skewed", "overdispersed", "mostly zero", "binary"])
def test_the_units_and_sign_of_y_do_not_matter(case):
    y, d, *_ = CASES[case]
    assert subspace_distance(fit(3 - 0.1 * y).basis(d), fit(y).basis(d)) < 1e-6


def test_a_sentinel_value_is_only_an_outlier():
    res = fit(np.r_[1e300, (A + 0.3 * E)[1:]], numdir=1)
    assert subspace_distance(res.basis(1), np.eye(5)[0]) < 0.1


def test_noise_has_no_directions():
    chosen = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x, e = rng.normal(size=(150, 6)), rng.normal(size=150)
        chosen += [fit(y, x).dimension for y in (e, np.exp(e), e > 0, rng.poisson(1, 150))]
    assert chosen.count(0) >= 18
    assert "no direction stands out" in words(fit(E))


def test_few_rows_are_not_overfitted():
    chosen = [fit((A + 0.3 * E)[i : i + 25], X[i : i + 25]).dimension for i in range(0, 250, 25)]
    assert chosen.count(1) >= 9


def test_params_begin_with_the_chosen_directions_strongest_first():
    res = fit(0.7 * A + 2 * B**2 + 0.3 * E)
    assert_allclose(res.params.iloc[:, :2], res.basis(2), atol=1e-12)
    assert list(res.basis(2).idxmax()) == ["x2", "x1"]
    assert res.select_dimension().d == 2


def test_numdir_caps_the_dimension_and_the_summary_says_so():
    res = fit(CASES["curved"][0], numdir=1)
    assert res.dimension == 1
    assert "Raise numdir" in words(res)


def test_several_responses_are_refused():
    with pytest.raises(UnsupportedError, match="one response"):
        fit(np.c_[A, B])


@pytest.mark.parametrize("kind", ["numeric", "censored", "binary"])
def test_rows_beyond_the_search_count_in_full(kind, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 8))
    y = x[:, 0] + np.sin(2 * x[:, 0]) + 0.5 * rng.normal(size=len(x))
    y = {"numeric": y, "censored": np.maximum(y, 0), "binary": y > 0}[kind]
    whole = fit(y, x, numdir=1).basis(1)
    monkeypatch.setattr(auto, "SEARCH_ROWS", 200)
    folded, order = fit(y, x, numdir=1), rng.permutation(len(x))
    assert "made on 445 rows" in words(folded)
    # A fit to one fold would be three times the sampling error away.
    assert subspace_distance(folded.basis(1), whole) < subspace_distance(whole, np.eye(8)[0])
    assert_allclose(fit(y[order], x[order], numdir=1).basis(1), folded.basis(1), atol=1e-6)


def test_a_rare_event_in_many_rows_is_not_sampled_away():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 4))
    y = x[:, 0] + 0.5 * rng.normal(size=len(x)) > 3.5
    res = fit(y, x, numdir=1)
    assert res.dimension == 1
    assert_near_the_glm(res, y, x, sm.families.Binomial())


def test_counts_are_fitted_nearly_as_if_the_link_were_known():
    res = fit(COUNTS)
    assert res.dimension == 1
    assert "Poisson counts" in words(res)
    assert_near_the_glm(res, COUNTS, X, sm.families.Poisson())


def assert_near_the_glm(res, y, x, family):
    """Within half of that estimate's own error."""
    glm = sm.GLM(y, sm.add_constant(x), family).fit().params[1:]
    assert subspace_distance(res.basis(1), glm) < subspace_distance(glm, np.eye(len(glm))[0]) / 2


def collinear(n, p, seed):
    """Standardised columns with three common factors, and a linear mean of variance 1."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3)) @ rng.normal(size=(3, p)) + 0.3 * rng.normal(size=(n, p))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    mean = x @ rng.normal(size=p)
    return x, mean / mean.std(), rng.normal(size=n)


def test_a_linear_response_gets_ridge_regression_and_its_evidence():
    x, mean, e = collinear(150, 20, 0)
    res = fit(y := mean + 0.5 * e, x)
    ridge = BayesianRidge(compute_score=True).fit(x, y)
    assert res.dimension == 1
    assert subspace_distance(res.basis(1), ridge.coef_) < 0.1
    assert subspace_distance(np.linalg.lstsq(x, y)[0], ridge.coef_) > 0.5
    null, linear = (res.raw.estimate.search.optimum(d).evidence for d in (0, 1))
    expected = ridge.scores_[-1] + len(y) / 2 * np.log(2 * np.pi * np.e * y.var())
    assert linear - null == pytest.approx(expected, abs=4)


def test_more_columns_than_rows():
    x, mean, e = collinear(500, 120, 2)
    res = fit((mean + 0.3 * e)[:50], x[:50])
    assert res.dimension == 1
    ridge = BayesianRidge().fit(x[:50], (mean + 0.3 * e)[:50]).predict(x[50:])
    assert np.std(res.predict(x[50:]) - mean[50:]) < 1.25 * np.std(ridge - mean[50:])
    assert res.params.shape == (120, 4)
    assert "Log odds" in words(res)


def test_noise_is_not_interpolated_by_many_columns():
    rng = np.random.default_rng(0)
    assert [fit(rng.normal(size=40), rng.normal(size=(40, 80))).dimension for _ in range(6)] == [
        0
    ] * 6


def test_separable_classes_get_the_directions_that_they_need():
    x, y = load_wine(return_X_y=True)
    kept = np.arange(len(y)) % 4 > 0
    res = fit(pd.Categorical(y[kept]), x[kept])
    assert res.dimension == 2
    assert (res.predict(x[~kept]) == y[~kept]).mean() > 0.94


@pytest.mark.parametrize("factor", [30, 1e6])
def test_extreme_rows_do_not_steer_the_basis(factor):
    y, wild = A + 0.3 * E, np.vstack([factor * X[:3], X[3:]])
    res = fit(y, wild)
    assert res.dimension == 1
    assert subspace_distance(res.basis(1), fit(y).basis(1)) < 0.02
    assert np.std(res.predict(X) - fit(y).predict()) < 0.03


def test_two_classes_in_many_columns_do_as_well_as_logistic_regression():
    x, mean, e = collinear(1500, 100, 3)
    y, ours, theirs = mean + 0.2 * e > 0, 0, 0
    for train in np.arange(450).reshape(3, 150):
        res, peer = fit(y[train], x[train]), LogisticRegression().fit(x[train], y[train])
        assert res.dimension == 1
        ours += np.mean((res.predict(x[450:], proba=True)[True] - y[450:]) ** 2)
        theirs += np.mean((peer.predict_proba(x[450:])[:, 1] - y[450:]) ** 2)
    assert ours < 1.15 * theirs


def test_one_huge_weight_does_not_silence_the_other_rows():
    assert fit(A + 0.3 * E, weights=np.r_[1000, np.ones(N - 1)]).dimension == 1


def test_clusters_do_not_pass_for_directions():
    rng, cluster = np.random.default_rng(0), np.arange(N) // 20
    aware, naive = [], []
    for _ in range(4):
        x, e = X + rng.normal(size=(20, 5))[cluster], E + rng.normal(size=20)[cluster]
        aware += [fit(y, x, cluster=cluster).dimension for y in (e, x[:, 0] + x[:, 1] ** 2 + e / 3)]
        naive.append(fit(e, x).dimension)
    assert aware == [0, 2] * 4
    assert naive.count(0) <= 2


def test_groups_that_differ_only_in_level_and_spread_give_no_direction():
    group = np.arange(N) % 40
    assert fit(F[group] + np.exp(A[group] / 2) * E, group=group).dimension == 0


def test_many_tiny_groups_are_refused():
    with pytest.raises(DataError, match="cluster="):
        fit(E, group=np.arange(N) // 4)


def test_copies_of_rows_are_evidence_and_the_summary_names_the_remedy():
    y, x = (A / 4 + F)[:100], X[:100]
    once, often = fit(y, x, numdir=1), fit(np.tile(y, 5), np.tile(x, (5, 1)), numdir=1)
    assert (once.dimension, often.dimension) == (0, 1)
    assert "80% of the rows repeat another" in words(often)
    assert "cluster=" in words(often)
    assert "repeat another" not in words(once)


def test_copies_of_rows_still_weigh_in_the_directions():
    y, again = A + B + E, np.append(np.arange(N), np.flatnonzero(C * E > 0))
    slopes = sm.OLS(y[again], sm.add_constant(X[again])).fit().params[1:, None]
    weighed, plain = fit(y[again], X[again]).basis(1), fit(y).basis(1)
    assert subspace_distance(weighed, slopes) < subspace_distance(plain, slopes) / 2


def test_a_few_values_among_zeros_are_modelled_as_events():
    y = np.maximum(A + B + 0.5 * E - 2.7, 0)
    assert 5 < np.count_nonzero(y) < 20
    res = fit(y)
    assert res.dimension == 1
    assert subspace_distance(res.basis(1), np.array([[1.0, 1, 0, 0, 0]]).T) < 0.4


def test_the_summary_counts_the_rows_that_lie_too_far_out_to_count():
    slipped = X.copy()
    slipped[:2, 0] = 100
    for x, options, said in ((X, {}, 0), (slipped, {}, 1), (slipped, {"family": "gaussian"}, 0)):
        words = str(SDR(A + E, x, "auto", **options).fit().summary()).split()
        assert " ".join(words).count("far out in a predictor: 2.") == said


def test_a_search_on_some_levels_of_a_fixed_effect_loses_nothing_of_the_rest():
    rng = np.random.default_rng(0)
    level = rng.integers(500, size=12_000)
    effect = rng.normal(size=500)[level]
    df = pd.DataFrame(rng.normal(size=(12_000, 3)) + effect[:, None], columns=["a", "b", "c"])
    df = df.assign(y=df.a - df.b + 2 * effect + rng.normal(size=12_000), level=level)
    res = sdr("y ~ a + b + c", df, "auto", covariates="~ factor(level)")
    within = df - df.groupby(level).transform("mean")
    slopes = sm.OLS(within.y, within[["a", "b", "c"]]).fit().params
    assert "choices were made on" in " ".join(str(res.summary()).split())
    assert res.dimension == 1
    assert subspace_distance(res.basis(1), slopes.to_numpy()[:, None]) < 1e-3
