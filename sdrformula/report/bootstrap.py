"""What `bootstrap` returns: standard errors, intervals, the stability of the span, and a plot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sdrformula.core.types import Tensor, Vector
from sdrformula.errors import check_level
from sdrformula.inference.bootstrap import Replicates
from sdrformula.report import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PLOTTED = 30


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """The sampling error of a basis, from replicates that were each turned to face it.

    The intervals are for the true subspace, in the basis of it that lies nearest the estimate.
    """

    _replicates: Replicates
    _names: list[str]
    _directions: list[str]

    def __repr__(self) -> str:
        failed = f" ({self.failed} more could not be fitted)" if self.failed else ""
        table = self.conf_int()
        table.insert(0, "se", self.bse.to_numpy().T.ravel())
        table.insert(0, "loading", self.params.to_numpy().T.ravel())
        return (
            f"Bootstrap with {len(self.replicates)} resamples{failed}, and 95% intervals\n"
            f"{table.round(4)}\nStability of the subspace: {self.stability:.3f}"
        )

    @property
    def params(self) -> pd.DataFrame:
        """The estimate, as `basis` gives it."""
        return pd.DataFrame(self._replicates.estimate, self._names, self._directions, copy=True)

    @property
    def bse(self) -> pd.DataFrame:
        """The standard error of each loading, laid out like `params`."""
        spread = self._replicates.bases.std(axis=0, ddof=1)
        return pd.DataFrame(spread * self._replicates.calibration, self._names, self._directions)

    @property
    def calibration(self) -> "pd.Series[float]":
        """What the replicates' spread is multiplied by, in `bse` and `conf_int`.

        It comes from resampling the resamples, and is near 1 unless the kernel is noisy.
        """
        factors = self._replicates.calibration
        return pd.Series(factors, self._directions, name="calibration", copy=True)

    @property
    def replicates(self) -> Tensor:
        """The aligned bases, (resamples, p, d), with columns of unit length."""
        return self._replicates.bases.copy()

    @property
    def failed(self) -> int:
        """Resamples that could not be fitted, and were left out with a warning."""
        return self._replicates.failed

    @property
    def stability(self) -> float:
        """Near 1 if every resample finds the same subspace, and low if a direction is arbitrary.

        It is the mean, over resamples, of the smallest canonical correlation between their scores
        and the estimate's.
        """
        return float(self._replicates.correlations[:, -1].mean())

    @property
    def distances(self) -> Vector:
        """The `subspace_distance` from each replicate to the estimate."""
        own, others = (np.linalg.qr(basis).Q for basis in self._replicates[:2])
        return np.asarray(np.sqrt(2) * np.linalg.norm(others - own @ (own.T @ others), axis=(1, 2)))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """`lower` and `upper` at level 1 − alpha: a row for each loading, direction by direction.

        Each interval is centred on the estimate and just holds that share of the replicates. It is
        then scaled by `calibration`, and cut off at ±1.
        """
        check_level("alpha", alpha)
        estimate, bases = self._replicates[:2]
        reach = np.quantile(np.abs(bases - estimate), 1 - alpha, axis=0, method="weibull")
        reach *= self._replicates.calibration
        ends = np.column_stack([(estimate - reach).T.ravel(), (estimate + reach).T.ravel()])
        index = pd.MultiIndex.from_product(
            [self._directions, self._names], names=["direction", "predictor"]
        )
        return pd.DataFrame(ends.clip(-1, 1), index, ["lower", "upper"])

    def plot(self, ax: "Axes | None" = None, *, alpha: float = 0.05) -> "Figure":
        """The loadings with their intervals; of more than 30 predictors, the 30 that load most."""
        estimate = self._replicates.estimate
        p, d = estimate.shape
        ends = self.conf_int(alpha).to_numpy().reshape(d, p, 2)
        shown = np.sort(np.argsort(-np.abs(estimate).max(axis=1), kind="stable")[:MOST_PLOTTED])
        figure, ax = style.axes(ax, (5.5, 1.4 + len(shown) * (0.14 + 0.1 * min(d, 4))))
        ax.axvline(0, color=style.GREY, linewidth=0.8)
        for j, name in enumerate(self._directions):
            height = np.arange(len(shown)) + 0.6 * (j - (d - 1) / 2) / d
            colour = style.PALETTE[j % len(style.PALETTE)]
            marker = style.MARKERS[j % len(style.MARKERS)]
            ax.hlines(height, ends[j, shown, 0], ends[j, shown, 1], color=colour)
            ax.plot(estimate[shown, j], height, marker, color=colour, markersize=5, label=name)
        ax.set_yticks(range(len(shown)), [style.plain(self._names[i]) for i in shown])
        ax.set_ylim(len(shown) - 0.5, -0.5)
        some = f" (the largest {len(shown)} of {p})" if len(shown) < p else ""
        ax.set_xlabel(f"Loading, with {100 * (1 - alpha):g}% bootstrap interval{some}")
        if d > 1:
            ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=min(d, 4), frameon=False)
        return figure
