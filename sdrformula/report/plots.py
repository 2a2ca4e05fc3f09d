"""`plot()`: the response against the scores, the scores in pairs, eigenvalues and loadings."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from sdrformula.data import Dataset, as_column
from sdrformula.engine.fit import Fit
from sdrformula.engine.source import Batch, Response, Schema
from sdrformula.engine.subsample import thin
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import SDRError, UnsupportedError, check_choice, check_count
from sdrformula.index.model import IndexModel
from sdrformula.inference.effects import own_model
from sdrformula.inference.scores import scored_rows
from sdrformula.report import style
from sdrformula.report.bootstrap import bootstrap
from sdrformula.report.findings import FitFindings
from sdrformula.report.link import link_plot
from sdrformula.report.survival import kaplan_meier

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

OPTIONS = {
    "response": ["color"],
    "pairs": ["color"],
    "link": [],
    "scree": [],
    "loadings": ["nboot", "rng", "standardized"],
}


class Colors(NamedTuple):
    """A value for each row: a number (NaN if missing), or the position of its class in `labels`."""

    title: str
    values: Vector
    labels: tuple[str, ...] | None = None
    dates: bool = False

    def take(self, rows: Codes) -> "Colors":
        return self._replace(values=self.values[rows])


class Points(NamedTuple):
    """One response beside one score: `every` row, the `few` that are drawn, and their `colors`."""

    every: Batch
    few: Batch
    schema: Schema
    colors: Colors | None


def plot(
    findings: FitFindings,
    kind: str,
    d: int | None,
    ax: "Axes | None",
    **options: Any,
) -> "Figure":
    """See `SDRResults.plot`."""
    fit, data = findings.fit, findings.data
    check_choice("kind", kind, OPTIONS)
    for name in options.keys() - OPTIONS[kind]:
        others = [f' It is for plot("{k}").' for k, own in OPTIONS.items() if name in own]
        hint = others[0] if others else f" It takes {', '.join(['d', 'ax', *OPTIONS[kind]])}."
        raise SDRError(f'plot("{kind}") has no option {name}=.{hint}')
    if kind == "response" and not fit.source.schema.responses:
        kind = "pairs"
    if kind == "pairs" and fit.numdir < 2:
        raise UnsupportedError("A pairs plot needs two directions, and this fit has one.")
    fewest = 2 if kind == "pairs" else 1
    if d is not None:
        check_count("d", d, fewest)
    if kind == "scree":
        return _scree(findings, d or style.MOST_LABELS, ax)
    if d is None:
        one_panel = ax is not None and kind != "loadings"
        d = fewest if one_panel else max(findings.suggested, fewest)
    if kind == "loadings":
        return _loadings(findings, d, ax, **options)
    # A curve through y itself would show the covariates' effects as the index's.
    one_curve = all(
        not r.censored and len(r.levels or ()) <= 2 for r in fit.source.schema.responses
    )
    partial = kind == "response" and fit.source.head().adjusted and one_curve and not options
    if kind == "link" or partial:
        figure = link_plot(fit, d, ax)
    else:
        figure = (_pairs if kind == "pairs" else _response)(fit, data, fit.basis(d), ax, **options)
    return style.make_room(figure) if ax is None else figure


def _loadings(
    findings: FitFindings, d: int, ax: "Axes | None", standardized: bool = True, **resampling: Any
) -> "Figure":
    """With the intervals of the summary if it has any, since those methods are slow to refit."""
    if resampling or not standardized or (errors := findings.errors(d)) is None:
        return bootstrap(findings.tests, d, **resampling).plot(ax, standardized=standardized)
    label = "Standardised loading, with 95% interval"
    label += "\n(where one would hold; nboot= gives the bootstrap's)" * bool(errors.note)
    return findings.loadings(d, 0.95).plot(ax, label)


def _scree(findings: FitFindings, most: int, ax: "Axes | None") -> "Figure":
    if (eigenvalues := findings.eigenvalues) is None:
        raise UnsupportedError(
            f'method="{findings.outline.method}" has no eigenvalues. Try select_dimension().plot().'
        )
    values = eigenvalues[:most]
    figure, ax = style.axes(ax)
    order = np.arange(1, len(values) + 1)
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    ax.vlines(order, 0, values, color=style.BLUE)
    ax.plot(order, values, "o", color=style.BLUE)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.set(xlabel="Direction", ylabel="Eigenvalue", xlim=(0.5, len(values) + 0.5))
    if len(values) < len(eigenvalues):
        style.footnote(ax, f"first {len(values)} of {len(eigenvalues)}")
    return figure


def _pairs(
    fit: Fit, data: Dataset, basis: Matrix, ax: "Axes | None", color: Any = None
) -> "Figure":
    """The lower triangle of panels, one for each pair of directions."""
    rows, schema, d = scored_rows(fit, basis), fit.source.schema, basis.shape[1]
    if color is None and schema.responses and not schema.groups:
        color = "response"
    if colors := _colors(fit, data, color):  # as the response, so that thinning keeps rare classes
        rows = rows.replace(y=np.nan_to_num(colors.values)[:, None])
        schema = schema._replace(responses=(Response(colors.title, colors.labels),))
    few, positions = _thin(rows, schema)
    colors = colors and colors.take(positions)
    figure, grid = style.grid(d - 1, d - 1, ax)
    for a, b in combinations(range(d), 2):
        marks = _scatter(grid[b - 1, a], few.x[:, a], few.x[:, b], colors)
        grid[-1, a].set_xlabel(f"Dir{a + 1}")
        grid[b - 1, 0].set_ylabel(f"Dir{b + 1}")
    for panel in grid[np.triu_indices(d - 1, 1)]:
        panel.set_axis_off()
    _key(figure, grid, marks, colors)
    style.say_thinned(grid[0, 0], few.n, rows.n)
    return figure


def _response(
    fit: Fit, data: Dataset, basis: Matrix, ax: "Axes | None", color: Any = None
) -> "Figure":
    """A row of panels for each response, and a column for each direction."""
    rows, schema, d = scored_rows(fit, basis), fit.source.schema, basis.shape[1]
    if rows.event is not None:
        if color is not None:
            raise UnsupportedError('Survival curves take no color=. It is for plot("pairs").')
        if rows.adjusted:
            predictor, whole = own_model(fit, "").predictor, fit.source.rows("The plot")
            centred = predictor.rows(whole.with_x(np.broadcast_to(predictor.origin, whole.x.shape)))
            rows = rows.replace(offset=predictor.links[0].eta(centred)[:, 0])
        return kaplan_meier(rows, schema, ax)
    colors = _colors(fit, data, color)
    figure, grid = style.grid(len(schema.responses), d, ax)
    for i, response in enumerate(schema.responses):
        _, y, classes, _ = _response_values(fit, data, i, most=2)
        response = replace(response, levels=classes)
        alone, every = schema._replace(responses=(response,)), rows.replace(y=y[:, None])
        few, positions = _thin(every, alone)
        drawn = colors and colors.take(positions)
        for j, panel in enumerate(grid[i]):
            points = Points(every.with_x(rows.x[:, [j]]), few.with_x(few.x[:, [j]]), alone, drawn)
            marks = RESPONSE_PANELS[response.kind](panel, points)
            grid[-1, j].set_xlabel(f"Dir{j + 1}")
        grid[i, 0].set_ylabel(style.plain(response.name))
    _key(figure, grid, marks, colors)
    return figure


def _numeric_panel(ax: "Axes", points: Points) -> Any:
    """A scatter, or a density if there are too many rows, with the smoothed mean."""
    every, few, _, colors = points
    marks = None
    if colors is None and few.n < every.n:
        _density(ax, every.x[:, 0], every.y[:, 0])
    else:
        marks = _scatter(ax, few.x[:, 0], few.y[:, 0], colors)
        style.say_thinned(ax, few.n, every.n)
    _smooth(ax, points)
    return marks


def _classes_panel(ax: "Axes", points: Points) -> Any:
    """A strip for each class; with two, also the chance of the upper one."""
    every, few, schema, colors = points
    x, codes, classes = few.x[:, 0], few.y[:, 0], schema.responses[0].levels or ()
    step = -(-len(classes) // style.MOST_LABELS)
    ax.set_yticks(range(0, len(classes), step), [style.plain(name) for name in classes[::step]])
    jitter = style.patternless(len(x))[x.argsort().argsort()] - 0.5
    heights = codes + jitter * (0.25 if len(classes) == 2 else 0.6)
    marks = _scatter(ax, x, heights, colors or Colors("", codes, classes))
    style.say_thinned(ax, few.n, every.n)
    if len(classes) == 2:
        _smooth(ax, points)
    return marks


# How each kind of response is drawn. A panel returns the marks that the key of its colours needs.
RESPONSE_PANELS: dict[str, Callable[["Axes", Points], Any]] = {
    "numeric": _numeric_panel,
    "classes": _classes_panel,
}


def _density(ax: "Axes", x: Vector, y: Vector) -> None:
    """Every row, as counts in hexagons on a log scale, so that a lone outlier still shows."""
    from matplotlib import colormaps, colors

    blues = colors.ListedColormap(colormaps["Blues"](np.linspace(0.25, 1, 256)))
    ax.hexbin(x, y, gridsize=70, bins="log", mincnt=1, cmap=blues, linewidths=0.1)
    style.footnote(ax, f"{len(x):,} rows; darker is denser")


def _smooth(ax: "Axes", points: Points) -> None:
    """The mean response, or the chance of the later of two classes; a curve for each group."""
    from matplotlib.patheffects import withStroke

    _, rows, schema, colors = points
    plain = rows.replace(covariates=None, absorbed=None, offset=None)
    predictor = IndexModel.on_scores(plain, schema._replace(covariates=(), absorbed=())).predictor
    halo = [withStroke(linewidth=2.8, foreground="white", alpha=0.7)]
    color = "black" if colors or schema.responses[0].levels else style.RED
    for k in range(max(len(schema.groups), 1)):
        scores = rows.x if rows.group is None else rows.x[rows.group == k]
        grid = np.linspace(scores.min(), scores.max(), 200)[:, None]
        group = None if rows.group is None else np.full(len(grid), k)
        curve = predictor(Batch(grid, grid[:, :0], group=group))[0][:, -1]
        if colors and colors.labels == schema.groups:
            color = style.look(k, len(schema.groups))["color"]
        ax.plot(grid, curve, color=color, linewidth=1.6, path_effects=halo)


def _thin(rows: Batch, schema: Schema) -> tuple[Batch, Codes]:
    """The rows to draw, and their positions among all."""
    few = thin(rows.replace(labels=np.arange(rows.n)), schema, style.MOST_POINTS)
    assert few.labels is not None
    return few.replace(labels=None), few.labels


def _scatter(ax: "Axes", x: Vector, y: Vector, colors: Colors | None) -> Any:
    if colors is None:
        return ax.scatter(x, y, color=style.BLUE, **style.dots(len(x)))
    if colors.labels:
        return style.by_code(ax, x, y, colors.values, len(colors.labels))
    from matplotlib import colormaps

    low, high = np.nanquantile(colors.values, [0.01, 0.99])  # outliers must not use up the scale
    limits = {"vmin": low, "vmax": high} if low < high else {}
    dots: dict[str, Any] = style.dots(len(x)) | {"alpha": 1} | limits
    # Rows may be sorted by their colour, and whatever is drawn last would hide the rest.
    order = style.patternless(len(x)).argsort()
    dots |= {"cmap": colormaps[style.COLORMAP].with_extremes(bad="silver"), "plotnonfinite": True}
    return ax.scatter(x[order], y[order], c=colors.values[order], **dots)


def _key(figure: "Figure", grid: Any, marks: Any, colors: Colors | None) -> None:
    if colors and colors.labels:
        style.legend(grid[0, -1], marks, colors.labels, colors.title)
    elif colors:
        beside = grid[0, 0] if grid.size == 1 else grid
        scale: dict[str, Any] = {"label": style.plain(colors.title), "extend": "both", "aspect": 30}
        if colors.dates:
            from matplotlib.dates import AutoDateFormatter, AutoDateLocator

            scale["ticks"] = AutoDateLocator()  # type: ignore[no-untyped-call]
            scale["format"] = AutoDateFormatter(scale["ticks"])  # type: ignore[no-untyped-call]
        figure.colorbar(marks, ax=beside, **scale)


def _colors(fit: Fit, data: Dataset, color: Any) -> Colors | None:
    """What `color=` asks for; by default the group, if there is one."""
    if not isinstance(color, str | None):
        return _own_colors(data, color)
    rows, schema = fit.source.outcomes(), fit.source.schema
    names = [response.name for response in schema.responses]
    group = data.names.group or ""
    if rows.group is not None and color in (None, "group", group) and color not in names:
        return Colors(group, rows.group.astype(float), schema.groups)
    if color is None:
        return None
    if names and color in ("response", *names):
        return _response_values(fit, data, names.index(color) if color in names else 0)
    choices = ["group"] * bool(schema.groups) + ["response"] * bool(names) + names
    raise SDRError(
        f"color={color!r} is not valid. Pass {''.join(f'{c!r}, ' for c in choices)}"
        f"{'or ' * bool(choices)}a value for each row, as in color=df[{color!r}]."
    )


def _response_values(fit: Fit, data: Dataset, i: int, most: int = len(style.PALETTE)) -> Colors:
    """Response i, under the user's labels. Numbers with at `most` so many values are classes."""
    response, y = fit.source.schema.responses[i], fit.source.outcomes().y[:, i]
    if response.levels:
        return Colors(response.name, y, tuple(map(str, data.model.class_labels(response))))
    if (event := fit.source.outcomes().event) is not None:
        codes = np.where(event, y > np.median(y[event]), 2.0)
        return Colors(response.name, codes, ("early event", "late event", "censored"))
    return _numbers(response.name, y, most)


def _own_colors(data: Dataset, raw: Any) -> Colors:
    """A series goes by its labels where they can tell the rows apart; all else by position."""
    model, n = data.model, data.source.n
    if isinstance(raw, pd.Series) and raw.index.is_unique and model.table.index is not None:
        if not data.index.isin(raw.index).all():
            raise SDRError(f"color needs a label for each of the {n} rows that were used.")
        raw = raw.reindex(data.index)
    column = as_column(raw, "color")
    if column.values.shape == (model.n_input,) != (n,):
        column = column.take(data.rows)
    if column.values.shape != (n,):
        raise SDRError(f"color needs a value for each of the {n} rows that were used.")
    title, known = str(getattr(raw, "name", None) or ""), np.isfinite(column.values)
    if column.kind == "number" and len(pd.unique(column.values[known])) > len(style.PALETTE):
        if column.zone:  # the key shows the clocks of that zone
            column = as_column(column.moments().tz_localize(None), "color")
        return Colors(title, np.where(known, column.values, np.nan), dates=column.dates)
    column = column.as_factor()
    column = column.recode(column.observed(), column.kind)
    labels = column.levels + ("(missing)",) * bool(np.isnan(column.values).any())
    return Colors(title, np.nan_to_num(column.values, nan=len(column.levels)), labels)


def _numbers(title: str, values: Vector, most: int) -> Colors:
    distinct = np.sort(pd.unique(values))
    if len(distinct) > most:
        return Colors(title, values)
    codes = distinct.searchsorted(values).astype(float)
    return Colors(title, codes, tuple(f"{value:.15g}" for value in distinct))
