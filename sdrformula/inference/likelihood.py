"""AIC and BIC for the dimension: from a method's own likelihood, or from a normal model of x."""

from math import log, nan

import numpy as np
import pandas as pd

from sdrformula.engine.cells import identity
from sdrformula.engine.fit import Fit
from sdrformula.engine.slicing import Slices, make_slices
from sdrformula.engine.source import MemorySource
from sdrformula.engine.standardize import standardize
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.errors import UnsupportedError
from sdrformula.estimators.likelihood.base import LikelihoodMethod
from sdrformula.inference.scores import scored_rows

SLICES = 4  # each has a covariance to pay for, so few are best


def has_likelihood(fit: Fit) -> bool:
    """Whether the method maximises a likelihood."""
    return isinstance(fit.method, LikelihoodMethod)


def likelihood_table(fit: Fit) -> pd.DataFrame:
    """A row for each d up to `numdir`. What takes the rows as independent is NaN with clusters."""
    if not isinstance(method := fit.method, LikelihoodMethod):
        raise UnsupportedError(
            f'method="{method.name}" has no likelihood; "pfc", "lad" and "core" do. To choose d, '
            'use select_dimension(), with by="bic" if you want an information criterion.'
        )
    count = min(fit.numdir, fit.estimate.rank) + 1
    llf, df_model = map(np.array, zip(*(method.maximum(fit, d) for d in range(count)), strict=True))
    deviance = -2 * llf if fit.source.head().cluster is None else nan
    pvalues = np.full(count, nan)  # the saturated model has no test
    for d, test in enumerate(method.dimension_tests(fit, min(count, fit.estimate.rank))):
        pvalues[d] = nan if test.pvalue_normal is None else test.pvalue_normal
    columns = {
        "llf": llf,
        "df_model": df_model,
        "aic": deviance + 2 * df_model,
        "bic": deviance + log(fit.source.outcomes().effective_size) * df_model,
        "pvalue_normal": pvalues,
    }
    return pd.DataFrame(columns, pd.RangeIndex(count, name="d"))


def criterion_table(fit: Fit, by: str) -> pd.DataFrame:
    """The `likelihood_table`, with "aic" or "bic" as its criterion."""
    if has_likelihood(fit) and fit.source.head().cluster is not None:
        raise UnsupportedError(
            f'by="{by}" needs independent rows, not cluster=. Use by="test" or "cv".'
        )
    table = likelihood_table(fit)
    return table.assign(criterion=table[by])


def bic_table(fit: Fit, most: int) -> pd.DataFrame:
    """For k = 0, …, `most`: −2 log likelihood (0 at k = 0), free parameters, and the criterion.

    In the model of dimension k, the slices differ in the mean and covariance of k scores and in
    nothing else (Cook and Forzani 2009). The likelihood is taken at the method's own directions, so
    it needs no eigenvalues. Each parameter costs the log of the number of rows in a slice.

    Covariances of long-tailed scores differ more by chance than the model allows, so what each
    direction gains from them is discounted by the kurtosis that it brings.
    """
    rows, schema = fit.source.outcomes(), fit.source.schema
    if not schema.responses:
        raise UnsupportedError('by="bic" needs a response. Use by="test".')
    if rows.event is not None:
        raise UnsupportedError('by="bic" would slice censored times as if seen. Use by="test".')
    slices = make_slices(rows, schema, None, 3 if schema.groups else SLICES, "even")
    n = rows.effective_size
    terms, parameters = [(0.0, 0.0, 0.0)], [0]
    for k in range(1, most + 1):
        basis = fit.estimate.basis(k)
        used = int(np.count_nonzero(basis.any(axis=1)))  # a sparse method pays for what it selects
        terms.append(_terms(fit, basis, slices))
        parameters.append(k * max(used - k, 0) + slices.contrasts * k * (k + 3) // 2)
    means, covariances, noise = np.diff(terms, axis=0).T
    excess = np.maximum(noise / (2 * np.arange(1, most + 1)), 1)
    deviance = n * np.append(0, np.cumsum(means + covariances / excess))
    table = pd.DataFrame({"deviance": deviance, "parameters": parameters}).rename_axis("d")
    price = max(log(n / slices.count), 2)  # never below Akaike's
    return table.assign(criterion=table["deviance"] + price * table["parameters"])


def _terms(fit: Fit, basis: Matrix, slices: Slices) -> tuple[float, float, float]:
    """The deviance per row that is due to the slices' means, and to their covariances; and noise.

    The noise is the total variance of zz′ for the k standardised scores: k(k + 1) if normal.
    """
    rows, k = scored_rows(fit, basis), basis.shape[1]
    schema = fit.source.schema._replace(columns=("score",) * k)
    scale, moments = standardize(MemorySource(rows, schema), slices, covariances=True)
    assert moments.covariance is not None
    z, ratios = scale.z(rows.x), _log_determinants(moments.covariance, moments.share, slices.sizes)
    if scale.groups is not None:
        share, mean, covariance = scale.groups
        z = z - mean[rows.group]
        ratios -= _log_determinants(covariance, share, rows.nobs * share)
    pooled, apart = ratios
    noise = np.average(np.vecdot(z, z) ** 2, weights=rows.weights) - z.shape[1]
    return pooled, apart - pooled, noise


def _log_determinants(covariance: Tensor, share: Vector, sizes: Vector | Codes) -> Vector:
    """The log determinant of the cells' mean covariance, and the mean of their own.

    Each has one more row's worth of the overall covariance, so that no small cell is singular.
    """
    rows = sizes[:, None, None]
    shrunk = (rows * covariance + identity(covariance.shape[-1])) / (rows + 1)
    pooled = np.linalg.slogdet(np.tensordot(share, shrunk, 1)).logabsdet
    return np.array([pooled, share @ np.linalg.slogdet(shrunk).logabsdet])
