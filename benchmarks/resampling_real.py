"""The rules for d, the permutation test and the bootstrap, on real predictors and on clusters.

Run as ``python -m benchmarks.resampling_real [rules] [clusters] [intervals]``.
"""

import sys
import warnings

import numpy as np

from benchmarks.coverage import covered
from benchmarks.matrices import HARDER, LINKS, UNSEEN, draw, matrix
from benchmarks.simulate import generator, print_header, print_row
from sdrformula import SDR, DataError, SDRWarning
from sdrformula.inference.dimension import first_not_rejected

RULES = ("ladle", "augmentation", "bic")
SHOWN = ("e", "u + e/2", "u² + e/2", "u₁/(0.5 + (u₂ + 1.5)²) + 0.3e")


def fits(name, runs):
    """On the matrices that played no part in choosing the level. A refused fit is left out."""
    for data in HARDER | UNSEEN:
        x, rng = matrix(data), generator(name, data)
        for _ in range(runs):
            y, basis, _ = draw(x, LINKS[name], rng)
            try:
                yield SDR(y, x, LINKS[name].method, numdir=3, nslices=8).fit(), basis, rng
            except DataError:
                continue


def choices(res, rng):
    """For each rule: its d, and the d at which its criterion alone is least."""
    for by in RULES:
        choice = res.select_dimension(by, **({} if by == "bic" else {"nboot": 30, "rng": rng}))
        table = choice.table
        yield choice.d, table["criterion"].where(table.get("eligible", table.index >= 0)).idxmin()


def cells(right):
    return ["{:.0f} ({:.0f})".format(*pair) for pair in 100 * np.mean(right, axis=0)]


def rules(runs=5):
    print_header("y", "Method", "Fits", *RULES, "permutation")
    for name in SHOWN:
        found = []
        for res, _, rng in fits(name, runs):
            table = res.permutation_test(19, rng)
            permuted = [first_not_rejected(p) for p in (table["pvalue"], table.iloc[:, -1])]
            found.append([*choices(res, rng), permuted])
        print_row(name, LINKS[name].method, len(found), *cells(np.equal(found, LINKS[name].d)))


def clusters(runs=60):
    """40 clusters of 10, which share half the variance of each predictor and of the error."""
    print_header("y", *RULES)
    cluster = np.arange(40).repeat(10)
    for d, name in enumerate(["e", "x₁ + e/2"]):
        rng, found = generator(name), []
        for _ in range(runs):
            z = (rng.normal(size=(40, 7))[cluster] + rng.normal(size=(400, 7))) / 2**0.5
            res = SDR(d * z[:, 1] + z[:, 0] / 2, z[:, 1:], cluster=cluster).fit()
            found.append(list(choices(res, rng)))
        print_row(name, *cells(np.equal(found, d)))


def intervals(runs=3):
    print_header("y", "Method", "Fits", "Covered")
    for name in SHOWN[1:]:
        shares = []
        for res, basis, rng in fits(name, runs):
            try:
                boot = res.bootstrap(LINKS[name].d, 59, rng)
            except DataError:
                continue
            if not res.dropped:
                shares.append(covered(boot, res.model.exog, basis))
        print_row(name, LINKS[name].method, len(shares), f"{100 * np.mean(shares):.0f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", SDRWarning)  # of resamples that lose a rare level
    parts = {part.__name__: part for part in (rules, clusters, intervals)}
    for part in sys.argv[1:] or parts:
        parts[part]()
        print()
