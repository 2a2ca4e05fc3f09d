"""What ridge="auto" is worth on real regressions: python -m benchmarks.ridge [method ...]

Each method gives one direction, and a cubic in its score predicts the held-out rows. Errors are
mean squares over those of scikit-learn's RidgeCV on standardised columns.
"""

import sys
import warnings

import numpy as np
from numpy.polynomial import Polynomial
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.simulate import print_header, print_row
from benchmarks.sweep_draw import draw
from sdrformula import SDR

SPLITS = 10


def errors(x, y, rows, method):
    """Without a ridge, and with one, when `rows` are trained on."""
    total, rng = np.zeros(3), np.random.default_rng(0)
    for _ in range(SPLITS):
        train, test = np.split(rng.permutation(len(y)), [rows])
        peer = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 4, 41)))
        guesses = [peer.fit(x[train], y[train]).predict(x[test])]
        for ridge in (0, "auto"):
            score = SDR(y[train], x[train], method, ridge=ridge).fit().transform(x, 1).to_numpy()
            seen = score[train, 0]
            link = Polynomial.fit(seen, y[train], 3)
            guesses.append(link(score[test, 0].clip(seen.min(), seen.max())))
        total += ((np.array(guesses) - y[test]) ** 2).mean(axis=1)
    return total[1:] / total[0]


def main(*methods):
    warnings.simplefilter("ignore")  # of dummies that a split leaves constant
    for method in methods or ["sir"]:
        print(f"\n{method}\n")
        print_header("Data", "n", "p", "80% of rows", "with ridge", "4p rows", "with ridge")
        table = []
        for data in draw(seed=1):
            if data.is_numeric and not data.is_discrete:
                x, y = data.design().to_numpy(), data.y.to_numpy(float)
                (n, p), most = x.shape, int(0.8 * len(y))
                table.append([*errors(x, y, most, method), *errors(x, y, min(4 * p, most), method)])
                print_row(data.name, n, p, *(f"{ratio:.2f}" for ratio in table[-1]))
        means = np.exp(np.log(table).mean(axis=0))
        for name, ratios in (("Geometric mean", means), ("Worst", np.max(table, axis=0))):
            print_row(name, "", "", *(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    main(*sys.argv[1:])
