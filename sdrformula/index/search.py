"""Find the best subspace of each dimension in turn, and choose among the dimensions."""

from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter

import numpy as np
from scipy.linalg import null_space

from sdrformula.engine.spectrum import eigen, squared_sines
from sdrformula.engine.types import Matrix
from sdrformula.index.laws.base import ODDS, Scored
from sdrformula.index.refine import Problem, Trial, attempt, by_influence, extended, refine
from sdrformula.index.smooth import Form

TRIAL_STEPS, STEPS = 2, 10
NEAR = 6.0  # evidence within which more steps could change the choice
MANY_OUTPUTS = 4  # so many log odds seldom hide a direction from a straight link

_evidence = attrgetter("evidence")


class Search:
    """Optima for d = 0, 1, …, each found when first needed.

    Parameters
    ----------
    problems
        Rival laws, each with the rows in the form that it takes. The last is tried first.
    starts
        For each rough estimator, its bases for d = 1, 2, …. Ridge regression's come first.
    """

    def __init__(self, problems: list[Problem], starts: list[list[Matrix]]) -> None:
        self.problems, (self.n, self.p) = problems, problems[0].rows.z.shape
        nulls = [refine(attempt(own, np.empty((self.p, 0)), {}), STEPS) for own in problems]
        self.found, self.starts = [max(nulls, key=_evidence)], starts

    def choose(self, most: int) -> int:
        """The d with the best of the `scores`. Call this first, as it may revise optima."""
        for d in range(1, most + 1):
            self.optimum(d)
            self._revisit()
            scores = self.scores()
            # Look past a near miss: some structure shows only when two directions come together.
            if d > 1 and scores[d] < max(scores) - ODDS:
                break
        return int(np.argmax(self.scores()))

    def optimum(self, d: int) -> Trial:
        while len(self.found) <= d:
            self.found.append(self._solve(len(self.found)))
        return self.found[d]

    def offer(self, basis: Matrix) -> None:
        """Try one more start under every law, before any higher dimension is solved."""
        d = basis.shape[1]
        best = self.optimum(d)
        for own in self.problems:
            trial = attempt(own._replace(form=best.problem.form), basis, {})
            self.found[d] = max(self.found[d], refine(trial, STEPS, best.evidence), key=_evidence)

    def rough(self, d: int, below: int) -> Matrix:
        """d directions at next to no cost: a start from `optimum(below)`, and then any."""
        found, others = self.optimum(below), max(self.starts, key=len)[-1]
        columns = np.hstack([ranked(found), extended(found)[:, below:], others, np.eye(self.p)])
        return np.linalg.qr(columns).Q[:, :d]

    def scores(self) -> list[float]:
        """The log posterior odds of d = 0, 1, … against no dependence."""
        return [f.evidence - self.found[0].evidence - ODDS * d for d, f in enumerate(self.found)]

    def odds_against(self, contrast: Matrix, d: int) -> float:
        """The log odds of `optimum(d)` over the best model with contrast′B = 0."""
        best, inside = self.optimum(d), null_space(contrast.T)
        # Coordinates in which the prior, given that, is again independent.
        precisions, axes = eigen(inside.T / best.problem.variances @ inside)
        inside, most = inside @ axes, min(d, len(precisions))
        if not most:
            return self.scores()[d]
        z = best.problem.rows.z @ inside
        problems = [
            own._replace(rows=own.rows.with_z(z), variances=1 / precisions) for own in self.problems
        ]
        starts = [*self.starts, [ranked(best)[:, : k + 1] for k in range(d)]]
        starts = [[np.linalg.qr(inside.T @ basis).Q for basis in start[:most]] for start in starts]
        restricted = Search(problems, starts)
        chosen = restricted.choose(most)
        return self.scores()[d] - restricted.scores()[chosen]

    @cached_property
    def outputs(self) -> int:
        """How many directions a straight link can tell apart."""
        law, rows, *_ = self.problems[0]
        return law.family.outputs(rows) if isinstance(law, Scored) else 1

    def _solve(self, d: int) -> Trial:
        """Try every start, race the best two, refine the winner, and offer it to the rivals."""
        below = self.found[-1]
        bases = [extended(below)] if d > 1 else []
        for start in self.starts:
            if len(start) >= d and not any(_same(start[d - 1], basis) for basis in bases):
                bases.append(start[d - 1])
        problem = self._leading(d)
        straight = not problem.form.detail and len(self.starts[0]) >= d
        leader, *others = _best_starts(problem, [self.starts[0][d - 1]] if straight else bases)
        best = refine(leader, TRIAL_STEPS)
        if others and not _same(others[0].basis, best.basis):
            best = max(best, refine(others[0], TRIAL_STEPS), key=_evidence)
        # A direction that falls far short need not be found precisely.
        best = refine(best, STEPS, below.evidence)
        if d > 1 and best.evidence < below.evidence - NEAR and d > self.outputs:
            return best
        for change in (self._other_laws, self._other_sharing, self._other_detail):
            for rival in list(change(best.problem, d)):
                offered = [best.basis] if _same(best.basis, bases[0]) else [best.basis, bases[0]]
                if not rival.form.detail and len(self.starts[0]) >= d:
                    offered = [self.starts[0][d - 1]]
                trial = refine(_best_starts(rival, offered)[0], STEPS, best.evidence)
                best = max(best, trial, key=_evidence)
        return best

    def _leading(self, d: int) -> Problem:
        """What the starts race in. It may bend, or it could not tell which holds a curve."""
        problem = self.problems[-1] if d == 1 else self.found[-1].problem
        if self.outputs >= max(MANY_OUTPUTS, d):
            return problem._replace(form=Form(0))
        return problem._replace(form=Form(apart=problem.form.apart))

    def _other_laws(self, best: Problem, d: int) -> Iterator[Problem]:
        return (own._replace(form=best.form) for own in self.problems if own.law != best.law)

    def _other_sharing(self, best: Problem, d: int) -> Iterator[Problem]:
        if self.problems[0].form.apart:
            yield best._replace(form=best.form._replace(apart=not best.form.apart))

    def _other_detail(self, best: Problem, d: int) -> Iterator[Problem]:
        if not best.form.detail and d > 2 and not self.found[-1].problem.form.detail:
            return  # many classes, which have needed no bends so far
        if not best.form.detail:
            yield best._replace(form=Form(apart=best.form.apart))
        elif d <= self.outputs:  # the GLM, on every scale
            yield from (own._replace(form=Form(0, best.form.apart)) for own in self.problems)

    def _revisit(self) -> None:
        """Try the leading directions of the newest optimum as a start for those below it."""
        for d in range(len(self.found) - 2, 0, -1):
            current, above = self.found[d], self.found[d + 1]
            if not _same(start := ranked(above)[:, :d], current.basis):
                trial = refine(attempt(above.problem, start, {}), STEPS, current.evidence)
            elif ODDS < above.evidence - current.evidence < ODDS + NEAR:  # it may not have settled
                trial = refine(current, STEPS, patience=4)
            else:
                return
            if trial.evidence <= current.evidence:
                return
            self.found[d] = trial


def _best_starts(problem: Problem, bases: list[Matrix]) -> list[Trial]:
    best: list[Trial] = []
    for basis in bases:
        best = sorted([*best, attempt(problem, basis, {})], key=_evidence, reverse=True)[:2]
    return best


def ranked(trial: Trial) -> Matrix:
    """Its basis, with the most influential direction first."""
    return trial.basis @ by_influence(trial.state)[1]


def _same(a: Matrix, b: Matrix) -> bool:
    """Whether two starts are so close that they would lead to one optimum."""
    return squared_sines(a, b) < 0.15
