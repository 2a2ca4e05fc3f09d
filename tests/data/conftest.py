import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def df():
    """A numeric y, integer a, float b and text g."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.normal(size=30),
            "a": rng.integers(1, 9, 30),
            "b": rng.uniform(1, 2, 30),
            "g": np.resize(["u", "v", "w"], 30),
        }
    )
