"""R²(OLS|dr): how much of the linear regression the leading directions hold."""

import numpy as np

from sdrformula.engine.cells import cross
from sdrformula.engine.fit import Fit, Spectrum
from sdrformula.engine.source import Batch
from sdrformula.engine.standardize import standardize
from sdrformula.engine.types import Matrix
from sdrformula.estimators.stein.responses import Features


def r2_ols(fit: Fit) -> Matrix:
    """(responses, numdir): the R² of each response's OLS fitted values on scores 1, …, k.

    Unordered classes count as their indicators together. Groups are ignored. With no more rows
    than columns, or with censoring, there is no OLS fit, and the values are NaN.
    """
    source, d = fit.source, fit.numdir
    rows, responses = source.outcomes(), source.schema.responses
    if rows.nobs <= len(source.schema.columns) or not responses or rows.event is not None:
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
        return np.hstack(columns)

    scores, all_slopes = _whitened(fit, features)
    ends = np.cumsum([1 if share is None else len(share) for share in shares])
    r2 = np.full((len(responses), d), np.nan)
    for row, slopes in zip(r2, np.split(all_slopes, ends[:-1]), strict=True):
        if total := np.vdot(slopes, slopes):
            row[:] = np.cumsum(((slopes @ scores) ** 2).sum(axis=0)) / total
    return r2


def _whitened(fit: Fit, features: Features) -> tuple[Matrix, Matrix]:
    """On a whitened scale: an orthonormal basis of the nested scores, and Cov(features, z).

    A direction that is all zeros gives a column of NaN.
    """
    estimate, source = fit.estimate, fit.source
    centre = estimate.scale.mean
    if isinstance(estimate, Spectrum) and estimate.scale.whitens_all:
        sums = source.reduce(lambda block: cross(block.weigh(features(block)), block.x - centre))
        return estimate.vectors[:, : fit.numdir], sums @ estimate.scale.whiten / source.n
    basis = fit.basis(fit.numdir)
    _, moments = standardize(
        source.with_outcomes(source.outcomes().replace(group=None)),
        features=lambda block: np.hstack([(block.x - centre) @ basis, features(block)]),
    )
    assert moments.cross is not None
    scores, slopes = np.split(moments.cross, [fit.numdir])
    nested = np.linalg.qr(scores.T).Q
    # A method that keeps aliased columns can have more directions than there are dimensions.
    nested = np.pad(nested, [(0, 0), (0, fit.numdir - nested.shape[1])])
    return np.where(basis.any(axis=0), nested, np.nan), slopes
