"""Whether d directions suffice for y, and whether a predictor is needed, whatever the law of x.

The null model is that y depends on x only through u = B′x. It is fitted, and its residuals are set
against functions of x. Both sides are centred on a spline in u, so that the bias is a product of
two smoothing errors, and no condition on the predictors is needed.

    parts         the rows in an order of their own, dealt into parts
    sample        one part, with y as features
    features      the functions of y that the null model must explain
    working       a likelihood as least squares
    censored      a censored response as person-period rows, with a model of their hazard
    polyharmonic  the spline in u
    model         the null model at one B; steps on B, and each row's influence on it
    plane         the same with a straight link: lm, glm or coxph
    search        the best B of each dimension
    scores        products of residuals, and their law under random signs
    blocks        the functions of x that a dimension is tried against
    ratio         the likelihood ratio to one more direction, which adds power with few rows
    heldout       the like by cross-validation, for classes that are nearly separate
    trend         F and sandwich tests of a few columns
    predictors    the test of some predictors, given the others
    tests         `Sufficiency`, which answers for one fit and keeps what it has found
    auto          the tests that are read from `auto`'s own model
"""

from sdrformula.engine.fit import Fit
from sdrformula.estimators.forward.auto import AutoEstimate
from sdrformula.inference.sufficiency.auto import ModelTests
from sdrformula.inference.sufficiency.tests import (
    LEVEL,
    MOST_GROUPS,
    TOLERABLE_ANGLE,
    Restricted,
    Sufficiency,
)

__all__ = [
    "LEVEL",
    "MOST_GROUPS",
    "TOLERABLE_ANGLE",
    "Restricted",
    "Sufficiency",
    "tests_of",
]


def tests_of(fit: Fit) -> Sufficiency:
    """The tests that answer for this fit."""
    return (ModelTests if isinstance(fit.estimate, AutoEstimate) else Sufficiency)(fit)
