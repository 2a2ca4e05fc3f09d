"""`Rows` for the tests of the index model's parts."""

import numpy as np

from sdrformula.index.rows import Rows


def rows_of(z, y, w=None, **others):
    """One observation to a row, with nothing beside the index but the `others`."""
    n = len(z)
    plain = {"counts": np.ones(n), "beside": np.empty((n, 0)), "offset": np.zeros(n)}
    if "group" in others:
        plain["group_count"] = others["group"].max() + 1
    return Rows(z, np.reshape(y, (n, -1)), np.ones(n) if w is None else w, **plain | others)
