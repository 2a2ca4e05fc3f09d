"""Seconds from data to `auto`'s whole answer beside boosting, and for what follows a fit.

Usage: python -m benchmarks.speed_auto
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from benchmarks.simulate import generator, print_header, print_row
from sdrformula import SDR, sdr
from sdrformula.sklearn import SDRTransformer


def sample(n, p, classes=0, run=0):
    """Correlated columns, and a y of two directions; or classes of as many as there can be."""
    rng = generator("speed", n, p, run)
    x = rng.normal(size=(n, p)) @ (np.eye(p) + rng.normal(size=(p, p)) / (3 * np.sqrt(p)))
    u = x @ rng.normal(size=(p, classes or 2)) / np.sqrt(p)
    if classes:
        return x, pd.Categorical(np.argmax(2 * u + rng.gumbel(size=u.shape), axis=1))
    return x, u[:, 0] + np.sin(1.5 * u[:, 1]) + rng.normal(size=n) / 2


def seconds(work, *args, **options):
    start = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - start


def ours(x, y):
    res = SDR(y, x, "auto").fit()
    return res.summary(), res.predict(x)


def boosting(x, y):
    kind = HistGradientBoostingClassifier if hasattr(y, "codes") else HistGradientBoostingRegressor
    return kind().fit(x, y).predict(x)


def beside_boosting():
    print_header("Data", "Fit, summary and `predict`", "Boosting", "Ratio")
    for n, p, classes, runs in (
        (400, 9, 0, 7),
        (6000, 45, 0, 3),
        (4000, 130, 0, 1),
        (1200, 16, 16, 1),
    ):
        samples = [sample(n, p, classes, run) for run in range(runs)]
        own, peer = (np.median([seconds(f, *s) for s in samples]) for f in (ours, boosting))
        label = f"{n:,} × {p}" + f", {classes} classes" * bool(classes)
        print_row(label, f"{own:.2f}", f"{peer:.2f}", f"{own / peer:.1f}")


def analyses(n, p, folder):
    """Each is timed after those above it."""
    x, y = sample(n, p)
    rng, names = generator("covariates", n), [f"x{j}" for j in range(p)]
    df = pd.DataFrame(x, columns=names).assign(z=rng.normal(size=n))
    df["y"], fits = y + df.z, []
    yield (
        "Fit by formula, with a covariate",
        lambda: fits.append(sdr("y ~ .", df, "auto", covariates="~ z")),
    )
    res = fits[0]
    for name in ("summary", "drop1", "margeff"):
        yield f"`{name}`", getattr(res, name)
    yield "`contrast`", lambda: res.contrast({"x0": 0}, {"x0": 1})
    for kind in ("confidence", "prediction"):
        yield f"{kind.capitalize()} intervals", lambda kind=kind: res.predict(interval=kind)
    yield "`save`", lambda: res.save(Path(folder, "model.json"))
    levels = df.assign(f=np.arange(n) % min(n // 5, 1000))
    yield (
        "Fit with up to 1,000 fixed effects too",
        lambda: sdr("y ~ .", levels, "auto", covariates="~ z + factor(f)"),
    )
    yield "Fit by `SDRTransformer`", lambda: SDRTransformer(method="auto").fit(x, y)
    sir = SDR(y, x).fit()
    for name in ("summary", "predict"):
        yield f"`{name}` after `sir`", getattr(sir, name)


def main():
    ours(*sample(200, 4)), boosting(*sample(200, 4))  # imports
    beside_boosting()
    sizes = (500, 6), (4000, 130), (200_000, 10)
    with tempfile.TemporaryDirectory() as folder:
        columns = [{k: seconds(f) for k, f in analyses(*size, folder)} for size in sizes]
    print()
    print_header("", *(f"{n:,} × {p}" for n, p in sizes))
    for label in columns[0]:
        print_row(label, *(f"{column[label]:.2f}" for column in columns))


if __name__ == "__main__":
    main()
