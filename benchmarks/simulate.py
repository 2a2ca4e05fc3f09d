"""Predictor laws, and the loop that turns p-values into rejection rates."""

import zlib

import numpy as np

LAWS = {
    "normal": lambda rng, n, p: rng.normal(size=(n, p)),
    "t5": lambda rng, n, p: rng.standard_t(5, size=(n, p)) * np.sqrt(3 / 5),
    "skewed": lambda rng, n, p: (rng.chisquare(4, size=(n, p)) - 4) / np.sqrt(8),
    "elliptical t5": lambda rng, n, p: (
        rng.normal(size=(n, p)) * np.sqrt(3 / rng.chisquare(5, (n, 1)))
    ),
}
"""Each gives uncorrelated columns of unit variance. All but the last are also independent."""


def generator(*key):
    """A generator seeded by a cell's own description, so that cells can be run in any order."""
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def rejection_rate(pvalue, runs, *key):
    """The percentage of `runs` calls of `pvalue(rng)` that fall at or below 5%."""
    rng = generator(*key)
    return 100 * np.mean([np.asarray(pvalue(rng)) <= 0.05 for _ in range(runs)], axis=0)


def print_row(*cells):
    """One row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|" + "---|" * len(cells))
