"""Find the best basis of each dimension. A test holds its level only if the search succeeds."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import product
from operator import attrgetter

import numpy as np
import scipy

from sdrformula.engine.cells import cell_members, times
from sdrformula.engine.spectrum import eigen, squared_sines
from sdrformula.engine.types import Matrix
from sdrformula.index.checks import tempered
from sdrformula.index.gradients import gradient_axes
from sdrformula.inference.sufficiency.model import NullModel, choose_knots
from sdrformula.inference.sufficiency.sample import Sample

RIVALS, TRIAL_STEPS, STEPS = 3, 2, 8
SATURATED, MORE_KNOTS = 0.65, 1.6
SLICE_EDGES = [-1.07, -0.57, -0.18, 0.18, 0.57, 1.07]  # seven equal slices of normal scores

_deviance = attrgetter("deviance")


class BasisSearch:
    """The best model of each dimension on one sample, each found when first needed.

    `own(d)` gives the method's own orthonormal basis, or None. `dummies` are the directions of
    the columns that take two values.
    """

    def __init__(
        self, sample: Sample, own: Callable[[int], Matrix | None], dummies: Matrix
    ) -> None:
        self.sample, self.own, self.dummies = sample, own, dummies
        self.models = [NullModel(sample, np.empty((sample.z.shape[1], 0)))]

    def model(self, d: int) -> NullModel:
        for k in range(len(self.models), d + 1):
            self.models.append(best_model(self.sample, [self.own(k), *self._starts_above(k - 1)]))
        return self.models[d]

    def revisit(self, d: int) -> bool:
        """Start again within the best model of one more dimension. Say whether that did better.

        A spare direction lets the search pass round the optima that trap it at d.
        """
        above = self.model(d + 1)
        axes = above.basis @ eigen((above.slopes @ above.slopes.mT).sum(axis=0))[1]
        turns = [axes[:, d - 1 :] @ [np.cos(a), np.sin(a)] for a in np.pi * np.arange(4) / 4]
        found = best_model(self.sample, [np.column_stack([axes[:, : d - 1], v]) for v in turns])
        found, before = enriched(found), enriched(self.models[d])
        if d == 1:
            found = reflected(min(found, before, key=_deviance), self.dummies)
        if better := found.deviance < before.deviance - 1:
            self.models[d] = found
        return better

    def promising(self, d: int) -> bool:
        """Whether a quick look finds that one more direction would pay for its parameters."""
        null, n = self.model(d), self.sample.nobs
        needed = null.deviance - 2 * null.complement.shape[1] - len(null.deviances) * np.log(n)
        best = min((NullModel(self.sample, b) for b in self._starts_above(d)), key=_deviance)
        return bool(best.refined(TRIAL_STEPS, needed).deviance < needed)

    def _starts_above(self, d: int) -> list[Matrix]:
        """Bases of d + 1 directions that owe nothing to the method."""
        return [*(axes[:, : d + 1] for axes in self._axes), *widened(self.models[d])]

    @cached_property
    def _axes(self) -> list[Matrix]:
        sample = self.sample
        waves = np.cos(1.4 * sample.features[:, sample.continuous])
        targets, group = np.hstack([sample.features, waves]), sample.membership.argmax(axis=1)
        gradient = gradient_axes(sample.z, targets, sample.root[:, 0] ** 2, group)
        return [gradient, *sliced_axes(sample)]


def best_model(sample: Sample, starts: Iterable[Matrix | None]) -> NullModel:
    """Race the most promising starts for a few steps, and polish the winner."""
    models: list[NullModel] = []
    for basis in starts:
        if basis is not None and not any(_same(basis, model.basis) for model in models):
            models = sorted([*models, NullModel(sample, basis)], key=_deviance)[:RIVALS]
    best = min((model.refined(TRIAL_STEPS) for model in models), key=_deviance)
    return NullModel(sample, best.refined(STEPS).basis).refined(STEPS)  # on knots that now suit it


def reflected(model: NullModel, dummies: Matrix) -> NullModel:
    """After moving any level of a factor that fits better on the other side of the link's turn.

    About a turn, a level fits nearly as well on either side, and no small step leads across.
    """
    for dummy in dummies.T:
        sample, u = model.sample, model.u[:, 0]
        link, values = model.fitted[:, 0] / sample.root[:, 0], sample.z @ dummy
        low, high = np.quantile(u, [0.05, 0.95])
        turns = [turn for turn in u[[link.argmin(), link.argmax()]] if low < turn < high]
        level = values > (values.min() + values.max()) / 2
        if not turns or level.all() or not level.any():
            continue
        if 2 * sample.counts @ level > sample.nobs:
            level, dummy = ~level, -dummy
        shift = 2 * (turns[0] - np.average(u[level], weights=sample.counts[level]))
        rival = model.on(sample, np.linalg.qr(model.basis + shift * dummy[:, None]).Q)
        if (rival := rival.refined(TRIAL_STEPS, model.deviance)).deviance < model.deviance:
            model = rival.refined(STEPS)
    return model


def polished(sample: Sample, basis: Matrix, steps: int = STEPS) -> NullModel:
    """The optimum near `basis`, with as many knots as it needs."""
    return enriched(NullModel(sample, basis).refined(steps), min(steps, TRIAL_STEPS))


def enriched(model: NullModel, steps: int = TRIAL_STEPS) -> NullModel:
    """The model on ever more knots, for as long as some fit uses nearly all that it has."""
    while model.saturation >= SATURATED:
        knots = choose_knots(model.sample, model.basis, MORE_KNOTS * model.richness)
        if sum(map(len, knots)) <= sum(map(len, model.knots)):
            break
        model = NullModel(model.sample, model.basis, knots).refined(steps)
    return model


def clearly_worse(model: NullModel, best: NullModel, scale: float = 1.0) -> bool:
    """Whether a basis lies outside the 99.9% confidence region about the best."""
    p, d = best.basis.shape
    return bool(scale * (model.deviance - best.deviance) > scipy.special.chdtri(d * (p - d), 0.001))


def widened(model: NullModel, moments: Matrix | None = None) -> list[Matrix]:
    """The model's basis, with either of the two directions that its residuals depend on most."""
    moments = residual_moments(model) if moments is None else moments
    directions = model.complement @ eigen(moments @ moments.T)[1][:, :2]
    return [np.column_stack([model.basis, direction]) for direction in directions.T]


def residual_moments(model: NullModel) -> Matrix:
    """Of the residuals with each direction left out: alone, times an index, and times another.

    By Stein's lemma, they lie along the directions that the model lacks.
    """
    sample = model.sample
    w = tempered(times(sample.z, model.complement))
    partners = sample.root * np.column_stack([np.ones(sample.n), tempered(model.u), w])
    pairs = product(model.residuals, sample.groups)
    return np.hstack([w[rows].T * r[rows] @ partners[rows] for r, rows in pairs])


def sliced_axes(sample: Sample) -> list[Matrix]:
    """Those of SIR and of directional regression (Li and Wang 2007), unless y is censored."""
    if sample.hazards:
        return []
    p, weights = sample.z.shape[1], sample.root[:, 0] ** 2 / sample.nobs
    group = np.arange(len(sample.groups)).repeat([g.stop - g.start for g in sample.groups])
    first, second = np.zeros((2, p, p))
    for feature in sample.features[:, : sample.located].T:
        codes = np.digitize(feature, SLICE_EDGES) * len(sample.groups) + group
        for rows in filter(len, cell_members(codes)):
            z, share = sample.z[rows], weights[rows].sum()
            mean, excess = weights[rows] @ z / share, z.T * weights[rows] @ z / share - np.eye(p)
            first += share * np.outer(mean, mean)
            second += share * excess @ excess
    return [eigen(kernel)[1] for kernel in (first, second + first @ first + first.trace() * first)]


def _same(a: Matrix, b: Matrix) -> bool:
    """Whether two starts are so close that they would lead to one optimum."""
    return squared_sines(a, b) < 0.05
