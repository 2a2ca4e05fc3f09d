"""Iterative Hessian transformation (Cook and Li 2002)."""

from dataclasses import dataclass
from math import nan

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.fit import Fit
from sdrformula.core.hermite import Hermite
from sdrformula.core.hypothesis import Test
from sdrformula.core.signflip import Block, sign_flip
from sdrformula.core.source import Source
from sdrformula.core.types import Matrix
from sdrformula.errors import DataError
from sdrformula.methods import responses
from sdrformula.methods.base import spectrum
from sdrformula.methods.stein import Stein, SteinMoments, stein_moments


@dataclass(frozen=True, kw_only=True)
class IHT(Stein):
    """Iterative Hessian transformation: M = BB′, with columns b, Hb, …, H^(p−1)b.

    b = E(yz) and H = E(yzz′), for standardised y. H maps the mean space into itself without the
    constant variance that pHd needs, but there must be a linear trend b to start from.
    """

    name = "iht"
    title = "Iterative Hessian transformation"
    order = 2

    def response(self, source: Source) -> responses.Response:
        return responses.powers(source, 1)

    def kernel(self, m: SteinMoments) -> Matrix:
        hessian, columns = m.sums.tensors(2)[0], [m.cross[0]]
        if np.linalg.norm(hessian, 2) ** (2.0 * (len(hessian) - 1) / 1000) > 2:
            raise DataError(
                'The powers of the Hessian overflow. Use fewer predictors, or "phdres".'
            )
        for _ in range(len(hessian) - 1):
            columns.append(hessian @ columns[-1])
        krylov = np.array(columns)
        return krylov.T @ krylov

    def dimension_tests(self, fit: Fit, count: int) -> list[Test]:
        """m directions U suffice if they hold b and HU: if y and y·U are uncorrelated with the rest."""
        estimate, moments = spectrum(fit), stein_moments(fit)
        (source, scale, y, _), vectors = moments.sums, estimate.vectors
        cross = np.vstack([moments.cross @ vectors, moments.sums.tensors(2, vectors)[0]])
        # Of the m + 1 features, m were used up in fitting U.
        spare = [np.linalg.svd(cross[: m + 1, :m]).U[:, m:] for m in range(count)]

        def blocks(rows: Batch) -> list[Block]:
            terms = np.hstack([np.ones((rows.n, 1)), scale.z(rows.x, vectors)])
            return [
                Block(
                    y(rows) * (terms[:, : m + 1] @ mix),
                    terms[:, m + 1 :],
                    Hermite(1),
                    terms[:, : m + 1],
                )
                for m, mix in enumerate(spare)
            ]

        tails = source.n * np.cumsum(estimate.strength[::-1])[::-1]
        return [Test(float(tails[m]), nan, p) for m, p in enumerate(sign_flip(source, blocks))]
