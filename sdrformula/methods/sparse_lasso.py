"""One sparse direction: a score θ of the response and slopes β that make Fθ close to zβ.

That is a lasso for β given θ, and a projection for θ given β. Each round also lightens the penalty
on the columns that have proved themselves, which removes most of the lasso's shrinkage and with it
the false selections that make up for shrinkage. Every fold goes through all the rounds on its own
training rows, so the held-out error is not flattered by any of these choices.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from sdrformula.core.types import Codes, Matrix, Vector

ROUNDS = 4
PENALTIES = 0.8 ** np.arange(1, 49).reshape(-1, 3)  # shares of the largest, tried three at a time
MOST_RELIEF = 10  # a strong column pays 1/(1 + this) of the penalty
SIGNIFICANT = 1.5  # standard errors by which a direction must beat predicting nothing
NEGLIGIBLE = 0.5  # standard errors of held-out error that a smaller model may give away


class Direction(NamedTuple):
    """Slopes on z, and the share of the score's variance that they leave on held-out rows."""

    slopes: Vector
    error: float


class Folds:
    """Standardised predictors z and response features F, split for cross-validation.

    Training set k leaves out fold k. The last leaves out nothing, and gives the answer.
    """

    def __init__(self, z: Matrix, features: Matrix, fold: Codes) -> None:
        self.z, self.features, self.n = z, features, len(z)
        self.held = [np.flatnonzero(fold == k) for k in range(fold.max() + 2)]
        self._roots: list[Matrix] = []
        if len(z) > 2 * (z.shape[1] + features.shape[1]):
            # Least squares sees only cross-products, so a square root of those can stand in.
            blocks = (np.hstack([z[rows], features[rows]]) for rows in self.held)
            grams = [block.T @ block for block in blocks]
            for rows, gram in zip(self.held, grams, strict=True):
                values, vectors = np.linalg.eigh((sum(grams) - gram) / (self.n - len(rows)))
                self._roots.append((vectors * np.sqrt(len(values) * values.clip(0))).T)
        self.cross = [f.T @ x / len(x) for x, f in map(self.training, range(len(self.held)))]

    def training(self, k: int, columns: Codes | slice = slice(None)) -> tuple[Matrix, Matrix]:
        """Rows with the mean cross-products of training set k: some `columns` of z, and F."""
        if self._roots:
            z, features = np.hsplit(self._roots[k], [self.z.shape[1]])
            return z[:, columns], features
        held = self.held[k]
        return np.delete(self.z[:, columns], held, 0), np.delete(self.features, held, 0)

    def losses(self, scores: list[Vector], slopes: list[Matrix]) -> Iterator[Matrix]:
        """For each fold, the squared errors of its rows under each column of its `slopes`."""
        for rows, score, candidates in zip(self.held[:-1], scores, slopes, strict=False):
            used = np.flatnonzero(candidates.any(axis=1))
            fitted = self.z[np.ix_(rows, used)] @ candidates[used]
            yield ((self.features[rows] @ score)[:, None] - fitted) ** 2

    def error(self, scores: list[Vector], slopes: list[Matrix]) -> Vector:
        """The mean of `losses` over all the rows."""
        totals = [loss.sum(axis=0) for loss in self.losses(scores, slopes)]
        return np.asarray(np.sum(totals, axis=0) / self.n)


def find_direction(folds: Folds, scores: list[Vector], free: Matrix) -> Direction | None:
    """The direction reached from each training set's starting score; None if it is just noise.

    Scores are kept within the range of the projection `free`.
    """
    relief = [np.ones(folds.z.shape[1])] * len(scores)
    for left in reversed(range(ROUNDS)):
        paths, error = _tuned_paths(folds, scores, relief)
        if (best := int(error.argmin())) == 0:
            return None
        if left:
            slopes = [path[:, best] for path in paths]
            noise = np.sqrt(error[best] / folds.n) + 1e-12  # the standard error of a slope
            relief = [1 + np.minimum(2 * np.abs(b) / noise, MOST_RELIEF) for b in slopes]
            moved = (free @ cross @ b for cross, b in zip(folds.cross, slopes, strict=True))
            scores = [
                new / np.linalg.norm(new) if new.any() else old
                for old, new in zip(scores, moved, strict=True)
            ]
    both = [np.hstack([path, _refit(folds, k, scores[k], path)]) for k, path in enumerate(paths)]
    if (direction := _choose(folds, scores, both)) is None:
        return None
    return direction._replace(slopes=_with_clear_columns(folds, scores[-1], direction.slopes))


def _tuned_paths(
    folds: Folds, scores: list[Vector], relief: list[Vector]
) -> tuple[list[Matrix], Vector]:
    """Each training set's slopes from 0 on, and their held-out error, until that turns up."""
    largest = np.abs(scores[-1] @ folds.cross[-1] * relief[-1]).max()
    solvers = [_path(folds, k, scores[k], relief[k], largest) for k in range(len(scores))]
    pieces, error = [], np.empty(0)
    for piece in zip(*solvers, strict=True):
        pieces.append(piece)
        error = np.append(error, folds.error(scores, list(piece)))
        if error.argmin() < len(error) - 3 or largest < 1e-10:
            break
    return [np.hstack(path) for path in zip(*pieces, strict=True)], error


def _path(folds: Folds, k: int, score: Vector, relief: Vector, largest: float) -> Iterator[Matrix]:
    """Training set k's lasso slopes, a few penalties at a time. The slow ones come last."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lasso_path

    z, features = folds.training(k)
    z, target = np.multiply(z, relief, order="F"), features @ score
    slopes = np.zeros((len(relief), 1))
    yield slopes
    for shares in PENALTIES:
        with warnings.catch_warnings():
            # Slopes that have not quite settled are still judged fairly on the held-out rows.
            warnings.simplefilter("ignore", ConvergenceWarning)
            _, slopes, _ = lasso_path(
                z,
                target,
                alphas=largest * shares,
                coef_init=slopes[:, -1].copy(),
                precompute=False,
                check_input=False,
                tol=1e-4,
            )
        # Rounding can let a column in just at the penalty where it would enter.
        yield np.where(np.abs(slopes) > 1e-10, slopes, 0) * relief[:, None]


def _refit(folds: Folds, k: int, score: Vector, path: Matrix) -> Matrix:
    """Least squares on the columns that each point of the `path` selects."""
    used = np.flatnonzero(path.any(axis=1))
    z, _ = folds.training(k, used)
    gram = z.T @ z / len(z) + 1e-10 * np.eye(len(used))  # twin columns must not stop it
    cross, slopes = score @ folds.cross[k][:, used], np.zeros_like(path)
    for j, active in enumerate(path[used].T != 0):
        slopes[used[active], j] = np.linalg.solve(gram[np.ix_(active, active)], cross[active])
    return slopes


def _choose(folds: Folds, scores: list[Vector], slopes: list[Matrix]) -> Direction | None:
    """The smallest candidate that is about as good as the best. The first is all zeros."""
    error = folds.error(scores, slopes)
    best = np.argmin(error)
    gap = error - error[best]
    squares = sum(((e - e[:, [best]]) ** 2).sum(axis=0) for e in folds.losses(scores, slopes))
    standard_error = np.sqrt(np.maximum(squares / folds.n - gap**2, 0) / folds.n)
    size = np.count_nonzero(slopes[-1], axis=0)
    near = np.flatnonzero((gap <= NEGLIGIBLE * standard_error) & (size > 0))
    if gap[0] <= SIGNIFICANT * standard_error[0] or not len(near):
        return None
    chosen = min(near, key=lambda j: (size[j], error[j]))
    return Direction(slopes[-1][:, chosen], error[chosen] / error[0])


def _with_clear_columns(folds: Folds, score: Vector, slopes: Vector) -> Vector:
    """Add, one by one, columns whose t statistic passes Bonferroni's bound at 5%, and refit.

    Cross-validation is too coarse to notice one weak column beside several strong ones.
    """
    z, features = folds.training(-1)
    used = np.flatnonzero(slopes)
    while len(used) < min(len(slopes), folds.n // 4):
        basis = np.linalg.qr(z[:, used]).Q
        residual = features @ score - basis @ (basis.T @ features @ score)
        # Each column's squared length beyond those in use, and what adding it would explain.
        beyond = len(z) - ((basis.T @ z) ** 2).sum(axis=0)
        gain = (residual @ z) ** 2 / np.where(beyond > 1e-8 * len(z), beyond, np.inf)
        best, df = gain.argmax(), folds.n - len(used) - len(score) - 1
        variance = max(residual @ residual - gain[best], 1e-12) / max(df, 1)
        if not gain[best] > variance * stdtrit(df, 0.025 / len(slopes)) ** 2:
            break
        used = np.append(used, best)
        support = np.zeros((len(slopes), 1))
        support[used] = 1
        slopes = _refit(folds, -1, score, support)[:, 0]
    return slopes
