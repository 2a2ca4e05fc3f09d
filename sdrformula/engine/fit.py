"""What every estimator is and gives: `Method`, `Estimate`, and the `Fit` that inference reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from inspect import get_annotations
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from sdrformula.engine.hypothesis import ClassicalTest
from sdrformula.engine.scale import Centre, Scale
from sdrformula.engine.slicing import Slices, tied
from sdrformula.engine.source import Batch, MemorySource, Schema, Source
from sdrformula.engine.spectrum import complete, normalize
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import DataError, SDRError, UnsupportedError, check_count


class Support(NamedTuple):
    """The kinds of data that a method accepts. Anything else is refused before work starts."""

    groups: bool = False
    weights: bool = False
    multivariate: bool = False
    classes: bool = True  # a response of more than two unordered classes
    labels: bool = False  # the user's own slices
    no_response: bool = False
    out_of_core: bool = False
    censored: bool = False
    covariates: bool = False  # and offsets
    counts: bool = False  # even without weights; whatever takes weights takes counts


class Aim(NamedTuple):
    """Where a method looks: at the "mean" of y or its whole law, up to this `order` in x."""

    space: Literal["mean", "central"] = "central"
    order: int = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """What a method found.

    Attributes
    ----------
    rank : int
        The most directions that the method can tell apart on these data.
    dimension : int or None
        The dimension that the method itself chose, if it chooses one.
    """

    scale: Centre
    rank: int
    slices: Slices | None = None
    dimension: int | None = None

    @property
    def most_directions(self) -> int:
        """The largest d that `basis` accepts."""
        return self.scale.p

    @property
    def selected(self) -> Codes | None:
        """The positions of the selected columns, if the method selects."""
        return None

    def basis(self, d: int) -> Matrix:
        """(columns, d) directions on the x scale, of any length; 0 for a dropped column."""
        raise NotImplementedError

    def signs(self, basis: Matrix) -> Vector | None:
        """±1 for each column of the normalised `basis`; None leaves its largest entry positive."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class Spectrum(Estimate):
    """An estimate whose directions are the eigenvectors of a kernel on the z scale.

    Attributes
    ----------
    moments
        What the method summed, kept for its own tests.
    strength : (p,)
        Non-negative evidence for each direction. n times its tail sum is the statistic that the
        permutation test uses.
    """

    scale: Scale
    kernel: Matrix
    eigenvalues: Vector
    eigenvectors: Matrix
    strength: Vector
    moments: Any

    @cached_property
    def vectors(self) -> Matrix:
        """All p z-scale directions. Past the rank, a fixed choice replaces rounding noise."""
        if self.rank >= self.scale.p:
            return self.eigenvectors
        return complete(self.eigenvectors[:, : self.rank])

    def basis(self, d: int) -> Matrix:
        vectors = self.eigenvectors if d <= self.rank else self.vectors
        return self.scale.whiten @ vectors[..., :d]


class OptionCheck(NamedTuple):
    """Marks an option's `Annotated` type: `apply(name, value)` refuses it, or may convert it."""

    apply: Callable[[str, Any], Any]


@dataclass(frozen=True, kw_only=True)
class Method:
    """An estimator's options, which are its annotated attributes. Subclasses implement `fit`."""

    name: ClassVar[str] = "custom"
    title: ClassVar[str] = ""
    support: ClassVar[Support] = Support()

    def __new__(cls, *args: Any, **options: Any) -> Self:
        if "__dataclass_fields__" not in vars(cls):
            declare_options(cls)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, check in _checks(type(self)):  # type: ignore[arg-type]  # a class is hashable
            if (value := check.apply(name, getattr(self, name))) is not None:
                object.__setattr__(self, name, value)

    def fit(self, source: Source, numdir: int) -> Estimate:
        """Estimate up to `numdir` directions. Weights, if any, have mean 1 over the rows."""
        raise NotImplementedError

    def under_censoring(self) -> "Method":
        """The estimator that stands for this one when the response is censored."""
        return self

    @property
    def conditions(self) -> int:
        """What it assumes of the predictors: 0 nothing, 1 linearity, 2 constant variance too."""
        return min(self.aim.order, 2)

    @property
    def aim(self) -> Aim:
        """What the directions are meant to carry, and so what `pvalue` tests."""
        return Aim()

    def dimension_tests(self, fit: "Fit", count: int) -> list[ClassicalTest]:
        """Tests of dimension m against more, for m = 0, …, count − 1; none if it has none."""
        return []

    def coordinate_tests(
        self, fit: "Fit", contrasts: Sequence[Matrix], d: int | None
    ) -> list[ClassicalTest]:
        """For each (p, r) contrast C, the test that C′β = 0 for every direction β; or none.

        C is on the x scale, with a row for each kept column. A test may take `d` as known.
        """
        return []

    def joint_test(self, fit: "Fit", contrast: Matrix, d: int) -> ClassicalTest | None:
        """The test that the dimension is `d` and that C′β = 0 for every direction β."""
        return None

    def check(self, fit: "Fit") -> None:
        """Warn if the user's own fit looks wrong. Resamples are not checked."""

    def notes(self, fit: "Fit") -> list[str]:
        """Sentences for the foot of the summary."""
        return []

    def options(self) -> dict[str, object]:
        """The options that differ from their defaults."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        default: dict[str, Any] = {field.name: field.default for field in fields(self)}
        # In lists, since NumPy 2.0.0 cannot compare a lone text with a lone number.
        return {k: value for k, value in own.items() if not np.array_equal([value], [default[k]])}


@cache
def _checks(kind: type[Method]) -> list[tuple[str, OptionCheck]]:
    marks = ((f.name, mark) for f in fields(kind) for mark in getattr(f.type, "__metadata__", ()))
    return [(name, mark) for name, mark in marks if isinstance(mark, OptionCheck)]


def declare_options(kind: type[Method]) -> None:
    """Make a user's plain subclass a dataclass, if it adds an option or changes a default.

    This waits for first use, since a class that has the decorator cannot take it twice.
    """
    for own in reversed(kind.__mro__):
        if issubclass(own, Method) and not {"__dataclass_fields__", "__init__"} & vars(own).keys():
            shadowed = {field.name: field.type for field in fields(own) if field.name in vars(own)}
            if declared := get_annotations(own) | shadowed:
                own.__annotations__ = declared
                dataclass(frozen=True, kw_only=True)(own)


class Fit(NamedTuple):
    """A method, its data and its estimate: all that inference receives."""

    method: Method
    source: Source
    estimate: Estimate
    numdir: int

    @property
    def spectrum(self) -> Spectrum:
        """The estimate of a kernel method."""
        assert isinstance(self.estimate, Spectrum)
        return self.estimate

    @property
    def slices(self) -> Slices:
        """Those of a sliced method."""
        assert self.estimate.slices is not None
        return self.estimate.slices

    @property
    def weighted(self) -> bool:
        """Whether there are unequal case weights, under which the classical laws do not hold."""
        return self.source.outcomes().weighted

    @property
    def nobs(self) -> int:
        """The observations that the rows stand for: the n of every test."""
        return self.source.outcomes().nobs

    def basis(self, d: int) -> Matrix:
        """The first `d` directions as they are shown, with a row of zeros for a dropped column."""
        check_count("d", d, 0)
        if d > self.numdir:
            more = " Refit with a larger numdir." * (d <= self.estimate.most_directions)
            raise SDRError(f"d={d} is more than this fit's {self.numdir} directions.{more}")
        if d == 0:
            return np.zeros((len(self.estimate.scale.mean), 0))
        basis = normalize(self.estimate.basis(d))
        signs = self.estimate.signs(basis)
        return basis if signs is None else basis * signs + 0.0  # no negative zeros


def fit_method(method: Method, source: Source, numdir: int) -> Fit:
    """Check that `method` suits the data, and fit it."""
    check_support(method, source)
    rows = source.outcomes()
    if rows.event is not None:
        check_support(method := method.under_censoring(), source)
    for y, response in zip(rows.y.T, source.schema.responses, strict=True):
        if _constant(y):
            raise DataError(
                f"The response {response.name!r} is constant, so no direction can explain it."
            )
    if rows.weights is not None:
        source = source.with_outcomes(_with_unit_weights(rows))
    estimate = method.fit(source, numdir)
    return Fit(method, source, estimate, min(numdir, estimate.most_directions))


def _with_unit_weights(rows: Batch) -> Batch:
    """Weights of mean 1. Equal weights are no weights, and keep the tests that need that."""
    weights, counts = rows.case_weights(), rows.counts
    if counts is not None and counts.max() == 1:
        counts = None
    if counts is None and _constant(weights):
        return rows.replace(weights=None, counts=None)
    return rows.replace(weights=weights / weights.mean(), counts=counts)


def check_columns(schema: Schema) -> None:
    """Refuse an x of no columns, as from an empty matrix."""
    if not schema.columns:
        raise DataError("There are no predictors: name at least one to the right of '~'.")


def check_support(method: Method, source: Source) -> None:
    """Raise `UnsupportedError` unless `method` accepts this kind of data."""
    support, (_, responses, groups, *_) = method.support, source.schema
    check_columns(source.schema)
    if not support.censored and any(response.censored for response in responses):
        problem = 'does not take a censored response. Use "sir", "save", "directional" or "auto"'
    elif groups and not support.groups:
        problem = 'does not take group=. Use a sliced method such as "sir", or "ire"'
    elif not support.weights and (refused := _refused_weights(support, source)):
        problem = f'does not take {refused}=. The moment methods, such as "sir", do'
    elif not responses and not support.no_response:
        problem = "needs a response: name one to the left of '~'"
    elif len(responses) > 1 and not support.multivariate:
        problem = 'takes one response. For several, use a sliced method such as "sir" or "save"'
    elif not support.classes and (
        names := [r.name for r in responses if r.levels and len(r.levels) > 2 and not r.ordered]
    ):
        problem = (
            f"needs a response that is numeric, ordered or of two classes, and {names[0]!r} has "
            'more than two unordered classes. Use a sliced method such as "sir" or "save"'
        )
    elif not support.labels and source.head().labels is not None:
        problem = "does not slice the response, so slicing= does not apply"
    elif not support.out_of_core and not isinstance(source, MemorySource):
        problem = "needs all rows in memory. Load the data or a sample, or use a moment method"
    else:
        return
    raise UnsupportedError(f'method="{method.name}" {problem}.')


def _refused_weights(support: Support, source: Source) -> str:
    """The argument, if any, that a method without case weights cannot honour."""
    if (rows := source.outcomes()).counts is None:
        return "weights" * source.schema.weighted
    return "weights" if rows.weighted else "" if support.counts else "freq_weights"


def _constant(values: np.ndarray) -> bool:
    first, last = sorted((values.item(0), values.item(-1)))
    return tied(first, last) and tied(float(values.min()), float(values.max()))
