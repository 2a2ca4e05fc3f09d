"""What `bootstrap` returns: standard errors, intervals, the stability of the span, and a plot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles

from sdrformula.engine.types import Seed, Tensor, Vector
from sdrformula.errors import check_level, warn
from sdrformula.inference.bias import needed_span
from sdrformula.inference.bootstrap import Replicates, check_request, replicate
from sdrformula.inference.dimension import misdirection
from sdrformula.inference.loadings import Uncertainty, check_confidence
from sdrformula.inference.selection import evident_dimension
from sdrformula.inference.sufficiency import TOLERABLE_ANGLE, Sufficiency
from sdrformula.report import formats
from sdrformula.report.loadings import Loadings, interval_table
from sdrformula.report.markup import Page

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NAMED = 10  # columns, in the note on selection


def bootstrap(tests: Sufficiency, d: int, nboot: int = 999, rng: Seed = None) -> "Bootstrap":
    """See `SDRResults.bootstrap`."""
    fit = tests.fit
    check_request(fit, d, nboot)
    names = [fit.source.schema.columns[j] for j in fit.estimate.scale.kept]
    span, obstacle = needed_span(tests, d)
    note = f"These intervals allow for chance, and not for bias: {obstacle}."
    found = replicate(fit, d, nboot, rng, span)
    return Bootstrap(found, names, note if obstacle else _bias_note(tests, d))


def _bias_note(tests: Sufficiency, d: int) -> str:
    """A sentence for when the first d directions stray from the subspace that y needs."""
    needed = evident_dimension(tests.fit, tests)
    if not (off := misdirection(tests, needed)):
        return ""
    if d < needed and (own := tests.own_basis(d)) is not None:
        angle = np.degrees(subspace_angles(own, tests.basis(needed))[0])
        if angle <= TOLERABLE_ANGLE:  # it is a later direction that is off
            return ""
    return (
        "The method's own limit is off, so the intervals are wide. "
        * bool(tests.fit.method.conditions)
        + off
    )


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """The sampling error of a basis, from replicates that were each turned to face it.

    The intervals are for the subspace that y needs, in the basis of it nearest the estimate. They
    allow for the method's bias as well as for chance, so need not be centred on the estimate.
    Printing, `tidy` and `plot` give standardised loadings. `params`, `bse` and `conf_int` are in
    the predictors' own units.

    Attributes
    ----------
    note : str
        Empty, unless the method's directions are far from those that y needs, or the data are too
        few to measure its bias.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
    >>> boot = SDR(y, x).fit().bootstrap(1, nboot=99, rng=0)
    >>> boot.tidy().shape
    (3, 6)
    """

    _replicates: Replicates
    _names: list[str]
    note: str = ""

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    @property
    def params(self) -> pd.DataFrame:
        """The estimate, as `basis` gives it.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> boot = SDR(y, x).fit().bootstrap(1, nboot=99, rng=0)
        >>> boot.params["Dir1"].idxmax()
        'x1'
        """
        return pd.DataFrame(
            self._replicates.basis.estimate, self._names, self._directions, copy=True
        )

    @property
    def bse(self) -> pd.DataFrame:
        """The standard error of each entry of `params`.

        Returns
        -------
        DataFrame
            Laid out like `params`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> boot = SDR(y, x).fit().bootstrap(1, nboot=99, rng=0)
        >>> bool(boot.bse.loc["x2", "Dir1"] < 0.1)
        True
        """
        return pd.DataFrame(self._replicates.basis.standard_errors(), self._names, self._directions)

    @property
    def calibration(self) -> "pd.Series[float]":
        """What the replicates' spread is multiplied by, in `bse` and `conf_int`.

        It comes from resampling the resamples, and is near 1 unless the kernel is noisy.

        Returns
        -------
        Series
            A factor for each direction.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> boot = SDR(y, x).fit().bootstrap(1, nboot=99, rng=0)
        >>> bool(np.all(boot.calibration > 0))
        True
        """
        factors = self._replicates.basis.calibration
        return pd.Series(factors, self._directions, name="calibration", copy=True)

    @property
    def replicates(self) -> Tensor:
        """The aligned bases, (resamples, p, d), with columns of unit length.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> boot = SDR(y, x).fit().bootstrap(1, nboot=99, rng=0)
        >>> boot.replicates.shape
        (99, 3, 1)
        """
        return self._replicates.basis.replicates.copy()

    @property
    def failed(self) -> int:
        """Resamples that could not be fitted, and were left out with a warning.

        Returns
        -------
        int

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> boot = SDR(y, x).fit().bootstrap(1, nboot=99, rng=0)
        >>> boot.failed
        0
        """
        return self._replicates.failed

    @property
    def selected(self) -> "pd.Series[float] | None":
        """For `method="sparse"`, the share of the resamples that kept each column.

        Returns
        -------
        Series or None
            None if the method does not select.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(100, 9))
        >>> y, x = 3 * x[:, 0] + x[:, 8], x[:, :8]
        >>> boot = SDR(y, x, "sparse").fit().bootstrap(1, nboot=9, rng=0)
        >>> float(boot.selected["x1"])
        1.0
        """
        if (shares := self._replicates.selected) is None:
            return None
        return pd.Series(shares, self._names, name="selected", copy=True)

    @property
    def stability(self) -> float:
        """Near 1 if every resample finds the same subspace, and low if a direction is arbitrary.

        It is the mean, over resamples, of the smallest canonical correlation between their scores
        and the estimate's.

        Returns
        -------
        float

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> boot = SDR(y, x).fit().bootstrap(1, nboot=99, rng=0)
        >>> boot.stability > 0.95
        True
        """
        return float(self._replicates.correlations[:, -1].mean())

    @property
    def distances(self) -> Vector:
        """The `subspace_distance` from each replicate to the estimate.

        Returns
        -------
        (resamples,) ndarray

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> boot = SDR(y, x).fit().bootstrap(1, nboot=99, rng=0)
        >>> bool(boot.distances.max() < 0.5)
        True
        """
        basis = self._replicates.basis
        own, others = np.linalg.qr(basis.estimate).Q, np.linalg.qr(basis.replicates).Q
        return np.sqrt(2) * np.linalg.norm(others - own @ (own.T @ others), axis=(1, 2))

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """The standardised loadings with their errors and intervals, as a table for a paper.

        Parameters
        ----------
        level
            Of the intervals.

        Returns
        -------
        DataFrame
            A row for each direction and column: `direction`, `term`, `estimate`, `std_error`,
            `conf_low` and `conf_high`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> boot = SDR(x[:, 0] + x[:, 1], x).fit().bootstrap(1, nboot=99, rng=0)
        >>> boot.tidy().query("conf_low > 0")["term"].tolist()
        ['x1', 'x2']
        """
        check_confidence(level)
        return self._loadings(1 - level).tidy()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`.

        Each reaches far enough from the estimate to hold 1 − alpha of the replicates, times the
        `calibration`, and on one side further by the method's bias. It is cut off at ±1, and is
        widened where one poorly known coefficient sets the length of the direction.

        Parameters
        ----------
        alpha
            One less the level, as in statsmodels.

        Returns
        -------
        DataFrame
            `lower` and `upper`, with a row for each direction and predictor.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> boot = SDR(x[:, 0] + x[:, 1], x).fit().bootstrap(1, nboot=99, rng=0)
        >>> lower, upper = boot.conf_int().loc["Dir1", "x3"]
        >>> lower < 0 < upper
        True
        """
        _check_alpha(alpha)
        return interval_table(self._replicates.basis_intervals(alpha), self._names)

    def plot(
        self, ax: "Axes | None" = None, *, alpha: float = 0.05, standardized: bool = True
    ) -> "Figure":
        """Draw the loadings with their intervals; of over 30 columns, the 30 that load most.

        Parameters
        ----------
        ax
            Where to draw.
        alpha
            One less the level of the intervals.
        standardized
            False draws `params` and `conf_int` in place of `tidy`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> boot = SDR(x[:, 0] + x[:, 1], x).fit().bootstrap(1, nboot=99, rng=0)
        >>> from matplotlib.figure import Figure
        >>> boot.plot(Figure().subplots()).axes[0].get_xlabel()
        'Standardised loading, with 95% bootstrap interval'
        """
        _check_alpha(alpha)
        what = "Standardised loading" if standardized else "Loading"
        label = f"{what}, with {100 * (1 - alpha):g}% bootstrap interval"
        label += "\n(the method may be biased: see note)" * bool(self.note)
        return self._loadings(alpha, standardized).plot(ax, label)

    @property
    def _directions(self) -> list[str]:
        return formats.directions(self._replicates.lengths.shape[1])

    def _loadings(self, alpha: float, standardized: bool = True) -> Loadings:
        found = self._replicates
        spread = found.loadings if standardized else found.basis
        ends = spread.intervals(alpha) if standardized else found.basis_intervals(alpha)
        errors = Uncertainty(spread.standard_errors(), ends[..., 0], ends[..., 1], 1 - alpha)
        return Loadings(self._names, spread.estimate, errors)

    def _page(self) -> Page:
        failed = f" ({self.failed} more could not be fitted)" if self.failed else ""
        heading = f"Bootstrap with {len(self._replicates.lengths)} resamples{failed}"
        notes = [f"Stability of the subspace: {self.stability:.3f}"]
        if (shares := self.selected) is not None and (shares := shares[shares > 0]).size:
            often = shares.sort_values(ascending=False, kind="stable")[:MOST_NAMED]
            listed = ", ".join(f"{name} {share:.0%}" for name, share in often.items())
            notes += [f"Selected most often: {listed}."]
        notes += [f"Caution: {self.note}"] * bool(self.note)
        return Page([heading], self._loadings(0.05).grids(), notes)


def _check_alpha(alpha: float) -> None:
    check_level("alpha", alpha)
    if alpha > 0.5:  # R's confint takes the level here
        warn(
            f"alpha={alpha} gives {1 - alpha:.0%} intervals. For {alpha:.0%}, pass {1 - alpha:.3g}."
        )
