"""Refit a method on many altered copies of its rows: the engine of every resampling procedure.

A procedure says how to `draw` copies and what to `read` from each refit. Methods that can take a
whole stack of copies get them a few megabytes at a time; the others are refitted one by one.
"""

from collections.abc import Callable
from copy import copy
from functools import wraps
from itertools import chain
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from sdrformula.engine.cells import cell_members, indicator
from sdrformula.engine.counts import parent_rows, repeated
from sdrformula.engine.fit import Estimate, Fit, Spectrum, fit_method
from sdrformula.engine.progress import Advance
from sdrformula.engine.source import Batch, MemorySource, Schema
from sdrformula.engine.threads import share_out, threads_for
from sdrformula.engine.types import Codes, Matrix, Tensor
from sdrformula.errors import DataError, TooLargeError, UnsupportedError, check_count, warn
from sdrformula.inference.stacks import can_stack, fit_stack

P = ParamSpec("P")
T = TypeVar("T")

# A stack fills a core's cache; but copies share the cost of slicing y, so large ones go in eights.
CACHED_VALUES, LEAST_COPIES, MOST_VALUES = 2**16, 8, 2**21

MOST_REFITS = 10**6  # minutes for the smallest fit, and a Monte Carlo error under 0.001

Draw = Callable[[int], Batch]
"""Makes b copies: x is (b, n, p); weights, of mean 1, and counts are None, (n,) or (b, n)."""

Read = Callable[[Estimate, Batch], Tensor]
"""Takes numbers from a refit and its rows, which may both be stacked."""


class Refits(NamedTuple):
    """What was read from each refit that succeeded, which ones those are, and why others failed."""

    values: Tensor
    positions: Codes
    failed: list[str]

    @property
    def usable(self) -> bool:
        """Whether most refits succeeded."""
        return len(self.values) > len(self.failed)

    def check(self, outcome: str, essential: bool = True) -> None:
        """Warn of any failure, saying its `outcome`; refuse if most `essential` refits failed."""
        if not self.failed:
            return
        count, why = len(self.failed), self.failed[0]
        what = f"{count} of {count + len(self.values)} resamples could not be fitted"
        if essential and not self.usable:
            raise DataError(f"{what}. In the first: {why}")
        warn(f"{what}, and {outcome}. In the first: {why}")


class Resampler:
    """The rows of a fit, ready to be altered and refitted. A refit must show `d` directions.

    Attributes
    ----------
    rows : Batch
        With the kept columns only, centred within groups, and standardised if the method stacks.
    slices : Slices or None
        Those of the fit, which a stack keeps.
    """

    def __init__(self, fit: Fit, purpose: str, d: int = 1) -> None:
        self.fit, self.purpose, self.d = fit, purpose, d
        rows, scale = fit.source.rows(purpose), fit.estimate.scale
        x = rows.x[:, scale.kept] - scale.mean[scale.kept]
        if rows.group is not None:
            member = indicator(rows.group, len(fit.source.schema.groups))
            means = (member @ rows.weigh(x)) / (member @ rows.weigh(np.ones((rows.n, 1))))
            x -= means[rows.group]
        self._whiten: Matrix | None = None
        self.slices = fit.estimate.slices
        if can_stack(fit):
            self._whiten = fit.spectrum.scale.whiten[scale.kept]
            x = x @ self._whiten
        self.rows = rows.with_x(np.ascontiguousarray(x))

    def with_rows(self, rows: Batch, parents: Codes) -> "Resampler":
        """For copies of other `rows`, each of which has the outcomes of its parent among ours."""
        other = copy(self)
        other.rows = rows
        if self.slices is not None:
            other.slices = self.slices.take(parents)
        return other

    def unrolled(self, remedy: str) -> "Resampler":
        """With a row for each observation."""
        if self.rows.counts is None:
            return self
        parents = parent_rows(self.rows, self.purpose, remedy)
        return self.with_rows(repeated(self.rows, parents), parents)

    def basis(self, d: int) -> Matrix:
        """The fit's own first `d` directions, for the columns of `rows`."""
        estimate = self.fit.estimate
        if self._whiten is not None:
            return self.fit.spectrum.vectors[:, :d]
        return estimate.basis(d)[estimate.scale.kept]

    def to_x(self, basis: Tensor) -> Tensor:
        """Directions for the columns of `rows`, as directions for the user's columns."""
        return basis if self._whiten is None else self._whiten @ basis

    def from_x(self, basis: Matrix) -> Matrix:
        """The reverse of `to_x`."""
        return basis if self._whiten is None else np.asarray(np.linalg.solve(self._whiten, basis))

    def run(self, count: int, draw: Draw, read: Read, advance: Advance, extra: int = 0) -> Refits:
        """Refit on `count` copies of the rows, which have `extra` more columns."""
        schema, (n, p) = self.fit.source.schema, self.rows.x.shape
        schema = schema.of_columns(self.fit.estimate.scale.kept.tolist())
        schema = schema._replace(columns=schema.columns + ("noise",) * extra)
        height = 1
        if self._whiten is not None:
            cells = 1 if self.slices is None else self.slices.count
            size = (p + extra) * (n + (p + extra) * cells)
            height = max(1, CACHED_VALUES // size, min(LEAST_COPIES, MOST_VALUES // size))

        def refit(copies: Batch) -> list[Tensor | str]:
            results = self._refit(copies, schema, read)
            advance(len(results))
            return results

        stacks = (draw(min(height, count - start)) for start in range(0, count, height))
        # Other fits use the threads themselves, and a user's kernel may not be safe in them.
        results = list(chain(*(map if height == 1 else share_out)(refit, stacks)))
        positions = np.flatnonzero([not isinstance(result, str) for result in results])
        failed = [result for result in results if isinstance(result, str)]
        return Refits(np.array([results[i] for i in positions]), positions, failed)

    def _refit(self, copies: Batch, schema: Schema, read: Read) -> list[Tensor | str]:
        """For each copy, what `read` gives, or the reason why the fit failed."""
        each = range(len(copies.x))
        if self._whiten is not None:
            try:
                with np.errstate(divide="ignore", invalid="ignore"):
                    stack, sound = fit_stack(self.fit.method, copies, schema, self.slices, self.d)
                    values = read(stack, copies)
            except np.linalg.LinAlgError:
                pass  # one degenerate copy stops the whole stack, so find it below
            else:
                return [
                    values[i] if sound[i] else self._refit_one(copies, i, schema, read)
                    for i in each
                ]
        return [self._refit_one(copies, i, schema, read) for i in each]

    def _refit_one(self, copies: Batch, i: int, schema: Schema, read: Read) -> Tensor | str:
        method, rows = self.fit.method, copies.with_x(copies.x[i])
        if rows.weights is not None and rows.weights.ndim > 1:
            weights = rows.weights[i]
            if rows.counts is not None:
                rows = rows.replace(weights=weights, counts=rows.counts[i]).take(weights > 0)
            elif method.support.weights:
                rows = rows.replace(weights=weights).take(weights > 0)
                schema = schema._replace(weighted=True)
            else:  # then the weights are a bootstrap's counts, times a constant
                counts = np.rint(weights / weights[weights > 0].min())
                repeats = np.arange(rows.n).repeat(counts.astype(np.intp))
                rows = rows.replace(weights=None).take(repeats)
        try:
            refit = fit_method(method, MemorySource(rows, schema), self.fit.numdir)
            lack = self._lack(refit.estimate, schema)
            return lack or read(refit.estimate, refit.source.rows(self.purpose))
        except (DataError, np.linalg.LinAlgError) as error:
            return str(error)

    def _lack(self, refit: Estimate, schema: Schema) -> str:
        """Why a refit cannot be set beside the fit; "" if it can."""
        if refit.selected is not None:  # to leave out columns, or all of them, is its answer
            return ""
        if len(lost := np.setdiff1d(np.arange(len(schema.columns)), refit.scale.kept)):
            name = schema.columns[lost[0]]
            return f"The column {name!r} is constant or aliased. Merge rare levels, or drop it."
        if refit.rank < self.d:
            return f"A class or value of y is lost, so there are not {self.d} directions."
        return ""


def threaded(procedure: Callable[Concatenate[Fit, P], T]) -> Callable[Concatenate[Fit, P], T]:
    """Let a procedure refit large stacks side by side. BLAS must not wake at any point in it."""

    @wraps(procedure)
    def run(fit: Fit, /, *args: P.args, **kwargs: P.kwargs) -> T:
        # A stack holds several copies of the rows, so threads pay at a quarter of the usual n.
        with threads_for(4 * fit.source.n, fit.estimate.scale.p):
            return procedure(fit, *args, **kwargs)

    return run


def group_members(rows: Batch) -> list[Codes]:
    """The positions of each group's rows; without groups, of all the rows."""
    return [np.arange(rows.n)] if rows.group is None else cell_members(rows.group)


def need_spectrum(fit: Fit, purpose: str) -> Spectrum:
    """The estimate, for a procedure that needs eigenvalues."""
    if not isinstance(fit.estimate, Spectrum):
        raise UnsupportedError(
            f'{purpose} needs a kernel of moments, and method="{fit.method.name}" has '
            'none. Use select_dimension(), with by="cv" if need be.'
        )
    return fit.estimate


def check_refits(option: str, count: int, least: int) -> None:
    """Refuse a number of resamples that is not whole, or is too small or too large."""
    check_count(option, count, least)
    if count > MOST_REFITS:
        raise TooLargeError(
            f"{option}={count} is over the limit of {MOST_REFITS:,}. Lower {option}."
        )
