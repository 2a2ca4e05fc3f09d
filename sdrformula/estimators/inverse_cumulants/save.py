"""Sliced average variance estimation: the inverse cumulant of order 2."""

from dataclasses import dataclass, replace

import numpy as np

from sdrformula.engine.cells import identity, scatter
from sdrformula.engine.fit import Fit
from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.hypothesis import ClassicalTest
from sdrformula.engine.sandwich import Part, sandwich_laws
from sdrformula.engine.scale import Spans
from sdrformula.engine.slicing import Slices
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError, UnsupportedError
from sdrformula.estimators.inverse_cumulants.sliced import SlicedMethod, SliceMoments, ThinSlices
from sdrformula.estimators.options import Flag, MixtureTail
from sdrformula.estimators.ridge import Ridged
from sdrformula.estimators.survival.methods import RiskSetSAVE


@dataclass(frozen=True, kw_only=True)
class SAVE(Ridged, SlicedMethod):
    """Sliced average variance estimation. It finds the symmetric structure that SIR misses.

    Parameters
    ----------
    nslices
        As for `SIR`, though SAVE needs more rows in each slice.
    slicing
        The cutting rule: see `SlicedMethod`.
    pool
        With `group=`, take the groups to share one covariance.
    adjust : bool
        Remove the bias that small slices cause (Li and Zhu 2007).
    ridge
        See `SIR`.
    chi2approx
        See `SIR`.

    References
    ----------
    Cook, R. D. and Weisberg, S. (1991). Discussion of "Sliced inverse regression for dimension
    reduction". JASA 86, 328–332.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SAVE, SDR
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR(x[:, 1] ** 2, x, SAVE(nslices=5)).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "save"
    title = "Sliced average variance estimation"
    order = 2
    support = SlicedMethod.support._replace(censored=True)

    adjust: Flag = False
    chi2approx: MixtureTail = "bx"

    def kernel(self, m: SliceMoments) -> Matrix:
        """M_SAVE = E[{I − Var(z | y)}²]: Dong's Propositions 1 and 2, part 2."""
        if self.adjust:
            return _unbiased(m)
        if isinstance(m, ThinSlices):  # the same, without forming a covariance
            return m.square(2)
        return m.mean_square(identity(m.p) - m.cumulant(2))

    def under_censoring(self) -> RiskSetSAVE:
        return RiskSetSAVE.like(self)

    def _thin(self, slices: Slices, p: int) -> bool:
        return p > 50 and len(slices.codes) < slices.count * p

    def _test_spans(self, fit: Fit, spans: Spans, *, trailing: bool) -> list[ClassicalTest]:
        name = "Shao, Cook and Weisberg's test"
        tests = self._trace_tests(fit, spans, name, lambda m: m.square(2) / 2)
        if fit.weighted or fit.slices.group is not None:
            return tests
        # The general law takes the variance of zz′ from the rows, not from normal theory.
        n, scale = fit.nobs, fit.spectrum.scale
        laws = sandwich_laws(
            fit.source,
            lambda block: (np.ones((block.n, 1)), scale.z(block.x, spans.basis)),
            2,
            [Part(slice(None), span) for span in spans.columns],
            third=self.chi2approx == "wood",
        )
        factor = n / (2 * (n - 1)) if trailing else 0.5  # dr's two tests differ in divisor
        laws = [law.times(factor, fit.slices.contrasts) for law in laws]
        return [
            replace(test, pvalue_general=law.sf(test.statistic, self.chi2approx))
            for test, law in zip(tests, laws, strict=True)
        ]


def _unbiased(m: SliceMoments) -> Matrix:
    """Σ shareₕ (I − 2S + k₁S² − k₂V), where k₁S² − k₂V estimates Var(z | y)² without bias.

    S is the slice's covariance with divisor c − 1, and V its mean of |r|²rr′ over centred rows r.
    """
    if m.rows is None or m.rows.scale.ridge:
        raise UnsupportedError("adjust= cannot be combined with group= or ridge=.")
    (source, scale, slices), means = m.rows, m.cumulant(1)
    if slices.sizes.min() < 2:
        raise DataError("adjust=True needs two rows in every slice. Use fewer slices or classes.")
    c, rows = slices.sizes.astype(float), source.outcomes()
    if rows.weighted:  # the effective number of observations
        c = (source.n * m.share) ** 2 / np.bincount(slices.codes, rows.squared_weights())
    k2, inflate = (c - 1) / ((c - 1) ** 2 + 1), c / (c - 1)
    lead = c * k2 * inflate**2

    def remainder(block: Batch) -> Matrix:
        h = block.labels
        r = scale.z(block.x) - means[h]
        factor = 2 * (lead - inflate)[h] - k2[h] * squared_norms(r)
        return scatter(r, block.weigh(factor[:, None])[:, 0])

    rest = slices.label(source).reduce(remainder) / source.n
    return replace(m, share=m.share * lead).square(2) + rest + m.share @ (1 - lead) * identity(m.p)
