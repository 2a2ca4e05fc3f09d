"""What a dataset does after it is made: new rows, terms, updates, isolation and pickling."""

import gc
import pickle
import re
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sdrformula.data import caller_scope, from_arrays, from_formula
from sdrformula.errors import DataError, SDRError, SDRWarning, UnsupportedError

STATEFUL = (
    "y ~ scale(b) + poly(b, 2):g + ns(b, 3) + I(b/np.std(b) - mean(a)) + factor(a) + cut(b, 3)"
    " + as.numeric(factor(g)) + twice(b, k)"
)
SCOPE = {"twice": lambda x, k: k * x, "k": 2}


def x_of(dataset):
    return dataset.source.rows("").x


def columns(dataset):
    return dataset.source.schema.columns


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


def test_terms_select_and_keep(df):
    dataset = from_formula("y ~ a*g + log(b)", df, {})
    assert dataset.terms[3] == ("a:g", (4, 5), {"a", "g"})
    assert dataset.select("~ . - log( b )") == (0, 1, 3)
    assert dataset.select("~ g:a + a") == dataset.select(["g:a", "a"]) == (0, 3)
    assert dataset.select("~ 1") == ()
    for choice in ("~ . - log(a)", "~ log(a)", ["log(a)"]):
        with pytest.raises(SDRError, match=r"Did you mean 'log\(b\)'"):
            dataset.select(choice)
    with pytest.raises(SDRError, match="another response"):
        dataset.select("b ~ a")
    kept = dataset.keep([2, 1])
    assert (kept.formula, columns(kept)) == ("y ~ g + log(b)", ("gv", "gw", "log(b)"))
    assert_array_equal(x_of(kept), x_of(dataset)[:, 1:4])
    assert_array_equal(kept.encode(df[["b", "g"]])[0], x_of(kept))


def test_update(df):
    dataset = from_formula("y ~ .", df, {}, subset="a > 1")
    assert (
        dataset.update("log(. + 9) ~ . - g + I(b^2)", {}).formula == "log(y + 9) ~ a + b + I(b^2)"
    )
    assert columns(dataset.update(None, {}, group="g")) == ("a", "b")
    assert dataset.update(None, {}, weights="b").names[:3] == ("b", None, "a > 1")
    assert dataset.update(None, {}, subset=None).source.n == 30
    assert columns(dataset.update(None, {}, data=df.drop(columns="g"))) == ("a", "b")
    with pytest.raises(SDRError, match="'bb'"):
        dataset.update("~ . - bb", {})
    with pytest.raises(SDRError, match="Did you mean 'weights'"):
        dataset.update(None, {}, weight="b")
    with pytest.warns(SDRWarning, match="Removing b changes nothing"):
        from_formula("y ~ a + log(b)", df, {}).update("~ . - b", {})


def test_arrays_have_terms_too():
    x = np.random.default_rng(0).uniform(1, 2, (9, 3))
    dataset = from_arrays(x[:, 0] ** 2, x)
    assert dataset.select("~ . - x2") == (0, 2)
    assert dataset.in_r()[0].text() == "y ~ x1 + x2 + x3"
    updated = dataset.update("~ . - x1 + log(x1)", {}, weights=np.arange(9))
    expected = np.column_stack([x[:, 1:], np.log(x[:, 0])])
    assert_array_equal(x_of(updated), expected[1:])
    assert_array_equal(updated.encode(x)[0], expected)
    for new in (x, x[:, [0, 2]]):
        assert_array_equal(dataset.keep([0, 2]).encode(new)[0], x[:, [0, 2]])


def test_the_formula_in_the_vocabulary_of_r(df):
    scope = SCOPE | {"X": df[["a", "b"]].to_numpy(), "low": -0.1}
    dataset = from_formula("y ~ np.log(b) + C(g) + I(low**k * a) + twice(b, k) + X", df, scope)
    formula, variables = dataset.in_r()
    assert formula.text() == "y ~ log(b) + as.factor(g) + I((-0.1)^2 * a) + `twice(b, k)` + X"
    assert list(variables) == ["y", "b", "g", "a", "twice(b, k)", "X"]


@pytest.mark.parametrize("n", [10, 30_000])
def test_later_edits_do_not_reach_a_dataset(n):
    values = np.random.default_rng(0).uniform(1, 2, (n, 3))
    y, X, w = values[:, 0].copy(), values[:, 1:].copy(), values[:, 0].copy()
    frame = pd.DataFrame(values, columns=["y", "x1", "x2"], copy=True)
    series = pd.Series(y, copy=True)
    datasets = [
        from_formula("y ~ .", frame, {}, weights=w),
        from_formula("y ~ X", None, {"y": series, "X": X}),
        from_formula("y ~ .", {"y": y, "x1": X[:, 0], "x2": X[:, 1]}, {}),
        from_arrays(y, X),
        from_arrays(series, frame.iloc[:, 1:]),
        from_arrays(frame[["y"]], X, weights=series),
    ]
    gc.collect()
    frame.iloc[:, :] = series.iloc[:] = y[:] = X[:] = w[:] = 0.0
    for dataset in datasets:
        for version in (dataset, dataset.update(None, {})):
            assert_array_equal(np.column_stack([version.endog(), x_of(version)]), values)
        assert not x_of(dataset).flags.writeable


def test_the_callers_namespace_is_not_held(df):
    class Bystander:
        pass

    def caller():
        bystander, k = Bystander(), 2  # noqa: F841
        return from_formula("y ~ I(b^k)", df, caller_scope()), weakref.ref(bystander)

    dataset, bystander = caller()
    assert bystander() is None
    assert_array_equal(dataset.encode(df)[0][:, 0], df.b**2)


def test_a_pickle_still_encodes_and_updates(df):
    df.loc[3, "b"] = np.nan
    df["spare"] = 1.0
    dataset = from_formula(STATEFUL, df, SCOPE, missing="drop", group="g")
    loaded = pickle.loads(pickle.dumps(dataset))
    for ours, theirs in zip(dataset.source.rows(""), loaded.source.rows(""), strict=True):
        assert_array_equal(ours, theirs)
    assert_array_equal(loaded.encode(df[:5])[0], dataset.encode(df[:5])[0])
    assert_array_equal(x_of(loaded.update("~ twice(a, k)", {}))[:, 0], 2 * df.a)
    with pytest.raises(DataError, match=r"'spare'.*data="):
        loaded.update("~ . + spare", {"spare": df.y})
    assert columns(loaded.update("~ spare", {}, data=df)) == ("spare",)


def test_a_pickle_holds_each_column_in_use_once():
    values = np.random.default_rng(0).normal(size=(2000, 40))
    frame = pd.DataFrame(values).add_prefix("x")
    used = values[:, :20]
    for dataset in (
        from_formula("x39 ~ " + " + ".join(frame.columns[:20]), frame, {}),
        from_formula("y ~ X", None, {"y": values[:, 39], "X": used}),
        from_arrays(values[:, 39], used),
        from_arrays(frame.x39, frame.iloc[:, :39]).keep(range(20)),
    ):
        source = dataset.source.with_outcomes(dataset.source.outcomes())
        assert len(dataset.terms) in (1, 20)
        saved = pickle.dumps((dataset, source))
        assert len(saved) < 1.3 * used.nbytes
        assert_array_equal(pickle.loads(saved)[1].rows("").x, used)
