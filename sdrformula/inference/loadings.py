"""Standardised loadings: directions in standard deviations, of the columns and of the scores."""

from typing import NamedTuple

import numpy as np

from sdrformula.engine.fit import Fit
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.errors import check_level, warn
from sdrformula.index.directions import BasisErrors

UNSTEADY = 0.2  # the spread of log length, past which scaling to unit length is far from linear


class Uncertainty(NamedTuple):
    """The (p, d) standard errors of loadings, and the ends of their intervals at `level`."""

    std_error: Matrix
    conf_low: Matrix
    conf_high: Matrix
    level: float


def loading_factors(fit: Fit, basis: Matrix) -> Matrix:
    """(p, k): sd(column) / sd(score), which turns each entry of `basis` into a loading.

    `basis` has a row for each kept column. The deviations are over all the rows, with their
    weights, whatever the method whitened by. It takes one pass.
    """
    scale = fit.estimate.scale
    kept = slice(None) if scale.p == len(scale.mean) else scale.kept
    mean = scale.mean[kept]
    # Squares in extreme units would overflow, so each column is first brought near 1.
    unit = np.abs(fit.source.head().x[:, kept] - mean).max(axis=0)
    unit[unit == 0] = 1
    weights = basis * unit[:, None]
    size = np.abs(weights).max(axis=0, initial=1e-300)
    weights = weights / size

    def squares(block: Batch) -> tuple[Vector, Vector]:
        x = block.x[:, kept] - mean
        x /= unit
        scores = x @ weights
        return np.einsum("ij,ij->j", block.weigh(x), x), block.weigh(scores**2).sum(axis=0)

    columns, scores = fit.source.reduce(squares)
    # A direction of zeros, as from a lasso that selects nothing, keeps its zeros.
    return np.outer(unit * np.sqrt(columns), 1 / np.where(scores > 0, size * np.sqrt(scores), 1))


def standardized_loadings(fit: Fit, bases: Tensor) -> Tensor:
    """The loadings of a (p, d) basis of the kept columns, or of a stack of them."""
    columns = np.moveaxis(bases, -2, 0)
    factors = loading_factors(fit, columns.reshape(len(columns), -1))
    return bases * np.moveaxis(factors.reshape(columns.shape), 0, -2)


def uncertainty(factors: Matrix, errors: BasisErrors, level: float) -> Uncertainty:
    """The errors of a basis, as those of its loadings, given their `loading_factors`."""
    low, high = np.moveaxis(errors.intervals(level), -1, 0) * factors
    return Uncertainty(errors.std_error * factors, low, high, level)


def check_confidence(level: float) -> None:
    """Refuse what is no level, and question one that looks like statsmodels' alpha."""
    check_level("level", level, 0.95)
    if level < 0.5:
        warn(
            f"level={level} gives {level:.0%} intervals. For {1 - level:.0%}, pass {1 - level:.3g}."
        )


def unit_intervals(errors: BasisErrors, level: float) -> Tensor:
    """(p, d, 2): intervals for the directions once each is scaled to length 1."""
    ends = errors.of_unit_length().intervals(level)
    return allow_for_length(ends, errors.intervals(level), errors.length_error)


def allow_for_length(ends: Tensor, free: Tensor, spread: Vector) -> Tensor:
    """Widen the `ends` for a unit direction whose log length had a large `spread`.

    `free` has the intervals for directions whose length was not fixed.
    """
    both = np.concatenate([ends, _unit_range(free)], axis=-1)
    hull = np.stack([both.min(axis=-1), both.max(axis=-1)], axis=-1)
    return np.where((spread > UNSTEADY)[:, None], hull, ends).clip(-1, 1)


def _unit_range(ends: Tensor) -> Tensor:
    """The extremes of each loading of β/|β|, as every coefficient of β runs between its `ends`.

    A poorly known coefficient in large units sets the length of every replicate, and so shrinks
    the other loadings, even when its true value is 0. Their intervals must allow for that.
    """
    least, most = np.clip(0, ends[..., 0], ends[..., 1]) ** 2, (ends**2).max(axis=-1)
    others = [np.maximum(size.sum(axis=0) - size, 1e-300)[..., None] for size in (least, most)]
    return np.concatenate([ends / np.sqrt(ends**2 + rest) for rest in others], axis=-1)
