"""Format 2 keeps covariates and intervals, as the manual defines it, and damage is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from sdrformula import DataError, UnsupportedError, load, sdr
from tests.saving.damage import assert_every_field_is_checked
from tests.saving.manual import PAGE, manuals_predict, unnamed_keys
from tests.saving.samples import answers, table

DATA = table(300).assign(
    unit=np.arange(300) % 60,
    count=lambda data: np.random.default_rng(1).poisson(data.w * np.exp(np.sin(data.a) + data.e)),
    share=lambda data: 1 / (1 + np.exp(-data.y)),
    amount=lambda data: np.exp(data.y),
    crossed=lambda data: np.where(data.g == "south", data.a, -data.a) + data.f / 4,
)
# What stands to the left of "~ a + b + c", and the options. Any covariate column is e.
FITS = {
    "numeric": ("y", {"covariates": "~ e", "group": "g", "cluster": "site", "numdir": 2}),
    "apart": ("crossed", {"group": "g"}),
    "absorbed": ("y", {"covariates": "~ e + factor(unit)", "group": "g"}),
    "absorbed_groups": ("y", {"method": "sir", "group": "unit"}),
    "rate": ("count", {"covariates": "~ e + offset(log(w))", "family": "poisson"}),
    "amount": ("amount", {"covariates": "~ e"}),
    "share": ("share", {"family": "binomial"}),
    "binary": ("hit", {"method": "sir"}),
    "classes": ("kind", {"covariates": "~ e", "numdir": 2}),
    "censored": ("Surv(time, seen)", {"covariates": "~ e", "group": "g"}),
}
ROWS = {"near": [0.3, -1.2, 0.8], "far": [9.0, 7.0, -1.0]}


@pytest.fixture(scope="module", params=FITS)
def sample(request, tmp_path_factory):
    (left, options), path = FITS[request.param], tmp_path_factory.mktemp("saved") / "model.json"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sdrformula.index.mean.MOST_APART", 2)  # 60 curves would take long
        res = sdr(f"{left} ~ a + b + c", DATA, **{"method": "auto", "numdir": 1} | options)
        res.save(path)
    return request.param, json.loads(path.read_text()), load(path), res


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_the_manuals_formulas_evaluate_a_file(sample):
    (name, saved, model, _), predict = sample, manuals_predict(2)
    group = {"g": 1, "unit": 7, None: 0}[FITS[name][1].get("group")]
    others = {"z": [0.4], "level": 7, "offset": np.log(2.5) * (name == "rate")}
    for x in ROWS.values():
        new = dict(zip("abc", x, strict=True)) | {"e": 0.4, "g": "south", "unit": 7, "w": 2.5}
        for d in range(model.numdir + 1):
            ours = model.predict(new, d, proba=name == "classes")
            assert_allclose(predict(saved, x, d, group, **others), np.ravel(ours), rtol=1e-7)
        if name == "censored":
            ours = model.predict(new, 1, times=[0.7])
            assert_allclose(predict(saved, x, 1, group, 0.7, **others), np.ravel(ours), rtol=1e-7)


def test_the_manual_names_every_key(sample):
    assert unnamed_keys(sample[1], PAGE.partition("\n## Format 1")[0]) == []


def test_a_loaded_model_answers_as_the_fit_does(sample):
    name, _, model, res = sample
    new = DATA[:8].assign(e=[np.nan, *DATA.e[1:8]], w=np.arange(1, 9))
    ours, theirs = (answers(name, own, new) for own in (model, res))
    for key, value in ours.items():
        assert_frame_equal(pd.DataFrame(value), pd.DataFrame(theirs[key]), rtol=1e-10, obj=key)
    assert str(model.summary()) == str(res.summary())


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
def test_so_do_its_intervals_and_refusals(sample, kind):
    name, _, model, res = sample
    lacking = {"confidence": ["absorbed_groups"], "prediction": ["censored"]}[kind]
    if name in ("binary", "classes", *lacking):
        for own in (model, res):
            with pytest.raises(UnsupportedError, match="interval="):
                own.predict(DATA[:8], interval=kind)
    else:
        ours, theirs = (own.predict(DATA[:8], interval=kind, level=0.8) for own in (model, res))
        assert_frame_equal(ours, theirs, rtol=1e-10)
        assert (ours.lwr < ours.upr).all()


def test_saving_it_again_changes_nothing(sample, tmp_path):
    sample[2].save(path := tmp_path / "again.json")
    assert json.loads(path.read_text()) == sample[1]


@pytest.mark.parametrize("sample", ["absorbed", "rate", "classes", "censored"], indirect=True)
def test_a_field_that_is_absent_or_of_another_type(sample, monkeypatch):
    assert_every_field_is_checked(sample[1], monkeypatch)


@pytest.mark.parametrize("sample", ["absorbed"], indirect=True)
def test_new_rows_need_their_covariates_and_a_known_level(sample):
    with pytest.raises(DataError, match="need the column 'e'"):
        sample[2].predict(DATA.drop(columns="e"))
    with pytest.raises(DataError, match="999"):
        sample[2].predict(DATA.assign(unit=999))
