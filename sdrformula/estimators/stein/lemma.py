"""The mean derivatives Dᵣ = E{F Hᵣ(z)} of Dong's Proposition 4, for K features F of y.

`Stein` transforms y, standardises x and tests what is left as noise. A kernel reads `SteinMoments`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import factorial
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from sdrformula.engine.cells import cross, identity, scatter, times
from sdrformula.engine.counts import in_proportion
from sdrformula.engine.fit import Aim, Fit
from sdrformula.engine.hermite import Hermite, squared_norms
from sdrformula.engine.hypothesis import ClassicalTest, Mixture, chi2_sf
from sdrformula.engine.scale import Scale, Spans
from sdrformula.engine.source import Batch, Source
from sdrformula.engine.standardize import standardize
from sdrformula.engine.tensors import (
    cheaper_by_pairs,
    contract,
    distinct_entries,
    pair_kernel,
    power_sums,
    unpack,
)
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.errors import DataError, SDRError, check_count
from sdrformula.estimators.kernel import KernelMethod, Measured
from sdrformula.estimators.stein import responses
from sdrformula.estimators.stein.responses import Features, Mixed, Transformed, whitener


@dataclass(frozen=True, eq=False)
class SteinMoments:
    """K centred features F of the response beside the standardised predictors: what a kernel reads.

    Attributes
    ----------
    covariance : (K, K)
        Of the features.
    n, p, k : int
        The numbers of observations, predictors and features.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR
    >>> x = np.random.default_rng(0).normal(size=(100_000, 1))
    >>> m = SDR(x[:, 0] ** 2, x, "phdy").fit().raw.estimate.moments
    >>> m.derivative(2).round(1)
    array([[[2.]]])
    """

    source: Source
    scale: Scale
    features: Features
    covariance: Matrix
    slope: Matrix  # D₁, which is summed with the scale

    @property
    def n(self) -> int:
        return self.source.outcomes().nobs

    @property
    def p(self) -> int:
        return self.scale.p

    @property
    def k(self) -> int:
        return int(self.covariance.shape[-1])

    @property
    def variance(self) -> Vector:
        """Of the first feature, as an array of one number."""
        return self.covariance[..., 0, :1]

    @property
    def is_linear(self) -> bool:
        """Whether a regression on z leaves nothing of the features but rounding error."""
        return bool(np.vdot(self.slope, self.slope) >= (1 - 1e-13) * self.covariance.trace())

    def derivative(self, order: int, basis: Matrix | None = None) -> Tensor:
        """Dᵣ = E{F Hᵣ(z)} for r from 1 to 4, as (K, p, …, p); with `basis`, for z @ basis."""
        check_count("order", order, 1, 4)
        if order == 1:
            return self.slope if basis is None else self.slope @ basis
        scale, features = self.scale, self.features
        p = self.p if basis is None else basis.shape[1]
        late = order == 2 and scale.stable and basis is None  # whiten the sums, not the rows

        def block_sums(block: Batch) -> tuple[Tensor, Tensor]:
            z = block.x - scale.mean if late else scale.z(block.x, basis)
            if late and isinstance(features, _Residual):  # it need not centre x again
                f = block.weigh(features.of_centred(block, z))
            else:
                f = block.weigh(features(block))
            return _raw(z, f, order), _raw(z, f, order - 2)

        top, lower = self.source.reduce(block_sums, 4096 if order > 2 else 0)
        if late:
            top = scale.whiten.T @ top @ scale.whiten
        tensor = unpack(top, p, order) if order > 2 else top
        # Hᵣ is the r-th power less a lower term on the diagonal of each pair of axes. At order 3
        # these are the three terms that M_Y subtracts in equation (9). H₄'s constant term adds
        # nothing, since F is centred.
        for pair in combinations(range(-order, 0), 2):
            np.moveaxis(tensor, pair, (-2, -1))[..., range(p), range(p)] -= lower[..., None]
        tensor /= self.source.n
        return tensor

    def square(self, order: int, *, adjust: bool = False) -> Matrix:
        """Σₖ Dᵣ′Dᵣ, p × p. With `adjust`, less each observation's pairing with itself."""
        (kernel,) = self.squares(order, [slice(None)])
        return self.without_own_terms(kernel, {order: 1.0}) if adjust else kernel

    def residual(self) -> "SteinMoments":
        """The moments of what a linear regression on z leaves of the features."""
        if self.is_linear:
            raise DataError(
                "The response is an exact linear function of the predictors, so its residuals are "
                '0. Use method="ols".'
            )
        features = _Residual(self.features, self.scale, self.slope)
        covariance = self.covariance - self.slope @ self.slope.T
        return SteinMoments(self.source, self.scale, features, covariance, 0 * self.slope)

    def whitened(self) -> "SteinMoments":
        """The moments of the same span of features, with covariance I."""
        mix = whitener(self.covariance, mean := np.zeros(self.k))
        features, eye = Mixed(self.features, mean, mix), identity(mix.shape[1])
        return replace(self, features=features, covariance=eye, slope=mix.T @ self.slope)

    def mean_square(self) -> float:
        """The mean of |F|², from the rows: a residual's `variance` can have lost its digits."""
        features = self.features
        return float(self.source.reduce(lambda b: b.weigh(features(b) ** 2).sum()) / self.source.n)

    def squares(self, order: int, parts: list[slice], basis: Matrix | None = None) -> list[Matrix]:
        """`square` for each part of the features, in whichever form is the cheaper."""
        n = self.source.n
        if not use_pairs(n, self.p if basis is None else basis.shape[1], self.k, order):
            tensors = self.derivative(order, basis)
            return [contract(tensors[part]) for part in parts]
        rows = self.source.take(np.arange(n))
        z, f = self.scale.z(rows.x, basis), rows.weigh(self.features(rows)) / n
        return [pair_kernel(z, f[:, part], Hermite(order).contraction) for part in parts]

    def without_own_terms(self, kernel: Matrix, shares: dict[int, float]) -> Matrix:
        """Take each observation's pairing with itself, which is noise, from a sum of squares.

        `shares` gives the multiple of each order's square that the sum holds.
        """
        n, scale, features = self.source.n, self.scale, self.features

        def own_terms(block: Batch) -> tuple[Matrix, float]:
            z, pairs = scale.z(block.x), block.squared_weights()
            size, s = pairs * squared_norms(features(block)), squared_norms(z)
            along, level = np.zeros(block.n), 0.0
            for order, share in shares.items():
                a, b, c = Hermite(order).contraction(s, 2 * s, scale.p)
                along, level = along + share * (a - 2 * b), level + share * np.sum(size * c)
            return scatter(z, size * along) + level * identity(scale.p), float(pairs.sum())

        diagonal, own_pairs = self.source.reduce(own_terms)
        return (n**2 * kernel - diagonal) / (n**2 - own_pairs)

    def norms(self, order: int, spans: Spans) -> Vector:
        """Σₖ ‖Dᵣ‖² within each of the `spans`."""
        (basis, columns), bases, p = spans, spans.bases(), spans.basis.shape[1]
        # One tensor serves every span in one pass, unless it is far larger than theirs together.
        needed = sum(distinct_entries(b.shape[1], order) for b in bases)
        wasteful = distinct_entries(p, order) > needed + 10 * p * len(bases)
        if wasteful or use_pairs(self.source.n, p, self.k, order):
            return np.array([self.squares(order, [slice(None)], b)[0].trace() for b in bases])
        squares = self.derivative(order, basis) ** 2
        return np.array([squares[:, *[span] * order].sum() for span in columns])


def use_pairs(n: int, p: int, k: int, order: int) -> bool:
    """Whether to sum over pairs of rows. A job too large for both forms is refused here."""
    if order < 3:
        return False
    by_pairs = n * n * (4 * p + 2 * k + 300)
    by_tensors = 2 * n * k * distinct_entries(p, order) + 2 * k * p ** (order + 1)
    return cheaper_by_pairs(f"Order {order} with {p} columns", by_pairs, by_tensors, k * p**order)


@dataclass(frozen=True, eq=False)
class _Residual:
    features: Features
    scale: Scale
    slope: Matrix

    def __call__(self, block: Batch) -> Matrix:
        return self.of_centred(block, block.x - self.scale.mean)

    def of_centred(self, block: Batch, centred: Matrix) -> Matrix:
        return self.features(block) - times(centred, self.scale.whiten @ self.slope.T)


def _raw(z: Matrix, f: Matrix, order: int) -> Tensor:
    """Σᵢ fᵢₖ zᵢ^order; packed for orders 3 and 4."""
    if order > 2:
        return power_sums(z, f, order)
    if order == 2:
        return np.stack([scatter(z, column) for column in f.T])
    return cross(f, z) if order == 1 else np.add.reduce(f)


@dataclass(frozen=True, kw_only=True)
class Stein(KernelMethod):
    """The base of every kernel on the mean derivatives Dᵣ = E{F Hᵣ(z)} of Stein's lemma.

    To try an estimator of your own, subclass it and set `order`, from 1 to 4. Then define
    `features(y)` to choose F, or `kernel(m)` on a `SteinMoments`, or both. Any annotated attribute
    is an option. Weights, results, tests and resampling follow.

    References
    ----------
    Dong, Y. A note on moment-based sufficient dimension reduction estimators, sections 3 and 4.

    Examples
    --------
    pHd on a clipped response, which a few wild values cannot lead astray:

    >>> import numpy as np
    >>> from sdrformula import SDR, Stein
    >>> class ClippedPHD(Stein):
    ...     name, order = "clipped", 2
    ...     share: float = 0.05
    ...
    ...     def features(self, y):
    ...         return np.clip(y, *np.quantile(y, [self.share, 1 - self.share]))
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(500, 3))
    >>> y = x[:, 1] ** 2 + rng.standard_cauchy(500)
    >>> SDR(y, x, ClippedPHD(share=0.1)).fit().params["Dir1"].idxmax()
    'x2'
    """

    order: ClassVar[int] = 2
    space: ClassVar[Literal["mean", "central"]] = "mean"

    @property
    def aim(self) -> Aim:
        return Aim("central" if self._has_features() else self.space, self.order)

    def features(self, y: Vector) -> ArrayLike:
        """F: one or more functions of the whole response, (n,) or (n, K). They are centred next."""
        return y

    def kernel(self, m: SteinMoments) -> Matrix:
        """M = Σₖ Dᵣ′Dᵣ over the features: Dong's Proposition 4, and section 4."""
        return m.square(self.order)

    def measure(self, source: Source) -> Measured:
        check_count("order", self.order, 1, 4)
        transform = self._users_features if self._has_features() else self._transform
        transformed, features, covariance = transform(source)
        k = len(covariance)
        use_pairs(source.n, len(source.schema.columns), k, self.order)  # or refuse
        scale, moments = standardize(transformed, features=features, ridge=self._ridge(source))
        assert moments.cross is not None
        m = SteinMoments(transformed, scale, features, covariance, moments.cross)
        return Measured(scale, m, k if self.order == 1 else scale.p)

    def _transform(self, source: Source) -> Transformed:
        """The built-in F. Unlike `features`, it can work a block of rows at a time."""
        return responses.centred(source)

    def _has_features(self) -> bool:
        return type(self).features is not Stein.features

    def _users_features(self, source: Source) -> Transformed:
        name, rows = type(self).__name__, source.outcomes()
        if not (self._is_users() or type(self).kernel is Stein.kernel):
            raise SDRError(f"{name} inherits a kernel with features of its own. Subclass Stein.")
        shown, first = in_proportion(rows.counts)
        y = rows.y[shown, 0].copy()
        f, n = np.asarray(self.features(y), dtype=float), len(y)
        if f.ndim not in (1, 2) or len(f) != n or not f.size:
            raise SDRError(f"{name}.features must return {n} rows, as in y, not shape {f.shape}.")
        if not (np.isfinite(f).all() and np.ptp(f, axis=0).any()):
            raise DataError(f"{name}.features returned values that are constant, or not finite.")
        return responses.centred(source, f.reshape(n, -1)[first])

    def _orders(self) -> tuple[int, ...]:
        return (self.order,)

    def _test_trailing(self, fit: Fit, count: int) -> list[ClassicalTest]:
        m, orders = fit.spectrum.moments, self._orders()
        white, tests = m.whitened(), []
        count = min(count, white.k) if orders == (1,) else count
        spans = Spans.trailing(fit.spectrum.vectors, count)
        # At order 1, each direction that the null allows uses up one combination of the features.
        # What it leaves is χ² only if the kernel weighs all the combinations alike.
        alike = orders == (1,) and np.allclose(m.covariance / m.variance, np.eye(m.k))
        for j, (statistic, entries) in enumerate(standardized_norms(white, orders, spans)):
            df = (white.k - j if orders == (1,) else white.k) * sum(entries)
            valid = j == 0 or alike or 1 not in orders
            tests.append(norm_test(fit, statistic, df, chi2_sf(statistic, df) if valid else None))
        return tests

    def _test_contrasts(
        self, fit: Fit, contrasts: Sequence[Matrix], d: int | None
    ) -> list[ClassicalTest]:
        m, orders, tests = fit.spectrum.moments.whitened(), self._orders(), []
        # At order 1 the noise is only what the regression leaves of the features.
        left = 1 - np.linalg.eigvalsh(m.slope @ m.slope.T)
        weights = [left if order == 1 else np.ones(m.k) for order in orders]
        for statistic, entries in standardized_norms(m, orders, m.scale.spans(contrasts)):
            law = Mixture.of(np.concatenate(list(map(np.tile, weights, entries))))
            tests.append(norm_test(fit, statistic, m.k * sum(entries), law.sf(statistic)))
        return tests


def standardized_norms(
    m: SteinMoments, orders: tuple[int, ...], spans: Spans
) -> list[tuple[float, list[int]]]:
    """For each span, n Σ ‖Dᵣ‖²/r! within it, and the number of distinct entries at each order.

    For normal noise and a feature of variance 1, each distinct entry adds a χ² on 1 df.
    """
    statistics = sum(m.n * m.norms(r, spans) / factorial(r) for r in orders)
    entries = ([distinct_entries(b.shape[1], r) for r in orders] for b in spans.bases())
    return list(zip(np.asarray(statistics).tolist(), entries, strict=True))


def norm_test(fit: Fit, statistic: float, df: int, pvalue: float | None) -> ClassicalTest:
    """The record of a test on `standardized_norms`."""
    return ClassicalTest(
        name="Chi-squared test of the mean derivatives",
        assumes="normal predictors and constant variance",
        statistic=statistic,
        df=df,
        pvalue_normal=None if fit.weighted else pvalue,
    )
