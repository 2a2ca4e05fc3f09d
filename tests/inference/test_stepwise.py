import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sdrformula import SDR, SDRError, SDRWarning, sdr
from tests.samples import frame

DATA = frame(400, 7, link=lambda x: x[:, 0] + np.exp(x[:, 1]) + x[:, 2])


@pytest.mark.parametrize("method", ["sir", "save"])
def test_drop1_is_each_terms_coordinate_test_least_significant_first(method):
    res = sdr("y ~ .", DATA, method)
    table = res.drop1(scope="~ x4")
    assert set(table.index) == {"x1", "x2", "x3", "x5", "x6", "x7"}
    assert table["pvalue"].is_monotonic_decreasing
    for term, row in table.iterrows():
        assert_allclose(
            row, pd.Series(res.coordinate_test(f"~ . - {term}").values()).dropna(), 1e-8
        )


def test_step_ends_on_the_active_predictors_as_a_fresh_fit_would():
    final = sdr("y ~ .", DATA).step(stop=0.001)
    fresh = sdr("y ~ x1 + x2 + x3", DATA)
    assert final.model.formula == "y ~ x1 + x2 + x3"
    assert final.slices.count == fresh.slices.count == 8
    assert_allclose(final.params, fresh.params)
    assert_allclose(final.transform(DATA[["x3", "x2", "x1"]]), fresh.transform())
    assert set(final.path.index) == {"x4", "x5", "x6", "x7"}
    assert [len(table) for table in final.step_tables] == [7, 6, 5, 4, 3]
    assert final.path.index[0] == sdr("y ~ .", DATA).drop1().index[0]


def test_step_respects_its_floors():
    res = sdr("y ~ .", DATA)
    assert len(res.step().params) == 2
    assert len(res.step(minsize=6).params) == 6
    assert len(res.step(d=3).params) == 4
    assert list(res.step(scope="~ x5 + x6 + x7").params.index) == ["x5", "x6", "x7"]
    assert res.step(minsize=7).path.empty


def test_main_effects_stay_while_their_interaction_does():
    res = sdr("y ~ x1 + x4 * x5", DATA)
    assert set(res.drop1(by="pvalue_general").index) == {"x1", "x4:x5"}
    assert res.step(minsize=1, by="pvalue_general").path.index[0] == "x4:x5"


def test_an_aliased_term_goes_first():
    with pytest.warns(SDRWarning):
        res = sdr("y ~ x1 + x2 + x5 + I(2 * x1)", DATA)
    assert list(res.step().path.index) == ["I(2 * x1)", "x5"]


def test_arrays_and_other_pvalues():
    res = SDR(DATA["y"].to_numpy(), DATA.drop(columns="y").to_numpy(), "save").fit()
    assert res.drop1(by="pvalue_normal")["pvalue_normal"].is_monotonic_decreasing
    assert list(res.step(minsize=3).params.index) == ["x1", "x2", "x3"]
    with pytest.raises(SDRError, match="pvalue_normal"):
        res.drop1(by="normal")
    with pytest.raises(SDRError, match="stop"):
        res.step(stop=5)


@pytest.mark.parametrize("method", ["sir", "ols"])
def test_the_weakest_term_goes_first_when_every_pvalue_underflows(method):
    res = sdr("y ~ .", frame(100_000, 3, link=lambda x: x @ [3, 2, 1], noise=1), method)
    assert not res.drop1()["pvalue"].any()
    assert res.drop1().index.tolist() == ["x3", "x2", "x1"]
    assert res.step().path.index.tolist() == ["x3"]
