"""Sliced average third-moment estimation: the inverse cumulant of order 3."""

from dataclasses import dataclass

import numpy as np

from sdrformula.engine.cells import identity
from sdrformula.engine.fit import Fit
from sdrformula.engine.hypothesis import ClassicalTest
from sdrformula.engine.scale import Spans
from sdrformula.engine.slicing import Slices
from sdrformula.engine.spectrum import inverse_root
from sdrformula.engine.tensors import cheaper_by_pairs, distinct_entries, transform
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError
from sdrformula.estimators.inverse_cumulants.sliced import (
    SlicedMethod,
    SliceMoments,
    ThinSlices,
    lower_terms,
    square_of_cubes,
)
from sdrformula.estimators.options import Flag, SlicingRule


@dataclass(frozen=True, kw_only=True)
class SAT(SlicedMethod):
    """Sliced average third-moment estimation. It finds classes that differ only in skewness.

    Parameters
    ----------
    nslices
        How many slices: by default 5, or 2 in each group.
    slicing
        The cutting rule: see `SlicedMethod`.
    pool
        With `group=`, take the groups to share one covariance.
    adjust : bool
        Whiten each slice on its own, and subtract the skewness of all the rows. The published
        kernel ranks a linear direction last, and is drawn to skewed predictors.

    References
    ----------
    Yin, X. and Cook, R. D. (2003). Estimating the central subspace via inverse third moment.
    Biometrika 90, 113–125.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SAT, SDR
    >>> x, y = np.random.default_rng(0).normal(size=(2000, 3)), np.arange(2000) % 2 == 0
    >>> x[:, 1] = np.where(y, 1, -1) * (x[:, 1] ** 2 - 1)  # mirror images
    >>> SDR(y, x, SAT()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "sat"
    title = "Sliced average third-moment estimation"
    order = 3

    slicing: SlicingRule = "even"
    adjust: Flag = False

    def kernel(self, m: SliceMoments) -> Matrix:
        """M_SAT = E{K₃′K₃}: Dong's Propositions 1 and 2, part 3, with K₃ as in equation (7)."""
        if self.adjust:
            return _excess_skewness(m)
        if isinstance(m, ThinSlices):  # the same, without forming a p × p × p array
            return m.square(3)
        return m.mean_square(m.cumulant(3))

    def default_slices(self, n: int, p: int) -> int:
        return 5

    def notes(self, fit: Fit) -> list[str]:
        return [] if self.adjust else self._adjustment_notes(fit)

    def _thin(self, slices: Slices, p: int) -> bool:
        n, h = len(slices.codes), slices.count
        pairs = 4.0 * n * n if self.adjust else float(np.sum(np.bincount(slices.codes) ** 2.0))
        by_tensors = 2 * n * distinct_entries(p, 3) + 2 * h * p**4 * (1 + 3 * self.adjust)
        what = f"SAT with {p} columns and {h} slices"
        return cheaper_by_pairs(what, pairs * (4 * p + 200), by_tensors, 2 * h * p**3)

    def _test_spans(self, fit: Fit, spans: Spans, *, trailing: bool) -> list[ClassicalTest]:
        name = "Chi-squared test of the third cumulants"
        return self._trace_tests(fit, spans, name, lambda m: m.square(3) / 6)


def _excess_skewness(m: SliceMoments) -> Matrix:
    """The mean square of K₃ for each slice whitened on its own, less K₃ of all the rows."""
    mean, covariance = m.cumulant(1), m.cumulant(2)
    if np.linalg.eigvalsh(covariance).min() < 1e-10:
        raise DataError(
            "adjust=True whitens each slice, and in one of them the predictors are collinear: "
            f"it has no more rows than the {m.p} columns, or a column is constant there. "
            "Use fewer slices or predictors."
        )
    whiteners = inverse_root(covariance)
    if not isinstance(m, ThinSlices):
        overall = np.tensordot(m.share, m.cumulant(3) + lower_terms(mean, covariance), 1)
        return m.mean_square(transform(m.cumulant(3), whiteners, 3) - overall)
    # Each slice's excess is a signed sum of cubes: of its whitened rows, and of all of z.
    rows, weights, root = [], [], np.sqrt(m.share)
    for h, (b, w) in enumerate(m.centred):
        rows += [b @ whiteners[h], b + mean[h]]
        weights += [np.outer(w, root * identity(len(root))[h]), np.outer(w, -m.share[h] * root)]
    return square_of_cubes(np.vstack(rows), np.vstack(weights))
