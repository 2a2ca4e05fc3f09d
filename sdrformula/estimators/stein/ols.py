"""Ordinary least squares: Stein's lemma of order 1."""

from dataclasses import dataclass

from sdrformula.engine.types import Matrix, Vector
from sdrformula.estimators.ridge import Ridged
from sdrformula.estimators.stein.lemma import Stein, SteinMoments


@dataclass(frozen=True, kw_only=True)
class OLS(Ridged, Stein):
    """Ordinary least squares, which finds one trend whatever the link.

    Parameters
    ----------
    ridge
        See `SIR`.

    References
    ----------
    Li, K.-C. and Duan, N. (1989). Regression analysis under link violation. Annals of Statistics
    17, 1009–1052.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import OLS, SDR
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR(np.exp(x[:, 1]), x, OLS()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "ols"
    title = "Ordinary least squares"
    order = 1

    def kernel(self, m: SteinMoments) -> Matrix:
        """M_OLS = M_O M_O′, for M_O = E(zy) = D₁: Dong's equation (9). dr's is n² times that."""
        slope = m.n * m.derivative(1)
        return slope.mT @ slope

    def _strength(self, eigenvalues: Vector, m: SteinMoments) -> Vector:
        return super()._strength(eigenvalues, m) / (m.n**2 * m.variance)
