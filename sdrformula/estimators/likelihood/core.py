"""Covariance reduction (Cook and Forzani 2008b)."""

from dataclasses import dataclass

import numpy as np

from sdrformula.engine.fit import Fit
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.estimators.likelihood.covariances import CovarianceMethod


@dataclass(frozen=True, kw_only=True)
class CORE(CovarianceMethod):
    """Covariance reduction: where the classes differ in covariance, whatever their means do.

    B maximises log det B′SB − Σ shareₕ log det B′SₕB, for Sₕ the covariance of class h and
    S = Σ shareₕ Sₕ. Each d is solved afresh. `pvalue` also counts directions in which only the
    means differ; AIC, BIC and `pvalue_normal` are about the covariances alone.

    Parameters
    ----------
    nslices
        For a numeric response; see `LAD`.
    slicing
        The cutting rule: see `SlicedMethod`.

    References
    ----------
    Cook, R. D. and Forzani, L. (2008b). Covariance reducing models: an alternative to spectral
    modelling of covariance matrices. Biometrika 95, 799–812.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import CORE, SDR
    >>> x = np.random.default_rng(0).normal(size=(400, 3))
    >>> x[200:] = x[200:] * [1, 1, 3] + [5, 0, 0]
    >>> res = SDR(np.repeat(["a", "b"], 200), x, method=CORE()).fit()
    >>> res.basis(1)["Dir1"].idxmax()
    'x3'
    """

    name = "core"
    title = "Covariance reduction"

    def reference(self, share: Vector, covariances: Tensor) -> Matrix:
        return np.tensordot(share, covariances, 1)

    def parameters(self, p: int, h: int, d: int) -> int:
        """The means are left out, as in the paper: every d has the same hp."""
        return p * (p + 1) // 2 + d * (p - d) + (h - 1) * d * (d + 1) // 2

    def notes(self, fit: Fit) -> list[str]:
        means = (
            "CORE ignores the means, but pvalue counts every direction that y depends on. For the "
            "dimension of the covariances alone, see BIC, or test with x centred in each class."
        )
        return [means, *super().notes(fit)]
