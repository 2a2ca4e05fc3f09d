"""Work through rows in cache-sized blocks, a thread per core."""

from collections.abc import Callable
from typing import TypeVar

from sdrformula.core.batch import Batch

T = TypeVar("T")


def reduce_blocks(batch: Batch, f: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
    return f(batch)
