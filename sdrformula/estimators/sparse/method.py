"""The estimator: it standardises x, makes features of y, and says what was selected."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy
from scipy.linalg import orth

from sdrformula.engine.fit import Aim, Estimate, Fit, Method, Support
from sdrformula.engine.scale import Centre
from sdrformula.engine.slicing import Slices, make_slices
from sdrformula.engine.source import Source
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import SDRError, all_constant, check_memory
from sdrformula.estimators.options import SliceCounts
from sdrformula.estimators.sparse.folds import FOLDS, SETS, Folds, TallFolds, split
from sdrformula.estimators.sparse.search import full_basis, search
from sdrformula.estimators.stein.responses import midranks

SLICES = 5
MOST_NAMED = 30  # selected columns in the summary's note


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseEstimate(Estimate):
    """Directions in the selected columns alone.

    Cross-validation found the first `dimension`. SIR on the same columns gives the rest, up to the
    `rank`, and past that they are all zeros.
    """

    dimension: int
    directions: Matrix  # (columns, rank)

    @property
    def selected(self) -> Codes:
        """The positions of the selected columns."""
        return np.flatnonzero(self.directions.any(axis=1))

    def basis(self, d: int) -> Matrix:
        return np.pad(self.directions[:, :d], ((0, 0), (0, max(d - self.rank, 0))))


@dataclass(frozen=True, kw_only=True)
class SparseSIR(Method):
    """SIR with variable selection, which also works with more predictors than rows.

    A SIR direction is the regression on x of the best-predicted score of the response. Here that
    regression is a reweighted lasso, tuned by cross-validation, and directions are added for as
    long as they predict held-out rows. Like SIR, it misses a direction along which y is symmetric.

    Parameters
    ----------
    nslices : int, optional
        The score of a numeric response is continuous, and linear in its normal scores within each
        of this many slices (default 5). Classes each have a score of their own.

    References
    ----------
    The procedure is our own. It selects variables for Li, K.-C. (1991), Sliced inverse regression
    for dimension reduction, JASA 86, 316–342.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(150, 600))
    >>> y = np.exp(x[:, 0] - x[:, 9]) + 0.3 * rng.normal(size=150)
    >>> SDR(y, x, method="sparse").fit().selected
    ['x1', 'x10']
    """

    name = "sparse"
    title = "Sparse sliced inverse regression"
    aim = Aim("central", 1)
    support: ClassVar[Support] = Support(labels=True, counts=True)

    nslices: SliceCounts = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.nslices, tuple):
            raise SDRError(f'method="sparse" takes one number for nslices, not {self.nslices}.')

    def fit(self, source: Source, numdir: int) -> SparseEstimate:
        rows = source.rows('method="sparse"')
        n, p = rows.x.shape
        default = min(SLICES, max(2, rows.nobs // FOLDS))
        slices = make_slices(rows, source.schema, self.nslices, default, "even")
        width = p + slices.count
        tall = n > 2 * width
        values = width * (1.5 * n + SETS * width if tall else 3 * n + SETS * (slices.count + 12))
        remedy = "Screen out some predictors first, or use a sample of the rows."
        check_memory(f"Cross-validating {n:,} rows of {p:,} columns", values, remedy)

        features, trend = _features(source, slices)
        order, fold, counts = split(rows, ordered=trend is not None)
        # Without sums of products the lasso gathers columns, so those should be contiguous.
        x = rows.x[order] if tall else rows.x.T.take(order, axis=1).T
        z, centre, spread = _standardize(x, counts if counts.max() > 1 else None)
        cluster = None if rows.cluster is None else rows.cluster[order]
        features = features[order] * np.sqrt(counts)[:, None]
        folds = (TallFolds if tall else Folds)(z, features, fold, cluster, counts)
        found = search(folds, trend, numdir)
        slopes = full_basis(folds, found)
        directions = np.zeros((p, slopes.shape[1]))
        directions[centre.kept] = slopes / spread[:, None]
        return SparseEstimate(
            scale=centre,
            rank=slopes.shape[1],
            slices=slices,
            dimension=len(found),
            directions=directions,
        )

    def notes(self, fit: Fit) -> list[str]:
        estimate = fit.estimate
        assert isinstance(estimate, SparseEstimate)
        names = [fit.source.schema.columns[j] for j in estimate.selected]
        if not names:
            return ["No predictor was selected: none predicts the response on held-out rows."]
        listed = ", ".join(names[:MOST_NAMED]) + ", ..." * (len(names) > MOST_NAMED)
        notes = [f"Selected {len(names)} of {estimate.scale.p} predictors: {listed}."]
        if estimate.dimension < min(fit.numdir, estimate.rank):
            leading = "direction" if estimate.dimension == 1 else f"{estimate.dimension} directions"
            notes.append(
                f"Only the first {leading} predicted held-out rows. The others are SIR's on the "
                "selected predictors."
            )
        return notes


def _features(source: Source, slices: Slices) -> tuple[Matrix, Vector | None]:
    """Functions of y with covariance I, and their mixture that rises with y if y has an order."""
    response, rows = source.schema.responses[0], source.outcomes()
    n = rows.nobs
    classes = source.head().labels is not None or (response.levels and not response.ordered)
    if classes:
        raw = np.eye(slices.count)[slices.codes]
    else:
        knots = scipy.special.ndtri(slices.sizes[:-1].cumsum() / n)
        scores = scipy.special.ndtri(midranks(source))[:, None]
        raw = np.hstack([scores, np.maximum(scores - knots, 0)])
    raw -= np.average(raw, axis=0, weights=rows.counts)
    root = np.sqrt(rows.frequencies() / n)[:, None]
    features: Matrix = orth(root * raw, rcond=1e-9) / root
    trend = raw[:, 0] * rows.frequencies() @ features
    return features, None if classes else trend / np.linalg.norm(trend)


def _standardize(x: Matrix, counts: Vector | None) -> tuple[Matrix, Centre, Vector]:
    """The columns that vary, at mean 0 and variance 1; and their spreads. Overwrites `x`.

    Each row is times the root of its count.
    """
    low, high = x.min(axis=0), x.max(axis=0)
    size = np.maximum(np.maximum(-low, high), 1e-300)
    kept = np.flatnonzero(high / size - low / size > 1e-14)
    if not len(kept):
        raise all_constant()
    size = 2.0 ** np.floor(np.log2(size))  # dividing by this is exact, and stops any overflow
    x /= size
    n = len(x) if counts is None else counts.sum()
    mean = x.mean(axis=0) if counts is None else counts @ x / n
    x -= mean
    if counts is not None:
        x *= np.sqrt(counts)[:, None]
    z = x if len(kept) == len(mean) else x[:, kept]
    spread = np.sqrt(np.einsum("ij,ij->j", z, z) / n)
    z /= spread
    return z, Centre(mean * size, kept), spread * size[kept]
