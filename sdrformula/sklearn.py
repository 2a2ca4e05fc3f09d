"""Sufficient dimension reduction as a step in a scikit-learn pipeline."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from sdrformula.data import (
    Column,
    Surv,
    all_finite,
    as_column,
    as_response,
    check_labels,
    check_times,
    default_names,
)
from sdrformula.engine.fit import Fit, Method, Spectrum, fit_method
from sdrformula.engine.scale import project
from sdrformula.engine.source import Batch, MemorySource, Response, Schema
from sdrformula.engine.spectrum import normalize
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import DataError, SDRError, check_choice, check_count, warn
from sdrformula.estimators import MethodSpec, option_names, resolve
from sdrformula.inference.selection import suggest_dimension
from sdrformula.inference.sufficiency import Sufficiency
from sdrformula.specification import NUMDIR
from sdrformula.versions import Stamped

MOST_CLASSES = 256


class SDRTransformer(Stamped, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replace the predictors by their scores on the directions that explain y.

    Parameters
    ----------
    n_components
        How many directions to keep. By default the method or its tests choose, and at least one
        is kept. "sir" can tell apart one fewer than there are classes or slices; any more are
        arbitrary.
    method
        A name or an estimator, as for `sdrformula.sdr`.
    nslices
        How many slices, for the methods that slice.
    slicing
        The cutting rule: see `SlicedMethod`.
    target
        "classes", "numeric" or "auto". Text, booleans and categoricals are always classes. "auto"
        also takes whole numbers for classes if they look like labels (at most 256 values, each
        seen twice and five times on average), the method accepts classes, and `nslices` is None.
    options
        A dict of the method's other options, such as ``{"ridge": 0.1}``.

    Attributes
    ----------
    components_ : (n_components_, n_features_in_)
        The directions, of unit length.
    mean_ : (n_features_in_,)
    eigenvalues_ : ndarray or None
        Of the kernel, if the method has one.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> from sdrformula.sklearn import SDRTransformer
    >>> X, y = load_wine(return_X_y=True)
    >>> make_pipeline(SDRTransformer(2), KNeighborsClassifier()).fit(X, y).score(X, y) > 0.98
    True
    """

    # Declared here and not in the signature of `fit`, where it would make `check_estimator` ask
    # for a fit to 15 rows of 30 columns, which the default method rightly refuses.
    __metadata_request__fit: ClassVar = {"sample_weight": None}

    def __init__(
        self,
        n_components: int | None = None,
        method: MethodSpec = "sir",
        *,
        nslices: int | None = None,
        slicing: str | None = None,
        target: str = "auto",
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.nslices = nslices
        self.slicing = slicing
        self.target = target
        self.options = options

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Estimate the directions. Nothing of the data is kept.

        Parameters
        ----------
        X : (n, p)
            The predictors.
        y : (n,) or (n, c)
            The response; if it is censored, a `sdrformula.Surv` or scikit-survival's records.
        **fit_params
            Only `sample_weight`, (n,): case weights, as `weights` of `sdrformula.sdr`. Rows of
            weight 0 are left out.

        Returns
        -------
        SDRTransformer
            This transformer.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula.sklearn import SDRTransformer
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> SDRTransformer(1).fit(x, x[:, 1], sample_weight=x[:, 0] > 0).components_.argmax()
        np.int64(1)
        """
        self.__dict__.pop("components_", None)  # so that a failure leaves it unfitted
        sample_weight = fit_params.pop("sample_weight", None)
        for name in fit_params:
            raise TypeError(f"fit() takes sample_weight=, not {name}=.")
        method = resolve(self.method, self._overrides())
        check_choice("target", self.target, ("auto", "classes", "numeric"))
        if y is None:
            raise DataError("SDRTransformer requires y to be passed, but the target y is None.")
        x, y = self._validate(X, reset=True), as_response(y)
        if self.n_components is not None:
            check_count("n_components", self.n_components, 1)
        columns, weights = _columns(y.time if isinstance(y, Surv) else y, len(x)), None
        if sample_weight is not None:
            used = np.flatnonzero(weights := _weights(sample_weight, len(x)))
            x, weights, columns = x[used], weights[used], [c.take(used) for c in columns]
            y = y[used] if isinstance(y, Surv) else y
        if isinstance(y, Surv):
            rows, responses = _censored(x, y), (Response("y", censored=True),)
        else:
            values, responses = zip(*(self._target(c, method) for c in columns), strict=True)
            rows = Batch(x, np.array(values).T)
        names = tuple(getattr(self, "feature_names_in_", default_names("x", x.shape[1])))
        source = MemorySource(
            rows.replace(weights=weights), Schema(names, responses, (), weights is not None)
        )
        try:
            if (d := self.n_components) is None:
                fit, d = _fit_and_choose(method, source)
            else:
                fit = fit_method(method, source, d)
        except SDRError as error:
            pairs = zip(columns, responses, strict=True)
            if self.target == "auto" and any(
                len(r.levels or ()) > 2 and c.kind == "number" for c, r in pairs
            ):
                advice = 'y was taken for classes. If it is a quantity, pass target="numeric".'
                raise type(error)(f"{error} {advice}") from None
            raise
        estimate = fit.estimate
        if d > fit.numdir:
            raise SDRError(
                f"n_components={d} is more than the {fit.numdir} directions that these data allow "
                f"(n_features={x.shape[1]})."
            )
        if estimate.scale.p < len(names):
            dropped = ", ".join(map(repr, np.delete(names, estimate.scale.kept).tolist()))
            warn(f"No weight goes to {dropped}: constant, or combinations of earlier columns.")
        method.check(fit)
        self.n_components_, self.components_ = d, normalize(estimate.basis(d)).T
        self.mean_ = estimate.scale.mean
        self.eigenvalues_ = estimate.eigenvalues if isinstance(estimate, Spectrum) else None
        return self

    def transform(self, X: Any) -> Matrix:
        """The scores, about the training mean.

        Parameters
        ----------
        X : (m, p)
            Rows with the columns of the fit.

        Returns
        -------
        (m, n_components_) ndarray

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula.sklearn import SDRTransformer
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> SDRTransformer(1).fit(x, x[:, 1]).transform(x[:5]).shape
        (5, 1)
        """
        check_is_fitted(self)
        return project(self._validate(X, reset=False), self.mean_, self.components_.T)

    def set_params(self, **params: Any) -> Self:
        """Change parameters, or with ``method__<option>`` the options of the method.

        Parameters
        ----------
        **params
            Values by name. An estimator never changes, so `method` is replaced by a changed copy.

        Returns
        -------
        SDRTransformer
            This transformer.

        Examples
        --------
        >>> from sdrformula.sklearn import SDRTransformer
        >>> SDRTransformer(method="save").set_params(method__nslices=4).method.nslices
        4
        """
        own = {k: v for k, v in params.items() if not k.startswith("method__")}
        super().set_params(**own)
        if options := {k.removeprefix("method__"): params[k] for k in params.keys() - own}:
            # `nslices`, `slicing` and `options` are set on the method last, and would undo this.
            for name in options.keys() & {*self._overrides()}:
                raise SDRError(f"method__{name} would have no effect: the transformer sets {name}.")
            self.method = resolve(self.method, options)
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name.

        Parameters
        ----------
        deep
            Whether to add the options of a `method` that is an estimator, as ``method__<option>``.

        Returns
        -------
        dict

        Examples
        --------
        >>> from sdrformula import SIR
        >>> from sdrformula.sklearn import SDRTransformer
        >>> SDRTransformer(method=SIR(nslices=5)).get_params()["method__nslices"]
        5
        """
        params: dict[str, Any] = super().get_params(deep)
        if deep and isinstance(self.method, Method):
            names = sorted(option_names(type(self.method)) - self._overrides().keys())
            params |= {f"method__{name}": getattr(self.method, name) for name in names}
        return params

    def _overrides(self) -> dict[str, Any]:
        given = {"nslices": self.nslices, "slicing": self.slicing}
        return {k: v for k, v in given.items() if v is not None} | (self.options or {})

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the scores.

        Parameters
        ----------
        input_features
            If given, they must be the names of the columns of the fit.

        Returns
        -------
        ndarray of str

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula.sklearn import SDRTransformer
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> SDRTransformer(2).fit(x, x[:, 1]).get_feature_names_out().tolist()
        ['Dir1', 'Dir2']
        """
        count = len(super().get_feature_names_out(input_features))
        return np.array(default_names("Dir", count), dtype=object)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _validate(self, X: Any, reset: bool) -> Matrix:
        if isinstance(X, np.ma.MaskedArray):  # scikit-learn would drop the mask
            X = as_column(X, "X").values
        # scikit-learn's checks of an array would take longer than a small fit.
        plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2
        plain = plain and len(X) > 1 and X.size and all_finite(X)
        if plain and reset and not hasattr(self, "feature_names_in_"):
            self.n_features_in_ = X.shape[1]
            return np.asarray(X)
        checks = {"dtype": np.float64, "ensure_min_samples": 2 if reset else 1}
        return np.asarray(validate_data(self, X, reset=reset, skip_check_array=plain, **checks))

    def _target(self, column: Column, method: Method) -> tuple[Vector, Response]:
        if not all_finite(column.values):
            raise DataError("y contains NaN or infinite values. Leave those rows out.")
        if column.kind == "number":
            guess = self.target == "auto" and self.nslices is None and method.support.classes
            guess = guess and getattr(method, "nslices", None) is None
            if not (self.target == "classes" or (guess and _look_like_labels(column.values))):
                return column.values, Response("y")
        elif self.target == "numeric" and column.labelled:
            raise DataError('target="numeric" does not apply: y holds text or categories.')
        if column.kind != "text" and self.target == "auto":
            check_labels("y", column, len(column.values))
        column = column.as_factor()
        column = column.recode(column.observed(), column.kind)
        return column.values, Response("y", column.levels, column.kind == "ordered")


def _fit_and_choose(method: Method, source: MemorySource, numdir: int = NUMDIR) -> tuple[Fit, int]:
    """A fit and its suggested dimension. If every test rejects, more directions are tested."""
    fit = fit_method(method, source, numdir)
    d, by = suggest_dimension(fit, tests := Sufficiency(fit))
    if by == "test" and d == numdir < fit.estimate.rank:
        return _fit_and_choose(method, source, 2 * numdir)
    # A method may need more directions of its own to carry what the best d do.
    return fit, max(tests.carrying(d) or d if by == "test" else d, 1)


def _censored(x: Matrix, y: Surv) -> Batch:
    if not all_finite(y.time + y.status):
        raise DataError("y contains NaN or infinite values. Leave those rows out.")
    check_times(y.time, y.status == 1)
    return Batch(x, y.time[:, None], event=y.status == 1)


def _columns(y: Any, n: int) -> list[Column]:
    parts: list[Any] = [y]
    if isinstance(y, pd.DataFrame):
        parts = [column for _, column in y.items()]
    elif isinstance(y, np.ndarray) and y.dtype.names:
        parts = [y[name] for name in y.dtype.names]
    elif isinstance(y, list | tuple):  # NumPy would write a NaN among labels as text
        parts = list(np.atleast_2d(np.array(y, object).T))
    elif not hasattr(y, "dtype") or np.ndim(y) != 1:
        parts = list(np.atleast_2d(np.asanyarray(y).T))
    if not parts or len(parts[0]) != n:
        raise DataError(f"X has {n} rows, but y has shape {np.shape(y)}.")
    return [as_column(part, "y") for part in parts]


def _weights(given: Any, n: int) -> Vector:
    column = as_column(given, "sample_weight")
    weights = column.values
    if column.labelled or weights.shape != (n,) or not all_finite(weights) or weights.min() < 0:
        raise DataError(f"sample_weight must be {n} finite numbers, none of them negative.")
    if not weights.any():
        raise DataError("There are no rows to fit: all sample weights are zero.")
    return weights


def _look_like_labels(y: Vector) -> bool:
    if not y[0].is_integer() or (y != np.rint(y)).any():
        return False
    counts = np.unique(y, return_counts=True)[1]
    return bool(len(counts) <= min(MOST_CLASSES, len(y) / 5) and counts.min() > 1)
