"""A start for a U-shaped link that puts each level of a factor on its own side of the U.

A level fits a smooth link about as well on either side, and no small step takes it across. For a
parabola, the best place of each level can be solved for outright.
"""

from operator import itemgetter

import numpy as np

from sdrformula.engine.types import Matrix, Vector
from sdrformula.index.columns import Prepared
from sdrformula.index.rows import Rows

ROUNDS = 6
MOST_QUADRATIC, MOST_SLOPES = 25, 3  # columns of a full quadratic, and starts that are read from it


def on_a_parabola(data: Prepared, rows: Rows, y: Vector, direction: Vector) -> Matrix | None:
    """(p, 1): the b of y = c ± (a + b′z)²; None with no levels, or no U along this `direction`."""
    levels, moves = _levels_and_moves(data, rows)
    if not levels.size or _parabola(rows, y, direction) is None:
        return None
    starts = [direction, *_from_interactions(rows, y, moves).T]
    fits = [found for start in starts if (found := _descend(rows, y, start, levels))]
    return min(fits, key=itemgetter(0))[1] if fits else None


def _levels_and_moves(data: Prepared, rows: Rows) -> tuple[Matrix, Matrix]:
    """Directions whose score takes two values; and how z moves with each other column alone."""
    kept, columns = data.scale.kept, np.eye(len(data.origin))
    baselines = [columns[:, term.columns].sum(axis=1) for term in data.schema.factors]
    directions = _unit(data.to_z(np.column_stack([columns[:, kept], *baselines])))
    scores = rows.z @ directions
    inner = np.minimum(scores - scores.min(axis=0), scores.max(axis=0) - scores).max(axis=0)
    two_valued = (inner < 1e-6) & directions.any(axis=0)
    return directions[:, two_valued], _unit(data.whiten[kept][~two_valued[: len(kept)]].T)


def _from_interactions(rows: Rows, y: Vector, moves: Matrix) -> Matrix:
    """The slope in a numeric column is proportional to the index, and a quadratic shows it."""
    if (p := rows.z.shape[1]) > MOST_QUADRATIC or not moves.size:
        return moves[:, :0]
    (i, j), root, hessian = np.triu_indices(p), np.sqrt(rows.w), np.zeros((p, p))
    design = np.column_stack([rows.z[:, i] * rows.z[:, j], np.ones(rows.n), rows.z])
    hessian[i, j] = np.linalg.lstsq(root[:, None] * design, root * y, 1e-8)[0][: len(i)]
    slopes = (hessian + hessian.T) @ moves
    return _unit(slopes[:, np.argsort(-np.linalg.norm(slopes, axis=0))[:MOST_SLOPES]])


def _parabola(rows: Rows, y: Vector, direction: Vector) -> tuple[float, float] | None:
    """The curvature of y along a direction, and its vertex; None if that is outside the rows."""
    root, u = np.sqrt(rows.w), rows.z @ direction
    # Not the extremes, as the very rows that are misplaced would otherwise set it.
    inner = (y >= np.quantile(y, 0.05)) & (y <= np.quantile(y, 0.95))
    curve, slope, _ = np.linalg.lstsq((root[:, None] * np.vander(u, 3))[inner], (root * y)[inner])[
        0
    ]
    vertex = -slope / (2 * curve) if abs(curve) > 1e-9 else np.inf
    return (curve, vertex) if u.min() < vertex < u.max() else None


def _descend(
    rows: Rows, y: Vector, direction: Vector, levels: Matrix
) -> tuple[float, Matrix] | None:
    """The sum of squares and b, after rounds of the best shift of each level and a Gauss step."""
    if (shape := _parabola(rows, y, direction)) is None:
        return None
    (curve, vertex), root = shape, np.sqrt(rows.w)
    y, design = y / curve, np.column_stack([np.ones(rows.n), rows.z])
    b, floor = np.append(-vertex, direction), np.quantile(y, 0.05)
    for _ in range(ROUNDS):
        for level, score in zip(levels.T, (rows.z @ levels).T, strict=True):
            rare, usual = sorted([score.min(), score.max()], key=abs, reverse=True)
            own = np.abs(score - rare) < 1e-6
            shift = _best_shift(design[own] @ b, y[own] - floor, rows.w[own])
            b += shift * np.append(-usual, level) / (rare - usual)
        v = design @ b
        jacobian = root[:, None] * np.column_stack([np.ones(rows.n), 2 * v[:, None] * design])
        step = np.linalg.lstsq(jacobian, root * (y - floor - v**2))[0]
        floor, b = floor + step[0], b + step[1:]
    squares = curve**2 * np.sum(rows.w * (y - floor - (design @ b) ** 2) ** 2)
    return float(squares), _unit(b[1:, None])


def _best_shift(v: Vector, y: Vector, w: Vector) -> float:
    """The s that minimises Σw(y − (v + s)²)²: a root of a cubic."""
    shifts = np.roots(np.array([w.sum(), 3 * w @ v, w @ (3 * v**2 - y), w @ (v**3 - v * y)])).real
    return float(shifts[np.argmin((y - (v + shifts[:, None]) ** 2) ** 2 @ w)])


def _unit(columns: Matrix) -> Matrix:
    return columns / np.hypot.reduce(columns, axis=0, initial=1e-300)
