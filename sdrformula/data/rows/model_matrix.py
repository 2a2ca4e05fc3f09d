"""R's ``model.matrix``: code the factors, lay out the columns of x, name them and fill them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import count, groupby, product, takewhile
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.functions.bases import poly
from sdrformula.data.formula.functions.values import number
from sdrformula.data.formula.memory import still_numeric
from sdrformula.data.formula.syntax import Name
from sdrformula.data.formula.terms import Formula, Labels
from sdrformula.data.rows.model_frame import ModelFrame, Predictors, split_plain, strips
from sdrformula.data.rows.request import ModelSpec
from sdrformula.data.tables.column import Column, all_finite
from sdrformula.data.tables.misread import check_labels
from sdrformula.engine.source import FactorTerm
from sdrformula.engine.threads import sum_in_threads
from sdrformula.engine.types import Codes, Matrix
from sdrformula.errors import DataError, TooLargeError

MAX_ORDERED_LEVELS = 20


class Coding(NamedTuple):
    """A factor has `levels`, of which the fit met those in `seen`; a matrix has `suffixes`."""

    levels: tuple[str, ...] = ()
    seen: tuple[str, ...] = ()
    ordered: bool = False
    suffixes: tuple[str, ...] = ("",)

    def names(self, every_level: bool) -> tuple[str, ...]:
        """What follows the variable's label in the name of each column."""
        if not self.levels:
            return self.suffixes
        if every_level:
            return self.levels
        if not self.ordered:
            return self.levels[1:]
        degrees = range(1, len(self.levels))
        return tuple({1: ".L", 2: ".Q", 3: ".C"}.get(k, f"^{k}") for k in degrees)

    def recode(self, label: str, column: Column) -> Column:
        """A factor's values as positions in `levels`."""
        column = column.as_factor()
        if (new := column.unknown(self.seen)) is not None:
            raise DataError(
                f"{label} has the level {new!r}, which was not in the fit. "
                f"Its levels were {', '.join(map(repr, self.seen[:10]))}."
            )
        return column.recode(self.levels, "factor")

    def columns(self, label: str, column: Column, every_level: bool) -> NDArray[Any]:
        """The columns, (n, k). Those of a row with a missing level mean nothing."""
        if not self.levels:
            if prod(column.values.shape[1:]) != len(self.suffixes):
                raise DataError(f"{label} must have {len(self.suffixes)} column(s), as in the fit.")
            return still_numeric(column, label).reshape(len(column.values), len(self.suffixes))
        column = self.recode(label, column)
        if self.ordered and not every_level:
            return _polynomial_contrasts(len(self.levels)).take(column.codes(), axis=1).T
        coded = np.arange(0.0 if every_level else 1.0, len(self.levels))
        return (coded[:, None] == column.values).T


NUMBER = Coding()


def learn_coding(label: str, column: Column, n: int) -> Coding:
    """The coding of a variable that takes these values on the `n` rows in use."""
    if column.values.ndim == 2:
        numbered = tuple(str(j + 1) for j in range(column.values.shape[1]))
        return Coding(suffixes=column.names or numbered)
    if column.kind == "number":
        return NUMBER
    if column.kind == "logical":
        return Coding(("FALSE", "TRUE"), ("FALSE", "TRUE"))
    check_labels(label, column, n)
    seen = column.observed()
    levels = seen if column.kind == "text" else column.levels
    if len(levels) < 2:
        raise DataError(f"{label} has the single level {levels[0]!r}. Leave it out: '- {label}'.")
    if column.kind == "ordered" and len(levels) > MAX_ORDERED_LEVELS:
        raise DataError(
            f"{label} has {len(levels)} ordered levels; polynomial contrasts are accurate up to "
            f"{MAX_ORDERED_LEVELS}. Write factor({label}, ordered = FALSE); or, if the levels are "
            f"numbers, as.numeric(as.character({label})); or, for their ranks, as.numeric({label})."
        )
    return Coding(levels, seen, column.kind == "ordered")


@cache
def _polynomial_contrasts(levels: int) -> Matrix:
    """R's ``contr.poly``, with a row for each contrast."""
    return poly({}, number(np.arange(levels)), number(levels - 1)).values.T


MAX_CODED_COLUMNS = 20_000


class Term(NamedTuple):
    """One term of the model: R's label, its positions in x, and the labels of its variables."""

    label: str
    columns: tuple[int, ...]
    variables: frozenset[str]


class CodedVariable(NamedTuple):
    """A variable within a term. Without `every_level`, a factor is coded by contrasts."""

    label: str
    coding: Coding
    every_level: bool

    def names(self) -> tuple[str, ...]:
        return self.coding.names(self.every_level)

    def columns(self, column: Column) -> NDArray[Any]:
        return self.coding.columns(self.label, column, self.every_level)


@dataclass(frozen=True, eq=False)
class Design:
    """The layout of x: the `parts` of each term. `numeric` has the fit's plain columns."""

    formula: Formula
    parts: tuple[tuple[CodedVariable, ...], ...]
    numeric: frozenset[str]
    backticks: bool

    @cached_property
    def _names(self) -> list[list[str]]:
        def names(part: CodedVariable) -> list[str]:
            node = self.formula.variables[part.label]
            prefix = node.name if isinstance(node, Name) and not self.backticks else part.label
            return [prefix + name for name in part.names()]

        # The first variable of an interaction runs fastest.
        return [
            [":".join(reversed(cell)) for cell in product(*map(names, reversed(parts)))]
            for parts in self.parts
        ]

    @cached_property
    def r_columns(self) -> tuple[str, ...]:
        """R's names, which may repeat: a column `gv` beside a factor `g` with the level `v`."""
        return tuple(name for names in self._names for name in names)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """R's names, with [1], [2], … after those that repeat and are not a column's own."""
        counts, taken = Counter(self.r_columns), set(self.r_columns)
        columns = list(self.r_columns)
        for term in self.terms if len(taken) < len(columns) else ():
            for j in term.columns:
                if counts[name := columns[j]] > 1 and name != term.label:
                    columns[j] = next(s for k in count(1) if (s := f"{name}[{k}]") not in taken)
                    taken.add(columns[j])
        return tuple(columns)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        terms, start = [], 0
        for labels, names in zip(self.formula.terms, self._names, strict=True):
            columns = tuple(range(start, start := start + len(names)))
            terms.append(Term(":".join(labels), columns, frozenset(labels)))
        return tuple(terms)

    @cached_property
    def codings(self) -> dict[str, Coding]:
        """That of each variable, by its label."""
        return {part.label: part.coding for parts in self.parts for part in parts}

    @cached_property
    def factors(self) -> tuple[FactorTerm, ...]:
        """The terms that involve a factor."""

        def margins(own: frozenset[str]) -> tuple[int, ...]:
            lower = takewhile(lambda term: len(term.variables) < len(own), self.terms)
            return tuple(j for term in lower if term.variables < own for j in term.columns)

        return tuple(
            FactorTerm(term.columns, margins(term.variables))
            for term, parts in zip(self.terms, self.parts, strict=True)
            if any(part.coding.levels for part in parts)
        )

    @cached_property
    def _main_effects(self) -> int:
        """How many columns come before those of the interactions."""
        return sum(len(term.columns) for term in self.terms if len(term.variables) == 1)

    def keep(self, positions: Sequence[int]) -> "Design":
        formula = self.formula.keep(self.formula.terms[i] for i in positions)
        return replace(self, formula=formula, parts=tuple(self.parts[i] for i in positions))

    def predictors(self, evaluator: Evaluator) -> Predictors:
        return Predictors(self.formula, self.numeric, evaluator)

    def matrix(self, predictors: Predictors, rows: Codes | None) -> Matrix:
        """x on `rows`, None for all. It is a view where the table has its own copy."""
        runs, table = _runs(self, predictors.numeric), predictors.table
        if rows is None and len(runs) == 1:
            _, parts, names = runs[0]
            if names and (whole := table.view(names)) is not None:
                return whole
            if parts:
                return np.asarray(term_columns(parts, predictors.column), np.float64)
        x = np.empty((predictors.n if rows is None else len(rows), len(self.columns)), order="F")
        for span, parts, names in runs:
            if names:
                _copy(predictors.blocks(names), rows, x[:, span])
            else:
                x[:, span] = term_columns(parts, predictors.column, rows)
        return x

    def check_products(self, x: Matrix, rows: slice | NDArray[np.bool]) -> None:
        """Refuse an interaction of finite variables that overflows in these `rows`."""
        start = self._main_effects
        if start < len(self.columns) and not all_finite(products := x[rows, start:]):
            column = self.columns[start + np.isfinite(products).all(axis=0).argmin()]
            raise DataError(f"{column} has infinite values. Rescale or transform its variables.")

    def encode(self, frame: ModelFrame) -> Matrix:
        """x on the rows that `frame` uses."""
        x = self.matrix(frame.predictors, frame.rows)
        self.check_products(x, slice(None))
        return x


def _copy(blocks: Sequence[NDArray[Any]], rows: Codes | None, out: Matrix) -> None:
    """Fill `out` with `rows` of the `blocks`, side by side, with no large temporary."""

    def fill(strip: slice) -> None:
        chosen = strip if rows is None else rows[strip]
        np.concatenate([block[chosen] for block in blocks], axis=1, out=out[strip])

    sum_in_threads(fill, strips(*out.shape))


def term_columns(
    parts: Sequence[CodedVariable], values: Callable[[str], Column], rows: Codes | None = None
) -> NDArray[Any]:
    """The columns of one term, from the `values` of its variables by label."""
    block, *others = (part.columns(values(part.label).take(rows)).T for part in parts)
    for other in others:
        with np.errstate(all="ignore"):
            block = (other[:, None] * block).reshape(len(other) * len(block), block.shape[1])
    return block.T


@lru_cache(maxsize=128)
def _runs(
    design: Design, numeric: frozenset[str]
) -> list[tuple[slice, tuple[CodedVariable, ...], tuple[str, ...]]]:
    """Spans of x, each with the parts of one term or else the names of some plain columns."""
    plain = split_plain(design.formula, numeric)[0]
    runs: list[tuple[slice, tuple[CodedVariable, ...], tuple[str, ...]]] = []
    start = 0
    pairs = zip(design.terms, design.parts, strict=True)
    for is_plain, group in groupby(pairs, lambda pair: pair[0].label in plain):
        if is_plain:
            names = tuple(plain[term.label] for term, _ in group)
            runs.append((slice(start, start := start + len(names)), (), names))
        else:
            for term, parts in group:
                runs.append((slice(start, start := start + len(term.columns)), parts, ()))
    return runs


def learn_design(
    request: ModelSpec, numeric: frozenset[str], values: Mapping[str, Column], n: int
) -> Design:
    """The design for `n` rows on which the variables that are not plain take these `values`."""
    others = split_plain(request.formula, numeric)[1]
    codings = tuple(learn_coding(label, values[label], n) for label in others)
    return lay_out(request.formula, numeric, codings, request.text is not None)


@lru_cache(maxsize=128)
def lay_out(
    formula: Formula,
    numeric: frozenset[str],
    codings: tuple[Coding, ...],
    backticks: bool,
    given: tuple[Labels, ...] = (),
) -> Design:
    """The design with these `codings`, in a model that has the terms `given` as well."""
    plain, others = split_plain(formula, numeric)
    coding = dict.fromkeys(plain, NUMBER) | dict(zip(others, codings, strict=True))
    earlier = {label: [set(term) for term in given if label in term] for label in coding}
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
            parts.append(CodedVariable(label, coding[label], every_level))
        for label in term:
            earlier[label].append(set(term))
        layout.append(tuple(parts))
        width = prod(len(part.names()) for part in parts)
        if width > MAX_CODED_COLUMNS and (len(parts) > 1 or parts[0].coding.levels):
            raise TooLargeError(
                f"{':'.join(term)} would make {width:,} columns; the limit for one term is "
                f"{MAX_CODED_COLUMNS:,}. Merge levels, or leave it out."
            )
    return Design(formula, tuple(layout), frozenset(plain.values()), backticks)
