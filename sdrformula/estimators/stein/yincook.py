"""Stein's lemma of orders 3 and 4 on the response itself."""

from dataclasses import dataclass

import numpy as np

from sdrformula.engine.fit import Fit
from sdrformula.engine.hypothesis import ClassicalTest, chi2_sf
from sdrformula.engine.scale import Spans
from sdrformula.engine.types import Matrix, Vector
from sdrformula.estimators.options import Flag
from sdrformula.estimators.stein.lemma import Stein, SteinMoments, norm_test, standardized_norms


@dataclass(frozen=True, kw_only=True)
class YinCook(Stein):
    """Yin and Cook's estimator. It finds cubic structure in the mean, which OLS and pHd both miss.

    Parameters
    ----------
    adjust : bool
        Use the OLS residual of y, and leave out the terms that pair a row with itself.

    References
    ----------
    Yin, X. and Cook, R. D. (2004). Dimension reduction via marginal fourth moments in regression.
    Journal of Computational and Graphical Statistics 13, 554–570.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR, YinCook
    >>> x = np.random.default_rng(0).normal(size=(1000, 3))
    >>> SDR(x[:, 1] ** 3 - 3 * x[:, 1], x, YinCook()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "yc"
    title = "Yin-Cook third-order estimator"
    order = 3

    adjust: Flag = False

    def kernel(self, m: SteinMoments) -> Matrix:
        """M_YC = M_Y′M_Y, for M_Y = E{(y − ȳ) H₃(z)} = D₃: Dong's equation (9)."""
        return m.residual().square(self.order, adjust=True) if self.adjust else m.square(self.order)

    def notes(self, fit: Fit) -> list[str]:
        return [] if self.adjust else self._adjustment_notes(fit)

    def _strength(self, eigenvalues: Vector, m: SteinMoments) -> Vector:
        return super()._strength(eigenvalues, m) / (m.residual() if self.adjust else m).variance

    def _test_trailing(self, fit: Fit, count: int) -> list[ClassicalTest]:
        """On the OLS residual, since a trend that the kernel cannot see would add to the noise."""
        m, tests = fit.spectrum.moments, []
        variance = np.inf if m.is_linear else (m := m.residual()).mean_square()
        spans = Spans.trailing(fit.spectrum.vectors, count)
        for norm, (df,) in standardized_norms(m, (self.order,), spans):
            tests.append(norm_test(fit, norm / variance, df, chi2_sf(norm / variance, df)))
        return tests


@dataclass(frozen=True, kw_only=True)
class Stein4(YinCook):
    """M = D₄′D₄, the next order. It needs many rows and nearly normal predictors.

    Parameters
    ----------
    adjust
        See `YinCook`.

    References
    ----------
    Dong, Y. A note on moment-based sufficient dimension reduction estimators, section 4.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR, Stein4
    >>> x = np.random.default_rng(0).normal(size=(5000, 3))
    >>> SDR(np.cos(2 * x[:, 1]), x, Stein4()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "stein4"
    title = "Fourth-order Stein estimator"
    order = 4
