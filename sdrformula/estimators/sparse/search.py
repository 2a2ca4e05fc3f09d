"""Add sparse directions for as long as they predict held-out rows, and complete the basis.

A direction is a score θ of the response and slopes β that make Fθ close to zβ: a lasso for β given
θ, and a projection for θ given β. The lasso is adaptive: each round lightens the penalty on the
columns that have entered, which removes most of the shrinkage, and with it the false selections
that make up for shrinkage. Every fold goes through all the rounds on its own training rows, so the
held-out error is not flattered by any of these choices.

Each lasso path is followed until that error turns up. A column can enter only if its gradient
reaches the penalty, so the solver sees just the few that may, and one pass over z checks the rest.
"""

import warnings
from typing import NamedTuple

import numpy as np
import scipy
from scipy.linalg import null_space

from sdrformula.engine.cells import cell_sums
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.estimators.sparse.folds import SETS, Candidates, Folds

ROUNDS = 4
MOST_WEIGHT = 10  # a strong column pays 1/(1 + this) of the penalty
SIGNIFICANT = 1.5  # standard errors by which a direction must beat predicting nothing
NEGLIGIBLE = 0.5  # standard errors of held-out error that a smaller model may give away
PENALTIES = 0.8 ** np.arange(1, 49).reshape(-1, 3)  # shares of the largest, tried three at a time


class Direction(NamedTuple):
    """Slopes on z, and the share of the score's variance that they leave on held-out rows."""

    slopes: Vector
    error: float


@own_threads()  # the solver's BLAS and numpy's would each spin while the other works
def search(folds: Folds, trend: Vector | None, most: int) -> list[Direction]:
    """Add directions with uncorrelated scores until one fails; the best predicted come first."""
    free = np.eye(folds.features.shape[1])
    found: list[Direction] = []
    while len(found) < min(most, len(free)):
        direction = None
        if trend is not None and not found:
            direction = _find_direction(folds, np.tile(trend, (SETS, 1)), free)
        if direction is None:
            starts = np.array([_promising_score(free @ cross) for cross in folds.cross])
            direction = _find_direction(folds, starts, free)
        if direction is None:
            break
        found.append(direction)
        score = free @ folds.cross[-1] @ direction.slopes
        free -= np.outer(score, score) / (score @ score)
    return sorted(found, key=lambda direction: direction.error)


def full_basis(folds: Folds, found: list[Direction]) -> Matrix:
    """The directions found, then SIR's others on the same columns; all with uncorrelated scores."""
    if not found:
        return np.zeros((folds.p, 0))
    slopes = np.column_stack([direction.slopes for direction in found])
    used = np.flatnonzero(slopes.any(axis=1))
    z, features = folds.training(-1, used)
    left, values, right = np.linalg.svd(z, full_matrices=False)
    keep = values > 1e-7 * values[0]
    whiten, left = right[keep].T / values[keep], left[:, keep]
    # Gram-Schmidt on the scores, which leaves each direction the zeros of those before it.
    basis: list[Vector] = []
    for slope in slopes[used].T:
        for earlier in basis:
            slope = slope - (z @ slope) @ (z @ earlier) * earlier
        if (length := np.linalg.norm(z @ slope)) > 1e-7:
            basis.append(slope / length)
    rest = null_space((z @ np.array(basis).T).T @ left)
    turn = np.linalg.svd(rest.T @ left.T @ features, full_matrices=False).U
    columns = np.hstack([np.array(basis).T, whiten @ rest @ turn])[:, : features.shape[1]]
    directions = np.zeros((len(slopes), columns.shape[1]))
    directions[used] = columns
    return directions


def _find_direction(folds: Folds, scores: Matrix, free: Matrix) -> Direction | None:
    """The direction reached from each training set's starting score; None if it is just noise.

    Scores are kept within the range of the projection `free`.
    """
    adaptive = np.ones((SETS, folds.p))
    for left in reversed(range(ROUNDS)):
        (columns, path), error = lasso_paths(folds, scores, adaptive)
        if (best := int(error.argmin())) == 0:
            return None
        if left:
            noise = np.sqrt(error[best] / folds.n) + 1e-12  # the standard error of a slope
            adaptive = np.ones((SETS, folds.p))
            adaptive[:, columns] += np.minimum(2 * np.abs(path[..., best]) / noise, MOST_WEIGHT)
            moved = (folds.cross[..., columns] @ path[..., [best]])[..., 0] @ free
            length = np.linalg.norm(moved, axis=1, keepdims=True)
            scores = np.divide(moved, length, out=scores.copy(), where=length > 0)
    refitted = [folds.refit(k, scores[k], columns, path[k]) for k in range(SETS)]
    direction = _choose(folds, scores, Candidates(columns, np.dstack([path, refitted])))
    if direction is None or folds.cluster is not None:  # t statistics need independent rows
        return direction
    return direction._replace(slopes=_with_clear_columns(folds, scores[-1], direction.slopes))


def _choose(folds: Folds, scores: Matrix, candidates: Candidates) -> Direction | None:
    """The smallest candidate that is about as good as the best. The first is all zeros."""
    _, error = folds.assess(scores, candidates)
    best = np.argmin(error)
    gap = error - error[best]
    variance = np.zeros(len(gap))  # of the gap, from its sums within rows or clusters
    for held, losses in zip(~folds.trains, folds.losses(scores, candidates), strict=False):
        terms, counts = losses - losses[:, [best]] - gap, folds.counts[held]
        if folds.cluster is None:
            variance += counts @ terms**2
        else:
            sums = cell_sums(terms * counts[:, None], folds.cluster[held], folds.cluster.max() + 1)
            variance += (sums**2).sum(axis=0)
    standard_error = np.sqrt(variance) / folds.n
    size = np.count_nonzero(candidates.slopes[-1], axis=0)
    near = np.flatnonzero((gap <= NEGLIGIBLE * standard_error) & (size > 0))
    if gap[0] <= SIGNIFICANT * standard_error[0] or not len(near):
        return None
    chosen, slopes = min(near, key=lambda j: (size[j], error[j])), np.zeros(folds.p)
    slopes[candidates.columns] = candidates.slopes[-1, :, chosen]
    return Direction(slopes, error[chosen] / error[0])


def _with_clear_columns(folds: Folds, score: Vector, slopes: Vector) -> Vector:
    """Add, one by one, columns whose t statistic passes Bonferroni's bound at 5%, and refit.

    Cross-validation is too coarse to notice one weak column beside several strong ones.
    """
    z, features = folds.training(-1, np.arange(folds.p))
    target, used, slopes = features @ score, np.flatnonzero(slopes), slopes.copy()
    while len(used) < min(folds.p, folds.n // 4):
        basis = np.linalg.qr(z[:, used]).Q
        residual = target - basis @ (basis.T @ target)
        # Each column's squared length beyond those in use, and what adding it would explain.
        beyond = len(z) - ((basis.T @ z) ** 2).sum(axis=0)
        gain = (residual @ z) ** 2 / np.where(beyond > 1e-8 * len(z), beyond, np.inf)
        best, df = gain.argmax(), folds.n - len(used) - len(score) - 1
        variance = max(residual @ residual - gain[best], 1e-12) / max(df, 1)
        if not gain[best] > variance * scipy.special.stdtrit(df, 0.025 / folds.p) ** 2:
            break
        used = np.append(used, best)
        slopes[used] = folds.refit(-1, score, used, np.ones((len(used), 1)))[:, 0]
    return slopes


def _promising_score(cross: Matrix) -> Vector:
    """The score that covaries most with the few columns that covary most with any score."""
    strength = np.linalg.norm(cross, axis=0)
    top = np.argsort(-strength, kind="stable")[:5]
    score: Vector = np.linalg.svd(cross[:, top] * strength[top], full_matrices=False).U[:, 0]
    return score


def lasso_paths(folds: Folds, scores: Matrix, adaptive: Matrix) -> tuple[Candidates, Vector]:
    """Slopes from 0 on, and their held-out error. `adaptive` divides each column's penalty."""
    path = Candidates(np.arange(0), np.zeros((SETS, 0, 1)))
    products, error = folds.assess(scores, path)
    last, gradient = np.zeros(adaptive.shape), np.abs(products[:, 0]) * adaptive
    if (largest := gradient[-1].max()) < 1e-10:
        return path, error
    for penalties in largest * PENALTIES:
        slopes, errors, gradient = _advance(folds, scores, adaptive, penalties, last, gradient)
        entered = np.setdiff1d(np.flatnonzero(slopes.any(axis=(0, 2))), path.columns)
        columns, last = np.append(path.columns, entered), slopes[..., -1]
        before = np.pad(path.slopes, ((0, 0), (0, len(entered)), (0, 0)))
        path = Candidates(columns, np.dstack([before, slopes[:, columns]]))
        error = np.append(error, errors)
        if error.argmin() < len(error) - len(penalties):
            break
    return path, error


def _advance(
    folds: Folds,
    scores: Matrix,
    adaptive: Matrix,
    penalties: Vector,
    last: Matrix,
    gradient: Matrix,
) -> tuple[Tensor, Vector, Matrix]:
    """From the `last` slopes and their `gradient`: new slopes, their errors and gradient."""
    slopes = np.zeros((*last.shape, len(penalties)))
    offered = missed = (last != 0) | (gradient > penalties[-1])
    while True:
        for k in np.flatnonzero(missed.any(axis=1)).tolist():
            own = np.flatnonzero(offered[k])
            slopes[k, own] = _solve(folds, k, scores[k], own, adaptive[k], penalties, last[k])
        used = np.flatnonzero(slopes.any(axis=(0, 2)))
        products, errors = folds.assess(scores, Candidates(used, slopes[:, used]))
        gradients = np.abs(products) * adaptive[:, None]
        missed = (gradients > penalties[:, None]).any(axis=1) & ~offered
        if not missed.any():
            return slopes, errors, gradients[:, -1]
        offered = offered | missed


def _solve(
    folds: Folds,
    k: int,
    score: Vector,
    columns: Codes,
    adaptive: Vector,
    penalties: Vector,
    start: Vector,
) -> Matrix:
    """Training set k's lasso slopes on `columns`, for each of the `penalties`."""
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lasso_path

    (z, features), adaptive = folds.training(k, columns), adaptive[columns]
    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        # Slopes that have not quite settled are still judged fairly on the held-out rows.
        warnings.simplefilter("ignore", ConvergenceWarning)
        _, slopes, _ = lasso_path(
            np.multiply(z, adaptive, order="F"),
            features @ score,
            alphas=penalties,
            coef_init=start[columns] / adaptive,
            precompute=False,
            check_input=False,
            tol=1e-4,
        )
    # Rounding can let a column in just at the penalty where it would enter.
    return np.where(np.abs(slopes) > 1e-10, slopes, 0) * adaptive[:, None]
