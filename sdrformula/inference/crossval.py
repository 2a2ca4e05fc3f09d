"""How well the first d directions predict rows that neither they nor the smoother have seen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sdrformula.core.batch import Batch, Schema
from sdrformula.core.fit import Fit
from sdrformula.core.scale import project
from sdrformula.core.source import MemorySource
from sdrformula.core.support import fit_method
from sdrformula.core.types import Codes, Matrix, Seed, Vector
from sdrformula.errors import DataError, UnsupportedError, check_count
from sdrformula.inference.dimension import testable_dimensions
from sdrformula.inference.smoother import MOST_ROWS, canonical_order, fit_smoother, targets, thin


def cross_validated_error(
    fit: Fit, dims: Sequence[int], folds: int = 5, rng: Seed = None
) -> Matrix:
    """(folds, len(dims)) prediction errors, with the directions estimated afresh in each fold.

    An error is the mean squared error (for classes, the Brier score) as a share of that of the
    overall mean, averaged over the responses. So it is near 1 at d = 0, and 1 − error is an R².
    The folds are balanced on the group and the response. Without `rng` nothing is random, and
    row order does not matter.
    """
    schema = fit.source.schema
    if not schema.responses:
        raise UnsupportedError("Cross-validation needs a response: name one to the left of '~'.")
    rows = fit.source.rows("Cross-validation")
    check_count("folds", folds, 2, rows.n)
    for d in dims:
        check_count("d", d, 0, fit.estimate.most_directions)
    fold = assign_folds(rows, folds, rng)
    sample = thin(rows.with_x(rows.x[:, :1]), schema, MOST_ROWS)
    means = [
        np.average(targets(y, response), 0, sample.weights)
        for y, response in zip(sample.y.T, schema.responses, strict=True)
    ]
    baseline = np.empty((folds, len(means)))
    errors = np.empty((folds, len(dims), len(means)))
    for k in range(folds):
        train, test = rows.take(fold != k), thin(rows.take(fold == k), schema, MOST_ROWS)
        baseline[k] = _loss(test, schema, means)
        try:
            estimate = fit_method(fit.method, MemorySource(train, schema), max([1, *dims])).estimate
        except DataError as error:
            raise DataError(f"With one of {folds} folds left out, the fit fails. {error}") from None
        train, mean = thin(train, schema, MOST_ROWS), estimate.scale.mean
        for j, d in enumerate(dims):
            # A fold can lose a column, such as the indicator of a rare level.
            d = min(d, estimate.most_directions)
            basis = estimate.basis(d) if d else np.zeros((len(mean), 0))
            smoother = fit_smoother(train.with_x(project(train.x, mean, basis)), schema)
            predicted = smoother(project(test.x, mean, basis), test.group)
            errors[k, j] = _loss(test, schema, predicted)
    shares: Matrix = (errors / baseline.mean(axis=0)).mean(axis=2)
    return shares


def cv_table(fit: Fit, folds: int = 5, rng: Seed = None) -> pd.DataFrame:
    """The cross-validated error, plus 1/√n for each direction.

    A spare direction does lower the error, by O(1/n), as it mends the error in the others. The
    charge outweighs that gain, and in time no real one.
    """
    dims = range(testable_dimensions(fit) + 1)
    errors = cross_validated_error(fit, dims, folds, rng)
    mean, se = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(folds)
    charge = np.array(dims) / np.sqrt(min(fit.source.n, MOST_ROWS))  # the rows that it smooths
    return pd.DataFrame({"error": mean, "se": se, "criterion": mean + charge}).rename_axis("d")


def assign_folds(rows: Batch, folds: int, rng: Seed) -> Codes:
    """Deal the rows, in order of response, into folds: each run of `folds` rows gives one each."""
    turns = np.tile(np.arange(folds), (-(-rows.n // folds), 1))
    if rng is None:
        turns[1::2] = turns[1::2, ::-1]  # back and forth, so that no fold always gets the lowest
    else:
        turns = np.random.default_rng(rng).permuted(turns, axis=1)
    fold = np.empty(rows.n, dtype=np.intp)
    fold[canonical_order(rows)] = turns.ravel()[: rows.n]
    return fold


def _loss(rows: Batch, schema: Schema, predicted: list[Matrix]) -> Vector:
    """Each response's mean squared error."""
    losses = []
    for j, response in enumerate(schema.responses):
        goal = targets(rows.y[:, j], response)
        losses.append(np.average(((goal - predicted[j]) ** 2).sum(axis=1), weights=rows.weights))
    return np.array(losses)
