"""Does y depend on some directions of x, given the others?

Most of the level goes to the test of a trend. The rest is for effects that a trend cannot show:
a square, a product with another predictor, or a change in spread.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sdrformula.engine.cells import times
from sdrformula.engine.hermite import Hermite
from sdrformula.engine.hypothesis import chi2_sf
from sdrformula.engine.types import Matrix
from sdrformula.index.checks import TREND, tempered
from sdrformula.inference.sufficiency.blocks import families, products, whitened
from sdrformula.inference.sufficiency.model import NullModel, row_products
from sdrformula.inference.sufficiency.plane import Plane
from sdrformula.inference.sufficiency.polyharmonic import Spline, spread_knots
from sdrformula.inference.sufficiency.sample import Sample
from sdrformula.inference.sufficiency.scores import Block, Scores, SignFlips, Statistic
from sdrformula.inference.sufficiency.search import STEPS, clearly_worse
from sdrformula.inference.sufficiency.trend import FTest, Sandwich, Trend

BENT, HIDDEN = 0.01, 0.05  # the levels at which a straight link is given up; see `Null.without`
BEND_KNOTS = 4
WIDE = 50  # predictors; a fit then takes up next to none of their products
MANY_ROWS = 1000  # from here on, a model is as good as linear near its optimum
NEAR = 0.1  # a squared sine, within which that holds

Split = tuple[Matrix, Matrix]


class Null:
    """The models of one sample, without the directions that it has set apart as `tested`.

    Attributes
    ----------
    curved
        The model with a spline for every feature; None if the rows are too few for it.
    plane
        The model with a straight link; None if that does not fit.
    slopes
        The plane's test of the directions that were set apart.
    """

    def __init__(
        self, curved: NullModel | None, plane: Plane | None, slopes: Statistic | None = None
    ) -> None:
        self.curved, self.plane, self.slopes = curved, plane, slopes

    @classmethod
    def of(cls, curved: NullModel | None, plane: Plane | None) -> "Null":
        """Keep the plane only if it fits, or if nothing else can be fitted."""
        if curved is None or plane is None or _fits(plane, curved):
            return cls(curved, plane)
        return cls._bent(curved, plane)

    @classmethod
    def _bent(cls, curved: NullModel, plane: Plane) -> "Null":
        if not curved.basis.size:
            curved = curved.on(curved.sample, plane.direction).refined(STEPS)
        return cls(curved, None)

    def on(self, sample: Sample) -> "Null":
        """The same models, of other rows."""
        curved, plane = self.curved, self.plane
        return Null(
            curved and curved.on(sample, curved.basis), plane and Plane.of(sample, plane.kind)
        )

    def without(self, split: Split) -> "Null":
        """Fitted again, inside a hypothesis."""
        full, plane = self.curved, self.plane and self.plane.without(*split)
        trend = _slopes(plane, self.plane, split[1]) if plane and self.plane else None
        if full is None:
            return Null(None, plane, trend)
        sample, basis = full.sample.split(*split), nearest(full.basis, split[0])
        # The knots are rows, and go on covering the others while the scores barely change.
        near = full.basis.size and _is_near(full, split[1])
        model = NullModel(sample, basis, full.knots) if near else full.on(sample, basis)
        model = model.refined(STEPS, needed=full.deviance)
        # The tested columns may have hidden a bend, if that explains more than they do.
        if plane and trend and _bends(plane) < min(trend.pvalue(), HIDDEN):
            return Null._bent(model, plane)
        return Null(model, plane, trend)

    def like(self, other: "Null", sample: Sample, split: Split) -> "Null":
        """The `other` null, which is inside a hypothesis, on the `sample` of this one."""
        curved = other.curved and other.curved.on(sample.split(*split), other.curved.basis)
        if not (self.plane and other.plane):
            return Null(curved, None)
        plane = self.plane.without(*split)
        return Null(curved, plane, _slopes(plane, self.plane, split[1]))

    def is_linear_along(self, outside: Matrix) -> bool:
        """Whether these directions can be tested without a refit."""
        curved, plane = self.curved, self.plane
        if curved is None or curved.sample.rows.n < MANY_ROWS or not _is_near(curved, outside):
            return False
        if plane is None:
            models = filter(None, [curved, self._location])
            return bool(curved.basis.size) and all(m.covariance.trace() < NEAR for m in models)
        if plane.working is None:
            return True
        trend = Trend.held(plane, outside)  # Wald's test fails if some odds or rates move far
        assert trend.fitted is not None
        return bool(np.abs(trend.columns[0] @ trend.fitted / plane.sample.root[:, 0]).max() < 1)

    @cached_property
    def _location(self) -> NullModel | None:
        """The spline's model of a numeric y's location alone, in which F tests can be made."""
        model = self.curved
        if model is None or (sample := model.sample).located > 1 or sample.discrete:
            return None
        return NullModel(sample.location(), model.basis, model.knots)

    @cached_property
    def _shared(self) -> tuple[Scores, Matrix]:
        """What every test in these models needs: the scores, and z with no far rows."""
        assert self.curved
        return Scores(self.curved), tempered(self.curved.sample.z)

    def blocks(self, order: int, first: bool, outside: Matrix | None) -> Iterator[Block]:
        """The test of the directions `outside`, or else of those that were set apart."""
        curved, plane = self.curved, self.plane

        def tested(model: NullModel) -> Matrix:
            v = model.sample.tested if outside is None else times(model.sample.z, outside)
            assert v is not None
            return v

        def in_index(model: NullModel) -> Trend:
            if outside is not None:
                return Trend.held(model, outside)
            return Trend.added(model, [row_products(tested(model), g.T) for g in model.slopes])

        rest = 1.0
        if plane:
            rest = 1 - TREND if curved else 0.0
            yield 1 - rest, self.slopes or in_index(plane).test()
        elif curved and curved.basis.size:
            models, rest = [*filter(None, [self._location]), curved], 0.4
            for model, share in zip(models, [0.4, 0.2] if models[1:] else [0.6], strict=True):
                yield share, in_index(model).test()
        if curved is None:
            return
        (scores, partners), (location, others) = self._shared, families(curved)
        share, v = rest / (2 + bool(others)), whitened(curved, tested(curved))
        alone = products(curved, (_powers(v, order), 1))
        if single := plane or self._location:
            columns = single.sample.root * _powers(tempered(tested(single)), order, bool(plane))
            if columns.size:
                yield share, Trend.added(single, [columns]).test()
        else:
            yield share, SignFlips.of(scores, location, alone, first)
        if others:
            yield share, SignFlips.of(scores, others, alone, first)
        if outside is None:
            partners = np.hstack([v, partners])
        crossed = products(curved, (v, 1), (partners, 1))
        if partners.shape[1] > WIDE:
            yield share, SignFlips.roughly(scores, location, crossed)
        else:
            yield share, SignFlips.of(scores, location, crossed, first)


def any_trend(plane: Plane, alike: bool) -> Statistic:
    """The test of every slope at once. `alike` says that the null leaves no change in spread."""
    p = len(plane.step)
    null = plane.without(np.empty((p, 0)), np.eye(p))
    if plane.sample.cluster is not None:
        return SignFlips.of(Scores(null), range(1), null.sample.root * plane.sample.z, True)
    return FTest.of(Trend.held(plane, np.eye(p)), null.ratio(plane), alike)


def nearest(basis: Matrix, inside: Matrix) -> Matrix:
    """The orthonormal basis nearest to this one, in the coordinates `inside`."""
    return np.asarray(np.linalg.svd(inside.T @ basis, full_matrices=False).U)


def _is_near(model: NullModel, outside: Matrix) -> bool:
    return bool(np.sum((outside.T @ model.basis) ** 2) < NEAR)


def _powers(v: Matrix, order: int, bends: bool = False) -> Matrix:
    """Of one column, up to its square at least; of several, the first. `bends` leaves that out."""
    orders = range(1 + bends, max(order, 2) + 1 if v.shape[1] == 1 else 2)
    return np.hstack([v[:, :0], *(Hermite(r).explicit(np.sqrt(2) * v).T for r in orders)])


def _bends(plane: Plane) -> float:
    """The p-value of a straight link that is the same in each group, as in Ramsey's RESET."""
    sample = plane.sample
    if not sample.z.size:
        return 1.0
    u = plane.index
    bends = Spline(u, spread_knots(u, BEND_KNOTS), sample.root).columns
    rivals = [bends, *[sample.root * u * sample.membership] * (len(sample.groups) > 1)]
    return min(Trend.added(plane, [own]).test().pvalue() for own in rivals)


def _fits(plane: Plane, curved: NullModel) -> bool:
    """Whether the link is straight, along as good an index as any."""
    if _bends(plane) < BENT:
        return False
    if not curved.basis.size:
        return True
    along, sample = curved.on(curved.sample, plane.direction), curved.sample
    if sample.hazards and plane.working:  # the hazards must be proportional too
        fall = plane.working.deviance - along.deviance
        if chi2_sf(fall, len(sample.groups)) < BENT:
            return False
    # With few rows, a search gains more from the noise than χ² allows for.
    spare = 1 - (curved.basis.size + sum(map(len, curved.knots))) / sample.nobs
    return not clearly_worse(along, curved, spare)


def _slopes(plane: Plane, full: Plane, outside: Matrix) -> FTest | Sandwich:
    """The test of the directions `outside`, which are in the `full` plane and not in this one."""
    if plane.sample.cluster is None:
        return FTest.of(Trend.held(full, outside), plane.ratio(full))
    assert plane.sample.tested is not None
    return Trend.added(plane, [plane.sample.root * plane.sample.tested]).test()
