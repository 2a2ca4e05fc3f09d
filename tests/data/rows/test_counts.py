"""Rows that stand for several observations, and the terms that involve a factor."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sdrformula import SDR, SIR, DataError, SDRError, compare, sdr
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
    [
        ("k / 2", "whole numbers.*2.5.*use weights="),
        ("-k", "negative"),
        ("k * 1e15", "add up exactly"),
        ("g", "must be numbers"),
    ],
)
def test_what_is_no_count_is_refused(counted, counts, message):
    with pytest.raises(SDRError, match=message):
        make(counted, freq_weights=counts)


def test_a_count_may_have_rounding_error(df):
    assert set(rows(make(df, freq_weights=np.full(30, 0.29 * 100))).counts) == {29}


@pytest.mark.parametrize(
    "term",
    [
        "ns(b, 3)",
        "scale(b)",
        "poly(b, 2)",
        "normal_scores(b)",
        "I(b - mean(b))",
        "bs(b, knots = quantile(b, 0.3))",
    ],
)
def test_a_formula_learns_from_the_repeated_rows(counted, term):
    long = make(counted.loc[counted.index.repeat(counted.k)], f"y ~ {term}")
    for data in (counted, in_dask(counted)):
        table = gather(make(data, f"y ~ {term}", freq_weights="k").source)
        assert table.x.repeat(table.counts.astype(int), axis=0) == pytest.approx(rows(long).x)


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


class Binomial(SIR):
    """An estimator that has the option, so that only the reading of the rows is tested."""

    family: str | None = "binomial"


class TestTrials:
    @pytest.fixture
    def table(self):
        data = {"x": [1, 2, 3, 4, 5], "s": [0, 2, 0, 5, 4], "f": [3, 1, 0, 2, 0]}
        return pd.DataFrame(data, list("abcde"))

    @pytest.mark.parametrize(
        ("formula", "weights"), [("cbind(s, f) ~ x", None), ("s / pmax(s + f, 1) ~ x", "s + f")]
    )
    def test_successes_and_failures_are_rows_with_counts(self, table, formula, weights):
        dataset = SDR.from_formula(formula, table, Binomial, weights=weights).data
        for batch in (rows(dataset), rows(pickle.loads(pickle.dumps(dataset)))):
            found = np.column_stack([batch.x, batch.y, batch.counts, batch.weights]).T.tolist()
            assert found == [[1, 2, 2, 4, 4, 5], [0, 1, 0, 1, 0, 1], *[[3, 2, 1, 5, 2, 4]] * 2]
        given, index = dataset.fitted_rows()
        assert (list(index), dataset.n_zero_weight) == (list("abde"), 1)
        assert given.y[:, 0] == pytest.approx([0, 2 / 3, 5 / 7, 1])
        assert dataset.map_rows(lambda x: x, ["x"]).x.to_dict() == table.x.drop("c").to_dict()

    def test_both_kinds_of_weight_multiply_them(self, table):
        model = SDR(table[["s", "f"]], table.x, Binomial, freq_weights=[2] * 5, weights=table.x / 2)
        assert model.freq_weights.tolist() == [6, 4, 2, 10, 4, 8]
        assert_array_equal(model.weights, model.exog[:, 0] / 2)

    @pytest.mark.parametrize("response", ["x / 7", "as.numeric(x > 2)"])
    def test_other_weights_stay_case_weights(self, table, response):
        model = SDR.from_formula(f"{response} ~ x", table, Binomial, weights="s + f + 1")
        assert (model.freq_weights, len(model.exog)) == (None, 5)

    def test_a_change_of_family_reads_the_rows_again(self, table):
        plain = SDR.from_formula("cbind(s, f) ~ x", table, Binomial(family=None))
        binomial = plain.update(family="binomial")
        assert (plain.data.two_counts, binomial.data.two_counts) == (True, False)
        assert binomial.update(subset="x > 1").freq_weights.tolist() == [2, 1, 5, 2, 4]
        assert binomial.update(method="sir").endog.shape == plain.endog.shape == (5, 2)

    @pytest.mark.parametrize("response", ["cbind(s, f - s)", "cbind(s / 2, f)"])
    def test_what_are_no_counts_is_refused(self, table, response):
        with pytest.raises(DataError, match="whole numbers and not negative"):
            SDR.from_formula(f"{response} ~ x", table, Binomial)

    def test_a_table_its_rows_and_cbind_give_one_answer(self):
        rng = np.random.default_rng(0)
        people = pd.DataFrame(rng.integers(0, 3, (300, 2)), columns=["a", "b"])
        people["y"] = (rng.random(300) < 0.2 + 0.3 * people.a).astype(int)
        cells = people.value_counts().rename("n").reset_index()
        pairs = people.groupby(["a", "b"]).y.agg(s="sum", n="size").reset_index()
        expected = sdr("y ~ a + b", people)
        for res in (
            sdr("y ~ a + b", cells, freq_weights="n"),
            sdr("cbind(s, n - s) ~ a + b", pairs, Binomial),
            sdr("s / n ~ a + b", pairs, Binomial, weights="n"),
        ):
            assert res.eigenvalues.iloc[0] == pytest.approx(expected.eigenvalues.iloc[0])
            assert res.basis(1).to_numpy() == pytest.approx(expected.basis(1).to_numpy())
        assert res.transform().index.equals(pairs.index)
        table = compare(
            "cbind(s, n - s) ~ a + b", pairs, {"sir": "sir", "own": Binomial()}, d=1, folds=None
        )
        assert table.vs_sir.tolist() == pytest.approx([1, 1], abs=1e-12)
