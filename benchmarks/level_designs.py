"""Level and power of the coordinate tests, and of the tests with groups, weights and two responses.

Usage: python -m benchmarks.level_designs [runs] [part of a row's label ...]

There are five predictors, the first two turned by 45°, and y = g(s₁) + noise for s₁ the first
before turning. Coordinate tests drop x5, and dimension tests test d = 1 (or 0, where the label
says so). For power, at n = 200, x5 enters y as a second direction.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np

from benchmarks.simulate import LAWS, print_header, print_row, rejection_rate
from sdrformula import SDR, SDRWarning

TURN = np.eye(5)
TURN[:2, :2] = np.array([[1, 1], [-1, 1]]) / np.sqrt(2)


def bend(s, second, e):
    return s[:, 0] + 0.5 * s[:, 0] ** 2 + 0.6 * second * s[:, 4] + 0.5 * e


def wave(s, second, e):
    return np.cos(1.5 * s[:, 0]) + 0.6 * second * np.cos(1.5 * s[:, 4]) + 0.25 * e


def fan(s, second, e):
    return s[:, 0] + 0.5 * e * np.exp(second * np.tanh(s[:, 4]))


def noise(s, second, e):
    return 0.4 * second * (s[:, 4] + np.cos(1.5 * s[:, 4])) + e


def dimension(res):
    return res.dimension_test()["pvalue"].iloc[-1]


def marginal(res):
    return res.coordinate_test(np.eye(5)[:, :4]).pvalue


def conditional(res):
    return res.coordinate_test(np.eye(5)[:, :4], d=1).pvalue


class Row(NamedTuple):
    method: str
    test: object
    link: object
    design: str = ""
    options: dict = {}  # noqa: RUF012

    @property
    def label(self):
        options = " ".join(f"{k}={v}" for k, v in self.options.items())
        test = "dimension 0" if self.link is noise else self.test.__name__
        return f"`{f'{self.method} {options}'.strip()}`, {test}{self.design and ', ' + self.design}"


ROWS = [
    Row("sir", marginal, bend),
    Row("sir", conditional, bend),
    *(Row(m, marginal, bend) for m in ("ols", "cume", "iht", "moment", "cf")),
    *(Row(m, marginal, wave) for m in ("save", "directional", "phdres", "pooled", "convex")),
    *(Row(m, marginal, wave) for m in ("sat", "yc", "stein4")),
    *(
        row
        for design, options in [
            ("groups", {}),
            ("groups", {"pool": True}),
            ("unequal groups", {}),
            ("weights", {}),
            ("two responses", {}),
        ]
        for row in [
            Row("sir", dimension, noise, design, options),
            Row("sir", dimension, bend if "groups" in design else fan, design, options),
            Row("sir", marginal, bend, design, options),
            Row("save", dimension, noise, design, options),
            Row("save", dimension, wave, design, options),
            Row("save", marginal, wave, design, options),
        ]
    ),
    Row("sir", dimension, fan, "groups", {"nslices": 8}),
    Row("sir", marginal, bend, "groups", {"nslices": 8}),
    Row("save", dimension, wave, "unequal groups", {"nslices": 8}),
    Row("sir", conditional, bend, "groups"),
    Row("sir", conditional, bend, "weights"),
    *(Row(m, test, wave, "weights") for m in ("phdres", "phdq") for test in (dimension, marginal)),
]


def sample(row, rng, law, n, second):
    """The arguments of one fit."""
    s, options = LAWS[law](rng, n, 5), dict(row.options)
    if "groups" in row.design:
        options["group"] = np.arange(n) % 2
    if row.design == "unequal groups":  # in size, mean and covariance
        options["group"] = np.arange(n) % 3 == 0
        s[options["group"]] = s[options["group"]] * [1, 2, 0.5, 1, 1.5] + [0, 1, 0, 1, 0]
    if row.design == "weights":
        options["weights"] = rng.gamma(2, size=n)
    if row.test is dimension and row.link is bend:  # two slices show one direction in each group
        second = np.where(options["group"], second, -second)
    y = row.link(s, second, rng.normal(size=n))
    if row.design == "two responses":
        y = np.column_stack([y, row.link(s, second, rng.normal(size=n))])
    if row.method == "convex":
        y = y > np.median(y)
    return y, s @ TURN, options


def rate(row, law, n, second, runs):
    def pvalue(rng):
        y, x, options = sample(row, rng, law, n, second)
        numdir = 1 if row.link is noise else 2
        return row.test(SDR(y, x, row.method, numdir=numdir, **options).fit())

    return rejection_rate(pvalue, runs, row.label, law, n, second)


def main(runs="1000", *only):
    warnings.simplefilter("ignore", SDRWarning)
    print("Each cell:", " / ".join(LAWS), "\n")
    print_header("Test", "Level, n = 200", "Level, n = 1000", "Power, n = 200")
    for row in ROWS:
        if not only or any(word in row.label for word in only):
            level = [[rate(row, law, n, 0, int(runs)) for law in LAWS] for n in (200, 1000)]
            power = [rate(row, law, 200, 1, int(runs) // 5) for law in LAWS]
            cells = [" / ".join(f"{value:.1f}" for value in cell) for cell in level]
            print_row(row.label, *cells, " / ".join(f"{value:.0f}" for value in power))


if __name__ == "__main__":
    main(*sys.argv[1:])
