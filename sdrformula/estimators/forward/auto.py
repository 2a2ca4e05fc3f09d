"""The most accurate estimate that we can make, with the model and the dimension chosen for you."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np

from sdrformula.engine.fit import Aim, Fit, Method, OptionCheck, Support
from sdrformula.engine.progress import progress
from sdrformula.engine.solved import Solution
from sdrformula.engine.source import Source
from sdrformula.engine.spectrum import eigen
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import DataError, SDRError, check_choice, check_work, warn
from sdrformula.estimators.forward.base import (
    ForwardEstimate,
    balanced_parts,
    forward_rows,
    less_covariates,
)
from sdrformula.estimators.forward.sides import on_a_parabola
from sdrformula.estimators.forward.starts import rough_bases
from sdrformula.index.beside import check_levels
from sdrformula.index.columns import Prepared
from sdrformula.index.families import Counts, Family, Hazard, Multinomial, Quasi
from sdrformula.index.laws.base import BEND_ODDS, ODDS, Law, converge
from sdrformula.index.laws.rivals import FAMILIES, Rivals, named_law, rival_laws
from sdrformula.index.laws.transforms import standardised
from sdrformula.index.mean import MOST_APART, Mean
from sdrformula.index.model import IndexModel, sample_of
from sdrformula.index.refine import Problem, Trial, attempt, by_influence, one_pass, refine, settle
from sdrformula.index.refine import standard_residuals as residuals_of
from sdrformula.index.rows import Rows, design_effect
from sdrformula.index.search import STEPS, Search, ranked
from sdrformula.index.smooth import Form

SEARCH_ROWS = 4000  # the search sees about this many rows, times (n / this)^¼
LINK_VALUES = 50_000  # rows times outputs, for the link; ten times as many with covariates
GROUP_ROWS = 10
FOLD_LEVELS = 20  # of an absorbed factor, at the least
PREDICTING = 4  # `predict` may use so many directions, however few are shown


def _family(option: str, value: Any) -> str | None:
    """The family's name; also from R's spellings, and from statsmodels' with the same link."""
    if value is None:
        return None
    name = value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)
    name = name.lower().removesuffix("()").replace("quasipoisson", "poisson")
    check_choice(option, name, FAMILIES)
    own = FAMILIES[name][0]
    if (
        not isinstance(value, str | type)
        and type(getattr(value, "link", 0)).__name__.lower() != own
    ):
        raise SDRError(f'Write family="{name}". Its link is the {own}, and may bend from there.')
    return name


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """One model, η = g(B′x) + γ′z, with everything chosen from the data.

    From several rough starts it fits the distribution of y as smooth functions of d indices, with
    a normal prior on the directions as in ridge regression. The marginal likelihood decides the
    prior's strength, the form of the response, whether the link bends, whether more than the mean
    varies, and d (from 0 to `numdir`), which is the result's `dimension`. With one direction and a
    straight link it is the GLM, or Cox's model. The summary says what was chosen.

    There may be more columns than rows. `basis(k)` is solved afresh for each k. Past the chosen d,
    its first d columns are `basis(d)`.

    Parameters
    ----------
    family
        "gaussian", "binomial", "poisson" (which allows over-dispersion) or "gamma", on the scales
        identity, logit, log and log. Only the mean is then modelled. By default the
        evidence chooses.

    References
    ----------
    MacKay, D. J. C. (1992). Bayesian interpolation. Neural Computation 4, 415-447.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(300, 5))
    >>> y = x[:, 0] + np.exp(x[:, 3]) * rng.normal(size=300) / 4
    >>> res = SDR(y, x, method="auto").fit()
    >>> res.dimension, sorted(res.basis(2).abs().idxmax())
    (2, ['x1', 'x4'])
    """

    name = "auto"
    title = "Automatic choice of model and dimension"
    conditions = 0
    support: ClassVar[Support] = Support(groups=True, weights=True, censored=True, covariates=True)

    family: Annotated[str | None, OptionCheck(_family)] = None

    @property
    def aim(self) -> Aim:
        return Aim("mean" if self.family else "central")

    @progress("Searching")
    @own_threads()  # its many small products run several times slower on BLAS's threads
    def fit(self, source: Source, numdir: int) -> "AutoEstimate":
        schema, response = source.schema, source.schema.responses[0]
        _check_size(source.n // _fold_count(source.n), len(schema.columns), numdir)
        _check_groups(source.outcomes().nobs, len(schema.groups))
        data = forward_rows(source, self.name, robust=self.family is None, wide=True)
        laws = rival_laws(response, data.rows, self.family)
        if any(isinstance(getattr(law, "family", None), Hazard | Multinomial) for law in laws):
            check_levels(source.outcomes(), schema)
        folds = _folds(data, max(y.shape[1] for y in laws.values()))
        numdir = min(numdir, len(data.variances))
        search, d, effect = _search(data, laws, folds[0], numdir)
        return AutoEstimate(
            scale=data.scale,
            rank=len(data.variances),
            dimension=d,
            data=data._replace(rows=replace(data.rows, w=data.rows.w / effect)),
            numdir=numdir,
            family=self.family,
            search=search,
            laws=laws,
            folds=folds,
        )

    def check(self, fit: Fit) -> None:
        assert isinstance(fit.estimate, AutoEstimate)
        names, kept = fit.source.schema.covariates, fit.estimate.data.adjustment.kept
        if aliased := ", ".join(map(repr, np.delete(names, kept).tolist())):
            warn(f"Dropped the covariate {aliased}: a linear combination of earlier ones.")

    def notes(self, fit: Fit) -> list[str]:
        estimate = fit.estimate
        assert isinstance(estimate, AutoEstimate)
        d, search = estimate.dimension, estimate.search
        scores = ", ".join(f"{s:z.0f} for d = {k}" for k, s in enumerate(estimate.scores))
        notes = [f"Log odds against no dependence: {scores}."]
        if d:
            law = estimate.model(d).law
            assert law is not None
            form = search.optimum(d).problem.form
            bends = "bends" if form.detail else "is straight"
            if fit.source.schema.groups:
                bends += (
                    ", and each group has its own" if form.apart else ", and the groups share it"
                )
            notes.append(f"{law.account()} The link {bends}.")
        else:
            notes.append("The direction shown is only the likeliest.")
        if extreme := estimate.data.extreme:
            notes.append(
                f"Rows that count for little, as they lie far out in a predictor: {extreme}. If "
                "they are no slips, take that predictor's log, or give family= to count them fully."
            )
        if d == fit.numdir < search.p:
            notes.append("This is the largest dimension tried. Raise numdir to look for more.")
        if search.n < estimate.data.rows.n:
            notes.append(f"These choices were made on {search.n:,} rows. The directions use all.")
        return notes


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoEstimate(ForwardEstimate):
    """The optima of a `search` on the first of the `folds`, brought up to date with the others."""

    dimension: int
    family: str | None
    search: Search
    laws: Rivals
    folds: list[Codes]
    scores: list[float] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.scores.extend(self.search.scores())  # those that chose, whatever is solved later

    @property
    def kept(self) -> int:
        """The directions that are modelled in full: those chosen, or else the likeliest one."""
        return max(self.dimension, 1)

    def solve(self, d: int) -> Solution:
        if d <= self.kept:
            model, trial = self.model(d), self._settled(d)
            assert model.law is not None
            basis = model.basis @ by_influence(model.law)[1]
        elif self.kept + 1 < d <= self.numdir:  # only noise is left to refine
            basis = self.search.rough(d, self.kept + 1)
            return Solution(
                _starting_with(self.solution(self.kept).vectors, basis), converged=False
            )
        else:
            trial = self.search.optimum(d)
            basis = _starting_with(self.solution(self.kept).vectors, ranked(trial))
        odds = trial.evidence - self.search.optimum(0).evidence - ODDS * d
        return Solution(basis, odds, trial.steps, trial.settled)

    def gradient_sizes(self) -> Vector:
        law = self.model(self.kept).law
        assert law is not None
        return by_influence(law)[0].clip(0)

    def fit_model(self, d: int) -> IndexModel:
        return self._model(self._settled(d))

    @cached_property
    @own_threads()
    def predicting(self) -> IndexModel:
        """The chosen model. But a prediction needs only even odds, and may pass `numdir`."""
        search, d = self.search, self.dimension
        if d == 0:
            against = ODDS if search.optimum(1).problem.form.detail else ODDS - BEND_ODDS
            return self.model(int(self.scores[1] + against > 0))
        if d == self.numdir < (most := min(max(PREDICTING, search.outputs), self.rank)):
            search = copy(search)
            search.found = search.found[: d + 1]
            if (wider := search.choose(most)) > d:
                return self._model(self._settle(search.optimum(wider)))
        return self.model(d)

    def glm(self) -> tuple[Family, Rows]:
        """The family that a user of `glm` or `coxph` would name, and rows in its form."""
        model = self.model(self.kept)
        mean, rows = Mean.of(model.law) if model.law and model.own_mean else None, model.rows
        if mean and not isinstance(mean.family, Counts):
            return mean.family, mean.fit.rows
        family, y = Quasi.of(*(("log", 1) if mean else ("identity", 0)), rows.y[:, 0], rows.w)
        return family, replace(rows, y=y)

    def _settled(self, d: int) -> Trial:
        if d not in self._trials:
            self._trials[d] = self._settle(self.search.optimum(d))
        return self._trials[d]

    @cached_property
    def _trials(self) -> dict[int, Trial]:
        return {}

    @cached_property
    def _final_laws(self) -> Rivals:
        if self.family is None:
            return self.laws
        return named_law(self.data.schema.responses[0], self.data.rows, self.family)

    def _settle(self, trial: Trial) -> Trial:
        """At the mode, of the very family that was named if the search used another."""
        if trial.problem.law in self._final_laws:
            return settle(trial)
        ((law, y),), (_, rows, *_) = self._final_laws.items(), trial.problem
        problem = trial.problem._replace(law=law, rows=replace(rows, y=y[self.folds[0]]))
        return settle(refine(attempt(problem, trial.basis, {}), STEPS))

    def _model(self, trial: Trial) -> IndexModel:
        """From the search's rows to all."""
        (law, _, _, form), data, state, basis = trial.problem, self.data, trial.state, trial.basis
        if len(self.folds) > 1:
            every = replace(data.rows, y=self._final_laws[law])
            if 0 < basis.shape[1] < self.rank:
                basis = one_pass(trial, map(every.take, self.folds))
            most = LINK_VALUES * (10 if every.adjusted else 1) // self.search.outputs
            positions, rows = sample_of(data.rows, data.schema, max(most, 2 * SEARCH_ROWS))
            data, own, u = (
                data._replace(rows=rows),
                replace(rows, y=every.y[positions]),
                rows.z @ basis,
            )
            state = converge(law, u, own, form, {k: c.at(u, own) for k, c in trial.curves.items()})
        spent = trial.laplace.spent.get("mean", 0.0) * (len(self.folds) == 1)
        return IndexModel(data, basis, state, spent, named=self.family is not None, at_mode=True)


def _starting_with(chosen: Matrix, basis: Matrix) -> Matrix:
    """The `chosen` directions, then those of a wider `basis` that lie furthest from them."""
    beyond, k = basis - chosen @ (chosen.T @ basis), basis.shape[1]
    span = np.linalg.svd(beyond, full_matrices=False).U[:, : k - chosen.shape[1]]
    ranking = span.T @ basis / np.arange(1, k + 1)  # keeps the order of influence
    return np.hstack([chosen, span @ eigen(ranking @ ranking.T)[1]])


def _search(data: Prepared, laws: Rivals, fold: Codes, most: int) -> tuple[Search, int, float]:
    """The search, its choice of d, and the clusters' design effect, which divides every weight.

    That effect starts at its worst, and is then taken from the residuals until d settles. The other
    way round, a false direction could fit the clusters' own effects, and hide them.
    """
    rows, residuals, chosen = data.rows.take(fold), None, list[int]()
    starts = rough_bases(rows, data.variances, data.schema.responses[0])
    form = Form(apart=1 < rows.group_count <= MOST_APART)

    def problem(law: Law, effect: float) -> Problem:
        own = replace(rows, y=laws[law][fold], w=rows.w / effect)
        return Problem(law, own, data.variances, form)

    while len(chosen) == len(set(chosen)) and not (chosen and rows.cluster is None):
        effect = design_effect(rows, residuals)
        search = Search([problem(law, effect) for law in laws], starts)
        _try_sides(search, data, rows)
        chosen.append(search.choose(most))
        parts = search.optimum(chosen[-1]).state.parts.values()
        residuals = np.hstack(list(map(residuals_of, parts)))
    return search, chosen[-1], effect


def _try_sides(search: Search, data: Prepared, rows: Rows) -> None:
    """Where one bent direction holds levels, offer a start that may move them across a U."""
    best = search.optimum(1)
    if data.schema.responses[0].kind != "numeric" or not best.problem.form.detail:
        return
    y = standardised(rows.y[:, 0], rows.w)[0].clip(-1e4, 1e4)  # its square must square
    y = less_covariates(y[:, None], rows)[:, 0]
    if (start := on_a_parabola(data, rows, y, best.basis[:, 0])) is not None:
        search.offer(start)


def _check_groups(n: int, groups: int) -> None:
    """Each small group biases the evidence a little, and many add up to a false direction."""
    if groups > GROUP_ROWS and n < GROUP_ROWS * groups:
        raise DataError(
            f'method="auto" may fit a curve in each group, and {groups} groups need at least '
            f"{GROUP_ROWS * groups:,} rows, not {n:,}. For a level in each, name the factor in "
            "covariates=. If they are subjects with repeated measures, pass them as cluster=."
        )


def _check_size(n: int, p: int, numdir: int) -> None:
    unknowns = min(n, p) * min(numdir, 3)
    check_work(
        f'method="auto" on {n:,} rows and {p} columns',
        1000 * (n + unknowns) * unknowns**2,  # a few hundred steps
        'Use fewer predictors, or method="sparse".',
    )


def _folds(data: Prepared, columns: int) -> list[Codes]:
    """The rows in folds, of which the search sees the first. Many classes need small folds."""
    rows = data.rows
    if rows.absorbed is not None:  # whole levels, or each would have too few rows; largest first
        sizes = np.bincount(rows.absorbed)
        varied = rows.n - np.unique(rows.y[:, 0], return_counts=True)[1].max()  # events may be rare
        count = max(min(_fold_count(min(rows.n, 4 * varied)), len(sizes) // FOLD_LEVELS), 1)
        fold = np.argsort(np.argsort(-sizes, kind="stable"))[rows.absorbed] % count
        return [np.flatnonzero(fold == j) for j in range(count)]
    if data.schema.responses[0].censored:  # equal shares of the events, in larger folds if rare
        event = rows.y[:, 1]
        count = max(_fold_count(min(rows.n, 4 * int(event.sum()))), rows.n // 40_000)
        order = np.argsort(event, kind="stable")
        return [np.sort(order[j::count]) for j in range(count)]
    folds = []
    for part in balanced_parts(rows.y[:, 0], SEARCH_ROWS):
        count = max(_fold_count(len(part)), len(part) * columns // 100_000)
        folds += [part[j::count] for j in range(count)]
    return folds


def _fold_count(n: int) -> int:
    return max(1, int((n / SEARCH_ROWS) ** 0.75))
