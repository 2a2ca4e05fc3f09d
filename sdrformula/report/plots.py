"""What `plot()` draws: the response against the scores, pairs of scores, and the eigenvalues."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from sdrformula.core.batch import Batch, Schema
from sdrformula.core.subsample import thin
from sdrformula.core.types import Codes, Matrix, Vector
from sdrformula.data import class_labels
from sdrformula.errors import SDRError, UnsupportedError, check_choice, check_count
from sdrformula.inference.scores import scored_rows
from sdrformula.inference.smoother import fit_smoother
from sdrformula.report import style
from sdrformula.report.prediction import evident_dimension

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from sdrformula.results import SDRResults

MOST_POINTS = 5000  # more would hide one another
MOST_LABELS = 30


def plot(
    res: "SDRResults", kind: str, d: int | None, ax: "Axes | None", **options: Any
) -> "Figure":
    """Check the options of one kind of plot, and draw it."""
    takes = {"response": [], "pairs": ["color"], "scree": [], "loadings": ["nboot", "rng"]}
    check_choice("kind", kind, takes)
    for name in options.keys() - takes[kind]:
        own = ", ".join(["d", "ax", *takes[kind]])
        raise SDRError(f'plot("{kind}") has no option {name}=. Its options are {own}.')
    if kind == "response" and not res.fit.source.schema.responses:
        kind = "pairs"
    if d is not None:
        check_count("d", d, 2 if kind == "pairs" else 1)
    if kind == "scree":
        return _scree(res, d, ax)
    if kind == "loadings":
        figure: Figure = res.bootstrap(d or evident_dimension(res), **options).plot(ax=ax)
        return figure
    if kind == "pairs":
        if res.numdir < 2:
            raise UnsupportedError("A pairs plot needs two directions, and this fit has one.")
        return _pairs(res, d or (2 if ax else max(evident_dimension(res), 2)), ax, **options)
    return _response(res, d or (1 if ax else evident_dimension(res)), ax)


def _grid(rows: int, columns: int, ax: "Axes | None", **options: Any) -> tuple["Figure", Any]:
    if rows * columns == 1:
        figure, ax = style.axes(ax)
        return figure, np.array([[ax]])
    if ax is not None:
        raise SDRError("This plot has several panels, so it cannot go in one ax. Leave ax out.")
    return style.panels(rows, columns, (1 + 3.1 * columns, 0.6 + 2.8 * rows), **options)


def _response(res: "SDRResults", d: int, ax: "Axes | None") -> "Figure":
    rows, schema = scored_rows(res.fit, res._basis(d)), res.fit.source.schema
    figure, grid = _grid(len(schema.responses), d, ax, sharey="row", sharex="col")
    for i, response in enumerate(schema.responses):
        alone = schema._replace(responses=(response,))
        own = rows._replace(y=rows.y[:, [i]])
        few = thin(own, alone, MOST_POINTS)
        labels = class_labels(res.model.data, response) if response.levels else None
        for j, panel in enumerate(grid[i]):
            key = (i, j) == (0, d - 1)
            if response.levels is not None:
                _strips(panel, few.with_x(few.x[:, [j]]), alone, labels, key)
            elif schema.groups:
                _by_code(panel, few.x[:, j], few.y[:, 0], few.group, schema.groups, key)
            elif rows.n > MOST_POINTS:
                _density(panel, rows.x[:, j], own.y[:, 0])
            else:
                panel.scatter(rows.x[:, j], own.y[:, 0], color=style.BLUE, **_dots(rows.n))
            if response.levels is None or len(response.levels) == 2:
                _smooth(panel, few.with_x(few.x[:, [j]]), alone)
            grid[-1, j].set_xlabel(f"Dir{j + 1}")
        grid[i, 0].set_ylabel(style.plain(response.name))
        if response.levels or schema.groups:
            _say_thinned(grid[i, -1], few.n, rows.n)
    return figure


def _smooth(ax: "Axes", rows: Batch, schema: Schema) -> None:
    """The mean response, or the chance of the later of two classes; a curve for each group."""
    from matplotlib.patheffects import withStroke

    smoother = fit_smoother(rows, schema)
    for k in range(max(len(schema.groups), 1)):
        scores = rows.x if rows.group is None else rows.x[rows.group == k]
        grid = np.linspace(scores.min(), scores.max(), 200)[:, None]
        curve = smoother(grid, None if rows.group is None else np.full(len(grid), k))[0][:, -1]
        color = _color(k) if schema.groups else "black" if schema.responses[0].levels else style.RED
        halo = [withStroke(linewidth=2.8, foreground="white", alpha=0.7)]
        ax.plot(grid, curve, color=color, linewidth=1.6, path_effects=halo)


def _strips(ax: "Axes", rows: Batch, schema: Schema, labels: Any, legend: bool) -> None:
    codes, x = rows.y[:, 0].astype(np.intp), rows.x[:, 0]
    jitter = _scatter(rows.n)[x.argsort().argsort()] - 0.5
    height = codes + jitter * (0.25 if len(labels) == 2 else 0.6)
    if rows.group is None:
        _by_code(ax, x, height, codes, labels, legend=False)
    else:
        _by_code(ax, x, height, rows.group, schema.groups, legend)
    step = -(-len(labels) // MOST_LABELS)
    ax.set_yticks(range(0, len(labels), step), [style.plain(label) for label in labels[::step]])


def _density(ax: "Axes", x: Vector, y: Vector) -> None:
    """Every row, as counts in hexagons on a log scale, so that a lone outlier still shows."""
    from matplotlib import colormaps, colors

    blues = colors.ListedColormap(colormaps["Blues"](np.linspace(0.25, 1, 256)))
    ax.hexbin(x, y, gridsize=70, bins="log", mincnt=1, cmap=blues, linewidths=0.1)
    _footnote(ax, f"{len(x):,} rows; darker is denser")


def _pairs(res: "SDRResults", d: int, ax: "Axes | None", color: str | None = None) -> "Figure":
    schema = res.fit.source.schema
    choices = ["response"] * bool(schema.responses) + [r.name for r in schema.responses]
    choices = ["group"] * bool(schema.groups) + choices
    if color is not None:
        check_choice("color", color, choices)
    color = color or next(iter(choices), None)
    everything = scored_rows(res.fit, res._basis(d))
    rows = thin(everything, schema, MOST_POINTS)
    # Rows may be sorted by the response, and whatever is drawn last would hide the rest.
    rows = rows.take(_scatter(rows.n).argsort())
    names = [response.name for response in schema.responses]
    i = names.index(color) if color in names else 0
    figure, grid = _grid(d - 1, d - 1, ax, sharex="col", sharey="row")
    for a, b in combinations(range(d), 2):
        panel, x, y = grid[b - 1, a], rows.x[:, a], rows.x[:, b]
        if color is None:
            panel.scatter(x, y, color=style.BLUE, **_dots(rows.n))
        elif color == "group" and schema.groups:
            _by_code(panel, x, y, rows.group, schema.groups, b == 1)
        elif schema.responses[i].levels:
            labels = class_labels(res.model.data, schema.responses[i])
            _by_code(panel, x, y, rows.y[:, i].astype(np.intp), labels, b == 1, names[i])
        else:
            low, high = np.quantile(rows.y[:, i], [0.01, 0.99])
            limits = {"vmin": low, "vmax": high} if low < high else {}
            dots = _dots(rows.n) | {"alpha": 1} | limits
            drawn = panel.scatter(x, y, c=rows.y[:, i], cmap=style.COLORMAP, **dots)
            if b == 1:
                beside = panel if d == 2 else grid
                figure.colorbar(
                    drawn, ax=beside, label=style.plain(names[i]), extend="both", aspect=30
                )
        grid[-1, a].set_xlabel(f"Dir{a + 1}")
        grid[b - 1, 0].set_ylabel(f"Dir{b + 1}")
    for panel in grid[np.triu_indices(d - 1, 1)]:
        panel.set_axis_off()
    if d > 2 and (key := grid[0, 0].get_legend()):
        key.set_in_layout(False)  # it lies over an empty panel
    _say_thinned(grid[0, 0], rows.n, everything.n)
    return figure


def _scree(res: "SDRResults", count: int | None, ax: "Axes | None") -> "Figure":
    if res.eigenvalues is None:
        raise UnsupportedError(
            f'method="{res.fit.method.name}" has no eigenvalues. Try select_dimension().plot().'
        )
    values = res.eigenvalues.to_numpy()[: count or MOST_LABELS]
    figure, ax = style.axes(ax)
    order = np.arange(1, len(values) + 1)
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    ax.vlines(order, 0, values, color=style.BLUE)
    ax.plot(order, values, "o", color=style.BLUE)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.set(xlabel="Direction", ylabel="Eigenvalue", xlim=(0.5, len(values) + 0.5))
    if len(values) < len(res.eigenvalues):
        _footnote(ax, f"first {len(values)} of {len(res.eigenvalues)}")
    return figure


def _by_code(
    ax: "Axes",
    x: Vector,
    y: Matrix,
    codes: Codes | None,
    labels: Any,
    legend: bool,
    title: str | None = None,
) -> None:
    """A colour and a shape for each code."""
    handles = []
    for k in range(len(labels)):
        marker, members = style.MARKERS[k % len(style.MARKERS)], codes == k
        handles.append(
            ax.scatter(x[members], y[members], color=_color(k), marker=marker, **_dots(len(x)))
        )
    if not legend or len(labels) > MOST_LABELS:
        return
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    place |= {"ncols": -(-len(labels) // 15), "frameon": False, "handletextpad": 0.1}
    # matplotlib hides a label that starts with "_", so the texts go in afterwards.
    key = ax.legend(handles, ["-"] * len(labels), title=title and style.plain(title), **place)
    for text, handle, label in zip(key.get_texts(), key.legend_handles, labels, strict=True):
        text.set_text(style.plain(label))
        handle.set(alpha=1, sizes=[25])  # type: ignore[union-attr]


def _scatter(n: int) -> Vector:
    """Numbers in (0, 1) with no visible pattern, and the same every time."""
    return np.random.default_rng(0).random(n)


def _color(k: int) -> str:
    return style.PALETTE[k % len(style.PALETTE)]


def _dots(n: int) -> dict[str, Any]:
    """Smaller and fainter as they crowd."""
    size, alpha = np.clip(500 / n**0.5, 7, 26), np.clip(20 / n**0.5, 0.45, 0.8)
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": n > 1000}


def _say_thinned(ax: "Axes", shown: int, n: int) -> None:
    if shown < n:
        _footnote(ax, f"{shown:,} of {n:,} rows")


def _footnote(ax: "Axes", text: str) -> None:
    ax.set_title(text, loc="right", fontsize="small", color=style.GREY)
