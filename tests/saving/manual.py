"""What docs/file-format.md says of each format."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/file-format.md").read_text(encoding="utf-8")


def manuals_predict(version):
    """The function that defines a format's predictions. The page has the newest first."""
    exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[-version], names := {})
    return names["predict"]


def keys(value):
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            named_by_the_user = key in ("constants", "states", "inputs", "dict")
            yield from keys(list(item.values()) if named_by_the_user else item)
    elif isinstance(value, list):
        for item in value:
            yield from keys(item)


def unnamed_keys(files, text=PAGE):
    return sorted(key for key in set(keys(files)) if not re.search(f'[`"]{key}[`"]', text))
