"""A file that is not as `save` left it is refused by `load`, with an error of ours."""

import json
import pickle

import pytest

from sdrformula import DataError, SDRError, TooLargeError, UnsupportedError, load
from sdrformula.saving import file
from tests.saving.damage import assert_every_field_is_checked
from tests.saving.samples import CONTEXT, FOLDER, table

TEXT = (FOLDER / "numeric.json").read_text()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reseal(path, content):
    """Write with a right checksum, as a faulty writer would."""
    sealed = {"format": "sdrformula", "format_version": 1, "written_by": "0.2.0"}
    path.write_text(json.dumps(sealed | {"sha256": file.checksum(content)} | content))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "not valid JSON"),
        (TEXT[:-5], "not valid JSON"),
        (pickle.dumps({"a": 1}), "not valid JSON"),
        ("[" * 200_000, "not valid JSON"),
        ("[1]", "not a saved"),
        ('{"format": "geojson"}', "not a saved"),
        (TEXT.replace('"format_version": 1', '"format_version": "1"'), "no valid format_version"),
        (TEXT.replace('"nobs": 240', '"nobs": 241'), "has changed"),
        (TEXT.replace('"ridge": 0.0', '"ridge": NaN'), "has changed"),
    ],
    ids=range(9),
)
def test_what_is_not_whole_or_not_ours(path, text, problem):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(DataError, match=problem):
        load(path)


def test_newer_and_oversized(path, monkeypatch):
    path.write_text('{"format": "sdrformula", "format_version": 3}')
    with pytest.raises(UnsupportedError, match=r"version 3, from a newer.*Upgrade"):
        load(path)
    model = load(FOLDER / "numeric.json")
    monkeypatch.setattr(file, "MOST_BYTES", 1000)
    for attempt in (lambda: load(FOLDER / "numeric.json"), lambda: model.save(path)):
        with pytest.raises(TooLargeError, match="1,000"):
            attempt()


def test_layout_does_not_matter(path):
    path.write_text(json.dumps(json.loads(TEXT), indent=2, sort_keys=True), newline="\r\n")
    assert load(path).params.equals(load(FOLDER / "numeric.json").params)


@pytest.mark.parametrize("name", ["numeric", "ordered", "censored"])
def test_a_field_that_is_absent_or_of_another_type(name, monkeypatch):
    assert_every_field_is_checked(file.read_file(FOLDER / f"{name}.json"), monkeypatch)


def test_text_stays_text(path):
    content = file.read_file(FOLDER / "numeric.json")
    text = r"<script>1</script>\input{x}"
    grid = {"title": text, "header": ["", text], "rows": [[text, text]]}
    reseal(path, content | {"summary": {"tables": [grid], "notes": [text], "names": [text]}})
    model = load(path)
    assert str(model.summary()).count(text) == 5
    assert "<script" not in model._repr_html_() + model.summary().as_html()
    assert r"\input" not in model.summary().as_latex()


@pytest.mark.parametrize(
    "code", ["open('{}', 'w')", "__import__('os').mkdir('{}')", "np.save('{}', a)"]
)
def test_an_expression_is_never_run_as_python(code, path):
    content = file.read_file(FOLDER / "stateful.json")
    content["encoding"]["variables"][0]["expression"] = code.format(
        path.with_name("made").as_posix()
    )
    reseal(path, content)
    with pytest.raises(SDRError):
        load(path, CONTEXT).transform(table(5))
    assert list(path.parent.iterdir()) == [path]
