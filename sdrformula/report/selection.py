"""What `select_dimension` returns: the dimension, the evidence for it, and a plot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from sdrformula.engine.spectrum import normalize
from sdrformula.errors import UnsupportedError
from sdrformula.inference.selection import Choice
from sdrformula.inference.sufficiency import Sufficiency
from sdrformula.report import formats, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_RULES = {
    "test": "sequential tests",
    "permutation": "sequential permutation tests",
    "ladle": "the ladle",
    "augmentation": "predictor augmentation",
    "aic": "AIC",
    "bic": "BIC",
    "cv": "cross-validation",
    "method": "the method itself",
}
SMALLEST_PVALUE = 1e-6  # smaller ones are drawn here, so that they do not squash the rest


@dataclass(frozen=True, eq=False, repr=False)
class DimensionChoice:
    """A chosen dimension.

    Attributes
    ----------
    d : int
    by : str
        The rule that was applied. Where a method has no large-sample test, "test" gives way to
        "method" if the method chooses d itself, to "permutation" if it has a kernel, or to "cv".
    table : DataFrame
        The evidence, with a row for each candidate dimension.
    level : float or None
        Of the tests.
    note : str
        Empty, or a caution: that d is the largest dimension tried, or that the condition-free test
        disagrees with the criterion.
    angle : float
        In degrees, the largest canonical angle between the method's first d scores and those of
        the basis that the test found. It is 0 when d = 0, and NaN where no test can be made,
        or the predictors take so few values that any direction would do.
    basis : DataFrame or None
        That basis, laid out like `params`.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
    >>> choice = SDR(y, x).fit().select_dimension()
    >>> choice.d, choice.by
    (1, 'test')
    """

    d: int
    by: str
    table: pd.DataFrame
    level: float | None = None
    note: str = ""
    angle: float = 0.0
    basis: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"{self._title()}\n{self.table}\n{self.note}".rstrip()

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the evidence against the dimension, with the chosen one marked.

        Parameters
        ----------
        ax
            Where to draw.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import numpy as np
        >>> from matplotlib.figure import Figure
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(300, 4))
        >>> choice = SDR(x[:, 0] + x[:, 3], x[:, :3]).fit().select_dimension("ladle", rng=0)
        >>> choice.plot(Figure().subplots()).axes[0].get_title()
        'd = 1, by the ladle'
        """
        if self.by == "method":
            raise UnsupportedError(f"There is nothing to plot: {self.note}")
        figure, ax = style.axes(ax)
        ax.axvline(self.d, color=style.GREY, linewidth=8, alpha=0.25)
        if self.level is not None:
            self._draw_tests(ax, self.level)
        else:
            self._draw_criterion(ax)
        ax.set_xlabel("Dimension" if self.level is None else "Dimension under the null hypothesis")
        last = max(self.d, len(self.table) - 1)
        ax.set_xticks(range(0, last + 1, last // 12 + 1))
        ax.set_title(self._title())
        return figure

    def _title(self) -> str:
        level = "" if self.level is None else f" at {100 * self.level:g}%"
        return f"d = {self.d}, by {_RULES[self.by]}{level}"

    def _draw_tests(self, ax: "Axes", level: float) -> None:
        floor = min(SMALLEST_PVALUE, level / 100)
        pvalues = self.table["pvalue"]
        ax.semilogy(pvalues.clip(lower=floor), "o-", color=style.BLUE, markevery=pvalues >= floor)
        if len(tiny := pvalues.index[pvalues < floor]):
            ax.plot(tiny, [floor] * len(tiny), "v", color=style.BLUE, label=f"below {floor:g}")
        ax.axhline(level, color=style.RED, linestyle="--", label=f"level {level:g}")
        ax.set_ylabel("p-value")
        ax.legend()  # framed, so that its marker is not taken for a test

    def _draw_criterion(self, ax: "Axes") -> None:
        table = self.table
        ax.plot(table["criterion"], "o-", color=style.BLUE, label="criterion", zorder=3)
        if self.by in ("aic", "bic"):
            ax.set_ylabel(_RULES[self.by] + ", less its value at 0" * ("llf" not in table))
            return
        if self.by == "cv":
            look: dict[str, Any] = {"color": style.RED, "capsize": 3, "markersize": 4}
            ax.errorbar(table.index, table["error"], table["se"], fmt="^--", label="error", **look)
            ax.set_ylabel("Cross-validated error, ± one standard error")
        else:
            for j, (part, line) in enumerate({"eigenvalues": "^--", "eigenvectors": "s:"}.items()):
                ax.plot(table[part], line, color=style.PALETTE[j + 1], markersize=4, label=part)
            ax.set_ylabel("The criterion, and its two parts")
        ax.legend(frameon=False)


def choose_dimension(tests: Sufficiency, choice: Choice) -> DimensionChoice:
    """The choice, with the basis that the test found for it and the method's angle to that."""
    d, kept, basis = choice.d, tests.fit.estimate.scale.kept, None
    if d and not tests.obstacle(d):
        best = normalize(tests.parts.scale.whiten @ tests.basis(d))[kept]
        names = [tests.fit.source.schema.columns[j] for j in kept]
        basis = pd.DataFrame(best, names, formats.directions(d))
    return DimensionChoice(*choice, angle=tests.angle(d), basis=basis)
