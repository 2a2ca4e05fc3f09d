import numpy as np
import pytest

from sdrformula import SDR, DataError, SDRError, slice_response

RULES = ["dr", "arc", "even"]


def sizes(y, k, rule="dr"):
    return slice_response(np.asarray(y, float), k, rule).sizes.tolist()


def test_dr_rule_gives_a_large_remainder_its_own_slice():
    assert sizes(range(100), 8) == [12] * 8 + [4]
    assert sizes(range(98), 8) == [12] * 7 + [14]


def test_arc_and_even_rules_spread_the_remainder():
    assert sizes(range(100), 8, "arc") == [13] * 4 + [12] * 4
    assert sorted(sizes(range(100), 8, "even")) == [12] * 4 + [13] * 4


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("sign", [1, -1])
def test_most_rows_tied_at_one_end_still_give_two_slices(rule, sign):
    assert sorted(sizes(sign * np.r_[np.arange(10), np.full(190, 10)], 8, rule)) == [10, 190]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("extra", [0, 30])
def test_values_equal_to_fifteen_digits_are_tied(rule, extra):
    y = np.r_[[0.3] * 10, [0.1 + 0.2] * 10, [1.0] * 10, 2 + np.arange(extra)]
    assert len(set(slice_response(y, 5, rule).labels[:20])) == 1


@pytest.mark.parametrize("rule", RULES)
def test_slices_are_ordered_intervals_that_keep_ties_together(rule):
    rng = np.random.default_rng(0)
    for _ in range(150):
        shares = rng.dirichlet(np.full(26, rng.choice([0.01, 0.1, 1])))  # up to all in one value
        y, k = np.r_[rng.choice(26, rng.integers(30, 91), p=shares), 26.0], int(rng.integers(2, 13))
        slices = slice_response(y, k, rule)
        order = np.argsort(y)
        steps = np.diff(slices.labels[order])
        assert slices.count >= 2
        assert set(steps) <= {0, 1}
        assert not steps[np.diff(y[order]) == 0].any()
        assert slices.sizes.tolist() == np.bincount(slices.labels).tolist()
        assert rule == "dr" or slices.count <= k


@pytest.mark.parametrize("k", [7, 300])
def test_long_responses_are_labelled_like_short_ones(k):
    y = np.random.default_rng(0).permutation(42_000).astype(float)
    assert (slice_response(y, k).labels == y // (42_000 // k)).all()


def test_cells_of_several_responses_stay_distinct():
    y = np.random.default_rng(0).normal(size=(480, 2))
    assert slice_response(y, (12, 2)).sizes.tolist() == [20] * 24


def test_the_root_of_the_slice_count_is_exact():
    y = np.random.default_rng(0).normal(size=(5**5 * 4, 5))
    assert slice_response(y, 5**5).count == 5**5


def test_user_labels_are_the_slices():
    x = np.random.default_rng(0).normal(size=(60, 2))
    y, labels = x[:, 0], np.repeat(["b", "c", "a"], [10, 20, 30])
    res = SDR(y, x, slicing=labels).fit()
    assert res.slices.sizes.tolist() == [30, 10, 20]
    np.testing.assert_allclose(res.eigenvalues, SDR(labels, x).fit().eigenvalues)
    with pytest.raises(SDRError, match="nslices does not apply"):
        SDR(y, x, slicing=labels, nslices=3).fit()
    with pytest.raises(DataError, match="one slice"):
        SDR(y, x, slicing=np.zeros(60)).fit()


def test_slices_of_single_rows_are_refused():
    x = np.random.default_rng(0).normal(size=(30, 2))
    with pytest.raises(DataError, match="single row"):
        SDR(x[:, 0], x, nslices=30).fit()


def test_the_default_does_not_make_slices_of_one_row():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(45, 20))
    res = SDR(x[:, 0] + 0.2 * rng.normal(size=45), x).fit()
    assert res.slices.sizes.tolist() == [5] * 9
    assert abs(np.corrcoef(res.transform()["Dir1"], x[:, 0])[0, 1]) > 0.8
    assert "nslices = 9" in res.to_r()
