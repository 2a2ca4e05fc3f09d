"""IRE's tests: the χ² statistics of Cook and Ni (2005)."""

from collections.abc import Sequence

import numpy as np

from sdrformula.engine.cells import identity
from sdrformula.engine.hypothesis import ClassicalTest, chi2_sf
from sdrformula.engine.types import Matrix
from sdrformula.errors import warn
from sdrformula.estimators.ire.discrepancy import Discrepancy, Minimum, basis_led_by
from sdrformula.estimators.ire.estimate import IREEstimate, IRESolution

SINGULAR = (
    "IRE's covariance matrix is singular, as dummies or tiny slices can make it, and its gaps "
    'were filled in. Fewer slices, a factor moved to group=, or method="sir" may be more accurate.'
)


def dimension_tests(estimate: IREEstimate, count: int) -> list[ClassicalTest]:
    """The minimum discrepancy of dimension m, for m = 0, …, count − 1."""
    null = estimate.regression.discrepancy(identity(estimate.scale.p)[:, :0])
    fits = (_free(estimate, m) for m in range(1, count))
    minima = [(null, null.at_zero()), *((fit.discrepancy, fit.objective) for fit in fits)]
    return [
        _test(estimate, "dimension", discrepancy, value, _dimension_df(estimate, m))
        for m, (discrepancy, value) in enumerate(minima)
    ]


def marginal_tests(estimate: IREEstimate, contrasts: Sequence[Matrix]) -> list[ClassicalTest]:
    """The size of the slopes that each contrast says are 0, with Γ estimated as if they were."""
    regression, splits = estimate.regression, map(estimate.scale.split, contrasts)
    jobs = [(inside, np.linalg.qr(regression.scales.whitener @ out).Q) for inside, out in splits]
    return [
        _test(estimate, "marginal", null, null.at_zero(), contrast.shape[1] * regression.free)
        for contrast, null in zip(contrasts, regression.discrepancies(jobs), strict=True)
    ]


def conditional_test(estimate: IREEstimate, contrast: Matrix, d: int) -> ClassicalTest:
    """How far the contrast raises the minimum of dimension d, under one and the same Γ."""
    free, confined = _free(estimate, d), _confined(estimate, contrast, d)
    lowest = free.objective
    if confined.value < lowest:  # the free fit stopped in a higher valley
        start = basis_led_by(identity(estimate.scale.p), confined.basis)
        lowest = free.discrepancy.minimise(start, d).value
    rise = max(confined.value - lowest, 0.0)
    return _test(estimate, "conditional", free.discrepancy, rise, d * contrast.shape[1])


def joint_test(estimate: IREEstimate, contrast: Matrix, d: int) -> ClassicalTest:
    """The minimum of dimension d among the directions that the contrast allows."""
    statistic = _confined(estimate, contrast, d).value
    df = _dimension_df(estimate, d) + d * contrast.shape[1]
    return _test(estimate, "joint", estimate.solution(d).discrepancy, statistic, df)


def _free(estimate: IREEstimate, d: int) -> IRESolution:
    solution = estimate.solution(d)
    _warn_unless(solution.converged, d)
    return solution


def _confined(estimate: IREEstimate, contrast: Matrix, d: int) -> Minimum:
    """The fit of dimension d that the contrast allows, from the projection of the free one."""
    free, (inside, _) = estimate.solution(d), estimate.scale.split(contrast)
    minimum = free.discrepancy.minimise(basis_led_by(inside, free.vectors), d)
    _warn_unless(minimum.converged, d)
    return minimum


def _warn_unless(converged: bool, d: int) -> None:
    if not converged:
        warn(
            f"IRE did not converge for d = {d}, so the test's statistic may be too large. Use "
            "fewer slices."
        )


def _dimension_df(estimate: IREEstimate, m: int) -> int:
    return (estimate.scale.p - m) * (estimate.regression.free - m)


def _test(
    estimate: IREEstimate, kind: str, discrepancy: Discrepancy, statistic: float, df: int
) -> ClassicalTest:
    """The record. The χ² law would count a case weight as that many rows, so it is left out."""
    weighted = estimate.regression.source.outcomes().weighted
    return ClassicalTest(
        name=f"Cook and Ni's {kind} test",
        assumes="linearly related predictors, and very many rows",
        statistic=statistic,
        df=df,
        pvalue_normal=None if weighted else chi2_sf(statistic, df),
        caveat=SINGULAR if discrepancy.singular else None,
    )
