"""Sparse SIR against the cross-validated lasso: python -m benchmarks.sparse [runs | folder].

A folder holds .npz files with X (runs, n, p), y (runs, n) and the true basis B (runs, p, d). X is
multiplied by `scale` if that is there, and a file without X borrows it from the file before.
"""

import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV

from benchmarks.simulate import LAWS, generator, print_header, print_row
from sdrformula import SDR, SDRWarning, subspace_distance


def chain(rho):
    """Normal columns with correlation rho ** |i − j|."""

    def draw(rng, n, p):
        x = rng.normal(size=(n, p))
        x[:, 1:] *= np.sqrt(1 - rho**2)
        return lfilter([1], [1, -rho], x)

    return draw


PREDICTORS = LAWS | {
    "chain 0.5": chain(0.5),
    "chain 0.8": chain(0.8),
    "all 0.5": lambda rng, n, p: (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) / np.sqrt(2),
    "genotypes": lambda rng, n, p: (rng.binomial(2, 0.3, (n, p)) - 0.6) / np.sqrt(0.42),
}


def outliers(u, e, rng):
    return u[0] + e * np.where(rng.random(len(e)) < 0.1, 30, 0.5)


def three_classes(u, e, rng):
    appeal = 3 * np.array([u[0], u[1], -u[0]]) + rng.gumbel(size=(3, len(e)))
    return np.array(["a", "b", "c"])[appeal.argmax(axis=0)]


# Each is a dimension, and y from standardised indices u[0], u[1] and normal noise e.
LINKS: dict[str, tuple[int, Callable]] = {
    "linear": (1, lambda u, e, rng: u[0] + 0.7 * e),
    "weak linear": (1, lambda u, e, rng: u[0] + 1.6 * e),
    "cubic": (1, lambda u, e, rng: u[0] ** 3 / 2 + e),
    "exponential": (1, lambda u, e, rng: np.exp(u[0]) + e),
    "log-linear": (1, lambda u, e, rng: np.exp(2 * u[0] + e)),
    "sine": (1, lambda u, e, rng: np.sin(1.5 * u[0]) + 0.3 * e),
    "parabola": (1, lambda u, e, rng: (u[0] + 0.7) ** 2 + 0.5 * e),
    "spread": (1, lambda u, e, rng: np.exp(1.5 * u[0]) * e),
    "outliers": (1, outliers),
    "counts": (1, lambda u, e, rng: rng.poisson(np.exp(u[0]))),
    "binary": (1, lambda u, e, rng: u[0] + 0.5 * e > 0),
    "ratio": (2, lambda u, e, rng: u[0] / (0.5 + (u[1] + 1.5) ** 2) + 0.2 * e),
    "product": (2, lambda u, e, rng: u[0] * np.exp(u[1]) + 0.2 * e),
    "three classes": (2, three_classes),
}


class Setting(NamedTuple):
    """Each direction has `active` columns: "scattered", "adjacent", or of "falling" sizes."""

    link: str
    law: str = "normal"
    n: int = 200
    p: int = 1000
    active: int = 5
    pattern: str = "scattered"

    def draw(self, run):
        rng, (d, respond) = generator(*self, run), LINKS[self.link]
        x = PREDICTORS[self.law](rng, self.n, self.p)
        order = np.arange(self.p) if self.pattern == "adjacent" else rng.permutation(self.p)
        sizes = 0.7 ** np.arange(self.active) if self.pattern == "falling" else 1
        basis = np.zeros((self.p, d))
        for j, columns in enumerate(order[: d * self.active].reshape(d, -1)):
            basis[columns, j] = sizes * rng.choice([-1, 1], self.active)
        u = x @ basis
        y = respond((u / u.std(axis=0)).T, rng.normal(size=self.n), rng)
        return x, y if self.link == "three classes" else y.astype(float), basis


SETTINGS = [
    *(Setting(link) for link, (d, _) in LINKS.items() if d == 1),
    *(Setting("exponential", law) for law in ("t5", "skewed", "elliptical t5", "genotypes")),
    Setting("exponential", "all 0.5"),
    Setting("exponential", "chain 0.5", pattern="adjacent"),
    Setting("linear", "chain 0.8"),
    Setting("linear", "chain 0.8", pattern="adjacent"),
    Setting("linear", active=10, pattern="falling"),
    Setting("linear", active=20),
    Setting("linear", p=50, active=40),
    Setting("cubic", n=100, p=500, active=3),
    Setting("cubic", n=400, p=2000, active=10),
    Setting("exponential", "chain 0.5", n=2000, p=100, active=10),
    *(Setting(link, n=400, p=500, active=3) for link, (d, _) in LINKS.items() if d == 2),
]


def lasso(x, y):
    return LassoCV(cv=5).fit((x - x.mean(axis=0)) / x.std(axis=0), y).coef_ / x.std(axis=0)


def measure(x, y, basis):
    """Our error, true and false selections and time; the others' errors, and a lasso's time."""
    start = time.process_time()
    res = SDR(y, x, "sparse").fit()
    ours = res.basis(basis.shape[1])
    seconds = time.process_time() - start
    chosen, active = ours.index.isin(res.selected), basis.any(axis=1)
    row = [subspace_distance(ours, basis), chosen[active].mean(), chosen[~active].sum(), seconds]
    ridge = SDR(y, x, ridge=1.0, nslices=5).fit()
    row.append(subspace_distance(ridge.basis(basis.shape[1]), basis))
    if basis.shape[1] > 1:  # a lasso finds one direction
        return [*row, np.nan, np.nan, np.nan]
    start = time.process_time()
    on_y = lasso(x, y)
    seconds = time.process_time() - start
    return [*row, *(subspace_distance(b, basis) for b in (on_y, lasso(x, rankdata(y)))), seconds]


def report(name, samples):
    error, found, false, ours, *others, theirs = np.mean([measure(*s) for s in samples], axis=0)
    cells = [f"{value:.2f}" for value in (error, *others)]
    cells += [f"{found:.0%}", f"{false:.1f}", f"{ours / theirs:.2f}"]
    print_row(name, *(cell.replace("nan", "-") for cell in cells))


def main(source="10"):
    warnings.simplefilter("ignore", ConvergenceWarning)  # the lasso's, at its smallest penalties
    warnings.simplefilter("ignore", SDRWarning)
    SDR(np.arange(20.0), np.eye(20), "sparse").fit()  # imports are not part of the time
    print_header("Setting", "sparse", "ridge", "lasso", "rank lasso", "found", "false", "time")
    if not source.isdigit():
        for path in sorted(Path(source).glob("*.npz")):
            with np.load(path) as arrays:
                if "X" in arrays:
                    x = arrays["X"].astype(float) * arrays.get("scale", 1.0)
                if x.shape[2] > x.shape[1]:
                    report(path.stem, zip(x, arrays["y"].astype(float), arrays["B"], strict=True))
        return
    for setting in SETTINGS:
        fields = setting._asdict().items()
        changed = [(k, v) for k, v in fields if v != Setting._field_defaults.get(k)]
        name = ", ".join(v if isinstance(v, str) else f"{k} = {v}" for k, v in changed)
        report(name, map(setting.draw, range(int(source))))
    noise = [generator("noise", run).normal(size=(200, 1001)) for run in range(10 * int(source))]
    empty = np.mean([not SDR(a[:, 0], a[:, 1:], "sparse").fit().selected for a in noise])
    print(f"\nOn pure noise, nothing is selected in {empty:.0%} of {len(noise)} runs.")


if __name__ == "__main__":
    main(*sys.argv[1:])
