"""Harrell's concordance of a risk score with censored times."""

import numpy as np

from sdrformula.engine.risksets import time_ranks
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Vector


def concordance(rows: Batch, risk: Vector) -> float:
    """Of the pairs in which one is seen to fail first, the share in which it has the higher risk.

    As in R's ``survival::concordance``: pairs lie within a group and count by the product of their
    weights, a tie in risk counts half, and a row censored at the time of an event outlasts it.
    With no such pair it is 0.5.
    """
    assert rows.event is not None
    weights = rows.case_weights()
    order = 2 * time_ranks(rows.y[:, 0]) + ~rows.event
    bits, level = int(order.max()).bit_length(), np.unique(risk, return_inverse=True)[1]
    if rows.group is not None:
        order += rows.group.astype(np.intp) << bits
    agree = pairs = 0.0
    # Each pair is met once: at the highest bit in which their places in the order differ.
    for bit in range(bits):
        later, start = (order >> bit) % 2 == 1, (order >> bit + 1) * rows.n
        keys = (start + level)[later]
        below = np.append(0, weights[later][keys.argsort()].cumsum())
        keys.sort()
        first = rows.event & ~later
        edges = (
            start[first],
            (start + level)[first],
            (start + level)[first] + 1,
            start[first] + rows.n,
        )
        none, lower, tied, every = (below[keys.searchsorted(edge)] for edge in edges)
        agree += weights[first] @ ((lower + tied) / 2 - none)
        pairs += weights[first] @ (every - none)
    return float(agree / pairs) if pairs else 0.5
