"""The dimension that is used when the user names none."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from sdrformula.core.fit import Fit
from sdrformula.errors import TooLargeError, UnsupportedError
from sdrformula.inference.crossval import cv_table
from sdrformula.inference.dimension import dimension_table, first_not_rejected


class Suggestion(NamedTuple):
    """A dimension, and what chose it: "method", "test" or "cv"."""

    d: int
    by: str


def suggest_dimension(fit: Fit, tests: Callable[[], pd.DataFrame] | None = None) -> Suggestion:
    """The method's own choice; else that of its sequential `tests`; else cross-validation's."""
    if fit.estimate.dimension is not None:
        return Suggestion(min(fit.estimate.dimension, fit.numdir), "method")
    try:
        table = tests() if tests else dimension_table(fit)
    except (UnsupportedError, TooLargeError):
        return Suggestion(int(cv_table(fit)["criterion"].argmin()), "cv")
    return Suggestion(min(first_not_rejected(table["pvalue"].tolist()), fit.numdir), "test")
