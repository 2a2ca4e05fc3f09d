"""The mean on given indices, which is what `predict` gives."""

import numpy as np
import pytest
from scipy.special import expit

from sdrformula import SDR, TooLargeError
from sdrformula.engine.source import Batch, Response, Schema
from sdrformula.index.model import IndexModel

NUMBER = Schema((), (Response("y"),))
CLASSES = Schema((), (Response("y", ("a", "b", "c")),))


def fitted(rows, schema=NUMBER):
    schema = schema._replace(columns=tuple("uvw"[: rows.x.shape[1]]))
    return IndexModel.on_scores(rows, schema).predictor(rows)[0]


def test_with_as_many_centres_as_rows_it_does_not_interpolate():
    rng = np.random.default_rng(7)
    for _ in range(10):
        u = rng.normal(size=(60, 2))
        y = u[:, :1] ** 2 + u[:, 1:] + 0.5 * rng.normal(size=(60, 1))
        assert np.std(fitted(Batch(u, y)) - y) > 0.2


@pytest.mark.parametrize("n", [2, 3, 5, 30])
@pytest.mark.parametrize("d", [0, 1, 3])
def test_tiny_and_tied_samples_give_finite_predictions(n, d):
    rng = np.random.default_rng(n)
    rows = Batch(rng.integers(2, size=(n, d)).astype(float), rng.normal(size=(n, 1)))
    assert np.abs(fitted(rows)).max() < 10


def test_probabilities_are_close_to_the_truth_and_an_absent_class_has_none():
    rng = np.random.default_rng(2)
    u = rng.normal(size=(2000, 1))
    truth = expit(2 * u[:, 0] ** 2 - 2)
    y = 2.0 * (rng.random(2000) < truth)
    found = fitted(Batch(u, y[:, None]), CLASSES)
    assert np.abs(found[:, 2] - truth).mean() < 0.03
    assert not found[:, 1].any()
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_a_curve_does_not_chase_noise_where_that_is_large():
    rng, errors = np.random.default_rng(0), []
    for _ in range(5):
        u = rng.normal(size=(400, 1))
        y = u + 0.3 * np.exp(u) * rng.normal(size=u.shape)
        errors.append(np.std(fitted(Batch(u, y)) - u))
    assert np.mean(errors) < 0.06


def test_each_of_many_groups_has_its_own_curve():
    rng = np.random.default_rng(0)
    u, group = rng.uniform(-2, 2, (2600, 1)), np.arange(2600) % 52
    truth = rng.normal(size=(52, 1))[group] * np.sin(2 * u)
    rows = Batch(u, truth + 0.3 * rng.normal(size=u.shape), group=group)
    found = fitted(rows, NUMBER._replace(groups=tuple(map(str, range(52)))))
    assert np.std(found - truth) < 0.15


def test_counts_predict_as_copies_of_the_rows_do():
    rng = np.random.default_rng(0)
    x, counts = rng.normal(size=(51, 5)), rng.integers(1, 4, 51)
    y = x[:, 0] + x[:, 1] + 0.5 * rng.normal(size=51)
    copied = SDR(y.repeat(counts), x.repeat(counts, axis=0), "ols").fit()
    counted = SDR(y, x, "ols", freq_weights=counts).fit()
    np.testing.assert_allclose(counted.predict(x, d=1), copied.predict(x, d=1), atol=1e-8)


def test_thousands_of_classes_are_refused_at_once():
    y = np.arange(20_000.0)[:, None] % 2000
    schema = Schema((), (Response("y", tuple(map(str, range(2000)))),))
    with pytest.raises(TooLargeError, match="Merge rare classes"):
        fitted(Batch(np.arange(20_000.0)[:, None], y), schema)
