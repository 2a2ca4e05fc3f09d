"""What `predict()` returns: the smoother's output under the user's own index and labels."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sdrformula.core.batch import Response
from sdrformula.core.scale import project
from sdrformula.core.types import Codes, Matrix
from sdrformula.data import class_labels, group_codes
from sdrformula.errors import TooLargeError, UnsupportedError
from sdrformula.inference.scores import scored_rows
from sdrformula.inference.smoother import Smoother, fit_smoother

if TYPE_CHECKING:
    from sdrformula.results import SDRResults

BLOCK_ROWS = 50_000  # so that labels never need every row's probabilities at once


def evident_dimension(res: "SDRResults") -> int:
    """How many directions deserve a look: as suggested, but at least 1, and with no refitting."""
    try:
        if res.dimension is None:
            res.dimension_test()
    except (UnsupportedError, TooLargeError):
        return max(min(2, res.numdir, res.fit.estimate.rank), 1)
    return max(res._suggested.d, 1)


def predict(res: "SDRResults", new: Any, d: int, proba: bool) -> "pd.Series[Any] | pd.DataFrame":
    """Predictions for `new` rows, or for None those of the fit."""
    data, schema = res.model.data, res.fit.source.schema
    basis = res._basis(d)
    if not schema.responses:
        raise UnsupportedError("There is no response to predict: name one to the left of '~'.")
    if proba and (len(schema.responses) > 1 or schema.responses[0].levels is None):
        raise UnsupportedError(
            "proba=True needs one response, of classes. Write factor(y) if numbers stand for them."
        )
    if new is None:
        rows = res.fit.source.rows("Predicting the fitted rows")
        x, group, index = rows.x, rows.group, data.index
    else:
        x, index = data.encode(new)
        group = group_codes(data, new, len(x)) if schema.groups else None
    complete = ~np.isnan(x[:, 0]) & (True if group is None else group >= 0)
    scores = project(x, res.fit.estimate.scale.mean, basis)[complete]
    if d not in res._smoothers:
        res._smoothers[d] = fit_smoother(scored_rows(res.fit, basis), schema)
    predicted = _in_blocks(
        res._smoothers[d], scores, None if group is None else group[complete], proba
    )
    if proba:
        table = np.full((len(x), predicted[0].shape[1]), np.nan)
        table[complete] = predicted[0]
        return pd.DataFrame(table, index, class_labels(data, schema.responses[0]), copy=False)
    columns = {
        response.name: _column(res, response, values, complete)
        for response, values in zip(schema.responses, predicted, strict=True)
    }
    frame = pd.DataFrame(columns).set_axis(index)
    return frame.iloc[:, 0] if len(columns) == 1 else frame


def _in_blocks(
    smoother: Smoother, scores: Matrix, group: Codes | None, proba: bool
) -> list[Matrix]:
    """For each response its mean, its class code, or with `proba` its class probabilities."""
    blocks = []
    for start in range(0, max(len(scores), 1), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        found = smoother(scores[rows], None if group is None else group[rows])
        blocks.append(
            [v if proba or v.shape[1] == 1 else v.argmax(axis=1, keepdims=True) for v in found]
        )
    return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]


def _column(res: "SDRResults", response: Response, values: Matrix, complete: Any) -> Any:
    if response.levels is None:
        column = np.full(len(complete), np.nan)
        column[complete] = values[:, 0]
        return column
    labels = pd.Series(class_labels(res.model.data, response))
    if not complete.all() and labels.dtype.kind in "biu":
        labels = labels.convert_dtypes()  # a type that can hold a missing value
    codes = np.full(len(complete), -1)
    codes[complete] = values[:, 0]
    return labels.reindex(codes).reset_index(drop=True)
