"""The ways to write a censored response, and durations as its times."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sdrformula import DataError, FormulaError, SDRError, Surv
from sdrformula.data import Encoding, from_arrays, from_formula
from sdrformula.data.tables.survival import asked_times

DATA = pd.DataFrame({"t": [5.0, 8, 13, 2], "s": [1, 0, 1, 1], "x": [0.1, 0.7, 0.2, 0.4]}).assign(
    span=lambda data: pd.to_timedelta(data.t, "D"),
    start=pd.Timestamp("2020-01-01"),
    end=lambda data: data.start + data.span,
)


def assert_is_the_response(dataset):
    outcomes = dataset.source.outcomes()
    assert_array_equal(outcomes.y[:, 0], DATA.t)
    assert_array_equal(outcomes.event, DATA.s)


@pytest.mark.parametrize(
    "left", ["(Surv(t, s))", "((Surv(time = t, event = s)))", 'Surv(t, s, type = "r")']
)
def test_spellings_in_a_formula(left):
    assert_is_the_response(from_formula(f"{left} ~ x", DATA, {}))


def test_spellings_in_python():
    t, s = DATA.t, DATA.s
    for y in (Surv(time=t, event=s), Surv(t, status=s), Surv(t, s, type="r")):
        assert_is_the_response(from_arrays(y, DATA[["x"]]))
    assert repr(Surv([3, 4])) == "Surv([3, 4])"


def test_other_kinds_of_censoring():
    for make in (lambda: Surv(DATA.x, DATA.t, DATA.s), lambda: Surv(DATA.t, DATA.s, type="left")):
        with pytest.raises(DataError, match="Only right"):
            make()
    for kind in ("l", ""):
        with pytest.raises(FormulaError, match="Only right"):
            from_formula(f'Surv(t, s, type = "{kind}") ~ x', DATA, {})


def saved_response(dataset):
    saved = json.loads(json.dumps(dataset.encoding.to_dict()))
    return Encoding.from_dict(saved).schema.responses[0]


@pytest.mark.parametrize(
    "left", ["Surv(span, s)", "Surv(end - start, s)", "Surv(pmin(end - start, 20), s)", "y"]
)
def test_durations_are_days(left):
    dataset = from_formula(f"{left} ~ x", DATA, {"y": Surv(DATA.span, DATA.s)})
    assert_is_the_response(dataset)
    span = pd.Timedelta(hours=36)
    for times in ([span], span, timedelta(hours=36), np.timedelta64(36, "h"), pd.Series([span])):
        values, labels = asked_times(times, saved_response(dataset))
        assert (values.tolist(), labels.tolist()) == ([1.5], [span])
    assert asked_times([3, 4], saved_response(dataset))[0].tolist() == [3, 4]


@pytest.mark.parametrize("time", ["t", "(end - start) / 365.25", "span / 7"])
def test_plain_numbers_have_no_unit(time):
    response = saved_response(from_formula(f"Surv({time}, s) ~ x", DATA, {}))
    with pytest.raises(SDRError, match="unit is unknown"):
        asked_times([pd.Timedelta(days=30)], response)
    for times in ([], -1, [1, np.nan], "3", [[1]], True, [pd.Timestamp("2020")]):
        with pytest.raises(SDRError, match="times must be"):
            asked_times(times, response)
