"""A frame with gaps, zero weights, and a level that only the last rows have."""

import numpy as np
import pandas as pd
import pytest

from tests.data.lazy.helpers import N


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(N, 3)), columns=["a", "b", "c.d"], index=np.arange(N) + 7)
    data["y"] = data.a + data.b**2 + 0.2 * rng.normal(size=N)
    data["g"] = [*rng.choice(["u", "v"], N - 30), *["late"] * 30]
    data["k"] = [*rng.choice([2, 10], N - 30), *rng.choice([1, 2], 30)]
    data["w"] = rng.integers(0, 4, N).astype(float)
    data["gap"] = np.where((np.arange(N) < 60) | (rng.random(N) < 0.1), np.nan, rng.random(N))
    return data
