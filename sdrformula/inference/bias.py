"""Where a method would point if its conditions held: what its bias is measured against."""

import warnings

import numpy as np

from sdrformula.engine.fit import Fit, fit_method
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError, SDRWarning, TooLargeError
from sdrformula.estimators.forward.auto import Auto
from sdrformula.inference.selection import evident_dimension
from sdrformula.inference.sufficiency import Sufficiency
from sdrformula.inference.sufficiency.search import clearly_worse, polished


def needed_span(tests: Sufficiency, d: int) -> tuple[Matrix | None, str]:
    """At least d directions that y needs, on the kept columns; or why they cannot be found.

    There is neither if the method has no conditions to fail, or if y needs every column.

    They are `auto`'s, unless the tests' own are clearly better. Those come second since their link
    bends too freely: across the gap that a strong indicator leaves in the scores, it can make up
    for any size of that coefficient.
    """
    fit, kept = tests.fit, tests.fit.estimate.scale.kept
    if not fit.method.conditions or (k := max(d, evident_dimension(fit, tests))) >= len(kept):
        return None, ""
    if reason := tests.obstacle(k):
        return None, reason
    if k >= tests.parts.scale.p:  # a ridge keeps aliased columns
        return None, ""
    if (basis := _by_auto(fit, d, k)) is None or _is_beaten(tests, basis):
        basis = tests.parts.scale.whiten @ tests.basis(k)
    return basis[kept], ""


def _by_auto(fit: Fit, least: int, most: int) -> Matrix | None:
    """As many as it finds, as a spare one would hide bias. None if it does not take the data."""
    if len(fit.source.schema.responses) > 1:
        return None
    source = fit.source.with_outcomes(fit.source.outcomes().replace(labels=None))
    try:
        with warnings.catch_warnings(action="ignore", category=SDRWarning):  # not the user's fit
            found = fit_method(Auto(), source, most).estimate
            return found.basis(min(max(found.dimension or 0, least), most))
    except (DataError, TooLargeError):
        return None


@own_threads()
def _is_beaten(tests: Sufficiency, basis: Matrix) -> bool:
    """Whether the tests' model puts `basis` outside the confidence region about its own."""
    rivals = np.linalg.qr(tests.parts.to_z(basis)).Q, tests.basis(basis.shape[1])
    model, best = (polished(tests.parts.first, rival, steps=0) for rival in rivals)
    return clearly_worse(model, best)
