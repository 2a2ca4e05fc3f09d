"""A method's own large-sample test: its record, and the tails of χ² and of mixtures of χ²."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from sdrformula.engine.types import Matrix
from sdrformula.errors import SDRError, check_choice

NORMAL = "normal predictors"
Approximation = Literal["bx", "wood"]
APPROXIMATIONS = ("bx", "wood")


@dataclass(frozen=True, kw_only=True)
class ClassicalTest:
    """A test as the method's authors gave it, with dr's digits where dr has it right.

    Attributes
    ----------
    name, assumes
        What the test is called, and a phrase for what its law needs. Both are plain ASCII.
    statistic, df
        The degrees of freedom are NaN if the law is not chi-squared.
    pvalue_normal
        For normal predictors. Like the others, it is None where its law does not hold.
    pvalue_indep, pvalue_general, pvalue_restricted
        From the chi-squared mixtures that dr prints under these names.
    caveat
        A sentence for the summary, if the result needs one.
    """

    name: str
    assumes: str
    statistic: float
    df: float
    pvalue_normal: float | None = None
    pvalue_indep: float | None = None
    pvalue_general: float | None = None
    pvalue_restricted: float | None = None
    caveat: str | None = None

    def values(self) -> dict[str, float]:
        """The numbers that this test has."""
        return {k: v for k, v in vars(self).items() if not isinstance(v, str | None)}


def chi2_sf(x: float, df: float) -> float:
    """P(χ²_df > x). A statistic that rounding has made negative counts as 0."""
    return float(scipy.special.chdtrc(df, max(x, 0.0)))


class Mixture(NamedTuple):
    """The law of Σ wⱼ χ²₁, known through the power sums Σw, Σw² and Σw³.

    These are traces of powers of a covariance matrix, so no eigenvalues are needed.
    Only Wood's approximation reads the third.
    """

    s1: float
    s2: float
    s3: float = math.nan

    @classmethod
    def of(cls, weights: ArrayLike) -> "Mixture":
        w = np.maximum(np.asarray(weights, dtype=float), 0)
        return cls(float(w.sum()), float((w**2).sum()), float((w**3).sum()))

    def times(self, factor: float, copies: int = 1) -> "Mixture":
        """Multiply every weight by `factor`, and take each `copies` times."""
        return Mixture(*(copies * s * factor**k for k, s in enumerate(self, start=1)))

    def sf(self, x: float, approximation: Approximation = "bx") -> float:
        """P(Σ wⱼ χ²₁ > x), matching two moments (Bentler and Xie) or three (Wood)."""
        if x <= 0:
            return 1.0
        if self.s1 <= 0 or self.s2 <= 0:  # a point mass at 0, as after a perfect fit
            return float(x < 1e-9)
        k1, k2, k3 = self.s1, 2 * self.s2, 8 * self.s3
        tau1 = 4 * k1 * k2**2 + k3 * (k2 - k1**2)
        tau2 = k1 * k3 - 2 * k2**2
        # τ₂ = 0 means equal weights, for which two moments are exact.
        if approximation == "bx" or tau2 <= 1e-10 * k1 * k3:
            return chi2_sf(x * self.s1 / self.s2, self.s1**2 / self.s2)
        if tau1 <= 0:  # Wood's F law has reached its inverse-gamma limit
            return float(scipy.special.gammainc(2 + k1**2 / k2, k1 * (k1**2 + k2) / (k2 * x)))
        alpha = 2 * k1 * (k1 * k3 + k1**2 * k2 - k2**2) / tau1
        beta = 3 + 2 * k2 * (k2 + k1**2) / tau2
        return float(scipy.special.betaincc(alpha, beta, x / (x + tau1 / tau2)))


def chi2_mixture_sf(x: float, weights: ArrayLike, chi2approx: Approximation = "bx") -> float:
    """Upper tail at `x` of Σ weightsⱼ χ²₁: the counterpart of `dr.pvalue`.

    Parameters
    ----------
    x
        The value of the statistic.
    weights
        Of the independent χ² variables, each with one degree of freedom.
    chi2approx
        The approximation: "bx" (Bentler and Xie) or "wood", as in dr.

    Returns
    -------
    float

    Examples
    --------
    >>> from sdrformula import chi2_mixture_sf
    >>> round(chi2_mixture_sf(5.991, [1, 1]), 3)
    0.05
    """
    check_choice("chi2approx", chi2approx, APPROXIMATIONS)
    return Mixture.of(weights).sf(x, chi2approx)


def check_room(p: int, contrasts: Sequence[Matrix], d: int) -> None:
    """Refuse a dimension that cannot hold in p columns together with each of the contrasts."""
    left = p - max(contrast.shape[1] for contrast in contrasts)
    if d > left:
        raise SDRError(f"d={d} directions cannot lie in the {left} columns that remain.")
