"""Work through rows in cache-sized blocks, a thread per core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, reduce
from threading import Lock
from typing import Any, TypeVar

from sdrformula.core.batch import Batch

S = TypeVar("S")
T = TypeVar("T")

BLOCK_VALUES = 2**18  # 2 MB of doubles: near a core's cache, and enough to keep threads off the GIL
_blas_in_use = Lock()
_cores = ContextVar("cores", default=0)  # that `own_threads` has taken over; 0 outside it


def add_up(a: Any, b: Any) -> Any:
    """Merge the results of two neighbouring blocks: tuples field by field, all else by `+`.

    Arrays are therefore summed, and lists joined in row order.
    """
    if isinstance(a, tuple):
        fields = map(add_up, a, b)
        return a._make(fields) if hasattr(a, "_make") else tuple(fields)
    return None if a is None else a + b


def reduce_blocks(batch: Batch, f: Callable[[Batch], T], min_rows: int = 0) -> T:
    """Apply `f` to blocks of the rows of `batch`, and `add_up` the results."""
    n, p = batch.x.shape[-2:]
    rows = block_rows(p, min_rows)
    if n <= rows:
        return f(batch)
    return sum_in_threads(lambda block: f(batch.take(block)), tiles(n, rows))


def block_rows(p: int, min_rows: int) -> int:
    """A block yields p × p sums, so wide data need tall blocks to pay for them."""
    return max(BLOCK_VALUES // (p + 4), 4 * p, min_rows)


def in_strips(f: Callable[[Batch], T], width: int) -> Callable[[Batch], T]:
    """Have `f`, which makes `width` values for every row, work on a few rows at a time."""
    rows = max(128, 2 * BLOCK_VALUES // width)
    return lambda block: reduce(add_up, (f(block.take(i)) for i in tiles(block.n, rows)))


def tiles(n: int, most: int) -> list[slice]:
    """Cover range(n) with nearly equal stretches of at most `most`."""
    count = -(-n // most)
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


def sum_in_threads(f: Callable[[S], T], items: Sequence[S]) -> T:
    """`add_up` the results of `f` over `items`, in order, on as many threads as BLAS may use."""

    def total(run: Sequence[S]) -> T:
        _cores.set(1)  # in this thread's own copy of the context
        return reduce(add_up, map(f, run))

    if len(items) == 1:
        return f(items[0])
    with own_threads():
        runs = [items[run] for run in tiles(len(items), -(-len(items) // _cores.get()))]
        with ThreadPoolExecutor(len(runs)) as pool:
            others = [pool.submit(copy_context().run, total, run) for run in runs[1:]]
            first = copy_context().run(total, runs[0])
            return reduce(add_up, (other.result() for other in others), first)


@contextmanager
def own_threads() -> Iterator[None]:
    """Hold BLAS to one thread, and leave its cores to `sum_in_threads`.

    BLAS shares out a tall, thin product badly, and its idle threads spin for a while afterwards.
    """
    with ExitStack() as stack:
        cores = _cores.get()
        # The limit belongs to the whole process, so only one caller at a time may move it.
        if not cores and _blas_in_use.acquire(blocking=False):
            stack.callback(_blas_in_use.release)
            cores = min((library.num_threads for library in _blas().lib_controllers), default=1)
            stack.enter_context(_blas().limit(limits=1))
        stack.callback(_cores.reset, _cores.set(cores or 1))
        yield


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
