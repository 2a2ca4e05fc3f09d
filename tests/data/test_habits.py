"""Everyday habits that must give the right fit or an error, never a wrong fit."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from sdrformula import SDR, DataError, UnsupportedError, sdr
from tests.samples import frame

DATA = frame(120, 3)
XF = DATA[["x1", "x2", "x3"]]
CYCLE = np.arange(120) % 3


def test_an_update_sees_the_present_value_of_what_it_names_and_no_other():
    least, power = -1.0, 2

    def f(x):
        return x**3

    res = sdr("y ~ f(x1) + I(x2^power)", DATA, subset="x3 > least")
    least, power, f = 0.5, 4, np.sinh  # noqa: F811, F841
    changed = res.update(subset="x3 > least")
    rows = DATA[DATA.x3 > 0.5]
    assert_allclose(changed.model.exog, np.column_stack([rows.x1**3, rows.x2**2]))
    assert_allclose(changed.update("~ f(x1)").model.exog[:, 0], np.sinh(rows.x1))
    assert res.transform_predictors().model.exog.shape == res.model.exog.shape


def test_arrays_of_options_do_not_follow_other_rows():
    res = sdr("y ~ .", DATA, weights=1 + CYCLE)
    assert res.update(data=DATA.assign(x1=-DATA.x1)).nobs == 120
    with pytest.raises(DataError, match="weights= was an array"):
        res.update(data=DATA.sort_values("y"))


def test_the_same_labels_in_another_order_are_refused():
    ordered = DATA.sort_values("y")
    with pytest.raises(DataError, match="endog has the same row labels"):
        SDR(ordered.y, XF)
    with pytest.raises(DataError, match="subset has the same row labels"):
        sdr("y ~ .", ordered, subset=DATA.x1 > 0)


@pytest.mark.parametrize(
    ("values", "condition", "kept"),
    [
        (pd.date_range("2020-01-01", periods=120, freq="h"), "k >= '2020-01-02 12:00'", 84),
        (pd.Categorical(np.array([50000, 100000, 200000])[CYCLE]), "k != 100000", 80),
        (pd.Categorical(np.array([50000, 100000, 200000])[CYCLE]), "k %in% c(5e4, 1e5)", 80),
        (pd.Categorical(pd.date_range("2020-01-01", periods=3)[CYCLE]), "k != '2020-01-01'", 80),
        (np.where(CYCLE == 0, "True", "False"), "k != TRUE", 80),
    ],
)
def test_conditions_choose_the_rows_that_they_name(values, condition, kept):
    assert sdr("y ~ x1 + x2", DATA.assign(k=values), subset=condition).nobs == kept


def test_a_column_of_numbers_is_no_subset():
    with pytest.raises(DataError, match="such as k > 0"):
        sdr("y ~ x1 + x2", DATA.assign(k=CYCLE), subset="k")


def test_long_codes_stay_apart_or_are_refused():
    res = sdr("y ~ x1 + x2", DATA.assign(k=10**15 + 1 + CYCLE), group="k")
    assert len(set(res.model.groups)) == 3
    with pytest.raises(DataError, match="to text"):
        sdr("y ~ x1 + x2", DATA.assign(k=123456789012345678 + CYCLE), group="k")


def test_a_labelled_row_is_matched_by_name():
    for res in (sdr("y ~ XF", DATA[["y"]]), SDR(DATA.y, XF).fit()):
        expected = res.transform()
        assert_allclose(res.transform(XF.iloc[0][::-1]), expected[:1])
        assert_allclose(res.transform(XF.to_dict("list")), expected)
        with pytest.raises(DataError, match="incomplete"):
            res.transform(DATA.iloc[0][["y", "x3", "x2"]])


def test_masked_values_stay_missing():
    X = XF.to_numpy()
    masked = np.ma.masked_array(X, X[0, 0] == X)
    assert sdr("y ~ X", DATA[["y"]]).transform(masked).isna().sum().tolist() == [1, 1, 1]
    assert SDR(DATA.y, X).fit().transform(masked[0]).isna().all(axis=None)
    assert SDR(DATA.y.to_numpy(), list(masked), missing="drop").fit().nobs == 119


def test_new_rows_cannot_swap_dates_for_numbers():
    data = DATA.assign(t=pd.date_range("2020-01-01", periods=120))
    with pytest.raises(DataError, match="had dates in the fit"):
        sdr("y ~ x1 + t", data).transform(data.assign(t=20200101))


def test_a_function_that_imputes_cannot_be_replayed():
    def impute(x):
        return x.fillna(x.mean())

    with pytest.raises(UnsupportedError, match="depends on the other rows"):
        sdr("y ~ impute(x1) + x2", DATA).transform(DATA)


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table])
def test_memory_shared_through_polars_or_arrow_does_not_reach_a_fit(convert):
    arrays = {name: DATA[name].to_numpy(copy=True) for name in ("y", "x1")}
    model = sdr("y ~ x1", convert(arrays)).model
    for values in arrays.values():
        values[:] = 0
    assert_allclose(np.column_stack([model.endog, model.exog]), DATA[["y", "x1"]])


def test_a_pickle_leaves_out_the_other_columns_of_a_frame_in_scope():
    d = DATA.assign(secret=[f"card {i}" for i in range(120)])  # noqa: F841
    res = sdr('d$y ~ d$x1 + d["x2"]')
    saved = pickle.dumps(res)
    assert b"card 7" not in saved
    assert_allclose(pickle.loads(saved).transform(), res.transform())


def test_partitions_that_disagree_on_categories_cannot_be_ordered():
    data = DATA.assign(k=np.repeat([2, 10, 33], 40))
    lazy = dd.from_pandas(data, 4).astype({"k": "category"})
    with pytest.raises(DataError, match="partitions disagree"):
        sdr("y ~ x1 + x2", lazy, subset="ordered(k) >= 10")


def test_a_text_response_among_several_works_in_partitions():
    data = DATA.assign(g=np.array(["a", "b", "c"])[CYCLE])
    fits = [sdr("cbind(y, g) ~ x1 + x2", d) for d in (data, dd.from_pandas(data, 3))]
    assert_allclose(fits[0].eigenvalues, fits[1].eigenvalues)
