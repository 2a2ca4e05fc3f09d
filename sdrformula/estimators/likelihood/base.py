"""What the likelihood methods share: a maximum for each dimension, and the tests between them."""

from dataclasses import dataclass
from math import log, pi
from typing import NamedTuple, Protocol, cast

from sdrformula.engine.fit import Fit, Method
from sdrformula.engine.hypothesis import ClassicalTest, chi2_sf

NOT_NESTED = "Each dimension has its own fit: use basis(d), not the first d columns."


class Maximum(NamedTuple):
    """The greatest log-likelihood of the model of one dimension, and its free parameters."""

    llf: float
    df_model: int


class HasLikelihood(Protocol):
    """An estimate with a model for each dimension. That of dimension `rank` is saturated."""

    def maximum(self, d: int) -> Maximum: ...


@dataclass(frozen=True, kw_only=True)
class LikelihoodMethod(Method):
    """A method whose estimate `HasLikelihood`."""

    def maximum(self, fit: Fit, d: int) -> Maximum:
        """The fit of the model of dimension `d`, from 0 to the estimate's rank."""
        return cast(HasLikelihood, fit.estimate).maximum(d)

    def dimension_tests(self, fit: Fit, count: int) -> list[ClassicalTest]:
        """The likelihood ratio of each dimension against the saturated model."""
        full, rows = self.maximum(fit, fit.estimate.rank), fit.source.outcomes()
        plain = not rows.weighted and rows.cluster is None  # or the law is not χ²
        tests = []
        for llf, df_model in (self.maximum(fit, d) for d in range(count)):
            statistic, df = max(2 * (full.llf - llf), 0.0), full.df_model - df_model
            tests.append(
                ClassicalTest(
                    name="Likelihood-ratio test",
                    assumes="normal predictors given y",
                    statistic=statistic,
                    df=df,
                    pvalue_normal=chi2_sf(statistic, df) if plain else None,
                )
            )
        return tests


def normal_llf(n: float, p: int, log_det: float) -> float:
    """The log-likelihood of n normal rows at its maximum, from their covariance's mean log det."""
    return -n / 2 * (p * (1 + log(2 * pi)) + float(log_det))
