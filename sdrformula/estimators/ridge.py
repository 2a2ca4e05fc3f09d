"""`ridge=`: whiten by Σ + λ·diag(Σ), which exists for any p, with λ given or chosen.

A first-order method is a regression of functions of y on x, so λ is the one whose ridge regression
best predicts held-out rows. Every λ is tried at once, on the principal components of x.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.linalg import orth

from sdrformula.engine.cells import cell_members, identity
from sdrformula.engine.counts import MOST_COPIES
from sdrformula.engine.fit import Fit
from sdrformula.engine.slicing import rank_shares
from sdrformula.engine.source import Batch, MemorySource, Source, in_strips
from sdrformula.engine.standardize import standardize
from sdrformula.engine.subsample import identical_rows
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.errors import DataError, UnsupportedError
from sdrformula.estimators.kernel import KernelMethod
from sdrformula.estimators.options import Ridge

GRID = 10 ** (np.arange(-32, 13) / 4)  # from next to nothing, to a diagonal covariance
DEGREE = 3  # of the polynomials in a numeric response's rank
FEW_ROWS = 5  # for each column: OLS's error is then p/(n − p) = 25% above the least possible


@dataclass(frozen=True, kw_only=True)
class Ridged(KernelMethod):
    """Gives a kernel method the option `ridge`."""

    ridge: Ridge = 0.0

    def _ridge(self, source: Source) -> float:
        if self.ridge and source.schema.groups:
            raise UnsupportedError("ridge= cannot be combined with group=.")
        return choose_ridge(source, self.aim.order) if self.ridge == "auto" else self.ridge

    def _has_tests(self) -> bool:
        return not self.ridge and super()._has_tests()

    def notes(self, fit: Fit) -> list[str]:
        scale, n = fit.spectrum.scale, fit.nobs
        if self.ridge == "auto":
            return [f'ridge="auto" chose {scale.ridge:.3g}.']
        if self.ridge or fit.source.schema.groups or n >= FEW_ROWS * scale.p:
            return []
        return [
            f"{n} rows are few for {scale.p} columns, so the directions are noisy. "
            'ridge="auto" is likely to predict better.'
        ]


def choose_ridge(source: Source, order: int) -> float:
    """The λ with the least held-out error, as the determinant of the residuals' covariance.

    The determinant follows the combinations of the targets that can be predicted, as SIR does.
    A method of `order` 2 also looks for what no linear regression sees, where that error would
    ask for endless shrinkage. So it takes no more than the correlations themselves call for.
    """
    source = source.with_outcomes(source.outcomes().replace(y=_targets(source)))
    regression = _Regression.of(source)
    if source.outcomes().cluster is None:
        row_errors = in_strips(regression.row_errors, len(GRID) * len(regression.cross))
        errors = _with_copies_together(source).reduce(row_errors)
    else:
        clusters = _clusters(source.rows('ridge="auto" with cluster='))
        errors = sum(map(regression.cluster_errors, clusters), np.zeros(1))
    errors *= source.outcomes().nobs / source.n
    # A target that is predicted exactly, or that few rows can tell apart, must not decide alone.
    determinants = np.linalg.slogdet(errors + identity(errors.shape[-1])).logabsdet
    best = float(GRID[determinants.argmin()])
    return best if order == 1 else min(best, max(regression.ledoit_wolf(source), GRID[0]))


class _Regression(NamedTuple):
    """Of K targets on the principal components of the standardised columns."""

    mean: Vector
    axes: Matrix  # takes centred x to the components
    variances: Vector
    cross: Matrix  # (K, p): their covariance with the targets
    n: int

    @classmethod
    def of(cls, source: Source) -> "_Regression":
        # With λ = 1, a component of variance v has variance v/(v + 1) on the z scale.
        scale, moments = standardize(source, features=lambda block: block.y, ridge=1.0)
        assert scale.covariance is not None
        assert moments.cross is not None
        shrunk, vectors = np.linalg.eigh(scale.covariance)
        real = shrunk > 1e-13  # wide data have no more components than rows
        shrunk, turn = shrunk[real], vectors[:, real] / np.sqrt(1 - shrunk[real])
        variances = shrunk / (1 - shrunk)
        return cls(scale.mean, scale.whiten @ turn, variances, moments.cross @ turn, source.n)

    def _fit(self, rows: Batch) -> tuple[Matrix, Matrix, Tensor]:
        """The design (with its intercept), the diagonal of (X′X + nλ)⁻¹, and the residuals.

        Rows carry the roots of their weights. The last two have a leading axis for λ.
        """
        root = rows.root_weights()
        u, inverse = root * ((rows.x - self.mean) @ self.axes), 1 / (self.variances + GRID[:, None])
        residuals = root * rows.y - u @ (inverse[:, :, None] * self.cross.T)
        return np.hstack([root, u]), np.insert(inverse, 0, 1, axis=1) / self.n, residuals

    def row_errors(self, rows: Batch) -> Tensor:
        """For each λ, the sums of products of the leave-one-out residuals e/(1 − h)."""
        design, inverse, residuals = self._fit(rows)
        counts = rows.frequencies()
        leverage = inverse @ design.T**2 / np.where(counts > MOST_COPIES, counts, 1)
        residuals /= (1 - leverage)[..., None]
        return residuals.mT @ residuals

    def cluster_errors(self, rows: Batch) -> Tensor:
        """The same for one cluster, which is left out whole: its residuals are (I − H)⁻¹e."""
        design, inverse, residuals = self._fit(rows)
        q, r = np.linalg.qr(design)  # H acts within the span of q, however many the rows
        inside, hat = q.T @ residuals, (r * inverse[:, None]) @ r.T
        residuals += q @ (np.linalg.solve(identity(len(r)) - hat, inside) - inside)
        return residuals.mT @ residuals

    def ledoit_wolf(self, source: Source) -> float:
        """Ledoit and Wolf's shrinkage s of the correlation matrix towards I, as λ = s/(1 − s)."""
        mean, axes, v, _, n = self

        def fourth(block: Batch) -> float:
            lengths = (((block.x - mean) @ axes) ** 2).sum(axis=1, keepdims=True)
            return float(block.weigh(lengths**2).sum())

        noise = (source.reduce(fourth) / n - v @ v) / source.outcomes().nobs
        signal = v @ v - v.sum() - noise  # ‖R − I‖², less its noise
        return float(noise / signal) if signal > 0 else np.inf


def _targets(source: Source) -> Matrix:
    """Functions of the responses with mean 0 and covariance I: of the classes, or of the ranks."""
    rows = source.outcomes()
    columns = [
        y[:, None] == np.unique(y)
        if response.levels and not response.ordered
        else legvander(2 * rank_shares(y, rows.weights) - 1, DEGREE)
        for y, response in zip(rows.y.T, source.schema.responses, strict=True)
    ]
    raw = np.hstack(columns, dtype=float)
    root = rows.root_weights()
    raw -= np.average(raw, axis=0, weights=rows.weights)
    return orth(root * raw, rcond=1e-9) * np.sqrt(rows.n) / root


def _with_copies_together(source: Source) -> Source:
    """Identical rows as one, with all their weight, so that none is predicted from its copy."""
    if not isinstance(source, MemorySource):
        return source
    rows = source.batch
    _, first, codes = np.unique(identical_rows(rows), return_index=True, return_inverse=True)
    if len(first) == rows.n:
        return source
    weights, counts = (np.bincount(codes, v) for v in (rows.case_weights(), rows.frequencies()))
    return MemorySource(rows.take(first).replace(weights=weights, counts=counts), source.schema)


def _clusters(rows: Batch) -> Iterator[Batch]:
    assert rows.cluster is not None
    if len(members := [own for own in cell_members(rows.cluster) if len(own)]) < 2:
        raise DataError('ridge="auto" holds out each cluster in turn, and there is only one.')
    return map(rows.take, members)
