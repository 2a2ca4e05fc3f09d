"""Learners on all the columns, which show what a reduction gains or loses."""

from dataclasses import replace
from typing import Any

import numpy as np

from sdrformula.engine.fit import Fit
from sdrformula.engine.source import Batch, Response, Schema
from sdrformula.engine.subsample import by_response
from sdrformula.engine.types import Matrix, Seed, Vector
from sdrformula.index.beside import Adjustment
from sdrformula.index.families import Hazard
from sdrformula.index.regression import Regression
from sdrformula.index.rows import mean_and_spread
from sdrformula.index.smooth import VAGUE
from sdrformula.inference.crossval import held_out_error, thinned
from sdrformula.inference.losses import each_response, targets

NAMES = ("linear", "boosting")


def reference_errors(fit: Fit, folds: int, rng: Seed) -> dict[str, Vector]:
    """Each fold's error of a ridge or logistic regression and of boosted trees, or of Cox's model.

    They are measured as in `cross_validated_error`, on the same rows and folds.
    """
    import sklearn.ensemble  # noqa: F401  # a limit reaches only the libraries that are loaded
    from threadpoolctl import threadpool_limits

    schema = fit.source.schema

    def columns(rows: Batch) -> Matrix:
        factors = (rows.group, schema.groups), (rows.absorbed, schema.absorbed)
        coded = [np.eye(len(levels))[codes] for codes, levels in factors if levels]
        return np.column_stack(
            [a for a in (rows.x, rows.covariates, rows.offset, *coded) if a is not None]
        )

    def learner(train: Batch, test: Batch) -> list[list[Matrix]]:
        train = thinned(train.take(by_response(train)), fit)
        weights = train.case_weights()
        centre, spread = mean_and_spread(columns(train), weights)
        x, new = ((columns(rows) - centre) / spread for rows in (train, test))
        train = train.replace(x=x, weights=weights * (train.nobs / weights.sum()))
        if train.event is not None:
            return [[new @ cox_slopes(train, schema)]]
        both = [_predict(*pair, new) for pair in each_response(train, schema.responses)]
        return list(map(list, zip(*both, strict=True)))

    with threadpool_limits(1, "openmp"):  # small trees run far slower on threads
        errors = held_out_error(fit, learner, folds, rng)
    return dict(zip(NAMES if fit.source.head().event is None else ["cox"], errors.T, strict=True))


def cox_slopes(train: Batch, schema: Schema) -> Matrix:
    """(p, 1): of the linear model on standardised columns, with the ridge of most evidence."""
    assert train.event is not None
    none, family = np.empty(0), Hazard()
    plain = Adjustment.of(schema._replace(absorbed=()), none.astype(np.intp), none, none)
    rows = plain.rows(train.replace(covariates=None, offset=None), train.x, train.weights)
    rows = replace(rows, y=Hazard.columns(np.column_stack([train.y, train.event]), rows.counts))
    values = np.vstack([np.ones(rows.n), rows.z.T])
    coefficients, last = np.zeros((len(values), 1)), -np.inf
    for _ in range(50):
        scoring = family.scoring(rows, fitted := values.T @ coefficients)
        if abs(scoring.likelihood - last) < 1e-3:
            break
        target, last = family.target(rows, fitted, scoring), scoring.likelihood
        regression = Regression(values, target.weights, np.array([[VAGUE]]), 1, None)
        coefficients = regression.solve(target.products).coefficients
    return coefficients[1:]


def _predict(response: Response, rows: Batch, new: Matrix) -> list[Matrix]:
    from sklearn import ensemble, linear_model

    assert rows.weights is not None
    trees: dict[str, Any] = {"max_iter": 50, "learning_rate": 0.2, "max_depth": 3}
    trees |= {"min_samples_leaf": 5, "early_stopping": False}
    values, codes = np.unique(rows.y[:, 0], return_inverse=True)
    if response.kind == "numeric":
        centre, spread = mean_and_spread(rows.y, rows.weights)
        ridge = linear_model.RidgeCV(np.logspace(-4, 4, 17))
        models = ridge, ensemble.HistGradientBoostingRegressor(**trees)
        fits = [m.fit(rows.x, (rows.y[:, 0] - centre) / spread, rows.weights) for m in models]
        return [centre + spread * fit.predict(new)[:, None] for fit in fits]
    coding = targets(response, values[:, None])
    if len(values) == 1:
        return [np.tile(coding, (len(new), 1))] * len(NAMES)
    logistic = linear_model.LogisticRegression(max_iter=10_000)
    models = logistic, ensemble.HistGradientBoostingClassifier(**trees)
    return [m.fit(rows.x, codes, rows.weights).predict_proba(new) @ coding for m in models]
