"""Cross-validation and the BIC, on data that could mislead them."""

import numpy as np
import pytest

from sdrformula import SDR, SDRError, UnsupportedError
from sdrformula.engine.source import Batch
from sdrformula.inference.crossval import cross_validated_error, cv_table
from sdrformula.inference.folds import fold_counts


def assign_folds(rows, folds, rng):
    """The fold of each row, which must lie in just one."""
    counts = fold_counts(rows, folds, rng)
    assert (np.count_nonzero(counts, axis=0) == 1).all()
    return counts.argmax(axis=0)


@pytest.mark.parametrize("rng", [None, 0])
def test_copies_of_a_row_share_a_fold(rng):
    random = np.random.default_rng(0)
    rows = Batch(random.normal(size=(60, 3)), random.integers(2, size=(60, 1)).astype(float))
    drawn = np.append(np.arange(60), random.integers(60, size=100))
    fold = assign_folds(rows.take(drawn), 5, rng)
    np.testing.assert_array_equal(fold, fold[drawn])
    assert np.bincount(fold[:60]).tolist() == [12] * 5
    with pytest.raises(SDRError, match="folds must be"):
        assign_folds(rows.take(drawn), 61, rng)


def test_entering_every_row_three_times_earns_noise_no_credit():
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=100), rng.normal(size=(100, 5))
    once, thrice = (SDR(np.tile(y, k), np.tile(x, (k, 1)), "phdy", numdir=2).fit() for k in (1, 3))
    once, thrice = cv_table(once.raw), cv_table(thrice.raw)
    assert thrice.error.min() >= once.error.min()
    assert thrice.criterion.idxmin() == 0
    np.testing.assert_allclose(thrice.criterion - thrice.error, once.criterion - once.error)


def test_a_gap_between_groups_does_not_hide_a_direction():
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(400, 3)), np.arange(400) % 2
    y = x[:, 0] + 20 * group + 0.5 * rng.normal(size=400)
    choice = SDR(y, x, group=group).fit().select_dimension("cv")
    assert choice.d == 1
    np.testing.assert_allclose(choice.table["error"][:2], [1, 0.25 / 1.25], atol=0.04)


@pytest.mark.parametrize("method", ["sir", "save"])
@pytest.mark.parametrize("dummies", [False, True])
def test_bic_seldom_takes_long_tails_for_structure(method, dummies):
    rng, chosen = np.random.default_rng(0), []
    for _ in range(20):
        x = np.exp(rng.normal(size=(300, 5)))
        if dummies:
            x = np.hstack([np.log(x[:, :3]), rng.random((300, 2)) < 0.03])
        chosen.append(SDR(rng.normal(size=300), x, method).fit().select_dimension("bic").d)
    assert np.count_nonzero(chosen) <= 2


@pytest.fixture(scope="module")
def two_directions():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(300, 5))
    return x[:, 0] / (0.5 + (x[:, 1] + 1.5) ** 2) + 0.2 * rng.normal(size=300), x


def test_the_error_falls_until_the_true_dimension(two_directions):
    errors = cross_validated_error(SDR(*two_directions).fit().raw, range(4))
    assert errors.shape == (5, 4)
    none, one, two, three = errors.mean(axis=0)
    assert none == pytest.approx(1, abs=0.02)
    assert two < one / 2 < 0.4
    assert three > 0.9 * two


def test_row_order_and_units_do_not_change_the_error(two_directions):
    y, x = two_directions
    y, order = y.round(1), np.random.default_rng(5).permutation(len(y))
    moved = SDR(y[order] * 8, x[order] * [1, 10, 1e3, 0.1, 5] + 3)
    errors = [cross_validated_error(model.fit().raw, [1, 2]) for model in (SDR(y, x), moved)]
    np.testing.assert_allclose(*errors, rtol=1e-6)


def test_directions_that_fit_noise_get_no_credit():
    rng = np.random.default_rng(6)
    y = rng.normal(size=100)
    res = SDR(y, rng.normal(size=(100, 50)), "ols").fit()
    assert np.mean((res.predict(d=1) - y) ** 2) < 0.7 * y.var()
    assert cross_validated_error(res.raw, [1]).mean() > 1.3


def test_folds_are_balanced_and_follow_the_seed(two_directions):
    y, x = two_directions
    rows = Batch(x, (y[:, None] > 0.5).astype(float))
    fold = assign_folds(rows, 5, 1)
    assert np.ptp(np.bincount(fold[y > 0.5])) <= 1
    assert (fold == assign_folds(rows, 5, 1)).all()
    assert (fold != assign_folds(rows, 5, 2)).any()


def test_a_cluster_stays_in_one_fold(two_directions):
    y, x = two_directions
    cluster = np.arange(300) % 23
    fold = assign_folds(Batch(x, y[:, None], cluster=cluster), 5, None)
    assert (fold == fold[:23][cluster]).all()
    assert sorted(np.bincount(fold[:23])) == [4, 4, 5, 5, 5]
    with pytest.raises(SDRError, match="23 clusters cannot fill 30 folds"):
        assign_folds(Batch(x, y[:, None], cluster=cluster), 30, None)


def test_bad_requests(two_directions):
    y, x = two_directions
    with pytest.raises(SDRError, match="folds must be"):
        cross_validated_error(SDR(y, x).fit().raw, [1], folds=1)
    with pytest.raises(SDRError, match="rng must be"):
        cross_validated_error(SDR(y, x).fit().raw, [1], rng=-1)
    with pytest.raises(SDRError, match="folds left out"):
        cross_validated_error(SDR(y[:6], x[:6], "ols").fit().raw, [1], folds=2)
    with pytest.raises(UnsupportedError, match="needs a response"):
        cross_validated_error(SDR(None, x[np.abs(x[:, 0]) < 1], "convex").fit().raw, [1])


def test_the_observations_in_a_tables_cell_are_shared_among_the_folds():
    x, y = np.array([[0.0], [0], [1], [1]]), np.array([[0.0], [1], [0], [1]])
    sizes = np.array([103.0, 7, 1, 1e9])
    counts = fold_counts(Batch(x, y, sizes, counts=sizes), 5, None)
    np.testing.assert_array_equal(counts.sum(axis=0), sizes)
    assert np.ptp(counts, axis=0).max() <= 2
