"""A bar on stderr for whatever takes more than a moment. Only the outermost job shows one."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import Lock
from time import monotonic

QUIET_SECONDS = 2.0

Advance = Callable[[int], None]

_ticks: ContextVar[Advance | None] = ContextVar("ticks", default=None)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Advance]:
    """Gives a function that counts finished fits. With no `total`, each `tick` counts as one."""
    if (outer := _ticks.get()) is not None:
        yield lambda count: outer(0)
        return
    start, done, bar, lock = monotonic(), 0, None, Lock()

    def advance(count: int) -> None:
        nonlocal done, bar
        with lock:  # fits may finish in several threads
            done += count
            if bar is not None:
                bar.update(count)
            elif sys.stderr is not None and done != total and monotonic() - start > QUIET_SECONDS:
                from tqdm import tqdm

                bar = tqdm(
                    desc=label, total=total, initial=done, unit="fit", file=sys.stderr, miniters=0
                )
                cleanup.callback(bar.close)

    with ExitStack() as cleanup:
        cleanup.callback(_ticks.reset, _ticks.set(lambda count: advance(0 if total else count)))
        yield advance


def tick() -> None:
    """Say that a step of a search is done, to whichever job is waiting for it."""
    if advance := _ticks.get():
        advance(1)
