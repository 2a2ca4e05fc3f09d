import numpy as np
import pytest
from numpy.testing import assert_allclose

from sdrformula import SDR, SDRError, SDRWarning, chi2_mixture_sf, sdr
from tests.samples import frame, skewed, whiten


def test_sir_laws_have_a_component_for_every_slice_contrast():
    y, x = skewed(n=300)
    res = SDR(y, x, nslices=10).fit()
    test = res.coordinate_test("~ . - x3")
    weights = 1 - np.r_[res.eigenvalues, np.zeros(5)]
    assert test.pvalue_restricted == pytest.approx(chi2_mixture_sf(test.statistic, weights))

    member, design = np.eye(10)[res.slices.labels], np.column_stack([np.ones(300), x])
    e = (member - design @ np.linalg.lstsq(design, member)[0]) / np.sqrt(0.1)
    others = np.delete(design, 3, axis=1)
    t = whiten(x[:, [2]] - others @ np.linalg.lstsq(others, x[:, [2]])[0])
    weights = np.linalg.eigvalsh(np.cov((e * t).T, bias=True))
    assert test.statistic == pytest.approx(np.sum((member.T @ t) ** 2) / 30)
    assert test.pvalue_general == pytest.approx(chi2_mixture_sf(test.statistic, weights))


@pytest.mark.parametrize("method", ["sir", "save", "phdres"])
def test_a_term_is_tested_with_all_its_kept_columns(method):
    data = frame().assign(g=np.resize(list("abc"), 300), twice=lambda d: 2 * d.x1)
    with pytest.warns(SDRWarning):
        res = sdr("y ~ x1 + twice + g + poly(x3, 2) + x2", data, method)
    for term, rows in [("g", [1, 2]), ("poly(x3, 2)", [3, 4]), ("x2", [5])]:
        by_name = res.coordinate_test(f"~ . - {term}")
        by_matrix = res.coordinate_test(np.delete(np.eye(6), rows, axis=1))
        assert_allclose(list(by_name.values().values()), list(by_matrix.values().values()), 1e-8)
    with pytest.raises(SDRError, match="removes no column"):
        res.coordinate_test("~ . - twice")


def test_a_matrix_hypothesis_need_not_follow_the_axes():
    res = sdr("y ~ .", frame(link=lambda x: x[:, 0] - x[:, 1]))
    assert (
        res.coordinate_test([1, -1, 0, 0]).pvalue > 0.01 > res.coordinate_test([1, 1, 0, 0]).pvalue
    )
    basis = res.hypothesis_basis("~ x2 + x3")
    assert res.coordinate_test(basis[::-1]).pvalue == pytest.approx(
        res.coordinate_test(["x2", "x3"]).pvalue
    )


@pytest.mark.parametrize("method", ["save", "phdres", "phdq", "iht", "yc", "stein4", "pooled"])
def test_finds_predictors_that_act_at_any_order_up_to_the_methods(method):
    data = frame(1000, 5, link=lambda x: x[:, 0] * x[:, 1] + x[:, 2])
    pvalues = sdr("y ~ .", data, method).drop1()["pvalue"]
    assert pvalues[["x1", "x2", "x3"]].max() < 1e-3 < pvalues[["x4", "x5"]].min()


@pytest.mark.parametrize(
    ("method", "design"), [("save", "plain"), ("sir", "weights"), ("sir", "group")]
)
def test_level_is_at_most_8_percent(method, design):
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(100):
        x = rng.standard_t(5, size=(200, 4))
        options = {"weights": rng.gamma(2, size=200), "group": np.arange(200) % 2}
        chosen = {name: value for name, value in options.items() if name == design}
        res = SDR(x[:, 0] + x[:, 0] ** 2 + rng.normal(size=200), x, method, **chosen).fit()
        rejected += res.coordinate_test(np.eye(4)[:, :3]).pvalue < 0.05
    assert rejected <= 0.08 * 100


def test_bad_requests():
    res = sdr("y ~ .", frame())
    with pytest.raises(SDRError, match="4 rows"):
        res.coordinate_test(np.eye(3))
    with pytest.raises(SDRError, match="x9"):
        res.coordinate_test("~ . - x9")
    with pytest.raises(SDRError, match="cannot lie in the 1 columns"):
        res.coordinate_test("~ x1", d=2)
