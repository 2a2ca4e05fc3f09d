"""Iterative Hessian transformation: the OLS slope, times powers of the mean Hessian."""

from dataclasses import dataclass
from math import nan

import numpy as np

from sdrformula.engine.fit import Fit, Spectrum
from sdrformula.engine.hypothesis import ClassicalTest
from sdrformula.engine.source import Source
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError
from sdrformula.estimators.kernel import Measured
from sdrformula.estimators.stein import responses
from sdrformula.estimators.stein.lemma import Stein, SteinMoments


@dataclass(frozen=True, kw_only=True)
class IHT(Stein):
    """Iterative Hessian transformation. It finds curvature without pHd's constant variance.

    There must be a linear trend to start from.

    References
    ----------
    Cook, R. D. and Li, B. (2002). Dimension reduction for conditional mean in regression. Annals
    of Statistics 30, 455–474.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import IHT, SDR
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR(x[:, 1] + x[:, 1] ** 2, x, IHT()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "iht"
    title = "Iterative Hessian transformation"
    conditions = 1
    order = 2

    def kernel(self, m: SteinMoments) -> Matrix:
        """M = BB′, where B has the columns D₁, D₂D₁, …, D₂^(p−1)D₁, for standardised y."""
        columns = _krylov(m)
        return columns @ columns.T

    def spectrum(self, measured: Measured) -> Spectrum:
        """By the SVD of B, since its columns differ so much in size that BB′ loses the smaller."""
        if self._is_users():
            return super().spectrum(measured)
        columns = _krylov(measured.moments)
        _, sizes, vectors = np.linalg.svd(columns.T)
        return Spectrum(
            scale=measured.scale,
            rank=max(int(np.count_nonzero(sizes > 1e-13 * sizes[0])), 1),
            kernel=columns @ columns.T,
            eigenvalues=sizes**2,
            eigenvectors=vectors.T,
            strength=sizes**2,
            moments=measured.moments,
        )

    def notes(self, fit: Fit) -> list[str]:
        if fit.estimate.rank >= fit.numdir:
            return []
        return [
            "The powers of the Hessian differ so much in size that further directions are lost to "
            'rounding. Try "directional", or fewer predictors.'
        ]

    def _transform(self, source: Source) -> responses.Transformed:
        return responses.powers(source, 1)

    def _test_trailing(self, fit: Fit, count: int) -> list[ClassicalTest]:
        tails = fit.nobs * np.cumsum(fit.spectrum.strength[::-1])[::-1]
        name, assumes = "Sum of the trailing eigenvalues", "nothing, as it has no p-value"
        return [
            ClassicalTest(name=name, assumes=assumes, statistic=tail, df=nan)
            for tail in tails[:count].tolist()
        ]


def _krylov(m: SteinMoments) -> Matrix:
    hessian, columns = m.derivative(2)[0], [m.derivative(1)[0]]
    if np.linalg.norm(hessian, 2) ** (2.0 * (m.p - 1) / 1000) > 2:  # BB′ would pass 2¹⁰⁰⁰
        raise DataError('The powers of the Hessian overflow. Use fewer predictors, or "phdres".')
    for _ in range(m.p - 1):
        columns.append(hessian @ columns[-1])
    return np.array(columns).T
