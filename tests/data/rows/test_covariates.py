"""Covariates and offsets: their columns, their rows, and the same for new rows."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sdrformula import SDR, DataError, FormulaError, UnsupportedError, compare, sdr
from sdrformula.data import Encoding, from_arrays
from tests.data.helpers import columns, make, rows
from tests.data.lazy.helpers import in_dask


@pytest.fixture
def trial():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(240, 3)), columns=["y", "a", "b"])
    return data.assign(
        age=rng.uniform(20, 80, 240),
        sex=rng.choice(["F", "M"], 240),
        t=rng.uniform(1, 5, 240),
        firm=np.resize([f"f{i:03}" for i in range(120)], 240),
    )


@pytest.fixture
def adjusted(trial):
    return make(trial, "y ~ . + offset(log(t))", covariates="~ scale(age) * sex + firm")


def assert_same_rows(found, expected):
    for name in ("x", "group", "covariates", "absorbed", "offset"):
        ours, theirs = getattr(found, name), getattr(expected, name)
        assert ours is None if theirs is None else np.allclose(ours, theirs, 1e-12), name


class TestColumns:
    def test_they_have_r_names_and_are_left_out_of_the_dot(self, trial, adjusted):
        age, male = (trial.age - trial.age.mean()) / trial.age.std(), trial.sex == "M"
        assert columns(adjusted) == ("a", "b")
        assert adjusted.schema.covariates == ("scale(age)", "sexM", "scale(age):sexM")
        assert_allclose(rows(adjusted).covariates, np.column_stack([age, male, age * male]))
        assert_allclose(rows(adjusted).offset, np.log(trial.t))

    @pytest.mark.parametrize(
        "given", [["age", "sex"], ("age", "sex"), "age + sex", "~ 0 + age + sex"]
    )
    def test_every_spelling_gives_the_same(self, trial, given):
        assert make(trial, "y ~ a", covariates=given).schema.covariates == ("age", "sexM")

    def test_a_margin_among_the_predictors_gives_contrasts_as_in_one_formula(self, trial):
        dataset = make(trial, "y ~ a", covariates="~ sex + a:sex")
        assert dataset.schema.covariates == ("sexM", "sexM:a")

    def test_an_unused_baseline_is_dropped_as_lm_drops_it(self, trial):
        trial["sex"] = pd.Categorical(trial.sex, ["X", "F", "M"])
        assert make(trial, "y ~ a", covariates="sex").schema.covariates == ("sexM",)

    def test_offsets_are_summed(self, trial):
        dataset = make(trial, "y ~ a + offset(t)", covariates="~ offset(2 * age)")
        assert rows(dataset).covariates is None
        assert_allclose(rows(dataset).offset, trial.t + 2 * trial.age)

    def test_only_the_largest_lone_factor_of_over_50_levels_is_absorbed(self, trial, adjusted):
        assert adjusted.encoding.absorbed_label == "firm"
        assert_array_equal(np.array(adjusted.schema.absorbed)[rows(adjusted).absorbed], trial.firm)
        trial["j"], trial["k"] = np.arange(240) % 50, np.arange(240) % 51
        for text, label, width in [
            ("factor(j)", None, 49),
            ("factor(k) + factor(j)", "factor(k)", 49),
            ("factor(k) + firm", "firm", 50),
            ("factor(k) * age", None, 101),
        ]:
            dataset = make(trial, "y ~ a", covariates=text)
            assert (dataset.absorbed_label, len(dataset.schema.covariates)) == (label, width)

    def test_one_mask_serves_all(self, trial):
        trial.loc[0, "age"] = trial.loc[1, "t"] = trial.loc[2, "a"] = np.nan
        with pytest.raises(DataError, match=r"a \(1 row\), age \(1 row\), offset\(t\) \(1 row\)"):
            make(trial, "y ~ a + offset(t)", covariates="age")
        dataset = make(trial, "y ~ a + offset(t)", covariates="age", missing="drop")
        assert_array_equal(rows(dataset).covariates[:, 0], trial.age[3:])

    @pytest.mark.parametrize(
        ("formula", "covariates", "message"),
        [
            ("y ~ a + age", "age", "age is both a predictor and a covariate"),
            ("y ~ a:sex", "~ sex:a", "both a predictor and a covariate"),
            ("y ~ a", "y", "response y cannot"),
            ("y ~ a", "y ~ age", "no left side"),
            ("y ~ a", "~ .", "Name them"),
            ("y ~ a", ["agee"], "Did you mean 'age'"),
            ("y ~ a + offset(t)", "offset(t)", "in both formulas"),
            ("y ~ a + offset(sex)", None, "one number for each row"),
            ("y ~ a * offset(t)", None, "not crossed"),
            ("y ~ a + offset(t, 2)", None, "one value"),
            ("y ~ a + offset(log(0 * t))", None, "Infinite values in offset"),
            ("y ~ a | firm", None, r'covariates="~ factor\(firm\)"'),
        ],
    )
    def test_mistakes_are_named(self, trial, formula, covariates, message):
        with pytest.raises((FormulaError, DataError), match=message):
            make(trial, formula, covariates=covariates)


class TestModels:
    def test_other_methods_refuse(self, trial):
        message = 'method="sir" takes no covariates.*method="auto".*group='
        model = SDR.from_formula("y ~ a + b", trial, "auto", covariates="age")
        for call in (
            lambda: sdr("y ~ a + offset(t)", trial),
            lambda: SDR(trial.y, trial[["a"]], covariates=trial.age),
            lambda: model.update(method="sir"),
            lambda: compare("y ~ a + b", trial, ["auto", "sir"], covariates="age"),
        ):
            with pytest.raises(UnsupportedError, match=message):
                call()
        with pytest.raises(UnsupportedError, match="in memory"):
            make(in_dask(trial), "y ~ a", covariates="age")

    def test_they_last_through_changes(self, adjusted, trial):
        copy = pickle.loads(pickle.dumps(adjusted))
        for changed in (adjusted.keep([0]), copy.update("~ . - b", {})):
            assert changed.formula == "y ~ a + offset(log(t))"
            assert_same_rows(rows(changed), rows(adjusted).with_x(trial[["a"]]))
        assert rows(adjusted.update("~ . - offset(log(t))", {})).offset is None
        assert rows(adjusted.update(None, {}, covariates=None)).covariates is None

    def test_a_new_covariate_leaves_the_dot(self, adjusted):
        changed = adjusted.update(None, {}, covariates="~ . + b - scale(age):sex")
        assert columns(changed) == ("a",)
        assert changed.schema.covariates == ("scale(age)", "sexM", "b")

    def test_the_call_shows_them(self, trial):
        model = SDR.from_formula("y ~ a", trial, "auto", covariates=["age", "sex"])
        assert model.call() == 'sdr("y ~ a", method="auto", covariates="~ age + sex")'
        assert model.update(covariates=trial.t.to_numpy()).call().endswith("covariates=...)")


class TestNewRows:
    def test_the_fitted_rows_come_back_even_from_plain_values(self, adjusted, trial):
        grouped = adjusted.update(None, {}, group="b > 0")
        saved = Encoding.from_dict(json.loads(json.dumps(grouped.encoding.to_dict())))
        assert saved.schema == grouped.schema
        for encoding in (grouped, saved):
            batch, index = encoding.new_rows(trial.drop(columns="y")[5:9])
            assert_same_rows(batch, rows(grouped).take(slice(5, 9)))
            assert (batch.y.shape, list(index)) == ((4, 0), [5, 6, 7, 8])

    @pytest.mark.parametrize("name", ["a", "age", "sex", "t", "firm"])
    def test_anything_missing_blanks_x(self, adjusted, trial, name):
        trial.loc[1, name] = None
        x = adjusted.new_rows(trial[:3])[0].x
        assert np.isnan(x).tolist() == [[False] * 2, [True] * 2, [False] * 2]

    def test_unseen_levels_and_absent_columns_are_errors(self, adjusted, trial):
        for name in ("sex", "firm"):
            with pytest.raises(DataError, match=f"{name} has the level 'new'"):
                adjusted.new_rows(trial.assign(**{name: "new"}))
        with pytest.raises(DataError, match="need the column 'age', for the covariates"):
            adjusted.new_rows(trial.drop(columns="age"))
        assert adjusted.encode(trial[["a", "b"]])[0].shape == (240, 2)

    def test_a_frame_of_covariates_is_matched_by_name(self, trial):
        for exog in (["a", "b"], ["a", "age", "b"]):
            dataset = from_arrays(trial.y, trial[exog], covariates=trial[["age", "sex"]])
            assert (columns(dataset), dataset.schema.covariates) == (("a", "b"), ("age", "sexM"))
            assert_same_rows(dataset.new_rows(trial.iloc[:, ::-1])[0], rows(dataset))

    def test_an_array_of_covariates_follows_the_predictors(self, trial):
        x, z = trial[["a", "b"]].to_numpy(), trial.age.to_numpy()
        dataset = from_arrays(trial.y, x, covariates=z).keep([1])
        saved = Encoding.from_dict(dataset.encoding.to_dict())
        assert_same_rows(saved.new_rows(np.column_stack([x, z]))[0], rows(dataset))
        assert_array_equal(saved.encode(x)[0], x[:, 1:])
        with pytest.raises(DataError, match="column_stack"):
            saved.new_rows(x)
