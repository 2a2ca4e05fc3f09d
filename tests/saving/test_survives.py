"""Whatever `save` writes, `load` reads: after a JSON tool, and with labels of any type."""

import json
import os
from datetime import date, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sdrformula import DataError, UnsupportedError, load, sdr
from sdrformula.data import Encoding, from_formula
from sdrformula.saving import file
from tests.saving.samples import CONTEXT, FITS, FOLDER, table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def through_jq(text):
    """As jq 1.6 writes it: every number is a double, and a whole one has no ".0"."""

    def spell(value):
        if isinstance(value, dict):
            return "{" + ",".join(f"{json.dumps(k)}:{spell(v)}" for k, v in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(spell, value)) + "]"
        return f"{value:.17g}" if type(value) in (int, float) else json.dumps(value)

    return spell(json.loads(text))


@pytest.mark.parametrize("name", FITS)
def test_format_1_after_a_json_tool(name, path):
    text = through_jq((FOLDER / f"{name}.json").read_text())
    path.write_text(text)
    assert load(path, CONTEXT).params.equals(load(FOLDER / f"{name}.json", CONTEXT).params)
    path.write_text(text.replace('"ridge":0,', '"ridge":1,'))
    with pytest.raises(DataError, match="has changed"):
        load(path, CONTEXT)


def test_a_new_file_after_a_json_tool(path):
    data = table(60)
    (res := sdr("hit ~ scale(a, 1, 2) + bs(b, knots = 0) + g", data, numdir=1)).save(path)
    path.write_text(through_jq(path.read_text()))
    pd.testing.assert_series_equal(load(path).predict(data), res.predict())


JULY = pd.date_range("2040-07-01", periods=3)
NANOSECONDS = pd.to_timedelta([1, 2, 3])
LABELS = {
    "after 2037": JULY.tz_localize("America/New_York"),
    "zoneinfo": JULY.tz_localize(ZoneInfo("America/New_York")),
    "offset": JULY.tz_localize(timezone(timedelta(hours=2))),
    "far off": pd.Index(np.array(["1066-10-14", "2020-01-01", "9999-12-31"], "M8[s]")),
    "dates": pd.Index([date(2020, 1, day) for day in (1, 2, 3)]),
    "whole doubles": pd.Index([1.0, 2.0, 1e5]),
}
CATEGORIES = LABELS | {
    "nanoseconds": JULY[0] + NANOSECONDS,
    "nanoseconds in a zone": (JULY[0] + NANOSECONDS).tz_localize("Asia/Tokyo"),
    "short durations": NANOSECONDS,
    "long integers": pd.Index([2**60, 2**60 + 1, 2**60 + 2]),
    "open intervals": pd.IntervalIndex.from_breaks([-np.inf, 0, 1, np.inf]),
    "spans of time": pd.interval_range(JULY[0], periods=3),
    "months": pd.period_range("2020-01", periods=3, freq="M"),
    "decimals": pd.Index(map(Decimal, ["0.10", "0.2", "3"])),
    "mixed": pd.Index([1, 2.5, "x"]),
    "infinite": pd.Index([1, 2.5, np.inf]),
}


@pytest.mark.parametrize(
    "labels",
    [*LABELS.values(), *(pd.CategoricalIndex(own, own) for own in CATEGORIES.values())],
    ids=[*LABELS, *(f"categorical {name}" for name in CATEGORIES)],
)
def test_labels_of_any_type(labels, path):
    data = pd.DataFrame({"k": labels[np.arange(30) % 3], "a": np.sqrt(np.arange(30))})
    dataset = from_formula("factor(k) ~ a + factor(k):a", data, {}, group="k")
    file.write_file(path, dataset.encoding.to_dict())
    path.write_text(through_jq(path.read_text()))
    loaded = Encoding.from_dict(file.read_file(path))
    assert_array_equal(loaded.encode(data)[0], dataset.encode(data)[0])
    assert_array_equal(loaded.new_rows(data)[0].group, dataset.source.outcomes().group)
    for ours, theirs in zip(loaded.classes[0], dataset.encoding.classes[0], strict=True):
        assert ours in (theirs, str(theirs))


def test_what_cannot_be_read_back_is_not_written(path):
    with pytest.raises(UnsupportedError, match=r"could not be read back.*fault"):
        file.write_file(path, {"columns": []}, Encoding.from_dict)
    assert not list(path.parent.iterdir())


@pytest.mark.skipif(os.name != "posix" or os.getuid() != 0, reason="only root can give files away")
def test_the_owner_stays(path):
    path.touch()
    os.chown(path, 1234, 2345)
    file.write_file(path, {})
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 2345)


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_a_loop_of_links(path):
    path.symlink_to(other := path.with_name("other"))
    other.symlink_to(path)
    for target in (path, path / "inside.json"):
        with pytest.raises(OSError, match="loop of symbolic links"):
            load(FOLDER / "numeric.json").save(target)
