"""Recognise data that were not read as their owner meant, and say how to fix them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from unicodedata import normalize

import pandas as pd

from sdrformula.data.tables.column import Column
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
_ROW_NUMBERS = {"rownames", "row.names", "index", "level_0", "row_nr", "id"}
_NO_VALUE = {"", "na", "n/a", "n.a.", "nan", "null", "#n/a", "?", ".", "-", "--"}


def absent_column(name: str, table: Table, in_scope: Iterable[str] = ()) -> str:
    """Say that there is no variable `name`, and the likeliest reason."""
    start, columns = f"There is no column or variable {name!r}.", table.names
    if columns and table.n is None and all(isinstance(table.raw(c), Table) for c in columns):
        return (
            f"{start} The data are a dict of frames, as from several sheets or R objects. "
            f"Pick one frame: the keys are {', '.join(map(repr, columns[:8]))}."
        )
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
    if name in table.numeric and (table.n or 0) > 2:
        values = table.column(name).values
        if not (values % 1).any() and len(pd.unique(values)) == len(values):
            raise DataError(
                f"'.' takes in {name!r}, which only numbers the rows. Drop the column, or "
                f"{remove}. If it is a predictor, name it: '. + {label}'."
            )


def check_labels(label: str, column: Column, n: int, many: bool = False) -> None:
    """Question a variable, not made by ``factor``, that is about to become a factor on `n` rows.

    It may have `many` levels if they are fixed effects.
    """
    if column.kind == "text":
        check_text(label, column.observed(), n, many)
    elif isinstance(column.dtype, pd.CategoricalDtype) and (odd := value_label(column)):
        seen = column.observed()
        if 2 * sum(bool(_PLAIN_NUMBER.fullmatch(level)) for level in seen) > len(seen):
            _question(label, f"{label} is a categorical of numbers, {odd}", len(seen), n)
    elif isinstance(column.dtype, pd.CategoricalDtype):
        # So arrives a number from SPSS whose value labels, such as "refused", no row has.
        floats = column.dtype.categories.dtype.kind == "f"
        if floats and (count := len(column.observed())) > MAX_NUMBER_LIKE_LEVELS:
            message = (
                f"{label} is a categorical of {count:,} numbers. To get the numbers, use "
                ".astype(float), or read an SPSS or Stata file with convert_categoricals=False. "
            )
            _question(label, message, count, n, MAX_TEXT_LEVELS)


def value_label(column: Column) -> str:
    """If a categorical is numbers but for some value labels: one of them, and the remedy."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return ""
    # A few digits written as text, as in "1", "2", "3+", were made categories on purpose.
    mixed = column.dtype.categories.inferred_type.startswith("mixed")
    if not mixed and len(column.levels) <= MAX_NUMBER_LIKE_LEVELS:
        return ""
    words = [level for level in column.levels if not _PLAIN_NUMBER.fullmatch(level)]
    if not 0 < 2 * len(words) < len(column.levels):
        return ""
    return (
        f"but one value is {words[0]!r}. To get the numbers, read an SPSS or Stata file with "
        "convert_categoricals=False, or replace that value and use pandas.to_numeric. "
    )


def _question(
    label: str, message: str, count: int, n: int, most: int = MAX_NUMBER_LIKE_LEVELS
) -> None:
    """Refuse `count` levels that look like numbers or dates; of a few, only warn."""
    if count > min(most, max(n / 2, 2)):
        raise DataError(f"{message}To use it as a factor, write factor({label}).")
    warn(f"{message}It is used as a factor, as in R; factor({label}) does so without warning.")


def check_text(label: str, levels: Sequence[str], n: int, many: bool = False) -> None:
    """Question text that is about to become a factor with these `levels` on `n` rows."""
    count = len(levels)
    sample = levels[:: max(count // 500, 1)]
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
        return _question(label, message, count, n)
    if (count > min(MAX_TEXT_LEVELS, max(n / 2, 10)) and not many) or count == n > 3:
        raise DataError(
            f"{label} is text with {count:,} distinct values in {n:,} rows, such as {levels[0]!r}. "
            f"If it identifies rows, leave it out: '. - {label}'. "
            f"To use it as a factor, write factor({label})."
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
            raise DataError(
                f"{label} has the levels {twin!r} and {level!r}, which differ only in case, letter "
                f"width or a final stop. Join them, as with tolower({label}), or write "
                f"factor({label}) to keep them apart."
            )
        if words.casefold() in _NO_VALUE - {"-", "--", "na"} or words == "NA":
            warn(
                f"{label} has the level {level!r}. If that means missing, read the data with "
                f"na_values=; if not, write factor({label})."
            )
