"""The front doors: `sdr` for formulas, `SDR` for arrays, and slices and weights with no fit."""

from collections.abc import Mapping, Sequence
from math import inf
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from sdrformula.data import caller_scope, from_arrays, from_formula
from sdrformula.diagnostics.elliptical import voronoi_weights
from sdrformula.engine.fit import check_columns
from sdrformula.engine.slicing import Slices, make_slices
from sdrformula.engine.types import Seed
from sdrformula.errors import SDRError, UnsupportedError, check_count, generator
from sdrformula.estimators import MethodSpec
from sdrformula.estimators.inverse_cumulants.sir import SIR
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
    >>> from sdrformula import sdr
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
    >>> from sdrformula import SDR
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


def slice_response(
    y: Any, nslices: int | Sequence[int] | None = None, slicing: str = "dr"
) -> Slices:
    """The slices that a fit would make of a response, or of several in columns; 2 by default.

    Parameters
    ----------
    y
        The response, (n,) or (n, c).
    nslices
        How many slices to ask for, in all or for each response. Ties can make them fewer.
    slicing
        The cutting rule: "dr", "even" or "arc".

    Returns
    -------
    Slices
        With each row's `labels`, and the `sizes`.

    Examples
    --------
    >>> from sdrformula import slice_response
    >>> slice_response([5, 1, 1, 1, 2, 3, 4, 6], 2).labels
    array([1, 0, 0, 0, 0, 1, 1, 1])
    """
    options = SIR(nslices=nslices, slicing=slicing)
    source = from_arrays(y, np.zeros((len(y), 1))).source
    if source.head().event is not None:
        raise UnsupportedError("A censored response is sliced by its events: see slices on a fit.")
    return make_slices(source.outcomes(), source.schema, options.nslices, 2, slicing)


def elliptical_weights(
    formula: Any,
    data: Any = None,
    *,
    sigma: float = 1.0,
    nsamples: int | None = None,
    subset: Any = None,
    missing: str = "raise",
    rng: Seed = None,
) -> "pd.Series[float]":
    """Case weights under which the predictors are close to normal, like dr's ``dr.weights``.

    Most methods need predictors that are linearly related. These weights bring that about by
    thinning crowded regions and dropping outliers, at some cost in precision. A column that takes
    one value in half the rows, as an indicator does, plays no part, and a warning names it.

    Parameters
    ----------
    formula
        As for `sdr`; the response, if any, plays no part. Or, with no `data`, the predictors as a
        matrix or a frame.
    data
        As for `sdr`.
    sigma
        The spread of the target normal law, as a multiple of the predictors' robust spread.
        Values below 1 keep to the centre of the data.
    nsamples
        How many points are drawn from that law; by default 10 for each row.
    subset
        As for `sdr`. A row that it leaves out has weight 0.
    missing
        As for `sdr`. A row that is dropped has weight 0.
    rng
        A seed or a numpy Generator.

    Returns
    -------
    Series
        A weight for every input row, ready for ``weights=``. They sum to the number of rows used.

    References
    ----------
    Cook, R. D. and Nachtsheim, C. J. (1994). Reweighting to achieve elliptically contoured
    covariates in regression. Journal of the American Statistical Association, 89, 592-599.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import elliptical_weights
    >>> x = np.random.default_rng(0).normal(size=(200, 3))
    >>> x[0] = 50
    >>> weights = elliptical_weights(x, rng=0)
    >>> float(weights[0]), round(weights.sum())
    (0.0, 200)
    """
    if isinstance(sigma, bool) or not isinstance(sigma, Real) or not 0 < sigma < inf:
        raise SDRError(f"sigma must be a positive number, not {sigma!r}.")
    if nsamples is not None:
        check_count("nsamples", nsamples, 1)
    if isinstance(formula, str):
        dataset = from_formula(formula, data, caller_scope(), subset=subset, missing=missing)
    elif data is None:
        dataset = from_arrays(None, formula, subset=subset, missing=missing)
    else:
        raise SDRError("data= goes with a formula. Pass a matrix or frame of predictors alone.")
    source = dataset.source
    check_columns(source.schema)
    used = voronoi_weights(source, sigma, int(nsamples or 10 * source.n), generator(rng))
    return dataset.spread(used, "weights")
