"""Stein's lemma on transforms of the response, which reach beyond its mean (Dong, section 4)."""

from dataclasses import dataclass, replace

import numpy as np

from sdrformula.engine.cells import identity, side_by_side
from sdrformula.engine.fit import Aim
from sdrformula.engine.hermite import Hermite
from sdrformula.engine.source import Batch, Source
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import check_count
from sdrformula.estimators.options import Flag
from sdrformula.estimators.stein import responses
from sdrformula.estimators.stein.lemma import Stein, SteinMoments
from sdrformula.estimators.stein.responses import Transformed


@dataclass(frozen=True, kw_only=True)
class CF(Stein):
    """Stein's lemma on exp(ity), which reaches the whole central space.

    y enters through its normal scores, so outliers and monotone transforms of it do not matter.

    Parameters
    ----------
    order : int
        1 to 4.
    adjust : bool
        Leave out the terms that pair a row with itself.

    References
    ----------
    Zhu, L. P., Zhu, L. X. and Wen, S. (2010). On dimension reduction in regressions with
    multivariate response. Statistica Sinica 20, 1291–1307.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import CF, SDR
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR(1 / x[:, 1] ** 2, x, CF(order=2)).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "cf"
    title = "Characteristic function estimator"
    space = "central"

    order: int = 1  # type: ignore[misc]  # an option here, and a constant elsewhere
    adjust: Flag = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("order", self.order, 1, 4)

    def kernel(self, m: SteinMoments) -> Matrix:
        """M = Σₖ Dᵣ′Dᵣ over the features."""
        return m.square(self.order, adjust=self.adjust)

    def _transform(self, source: Source) -> Transformed:
        return responses.waves(source)


@dataclass(frozen=True, kw_only=True)
class Moment(CF):
    """Stein's lemma on powers of y, which reaches the central k-th moment space.

    Parameters
    ----------
    k : int
        The highest power, 1 to 8. The default, 2, finds directions in the mean and the variance.
    order
        See `CF`.
    adjust
        See `CF`.

    References
    ----------
    Yin, X. and Cook, R. D. (2002). Dimension reduction for the conditional kth moment in
    regression. Journal of the Royal Statistical Society B 64, 159–175.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR, Moment
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR((x[:, 1] + 3) * x[:, 2], x[:, :2], Moment()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "moment"
    title = "Central k-th moment estimator"

    k: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("k", self.k, 1, 8)

    @property
    def aim(self) -> Aim:
        return Aim("mean" if self.k == 1 else "central", self.order)

    def _transform(self, source: Source) -> Transformed:
        return responses.powers(source, self.k)


@dataclass(frozen=True, kw_only=True)
class Pooled(Stein):
    """Orders 1 to 3 of `CF` in one kernel: linear, quadratic and cubic directions together.

    References
    ----------
    The pooling is our own. Its parts are in Dong, Y., A note on moment-based sufficient dimension
    reduction estimators, section 4.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR, Pooled
    >>> x = np.random.default_rng(0).normal(size=(2000, 3))
    >>> SDR(x[:, 1] ** 3 - 3 * x[:, 1], x, Pooled()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "pooled"
    title = "Pooled Stein estimator, orders 1 to 3"
    order = 3
    space = "central"

    def kernel(self, m: SteinMoments) -> Matrix:
        """M = M₁ + w₂M₂ + w₃M₃: the adjusted kernels of `CF`, each weighted by its precision."""
        scale, features = m.scale, m.features

        def with_constant(block: Batch) -> Matrix:
            return side_by_side([features(block), np.ones((block.n, 1))])

        def norms(block: Batch) -> Vector:
            z = scale.z(block.x)
            return block.weigh(np.array([Hermite(r).norms(z) for r in (2, 3)]).T).sum(axis=0)

        # Whitening leaves only H₃ with a mean, which is the tensor of a constant feature.
        extended = replace(m, features=with_constant, covariance=identity(m.k + 1))
        third, skewness = extended.squares(3, [slice(m.k), slice(m.k, None)])
        variance = m.source.reduce(norms) / m.source.n - [0, skewness.trace()]
        w2, w3 = _precision(2, m.p, variance[0]), _precision(3, m.p, variance[1])
        kernel = m.square(1) + w2 * m.square(2) + w3 * third
        return m.without_own_terms(kernel, {1: 1.0, 2: w2, 3: w3})

    def _transform(self, source: Source) -> Transformed:
        return responses.waves(source)

    def _orders(self) -> tuple[int, ...]:
        return (1, 2, 3)


def _precision(order: int, p: int, variance: float) -> float:
    """One over the mean variance of the distinct entries of Hᵣ(z); 1/r! for normal z."""
    # A single two-valued predictor has no variance at order 2, and no evidence there either.
    return Hermite(order).width(p) / variance if variance > 1e-10 else 0.0
