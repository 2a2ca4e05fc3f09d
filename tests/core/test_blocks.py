from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from sdrformula import SDR
from sdrformula.core.blocks import sum_in_threads


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_come_in_order_even_from_nested_calls(threads):
    def pairs(i):
        return sum_in_threads(lambda j: [(i, j)], range(3))

    with threadpool_limits(threads):
        assert sum_in_threads(pairs, range(7)) == [(i, j) for i in range(7) for j in range(3)]


def test_blas_gets_its_threads_back_after_an_error_or_concurrent_fits():
    x = np.random.default_rng(0).normal(size=(20_000, 30))

    def fit(_):
        return SDR(x[:, 0] ** 2, x, "save").fit().eigenvalues

    with threadpool_limits(2):
        before = blas_threads()
        with pytest.raises(ZeroDivisionError):
            sum_in_threads(lambda i: 1 / (i - 3), range(4))
        with ThreadPoolExecutor(3) as pool:
            assert_allclose(list(pool.map(fit, range(6))), [fit(0)] * 6, atol=1e-12)
        assert blas_threads() == before
