"""The level and power of the tests, where the truth is known.

Usage: python -m benchmarks.level PART [runs], for PART one of
linear, real, designs, large and power.
"""

import sys
import warnings
from functools import cache

import numpy as np

from benchmarks.matrices import FRESH, HARDER, LINKS, TUNING, Link, draw, matrix
from benchmarks.power import linear
from benchmarks.simulate import LAWS, generator, print_header, print_row
from sdrformula import SDR, SDRWarning

SETS = {"used in design": [n for n in TUNING | HARDER if n != "ames"], "not used": list(FRESH)}
LINKS = LINKS | {"exp(u + e), its mean": Link(1, "phdy", lambda u, e: np.exp(u[0] + e))}
LINEAR, SQUARE = LINKS["u + e/2"], LINKS["u² + e/2"]
RATIO = LINKS["u₁/(0.5 + (u₂ + 1.5)²) + 0.3e"]


def verdicts(res, d, idle):
    """Whether the true d is rejected, by us and classically; is suggested; and `idle` rejected."""
    tests, classical = res._tests, np.nan
    if res.model.clusters is None and res.model.weights is None:
        table = res.dimension_test(classical=True)
        classical = table.get("pvalue_normal", {}).get(d, np.nan)
    others = [name for name in res.model.exog_names if name != f"x{idle + 1}"]
    testable = f"x{idle + 1}" not in res.dropped
    pvalues = [
        tests.pvalue(d),
        classical,
        res.coordinate_test(others).pvalue if testable else np.nan,
    ]
    ours, classical, idle = (np.nan if np.isnan(p) else p <= 0.05 for p in pvalues)
    return ours, classical, tests.needed(4) == d, idle


def percent(outcomes):
    return [f"{100 * value:.1f}".replace("nan", "") for value in np.nanmean(outcomes, axis=0)]


@cache
def plasmode(name, label, runs):
    x, link, rng, found = matrix(name), LINKS[label], generator(name, label), []
    for _ in range(runs):
        y, _, idle = draw(x, link, rng)
        found.append(verdicts(SDR(y, x, link.method).fit(), link.d, idle))
    return np.array(found, dtype=float)


def real(runs=40):
    """Each link over the matrices of 100 rows or more; then each matrix over all links."""
    columns = ["True d rejected", "By the classical test", "Suggested d right", "Idle rejected"]
    print("Each cell:", " / ".join(SETS), "\n")
    print_header("y", "Method", *columns)
    for label, link in LINKS.items():
        rates = [
            percent(
                np.vstack(
                    [plasmode(name, label, runs) for name in names if len(matrix(name)) >= 100]
                )
            )
            for names in SETS.values()
        ]
        cells = (" / ".join(cell) if any(cell) else "" for cell in zip(*rates, strict=True))
        print_row(label, f"`{link.method}`", *cells)
    print()
    print_header("Matrix", "n × p", columns[0], *columns[2:])
    for name in (name for names in SETS.values() for name in names):
        each = [plasmode(name, label, runs) for label in LINKS]
        level, _, right, idle = percent(np.vstack(each))
        print_row(name, " × ".join(map(str, matrix(name).shape)), level, right, idle)


def clustered(count, size):
    def design(x, link, rng):
        cluster = np.arange(count).repeat(size)
        x = (rng.choice(x, count)[cluster] + rng.choice(x, count * size)) / np.sqrt(2)
        e = (rng.normal(size=count)[cluster] + rng.normal(size=count * size)) / np.sqrt(2)
        return x, draw(x, link, rng, e), {"cluster": cluster}

    return design


def series(x, link, rng):
    from scipy.signal import lfilter

    noise = np.column_stack([rng.choice(x, 1000), rng.normal(size=1000)])
    both = lfilter([np.sqrt(1 - 0.7**2)], [1, -0.7], noise, axis=0)
    return (
        both[:, :-1],
        draw(both[:, :-1], link, rng, both[:, -1]),
        {"cluster": np.arange(1000) // 25},
    )


def weighted(x, link, rng):
    return x, draw(x, link, rng), {"weights": rng.lognormal(size=len(x))}


def grouped(x, link, rng):
    found, group = draw(x, link, rng), rng.integers(3, size=len(x))
    return (
        x,
        found._replace(y=found.y * np.array([1, -1, 2])[group] + group),
        {"group": group, "pool": True},
    )


def two_responses(x, link, rng):
    found = draw(x, link, rng)
    second = np.sum((x @ found.basis) ** 2, axis=1) + rng.normal(size=len(x))
    return x, found._replace(y=np.column_stack([found.y, second])), {}


def rows(n):
    def design(x, link, rng):
        x = rng.choice(x, n, replace=n > len(x))
        if n > 2000:  # no two rows alike in their continuous columns
            x = x + 0.05 * rng.normal(size=x.shape) * [len(set(c[:500])) > 8 for c in x.T]
        x = x[:, x.std(axis=0) > 0]
        return x, draw(x, link, rng), {}

    return design


DESIGNS = {
    "40 clusters of 10": clustered(40, 10),
    "80 clusters of 5": clustered(80, 5),
    "20 clusters of 20": clustered(20, 20),
    "AR(0.7), 40 blocks of 25": series,
    "Lognormal weights": weighted,
    "3 groups, with opposite links": grouped,
    "Two responses": two_responses,
    "50 rows": rows(50),
}


def by_design(designs, links, runs, outcome):
    """For each design, a cell for each link. The runs take the fresh matrices in turn."""
    names = [name for name in FRESH if len(matrix(name)) >= 100]
    print_header("Design", *links)
    for title, design in designs.items():
        cells = []
        for label, link in links.items():
            rng = generator(title, label)
            samples = (design(matrix(names[r % len(names)]), link, rng) for r in range(runs))
            cells.append(" / ".join(percent([outcome(link, *sample) for sample in samples])))
        print_row(title, *cells)


def _tested(link, x, found, options):
    level, _, right, idle = verdicts(SDR(found.y, x, **options).fit(), link.d, found.idle)
    return level, right, idle


def designs(runs=200):
    print("Each cell: true d rejected / suggested d right / idle predictor rejected\n")
    by_design(DESIGNS, {"e": LINKS["e"], "u + e/2": LINEAR, "u² + e/2": SQUARE}, runs, _tested)


def large(runs=24):
    print("Each cell: true d rejected / suggested d right / idle predictor rejected\n")
    links = {"u + e/2": LINEAR, "u² + e/2": SQUARE, "The ratio": RATIO}
    by_design({f"{n:,} rows": rows(n) for n in (10_000, 100_000)}, links, runs, _tested)


def additive(g, second):
    return lambda x, e, on: g(x[:, 0]) + on * second * g(x[:, 1]) + e / 4


COSINE, SINE = additive(lambda x: np.cos(1.5 * x), 0.25), additive(lambda x: np.sin(2 * x), 0.6)
ADJUST = {"adjust": True}
TEXTBOOK = [
    ("save", {}, COSINE),
    ("directional", {}, COSINE),
    ("phdres", {}, COSINE),
    ("phdy", {}, COSINE),
    ("sat", ADJUST, SINE),
    ("yc", ADJUST, SINE),
    ("stein4", ADJUST, additive(lambda x: np.cos(2 * x), 0.9)),
    (
        "moment",
        {"order": 2, **ADJUST},
        lambda x, e, on: x[:, 0] * e * np.sqrt(1 + on * 0.7 * x[:, 1] ** 2),
    ),
    ("cf", {"order": 2, **ADJUST}, COSINE),
    ("pooled", {}, COSINE),
]


def power(runs=100):
    """How often d = 1 is rejected on simulated predictors, without and with a second direction."""
    print("Each cell:", " / ".join(LAWS), "\n")
    print_header("Method", "Level", "Power")
    for method, options, y in TEXTBOOK:

        def rejected(law, on, rng, method=method, options=options, y=y):
            x = law(rng, 400, 5)
            res = SDR(y(x, rng.normal(size=400), on), x, method, **options).fit()
            return res._tests.pvalue(1) <= 0.05

        rng = generator(method)
        rates = (
            [[rejected(law, on, rng) for law in LAWS.values()] for _ in range(runs)]
            for on in (0, 1)
        )
        print_row(
            f"`{method}`",
            *(" / ".join(f"{100 * v:.0f}" for v in np.mean(r, axis=0)) for r in rates),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", SDRWarning)
    warnings.filterwarnings("ignore", "Mean of empty slice")
    parts = {f.__name__: f for f in (linear, real, designs, large, power)}
    parts[sys.argv[1]](*map(int, sys.argv[2:]))
