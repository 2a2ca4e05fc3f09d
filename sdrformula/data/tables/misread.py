"""Recognise data that were not read as their owner meant, and say how to fix them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from sdrformula.data.tables.table import Table
from sdrformula.errors import DataError, suggestion, warn

MAX_TEXT_LEVELS = 100
MAX_NUMBER_LIKE_LEVELS = 10
_NUMBER = re.compile(r"[\s(<>~'$€£+−-]*[.,]?\d[\d\s.,'’_]*(?:[eE][-+]?\d+)?[\s%$€£)-]*")
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\s*(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?\W*{_MONTH}\W*\d+|{_MONTH}\W+\d+\W+\d+)(?!\.?\d).*",
    re.IGNORECASE,
)
_UNNAMED = re.compile(r"Unnamed: \d+|")
_PARQUET_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_ROW_NUMBERS = {"rownames", "row.names", "index", "level_0", "id"}
_NO_VALUE = {"", "na", "n/a", "n.a.", "nan", "null", "#n/a", "?", ".", "-", "--"}


def absent_column(name: str, columns: Sequence[str], in_scope: Iterable[str] = ()) -> str:
    """Say that there is no variable `name`, and the likeliest reason."""
    start = f"There is no column or variable {name!r}."
    for column in columns:
        if column.strip("\ufeff").strip() == name:
            return f"{start} The column {column!r} has stray spaces: use df.columns.str.strip()."
    for column in columns:
        for separator in ";\t|, ":
            pieces = [piece.strip("\"' ") for piece in column.split(separator)]
            if name in pieces and len(pieces) > 1 and (len(columns) == 1 or separator in ";\t|"):
                return (
                    f"{start} The column {column[:60]!r} looks like several run together: "
                    f"read the file with sep={separator!r}."
                )
    if hint := suggestion(name, [*columns, *in_scope]):
        return start + hint
    if not columns:
        return f"{start} Pass the frame that holds it as data=."
    shown = ", ".join(repr(column[:40]) for column in columns[:8]) + ", ..." * (len(columns) > 8)
    headless = sum(bool(_UNNAMED.fullmatch(c) or _NUMBER.fullmatch(c)) for c in columns)
    if len(columns) == 1 or 2 * headless >= len(columns):
        shown += (
            ". If a title is above the header, or there is no header, "
            "read the file with skiprows= or names="
        )
    return f"{start} The columns are {shown}."


@lru_cache(maxsize=128)
def index_like(names: frozenset[str]) -> list[str]:
    """Those of `names` that a saved index would have."""
    return sorted(
        s
        for s in names
        if _UNNAMED.fullmatch(s) or _PARQUET_INDEX.fullmatch(s) or s.lower() in _ROW_NUMBERS
    )


def check_saved_index(name: str, label: str, table: Table) -> None:
    """Question a column of such a name that "." takes in. A formula calls it `label`."""
    remove = f"write '. - {label}'"
    if _UNNAMED.fullmatch(name):
        raise DataError(
            f"'.' takes in the column {name!r}, which had no header: a saved index or an empty "
            f"column. Read the file with index_col=0, drop or rename the column, or {remove}."
        )
    if _PARQUET_INDEX.fullmatch(name):
        raise DataError(f"'.' takes in {name!r}, an index that pandas or Dask saved: {remove}.")
    countable = name in table.numeric and (table.n or 0) > 2
    if countable and (np.diff(table.column(name).values) == 1).all():
        warn(f"'.' takes in {name!r}, which only numbers the rows. To omit it, {remove}.")


def check_text(label: str, levels: Sequence[str], n: int) -> None:
    """Question text that is about to become a factor with these `levels` on `n` rows."""
    count = len(levels)
    sample = levels[:: max(count // 500, 1)]
    anyway = f"To use it as a factor, write factor({label})."
    dates = [level for level in sample if _DATE.fullmatch(level)]
    numbers = [level for level in sample if _NUMBER.fullmatch(level)]
    real = sum(level.strip().casefold() not in _NO_VALUE for level in sample)
    if 2 * max(len(dates), len(numbers)) > real:
        if 2 * len(dates) > real:
            message = f"{label} is text that looks like dates, such as {dates[0]!r}. "
            message += "Convert it with pandas.to_datetime. "
        else:
            odd = next((s for s in levels if not _PLAIN_NUMBER.fullmatch(s)), levels[0])
            message = (
                f"{label} is text that looks like numbers; one value is {odd!r}. Convert it with "
                "pandas.to_numeric, or read it with the right decimal=, thousands= and na_values=. "
            )
        if count > min(MAX_NUMBER_LIKE_LEVELS, max(n / 2, 2)):
            raise DataError(message + anyway)
        warn(f"{message}It is used as a factor, as in R; factor({label}) does so without warning.")
        return
    if count > min(MAX_TEXT_LEVELS, max(n / 2, 10)) or count == n > 3:
        raise DataError(
            f"{label} is text with {count:,} distinct values in {n:,} rows, such as {levels[0]!r}. "
            f"If it identifies rows, leave it out: '. - {label}'. {anyway}"
        )
    check_spelling(label, levels)


def check_spelling(label: str, levels: Sequence[str]) -> None:
    """Question levels that are probably one level typed in two ways, or a missing value."""
    trimmed: dict[str, str] = {}
    folded: dict[str, str] = {}
    for level in levels:
        words = "".join(c for c in normalize("NFC", level) if c.isprintable() and not c.isspace())
        if (twin := trimmed.setdefault(words, level)) != level:
            raise DataError(
                f"{label} has the levels {twin!r} and {level!r}, which differ only in spaces, "
                "invisible characters or the coding of accents. Tidy them, as with .str.strip() "
                f'and .str.normalize("NFC"), or write factor({label}).'
            )
        plain = normalize("NFKC", words).casefold().rstrip(".,;")
        if (twin := folded.setdefault(plain, level)) != level:
            warn(
                f"{label} has the levels {twin!r} and {level!r}, which differ only in case, letter "
                "width or a final stop. They are kept apart, as in R: join them, as with "
                f"tolower({label}), or write factor({label})."
            )
        elif words.casefold() in _NO_VALUE - {"-", "--", "na"} or words == "NA":
            warn(
                f"{label} has the level {level!r}. If that means missing, read the data with "
                f"na_values=; if not, write factor({label})."
            )


def check_aligned(what: str, index: Any, table: Table) -> None:
    """Rows are matched by position, which cannot be meant if the same labels are in two orders."""
    own = table.index
    if (
        not isinstance(index, pd.Index)
        or own is None
        or len(index) != len(own)
        or own.equals(index)
    ):
        return
    if own.is_unique and index.is_unique and index.isin(own).all():
        raise DataError(
            f"{what} has the same row labels as the data, in another order. Match them by label "
            "with .reindex(data.index), or by position with .to_numpy()."
        )
