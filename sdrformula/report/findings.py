"""All that a fit found that can be stated without its rows. A saved file holds the same."""

# mypy: disable-error-code="override"
# It takes a cached_property for read-only, and so for no substitute for an attribute.

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sdrformula.data import Dataset, Encoding
from sdrformula.engine.fit import Fit
from sdrformula.engine.progress import progress
from sdrformula.engine.scale import Centre, Scale, project
from sdrformula.engine.source import Schema
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.errors import UnsupportedError
from sdrformula.estimators.forward.auto import AutoEstimate
from sdrformula.estimators.forward.base import ForwardEstimate
from sdrformula.index.directions import BasisErrors, basis_errors
from sdrformula.index.model import IndexModel
from sdrformula.inference.effects import LinkTest, link_test, own_model
from sdrformula.inference.linear import r2_ols
from sdrformula.inference.loadings import loading_factors, uncertainty
from sdrformula.inference.predictor import index_model, prediction_dimension, with_scatter
from sdrformula.inference.selection import evident_dimension
from sdrformula.inference.sufficiency import Sufficiency, tests_of
from sdrformula.report import estimate
from sdrformula.report.adjusted import covariate_grids, glm_sentences
from sdrformula.report.conclusions import conclusions
from sdrformula.report.loadings import Loadings
from sdrformula.report.markup import Page
from sdrformula.report.prediction import Predicts
from sdrformula.report.summary import summary_page


class Outline(NamedTuple):
    """What is known as soon as a fit is made. `dimension` is the method's own choice, if any."""

    method: str
    schema: Schema
    nobs: int
    numdir: int
    centre: Centre
    dimension: int | None
    selected: Codes | None
    ridge: float

    def names(self, positions: Codes) -> list[str]:
        return [self.schema.columns[j] for j in positions.tolist()]

    @property
    def kept(self) -> list[str]:
        return self.names(self.centre.kept)

    @property
    def dropped(self) -> list[str]:
        return self.names(np.delete(np.arange(len(self.schema.columns)), self.centre.kept))


class Findings(ABC):
    """The seam between a result's labels and where its numbers come from.

    Attributes
    ----------
    data
        It turns new rows into x. Only a `Dataset` also has the rows of the fit.
    r2 : (responses, numdir)
    suggested
        How many directions are shown when the user names no d; at least 1.
    page
        The summary.
    """

    outline: Outline
    data: Dataset | Encoding
    call: str
    eigenvalues: Vector | None
    r2: Matrix
    suggested: int
    prediction_dimension: int
    page: Page

    @abstractmethod
    def basis(self, d: int) -> Matrix:
        """(columns, d), as `Fit.basis`."""

    @abstractmethod
    def scaling(self, d: int) -> Matrix:
        """(kept columns, d): what turns each entry of the basis into a standardised loading."""

    @abstractmethod
    def errors(self, d: int) -> BasisErrors | None:
        """Those of the basis, if the method has any."""

    @abstractmethod
    def predictor(self, d: int, interval: str | None = None) -> Predicts:
        """The responses as a function of d scores; with what this kind of `interval` needs."""

    def project(self, matrix: Matrix, columns: list[str], new: Any) -> Any:
        """A frame of (x − mean) @ matrix for `new` rows, or for None those of the fit."""
        mean = self.outline.centre.mean
        return self.data.map_rows(lambda x: project(x, mean, matrix), columns, new)

    def loadings(self, d: int | None, level: float | None = None) -> Loadings:
        """With a `level`, they have their uncertainty if it is known."""
        d = self.suggested if d is None else d
        basis, scaling = self.basis(d)[self.outline.centre.kept], self.scaling(d)
        loadings = Loadings(self.outline.kept, basis * scaling)
        if level and d and (errors := self.errors(d)):
            return loadings._replace(uncertainty=uncertainty(scaling, errors, level))
        return loadings

    def suggested_errors(self) -> BasisErrors:
        """Those of the suggested directions."""
        if (errors := self.errors(self.suggested)) is None:
            raise UnsupportedError(
                f'method="{self.outline.method}" has no standard errors of its own; "auto", "mave" '
                'and "opg" do. Use bootstrap(d), which has bse and conf_int().'
            )
        return errors


class FitFindings(Findings):
    """Each is worked out from the rows when first asked for."""

    data: Dataset

    def __init__(self, fit: Fit, data: Dataset, call: Callable[[], str]) -> None:
        self.fit, self.data, self._call = fit, data, call
        self._errors: dict[int, BasisErrors] = {}
        self._models: dict[int, IndexModel] = {}
        self._scattered: dict[int, Predicts] = {}
        method, source, found, numdir = fit
        ridge = found.scale.ridge if isinstance(found.scale, Scale) else 0.0
        chosen = found.dimension, found.selected, ridge
        self.outline = Outline(method.name, source.schema, fit.nobs, numdir, found.scale, *chosen)

    @cached_property
    def tests(self) -> Sufficiency:
        return tests_of(self.fit)

    @cached_property
    def call(self) -> str:
        return self._call()

    @cached_property
    def eigenvalues(self) -> Vector | None:
        return estimate.eigenvalues(self.fit)

    @cached_property
    def r2(self) -> Matrix:
        return r2_ols(self.fit)

    @cached_property
    @progress("Testing the dimension")
    def suggested(self) -> int:
        return evident_dimension(self.fit, self.tests)

    @cached_property
    @progress("Choosing the scores to predict from")
    def prediction_dimension(self) -> int:
        return prediction_dimension(self.fit)

    @cached_property
    def link_test(self) -> LinkTest:
        return link_test(self.fit)

    @cached_property
    @progress("Summary")
    def page(self) -> Page:
        (grids, sentences), loadings = conclusions(self.tests), self.loadings(None, 0.95)
        if (errors := self.errors(self.suggested)) and errors.note:
            sentences.append(errors.note)
        if isinstance(self.fit.estimate, AutoEstimate):
            (effects, notes), model = covariate_grids(self.fit, self.data), own_model(self.fit, "")
            plain = model.is_glm
            grids, sentences = (
                effects + grids,
                sentences + notes + glm_sentences(self.link_test, plain),
            )
        return summary_page(self.fit, self.data, self.call, self.r2, loadings, (grids, sentences))

    def basis(self, d: int) -> Matrix:
        return self.fit.basis(d)

    def scaling(self, d: int) -> Matrix:
        return loading_factors(self.fit, self.basis(d)[self.outline.centre.kept])

    @progress("Standard errors")
    def errors(self, d: int) -> BasisErrors | None:
        if d not in self._errors and isinstance(found := self.fit.estimate, ForwardEstimate):
            # Those that stand out from noise: by the method's choice, or else by the tests.
            clear = min(found.dimension or 0, d) or self.tests.needed(
                1 if found.dimension == 0 else d
            )
            with own_threads():
                model = found.model(d if found.dimension is None else max(clear, 1))
                self._errors[d] = basis_errors(model, self.basis(d), clear)
        return self._errors.get(d)

    @progress("Fitting the link")
    def predictor(self, d: int, interval: str | None = None) -> Predicts:
        if d not in self._models:
            self._models[d] = index_model(self.fit, d)
        model = self._models[d]
        if interval == "confidence" and not model.at_mode and (d or self.outline.method != "auto"):
            raise UnsupportedError(
                'interval="confidence" must allow for the error in the directions, which only the '
                'model of method="auto" does, up to its own dimension. Use that, or "prediction".'
            )
        if interval != "prediction":
            return model.with_errors if interval else model.predictor
        if d not in self._scattered:
            self._scattered[d] = with_scatter(self.fit, model)
        return self._scattered[d]
