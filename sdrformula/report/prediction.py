"""What `predict()` returns: the predictions under the user's own index and labels."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pandas as pd

from sdrformula.data import Dataset, Encoding
from sdrformula.engine.source import Batch, Schema
from sdrformula.engine.threads import tiles
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import UnsupportedError, check_choice, warn
from sdrformula.inference.effects import survival_times
from sdrformula.report import formats

BLOCK_ROWS = 20_000  # so that labels never need every row's probabilities at once


class Predicts(Protocol):
    """An `index.predictor.Predictor`, or what an older file has in its place."""

    def __call__(self, batch: Batch, times: Vector | None = None) -> list[Matrix]: ...

    def extrapolated(self, batch: Batch) -> int: ...

    def interval(self, batch: Batch, kind: str, level: float) -> Matrix: ...


def check_request(schema: Schema, proba: bool, times: Any, interval: str | None) -> None:
    """Refuse options that do not suit the response, or one another."""
    responses = schema.responses
    if proba and any(response.censored for response in responses):
        raise UnsupportedError(
            "For the survival probabilities of a censored response, give times=."
        )
    if proba and (len(responses) > 1 or any(response.levels is None for response in responses)):
        raise UnsupportedError(
            "proba=True needs one response, of classes. Write factor(y) if numbers stand for them."
        )
    if interval is not None:
        check_choice("interval", interval, ("confidence", "prediction"))
        if times is not None or any(len(response.levels or ()) > 2 for response in responses):
            raise UnsupportedError(
                "interval= needs one number for each row, so it does not go with times= or with "
                "more than two classes. contrast() has intervals for those."
            )


def predict(
    predictor: Predicts, data: Dataset | Encoding, new: Any, proba: bool, times: Any = None
) -> "pd.Series[Any] | pd.DataFrame":
    """Predictions for `new` rows, or for None those of the fit."""
    responses, labels = data.schema.responses, data.classes[0]
    if times is not None:
        times, labels = survival_times(times, responses[0])

    def columns(batch: Batch) -> Matrix:
        found = predictor(batch, times)
        if proba or times is not None:
            return found[0]
        pairs = zip(responses, found, strict=True)
        return np.column_stack([own.argmax(axis=1) if r.levels else own for r, own in pairs])

    tabular = labels is not None and (proba or times is not None)
    width = len(labels) if tabular and labels is not None else len(responses)
    values, index = _each_row(predictor, data, new, columns, width)
    if tabular:
        return pd.DataFrame(values, index, labels, copy=False)
    if responses[0].censored:
        return pd.Series(values[:, 0], index, name="risk", copy=False)
    named = {
        response.name: own if classes is None else _labels(classes, own)
        for response, classes, own in zip(responses, data.classes, values.T, strict=True)
    }
    frame = pd.DataFrame(named).set_axis(index)
    return frame.iloc[:, 0] if len(named) == 1 else frame


def intervals(
    predictor: Predicts, data: Dataset | Encoding, new: Any, kind: str, level: float
) -> pd.DataFrame:
    """With R's columns."""
    values, index = _each_row(predictor, data, new, lambda b: predictor.interval(b, kind, level), 3)
    return pd.DataFrame(values, index, ["fit", "lwr", "upr"], copy=False)


def _each_row(
    predictor: Predicts,
    data: Dataset | Encoding,
    new: Any,
    columns: Callable[[Batch], Matrix],
    width: int,
) -> tuple[Matrix, "pd.Index[Any]"]:
    """The `columns` of each complete row, and NaN for the others."""
    own = new is None and isinstance(data, Dataset)
    rows, index = data.fitted_rows() if own and isinstance(data, Dataset) else data.new_rows(new)
    values, complete, far = np.full((rows.n, width), np.nan), ~np.isnan(rows.x[:, 0]), 0
    for block in tiles(rows.n, BLOCK_ROWS) if complete.any() else ():
        batch = rows.take(block)
        if (batch := batch if complete[block].all() else batch.take(complete[block])).n:
            values[block][complete[block]] = columns(batch)
            far += 0 if own else predictor.extrapolated(batch)
    if far:
        warn(
            f"{formats.count(far, 'row')} lay far outside the fitted scores, where the link is not "
            "known. It was continued along its overall trend."
        )
    return values, index


def _labels(classes: "pd.Index[Any]", codes: Vector) -> "pd.Series[Any]":
    labels = pd.Series(classes)
    if np.isnan(codes).any() and labels.dtype.kind in "biu":
        labels = labels.convert_dtypes()  # a type that can hold a missing value
    return labels.reindex(np.nan_to_num(codes, nan=-1).astype(np.intp)).reset_index(drop=True)
