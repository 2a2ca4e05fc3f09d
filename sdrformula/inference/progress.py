"""A progress bar that stays out of sight unless the work turns out to be long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from time import monotonic

QUIET_SECONDS = 2.0

Advance = Callable[[int], None]


@contextmanager
def progress(label: str, total: int) -> Iterator[Advance]:
    """Gives a function that counts finished fits, and opens a bar on stderr after a while."""
    start, done, bar, lock = monotonic(), 0, None, Lock()

    def advance(count: int) -> None:
        nonlocal done, bar
        with lock:  # fits may finish in several threads
            done += count
            if bar is not None:
                bar.update(count)
            elif done < total and monotonic() - start > QUIET_SECONDS:
                from tqdm import tqdm

                bar = tqdm(desc=label, total=total, initial=done, unit="fit", file=sys.stderr)
                cleanup.callback(bar.close)

    with ExitStack() as cleanup:
        yield advance
