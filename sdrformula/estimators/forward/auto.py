"""The most accurate estimate that we can make, with the model and the dimension chosen for you."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from sdrformula.engine.fit import Fit, Method, Support
from sdrformula.engine.solved import Solution
from sdrformula.engine.source import Source
from sdrformula.engine.spectrum import eigen
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import DataError, check_work
from sdrformula.estimators.forward.local import DESCENT_ANCHORS, check_size
from sdrformula.estimators.forward.models.base import Model
from sdrformula.estimators.forward.models.hazard import hazard_models
from sdrformula.estimators.forward.models.rivals import rival_models
from sdrformula.estimators.forward.refine import Problem, one_pass
from sdrformula.estimators.forward.rows import ForwardEstimate, Rows, balanced_parts, prepare
from sdrformula.estimators.forward.search import Search
from sdrformula.estimators.forward.starts import components, rough_bases
from sdrformula.smoothing.weights import design_effect

SEARCH_ROWS = 4000  # the search sees about this many rows, times (n / this)^¼
GROUP_ROWS = 10
OTHER_FOLDS = 8  # for any dimension but the chosen one: about 100,000 rows


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """A penalised likelihood for the subspace, with everything chosen from the data.

    From several rough starts it fits the distribution of y as smooth functions of d indices, with
    a normal prior on the directions as in ridge regression. The marginal likelihood decides the
    prior's strength, the form of the response, whether more than the mean varies, and d (from 0 to
    `numdir`), which is the result's `dimension`. The summary says what was chosen.

    It has no options, and there may be more columns than rows. `basis(k)` is solved afresh for
    each k. Past the chosen d, its first d columns are `basis(d)`.

    References
    ----------
    MacKay, D. J. C. (1992). Bayesian interpolation. Neural Computation 4, 415-447.

    Examples
    --------
    >>> from sdrformula import SDR
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(300, 5))
    >>> y = x[:, 0] + np.exp(x[:, 3]) * rng.normal(size=300) / 4
    >>> res = SDR(y, x, method="auto").fit()
    >>> res.dimension, sorted(res.basis(2).idxmax())
    (2, ['x1', 'x4'])
    """

    name = "auto"
    title = "Automatic choice of model and dimension"
    conditions = 0
    support: ClassVar[Support] = Support(groups=True, weights=True, censored=True, covariates=True)

    @own_threads()  # its many small products run several times slower on BLAS's threads
    def fit(self, source: Source, numdir: int) -> "AutoEstimate":
        _check_size(source.n // _fold_count(source.n), len(source.schema.columns), numdir)
        _check_groups(source.n, len(source.schema.groups))
        scale, rows, whiten, variances, scores, position = prepare(source, self.name, robust=True)
        response = source.schema.responses[0]
        if response.censored:
            rivals, folds = hazard_models(rows), _censored_folds(rows.y[:, 1])
        else:
            rivals = rival_models(response, rows.y[:, 0])
            folds = _folds(rows.y[:, 0], max(y.shape[1] for y in rivals.values()))
        models = {model: replace(rows, y=y) for model, y in rivals.items()}
        problems = [Problem(model, own.take(folds[0]), variances) for model, own in models.items()]
        starts = rough_bases(rows.take(folds[0]), variances, scores[folds[0]], response)
        numdir = min(numdir, len(variances))
        search, d = _search(problems, starts, numdir)
        return AutoEstimate(
            scale=scale,
            rank=len(variances),
            dimension=d,
            whiten=whiten,
            numdir=numdir,
            search=search,
            models=models,
            folds=folds,
            position=position,
            notes=_describe(search, d, numdir, len(rows.z)),
        )

    def notes(self, fit: Fit) -> list[str]:
        assert isinstance(fit.estimate, AutoEstimate)
        return list(fit.estimate.notes)


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoEstimate(ForwardEstimate[Solution]):
    """The optima of a `search` on the first of the `folds`, brought up to date with the others."""

    dimension: int
    numdir: int
    search: Search
    models: dict[Model, Rows]
    folds: list[Codes]
    position: Codes
    notes: tuple[str, ...]

    def solve(self, d: int) -> Solution:
        if (last := max(self.dimension + 1, 2)) < d <= self.numdir:  # only noise is left to refine
            basis = self.search.rough(d, last)
        else:
            found = self.search.optimum(d)
            basis = found.ranked
            if len(self.folds) > 1 and d < self.rank:
                most = None if d == self.dimension else OTHER_FOLDS
                folds = map(self.models[found.model].take, self.folds[:most])
                basis = one_pass(found.model, found.basis, found.curves, folds) @ found.ranking
        if 0 < self.dimension < min(d, self.numdir):
            basis = _starting_with(self.solution(self.dimension).vectors, basis)
        return Solution(basis)

    def left_out_shifts(self, d: int) -> Matrix | float:
        """How each row's scores on `basis(d)` would change, had it been left out of the fit."""
        if len(self.folds) > 1 or d == 0:  # among so many rows, one makes no difference
            return 0.0
        found = self.search.optimum(d)
        return found.shifts[self.position] @ (found.basis.T @ self.solution(d).vectors)


def _starting_with(chosen: Matrix, basis: Matrix) -> Matrix:
    """The `chosen` directions, then those of a wider `basis` that lie furthest from them."""
    beyond, k = basis - chosen @ (chosen.T @ basis), basis.shape[1]
    span = np.linalg.svd(beyond, full_matrices=False).U[:, : k - chosen.shape[1]]
    ranked = span.T @ basis / np.arange(1, k + 1)  # keeps the order of influence
    return np.hstack([chosen, span @ eigen(ranked @ ranked.T)[1]])


def _search(problems: list[Problem], starts: list[list[Matrix]], most: int) -> tuple[Search, int]:
    """The search and its choice of d. Clusters divide every weight by their design effect.

    That effect starts at its worst, and is then taken from the residuals until d settles. The other
    way round, a false direction could fit the clusters' own effects, and hide them.
    """
    rows = problems[0].rows
    if rows.cluster is None:
        search = Search(problems, starts)
        return search, search.choose(most)
    residuals = None
    chosen: list[int] = []
    while len(chosen) == len(set(chosen)):
        weights = rows.w / design_effect(rows.z, rows.w, rows.cluster, residuals)
        tempered = [own._replace(rows=replace(own.rows, weights=weights)) for own in problems]
        search = Search(tempered, starts)
        chosen.append(search.choose(most))
        residuals = search.optimum(chosen[-1]).residuals
    return search, chosen[-1]


def _check_groups(n: int, groups: int) -> None:
    """Each small group biases the evidence a little, and many add up to a false direction."""
    if groups > GROUP_ROWS and n < GROUP_ROWS * groups:
        raise DataError(
            f'method="auto" fits a curve in each group, and {groups} groups need at least '
            f"{GROUP_ROWS * groups:,} rows, not {n:,}. Merge groups, or if they are subjects with "
            "repeated measures, pass them as cluster=."
        )


def _check_size(n: int, p: int, numdir: int) -> None:
    check_size("auto", n, components(n, p), DESCENT_ANCHORS)
    unknowns = min(n, p) * min(numdir, 3)
    check_work(
        f'method="auto" on {n:,} rows and {p} columns',
        1000 * (n + unknowns) * unknowns**2,  # a few hundred steps
        'Use fewer predictors, or method="sparse".',
    )


def _folds(y: Vector, columns: int) -> list[Codes]:
    """The rows in folds, of which the search sees the first. Many classes need small folds."""
    folds = []
    for part in balanced_parts(y, SEARCH_ROWS):
        count = max(_fold_count(len(part)), len(part) * columns // 100_000)
        folds += [part[j::count] for j in range(count)]
    return folds


def _censored_folds(event: Vector) -> list[Codes]:
    """Likewise, with equal shares of the events. If those are rare, the folds are larger."""
    count = max(_fold_count(min(len(event), 4 * int(event.sum()))), len(event) // 40_000)
    order = np.argsort(event, kind="stable")
    return [np.sort(order[j::count]) for j in range(count)]


def _fold_count(n: int) -> int:
    return max(1, int((n / SEARCH_ROWS) ** 0.75))


def _describe(search: Search, d: int, numdir: int, n: int) -> tuple[str, ...]:
    scores = ", ".join(f"{score:.0f} for d = {k}" for k, score in enumerate(search.scores()))
    notes = [f"Log odds against no dependence: {scores}."]
    if d == 0:
        notes.append("No direction stands out from noise; those shown are only the likeliest.")
    else:
        notes.append(search.optimum(d).account)
    if d == numdir < search.p:
        notes.append("This is the largest dimension tried. Raise numdir to look for more.")
    elif 0 < d < numdir:
        notes.append(f"Directions after Dir{d} do not stand out from noise.")
    if search.n < n:
        notes.append(f"These choices were made on {search.n:,} rows. The directions use every row.")
    return tuple(notes)
