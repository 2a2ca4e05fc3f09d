"""The manual defines format 2: its function predicts from a file, and it names every key."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sdrformula import load, sdr
from tests.saving.manual import PAGE, manuals_predict, unnamed_keys
from tests.saving.samples import table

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
    sdr(f"{left} ~ a + b + c", DATA, **{"method": "auto", "numdir": 1} | options).save(path)
    return request.param, json.loads(path.read_text()), load(path)


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_the_manuals_formulas_evaluate_a_file(sample):
    (name, saved, model), predict = sample, manuals_predict(2)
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
