"""The permutation test, against a literal form of it, its level and its invariances."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from sdrformula import METHODS, SDR, SDRError, SlicedMethod, UnsupportedError, sdr
from sdrformula.engine.fit import Spectrum
from sdrformula.engine.source import Batch
from sdrformula.inference.permutation import shuffler

rng = np.random.default_rng(0)
N = 150
X = rng.normal(size=(N, 3))
Y = X[:, 0] + X[:, 0] ** 2 + 0.3 * rng.normal(size=N)


@pytest.mark.parametrize("method", ["sir", "save", "cume"])
def test_it_permutes_the_trailing_scores_and_refits(method):
    res = SDR(Y, X @ (np.eye(3) + 0.5), method).fit()
    table, scores = res.permutation_test(12, rng=3), res.transform().to_numpy()
    random = np.random.default_rng(3)
    for m in range(3):
        observed, above = N * res.eigenvalues.iloc[m:].sum(), 0
        for _ in range(12):
            x = np.hstack([scores[:, :m], scores[random.permutation(N), m:]])
            above += N * SDR(Y, x, method).fit().eigenvalues.iloc[m:].sum() >= observed
        assert table.loc[m, "statistic"] == pytest.approx(observed)
        assert table.iloc[m, -1] == (1 + above) / 13


def test_the_table_is_laid_out_like_the_large_sample_one():
    res = SDR(Y, X, "phdres").fit()
    table, large = res.permutation_test(19, rng=0), res.dimension_test()
    pd.testing.assert_series_equal(table["statistic"], large["statistic"])
    assert list(table) == ["statistic", "pvalue"]
    assert table.loc[0, "pvalue"] == 1 / 20
    assert len(SDR(Y > 1, X).fit().permutation_test(5, rng=0)) == 1  # two slices, one direction


def test_ties_count_against_rejection():
    x, y = np.array([0.0, 0, 1, 0, 1, 1]), np.array([0, 0, 0, 1, 1, 1])
    gaps = [abs(2 * x[list(half)].sum() - x.sum()) for half in combinations(range(6), 3)]
    assert min(gaps) == abs(x[3:].sum() - x[:3].sum())  # no split is more even than this one
    assert SDR(y, x[:, None]).fit().permutation_test(50, rng=0).loc[0, "pvalue"] == 1


@pytest.mark.parametrize("name", METHODS)
def test_every_method_finds_a_strong_signal_or_says_what_to_use(name):
    res = SDR(np.abs(X[:, 0]) < 1 if name == "convex" else Y, X, name, numdir=1).fit()
    if not isinstance(res.raw.estimate, Spectrum):
        with pytest.raises(UnsupportedError, match="select_dimension"):
            res.permutation_test(9, rng=0)
        return
    table = res.permutation_test(9, rng=0)
    assert table.loc[0, "statistic"] > 0
    if name not in ("sat", "yc", "stein4"):  # a quadratic has nothing at orders 3 and 4
        assert table.loc[0, "pvalue"] == 0.1


@pytest.mark.parametrize("method", ["phdq", "phdy", "phdres", "ols"])
def test_the_sign_and_units_of_the_response_do_not_matter(method):
    one, other = (SDR(y, X, method).fit().permutation_test(9, rng=0) for y in (Y, 3 - 100 * Y))
    pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize(
    "options", [{}, {"ridge": 0.3}, {"group": np.arange(N) % 2}, {"weights": np.exp(X[:, 1] / 2)}]
)
def test_the_units_of_the_predictors_do_not_matter(options):
    one, other = (
        SDR(Y, x, **options).fit().permutation_test(19, rng=0)
        for x in (X, X * [1e-6, 1, 1e6] + [0, 100, 0])
    )
    pd.testing.assert_frame_equal(one, other)


def test_several_responses_a_users_kernel_and_an_aliased_column():
    class Means(SlicedMethod):
        order = 1

        def kernel(self, m):
            return np.einsum("h,hi,hj->ij", m.share, m.cumulant(1), m.cumulant(1))

    y = np.column_stack([Y, X[:, 1]])
    table = SDR(y, X, Means()).fit().permutation_test(19, rng=0)
    assert table.iloc[:2, -1].tolist() == [0.05, 0.05]
    with pytest.warns(UserWarning, match="Dropped 'x2'"):
        aliased = SDR(y, X[:, [0, 0, 1, 2]]).fit()
    # A user's kernel is one more start for the search behind `pvalue`, and SIR's is not.
    found = aliased.permutation_test(19, rng=0)
    pd.testing.assert_frame_equal(found.drop(columns="pvalue"), table.drop(columns="pvalue"))


def test_within_each_group_only_the_residuals_on_the_leading_scores_move():
    group = np.arange(N) % 2
    x = X + np.where(group, 2, -1)[:, None] * X[:, :1] * [0, 1, 1]
    for k in (0, 1):
        x[group == k] -= x[group == k].mean(axis=0)
    copy = shuffler(Batch(x, Y[:, None], None, group), np.eye(3, 1), np.random.default_rng(0))(1).x[
        0
    ]
    np.testing.assert_allclose(copy[:, 0], x[:, 0], atol=1e-12)
    for own in (group == 0, group == 1):
        trend = np.polyval(np.polyfit(x[own, 0], x[own, 1], 1), x[own, 0])
        before, after = x[own, 1] - trend, copy[own, 1] - trend
        np.testing.assert_allclose(np.sort(after), np.sort(before), atol=1e-12)
        assert np.abs(after - before).max() > 1


def test_weights_that_depend_on_the_class_stay_with_it():
    rows = Batch(X, (Y[:, None] > 1) * 1.0, np.where(Y > 1, 3, 1) / np.where(Y > 1, 3, 1).mean())
    copies = shuffler(rows, np.zeros((3, 0)), np.random.default_rng(0))(2)
    np.testing.assert_allclose(copies.weights, [rows.weights] * 2)


@pytest.mark.parametrize("design", ["plain", "groups", "weights"])
def test_pvalues_are_uniform_under_the_null(design):
    random, pvalues = np.random.default_rng(1), []
    for _ in range(100):
        x, group = random.normal(size=(100, 3)), np.arange(100) % 2
        y, options = x[:, 0] + 0.5 * random.normal(size=100), {}
        if design == "groups":  # x₂ tells the groups apart, and so does y
            x[:, 1] += 3 * group
            y, options = y + 3 * group, {"group": group, "nslices": 3}
        elif design == "weights":  # largest where x₂ is extreme
            options = {"weights": 0.2 + x[:, 1] ** 2}
        table = SDR(y, x, numdir=2, **options).fit().permutation_test(19, random)
        pvalues.append(table.iloc[1, -1])
    assert np.mean(pvalues) == pytest.approx(0.525, abs=0.09)  # three standard errors
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.12


def test_refusals():
    positives = sdr("~ X", {"X": X}, "convex")
    with pytest.raises(UnsupportedError, match="dimension_test"):
        positives.permutation_test(9)
    for npermute in (0, 9.5, True):
        with pytest.raises(SDRError, match="npermute"):
            SDR(Y, X).fit().permutation_test(npermute)
