"""The test of a few columns T in one model: F where its variance holds, else by a sandwich."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.hypothesis import chi2_sf
from sdrformula.engine.spectrum import eigen, pseudo_inverse_root
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.inference.sufficiency.model import MOST_LEVERAGE, SURPRISE, NullModel
from sdrformula.inference.sufficiency.plane import Plane
from sdrformula.inference.sufficiency.scores import Scores, resolved

OVERDISPERSED = 0.1  # wider than `SURPRISE`, since counts so often are
CERTAIN = 1e12  # the degrees of freedom of a variance that is known


class Trend(NamedTuple):
    """Columns to test, for each feature, less what the rest of the `model` could do.

    Attributes
    ----------
    total
        Their products with the residuals of the fit without them.
    fitted
        Their coefficients, if the model holds them already.
    """

    model: NullModel
    columns: list[Matrix]
    total: Vector
    fitted: Vector | None = None

    @classmethod
    def added(cls, model: NullModel, columns: Sequence[Matrix]) -> "Trend":
        """Of columns that the model lacks: a score test."""
        size = np.sqrt(sum(np.vdot(own, own) for own in columns) / model.sample.nobs) + 1e-100
        left = model.partialled([own / size for own in columns])
        residuals = model.final_residuals * resolved(model)[:, None]
        return cls(model, left, np.sum([r @ t for r, t in zip(residuals, left, strict=True)], 0))

    @classmethod
    def held(cls, model: NullModel, outside: Matrix) -> "Trend":
        """Of directions that the model holds, in its linear form: Wald's test, with no refit."""
        contrast, fitted = model.beyond(outside)
        spread = model.covariance @ contrast.T
        information = np.linalg.inv(contrast @ spread)
        columns = [jacobian @ (spread @ information) for jacobian in model.jacobian]
        return cls(model, columns, resolved(model).min() * information @ fitted, fitted)

    def test(self) -> "FTest | Sandwich":
        """F needs one feature, of independent rows, whose variance the model can speak for."""
        sample = self.model.sample
        plain = len(self.columns) == 1 and sample.cluster is None and not sample.discrete
        return FTest.of(self) if plain else Sandwich.of(self)


class Sandwich(NamedTuple):
    """t′(Σ sᵢsᵢ′)⁻¹t against χ², with each row's terms summed over the features."""

    total: Vector
    variances: Tensor

    @classmethod
    def of(cls, trend: Trend) -> "Sandwich":
        model, columns, total, fitted = trend
        seen, *expected = Scores(model).errors
        if fitted is not None:  # the residuals under the null
            seen = seen + np.array([own @ fitted for own in columns])
        terms = (np.einsum("kij,ki->ij", columns, errors) for errors in (seen, *expected))
        sums = np.array([model.sample.by_cluster(own) for own in terms])
        return cls(total, sums.mT @ sums)

    def merge(self, other: "Sandwich") -> "Sandwich":
        return Sandwich(self.total + other.total, self.variances + other.variances)

    @property
    def statistic(self) -> float:
        return self._standardised(self.variances[0])[0]

    def pvalue(self) -> float:
        found = map(self._standardised, self.variances)
        return max(chi2_sf(statistic, df) if df else 1.0 for statistic, df in found)

    def _standardised(self, variance: Matrix) -> tuple[float, int]:
        values, vectors = eigen(variance)
        kept = values > 1e-9 * values[0] + 1e-12
        return float(np.sum((self.total @ vectors[:, kept]) ** 2 / values[kept])), int(kept.sum())


class FTest(NamedTuple):
    """The mean square of `rank` standardised `effects`, against F on `df` degrees of freedom.

    Effects add over `parts` of the rows.
    """

    effects: Vector
    rank: int
    df: tuple[float, float]
    parts: int = 1

    @classmethod
    def of(cls, trend: Trend, ratio: float | None = None, alike: bool = False) -> "FTest":
        """A likelihood `ratio` takes the place of the sum of squares.

        `alike` says that under the null every row has the same variance.
        """
        model, (columns,), total, fitted = trend
        gram = columns.T @ columns
        least = 1e-9 * (model.sample.nobs if fitted is None else gram.trace())
        whiten = pseudo_inverse_root(gram, least)
        effects, columns = whiten @ total, columns @ whiten
        own, errors, df = squared_norms(columns), model.final_residuals[0], model.residual_df
        rank, leverage = round(own.sum()), model.leverage[0]
        if fitted is None:
            errors = errors - columns @ (errors @ columns)
            df, leverage = df - rank, leverage + own / model.sample.counts
        if not rank or df < 1:
            return cls(0 * effects, 1, (1, 1))
        size = model.unit[0] if ratio is None else np.sqrt(ratio / (effects @ effects + 1e-300))
        variance, *law = _variance(model, columns, errors * model.unit[0], leverage, df, alike)
        return cls(effects * size / np.sqrt(variance), rank, (law[0], law[1]))

    def merge(self, other: "FTest") -> "FTest":
        df = min(self.df[0], other.df[0]), self.df[1] + other.df[1]
        return FTest(self.effects + other.effects, self.rank, df, self.parts + other.parts)

    @property
    def statistic(self) -> float:
        return float(self.effects @ self.effects / self.parts)

    def pvalue(self) -> float:
        return float(scipy.special.fdtrc(*self.df, self.statistic / self.rank))


def _variance(
    model: NullModel, columns: Matrix, errors: Vector, leverage: Vector, df: float, alike: bool
) -> tuple[float, float, float]:
    """Of the effects of orthonormal `columns`, on average; and the degrees of freedom of F.

    It is the model's, unless the errors of the rows that matter belie that. Then it is theirs,
    with the corrections of Rao and Scott (1981).
    """
    sample, squares, shares = model.sample, errors**2, squared_norms(columns)
    counts, dispersion, rank = sample.counts, squares.sum() / df + 1e-12, round(shares.sum())
    shares /= rank
    if isinstance(model, Plane) and model.working:
        known = model.working.rows.w / counts
        tail = chi2_sf(np.sum(squares / known), df) if model.kind == "poisson" else 0.5
        if OVERDISPERSED < tail < 1 - SURPRISE:
            return float(shares @ known), rank, CERTAIN
    if alike:
        return dispersion, rank, df
    squares /= counts * (1 - np.minimum(leverage, MOST_LEVERAGE))
    seen, concentration = float(shares @ squares) + 1e-12, float(shares**2 @ (1 / counts))
    expected = model.spread @ shares * (counts @ (squares / model.spread)) / sample.nobs
    if not np.ptp(model.spread):
        beside_mean = 1 / max(concentration - 1 / sample.nobs, 1e-12)  # the df of seen / dispersion
        surprise = chi2_sf(beside_mean * seen / dispersion, beside_mean)
        if surprise > SURPRISE or seen < 1.01 * dispersion:  # equal shares differ only by rounding
            return dispersion, rank, df
    sandwich = columns.T * squares @ columns / (rank * seen)
    unevenness = np.sum(sandwich**2) - (shares * squares / seen) ** 2 @ (1 / counts)
    numerator = np.clip(1 / max(unevenness, 1e-12), 1, rank)
    return max(seen, float(expected)), numerator, min(1 / concentration, df)
