"""Kinds of data, missing values, options that choose rows, and files that were misread."""

import io
import re
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sdrformula.data import from_arrays, from_formula
from sdrformula.errors import DataError, SDRError, SDRWarning


def make(data, formula="y ~ .", **options):
    return from_formula(formula, data, {}, **options)


def rows(dataset):
    return dataset.source.rows("")


def expected_x(df):
    return np.column_stack([df.a, df.b, df.g == "v", df.g == "w"])


FORMS = {
    "plain": lambda d: d,
    "object": lambda d: d.astype(object),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow dtypes": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda d: d.astype({"g": "category", "a": "uint8"}),
    "decimal": lambda d: d.assign(b=d.b.map(Decimal, na_action="ignore")),
    "sparse": lambda d: d.astype({"a": pd.SparseDtype(int)}),
    "dictionary": lambda d: d.astype({"g": pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))}),
    "polars": pl.from_pandas,
    "polars enum": lambda d: pl.from_pandas(d).cast({"g": pl.Enum(["u", "v", "w"])}),
    "polars categorical": lambda d: pl.from_pandas(d).cast({"g": pl.Categorical}),
    "arrow": lambda d: pa.concat_tables([pa.table(d).slice(0, 7), pa.table(d).slice(7)]),
    "lists": lambda d: d.to_dict("list"),
    "arrays": lambda d: {name: d[name].to_numpy() for name in d},
    "records": lambda d: d.to_records(index=False),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_data_gives_the_same_rows(df, form):
    dataset = make(form(df))
    assert dataset.source.schema.columns == ("a", "b", "gv", "gw")
    assert_array_equal(rows(dataset).x, expected_x(df))
    assert_array_equal(dataset.encode(form(df))[0], expected_x(df))
    assert_array_equal(rows(from_arrays(df.y, form(df.drop(columns="y")))).x, expected_x(df))

    holed = df.assign(b=df.b.mask(df.index == 4), g=df.g.mask(df.index == 9))
    with pytest.raises(DataError, match=r"b \(1 row\), g \(1 row\).*missing='drop'"):
        make(form(holed))
    dropped = make(form(holed), missing="drop")
    assert dropped.n_missing == 2
    assert_array_equal(rows(dropped).x, expected_x(df.drop([4, 9])))


def test_nan_that_is_not_null_and_masked_values_are_missing():
    for b in (pa.array([1, np.nan, 3]), np.ma.array([1, 2, 3], mask=[0, 1, 0]), [1, pd.NA, 3]):
        assert make({"y": [1, 2, 3], "b": b}, missing="drop").rows.tolist() == [0, 2]


def test_dates_and_durations_count_days():
    days = pd.Series(pd.to_datetime(["1970-01-02", "1970-01-04", "1970-02-01"]))
    for column in (days, days.dt.date, days.dt.tz_localize("UTC"), days - pd.Timestamp(0)):
        assert rows(make({"y": [1, 2, 3], "t": column})).x.ravel().tolist() == [1, 3, 31]


@pytest.mark.parametrize("value", [1j, [1], {}, pd.Period("2020")])
def test_other_types_are_refused(df, value):
    with pytest.raises(DataError, match="'z' holds values of type"):
        make(df.assign(z=[value] * 30))


@pytest.mark.parametrize("column", ["y", "b", "w", "h"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_gaps_are_named_and_counted(df, column, bad):
    df = df.assign(w=1.0, h=np.resize([1.0, 2.0], 30))
    df.loc[[3, 5], column] = bad
    with pytest.raises(DataError, match=rf" {column} \(2 rows\)"):
        make(df, weights="w", group="h")
    if np.isnan(bad):
        batch = rows(make(df, weights="w", group="h", missing="drop"))
        assert {len(part) for part in batch[:4]} == {28}
    else:
        with pytest.raises(DataError, match="Infinite"):
            make(df, weights="w", group="h", missing="drop")


def test_huge_values_are_finite_but_their_product_is_not(df):
    df = df.assign(b=df.b * 1e200, c=1e200)
    assert_array_equal(rows(make(df, "y ~ b")).x[:, 0], df.b)
    with pytest.raises(DataError, match="b:c has infinite"):
        make(df, "y ~ b:c")


def test_rows_are_dropped_by_position(df):
    df.index = np.arange(30) // 3
    df.iloc[4, 2] = np.nan
    dataset = make(df, "y ~ scale(b)", missing="drop")
    assert dataset.index.tolist() == np.delete(df.index, 4).tolist()
    b = df.b.dropna()
    assert_allclose(rows(dataset).x[:, 0], (b - b.mean()) / b.std())


def test_no_rows(df):
    for data, options in [(df[:0], {}), (df, {"subset": "a > 99"}), (df, {"weights": [0] * 30})]:
        with pytest.raises(DataError, match="no rows"):
            make(data, "y ~ scale(b) + g", **options)
    with pytest.raises(DataError, match=r"z \(30 rows\).*No complete rows"):
        make(df.assign(z=None), missing="drop")


def test_awkward_names_stay_names(df):
    calls = []
    names = ["Sepal.Length", "class", "1B", "C", "my var", 0, "1", "<b>x</b>", "a`+f(b)+`b", "a\\"]
    data = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (30, 10)), columns=names)
    scope = {"f": calls.append}
    dataset = from_formula("y ~ .", data.assign(y=df.y), scope)
    assert dataset.source.schema.columns[2:] == (
        *("`1B`", "C", "`my var`", "`0`", "`1`", "`<b>x</b>`", r"`a\`+f(b)+\`b`", r"`a\\`"),
    )
    updated = dataset.keep(range(1, 10)).update("~ . + log(`0`)", scope)
    again = from_formula(updated.in_r()[0].text(), data.assign(y=df.y), scope)
    assert_array_equal(rows(again).x, np.column_stack([data.iloc[:, 1:], np.log(data[0])]))
    assert dataset.select([term.label for term in dataset.terms]) == tuple(range(10))
    assert calls == []


def test_repeated_names_matter_only_when_used(df):
    doubled = pd.concat([df, df.b], axis=1)
    assert_array_equal(rows(make(doubled, "y ~ a")).x[:, 0], df.a)
    with pytest.raises(DataError, match="More than one column is called 'b'"):
        make(doubled)


def test_class_responses(df):
    df["k"] = pd.Categorical(df.g, ["w", "none", "v", "u"], ordered=True)
    assert make(df, "k ~ b").source.schema.responses == (("k", ("w", "v", "u"), True),)
    assert make(df, "g ~ b").endog().tolist() == df.g.tolist()
    flags = make(df, "a > 4 ~ b")
    assert flags.source.schema.responses[0].levels == ("FALSE", "TRUE")
    assert flags.endog().tolist() == (df.a > 4).tolist()
    assert rows(make(df, "~ b")).y.shape == (30, 0)
    assert_array_equal(make(df, "cbind(y, log(a)) ~ .").endog(), np.c_[df.y, np.log(df.a)])


def test_weights(df):
    df["w"] = np.resize([0, 1, 2], 30)
    dataset = make(df, "y ~ . - g", weights="w")
    assert (dataset.n_zero_weight, dataset.source.schema.columns) == (10, ("a", "b"))
    assert_array_equal(rows(dataset).weights, df.w[df.w > 0])
    assert_array_equal(rows(make(df, "y ~ b", weights="1/b")).weights, 1 / df.b)
    with pytest.raises(DataError, match="negative"):
        make(df, weights=-df.w)
    with pytest.raises(DataError, match="must be numbers"):
        make(df, weights="g")
    with pytest.raises(DataError, match="weights= has 3 value"):
        make(df, weights=[1, 2, 3])
    with pytest.raises(SDRError, match="Did you mean 'w'"):
        make(df, weights="W")


@pytest.mark.parametrize("group", ["~ g + h", "~ g:h", ["g", "h"]])
def test_crossed_groups_do_not_depend_on_row_order(df, group):
    df["h"] = np.where(df.g == "u", 10, np.resize([10, 2], 30))
    for data in (df, df[::-1]):
        dataset = make(data, group=group)
        schema = dataset.source.schema
        assert schema.groups == ("u:10", "v:2", "v:10", "w:2", "w:10")
        assert schema.columns == ("a", "b")
        cells = np.array(schema.groups)[rows(dataset).group]
        assert cells.tolist() == (data.g + ":" + data.h.astype(str)).tolist()


def test_groups_as_a_frame(df):
    df["h"] = np.resize([1, 2], 30)
    by_frame, by_name = (make(df, "y ~ b", group=g) for g in (df[["g", "h"]], "~ g + h"))
    assert by_frame.source.schema == by_name.source.schema
    assert_array_equal(rows(by_frame).group, rows(by_name).group)


def test_index_labels_are_not_taken_for_positions(df):
    assert make(df, "y ~ b", subset=df.index[3:6]).rows.tolist() == [3, 4, 5]
    with pytest.raises(DataError, match="not index labels"):
        make(df[::-1], "y ~ b", subset=df.index[3:6])


def test_slice_labels_are_sorted(df):
    assert rows(make(df, labels=np.resize([10, 2, 3], 30))).labels[:3].tolist() == [2, 0, 1]
    assert make(df, labels="g").source.schema.columns == ("a", "b")


def test_subset_comes_after_evaluation(df):
    chosen = (df.a > 3).to_numpy()
    whole = rows(make(df, "y ~ a + scale(b)")).x
    for subset in ("a > 3", "keep", chosen, chosen.tolist(), np.flatnonzero(chosen)):
        dataset = make(df.assign(keep=chosen), "y ~ a + scale(b)", subset=subset)
        assert_array_equal(rows(dataset).x, whole[chosen])
    assert make(df, subset="g != 'u'").source.schema.columns == ("a", "b", "gw")
    assert make(df, "y ~ b", subset=[3, 3, 0]).rows.tolist() == [3, 3, 0]
    for subset in ([-1], [30], [0.5], chosen.astype(int), chosen[:5], "g"):
        with pytest.raises(DataError, match="subset"):
            make(df, subset=subset)


def test_gaps_outside_the_subset_are_harmless(df):
    df.loc[0, "b"] = np.nan
    assert make(df, subset=range(1, 30)).n_missing == 0
    with pytest.raises(DataError, match=r"subset \(1 row\)"):
        make(df, "y ~ a", subset="b > 0")


def test_arrays(df):
    x = df[["a", "b"]].to_numpy()
    for exog in (x, x.tolist(), np.asfortranarray(x), pd.DataFrame(x), x.astype(object)):
        dataset = from_arrays(df.y.to_numpy(), exog)
        assert (dataset.source.schema.columns, dataset.formula) == (("x1", "x2"), None)
        assert_array_equal(rows(dataset).x, x)
        assert_array_equal(dataset.encode(x[:2])[0], x[:2])
        assert_array_equal(dataset.encode(x[0])[0], x[:1])
    assert from_arrays(df.g, df.b).source.schema[:2] == (("b",), (("g", tuple("uvw"), False),))
    assert_array_equal(from_arrays(x, df.b).endog(), x)
    assert rows(from_arrays(None, x)).y.shape == (30, 0)
    assert_array_equal(rows(from_arrays(-df.y, df[["y"]])).x[:, 0], df.y)
    assert from_arrays(df.y, df[["a", "g"]], group="g").source.schema.columns == ("a",)


@pytest.mark.parametrize(
    ("endog", "exog", "message"),
    [
        (np.ones(3), None, "exog is None"),
        (np.ones(3), np.ones((4, 2)), "3 rows, but exog has 4"),
        (np.ones(3), np.ones((3, 2, 2)), "dimensions"),
        (np.ones(3), np.ones((3, 0)), "no columns"),
        (np.ones(0), np.ones((0, 2)), "no rows"),
        (np.ones(2), np.array([[1, np.nan], [1, 2]]), "x2 (1 row)"),
        (np.ones(2), [[1, 2], [3]], "type list"),
        ("y ~ x", np.ones((3, 2)), "sdr(formula"),
    ],
)
def test_bad_arrays(endog, exog, message):
    with pytest.raises(DataError, match=re.escape(message)):
        from_arrays(endog, exog)


@pytest.mark.parametrize("formula", ["y ~ .", "b ~ a"])
@pytest.mark.parametrize(
    ("spoil", "shown"),
    [
        (lambda b: b.astype(str).str.replace(".", ","), "'1,0"),
        (lambda b: b.astype(str) + "%", "%'"),
        (lambda b: b.astype(object).mask(b.index == 3, "n/a"), "'n/a'"),
        (lambda b: [f"2020-01-{day + 1:02}" for day in b.index], "to_datetime"),
        (lambda b: [f"{day + 1} Jan 2020" for day in b.index], "to_datetime"),
        (lambda b: [f"id{i}" for i in b.index], "30 distinct values"),
    ],
)
def test_numbers_dates_and_ids_as_text_are_refused(df, formula, spoil, shown):
    df["b"] = spoil(df.b)
    with pytest.raises(DataError, match=rf"^b is text.*{shown}.*factor\(b\)"):
        make(df, formula)
    assert rows(make(df, "y ~ factor(b)")).x.shape == (30, 29)


def test_doubtful_levels(df):
    for levels, message in [("1 2 3", "like numbers"), ("u U v", "case"), ("u ? v", "na_values")]:
        with pytest.warns(SDRWarning, match=message):
            assert rows(make(df.assign(g=levels.split() * 10))).x.shape == (30, 4)
    with pytest.raises(DataError, match="only in spaces"):
        make(df.assign(g=["u", "u ", "v"] * 10))
    with pytest.warns(SDRWarning, match="numbers the rows"):
        make(df.assign(rownames=range(1, 31)))


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda d: d.to_csv(index=False, sep=";"), "sep=';'"),
        (lambda d: d.to_csv(index=False, sep="\t"), r"sep='\t'"),
        (lambda d: d.to_csv(index=False).replace("y,", "y ,", 1), "stray spaces"),
        (lambda d: d.to_csv(), "index_col=0"),
        (lambda d: "Results,,,\n" + d.to_csv(index=False), "skiprows="),
        (lambda d: d.to_csv(index=False, header=False), "no header"),
        (lambda d: d.to_csv(index=False) + ",,,\n", "1 row(s) are entirely empty"),
        (lambda d: d.to_csv(index=False).replace("\n", ",\n"), "empty column"),
    ],
)
def test_misread_files_get_their_cause_named(df, save, message):
    with pytest.raises(SDRError, match=re.escape(message)):
        make(pd.read_csv(io.StringIO(save(df))))


@pytest.mark.parametrize("position", [0, 7, 20])
@pytest.mark.parametrize(
    "layout",
    [
        lambda d: d,
        lambda d: pd.concat([d[name].copy() for name in d], axis=1),
        lambda d: d.astype("float32"),
        lambda d: d.astype({"x3": "Float64", "x4": "float32", "x5": "int64"}),
        pl.from_pandas,
    ],
)
def test_large_frames_are_copied_at_most_once(layout, position):
    values = np.random.default_rng(0).integers(0, 99, (20_000, 21)).astype(float)
    names = [f"x{j}" for j in range(20)]
    data = layout(pd.DataFrame(values, columns=[*names[:position], "y", *names[position:]]))
    tracemalloc.start()
    x = rows(make(data)).x
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(x, np.delete(values, position, axis=1))
    snapshots = 0 if int(pd.__version__.partition(".")[0]) >= 3 else 2  # a copy, consolidated
    assert peak < (1.3 + snapshots) * values.nbytes


def test_one_level_typed_in_two_ways_is_questioned(df):
    def with_twin(twin):
        g = [twin, *np.resize(["café", "A+", "A-"], len(df) - 1)]
        return from_formula("y ~ g", df.assign(g=g), {})

    with pytest.raises(SDRError, match="coding of accents"):
        with_twin("cafe\u0301")
    for twin in ("café.", "ｃａｆé"):
        with pytest.warns(SDRWarning, match="differ only in"):
            with_twin(twin)
    assert len(with_twin("A").source.schema.columns) == 3
