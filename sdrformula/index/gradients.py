"""Rough directions that assume nothing of x: from a kernel regression on all of it."""

import numpy as np

from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.spectrum import eigen
from sdrformula.engine.subsample import spaced
from sdrformula.engine.types import Codes, Matrix, Vector

ROUNDS, CENTRES, RIDGE = 4, 150, 0.02


def gradient_axes(z: Matrix, targets: Matrix, w: Vector, group: Codes | None) -> Matrix:
    """The axes of the mean outer product of the gradients of a kernel regression on z.

    Each round takes that product as its metric (Radhakrishnan and others 2024). Unlike a moment
    method, this is not misled by bends among the predictors, and it ignores isolated rows.
    """
    root, chosen = np.sqrt(w)[:, None], spaced(len(z), CENTRES)
    targets = root * (targets - w @ targets / w.sum())
    kinship = 1.0 if group is None else (1 + (group[:, None] == group[chosen])) / 2
    metric = axes = np.eye(z.shape[1])
    for _ in range(ROUNDS):
        v = z @ metric
        v /= np.sqrt(np.median(squared_norms(v))) + 1e-6
        sizes = squared_norms(v)
        distances = np.sqrt(np.maximum(sizes[:, None] + sizes[chosen] - 2 * v @ v[chosen].T, 0))
        decay = np.exp(-np.minimum(distances, 50)) * kinship
        kernel = (1 + distances) * decay  # Matérn 3/2, whose gradient is −decay times the offset
        design = root * kernel
        gram = design.T @ design + RIDGE * kernel[chosen] + 1e-8 * w.sum() * np.eye(len(chosen))
        outer = np.zeros((len(metric),) * 2)
        for heights in np.linalg.solve(gram, design.T @ targets).T:
            slopes = root * ((decay @ heights)[:, None] * v - decay @ (heights * v[chosen].T).T)
            outer += slopes.T @ slopes
        values, axes = eigen(metric @ outer @ metric.T)
        metric = axes * np.sqrt(np.maximum(values, 0) / (values[0] + 1e-300))
    return axes
