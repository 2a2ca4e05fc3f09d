"""What is loaded answers as the fit did, and holds none of its rows."""

import copy
import json
import os
import pickle
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import sdrformula
from sdrformula import (
    PFC,
    SDR,
    FormulaError,
    SDRError,
    SDRResults,
    SDRWarning,
    UnsupportedError,
    load,
    sdr,
    support_table,
)
from sdrformula.inference.predictor import index_model
from sdrformula.sklearn import SDRTransformer
from tests.saving.samples import CONTEXT, FITS, FOLDER, answers, fit, table

DATA, NEW = table(120), table(120)[:6].assign(a=[0, 1, np.nan, -1, 0.5, 0.2])
ATTRIBUTES = ("nobs", "numdir", "dimension", "dropped", "selected", "ridge", "prediction_dimension")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def assert_round_trip(res, path, name="", new=NEW):
    res.save(path)
    model = load(path, CONTEXT)
    ours, theirs = (answers(name, own, new) for own in (model, res))
    for key, value in ours.items():
        assert_frame_equal(pd.DataFrame(value), pd.DataFrame(theirs[key]), rtol=1e-11, obj=key)
    for render in ("as_text", "as_html", "as_latex", "as_csv"):
        assert getattr(model.summary(), render)() == getattr(res.summary(), render)()
    assert [getattr(model, key) for key in ATTRIBUTES] == [getattr(res, key) for key in ATTRIBUTES]
    assert np.array_equal(model.eigenvalues, res.eigenvalues)
    return model


@pytest.mark.parametrize("name", FITS)
def test_every_kind_of_response(name, path):
    new = NEW[list("abc")].to_numpy() if name == "arrays" else NEW
    model = assert_round_trip(fit(name, DATA), path, name, new)
    model.save(again := path.with_name("again.json"))
    assert again.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("method", support_table().index)
def test_every_method(method, path):
    res = sdr(f"{'hit' if method == 'convex' else 'y'} ~ a + b + c", DATA, method, numdir=2)
    model = assert_round_trip(res, path)
    assert model.r2_ols.equals(res.r2_ols)
    if method in ("auto", "mave", "opg"):
        assert_frame_equal(model.bse, res.bse)
        assert_frame_equal(model.conf_int(0.8), res.conf_int(0.8))
    else:
        with pytest.raises(UnsupportedError, match="no standard errors"):
            model.conf_int()


def test_after_step_with_a_dropped_column_and_wide(path):
    assert_round_trip(sdr("y ~ a + b + c + g + e", DATA).step(minsize=3), path)
    with pytest.warns(SDRWarning, match="Dropped"):
        res = sdr("y ~ a + I(2 * a) + b", DATA)
    assert assert_round_trip(res, path).dropped == ["I(2 * a)"]
    x = np.random.default_rng(0).normal(size=(40, 60))
    assert_round_trip(SDR(x[:, 0], x, ridge="auto", numdir=2).fit(), path, new=x[:3])


def test_out_of_core(path):
    lazy = dd.from_pandas(DATA[["kind", "a", "b", "g"]], 2)
    res = sdr("kind ~ scale(a) + b + g", lazy, numdir=2)
    model = assert_round_trip(res, path, "classes")
    assert_frame_equal(model.transform(lazy).compute(), res.transform(DATA))


def test_the_default_d_may_pass_numdir(path):
    res = sdr("I(a + 3 * b^2) ~ a + b + c", DATA, "directional", numdir=1)
    res.save(path)
    assert load(path).prediction_dimension == res.prediction_dimension > 1
    pd.testing.assert_series_equal(load(path).predict(NEW), res.predict(NEW))


@pytest.mark.parametrize("method", ["sir", "auto", PFC(fy=np.column_stack([DATA.y, DATA.y**2]))])
def test_no_training_value_is_in_the_file(method, path):
    data = DATA.assign(who=[f"{'AB'[i % 2]}-patient{i}" for i in range(120)], private_notes=1.0)
    data.index = [f"row{i}" for i in range(120)]
    formula = 'y ~ scale(a) + poly(b, 2) + c + I(who == "A-patient0") + I(e * (g == "south"))'
    sdr(formula, data, method, numdir=2, weights="w", cluster="site").save(path)
    text = path.read_text().replace("A-patient0", "")
    assert not re.search(r"patient|row\d|private_notes|\b76540\d\d", text)
    stored = np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), dtype=float)
    values = data[["y", "a", "b", "c", "e", "w"]].to_numpy().ravel()
    assert np.abs(np.subtract.outer(stored, values)).min() > 1e-10


def test_the_file_does_not_grow_with_the_rows(path):
    sdr("I(a + e) ~ a + b + c", table(20_000), numdir=1).save(path)
    assert path.stat().st_size < 30_000


@pytest.mark.parametrize("name", FITS)
def test_a_file_of_format_1_can_be_saved_again(name, path):
    new = NEW[list("abc")].to_numpy() if name == "arrays" else NEW
    model = assert_round_trip(load(FOLDER / f"{name}.json", CONTEXT), path, name, new)
    if name == "numeric":
        with pytest.raises(UnsupportedError, match="format 1 has no intervals"):
            model.predict(new, interval="prediction")


def test_what_needs_the_rows_says_so():
    model = load(FOLDER / "numeric.json")
    for ask in (model.transform, model.predict, lambda: model.model, lambda: model.drop1()):
        with pytest.raises(UnsupportedError, match="no training rows"):
            ask()
    assert not hasattr(model, "bootstrap")
    with pytest.raises(AttributeError, match="parms"):
        _ = model.parms
    for ask in (model.transform, model.predict):
        with pytest.raises(SDRError, match="d=3 is more than the 2"):
            ask(NEW, 3)
        with pytest.raises(SDRError, match="whole number"):
            ask(NEW, -1)


def test_a_function_comes_from_the_context_alone():
    twice = CONTEXT["twice"]  # in scope, where `sdr` would have found it
    with pytest.raises(FormulaError, match=r"context=\{'twice': \.\.\.\}"):
        load(FOLDER / "stateful.json")
    with pytest.raises(SDRError, match="must be a dict"):
        load(FOLDER / "stateful.json", twice)


def test_a_fit_that_cannot_predict_still_transforms(path):
    res = sdr("~ a + b + c", table().query("abs(a) < 0.5"), "convex")
    res.save(path)
    assert_frame_equal(load(path).transform(NEW), res.transform(NEW))
    with pytest.raises(UnsupportedError, match="no response"):
        load(path).predict(NEW)


def test_a_dimension_past_a_limit_does_not_cost_the_others(path, monkeypatch):
    def learn(fit, d):
        if d == 2:
            raise sdrformula.TooLargeError("Merge rare classes.")
        return index_model(fit, d)

    monkeypatch.setattr("sdrformula.report.findings.index_model", learn)
    (res := sdr("hit ~ a + b + c", DATA)).save(path)
    pd.testing.assert_series_equal(load(path).predict(NEW), res.predict(NEW))
    with pytest.raises(UnsupportedError, match="Merge rare"):
        load(path).predict(NEW, 2)


def test_a_failure_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    path.write_text("old")
    with pytest.raises(UnsupportedError, match="other rows"):
        sdr("y ~ rank(a) + b", DATA).save(path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        load(FOLDER / "numeric.json").save(path)
    assert [own.read_text() for own in path.parent.iterdir()] == ["old"]
    for target, problem in ((path.parent / "absent/x.json", "folder"), (path.parent, "regular")):
        with pytest.raises(OSError, match=problem):
            load(FOLDER / "numeric.json").save(target)


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_replacing_a_file_keeps_its_mode_and_links(path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    load(FOLDER / "numeric.json").save(str(link))
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert json.loads(path.read_text())["format_version"] == 2


def test_a_pickle_is_for_one_version(monkeypatch):
    res = sdr("y ~ a + b", DATA)
    step = SDRTransformer(1).fit(DATA[["a", "b"]], DATA.y)
    kept = [res, res.model, step, load(FOLDER / "numeric.json")]
    pickles = list(map(pickle.dumps, kept))
    for own, text in zip(kept, pickles, strict=True):
        for twin in (pickle.loads(text), copy.deepcopy(own)):
            assert type(twin) is type(own)
            assert vars(twin).keys() >= vars(own).keys()
    monkeypatch.setattr(sdrformula, "__version__", "9.0")
    for text in pickles:
        # By then, the modules that it names may be gone.
        with pytest.raises(SDRError, match=r"this is 9\.0.*res\.save"):
            pickle.loads(text.replace(b"sdrformula.engine", b"sdrformula.absent"))
    with pytest.raises(SDRError, match=r"version 0\.1\.0"):
        SDRResults.__new__(SDRResults)
