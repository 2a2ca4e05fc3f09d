"""Write data.csv, the made-up data on which dr's output is stored."""

from pathlib import Path

import numpy as np
import pandas as pd


def make():
    rng = np.random.default_rng(2027)
    n = 213  # leaves a remainder, and so a small extra slice
    s = rng.standard_t(8, size=(n, 5))
    x = s @ np.linalg.cholesky(0.7 ** np.abs(np.subtract.outer(range(5), range(5)))).T
    y = x[:, 0] + 0.6 * (x[:, 1] - x[:, 2]) ** 2 + 0.4 * rng.normal(size=n)
    columns = {
        "y": y,
        "tied": np.round(2 * y) / 2,
        "count": rng.poisson(np.exp(0.3 * np.clip(x[:, 0], -3, 3))),
        "a": x[:, 0],
        "big": 1e5 * x[:, 1] + 3e6,
        "small": 1e-4 * x[:, 2],
        "pos": np.exp(0.4 * x[:, 3]),
        "e": x[:, 4],
        "g": rng.choice(["north", "south", "west"], size=n),
        "third": np.arange(n) % 3,
    }
    return pd.DataFrame(columns)


if __name__ == "__main__":
    make().to_csv(Path(__file__).with_name("data.csv"), index=False, float_format="%.9g")
