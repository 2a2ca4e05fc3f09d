"""The user's variables behind the terms, and the fitted rows with some of them changed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sdrformula import DataError, UnsupportedError
from sdrformula.data import from_arrays, from_formula
from tests.data.helpers import SCOPE, make, rows
from tests.data.lazy.helpers import in_dask


@pytest.fixture
def data(df):
    return df.assign(
        k=np.resize([4, 8, 6, 6, 4], 30),
        ill=df.y > 0,
        t=np.linspace(1, 3, 30).astype("float32"),
        site=np.resize([10, 20], 30),
        z=np.cos(np.arange(30)),
        dose=pd.Categorical(np.resize([5, 1, 1, 5], 30), [9, 5, 1]),
    )


@pytest.fixture
def dataset(data):
    return from_formula(
        "y ~ ns(b, 2) + scale(b):ill + twice(b, 2) + relevel(g, 'w') + cut(a, c(0, 4, 9)) + dose",
        data,
        SCOPE,
        covariates="~ factor(k) + z + I(z^2) + offset(log(t))",
        group="site",
        subset="z < 0.95",
    )


def test_each_variable_is_listed_once_with_its_part(dataset, data):
    found = {variable.name: variable for variable in dataset.variables()}
    assert list(found) == ["b", "ill", "g", "a", "dose", "k", "z", "t", "site"]
    assert {name: v.levels for name, v in found.items() if v.levels} == {
        "ill": (False, True),
        "g": ("w", "u", "v"),
        "dose": (5, 1),
        "k": (4, 6, 8),
        "site": (10, 20),
    }
    assert (found["ill"].labels, found["k"].labels) == (("FALSE", "TRUE"), ("4", "6", "8"))
    assert_array_equal(found["b"].values, data.b[data.z < 0.95])
    for flag, name in [("offset_only", "t"), ("group_only", "site"), ("stepped", "a")]:
        assert [v.name for v in found.values() if getattr(v, flag)] == [name]


@pytest.mark.parametrize(
    "changes",
    [{}, {"b": 1.5}, {"g": "v", "ill": True}, {"a": 7, "dose": 1}, {"k": 8, "t": 2}, {"site": 20}],
)
def test_changed_rows_are_new_rows(dataset, data, changes):
    changes = changes | {"z": np.sin(np.arange(dataset.source.n))} if "k" in changes else changes
    found = dataset.altered(changes)
    expected = dataset.new_rows(data.iloc[dataset.rows].assign(**changes))[0]
    for name in ("x", "group", "covariates", "offset"):
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-12, 1e-14, err_msg=name)
    assert_array_equal(found.y, rows(dataset).y)


def test_a_row_that_has_no_value_is_blank(dataset):
    a = np.r_[100, np.ones(dataset.source.n - 1)]
    assert np.isnan(dataset.altered({"a": a}).x).all(axis=1).tolist() == (a == 100).tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dos": 1}, "no variable 'dos'. Did you mean 'dose'"),
        ({"g": "U"}, "no level 'U' in the fit. Did you mean 'u'"),
        ({"k": 5}, "Its levels are 4, 6, 8"),
        ({"g": None}, "no level"),
        ({"b": "high"}, "b is a number"),
        ({"b": [1, 2]}, "one for each"),
        ({"t": 0}, "infinite"),
    ],
)
def test_mistakes_are_named(dataset, changes, message):
    with pytest.raises(DataError, match=message):
        dataset.altered(changes)


def test_a_call_that_mixes_rows_cannot_be_changed(df):
    with pytest.raises(UnsupportedError, match="depends on the other rows"):
        make(df, "y ~ rank(b)").altered({"b": 1})


def test_the_columns_of_arrays_matrices_and_frames_are_variables(df):
    x = df[["a", "b"]].to_numpy()
    plain = from_arrays(df.y.to_numpy(), x)
    assert [variable.name for variable in plain.variables()] == ["x1", "x2"]
    assert_array_equal(plain.altered({"x2": 0}).x, x * [1, 0])
    dataset = from_formula("y ~ X + I(X[, 2]^2) + d$g + d[['b']]", df[["y"]], {"X": x, "d": df})
    inputs = [sorted(dataset.term_inputs(term)) for term in dataset.terms]
    assert inputs == [["X1", "X2"], ["X2"], ["d$g"], ["d$b"]]
    found = dataset.altered({"X2": 3, "d$g": "w"}).x
    assert_array_equal(found, np.column_stack([df.a, np.tile([3, 9, 0, 1], (30, 1)), df.b]))


def test_the_inputs_of_a_term_leave_out_what_is_remembered(df):
    for data in (df, in_dask(pd.concat([df] * 14, ignore_index=True))):
        dataset = make(data, "y ~ I(a - mean(b)) + log(b):g")
        assert [dataset.term_inputs(term) for term in dataset.terms] == [{"a"}, {"b", "g"}]
