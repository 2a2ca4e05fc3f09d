"""What every plot shares: colours, axes, and the late import of matplotlib."""

from typing import TYPE_CHECKING, Any

from sdrformula.errors import SDRError
from sdrformula.report.markup import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes back them up.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = PALETTE[:2]
GREY = "#767676"
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
COLORMAP = "viridis"


def panels(
    rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple["Figure", Any]:
    """A new figure of `size` inches, and its (rows, columns) array of axes."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    figure, grid = pyplot.subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained", **options
    )
    for ax in grid.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, grid


def axes(ax: "Axes | None", size: tuple[float, float] = (5.5, 4.0)) -> tuple["Figure", "Axes"]:
    """The user's `ax` and its figure; or, for None, a new figure of one panel."""
    if ax is None:
        figure, grid = panels(1, 1, size)
        return figure, grid[0, 0]
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes) or (owner := ax.figure) is None:
        raise SDRError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return owner.figure, ax  # a subfigure's `figure` is the whole figure


def plain(text: object) -> str:
    """The user's text as a label that matplotlib will not typeset as mathematics."""
    return printable(str(text)).replace("$", r"\$")
