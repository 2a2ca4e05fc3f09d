"""The split of the rows for cross-validation, and least squares on each training set.

Training set k leaves out fold k. One more, the last, leaves out nothing and gives the answer.
Arrays with a leading axis of length `SETS` have an entry for each.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sdrformula.engine.counts import MOST_COPIES
from sdrformula.engine.source import Batch
from sdrformula.engine.subsample import sort_by
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.errors import DataError

FOLDS = 5
SETS = FOLDS + 1


class Candidates(NamedTuple):
    """Each training set's slopes, (SETS, c, candidates), on c `columns`. All others are 0."""

    columns: Codes
    slopes: Tensor


class Split(NamedTuple):
    """Rows in an order that depends only on their values, with the fold and count of each."""

    order: Codes
    fold: Codes
    counts: Vector


def split(rows: Batch, ordered: bool) -> Split:
    """Folds take turns along y, so each spans its range. Clusters and copies stay together."""
    y = rows.y[:, 0] if rows.labels is None else rows.labels
    order, rank = sort_by(chain([y], rows.x.T))
    counts = rows.frequencies()[order]
    if rows.cluster is not None:
        _, first, cluster = np.unique(rows.cluster[order], return_index=True, return_inverse=True)
        if len(first) < FOLDS:
            raise DataError(
                f'method="sparse" needs a cluster for each of its {FOLDS} folds, '
                f"and there are {len(first)}."
            )
        middle = np.bincount(cluster, counts * rank) / np.bincount(cluster, counts)
        found = Split(order, np.lexsort((first, middle)).argsort()[cluster] % FOLDS, counts)
    else:
        order, turn = order[np.diff(rank, prepend=-1) > 0], np.arange(rank[-1] + 1)
        if not ordered:  # each class starts afresh, so that the classes' names do not matter
            turn -= np.searchsorted(y[order], y[order])
        found = _with_cells_dealt(
            Split(order, turn % FOLDS, np.bincount(rank, counts).astype(float))
        )
    if len(np.unique(found.fold)) < FOLDS or rows.nobs < 2 * FOLDS:
        raise DataError(
            f'method="sparse" cross-validates over {FOLDS} folds, so it needs {2 * FOLDS} rows, '
            f"with {FOLDS} different ones{'' if ordered else ' in some class'}."
        )
    return found


def _with_cells_dealt(distinct: Split) -> Split:
    """Share among the folds each row that is too common to be held out whole.

    Equal shares would make the held-out error that of training, so they are a fixed random draw.
    """
    order, fold, counts = distinct
    if not (common := counts > MOST_COPIES).any():
        return distinct
    table = np.eye(FOLDS)[fold] * counts[:, None]
    shares = [1 / FOLDS] * FOLDS
    table[common] = np.random.default_rng(0).multinomial(counts[common].astype(np.int64), shares)
    row, fold = table.nonzero()
    return Split(order[row], fold, table[row, fold])


class Folds:
    """The regression of scores Fθ of the response on standardised predictors z, row by row.

    Each row of z and F is times the root of its count, and `n` and `sizes` are in observations.
    """

    def __init__(
        self,
        z: Matrix,
        features: Matrix,
        fold: Codes,
        cluster: Codes | None = None,
        counts: Vector | None = None,
    ) -> None:
        self.cluster, self.counts = cluster, np.ones(len(z)) if counts is None else counts
        self.z, self.features, self.p = z, features, z.shape[1]
        self.trains = fold != np.arange(SETS)[:, None]
        self.sizes = self.trains @ self.counts
        self.n = round(self.sizes[-1])

    @cached_property
    def cross(self) -> Tensor:
        """Each training set's mean products of F with z, (SETS, k, p)."""
        return self._mean_products(self.features)

    def training(self, k: int, columns: Codes) -> tuple[Matrix, Matrix]:
        """Rows with the mean products of training set k: some `columns` of z, and F."""
        z, features = self.z[:, columns][self.trains[k]], self.features[self.trains[k]]
        if len(z) == self.sizes[k]:
            return z, features
        factor = np.sqrt(len(z) / self.sizes[k])
        return z * factor, features * factor

    def assess(self, scores: Matrix, candidates: Candidates) -> tuple[Tensor, Vector]:
        """The mean products (SETS, candidates, p) of z with the residuals; and held-out errors."""
        columns, slopes = candidates
        residuals = self.features @ scores[..., None] - self.z[:, columns] @ slopes
        return self._mean_products(residuals), (residuals[~self.trains] ** 2).sum(axis=0) / self.n

    def losses(self, scores: Matrix, candidates: Candidates) -> Iterator[Matrix]:
        """For each fold, the squared error of an observation in each row, under each candidate."""
        columns, slopes = candidates
        for k, held in enumerate(~self.trains[:FOLDS]):
            fitted = self.z[np.ix_(held, columns)] @ slopes[k]
            yield (self.features[held] @ scores[k, :, None] - fitted) ** 2 / self.counts[held, None]

    def refit(self, k: int, score: Vector, columns: Codes, slopes: Matrix) -> Matrix:
        """Least squares in training set k, on those of the `columns` that each candidate uses."""
        z, _ = self.training(k, columns)
        gram = z.T @ z / len(z) + 1e-10 * np.eye(len(columns))  # twin columns must not stop it
        cross, refitted = score @ self.cross[k][:, columns], np.zeros(slopes.shape)
        for j, used in enumerate(slopes.T != 0):
            refitted[used, j] = np.linalg.solve(gram[np.ix_(used, used)], cross[used])
        return refitted

    def _mean_products(self, values: Tensor) -> Tensor:
        kept = values.mT * (self.trains / self.sizes[:, None])[:, None]
        products: Tensor = (kept.reshape(-1, len(self.z)) @ self.z).reshape(SETS, -1, self.p)
        return products


class TallFolds(Folds):
    """The same from sums of products, which is quicker with many more rows than columns."""

    @cached_property
    def sums(self) -> Tensor:
        """Each training set's sums of products of the columns of [z, F]."""
        blocks = (np.hstack([self.z[held], self.features[held]]) for held in ~self.trains)
        sums = np.array([block.T @ block for block in blocks])
        return np.subtract(sums.sum(axis=0), sums, out=sums)

    @cached_property
    def cross(self) -> Tensor:
        return self.sums[:, self.p :, : self.p] / self.sizes[:, None, None]

    def training(self, k: int, columns: Codes) -> tuple[Matrix, Matrix]:
        both = self._with_features(columns)
        factor, pivots, rank, _ = lapack.dpstrf(self.sums[k][np.ix_(both, both)])
        root = np.triu(factor[:rank])[:, np.argsort(pivots)] * np.sqrt(rank / self.sizes[k])
        return root[:, : len(columns)], root[:, len(columns) :]

    def assess(self, scores: Matrix, candidates: Candidates) -> tuple[Tensor, Vector]:
        both, slopes = self._with_features(candidates.columns), candidates.slopes
        mixture = np.hstack([-slopes, scores[..., None].repeat(slopes.shape[-1], axis=-1)]).mT
        trained = mixture @ self.sums[:, both]
        held = mixture @ self.sums[-1][np.ix_(both, both)] - trained[..., both]
        error = np.vecdot(held, mixture).sum(axis=0).clip(0) / self.n
        return trained[..., : self.p] / self.sizes[:, None, None], error

    def _with_features(self, columns: Codes) -> Codes:
        return np.append(columns, np.arange(self.p, self.sums.shape[-1]))
