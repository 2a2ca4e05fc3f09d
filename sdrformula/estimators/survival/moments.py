"""In each slice of time, how the predictors of the events differ from those of the rows at risk."""

from typing import NamedTuple

import numpy as np

from sdrformula.engine.cells import cell_moments, identity, outer, side_by_side
from sdrformula.engine.risksets import RiskSets
from sdrformula.engine.scale import Scale
from sdrformula.engine.source import Batch, Source
from sdrformula.engine.types import Matrix, Tensor, Vector


class RiskMoments(NamedTuple):
    """For the slices that have events, sums of (1, z)(1, z)′ weighted by D and by E.

    Attributes
    ----------
    seen, expected : (h, 1 + p, 1 + p)
    starts
        The first slice of each group.
    padding : (p, p)
        What a ridge adds to every covariance.
    """

    seen: Tensor
    expected: Tensor
    starts: list[int]
    padding: Matrix

    @classmethod
    def of(cls, source: Source, scale: Scale, sets: RiskSets) -> "RiskMoments":
        """One pass over the rows."""
        count = sets.slices.count

        def sums(block: Batch) -> Tensor:
            assert block.labels is not None
            rows = block.with_x(side_by_side([np.ones((block.n, 1)), scale.z(block.x)]))
            weighted = (rows.replace(weights=w) for w in block.weigh(block.y).T)
            return np.array([cell_moments(own, block.labels, count)[1] for own in weighted])

        factors = np.column_stack([sets.event, sets.exposure, np.ones(source.n)])
        rows = source.outcomes().replace(y=factors, labels=sets.slices.codes)
        seen, expected, ending = source.with_outcomes(rows).reduce(sums) * (rows.nobs / rows.n)
        groups = [own for own in sets.by_group() if sets.events[own.start] > 0]
        for own in groups:
            later = np.zeros_like(ending[0])
            for h in reversed(own):  # whoever outlasts a slice is exposed to all of it
                expected[h] += sets.rise[h] * later
                later += ending[h]
        kept, starts = sets.events > 0, np.cumsum([0, *map(len, groups)])[:-1].tolist()
        eye = identity(scale.p)
        padding = eye - (eye if scale.covariance is None else scale.covariance)
        return cls(seen[kept], expected[kept], starts, padding)

    @property
    def p(self) -> int:
        return len(self.padding)

    @property
    def events(self) -> Vector:
        """kₕ."""
        return self.seen[:, 0, 0]

    def merged(self) -> "RiskMoments":
        """With one slice for each group."""
        seen, expected = (np.add.reduceat(sums, self.starts) for sums in (self.seen, self.expected))
        return RiskMoments(seen, expected, list(range(len(seen))), self.padding)

    def at_risk(self) -> tuple[Matrix, Tensor]:
        """mₕ and Vₕ: the mean and covariance of z among those at risk, weighted by exposure."""
        moments = self.expected / self.events[:, None, None]
        mean = moments[:, 0, 1:]
        return mean, moments[:, 1:, 1:] - outer(mean, mean)

    def shift(self) -> Matrix:
        """The events' mean of z, less mₕ."""
        return np.asarray((self.seen - self.expected)[:, 0, 1:] / self.events[:, None])

    def slopes(self) -> Matrix:
        """bₕ = Vₕ⁻¹ × `shift`: a first step towards the gradient of the log hazard."""
        return np.asarray(np.linalg.solve(self._steady(), self.shift()[..., None])[..., 0])

    def curvatures(self) -> Tensor:
        """Cₕ = Vₕ⁻¹[Σ (D − E)(z − mₕ)(z − mₕ)′ / kₕ]Vₕ⁻¹: likewise, towards its Hessian."""
        cross, inverse = outer(self.shift(), self.at_risk()[0]), np.linalg.inv(self._steady())
        excess = (self.seen - self.expected)[:, 1:, 1:] / self.events[:, None, None]
        return np.asarray(inverse @ (excess - cross - cross.mT) @ inverse)

    def mean_square(self, values: Tensor) -> Matrix:
        """Σ fₕ AₕAₕ′ over the slices, for their shares f of the events. A is a vector or matrix."""
        values = values.reshape(len(values), self.p, -1)
        return np.asarray(np.tensordot(self.events / self.events.sum(), values @ values.mT, 1))

    def _steady(self) -> Tensor:
        """Vₕ with p more events' worth of I, since a late risk set may be nearly singular."""
        k, own = self.events[:, None, None], self.at_risk()[1] + self.padding
        return (k * own + self.p * identity(self.p)) / (k + self.p)
