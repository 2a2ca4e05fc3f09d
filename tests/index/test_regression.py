"""Penalised least squares and its evidence, against the normal algebra written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sdrformula.index.regression import Levels, Noise, Regression, gram_matrix, kronecker_sum
from tests.index.rows import rows_of

N = 80
RNG = np.random.default_rng(0)
X, W = np.c_[np.ones(N), RNG.normal(size=(N, 7))], RNG.uniform(0.5, 2, N)
Y = X @ RNG.normal(size=8) / 2 + RNG.normal(size=N) / np.sqrt(W)
FIXED = np.array([1e-12, 1e-12, 3])  # a constant, a covariate and a slope


def solved(y=Y, levels=None):
    regression = Regression(X.T, W[:, None, None], FIXED[:, None], 2, levels)
    return regression, regression.solve((W * y)[:, None], Noise(W @ y**2, N))


def restricted_likelihood(covariance):
    """With the two free coefficients and the dispersion integrated out, up to a constant."""
    precision, free = np.linalg.inv(covariance), X[:, :2]
    information = free.T @ precision @ free
    residuals = Y - free @ np.linalg.solve(information, free.T @ precision @ Y)
    squares = residuals @ precision @ residuals
    logs = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    return -((N - 2) * np.log(squares) + logs) / 2, squares / (N - 2)


def test_the_ridge_and_dispersion_are_those_of_reml():
    (regression, found), noise = solved(), np.diag(1 / W)
    slope = np.outer(X[:, 2], X[:, 2]) / 3
    # Far smaller ridges cost the literal form its digits.
    grid = regression.grid[20:]
    each = [restricted_likelihood(noise + slope + X[:, 3:] @ X[:, 3:].T / r) for r in grid]
    best, dispersion = max(each)
    assert found.ridge == grid[each.index(max(each))]
    assert found.evidence == pytest.approx(best - restricted_likelihood(noise)[0])
    assert found.dispersion == pytest.approx(dispersion)
    covariance = np.linalg.inv(X.T * W @ X + np.diag([*FIXED, *[found.ridge] * 5]))
    assert_allclose(found.coefficients[:, 0], covariance @ X.T @ (W * Y))
    assert_allclose(found.root @ found.root.T, covariance, atol=1e-12)


def test_absorbed_levels_are_as_many_dummies():
    codes = np.arange(N) % 9
    y, levels = Y + np.sin(codes), Levels(rows_of(X, Y, absorbed=codes), W, 1e-3)
    found, design = solved(y, levels)[1], np.c_[X, np.eye(9)[codes]]
    penalty = np.diag([*FIXED, *[found.ridge] * 5, *[1e-3] * 9])
    expected = np.linalg.solve(design.T * W @ design + penalty, design.T @ (W * y))
    assert_allclose(found.coefficients[:, 0], expected[:8], atol=1e-8)
    left = (W * (y - X @ found.coefficients[:, 0]))[:, None]
    assert_allclose(levels.means(left)[:, 0], expected[8:], atol=1e-8)


@pytest.mark.parametrize("k", [1, 3])
def test_sums_over_rows_are_kronecker_products(k):
    roots = np.random.default_rng(k).normal(size=(N, k, k))
    weights = roots @ roots.mT
    expected = sum(np.kron(np.outer(x, x), w) for x, w in zip(X, weights, strict=True))
    assert_allclose(gram_matrix(X.T, weights), expected, atol=1e-10)
    assert_allclose(kronecker_sum(X.T, weights, X.T[:2]), expected[:, : 2 * k], atol=1e-10)
