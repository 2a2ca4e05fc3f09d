"""Cross-check random fits against a live dr: python -m benchmarks.against_dr [fits] [first]."""

import sys
import warnings
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from benchmarks.simulate import LAWS, generator, print_header, print_row
from sdrformula import SDRError, SDRWarning, sdr
from sdrformula.rcheck import RSession

METHODS = ["sir"] * 4 + ["save"] * 3 + ["ire"] * 2 + ["phdy", "phdres", "phdq", "ols"]
TIES = {
    "none": lambda y: y,
    "rounded": lambda y: y.round(1),
    "counts": lambda y: np.floor(np.abs(y)),
    "censored": lambda y: np.minimum(y, np.quantile(y, 0.6)),
    "binary": lambda y: y > np.median(y),
}
TERMS = ["", "", "", " + I(x1 * x2)", " + f", " + poly(u, 2)", " + log(u)", " + I(2 * x1)"]


def random_case(number):
    """A formula, its data and the arguments of `sdr`."""
    rng = generator("against dr", number)

    def pick(options):
        return options[rng.integers(len(options))]

    def chance(probability):
        return rng.random() < probability

    method = pick(METHODS)
    sliced = method in ("sir", "save", "ire")
    p = int(rng.integers(2, 6 if method == "ire" else 10))
    n = int(rng.integers(120, 260) if method == "ire" else np.exp(rng.uniform(3.9, 6.7)))
    s = LAWS[pick(list(LAWS))](rng, n, p)
    signal = s[:, 0] + pick([0, 0.5, 1]) * s[:, 1] ** 2
    x = s @ (np.eye(p) + rng.uniform(0, 0.5, (p, p))) * 10 ** rng.uniform(-2, 2, p)
    data = pd.DataFrame(x + rng.normal(0, 10, p), columns=[f"x{j + 1}" for j in range(p)])
    formula = f"y ~ {' + '.join(data)}{pick(TERMS)}"
    data = data.assign(
        y=TIES[pick(["none", *TIES])](signal + pick([0.3, 1]) * rng.normal(size=n)),
        y2=s[:, -1] + rng.normal(size=n),
        f=rng.choice(["a", "B", "c"], n),
        u=rng.uniform(1, 5, n),
    )

    options = {"method": method, "numdir": int(rng.integers(1, 4 if method == "ire" else 6))}
    if sliced and chance(0.6) and data.y.dtype != bool:
        options["nslices"] = int(rng.integers(2, 7 if method == "ire" else 16))
    if sliced and chance(0.3):
        g = int(rng.integers(2, 4))
        data["g"] = rng.permutation(np.arange(n) % g) if chance(0.5) else rng.integers(0, g, n)
        options["group"] = "g"
        if method != "ire":
            options["pool"] = chance(0.5)
        if "nslices" in options and chance(0.4):
            options["nslices"] = rng.integers(2, 6, g).tolist()
    elif sliced and chance(0.15):
        formula = formula.replace("y ~", "cbind(y, y2) ~")
    if sliced and "cbind" not in formula and chance(0.25):
        options["slicing"] = "arc"
    if method in ("sir", "save", "phdres") and chance(0.25):
        options["chi2approx"] = "wood"
    if method == "ire" and chance(0.3):
        options["steps"] = pick([0, 2])
    if chance(0.15):
        options["weights"] = rng.integers(0, 4, n) if chance(0.5) else rng.uniform(0.2, 3, n)
    if chance(0.1):
        options["subset"] = "u > 1.5"
    if chance(0.1):
        data.loc[rng.choice(n, 3), "x1"] = np.nan
        options["missing"] = "drop"
    return formula, data, options


def main(fits=600, first=0):
    warnings.simplefilter("ignore", SDRWarning)
    counts, worst, refusals = defaultdict(Counter), defaultdict(float), Counter()
    with RSession() as session:
        for number in range(first, first + fits):
            formula, data, options = random_case(number)
            try:
                report = sdr(formula, data, **options).crosscheck(1 + number % 2, session)
            except SDRError as error:
                refusals[str(error)[:60]] += 1
                continue
            table, method = report.table, options["method"]
            counts[method].update(["fits", *["failed"] * (not report.ok), *table.status])
            values = table[table.index.str.startswith("eigenvalue") & (table.status != "differs")]
            if len(values) and "group" not in options:
                error = values.difference.max() / values.ours.abs().max()
                worst[method] = max(worst[method], error)
            if not report.ok:
                print(f"Fit {number}: {report.title}")
                print(table[table.status == "differs"].iloc[:6, 1:6])

    columns = ["fits", "failed", "agrees", "deliberate", "unchecked", "differs"]
    print_header("Method", *columns, "worst eigenvalue error, ungrouped")
    for method in dict.fromkeys(METHODS):
        error = f"{worst[method]:.0e}" if method in worst else "-"
        print_row(method, *(counts[method][name] for name in columns), error)
    for message, count in refusals.most_common():
        print(f"Refused {count} times: {message}...")
    return int(any(count["failed"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
