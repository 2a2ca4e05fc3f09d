"""Bounded samples, the order of rows, and copies among them."""

import numpy as np
import pytest

from sdrformula import SDR
from sdrformula.engine.source import Batch, Response, Schema
from sdrformula.engine.subsample import repeated_share, sort_by, thin

NUMBER = Schema((), (Response("y"),))
CLASSES = Schema((), (Response("y", ("a", "b", "c")),))


def test_thinning_keeps_a_rare_class_and_every_class_its_weight():
    rng = np.random.default_rng(3)
    y = np.repeat([0.0, 1.0, 2.0], [30_000, 10_000, 7])
    rows = Batch(rng.normal(size=(len(y), 1)), y[:, None], rng.uniform(0.5, 2, len(y)))
    few = thin(rows, CLASSES, 1000)
    assert few.n < 1100
    assert (few.y == 2).sum() == 7
    totals = [np.bincount(part.y[:, 0].astype(int), part.weights) for part in (few, rows)]
    np.testing.assert_allclose(*totals, rtol=0.01)


def test_rare_large_responses_survive_thinning():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 2))
    y = (rng.random(100_000) < 0.001) * np.exp(2 * rng.normal(size=100_000))
    assert SDR(y, x).fit().predict(x[:1], d=0).iloc[0] == pytest.approx(y.mean(), rel=0.002)
    few = thin(Batch(x, np.sign(y)[:, None]), NUMBER, 1000, tails=True)
    assert few.y.sum() == np.count_nonzero(y)


def test_identical_rows_are_replicates_where_they_could_agree_by_chance():
    rng = np.random.default_rng(0)
    design, dose = rng.integers(2, size=(2000, 6)), rng.integers(60, size=(2000, 1))
    rare, exact = rng.random((2000, 1)) < 0.005, design[:, :1] ^ design[:, 1:2]
    for x, y in (design, rare), (design, exact), (dose ** [1, 2, 3], rare):
        assert repeated_share(Batch(x * 1.0, y * 1.0)) == 0
    measured = Batch(design * 1.0, rng.normal(size=(2000, 1))).take(np.arange(4000) % 2000)
    assert repeated_share(measured) == 0.5


def test_sorting_by_several_keys_is_lexicographic_and_ranks_copies_alike():
    keys = np.random.default_rng(0).integers(4, size=(3, 100))
    order, ranks = sort_by(keys)
    distinct, expected = np.unique(keys.T, axis=0, return_inverse=True)
    np.testing.assert_array_equal(keys.T[order], distinct[ranks])
    np.testing.assert_array_equal(ranks, np.sort(expected.ravel()))
