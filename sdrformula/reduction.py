"""What a result can do without the rows of its fit, and so what a loaded one can do too."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import ArrayLike

from sdrformula.errors import SDRError
from sdrformula.inference.loadings import check_confidence, unit_intervals
from sdrformula.report.estimate import r2_table
from sdrformula.report.findings import Findings
from sdrformula.report.formats import directions, printable
from sdrformula.report.loadings import interval_table
from sdrformula.report.prediction import check_request, intervals, predict
from sdrformula.saving import FilePath, save_findings
from sdrformula.versions import Stamped

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary


class Reduction(Stamped):
    """Labels on `Findings`, whether those come from a fit or from a file."""

    _findings: Findings

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {printable(self._findings.call)}, n = {self.nobs}>"

    def _repr_html_(self) -> str:
        return self._findings.page.html()

    @property
    def nobs(self) -> int:
        """Rows used in the fit.

        Returns
        -------
        int

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], x, subset=np.arange(150)).fit().nobs
        150
        """
        return self._findings.outline.nobs

    @property
    def numdir(self) -> int:
        """Directions shown and tested.

        Returns
        -------
        int
            As asked for, or as many as the data allow.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], x, numdir=9).fit().numdir
        4
        """
        return self._findings.outline.numdir

    @property
    def dimension(self) -> int | None:
        """The dimension that the method chose, if it chooses one.

        Returns
        -------
        int or None

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> SDR(y, x, "auto").fit().dimension, SDR(y, x, "sir").fit().dimension
        (1, None)
        """
        return self._findings.outline.dimension

    @property
    def dropped(self) -> list[str]:
        """The constant and aliased columns, which the fit left out.

        Returns
        -------
        list of str

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore"):
        ...     SDR(x[:, 0], x * [1, 1, 0, 1]).fit().dropped
        ['x3']
        """
        return self._findings.outline.dropped

    @property
    def selected(self) -> list[str] | None:
        """The columns that "sparse" selected; None for a method that does not select.

        Returns
        -------
        list of str or None

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> SDR(y, x, "sparse").fit().selected
        ['x1']
        """
        outline = self._findings.outline
        return None if outline.selected is None else outline.names(outline.selected)

    @property
    def ridge(self) -> float:
        """The share of each variance that was added before whitening: what ``"auto"`` chose.

        Returns
        -------
        float

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(30, 50))
        >>> SDR(x[:, 0], x, ridge="auto").fit().ridge > 0
        True
        """
        return self._findings.outline.ridge

    @property
    def params(self) -> pd.DataFrame:
        """The directions: a row for each kept column; unit length, largest entry positive.

        But for "auto", "mave" and "opg", y or its hazard rises with a score that has a trend.

        Returns
        -------
        DataFrame
            With the columns `Dir1`, `Dir2`, …, up to `numdir`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0] + x[:, 1], x[:, :2]).fit().params["Dir1"].round(1).tolist()
        [0.7, 0.7]
        """
        return self.basis()

    def basis(self, d: int | None = None) -> pd.DataFrame:
        """A basis of the subspace of dimension `d`.

        For a method that solves afresh for each d, it is not just the first columns of `params`.

        Parameters
        ----------
        d
            How many directions; by default `numdir`.

        Returns
        -------
        DataFrame
            Laid out like `params`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0] + x[:, 1], x[:, :2]).fit().basis(1).round(1)
            Dir1
        x1   0.7
        x2   0.7
        """
        d = self.numdir if d is None else d
        basis = self._findings.basis(d)[self._findings.outline.centre.kept]
        return pd.DataFrame(basis, self._names, directions(d), copy=False)

    def loadings(self, d: int | None = None) -> pd.DataFrame:
        """Standardised loadings, whose sizes can be compared whatever the predictors' units.

        They are `basis(d)`, with the same signs, for columns of standard deviation 1, and scaled so
        that each score has variance 1. Both are over all the rows used, with their weights.

        Parameters
        ----------
        d
            How many directions; by default the suggested dimension, at least 1.

        Returns
        -------
        DataFrame
            Laid out like `params`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(500, 3))
        >>> res = SDR(x[:, 0] + x[:, 1], x * [1, 1000, 1]).fit()
        >>> res.basis(1)["Dir1"].round(1).abs().tolist()
        [1.0, 0.0, 0.0]
        >>> res.loadings(1)["Dir1"].round(1).abs().tolist()
        [0.7, 0.7, 0.0]
        """
        return self._findings.loadings(d).frame()

    def tidy(self, d: int | None = None, level: float = 0.95) -> pd.DataFrame:
        """The standardised loadings as a long table, for a paper or a plotting library.

        Parameters
        ----------
        d
            How many directions; by default the suggested dimension, at least 1.
        level
            Of the intervals, where there are any. `bootstrap(d).tidy()` has them for any method.

        Returns
        -------
        DataFrame
            A row for each direction and column: `direction`, `term` and `estimate`. For "auto",
            "mave" and "opg" also `std_error`, `conf_low` and `conf_high`, which are NaN for a
            direction too faint for them to hold.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(500, 3))
        >>> SDR(x[:, 0] + x[:, 1], x[:, :2]).fit().tidy(1).round(1)
          direction term  estimate
        0      Dir1   x1       0.7
        1      Dir1   x2       0.7
        """
        check_confidence(level)
        return self._findings.loadings(d, level).tidy()

    @property
    def bse(self) -> pd.DataFrame:
        """Standard errors of the suggested directions, for "auto", "mave" and "opg".

        They need no resampling, and are NaN for a direction too faint for them to hold.

        Returns
        -------
        DataFrame
            Laid out like `basis(d)`, for the suggested d, at least 1.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=(400, 3))
        >>> res = SDR(x[:, 0] + rng.normal(size=400), x, "mave").fit()
        >>> float(res.bse.loc["x2", "Dir1"].round(2))
        0.05
        """
        values = self._findings.suggested_errors().unit_error
        return pd.DataFrame(values, self._names, directions(values.shape[1]), copy=True)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Intervals for the suggested directions, on the scale of `params`; see `bse`.

        Parameters
        ----------
        level
            The confidence level.

        Returns
        -------
        DataFrame
            `lower` and `upper`, with a row for each direction and predictor.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=(400, 3))
        >>> res = SDR(x[:, 0] + rng.normal(size=400), x, "mave").fit()
        >>> lower, upper = res.conf_int().loc["Dir1", "x2"]
        >>> lower < 0 < upper
        True
        """
        check_confidence(level)
        return interval_table(unit_intervals(self._findings.suggested_errors(), level), self._names)

    @property
    def eigenvalues(self) -> "pd.Series[float] | None":
        """All p eigenvalues of the kernel; None for a method that has no kernel.

        For "auto", "mave" and "opg" they are of the mean outer product of the link's gradient.

        Returns
        -------
        Series or None

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], x).fit().eigenvalues.round().tolist()
        [1.0, 0.0, 0.0, 0.0]
        """
        if (values := self._findings.eigenvalues) is None:
            return None
        return pd.Series(values, directions(len(values)), name="eigenvalue", copy=True)

    @property
    def r2_ols(self) -> "pd.Series[float] | pd.DataFrame":
        """The R² of the OLS fitted values on the first 1, 2, … scores; a row for each response.

        Returns
        -------
        Series or DataFrame

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], x).fit().r2_ols.round(1).tolist()
        [1.0, 1.0, 1.0, 1.0]
        """
        return r2_table(self._findings.r2, self._findings.outline.schema)

    def transform(self, data: Any = None, d: int | None = None) -> pd.DataFrame:
        """Scores on the first `d` directions, about the training mean.

        Parameters
        ----------
        data
            New rows; by default those of the fit. They are matched by column name, keep their
            index, and score NaN where a value is missing.
        d
            How many directions; by default `numdir`.

        Returns
        -------
        DataFrame
            With the columns `Dir1`, `Dir2`, …. Lazy data give a lazy result.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], x).fit().transform(np.array([[2.0, 0, 0, 0]]), d=1).round()
           Dir1
        0   2.0
        """
        _check_rows(data)
        d = self.numdir if d is None else d
        return self._findings.project(self._findings.basis(d), directions(d), data)

    def predict(
        self,
        data: Any = None,
        d: int | None = None,
        *,
        proba: bool = False,
        times: ArrayLike | None = None,
        interval: str | None = None,
        level: float = 0.95,
    ) -> "pd.Series[Any] | pd.DataFrame":
        """The response, from the index model on the first `d` scores, the group and the covariates.

        Parameters
        ----------
        data
            New rows, as in `transform`; by default those of the fit.
        d
            How many scores to use; by default `prediction_dimension`. 0 predicts the mean.
        proba
            For classes, give a column of probabilities for each.
        times
            For a censored response, give a column for the chance of surviving past each.
        interval
            "confidence", for the mean under "auto"; or "prediction", for a new numeric y under any
            method. The result then has R's columns `fit`, `lwr` and `upr`.
        level
            Of that interval.

        Returns
        -------
        Series or DataFrame
            The mean of a numeric response, or the likeliest class; a column for each of several.
            For a censored response, a risk score: the higher, the sooner the event.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(300, 3))
        >>> res = SDR(x[:, 0] ** 2, x, method="mave").fit()
        >>> res.predict(np.array([[1.0, 0, 0], [-2, 1, 1]])).round(1).tolist()
        [1.0, 4.0]
        """
        _check_rows(data)
        check_request(self._findings.outline.schema, proba, times, interval)
        check_confidence(level)
        predictor = self._findings.predictor(
            self.prediction_dimension if d is None else d, interval
        )
        if interval:
            return intervals(predictor, self._findings.data, data, interval, level)
        return predict(predictor, self._findings.data, data, proba, times)

    @property
    def prediction_dimension(self) -> int:
        """How many scores `predict` uses: those that predict new rows best, even past `numdir`.

        Returns
        -------
        int

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> SDR(y, x).fit().prediction_dimension
        1
        """
        return self._findings.prediction_dimension

    def summary(self) -> "Summary":
        """The directions, their standardised loadings and the tests of dimension.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or use `as_html()`, `as_latex()` or `as_csv()`. Edits to its `tables` and
            `extra_txt` show in all of them.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(500, 3))
        >>> summary = SDR(x[:, 0] + x[:, 1], x).fit().summary()
        >>> [table.title for table in summary.tables[1:3]]
        ['Estimated basis vectors', 'Standardised loadings']
        """
        return self._findings.page.document()

    def save(self, path: FilePath) -> None:
        """Write a JSON file for `sdrformula.load`, which later versions will read too.

        It has no training rows; docs/saving.md lists what it does reveal. The summary and a
        predictor for each d up to `numdir` are worked out now.

        Parameters
        ----------
        path
            The file. One that exists is replaced, but only once the new one is complete.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import numpy as np
        >>> from sdrformula import SDR, load
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> res = SDR(x[:, 0], x).fit()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     res.save(path := pathlib.Path(folder, "model.json"))
        ...     load(path).params.equals(res.params)
        True
        """
        save_findings(self._findings, path)

    @cached_property
    def _names(self) -> list[str]:
        return self._findings.outline.kept


def _check_rows(data: Any) -> None:
    if isinstance(data, int):
        raise SDRError(f"The first argument is new data. For {data} directions, write d={data}.")
