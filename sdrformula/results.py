"""What a fit gives the user: its reduction, and the way in to every analysis of its rows."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from sdrformula.data import Term
from sdrformula.dr_names import FIELDS
from sdrformula.engine.fit import Fit
from sdrformula.engine.slicing import Slices
from sdrformula.engine.spectrum import normalize
from sdrformula.engine.types import Matrix, Seed
from sdrformula.errors import warn
from sdrformula.inference import coordinate, effects, stepwise
from sdrformula.inference.coordinate import Terms
from sdrformula.inference.dimension import Test, classical_table, dimension_table
from sdrformula.inference.likelihood import likelihood_table
from sdrformula.inference.loadings import check_confidence
from sdrformula.inference.permutation import permutation_table
from sdrformula.inference.selection import select
from sdrformula.inference.sufficiency import Sufficiency
from sdrformula.reduction import Reduction
from sdrformula.report import diagnosis, estimate, plots
from sdrformula.report.bootstrap import Bootstrap, bootstrap
from sdrformula.report.findings import FitFindings
from sdrformula.report.selection import DimensionChoice, choose_dimension
from sdrformula.specification import Specification
from sdrformula.versions import foreign_pickle

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from sdrformula.rcheck import CrossCheck, RSession


class SDRResults(Reduction):
    """A fitted dimension reduction. It never changes; tests are worked out when first asked for.

    Attributes
    ----------
    model : SDR
        The data and options, with `endog`, `exog` and `exog_names`.
    raw : Fit
        The unlabelled method, rows and estimate.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
    >>> res = SDR(y, x).fit()
    >>> res.select_dimension().d, res.params["Dir1"].idxmax()
    (1, 'x1')
    """

    def __new__(cls, *args: Any, **options: Any) -> Self:
        if not args and not options:  # as a pickle without a stamp calls it
            raise foreign_pickle("0.1.0")
        return super().__new__(cls)

    def __init__(
        self, model: Specification, fit: Fit, steps: stepwise.Elimination | None = None
    ) -> None:
        self.model, self.raw, self._steps = model, fit, steps

    if not TYPE_CHECKING:  # or every misspelt name would pass for a type checker

        def __getattr__(self, name: str) -> Any:
            if hasattr(type(self), name):  # the error arose inside a property: show that one
                return object.__getattribute__(self, name)
            hint = f" Use {FIELDS[name]}." if name in FIELDS else ""
            raise AttributeError(f"A result has no {name!r}.{hint}", name=name, obj=self)

    # The estimate

    @property
    def slices(self) -> Slices | None:
        """The slices' `sizes` and each row's `labels`; None for a method that does not slice.

        Returns
        -------
        Slices or None

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], x, nslices=4).fit().slices.sizes.tolist()
        [50, 50, 50, 50]
        """
        return self.raw.estimate.slices

    @property
    def kernel(self) -> pd.DataFrame | None:
        """The kernel matrix, on the scale of `standardized`; None for a method that has none.

        Returns
        -------
        DataFrame or None
            A row and a column for each kept column.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> res = SDR(x[:, 0], x).fit()
        >>> np.allclose(np.linalg.eigvalsh(res.kernel)[::-1], res.eigenvalues)
        True
        """
        return estimate.kernel_table(self.raw, self._names)

    @property
    def convergence(self) -> pd.DataFrame | None:
        """How the search for each `basis(d)` ended, a row for each d; None if there was none.

        Returns
        -------
        DataFrame or None
            `objective`, `iterations` and `converged`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> SDR(y, x, "ire").fit().convergence["converged"].tolist()
        [True, True]
        """
        return estimate.convergence_table(self.raw)

    def standardized(self, data: Any = None) -> pd.DataFrame:
        """The standardised predictors Σ^(−1/2)(x − mean), for rows as in `transform`.

        Parameters
        ----------
        data
            New rows, as in `transform`; by default those of the fit.

        Returns
        -------
        DataFrame
            A column for each kept column.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> z = SDR(x[:, 0], x).fit().standardized()
        >>> np.allclose(z.cov(ddof=0), np.eye(4))
        True
        """
        return self._findings.project(estimate.whitening(self.raw), self._names, data)

    def update(self, formula: str | None = None, **changes: Any) -> "SDRResults":
        """Refit with a changed formula, such as ``"~ . - x1"``, or other arguments of `sdr`.

        Parameters
        ----------
        formula
            A new formula, in which ``.`` stands for the old side, as in ``"~ . - x1"``.
        **changes
            Other arguments of `sdr`, such as `data`, `method` or `nslices`.

        Returns
        -------
        SDRResults

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], x).fit().update("~ . - x2", method="save").params.index.tolist()
        ['x1', 'x3', 'x4']
        """
        return results_of(self.model.update(formula, **changes))

    # Tests

    def dimension_test(self, *, classical: bool = False) -> pd.DataFrame:
        """Tests of dimension: row m asks whether y depends on x through m linear combinations.

        Act on `pvalue`, which asks nothing of the predictors' distribution. For a method that aims
        at the mean of y, it tests the mean. The other columns are the method's classical test, as
        in dr, whose p-values can be far too small on real predictors.

        Parameters
        ----------
        classical
            Give only the classical columns, which need no search and so are much quicker.

        Returns
        -------
        DataFrame
            A row for each null dimension: `statistic`, `df`, `pvalue`, and whichever of
            `pvalue_normal`, `pvalue_indep` and `pvalue_general` the method has.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=(300, 4))
        >>> res = SDR(x[:, 0] ** 2 + rng.normal(size=300), x, "save").fit()
        >>> (res.dimension_test()["pvalue"] < 0.05).tolist()
        [True, False, False, False]
        """
        return classical_table(self.raw) if classical else dimension_table(self._tests)

    def likelihood(self) -> pd.DataFrame:
        """The maximised normal likelihood of each dimension, for "pfc", "lad" and "core".

        Returns
        -------
        DataFrame
            A row for each d from 0: the log-likelihood `llf`, its `df_model` free parameters,
            `aic`, `bic`, and `pvalue_normal`, of the likelihood ratio against the saturated model.
            That test needs normal predictors: act on the `pvalue` of `dimension_test`. It is NaN
            with weights or clusters, and with clusters so are the criteria.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=(300, 4))
        >>> table = SDR(x[:, 0] + rng.normal(size=300), x, "pfc").fit().likelihood()
        >>> table["df_model"].tolist(), int(table["bic"].idxmin())
        ([14, 20, 24, 26], 1)
        """
        return likelihood_table(self.raw)

    def coordinate_test(self, hypothesis: Terms | ArrayLike, d: int | None = None) -> Test:
        """Test that the subspace lies within what `hypothesis` keeps.

        Parameters
        ----------
        hypothesis
            A formula for the terms that stay, such as ``"~ . - x1"``, or a list of them; or a
            matrix with a row for each row of `params`, whose columns span the directions that stay.
        d
            `pvalue` is tested given as many directions as y is seen to need, up to `d`; for "auto",
            given its own. The classical test of "sir" and "ire" takes `d` as known.

        Returns
        -------
        Test
            Act on its `pvalue`. A small one says that y needs what was left out.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> res = SDR(y, x).fit()
        >>> [bool(res.coordinate_test(f"~ . - {name}").pvalue < 0.01) for name in ("x1", "x2")]
        [True, False]
        """
        return coordinate.coordinate_tests(self._tests, [self._contrast(hypothesis)], d)[0].test

    def joint_test(self, hypothesis: Terms | ArrayLike, d: int) -> Test:
        """Test `hypothesis`, as in `coordinate_test`, and that the dimension is `d` ("ire").

        Parameters
        ----------
        hypothesis
            The terms or the directions that stay, as in `coordinate_test`.
        d
            The dimension under the null hypothesis.

        Returns
        -------
        Test

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> bool(SDR(y, x, "ire").fit().joint_test("~ . - x1", 1).pvalue < 0.01)
        True
        """
        return coordinate.joint_test(self._tests, self._contrast(hypothesis), d)

    def hypothesis_basis(self, hypothesis: Terms | ArrayLike) -> pd.DataFrame:
        """The matrix form of a hypothesis: orthonormal columns that span what stays.

        Parameters
        ----------
        hypothesis
            The terms or the directions that stay, as in `coordinate_test`.

        Returns
        -------
        DataFrame
            A row for each row of `params`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], x).fit().hypothesis_basis("~ x2")[0].tolist()
        [0.0, 1.0, 0.0, 0.0]
        """
        basis = null_space(self._contrast(hypothesis).T)
        return pd.DataFrame(normalize(basis), self._names)

    def drop1(
        self, scope: Terms | None = None, *, d: int | None = None, by: str = "pvalue"
    ) -> pd.DataFrame:
        """The coordinate test of each term that could leave, least significant first.

        A term stays while an interaction needs it.

        Parameters
        ----------
        scope
            Terms that must stay, as in ``"~ x1"``, or a list of them.
        d
            As in `coordinate_test`.
        by
            The column of p-values to rank on.

        Returns
        -------
        DataFrame
            A row for each term, with the numbers of its `coordinate_test`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> SDR(y, x).fit().drop1().index[-1]
        'x1'
        """
        data = self.model.data
        fixed = coordinate.named_terms(data, scope)
        return stepwise.table(stepwise.rank_terms(self._tests, data.terms, fixed, d, by))

    def step(
        self,
        stop: float = 0.0,
        scope: Terms | None = None,
        minsize: int = 2,
        *,
        d: int | None = None,
        by: str = "pvalue",
    ) -> "SDRResults":
        """Backward elimination by `drop1`.

        Parameters
        ----------
        stop
            End when every p-value is below this.
        scope
            Terms that must stay, as in ``"~ x1"``, or a list of them.
        minsize
            End when this many terms are left.
        d
            As in `coordinate_test`.
        by
            The column of p-values to rank on.

        Returns
        -------
        SDRResults
            The final fit, whose `path` says how it went.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> SDR(y, x).fit().step(0.01, minsize=1).params.index.tolist()
        ['x1']
        """
        model, fit = self.model, self.raw

        def refit(labels: list[str]) -> tuple[Fit, Sequence[Term]]:
            nonlocal model, fit
            model = model.keep(labels)
            fit = model.estimate()
            return fit, model.data.terms

        fixed = coordinate.named_terms(model.data, scope)
        steps = stepwise.eliminate(
            self._tests, model.data.terms, refit, fixed, d, by, stop, minsize
        )
        return SDRResults(model, fit, steps)

    @property
    def path(self) -> pd.DataFrame | None:
        """After `step`: the terms removed, in order, each with the test that removed it.

        Returns
        -------
        DataFrame or None
            None unless this fit came from `step`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> sorted(SDR(y, x).fit().step(minsize=1).path.index)
        ['x2', 'x3']
        """
        return None if self._steps is None else self._steps.path()

    @property
    def step_tables(self) -> list[pd.DataFrame]:
        """After `step`: the `drop1` table at each step.

        Returns
        -------
        list of DataFrame

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> [len(table) for table in SDR(y, x).fit().step(minsize=1).step_tables]
        [3, 2]
        """
        return [] if self._steps is None else list(map(stepwise.table, self._steps.rankings))

    # Effects

    def covariate_effects(self, level: float = 0.95) -> pd.DataFrame:
        """γ in η = g(B′x) + γ′z, on the scale that the summary names, such as the log odds.

        Parameters
        ----------
        level
            Of the intervals.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `conf_low`, `conf_high` and `pvalue`, with a row for each
            covariate column; with several classes, for each class against the first. An aliased
            column has NaN, and a factor of over 50 levels has no rows.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import sdr
        >>> a, b, z, e = np.random.default_rng(0).normal(size=(4, 400))
        >>> data = {"y": np.tanh(a + b) + 2 * z + e / 2, "a": a, "b": b, "z": z}
        >>> res = sdr("y ~ a + b", data, "auto", covariates="~ z")
        >>> res.covariate_effects().estimate.round(1).to_dict()
        {'z': 2.0}
        """
        check_confidence(level)
        found, data = effects.covariate_effects(self.raw), self.model.data
        labels = effects.covariate_labels(data.schema.covariates, data.classes[0])
        return effects.effect_table(found, labels, level)

    def margeff(self, level: float = 0.95, *, times: ArrayLike | None = None) -> pd.DataFrame:
        """For "auto": average slopes of the mean of y, through whatever terms hold each variable.

        The intervals allow for the index having been estimated. For two classes the mean is the
        chance of the second. For a censored response the slopes are those of the log hazard.

        Parameters
        ----------
        level
            Of the intervals.
        times
            For a censored response, give the slopes of survival past these times.

        Returns
        -------
        DataFrame
            Laid out like `covariate_effects`: a row for each numeric variable, and for each level
            of a factor against its baseline. Several classes, or a list of times, each have a row.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(400, 3))
        >>> res = SDR(2 * x[:, 0] - x[:, 1] + x[:, 2] / 4, x[:, :2], "auto").fit()
        >>> res.margeff().estimate.round(1).to_dict()
        {'x1': 2.0, 'x2': -1.0}
        """
        check_confidence(level)
        return effects.Averages(self.raw, self.model.data, times, "margeff()").slopes(level)

    def contrast(
        self,
        before: Mapping[str, Any],
        after: Mapping[str, Any],
        level: float = 0.95,
        *,
        times: ArrayLike | None = None,
    ) -> "pd.Series[float] | pd.DataFrame":
        """For "auto": the average change in the mean of y, when every fitted row is changed so.

        Parameters
        ----------
        before, after
            Values by variable: a predictor, a covariate or the group. Others keep their own.
        level
            Of the interval.
        times
            For a censored response, give the change in survival, and not the log hazard ratio.

        Returns
        -------
        Series or DataFrame
            One row like those of `margeff`; or a row for each of several classes or times.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(400, 3))
        >>> res = SDR(x[:, 0] ** 2 + x[:, 2] / 4, x[:, :2], "auto").fit()
        >>> round(res.contrast({"x1": 0}, {"x1": 2}).estimate)
        4
        """
        check_confidence(level)
        averages = effects.Averages(self.raw, self.model.data, times, "contrast()")
        return averages.contrast(before, after, level)

    def link_test(self) -> effects.LinkTest:
        """For "auto": test that one direction with a straight link is enough, as in lm or coxph.

        Returns
        -------
        LinkTest
            Its `pvalue`, and the `glm` that was tested.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(400, 3))
        >>> ys = [g + x[:, 2] / 2 for g in (x[:, 0], np.exp(x[:, 0]))]
        >>> [bool(SDR(y, x[:, :2], "auto").fit().link_test().pvalue < 0.01) for y in ys]
        [False, True]
        """
        return self._findings.link_test

    # Resampling, and the choice of dimension

    def permutation_test(self, npermute: int = 999, rng: Seed = None) -> pd.DataFrame:
        """Permutation tests of dimension, as in dr, for a method with eigenvalues.

        Row m keeps y and the first m scores in place, permutes the rest of the predictors (within
        groups), and refits.

        Parameters
        ----------
        npermute
            Permutations for each row.
        rng
            A seed or a numpy Generator.

        Returns
        -------
        DataFrame
            `statistic`, and `pvalue`: (1 + refits at or above it) / (1 + `npermute`). Past row 0, a
            `pvalue` up to 0.05 is raised to that of `dimension_test` if that is larger, since
            curves among the predictors also reject. `pvalue_permutation` then has the plain values.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(500, 3))
        >>> float(SDR(x[:, 0] + x[:, 1], x).fit().permutation_test(99, rng=0)["pvalue"][0])
        0.01
        """
        return permutation_table(self._tests, npermute, rng)

    def select_dimension(
        self,
        by: str = "test",
        *,
        level: float | None = None,
        nboot: int | None = None,
        folds: int | None = None,
        rng: Seed = None,
    ) -> DimensionChoice:
        """Choose the dimension. The record has `d`, a `table` of the evidence, and `plot()`.

        Parameters
        ----------
        by
            "test" (sequential tests), "ladle", "augmentation", "bic" or "cv". For a method with no
            large-sample test, "test" takes its own choice of d, or permutes, or cross-validates.
            For a method with a `likelihood`, "bic" uses that, and so does "aic".
        level
            Of each test; 0.05 by default.
        nboot
            Refits for "ladle" and "augmentation"; 200 by default.
        folds
            For "cv"; 5 by default.
        rng
            A seed or a numpy Generator.

        Returns
        -------
        DimensionChoice

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> res = SDR(y, x).fit()
        >>> res.select_dimension().d, res.select_dimension("bic").d
        (1, 1)
        """
        return choose_dimension(self._tests, select(self._tests, by, level, nboot, folds, rng))

    def bootstrap(self, d: int, nboot: int = 999, rng: Seed = None) -> Bootstrap:
        """The sampling error of the first `d` directions, for any method.

        Rows, or whole clusters, are drawn with replacement within groups, and keep their weights.

        Parameters
        ----------
        d
            How many directions.
        nboot
            How many resamples.
        rng
            A seed or a numpy Generator.

        Returns
        -------
        Bootstrap
            With `tidy()` and `plot()` for the standardised loadings, `bse` and `conf_int()` for
            `basis(d)`, and the `stability` of the subspace.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(500, 3))
        >>> SDR(x[:, 0] + x[:, 1], x).fit().bootstrap(1, nboot=99, rng=0).stability > 0.99
        True
        """
        return bootstrap(self._tests, d, nboot, rng)

    # R

    def crosscheck(self, d: int = 1, session: "RSession | None" = None) -> "CrossCheck":
        """Run the same analysis in R's dr and compare. Needs R, dr and the ``r`` extra (rpy2).

        The report has `ok`, and a `table` with a row for each quantity: the design matrix as R
        builds it, slices, eigenvalues, subspace angles, and dimension and coordinate tests. Where
        we differ from dr on purpose, the row says why and checks any exact relation.

        Parameters
        ----------
        d
            The dimension given to the conditional and joint tests.
        session
            A running `sdrformula.rcheck.RSession`, to save starting R for each of many fits.

        Returns
        -------
        CrossCheck

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> SDR(y, x).fit().crosscheck().ok  # doctest: +SKIP
        True
        """
        from sdrformula.rcheck import crosscheck

        return crosscheck(self, d, session)

    def to_r(self, data: str = "data") -> str:
        """The equivalent call of R's ``dr``, as text.

        Parameters
        ----------
        data
            The name of the data frame in R.

        Returns
        -------
        str

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> y, x = 2 * x[:, 0] + x[:, 3], x[:, :3]
        >>> print(SDR(y, x, "save").fit().to_r("d"))
        dr(y ~ x1 + x2 + x3, data = d, method = "save")
        """
        from sdrformula.rcheck import to_r

        return to_r(self, data)

    # From the fit to a conclusion

    def diagnose(self) -> diagnosis.Diagnosis:
        """Check what the method assumes of the predictors, and whether the slicing matters.

        Returns
        -------
        Diagnosis
            Print it to read the findings, each with a remedy. It also has `table` and `ok`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(500, 3))
        >>> x[:, 2] = x[:, 0] ** 2 + 0.3 * x[:, 2]
        >>> SDR(x[:, 0], x).fit().diagnose().table["finding"]["linearity"]
        'x3 bends against ...'
        """
        return diagnosis.diagnose(self._tests, self.model.data)

    def transform_predictors(self, how: str = "normal_scores") -> "SDRResults":
        """Refit with "normal_scores" or "yeo_johnson" applied to every numeric predictor.

        Parameters
        ----------
        how
            "normal_scores" or "yeo_johnson".

        Returns
        -------
        SDRResults

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], np.exp(x)).fit().transform_predictors().params["Dir1"].idxmax()
        'normal_scores(x1)'
        """
        return results_of(self.model.normalized(how))

    def plot(
        self,
        kind: str = "response",
        d: int | None = None,
        *,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> "Figure":
        """Draw the fit with matplotlib, and return the figure.

        Parameters
        ----------
        kind
            "response": y against each score, with a smooth, or if y is censored its survival
            curves. "link", for "auto": the link with its band, over partial residuals that are
            adjusted for the covariates and the other directions. "pairs": the scores in pairs.
            "scree": the eigenvalues. "loadings": standardised, with the intervals of `tidy` for a
            method that has them; for any other, or with any option, those of the bootstrap.
        d
            How many directions; by default the suggested dimension.
        ax
            Where to draw a plot of one panel.
        **options
            For "response" and "pairs", `color`: "group", the name of a response, or a value for
            each row. For "loadings": `nboot`, `rng` and `standardized`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(500, 3))
        >>> from matplotlib.figure import Figure
        >>> res = SDR(x[:, 0] + x[:, 1], x).fit()
        >>> res.plot(color=x[:, 2] > 0, ax=Figure().subplots()).axes[0].get_xlabel()
        'Dir1'
        """
        return plots.plot(self._findings, kind, d, ax, **options)

    @cached_property
    def _findings(self) -> FitFindings:  # type: ignore[override]  # made when first needed
        return FitFindings(self.raw, self.model.data, self.model.call)

    @property
    def _tests(self) -> Sufficiency:
        return self._findings.tests

    def _contrast(self, hypothesis: Terms | ArrayLike) -> Matrix:
        return coordinate.hypothesis_contrast(self.raw, self.model.data, hypothesis, self._names)


def results_of(model: Specification) -> SDRResults:
    """Fit the model, and warn of what looks wrong."""
    fit = model.estimate()
    results = SDRResults(model, fit)
    if fit.estimate.scale.p < len(fit.source.schema.columns):
        within = " within groups" if fit.source.schema.groups else ""
        warn(
            f"Dropped {', '.join(map(repr, results.dropped))}: constant{within}, or a linear "
            "combination of earlier columns."
        )
    model.method.check(fit)
    return results
