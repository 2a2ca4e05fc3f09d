"""The data and options of a fit, and changed copies of them: all of `SDR` that a result reads."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sdrformula.data import (
    Dataset,
    Surv,
    caller_scope,
    normalized_formula,
)
from sdrformula.engine.fit import Fit, Method, fit_method
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import UnsupportedError, check_context, check_count
from sdrformula.estimators import MethodSpec, matched, method_class, option_names, resolve
from sdrformula.report.summary import call_text
from sdrformula.versions import Stamped

NUMDIR = 4
ROW_OPTIONS = ("covariates", "group", "weights", "freq_weights", "subset", "cluster", "missing")


def is_binomial(method: Method) -> bool:
    """Whether `method` reads ``cbind(successes, failures)`` and shares as ``glm`` does."""
    return getattr(method, "family", None) == "binomial"


class Specification(Stamped):
    """The rows, the estimator and `numdir`. It never changes."""

    data: Dataset
    method: Method
    numdir: int
    _context: Mapping[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # What the formula took from the context is in the data. The rest must not travel.
        return vars(self) | {"_context": self._context and {}}

    def _configure(self, method: MethodSpec, options: dict[str, Any]) -> dict[str, Any]:
        """Take the estimator's options, and return those that choose and label rows."""
        rows = {name: options.pop(name) for name in ROW_OPTIONS if name in options}
        if not isinstance(options.get("slicing", ""), str):
            rows["labels"] = options.pop("slicing")
        if options.get("nslices", 0) is None:
            del options["nslices"]
        if (context := options.pop("context", None)) is not None:
            check_context(context)
            self._context = dict(context)
        self.numdir = options.pop("numdir", NUMDIR)
        check_count("numdir", self.numdir, 1)
        self.method = resolve(method, options)
        return rows | {"binomial": is_binomial(self.method)}

    def _take(self, data: Dataset) -> None:
        """Take the rows, and match the estimator to them."""
        if data.source.outcomes().adjusted and not self.method.support.covariates:
            raise UnsupportedError(
                f'method="{self.method.name}" takes no covariates= or offset(). Use method="auto"; '
                "or, to reduce within the levels of a factor, group=."
            )
        self.data, self.method = data, matched(self.method, data)

    def estimate(self) -> Fit:
        """The unlabelled fit, with no warnings.

        Returns
        -------
        Fit
            The `method`, its rows (`source`), the `estimate` and `numdir`.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrformula import SDR
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> SDR(x[:, 0], x).estimate().basis(2).shape
        (4, 2)
        """
        return fit_method(self.method, self.data.source, int(self.numdir))

    def update(self, formula: str | None = None, **changes: Any) -> Self:
        """A copy with a changed formula or arguments. None puts an argument back to its default.

        A new method named as text keeps those of the old method's options that it has too.

        Parameters
        ----------
        formula
            A new formula, in which ``.`` stands for the old side, as in ``"~ . - x1"``.
        **changes
            Other arguments of `sdr`, such as `data`, `method` or `nslices`.

        Returns
        -------
        SDR

        Examples
        --------
        >>> from sdrformula import SDR
        >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
        >>> SDR.from_formula("y ~ a + g", data).update("~ . - g", method="save").call()
        'sdr("y ~ a", method="save")'
        """
        method = changes.pop("method", self.method)
        kind = method_class(method)
        if method is self.method or isinstance(method, str):
            shared = option_names(kind)
            inherited = {k: v for k, v in self.method.options().items() if k in shared}
            method = kind
        else:
            inherited = {}
        rows = {name: changes.pop(name) for name in ("data", *ROW_OPTIONS) if name in changes}
        reslice = "slicing" in changes or "nslices" in changes or not kind.support.labels
        if reslice and self.data.source.head().labels is not None:
            rows["labels"] = None
        if not isinstance(changes.get("slicing"), str | None):
            inherited.pop("nslices", None)
            inherited.pop("slicing", None)
        options = {"numdir": self.numdir, "context": self._context} | inherited | changes
        model = type(self).__new__(type(self))
        rows |= model._configure(method, {k: v for k, v in options.items() if v is not None})
        same = formula is None and rows.keys() == {"binomial"} and "context" not in changes
        if same and not self.data.read_otherwise(rows["binomial"]):
            model._take(self.data)
        else:
            scope, renewed = caller_scope(model._context), changes.get("context") or ()
            model._take(self.data.update(formula, scope, renewed, **rows))
        return model

    def keep(self, terms: Sequence[str]) -> Self:
        """A copy with only the terms of these labels, on the same rows.

        Parameters
        ----------
        terms
            The labels of the terms that stay.

        Returns
        -------
        SDR

        Examples
        --------
        >>> from sdrformula import SDR
        >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
        >>> SDR.from_formula("y ~ a + g", data).keep(["g"]).exog_names
        ['gv']
        """
        model = copy(self)
        model.data = self.data.keep(
            i for i, term in enumerate(self.data.terms) if term.label in terms
        )
        return model

    def normalized(self, how: str) -> Self:
        """A copy with the formula function `how` around every numeric predictor.

        Parameters
        ----------
        how
            "normal_scores" or "yeo_johnson".

        Returns
        -------
        SDR

        Examples
        --------
        >>> from sdrformula import SDR
        >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
        >>> SDR.from_formula("y ~ a + g", data).normalized("yeo_johnson").exog_names
        ['yeo_johnson(a)', 'gv']
        """
        model = copy(self)
        model.data = self.data.update(normalized_formula(self.data, how), {})
        return model

    @property
    def formula(self) -> str | None:
        """The formula; None for arrays.

        Returns
        -------
        str or None

        Examples
        --------
        >>> from sdrformula import SDR
        >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
        >>> SDR.from_formula("y ~ a + g", data).formula
        'y ~ a + g'
        """
        return self.data.formula

    @property
    def endog(self) -> NDArray[Any] | Surv:
        """The response on the rows used; a `Surv` if it is censored.

        Returns
        -------
        ndarray or Surv
            Numbers or class labels: (n,), or (n, c) for several responses.

        Examples
        --------
        >>> from sdrformula import SDR
        >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
        >>> SDR.from_formula("I(2 * y) ~ a", data).endog
        array([2., 4., 6., 8.])
        """
        if (rows := self.data.source.outcomes()).event is not None:
            return Surv(rows.y[:, 0], rows.event)
        return self.data.endog()

    @property
    def exog(self) -> Matrix:
        """The design matrix on the rows used, read-only, with no intercept and nothing dropped.

        Returns
        -------
        (n, p) ndarray

        Examples
        --------
        >>> from sdrformula import SDR
        >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
        >>> SDR.from_formula("y ~ a + g", data).exog[:2].tolist()
        [[1.0, 0.0], [2.0, 1.0]]
        """
        return self.data.source.rows("model.exog").x

    @property
    def weights(self) -> Vector | None:
        """The case weights of the rows used; None if there are none.

        Returns
        -------
        (n,) ndarray or None

        Examples
        --------
        >>> from sdrformula import SDR
        >>> y, x = [1, 2, 3, 4], [[1, 0], [2, 1], [4, 0], [5, 3]]
        >>> SDR(y, x, weights=[1, 2, 0, 3]).weights
        array([1., 2., 3.])
        """
        rows = self.data.source.outcomes()
        if rows.weights is None or "weights" not in self.data.arguments():
            return None
        return rows.weights / (1 if rows.counts is None else rows.counts)

    @property
    def freq_weights(self) -> Vector | None:
        """How many observations each row used stands for; None if each is one.

        Returns
        -------
        (n,) ndarray or None

        Examples
        --------
        >>> from sdrformula import SDR
        >>> y, x = [1, 2, 3, 4], [[1, 0], [2, 1], [4, 0], [5, 3]]
        >>> SDR(y, x, freq_weights=[10, 20, 0, 30]).freq_weights
        array([10., 20., 30.])
        """
        counts = self.data.source.outcomes().counts
        return None if counts is None else counts.copy()

    @property
    def groups(self) -> NDArray[np.str_] | None:
        """The group of each row used, by name; None if there are none.

        Returns
        -------
        (n,) ndarray or None

        Examples
        --------
        >>> from sdrformula import SDR
        >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
        >>> SDR.from_formula("y ~ a", data, group="g").groups.tolist()
        ['u', 'v', 'u', 'v']
        """
        codes = self.data.source.outcomes().group
        return None if codes is None else np.array(self.data.source.schema.groups)[codes]

    @property
    def clusters(self) -> NDArray[Any] | None:
        """The cluster of each row used, by its label; None if there are none.

        Returns
        -------
        (n,) ndarray or None

        Examples
        --------
        >>> from sdrformula import SDR
        >>> y, x = [1, 2, 3, 4], [[1, 0], [2, 1], [4, 0], [5, 3]]
        >>> SDR(y, x, cluster=[7, 7, 9, 9]).clusters.tolist()
        [7, 7, 9, 9]
        """
        return self.data.clusters()

    @property
    def exog_names(self) -> list[str]:
        """R's names for the columns of `exog`.

        Returns
        -------
        list of str

        Examples
        --------
        >>> from sdrformula import SDR
        >>> data = {"y": [1, 2, 3, 4], "a": [1, 2, 4, 8], "g": ["u", "v", "u", "v"]}
        >>> SDR.from_formula("y ~ a * g", data).exog_names
        ['a', 'gv', 'a:gv']
        """
        return list(self.data.source.schema.columns)

    def call(self) -> str:
        """The call, as it could have been written. An argument given as an array shows as "...".

        Returns
        -------
        str

        Examples
        --------
        >>> from sdrformula import SDR
        >>> y, x = [1, 2, 3, 4], [[1, 0], [2, 1], [4, 0], [5, 3]]
        >>> SDR(y, x, nslices=2, weights=[1, 2, 1, 2]).call()
        'SDR(y, X, method="sir", nslices=2, weights=...)'
        """
        numdir = {} if self.numdir == NUMDIR else {"numdir": self.numdir}
        context = {} if self._context is None else {"context": ...}
        options = {"method": self.method.name} | self.method.options() | numdir | context
        return call_text(self.data, options | self.data.arguments())
