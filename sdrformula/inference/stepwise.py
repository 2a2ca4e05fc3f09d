"""Backward elimination of terms by coordinate tests."""

from collections.abc import Callable, Collection, Sequence
from math import isnan, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from sdrformula.data import Term
from sdrformula.engine.fit import Fit
from sdrformula.engine.progress import progress
from sdrformula.engine.types import Matrix
from sdrformula.errors import SDRError, UnsupportedError, check_choice, check_count
from sdrformula.inference.coordinate import DETERMINED, column_contrast, coordinate_tests
from sdrformula.inference.dimension import Test, tabulate
from sdrformula.inference.sufficiency import Sufficiency, tests_of

Labels = tuple[str, ...]  # of terms that leave together
Ranking = list[tuple[Labels, Test]]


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
    """Test whatever may leave, least significant first, and leaving at least d columns."""
    most = tests.fit.estimate.scale.p - (d or 0)
    return _rank(tests, _candidates(tests, terms, fixed, by, most), d, by, None)[0]


def _candidates(
    tests: Sufficiency, terms: Sequence[Term], fixed: Collection[str], by: str, most: int
) -> dict[Labels, Matrix]:
    """What may leave, if it has at most so many columns, with the contrast that tests it.

    A term may not leave before an interaction that contains it. `pvalue` cannot test a square or an
    interaction, so for that a variable may also leave with all its terms.
    """
    fit, columns = tests.fit, {term.label: term.columns for term in terms}
    interactions = [term.variables for term in terms if len(term.variables) > 1]
    found: list[Labels] = [
        (term.label,) for term in terms if not any(term.variables < other for other in interactions)
    ]
    if by == "pvalue" and fit.source.schema.responses and not tests.obstacle_to_predictors():
        found += tests.dependence.wholes()
    contrasts = {
        labels: column_contrast(fit, (j for label in labels for j in columns[label]))
        for labels in found
        if not any(label in fixed for label in labels)
    }
    return {labels: c for labels, c in contrasts.items() if c.shape[1] <= max(most, 0)}


def _rank(
    tests: Sufficiency,
    contrasts: dict[Labels, Matrix],
    d: int | None,
    by: str,
    start: Matrix | None,
) -> tuple[Ranking, Matrix | None]:
    """The ranking, and a basis that suffices once its first row has gone."""
    live = {labels: c for labels, c in contrasts.items() if c.shape[1]}
    found = dict(zip(live, coordinate_tests(tests, list(live.values()), d, start), strict=True))
    for test, _ in list(found.values())[:1]:
        check_choice("by", by, [name for name in test.values() if name.startswith("pvalue")])
    # A term whose columns were all dropped adds nothing, so it is the first to go.
    nothing = Test(nan if all(isnan(t.statistic) for t, _ in found.values()) else 0.0, nan, 1.0)
    idle = [(labels, nothing) for labels in contrasts if labels not in live]

    def weakest_first(labels: Labels) -> tuple[float, float]:
        test, restricted = found[labels]  # p-values tie if they underflow to 0, or are capped at 1
        size = restricted.deviance if by == "pvalue" else test.statistic / live[labels].shape[1]
        return -np.nan_to_num(getattr(test, by), nan=-1), size

    order = sorted(found, key=weakest_first)
    basis = start if idle or not order else found[order[0]].restricted.basis
    return idle + [(labels, found[labels].test) for labels in order], basis


@progress("Backward elimination")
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
    fit, removed, basis = tests.fit, 0, None
    while len(terms) > minsize:
        # Leave more columns than directions, or there would be nothing to reduce.
        offered = _candidates(tests, terms, fixed, by, fit.estimate.scale.p - (d or 0) - 1)
        offered = {k: c for k, c in offered.items() if len(terms) - len(k) >= minsize}
        ranking, basis = _rank(tests, offered, d, by, basis)
        if not ranking:
            break
        rankings.append(ranking)
        leaving, test = ranking[0]
        if isnan(pvalue := test.values().get(by, 1.0)) and test.caveat != DETERMINED:
            raise UnsupportedError(f"There is no {by} to rank on. Name a classical column in by=.")
        if not pvalue >= stop:
            break
        names, removed = list(fit.source.schema.columns), removed + 1
        fit, terms = refit([term.label for term in terms if term.label not in leaving])
        tests, kept = tests_of(fit), fit.source.schema.columns
        # Losing a term can change how a factor is coded, and the search must then begin afresh.
        if basis is not None:
            basis = basis[[names.index(name) for name in kept]] if {*kept} <= {*names} else None
    return Elimination(rankings, removed)


def table(ranking: Ranking) -> pd.DataFrame:
    """A row for each term or whole variable, with a column for the reason if some has no test."""
    index = pd.Index([" + ".join(labels) for labels, _ in ranking], name="term", dtype=str)
    frame = tabulate([test.values() for _, test in ranking], index)
    reasons = [DETERMINED * (test.caveat == DETERMINED) for _, test in ranking]
    return frame.assign(caveat=reasons) if any(reasons) else frame
