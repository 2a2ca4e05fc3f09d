"""Principal Hessian directions: Stein's lemma of order 2, with signed eigenvalues."""

from dataclasses import dataclass, replace

import numpy as np

from sdrformula.engine.fit import Fit
from sdrformula.engine.hypothesis import ClassicalTest, Mixture, chi2_sf
from sdrformula.engine.sandwich import Part, sandwich_laws
from sdrformula.engine.tensors import distinct_entries
from sdrformula.engine.types import Matrix, Vector
from sdrformula.estimators.options import MixtureTail
from sdrformula.estimators.ridge import Ridged
from sdrformula.estimators.stein.lemma import Stein, SteinMoments, norm_test
from sdrformula.estimators.stein.responses import Features


@dataclass(frozen=True, kw_only=True)
class PHDY(Ridged, Stein):
    """Principal Hessian directions on the response. It finds curvature in the mean.

    An eigenvalue's sign says which way the surface bends.

    Parameters
    ----------
    ridge
        See `SIR`.

    References
    ----------
    Li, K.-C. (1992). On principal Hessian directions for data visualization and dimension
    reduction: another application of Stein's lemma. JASA 87, 1025–1039.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import PHDY, SDR
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR(x[:, 1] ** 2, x, PHDY()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "phdy"
    title = "Principal Hessian directions, on the response"
    order = 2
    signed = True

    def kernel(self, m: SteinMoments) -> Matrix:
        """M_P = E{(y − ȳ) zz′} = D₂, the mean Hessian: Dong's equation (9).

        His M_PHD is its square, which has the same eigenvectors.
        """
        return m.derivative(2)[..., 0, :, :]

    def _strength(self, eigenvalues: Vector, m: SteinMoments) -> Vector:
        return eigenvalues**2 / (2 * m.n / (m.n - 1) * m.variance)

    def _test_trailing(self, fit: Fit, count: int) -> list[ClassicalTest]:
        return _normal_tests(fit, count, _variance(fit.spectrum.moments))


@dataclass(frozen=True, kw_only=True)
class PHD(PHDY):
    """Principal Hessian directions on the OLS residuals: dr's "phdres" and "phd".

    Removing the linear trend leaves the mean Hessian as it is, with less noise.

    Parameters
    ----------
    ridge
        See `SIR`.
    chi2approx
        See `SIR`.

    References
    ----------
    Li, K.-C. (1992). On principal Hessian directions for data visualization and dimension
    reduction: another application of Stein's lemma. JASA 87, 1025–1039.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import PHD, SDR
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR(5 * x[:, 0] + x[:, 1] ** 2, x, PHD()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "phdres"
    title = "Principal Hessian directions, on residuals"

    chi2approx: MixtureTail = "bx"

    def kernel(self, m: SteinMoments) -> Matrix:
        """M = E(e zz′): Dong's M_P, with the OLS residual e for y − ȳ."""
        return m.residual().derivative(2)[..., 0, :, :]

    def _strength(self, eigenvalues: Vector, m: SteinMoments) -> Vector:
        return super()._strength(eigenvalues, m if self._is_users() else m.residual())

    def _test_trailing(self, fit: Fit, count: int) -> list[ClassicalTest]:
        """With Cook's χ² mixtures, which take the variance of e zz′ from the rows."""
        estimate, m = fit.spectrum, fit.spectrum.moments.residual()
        tests = _normal_tests(fit, count, variance := _variance(m))
        if fit.weighted:
            return tests
        scale, vectors, all_of = m.scale, estimate.vectors, slice(None)

        def laws(e: Features, parts: list[Part]) -> list[Mixture]:
            return sandwich_laws(
                m.source,
                lambda block: (e(block), scale.z(block.x, vectors)),
                2,
                parts,
                third=self.chi2approx == "wood",
            )

        squares = estimate.eigenvalues**2
        parts = [Part(all_of, slice(j, None), float(squares[j:].sum())) for j in range(count)]
        tests = [
            replace(t, pvalue_general=law.times(0.5 / variance).sf(t.statistic, self.chi2approx))
            for t, law in zip(tests, laws(m.features, parts), strict=True)
        ]
        (independent,) = laws(lambda block: np.ones((block.n, 1)), [Part(all_of, all_of)])
        tail = independent.times(0.5).sf(tests[0].statistic, self.chi2approx)
        return [replace(tests[0], pvalue_indep=tail), *tests[1:]]


def _variance(m: SteinMoments) -> float:
    return m.mean_square() * m.n / (m.n - 1)


def _normal_tests(fit: Fit, count: int, variance: float) -> list[ClassicalTest]:
    """n Σ λ²/(2 variance), over the eigenvalues past the first m."""
    tests = []
    for m in range(count):
        trailing = fit.spectrum.eigenvalues[m:]
        statistic = float(fit.nobs * trailing @ trailing / (2 * variance))
        df = distinct_entries(len(trailing), 2)
        test = norm_test(fit, statistic, df, chi2_sf(statistic, df))
        tests.append(replace(test, name="Li's chi-squared test"))
    return tests
