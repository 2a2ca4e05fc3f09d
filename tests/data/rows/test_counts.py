"""Rows that stand for several observations, and the terms that involve a factor."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sdrformula import SDR, DataError
from sdrformula.data import Encoding
from tests.data.helpers import columns, make, rows
from tests.data.lazy.helpers import assert_same, gather, in_dask


@pytest.fixture
def counted(df):
    return df.assign(k=np.resize([2, 0, 5, 1], 30))


def test_counts_multiply_the_case_weights_and_zero_rows_go(counted):
    dataset, kept = make(counted, freq_weights="k", weights="b"), counted[counted.k > 0]
    assert columns(dataset) == ("a", "gv", "gw")
    assert_array_equal(rows(dataset).counts, kept.k)
    assert_array_equal(rows(dataset).weights, kept.k * kept.b)
    assert (rows(dataset).nobs, dataset.n_zero_weight) == (counted.k.sum(), 8)


def test_the_model_keeps_the_two_kinds_of_weight_apart(counted):
    model = SDR.from_formula("y ~ a", counted, freq_weights="k")
    assert model.weights is None
    assert_array_equal(model.freq_weights, counted.k[counted.k > 0])
    assert model.update(weights="b").weights == pytest.approx(counted.b[counted.k > 0])
    assert model.update(freq_weights=None).freq_weights is None
    assert 'freq_weights="k"' in model.call()
    assert_array_equal(pickle.loads(pickle.dumps(model)).freq_weights, model.freq_weights)


@pytest.mark.parametrize(
    ("counts", "message"),
    [("k / 2", "whole numbers.*2.5.*use weights="), ("-k", "negative"), ("g", "must be numbers")],
)
def test_what_is_no_count_is_refused(counted, counts, message):
    with pytest.raises(DataError, match=message):
        make(counted, freq_weights=counts)


def test_a_count_may_have_rounding_error(df):
    assert set(rows(make(df, freq_weights=np.full(30, 0.29 * 100))).counts) == {29}


def test_partitions_give_the_same_counts(counted):
    tall = counted.sample(400, replace=True, random_state=0, ignore_index=True)
    lazy, whole = (make(data, freq_weights="k", weights="b") for data in (in_dask(tall), tall))
    assert_same(gather(lazy.source), rows(whole))
    assert lazy.schema == whole.schema


def test_factor_terms_know_their_margins(df):
    dataset = make(df, "y ~ a + b * g + a:b")
    assert columns(dataset) == ("a", "b", "gv", "gw", "b:gv", "b:gw", "a:b")
    assert dataset.schema.factors == (((2, 3), ()), ((4, 5), (1, 2, 3)))
    assert dataset.keep([1, 3]).schema.factors == (((1, 2), (0,)),)
    assert Encoding.from_dict(dataset.encoding.to_dict()).schema == dataset.schema
