import os
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Thread, local

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from sdrformula import SDR, sdr
from sdrformula.engine import threads
from sdrformula.engine.threads import own_threads, share_out, sum_in_threads
from tests.samples import frame


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize("count", [1, 2, 5])
def test_results_come_in_order_even_from_nested_calls(count):
    def pairs(i):
        return sum_in_threads(lambda j: [(i, j)], range(3))

    with threadpool_limits(count):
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


def test_shared_work_keeps_its_order_and_stops_at_an_error():
    started = []

    def f(i):
        started.append(i)
        time.sleep(0.001 * (i % 3))
        return 1 / (i - 40)

    with threadpool_limits(2), own_threads():
        assert share_out(f, iter(range(30))) == [1 / (i - 40) for i in range(30)]
        with pytest.raises(ZeroDivisionError):
            share_out(f, range(1000))
    assert max(started) < 500


@pytest.mark.parametrize("method", ["sir", "phdres"])
def test_resampling_and_tests_do_not_depend_on_the_threads(method):
    def analyse(count):
        with threadpool_limits(count):
            res = sdr("y ~ .", frame(10_000), method)
            return res.permutation_test(19, rng=0), res.bootstrap(1, 30, rng=0).bse, res.drop1()

    for one, two in zip(analyse(1), analyse(2), strict=True):
        np.testing.assert_allclose(one, two, rtol=1e-8)


@pytest.mark.parametrize("first_in", ["fit", "block"])
def test_a_limit_set_in_another_thread_during_a_fit_does_not_stick(first_in):
    """The two overlap: whichever begins first also ends first."""
    makers = [own_threads, lambda: threadpool_limits(1)][:: 1 if first_in == "fit" else -1]
    turn = Barrier(2)

    def second():
        turn.wait()
        with makers[1]():
            turn.wait()
            turn.wait()

    with threadpool_limits(2):
        before, other = blas_threads(), Thread(target=second)
        other.start()
        with makers[0]():
            turn.wait()
            turn.wait()
        turn.wait()
        other.join()
        assert blas_threads() == before


def test_an_idle_pool_does_not_cost_the_cores_and_an_unknown_blas_leaves_them_all(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(prefix="none"))
    monkeypatch.setattr(os, "cpu_count", lambda: 7)
    monkeypatch.setattr(os, "environ", {})
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        for _ in range(1000):  # until the worker is back at its queue
            with own_threads():
                if (count := threads.cores()) > 1:
                    break
            time.sleep(0.005)
    assert count == 7


@pytest.mark.parametrize(
    ("stated", "count"),
    [
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        ({"OMP_NUM_THREADS": "4", "VECLIB_MAXIMUM_THREADS": "2"}, 2),
        ({"OMP_NUM_THREADS": "0", "VECLIB_MAXIMUM_THREADS": ""}, 7),
    ],
)
def test_an_unknown_blas_takes_its_limit_from_the_environment(stated, count, monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(prefix="none"))
    monkeypatch.setattr(threads, "_alone", lambda: True)
    monkeypatch.setattr(os, "cpu_count", lambda: 7)
    monkeypatch.setattr(os, "environ", stated)
    with own_threads():
        assert threads.cores() == count


class LimitForEachThread(local):
    """As threadpoolctl presents MKL."""

    user_api, prefix, filepath, num_threads = "blas", "libmkl_rt", "libmkl_rt.so", 8

    def set_num_threads(self, count):
        self.num_threads = count

    def info(self, **options):
        return {"user_api": "blas", "num_threads": self.num_threads}


def test_workers_keep_to_a_limit_that_belongs_to_each_thread(monkeypatch):
    controller, library = ThreadpoolController().select(prefix="none"), LimitForEachThread()
    controller.lib_controllers = [library]
    monkeypatch.setattr(threads, "_blas", lambda: controller)
    monkeypatch.setattr(threads, "_alone", lambda: True)
    together = Barrier(3, timeout=30)

    def limit(_):
        together.wait()
        return [library.num_threads]

    with controller.limit(limits=3):
        assert sum_in_threads(limit, range(3)) == [1, 1, 1]
        assert library.num_threads == 3
