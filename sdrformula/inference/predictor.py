"""The index model behind `predict`, for any method, and how many scores it should use."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sdrformula.engine.fit import Fit
from sdrformula.engine.scale import project
from sdrformula.engine.source import Batch, concatenate
from sdrformula.engine.subsample import draw, outwards
from sdrformula.engine.threads import own_threads
from sdrformula.errors import DataError, SDRError, UnsupportedError, check_count
from sdrformula.estimators.forward.auto import AutoEstimate
from sdrformula.index.families import Amount
from sdrformula.index.model import IndexModel
from sdrformula.index.predictor import Predictor
from sdrformula.index.rows import evidence_weights
from sdrformula.index.scatter import scatter_of
from sdrformula.inference.folds import leading, refit, splits
from sdrformula.inference.scores import scored_rows

FOLDS = 5
REFITTED_ROWS = 400
CHOICE_ROWS = 3000  # enough to choose the dimension on
ODDS = 1.0  # the evidence that the first score, or one that the method chose, must add
UNTRIED_ODDS = 4.0  # and any other, as cross-fitting overstates it


def index_model(fit: Fit, d: int) -> IndexModel:
    """`auto`'s own; or that with the fit's first d directions held fixed, even past `numdir`."""
    _check_response(fit)
    check_count("d", d, 0)
    if d > (most := (estimate := fit.estimate).most_directions):
        raise SDRError(f"d={d} is more than the {most} directions that this fit can give.")
    if isinstance(estimate, AutoEstimate) and (d or fit.source.head().adjusted):
        if d <= estimate.kept:
            return estimate.model(d)
        if d == prediction_dimension(fit):
            return estimate.predicting
    basis = leading(fit, d)
    # A direction has a parameter for each column that it uses.
    spent = max(int(np.count_nonzero(basis)) - d * d, 0)
    model = IndexModel.on_scores(scored_rows(fit, basis), fit.source.schema, spent)
    return model.through(estimate.scale.mean, basis)


def prediction_dimension(fit: Fit) -> int:
    """The d whose scores have the most evidence, on rows that had no part in their directions."""
    _check_response(fit)
    estimate, schema = fit.estimate, fit.source.schema
    if isinstance(estimate, AutoEstimate):
        return estimate.predicting.basis.shape[1]
    own, most = estimate.dimension, min(estimate.rank, estimate.most_directions)
    if own is not None and own < fit.numdir:  # it has cross-validated already
        return own
    try:
        scores, odds, evidence = _cross_fitted(fit), 0.0, list[float]()
        # Look past one idle score: some structure shows only when two come together.
        while (d := len(evidence)) <= min(most, int(np.argmax([*evidence, -np.inf])) + 2):
            odds += ODDS if d <= (own or 1) else UNTRIED_ODDS
            evidence.append(
                IndexModel.on_scores(scores(d), schema, most=CHOICE_ROWS).evidence - odds
            )
    except DataError:  # with a fold left out, the rows are too few
        return 1
    return int(np.argmax(evidence))


@own_threads()
def with_scatter(fit: Fit, model: IndexModel) -> Predictor:
    """The model's predictor, with what a prediction interval needs.

    With few rows a model is flattered by its own choices, so the residuals come from whole refits.
    """
    predictor, d = model.predictor, model.basis.shape[1]
    if len(predictor.links) > 1 or not isinstance(predictor.links[0].outcome, Amount):
        reason = 'interval="prediction" needs one numeric response with more than two values.'
        return replace(predictor, scatter=reason)
    rows, residuals = model.rows.with_z(model.u), model.residuals()
    if fit.nobs <= REFITTED_ROWS and d:
        with suppress(DataError):  # with a fold left out, the rows are too few
            held, own = [], model.at_mode and d == prediction_dimension(fit)
            for train, test in splits(_sample(fit), FOLDS, None, fewer=True):
                other = refit(fit, train, fit.numdir)
                chosen = (
                    prediction_dimension(other) if own else min(d, other.estimate.most_directions)
                )
                held.append(test.replace(y=test.y - index_model(other, chosen).predictor(test)[0]))
            batch = concatenate(held)
            w = evidence_weights(batch.case_weights(), batch.frequencies())
            rows, residuals = replace(predictor.rows(batch), w=w), batch.y[:, 0]
            order = outwards(batch.with_x(rows.z), w)
            rows, residuals = rows.take(order), residuals[order]
    return replace(predictor, scatter=scatter_of(predictor.links[0], rows, residuals))


def _cross_fitted(fit: Fit) -> Callable[[int], Batch]:
    """For any d, some rows with their scores from fits to the other folds."""
    mean, parts = fit.estimate.scale.mean, list(splits(_sample(fit), FOLDS, None, fewer=True))
    refits = [refit(fit, train, fit.numdir) for train, _ in parts]

    def scores(d: int) -> Batch:
        left_out = []
        for (train, test), other in zip(parts, refits, strict=True):
            own, root = leading(other, d), train.root_weights()
            shown, found = (root * project(train.x, mean, b) for b in (leading(fit, d), own))
            # Each fold has its own signs and order of directions. Turn them to those of the fit.
            left_out.append(
                test.with_x(project(test.x, mean, own @ np.linalg.lstsq(found, shown)[0]))
            )
        return concatenate(left_out)

    return scores


def _sample(fit: Fit) -> Batch:
    """Enough rows that more would hardly change the directions' worth. Also out of core."""
    source, most = fit.source, max(CHOICE_ROWS, 40 * fit.estimate.scale.p)
    if source.n <= most:
        return source.take(np.arange(source.n))
    positions, chance = draw(scored_rows(fit, leading(fit, 1)), source.schema, most)
    rows = source.take(positions[order := np.argsort(positions)])
    return rows if rows.weights is None else rows.replace(weights=rows.weights / chance[order])


def _check_response(fit: Fit) -> None:
    if not fit.source.schema.responses:
        raise UnsupportedError("There is no response to predict: name one to the left of '~'.")
