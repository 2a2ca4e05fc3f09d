"""Predictions from a fit: how many scores to use, and the data-free object that makes them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from sdrformula.engine.fit import Fit
from sdrformula.engine.scale import project
from sdrformula.engine.source import Batch
from sdrformula.engine.subsample import thin
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import DataError, SDRError, UnsupportedError, check_count
from sdrformula.inference.crossval import assign_folds, leading, refit
from sdrformula.inference.scores import scored_rows
from sdrformula.smoothing.smoother import Smoother, fit_smoother, learn

BLOCK_ROWS = 50_000  # so that labels never need every row's probabilities at once
FOLDS = 5
CHOICE_ROWS = 4000  # enough to choose the dimension on
ODDS = 1.0  # the evidence that the first score, or one that the method chose, must add
UNTRIED_ODDS = 4.0  # and any other, as cross-fitting overstates it


class Predictor(NamedTuple):
    """A smoother of the scores (x − mean) @ basis. It holds no rows."""

    mean: Vector
    basis: Matrix
    smoother: Smoother

    def __call__(
        self, x: Matrix, group: Codes | None, proba: bool, times: Vector | None = None
    ) -> list[Matrix]:
        """For each response its mean, its class code, or with `proba` its class probabilities.

        A censored response gives a risk score, or its survival probabilities at `times`.
        A row that is NaN, or whose group is −1, gives NaN.
        """
        scores = project(x, self.mean, self.basis)
        complete = np.flatnonzero(~np.isnan(x[:, 0]) & (group is None or group >= 0))
        widths = [len(link.origin) if proba else 1 for link in self.smoother.links]
        widths = widths if times is None else [len(times)]
        predictions = [np.full((len(x), width), np.nan) for width in widths]
        for start in range(0, len(complete), BLOCK_ROWS):
            rows = complete[start : start + BLOCK_ROWS]
            found = self.smoother(scores[rows], None if group is None else group[rows], times)
            for out, values in zip(predictions, found, strict=True):
                as_code = values.shape[1] > out.shape[1]
                out[rows] = values.argmax(axis=1, keepdims=True) if as_code else values
        return predictions


@runtime_checkable
class LeavesRowsOut(Protocol):
    """An estimate that can say, without refits, what each row did to its own scores."""

    def left_out_shifts(self, d: int) -> Matrix | float: ...


def learn_predictor(fit: Fit, d: int) -> Predictor:
    """Smooth the responses on the first d scores, which may be more than `numdir`."""
    _check_response(fit)
    check_count("d", d, 0)
    if d > (most := fit.estimate.most_directions):
        raise SDRError(f"d={d} is more than the {most} directions that this fit can give.")
    basis = leading(fit, d)
    smoother = fit_smoother(scored_rows(fit, basis), fit.source.schema)
    return Predictor(fit.estimate.scale.mean, basis, smoother)


def prediction_dimension(fit: Fit) -> int:
    """The d whose scores have the most evidence, on rows that had no part in their directions."""
    _check_response(fit)
    estimate, schema = fit.estimate, fit.source.schema
    own, most = estimate.dimension, min(estimate.rank, estimate.most_directions)
    if own is not None and own < fit.numdir:
        if not isinstance(estimate, LeavesRowsOut):  # it has cross-validated already
            return own
        most = max(own, 1)

    def condensed(rows: Batch) -> Batch:
        return thin(rows, schema, CHOICE_ROWS)

    try:
        scores = _cross_fitted(fit)
        rows, odds = condensed(scores(1)), ODDS
        evidence = [learn(rows.with_x(rows.x[:, :0]), schema)[1], learn(rows, schema)[1] - odds]
        # Look past one idle score: some structure shows only when two come together.
        while (d := len(evidence)) <= min(most, int(np.argmax(evidence)) + 2):
            odds += ODDS if d <= (own or 0) else UNTRIED_ODDS
            evidence.append(learn(condensed(scores(d)), schema)[1] - odds)
    except DataError:  # with a fold left out, the rows are too few
        return 1
    return int(np.argmax(evidence))


def _honest_scores(fit: Fit, basis: Matrix) -> Batch:
    """The scores on `basis`, the fit's own; as if each row were new, if the estimate can tell."""
    rows = scored_rows(fit, basis)
    if isinstance(fit.estimate, LeavesRowsOut):
        return rows.with_x(rows.x + fit.estimate.left_out_shifts(basis.shape[1]))
    return rows


def _cross_fitted(fit: Fit) -> Callable[[int], Batch]:
    """For any d, some rows with their scores from fits to the other folds."""
    if isinstance(fit.estimate, LeavesRowsOut):
        return lambda d: _honest_scores(fit, leading(fit, d))
    rows, mean = _sample(fit), fit.estimate.scale.mean
    fold = assign_folds(rows, FOLDS, None, fewer=True)
    refits = [refit(fit, rows.take(fold != k), fit.numdir) for k in range(fold.max() + 1)]

    def scores(d: int) -> Batch:
        shown = project(rows.x, mean, leading(fit, d))
        left_out = np.empty_like(shown)
        for k, other in enumerate(refits):
            own = project(rows.x, mean, leading(other, d))
            # Each fold has its own signs and order of directions. Turn them to those of the fit.
            turn = np.linalg.lstsq(own[fold != k], shown[fold != k])[0]
            left_out[fold == k] = own[fold == k] @ turn
        return rows.with_x(left_out)

    return scores


def _sample(fit: Fit) -> Batch:
    """Enough rows that more would hardly change the directions' worth. Also out of core."""
    source, most = fit.source, max(CHOICE_ROWS, 40 * fit.estimate.scale.p)
    if source.n <= most:
        return source.take(np.arange(source.n))
    numbered = scored_rows(fit, leading(fit, 1)).replace(labels=np.arange(source.n))
    drawn = thin(numbered, source.schema, most)
    assert drawn.labels is not None
    assert drawn.weights is not None
    order = np.argsort(drawn.labels)
    weights = None if numbered.weights is None else drawn.weights[order]
    return source.take(drawn.labels[order]).replace(weights=weights)


def _check_response(fit: Fit) -> None:
    if not fit.source.schema.responses:
        raise UnsupportedError("There is no response to predict: name one to the left of '~'.")
