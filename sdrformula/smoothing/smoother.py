"""Each response as a function of the scores: what `predict` learns. It holds no rows."""

from typing import NamedTuple

import numpy as np

from sdrformula.engine.source import Batch, Schema
from sdrformula.engine.spectrum import general_position
from sdrformula.engine.subsample import thin
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import check_memory
from sdrformula.smoothing.kinds import Link, each_response, widened_range
from sdrformula.smoothing.regression import group_rows
from sdrformula.smoothing.weights import (
    design_effect,
    evidence_weights,
    leverage_weights,
    mean_and_spread,
)

MOST_ROWS = 20_000  # more would lower the prediction error by under 1%


class Smoother(NamedTuple):
    """Every response's link, and the standardisation and `bounds` (2, d) of the scores."""

    centre: Vector
    spread: Vector
    bounds: Matrix
    groups: int
    links: list[Link]

    def __call__(
        self, scores: Matrix, group: Codes | None = None, times: Vector | None = None
    ) -> list[Matrix]:
        """For each response, its mean or risk (n, 1), or its chances of each class or time."""
        u = (scores.clip(*self.bounds) - self.centre) / self.spread
        return [link(u, group_rows(group, self.groups), times) for link in self.links]


def fit_smoother(rows: Batch, schema: Schema) -> Smoother:
    """Learn each response from the scores in `rows.x`, and from the group if there is one."""
    return learn(thin(rows, schema, MOST_ROWS, tails=True), schema)[0]


@own_threads()  # its many small solves run several times slower on BLAS's threads
def learn(rows: Batch, schema: Schema) -> tuple[Smoother, float]:
    """A smoother of just these rows, and its evidence, to compare with that of other scores."""
    d, count = rows.x.shape[1], max(len(schema.groups), 1)
    check_memory(f"Predicting in {count} groups", 20_000 * count, "Merge small groups.")
    weights = evidence_weights(rows.weights, rows.n)
    total, weights = weights.sum(), weights * leverage_weights(rows.x)
    weights *= total / weights.sum()
    centre, spread = mean_and_spread(rows.x, weights)
    bounds = widened_range(rows.x)
    order = _outwards(u := (rows.x - centre) / spread)
    rows, weights = rows.with_x(u).take(order), weights[order]
    groups, links, evidence = group_rows(rows.group, count), [], 0.0
    for kind, own in each_response(rows, schema.responses):
        effect = 1.0
        if d and rows.cluster is not None:
            # From y itself, as a curve could fit the clusters' effects.
            targets = kind.targets(own)
            effect = design_effect(rows.x, weights, rows.cluster, targets / np.abs(targets).max())
        link, more = kind.fit(own.replace(weights=weights / effect), groups)
        links.append(link if d else kind.constant(own, groups))
        evidence += effect * more
    return Smoother(centre, spread, bounds, count, links), evidence


def _outwards(u: Matrix) -> Codes:
    """The rows by distance from the centre. An arbitrary projection breaks ties."""
    return np.argsort(np.vecdot(u, u) + 1e-8 * u @ general_position(u.shape[1], 1)[:, 0])
