"""Products of a model's residuals with functions T of x, and their law under the null.

The total is t = T̃′r, for T̃ what the spline in u leaves of T. Row i's term in it is
sᵢ = T̃ᵢeᵢ − (T̃′J)ψᵢ, where ψᵢ is its influence on the basis. Totals add over parts of the rows.
"""

from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from sdrformula.engine.cells import times
from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.hypothesis import chi2_sf
from sdrformula.engine.types import Matrix, Vector
from sdrformula.index.checks import simes
from sdrformula.inference.sufficiency.model import NullModel, row_products

# What a spline cannot resolve, as a share of a feature's spread. Without this floor, data with no
# noise would reject a true model for the spline's own error.
RESOLUTION = 0.05


def resolved(model: NullModel) -> Vector:
    """For each feature, the share of its residuals that the spline's own error cannot be."""
    # A measure of spread is only as well resolved as the features that it was made from.
    noise, sample = model.noise, model.sample
    parents = [noise[j] for j in sample.continuous] + [noise[[*p]].min() for p in sample.pairs]
    noise = np.append(noise[: sample.features.shape[1]], parents)
    return noise / np.hypot(noise, RESOLUTION * bool(model.basis.size))


class Scores:
    """The totals t, and the terms sᵢ, of one model for any T, which is times the root weights."""

    def __init__(self, model: NullModel) -> None:
        self.model, self.residuals = model, model.final_residuals * resolved(model)[:, None]

    @cached_property
    def errors(self) -> list[Matrix]:
        """As seen and, for a discrete response, as expected. A test must reject under both."""
        model, sample = self.model, self.model.sample
        doubted = sample.discrete and sample.cluster is None
        return [model.errors, _expected(model)] if doubted else [model.errors]

    @cached_property
    def _influences(self) -> list[Matrix]:
        return [times(self.model.basis_scores(e), self.model.covariance) for e in self.errors]

    def terms(self, k: int, centred: Matrix) -> list[Matrix]:
        """Feature k's terms for each row or cluster, from each kind of `errors`."""
        shift, terms = self.model.jacobian[k].T @ centred, []
        for errors, influence in zip(self.errors, self._influences, strict=True):
            rows = centred * errors[k][:, None]
            if shift.size:
                rows -= times(influence, shift)
            terms.append(self.model.sample.by_cluster(rows))
        return terms


def _expected(model: NullModel) -> Matrix:
    """Errors of the size that is expected given u, whatever was seen.

    A rare level may hold no rare event. Its residuals are then all small and of one sign, and their
    own squares would make that look significant.
    """
    squares = model.errors.T**2
    hazards, root = model.sample.hazards, model.sample.root
    variance = hazards.rows.w[:, None] if hazards else model.smoothed(squares / root) * root
    # A row's errors are scaled together, or those of many classes would all come to look alike.
    expected = np.maximum(variance, 0).sum(axis=1)
    return model.errors * np.sqrt(expected / (squares.sum(axis=1) + 1e-300))


class SignFlips(NamedTuple):
    """|t|², for T of any width, against its law under random signs on the terms.

    With G the inner products of the terms, and G₀ that with a zero diagonal, the cumulants are
    tr G, 2 tr G₀² and 8 tr G₀³. For a wide T they are taken from the first part of the rows alone.

    Each part has much the same smoothing error, which would add up faster than the noise. So each
    later one brings an `allowance` for it, larger the nearer its spline is to saturation.
    """

    total: Vector
    traces: Matrix | None  # tr G, tr G₀² and tr G₀³ (3, kinds), of the part where they are largest
    trace: Vector | float = 0.0  # tr G, over all the parts
    allowance: float = 0.0

    @classmethod
    def of(cls, scores: Scores, features: range, t: Matrix, first: bool) -> "SignFlips":
        total = (scores.residuals[features] @ t).ravel()
        allowance = 0.0 if first else scores.model.saturation**2 / 2
        # A step on the basis takes up little of a wide T, but of a narrow one a share that varies.
        if not first and t.shape[1] > 2 * scores.model.basis.size:
            return cls(total, None, allowance=allowance)
        centred = scores.model.centred(t)
        terms = zip(*(scores.terms(k, centred) for k in features), strict=True)
        joined = (s[0] if len(s) == 1 else np.hstack(s) for s in terms)
        traces = np.array([_traces(s, scores.model.sample.repeats) for s in joined]).T
        return cls(total, traces, traces[0], allowance)

    @classmethod
    def roughly(cls, scores: Scores, features: range, t: Matrix) -> "SignFlips":
        """As if nothing had been fitted. That overstates the variance, but little if T is wide.

        Three digits of the law are enough, so its sums are in single precision.
        """
        sample, traces = scores.model.sample, []
        for errors in scores.errors:
            terms = sample.by_cluster(row_products(errors[features].T, t))
            traces.append(_traces(terms.astype(np.float32), sample.repeats))
        found = np.array(traces, dtype=float).T
        return cls((scores.residuals[features] @ t).ravel(), found, found[0])

    def merge(self, other: "SignFlips") -> "SignFlips":
        assert self.traces is not None
        more = self.traces if other.traces is None else other.traces
        if other.total.shape != self.total.shape or more.shape != self.traces.shape:
            return self  # that part lacks a class or a group
        largest, trace = max(self.traces, more, key=itemgetter((0, 0))), self.trace + more[0]
        return SignFlips(self.total + other.total, largest, trace, self.allowance + other.allowance)

    def pvalue(self) -> float:
        """From the shifted and scaled χ², on at least 1 df, that has those cumulants."""
        assert self.traces is not None
        trace, squares, cubes = self.traces
        if squares[0] <= 1e-12 * trace[0] ** 2 or trace[0] < 1e-12:  # the model leaves nothing of T
            return 1.0
        sd = np.sqrt(2 * np.maximum(squares, 1e-60))
        df = np.maximum(8 / np.maximum(8 * cubes / sd**3, 0.01) ** 2, 1)
        ratio = self.total @ self.total / (self.trace * (1 + self.allowance) + 1e-60)
        return max(map(chi2_sf, df + (ratio - 1) * trace / sd * np.sqrt(2 * df), df))


def _traces(terms: Matrix, repeats: Vector | None = None) -> tuple[float, float, float]:
    """tr G, tr G₀² and tr G₀³, from the smaller Gram matrix. The terms are overwritten.

    A row holds the squares of its `repeats`, each of which has an entry on the diagonal of G.
    """
    own = squared_norms(terms)
    each = own if repeats is None else own / repeats
    if len(terms) <= terms.shape[1]:
        gram, twins = terms @ terms.T, own - each
        np.fill_diagonal(gram, twins)
        cubes = np.vdot(gram @ gram, gram) - twins @ each**2
        return own.sum(), float(np.vdot(gram, gram) + twins @ each), float(cubes)
    gram = terms.T @ terms
    terms *= np.sqrt(each)[:, None]
    cubes = np.vdot(gram @ gram - 3 * (terms.T @ terms), gram) + 2 * own @ each**2
    return own.sum(), float(np.vdot(gram, gram) - own @ each), float(cubes)


class Statistic(Protocol):
    """Evidence from some of the rows, which that of others can join."""

    def merge(self, other: Any) -> "Statistic": ...

    def pvalue(self) -> float: ...


Block = tuple[float, Statistic]  # with its share of the level


def merged(first: list[Block], later: list[Block]) -> list[Block]:
    """The same blocks on more rows. A part that lacks some kind of feature adds nothing."""
    if len(later) != len(first):
        return first
    pairs = zip(first, later, strict=True)
    return [(share, a.merge(b)) for (share, a), (_, b) in pairs]


def combined(blocks: Sequence[Block]) -> float:
    """One p-value from those of several blocks, by the weighted form of Simes's rule.

    It is valid for any of a test's blocks, and can only fall as the others join.
    """
    return simes((share, block.pvalue()) for share, block in blocks)
