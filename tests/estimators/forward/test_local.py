"""The local-linear pieces, against the papers' equations written out row by row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from sdrformula import subspace_distance
from sdrformula.estimators.forward import local
from sdrformula.index.kernel import bandwidth, gaussian
from tests.index.rows import rows_of

N, P, SIZE = 300, 4, 120
RNG = np.random.default_rng(0)
Z = RNG.normal(size=(N, P))
Y = (Z[:, 0] + Z[:, 1] ** 2 + 0.2 * RNG.normal(size=N))[:, None]
ROWS, BASIS = rows_of(Z, Y), np.eye(P)[:, :2]


def weights(basis):
    u = Z @ basis / bandwidth(SIZE / N, basis.shape[1])
    return np.exp(-cdist(u, u, "sqeuclidean") / 2)


def local_fit(x, w, j):
    """The level and slopes about row j."""
    design = np.c_[np.ones(N), x - x[j]] * np.sqrt(w)[:, None]
    return np.linalg.lstsq(design, Y[:, 0] * np.sqrt(w))[0]


@pytest.mark.parametrize("d", [1, 3, 8])
def test_the_bandwidth_gives_the_wanted_share_of_rows(d):
    z = np.random.default_rng(d).normal(size=(100_000, d))
    h = bandwidth(0.1, d)
    w = gaussian(z / h, np.ones((1, d)) / h)
    assert w.sum() ** 2 / (w**2).sum() / len(z) == pytest.approx(0.1, rel=0.05)


def test_opg_is_the_outer_product_of_local_slopes():
    near = local.neighbourhoods(ROWS, BASIS, N, SIZE)
    slopes = np.array([local_fit(Z, w, j)[1:] for j, w in enumerate(weights(BASIS))])
    assert_allclose(np.linalg.solve(near.covariance, near.cross)[..., 0], slopes, atol=1e-6)
    literal = np.linalg.eigh(slopes.T * near.trust @ slopes)[1][:, -2:]
    assert subspace_distance(local.gradient_axes(near)[:, :2], literal) < 0.005


def test_mave_stops_where_the_papers_alternation_does():
    basis = np.linalg.qr(BASIS + 0.2)[0]
    for _ in range(15):
        near = local.neighbourhoods(ROWS, basis, N, SIZE)
        basis = local.mave_step(near, basis)
    design, target = [], []
    for j, w in enumerate(weights(basis)):
        level, *slopes = local_fit(Z @ basis, w, j)
        root = np.sqrt(near.trust[j] * w / w.sum())
        design.append(root[:, None] * np.kron(Z - Z[j], slopes))
        target.append(root * (Y[:, 0] - level))
    alternated = np.linalg.lstsq(np.vstack(design), np.concatenate(target))[0].reshape(P, 2)
    assert subspace_distance(basis, alternated) < 1e-4
    assert subspace_distance(basis, BASIS) < 0.1


def test_the_prediction_error_leaves_each_row_out():
    u = Z @ BASIS
    left_out = weights(BASIS) * (1 - np.eye(N))
    errors = np.array([Y[j, 0] - local_fit(u, w, j)[0] for j, w in enumerate(left_out)])
    inner = np.argsort((u**2).sum(axis=1))[: 9 * N // 10]
    expected = np.sum(errors[inner] ** 2)
    assert local.prediction_error(ROWS, BASIS, N, SIZE) == pytest.approx(expected, rel=1e-4)


def test_blocks_of_rows_add_up_to_the_whole(monkeypatch):
    whole = local.neighbourhoods(ROWS, BASIS, 50, SIZE)
    monkeypatch.setattr(local, "BLOCK_VALUES", 1)
    for a, b in zip(local.neighbourhoods(ROWS, BASIS, 50, SIZE), whole, strict=True):
        assert_allclose(a, b, atol=1e-10)
