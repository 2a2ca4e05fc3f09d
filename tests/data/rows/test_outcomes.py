"""Responses, groups and slice labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sdrformula.engine.source import Response
from sdrformula.errors import DataError
from tests.data.helpers import make, rows


def test_class_responses(df):
    df["k"] = pd.Categorical(df.g, ["w", "none", "v", "u"], ordered=True)
    assert make(df, "k ~ b").source.schema.responses == (Response("k", ("w", "v", "u"), True),)
    assert make(df, "g ~ b").endog().tolist() == df.g.tolist()
    flags = make(df, "a > 4 ~ b")
    assert flags.source.schema.responses[0].levels == ("FALSE", "TRUE")
    assert flags.endog().tolist() == (df.a > 4).tolist()
    assert rows(make(df, "~ b")).y.shape == (30, 0)
    assert_array_equal(make(df, "cbind(y, log(a)) ~ .").endog(), np.c_[df.y, np.log(df.a)])


@pytest.mark.parametrize("group", ["~ g + h", "~ g:h", ["g", "h"]])
def test_crossed_groups_do_not_depend_on_row_order(df, group):
    df["h"] = np.where(df.g == "u", 10, np.resize([10, 2], 30))
    for data in (df, df[::-1]):
        dataset = make(data, group=group)
        schema = dataset.source.schema
        assert schema.groups == ("u:10", "v:2", "v:10", "w:2", "w:10")
        assert schema.columns == ("a", "b")
        cells = np.array(schema.groups)[rows(dataset).group]
        assert cells.tolist() == (data.g + ":" + data.h.astype(str)).tolist()


def test_groups_as_a_frame(df):
    df["h"] = np.resize([1, 2], 30)
    by_frame, by_name = (make(df, "y ~ b", group=g) for g in (df[["g", "h"]], "~ g + h"))
    assert by_frame.source.schema == by_name.source.schema
    assert_array_equal(rows(by_frame).group, rows(by_name).group)


def test_slice_labels_are_sorted(df):
    assert rows(make(df, labels=np.resize([10, 2, 3], 30))).labels[:3].tolist() == [2, 0, 1]
    assert make(df, labels="g").source.schema.columns == ("a", "b")


def test_groups_are_never_merged_by_their_names(df):
    df = df.assign(g=np.resize(["a:b", "a"], 30), h=np.resize(["c", "b:c"], 30))
    with pytest.raises(DataError, match="Two groups would be called 'a:b:c'"):
        make(df, group="~ g + h")


def test_groups_of_new_rows(df):
    df["h"] = np.where(df.g == "u", 1, np.resize([1, 2], 30))
    dataset = make(df, group="~ g + h")
    new = df[:4].assign(g=["u", "v", "w", None])
    found = dataset.new_rows(new)[0]
    assert found.group[:3].tolist() == rows(dataset).group[:3].tolist()
    assert np.isnan(found.x).all(axis=1).tolist() == [False, False, False, True]
    with pytest.raises(DataError, match="'u:2' was not in the fit"):
        dataset.new_rows(new.assign(h=2))
    with pytest.raises(DataError, match="g has 1 value"):
        dataset.new_rows(new.to_dict("list") | {"g": ["u"]})
    for group in (df.g, df[["g", "h"]]):
        with pytest.raises(DataError, match="group= was an array"):
            make(df, "y ~ b", group=group).new_rows(df)
