"""Time IRE, with its directions and dimension tests, against dr's on the same data.

python -m benchmarks.speed_ire [n p]...

dr takes minutes at n = 10,000.
"""

import sys

import pandas as pd

from benchmarks.simulate import generator, print_header, print_row
from benchmarks.timing import r_seconds, ratio, seconds, show
from sdrformula import sdr


def frame(n, p):
    rng = generator("ire speed", n, p)
    data = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    return data.assign(y=data.x0 + data.x0**2 / 2 + rng.normal(size=n) / 2)


def analyse(data):
    """All that dr's one call works out: a basis of each dimension, and every test."""
    res = sdr("y ~ .", data, method="ire")
    return [res.basis(d) for d in range(1, res.numdir + 1)], res.dimension_test()


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[1:]] or [200, 8, 10_000, 10]
    print_header("n", "p", "sdrformula", "dr", "Speed-up")
    for n, p in zip(numbers[::2], numbers[1::2], strict=True):
        data = frame(n, p)
        ours = seconds(lambda data=data: analyse(data), budget=1)
        (theirs,) = r_seconds(data, ['dr(y ~ ., d, method = "ire")'], budget=2)
        print_row(f"{n:,}", p, show(ours), show(theirs), ratio(theirs, ours))
