"""Recognise a table of counts given as weights=, which would pass for a sample of a few rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.memory import row_inputs
from sdrformula.data.formula.syntax import Name, deparse, names_in, quote
from sdrformula.data.rows.request import ModelSpec
from sdrformula.data.rows.trials import are_counts
from sdrformula.engine.source import Batch
from sdrformula.engine.types import Codes
from sdrformula.errors import DataError, SDRError

# A sample in which this many pairs of equal rows are expected has none with probability e⁻⁵ < 1%.
EXPECTED_TIES = 5
# In a table too small for that, it is enough that this share of all possible cells is there.
NEARLY_FULL = 0.75


def may_be_counts(rows: Batch) -> bool:
    """Whether the weights are unequal whole numbers, and every response has ties."""
    weights = rows.weights
    if weights is None or rows.counts is not None or not rows.y.size or weights[0] % 1:
        return False
    whole = are_counts(weights) and weights.min() < weights.max()
    return whole and all(len(pd.unique(y)) < rows.n for y in rows.y.T)


def check_not_table(request: ModelSpec, evaluator: Evaluator) -> None:
    """Refuse weights on the cells of a table: in the model's variables, or in more columns."""
    weights, table = request.roles.weights[0], evaluator.table
    responses = row_inputs(request.formula.outcomes(), evaluator.memory)
    terms = (*request.formula.variables.values(), *request.beside(), *request.roles.group)
    predictors = [name for name in row_inputs(terms, evaluator.memory) if name not in responses]
    used = {*responses, *predictors, *names_in(weights)}
    others = [name for name in table.names if name not in used]
    ys = list(_codes(responses, evaluator))
    if ys and _are_cells(ys, _codes(predictors, evaluator), _codes(others, evaluator)):
        raise DataError(_both_readings(request))


def _codes(names: Sequence[str], evaluator: Evaluator) -> Iterator[Codes]:
    """Codes for the values of each column behind these `names`, unless it cannot be read."""
    for name in names:
        with suppress(SDRError):
            for values in np.atleast_2d(evaluator.variable(Name(name)).values.T):
                yield pd.factorize(values, use_na_sentinel=False)[0]


def _are_cells(ys: list[Codes], predictors: Iterable[Codes], others: Iterable[Codes]) -> bool:
    """Whether no two rows are alike, although some would be if they were single observations.

    A model may use a margin of a table, so `others` join in until the rows are told apart. Rows
    that are distinct without y are no table of y: they are a design, or the units of a panel.
    """
    n = len(ys[0])
    ties, possible = n * (n - 1) / 2, 1.0
    x: Codes = np.zeros(n, np.intp)

    def is_crowded(codes: Codes) -> bool:
        nonlocal ties, possible
        sizes = np.bincount(codes).astype(float)
        ties, possible = ties * (sizes @ (sizes - 1)) / (n * (n - 1)), possible * len(sizes)
        return bool(ties >= EXPECTED_TIES or (ties > 0 and n >= NEARLY_FULL * possible))

    def joins(codes: Codes) -> bool:
        nonlocal x
        before, x = x, _cross(x, codes)
        return x.max() == before.max() or is_crowded(codes)  # a recoding makes no new cells

    if not (all(map(is_crowded, ys)) and all(map(joins, predictors))):
        return False
    factors = (codes for codes in others if codes.max() < n / 2)  # not row numbers or shares
    while _cross(x, *ys).max() < n - 1:
        if (more := next(factors, None)) is None or not joins(more):
            return False
    return bool(x.max() < n - 1)


def _cross(codes: Codes, *others: Codes) -> Codes:
    for other in others:
        codes = pd.factorize(codes * (other.max() + 1) + other)[0]
    return codes


def _both_readings(request: ModelSpec) -> str:
    node = request.roles.weights[0]
    if (text := request.names.weights) is None:
        counts, scaled = "freq_weights= in their place", "weights=w / w.mean()"
    else:
        own = quote(node.name) if isinstance(node, Name) else f"({deparse(node)})"
        counts, scaled = f'freq_weights="{text}"', f'weights="{own} / mean({own})"'
        if request.formula.dotted and isinstance(node, Name):
            scaled += f", with '. - {own}' in the formula"
    return (
        "The rows are the distinct cells of a table and the weights are whole numbers, which can "
        f"mean two things. If they count the observations in each cell, write {counts}. If each "
        f"row is one observation and they are case weights, whose scale is free, write {scaled}."
    )
