"""A saved file never holds a column's values: a formula that needs them is refused."""

import json
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sdrformula import UnsupportedError, load, sdr
from sdrformula.data import Encoding, from_formula

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(120, 3)), columns=["y", "x", "z"]).assign(
    name=[f"patient{i}" for i in range(120)],
    number=7654000 + RNG.permutation(120),
    ill=RNG.random(120) < 0.1,
    ward=RNG.choice(["north", "south", "east"], 120),
    grade=RNG.integers(1, 6, 120),
    person=lambda data: data.name.astype("category"),
)
SCOPE = {
    "sick": DATA.name[DATA.ill].tolist(),
    "sick_numbers": DATA.number[DATA.ill],
    "who": "patient7",
    "register": DATA[DATA.ill],
    "incomes": RNG.normal(size=200),
    "among": lambda x, values: x.isin(values),
    "distinct": lambda x: x.unique()[::2],
    "trimmed": lambda x: x.clip(-1, 1).mean(),
    "coastal": ["north", "east"],
    "passes": [4, 5],
    "knots": [-0.5, 0.5],
}


@pytest.mark.parametrize(
    "term",
    [
        "I(name %in% name[ill])",
        "I(number %in% number[ill])",
        "I(person %in% person[ill])",
        "I(name == name[3])",
        "I(number == number[3])",
        "I(x %in% x[1:3])",
        "I(name %in% sick)",
        "I(number %in% sick_numbers)",
        "I(name == who)",
        "I(name %in% register$name)",
        "among(name, sick)",
        "I(x %in% distinct(x))",
        "incomes[number - 7653999]",
        "normal_scores(x)",
        "normal_scores(cbind(grade, x))",
        "as.numeric(factor(name))",
        "as.numeric(factor(x))",
        "as.numeric(person)",
        "bs(x, knots = x[abs(x) < 0.1])",
        "ns(x, 60)",
        "cut(x, quantile(x, 0:119/119), labels = FALSE, include.lowest = TRUE)",
        "cut(x, np.percentile(x, 0:100), labels = FALSE, include.lowest = TRUE)",
    ],
)
def test_what_would_list_the_rows_is_refused(term):
    dataset = from_formula(f"y ~ z + {term}", DATA, SCOPE)
    assert len(dataset.encode(DATA[:5])[0]) == 5
    with pytest.raises(UnsupportedError, match="never holds the data"):
        dataset.encoding.to_dict()


@pytest.mark.parametrize(
    "term",
    [
        "I(x - mean(x[ill]))",
        "I(x - np.median(x))",
        "I(x - x[1])",
        "I(x - trimmed(x))",
        "cut(x, quantile(x, 0:10/10), include.lowest = TRUE)",
        "ns(x, knots = knots)",
        "bs(x, 12)",
        "I(ward %in% coastal)",
        "I(grade %in% passes)",
        "normal_scores(grade)",
        "as.numeric(factor(ward))",
        'I(person == "nobody" | x > 0)',
        "nchar(as.character(person))",
        "factor(number %% 30)",
    ],
)
def test_a_summary_is_saved(term):
    dataset = from_formula(f"y ~ z + {term}", DATA, SCOPE)
    text = json.dumps(dataset.encoding.to_dict())
    assert "patient" not in text
    assert "7654" not in text
    loaded = Encoding.from_dict(json.loads(text), SCOPE)
    assert_array_equal(loaded.encode(DATA)[0], dataset.source.rows("").x)


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("y ~ x + I(name %in% name[ill])", DATA, {}),
        ("y ~ x + z", DATA, {"group": "~ I(number %in% number[x > 0])"}),
        ("y ~ normal_scores(x) + z", dd.from_pandas(DATA, 2), {}),
        ("y ~ x + I(name %in% sick)", dd.from_pandas(DATA, 2), {"context": SCOPE}),
    ],
)
def test_no_file_is_left(formula, data, options, tmp_path):
    with pytest.raises(UnsupportedError, match="never holds the data"):
        sdr(formula, data, **options).save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def shown(formula, data, method, path, **options):
    """For each numeric column, those of its values that the file has."""
    sdr(formula, data, method, numdir=1, **options).save(path)
    stored = np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", path.read_text()), dtype=float)
    found = data.select_dtypes(float).map(lambda value: np.abs(stored - value).min() < 1e-9)
    return {name: set(data[name][own]) for name, own in found.items() if own.any()}


@pytest.mark.parametrize("n", [12, 34])
def test_a_small_fit_holds_no_value_but_a_shared_floor_and_the_times_of_events(n, tmp_path):
    data = DATA[:n].assign(v=lambda data: np.exp(data.x + data.y / 5), w=DATA.y[-n:].to_numpy())
    path, seen = tmp_path / "model.json", np.arange(n) % 3 > 0
    assert shown("v ~ x + z", data, "auto", path, covariates="~ w") == {}
    assert shown("v ~ x", data, "ols", path) == {}
    floor = np.sort(data.x + data.y / 5)[5] + 0.01
    floored = data.assign(v=(data.x + data.y / 5).clip(floor))
    assert shown("v ~ x + z", floored, "auto", path) in ({}, {"v": {floor}})
    timed = data.assign(seen=seen)
    assert shown("Surv(v, seen) ~ x + z", timed, "auto", path) == {"v": set(data.v[seen])}


def test_the_quantiles_of_a_few_responses_are_not_saved(tmp_path):
    res = sdr("y ~ x + z", DATA[:12])
    res.save(path := tmp_path / "model.json")
    assert res.prediction_dimension == 0
    assert "quantiles" not in path.read_text()
    with pytest.raises(UnsupportedError, match="so few rows"):
        load(path).predict(DATA[:1], interval="prediction")
