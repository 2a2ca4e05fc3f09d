"""New rows get the columns that the rows of the fit have."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sdrformula.data import caller_scope, from_formula
from sdrformula.errors import DataError, UnsupportedError
from tests.data.helpers import SCOPE, STATEFUL, columns, make, x_of


def test_a_new_row_does_not_depend_on_its_companions(df):
    dataset = from_formula(STATEFUL, df, SCOPE)
    new = df[["g", "b", "a"]].assign(extra="z")
    for i in range(0, 30, 7):
        for row in (new[i : i + 1], new.iloc[i], new.iloc[i].to_dict()):
            assert_allclose(dataset.encode(row)[0], x_of(dataset)[i : i + 1], atol=1e-14)
    assert dataset.encode(new[:0])[0].shape == (0, len(columns(dataset)))


def test_new_rows_keep_their_place(df):
    dataset = from_formula("y ~ .", df, {})
    new = df[:4].set_axis(list("pqqr"))
    new.iloc[1, 2], new.iloc[2, 3] = np.nan, None
    x, index = dataset.encode(new)
    assert index.tolist() == list("pqqr")
    assert np.isnan(x[1:3]).all()
    assert_array_equal(x[[0, 3]], x_of(dataset)[[0, 3]])
    scores = dataset.map_rows(lambda x: x[:, :1] * 2, ["twice"], new)
    pd.testing.assert_series_equal(scores.twice, new.a * [2, np.nan, np.nan, 2], check_names=False)


def test_categories_of_new_rows_are_matched_by_label(df):
    df["g"] = pd.Categorical(df.g, ["w", "v", "u", "unused"], ordered=True)
    dataset = from_formula("y ~ g + as.numeric(g)", df, {})
    new = df[:3].assign(g=pd.Categorical(["u", "v", "w"]))
    assert_array_equal(dataset.encode(new)[0], x_of(dataset)[:3])
    with pytest.raises(DataError, match="'unused'"):
        dataset.encode({"g": "unused"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.drop(columns="b"), "no column or variable 'b'"),
        (lambda d: d.assign(g="z"), "g has the level 'z'"),
        (lambda d: d.assign(g=5), "g has the level '5'"),
        (lambda d: d.assign(b="1,5"), "'1,5'"),
        (lambda d: d.assign(b=np.inf), "b has infinite"),
        (lambda d: d.to_numpy(), "matched by name"),
    ],
)
def test_bad_new_rows(df, change, message):
    with pytest.raises(DataError, match=re.escape(message)):
        from_formula("y ~ .", df, {}).encode(change(df))


@pytest.mark.parametrize("term", ["rank(b)", "centred(b)", "np.cumsum(b)"])
def test_calls_that_mix_rows_cannot_encode_new_ones(df, term):
    dataset = from_formula(f"y ~ a + {term}", df, {"centred": lambda x: x - x.mean()})
    with pytest.raises(UnsupportedError, match=re.escape(term)):
        dataset.encode(df[:3])
    assert_array_equal(dataset.keep([0]).encode(df[:3])[0][:, 0], df.a[:3])


def test_matrix_from_the_calling_scope(df):
    y, X, named = df.y, df[["a", "b"]].to_numpy(), df[["a", "b"]]  # noqa: F841
    dataset = from_formula("y ~ X", None, caller_scope())
    for new in (X[:2], {"X": X[:2]}, X[:2].tolist()):
        assert_array_equal(dataset.encode(new)[0], X[:2])
    with pytest.raises(DataError, match="2 columns"):
        dataset.encode(np.ones((2, 3)))
    dataset = from_formula("y ~ named", None, caller_scope())
    assert columns(dataset) == ("nameda", "namedb")
    for new in (X[:2], df[["b", "a"]][:2], {"named": df[["b", "a"]][:2]}):
        assert_array_equal(dataset.encode(new)[0], X[:2])


def test_an_infinite_value_in_an_interaction_is_not_taken_for_missing(df):
    with pytest.raises(DataError, match="b has infinite"):
        make(df, "y ~ b:g").encode({"b": np.inf, "g": "u"})


@pytest.mark.parametrize(
    "term", ["c(0, diff(b))", "c(b[-1], 0)", "c(0, np.diff(b))", "I(1:30)", "I(b + seq(1, 30))"]
)
def test_the_fitted_rows_are_not_replayed_on_as_many_new_ones(df, term):
    with pytest.raises(UnsupportedError, match=re.escape(f"{term} gives a row a value that")):
        make(df, f"y ~ a + {term}").encode(df[::-1])


def test_a_list_as_long_as_the_data_is_still_a_list(df):
    x, _ = make(df, "y ~ I(a %in% 5:34)").encode({"a": [4, 5, 35]})
    assert_array_equal(x[:, 0], [0, 1, 0])


def test_the_one_column_of_scale_can_be_picked_as_in_r(df):
    dataset = make(df, "y ~ scale(b)[, 1]")
    assert columns(dataset) == ("scale(b)[, 1]",)
    assert_allclose(dataset.encode(df[:2])[0][:, 0], (df.b[:2] - df.b.mean()) / df.b.std())


def test_one_row_of_a_frame_with_a_column_from_pandas_cut(df):
    df["band"] = pd.cut(df.a, [0, 2, 5, np.inf])
    dataset = make(df, "y ~ b + band")
    for row in (df.iloc[3], df.iloc[3].to_dict(), pd.DataFrame([df.iloc[3]])):
        assert_array_equal(dataset.encode(row)[0], x_of(dataset)[3:4])


def test_a_function_that_trims_only_the_extreme_rows_mixes_rows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["y", "x"])
    data.loc[5, "x"] = 50
    scope = {"trim": lambda x: x.clip(upper=x.mean() + 10 * np.std(x))}
    with pytest.raises(UnsupportedError, match="other rows"):
        from_formula("y ~ trim(x)", data, scope).encode(data)
