"""What opg, mave and auto must all satisfy."""

import itertools
import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sdrformula import (
    MAVE,
    OPG,
    SDR,
    Auto,
    DataError,
    SDRError,
    SDRWarning,
    TooLargeError,
)
from sdrformula import subspace_distance as distance

LOCAL = [kind(space=space) for kind in (OPG, MAVE) for space in ("mean", "central")]
local = pytest.mark.parametrize("method", LOCAL, ids=repr)
every = pytest.mark.parametrize("method", [*LOCAL, Auto()], ids=repr)

RNG = np.random.default_rng(0)
X = RNG.gamma(4, size=(250, 5)) / 2 - 2
E = RNG.normal(size=250)
Y = 2 * np.sin(X[:, 0]) + X[:, 1] ** 2 + 0.3 * E
AXES = np.eye(5)


@cache
def usual(method):
    return fit(method)


def fit(method, y=Y, x=X, **options):
    return SDR(y, x, method=method, **options).fit()


@every
def test_recovers_a_plane_from_skewed_predictors(method):
    assert distance(usual(method).basis(2), AXES[:, :2]) < 0.2


@every
def test_row_order_units_and_mixing_of_predictors_do_not_matter(method):
    rng = np.random.default_rng(1)
    order, mixing = rng.permutation(len(Y)), rng.normal(size=(5, 5)) * 10.0 ** np.arange(5)
    if method == Auto():  # its prior is on the columns as given
        mixing = np.diag(mixing.diagonal())
    moved = fit(method, 7 - 1e6 * Y[order], X[order] @ mixing + 3)
    assert distance(mixing @ moved.basis(2).to_numpy(), usual(method).basis(2)) < 1e-6


@every
def test_row_order_does_not_matter_in_a_designed_experiment(method):
    x = np.array(list(itertools.product(range(5), repeat=4)), float)
    rng = np.random.default_rng(0)
    y, order = x[:, 0] - x[:, 1] + rng.normal(size=len(x)) > 0, rng.permutation(len(x))
    basis = fit(method, y, x).basis(1)
    assert distance(fit(method, y[order], x[order]).basis(1), basis) < 1e-6
    assert distance(basis, [1, -1, 0, 0]) < 0.25


@every
def test_each_basis_is_the_same_in_any_order_of_asking_and_after_pickling(method):
    res = fit(method)
    copy = pickle.loads(pickle.dumps(res))
    upwards = [res.basis(d) for d in (1, 2, 3, 4)]
    for d in (4, 3, 2, 1):
        assert_allclose(copy.basis(d), upwards[d - 1], atol=1e-8)


@every
def test_unordered_classes_are_only_labels(method):
    codes = np.argmax(np.c_[X[:, 0], X[:, 1], 0.2 * E], axis=1)
    basis = fit(method, np.array(list("abc"))[codes]).basis(2)
    assert distance(basis, AXES[:, :2]) < 0.3
    assert distance(fit(method, np.array(list("bca"))[codes]).basis(2), basis) < 1e-6


@every
@pytest.mark.parametrize(("n", "p"), [(3, 2), (7, 5), (100, 1), (100, 2)])
def test_the_smallest_problems_give_a_full_basis(method, n, p):
    params = fit(method, Y[:n], X[:n, :p]).params
    assert np.linalg.matrix_rank(params) == min(p, 4)


@every
def test_aliased_columns_are_dropped(method):
    with pytest.warns(SDRWarning, match="Dropped"):
        res = fit(method, x=np.c_[X, X[:, 0] + X[:, 1]])
    assert res.dropped == ["x6"]
    assert_allclose(res.basis(2), usual(method).basis(2), atol=1e-6)


@every
def test_what_is_not_supported_is_refused(method):
    with pytest.raises(DataError, match="60 classes"):
        fit(method, np.array([f"c{i % 60}" for i in range(250)]))
    if method != Auto():
        with pytest.raises(DataError, match="more rows than"):
            fit(method, Y[:4], X[:4])


@local
def test_copies_of_every_row_change_no_bandwidth(method):
    assert_allclose(
        fit(method, np.tile(Y, 30), np.tile(X, (30, 1))).basis(2), usual(method).basis(2)
    )


@local
def test_weights_are_copies_on_any_scale(method):
    counts = 1 + np.arange(250) % 3
    repeated = fit(method, Y.repeat(counts), X.repeat(counts, axis=0)).basis(2)
    assert distance(fit(method, weights=1e-7 * counts).basis(2), repeated) < 1e-6


def test_for_auto_counts_are_copies_and_weights_have_no_scale():
    counts = 1 + np.arange(250) % 3
    repeated = fit("auto", Y.repeat(counts), X.repeat(counts, axis=0), numdir=2)
    assert_allclose(fit("auto", freq_weights=counts, numdir=2).params, repeated.params, atol=1e-6)
    small, large = (fit("auto", weights=unit * counts, numdir=2) for unit in (1e-7, 1e3))
    assert_allclose(small.params, large.params, atol=1e-6)


@every
def test_weights_decide_which_rows_count(method):
    first = np.arange(250) % 2 == 0
    y = np.where(first, X[:, 0], X[:, 1]) + 0.2 * E
    for axis, favoured in enumerate([first, ~first]):
        basis = fit(method, y, weights=np.where(favoured, 1, 1e-4), numdir=1).basis(1)
        assert distance(basis, AXES[axis]) < 0.15


@every
def test_groups_have_their_own_links_on_one_subspace(method):
    group, u = np.arange(250) % 3, X[:, 0] - X[:, 1]
    y = np.choose(group, [u, 5 - u, np.abs(u)]) + 0.2 * E
    res = fit(method, y, X + 3.0 * group[:, None], group=group)
    assert distance(res.basis(1), [1, -1, 0, 0, 0]) < 0.1
    assert res.dimension in (1, None)


def test_too_many_predictors_are_refused_before_any_work():
    x = np.random.default_rng(0).random((1100, 1000))
    for method in ("opg", "auto"):
        with pytest.raises(TooLargeError, match="sparse"):
            fit(method, x[:, 0], x)


def test_too_many_responses_are_refused_before_any_work():
    y = np.random.default_rng(0).random((20_000, 80))
    with pytest.raises(TooLargeError, match="fewer responses"):
        fit(OPG(space="central"), y, y[:, :3])


def test_an_unknown_space_is_an_error():
    with pytest.raises(SDRError, match="Did you mean 'central'"):
        fit("mave", space="centre")
