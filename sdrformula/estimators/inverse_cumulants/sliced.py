"""The inverse cumulants K₁, K₂ and K₃ of Dong's equation (6), in each slice of the response.

`SlicedMethod` slices y, standardises x and sums within the slices. A kernel reads `SliceMoments`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from sdrformula.engine.cells import by_cell, identity, outer
from sdrformula.engine.fit import Aim, Fit, Support
from sdrformula.engine.hypothesis import NORMAL, ClassicalTest, chi2_sf
from sdrformula.engine.scale import GroupScales, Scale, Spans, group_scales, project
from sdrformula.engine.slicing import Slices, dr_default, make_slices, within_reach
from sdrformula.engine.source import Batch, Schema, Source
from sdrformula.engine.standardize import slice_and_standardize
from sdrformula.engine.tensors import distinct_entries, pair_kernel, power_sums, transform, unpack
from sdrformula.engine.threads import sum_in_threads, tiles
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.errors import DataError, SDRError, UnsupportedError, check_count, check_memory
from sdrformula.estimators.kernel import KernelMethod, Measured
from sdrformula.estimators.options import Flag, SliceCounts, SlicingRule


class SlicedRows(NamedTuple):
    """The rows behind some cumulants."""

    source: Source
    scale: Scale
    slices: Slices


@dataclass(frozen=True, eq=False)
class SliceMoments:
    """The cumulants of the standardised predictors z in each of h slices: what a kernel reads.

    Attributes
    ----------
    share : (h,)
        Each slice's share of the rows, or of their weight.
    p : int
        The number of predictors.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SliceMoments
    >>> m = SliceMoments(np.array([0.5, 0.5]), (np.array([[-1.0, 0], [1, 0]]),))
    >>> m.mean_square(m.cumulant(1))
    array([[1., 0.],
           [0., 0.]])
    """

    share: Vector
    _cumulants: tuple[Tensor, ...]
    rows: SlicedRows | None = field(default=None, kw_only=True, repr=False)

    @property
    def p(self) -> int:
        return int(self._cumulants[0].shape[-1])

    def cumulant(self, order: int) -> Tensor:
        """The means (h, p), covariances (h, p, p) or third central moments (h, p, p, p)."""
        if not 1 <= order <= len(self._cumulants):
            raise SDRError(
                f"cumulant({order}) was not summed: set the method's order, from 1 to 3."
            )
        return self._cumulants[order - 1]

    def mean_square(self, k: Tensor) -> Matrix:
        """E{KK′} = Σ shareₕ KₕKₕ′, for a vector or symmetric array in each slice, as p rows."""
        root = np.sqrt(self.share).reshape(*self.share.shape, *[1] * (k.ndim - self.share.ndim))
        flat = (root * k).reshape(*self.share.shape[:-1], -1, self.p)
        return flat.mT @ flat

    def square(self, order: int) -> Matrix:
        """The `mean_square` of the cumulant, less that of N(0, I): as in SIR, SAVE and SAT."""
        k = self.cumulant(order)
        return self.mean_square(k - identity(self.p) if order == 2 else k)

    def of(self, basis: Matrix) -> "SliceMoments":
        """The moments of z @ basis."""
        orders = enumerate(self._cumulants, start=1)
        return SliceMoments(self.share, tuple(transform(k, basis, r) for r, k in orders))


@dataclass(frozen=True, eq=False)
class ThinSlices(SliceMoments):
    """Slices with so few rows that their cumulants would be the larger: `square` needs none.

    `centred` has, for each slice, its centred rows and their weights, which sum to 1.
    """

    centred: list[tuple[Matrix, Vector]]

    @classmethod
    def gather(cls, rows: SlicedRows, share: Vector, means: Matrix) -> "ThinSlices":
        source, scale, slices = rows
        batch, order = source.take(np.arange(source.n)), slices.codes.argsort(kind="stable")
        z = project(batch.x, scale.mean, scale.whiten, order.argsort())
        weights, ends = batch.case_weights()[order], np.bincount(slices.codes).cumsum()
        parts = zip(np.split(z, ends[:-1]), np.split(weights, ends[:-1]), means, strict=True)
        centred = [(np.subtract(b, mean, out=b), w / w.sum()) for b, w, mean in parts]
        return cls(share, (means,), centred, rows=rows)

    @cached_property
    def _covariances(self) -> Tensor:
        return np.stack([(b.T * w) @ b for b, w in self.centred])

    def cumulant(self, order: int) -> Tensor:
        if order == 3:
            _check_size(len(self.share), self.p)
            packed = [power_sums(b, w[:, None], 3) for b, w in self.centred]
            return unpack(np.vstack(packed), self.p, 3)
        return self._covariances if order == 2 else super().cumulant(order)

    def square(self, order: int) -> Matrix:
        if order == 1:
            return super().square(order)
        if order == 3:
            parts = zip(self.share, self.centred, strict=True)
            return sum((f * square_of_cubes(b, w[:, None]) for f, (b, w) in parts), np.zeros(1))

        def part(run: slice) -> Matrix:
            # (C − I)² = B′(BB′ − 2I)B + I, where C = B′B.
            roots = [b * np.sqrt(w)[:, None] for b, w in self.centred[run]]
            parts = zip(self.share[run], roots, strict=True)
            return np.vstack(roots).T @ np.vstack([f * (b @ b.T @ b - 2 * b) for f, b in parts])

        square = sum_in_threads(part, tiles(len(self.share), 32))
        return (square + square.T) / 2 + self.share.sum() * identity(self.p)

    def of(self, basis: Matrix) -> "ThinSlices":
        centred = [(b @ basis, w) for b, w in self.centred]
        return ThinSlices(self.share, (self.cumulant(1) @ basis,), centred)


class PartialMoments(NamedTuple):
    """Each group's share, its whitener Sₖ^(−1/2), and its moments when standardised on its own.

    This turns any sliced method into its partial form: M = Σₖ shareₖ Sₖ^(−1/2) Mₖ Sₖ^(−1/2).
    """

    groups: list[tuple[Vector, Matrix, SliceMoments]]

    @classmethod
    def split(cls, m: SliceMoments, group: Codes, scales: GroupScales) -> "PartialMoments":
        """From the moments of z in all the slices, each of which lies in a `group`."""
        groups, stack = [], (slice(None),) * (m.share.ndim - 1)
        for k, (start, end) in enumerate(pairwise([0, *np.bincount(group).cumsum()])):
            own, whitener = (*stack, slice(start, end)), scales.whitener[..., k, :, :]
            mean, *higher = (cumulant[own] for cumulant in m._cumulants)
            cumulants = [(mean - scales.mean[..., k, None, :]) @ whitener]
            if higher:
                cumulants += [whitener[..., None, :, :] @ higher[0] @ whitener[..., None, :, :]]
            cumulants += [transform(third, whitener, 3) for third in higher[1:]]
            share = m.share[own].sum(axis=-1, keepdims=True)
            groups.append((share, whitener, SliceMoments(m.share[own] / share, tuple(cumulants))))
        return cls(groups)

    def combine(self, kernel: Callable[[SliceMoments], Matrix]) -> Matrix:
        """The groups' kernels, carried back to the common scale and averaged."""
        return sum((f[..., None] * (w @ kernel(m) @ w) for f, w, m in self.groups), np.zeros(1))


def third_cumulants(rows: SlicedRows, share: Vector, mean: Matrix, covariance: Tensor) -> Tensor:
    """K₃ in each slice, from the raw third moments: Dong's equation (7)."""
    (source, scale, slices), (h, p) = rows, mean.shape
    _check_size(h, p)

    def block_sums(block: Batch) -> Matrix:
        assert block.labels is not None
        sums = np.zeros((h, distinct_entries(p, 3)))
        for cell, z, w in by_cell(block.with_x(scale.z(block.x)), block.labels, h):
            sums[cell] = power_sums(z, np.ones((len(z), 1)) if w is None else w[:, None], 3)
        return sums

    raw = slices.label(source).reduce(block_sums, 4096 * h) / (source.n * share[:, None])
    return unpack(raw, p, 3) - lower_terms(mean, covariance)


def lower_terms(mean: Matrix, covariance: Tensor) -> Tensor:
    """The third raw moment less the third cumulant."""
    term = mean[:, :, None, None] * (covariance + outer(mean, mean) / 3)[:, None]
    return term + term.swapaxes(1, 2) + term.swapaxes(1, 3)


def square_of_cubes(rows: Matrix, weights: Matrix) -> Matrix:
    """Σₖ TₖTₖ′ for Tₖ = Σᵢ weightsᵢₖ rowᵢ³, summed over pairs of rows."""
    return pair_kernel(rows, weights, lambda s, u, p: (s * s, 0.0, 0.0))


def _check_size(h: int, p: int) -> None:
    what = f"The third cumulants of {p} columns in {h} slices"
    check_memory(what, 3 * h * p**3, "Use fewer predictors or slices.")


@dataclass(frozen=True, kw_only=True)
class SlicedMethod(KernelMethod):
    """The base of every kernel on the cumulants of the predictors within slices of the response.

    To try a kernel of your own, subclass it, set `order` to the highest cumulant that you read,
    and define `kernel(m)` on a `SliceMoments`. Any annotated attribute is an option. Slicing,
    weights, groups, results, tests and resampling follow.

    Parameters
    ----------
    nslices : int or sequence of int, optional
        How many slices to ask for: one number, or one for each response or each group.
    slicing : {"dr", "even", "arc"}
        The cutting rule.
    pool : bool
        With `group=`, take the groups to share one covariance.

    References
    ----------
    Dong, Y. A note on moment-based sufficient dimension reduction estimators, section 2.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR, SlicedMethod
    >>> class SIRAlpha(SlicedMethod):
    ...     name, order = "sir_alpha", 2
    ...     alpha: float = 0.5
    ...
    ...     def kernel(self, m):
    ...         sir = m.mean_square(m.cumulant(1))
    ...         spread = m.cumulant(2) - (np.eye(m.p) - sir)
    ...         return (1 - self.alpha) * sir @ sir + self.alpha * m.mean_square(spread)
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR(x[:, 1] ** 2, x, SIRAlpha(alpha=0.8, nslices=4)).fit().params["Dir1"].idxmax()
    'x2'
    """

    support: ClassVar[Support] = Support(
        groups=True, weights=True, multivariate=True, labels=True, out_of_core=True
    )
    order: ClassVar[int] = 2

    nslices: SliceCounts = None
    slicing: SlicingRule = "dr"
    pool: Flag = False

    @property
    def aim(self) -> Aim:
        return Aim("central", self.order)

    def kernel(self, m: SliceMoments) -> Matrix:
        raise NotImplementedError(f"{type(self).__name__} must define kernel(self, m).")

    def default_slices(self, n: int, p: int) -> int:
        """How many slices to ask for when `nslices` is not given, and there are no groups."""
        return dr_default(p)

    def cut(self, rows: Batch, schema: Schema, p: int, ridge: float = 0.0) -> Slices:
        """The slices of these rows, for a fit to p columns."""
        n = rows.nobs
        default = 2 if schema.groups else self.default_slices(n, p)
        default = within_reach(default, n, wide=bool(ridge))
        return make_slices(rows, schema, self.nslices, default, self.slicing)

    def measure(self, source: Source) -> Measured:
        check_count("order", self.order, 1, 3)
        schema, outcomes, ridge = source.schema, source.outcomes(), self._ridge(source)
        if self.pool and not schema.groups:
            raise UnsupportedError("pool= applies only together with group=.")

        def dense(slices: Slices, p: int) -> bool:
            return self.order > 1 and bool(ridge or schema.groups or not self._thin(slices, p))

        slices, scale, (share, mean, covariance, _) = slice_and_standardize(
            source, lambda p: self.cut(outcomes, schema, p, ridge), dense, ridge
        )
        rows, cumulants = SlicedRows(source, scale, slices), [mean]
        if self.order > 1:
            if 2 * np.count_nonzero(slices.sizes == 1) > slices.count:
                raise DataError(
                    f"Most of the {slices.count} slices hold one row, which has no variance. "
                    'Ask for fewer with nslices=, merge rare classes, or use method="sir".'
                )
            if covariance is None:
                return Measured(scale, ThinSlices.gather(rows, share, mean), scale.p, slices)
            third = [third_cumulants(rows, share, mean, covariance)] if self.order == 3 else []
            if scale.covariance is not None:  # the ridge is added in every slice, as it is overall
                covariance += identity(scale.p) - scale.covariance
            cumulants += [covariance, *third]
        m = SliceMoments(share, tuple(cumulants), rows=rows)
        rank = slices.contrasts if self.order == 1 else scale.p
        if slices.group is None:
            return Measured(scale, m, rank, slices)
        scales = group_scales(scale, self.pool, schema.groups)
        return Measured(scale, PartialMoments.split(m, slices.group, scales), rank, slices)

    def _thin(self, slices: Slices, p: int) -> bool:
        """Whether `ThinSlices` would be the quicker."""
        return False

    def _evaluate(self, m: SliceMoments | PartialMoments) -> Matrix:
        evaluate = super()._evaluate
        return m.combine(evaluate) if isinstance(m, PartialMoments) else evaluate(m)

    def _test_trailing(self, fit: Fit, count: int) -> list[ClassicalTest]:
        return self._test_spans(fit, Spans.trailing(fit.spectrum.vectors, count), trailing=True)

    def _test_contrasts(
        self, fit: Fit, contrasts: Sequence[Matrix], d: int | None
    ) -> list[ClassicalTest]:
        return self._test_spans(fit, fit.spectrum.scale.spans(contrasts), trailing=False)

    def _test_spans(self, fit: Fit, spans: Spans, *, trailing: bool) -> list[ClassicalTest]:
        """Test that each span holds only noise. They are the `trailing` directions, or given."""
        return []

    def _trace_tests(
        self, fit: Fit, spans: Spans, name: str, kernel: Callable[[SliceMoments], Matrix]
    ) -> list[ClassicalTest]:
        """n times the trace of `kernel` for the predictors in each span alone, against χ².

        If those are N(0, I) in every slice, the distinct entries of a cumulant of order r are
        independent, with variance r! over the slice's size; `kernel` must divide by that r!.
        """
        m, slices = fit.spectrum.moments, fit.slices
        # Whitening ties the slices' covariances together, but not their third moments.
        free = slices.count - 1 if self.pool else slices.contrasts
        free = slices.count if self.order == 3 else free
        tests = []
        for basis in spans.bases():
            if isinstance(m, PartialMoments):
                parts = ((f, own.of(np.linalg.qr(w @ basis).Q)) for f, w, own in m.groups)
                trace = sum(f.item() * kernel(part).trace() for f, part in parts)
            else:
                trace = kernel(m.of(basis)).trace()
            statistic = float(fit.nobs * trace)
            df = free * distinct_entries(basis.shape[1], self.order)
            normal = None if fit.weighted else chi2_sf(statistic, df)
            tests.append(
                ClassicalTest(
                    name=name, assumes=NORMAL, statistic=statistic, df=df, pvalue_normal=normal
                )
            )
        return tests
