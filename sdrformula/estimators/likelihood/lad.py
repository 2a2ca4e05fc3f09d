"""Likelihood acquired directions (Cook and Forzani 2009)."""

from dataclasses import dataclass

from sdrformula.engine.cells import identity
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.estimators.likelihood.covariances import CovarianceMethod


@dataclass(frozen=True, kw_only=True)
class LAD(CovarianceMethod):
    """Likelihood acquired directions: where the slices differ, in mean or in covariance.

    x is normal in each class or slice, and B maximises log det B′SB − Σ shareₕ log det B′SₕB, for
    S the covariance of all the rows and Sₕ that of slice h. Each d is solved afresh.

    Parameters
    ----------
    nslices
        How many slices of a numeric response to ask for. The default is 5, or fewer if a slice
        would not have 4p rows. Each slice or class needs more than p.
    slicing
        The cutting rule: "even", "dr" or "arc".

    References
    ----------
    Cook, R. D. and Forzani, L. (2009). Likelihood-based sufficient dimension reduction. Journal of
    the American Statistical Association 104, 197–208.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import LAD, SDR
    >>> x = np.random.default_rng(0).normal(size=(500, 4))
    >>> res = SDR(x[:, 1] ** 2 + x[:, 0] / 9, x, method=LAD()).fit()
    >>> res.basis(1)["Dir1"].idxmax()
    'x2'
    """

    name = "lad"
    title = "Likelihood acquired directions"

    def reference(self, share: Vector, covariances: Tensor) -> Matrix:
        return identity(covariances.shape[-1])

    def parameters(self, p: int, h: int, d: int) -> int:
        return p * (p + 3) // 2 + d * (p - d) + (h - 1) * d * (d + 3) // 2
