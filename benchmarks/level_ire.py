"""The level and power of IRE's tests, and its accuracy beside SIR's.

python -m benchmarks.level_ire [level|partial|weighted|power|accuracy] [runs]

The five predictors are uncorrelated sources s, with the first two turned by 45°. For d = 0,
y = e/2, and for d = 1, y = s₁ + s₁²/2 + e/2, with e standard normal. Coordinate tests drop x₅.
"""

import sys

import numpy as np

from benchmarks.simulate import LAWS, generator, print_header, print_row, rejection_rate
from sdrformula import SDR, subspace_distance

TURN = np.eye(5)
TURN[:2, :2] = np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
KEEP = np.eye(5)[:, :4]
SIZES = (200, 1000)
CELLS = [(law, n) for law in ("normal", "elliptical t5", "skewed") for n in SIZES]
TESTS = ["dimension", "marginal", "conditional", "joint"]


def curved(s):
    return s[:, 0] + s[:, 0] ** 2 / 2


def draw(rng, law, n, mean):
    s = LAWS[law](rng, n, 5)
    return mean(s) + rng.normal(size=n) / 2, s @ TURN


def options(design, rng, n):
    """Two equal groups, or case weights 1, 2 and 3, or neither."""
    if design == "weighted":
        return {"weights": rng.integers(1, 4, n)}
    return {"group": np.arange(n) % 2} if design == "partial" else {}


def pvalues(y, x, d, **extra):
    """`pvalue` and `pvalue_normal` of each of `TESTS` that applies when the dimension is d."""
    res = SDR(y, x, "ire", numdir=1, **extra).fit()
    tests = [res.dimension_test().loc[d], res.coordinate_test(KEEP).values()]
    if d:
        tests += [res.coordinate_test(KEEP, d).values(), res.joint_test(KEEP, d).values()]
    return [(test["pvalue"], test.get("pvalue_normal", np.nan)) for test in tests]


def level(design, runs):
    """Rejections (%) of true nulls by `pvalue`, and in brackets by `pvalue_normal`."""
    print_header("Test", "d", *(f"{law}, {n}" for law, n in CELLS))
    cell = "{:.1f}" if design == "weighted" else "{:.1f} ({:.0f})"
    for d, mean in enumerate([lambda s: 0, curved]):

        def rates(law, n, d=d, mean=mean):
            def run(rng):
                return pvalues(*draw(rng, law, n, mean), d, **options(design, rng, n))

            return rejection_rate(run, runs, "ire", design, law, n, d)

        columns = [rates(*key) for key in CELLS]
        for name, *row in zip(TESTS, *columns, strict=False):
            print_row(name, d, *(cell.format(*pair) for pair in row))


def power(runs):
    """Rejections (%) of false nulls by `pvalue`, and in brackets by SIR's."""

    def first(res):
        return res.dimension_test()["pvalue"][0]

    def second(res):
        return res.dimension_test()["pvalue"][1]

    def leaning(s):
        return curved(s) + 0.12 * s[:, 4]

    def apart(s):
        return s[:, 0] * (1 + 0.3 * s[:, 4])

    cases = [
        ("dimension 0", lambda s: 0.15 * s[:, 0], first),
        ("dimension 1", lambda s: s[:, 0] * (1 + 0.5 * s[:, 1]), second),
        ("marginal", leaning, lambda res: res.coordinate_test(KEEP).pvalue),
        ("conditional", leaning, lambda res: res.coordinate_test(KEEP, 1).pvalue),
        ("conditional, x₅ a direction", apart, lambda res: res.coordinate_test(KEEP, 2).pvalue),
        ("joint", leaning, lambda res: res.joint_test(KEEP, 1).pvalue),
    ]
    print_header("Test", *(f"{law}, {n}" for law, n in CELLS))
    for name, mean, pvalue in cases:
        methods = ["ire"] if name == "joint" else ["ire", "sir"]

        def rates(law, n, mean=mean, pvalue=pvalue, methods=methods):
            def run(rng):
                y, x = draw(rng, law, n, mean)
                return [pvalue(SDR(y, x, m, numdir=1 + (m == "sir")).fit()) for m in methods]

            ours, *peer = rejection_rate(run, runs, "ire power", law, n)
            return f"{ours:.0f}" + "".join(f" ({rate:.0f})" for rate in peer)

        print_row(name, *(rates(*key) for key in CELLS))


def accuracy(runs):
    """The mean distance of basis(1) from the truth for IRE, and in brackets for SIR."""
    sizes = (50, 100, 200, 1000, 5000)
    print_header("Predictors", *(f"n = {n}" for n in sizes))
    for law in dict(CELLS):
        row = []
        for n in sizes:
            rng = generator("ire accuracy", law, n)
            samples = (draw(rng, law, n, curved) for _ in range(runs))
            fits = ([SDR(*data, m, numdir=1).fit() for m in ("ire", "sir")] for data in samples)
            errors = [[subspace_distance(res.params, TURN[0]) for res in pair] for pair in fits]
            row.append("{:.3f} ({:.3f})".format(*np.mean(errors, axis=0)))
        print_row(law, *row)


if __name__ == "__main__":
    table = sys.argv[1] if len(sys.argv) > 1 else "level"
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    if table in ("power", "accuracy"):
        {"power": power, "accuracy": accuracy}[table](runs)
    else:
        level(table, runs)
