"""The envelope of a saved file: whose it is, its version, and that it is whole."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from sdrformula.errors import DataError, TooLargeError, UnsupportedError
from sdrformula.versions import release

FORMAT, VERSION = "sdrformula", 2
MOST_BYTES = 100_000_000  # parsed, a file takes several times its size in memory
_ENVELOPE = ("format", "format_version", "written_by", "sha256")
# The keys of format 1 that hold integers.
_WHOLE = {"nobs", "kept", "selected", "dimension", "suggested", "default", "d"}
_WHOLE |= {"categorical", "durations"}

FilePath = str | os.PathLike[str]


def checksum(content: dict[str, Any]) -> str:
    """Of the values: white space, the order of keys and the spelling of numbers do not matter."""
    return _digest(json.loads(json.dumps(content), parse_int=_double, parse_float=_double))


def _double(text: str) -> float:
    return float(text) + 0.0  # which makes −0 into 0


def _digest(content: dict[str, Any]) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _as_in_format_1(value: Any, whole: bool = False) -> Any:
    """Give back the ".0" that a JSON tool has dropped, which the checksum of format 1 counts."""
    match value:
        case {"array": [shape, items]}:
            return {"array": [shape, _as_in_format_1(items)]}
        case {"index": [items, dtype]}:
            return {"index": [_as_in_format_1(items, "float" not in str(dtype).lower()), dtype]}
        case {"times": [counts, zone]}:
            return {"times": [counts, _as_in_format_1(zone)]}
        case dict():
            return {key: _as_in_format_1(item, key in _WHOLE) for key, item in value.items()}
        case list():
            return [_as_in_format_1(item, whole) for item in value]
    return float(value) if type(value) is int and not whole else value


def write_file(
    path: FilePath, content: dict[str, Any], read: Callable[[dict[str, Any]], object] = dict
) -> None:
    """Write a line for each field. The file appears whole, or what was there stays.

    It is first read back, and its content given to `read`, which raises a ValueError at any fault:
    the day that a file is needed is too late to learn that it cannot be read.
    """
    envelope = zip(_ENVELOPE, (FORMAT, VERSION, release(), checksum(content)), strict=True)
    lines = (
        f'"{key}": {json.dumps(value, separators=(",", ":"))}'
        for key, value in (*envelope, *content.items())
    )
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(text) > MOST_BYTES:
        raise TooLargeError(
            f"The file would have {len(text):,} bytes, and the limit is {MOST_BYTES:,}. Refit with "
            "a smaller numdir."
        )
    try:
        read(_content(text.encode("ascii"), path))
    except ValueError as error:
        raise UnsupportedError(
            f"This fit cannot be saved, as the file could not be read back: {error}. Rescale "
            "extreme numbers, and convert unusual labels to text."
        ) from None
    target = _resolved(path)  # so that a link stays a link
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                _copy_access(target, draft)
            file.write(text.encode("ascii"))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: Path, new: Path) -> None:
    """Keep the mode, and the owner and group as far as this user may give a file away."""
    if hasattr(os, "chown"):  # which Windows lacks
        for owner, group in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    shutil.copymode(old, new)


def _resolved(path: FilePath) -> Path:
    target = Path(os.path.realpath(path))
    if any(part.is_symlink() for part in (target, *target.parents)):
        raise OSError(f"Cannot save to {str(path)!r}: it goes through a loop of symbolic links.")
    return target


def check_target(path: FilePath) -> None:
    """Refuse a path that cannot be written, before the work of saving starts."""
    target = _resolved(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {str(path)!r}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {str(path)!r}: it is not a regular file.")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise PermissionError(f"Cannot save to {str(path)!r}: it is read-only.")


def read_file(path: FilePath) -> dict[str, Any]:
    """The content of a file that is ours, of a known version, and as it was written."""
    with Path(path).open("rb") as file:
        return _content(file.read(MOST_BYTES + 1), path)


def _content(text: bytes, path: FilePath) -> dict[str, Any]:
    name = repr(str(path))
    if len(text) > MOST_BYTES:
        raise TooLargeError(f"{name} has over {MOST_BYTES:,} bytes, which no saved model has.")
    try:
        saved = json.loads(text, parse_int=lambda digits: -0.0 if digits == "-0" else int(digits))
    except (ValueError, RecursionError):
        raise DataError(
            f"{name} is not valid JSON, so it is damaged, or is not a file that res.save() wrote."
        ) from None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise DataError(f"{name} is not a saved sdrformula model: res.save() did not write it.")
    if type(version := saved.get("format_version")) is not int or version < 1:
        raise damaged(path, "it has no valid format_version")
    if version > VERSION:
        raise UnsupportedError(
            f"{name} has format version {version}, from a newer sdrformula. This one, {release()}, "
            f"reads up to version {VERSION}. Upgrade sdrformula."
        )
    content = {key: value for key, value in saved.items() if key not in _ENVELOPE}
    if not isinstance(saved.get("written_by"), str) or not _is_whole(content, saved.get("sha256")):
        raise damaged(path, "it has changed since it was written")
    return content


def _is_whole(content: dict[str, Any], sha256: object) -> bool:
    """Format 1 took its checksum of the numbers as Python spells them."""
    try:
        if sha256 == checksum(content):
            return True
        return sha256 in (_digest(content), _digest(_as_in_format_1(content)))
    except (ValueError, OverflowError, RecursionError):  # NaN, which strict JSON does not have
        return False


def damaged(path: FilePath, reason: object) -> DataError:
    return DataError(
        f"{str(path)!r} is damaged: {reason}. Get another copy, or save the fit again."
    )
