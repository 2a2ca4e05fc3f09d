"""False alarms and power of the diagnostics, the accuracy of `predict`, and what each costs.

Run as ``python -m benchmarks.diagnostics [alarms] [power] [accuracy] [speed]``.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from benchmarks.simulate import LAWS, generator, print_header, print_row
from benchmarks.timing import seconds, show
from sdrformula import SDR
from sdrformula.sklearn import SDRTransformer


def correlated(rng, n, p):
    return (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) / np.sqrt(2)


def with_factors(rng, n, p):
    frame = pd.DataFrame(correlated(rng, n, p)).add_prefix("x")
    return frame.assign(f=rng.choice(list("abc"), n, p=[0.6, 0.35, 0.05]), b=rng.random(n) < 0.5)


def changed(column):
    def law(rng, n, p):
        x = rng.normal(size=(n, p))
        x[:, 1] = column(x)
        return x

    return law


DEPARTURES = {
    "x2 = x1² + noise": changed(lambda x: x[:, 0] ** 2 + x[:, 1]),
    "x2 = exp(x1/2) × noise": changed(lambda x: np.exp(x[:, 0] / 2) * x[:, 1]),
    "x2 lognormal": changed(lambda x: np.exp(x[:, 1])),
    "one value of 30": changed(lambda x: np.append(30, x[1:, 1])),
    "elliptical t5": LAWS["elliptical t5"],
    "uniform": lambda rng, n, p: rng.uniform(-2, 2, (n, p)),
}


def verdicts(law, n, p, method, runs, *key):
    """The percentage of runs with each check failing."""
    rng, rows = generator(n, p, method, *key), []
    for _ in range(runs):
        x = law(rng, n, p)
        u = np.asarray(pd.DataFrame(x).iloc[:, 0])
        y = (u if method == "sir" else np.cos(1.5 * u)) + 0.3 * rng.normal(size=n)
        res = SDR(y, x, method).fit()
        rows.append(~res.diagnose().table["ok"])
    return 100 * pd.DataFrame(rows).mean()


def alarms(runs=300):
    checks = ["linearity", "constant variance", "tails", "influence"]
    print_header("Predictors", "n", "p", *checks)
    for n, p in [(50, 4), (200, 10), (1000, 10)]:
        for name, law in {"normal": correlated, "normal and two factors": with_factors}.items():
            rates = sum(verdicts(law, n, p, method, runs // 2) for method in ("sir", "phd")) / 2
            print_row(name, n, p, *(f"{rates[check]:.1f}" for check in checks))


def power(runs=100):
    checks = ["linearity", "constant variance", "tails", "influence"]
    print_header("Predictors", *checks)
    for name, law in DEPARTURES.items():
        rates = verdicts(law, 400, 6, "phd", runs, name)
        print_row(name, *(f"{rates[check]:.0f}" for check in checks))


LINKS = {
    "x1": (1, lambda x: x[:, 0]),
    "sin 3x1 + x1": (1, lambda x: np.sin(3 * x[:, 0]) + x[:, 0]),
    "x1 > 0": (1, lambda x: 2.0 * (x[:, 0] > 0)),
    "x1 / (0.5 + (x2 + 1.5)²)": (2, lambda x: x[:, 0] / (0.5 + (x[:, 1] + 1.5) ** 2)),
    "x1² + x2": (2, lambda x: x[:, 0] ** 2 + x[:, 1]),
    "x1 x2 + tanh 2x3": (3, lambda x: x[:, 0] * x[:, 1] + np.tanh(2 * x[:, 2])),
}


def tuned(neighbours):
    return GridSearchCV(neighbours, {"n_neighbors": [5, 10, 20, 40]}, cv=3)


def accuracy(runs=5, n=400):
    """Root mean squared distance from the true mean or probability. All see the same d columns."""
    kernel = 1.0 * kernels.RBF() + kernels.WhiteKernel()
    print_header("Mean", "predict", "Gaussian process", "Neighbours", "Forest")
    for name, (d, link) in LINKS.items():
        rng, errors = generator(name), []
        for _ in range(runs):
            x, new = rng.normal(size=(n, d)), rng.normal(size=(2000, d))
            y = link(x) + 0.3 * rng.normal(size=n)
            peers = [
                GaussianProcessRegressor(kernel),
                tuned(KNeighborsRegressor()),
                RandomForestRegressor(50, min_samples_leaf=5, random_state=0),
            ]
            guesses = [SDR(y, x).fit().predict(new, d), *(m.fit(x, y).predict(new) for m in peers)]
            errors.append([np.mean((guess - link(new)) ** 2) for guess in guesses])
        print_row(name, *(f"{e:.3f}" for e in np.mean(errors, axis=0) ** 0.5))
    print()
    print_header("Log odds / 2", "predict", "Logistic", "Neighbours", "Forest")
    for name, (d, link) in LINKS.items():
        rng, errors = generator(name), []
        for _ in range(runs):
            x, new = rng.normal(size=(n, d)), rng.normal(size=(2000, d))
            y = rng.random(n) < expit(2 * link(x))
            peers = [
                LogisticRegression(),
                tuned(KNeighborsClassifier()),
                RandomForestClassifier(50, min_samples_leaf=10, random_state=0),
            ]
            guesses = [SDR(y, x).fit().predict(new, d, proba=True)[True]]
            guesses += [m.fit(x, y).predict_proba(new)[:, 1] for m in peers]
            errors.append([np.mean((guess - expit(2 * link(new))) ** 2) for guess in guesses])
        print_row(name, *(f"{e:.3f}" for e in np.mean(errors, axis=0) ** 0.5))


def speed():
    print_header("n", "p", "SDR fit", "SDRTransformer fit", "diagnose", "predict all rows")
    for n, p in [(200, 8), (100_000, 20), (1_000_000, 20), (20_000, 500)]:
        rng = generator(n, p)
        x = rng.normal(size=(n, p))
        y = x[:, 0] + x[:, 1] * (x[:, 0] + 2) + rng.normal(size=n)
        res = SDR(y, x).fit()
        calls = [
            lambda x=x, y=y: SDR(y, x).fit(),
            lambda x=x, y=y: SDRTransformer(2).fit(x, y),
            res.diagnose,
            lambda res=res: type(res)(res.model, res.raw).predict(d=2),
        ]
        print_row(f"{n:,}", p, *(show(seconds(call, 0.3)) for call in calls))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*far outside")  # such rows count in the error
    parts = {part.__name__: part for part in (alarms, power, accuracy, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
