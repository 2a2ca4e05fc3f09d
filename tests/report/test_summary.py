import csv
import io
import pickle
import re

import numpy as np
import pytest
from statsmodels.iolib.summary import Summary

from sdrformula import sdr
from sdrformula.report.markup import as_csv
from tests.samples import frame

DATA = frame()


def test_has_what_a_dr_user_looks_for():
    res = sdr("y ~ .", DATA, "save", nslices=4)
    summary = res.summary()
    text, tests = str(summary), res.dimension_test()
    assert isinstance(summary, Summary)
    for expected in [
        'sdr("y ~ .", method="save", nslices=4)',
        "n = 300",
        "4 slices, of sizes 75 75 75 75",
        f"{res.params.loc['x2', 'Dir1']:.5f}",
        f"{res.eigenvalues['Dir1']:.4f}",
        f"{res.r2_ols['Dir2']:.4f}",
        "R^2(OLS|dr)",
        f"{tests['statistic'][1]:.2f}",
        "1D vs >= 2D",
        "Suggested dimension: 2 ",
        "Act on pvalue",
    ]:
        assert expected in text
    assert str(pickle.loads(pickle.dumps(summary))) == text


@pytest.mark.parametrize("method", ["sir", "save", "phdres"])
def test_fits_the_page_without_losing_names(method):
    data = frame(400, 12).rename(columns={"x1": "a_long_name_" * 9}) * 1e7
    text = str(sdr("y ~ .", data, method, numdir=12).summary())
    assert max(map(len, text.splitlines())) <= 80
    assert "Dir12" in text or method == "sir"
    assert ("a_long_name_" * 9) in re.sub(r"\s", "", text)


def test_says_what_was_left_out():
    data = DATA.assign(x1=DATA.x1.mask(DATA.index < 3), w=(DATA.index < 298) * DATA.x2.abs(), k=1)
    with pytest.warns(match="'k'"):
        text = " ".join(str(sdr("y ~ .", data, missing="drop", weights="w").summary()).split())
    assert "n = 295 (3 rows with missing values and 2 rows of zero weight dropped)" in text
    assert "Dropped: k" in text


@pytest.mark.parametrize("classes", [np.resize(list("abcdefghi"), 300), DATA.y > 1])
def test_class_responses(classes):
    res = sdr("y ~ .", DATA.assign(y=classes))
    assert f"{len(set(classes))} slices" in str(res.summary())
    assert ("Dir2" in str(res.summary())) == (len(set(classes)) > 2)


def test_several_responses_have_an_r2_each():
    text = str(sdr("cbind(y, x4) ~ .", DATA).summary())
    assert "R^2(OLS|dr) y" in text
    assert "R^2(OLS|dr) x4" in text


def test_names_stay_text():
    names = {"x1": "<b>x</b>", "x2": "a_b^2 \\input{f} $~%&#", "x3": "=1+1,\n@x", "x4": "$a$"}
    summary = sdr("y ~ .", DATA.rename(columns=names)).summary()
    for page in (summary._repr_html_(), summary.tables[1].as_html()):
        assert "<b>" not in page
        assert "&lt;b&gt;x&lt;/b&gt;" in page
        assert "$a$" not in page
    latex = summary.as_latex()
    assert r"a\_b\textasciicircum{}2" in latex
    assert r"\input" not in latex
    assert not re.search(r"[<>^~]|(?<!\\)[_$%#]", latex)
    cells = [cell for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row]
    assert any("=1+1," in cell for cell in cells)
    assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_only_numbers_may_start_with_a_sign_in_csv():
    assert as_csv([["-1.5e-07", "-2", "-e-1", "--1", "-1-2"]]) == "-1.5e-07,-2,'-e-1,'--1,'-1-2\n"


def test_it_says_when_pvalue_stands_apart_from_the_statistic():
    assert "need not follow from statistic" in str(sdr("y ~ .", DATA, "sat").summary())


def test_statsmodels_ways_of_reading_and_adding_to_it():
    summary = sdr("y ~ .", DATA, "save").summary()
    assert summary.tables[1].data[1][0] == "x1"
    assert summary.tables[2].as_text() in summary.as_text()
    summary.add_extra_txt(["Mine & more."])
    assert summary.extra_txt.endswith("Mine & more.")
    assert summary.as_latex().endswith(r"Mine \& more.")


def test_r2_of_a_method_that_keeps_an_aliased_column():
    data = frame(p=2, link=lambda x: x[:, 0]).assign(twice=lambda df: 2 * df.x1)
    assert sdr("y ~ .", data, "sparse").r2_ols["Dir1"] > 0.99
