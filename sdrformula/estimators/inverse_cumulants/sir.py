"""Sliced inverse regression: the inverse cumulant of order 1."""

from collections.abc import Sequence
from dataclasses import dataclass

from sdrformula.engine.fit import Fit
from sdrformula.engine.hypothesis import NORMAL, ClassicalTest, chi2_sf
from sdrformula.engine.types import Matrix
from sdrformula.estimators.inverse_cumulants.sir_coordinates import cook_tests
from sdrformula.estimators.inverse_cumulants.sliced import SlicedMethod, SliceMoments
from sdrformula.estimators.options import MixtureTail
from sdrformula.estimators.ridge import Ridged
from sdrformula.estimators.survival.methods import RiskSetSIR


@dataclass(frozen=True, kw_only=True)
class SIR(Ridged, SlicedMethod):
    """Sliced inverse regression. It finds trends, and misses a direction in which y is symmetric.

    Parameters
    ----------
    nslices
        How many slices: by default max(8, p + 3), or 2 in each group.
    slicing
        The cutting rule: see `SlicedMethod`.
    pool
        With `group=`, take the groups to share one covariance.
    ridge : float or "auto"
        Add this share of each predictor's variance to it before whitening, so that few rows or
        any number of columns will do. "auto" chooses it by leave-one-out error.
    chi2approx : {"bx", "wood"}
        How the tail of a χ² mixture is found: "bx" matches two moments, "wood" three.

    References
    ----------
    Li, K.-C. (1991). Sliced inverse regression for dimension reduction. JASA 86, 316–342.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR, SIR
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR(np.exp(x[:, 1]), x, SIR(nslices=10)).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "sir"
    title = "Sliced inverse regression"
    order = 1
    support = SlicedMethod.support._replace(censored=True)

    chi2approx: MixtureTail = "bx"

    def kernel(self, m: SliceMoments) -> Matrix:
        """M_SIR = Var{E(z | y)}: Dong's Propositions 1 and 2, part 1."""
        return m.mean_square(m.cumulant(1))

    def under_censoring(self) -> RiskSetSIR:
        return RiskSetSIR.like(self)

    def _test_trailing(self, fit: Fit, count: int) -> list[ClassicalTest]:
        estimate, tests = fit.spectrum, []
        assumes = NORMAL + " with one covariance in every group" * (fit.slices.group is not None)
        for m in range(count):
            statistic = fit.nobs * float(estimate.strength[m : estimate.rank].sum())
            df = (estimate.scale.p - m) * (fit.slices.contrasts - m)
            tests.append(
                ClassicalTest(
                    name="Li's chi-squared test",
                    assumes=assumes,
                    statistic=statistic,
                    df=df,
                    pvalue_normal=None if fit.weighted else chi2_sf(statistic, df),
                )
            )
        return tests

    def _test_contrasts(
        self, fit: Fit, contrasts: Sequence[Matrix], d: int | None
    ) -> list[ClassicalTest]:
        return cook_tests(fit, contrasts, d, self.pool, self.chi2approx)
