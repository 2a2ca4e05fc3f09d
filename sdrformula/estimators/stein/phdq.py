"""Principal Hessian directions from a fitted quadratic (Li 1992), and the F test of its rank."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.linalg import cho_solve, lapack, solve_triangular

from sdrformula.engine.fit import Fit
from sdrformula.engine.hermite import Hermite
from sdrformula.engine.hypothesis import ClassicalTest
from sdrformula.engine.source import Batch, Source, in_strips
from sdrformula.engine.tensors import distinct_entries
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import DataError, check_memory, check_work
from sdrformula.estimators.kernel import Measured
from sdrformula.estimators.stein.lemma import Stein, SteinMoments


@dataclass(frozen=True, kw_only=True)
class PHDQ(Stein):
    """Principal Hessian directions from the least squares fit y = a + b′z + z′Mz.

    As in dr, M is half the Hessian. The fit needs more than (p + 1)(p + 2)/2 rows.

    References
    ----------
    Li, K.-C. (1992). On principal Hessian directions for data visualization and dimension
    reduction: another application of Stein's lemma. JASA 87, 1025–1039.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import PHDQ, SDR
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR(x[:, 1] ** 2 + np.sin(9 * x[:, 0]), x, PHDQ()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "phdq"
    title = "Principal Hessian directions, from a quadratic fit"
    order = 2
    signed = True

    def measure(self, source: Source) -> Measured:
        terms = distinct_entries(len(source.schema.columns) + 1, 2)
        what, remedy = f"A quadratic with {terms} terms", 'Use method="phdres".'
        check_memory(what, 5 * terms**2, remedy)
        check_work(what, source.n * terms**2, remedy)
        return super().measure(source)

    def kernel(self, m: SteinMoments) -> Matrix:
        """The M of the quadratic, which for normal z estimates D₂/2."""
        p, (factor, cross) = m.p, _normal_equations(m, None)
        rows, columns = np.triu_indices(p)
        upper = np.zeros((p, p))
        # The features are z² − 1 and √2·zz′, and each product is counted twice in z′Mz.
        upper[rows, columns] = cho_solve((factor, False), cross)[p + 1 :]
        return (upper + upper.T) / np.where(np.eye(p), 2, np.sqrt(2))

    def _strength(self, eigenvalues: Vector, m: SteinMoments) -> Vector:
        return 2 * eigenvalues**2 / m.variance

    def _test_trailing(self, fit: Fit, count: int) -> list[ClassicalTest]:
        m, vectors = fit.spectrum.moments, fit.spectrum.vectors
        source, scale, y = m.source, m.scale, m.features
        factor, cross = _normal_equations(m, vectors)
        # In the eigenbasis the terms under test come last, so their effects are a tail.
        effects = solve_triangular(factor, cross, trans="T")
        slope = solve_triangular(factor, effects)

        def squared_error(block: Batch) -> float:
            residual = y(block) - (slope @ _design(scale.z(block.x, vectors)))[:, None]
            return float(block.weigh(residual**2).sum())

        left = m.n - len(cross)
        # An exact quadratic leaves only rounding, which must not count as evidence.
        error = max(
            source.reduce(in_strips(squared_error, len(cross))), 1e-22 * float(effects @ effects)
        )
        df = [distinct_entries(scale.p - j, 2) for j in range(count)]
        statistics = [float(effects[-k:] @ effects[-k:] / k / (error / left)) for k in df]
        return [
            ClassicalTest(
                name="F test of the quadratic terms",
                assumes="a quadratic mean, and normal errors of constant variance",
                statistic=statistic,
                df=k,
                # The F law would take case weights for inverse variances.
                pvalue_normal=None
                if fit.weighted
                else float(scipy.special.fdtrc(k, left, statistic)),
            )
            for statistic, k in zip(statistics, df, strict=True)
        ]


def _design(z: Matrix) -> Matrix:
    """The intercept, linear and quadratic terms, with a column for each row."""
    return np.vstack([np.ones(len(z)), z.T, Hermite(2).explicit(z)])


def _normal_equations(m: SteinMoments, rotation: Matrix | None) -> tuple[Matrix, Vector]:
    """The Cholesky factor of X′X, and X′y, for the quadratic in z turned by `rotation`."""
    source, scale, y = m.source, m.scale, m.features
    terms = distinct_entries(scale.p + 1, 2)
    if m.n <= terms:
        raise DataError(
            f'method="phdq" fits a quadratic with {terms} terms, and there are only {m.n} '
            'rows. Use fewer predictors, or method="phdres".'
        )

    def block_sums(block: Batch) -> tuple[Matrix, Vector]:
        design = _design(scale.z(block.x, rotation)).T
        return block.weigh(design).T @ design, block.weigh(y(block))[:, 0] @ design

    gram, cross = source.reduce(in_strips(block_sums, min(terms, 512)))
    factor, failed = lapack.dpotrf(gram)
    if failed or (factor.diagonal() ** 2 < 1e-11 * gram.diagonal().max()).any():
        raise DataError(
            'method="phdq" cannot tell the terms of the quadratic apart: a predictor takes only '
            'two values, or is a square or product of others. Drop it, or use method="phdres".'
        )
    return factor, cross
