"""The Bayesian information criterion for the dimension, from a normal model of x in each slice.

In the model of dimension k, the slices differ in the mean and covariance of k scores and in nothing
else (Cook and Forzani 2009). The likelihood is taken at the method's own directions, so the
criterion needs no eigenvalues. Each parameter costs the log of the number of rows in a slice.
"""

from math import log

import numpy as np
import pandas as pd

from sdrformula.core.cells import identity
from sdrformula.core.fit import Fit
from sdrformula.core.slicing import Slices, make_slices
from sdrformula.core.source import MemorySource
from sdrformula.core.standardize import standardize
from sdrformula.core.types import Matrix, Tensor, Vector
from sdrformula.errors import UnsupportedError
from sdrformula.inference.scores import scored_rows

SLICES = 4  # each has a covariance to pay for, so few are best


def bic_table(fit: Fit, most: int) -> pd.DataFrame:
    """For k = 0, …, `most`: −2 log likelihood (0 at k = 0), free parameters, and the criterion."""
    rows, schema = fit.source.outcomes(), fit.source.schema
    if not schema.responses:
        raise UnsupportedError('by="bic" needs a response. Use by="test".')
    slices = make_slices(rows, schema, None, 3 if schema.groups else SLICES, "even")
    n = rows.n if rows.weights is None else rows.n**2 / float(rows.weights @ rows.weights)
    deviance, parameters = [0.0], [0]
    for k in range(1, most + 1):
        basis = fit.estimate.basis(k)
        used = int(np.count_nonzero(basis.any(axis=1)))  # a sparse method pays for what it selects
        deviance.append(n * _log_ratio(fit, basis, slices))
        parameters.append(k * max(used - k, 0) + slices.contrasts * k * (k + 3) // 2)
    table = pd.DataFrame({"deviance": deviance, "parameters": parameters}).rename_axis("d")
    price = max(log(n / slices.count), 2)  # never below Akaike's
    return table.assign(criterion=table["deviance"] + price * table["parameters"])


def _log_ratio(fit: Fit, basis: Matrix, slices: Slices) -> float:
    """The mean log determinant of the scores' covariance within slices, less that within groups."""
    rows = scored_rows(fit, basis)
    schema = fit.source.schema._replace(columns=("score",) * basis.shape[1])
    scale, moments = standardize(MemorySource(rows, schema), slices, covariances=True)
    assert moments.covariance is not None
    within = moments.share @ _log_determinants(moments.covariance, slices.sizes.astype(float))
    if scale.groups is None:
        return float(within)
    share, _, covariance = scale.groups
    return float(within - share @ _log_determinants(covariance, rows.n * share))


def _log_determinants(covariance: Tensor, sizes: Vector) -> Vector:
    """With one more row's worth of the pooled covariance, so that no small cell is singular."""
    sizes = sizes[:, None, None]
    shrunk = (sizes * covariance + identity(covariance.shape[-1])) / (sizes + 1)
    return np.asarray(np.linalg.slogdet(shrunk).logabsdet)
