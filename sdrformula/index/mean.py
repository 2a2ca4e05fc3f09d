"""The mean of y on given indices. It is what `predict` gives, whatever found the indices.

A law on a log scale, or with t errors, finds directions well but does not estimate E(y). So a
numeric response gets a quasi-likelihood here, whose estimating equation is unbiased for the mean.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdrformula.engine.source import Batch, Response
from sdrformula.engine.subsample import repeated_share
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import check_memory, check_work
from sdrformula.index.families import Family, Multinomial, Quasi
from sdrformula.index.families.amounts import LinkName
from sdrformula.index.laws.base import BEND_ODDS, ODDS, PLAIN_ODDS, Scored, State, converge
from sdrformula.index.laws.rivals import discrete_laws, indicators
from sdrformula.index.rows import Rows, tally
from sdrformula.index.smooth import Form, Smooth, coarse_smooth

MOST_APART = 100  # groups that may each have their own function
LEAST_SPREAD = 0.5  # of the mean spread: no row then weighs over four times a typical one
MERGE = "Merge rare classes."


class Mean(NamedTuple):
    """A family's fit. `bending` is its twin that may bend, if it is known; or itself."""

    family: Family
    fit: Smooth
    evidence: float
    bending: Smooth | None = None

    @classmethod
    def of(cls, state: State) -> "Mean":
        ((fit, _, family),) = state.parts.values()
        assert family is not None
        bent = bool(fit.form.detail and fit.u.shape[1])
        return cls(family, fit, round(state.evidence - BEND_ODDS * bent, 3), fit if bent else None)

    def may_bend(self) -> Smooth:
        """Intervals need this. After choosing a straight link, they would miss a mild bend."""
        family, fit = self.family, self.fit
        return self.bending or _fit(family, fit.u, fit.rows, fit.form._replace(detail=1), 0).fit


def fit_mean(response: Response, rows: Rows, u: Matrix, spent: float = 0) -> Mean:
    """The likeliest link of one response. `spent` shrinks it: see `Regression.solve`."""
    if response.kind == "classes":
        k = len(np.unique(rows.y))
        check_work(f"Predicting {k} classes", 200 * rows.n * (k * (u.shape[1] + 2)) ** 2, MERGE)
        check_memory(f"Predicting {k} classes", 4 * rows.n * k**2, MERGE)
    if not response.censored and len(tally(rows.y[:, 0], rows.counts)[0]) == 1:  # as in a fold
        family, columns = Quasi.of("identity", 0, rows.y[:, 0], rows.w)
        return _fit(family, u, replace(rows, y=columns), Form(0), 0)
    laws = discrete_laws(response, rows)
    if response.levels and not laws:
        laws = {Scored(Multinomial()): indicators(rows.y[:, 0])}
    if not laws:
        return _fit_amount(rows, u, spent)
    rivals = [(law.family, y) for law, y in laws.items() if isinstance(law, Scored)]
    rivals = rivals if u.shape[1] else rivals[:1]
    return _best(
        [own for family, y in rivals for own in _links(family, u, replace(rows, y=y), spent)]
    )


def checked_counts(own: Mean, rows: Rows, spent: float) -> Mean:
    """A law of counts, unless least squares does better.

    Its log link is fitted to the many small counts, and may be far out for the large ones.
    """
    rival, (y, w) = _fit_amount(rows, own.fit.u, spent), (rows.y[:, 0], rows.w)
    squares = w @ (y - np.exp(own.fit.fitted[:, 0])) ** 2 / w.sum()
    evidence = -w.sum() / 2 * np.log(squares + 1e-300) - own.fit.posterior.complexity
    return rival if rival.evidence > evidence + PLAIN_ODDS else own


def _fit_amount(rows: Rows, u: Matrix, spent: float) -> Mean:
    """Least squares, weighted by the local spread; on a log link if that fits better."""
    y, precision = rows.y[:, 0], np.ones(rows.n)

    def rivals(link: LinkName, odds: float, last: Sequence[Mean] = ()) -> list[Mean]:
        family, columns = Quasi.of(link, 0, y, rows.w, precision)
        units = rows.w.sum() * np.log(family.spread)  # so that each is a likelihood of y itself
        found = _links(family, u, replace(rows, y=columns), spent, last)
        return [own._replace(evidence=own.evidence - units - odds) for own in found]

    found = rivals("identity", 0)
    if not (u.shape[1] or rows.beside.size):
        return found[0]
    if (spread := _relative_spread(_best(found))) is not None:
        precision = spread**-2
        found = rivals("identity", 0, found)
    # With one index and nothing beside it, a log link is one more bend.
    plain = u.shape[1] == 1 and not rows.adjusted and _best(found) is found[0]
    if y.min() >= 0 and not rows.offset.any() and not plain:
        found += rivals("log", PLAIN_ODDS)
    # Copies of a row would vouch for it, so they are left out together; a table's cells are not.
    copied = repeated_share(Batch(rows.z, rows.y, counts=rows.counts))
    together = rows.counts if copied else np.ones(rows.n)
    losses = [
        _left_out_losses(own, together) * (_spread(own) / _spread(found[0])) ** 2 for own in found
    ]
    best = _best(
        [
            own
            for own, loss in zip(found, losses, strict=True)
            if _clear(losses[0] - loss, rows.counts / together)
        ]
    )
    # Fits on other indices have other weights, so they are compared without any.
    family, fit = best.family, best.fit
    even = replace(fit.rows, y=np.column_stack([fit.rows.y[:, 0], np.ones(rows.n)]))
    weighted, unweighted = (family.scoring(own, fit.fitted).likelihood for own in (fit.rows, even))
    return best._replace(evidence=best.evidence - weighted + unweighted)


def _spread(mean: Mean) -> float:
    assert isinstance(mean.family, Quasi)
    return mean.family.spread


def _left_out_losses(mean: Mean, together: Vector) -> Vector:
    """Each row's squared error, in the family's units, had the link been fitted without it."""
    family, fit = mean.family, mean.fit
    leverage = np.minimum(fit.leverage * together, 0.99)
    _, score, weights = family.scoring(fit.rows, fit.fitted)
    step = score / (weights[:, 0] + 1e-300) * (leverage / (1 - leverage))[:, None]
    _, score, weights = family.scoring(fit.rows, fit.fitted - step.clip(-9, 9))
    return (score**2 / (weights[:, 0] + 1e-300))[:, 0] / fit.rows.y[:, 1]


def _clear(gains: Vector, units: Vector) -> bool:
    """Whether the rows' gains add up to one standard error or more.

    The evidence takes the residuals for normal, so with a long tail it would bend to fit one row.
    """
    return bool(gains.sum() >= np.sqrt(np.sum(gains**2 / units)))


def _relative_spread(mean: Mean) -> Vector | None:
    """The local size of the residuals over their mean size, if it varies.

    Without it a curve would chase the noise where that is large.
    """
    fit, w = mean.fit, mean.fit.rows.w
    sizes = np.abs(fit.residuals[:, 0]) / (w + 1e-300)
    coarse = coarse_smooth(fit.u, fit.rows, sizes / (w @ sizes / w.sum() + 1e-300) - 1)
    if coarse.posterior.evidence < ODDS:
        return None
    return np.maximum(coarse.fitted[:, 0] + 1, LEAST_SPREAD)


def _links(
    family: Family, u: Matrix, rows: Rows, spent: float, last: Sequence[Mean] = ()
) -> list[Mean]:
    """Straight or bent, and shared by the groups or not; plainest first, from the `last`."""
    if not u.shape[1]:
        return [_fit(family, u, rows, Form(0), 0)]
    found: list[Mean] = []
    for apart in (False, True)[: 1 + (1 < rows.group_count <= MOST_APART)]:
        start = {"mean": last[len(found) + 1].fit.curve()} if last else {}
        straight = _fit(family, u, rows, Form(0, apart), spent)
        bent = Mean.of(converge(Scored(family), u, rows, Form(1, apart), start, spent))
        found += [straight._replace(bending=bent.fit), bent]
    return found


def _fit(family: Family, u: Matrix, rows: Rows, form: Form, spent: float) -> Mean:
    return Mean.of(converge(Scored(family), u, rows, form, {}, spent))


def _best(rivals: list[Mean]) -> Mean:
    return max(rivals, key=lambda mean: mean.evidence)
