"""Backward elimination of terms by coordinate tests."""

from collections.abc import Callable, Collection, Sequence
from math import isnan, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from sdrformula.data import Term
from sdrformula.engine.fit import Fit
from sdrformula.engine.types import Matrix
from sdrformula.errors import SDRError, UnsupportedError, check_choice, check_count
from sdrformula.inference.coordinate import column_contrast, coordinate_tests
from sdrformula.inference.dimension import Test, tabulate
from sdrformula.inference.sufficiency import Sufficiency, tests_of

Ranking = list[tuple[str, Test]]


class Elimination(NamedTuple):
    """The tests at each step, least significant first, and how many steps removed a term."""

    rankings: list[Ranking]
    removed: int

    def path(self) -> pd.DataFrame:
        """A row for each term removed, with the test that removed it."""
        return table([ranking[0] for ranking in self.rankings[: self.removed]])


def rank_terms(
    tests: Sufficiency, terms: Sequence[Term], fixed: Collection[str], d: int | None, by: str
) -> Ranking:
    """Test each term that may leave, least significant first.

    A term may not leave before an interaction that contains it, nor leave fewer than d columns.
    """
    return _rank(tests, terms, fixed, d, by, None)[0]


def _rank(
    tests: Sufficiency,
    terms: Sequence[Term],
    fixed: Collection[str],
    d: int | None,
    by: str,
    start: Matrix | None,
) -> tuple[Ranking, Matrix | None]:
    """The ranking, and a basis that suffices once its first term has gone."""
    fit = tests.fit
    interactions = [term.variables for term in terms if len(term.variables) > 1]
    contrasts = {
        term.label: column_contrast(fit, term.columns)
        for term in terms
        if term.label not in fixed and not any(term.variables < other for other in interactions)
    }
    most = fit.estimate.scale.p - (d or 0)
    live = {label: c for label, c in contrasts.items() if 0 < c.shape[1] <= most}
    found = dict(zip(live, coordinate_tests(tests, list(live.values()), d, start), strict=True))
    for test, _ in list(found.values())[:1]:
        check_choice("by", by, [name for name in test.values() if name.startswith("pvalue")])
    # A term whose columns were all dropped adds nothing, so it is the first to go.
    nothing = Test(nan if all(isnan(t.statistic) for t, _ in found.values()) else 0.0, nan, 1.0)
    idle = [(label, nothing) for label, c in contrasts.items() if not c.shape[1]]

    def weakest_first(label: str) -> tuple[float, float]:
        test, restricted = found[label]  # p-values tie when they underflow to 0, or are capped at 1
        size = restricted.deviance if by == "pvalue" else test.statistic / live[label].shape[1]
        return -np.nan_to_num(getattr(test, by)), size

    order = sorted(found, key=weakest_first)
    basis = start if idle or not order else found[order[0]].restricted.basis
    return idle + [(label, found[label].test) for label in order], basis


def eliminate(
    tests: Sufficiency,
    terms: Sequence[Term],
    refit: Callable[[list[str]], tuple[Fit, Sequence[Term]]],
    fixed: Collection[str],
    d: int | None,
    by: str,
    stop: float,
    minsize: int,
) -> Elimination:
    """Remove the least significant term until every p-value is below `stop`.

    The dimension is settled on the first fit, and each fit starts from the basis of the last.
    """
    check_count("minsize", minsize, 1)
    if not isinstance(stop, int | float) or not 0 <= stop <= 1:
        raise SDRError(f"stop must be a p-value from 0 to 1, not {stop!r}.")
    rankings: list[Ranking] = []
    fit, count, basis = tests.fit, len(terms), None
    while len(terms) > minsize:
        # Leave more columns than directions, or there would be nothing to reduce.
        room = fit.estimate.scale.p - (d or 0) - 1
        too_wide = [t.label for t in terms if column_contrast(fit, t.columns).shape[1] > room]
        ranking, basis = _rank(tests, terms, {*fixed, *too_wide}, d, by, basis)
        if not ranking:
            break
        rankings.append(ranking)
        label, test = ranking[0]
        if isnan(pvalue := test.values().get(by, 1.0)):
            raise UnsupportedError(f"There is no {by} to rank on. Name a classical column in by=.")
        if pvalue < stop:
            break
        names = list(fit.source.schema.columns)
        fit, terms = refit([term.label for term in terms if term.label != label])
        tests, kept = tests_of(fit), fit.source.schema.columns
        # Losing a term can change how a factor is coded, and the search must then begin afresh.
        if basis is not None:
            basis = basis[[names.index(name) for name in kept]] if {*kept} <= {*names} else None
    return Elimination(rankings, count - len(terms))


def table(ranking: Ranking) -> pd.DataFrame:
    """A row for each term."""
    index = pd.Index([label for label, _ in ranking], name="term", dtype=str)
    return tabulate([test.values() for _, test in ranking], index)
