"""Time Python calls and R expressions on the same data, in one run."""

import functools
import itertools
import shutil
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd


def sample(n, p):
    """Correlated predictors and a response with two directions: y, x, and both in a frame."""
    rng = np.random.default_rng(n + p)
    x = rng.normal(size=(n, p))
    x += 0.5 * rng.normal(size=(n, 1))
    y = x[:, 0] + x[:, 1] ** 2 + rng.normal(size=n)
    names = [f"x{j + 1}" for j in range(p)]
    return y, x, pd.DataFrame(x, columns=names).assign(y=y)


def seconds(call, budget=0.5):
    """The best time of `call`, repeated for about `budget` seconds."""
    best, deadline = float("inf"), time.perf_counter() + budget
    for run in itertools.count(1):
        start = time.perf_counter()
        call()
        now = time.perf_counter()
        best = min(best, now - start)
        # A first run also pays for fresh memory, so all but the slowest calls get three.
        if now > deadline and (run >= 3 or best > 3):
            return best


def peak_bytes(call):
    """The most memory that `call` holds at once, beyond what was there before."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@functools.cache
def has_r_package(name):
    if not shutil.which("Rscript"):
        return False
    probe = subprocess.run(["Rscript", "-e", f"library({name})"], capture_output=True, check=False)
    return probe.returncode == 0


_R_TIMER = """
options(warn = -1)
suppressMessages(library({package}))
d <- as.data.frame(matrix(readBin("{path}", "double", {size}), ncol = {width}))
names(d) <- c({names})
sink(nullfile())  # some of the timed functions print
{setup}
for (call in expression({calls})) {{
  best <- Inf
  deadline <- as.numeric(Sys.time()) + {budget}
  repeat {{
    start <- as.numeric(Sys.time())
    eval(call)
    now <- as.numeric(Sys.time())
    best <- min(best, now - start)
    if (now > deadline) break
  }}
  message(best)
}}
"""


def r_seconds(frame, calls, setup="", package="dr", budget=0.5):
    """The best time of each R expression, with `frame` as `d`; NaN without `package`."""
    if not has_r_package(package):
        return [float("nan")] * len(calls)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.bin")
        frame.to_numpy(float).T.tofile(path)
        script = Path(folder, "time.R")
        script.write_text(
            _R_TIMER.format(
                package=package,
                path=path.as_posix(),
                size=frame.size,
                width=frame.shape[1],
                names=", ".join(f'"{name}"' for name in frame.columns),
                setup=setup,
                calls=", ".join(calls),
                budget=budget,
            )
        )
        out = subprocess.run(["Rscript", script], capture_output=True, text=True, check=True)
    return [float(word) for word in out.stderr.split()[-len(calls) :]]


def show(time):
    """A duration in the unit that suits it."""
    if time != time:
        return "-"
    scale, unit = (1, "s") if time >= 1 else (1e3, "ms") if time >= 1e-3 else (1e6, "µs")
    return f"{time * scale:.3g} {unit}"


def ratio(peer, ours):
    """How many times faster we are."""
    value = peer / ours
    return "-" if value != value else f"{value:.0f}x" if value >= 10 else f"{value:.1f}x"
