"""Files of format 1 give what they gave when they were written, and what the manual says."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sdrformula import load
from tests.saving.manual import manuals_predict, unnamed_keys
from tests.saving.samples import CONTEXT, FITS, FOLDER, answers, new_rows


def read(name, folder=FOLDER):
    return json.loads((folder / f"{name}.json").read_text())


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("folder", sorted(FOLDER.parent.glob("format*/")), ids=lambda own: own.name)
def test_a_sample_gives_its_stored_answers(name, folder):
    model, expected = load(folder / f"{name}.json", CONTEXT), read(f"{name}.expected", folder)
    assert str(model.summary()).splitlines() == expected.pop("summary")
    found = answers(name, model, new_rows(name, expected.pop("new")))
    assert found.keys() == expected.keys()
    for key, value in found.items():
        ours = json.loads(pd.DataFrame(value).to_json(orient="split", double_precision=15))
        tables = (pd.DataFrame(**fields) for fields in (ours, expected[key]))
        pd.testing.assert_frame_equal(*tables, check_dtype=False, rtol=1e-7, atol=1e-9, obj=key)


@pytest.mark.parametrize("d", [0, 1, 2])
@pytest.mark.parametrize("name", ["numeric", "binary", "ordered", "groups", "censored"])
def test_the_manuals_formulas_evaluate_a_file(name, d):
    predict = manuals_predict(1)
    saved, model, x = read(name), load(FOLDER / f"{name}.json"), [0.3, -1.2, 0.8]
    new = dict(zip("abc", x, strict=True)) | {"g": "south", "f": 1.0}
    group = {"groups": 3, "censored": 1}.get(name, 0)
    ours = model.predict(new, d, proba=name == "ordered")
    assert_allclose(predict(saved, x, d, group), np.ravel(ours), rtol=1e-7)
    if name == "censored":
        ours = model.predict(new, d, times=[0.7])
        assert_allclose(predict(saved, x, d, group, 0.7), np.ravel(ours), rtol=1e-7)


def test_the_manual_names_every_key():
    assert unnamed_keys([read(name) for name in FITS]) == []
