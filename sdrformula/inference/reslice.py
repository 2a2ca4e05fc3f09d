"""Whether the answer survives other ways of slicing the response."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sdrformula.core.fit import Fit
from sdrformula.core.support import fit_method
from sdrformula.errors import DataError, TooLargeError, UnsupportedError
from sdrformula.inference.agreement import agreement
from sdrformula.inference.conditions import Check
from sdrformula.inference.dimension import dimension_table, first_not_rejected


def reslice(fit: Fit) -> tuple[Check, pd.DataFrame] | None:
    """Refit with half and twice the slices, and with even ones. None if slices are not chosen."""
    method: Any = fit.method
    slices, schema = fit.estimate.slices, fit.source.schema
    given = fit.source.head().labels is not None or all(r.levels for r in schema.responses)
    if slices is None or given or not hasattr(method, "nslices"):
        return None
    count = round(slices.count / max(len(schema.groups), 1))
    changes: list[dict[str, Any]] = [{"nslices": max(count // 2, 2)}, {"nslices": 2 * count}]
    if getattr(method, "slicing", "even") != "even" and slices.sizes.max() > 2 * slices.sizes.min():
        changes.append({"slicing": "even"})
    fits = {"as fitted": _test(fit)}
    for change in changes:
        try:
            refit = fit_method(replace(method, **change), fit.source, fit.numdir)
        except (DataError, TooLargeError):  # these slices are too small, or too many
            continue
        ((option, value),) = change.items()
        fits[f"{option}={value!r}".replace("'", '"')] = _test(refit)

    rows = [_judge(fits["as fitted"], other) for other in fits.values()]
    table = pd.DataFrame(rows, pd.Index(list(fits), name="slicing"))
    if table["agreement"].isna().all():
        return Check("slicing", 0.0, np.nan, ""), table
    label = str(table["agreement"].idxmin())
    *_, compared, agree = rows[list(fits).index(label)]
    what = "direction" if compared == 1 else f"{compared} directions"
    finding = f"{label} moves the leading {what} (correlation {agree:.2f})"
    return Check("slicing", 1 - agree, np.nan, finding), table


class _Tested(NamedTuple):
    """A fit, the dimension that its tests suggest, and the one that they show beyond doubt."""

    fit: Fit
    d: float
    sure: int


class _Row(NamedTuple):
    slices: int
    d: float
    compared: int
    agreement: float


def _test(fit: Fit) -> _Tested:
    try:
        pvalues = dimension_table(fit)["pvalue"].tolist()
    except (UnsupportedError, TooLargeError):
        return _Tested(fit, np.nan, 1)
    return _Tested(fit, first_not_rejected(pvalues), first_not_rejected(pvalues, 0.001))


def _judge(first: _Tested, other: _Tested) -> _Row:
    """Only directions that one of the two shows beyond doubt are expected to stay put."""
    ours, theirs = first.fit.estimate, other.fit.estimate
    assert theirs.slices is not None
    # All p directions together would agree trivially.
    d = min(max(first.sure, other.sure), ours.rank, theirs.rank, max(ours.scale.p - 1, 1))
    if d == 0:
        return _Row(theirs.slices.count, other.d, 0, np.nan)
    agree = agreement(first.fit.source, ours.scale.mean, [ours.basis(d), theirs.basis(d)])
    return _Row(theirs.slices.count, other.d, d, float(agree[0, 1]))
