"""Arguments that R's users write without thinking, and that could mean two things."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sdrformula import SDR, DataError, FormulaError, SDRError, sdr
from tests.data.helpers import columns, make, rows
from tests.data.lazy.helpers import in_dask

LAZY_TOO = pytest.mark.parametrize("kind", [lambda frame: frame, in_dask])


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    sizes = {"y": 2, "sex": 2, "site": 2, "grade": 4, "w": 500}
    data = pd.DataFrame({name: rng.integers(0, size, 400) for name, size in sizes.items()})
    return data.assign(x=rng.normal(size=400), firm=np.arange(400) // 10, year=np.arange(400) % 10)


def tabulated(data, *names):
    return data.value_counts(list(names)).rename("Freq").reset_index()


class TestWholeWeights:
    @pytest.mark.parametrize(
        ("formula", "names"),
        [
            ("y ~ .", ("y", "sex")),
            ("y ~ .", ("y", "sex", "site", "grade")),
            ("y ~ factor(grade)", ("y", "sex", "site", "grade")),  # a margin
            ("y ~ .", ("y", "firm", "grade", "sex")),  # most cells are empty
            ("Surv(year, y) ~ sex", ("year", "y", "sex")),
        ],
    )
    def test_on_a_table_both_readings_are_named_and_work(self, people, formula, names):
        table = tabulated(people, *names)
        readings = r'freq_weights="Freq".*weights="Freq / mean\(Freq\)"'
        with pytest.raises(DataError, match=readings):
            make(table, formula, weights="Freq")
        assert rows(make(table, formula, freq_weights="Freq")).nobs == 400
        cases = make(table, f"{formula} - Freq", weights="Freq / mean(Freq)")
        assert rows(cases).nobs == len(table)

    def test_so_it_is_for_arrays_and_partitions(self, people):
        table = tabulated(people, "y", "sex", "grade")
        with pytest.raises(DataError, match=r"w / w\.mean"):
            SDR(table.y.to_numpy(), table[["sex", "grade"]].to_numpy(), weights=table.Freq)
        with pytest.raises(DataError, match="cells of a table"):
            make(in_dask(table), weights="Freq")

    @pytest.mark.parametrize("formula", ["y ~ x", "x ~ sex", "y ~ sex + grade", "y ~ firm + year"])
    @pytest.mark.parametrize("n", [20, 400])
    def test_a_survey_or_a_panel_is_no_table(self, people, formula, n):
        dataset = make(people[:n], formula, weights="w + 1")
        assert_array_equal(rows(dataset).weights, people.w[:n] + 1)


class TestLabels:
    @pytest.mark.parametrize(
        "given", ["sex + site", "~ sex + site", "sex:site", "sex * site", ["sex", "site"]]
    )
    def test_groups_are_crossed_and_never_added(self, people, given):
        assert make(people, "y ~ x", group=given).schema.groups == ("0:0", "0:1", "1:0", "1:1")

    @pytest.mark.parametrize(
        ("given", "count"),
        [("I(sex + site)", 3), ("firm %/% 10", 4), ("x > 0 | sex == 1", 2), ("grade %in% 1:2", 2)],
    )
    def test_calls_and_conditions_are_computed(self, people, given, count):
        assert len(make(people, "y ~ x", group=given).schema.groups) == count

    @pytest.mark.parametrize("option", ["group", "cluster"])
    @pytest.mark.parametrize(
        "text", ["firm - sex", "100 * firm + sex", "firm^sex", "firm | sex", "firm & sex"]
    )
    def test_arithmetic_is_refused_with_both_readings(self, people, option, text):
        with pytest.raises(FormulaError, match=r'"~ firm:sex".*"I\('):
            make(people, "y ~ x", **{option: text})

    def test_two_way_clusters_are_refused_with_both_readings(self, people):
        texts = ["firm + year", "~ firm + year", "firm * year", "~ firm/year"]
        for given in [*texts, ["firm", "year"], ("firm", "year"), people[["firm", "year"]]]:
            with pytest.raises(FormulaError, match=r'cluster="firm".*cluster="~ firm:year"'):
                make(people, "y ~ x", cluster=given)
        crossed = make(people[["y", "x", "firm", "sex"]], cluster="~ firm:sex")
        assert len(set(rows(crossed).cluster)) == people.groupby(["firm", "sex"]).ngroups
        assert columns(crossed) == ("x",)

    @LAZY_TOO
    def test_clusters_of_one_observation_are_refused(self, people, kind):
        with pytest.raises(DataError, match="firm:year differs in every row"):
            make(kind(people), "y ~ x", cluster="firm:year")
        counted = make(kind(people), "y ~ x", cluster="firm:year", freq_weights="grade + 1")
        assert len(counted.clusters()) == 400

    def test_a_stray_space_makes_no_new_cluster(self, people):
        people["name"] = "firm " + people.firm.astype(str)
        people.loc[3, "name"] += "\N{NO-BREAK SPACE}"
        with pytest.raises(DataError, match="differ only in spaces"):
            make(people, "y ~ x", cluster="name")

    def test_statas_crossing_is_not_a_comment(self, people):
        with pytest.raises(FormulaError, match="firm#sex"):
            make(people, "y ~ x", cluster="firm#sex")


class TestLostCensoring:
    @LAZY_TOO
    @pytest.mark.parametrize("column", ["year", "y", "x"])
    @pytest.mark.parametrize(("status", "lost"), [(0, "censored row"), (1, "event")])
    def test_dropping_every_row_of_a_kind_is_refused(self, people, kind, column, status, lost):
        people[column] = people[column].mask(people.y == status)
        with pytest.raises(DataError, match=f"{column}.* would lose every {lost}"):
            make(kind(people), "Surv(year, y) ~ x", missing="drop")

    def test_dropping_is_not_advised_then(self, people):
        with pytest.raises(DataError, match="every censored row"):
            make(people.assign(year=people.year.where(people.y == 1)), "Surv(year, y) ~ x")

    @pytest.mark.parametrize("left", ["Surv(year)", "Surv(year, year > -1)", "Surv(year, y)"])
    def test_other_gaps_are_dropped(self, people, left):
        people.loc[:4, "year"] = people.loc[5:9, "x"] = np.nan
        assert make(people, f"{left} ~ x", missing="drop").n_missing == 10


@pytest.mark.parametrize(
    ("arguments", "ours"),
    [
        ({"subset": "~(x > 0)"}, r'"\(x > 0\)" or "!\(x > 0\)"'),
        ({"weights": "~ w + grade"}, r'"w \* grade".*"w \+ grade"'),
        ({"group": ["sex", "sit"]}, "Did you mean 'site'"),
        ({"offset": "x"}, r"offset\(...\) in the formula"),
        ({"na.action": "na.omit"}, 'missing="drop"'),
        ({"id": "firm"}, "cluster="),
        ({"vcov": "~firm"}, "cluster="),
        ({"strata": "site"}, "group="),
        ({"fsplit": "site"}, "subset="),
        ({"contrasts": {"sex": "contr.sum"}}, "relevel"),
    ],
)
def test_the_arguments_of_r_name_ours(people, arguments, ours):
    with pytest.raises(SDRError, match=ours):
        sdr("y ~ x + sex", people, **arguments)
