"""What a saved file holds. Every key is spelt out, so that renaming code cannot change it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sdrformula.data import Dataset, Encoding
from sdrformula.engine.progress import progress
from sdrformula.engine.scale import Centre
from sdrformula.engine.types import Matrix
from sdrformula.errors import FormulaError, SDRError, UnsupportedError, check_count, warn
from sdrformula.index.directions import BasisErrors
from sdrformula.index.predictor import Predictor
from sdrformula.report.findings import Findings, Outline
from sdrformula.report.formats import printable
from sdrformula.report.markup import Grid, Page
from sdrformula.report.prediction import Predicts
from sdrformula.saving.fields import Fields, numbers
from sdrformula.saving.file import FilePath, check_target, damaged, read_file, write_file
from sdrformula.saving.format1 import CentredErrors, OldPredictor
from sdrformula.saving.predictors import read_predictor, write_predictor

# With no direction, the quantiles of the residuals are those of y. Of this many rows they amount to
# 17 numbers, or half; of a dozen, they would give away every value.
FEWEST_ROWS = 34

T = TypeVar("T")


@progress("Saving")
def save_findings(found: Findings, path: FilePath) -> None:
    """Work out all that a loaded model can be asked, and write it."""
    check_target(path)
    encoding = found.data.encoding if isinstance(found.data, Dataset) else found.data
    outline, page = found.outline, found.page
    content = {
        "call": found.call,
        "method": outline.method,
        "nobs": int(outline.nobs),
        "encoding": encoding.to_dict(),
        "mean": numbers(outline.centre.mean),
        "kept": outline.centre.kept.tolist(),
        "selected": None if outline.selected is None else outline.selected.tolist(),
        "ridge": float(outline.ridge),
        "eigenvalues": numbers(found.eigenvalues),
        "r2_ols": numbers(found.r2),
        "dimension": None if outline.dimension is None else int(outline.dimension),
        "suggested": int(found.suggested),
        "directions": [_write_directions(found, d) for d in range(1, outline.numdir + 1)],
        "prediction": _write_predictors(found),
        "summary": {
            "tables": [
                {"title": title, "header": list(header), "rows": list(map(list, rows))}
                for title, header, rows in page.grids
            ],
            "notes": list(page.notes),
            "names": list(page.names),
        },
    }

    def read_back(saved: dict[str, Any]) -> SavedFindings:
        return SavedFindings(
            Fields(saved), Encoding.from_dict(saved["encoding"], encoding.memory.functions)
        )

    write_file(path, content, read_back)


def load_findings(path: FilePath, context: Mapping[str, Any] | None) -> "SavedFindings":
    """Read and check the whole file."""
    saved = Fields(read_file(path))
    try:
        return SavedFindings(saved, Encoding.from_dict(saved.get("encoding", dict), context))
    except FormulaError:  # a function is wanted from the context
        raise
    except (ValueError, OverflowError) as error:
        raise damaged(path, printable(str(error))) from None


def _write_directions(found: Findings, d: int) -> dict[str, Any]:
    errors = found.errors(d)
    return {
        "basis": numbers(found.basis(d)[found.outline.centre.kept]),
        "scaling": numbers(found.scaling(d)),
        "errors": errors and _write_errors(errors),
    }


def _write_errors(errors: BasisErrors) -> dict[str, Any]:
    keys = (
        "centre" if isinstance(errors, CentredErrors) else "tilt",
        "std_error",
        "unit_error",
        "df",
    )
    return {key: numbers(getattr(errors, key)) for key in keys}


def _write_predictors(found: Findings) -> dict[str, Any]:
    """One for each d up to numdir, and for the default; or the reason why the fit has none."""
    default = _attempt(lambda: int(found.prediction_dimension))
    dims = _saved_dimensions(found.outline.numdir, default)
    predictors = [{"d": d} | _write_predictor(found, d, d == default) for d in dims]
    if isinstance(default, str) and found.outline.schema.responses:
        warn(f"Like this fit, the saved model cannot predict by default. {default}")
    return {"default": default, "predictors": predictors}


def _write_predictor(found: Findings, d: int, default: bool) -> dict[str, Any]:
    """Only the default one has what intervals need, which is most of a file."""
    if isinstance(plain := _attempt(partial(found.predictor, d)), str):
        return {"refused": plain}
    if isinstance(plain, OldPredictor):
        return plain.saved
    assert isinstance(plain, Predictor)
    errors: Any = "A saved model has intervals only for its default d."
    scatter = errors
    if default:
        banded, scattered = (
            _attempt(partial(found.predictor, d, kind)) for kind in ("confidence", "prediction")
        )
        scatter, errors = (
            getattr(scattered, "scatter", scattered),
            getattr(banded, "errors", banded),
        )
        if not (d or plain.adjustment.kept.size) and found.outline.nobs < FEWEST_ROWS:
            scatter = "A saved model of so few rows and no direction has no prediction intervals."
        plain = banded if isinstance(banded, Predictor) else plain
    return write_predictor(replace(plain, errors=errors, scatter=scatter))


def _saved_dimensions(numdir: int, default: int | str) -> list[int]:
    return sorted({*range(numdir + 1), 0 if isinstance(default, str) else default})


def _attempt(work: Callable[[], T]) -> T | str:
    try:
        return work()
    except SDRError as error:
        return str(error)


def _unless_refused(value: T | str) -> T:
    if isinstance(value, str):
        raise UnsupportedError(printable(value))
    return value


class SavedFindings(Findings):
    """Those of a file. Anything wrong with it is a ValueError here, and not later."""

    def __init__(self, saved: Fields, encoding: Encoding) -> None:
        schema, numdir = encoding.schema, saved.length("directions")
        size = len(schema.columns)
        centre = Centre(saved.array("mean", size), saved.positions("kept", size))
        self.data, self.call = encoding, saved.get("call", str)
        self.outline = Outline(
            saved.get("method", str),
            schema,
            saved.count("nobs", 1),
            numdir,
            centre,
            saved.count("dimension", 0, centre.p) if saved.has("dimension") else None,
            saved.positions("selected", size) if saved.has("selected") else None,
            float(saved.array("ridge")),
        )
        self.eigenvalues = None
        if saved.has("eigenvalues"):
            self.eigenvalues = saved.array("eigenvalues", centre.p, gaps=True)
        self.r2 = saved.array("r2_ols", len(schema.responses), numdir, gaps=True)
        self.suggested = saved.count("suggested", 1, numdir)
        self.page = _read_page(saved.child("summary"))
        none = np.empty((centre.p, 0))
        self._bases, self._scalings = [none], [none]
        self._errors: list[BasisErrors | None] = [None]
        for d, own in enumerate(saved.children("directions"), 1):
            self._bases.append(basis := own.array("basis", centre.p, d))
            self._scalings.append(own.array("scaling", centre.p, d, gaps=True))
            errors = _read_errors(own.child("errors"), basis) if own.has("errors") else None
            self._errors.append(errors)
        self._default, self._predictors = _read_predictors(saved.child("prediction"), self.outline)

    @property
    def prediction_dimension(self) -> int:  # type: ignore[override]  # nothing sets it
        return _unless_refused(self._default)

    def basis(self, d: int) -> Matrix:
        check_count("d", d, 0)
        if d > self.outline.numdir:
            raise self._beyond(d)
        basis = np.zeros((len(self.outline.centre.mean), d))
        basis[self.outline.centre.kept] = self._bases[d]
        return basis

    def scaling(self, d: int) -> Matrix:
        return self._scalings[d]

    def errors(self, d: int) -> BasisErrors | None:
        return self._errors[d]

    def predictor(self, d: int, interval: str | None = None) -> Predicts:
        check_count("d", d, 0)
        if d not in self._predictors:
            raise self._beyond(d)
        return _unless_refused(self._predictors[d])

    def _beyond(self, d: int) -> SDRError:
        return SDRError(
            f"d={d} is more than the {self.outline.numdir} directions that were saved. Refit with "
            "a larger numdir, and save that."
        )


def _read_errors(saved: Fields, basis: Matrix) -> BasisErrors:
    keys = ("std_error", "unit_error", "df")
    std_error, unit_error, df = (saved.array(key, *basis.shape, gaps=True) for key in keys)
    if "centre" not in saved.values:
        return BasisErrors(
            basis, std_error, unit_error, df, saved.array("tilt", len(basis.T), gaps=True)
        )
    centre = saved.array("centre", *basis.shape, gaps=True)
    return CentredErrors(basis, std_error, unit_error, df, np.zeros(len(basis.T)), centre=centre)


def _read_predictors(
    saved: Fields, outline: Outline
) -> tuple[int | str, dict[int, Predicts | str]]:
    most, predictors = outline.centre.p, dict[int, Predicts | str]()
    default = saved.values.get("default")
    default = default if isinstance(default, str) else saved.count("default", 0, most)
    for own in saved.children("predictors"):
        d = own.count("d", 0, most)
        if "refused" in own.values:
            predictors[d] = own.get("refused", str)
        elif "spread" in own.values:
            predictors[d] = OldPredictor(own, d, outline.centre.mean, outline.schema)
        else:
            predictors[d] = read_predictor(own, d, outline.schema)
    if sorted(predictors) != _saved_dimensions(outline.numdir, default):
        raise saved.wrong("predictors", "one for each d up to numdir, and for the default")
    return default, predictors


def _read_page(saved: Fields) -> Page:
    grids = []
    for table in saved.children("tables"):
        header, rows = table.list_of("header", str), table.list_of("rows", list)
        widths, kinds = {*map(len, rows)}, {type(cell) for row in rows for cell in row}
        if widths != {len(header) or 2} or kinds != {str}:
            raise table.wrong("rows", "rows of text, each as long as the header")
        grids.append(Grid(table.get("title", str), header, rows))
    return Page([], grids, saved.list_of("notes", str), saved.list_of("names", str))
