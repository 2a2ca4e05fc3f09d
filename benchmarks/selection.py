"""How often each rule chooses the true dimension: python -m benchmarks.selection [runs]"""

import sys

import numpy as np

from benchmarks.simulate import LAWS, generator, print_header, print_row
from sdrformula import SDR

N, P = 400, 6
RULES = ("test", "ladle", "augmentation", "bic", "cv")
# The method, the true dimension, and y from the predictors and a normal error.
MODELS = {
    "e": ("sir", 0, lambda x, e: e),
    "x₁ + e": ("sir", 1, lambda x, e: x[0] + e),
    "x₁/(0.5 + (x₂ + 1.5)²) + e/2": (
        "sir",
        2,
        lambda x, e: x[0] / (0.5 + (x[1] + 1.5) ** 2) + e / 2,
    ),
    "(x₁ + e·exp x₂)/2": ("sir", 2, lambda x, e: (x[0] + e * np.exp(x[1])) / 2),
    "x₁² + e/2": ("save", 1, lambda x, e: x[0] ** 2 + e / 2),
    "x₁² + x₂² + e/2": ("save", 2, lambda x, e: x[0] ** 2 + x[1] ** 2 + e / 2),
    "e, again": ("phdres", 0, lambda x, e: e),
    "cos 2x₁ − cos x₂ + e/2": ("phdres", 2, lambda x, e: np.cos(2 * x[0]) - np.cos(x[1]) + e / 2),
    "x₁ + x₂² + e/2": ("directional", 2, lambda x, e: x[0] + x[1] ** 2 + e / 2),
}


def fits(name, law, runs):
    method, _, response = MODELS[name]
    rng = generator(name, law)
    for _ in range(runs):
        x = LAWS[law](rng, N, P)
        yield SDR(response(x.T, rng.normal(size=N)), x, method).fit(), rng


def percent_right(name, law, runs):
    chosen = [
        [res.select_dimension(by, rng=rng).d for by in RULES] for res, rng in fits(name, law, runs)
    ]
    return 100 * np.mean(np.array(chosen) == MODELS[name][1], axis=0)


def main(runs=100):
    print(f"Percent right with normal / t5 predictors; n = {N}, p = {P}, {runs} runs\n")
    print_header("y", "Method", "d", *RULES)
    rates = []
    for name, (method, d, _) in MODELS.items():
        rates.append([percent_right(name, law, runs) for law in ("normal", "t5")])
        print_row(name.removesuffix(", again"), method, d, *cells(rates[-1]))
    print_row("Mean", "", "", *cells(np.mean(rates, axis=0)))


def cells(rates):
    return [f"{normal:.0f} / {heavy:.0f}" for normal, heavy in zip(*rates, strict=True)]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
