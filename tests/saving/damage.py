"""Spoil each field of a file in turn, as a faulty writer would: the checksum is not the guard."""

from copy import deepcopy
from functools import reduce
from operator import getitem

from sdrformula import DataError, load

ENVELOPE = {"format", "format_version", "written_by", "sha256"}
OF_ANY_LENGTH = {"tables", "rows", "notes", "names", "numeric", "selected", "surfaces", "levels"}
OF_ANY_LENGTH |= {"offsets"}
TEXT_OR_OTHER = ("default", "group", "confidence", "scatter")


def places(value, route=()):
    """The route to every field, and to the last item of every list."""
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else [len(value) - 1]:
            yield (*route, key)
            yield from places(value[key], (*route, key))


def assert_every_field_is_checked(saved, monkeypatch):
    def refused():
        try:
            load("model.json")
        except DataError:
            return True
        return False

    content = {key: deepcopy(value) for key, value in saved.items() if key not in ENVELOPE}
    monkeypatch.setattr("sdrformula.saving.findings.read_file", lambda path: content)
    missed = []
    for *route, key in list(places(content)):
        if "dict" in route:  # what a function has learnt is its own business
            continue
        owner = reduce(getitem, route, content)
        value = owner.pop(key)
        field = [part for part in (*route, key) if isinstance(part, str)][-1]
        optional = route[-1:] in (["inputs"], ["weights"])  # one table may serve every group
        if not (optional or (isinstance(key, int) and field in OF_ANY_LENGTH) or refused()):
            missed.append(("absent", *route, key))
        if isinstance(key, int):
            owner.append(None)
        owner[key] = 0.5 if isinstance(value, str) or key in TEXT_OR_OTHER else "7"
        if not (refused() or "labels" in route):  # a label may be of any type
            missed.append(("mistyped", *route, key))
        owner[key] = value
    assert not missed, missed
    assert not refused()
