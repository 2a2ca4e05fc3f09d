"""Directional regression: the inverse cumulants of orders 1 and 2 together."""

from dataclasses import dataclass

import numpy as np

from sdrformula.engine.cells import identity, outer
from sdrformula.engine.fit import Fit
from sdrformula.engine.hypothesis import ClassicalTest
from sdrformula.engine.scale import Spans
from sdrformula.engine.types import Matrix
from sdrformula.estimators.inverse_cumulants.sliced import SlicedMethod, SliceMoments
from sdrformula.estimators.options import SlicingRule
from sdrformula.estimators.ridge import Ridged
from sdrformula.estimators.survival.methods import RiskSetDirectional


@dataclass(frozen=True, kw_only=True)
class Directional(Ridged, SlicedMethod):
    """Directional regression. It finds SIR's trends and SAVE's symmetry, with less noise than SAVE.

    Parameters
    ----------
    nslices
        How many slices: by default 5, or 2 in each group.
    slicing
        The cutting rule: see `SlicedMethod`.
    pool
        With `group=`, take the groups to share one covariance.
    ridge
        See `SIR`.

    References
    ----------
    Li, B. and Wang, S. (2007). On directional regression for dimension reduction.
    JASA 102, 997–1008.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR, Directional
    >>> x = np.random.default_rng(0).normal(size=(1000, 4))
    >>> res = SDR(x[:, 0] + x[:, 1] ** 2, x, Directional()).fit()
    >>> sorted(res.basis(2).abs().idxmax())
    ['x1', 'x2']
    """

    name = "directional"
    title = "Directional regression"
    order = 2
    support = SlicedMethod.support._replace(censored=True)

    slicing: SlicingRule = "even"

    def kernel(self, m: SliceMoments) -> Matrix:
        """M = 2E[{E(zz′ | y) − I}²] + 2S² + 2 tr(S) S, for S the kernel of SIR."""
        mean = m.cumulant(1)
        second, sir = m.cumulant(2) + outer(mean, mean), m.mean_square(mean)
        trace = np.einsum("...ii", sir)[..., None, None]
        return 2 * (m.mean_square(second - identity(m.p)) + sir @ sir + trace * sir)

    def under_censoring(self) -> RiskSetDirectional:
        return RiskSetDirectional.like(self)

    def default_slices(self, n: int, p: int) -> int:
        return 5

    def _test_spans(self, fit: Fit, spans: Spans, *, trailing: bool) -> list[ClassicalTest]:
        # On noise S is O(1/n), so its terms add power, and nothing to the law of the first.
        name = "Chi-squared test of the directional kernel"
        return self._trace_tests(fit, spans, name, lambda m: self.kernel(m) / 4)
