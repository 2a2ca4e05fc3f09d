"""Orders 1 to 3 of Stein's lemma in one kernel."""

from dataclasses import dataclass

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.hermite import Hermite
from sdrformula.core.source import Source
from sdrformula.core.stein import SteinSums
from sdrformula.core.types import Matrix
from sdrformula.methods import responses
from sdrformula.methods.stein import Stein, SteinMoments


@dataclass(frozen=True, kw_only=True)
class Pooled(Stein):
    """M = w₁M₁ + w₂M₂ + w₃M₃, the adjusted kernels of `CF`, each weighted by its precision.

    It finds linear, quadratic and cubic directions together, in the mean or beyond it.
    """

    name = "pooled"
    title = "Pooled Stein estimator, orders 1 to 3"

    @property
    def orders(self) -> tuple[int, ...]:
        return (1, 2, 3)

    def response(self, source: Source) -> responses.Response:
        return responses.waves(source)

    def kernel(self, m: SteinMoments) -> Matrix:
        terms = (_precision(m.sums, r) * m.sums.kernel(r, adjust=True) for r in self.orders)
        return sum(terms, np.zeros(1))


def _precision(sums: SteinSums, order: int) -> float:
    """One over the mean variance of the distinct entries of H_r(z); 1/r! for normal z."""
    if order == 1:
        return 1.0
    source, scale, basis = sums.source, sums.scale, Hermite(order)

    def square(block: Batch) -> float:
        return float(block.weigh(basis.norms(scale.z(block.x))[:, None]).sum())

    variance = source.reduce(square) / source.n
    if order == 3:  # whitening leaves only the third moments with a mean
        ones = SteinSums(source, scale, lambda block: np.ones((block.n, 1)), 1)
        variance -= np.trace(ones.kernel(order))
    # A single two-valued predictor has no variance at order 2, and no evidence there either.
    return basis.width(scale.p) / variance if variance > 1e-10 else 0.0
