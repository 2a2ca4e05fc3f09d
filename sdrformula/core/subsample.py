"""A bounded sample of rows, for the variance and skewness of a null law on large data.

Those are sums over pairs and triples of rows, needed to a few per cent. Rows are drawn in
proportion to their size, since a few large ones can dominate, and at even steps through the sorted
sizes. So nothing is random, and neither row order nor units matter.
"""

from collections.abc import Callable

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.source import Source
from sdrformula.core.types import Vector


def subsample(source: Source, most: int, size: Callable[[Batch], Vector]) -> tuple[Batch, Vector]:
    """At most `most` rows, and how many rows each stands for."""
    n = source.n
    if n <= most:
        return source.take(np.arange(n)), np.ones(n)
    sizes = np.concatenate(source.reduce(lambda block: [size(block)]))
    order = np.argsort(sizes)
    sizes = sizes[order] + sizes.mean() / 2  # no row is left without a fair chance
    running = np.cumsum(sizes)
    # The largest rows are certain to be drawn; the others share what is left of the sample.
    left = np.arange(1, most + 1)
    draws = int(left[sizes[-most:] * left <= running[-most:]].max())
    uncertain = n - most + draws
    step = running[uncertain - 1] / draws
    drawn = running.searchsorted((np.arange(draws) + 0.5) * step)
    positions = order[np.concatenate([drawn, np.arange(uncertain, n)])]
    counts = np.concatenate([step / sizes[drawn], np.ones(n - uncertain)])
    ascending = np.argsort(positions)
    return source.take(positions[ascending]), counts[ascending]
