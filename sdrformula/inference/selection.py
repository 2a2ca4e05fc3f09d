"""Choose the dimension: by the rule that the user names, or by default."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sdrformula.engine.fit import Fit, Spectrum
from sdrformula.engine.types import Seed
from sdrformula.errors import (
    SDRError,
    UnsupportedError,
    check_choice,
    check_level,
    generator,
)
from sdrformula.inference.crossval import cv_table
from sdrformula.inference.dimension import (
    dimension_table,
    first_not_rejected,
    leading_pvalues,
    shortfall,
    testable_dimensions,
)
from sdrformula.inference.ladle import augmentation_table, ladle_table
from sdrformula.inference.likelihood import bic_table, criterion_table, has_likelihood
from sdrformula.inference.permutation import permutation_table
from sdrformula.inference.sufficiency import LEVEL, Sufficiency, tests_of

# The option that each rule takes.
RULES = {
    "test": "level",
    "ladle": "nboot",
    "augmentation": "nboot",
    "aic": None,
    "bic": None,
    "cv": "folds",
}


class Choice(NamedTuple):
    """A dimension, the rule that chose it, and its evidence with a row for each candidate."""

    d: int
    by: str
    table: pd.DataFrame
    level: float | None = None
    note: str = ""


def select(
    tests: Sufficiency,
    by: str,
    level: float | None,
    nboot: int | None,
    folds: int | None,
    rng: Seed,
) -> Choice:
    """Apply the rule `by`. An option is None unless the user gave it."""
    fit, by = tests.fit, by.lower() if isinstance(by, str) else by
    check_choice("by", by, RULES)
    for option, value in {"level": level, "nboot": nboot, "folds": folds}.items():
        if value is not None and option != RULES[by]:
            users = " and ".join(f'"{rule}"' for rule, own in RULES.items() if own == option)
            raise SDRError(f'by="{by}" does not use {option}=, which is for {users}.')
    random = generator(rng)
    if by == "test":
        if (own := fit.estimate.dimension) is not None and level is None:
            return _by_method(tests, own)
        if level is not None:
            check_level("level", level)
        if leading_pvalues(tests) is not None or _can_permute(fit):
            return _by_tests(tests, level or LEVEL, random)
        if level is not None:
            raise UnsupportedError(f"level= does not apply: {tests.obstacle(0)} to be tested.")
        by = "cv"
    if by == "cv":
        table = cv_table(fit, 5 if folds is None else folds, None if rng is None else random)
    elif by == "aic" or (by == "bic" and has_likelihood(fit)):
        table = criterion_table(fit, by)
    elif by == "bic":
        table = bic_table(fit, testable_dimensions(fit))
    else:
        nboot = 200 if nboot is None else nboot
        table = (ladle_table if by == "ladle" else augmentation_table)(fit, nboot, random)
    d = int(np.where(table.get("eligible", True), table["criterion"], np.inf).argmin())
    choice = Choice(d, by, table, note=_limit(fit, d, len(table) - 1, by))
    return choice if by == "cv" else _confirmed(choice, tests)


def _confirmed(choice: Choice, tests: Sufficiency) -> Choice:
    """Count a direction only if y needs it.

    These rules count the ways in which x varies with y. Those outnumber y's own directions when the
    predictors are not linearly related, or the rows come in clusters.
    """
    d, fit = tests.needed(choice.d), tests.fit
    if d == choice.d:
        if choice.note or not tests.pvalue(d) <= LEVEL:
            return choice
        return choice._replace(
            note=f"The condition-free test finds {d} too few for y (pvalue {tests.pvalue(d):.2g})."
        )
    if reason := tests.obstacle(d):
        if fit.source.head().cluster is not None and choice.by != "ladle":
            raise UnsupportedError(
                f'With cluster=, by="{choice.by}" must be checked by a test, and {reason}. Use '
                'by="cv".'
            )
        note = f"This could not be checked against the condition-free test: {reason}."
        return choice._replace(note=f"{note} {choice.note}".rstrip())
    found = f"the condition-free test finds {d} enough for y (pvalue {tests.pvalue(d):.2f})"
    if "llf" in choice.table:  # the likelihood's own criteria are a statement about its model
        return choice._replace(note=f"This is the normal model's dimension, but {found}.")
    return choice._replace(d=d, note=f"The criterion is least at {choice.d}, but {found}.")


def _can_permute(fit: Fit) -> bool:
    return isinstance(fit.estimate, Spectrum) and fit.source.head().event is None


def _by_tests(tests: Sufficiency, level: float, rng: np.random.Generator) -> Choice:
    """The first dimension not rejected: by our tests, or on wide data by permutation."""
    fit = tests.fit
    if leading_pvalues(tests) is None:
        # Enough permutations that a p-value can fall well below the level.
        by, table = "permutation", permutation_table(tests, max(199, round(10 / level) - 1), rng)
    else:
        by, table = "test", dimension_table(tests)
    d = min(first_not_rejected(table["pvalue"].tolist(), level), testable_dimensions(fit))
    note = shortfall(tests, d, level) if by == "test" else _limit(fit, d, len(table), by)
    return Choice(d, by, table, level, note)


def _by_method(tests: Sufficiency, d: int) -> Choice:
    table = pd.DataFrame({"chosen": np.arange(max(d, tests.fit.numdir) + 1) == d}).rename_axis("d")
    note = f'method="{tests.fit.method.name}" chose this itself. For the tests, give level=0.05.'
    return Choice(d, "method", table, note=note)


def _limit(fit: Fit, d: int, most: int, by: str) -> str:
    """A note for when the rule took its last candidate, and the data could show more."""
    if d < most or d >= fit.estimate.rank:
        return ""
    remedy = 'Try by="test".' if by == "ladle" else "Refit with a larger numdir."
    return f"This is the largest dimension tried, so the true one may be larger. {remedy}"


class Suggestion(NamedTuple):
    """A dimension, and what chose it: "method", "test" or "cv"."""

    d: int
    by: str


def suggest_dimension(fit: Fit, tests: Sufficiency | None = None) -> Suggestion:
    """The method's own choice; else that of the sequential `tests`; else cross-validation's."""
    return _without_refits(fit, tests) or Suggestion(int(cv_table(fit)["criterion"].argmin()), "cv")


def evident_dimension(fit: Fit, tests: Sufficiency) -> int:
    """How many directions deserve a look: as suggested, or 2 if that takes refits; at least 1."""
    suggestion = _without_refits(fit, tests)
    return max(suggestion.d if suggestion else min(2, fit.numdir, fit.estimate.rank), 1)


def _without_refits(fit: Fit, tests: Sufficiency | None) -> Suggestion | None:
    if fit.estimate.dimension is not None:
        return Suggestion(min(fit.estimate.dimension, fit.numdir), "method")
    if (found := leading_pvalues(tests or tests_of(fit))) is None:
        return None
    return Suggestion(min(first_not_rejected(found), fit.numdir), "test")
