"""How often `pvalue` rejects a true dimension at the 5% level, and how often a false one.

Usage: python -m benchmarks.level [level | further | few | power | dr] [runs] [part of a label ...]
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np

from benchmarks.simulate import LAWS, print_header, print_row, rejection_rate
from sdrformula import SDR, SDRWarning


def additive(g, noise=0.25):
    """y = Σ shareⱼ g(xⱼ) + noise·ε."""
    return lambda x, e, shares: g(x[:, : len(shares)]) @ shares + noise * e


def spread(x, e, shares):
    return x[:, 0] * e * np.sqrt(1 + x[:, 1 : len(shares)] ** 2 @ shares[1:])


def box(x, e, shares):
    return (np.abs(x[:, : len(shares)] * shares) < 1).all(axis=1)


LINEAR, COS = additive(lambda x: x, 0.5), additive(lambda x: np.cos(1.5 * x))
SIN, COS2 = additive(lambda x: np.sin(2 * x)), additive(lambda x: np.cos(2 * x))


class Case(NamedTuple):
    method: str
    link: object
    options: dict = {}  # noqa: RUF012
    second: float | None = None  # the share of the second direction, for power

    @property
    def label(self):
        return " ".join([self.method, *(f"{k}={v}" for k, v in self.options.items())])


ADJUST = {"adjust": True}
CASES = [
    Case("sir", LINEAR),
    Case("save", COS, {}, 0.25),
    Case("save", COS, ADJUST),
    Case("directional", COS, {}, 0.25),
    Case("cume", LINEAR),
    Case("iht", LINEAR),
    Case("ols", None),
    Case("phdres", COS, {}, 0.25),
    Case("phdy", COS, {}, 0.25),
    Case("phdq", additive(np.square)),
    Case("sat", SIN, ADJUST, 0.6),
    Case("yc", SIN, ADJUST, 0.6),
    Case("stein4", COS2, ADJUST, 0.9),
    Case("moment", LINEAR),
    Case("moment", spread, {"order": 2}),
    Case("moment", spread, {"order": 2, **ADJUST}, 0.7),
    Case("cf", LINEAR),
    Case("cf", COS, {"order": 2}),
    Case("cf", COS, {"order": 2, **ADJUST}, 0.25),
    Case("pooled", COS, {}, 0.25),
    Case("convex", box),
    Case("sat", SIN),
    Case("yc", SIN),
    Case("stein4", COS2),
]
WITH_FEW_ROWS = ("sir", "save", "directional", "cume", "iht", "ols", "phdres", "yc", "cf", "pooled")


def rate(case, law, n, p, shares, null, runs):
    """The percentage of runs that reject dimension `null`, when `shares` sets the true model."""

    def pvalue(rng):
        x, e = LAWS[law](rng, n, p), rng.normal(size=n)
        if shares:
            y = case.link(x, e, np.array(shares))
        else:
            y = LAWS[law](rng, n, 1)[:, 0]
            y = y > 0 if case.method == "convex" else y
        fit = SDR(y, x, case.method, numdir=null + 1, **case.options).fit()
        return fit.dimension_test()["pvalue"].get(null, 1.0)  # a fit may show no more

    return f"{rejection_rate(pvalue, runs, case.label, law, n, p, shares):.1f}"


def positives_rate(n, d, runs):
    def pvalue(rng):
        x = rng.normal(size=(n, 5))
        x = x[np.abs(x[:, 0]) < 1] if d else x
        return SDR(None, x, "convex", numdir=d + 1).fit().dimension_test()["pvalue"][d]

    return f"{rejection_rate(pvalue, runs, 'positives', n, d):.1f}"


def dr_columns(runs):
    """dr's p-values beside ours, for one true direction under elliptical t5 at n = 1004."""
    columns = ["pvalue_normal", "pvalue_general", "pvalue"]
    print_header("Method", *(f"`{name}`" for name in columns))
    for method, link in [("sir", LINEAR), ("save", COS), ("phdres", COS)]:

        def pvalues(rng, method=method, link=link):
            x = LAWS["elliptical t5"](rng, 1004, 5)
            res = SDR(link(x, rng.normal(size=1004), np.ones(1)), x, method, numdir=2).fit()
            return res.dimension_test().reindex(columns=columns).loc[1]

        rates = rejection_rate(pvalues, runs, "dr", method)
        print_row(f"`{method}`", *(f"{rate:.1f}" if rate else "" for rate in rates))


def table(cases, designs, runs):
    """A row for each case and a column for each design, with the laws side by side in a cell."""
    print("Each cell:", " / ".join(LAWS), "\n")
    print_header("Method", *designs)
    for case in cases:
        cells = []
        for n, p, shares, null in designs.values():
            shares = [case.second if share is None else share for share in shares]
            if shares and (case.link is None or None in shares):
                cells.append("")
            else:
                cells.append(" / ".join(rate(case, law, n, p, shares, null, runs) for law in LAWS))
        if any(cells):
            print_row(f"`{case.label}`", *cells)


def main(part="level", runs="1000", *only):
    warnings.simplefilter("ignore", SDRWarning)
    cases = [case for case in CASES if not only or any(word in case.label for word in only)]
    if part == "level":
        sizes = [(d, n) for d in (0, 1) for n in (200, 1004)]
        table(cases, {f"d = {d}, n = {n}": (n, 5, [1] * d, d) for d, n in sizes}, int(runs))
        if not only:
            rates = (positives_rate(n, d, int(runs)) for d, n in sizes)
            print_row("`convex`, positives only", *rates)
    elif part == "dr":
        dr_columns(int(runs))
    elif part == "further":
        designs = {"d = 2, p = 5": (1004, 5, [1, 1], 2), "d = 1, p = 2": (1004, 2, [1], 1)}
        table([case for case in cases if case.second], designs, int(runs))
    elif part == "few":
        sizes = [(d, n, p) for n, p in [(40, 8), (100, 20)] for d in (0, 1)]
        designs = {f"d = {d}, {n} × {p}": (n, p, [1] * d, d) for d, n, p in sizes}
        table([case for case in cases if case.label in WITH_FEW_ROWS], designs, int(runs))
    else:
        designs = {
            "n = 400, p = 5": (400, 5, [1, None], 1),
            "n = 600, p = 6": (600, 6, [1, None], 1),
        }
        table(cases, designs, int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
