import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sdrformula import (
    SAVE,
    SDR,
    DataError,
    SDRError,
    SlicedMethod,
    UnsupportedError,
    dr_names,
    sdr,
    subspace_distance,
)
from tests.samples import frame

DATA = frame()


def test_every_interface_gives_one_fit():
    y, X = DATA["y"].to_numpy(), DATA.drop(columns="y").to_numpy()
    expected = sdr("y ~ .", DATA, "save", nslices=6).params.to_numpy()
    for res in [
        sdr("y ~ X", method="SAVE", nslices=6),
        sdr("y ~ .", DATA, method=SAVE(nslices=6)),
        sdr("y ~ .", DATA, method=SAVE, nslices=np.int64(6)),
        SDR(y, X, method="save", nslices=6).fit(),
        SDR(DATA["y"], DATA.drop(columns="y"), SAVE(nslices=3), nslices=6).fit(),
        SDR.from_formula("y ~ .", DATA, method="save", nslices=6).fit(),
    ]:
        assert_allclose(res.params, expected, atol=1e-12)


def test_params_have_unit_length_and_a_positive_largest_entry():
    res = sdr("y ~ .", frame(p=6), "phd")
    assert list(res.params.columns) == ["Dir1", "Dir2", "Dir3", "Dir4"]
    assert_allclose((res.params**2).sum(), 1)
    assert (res.params.max() == res.params.abs().max()).all()
    assert len(res.eigenvalues) == 6
    assert_allclose(res.basis(2), res.params.iloc[:, :2])
    with pytest.raises(SDRError, match="larger numdir"):
        res.basis(5)
    assert res.update(numdir=9).params.shape == (6, 6)


def test_ties_share_a_slice():
    res = SDR([0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 3, 4, 1, 2, 3, 4]).fit()
    assert res.eigenvalues.item() == pytest.approx(0, abs=1e-15)
    assert "Suggested dimension: 0" in str(res.summary())


@pytest.mark.parametrize("method", ["sir", "save"])
def test_each_class_is_a_slice_whatever_the_level_order(method):
    levels = list("abcdefghijkl")
    classes = pd.qcut(DATA["y"], 12, labels=levels).cat.as_unordered()
    shuffled = classes.cat.reorder_categories(np.random.default_rng(0).permutation(levels))
    a, b = (sdr("y ~ .", DATA.assign(y=y), method) for y in (classes, shuffled))
    assert a.slices.count == 12
    assert_allclose(a.params, b.params, atol=1e-10)
    assert_allclose(a.r2_ols, b.r2_ols)
    assert_allclose(a.dimension_test(), b.dimension_test(), rtol=1e-7)
    with pytest.raises(SDRError, match="12 classes"):
        a.update(nslices=3)


@pytest.mark.parametrize("method", ["sir", "save", "directional", "sat"])
def test_a_class_of_one_row(method):
    res = sdr("y ~ .", DATA.assign(y=["odd", *np.where(DATA["y"][1:] > 1, "a", "b")]), method)
    assert res.slices.sizes.min() == 1
    assert res.dimension_test()["pvalue"].between(0, 1).all()


def test_a_rows_score_does_not_depend_on_its_companions():
    res = sdr("y ~ .", DATA.set_index(DATA.index + 10))
    x = DATA.drop(columns="y")
    assert_allclose(res.transform(), (x - x.mean()) @ res.params, atol=1e-12)
    assert res.transform().index[0] == 10
    assert_allclose(res.transform(x.iloc[[7], ::-1], d=2), res.transform().iloc[[7], :2])
    assert res.transform(x.iloc[:0]).shape == (0, 4)


def test_update():
    res = sdr("y ~ .", DATA, nslices=5, numdir=2)
    for changed, expected in [
        (res.update("~ . - x4"), sdr("y ~ x1 + x2 + x3", DATA, nslices=5, numdir=2)),
        (res.update(method="save"), sdr("y ~ .", DATA, "save", nslices=5, numdir=2)),
        (res.update(method="phd"), sdr("y ~ .", DATA, "phd", numdir=2)),
        (res.update(method=SAVE()), sdr("y ~ .", DATA, "save", numdir=2)),
        (res.update(nslices=None, numdir=None), sdr("y ~ .", DATA)),
        (res.update(data=DATA[:99]), sdr("y ~ .", DATA[:99], nslices=5, numdir=2)),
        (res.update(slicing=DATA.x1 > 0), sdr("y ~ .", DATA, slicing=DATA.x1 > 0, numdir=2)),
        (res.update(slicing=DATA.x1 > 0).update(nslices=5), res),
    ]:
        assert_allclose(changed.params, expected.params, atol=1e-12)


def test_a_result_never_changes():
    data, x = frame(), DATA.drop(columns="y").to_numpy().copy()
    fits = [sdr("y ~ .", data, "save"), SDR(DATA["y"].to_numpy(), x, "save").fit()]
    data.iloc[:, :] = x[:] = 0
    expected = sdr("y ~ .", DATA, "save")
    for res in fits:
        for table in (res.params, res.eigenvalues, res.dimension_test(), res.r2_ols):
            table.iloc[:] = 0
        assert str(res.summary()).splitlines()[3:] == str(expected.summary()).splitlines()[3:]
        with pytest.raises(ValueError, match="read-only"):
            res.model.exog[0] = 0
    with pytest.raises(ValueError, match="read-only"):
        expected.slices.sizes[0] = 0


def test_a_pickle_holds_the_rows_once_and_no_other_columns():
    data = frame(5000, 10).assign(secret="swordfish")
    for method in ("save", "phd"):
        stored = pickle.dumps(sdr("y ~ . - secret", data, method))
        assert b"swordfish" not in stored
        assert len(stored) < 1.4 * 5000 * 11 * 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nslice": 5}, "Did you mean 'nslices'"),
        ({"method": "SAEV"}, "Did you mean 'save'"),
        ({"method": 3}, "method must be"),
        ({"method": "phd", "nslices": 5}, 'method="phdres" does not use nslices='),
        ({"method": "phd", "slicing": np.arange(300) % 2}, "does not slice"),
        ({"method": "ols", "chi2approx": "wood"}, "does not use chi2approx="),
        ({"chi2approx": "woods"}, "Did you mean 'wood'"),
        ({"slicing": "arcs"}, "Did you mean 'arc'"),
        ({"nslices": 1}, "nslices must be"),
        ({"nslices": 2.5}, "nslices must be"),
        ({"numdir": 0}, "numdir must be"),
        ({"ridge": -1}, "ridge must be"),
        ({"method": "save", "adjust": "yes"}, "True or False"),
        ({"method": "cf", "order": 5}, "order must be"),
        ({"method": "convex"}, "two values"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(SDRError, match=message):
        sdr("y ~ .", DATA, **options)


def test_unusable_responses():
    with pytest.raises(DataError, match="'y' is constant"):
        sdr("y ~ .", DATA.assign(y=np.resize([0.3, 0.1 + 0.2], 300)))
    with pytest.raises(UnsupportedError, match="needs a response"):
        sdr("~ x1 + x2", DATA)
    with pytest.raises(DataError, match="Rescale"):
        sdr("y ~ .", DATA.assign(y=1e170 * DATA.y), "phd")
    assert_allclose(sdr("y ~ .", DATA.assign(y=1e170 * DATA.y)).r2_ols, sdr("y ~ .", DATA).r2_ols)
    with pytest.raises(DataError, match="slices hold one row"):
        sdr("y ~ .", DATA[:12], "save", nslices=8)
    with pytest.raises(DataError, match="exact linear function"):
        sdr("y ~ .", DATA.assign(y=DATA.x1 - DATA.x2), "phd")
    with pytest.raises(DataError, match="two values"):
        sdr("y ~ x1 + I(x2 > 0)", DATA, "phdq")


def test_a_kernel_of_ones_own_gets_everything_else():
    class Mine(SlicedMethod):
        name, order = "mine", 2

        def kernel(self, m):
            gap = np.eye(m.p) - m.cumulant(2)
            return np.einsum("h,hij,hjk->ik", m.share, gap, gap)

    mine, save = sdr("y ~ .", DATA, Mine(nslices=5)), sdr("y ~ .", DATA, "save", nslices=5)
    assert_allclose(mine.params, save.params, atol=1e-10)
    assert_allclose(mine.permutation_test(19, rng=1), save.permutation_test(19, rng=1))
    # A new method's directions are one more start for the search, so later rows may differ.
    ours, theirs = (own.dimension_test()["pvalue"] for own in (mine, save))
    assert_allclose(ours.iloc[0], theirs.iloc[0], rtol=1e-4)
    assert list(ours < 0.05) == list(theirs < 0.05) == [True, True, False, False]


def test_subspace_distance():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(5, 2)), rng.normal(size=(5, 3))
    expected = np.linalg.norm(a @ np.linalg.pinv(a) - b @ np.linalg.pinv(b))
    assert subspace_distance(a * [1e-20, 1], b) == pytest.approx(expected)
    assert subspace_distance(a, a @ rng.normal(size=(2, 2))) < 1e-14
    table = pd.DataFrame(a, index=list("abcde"))
    assert subspace_distance(table, table[::-1]) < 1e-14
    with pytest.raises(SDRError, match="5 rows"):
        subspace_distance(a, b[:4])


def test_a_fit_loads_no_heavy_library():
    heavy = {"statsmodels", "sklearn", "matplotlib", "dask", "rpy2", "tqdm"}
    heavy |= {"scipy.stats", "scipy.special"}
    code = (
        "import sys, sdrformula;"
        "sdrformula.sdr('y ~ x', {'y': [1, 1, 2, 2, 2], 'x': [1, 2, 3, 5, 4]});"
        f"print({heavy} & sys.modules.keys())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "set()"


@pytest.mark.parametrize(
    ("attempt", "advice"),
    [
        (lambda res: res.update(na_action="omit"), 'Write missing="drop"'),
        (lambda res: res.update(method="psir"), 'method="sir" with group='),
        (lambda res: res.transform(2), "write d=2"),
        (lambda res: res.predict(2), "write d=2"),
        (lambda res: res.coordinate_test("x1"), "'~ . - x1' tests"),
        (lambda res: res.update(subset="1:50"), r"subset=range\(50\)"),
    ],
)
def test_habits_from_dr_are_told_what_to_write(attempt, advice):
    with pytest.raises(SDRError, match=advice):
        attempt(sdr("y ~ .", DATA))


def test_fields_of_dr_point_to_ours():
    res = sdr("y ~ .", DATA)
    for theirs, ours in dr_names.FIELDS.items():
        with pytest.raises(AttributeError, match=ours.removesuffix("()")):
            getattr(res, theirs)
        assert hasattr(res, ours.removesuffix("()"))


def test_the_model_has_the_weights_and_groups_of_the_rows_used():
    data = DATA.assign(w=np.arange(300) % 3, g=np.where(DATA.x4 > 0, "high", "low"))
    model = sdr("y ~ x1 + x2", data, weights="w", group="g").model
    assert model.weights.tolist() == data.w[data.w > 0].tolist()
    assert model.groups.tolist() == data.g[data.w > 0].tolist()


def test_eigenvalues_past_the_rank_are_zero():
    assert sdr("y ~ .", DATA, nslices=2).eigenvalues.tolist()[1:] == [0, 0, 0]
