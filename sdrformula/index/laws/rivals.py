"""Decide which laws suit a response, and put its values in the form that each takes."""

import numpy as np

from sdrformula.engine.source import Response
from sdrformula.engine.types import Codes, Mask, Matrix, Vector
from sdrformula.errors import DataError
from sdrformula.index.families import Counts, Hazard, Multinomial, Quasi
from sdrformula.index.families.amounts import LinkName
from sdrformula.index.families.hazard import TERMS
from sdrformula.index.laws import transforms
from sdrformula.index.laws.base import Law, Scored
from sdrformula.index.laws.location import Hurdle, LocationScale
from sdrformula.index.rows import Rows, tally

FEW_VALUES = 10
OFTEN_TIED = 0.02  # the chance that two rows share a value
COMMON = 0.15  # the share of the rows at one value that calls for a hurdle
DOMINANT = 0.5  # past this share at one value, a continuous model fits the ties and nothing else

# R's families: the link, the power of the mean in the variance, and what y must be.
FAMILIES: dict[str, tuple[LinkName, int, str]] = {
    "gaussian": ("identity", 0, "numbers"),
    "binomial": ("logit", 1, "two classes, shares from 0 to 1, or cbind(successes, failures)"),
    "poisson": ("log", 1, "numbers that are not negative"),
    "gamma": ("log", 2, "numbers above 0"),
}

Rivals = dict[Law, Matrix]


def rival_laws(response: Response, rows: Rows, family: str | None = None) -> Rivals:
    """The laws to compare. Their likelihoods are of the same event, so evidence can decide."""
    if family:
        named = named_law(response, rows, family)
        # The quasi-likelihood's evidence would take over-dispersion for structure.
        counted = family == "poisson" and is_count(rows.y[:, 0])
        return {Scored(Counts()): rows.y} if counted else named
    if discrete := discrete_laws(response, rows):
        return discrete
    values, ranks, sizes = tally(rows.y[:, 0], rows.counts)
    y, w, n = values[ranks], rows.w, sizes.sum()
    if rows.offset.any():
        return _offset_laws(y, rows)
    others = np.delete(sizes, commonest := sizes.argmax())
    if others @ (others - 1.0) >= OFTEN_TIED * others.sum() ** 2.0:
        if (steps := _grid_steps(values)) is not None:
            return _count_laws(y, steps[ranks], w, transforms.OWN)
        if len(values) <= FEW_VALUES:
            return _count_laws(y, ranks.astype(float), w, "the scale of its ranked values")
    if sizes[commonest] >= COMMON * n and others.sum() >= 20:
        return _hurdle_laws(y, ranks != commonest, rows)
    if sizes[commonest] > DOMINANT * n:  # the others are too few to model their size
        return {Scored(Multinomial(), "log odds"): indicators(ranks != commonest)}
    scales = transforms.scales(y, w, rows.counts)
    return {LocationScale(name): columns for name, columns in scales.items()}


def discrete_laws(response: Response, rows: Rows) -> Rivals:
    """Those of censored times, of classes, or of any two values; none for any other response."""
    if response.censored:
        columns = Hazard.columns(rows.y, rows.counts)
        return {Scored(Hazard(terms)): columns for terms in TERMS}
    values, ranks, _ = tally(rows.y[:, 0], rows.counts)
    if len(values) > 2 and rows.offset.any() and response.levels:
        raise DataError(f"An offset needs one scale, and {response.name!r} has several classes.")
    if len(values) == 2 or (response.levels and not response.ordered):
        return {Scored(Multinomial()): indicators(ranks)}
    return {}


def named_law(response: Response, rows: Rows, family: str) -> Rivals:
    """That of the user's `family`, or an error if y cannot follow it."""
    (link, power, needs), y = FAMILIES[family], rows.y[:, 0]
    if link == "logit" and np.isin(y.round(7), (0, 1)).all() and not response.censored:
        return {Scored(Multinomial()): indicators(y > 0.5)}
    low = link != "identity" and (y.min() < 0 or (power == 2 and y.min() == 0))
    if low or (link == "logit" and y.max() > 1) or response.kind != "numeric":
        found = {"numeric": f"runs from {y.min():g} to {y.max():g}", "censored": "is censored"}
        raise DataError(
            f'family="{family}" needs {needs}, but {response.name!r} '
            f"{found.get(response.kind, f'has {len(np.unique(y))} classes')}. Leave out family=."
        )
    quasi, columns = Quasi.of(link, power, y, rows.w)
    return {Scored(quasi): columns}


def indicators(codes: Codes | Mask | Vector) -> Matrix:
    """A column of 0 and 1 for each value."""
    return (codes[:, None] == np.unique(codes)).astype(float)


def is_count(y: Vector) -> bool:
    return bool(y.min() > -1e-7 and y.max() < 1e9 and np.abs(y - y.round()).max() < 1e-7)


def _grid_steps(values: Vector) -> Vector | None:
    """Increasing values as whole steps from the first, if they lie on an even grid."""
    steps: Vector = (values - values[0]) / np.diff(values).min()
    return steps.round() if steps[-1] < 1e6 and np.abs(steps - steps.round()).max() < 1e-4 else None


def _count_laws(y: Vector, steps: Vector, w: Vector, scale: str) -> Rivals:
    """A rounded normal law, or a count from the end with the short tail."""
    upward = np.average(steps, weights=w) <= steps.max() / 2
    counts = steps if upward else steps.max() - steps
    if is_count(y) and np.ptp(y - steps) < 0.5 and (upward or y.min() < 0.5):
        counts = y.round()  # true counts start at 0, whatever the least that was seen
    name = "mean" if np.allclose(counts, y) else "steps"
    location = {LocationScale(scale): transforms.rounded(counts, w)}
    return location | {Scored(Counts(), name): counts[:, None]}


def _offset_laws(y: Vector, rows: Rows) -> Rivals:
    """An offset is on y's own scale, or for counts perhaps on that of the log mean."""
    own = transforms.scales(y - rows.offset, rows.w, rows.counts)[transforms.OWN]
    rivals: Rivals = {LocationScale(transforms.OWN): own}
    if is_count(y):
        rivals[LocationScale(transforms.OWN)] = transforms.rounded(y - rows.offset, rows.w)
        rivals[Scored(Counts())] = y.round()[:, None]
    return rivals


def _hurdle_laws(y: Vector, differs: Mask, rows: Rows) -> Rivals:
    laws: Rivals = {}
    scales = transforms.scales(y[differs], rows.w[differs], rows.counts[differs])
    for name, columns in scales.items():
        size = np.tile(np.median(columns, axis=0), (len(y), 1))  # the common rows have no weight
        size[differs] = columns
        laws[Hurdle(LocationScale(name))] = np.hstack([indicators(differs), size])
    return laws
