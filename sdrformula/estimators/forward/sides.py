"""A start for a U-shaped link that puts each level of a factor on its own side of the U.

A rare level fits a smooth link about as well on either side, and no small step takes it across.
For a parabola, the best place of each level can be solved for outright.
"""

import numpy as np

from sdrformula.engine.types import Matrix, Vector
from sdrformula.index.columns import Prepared
from sdrformula.index.rows import Rows

ROUNDS = 8


def level_directions(data: Prepared, rows: Rows) -> Matrix:
    """(p, m): z-scale directions whose score takes two values, as a level's indicator does."""
    kept, columns = data.scale.kept, np.eye(len(data.origin))
    baselines = [columns[:, term.columns].sum(axis=1) for term in data.schema.factors]
    directions = data.to_z(np.column_stack([columns[:, kept], *baselines]))
    scores = rows.z @ (directions := directions / np.linalg.norm(directions, axis=0).clip(1e-300))
    inner = np.minimum(scores - scores.min(axis=0), scores.max(axis=0) - scores)
    return directions[:, (inner.max(axis=0) < 1e-6) & directions.any(axis=0)]


def on_a_parabola(rows: Rows, y: Vector, direction: Vector, levels: Matrix) -> Matrix | None:
    """(p, 1): the b of y = c ± (a + b′z)², from this `direction`; None if y is no U along it."""
    root, u = np.sqrt(rows.w), rows.z @ direction
    # By ranks, as the very rows that are misplaced would otherwise set the parabola.
    inner = (y >= np.quantile(y, 0.05)) & (y <= np.quantile(y, 0.95))
    powers = root[:, None] * np.vander(u, 3)
    curve, slope, _ = np.linalg.lstsq(powers[inner], (root * y)[inner])[0]
    if not u.min() < -slope / (2 * curve + 1e-300) < u.max():
        return None
    y, design = y / curve, np.column_stack([np.ones(rows.n), rows.z])
    b, floor = np.append(slope / (2 * curve), direction), np.quantile(y, 0.05)
    for _ in range(ROUNDS):
        for level in levels.T:
            score = rows.z @ level
            for end in (score.min(), score.max()):
                own = np.abs(score - end) < 1e-6
                if rows.w[own].sum() <= rows.w.sum() / 2:
                    other = score.max() + score.min() - end
                    shift = _best_shift((design @ b)[own], y[own] - floor, rows.w[own])
                    b += shift * np.append(-other, level) / (end - other)
        v = design @ b
        jacobian = root[:, None] * np.column_stack([np.ones(rows.n), 2 * v[:, None] * design])
        step = np.linalg.lstsq(jacobian, root * (y - floor - v**2))[0]
        floor, b = floor + step[0], b + step[1:]
    return (b[1:] / np.linalg.norm(b[1:]))[:, None] if np.isfinite(b).all() else None


def _best_shift(v: Vector, y: Vector, w: Vector) -> float:
    """The s that minimises Σw(y − (v + s)²)²: a root of a cubic."""
    cubic = [w.sum(), 3 * w @ v, w @ (3 * v**2 - y), w @ (v * (v**2 - y))]
    shifts = np.roots(cubic).real
    return float(shifts[np.argmin((y - (v + shifts[:, None]) ** 2) ** 2 @ w)])
