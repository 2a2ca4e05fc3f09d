"""The scales on which a numeric response may be modelled."""

from typing import NamedTuple

import numpy as np

from sdrformula.engine.types import Matrix, Vector
from sdrformula.index.rows import quantile, tally

OWN = "its own scale"
# What each scale takes from the data: the choice of itself, and each of its ends or its width.
FITTED = {
    "a log scale": 1.5,
    "a reflected log scale": 1.5,
    "a logit scale": 3,
    "an arcsinh scale": 1.5,
}
LEAST_ROUNDING = 1e-6  # so that an exact fit has a finite likelihood
RESOLUTION = 0.03  # of a smoother, as a share of the spread of y
FARTHEST = 1e30  # in spreads: any further out, and powers of an outlier would overflow


class Scaled(NamedTuple):
    """A response on some scale.

    Attributes
    ----------
    rounding
        The variance with which each value is taken to be rounded. Without it, tied values would
        have an infinite likelihood.
    log_slope
        Of the transformation, which makes likelihoods on different scales comparable.
    """

    y: Vector
    rounding: Vector
    log_slope: Vector


def scales(y: Vector, w: Vector, counts: Vector) -> dict[str, Matrix]:
    """The response as it is; and, if one makes it much more normal, the best transformation.

    Each is named for the summary, and has the fields of `Scaled` as columns.
    """
    (y, unit), (_, value, ties) = standardised(y, w), tally(y, counts)
    w = w / w.sum()
    # A normal variable rounded to a grid has this rounding variance, given the share tied.
    rounding = (0.7 * np.minimum((ties[value] - 1) / ties.sum(), 0.3)) ** 2

    def scaled(values: Vector, slope: Vector) -> Scaled:
        values, spread = standardised(values, w)
        slope = slope / spread
        return Scaled(values, rounding * slope**2 + LEAST_ROUNDING, np.log(slope) - np.log(unit))

    def normality(scaled: Scaled) -> float:
        variance = w @ ((scaled.y - w @ scaled.y) ** 2 + scaled.rounding)
        return float(w @ scaled.log_slope - np.log(variance) / 2)

    own = best = scaled(y, np.ones(len(y)))
    name, needed = "", normality(own) + 0.05
    for share in (0.01, 0.1, 0.4):
        low, high = (gap + _typical(gap, w, share) for gap in (y - y.min(), y.max() - y))
        width = _typical(np.abs(y), w, 2 * share)
        # The last two can mimic a log, which is easier to read, so they have a handicap.
        for kind, values, slope, handicap in (
            ("a log scale", np.log(low), 1 / low, 0),
            ("a reflected log scale", -np.log(high), 1 / high, 0),
            ("a logit scale", np.log(low / high), 1 / low + 1 / high, 0.03),
            ("an arcsinh scale", np.arcsinh(y / width), 1 / np.hypot(y, width), 0.03),
        ):
            if (score := normality(candidate := scaled(values, slope)) - handicap) > needed:
                name, best, needed = kind, candidate, score
    chosen = {OWN: own} | ({name: best} if name else {})
    return {name: np.column_stack(columns) for name, columns in chosen.items()}


def standardised(y: Vector, w: Vector) -> tuple[Vector, float]:
    """y less its median, in units of a spread that neither outliers nor ties upset; and that."""
    y = y - quantile(y, w, 0.5)
    spread = _typical(np.abs(y), w, 0.68)
    return y.clip(-FARTHEST * spread, FARTHEST * spread) / spread, spread


def _typical(sizes: Vector, w: Vector, share: float) -> float:
    return float(quantile(sizes[sizes > 0], w[sizes > 0], share)) if sizes.any() else 1.0


def rounded(counts: Vector, w: Vector) -> Matrix:
    """Counts as a continuous response rounded to whole numbers, with the columns of `Scaled`.

    Its likelihood is then a close lower bound on the probability of the counts themselves.
    """
    values, spread = standardised(counts, w)
    return np.column_stack(np.broadcast_arrays(values, 1 / (12 * spread**2), -np.log(spread)))
