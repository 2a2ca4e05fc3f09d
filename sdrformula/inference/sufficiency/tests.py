"""The tests of one fit, each worked out when it is first asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy

from sdrformula.engine.fit import Fit
from sdrformula.engine.subsample import sort_by
from sdrformula.engine.threads import cores, own_threads, share_out
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import DataError, fits_in_memory, warn
from sdrformula.index.checks import TREND, simes
from sdrformula.inference.determined import Dependence
from sdrformula.inference.sufficiency.blocks import dimension_blocks
from sdrformula.inference.sufficiency.heldout import held_out_pvalue, nearly_separate
from sdrformula.inference.sufficiency.model import NullModel
from sdrformula.inference.sufficiency.parts import PART_ROWS, Parts
from sdrformula.inference.sufficiency.plane import Plane, plane_for
from sdrformula.inference.sufficiency.predictors import Null, Split, any_trend, nearest
from sdrformula.inference.sufficiency.ratio import explained, ratio_pvalue, with_ratio
from sdrformula.inference.sufficiency.sample import Sample
from sdrformula.inference.sufficiency.scores import RESOLUTION, Block, Statistic, combined, merged
from sdrformula.inference.sufficiency.search import (
    STEPS,
    TRIAL_STEPS,
    BasisSearch,
    clearly_worse,
    enriched,
    polished,
    residual_moments,
    widened,
)

SEARCH_ROWS, SEARCH_ROWS_PER_COLUMN = 2000, 20
LEVEL = 0.05
TOLERABLE_ANGLE = 20  # degrees; within it, scores correlate above 0.94 and give the same plot
TOLERABLE_LOSS = 0.05  # of the variance of a class indicator
DOUBTFUL = 0.1  # a p-value below this is worth a longer search
CLEAR = 0.001  # a p-value below this is not worth cross-validation
LONG_TAILS = 6  # a kurtosis; that of the double exponential law
DECISIVE = 1e-20  # a p-value below this is not worth more rows or blocks
MOST_GROUPS = 500
MOST_UNASKED = 4  # directions to allow for in a test of predictors, however few the fit shows
SLICED = ("sir", "save", "directional")  # their verdicts are the same, since none leads the search
STEP_OPERATIONS = 1e10  # a search takes a hundred steps or so

T = TypeVar("T")


class Restricted(NamedTuple):
    """A test of predictors, and the fit without them.

    Its `deviance`, what is lost without them, orders p-values that underflow.
    Its `basis` is on the x scale.
    """

    pvalue: float
    deviance: float
    basis: Matrix | None


class _Question(NamedTuple):
    """A test of predictors under way. It has a `null` if it needed a refit."""

    split: Split
    null: Null | None
    found: list[Block]

    @property
    def held(self) -> Matrix | None:
        return None if self.null else self.split[1]

    def on(self, sample: Sample, whole: Null, order: int) -> list[Block]:
        """Its blocks on a later part, whose models on every direction are `whole`."""
        null = whole.like(self.null, sample, self.split) if self.null else whole
        return list(null.blocks(order, False, self.held))


class Sufficiency:
    """What y needs of the predictors, judged without the conditions of the fit's own method."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self._pvalues: list[float] = []
        self._bases: dict[int, Matrix] = {}
        self._informed: dict[int, Matrix] = {}
        self._misdirected: dict[tuple[int, int], bool] = {}
        self._searching = Lock()  # each test builds on the one before, so threads take turns

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.fit,)  # the working copies of the rows are made again if needed

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.fit)

    @cached_property
    def _search(self) -> BasisSearch:
        rows = max(SEARCH_ROWS, SEARCH_ROWS_PER_COLUMN * self.parts.scale.p)
        return BasisSearch(self.parts.thinned(rows), self._start, self.parts.dummies())

    @cached_property
    def _rank_search(self) -> BasisSearch:
        return BasisSearch(self._search.sample.ranked(), self._start, self._search.dummies)

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(self.fit, self.parts.first_rows.x)

    @cached_property
    def _plane(self) -> Plane | None:
        return plane_for(self.parts.first)

    def obstacle(self, d: int) -> str:
        """Why a model of d directions cannot be tested on these data; "" if it can."""
        if not self.fit.source.schema.responses:
            return "there is no response"
        return self._too_few(d) or self._too_large(d)

    def _too_few(self, d: int) -> str:
        rows, p = self.fit.source.outcomes(), self.fit.estimate.scale.p
        groups = len(self.fit.source.schema.groups) or 1
        # Half the rows must be left over from a basis and its link, and one from a plane.
        needed = 2 * (d * (p - d) + groups * (d + 1)) if d else 0
        if rows.nobs < max(needed, p + groups + 1):
            within = f" in {groups} groups" * (groups > 1)
            return f"{rows.nobs} rows{within} are too few for {p} predictors"
        if rows.event is not None and (
            (events := round(rows.frequencies()[rows.event].sum())) < 2 * (d * (p - d) + d + 1)
        ):
            return f"there are too few events, {events}, for {p} predictors"
        return ""

    def _too_large(self, d: int) -> str:
        source, p = self.fit.source, self.fit.estimate.scale.p
        if len(source.schema.groups) > MOST_GROUPS:
            return f"there are more than {MOST_GROUPS} groups"
        values = min(source.n, PART_ROWS) * p * max(d, 1)  # in one feature's Jacobian
        features = sum(len(response.levels or ()) or 2 for response in source.schema.responses)
        if values * p * max(d, 1) > STEP_OPERATIONS or not fits_in_memory(3 * features * values):
            return f"{p} predictors and this response would pass the size limit"
        return ""

    # Dimension

    @own_threads()
    def pvalue(self, d: int) -> float:
        """Of the hypothesis that y depends on x through d linear combinations; NaN if untestable.

        If fewer suffice then so do d, so it is never less than the one before.
        """
        with self._searching:
            for k in range(len(self._pvalues), d + 1):
                own = np.nan if self.obstacle(k) else self._test_dimension(k)
                before = self._pvalues[-1] if k else 0.0
                self._pvalues.append(
                    before if before > own or (np.isnan(own) and before > LEVEL) else own
                )
        return self._pvalues[d]

    def needed(self, most: int, level: float = LEVEL) -> int:
        """The first dimension below `most` that is not rejected; failing any, `most`."""
        return next((d for d in range(most) if not self.pvalue(d) <= level), most)

    def _test_dimension(self, d: int) -> float:
        if d >= self.parts.scale.p:
            self._bases[d] = np.eye(self.parts.scale.p)
            return 1.0
        pvalue = self._test_by_search(d)
        if d or self.parts.first.located > 1:
            return pvalue
        rest = 1 - TREND, pvalue
        return simes([rest] if pvalue < DECISIVE else [rest, (TREND, self._test_slopes())])

    def _test_slopes(self) -> float:
        """The F test of `lm`, or the likelihood-ratio test of `glm` or `coxph`."""
        plane = self._plane
        assert plane is not None
        alike = self.parts.central and not self.fit.weighted and len(plane.sample.groups) == 1

        def on_part(j: int) -> Statistic:
            return any_trend(Plane.of(self.parts[j], plane.kind), alike)

        found = any_trend(plane, alike)
        for batch in self._later_parts():
            for later in share_out(on_part, batch):
                found = found.merge(later)
        return found.pvalue()

    def _test_by_search(self, d: int) -> float:
        pvalue = self._test_best(d)
        if d + 1 == self.parts.scale.p or self.obstacle(d + 1):
            return pvalue
        search, ratio, held_out = self._search, 1.0, 1.0
        normal = not search.sample.discrete  # or else its likelihood is too far from the truth
        separate = pvalue >= CLEAR and nearly_separate(search.model(d))
        if pvalue < DOUBTFUL or separate or (normal and search.promising(d)):
            if d and search.revisit(d):
                pvalue = self._test_best(d)
            if normal and pvalue >= DECISIVE:
                ratio = ratio_pvalue(enriched(search.model(d)), enriched(search.model(d + 1)))
            if separate:  # the scores have few residuals to go on, and spend little of the level
                held_out = 2 * held_out_pvalue(search.model(d))
        pvalue = min(with_ratio(pvalue, ratio, d) if normal else pvalue, held_out)
        skewed = d and not self.parts.central and search.model(d).kurtosis > LONG_TAILS
        return self._retest_by_ranks(d, pvalue) if skewed and pvalue < DOUBTFUL else pvalue

    def _retest_by_ranks(self, d: int, pvalue: float) -> float:
        """Test the mean along the best directions for y's ranks too, and keep the better result.

        Least squares turns the basis to fit the few largest errors, and the other rows then reject
        it. The null asks only that some basis will do.
        """
        first, kept = self.parts.first, self._bases[d]
        basis = self._rank_search.model(d).basis
        basis = NullModel(first.ranked(), basis).refined(STEPS).basis
        if (again := self._test_all(enriched(NullModel(first, basis), steps=0))) <= pvalue:
            self._bases[d] = kept
            return pvalue
        self._bases[d] = basis
        return again

    def _test_best(self, d: int) -> float:
        """Test the search's best model: on its own sample and, unless that is plain, on all."""
        order, model = self.fit.method.aim.order, enriched(self._search.model(d))
        self._bases[d], found = model.basis, _until_decisive(dimension_blocks(model, order, True))
        seen_all = len(self.parts) == 1 and self._search.sample is self.parts.first
        if seen_all or combined(found) < DECISIVE:
            return combined(found)
        return self._test_all(self._on_first_part(model))

    def _test_all(self, model: NullModel) -> float:
        """Test a model of the first part on every part, and learn from them all."""
        order, d = self.fit.method.aim.order, model.basis.shape[1]
        found = _until_decisive(dimension_blocks(model, order, True))
        information, score, moments = *model.normal_equations, residual_moments(model)

        def read(part: NullModel) -> tuple[list[Block], Matrix, Vector, Matrix]:
            blocks = list(dimension_blocks(part, order, False))
            return blocks, *part.normal_equations, residual_moments(part)

        later = self.on_later_parts(read, model) if combined(found) >= DECISIVE else ()
        for blocks, *sums in later:
            if sums[-1].shape == moments.shape:  # or else that part lacks a class or a group
                found = merged(found, blocks)
                information, score, moments = map(np.add, (information, score, moments), sums)
        self._bases[d] = model.moved(np.linalg.pinv(information, hermitian=True) @ score)
        further = widened(model, moments)[0][:, d:]
        self._informed[d + 1] = np.linalg.qr(np.hstack([self._bases[d], further])).Q
        return combined(found)

    def _on_first_part(self, model: NullModel) -> NullModel:
        """The model that the search found on a sample, fitted again on many more rows.

        A direction may be too faint to show in that sample. So two bases that have seen every row
        compete with it: that which the last test's residuals point to, and the method's own.
        """
        first, d = self.parts.first, model.basis.shape[1]
        informed = [self._informed.get(d), self._start(d)] if d else []
        if self.fit.method.aim.order > 2:  # the residuals' moments stop at order 2
            informed.reverse()
        rivals = [model.on(first, basis) for basis in informed if basis is not None]
        best = min([model.on(first, model.basis), *rivals], key=attrgetter("deviance"))
        best = enriched(best.refined(STEPS))
        if len(self.parts) == 1:
            return best
        return next((rival for rival in rivals if not clearly_worse(rival, best)), best)

    def on_later_parts(self, f: Callable[[NullModel], T], model: NullModel) -> Iterator[T]:
        """`f` of the model's basis on each part but the first."""
        for batch in self._later_parts():
            yield from share_out(lambda j: f(model.on(self.parts[j], model.basis)), batch)

    def _later_parts(self) -> Iterator[range]:
        """A few at a time."""
        count = len(self.parts)
        return (range(j, min(j + cores(), count)) for j in range(1, count, cores()))

    # The directions

    def basis(self, d: int) -> Matrix:
        """The best d directions that the search found, orthonormal on the z scale."""
        self.pvalue(d)
        return self._bases[d]

    def _start(self, d: int) -> Matrix | None:
        """The method's own directions, unless every search has the like of them."""
        return None if self.fit.method.name in SLICED else self.own_basis(d)

    @cached_property
    def cells(self) -> int:
        """The distinct rows of x, if a link along any direction can meet them all; otherwise 0."""
        x = self.parts.first_rows.x
        count = int(sort_by(x.T)[1][-1]) + 1
        return count if x.shape[1] > 1 and count <= len(self._search.model(1).knots[0]) else 0

    def own_basis(self, d: int) -> Matrix | None:
        """The method's first d directions, likewise; None if it has not so many."""
        estimate = self.fit.estimate
        if d > min(estimate.rank, estimate.most_directions):
            return None
        try:
            basis = self.parts.to_z(estimate.basis(d))
        except DataError:  # some methods solve each d afresh, and may fail to
            return None
        return np.linalg.qr(basis).Q if basis.any(axis=0).all() else None

    @own_threads()
    def angle(self, d: int) -> float:
        """The largest canonical angle, in degrees, between the method's d scores and the best."""
        if d == 0:
            return 0.0
        if self.obstacle(d) or self.cells:
            return np.nan
        if (own := self.own_basis(d)) is None:
            return 90.0
        return float(np.degrees(scipy.linalg.subspace_angles(own, self._evident(d))[0]))

    def _evident(self, d: int) -> Matrix:
        """The best d directions, or as many as the tests can see: any more are made of noise."""
        return self.basis(max(self.needed(d), 1))

    @own_threads()
    def explained(self, d: int) -> float:
        """The share of y's variation that the best d directions explain, by their likelihood."""
        return explained(self._search.model(d), self._search.model(0))

    @own_threads()
    def misdirected(self, d: int, shown: int | None = None) -> bool:
        """Whether the method's first d directions, or `shown`, fail to stand in for the best d.

        They must be worse beyond chance, and by enough to matter: in angle or, as between classes
        that are nearly separate, in what they leave unexplained.
        """
        if (key := (d, shown or d)) not in self._misdirected:
            self._misdirected[key] = self._falls_short(*key)
        return self._misdirected[key]

    def _falls_short(self, d: int, shown: int) -> bool:
        if d == 0 or self.obstacle(d) or self.obstacle(shown) or self.cells:
            return False
        if (own := self.own_basis(shown)) is None:
            return True
        sample, basis = self._search.sample, self._evident(d)
        far = np.degrees(scipy.linalg.subspace_angles(own, basis)[0]) > TOLERABLE_ANGLE
        if not (far or sample.discrete):
            return False
        best, model = (polished(sample, b, steps=0) for b in (basis, own))
        lost = (model.noise**2 - best.noise**2)[: sample.located].max()
        if best.noise[: sample.located].max() < 2 * RESOLUTION:  # the noise is the spline's own
            far = far and lost > RESOLUTION**2
        return bool(far or lost > TOLERABLE_LOSS) and clearly_worse(model, best)

    def carrying(self, d: int) -> int | None:
        """How many of the method's directions do the work of the best d: at most two more."""
        most = min(d + 2, self.fit.numdir, self.fit.estimate.rank, self.fit.estimate.scale.p - 1)
        return next((k for k in range(d, max(most, d) + 1) if not self.misdirected(d, k)), None)

    # Predictors

    def obstacle_to_predictors(self) -> str:
        """Why no predictor can be tested; "" if they can. Few rows still allow a plane."""
        few = not self._too_large(1) and not self.obstacle(0) and self._plane
        return "" if few else self.obstacle(1)

    @own_threads()
    def test_predictors(
        self, contrasts: Sequence[Matrix], d: int | None, start: Matrix | None = None
    ) -> list[Restricted]:
        """For each contrast C, test that C′β = 0 for every direction β, given as many as y needs.

        C has a row for each column that the fit kept. At most `d` directions are allowed for.
        `start`, on the x scale, is a basis that is known to suffice, which saves a search.
        """
        order, curved = self.fit.method.aim.order, None
        if not self.obstacle(1):
            basis = self._enough(d) if start is None else np.linalg.qr(self.parts.to_z(start)).Q
            curved = polished(self.parts.first, basis, TRIAL_STEPS * (len(self.parts) == 1))
        full = Null.of(curved, self._plane)

        def begin(split: Split) -> _Question:
            null = None if full.is_linear_along(split[1]) else full.without(split)
            question = _Question(split, null, [])
            blocks = (null or full).blocks(order, True, question.held)
            return question._replace(found=_until_decisive(blocks))

        def on_part(j: int) -> dict[int, list[Block]]:
            sample = self.parts[j]
            whole = full.on(sample)
            return {k: asked[k].on(sample, whole, order) for k in undecided}

        splits = list(map(self._split, contrasts))
        live = [k for k, (_, outside) in enumerate(splits) if outside.size]
        asked = dict(zip(live, share_out(begin, [splits[k] for k in live]), strict=True))
        for batch in self._later_parts():
            undecided = [k for k in live if combined(asked[k].found) >= DECISIVE]
            for later in share_out(on_part, batch if undecided else ()):
                for k, blocks in later.items():
                    asked[k].found[:] = merged(asked[k].found, blocks)
        spanned = Restricted(1.0, -np.inf, None)  # by the other columns
        return [self._answer(asked[k], full) if k in asked else spanned for k in range(len(splits))]

    def _enough(self, most: int | None) -> Matrix:
        """As many directions as y is seen to need. A spare one would follow the noise."""
        d = self.needed(most or max(self.fit.numdir, MOST_UNASKED))
        if reason := self.obstacle(d):
            warn(f"y needs {d} directions or more, but the test allows for {d - 1}: {reason}.")
        return self.basis(d - bool(reason))

    def _answer(self, question: "_Question", full: Null) -> Restricted:
        (inside, _), null, found = question
        basis = None
        if model := (null or full).curved:
            basis = model.basis if null else nearest(model.basis, inside)
            basis = self.parts.scale.whiten @ inside @ basis
        return Restricted(combined(found), getattr(found[0][1], "statistic", 0.0), basis)

    def _split(self, contrast: Matrix) -> Split:
        """Orthonormal z-scale bases of the directions that the hypothesis keeps, and the rest."""
        parts, own = self.parts, self.fit.estimate.scale
        if np.array_equal(own.kept, parts.scale.kept):
            return parts.scale.split(contrast)
        staying = np.eye(len(own.mean))[:, own.kept] @ scipy.linalg.null_space(contrast.T)
        staying = parts.to_z(staying)
        inside = scipy.linalg.orth(staying / (np.linalg.norm(staying, axis=0) + 1e-300), 1e-8)
        return inside, scipy.linalg.null_space(inside.T)


def _until_decisive(blocks: Iterable[Block]) -> list[Block]:
    found = []
    for block in blocks:
        found.append(block)
        if combined(found) < DECISIVE:
            break
    return found
