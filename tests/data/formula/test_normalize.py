import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sdrformula import SDR, DataError, SDRError, sdr

RNG = np.random.default_rng(0)
DF = pd.DataFrame(
    {
        "a": RNG.lognormal(size=200),
        "b c": RNG.poisson(3, 200),
        "bit": RNG.integers(2, size=200),
        "f": RNG.choice(["u", "v"], 200),
    }
).assign(y=lambda df: np.log(df.a) + RNG.normal(size=200))
HOW = ["normal_scores", "yeo_johnson"]


def column(term, df=DF):
    return sdr(f"y ~ {term}", df).model.exog[:, 0]


def test_normal_scores_share_the_mean_rank_of_ties():
    expected = stats.norm.ppf((stats.rankdata(DF["b c"]) - 0.5) / 200)
    np.testing.assert_allclose(column("normal_scores(`b c`)"), expected, atol=1e-12)


def test_yeo_johnson_is_scipys_on_the_robustly_standardised_column():
    expected, _ = stats.yeojohnson((DF.a - DF.a.median()) / (stats.iqr(DF.a) / 1.349))
    np.testing.assert_allclose(column("yeo_johnson(a)"), expected, atol=1e-4)


@pytest.mark.parametrize("how", HOW)
def test_units_do_not_matter_and_two_values_are_left_alone(how):
    moved = DF.assign(a=2000 + DF.a / 1000)
    np.testing.assert_allclose(column(f"{how}(a)", moved), column(f"{how}(a)"), atol=1e-5)
    np.testing.assert_array_equal(column(f"{how}(bit)"), DF.bit)


@pytest.mark.parametrize("how", HOW)
def test_new_rows_get_the_fitted_transform_even_after_pickling(how):
    res = sdr(f"y ~ {how}(a)", DF)
    copy = pickle.loads(pickle.dumps(res))
    pd.testing.assert_frame_equal(copy.transform(DF.tail(3)), res.transform().tail(3))
    scores = copy.transform({"a": [-5, 0.5, 0.6, 1e3, np.nan]}).Dir1
    assert (np.diff(scores[:4]) > 0).all()
    assert np.isnan(scores[4])


@pytest.mark.parametrize("how", HOW)
def test_missing_and_infinite_values_are_still_reported(how):
    for value, message in [(np.nan, "Missing values"), (np.inf, "Infinite values")]:
        with pytest.raises(DataError, match=message):
            column(f"{how}(a)", DF.assign(a=DF.a.mask(DF.index == 0, value)))
    with pytest.raises(SDRError, match=how):
        column(f"{how}(f)")


def test_every_numeric_predictor_at_once():
    res = sdr("y ~ a * f + poly(`b c`, 2)", DF, "save", nslices=4)
    res = res.transform_predictors("yeo_johnson")
    assert [term.label for term in res.model.data.terms] == [
        "yeo_johnson(a)",
        "f",
        "poly(`b c`, 2)",
        "yeo_johnson(a):f",
    ]
    assert res.slices.count == 4
    assert res.transform_predictors("normal_scores").model.exog_names[0] == "normal_scores(a)"
    with pytest.raises(SDRError, match="Did you mean 'yeo_johnson'"):
        res.transform_predictors("yeojohnson")
    with pytest.raises(SDRError, match="no numeric predictor"):
        sdr("y ~ f", DF).transform_predictors()


def test_arrays_matrices_and_partitions_agree_with_a_frame():
    dd = pytest.importorskip("dask.dataframe")
    df = DF[["y", "a", "b c"]]
    y, X = df.y.to_numpy(), df[["a", "b c"]].to_numpy()
    expected = sdr("y ~ .", df).transform_predictors("normal_scores")
    fits = [(SDR(y, X).fit(), X), (sdr("y ~ X"), X), (sdr("y ~ .", dd.from_pandas(df, 3)), df)]
    for res, new in fits:
        found = res.transform_predictors("normal_scores").transform(new[:5])
        np.testing.assert_allclose(found, expected.transform()[:5], atol=1e-9)
