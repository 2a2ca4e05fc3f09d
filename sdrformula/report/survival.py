"""The response plot for a censored response: survival curves along each direction.

They are Kaplan and Meier's, adjusted for whatever the fit was: its groups, and its covariates.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from sdrformula.engine.cells import cell_members
from sdrformula.engine.risksets import event_totals, time_ranks
from sdrformula.engine.slicing import rank_shares
from sdrformula.engine.source import Batch, Schema
from sdrformula.engine.subsample import spaced
from sdrformula.engine.types import Matrix, Vector
from sdrformula.report import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

THIRDS = {"low": style.BLUE, "middle": style.GREY, "high": style.RED}
MOST_GROUPS = 4  # each has a row of panels
MOST_STEPS, MOST_MARKS = 2000, 300  # on one curve; more could not be seen
QUANTILES = 200  # of the covariates' relative risk, over which an adjusted curve is averaged


def kaplan_meier(rows: Batch, schema: Schema, ax: "Axes | None") -> "Figure":
    """A panel for each score in `rows.x`, with a curve for each third of it.

    `rows.offset`, if any, is the log hazard ratio that is due to each row's covariates.
    """
    apart = ax is None and 0 < len(schema.groups) <= MOST_GROUPS
    pooled = bool(schema.groups) and not apart
    names = [f" in group {group}" for group in schema.groups] if apart else [""]
    figure, grid = style.grid(len(names), rows.x.shape[1], ax)
    for k, name in enumerate(names):
        own = rows.take(np.flatnonzero(rows.group == k)) if apart else rows
        own, population = _with_centred_offset(own)
        for j, panel in enumerate(grid[k]):
            shares = (_thirds_within_groups if pooled else _thirds)(own, own.x[:, j])
            for share, (label, color) in zip(shares.T, THIRDS.items(), strict=True):
                if share.any():  # a score may have few values
                    third = own.replace(weights=own.case_weights() * share).take(share > 0)
                    _draw(panel, third, population, label, color)
            panel.legend(title=f"Dir{j + 1}", frameon=False, fontsize="small")
            panel.set(ylim=(-0.02, 1.02))
            grid[-1, j].set_xlabel(style.plain(schema.responses[0].name))
        grid[k, 0].set_ylabel(style.plain(f"Survival{name}"))
    notes = ["+ censored", *["thirds within groups"] * pooled]
    style.footnote(grid[0, -1], "; ".join(notes + ["adjusted"] * (rows.offset is not None)))
    return figure


def _with_centred_offset(rows: Batch) -> tuple[Batch, Vector]:
    """The rows, and evenly spaced quantiles of their relative risk."""
    if rows.offset is None:
        return rows, np.ones(1)
    offset, levels = rows.offset - rows.offset.mean(), (np.arange(QUANTILES) + 0.5) / QUANTILES
    typical = np.quantile(offset, levels, weights=rows.case_weights(), method="inverted_cdf")
    return rows.replace(offset=offset), np.exp(typical)


def _thirds(rows: Batch, score: Vector) -> Matrix:
    """(n, 3): a 1 for the third that each row is in. Ties stay together."""
    return np.eye(3)[(3 * rank_shares(score, rows.weights)).astype(int)]


def _thirds_within_groups(rows: Batch, score: Vector) -> Matrix:
    """(n, 3): each row's share in each third of its group, so that all have one mix of groups."""
    assert rows.group is not None
    shares, edges = np.empty((rows.n, 3)), np.arange(4) / 3
    for own in filter(len, cell_members(rows.group)):
        tie = np.unique(score[own], return_inverse=True)[1]
        upto = np.append(0, np.bincount(tie, rows.case_weights()[own]).cumsum())
        upto /= upto[-1]
        overlap = np.diff(edges.clip(upto[:-1, None], upto[1:, None]))
        shares[own] = (overlap / np.maximum(np.diff(upto), 1e-300)[:, None])[tie]
    return shares


def _cumulative_hazard(rows: Batch) -> tuple[Vector, Vector]:
    """From time 0, each time of an event, and minus the log of survival at a relative risk of 1.

    A step is −log(1 − q), for the share q of the risk that fails, over the mean risk of those who
    do. Without an offset that gives the Kaplan-Meier curve.
    """
    assert rows.event is not None
    rank = time_ranks(rows.y[:, 0])
    risk = 1.0 if rows.offset is None else np.exp(rows.offset)
    failing, events, staying = event_totals(rank, rows.event, rows.case_weights(), risk)
    times, seen = np.full(len(events), np.inf), events > 0
    np.minimum.at(times, rank, rows.y[:, 0])
    with np.errstate(divide="ignore"):  # if nobody is left, survival is 0
        steps = np.log1p(failing[seen] / staying[seen]) * events[seen] / failing[seen]
    return np.append(0, times[seen]), np.append(0, steps.cumsum())


def _draw(ax: "Axes", rows: Batch, population: Vector, label: str, color: Any) -> None:
    """The survival of these rows, had they the relative risks of the whole `population`."""
    assert rows.event is not None
    time, (steps, hazard) = rows.y[:, 0], _cumulative_hazard(rows)

    def survival(hazard: Vector) -> Vector:
        return np.asarray(np.exp(-np.outer(hazard, population)).mean(axis=1))

    shown = np.append(np.union1d(0, spaced(len(steps), MOST_STEPS)), -1)
    x = np.append(steps[shown[:-1]], time.max())
    ax.step(x, survival(hazard[shown]), where="post", color=color, linewidth=1.5, label=label)
    censored = np.sort(time[~rows.event])
    censored = censored[spaced(len(censored), MOST_MARKS)] if len(censored) else censored
    marks = survival(hazard[steps[1:].searchsorted(censored, "right")])
    ax.scatter(censored, marks, marker="+", color=color, s=22, linewidths=0.8)
