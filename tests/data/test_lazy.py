"""Dask frames and pyarrow datasets must give the rows that the same data give in memory."""

import os
import pickle
import re

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from sdrformula.core.batch import concatenate
from sdrformula.data import from_formula
from sdrformula.data.lazy import partitions, prepare
from sdrformula.errors import DataError, TooLargeError, UnsupportedError

N = 400


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(N, 3)), columns=["a", "b", "c.d"], index=np.arange(N) + 7)
    data["y"] = data.a + data.b**2 + 0.2 * rng.normal(size=N)
    data["g"] = [*rng.choice(["u", "v"], N - 30), *["late"] * 30]
    data["k"] = [*rng.choice([2, 10], N - 30), *rng.choice([1, 2], 30)]
    data["w"] = rng.integers(0, 4, N).astype(float)
    data["gap"] = np.where((np.arange(N) < 60) | (rng.random(N) < 0.1), np.nan, rng.random(N))
    return data


def split(data, ends=(50, 50, 51, 200, 370)):
    return [data.iloc[start:end] for start, end in zip((0, *ends), (*ends, None), strict=True)]


def in_dask(data):
    return dd.from_map(lambda part: part, split(data), meta=data[:0])


def in_arrow(data):
    return ds.dataset(
        [pa.Table.from_pandas(p, preserve_index=False) for p in split(data) if len(p)]
    )


def write(data, folder):
    for i, part in enumerate(split(data, (100, 200, 370))):
        part.to_parquet(folder / f"{i}.parquet", index=False)
    return folder


def gather(source):
    return concatenate(source.reduce(lambda batch: [batch]))


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            assert_allclose(ours, theirs, rtol=1e-12, atol=1e-14)


SCOPE = {"cube": lambda x: x**3, "power": 2, "centred": lambda x: x - x.mean()}
REQUESTS = [
    ("y ~ . - gap", {}),
    ("g ~ a + gap + I(b > 0)", {"missing": "drop", "weights": "w", "labels": "k"}),
    ("cbind(y, b) ~ a * factor(k)", {"group": "~ g + I(a > 0)", "subset": "b < 1"}),
    ("scale(y) ~ poly(a, 2) + I(b - np.mean(b)) + ns(gap, 2) + cube(b)", {"missing": "drop"}),
    ("~ I(a^power) + cut(b, c(-Inf, 0, Inf)) + as.numeric(factor(g)) + log(`c.d` + 9)", {}),
]


@pytest.mark.parametrize("lazy", [in_dask, in_arrow])
@pytest.mark.parametrize(("formula", "options"), REQUESTS)
def test_partitions_give_the_rows_of_the_whole(frame, lazy, formula, options):
    whole = from_formula(formula, frame, SCOPE, **options)
    dataset = from_formula(formula, lazy(frame), SCOPE, **options)
    source, expected = dataset.source, whole.source.rows("")
    assert (source.schema, source.n) == (whole.source.schema, expected.n)
    assert (dataset.n_missing, dataset.n_zero_weight) == (whole.n_missing, whole.n_zero_weight)
    assert_same(gather(source), expected)
    assert_same(source.outcomes(), whole.source.outcomes())
    assert_same(source.head(), expected.take(slice(source.head().n)))
    assert_same(source.take(np.arange(0, source.n, 9)), expected.take(slice(0, None, 9)))
    assert_allclose(dataset.encode(frame[-3:])[0], whole.encode(frame[-3:])[0])


@pytest.mark.parametrize("lazy", [in_dask, in_arrow])
def test_keep_update_pickle_and_other_outcomes(frame, lazy):
    whole, dataset = (
        from_formula("y ~ a + g + gap", data, {}, missing="drop", weights="w")
        for data in (frame, lazy(frame))
    )
    for change in (
        lambda d: d.keep([0, 1]),
        lambda d: pickle.loads(pickle.dumps(d)).update("~ . - gap", {}, weights=None),
    ):
        assert_same(gather(change(dataset).source), change(whole).source.rows(""))
    own = dataset.source.outcomes()
    for other in (
        own._replace(weights=own.weights / 3),
        own._replace(y=own.y[::-1], weights=None, labels=np.arange(own.n)),
    ):
        expected = other.with_x(whole.source.rows("").x)
        assert_same(gather(dataset.source.with_outcomes(other)), expected)


def test_map_rows_stays_lazy(frame):
    def first(x):
        return x[:, :2] * 2

    whole = from_formula("y ~ gap + g", frame, {}, missing="drop")
    for new in (None, frame):
        expected = whole.map_rows(first, ["p", "q"], new)
        for lazy in (in_dask, in_arrow):
            dataset = whole.update(None, {}, data=lazy(frame))
            found = dataset.map_rows(first, ["p", "q"], None if new is None else lazy(new))
            if lazy is in_dask:
                pd.testing.assert_frame_equal(found.compute(), expected)
            else:
                assert isinstance(found, pa.RecordBatchReader)
                assert_array_equal(found.read_pandas(), expected)


def test_only_the_columns_in_use_are_read(frame):
    reads = []

    def read(part, columns=None):
        reads.append(columns)
        return part[columns]

    source = from_formula("y ~ a + g", dd.from_map(read, split(frame), meta=frame[:0]), {}).source
    gather(source)
    assert reads == [["y", "g"]] * 6 + [["a", "y", "g"]] * (1 + 6)


@pytest.mark.parametrize("lazy", [in_dask, in_arrow])
@pytest.mark.parametrize("rows", [[0, 300], [100, 300]])
def test_gaps_are_counted_over_all_partitions(frame, lazy, rows):
    holed = frame.assign(a=frame.a.mask(np.isin(np.arange(N), rows)))
    with pytest.raises(DataError, match=r"Missing.* a \(2 rows\)"):
        gather(from_formula("y ~ a", lazy(holed), {}).source)
    with pytest.raises(DataError, match=rf"gap \({frame.gap.isna().sum()} rows\), a \(2 rows\)"):
        from_formula("gap ~ a", lazy(holed), {})


def test_categories_that_differ_between_partitions(frame):
    lazy = in_dask(frame).astype({"g": "category"})
    expected = from_formula("y ~ g", frame, {}).source.rows("")
    assert_same(gather(from_formula("y ~ g", lazy, {}).source), expected)
    with pytest.raises(DataError, match="disagree on the categories of 'g'"):
        from_formula("y ~ as.numeric(g)", lazy, {})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ rank(a)", {}, "rank(a) gives a row a value that depends on the other rows"),
        ("y ~ centred(a)", {}, "centred(a) gives a row"),
        ("y ~ a", {"weights": np.ones(N)}, "weights= is not a column"),
        ("y ~ a", {"subset": "k"}, "true or false"),
    ],
)
def test_what_needs_all_rows_is_refused(frame, formula, options, message):
    with pytest.raises(UnsupportedError, match=re.escape(message)):
        from_formula(formula, in_arrow(frame), SCOPE, **options)


def test_limits(frame, monkeypatch):
    with pytest.raises(UnsupportedError, match="MAVE needs the data in memory"):
        from_formula("y ~ a", in_arrow(frame), {}).source.rows("MAVE")
    monkeypatch.setattr(prepare, "MAX_GATHERED_BYTES", 100)
    with pytest.raises(TooLargeError, match=r"scale\(a\)"):
        from_formula("y ~ scale(a)", in_arrow(frame), {})
    formula = "y ~ factor(k) + poly(a, 2, raw = TRUE)"
    assert from_formula(formula, in_arrow(frame), {}).source.n == N


@pytest.mark.parametrize("read", [dd.read_parquet, ds.dataset])
def test_files_that_break_or_change_give_an_error(frame, tmp_path, read):
    data = read(write(frame, tmp_path))
    source = from_formula("y ~ a", data, {}).source
    frame[200:370].assign(y=0.0).to_parquet(tmp_path / "2.parquet", index=False)
    with pytest.raises(DataError, match=r"when read again|cannot be read"):
        gather(source)
    (tmp_path / "2.parquet").write_bytes(b"not parquet")
    with pytest.raises(DataError, match="cannot be read"):
        from_formula("y ~ a", data, {})


def test_reordered_rows_are_never_paired_with_the_wrong_outcomes(frame):
    rng = np.random.default_rng(0)
    lazy = dd.from_map(lambda _: frame.sample(frac=1, random_state=rng), [0], meta=frame[:0])
    source = from_formula("k ~ I(2 * k) + a", lazy, {}).source
    own = source.outcomes()
    found = gather(source.with_outcomes(own._replace(labels=3 * own.y[:, 0].astype(int))))
    assert_array_equal(found.y, own.y)
    assert_array_equal(2 * found.labels, 3 * found.x[:, 0])
    with pytest.raises(DataError, match="persist"):
        gather(source.with_outcomes(own._replace(labels=np.arange(N))))


@pytest.mark.parametrize("lazy", [in_dask, in_arrow])
def test_progress_shows_only_on_long_passes(frame, lazy, capsys, monkeypatch):
    from_formula("y ~ a", lazy(frame), {})
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(partitions, "PROGRESS_AFTER_SECONDS", 0)
    from_formula("y ~ a", lazy(frame), {})
    assert "Reading data" in capsys.readouterr().err


def test_on_a_cluster_that_loses_a_worker(frame, tmp_path):
    (tmp_path / "data").mkdir()
    files, fuse = write(frame, tmp_path / "data"), tmp_path / "fuse"
    request = {"formula": "y ~ a + cube(b) + g", "scope": SCOPE, "weights": "w"}

    def rows_or_die(batch):
        try:
            fuse.unlink()
        except FileNotFoundError:
            return [batch]
        os._exit(1)  # this worker process, which the cluster below started

    with (
        dask.config.set({"temporary-directory": str(tmp_path)}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster),
    ):
        data = dd.read_parquet(files)
        source = from_formula(data=data, **request).source
        fuse.touch()
        found = concatenate(source.reduce(rows_or_die))
        assert not fuse.exists()
        assert_same(found, from_formula(data=frame, **request).source.rows(""))
        (files / "1.parquet").write_bytes(b"not parquet")
        with pytest.raises(DataError, match="cannot be read"):
            gather(source)
