"""Convex concepts: the directions in which one class is confined."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from sdrformula.engine.cells import identity
from sdrformula.engine.counts import cell_counts
from sdrformula.engine.fit import Fit, Support
from sdrformula.engine.hypothesis import NORMAL, ClassicalTest, chi2_sf
from sdrformula.engine.scale import Scale
from sdrformula.engine.slicing import Slices
from sdrformula.engine.source import Source
from sdrformula.engine.standardize import standardize
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import DataError, SDRError, warn
from sdrformula.estimators.kernel import KernelMethod, Measured


class _Positives(NamedTuple):
    """The positive rows' mean and covariance, effective number, and share of all rows."""

    mean: Vector
    covariance: Matrix
    size: float
    share: float
    value: float | None  # of y; None if there is no response

    @property
    def p(self) -> int:
        return len(self.mean)


@dataclass(frozen=True, kw_only=True)
class Convex(KernelMethod):
    """For a class that is a convex set in a few directions.

    Normal predictors confined to a convex set lose variance, wherever the set lies. With a
    one-sided formula every row is positive, and the predictors must be known to be N(0, I) in
    the whole population: they are not standardised.

    Parameters
    ----------
    positive : optional
        The class that is convex. By default the later level or the larger value, such as True.

    References
    ----------
    Vempala, S. (2010). Learning convex concepts from Gaussian distributions with PCA. FOCS.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR, Convex
    >>> x = np.random.default_rng(0).normal(size=(1000, 3))
    >>> SDR(abs(x[:, 1]) < 1, x, Convex()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "convex"
    title = "Convex concept estimator"
    support: ClassVar[Support] = KernelMethod.support._replace(no_response=True)

    positive: object = None

    def measure(self, source: Source) -> Measured:
        rows = source.outcomes()
        if source.schema.responses:
            value = self._positive_value(source)
            codes = (rows.y[:, 0] == value).view(np.uint8)
            classes = Slices(codes, cell_counts(codes, rows.counts))
            scale, m = standardize(source, classes, covariances=True)
            assert m.covariance is not None
            mean, covariance, share = m.mean[1], m.covariance[1], m.share[1]
            rows = rows.take(codes.view(bool))
        elif self.positive is not None:
            raise SDRError("positive= needs a response: without one, every row is positive.")
        else:
            scale, _ = standardize(source)
            root = np.linalg.inv(scale.whiten[scale.kept])
            mean, covariance, share, value = scale.mean[scale.kept], root.T @ root, 0.0, None
            scale = Scale(scale.mean, scale.kept, identity(len(scale.mean))[:, scale.kept])
        if rows.nobs <= scale.p:
            raise DataError(
                f"There are {rows.nobs} positive rows for {scale.p} columns, so "
                "they look confined in any data. More positive rows than columns are needed."
            )
        size = rows.effective_size
        return Measured(scale, _Positives(mean, covariance, size, share, value), scale.p)

    def _positive_value(self, source: Source) -> float:
        response, y = source.schema.responses[0], source.outcomes().y[:, 0]
        name, levels = response.name, response.levels
        values = np.unique(y).tolist()
        if len(values) != 2:
            raise DataError(
                f'method="convex" needs a response with two values; {name!r} has {len(values)}. '
                f"Make one, as in I({name} > 0) ~ ."
            )
        if self.positive is None:
            return float(values[1])
        labels = values if levels is None else [levels[int(value)] for value in values]
        wanted = self.positive if levels is None else str(self.positive)
        if labels == ["FALSE", "TRUE"]:
            wanted = {"TRUE": "TRUE", "1": "TRUE", "FALSE": "FALSE", "0": "FALSE"}.get(
                str(wanted).upper()
            )
        if wanted not in labels:
            raise SDRError(
                f"positive={self.positive!r} is not a value of {name!r}, which has {labels}."
            )
        return float(values[labels.index(wanted)])

    def kernel(self, m: _Positives) -> Matrix:
        """M = I − Var(z | y is positive)."""
        return identity(m.p) - m.covariance

    def _strength(self, eigenvalues: Vector, m: _Positives) -> Vector:
        return np.maximum(eigenvalues, 0) ** 2

    def check(self, fit: Fit) -> None:
        values, m = fit.spectrum.eigenvalues, fit.spectrum.moments
        noise = (1 + np.sqrt(len(values) * (1 - m.share) / m.size)) ** 2 - 1
        if -values[-1] > max(values[0], 2 * noise):
            cause = "they are not N(0, I)" if m.value is None else "positive= names the wrong class"
            warn(
                "The positive rows spread out more than they are confined, which a convex set of "
                f"normal predictors cannot do. Perhaps {cause}."
            )

    def _test_trailing(self, fit: Fit, count: int) -> list[ClassicalTest]:
        vectors = fit.spectrum.vectors
        return [_normal_test(fit, vectors[:, :0], vectors[:, j:]) for j in range(count)]

    def _test_contrasts(
        self, fit: Fit, contrasts: Sequence[Matrix], d: int | None
    ) -> list[ClassicalTest]:
        return [_normal_test(fit, *fit.spectrum.scale.split(contrast)) for contrast in contrasts]


def _normal_test(fit: Fit, inside: Matrix, outside: Matrix) -> ClassicalTest:
    """The χ² test that the positives are N(0, I) on `outside`, and unrelated to `inside`."""
    m: _Positives = fit.spectrum.moments
    n, r, kept = m.size, outside.shape[1], inside.shape[1]
    covariance = m.covariance * n / (n - 1)
    gap = outside.T @ covariance @ outside - identity(r)
    # The mean on `outside`, and its covariance with `inside`. The positives are among the rows
    # that set the scale, which takes from these their regression on 1 and `inside` in all the rows.
    linear = np.vstack([n**0.5 * m.mean, (n - 1) ** 0.5 * inside.T @ covariance]) @ outside
    variance = block_diag(identity(1), inside.T @ covariance @ inside)
    slopes = variance.copy()
    slopes[0, 1:] = m.mean @ inside
    statistic = np.vdot(linear, np.linalg.pinv(variance - m.share * slopes @ slopes.T) @ linear)
    statistic += (n - 1) * np.vdot(gap, gap) / (2 * (1 - m.share))
    df = r * (r + 3) // 2 + r * kept
    return ClassicalTest(
        name="Chi-squared test of the positive rows",
        assumes=NORMAL,
        statistic=float(statistic),
        df=df,
        pvalue_normal=chi2_sf(statistic, df),
    )
