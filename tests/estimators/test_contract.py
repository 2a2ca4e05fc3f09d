"""What every kernel method must satisfy, whatever its kernel."""

import pickle
from functools import cache

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sdrformula import METHODS, SDR, TooLargeError, subspace_distance
from sdrformula.engine import source, threads
from sdrformula.engine.source import MemorySource
from sdrformula.estimators import option_names
from sdrformula.estimators.kernel import KernelMethod
from sdrformula.estimators.stein import cume
from tests.samples import skewed

KINDS = [kind for kind in dict.fromkeys(METHODS.values()) if issubclass(kind, KernelMethod)]
ESTIMATORS = [kind() for kind in KINDS]
ESTIMATORS += [kind(adjust=True) for kind in KINDS if "adjust" in option_names(kind)]
ESTIMATORS += [METHODS["cf"](order=2), METHODS["moment"](order=3)]
every = pytest.mark.parametrize("method", ESTIMATORS, ids=lambda m: f"{m.name}{m.options() or ''}")

Y, X = skewed(n=700)


def fit(method, y=Y, x=X, **options):
    if method.name == "convex":
        y = y < np.median(Y)
    return SDR(y, x, method, **options).fit()


@cache
def usual(name):
    """A fit that keeps its tests, for others to be compared with."""
    return SDR(Y, X, name).fit()


def numbers_tested(res):
    """Those of the classical tests; and for two methods, as it costs far more, `pvalue`."""
    fit, last = res.raw, np.eye(4)[:, 3:]
    tests = fit.method.dimension_tests(fit, min(4, fit.estimate.rank))
    numbers = [t.values() for t in tests + fit.method.coordinate_tests(fit, [last], None)]
    if fit.method.name in ("sir", "phdres"):
        numbers += [
            res.dimension_test()["pvalue"].tolist(),
            res.coordinate_test(np.eye(4)[:, :3]).pvalue,
        ]
    return numbers


def assert_same_fit(a, b, atol=1e-8):
    assert_allclose(a.eigenvalues, b.eigenvalues, atol=atol * abs(b.eigenvalues).max())
    assert_same_tests(numbers_tested(a), numbers_tested(b))


def assert_same_tests(a, b):
    for ours, theirs in zip(a, b, strict=True):
        assert ours == pytest.approx(theirs, rel=1e-6, abs=1e-12, nan_ok=True)


@every
def test_recovers_a_known_direction(method):
    rng = np.random.default_rng(0)
    beta = np.array([1, -2, 0, 1]) / 6**0.5
    x = rng.normal(size=(8000, 4))
    t = x @ beta
    y = t < 0.5 if method.name == "convex" else np.exp(t) + 0.2 * rng.normal(size=len(t))
    y = {"sat": np.sin(2 * t), "stein4": np.cos(2 * t)}.get(method.name, y)
    assert subspace_distance(SDR(y, x, method).fit().basis(1), beta) < 0.3


@every
def test_row_order_and_memory_layout_do_not_matter(method):
    order = np.random.default_rng(0).permutation(len(Y))
    shuffled = fit(method, Y[order], np.asfortranarray(X[order]))
    assert_same_fit(shuffled, fit(method))
    assert_allclose(shuffled.params, fit(method).params, atol=1e-7)


@every
def test_blocks_of_rows_add_up_to_the_whole(method, monkeypatch):
    weights = np.random.default_rng(0).gamma(4, size=len(Y))
    whole = fit(method, weights=weights)
    expected = numbers_tested(whole)
    tiles = threads.tiles
    monkeypatch.setattr(source, "block_rows", lambda *_: 97)
    monkeypatch.setattr(cume, "tiles", lambda n, most: tiles(n, 97))
    blocked = fit(method, weights=weights)
    assert_allclose(blocked.kernel, whole.kernel, atol=1e-8 * abs(whole.eigenvalues).max())
    assert_same_tests(numbers_tested(blocked), expected)


@every
def test_what_would_be_sent_to_workers_holds_no_rows(method, monkeypatch):
    reduce, sizes = MemorySource.reduce, []

    def spy(source, f, min_rows=0):
        sizes.append(len(cloudpickle.dumps(f)))
        return reduce(source, f, min_rows)

    monkeypatch.setattr(MemorySource, "reduce", spy)
    y, x = skewed(n=25_000, p=2)
    res = fit(method, y, x)
    res.summary() if method.name in ("sir", "phdres") else res.dimension_test(classical=True)
    assert max(sizes) < y.nbytes / 4


@every
def test_affine_equivariance(method):
    matrix = np.random.default_rng(0).normal(size=(4, 4))
    plain, moved = fit(method), fit(method, x=X @ matrix + 7)
    assert_allclose(moved.eigenvalues, plain.eigenvalues, atol=1e-8 * abs(plain.eigenvalues).max())
    assert_allclose(*(res.dimension_test(classical=True) for res in (moved, plain)), 1e-6, 1e-12)
    assert subspace_distance(matrix @ moved.basis(1), plain.basis(1)) < 1e-7


@every
def test_the_scale_of_the_weights_does_not_matter(method):
    weights = np.random.default_rng(0).gamma(4, size=len(Y))
    assert_same_fit(fit(method, weights=1e3 * weights), fit(method, x=X + 50, weights=weights))
    assert_same_fit(fit(method, weights=np.full(len(Y), 3)), fit(method))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.name != "pooled"])
def test_integer_weights_equal_repeated_rows(kind):
    """Kernels that leave out each row's pairing with itself treat a repeat as a new row."""
    counts = np.random.default_rng(0).integers(0, 4, size=len(Y))
    y = np.digitize(Y, np.quantile(Y, [0.3, 0.6, 0.8])) if kind.support.labels else Y
    weighted = fit(kind(), y, weights=counts)
    repeated = fit(kind(), y.repeat(counts), X.repeat(counts, axis=0))
    assert weighted.nobs == np.count_nonzero(counts)
    factor = (repeated.nobs / weighted.nobs) ** 2 if kind.name == "ols" else 1
    assert_allclose(factor * weighted.kernel, repeated.kernel, rtol=1e-9, atol=1e-12)
    assert_allclose(weighted.r2_ols[:1], repeated.r2_ols[:1])


@every
def test_one_predictor(method):
    res = fit(method, x=X[:, 0])
    assert res.params.to_numpy().tolist() == [[1.0]]
    assert 0 <= res.dimension_test()["pvalue"].item() <= 1
    assert "Suggested dimension" in str(res.summary())


@every
def test_pickles_with_its_tests(method):
    res = fit(method)
    copy = pickle.loads(pickle.dumps(res))
    assert_allclose(copy.transform(X[:3]), res.transform(X[:3]))
    assert_same_fit(copy, res)


@pytest.mark.parametrize("method", ["phdy", "phdres", "phdq", "yc"])
@pytest.mark.parametrize("factor", [-1, 1e-6, 1e6])
def test_the_sign_and_units_of_y_do_not_matter(method, factor):
    plain, changed = usual(method), SDR(factor * (Y + 100), X, method).fit()
    assert_allclose(changed.params, plain.params, atol=1e-9)
    assert_allclose(changed.dimension_test(), plain.dimension_test(), rtol=1e-6)


@pytest.mark.parametrize("method", ["stein4", "phdq"])
def test_a_request_too_large_is_refused_at_once_with_its_size(method):
    x = np.broadcast_to(np.float64(1), (200_000, 300))
    data = SDR(np.arange(3.0), np.ones((3, 300))).data.source
    source = type(data)(data.batch.replace(x=x, y=np.arange(200_000.0)[:, None]), data.schema)
    with pytest.raises(TooLargeError, match=r"would need [\d,.]+ GB"):
        METHODS[method]().fit(source, 4)
