"""Standard errors, intervals and distances from aligned bootstrap replicates."""

import numpy as np

from sdrformula.core.types import Matrix, Tensor, Vector
from sdrformula.errors import check_level, warn
from sdrformula.inference.bootstrap import Replicates


def standard_errors(replicates: Replicates) -> Matrix:
    """(p, d): the calibrated spread of each loading."""
    return replicates.bases.std(axis=0, ddof=1) * replicates.calibration


def intervals(replicates: Replicates, alpha: float) -> Tensor:
    """(p, d, 2): ends about each loading that just hold 1 − alpha of its replicates, calibrated."""
    check_level("alpha", alpha)
    if alpha > 0.5:  # R's confint takes the level here
        warn(
            f"alpha={alpha} gives {1 - alpha:.0%} intervals. For {alpha:.0%}, pass {1 - alpha:.3g}."
        )
    estimate = replicates.estimate
    reach = np.quantile(np.abs(replicates.bases - estimate), 1 - alpha, axis=0, method="weibull")
    reach *= replicates.calibration
    return np.stack([estimate - reach, estimate + reach], axis=-1).clip(-1, 1)


def distances(replicates: Replicates) -> Vector:
    """(b,): the subspace distance from each replicate to the estimate."""
    own, others = np.linalg.qr(replicates.estimate).Q, np.linalg.qr(replicates.bases).Q
    return np.sqrt(2) * np.linalg.norm(others - own @ (own.T @ others), axis=(1, 2))
