"""Model matrices that R gave for 130 formulas on a made-up frame, stored in cases/."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sdrformula.data import from_formula
from sdrformula.errors import SDRError, SDRWarning

HERE = Path(__file__).parent / "cases"
CASES = json.loads((HERE / "cases.json").read_text(encoding="utf-8"))
FRAME = pd.read_csv(HERE / "frame.csv", dtype={"txt": str}, parse_dates=["day"])
FRAME["o"] = pd.Categorical(FRAME["o"], ["low", "mid", "high"], ordered=True)
FRAME["un"] = pd.Categorical(FRAME["un"], ["none", "p", "q", "r"])
SCOPE = {"X": FRAME[["x1", "x2", "x3"]].to_numpy()}

REFUSED = {
    "y ~ . - nosuch": "no column or variable 'nosuch'",
    "y ~ log(xz) + x1": r"Infinite values in log\(xz\) \(1 row\)",
}
WARNED = {"y ~ x1 + x2^2", "y ~ y + x1 + x2", "y ~ txt + x1"}


def fit(case):
    options = {key: case[key] for key in ("weights", "group") if key in case}
    frame = FRAME[list(case["types"])]
    dataset = from_formula(case["formula"], frame, SCOPE, missing="drop", **options)
    return dataset.update(case["update"], SCOPE) if "update" in case else dataset


@pytest.mark.parametrize("case", CASES, ids=[case["formula"] for case in CASES])
def test_case_matches_r(case):
    formula = case["formula"]
    if formula in REFUSED:
        with pytest.raises(SDRError, match=REFUSED[formula]):
            fit(case)
        return
    with pytest.warns(SDRWarning) if formula in WARNED else warnings.catch_warnings():
        dataset = fit(case)
    columns, matrix = case["columns"], np.array(case["matrix"])
    rows = np.setdiff1d(np.arange(40), case.get("dropped_rows", []))
    if "weights" in case or "group" in case:  # "." leaves these columns out
        columns, matrix = columns[:-1], matrix[:, :-1]
    x, endog = dataset.source.rows("").x, dataset.endog()
    if formula == "y ~ . - xna":  # a removed variable costs no rows
        assert len(x) == 40
        x, endog = x[rows], endog[rows]
    else:
        np.testing.assert_array_equal(dataset.rows, rows)
    assert dataset.source.schema.columns == tuple(columns)
    np.testing.assert_allclose(x, matrix, rtol=1e-10, atol=1e-13)
    if endog.dtype == object:
        assert endog.tolist() == case["response"]
    else:
        np.testing.assert_allclose(endog, np.squeeze(case["response"]), rtol=1e-12)
    if endog.ndim == 1:
        assert dataset.source.schema.responses[0].name == case["response_name"]

    # New rows are coded as in the fit, whatever rows come with them.
    few = {
        **{name: FRAME[name].iloc[rows[:3]] for name in case["types"]},
        "X": SCOPE["X"][rows[:3]],
    }
    np.testing.assert_allclose(dataset.encode(few)[0], matrix[:3], rtol=1e-10, atol=1e-13)
