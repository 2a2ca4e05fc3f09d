"""Where a method would point if its conditions held: what its bias is measured against."""

import warnings

from sdrformula.engine.fit import fit_method
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError, SDRWarning, TooLargeError
from sdrformula.estimators.forward.auto import Auto
from sdrformula.inference.selection import evident_dimension
from sdrformula.inference.sufficiency import Sufficiency


def needed_span(tests: Sufficiency, d: int) -> tuple[Matrix | None, str]:
    """At least d directions that y needs, on the kept columns; or why they cannot be found.

    There is neither if the method has no conditions to fail, or if y needs every column.
    They are `auto`'s. The tests' own link bends too freely: across the gap that a strong indicator
    leaves in the scores, it can make up for any size of that coefficient.
    """
    fit, kept = tests.fit, tests.fit.estimate.scale.kept
    if not fit.method.conditions or (k := max(d, evident_dimension(fit, tests))) >= len(kept):
        return None, ""
    if reason := tests.obstacle(k):
        return None, reason
    if len(fit.source.schema.responses) > 1:  # which `auto` does not take
        whiten = tests.parts.scale.whiten[kept]
        return (whiten @ tests.basis(k) if k < whiten.shape[1] else None), ""
    source = fit.source.with_outcomes(fit.source.outcomes().replace(labels=None))
    try:
        with warnings.catch_warnings(action="ignore", category=SDRWarning):  # not the user's fit
            best = fit_method(Auto(), source, k).estimate
            return (best.basis(k)[kept] if k < best.scale.p else None), ""
    except (DataError, TooLargeError):
        return None, 'it is measured against method="auto", which does not take these data'
