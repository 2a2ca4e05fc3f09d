"""Values as the labels of levels: written, and put in order, as R does."""

import unicodedata
from collections.abc import Container, Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdrformula.errors import DataError

_PUNCTUATION = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_RANKS = str.maketrans({mark: chr(rank) for rank, mark in enumerate(_PUNCTUATION)})


def number_text(value: float) -> str:
    """A number as R writes it: 15 significant digits, in the shorter notation."""
    if not isfinite(value):
        return "NaN" if value != value else "Inf" if value > 0 else "-Inf"
    rounded = float(f"{value:.15g}") + 0.0
    fixed = np.format_float_positional(rounded, trim="-")
    scientific = np.format_float_scientific(rounded, trim="-")
    return fixed if len(fixed) <= len(scientific) else scientific


def code_text(value: float, known: Container[str] = ()) -> str:
    """A number as a level: as R writes it, but in full if that is `known` or R would round it."""
    text = number_text(value)
    if not value.is_integer() or abs(value) >= 2**64:
        return text
    if abs(value) > 2**53 and float(text) != value:
        raise DataError(
            f"Codes as long as {value:.0f} lose their last digits as numbers, and would be "
            "confused. Convert the column to text."
        )
    return f"{value:.0f}" if f"{value:.0f}" in known or float(text) != value else text


def date_text(days: float) -> str:
    moment = np.datetime64(round(days * 86400), "s")
    return str(moment).replace("T", " ").removesuffix(" 00:00:00")


def label_of(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return number_text(value) if isinstance(value, float) else str(value)


def level_values(levels: Sequence[str]) -> NDArray[Any]:
    """The levels as an array: of booleans for R's FALSE and TRUE, otherwise of text."""
    labels = np.array(levels, dtype=object)
    return labels == "TRUE" if set(levels) <= {"FALSE", "TRUE"} else labels


@lru_cache(maxsize=1024)
def collation(label: str) -> tuple[str, str, str]:
    """Sort key of R in an English locale: letters first, then accents, then lower before upper."""
    accented = unicodedata.normalize("NFD", label.casefold())
    letters = "".join(c for c in accented if not unicodedata.combining(c))
    return letters.translate(_RANKS), accented, label.swapcase()


def sorted_levels(labels: Iterable[str]) -> list[str]:
    """The distinct labels, in R's order."""
    distinct = dict.fromkeys(labels)
    # Beyond this many, they are identifiers about to be refused, and collating would be slow.
    return sorted(distinct, key=collation if len(distinct) <= 50_000 else None)
