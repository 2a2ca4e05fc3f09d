"""The prior odds, guarded from both sides: plain data keep the GLM, and mild structure is found."""

import numpy as np
import pytest

from sdrformula import SDR


def summaries(link, count=12, n=150):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(n, 3))
        res = SDR(link(x[:, 0], x[:, 1], rng), x, "auto", numdir=2).fit()
        yield res.dimension, " ".join(res.raw.method.notes(res.raw))


def test_a_linear_model_stays_one():
    found = list(summaries(lambda a, b, rng: a + rng.normal(size=len(a))))
    assert sum(d == 1 for d, _ in found) >= 11
    for phrase in ("is straight", "on its own scale.", "The mean carries"):
        assert sum(phrase in notes for _, notes in found) >= 11


@pytest.mark.parametrize(
    ("link", "phrase"),
    [
        (lambda a, b, rng: a + 0.3 * a**2 + rng.normal(size=len(a)), "bends"),
        (lambda a, b, rng: a + rng.standard_t(2, len(a)), "outliers down-weighted"),
        (lambda a, b, rng: np.exp((a + rng.normal(size=len(a))) / 2), "a log scale"),
    ],
)
def test_a_modest_departure_is_found(link, phrase):
    assert sum(phrase in notes for _, notes in summaries(link, 8)) >= 6


def test_a_modest_direction_is_found():
    first = summaries(lambda a, b, rng: 0.4 * a + rng.normal(size=len(a)), 8)
    second = summaries(lambda a, b, rng: a + 0.55 * b**2 + rng.normal(size=len(a)), 8)
    assert sum(d == 1 for d, _ in first) >= 6
    assert sum(d == 2 for d, _ in second) >= 6
