"""Principal fitted components (Cook and Forzani 2008a)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from sdrformula.data import Dataset
from sdrformula.engine.fit import Aim, Fit, Support
from sdrformula.engine.slicing import Slices, dr_default, make_slices, within_reach
from sdrformula.engine.source import Source
from sdrformula.engine.threads import threads_for
from sdrformula.errors import SDRError, check_choice, check_count
from sdrformula.estimators.likelihood.base import NOT_NESTED, LikelihoodMethod
from sdrformula.estimators.likelihood.features import (
    WhitenedFeatures,
    of_powers,
    of_slices,
    of_values,
)
from sdrformula.estimators.likelihood.fy import FeatureArray, read_fy
from sdrformula.estimators.likelihood.structures import Diagonal, Unstructured
from sdrformula.estimators.options import SliceCounts, SlicingRule

DEGREE = 3


@dataclass(frozen=True, kw_only=True)
class PFC(LikelihoodMethod):
    """Principal fitted components: x = μ + Γβf(y) + e, for e ~ N(0, Δ) and Γ of rank d.

    The directions span Δ⁻¹Γ. Like SIR, it finds trends, and misses a direction along which y is
    symmetric. Give at most one of `degree`, `fy` and `nslices`. By default the features f are a
    cubic in a numeric y, and the indicators of classes.

    Parameters
    ----------
    structure
        Of Δ: "unstr" for any covariance, "aniso" for a diagonal one, or "iso" for σ²I, which
        depends on the units of x. The last two allow more columns than rows.
    degree
        Take the powers of y up to this one. There can be no more directions than features.
    fy
        Your own features: a function of y, or an array or frame with a row for each row of the
        data. They need not be centred or scaled.
    nslices
        Take the indicators of this many slices, as SIR does.
    slicing
        The cutting rule: see `SlicedMethod`.

    References
    ----------
    Cook, R. D. and Forzani, L. (2008a). Principal fitted components for dimension reduction in
    regression. Statistical Science 23, 485–501.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import PFC, SDR
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=300)
    >>> x = np.outer(y**2, [0, 1, 0, 0]) + rng.normal(size=(300, 4))
    >>> res = SDR(y, x, method=PFC(structure="aniso", degree=2)).fit()
    >>> res.basis(1)["Dir1"].idxmax()
    'x2'
    """

    name = "pfc"
    title = "Principal fitted components"
    conditions = 1
    aim = Aim("central", 1)
    support: ClassVar[Support] = Support(
        weights=True, multivariate=True, labels=True, out_of_core=True
    )

    structure: Literal["unstr", "aniso", "iso"] = "unstr"
    degree: int | None = None
    fy: Any = None
    nslices: SliceCounts = None
    slicing: SlicingRule = "dr"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("structure", self.structure, ("unstr", "aniso", "iso"))
        if self.degree is not None:
            check_count("degree", self.degree, 1)
        if self.fy is not None:
            object.__setattr__(self, "fy", read_fy(self.fy))

    def fit(self, source: Source, numdir: int) -> Unstructured | Diagonal:
        with threads_for(source.n, len(source.schema.columns)):
            features, slices = self._features(source)
            if self.structure == "unstr":
                return Unstructured.of(features, slices)
            return Diagonal.of(features, slices, isotropic=self.structure == "iso")

    def on(self, data: Dataset) -> "PFC":
        """The method with an array `fy` matched to the rows of `data`."""
        return replace(self, fy=self.fy.lookup(data)) if isinstance(self.fy, FeatureArray) else self

    def notes(self, fit: Fit) -> list[str]:
        estimate, notes = fit.estimate, []
        assert isinstance(estimate, Unstructured | Diagonal)
        if self.fy is None and self.degree is None and estimate.slices is None:
            notes += [f"The features are powers of y up to {DEGREE}. degree= changes that."]
        if self.structure == "aniso" and min(fit.numdir, estimate.rank) > 1:
            notes += [NOT_NESTED]
        if estimate.exact:
            notes += [
                "The features of y fit a combination of the predictors exactly, so the likelihood "
                "has no bound, and llf shows only the limit of rounding."
            ]
        return notes

    def _features(self, source: Source) -> tuple[WhitenedFeatures, Slices | None]:
        schema, rows = source.schema, source.outcomes()
        sliced = self.nslices is not None or self.slicing != "dr" or rows.labels is not None
        given = {"degree=": self.degree, "fy=": self.fy, "nslices= or slicing=": sliced or None}
        if len(names := [name for name, value in given.items() if value is not None]) > 1:
            raise SDRError(f"Both {names[0]} and {names[1]} choose the features of y. Give one.")
        if self.fy is not None:
            return of_values(source, self.fy(source)), None
        classes = all(response.levels for response in schema.responses)
        if classes and self.degree is not None:
            name = schema.responses[0].name
            raise SDRError(f"degree= does not apply: {name!r} has classes. Leave it out.")
        if not (sliced or classes):
            return of_powers(source, self.degree or DEGREE), None
        default = within_reach(dr_default(len(schema.columns)), rows.nobs)
        slices = make_slices(rows, schema, self.nslices, default, self.slicing)
        return of_slices(source, slices), slices
