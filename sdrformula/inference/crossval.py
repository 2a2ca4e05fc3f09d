"""How well `predict` does on rows that neither the directions nor the link have seen."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from sdrformula.engine.fit import Fit
from sdrformula.engine.source import Batch
from sdrformula.engine.subsample import thin
from sdrformula.engine.types import Matrix, Seed
from sdrformula.errors import DataError, UnsupportedError, check_count
from sdrformula.index.model import MOST_ROWS, IndexModel
from sdrformula.inference.dimension import testable_dimensions
from sdrformula.inference.folds import refit, splits, units
from sdrformula.inference.losses import each_response, root_loss
from sdrformula.inference.predictor import index_model, prediction_dimension

Learner = Callable[[Batch, Batch], list[list[Matrix]]]
"""From training and test rows to several rival predictions, each of every response."""


def cross_validated_error(
    fit: Fit, dims: Sequence[int | None], folds: int = 5, rng: Seed = None
) -> Matrix:
    """(folds, len(dims)) errors of `predict`, for the whole fit made afresh in each fold.

    A dimension of None is that fit's own default. An error is the mean squared error (for classes,
    the Brier score) as a share of that at d = 0, averaged over the responses. So 1 − error is an
    R², given any groups and covariates. For a censored response it is twice the share of
    discordant pairs, so 1 − error/2 is the concordance. Without `rng` nothing is random.
    """
    for d in dims:
        check_count("d", d or 0, 0, fit.estimate.most_directions)
    numdir = max(fit.numdir if d is None else d for d in [1, *dims])

    def learner(train: Batch, test: Batch) -> list[list[Matrix]]:
        try:
            other = refit(fit, train, numdir)
        except DataError as error:
            raise DataError(f"With one of {folds} folds left out, the fit fails. {error}") from None
        most = other.estimate.most_directions
        chosen = (prediction_dimension(other) if d is None else min(d, most) for d in dims)
        return [index_model(other, d).predictor(test) for d in chosen]

    return held_out_error(fit, learner, folds, rng)


def held_out_error(fit: Fit, learner: Learner, folds: int, rng: Seed) -> Matrix:
    """`cross_validated_error` for any learner, on the rows of the fit."""
    schema, losses = fit.source.schema, []
    if not schema.responses:
        raise UnsupportedError("Cross-validation needs a response: name one to the left of '~'.")
    rows = fit.source.rows("Cross-validation")
    for train, test in splits(rows, folds, rng):
        test = thinned(test, fit)
        constant = IndexModel.on_scores(train.with_x(train.x[:, :0]), schema).predictor
        own = each_response(test, schema.responses)
        losses.append(
            [
                [root_loss(*pair, guess) for pair, guess in zip(own, rival, strict=True)]
                for rival in (constant(test.with_x(test.x[:, :0])), *learner(train, test))
            ]
        )
    unit = np.abs(rows.y).max(axis=0) if rows.event is None else np.ones(1)
    squares = np.square(losses / unit)  # the units cancel in the shares
    if rows.event is not None:  # covariates would give even d = 0 some concordance
        squares[:, 0] = 0.5
    # The floor is for a response that the groups fix, and so leave only rounding error in.
    shares: Matrix = (squares[:, 1:] / squares[:, 0].mean(axis=0).clip(1e-20)).mean(axis=2)
    return shares


def cv_table(fit: Fit, folds: int = 5, rng: Seed = None) -> pd.DataFrame:
    """The cross-validated error, plus 1/√n for each direction.

    A spare direction does lower the error, by O(1/n), as it mends the error in the others. The
    penalty outweighs that gain, and in time no real one.
    """
    dims = range(testable_dimensions(fit) + 1)
    errors = cross_validated_error(fit, dims, folds, rng)
    mean, se = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(folds)
    unit = units(fit.source.rows("Cross-validation").replace(cluster=None))
    n = fit.nobs if unit is None else unit.max() + 1
    penalty = np.array(dims) / np.sqrt(min(n, MOST_ROWS))  # the rows that a link learns from
    return pd.DataFrame({"error": mean, "se": se, "criterion": mean + penalty}).rename_axis("d")


def thinned(rows: Batch, fit: Fit) -> Batch:
    """As many rows as a link needs."""
    return thin(rows, fit.source.schema, MOST_ROWS, tails=True)
