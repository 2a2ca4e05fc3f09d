"""R²(OLS|dr): how much of the linear regression the leading directions hold."""

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.fit import Fit
from sdrformula.core.standardize import standardize
from sdrformula.core.types import Matrix


def r2_ols(fit: Fit, basis: Matrix) -> Matrix:
    """(responses, d): the R² of each response's OLS fitted values on scores 1, …, k.

    Unordered classes count as their indicators together. Groups are ignored. With no more rows
    than columns there is no OLS fit, and the values are NaN.
    """
    source, centre, d = fit.source, fit.estimate.scale.mean, basis.shape[1]
    rows, responses = source.outcomes(), source.schema.responses
    if source.n <= len(centre) or not responses:
        return np.full((len(responses), d), np.nan)
    origin, unit = rows.y.mean(axis=0), np.ptp(rows.y, axis=0)
    shares = [
        np.bincount(y.astype(np.intp), rows.weights) if r.levels and not r.ordered else None
        for y, r in zip(rows.y.T, responses, strict=True)
    ]

    def features(block: Batch) -> Matrix:
        columns = [
            y[:, None] if share is None else (codes[:, None] == range(len(share))) / share**0.5
            for y, codes, share in zip(
                ((block.y - origin) / unit).T, block.y.T, shares, strict=True
            )
        ]
        return np.hstack([(block.x - centre) @ basis, *columns])

    _, moments = standardize(source.with_outcomes(rows._replace(group=None)), features=features)
    assert moments.cross is not None
    scores = np.linalg.qr(moments.cross[:d].T).Q
    ends = np.cumsum([1 if share is None else len(share) for share in shares])
    r2 = np.full((len(responses), d), np.nan)
    for row, slopes in zip(r2, np.split(moments.cross[d:], ends[:-1]), strict=True):
        if total := np.vdot(slopes, slopes):
            row[:] = np.cumsum(((slopes @ scores) ** 2).sum(axis=0)) / total
    return r2
