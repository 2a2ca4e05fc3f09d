"""Two rules that add the eigenvectors' evidence to a scree plot.

Past the true dimension the eigenvalues are small and the eigenvectors are arbitrary. The ladle
sees that in the bootstrap, and predictor augmentation (Luo and Li 2021) in how they take up added
noise.
"""

from dataclasses import replace
from math import log

import numpy as np
import pandas as pd

from sdrformula.engine.fit import Estimate, Fit, Spectrum
from sdrformula.engine.progress import progress
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Tensor, Vector
from sdrformula.errors import UnsupportedError
from sdrformula.inference.draws import with_replacement
from sdrformula.inference.resample import Resampler, check_refits, need_spectrum, threaded

STEADY = 0.2  # of 1 less the product of the canonical correlations


@threaded
def ladle_table(fit: Fit, nboot: int, rng: np.random.Generator) -> pd.DataFrame:
    """For k = 0, …, r: the next eigenvalue, and how far the bootstrap moves the first k vectors."""
    check_refits("nboot", nboot, 1)
    estimate = need_spectrum(fit, "The ladle")
    p = estimate.scale.p
    if p == 1:
        raise UnsupportedError('The ladle needs two or more predictors. Use by="test".')
    r = min(p - 1 if p <= 10 else int(p / log(p)), estimate.rank)
    resampler = Resampler(fit, "The ladle")
    to_eigenbasis = np.linalg.inv(resampler.basis(p))

    def read(refit: Estimate, rows: Batch) -> Tensor:
        vectors = np.linalg.qr(to_eigenbasis @ refit.basis(r)).Q
        overlaps = [np.linalg.det(vectors[..., :k, :k]) for k in range(1, r + 1)]
        return np.asarray(1 - np.abs(np.stack(overlaps, axis=-1)))

    with progress(resampler.purpose, nboot) as advance:
        refits = resampler.run(nboot, with_replacement(resampler.rows, rng), read, advance)
    refits.check("are left out")
    movement, values = np.append(0, refits.values.mean(axis=0)), estimate.strength[: r + 1]
    table = _table(values / (1 + values.sum()), movement / (1 + movement.sum()))
    # Near p, the criterion falls on noise too, so only a span that stays put may be chosen there.
    return table.assign(eligible=(table.index <= p / log(p)) | (movement <= STEADY))


@threaded
def augmentation_table(fit: Fit, nboot: int, rng: np.random.Generator) -> pd.DataFrame:
    """For k = 0, …, rank: the next eigenvalue, and the added noise in the first k vectors."""
    check_refits("nboot", nboot, 1)
    estimate = need_spectrum(fit, "Predictor augmentation")
    p, r = estimate.scale.p, estimate.rank
    extra = p // 5 + 1
    resampler = Resampler(_with_fixed_slices(fit), "Predictor augmentation")
    resampler = resampler.unrolled('Use by="ladle" or "test".')  # each has noise of its own
    rows = resampler.rows

    def draw(b: int) -> Batch:
        x = np.empty((b, rows.n, p + extra))
        x[..., :p], x[..., p:] = rows.x, rng.standard_normal((b, rows.n, extra))
        return rows.with_x(x)

    def read(refit: Estimate, rows: Batch) -> Tensor:
        assert isinstance(refit, Spectrum)
        # Whitening is triangular, so the last coordinates of z are those of the noise.
        return np.asarray(np.sum(refit.eigenvectors[..., p:, :r] ** 2, axis=-2))

    with progress(resampler.purpose, nboot) as advance:
        refits = resampler.run(nboot, draw, read, advance, extra)
    refits.check("are left out")
    values = np.append(estimate.strength, 0)[: r + 1]
    return _table(values / (1 + values.cumsum()), np.append(0, refits.values.mean(axis=0).cumsum()))


def _with_fixed_slices(fit: Fit) -> Fit:
    """More columns would otherwise raise the default number of slices."""
    method, slices = fit.method, fit.estimate.slices
    if slices is None or not method.support.labels:
        return fit
    rows = fit.source.outcomes().replace(labels=slices.codes)
    unset = {"nslices": None} if "nslices" in method.options() else {}
    return fit._replace(method=replace(method, **unset), source=fit.source.with_outcomes(rows))


def _table(eigenvalues: Vector, eigenvectors: Vector) -> pd.DataFrame:
    return pd.DataFrame(
        np.column_stack([eigenvalues, eigenvectors, eigenvalues + eigenvectors]),
        pd.RangeIndex(len(eigenvalues), name="d"),
        ["eigenvalues", "eigenvectors", "criterion"],
    )
