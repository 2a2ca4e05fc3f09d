"""R's ``model.matrix``: code each variable, name the columns and fill them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby, product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdrformula.core.types import Codes, Matrix
from sdrformula.data.columns import Column, as_column, odd_text
from sdrformula.data.formula.stateful import polynomial_contrasts
from sdrformula.data.formula.syntax import Name
from sdrformula.data.formula.terms import Formula
from sdrformula.data.table import Table
from sdrformula.errors import DataError, TooLargeError

MAX_CODED_COLUMNS = 20_000
MAX_ORDERED_LEVELS = 20


class Term(NamedTuple):
    """One term of the model: R's label, its positions in x, and the labels of its variables."""

    label: str
    columns: tuple[int, ...]
    variables: frozenset[str]


class Coding(NamedTuple):
    """How a variable becomes columns.

    A factor has `levels`, of which the fit met those in `seen`; a matrix has `suffixes`.
    """

    levels: tuple[str, ...] = ()
    seen: tuple[str, ...] = ()
    ordered: bool = False
    suffixes: tuple[str, ...] = ("",)

    def names(self, every_level: bool) -> tuple[str, ...]:
        if not self.levels:
            return self.suffixes
        if every_level or not self.ordered:
            return self.levels[not every_level :]
        return (".L", ".Q", ".C", *(f"^{k}" for k in range(4, len(self.levels))))[
            : len(self.levels) - 1
        ]

    def columns(self, label: str, column: Column, every_level: bool) -> NDArray[Any]:
        if not self.levels:
            if column.labelled and column.observed():
                raise DataError(
                    f"{label} was numeric in the fit, but now has {odd_text(column)!r}."
                )
            if prod(column.values.shape[1:]) != len(self.suffixes):
                raise DataError(f"{label} must have {len(self.suffixes)} column(s), as in the fit.")
            return column.values.reshape(len(column.values), len(self.suffixes))
        column = column.as_factor()
        if new := set(column.observed()) - set(self.seen):
            raise DataError(
                f"{label} has the level {min(new)!r}, which was not in the fit. "
                f"Its levels were {', '.join(map(repr, self.seen[:10]))}."
            )
        codes = column.recode(self.levels, "factor").values
        if self.ordered and not every_level:
            return polynomial_contrasts(len(self.levels))[np.nan_to_num(codes).astype(np.intp)]
        return np.asarray((np.arange(not every_level, len(self.levels))[:, None] == codes).T)


NUMBER = Coding()


def learn_coding(label: str, column: Column) -> Coding:
    """The coding of a variable, from its values on the rows in use."""
    if column.values.ndim == 2:
        numbered = tuple(str(j + 1) for j in range(column.values.shape[1]))
        return Coding(suffixes=column.names or numbered)
    if column.kind == "number":
        return NUMBER
    if column.kind == "logical":
        return Coding(("FALSE", "TRUE"), ("FALSE", "TRUE"))
    seen = column.observed()
    levels = seen if column.kind == "text" else column.levels
    if len(levels) < 2:
        raise DataError(f"{label} has the single level {levels[0]!r}. Leave it out: '- {label}'.")
    if column.kind == "ordered" and len(levels) > MAX_ORDERED_LEVELS:
        raise DataError(
            f"{label} has {len(levels)} ordered levels; polynomial contrasts are accurate up to "
            f"{MAX_ORDERED_LEVELS}. Write as.numeric({label}) or factor({label}, ordered = FALSE)."
        )
    return Coding(levels, seen, column.kind == "ordered")


class Part(NamedTuple):
    """A variable within a term. Without `every_level`, a factor is coded by contrasts."""

    label: str
    coding: Coding
    every_level: bool


@dataclass(frozen=True, eq=False)
class Design:
    """The columns of x. `plain` has the terms that are just a numeric column of the table."""

    formula: Formula
    parts: tuple[tuple[Part, ...], ...]
    plain: dict[str, str]
    backticks: bool

    @cached_property
    def _names(self) -> list[list[str]]:
        def prefix(label: str) -> str:
            node = self.formula.variables[label]
            return node.name if isinstance(node, Name) and not self.backticks else label

        # The first variable of an interaction runs fastest.
        return [
            [
                ":".join(reversed(cell))
                for cell in product(
                    *(
                        [prefix(label) + name for name in coding.names(every_level)]
                        for label, coding, every_level in reversed(parts)
                    )
                )
            ]
            for parts in self.parts
        ]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for names in self._names for name in names)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        terms, start = [], 0
        for labels, names in zip(self.formula.terms, self._names, strict=True):
            columns = tuple(range(start, start := start + len(names)))
            terms.append(Term(":".join(labels), columns, frozenset(labels)))
        return tuple(terms)

    @cached_property
    def _runs(self) -> list[tuple[slice, tuple[Part, ...], tuple[str, ...]]]:
        """Spans of x, each with the parts of one term or the names of some plain columns."""
        runs: list[tuple[slice, tuple[Part, ...], tuple[str, ...]]] = []
        start = 0
        pairs = zip(self.terms, self.parts, strict=True)
        for is_plain, group in groupby(pairs, lambda pair: pair[0].label in self.plain):
            if is_plain:
                names = tuple(self.plain[term.label] for term, _ in group)
                runs.append((slice(start, start := start + len(names)), (), names))
            else:
                for term, parts in group:
                    runs.append((slice(start, start := start + len(term.columns)), parts, ()))
        return runs

    def keep(self, positions: Sequence[int]) -> "Design":
        formula = self.formula.keep(self.formula.terms[i] for i in positions)
        plain = {label: name for label, name in self.plain.items() if label in formula.variables}
        return Design(formula, tuple(self.parts[i] for i in positions), plain, self.backticks)

    def matrix(
        self, table: Table, values: Mapping[str, Column], rows: Codes | None, n: int
    ) -> Matrix:
        """x on `rows` (None for all), `n` in number. It is a view of the data where it can be."""
        if rows is None and len(self._runs) == 1:
            _, parts, names = self._runs[0]
            whole = table.view(names) if names else None
            if len(parts) == 1 and not parts[0].coding.levels:
                whole = parts[0].coding.columns(parts[0].label, values[parts[0].label], True)
            if whole is not None:
                return np.asarray(whole, np.float64)
        x = np.empty((n, len(self.columns)), order="F")
        for span, parts, names in self._runs:
            if names:
                table.copy_into(x[:, span], names, rows)
                continue
            block = None
            for label, coding, every_level in parts:
                column = values.get(label) or as_column(table.raw(self.plain[label]), label)
                coded = coding.columns(label, column.take(rows), every_level)
                if block is not None:
                    width = coded.shape[1] * block.shape[1]
                    coded = (coded[:, :, None] * block[:, None, :]).reshape(n, width)
                block = coded
            x[:, span] = block
        return x


@lru_cache(maxsize=128)
def split_plain(formula: Formula, numeric: frozenset[str]) -> tuple[dict[str, str], dict[str, Any]]:
    """The variables that are numeric columns, with their names; and the rest, with their trees."""
    items = formula.variables.items()
    plain = {label: v.name for label, v in items if isinstance(v, Name) and v.name in numeric}
    return plain, {label: node for label, node in items if label not in plain}


@lru_cache(maxsize=128)
def make_design(
    formula: Formula, numeric: frozenset[str], codings: tuple[Coding, ...], backticks: bool
) -> Design:
    """Lay out x, given the coding of each variable that is not a `numeric` column."""
    plain, others = split_plain(formula, numeric)
    coding = dict.fromkeys(plain, NUMBER) | dict(zip(others, codings, strict=True))
    earlier: dict[str, list[set[str]]] = {label: [] for label in coding}
    needs_baseline = not formula.intercept
    layout = []
    for term in formula.terms:
        parts = []
        for label in term:
            # R's rule: contrasts suffice if the term without this factor is within an earlier one.
            every_level = False
            if coding[label].levels:
                rest = set(term) - {label}
                covered = not rest or any(rest <= other for other in earlier[min(rest)])
                every_level, needs_baseline = needs_baseline or not covered, False
            parts.append(Part(label, coding[label], every_level))
        for label in term:
            earlier[label].append(set(term))
        layout.append(tuple(parts))
        width = prod(len(part.coding.names(part.every_level)) for part in parts)
        if width > MAX_CODED_COLUMNS and (len(parts) > 1 or parts[0].coding.levels):
            raise TooLargeError(
                f"{':'.join(term)} would make {width:,} columns; the limit for one term is "
                f"{MAX_CODED_COLUMNS:,}. Merge levels, or leave it out."
            )
    return Design(formula, tuple(layout), plain, backticks)
