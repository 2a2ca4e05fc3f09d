"""Files that were misread get their cause named."""

import io
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from sdrformula.data import from_formula
from sdrformula.errors import DataError, SDRError, SDRWarning
from tests.data.helpers import columns, make, rows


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


@pytest.mark.parametrize("lazy", [False, True])
def test_an_index_saved_in_parquet_is_no_predictor(df, tmp_path, lazy):
    df.iloc[[0, 1, 5, *range(9, 30)]].to_parquet(tmp_path / "pandas.parquet")
    dd.from_pandas(df, npartitions=2).to_parquet(tmp_path / "dask")
    for path in tmp_path.iterdir():
        data = ds.dataset(path) if lazy else pq.read_table(path)
        with pytest.raises(DataError, match="an index that pandas or Dask saved") as error:
            make(data)
        advice = str(error.value).split("'")[-2]
        assert columns(make(data, f"y ~ {advice}")) == ("a", "b", "gv", "gw")
