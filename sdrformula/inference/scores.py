"""A fit's scores, and how far estimates agree: by their scores, or by their spans."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import orth

from sdrformula.engine.fit import Fit
from sdrformula.engine.source import Batch, Source
from sdrformula.engine.spectrum import normalize
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import DataError, SDRError


def scored_rows(fit: Fit, basis: Matrix) -> Batch:
    """The rows of the fit with their scores in place of x: one pass, also out of core."""
    mean = fit.estimate.scale.mean
    scores = np.concatenate(fit.source.reduce(lambda block: [(block.x - mean) @ basis]))
    return fit.source.outcomes().with_x(scores)


def agreement(source: Source, origin: Vector, bases: Sequence[Matrix]) -> Matrix:
    """For each pair of bases, the smallest canonical correlation between their scores.

    It is 1 when the smaller subspace lies within the larger, and NaN if either is empty.
    `origin` is any point near the mean of x.
    """
    stacked = np.hstack(bases)

    def sums(block: Batch) -> Matrix:
        scores = np.column_stack([np.ones(block.n), (block.x - origin) @ stacked])
        return np.asarray(block.weigh(scores).T @ scores)

    raw = source.reduce(sums)
    covariance = raw[1:, 1:] - np.outer(raw[0, 1:], raw[0, 1:]) / raw[0, 0]
    spread = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
    root = (vectors * np.sqrt(values.clip(0))).T  # columns with the scores' inner products
    ends = np.cumsum([basis.shape[1] for basis in bases])
    spans = [np.linalg.qr(part).Q for part in np.split(root, ends[:-1], axis=1)]
    smallest = [
        np.linalg.svd(a.T @ b, compute_uv=False)[-1] if a.size and b.size else np.nan
        for a, b in product(spans, repeat=2)
    ]
    return np.array(smallest).reshape(len(bases), -1).clip(max=1)


def subspace_distance(A: ArrayLike, B: ArrayLike) -> float:
    """The distance ‖P_A − P_B‖_F between the spans of the columns of `A` and of `B`.

    P is the orthogonal projection. The distance is 0 for equal spans, and √(2d) for orthogonal
    spans of dimension d. A vector counts as one column. Two labelled tables, such as the results
    of `basis`, are matched by row name.

    Parameters
    ----------
    A
        A (p, d) matrix, whose columns span one subspace.
    B
        A matrix with p rows and any number of columns, which span the other.

    Returns
    -------
    float

    Examples
    --------
    >>> from sdrformula import subspace_distance
    >>> subspace_distance([1, 0, 0], [-2, 0, 0])
    0.0
    >>> round(subspace_distance([1, 0, 0], [0, 1, 0]), 3)
    1.414
    """
    if (
        isinstance(A, pd.DataFrame | pd.Series)
        and isinstance(B, pd.DataFrame | pd.Series)
        and A.index.is_unique
        and set(A.index) == set(B.index)
    ):
        B = B.loc[A.index]
    a, b = _span(A), _span(B)
    if len(a) != len(b):
        raise SDRError(f"A has {len(a)} rows and B has {len(b)}; both need one for each predictor.")
    # Residuals keep the digits that 2d − 2‖A′B‖² would cancel.
    return float(np.hypot(np.linalg.norm(a - b @ (b.T @ a)), np.linalg.norm(b - a @ (a.T @ b))))


def _span(columns: ArrayLike) -> Matrix:
    a = np.asarray(columns, dtype=float)
    a = a[:, None] if a.ndim == 1 else a
    if a.ndim != 2 or not np.isfinite(a).all():
        raise DataError("A subspace is given by a finite vector, or a matrix of columns.")
    a = a[:, a.any(axis=0)]
    return np.asarray(orth(normalize(a)), dtype=float) if a.size else a
