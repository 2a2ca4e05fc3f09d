"""The smooth function of a few indices, against exact Gaussian-process algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

from sdrformula.index.regression import RIDGES
from sdrformula.index.smooth import VAGUE, Form, Settings, Smooth, Target
from tests.index.rows import rows_of

N = 150
RNG = np.random.default_rng(0)
U, E = RNG.normal(size=(N, 2)), RNG.normal(size=N)
WEIGHTS = RNG.uniform(5, 20, N)
TARGET = np.sin(U[:, 0]) + U[:, 0] * U[:, 1] + E / np.sqrt(WEIGHTS)
METRIC = np.array([[0.4, 0.1], [0, 0.3]])


def smoothed(group):
    rows = rows_of(U, TARGET, group=group, beside=np.eye(group.max() + 1)[group, 1:])
    settings = Settings(METRIC, 2.0, 1e-10)
    return Smooth(U, rows, Target.of(TARGET, WEIGHTS), settings, Form(2, apart=True))


@pytest.mark.parametrize("count", [1, 2])
def test_it_is_a_gaussian_process_at_its_likeliest_amplitude(count):
    fit = smoothed(group := np.arange(N) % count)
    same, noise = group[:, None] == group, np.diag(1 / WEIGHTS)
    free = (1 + np.outer(group, group)) / VAGUE
    bends = np.exp(-cdist(U @ METRIC, U @ METRIC, "sqeuclidean") / 2)
    priors = [same * (bends / (r * WEIGHTS.mean()) + 2 * U @ U.T) + free for r in RIDGES[15:45]]
    evidence = [stats.multivariate_normal.logpdf(TARGET, cov=prior + noise) for prior in priors]
    null = stats.multivariate_normal.logpdf(TARGET, cov=free + noise)
    best = priors[np.argmax(evidence)]
    hat = best @ np.linalg.inv(best + noise)
    assert fit.posterior.evidence == pytest.approx(max(evidence) - null, abs=0.05)
    assert_allclose(fit.fitted[:, 0], hat @ TARGET, atol=1e-3)
    assert_allclose(fit.leverage, hat.diagonal(), atol=1e-3)


def test_gradients_are_the_derivatives_of_the_function():
    fit = smoothed(np.arange(N) % 2)
    for k, h in enumerate(1e-4 * np.eye(2)):
        above, below = (fit.curve().at(U + step, fit.rows).fitted for step in (h, -h))
        assert_allclose(fit.gradients[:, k], (above - below) / 2e-4, atol=1e-4)
