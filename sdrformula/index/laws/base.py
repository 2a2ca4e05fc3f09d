"""What a law of the response given the indices u must offer, and what fitting it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from sdrformula.engine.types import Matrix
from sdrformula.index.families import Family
from sdrformula.index.rows import Rows
from sdrformula.index.smooth import SETTLED, Curve, Form, Smooth, smooth

# Log prior odds. tests/index/test_choices.py guards them from both sides.
ODDS = 4.0  # against each further direction, or function of the indices
BEND_ODDS = 2.5  # of those, the share for the search among bends, which a straight link is spared
PLAIN_ODDS = 2.0  # against a transformation, heavy tails, or a log link that was not asked for

SCORING_STEPS, ROUNDS = 4, 12
SCALE_ROWS = 4000  # enough to find length scales on

Curves = dict[str, Curve]


class Component(NamedTuple):
    """A feature of the distribution that varies with u, such as its mean.

    `curvature` is the log likelihood's, as a share of what the least-squares weights imply. If
    there is a `family`, the fit is its η.
    """

    fit: Smooth
    curvature: float = 1.0
    family: Family | None = None


class State(NamedTuple):
    """A law fitted on given indices.

    Attributes
    ----------
    evidence
        A Laplace approximation to the log marginal likelihood, over the functions of u, with the
        law's prior odds. It can be compared between rivals.
    parts
        The functions that steer the basis, by name.
    curves
        What the next update starts from, under the same names.
    account
        Gives the law in sentences, for the summary.
    """

    evidence: float
    parts: dict[str, Component]
    curves: Curves
    account: Callable[[], str]


class Law(Protocol):
    """A law for y that is built from a few smooth functions of u. It must be hashable."""

    def update(self, u: Matrix, rows: Rows, last: Curves, form: Form) -> State:
        """One round of iteratively reweighted least squares, from the `last` curves if any.

        u has no columns for the null model.
        """


@dataclass(frozen=True)
class Scored:
    """The law of a family, whose η is the one function of u."""

    family: Family
    name: str = "mean"

    def update(self, u: Matrix, rows: Rows, last: Curves, form: Form) -> State:
        family, curve = self.family, last.get(self.name)
        fitted = curve.fitted if curve else family.start(rows)
        scoring = family.scoring(rows, fitted)
        # The evidence is too high until the weights have caught up with the fit.
        for step in range(1 if family.linear else SCORING_STEPS):
            if curve and last and step:
                curve = curve.adjusted(proposal=None)
            fit = smooth(u, rows, family.target(rows, fitted, scoring), curve, form)
            curve, fitted, before = fit.curve(), fit.fitted, scoring.likelihood
            scoring = family.scoring(rows, fitted)
            if abs(scoring.likelihood - before) < 1:
                break
        assert curve is not None
        return State(
            scoring.likelihood - fit.posterior.complexity,
            {self.name: Component(fit, family=family)},
            {self.name: curve},
            partial(family.account, rows, fitted),
        )


def converge(law: Law, u: Matrix, rows: Rows, form: Form, last: Curves, spent: float = 0) -> State:
    """The law on indices that are held fixed: rounds, until the evidence settles."""
    evidence, idle, searching = -float("inf"), 0, bool(form.detail and u.shape[1])
    if searching and rows.n > 2 * SCALE_ROWS and rows.absorbed is None:
        if not last:
            few = rows.with_z(u).thinned(SCALE_ROWS)
            last = {k: c.at(u, rows) for k, c in converge(law, few.z, few, form, {}).curves.items()}
        searching = False
    for _ in range(ROUNDS):
        changes = {"spent": spent} | ({} if searching else {"proposal": None})
        state = law.update(
            u, rows, {k: curve.adjusted(**changes) for k, curve in last.items()}, form
        )
        small = abs(state.evidence - evidence) < SETTLED * max(1, rows.w.sum() / 1000)
        last, evidence, idle = state.curves, state.evidence, idle + 1 if small else 0
        if idle > searching:  # a length scale can move either way
            break
    return state
