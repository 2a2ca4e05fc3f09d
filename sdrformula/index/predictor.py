"""What a fitted model needs to predict: it holds no rows, and is what a saved file has of it."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import scipy

from sdrformula.engine.scale import project
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Codes, Mask, Matrix, Tensor, Vector
from sdrformula.errors import UnsupportedError
from sdrformula.index.beside import Adjustment
from sdrformula.index.families import Amount, Baseline, Chances
from sdrformula.index.kernel import Basis
from sdrformula.index.linear import Variance, by_outputs, critical_value
from sdrformula.index.rows import Rows

FAR = 0.2  # new rows from the fitted law seldom pass the bounds by this share of their width
QUANTILES = np.linspace(-3, 3, 25)  # on the normal scale

T = TypeVar("T")


class Link(NamedTuple):
    """η = `origin` + `unit` · f(u) + offset, and the `outcome` that it stands for.

    Between and beyond sparse rows, bends can swing far. So f is a plane plus a departure from it,
    and the departure stops at the `bounds` of u and at its own `reach`.

    Attributes
    ----------
    coefficients, plane : (functions, k)
        Of f and of the plane, on the `basis`.
    bounds, reach : (2, d), (2, k)
    levels : (levels, 1) or None
        The effects of the absorbed factor.
    """

    basis: Basis
    coefficients: Matrix
    plane: Matrix
    bounds: Matrix
    reach: Matrix
    levels: Matrix | None
    origin: float
    unit: float
    outcome: Amount | Chances | Baseline

    @property
    def straight(self) -> bool:
        return not self.reach.any()

    @property
    def along(self) -> Matrix:
        """(k, 1): the one number that η comes to. A risk score is a mixture of its outputs."""
        if isinstance(self.outcome, Baseline):
            return self.outcome.slopes(self.coefficients[:1])[0]
        return np.ones((1, 1))

    def design(self, rows: Rows) -> tuple[Matrix, Matrix]:
        """The basis at indices `rows.z`, with bends that stop at the bounds; and its kernels."""
        kernels = self.basis.kernels(rows.z.clip(*self.bounds))
        return self.basis.values(rows.z, kernels, rows.beside, rows.group), kernels

    def eta(self, rows: Rows) -> Matrix:
        values = self.design(rows)[0]
        f = values.T @ self.plane
        if not self.straight:
            if self.far(rows.z).any():
                values = self.design(rows.with_z(rows.z.clip(*self.bounds)))[0]
            f += (values.T @ (self.coefficients - self.plane)).clip(*self.reach)
        if self.levels is not None:
            f += self.levels[rows.absorbed]
        eta = self.origin + self.unit * f
        eta[:, 0] += rows.offset
        return eta

    def level_codes(self, rows: Rows) -> Codes | None:
        """Each row's level of what the fit profiled out: the absorbed factor, or the baseline."""
        if isinstance(self.outcome, Baseline):
            return np.zeros(rows.n, np.intp) if rows.group is None else rows.group
        return None if self.levels is None else rows.absorbed

    def far(self, u: Matrix, margin: float = 0.0) -> Mask:
        """Which rows lie outside the bounds, by more than this share of their width."""
        return (np.abs(u - u.clip(*self.bounds)) > margin * np.ptp(self.bounds, axis=0)).any(axis=1)

    def derivatives(self, rows: Rows) -> tuple[Matrix, Tensor]:
        """Of f by the coefficients, (functions, n); and by u, (n, d, k)."""
        (values, kernels), within = self.design(rows), rows.z.clip(*self.bounds)
        return values, self.basis.gradients(within, kernels, self.coefficients, rows.group)


class Errors(NamedTuple):
    """The sampling error of a link's coefficients θ, and of δ in the basis + `outward` @ δ.

    `level_means` (levels, θ and δ) and `level_variances` say how the effects of `Link.level_codes`
    follow those, and vary besides.
    """

    variance: Variance
    df: float
    outward: Matrix
    level_means: Matrix
    level_variances: Vector


class Scatter(NamedTuple):
    """How y scatters about its mean: as a `spread` that varies with u, times a residual.

    It also grows as this `power` of an exposure, whose log is the offset.
    `quantiles` has those of the residual at the `QUANTILES`, in a row for each of some `means`.
    """

    spread: Link
    power: float
    means: Vector
    quantiles: Matrix

    def offsets(self, rows: Rows, mean: Vector, level: float) -> Matrix:
        """(n, 2): from the mean to the ends of a central interval."""
        reach, ends = scipy.special.ndtri((1 + level) / 2), []
        for place in (-reach, reach):
            j = min(max(int(QUANTILES.searchsorted(place)), 1), len(QUANTILES) - 1)
            share = (place - QUANTILES[j - 1]) / (QUANTILES[j] - QUANTILES[j - 1])
            column = self.quantiles[:, j - 1 : j + 1] @ [1 - share, share]
            ends.append(np.interp(mean, self.means, column))
        return self.spread.outcome(self.spread.eta(rows.with_offset(self.power))) * np.column_stack(
            ends
        )


@dataclass(frozen=True, eq=False)
class Predictor:
    """Each response's link in the indices u = (x − `origin`) @ `basis`.

    `errors` and `scatter` are for intervals. Either may be the reason why there are none.
    """

    origin: Vector
    basis: Matrix
    adjustment: Adjustment
    links: list[Link]
    errors: Errors | str = ""
    scatter: Scatter | str = ""

    def rows(self, batch: Batch) -> Rows:
        """With the indices as z."""
        return self.adjustment.rows(batch, project(batch.x, self.origin, self.basis))

    def __call__(self, batch: Batch, times: Vector | None = None) -> list[Matrix]:
        """For each response: its mean or risk (n, 1), or its chances of each class or time."""
        rows, found = self.rows(batch), []
        for link in self.links:
            if times is not None and isinstance(link.outcome, Baseline):
                found.append(link.outcome.survival(link.eta(rows), rows.group, times))
            else:
                found.append(link.outcome(link.eta(rows), rows.group))
        return found

    def extrapolated(self, batch: Batch) -> int:
        """How many rows lie so far out that a curve had to be continued along its trend."""
        rows, far = self.rows(batch), np.zeros(batch.n, bool)
        for link in self.links:
            if not link.straight or getattr(link.outcome, "top", np.inf) < np.inf:
                far |= link.far(rows.z, FAR)
        return int(far.sum())

    def interval(self, batch: Batch, kind: str, level: float) -> Matrix:
        """(n, 3): the prediction, and the ends of its "confidence" or "prediction" interval."""
        link, rows = self.links[0], self.rows(batch)
        fit = link.outcome(eta := link.eta(rows), rows.group)[:, -1:]
        if kind == "prediction":
            ends = fit + given(self.scatter).offsets(rows, fit[:, 0], level)
            assert isinstance(link.outcome, Amount)
            return np.hstack([fit, ends.clip(*link.outcome.limits)])
        along = link.along
        reach = critical_value(given(self.errors).df, level) * self._errors(batch, rows, along)
        shift = reach[:, None] * along.T / np.sum(along**2)
        ends = np.hstack([link.outcome(eta + s * shift, rows.group)[:, -1:] for s in (-1, 1)])
        return np.hstack([fit, np.where(np.isnan(shift[:, :1]), np.nan, np.sort(ends, axis=1))])

    def _errors(self, batch: Batch, rows: Rows, along: Matrix) -> Vector:
        """The standard error of η @ `along` in each row, by the delta method."""
        link, errors = self.links[0], given(self.errors)
        values, gradients = link.derivatives(rows)
        outside = project(batch.x, self.origin, errors.outward)
        parts = by_outputs(values.T, along[None]), by_outputs(outside, gradients @ along)
        design, own = np.concatenate(parts, axis=2)[:, 0], np.zeros(rows.n)
        if (codes := link.level_codes(rows)) is not None:
            design -= errors.level_means[codes]
            own = errors.level_variances[codes]
        return link.unit * np.sqrt(errors.variance.errors(design) ** 2 + own)

    def gradient(self, batch: Batch, rows: Rows, slopes: Tensor) -> Matrix:
        """(m, θ and δ): of m sums over the rows, whose derivatives by f are `slopes`, (n, k, m)."""
        link, errors, (n, k, m) = self.links[0], given(self.errors), slopes.shape
        values, gradients = link.derivatives(rows)
        by_index = (batch.x - self.origin).T @ (gradients @ slopes).reshape(n, -1)
        parts = values @ slopes.reshape(n, k * m), errors.outward.T @ by_index
        return np.vstack([part.reshape(-1, m) for part in parts]).T


def given(value: T | str) -> T:
    """The value, unless it is the reason why there is none."""
    if isinstance(value, str):
        raise UnsupportedError(value)
    return value
