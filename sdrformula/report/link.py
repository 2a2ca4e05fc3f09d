"""The plot of `auto`'s link: along each direction, with its band, over the partial residuals."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sdrformula.engine.fit import Fit
from sdrformula.engine.subsample import spaced
from sdrformula.errors import SDRError, UnsupportedError
from sdrformula.index.effects import Profile, profile
from sdrformula.index.linear import critical_value
from sdrformula.index.rows import summer
from sdrformula.inference.effects import own_model
from sdrformula.report import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BINS = 25  # one working residual of a class, a count or a time says too little to be drawn alone


def link_plot(fit: Fit, d: int, ax: "Axes | None") -> "Figure":
    """A panel for each direction. The other directions and the covariates are adjusted for."""
    model, schema = own_model(fit, 'plot("link")'), fit.source.schema
    if len(schema.responses[0].levels or ()) > 2:
        raise UnsupportedError('Several classes have no one link to draw. Use plot("pairs").')
    if d > model.basis.shape[1]:
        raise SDRError(f"d={d} is more than the {model.basis.shape[1]} that the link has.")
    family, copies = model.means[0].family, model.predictor.links[0].basis.copies
    reach = np.nan if model.obstacle else critical_value(model.linear.df, 0.95)
    figure, grid = style.grid(1, d, ax)
    for j, direction in enumerate(model.data.to_z(fit.basis(d)).T):
        panel, marks = grid[0, j], []
        for k, own in enumerate(model.rows.groups if copies > 1 else [slice(None)]):
            scores = model.rows.z[own] @ direction
            low, high = np.quantile(scores, [0, 1] if family.linear else [0.005, 0.995])
            points = np.linspace(low, high, 200)
            found = profile(model, direction, points, k)
            color = style.look(k, copies)["color"] if copies > 1 else style.RED
            _residuals(panel, found, family.linear, color if copies > 1 else style.BLUE)
            ends = found.curve - reach * found.errors, found.curve + reach * found.errors
            panel.fill_between(points, *ends, color=color, alpha=0.2, linewidth=0)
            panel.plot(points, found.curve, color=color, linewidth=1.6)
            marks.append(panel.scatter([], [], color=color))
        panel.set_xlabel(f"Dir{j + 1}")
    name = style.plain(schema.responses[0].name)
    label = name if family.linear else family.scale.capitalize() + f" of {name}" * family.dispersed
    grid[0, 0].set_ylabel(label + ", adjusted" * (model.rows.adjusted or d > 1))
    if copies > 1:
        style.legend(grid[0, -1], marks, schema.groups, None)
    return figure


def _residuals(ax: "Axes", found: Profile, each: bool, color: Any) -> None:
    _, _, score, partial, weight = found
    if each:
        few = spaced(len(score), style.MOST_POINTS)
        ax.scatter(score[few], partial[few], color=color, **style.dots(len(few)))
        style.say_thinned(ax, len(few), len(score))
        return
    order = np.argsort(score)
    share = (weight[order].cumsum() - weight[order] / 2) / weight.sum()  # bins of equal information
    sums = summer(np.unique((BINS * share).astype(int), return_inverse=True)[1]) * weight[order]
    means = sums @ np.column_stack([score, partial])[order] / sums.sum(axis=1)[:, None]
    ax.scatter(means[:, 0], means[:, 1], color=color, s=18)
    style.footnote(ax, "each point is the mean of a bin of rows")
