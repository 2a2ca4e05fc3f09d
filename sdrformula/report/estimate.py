"""What only some kinds of estimate have: eigenvalues, a kernel, a whitening, a search."""

import numpy as np
import pandas as pd

from sdrformula.engine.fit import Fit, Spectrum
from sdrformula.engine.scale import Scale
from sdrformula.engine.solved import SolvedEstimate
from sdrformula.engine.source import Schema
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import UnsupportedError
from sdrformula.estimators.forward.base import ForwardEstimate
from sdrformula.report.formats import directions


def eigenvalues(fit: Fit) -> Vector | None:
    """Of the gradient's outer product; or of the kernel, with 0 for rounding past its rank."""
    if isinstance(estimate := fit.estimate, ForwardEstimate):
        return estimate.eigenvalues
    if not isinstance(estimate, Spectrum):
        return None
    values, past = estimate.eigenvalues, np.arange(estimate.scale.p) >= estimate.rank
    return np.where(past & (abs(values) < 1e-13 * abs(values[0])), 0, values)


def kernel_table(fit: Fit, names: list[str]) -> pd.DataFrame | None:
    """The kernel on the scale of `whitening`."""
    if not isinstance(estimate := fit.estimate, Spectrum):
        return None
    turn = estimate.scale.to_symmetric()
    return pd.DataFrame(turn @ estimate.kernel @ turn.T, names, names)


def whitening(fit: Fit) -> Matrix:
    """Σ^(−1/2), with a row of zeros for each dropped column."""
    if not isinstance(scale := fit.estimate.scale, Scale):
        raise UnsupportedError(f'method="{fit.method.name}" does not standardise.')
    return scale.whiten @ scale.to_symmetric().T


def convergence_table(fit: Fit) -> pd.DataFrame | None:
    """How the search for each dimension ended."""
    if not isinstance(estimate := fit.estimate, SolvedEstimate):
        return None
    index = pd.RangeIndex(1, fit.numdir + 1, name="d")
    rows = [(s.objective, s.iterations, s.converged) for s in map(estimate.solution, index)]
    return pd.DataFrame(rows, index, ["objective", "iterations", "converged"])


def r2_table(r2: Matrix, schema: Schema) -> "pd.Series[float] | pd.DataFrame":
    """A row for each response, or a series if there is just one."""
    if any(response.censored for response in schema.responses):
        raise UnsupportedError("OLS would take censored times as seen, so there is no r2_ols.")
    names, columns = [response.name for response in schema.responses], directions(r2.shape[1])
    if len(names) == 1:
        return pd.Series(r2[0], columns, name="r2_ols", copy=True)
    return pd.DataFrame(r2, names, columns, copy=True)
