"""The front door: `sdr` for formulas, and `SDR` for arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from sdrformula.data import (
    caller_scope,
    from_arrays,
    from_formula,
)
from sdrformula.estimators import MethodSpec
from sdrformula.results import SDRResults, results_of
from sdrformula.specification import NUMDIR, Specification


def sdr(
    formula: str,
    data: Any = None,
    method: MethodSpec = "sir",
    *,
    nslices: int | Sequence[int] | None = None,
    slicing: Any = None,
    numdir: int = NUMDIR,
    covariates: Any = None,
    group: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    cluster: Any = None,
    missing: str = "raise",
    context: Mapping[str, Any] | None = None,
    **method_options: Any,
) -> SDRResults:
    """Find the few linear combinations of the predictors that carry all they say about y.

    Parameters
    ----------
    formula
        An R formula, such as ``"y ~ ."``. Like any code, it must come from someone you trust.
        ``"Surv(time, status) ~ ."`` has a right-censored response.
    data
        A pandas, Polars or Arrow frame or a dict; or, for data that do not fit in memory, a Dask
        frame or a ``pyarrow.dataset``. Other names are looked up in the calling scope.
    method
        A name such as "sir", "save", "phd" or "auto", or an estimator such as ``SAVE(nslices=8)``.
    nslices
        How many slices to ask for. SIR and SAVE default to max(8, p + 3), or 2 in each group.
        A text, categorical or boolean response has one slice for each class.
    slicing
        The cutting rule, "dr", "even" or "arc"; or a slice label for each row.
    numdir
        How many directions are shown and tested; at most p.
    covariates
        For "auto": terms that act beside the index, as ``"~ ns(age, 3) + sex"``, a list of names,
        a frame or an array. ``offset()`` in either formula is a covariate with coefficient 1.
        The columns named in either way are left out of ``.``.
    group
        A factor within whose levels the reduction is made: a column name, an array, or a formula
        such as ``"~ sex + site"``. A column named here is left out of ``.``.
    weights
        Case weights: a column name, which is left out of ``.``, an expression or an array.
    freq_weights
        How many observations each row stands for, as in a table of counts; given as `weights` is.
        Every result is that of the repeated rows.
    subset
        The rows to use: a condition, a boolean column or array, or row positions from 0.
    cluster
        A column name or an array. Rows that share a value may be dependent, as repeated measures
        of one patient are. A column named here is left out of ``.``.
    missing
        "raise", or "drop" to leave out incomplete rows.
    context
        Variables and functions for the formula, by name. They are searched after the data, and
        before the calling scope.
    **method_options
        Options of the estimator, such as `adjust`, `pool`, `ridge` or `chi2approx`.

    Returns
    -------
    SDRResults
        The fit. Start with its `summary()`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> df = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=["a", "b", "c"])
    >>> df["y"] = (df.a + df.b) ** 2
    >>> sdr("y ~ .", df, method="save").basis(1).abs().round(1)
       Dir1
    a   0.7
    b   0.7
    c   0.0
    """
    return SDR.from_formula(
        formula,
        data,
        method,
        nslices=nslices,
        slicing=slicing,
        numdir=numdir,
        covariates=covariates,
        group=group,
        weights=weights,
        freq_weights=freq_weights,
        subset=subset,
        cluster=cluster,
        missing=missing,
        context=context,
        **method_options,
    ).fit()


class SDR(Specification):
    """A dimension reduction, ready to `fit`.

    Parameters
    ----------
    endog : (n,) or (n, c)
        The response; a `Surv` if it is censored.
    exog : (n, p)
        The predictors, as an array or a frame, with no intercept.
    method, **options
        As for `sdr`.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(400, 3))
    >>> SDR(np.exp(x[:, 2]), x, nslices=8).fit().params["Dir1"].idxmax()
    'x3'
    """

    def __init__(self, endog: Any, exog: Any, method: MethodSpec = "sir", **options: Any) -> None:
        rows = self._configure(method, options)
        self._take(from_arrays(endog, exog, self._context, **rows))

    @classmethod
    def from_formula(
        cls, formula: str, data: Any = None, method: MethodSpec = "sir", **options: Any
    ) -> Self:
        """The model that `sdr` fits.

        Parameters
        ----------
        formula
            An R formula.
        data
            A frame, a dict, or lazy data.
        method
            A name or an estimator.
        **options
            The other arguments of `sdr`.

        Returns
        -------
        SDR

        Examples
        --------
        >>> from sdrformula import SDR
        >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
        >>> SDR.from_formula("y ~ log(a) + g", data).exog_names
        ['log(a)', 'gv']
        """
        model = cls.__new__(cls)
        rows = model._configure(method, options)
        model._take(from_formula(formula, data, caller_scope(model._context), **rows))
        return model

    def fit(self) -> SDRResults:
        """Estimate the directions.

        Returns
        -------
        SDRResults

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], x, "save").fit()
        <SDRResults: SDR(y, X, method="save"), n = 200>
        """
        return results_of(self)
