"""All use of threads: work is cut into cache-sized pieces, and shared among BLAS's cores."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache, reduce
from operator import itemgetter
from typing import Any, TypeVar, cast

S = TypeVar("S")
T = TypeVar("T")

BLOCK_VALUES = 2**18  # 2 MB of doubles: near a core's cache, and enough to keep threads off the GIL

_cores = ContextVar("cores", default=0)  # that `own_threads` has taken over; 0 outside it


def add_up(a: Any, b: Any) -> Any:
    """Merge the results of two neighbouring blocks: tuples field by field, all else by `+`.

    Arrays are therefore summed, and lists joined in row order.
    """
    if isinstance(a, tuple):
        fields = map(add_up, a, b)
        return a._make(fields) if hasattr(a, "_make") else tuple(fields)
    return None if a is None else a + b


def tiles(n: int, most: int) -> list[slice]:
    """Cover range(n) with nearly equal stretches of at most `most`."""
    count = -(-n // most)
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


def sum_in_threads(f: Callable[[S], T], items: Sequence[S]) -> T:
    """`add_up` the results of `f` over `items`, in order, on as many threads as BLAS may use."""
    if len(items) == 1:
        return f(items[0])
    with own_threads():
        # A run of items for each thread, so that only one sum for each is held at a time.
        runs = (items[run] for run in tiles(len(items), -(-len(items) // cores())))
        return reduce(add_up, share_out(lambda run: reduce(add_up, map(f, run)), runs))


def cores() -> int:
    """How many threads `share_out` will use here."""
    return max(_cores.get(), 1)


def share_out(f: Callable[[S], T], items: Iterable[S]) -> list[T]:
    """`f` of each item, in threads if `own_threads` has taken the cores.

    Items are made one at a time and in order, as threads come free.
    """
    if cores() == 1:
        return list(map(f, items))
    numbered, lock, stop = enumerate(items), threading.Lock(), threading.Event()

    def work() -> list[tuple[int, T]]:
        _cores.set(1)  # in this thread's own copy of the context
        done = []
        try:
            while not stop.is_set():
                with lock:
                    position, item = next(numbered, (-1, None))
                if position < 0:
                    break
                done.append((position, f(cast(S, item))))
        finally:  # after an error or an interrupt, the other threads take nothing new
            stop.set()
        return done

    with ThreadPoolExecutor(cores() - 1, initializer=_hold_blas) as pool:
        others = [pool.submit(copy_context().run, work) for _ in range(cores() - 1)]
        done = copy_context().run(work) + [pair for other in others for pair in other.result()]
    return [result for _, result in sorted(done, key=itemgetter(0))]


def _hold_blas() -> None:
    """MKL, and OpenBLAS on OpenMP, have a limit for each thread, which a new one does not inherit.

    It needs no undoing: it ends with the thread, or is the process's and is 1 already.
    """
    _blas().limit(limits=1)


def threads_for(n: int, p: int) -> AbstractContextManager[None]:
    """`own_threads` for work on n × p values, unless they are few, or so wide that BLAS wins."""
    return own_threads() if p <= 800 and (p > 25 or n >= 10_000) else nullcontext()


@contextmanager
def own_threads() -> Iterator[None]:
    """Hold BLAS to one thread, and leave its cores to `share_out`.

    BLAS shares out a tall, thin product badly, and its idle threads spin for a while afterwards.
    """
    with ExitStack() as stack:
        count = _cores.get()
        if not count and _alone():
            count = min([lib.num_threads for lib in _blas().lib_controllers] or _stated_limits())
            stack.enter_context(_blas().limit(limits=1))
        stack.callback(_cores.reset, _cores.set(count or 1))
        yield


def _stated_limits() -> list[int]:
    """For a BLAS that threadpoolctl cannot see, such as Apple's Accelerate."""
    names = ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
    stated = (os.environ.get(name, "").partition(",")[0].strip() for name in names)
    return [os.cpu_count() or 1, *(int(text) for text in stated if text.isdecimal() and int(text))]


def _alone() -> bool:
    """Whether no other thread is at work, daemons aside.

    BLAS's limit may belong to the whole process. If two threads each lower it and put it back, the
    later one puts back the lowered value, for good.
    """
    frames, here = sys._current_frames(), threading.current_thread()
    others = (thread for thread in threading.enumerate() if not thread.daemon and thread != here)
    running = (frames.get(thread.ident or 0) for thread in others)
    # An idle worker of a pool, such as Dask leaves behind, waits in `_worker`.
    return all(frame is None or frame.f_code.co_name == "_worker" for frame in running)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
