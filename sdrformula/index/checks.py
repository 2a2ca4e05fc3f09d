"""Tests that are read from the linearised model: of its coefficients, and of what it leaves out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy

from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.hypothesis import Mixture, chi2_sf
from sdrformula.engine.spectrum import eigen, pseudo_inverse_root
from sdrformula.engine.subsample import spaced
from sdrformula.engine.threads import tiles
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.index.families import Family, Hazard
from sdrformula.index.laws.base import Component, Scored, converge
from sdrformula.index.laws.rivals import FEW_VALUES
from sdrformula.index.laws.transforms import RESOLUTION
from sdrformula.index.linear import Linear, Part, by_outputs
from sdrformula.index.model import IndexModel
from sdrformula.index.rows import Rows, normal_scores, tally
from sdrformula.index.smooth import Form, coarse_smooth

TREND = 0.8  # the share of the level for a trend: it costs about 3 points of the t test's power
FEW_PATTERNS = 10  # of x, for each entry of the basis
DECISIVE = 1e-20  # a p-value that is not worth making smaller
DECIDED = 1e-3  # a p-value that no further test need lower
MOST_PARTNERS = 20  # among more predictors, one product of two could not stand out
MOST_COLUMNS = 120  # of one block

Shares = Iterable[tuple[float, float]]
"""Each test's share of the level, and its p-value."""


class Checks:
    """Score tests of what a linearised model with indices `u` leaves in its residuals."""

    def __init__(self, linear: Linear, u: Matrix) -> None:
        self.linear, self.u, self.rows = linear, tempered(u), linear.rows
        self.outputs = np.eye(linear.parts[0].k)[None]

    def beyond(self, columns: Matrix) -> Matrix:
        """What the indices and covariates leave of these `columns`: whitened, and tempered."""
        w = self.rows.w / self.rows.w.sum()
        known = np.column_stack([np.ones(len(w)), self.linear.parts[0].fit.u, self.rows.beside])
        weighted = known.T * w
        columns = columns - known @ np.linalg.lstsq(weighted @ known, weighted @ columns)[0]
        return tempered(columns @ pseudo_inverse_root(columns.T * w @ columns, 1e-9))

    def narrow(self, columns: Matrix, outputs: Tensor | None = None) -> float:
        """The F test of adding a few columns to the model."""
        ((total, variances),) = self._scores([columns], outputs)
        statistic, rank, df = float(np.sum(total**2 / variances)), len(total), self.linear.df
        if df == np.inf or not rank:
            return chi2_sf(statistic, rank) if rank else 1.0
        if rank >= df:
            return _mixture(total, variances)
        # The variance was estimated under the null, so it holds the statistic too.
        df += self.rows.cluster is not None
        return float(scipy.special.betaincc(rank / 2, (df - rank) / 2, min(statistic / df, 1)))

    def wide(self, *blocks: Matrix, outputs: Tensor | None = None) -> list[float]:
        """For each block, the test that its many columns all have small effects."""
        return [_mixture(*score) for score in self._scores(blocks, outputs)]

    def _scores(
        self, blocks: Sequence[Matrix], outputs: Tensor | None
    ) -> Iterator[tuple[Vector, Vector]]:
        """Each block's score on the axes of its variance, and the variance along those."""
        part, precision = self.linear.parts[0], self.linear.precisions[0]
        outputs = self.outputs if outputs is None else outputs
        total, (variance, _) = self.linear.score(by_outputs(np.hstack(blocks), outputs))
        information = precision * np.einsum("ikk->i", part.weights)
        # A smoother's own error must not pass for structure in data with next to no noise.
        blurred = part.fit.target.noise and part.fit.basis.bends
        blur = 1 + RESOLUTION**2 * information.sum() / part.rows.w.sum() if blurred else 1
        ends = np.cumsum([0, *(block.shape[1] * outputs.shape[1] for block in blocks)])
        for block, own in zip(blocks, map(slice, ends, ends[1:]), strict=True):
            values, axes = eigen(variance[own, own])
            kept = values > 1e-9 * information @ squared_norms(block)  # or else the model spans it
            yield total[own] @ axes[:, kept], blur * values[kept]

    def products(self, a: Matrix, b: Matrix | None = None) -> Matrix:
        """Each column of `a` times each of `b`, or of `a`; if too many, along some of the rows."""
        most, other = max(MOST_COLUMNS // len(self.outputs[0]), 8), a if b is None else b
        if b is None and a.shape[1] * (a.shape[1] + 1) <= 2 * most:
            i, j = np.triu_indices(a.shape[1])
            return a[:, i] * a[:, j] * np.where(i == j, 1, np.sqrt(2))
        if a.shape[1] * other.shape[1] <= most:
            return by_outputs(a, other[:, :, None])[:, 0]
        landmarks = spaced(len(a), most)
        return (a @ a[landmarks].T) * (other @ other[landmarks].T)

    def spread(self) -> "Checks | None":
        """The like for the size of the residuals; None if their mean fixes that."""
        part, rows = self.linear.parts[0], self.rows
        ties = tally(part.rows.y[:, 0], part.rows.w)[2] / part.rows.w.sum()
        # The residuals of a few values lie in stripes, which no smooth spread describes.
        if not part.fit.target.noise or ties @ ties - 1 / part.rows.w.sum() > 1 / FEW_VALUES:
            return None
        sizes = np.abs(self.linear.residuals[0][:, 0]) / (part.weights[:, 0, 0] + 1e-300)
        sizes /= np.sqrt(1 - self.linear.leverage)
        if np.average(sizes, weights=part.rows.w) < RESOLUTION:
            return None
        scores = normal_scores(sizes, part.rows.w + 1e-300)
        beside = replace(part.rows, absorbed=None, chance=None)
        fit = coarse_smooth(part.fit.u, beside, scores, part.fit.form.apart)
        return Checks(Linear([Part(Component(fit), rows.z[:, :0])]), part.fit.u)


def tempered(w: Matrix) -> Matrix:
    """Rows pulled in to a bounded length, so that no few of them decide a moment."""
    return w / np.sqrt(1 + squared_norms(w) / max(w.shape[1], 1))[:, None]


def simes(tests: Shares) -> float:
    """One p-value from several, by the weighted form of Simes's rule."""
    pvalues, shares = np.array(sorted((pvalue, share) for share, pvalue in tests)).T
    return min(float((pvalues / shares.cumsum()).min()), 1.0)


def _mixture(total: Vector, variances: Vector) -> float:
    """|score|², against the χ² mixture that its variances make."""
    return Mixture.of(variances).sf(float(total @ total), "wood") if len(total) else 1.0


def _quadratic(total: Vector, variance: Matrix) -> tuple[float, int]:
    """total′ variance⁻ total, and the rank."""
    scale = 1 / np.sqrt(variance.diagonal() + 1e-300)
    values, axes = eigen(variance * scale * scale[:, None])
    kept = values > 1e-10
    return float(np.sum((total * scale @ axes[:, kept]) ** 2 / values[kept])), int(kept.sum())


def dimension_pvalue(model: IndexModel, odds: float) -> float:
    """Of the hypothesis that y needs no direction but the model's, given its covariates.

    The residuals are set against the other directions. The log `odds` that a search found for more
    directions join in: under the null hypothesis they pass log k with a chance of at most 1/k.
    """
    share = 0.4 if model.basis.size else TREND
    if (bound := 4 * _bound(odds) / (1 - share)) < DECISIVE:
        return bound
    checks, outside = Checks(model.linear, model.u), model.rows.z @ model.complement
    w, spread = checks.beyond(outside), None if model.named else checks.spread()
    squares = checks.products(w)
    if model.basis.size:
        trends = checks.products(w, np.column_stack([np.ones(len(w)), checks.u]))
        trend, bend = checks.wide(trends, squares)
    else:
        trend, (bend,) = checks.narrow(outside), checks.wide(squares)
    return _shared(share, trend, [bend, _bound(odds), *(spread.wide(w, squares) if spread else [])])


def _shared(share: float, first: float, others: list[float]) -> float:
    return simes([(share, first), *(((1 - share) / len(others), pvalue) for pvalue in others)])


def term_tests(
    model: IndexModel, contrasts: list[Matrix], odds: Callable[[Matrix], float]
) -> list[tuple[float, float]]:
    """For each z-scale contrast C, the p-value for C′B = 0, and Wald's statistic for each df.

    Most of the level goes to Wald's test, which has the covariance of the intervals. The rest is
    for a square, a product or a change in spread that the model has no direction for.

    On few patterns of x, a link that bends can trade a term's effect for its own shape. Wald's test
    is then blind, and the log `odds` against a fit without the term join in.
    """
    contrasts = [np.linalg.qr(contrast).Q for contrast in contrasts]
    checks, z = Checks(model.linear, model.u), model.rows.z
    spread, found = None if model.named else checks.spread(), []
    partners = np.hstack([checks.u, tempered(z)]) if z.shape[1] <= MOST_PARTNERS else checks.u
    bends = model.steering[0].fit.basis.bends
    loose = bends and model.rows.patterns < FEW_PATTERNS * model.basis.size
    width = (partners.shape[1] + 1) * len(checks.outputs[0])
    for some in tiles(len(contrasts), max(MOST_COLUMNS // width, 1)):  # they share their passes
        tested = [checks.beyond(z @ contrast) for contrast in contrasts[some]]
        alone = (checks.products(v, np.hstack([v, checks.u])) for v in tested)
        rest = checks.wide(*alone, *(checks.products(v, partners) for v in tested))
        rest += spread.wide(*tested) if spread else []
        for j, contrast in enumerate(contrasts[some]):
            (trend, size), own = _wald(model, contrast), rest[j :: len(tested)]
            own += [_bound(odds(contrast))] if loose and trend > DECIDED else []
            found.append((np.nan if np.isnan(trend) else _shared(TREND, trend, own), size))
    return found


def _bound(odds: float) -> float:
    return float(np.exp(-max(odds, 0)))


def _wald(model: IndexModel, contrast: Matrix) -> tuple[float, float]:
    """The p-value of C′B = 0 in the linear model, and the statistic for each df."""
    linear, same = model.linear, np.eye(model.basis.shape[1])
    mapping = np.kron(contrast.T @ model.basis, same) @ linear.stretch
    mapping[:, linear.starts[-1] :] += np.kron(contrast.T @ model.complement, same)
    value = (contrast.T @ model.basis).ravel() + mapping @ linear.steps
    statistic, rank = _quadratic(value, linear.covariance.mapped(mapping).total)
    size, df = statistic / max(rank, 1), min(linear.df, 1e9)
    if linear.rows.cluster is not None:  # Hotelling's law, as the whole matrix is estimated
        size, df = size * (df - rank + 1) / df, df - rank + 1
    if df < 1 or np.isnan(linear.covariance.errors(mapping)).any():
        return np.nan, size
    return float(scipy.special.fdtrc(rank, df, size)) if rank else 1.0, size


def link_pvalue(family: Family, rows: Rows) -> float:
    """Of the hypothesis that the GLM in every column is enough; NaN if it leaves too few rows.

    It is tried against bends along its own index (Pregibon 1980), against squares and products of
    the columns, and against effects that differ between groups or change with time.
    """
    z, c = rows.z, rows.beside.shape[1]
    if isinstance(family, Hazard):
        family = Hazard(3)
    every = replace(rows, beside=np.hstack([rows.beside, z]))
    glm = converge(Scored(family), z[:, :0], every, Form(0), {}).parts["mean"]
    linear = Linear([Part(glm, z[:, :0])])
    if min(linear.df, rows.w.sum() - every.beside.shape[1]) < 5:
        return np.nan
    slopes = np.linalg.svd(glm.fit.posterior.coefficients[1 + c :], full_matrices=False).U
    u = z @ slopes[:, : min(family.outputs(rows), 2)]
    checks = Checks(linear, u)
    outputs = checks.outputs[:, : family.outputs(rows)]
    within = u.clip(-4, 4)
    bends = np.hstack([checks.products(within), within**3, np.sin(2 * within)])
    squares = checks.products(tempered(z))
    tests = [checks.narrow(bends, outputs), *checks.wide(squares, outputs=outputs)]
    if isinstance(family, Hazard):
        tests.append(checks.narrow(u, checks.outputs[:, 1:]))
    if rows.group is not None:
        tests += checks.wide(checks.products(np.eye(rows.group_count)[rows.group], checks.u))
    return simes((1 / len(tests), pvalue) for pvalue in tests)
