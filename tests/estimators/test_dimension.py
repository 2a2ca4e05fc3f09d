"""Quick checks of the level and power of the tests, for each kind of method."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sdrformula import SDR, subspace_distance
from tests.samples import skewed


def rejections(method, null, runs, draw, **options):
    rng = np.random.default_rng(0)
    fits = (SDR(*draw(rng), method, numdir=null + 1, **options).fit() for _ in range(runs))
    return sum(res._tests.pvalue(null) < 0.05 for res in fits)


def elliptical(rng, n):
    return rng.normal(size=(n, 5)) * np.sqrt(3 / rng.chisquare(5, size=(n, 1)))


def test_tests_stop_where_the_slices_can_show_no_more():
    y, x = skewed()
    assert len(SDR(y > np.median(y), x).fit().dimension_test()) == 1
    assert len(SDR(y, x, nslices=3).fit().dimension_test()) == 2
    assert len(SDR(y, x, "ols").fit().dimension_test()) == 1


def test_small_pvalues_keep_their_digits():
    y, x = skewed(n=600)
    first = SDR(y, x).fit().dimension_test().iloc[0]
    assert 0 < first["pvalue_normal"] < 1e-30
    assert first["pvalue_normal"] == pytest.approx(
        stats.chi2.sf(first["statistic"], first["df"]), rel=1e-9, abs=0
    )


def test_level_under_heavy_elliptical_tails():
    """With n = 404 the last slice has four rows, and dr's tests reject up to half the time."""
    rejected = 0
    for method in ("sir", "save", "phdres", "pooled"):

        def draw(rng, method=method):
            x = elliptical(rng, 404)
            mean = x[:, 0] if method == "sir" else np.cos(1.5 * x[:, 0])
            return mean + 0.4 * rng.normal(size=404), x

        rejected += rejections(method, 1, 25, draw)
    assert 1 <= rejected <= 0.08 * 100


def test_a_mean_space_method_is_not_misled_by_the_variance():
    def draw(rng):
        x = rng.normal(size=(400, 5))
        return rng.normal(size=400) * np.exp(x[:, 1] / 2), x

    assert rejections("phdres", 0, 150, draw) <= 0.08 * 150
    assert rejections("save", 0, 5, draw) == 5


@pytest.mark.parametrize("method", ["save", "phdres", "phdy", "directional"])
@pytest.mark.parametrize("p", [3, 6])
def test_equal_trailing_curvatures_never_pass_for_one_direction(method, p):
    def draw(rng):
        x = rng.normal(size=(600, p))
        return x[:, :3] ** 2 @ [2, 1, 1] + 0.25 * rng.normal(size=600), x

    assert rejections(method, 1, 5, draw) == 5


def test_yin_cook_sees_a_direction_that_acts_only_through_the_first():
    def draw(rng):
        x = rng.normal(size=(1000, 5))
        return (x[:, 0] ** 2 - 1) * x[:, 1] + 0.5 * rng.normal(size=1000), x

    assert rejections("yc", 1, 5, draw, adjust=True) == 5


def test_save_sees_a_shift_between_two_classes():
    def draw(rng):
        x = rng.normal(size=(400, 5))
        return x[:, 0] > 0, x

    assert rejections("save", 0, 5, draw) == 5


def test_level_with_five_rows_a_column():
    def draw(power, rng):
        x = rng.normal(size=(100, 20))
        return x[:, 0] ** power + 0.5 * rng.normal(size=100), x

    cases = [("sir", 1), ("save", 2), ("iht", 1)]
    assert sum(rejections(m, 1, 40, partial(draw, power)) for m, power in cases) <= 0.08 * 120


def test_sir_coordinate_tests_hold_with_few_rows_and_keep_their_power():
    rng, rejected = np.random.default_rng(0), np.zeros(10)
    for _ in range(32):
        x = rng.normal(size=(40, 10))
        table = SDR(x[:, 0] + 0.3 * rng.normal(size=40), x).fit().drop1()
        rejected += table["pvalue"][[f"x{j + 1}" for j in range(10)]].to_numpy() < 0.05
    assert rejected[0] >= 24
    assert rejected[1:].sum() <= 0.08 * 9 * 32


def test_an_exactly_linear_response_has_no_classical_evidence_at_higher_orders():
    x = np.random.default_rng(0).integers(0, 3, (30, 1))
    table = SDR(2.0 * x[:, 0], x, "stein4").fit().dimension_test()
    assert table.loc[0, "statistic"] == 0
    assert table.loc[0, "pvalue"] < 0.001  # y does need a direction


@pytest.mark.parametrize("method", ["sir", "save", "ols", "ire"])
def test_a_rare_level_that_meets_no_rare_event_is_no_evidence(method):
    x = np.random.default_rng(0).normal(size=(500, 4))
    x[:, 3], y = np.arange(500) < 20, np.arange(500) >= 460
    assert stats.fisher_exact([[20, 0], [440, 40]]).pvalue > 0.3
    assert SDR(y, x, method).fit().coordinate_test(np.eye(4)[:, :3]).pvalue > 0.1


def test_more_than_six_directions_can_be_told():
    rng, label = np.random.default_rng(0), np.arange(700) % 8
    x = rng.normal(size=(700, 9)) + 3 * np.eye(9)[label]
    assert SDR(label, x, nslices=8, numdir=8).fit().select_dimension().d == 7


def test_cume_has_directions_past_those_that_it_tests():
    y, x = skewed(400, 12)
    res = SDR(y, x, "cume", numdir=12).fit()
    z = res.standardized().to_numpy()
    vectors = np.linalg.lstsq(z, res.transform())[0]
    quotients = np.diag(vectors.T @ res.kernel @ vectors) / (vectors**2).sum(axis=0)
    assert_allclose(quotients, res.eigenvalues, rtol=1e-6)


def test_ihts_later_directions_survive_a_huge_first_eigenvalue():
    rng = np.random.default_rng(4)
    x = rng.standard_t(5, size=(5000, 25))
    y = x[:, 0] ** 2 + (x[:, 0] + x[:, 1]) / 2 + 0.2 * rng.normal(size=5000)
    one, other = (SDR(y[rows], x[rows], "iht").fit() for rows in (..., slice(None, None, -1)))
    assert one.eigenvalues.iloc[0] > 1e14 * one.eigenvalues.iloc[1]
    assert subspace_distance(one.basis(2), other.basis(2)) < 1e-4
