"""What only files of format 1 have. They give the answers that they gave when they were written."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy.linalg import helmert

from sdrformula.engine.scale import project
from sdrformula.engine.source import Batch, Response, Schema
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.errors import UnsupportedError
from sdrformula.index.directions import BasisErrors
from sdrformula.index.families import Baseline
from sdrformula.index.kernel import gaussian
from sdrformula.index.linear import critical_value
from sdrformula.saving.fields import Fields
from sdrformula.saving.predictors import read_baseline


@dataclass(frozen=True, kw_only=True)
class CentredErrors(BasisErrors):
    """Intervals about a `centre` of their own, stretched to reach a little past the estimate."""

    centre: Matrix

    def of_unit_length(self) -> Self:
        unit = self.centre / np.linalg.norm(self.centre, axis=0)
        return replace(self, centre=unit, std_error=self.unit_error)

    def intervals(self, level: float) -> Tensor:
        reach = self.std_error * critical_value(self.df, level)
        margin = np.minimum(self.std_error / 2, reach)
        low = np.minimum(self.centre - reach, self.estimate - margin)
        return np.dstack([low, np.maximum(self.centre + reach, self.estimate + margin)])

    @property
    def length_error(self) -> Vector:
        return np.linalg.norm(self.std_error, axis=0) / np.linalg.norm(self.centre, axis=0)


class Surface(NamedTuple):
    """k weighted sums of 1, u and Gaussian kernels: a table of `weights` for each group, or one."""

    metric: Matrix
    knots: Matrix
    weights: Tensor

    def __call__(self, u: Matrix, group: Codes | None) -> Matrix:
        values = np.vstack([np.ones(len(u)), u.T, gaussian(self.knots, u @ self.metric)]).T
        if len(self.weights) == 1:
            return values @ self.weights[0]
        return np.einsum("if,ifk->ik", values, self.weights[group])


class Outcome(NamedTuple):
    """`origin` + values @ `coding`, within `limits`. A positive `floor` makes them log odds."""

    floor: float
    coding: Matrix
    origin: Vector
    limits: Vector

    def __call__(self, values: Matrix, group: Codes | None) -> Matrix:
        if self.floor:
            chances = scipy.special.softmax(values @ helmert(len(self.coding)), axis=1)
            values = self.floor + (1 - len(self.coding) * self.floor) * chances
        return (self.origin + values @ self.coding).clip(*self.limits)


class OldPredictor:
    """That of one dimension."""

    def __init__(self, saved: Fields, d: int, mean: Vector, schema: Schema) -> None:
        self.saved = saved.values  # to be written again as it came
        self.mean, self.basis = mean, saved.array("basis", len(mean), d)
        self.centre, self.spread = saved.array("centre", d), saved.positive("spread", d)
        self.bounds, groups = saved.array("bounds", 2, d), max(len(schema.groups), 1)
        each = zip(
            saved.children("responses", len(schema.responses)), schema.responses, strict=True
        )
        self.links = [_read_link(own, response, d, groups) for own, response in each]

    def __call__(self, batch: Batch, times: Vector | None = None) -> list[Matrix]:
        scores, found = project(batch.x, self.mean, self.basis), []
        u = (scores.clip(*self.bounds) - self.centre) / self.spread
        for surfaces, outcome in self.links:
            values = np.sum([surface(u, batch.group) for surface in surfaces], axis=0)
            if times is not None and isinstance(outcome, Baseline):
                found.append(outcome.survival(values, batch.group, times))
            else:
                found.append(outcome(values, batch.group))
        return found

    def extrapolated(self, batch: Batch) -> int:
        return 0

    def interval(self, batch: Batch, kind: str, level: float) -> Matrix:
        raise UnsupportedError("A file of format 1 has no intervals. Fit and save the model again.")


def _read_link(
    saved: Fields, response: Response, d: int, groups: int
) -> tuple[list[Surface], Outcome | Baseline]:
    def surfaces(k: int) -> list[Surface]:
        return [_read_surface(own, d, groups, k) for own in saved.children("surfaces")]

    if response.censored:
        baseline = read_baseline(saved, groups, version=1)
        return surfaces(baseline.trends.shape[1]), baseline
    width, rows = len(response.levels or "y"), saved.length("coding")
    if not 0 <= (floor := float(saved.array("floor"))) * rows < 1:
        raise saved.wrong("floor", "a small probability")
    if rows <= bool(floor):
        raise saved.wrong("coding", "longer")
    coding, origin = saved.array("coding", rows, width), saved.array("origin", width)
    bounded = saved.values.get("limits") is not None
    limits = saved.array("limits", 2) if bounded else np.array([-np.inf, np.inf])
    return surfaces(rows - bool(floor)), Outcome(floor, coding, origin, limits)


def _read_surface(saved: Fields, d: int, groups: int, k: int) -> Surface:
    m, tables = saved.length("knots"), 1 if saved.length("weights") == 1 else groups
    weights = saved.array("weights", tables, 1 + d + m, k)
    return Surface(saved.array("metric", d, d), saved.array("knots", m, d), weights)
