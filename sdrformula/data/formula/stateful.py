"""Functions that learn from the rows of the fit: factors, scaling, polynomials and splines.

Each takes a `state` dict, which it fills on first use and only reads afterwards.
"""

from collections.abc import Callable
from itertools import product
from math import comb, prod
from typing import Any, TypeAlias

import numpy as np
from formulaic.transforms import poly as orthogonal_polynomials

from sdrformula.core.types import Matrix, Vector
from sdrformula.data.columns import Column, Kind
from sdrformula.data.formula.functions import FALSE, TRUE, number
from sdrformula.data.formula.normalize import NORMALIZING
from sdrformula.data.formula.operators import numbers, scalar

State: TypeAlias = dict[str, Any]
MAX_BASIS = 1000


def _labels(x: Column) -> list[str]:
    x = x.as_factor()
    return [label for label in x.lookup(x.levels, None).ravel() if label is not None]


def _with_levels(state: State, x: Column, kind: Kind, keep_unused: bool = False) -> Column:
    x = x.as_factor()
    seen = x.observed()
    levels = state.setdefault("levels", x.levels if keep_unused else seen)
    if new := set(seen) - set(levels):
        raise ValueError(f"the level {min(new)!r} was not in the data that were fitted")
    return x.recode(levels, kind)


def factor(
    state: State,
    x: Column,
    levels: Column | None = None,
    labels: Column | None = None,
    *,
    ordered: Column | None = None,
) -> Column:
    kind: Kind = "ordered" if (scalar(ordered) if ordered else x.kind == "ordered") else "factor"
    x = x.as_factor().recode(_labels(levels), kind) if levels else _with_levels(state, x, kind)
    if len(set(x.levels)) < len(x.levels):
        raise ValueError("a level is given twice")
    return _relabel(x, labels) if labels else x


def _relabel(x: Column, labels: Column) -> Column:
    names = _labels(labels)
    if len(names) == 1 < len(x.levels):
        names = [f"{names[0]}{i + 1}" for i in range(len(x.levels))]
    if len(names) != len(x.levels):
        raise ValueError(f"there are {len(names)} labels for {len(x.levels)} levels")
    return x._replace(levels=tuple(names)).recode(list(dict.fromkeys(names)), x.kind)


def as_factor(state: State, x: Column) -> Column:
    kind: Kind = "ordered" if x.kind == "ordered" else "factor"
    return _with_levels(state, x, kind, keep_unused=x.kind in ("factor", "ordered"))


def ordered(
    state: State, x: Column, levels: Column | None = None, labels: Column | None = None
) -> Column:
    return factor(state, x, levels, labels, ordered=TRUE)


def relevel(state: State, x: Column, ref: Column) -> Column:
    if x.kind == "ordered":
        raise TypeError("an ordered factor has no reference level")
    x, first = as_factor(state, x), scalar(ref)
    if not ref.labelled and 1 <= first <= len(x.levels):
        first = x.levels[int(first) - 1]
    if first not in x.levels:
        raise ValueError(f"{first!r} is not one of the levels {', '.join(map(repr, x.levels))}")
    return x.recode([first, *(level for level in x.levels if level != first)], "factor")


def interaction(
    state: State, *args: Column, drop: Column = FALSE, sep: Column | None = None
) -> Column:
    parts = [as_factor(state.setdefault(str(i), {}), arg) for i, arg in enumerate(args)]
    if (count := prod(len(part.levels) for part in parts)) > 1e6:
        raise ValueError(f"it would have {count:,} levels")
    codes: Any = 0.0
    for part in reversed(parts):
        codes = codes * len(part.levels) + part.values
    cells = product(*(part.levels for part in reversed(parts)))
    glue = scalar(sep) if sep else "."
    crossed = Column(codes, "factor", tuple(glue.join(reversed(cell)) for cell in cells))
    return _with_levels(state, crossed, "factor", keep_unused=not scalar(drop))


def cut(
    state: State,
    x: Column,
    breaks: Column,
    labels: Column | None = None,
    include_lowest: Column = FALSE,
    right: Column = TRUE,
    dig_lab: Column | None = None,
    ordered_result: Column = FALSE,
) -> Column:
    values, edges = numbers(x), np.sort(numbers(breaks).ravel())
    if len(edges) == 1:
        if "edges" not in state:
            low, high = np.nanmin(values), np.nanmax(values)
            state["edges"] = np.linspace(low, high, _count(breaks, "breaks", 2) + 1)
            state["edges"][[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
        edges = state["edges"]
    if not (np.diff(edges) > 0).all():
        raise ValueError("the breaks are not distinct")
    closed_right, count = bool(scalar(right)), len(edges) - 1
    codes = np.searchsorted(edges, values, "left" if closed_right else "right") - 1.0
    for digits in range(int(scalar(dig_lab)) if dig_lab else 3, 13):
        ends = [f"{edge + 0.0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    ends = [" Inf" if end == "Inf" else end for end in ends]
    names = [
        ("({},{}]" if closed_right else "[{},{})").format(*ends[i : i + 2]) for i in range(count)
    ]
    if scalar(include_lowest):
        end = 0 if closed_right else -1
        codes[values == edges[end]] = end % count
        names[end] = f"[{names[end][1:-1]}]"
    codes[(codes < 0) | (codes >= count) | np.isnan(values)] = np.nan
    if labels and labels.kind == "logical":
        return number(codes + 1)
    binned = Column(
        np.asarray(codes, np.float64),
        "ordered" if scalar(ordered_result) else "factor",
        tuple(names),
    )
    return _relabel(binned, labels) if labels else binned


def scale(state: State, x: Column, center: Column = TRUE, scale: Column = TRUE) -> Column:
    values = numbers(x)
    if not state:
        count = np.isfinite(values).sum(axis=0)
        finite = np.where(np.isfinite(values), values, np.nan)
        shift, spread = center.values, scale.values
        if center.kind == "logical":
            shift = np.nansum(finite, axis=0) / count * scalar(center)
        if scale.kind == "logical":
            squares = np.nansum((finite - shift) ** 2, axis=0)
            spread = np.sqrt(squares / np.maximum(count - 1, 1)) if scalar(scale) else np.ones(())
        if (spread == 0).any():
            raise ValueError("a constant column cannot be scaled")
        state.update(shift=shift, spread=spread)
    return Column((values - state["shift"]) / state["spread"], names=x.names)


def poly(
    state: State,
    x: Column,
    *more: Column,
    degree: Column | None = None,
    raw: Column = FALSE,
    simple: Column = FALSE,
) -> Column:
    if len(more) == 1 and more[0].values.ndim == 0:
        degree, more = more[0], ()
    order = _count(degree, "degree", 1) if degree else 1
    vectors = [v for arg in (x, *more) for v in np.atleast_2d(numbers(arg).T)]
    if comb(order + len(vectors), order) > MAX_BASIS:
        raise ValueError(f"it would have more than {MAX_BASIS} columns")
    bases = []
    for i, vector in enumerate(vectors):
        if scalar(raw):
            bases.append(vector[:, None] ** np.arange(1, order + 1))
            continue
        if str(i) not in state:
            finite = vector[np.isfinite(vector)]
            if len(np.unique(finite)) <= order:
                raise ValueError("the degree must be less than the number of distinct values")
            state[str(i)] = finite.mean(), finite.std(), {}
        mean, spread, recurrence = state[str(i)]
        standard = np.where(np.isinf(vector), np.nan, (vector - mean) / spread)
        bases.append(np.asarray(orthogonal_polynomials(standard, order, _state=recurrence)))
    powers: list[tuple[int, ...]] = [()]
    for _ in bases:  # the first variable's power runs fastest
        powers = [(*p, k) for k in range(order + 1) for p in powers if sum(p) + k <= order]
    columns = [
        prod(basis[:, k - 1] for basis, k in zip(bases, power, strict=True) if k)
        for power in powers[1:]
    ]
    return Column(np.array(columns).T, names=tuple(".".join(map(str, p)) for p in powers[1:]))


def bs(
    state: State,
    x: Column,
    df: Column | None = None,
    knots: Column | None = None,
    degree: Column | None = None,
    intercept: Column = FALSE,
    Boundary_knots: Column | None = None,
) -> Column:
    order, first = _count(degree, "degree", 1) if degree else 3, int(not scalar(intercept))
    spline = _splines(state, numbers(x), order, df, order + 1 - first, knots, Boundary_knots)
    return _numbered(spline(x.values)[:, first:])


def ns(
    state: State,
    x: Column,
    df: Column | None = None,
    knots: Column | None = None,
    intercept: Column = FALSE,
    Boundary_knots: Column | None = None,
) -> Column:
    first = int(not scalar(intercept))
    spline = _splines(state, numbers(x), 3, df, 2 - first, knots, Boundary_knots)
    ends = spline.t[[0, -1]]
    inside = np.clip(x.values, *ends)
    basis = spline(inside) + (x.values - inside)[:, None] * spline(inside, 1)  # linear outside
    # Keep the combinations whose second derivative vanishes at both ends.
    rotation = np.linalg.qr(spline(ends, 2)[:, first:].T, mode="complete").Q
    return _numbered(basis[:, first:] @ rotation[:, 2:])


def _splines(
    state: State,
    values: Vector,
    degree: int,
    df: Column | None,
    df_without_knots: int,
    knots: Column | None,
    boundary: Column | None,
) -> Any:
    from scipy.interpolate import BSpline

    if not state:
        finite = values[np.isfinite(values)]
        low, high = np.sort(boundary.values) if boundary else (finite.min(), finite.max())
        inner = np.ravel(knots.values if knots else [])
        if df and not knots:
            count = _count(df, "df", df_without_knots) - df_without_knots
            inside = finite[(finite >= low) & (finite <= high)]
            inner = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
        if not ((inner > low) & (inner < high)).all() or low == high:
            raise ValueError("a knot is on or outside the boundary. Lower df, or give knots")
        state["knots"] = np.sort([*inner, *[low, high] * (degree + 1)])
    return BSpline(state["knots"], np.eye(len(state["knots"]) - degree - 1), degree)


def _numbered(basis: Matrix) -> Column:
    return Column(basis, names=tuple(str(j + 1) for j in range(basis.shape[1])))


def _count(option: Column, name: str, least: int) -> int:
    value = scalar(option)
    if value != int(value) or not least <= value <= MAX_BASIS:
        raise ValueError(f"{name} must be a whole number from {least} to {MAX_BASIS}")
    return int(value)


def polynomial_contrasts(count: int) -> Matrix:
    """R's ``contr.poly``, the coding of an ordered factor."""
    return poly({}, number(np.arange(count)), number(count - 1)).values


# What these learn depends only on which values occur, not on how often.
LEVEL_MAKERS: dict[str, Callable[..., Column]] = {
    "factor": factor,
    "as.factor": as_factor,
    "C": as_factor,
    "ordered": ordered,
    "as.ordered": lambda state, x: ordered(state, x),
    "droplevels": lambda state, x: factor(state, x),
    "relevel": relevel,
    "interaction": interaction,
}
STATEFUL: dict[str, Callable[..., Column]] = {
    **LEVEL_MAKERS,
    **NORMALIZING,
    "cut": cut,
    "scale": scale,
    "center": lambda state, x: scale(state, x, TRUE, FALSE),
    "poly": poly,
    "polym": poly,
    "bs": bs,
    "ns": ns,
}
