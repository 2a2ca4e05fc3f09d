"""Cumulative slicing: Stein's lemma of order 1 on every indicator 1(y ≤ t)."""

from dataclasses import dataclass

import numpy as np

from sdrformula.engine.cells import scatter
from sdrformula.engine.slicing import tie_ends
from sdrformula.engine.source import MemorySource, Source
from sdrformula.engine.threads import BLOCK_VALUES, tiles
from sdrformula.engine.types import Matrix
from sdrformula.estimators.kernel import Measured
from sdrformula.estimators.ridge import Ridged
from sdrformula.estimators.stein import responses
from sdrformula.estimators.stein.lemma import Stein, SteinMoments

TERMS = 8  # of the indicators' expansion, in the tests; the next has 1/81 of the first's variance
FETCHED_VALUES = 2**26  # out of core, each pass brings this many doubles to one place


@dataclass(frozen=True, kw_only=True)
class CUME(Ridged, Stein):
    """Cumulative slicing: SIR with no slices to choose.

    Parameters
    ----------
    ridge
        See `SIR`.

    References
    ----------
    Zhu, L.-P., Zhu, L.-X. and Feng, Z.-H. (2010). Dimension reduction in regressions through
    cumulative slicing estimation. JASA 105, 1455–1466.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import CUME, SDR
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> SDR(np.exp(x[:, 1]), x, CUME()).fit().params["Dir1"].idxmax()
    'x2'
    """

    name = "cume"
    title = "Cumulative slicing"
    order = 1
    space = "central"

    def kernel(self, m: SteinMoments) -> Matrix:
        """M = E{c(ỹ)c(ỹ)′}, for c(t) = E{z 1(y ≤ t)} and ỹ a copy of y."""
        source, scale, n = m.source, m.scale, m.source.n
        rows = source.outcomes()
        ranks = rows.y[:, 0]
        order = np.argsort(ranks)
        weights = rows.case_weights()[order]
        # c(t) is read once for each distinct y, at the last of its rows.
        ends, mass = tie_ends(ranks[order]), np.zeros(n)
        mass[ends - 1] = np.diff(np.cumsum(weights)[ends - 1], prepend=0)

        values = BLOCK_VALUES if isinstance(source, MemorySource) else FETCHED_VALUES
        kernel, carry = np.zeros((scale.p, scale.p)), np.zeros(scale.p)
        for run in tiles(n, max(values // len(scale.mean), 256)):
            positions = np.sort(order[run])
            x = source.take(positions).x[positions.searchsorted(order[run])]
            c = np.cumsum(scale.z(x) * weights[run, None], axis=0) + carry
            kernel, carry = kernel + scatter(c, mass[run]), c[-1]
        return kernel / n**3

    def measure(self, source: Source) -> Measured:
        measured = super().measure(source)
        # Unless y has few values, the kernel holds more than the terms that are tested.
        return measured if measured.rank < TERMS else measured._replace(rank=measured.scale.p)

    def _transform(self, source: Source) -> responses.Transformed:
        return responses.cosines(source, TERMS)
