"""Censored responses, clusters and context=, from the call to the rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import train_test_split

from sdrformula import SDR, DataError, FormulaError, SDRError, Surv, UnsupportedError, sdr
from tests.data.helpers import columns, make
from tests.data.lazy.helpers import gather, in_arrow, in_dask
from tests.rtools import has_r_package, run_r

SOURCES = pytest.mark.parametrize("kind", [lambda frame: frame, in_dask, in_arrow])


@pytest.fixture
def trial():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": rng.exponential(size=400), "a": rng.normal(size=400)})
    # The first partitions hold only 1s, which alone would be read as events.
    frame["s"] = np.where(np.arange(400) < 200, 1, rng.integers(1, 3, 400))
    return frame.assign(b=rng.normal(size=400), id=rng.integers(5, 25, 400))


@SOURCES
@pytest.mark.parametrize(
    "left",
    [
        "Surv(t, s)",
        "Surv(t, s - 1)",
        "sdrformula.Surv(t, s)",
        "Surv(event = s == 2, t)",
        'survival::Surv(t, s, type="right")',
    ],
)
def test_surv(trial, kind, left):
    data = make(kind(trial), f"{left} ~ .", cluster="id")
    assert columns(data) == ("a", "b")
    for dataset in (
        data,
        data.keep([0]),
        data.update("~ . - a", {}),
        pickle.loads(pickle.dumps(data)),
    ):
        rows = gather(dataset.source)
        assert dataset.source.schema.responses[0].kind == "censored"
        assert_array_equal(rows.y[:, 0], trial.t)
        assert_array_equal(rows.event, trial.s == 2)
        assert_array_equal(rows.cluster, trial.id - 5)


@SOURCES
def test_the_coding_is_read_before_rows_are_left_out(trial, kind):
    with pytest.raises(DataError, match="no events"):
        make(kind(trial), "Surv(t, s) ~ a", subset="s == 1")


def test_codings_are_those_of_r():
    if not has_r_package("survival"):
        pytest.skip("R's survival is not installed")
    cases = [[0, 1, 1], [1, 2, 2], [1, 1, 1], [2, 2, 2], [0, 0, 0], [1, np.nan, 2]]
    vectors = [f"c({', '.join(map(str, case))})".replace("nan", "NA") for case in cases] + [
        "c(TRUE, FALSE, NA)"
    ]
    script = "\n".join(f'cat(survival::Surv(1:3, {v})[, 2], "\\n")' for v in vectors)
    for case, line in zip([*cases, [True, False, None]], run_r(script).splitlines(), strict=True):
        expected = np.array(line.replace("NA", "nan").split(), float)
        assert_array_equal(Surv([1, 2, 3], case).status, expected)


def test_surv_for_arrays_and_as_a_variable(trial):
    y = Surv(trial.t, trial.s.where(trial.index > 0))
    for model in (
        SDR(y, trial[["a", "b"]], missing="drop"),
        SDR.from_formula("y ~ a + b", trial, missing="drop"),
    ):
        assert_array_equal(model.data.source.outcomes().event, trial.s[1:] == 2)
        assert_array_equal(model.update("~ . - a").endog.time, trial.t[1:])
    assert not train_test_split(y, shuffle=False, train_size=200)[0][1:].status.any()
    with pytest.raises(UnsupportedError, match='"sir", "save", "directional" or "auto"'):
        sdr("Surv(t, s) ~ a + b", trial, "phdy")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(t, id) ~ a", "has the values 5, 6"),
        ("Surv(t, ifelse(a > 1, 0, s)) ~ a", "has the values 0, 1, 2"),
        ("Surv(t, factor(s)) ~ a", "not numbers or true and false"),
        ("Surv(log(t), s) ~ a", "negative"),
        ("Surv(t, s > 2) ~ a", "no events"),
        ("Surv(t, t + 1, s) ~ a", "Only right censoring"),
        ('Surv(t, s, type = "left") ~ a', "Only right censoring"),
        ("Surv(t, s, origin = 1) ~ a", "not supported"),
        ("cbind(Surv(t, s), b) ~ a", "all of the left side"),
        ("b ~ a + Surv(t, s)", "all of the left side"),
    ],
)
def test_surv_refusals(trial, formula, message):
    with pytest.raises(SDRError, match=message):
        make(trial, formula)


@pytest.mark.parametrize("dtype", [int, str, "category"])
def test_cluster_codes_follow_the_labels(trial, dtype):
    shuffled = trial.sample(frac=1, random_state=0)
    model = SDR(shuffled.t, shuffled[["a", "b"]], cluster=shuffled.id.astype(dtype))
    assert_array_equal(model.data.source.outcomes().cluster, shuffled.id - 5)
    assert_array_equal(model.clusters.astype(int), shuffled.id)
    assert "cluster=..." in model.call()


def test_cluster_gaps_and_updates(trial):
    trial["id"] = trial.id.where(trial.index > 2)
    with pytest.raises(DataError, match=r"id \(3 rows\)"):
        make(trial, "t ~ .", cluster="id")
    with pytest.raises(DataError, match="at least 2 clusters"):
        make(trial, "t ~ .", cluster="id", subset="id == 7", missing="drop")
    model = SDR.from_formula("t ~ .", trial, missing="drop").update(cluster="id")
    assert (model.exog_names, len(model.clusters)) == (["a", "s", "b"], 397)
    assert 'cluster="id"' in model.call()
    assert model.update(cluster=None).clusters is None
    assert "dr has no cluster=" in model.fit().to_r()


def test_context(trial):
    k = 1  # noqa: F841
    context = {"f": np.exp, "log": np.square, "k": 3, "a": "unused", "secret": "x" * 40}
    model = SDR.from_formula("t ~ f(a) + log(b)", trial, context=context)
    expected = np.c_[np.exp(trial.a), trial.b**2, 3 * trial.s]
    assert_array_equal(model.update("~ . + I(k * s)").exog, expected)
    assert_array_equal(model.update(context={"f": np.abs}).exog[:, 0], trial.a.abs())
    assert_array_equal(model.update("~ I(k * s)").update(context={"k": 5}).exog[:, 0], 5 * trial.s)
    assert b"x" * 40 not in pickle.dumps(model)
    with pytest.raises(FormulaError, match="context="):
        sdr("t ~ f(a)", trial)


@SOURCES
@pytest.mark.parametrize("cluster", ["~ s:id", "s:id"])
def test_several_columns_make_a_cluster_of_each_combination(trial, kind, cluster):
    data = make(kind(trial), "t ~ .", cluster=cluster)
    assert columns(data) == ("a", "b")
    assert data.clusters().tolist() == [f"{s}:{i}" for s, i in zip(trial.s, trial.id, strict=True)]
    assert_array_equal(gather(data.source).cluster, data.source.outcomes().cluster)


def test_a_function_that_makes_a_surv_is_told_what_to_write(trial):
    with pytest.raises(FormulaError, match=r"S\(t, s\) is a censored.*'Surv\(time, status\) ~ x'"):
        sdr("S(t, s) ~ a + b", trial, context={"S": Surv})
