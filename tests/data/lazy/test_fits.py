"""Fits on partitioned data equal those in memory, however the rows are split or sorted."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose

from sdrformula import METHODS, sdr

N = 600
rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(N, 3)), columns=["a", "b", "c"])
FRAME["y"] = FRAME.a + FRAME.b**2 + 0.3 * rng.normal(size=N)
FRAME["y2"] = FRAME.c + rng.normal(size=N)
FRAME["g"] = [*rng.choice(["u", "v"], N - 100), *["late"] * 100]
FRAME["h"] = rng.integers(0, 2, N)
FRAME["w"] = rng.uniform(0.5, 2, N)
FORMULA = "y ~ a + b + I(c + 1000)"


def in_arrow(frame, rows):
    return ds.dataset(pa.table(frame).to_batches(rows))


def assert_same_fit(found, expected):
    if expected.eigenvalues is not None:  # IRE has none
        rounding = 1e-12 * expected.eigenvalues.abs().max()  # for those that are zero in theory
        assert_allclose(found.eigenvalues, expected.eigenvalues, rtol=1e-9, atol=rounding)
    pd.testing.assert_frame_equal(found.basis(1), expected.basis(1), rtol=1e-9, atol=1e-9)


@pytest.mark.filterwarnings("ignore::sdrformula.SDRWarning")
@pytest.mark.parametrize("method", [k for k, kind in METHODS.items() if kind.support.out_of_core])
def test_every_method_that_claims_to_work_out_of_core(method):
    formula = FORMULA.replace("y", "I(y < 1)") if method == "convex" else FORMULA
    expected = sdr(formula, FRAME, method)
    for data in (in_arrow(FRAME, 250), in_arrow(FRAME.sort_values("y"), 97)):
        assert_same_fit(sdr(formula, data, method), expected)


@pytest.mark.filterwarnings("ignore::sdrformula.SDRWarning")
@pytest.mark.parametrize(
    ("formula", "method", "options"),
    [
        (FORMULA + " + g", "sir", {}),
        (FORMULA, "sir", {"group": "h"}),
        (FORMULA, "save", {"weights": "w"}),
        (FORMULA, "phdres", {}),
        ("cbind(y, y2) ~ a + b + c", "sir", {}),
    ],
)
def test_tests_summary_and_scores_on_dask(formula, method, options):
    expected = sdr(formula, FRAME, method, **options)
    data = dd.from_pandas(FRAME, npartitions=3)
    found = sdr(formula, data, method, **options)
    assert_same_fit(found, expected)
    columns = ["statistic", "df"]
    assert_allclose(found.dimension_test()[columns], expected.dimension_test()[columns], rtol=1e-8)
    ours, theirs = (fit.coordinate_test("~ . - b").statistic for fit in (found, expected))
    assert ours == pytest.approx(theirs, rel=1e-8)
    assert str(N) in str(found.summary())
    scores = found.transform(data, 1).compute()
    pd.testing.assert_frame_equal(scores, expected.transform(FRAME, 1), rtol=1e-9, atol=1e-9)


def test_a_shuffled_frame_with_weights():
    data = dd.from_pandas(FRAME, npartitions=5).shuffle("h")
    assert_same_fit(sdr(FORMULA, data, weights="w"), sdr(FORMULA, FRAME, weights="w"))
