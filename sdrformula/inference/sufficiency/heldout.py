"""Whether one more direction tells classes apart better, in rows that its fit has not seen.

Some d directions may separate the classes in the sample, and so leave no residuals to test. They
then pass between the classes by a hair, and fail on new rows where a further direction would not.
"""

from dataclasses import replace

import numpy as np
import scipy

from sdrformula.engine.types import Matrix
from sdrformula.inference.sufficiency.model import NullModel
from sdrformula.inference.sufficiency.sample import Sample
from sdrformula.inference.sufficiency.search import polished, sliced_axes

FOLDS = 5
SEPARATE = 0.25  # of the variance of the classes' indicators, left by the fit
UNSEEN = 1e-8  # the weight of a row that is held out: its fitted value is then a prediction


def nearly_separate(model: NullModel) -> bool:
    """Whether y is one of more than d + 1 classes, and the model leaves little of that."""
    noise = model.noise[_indicators(model.sample)]
    return bool(0 < model.basis.shape[1] < len(noise) - 1 and np.mean(noise**2) < SEPARATE)


def held_out_pvalue(null: NullModel) -> float:
    """Of a paired test that d + 1 directions lower the cross-validated Brier score of d.

    Each fold's narrower fit starts from the `null`, which has seen every row. That favours it.
    """
    sample, d = null.sample, null.basis.shape[1]
    order = np.argsort(sample.rows.y[:, 0], kind="stable")  # each fold has its share of each class
    fold = (order.argsort() if sample.cluster is None else sample.cluster) % FOLDS
    gains = np.zeros(sample.n)
    for held in (fold == k for k in range(FOLDS)):
        weights = np.where(held, UNSEEN, 1)
        root, counts = sample.root * np.sqrt(weights)[:, None], sample.counts * weights
        rest = replace(sample, root=root, counts=counts)
        starts = null.basis, sliced_axes(rest)[0][:, : d + 1]
        narrow, wide = (_losses(polished(rest, start)) for start in starts)
        gains[held] = (narrow - wide)[held]
    gains *= sample.root[:, 0] ** 2
    spread = np.linalg.norm(sample.by_cluster(gains[:, None]))
    return float(scipy.special.ndtr(-gains.sum() / (spread + 1e-12)))


def _indicators(sample: Sample) -> slice:
    """The features that are of one response's classes, or of its few values."""
    if sample.rows.y.shape[1] > 1:
        return slice(0)
    return slice(1 if sample.located == 1 else 0, sample.features.shape[1])


def _losses(model: NullModel) -> Matrix:
    own = _indicators(model.sample)
    features, fitted = model.sample.features[:, own], model.fitted[:, own] / model.sample.root
    low, high = features.min(axis=0), features.max(axis=0)
    errors = (fitted.clip(low, high) - features) / (high - low)
    return np.sum(errors**2, axis=1)
