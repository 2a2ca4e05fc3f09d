"""An encoding holds no rows, survives JSON, and runs nothing that the reader did not pass."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sdrformula.data import Encoding, from_arrays, from_formula
from sdrformula.errors import DataError, FormulaError, SDRError
from tests.data.formula import test_live_r
from tests.data.helpers import SCOPE, STATEFUL, make


def through_json(dataset, context=None):
    text = json.dumps(dataset.encoding.to_dict(), allow_nan=False)
    return Encoding.from_dict(json.loads(text), context)


def test_every_function_is_replayed_from_json():
    frame, scope = test_live_r.FRAME, test_live_r.SCOPE
    new = dict(frame.items()) | {"X": scope["X"], "M": scope["M"]}
    extra = ["yeo_johnson(X)", "np.square(a)", "I(a * np.pi)", "I(a + 0.30000000000000004)"]
    for term in [*test_live_r.TERMS, *extra]:
        if not term.startswith(("rank", "cumsum", "seq_along", "I(a * seq(")):  # which mix rows
            dataset = test_live_r.ours(frame, f"y ~ {term}")
            loaded = through_json(dataset)
            assert loaded.schema == dataset.source.schema
            assert_array_equal(loaded.encode(new)[0], dataset.encode(new)[0], term)


def test_no_training_value_is_kept():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"y": rng.normal(size=5000), "b": rng.normal(size=5000)})
    df["g"], outside = rng.choice(["u", "v"], 5000), rng.normal(size=5000)
    formula = 'y ~ ns(b, 3) + I(b - mean(b[g == "u"])) + scale(outside)'
    dataset = from_formula(
        formula, df, {"outside": outside}, weights=df.b**2, cluster=df.index // 2
    )
    assert len(json.dumps(dataset.encoding.to_dict())) < 2000
    assert len(pickle.dumps(dataset.encoding)) < 4000


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([3, 1, 200000], dtype="int32"),
        pd.Series([0.1, 0.2, 0.5], dtype="float32"),
        pd.Series([True, False, True]),
        pd.Series(["b", "a", "c"]),
        pd.Series(["b", "a", "c"], dtype="string"),
        pd.Series([3, 1, 2], dtype="Int64"),
        pd.cut(pd.Series([0.5, 1.5, 3]), [0, 1, 2.5, 4]),
        pd.Series(np.array([1, 5, 2], "m8[us]") * 10**6),
        pd.Series(pd.Categorical([2, 1, 7], [7, 2, 1, 0], ordered=True)),
        pd.Series(pd.date_range("2020", periods=3, tz="Asia/Tokyo", unit="us")),
    ],
)
def test_classes_and_groups(df, labels):
    df["k"] = pd.concat([labels] * 10, ignore_index=True)
    dataset = make(df, "factor(k) ~ b", group="~ k + I(a > 3)")
    loaded = through_json(dataset)
    assert str(loaded.classes[0].dtype) == str(df.k.dtype)
    assert (
        loaded.classes[0][dataset.source.outcomes().y[:, 0].astype(int)].tolist() == df.k.tolist()
    )
    assert_array_equal(loaded.new_rows(df)[0].group, dataset.source.outcomes().group)


def test_arrays(df):
    x = df[["a", "b"]].to_numpy()
    loaded = through_json(from_arrays(df.y, x, group=df.g))
    assert_array_equal(loaded.encode(x)[0], x)
    with pytest.raises(DataError, match="group= was an array"):
        loaded.new_rows(x)


def test_own_functions_come_only_from_the_context(df):
    dataset = from_formula(STATEFUL, df, SCOPE)
    with pytest.raises(FormulaError, match=r"context=\{'twice': \.\.\.\}"):
        through_json(dataset)
    assert_array_equal(through_json(dataset, SCOPE).encode(df)[0], dataset.encode(df)[0])


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("function", ["np.save", "pd.to_pickle", "np.lib.npyio.save", "open"])
def test_an_edited_file_reaches_no_other_function(df, tmp_path, function, listed):
    saved = make(df, "y ~ log(b)").encoding.to_dict()
    saved["variables"][0]["expression"] = f"{function}({json.dumps(str(tmp_path / 'x'))}, b)"
    saved["functions"] = [function] * listed
    with pytest.raises(FormulaError, match=function):
        Encoding.from_dict(saved, {"np": np, "pd": pd}).encode(df)
    assert not list(tmp_path.iterdir())


def test_a_damaged_file(df):
    saved = make(df, "y ~ scale(b) + g").encoding.to_dict()
    without_state = saved | {"states": {}}
    for damaged in (
        without_state,
        *({k: v for k, v in saved.items() if k != key} for key in saved),
    ):
        with pytest.raises(SDRError, match="fault"):
            Encoding.from_dict(damaged)
