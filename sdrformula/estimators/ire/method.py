"""The estimator's options, its limits, and the way in to its fits and tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sdrformula.engine.fit import Aim, Fit, Method, Support
from sdrformula.engine.hypothesis import ClassicalTest, check_room
from sdrformula.engine.slicing import Slices, dr_default, make_slices
from sdrformula.engine.source import Source
from sdrformula.engine.standardize import slice_and_standardize
from sdrformula.engine.types import Matrix
from sdrformula.errors import DataError, TooLargeError, check_count, check_memory, check_work, warn
from sdrformula.estimators.ire import hypotheses
from sdrformula.estimators.ire.estimate import IREEstimate
from sdrformula.estimators.ire.regression import contrast_counts, regress
from sdrformula.estimators.options import SliceCounts, SlicingRule

FEW_ROWS = 3  # times the order of Γ: below this, SIR is clearly more accurate


@dataclass(frozen=True, kw_only=True)
class IRE(Method):
    """The inverse regression estimator (Cook and Ni 2005); with `group=`, partial IRE.

    It fits a subspace to the slice means of SIR, weighting them by the inverse of their covariance
    matrix Γ. That is the most efficient use of them in large samples, but Γ has order
    p(slices − 1), and needs many more rows than that.

    Parameters
    ----------
    nslices
        How many slices to ask for: one number, or one for each response or each group. The default
        is max(8, p + 3), or p in each group; or fewer, if the rows are too few for that many.
    slicing
        The cutting rule: "dr", "even" or "arc".
    steps
        How often Γ is estimated again from the fit, and the fit repeated.

    References
    ----------
    Cook, R. D. and Ni, L. (2005). Sufficient dimension reduction via inverse regression: a minimum
    discrepancy approach. JASA 100, 410–428.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import IRE, SDR
    >>> x = np.random.default_rng(0).normal(size=(500, 4))
    >>> res = SDR(np.exp(x[:, 1]) + x[:, 3], x[:, :3], method=IRE(nslices=5)).fit()
    >>> res.basis(1)["Dir1"].idxmax()
    'x2'
    >>> (res.dimension_test()["pvalue_normal"] < 0.05).tolist()
    [True, False, False]
    """

    name = "ire"
    title = "Inverse regression estimator"
    aim = Aim("central", 1)
    support: ClassVar[Support] = Support(
        groups=True, weights=True, multivariate=True, labels=True, out_of_core=True
    )

    nslices: SliceCounts = None
    slicing: SlicingRule = "dr"
    steps: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("steps", self.steps, 0)

    def fit(self, source: Source, numdir: int) -> IREEstimate:
        def cut(p: int) -> Slices:
            default = 2 if self.nslices else self.default_slices(source, p, numdir)
            slices = make_slices(
                source.outcomes(), source.schema, self.nslices, default, self.slicing
            )
            self._check_size(source.n, p, slices, numdir)
            return slices

        slices, scale, moments = slice_and_standardize(source, cut)
        _check_rows(source.schema.groups, scale.p, slices)
        return IREEstimate(
            scale=scale,
            rank=min(scale.p, slices.contrasts),
            slices=slices,
            regression=regress(slices.label(source), scale, slices, moments),
            steps=self.steps,
        )

    def default_slices(self, source: Source, p: int, numdir: int) -> int:
        """As many as dr asks for; or failing that, the most up to 8 that leave Γ well known."""
        outcomes, schema = source.outcomes(), source.schema

        def affords(count: int, times: int) -> bool:
            try:
                slices = make_slices(outcomes, schema, None, count, self.slicing)
                self._check_size(source.n, p, slices, numdir)
            except (DataError, TooLargeError):
                return False
            _, rows, order = _thinnest(p, slices)
            return rows > times * order

        if affords(default := max(2, p) if schema.groups else dr_default(p), 1):
            return default
        fewer = range(min(default, dr_default(1)), 2, -1)
        return next((count for count in fewer if affords(count, FEW_ROWS)), 2)

    def _check_size(self, n: int, p: int, slices: Slices, numdir: int) -> None:
        counts, fits = contrast_counts(slices), min(numdir, p, slices.contrasts)
        order = p * int(counts.max())
        what = f"IRE's weight matrix, of order {p} * {counts.max()} = {order:,},"
        remedy = 'Use fewer slices or predictors, or method="sir".'
        check_memory(what, (fits + 6.0) * len(counts) * order**2, remedy)
        each = (n + len(counts) * (order + 1e3 * fits)) * float(order) ** 2
        check_work(what, (2 + fits * self.steps) * each, remedy)

    def check(self, fit: Fit) -> None:
        if not _estimate(fit).solution(fit.numdir).converged:
            warn(_unconverged([fit.numdir]))

    def notes(self, fit: Fit) -> list[str]:
        estimate = _estimate(fit)
        dimensions = range(1, min(fit.numdir, estimate.rank) + 1)
        notes = []
        if len(dimensions) > 1:
            notes += ["Each dimension has its own fit: use basis(d), not the first d columns."]
        if stuck := [d for d in dimensions if not estimate.solution(d).converged]:
            notes += [_unconverged(stuck)]
        _, rows, order = _thinnest(estimate.scale.p, fit.slices)
        if rows < FEW_ROWS * order and estimate.rank > 1:
            notes += [
                f"IRE's weight matrix, of order {order}, rests on only {rows} rows. Fewer slices "
                'or method="sir" are likely to be more accurate.'
            ]
        return notes

    def dimension_tests(self, fit: Fit, count: int) -> list[ClassicalTest]:
        """As in dr, dimension `count` is tested too: otherwise p − 1 never could be."""
        return hypotheses.dimension_tests(_estimate(fit), min(count + 1, fit.estimate.rank))

    def coordinate_tests(
        self, fit: Fit, contrasts: Sequence[Matrix], d: int | None
    ) -> list[ClassicalTest]:
        estimate = _estimate(fit)
        if not contrasts:
            return []
        if d is not None:
            check_room(estimate.scale.p, contrasts, d)
        # A dimension as large as the slices can show says nothing, so the test is marginal.
        if d is None or d >= estimate.rank:
            return hypotheses.marginal_tests(estimate, contrasts)
        return [hypotheses.conditional_test(estimate, contrast, d) for contrast in contrasts]

    def joint_test(self, fit: Fit, contrast: Matrix, d: int) -> ClassicalTest:
        if d >= fit.estimate.rank:
            return self.coordinate_tests(fit, [contrast], d)[0]
        check_room(fit.estimate.scale.p, [contrast], d)
        return hypotheses.joint_test(_estimate(fit), contrast, d)


def _estimate(fit: Fit) -> IREEstimate:
    assert isinstance(fit.estimate, IREEstimate)
    return fit.estimate


def _thinnest(p: int, slices: Slices) -> tuple[int, int, int]:
    """The group with the fewest rows for the order of its Γ: its number, rows and that order."""
    counts = contrast_counts(slices)
    rows = np.add.reduceat(slices.sizes, np.cumsum(counts + 1) - counts - 1)
    orders = p * np.maximum(counts, 1)
    k = int(np.argmin(rows / orders))
    return k, int(rows[k]), int(orders[k])


def _check_rows(groups: tuple[str, ...], p: int, slices: Slices) -> None:
    """Refuse a group whose rows are too few to estimate its Γ."""
    k, rows, order = _thinnest(p, slices)
    if rows <= order:
        most = (rows - 1) // p + 1
        fewer = f'fewer slices (at most nslices={most}, with slicing="even"), ' * (most > 1)
        have = f"group {groups[k]!r} has" if groups else "there are"
        raise DataError(
            f"IRE needs more rows than predictors * (slices - 1) = {p} * {order // p}, and {have} "
            f'{rows}. Use {fewer}fewer predictors{" or groups" * bool(groups)}, or method="sir".'
        )


def _unconverged(dimensions: list[int]) -> str:
    return (
        f"IRE did not converge for d = {', '.join(map(str, dimensions))}: see `convergence`. "
        "Use fewer slices or a lower numdir."
    )
