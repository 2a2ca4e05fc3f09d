"""Bootstrap replicates of a basis, each turned to face the estimate, and their intervals.

Only the span of a basis is identified. So each replicate is turned, within its own span, by the
rotation or reflection that brings its standardised scores closest to those of the estimate. That
choice does not depend on the units of the predictors.

Resamples show chance, and not the bias that a method has when its conditions fail. So each interval
also takes in the same reach about the `best` directions, which need no conditions.
"""

from copy import deepcopy
from math import inf
from typing import NamedTuple

import numpy as np
import scipy

from sdrformula.engine.cells import cell_sums, scatter
from sdrformula.engine.fit import Estimate, Fit
from sdrformula.engine.progress import progress
from sdrformula.engine.source import Batch
from sdrformula.engine.spectrum import inverse_root
from sdrformula.engine.types import Matrix, Seed, Tensor, Vector
from sdrformula.errors import SDRError, check_count, check_memory, generator
from sdrformula.inference.draws import sampling_units, with_replacement
from sdrformula.inference.loadings import allow_for_length, loading_factors, standardized_loadings
from sdrformula.inference.resample import (
    Refits,
    Resampler,
    check_refits,
    threaded,
)

PURPOSE = "The bootstrap"
MOST_PAIRS = 200  # resamples that are resampled in turn, for the calibration
EMPTY = 1e-300  # the length of a replicate that selected nothing


class Spread(NamedTuple):
    """A (p, d) estimate and its (b, p, d) aligned replicates, on one scale.

    Attributes
    ----------
    best : (p, d)
        The estimate, turned into the subspace that y needs.
    calibration : (d,)
        Multiplies the spread of the replicates.
    df
        With clusters, the degrees of freedom that they leave.
    unseen : (p, d) or None
        For a column that was not selected, the standard error that it would have had.
    """

    estimate: Matrix
    replicates: Tensor
    best: Matrix
    calibration: Vector
    df: float
    unseen: Matrix | None = None

    def standard_errors(self) -> Matrix:
        return self.replicates.std(axis=0, ddof=1) * self.calibration

    def intervals(self, alpha: float) -> Tensor:
        """(p, d, 2): as far as 1 − alpha of the replicates reach, from the estimate and `best`."""
        errors = np.abs(self.replicates - self.estimate)
        reach = np.quantile(errors, 1 - alpha, axis=0, method="weibull") * self.calibration
        if self.unseen is not None:  # anything within Bonferroni's bound can go unselected
            bound = -scipy.special.ndtri(alpha / 2 / len(reach))
            reach = np.maximum(reach, np.minimum(bound * self.unseen, 1))
        if self.df < inf:  # the spread is itself estimated from few clusters
            reach *= scipy.special.stdtrit(self.df, alpha / 2) / scipy.special.ndtri(alpha / 2)
        low, high = np.sort([self.estimate, self.best], axis=0)
        return np.stack([low - reach, high + reach], axis=-1)


class Replicates(NamedTuple):
    """What the bootstrap found, for the kept predictors.

    Attributes
    ----------
    basis, loadings
        Directions of unit length in the predictors' units, and standardised loadings.
    lengths, best_length : (b, d), (d,)
        Of each replicate and of `best`, over the estimate's, when all have scores of variance 1.
    correlations : (b, d)
        The canonical correlations of each replicate's scores with the estimate's.
    failed
        Resamples that could not be fitted.
    selected : (p,) or None
        For a method that selects, the share of the resamples that kept each column.
    """

    basis: Spread
    loadings: Spread
    lengths: Matrix
    best_length: Vector
    correlations: Matrix
    failed: int
    selected: Vector | None

    def basis_intervals(self, alpha: float) -> Tensor:
        """(p, d, 2): those of `basis`, allowing for the doubt about each direction's length."""
        replicates = self.basis.replicates * self.lengths[:, None]
        free = self.basis._replace(replicates=replicates, best=self.basis.best * self.best_length)
        spread = np.log(np.maximum(self.lengths, EMPTY)).std(axis=0)
        return allow_for_length(self.basis.intervals(alpha), free.intervals(alpha), spread)


def check_request(fit: Fit, d: int, nboot: int) -> None:
    """Refuse a bootstrap that cannot be made."""
    check_count("d", d, 1)
    check_refits("nboot", nboot, 2)
    estimate = fit.basis(d)[fit.estimate.scale.kept]
    if d > fit.estimate.rank:
        raise SDRError(
            f'd={d} is more than the {fit.estimate.rank} that method="{fit.method.name}" can find '
            "in these data. Further directions are arbitrary, and have no standard errors."
        )
    check_memory(f"{nboot} replicates", 12 * nboot * estimate.size, "Lower nboot.")
    fit.source.rows(PURPOSE)


@threaded
def replicate(fit: Fit, d: int, nboot: int, rng: Seed, needed: Matrix | None) -> Replicates:
    """Refit on `nboot` resamples, and align each basis of dimension `d`.

    `needed` has d or more directions that y needs, for the kept columns; or is None.
    """
    estimate, resampler = fit.basis(d)[fit.estimate.scale.kept], Resampler(fit, PURPOSE, d)
    rows, own = resampler.rows, resampler.basis(d)
    own = own * np.sign(np.sum(resampler.to_x(own) * estimate, axis=0))
    own = own / np.sqrt(_covariance(own, rows).diagonal())
    unmix = inverse_root(_covariance(own, rows))  # I, unless the method's scores are correlated
    target = rows.x.T @ rows.weigh(rows.x @ own @ unmix) / rows.n  # Cov(x, whitened scores)

    own_length, kept = np.hypot.reduce(resampler.to_x(own), initial=0.0), np.zeros(len(estimate))

    def facing(bases: Tensor) -> Tensor:
        """The d directions in each whitened span nearest the estimate, above their correlations."""
        u, found, vt = np.linalg.svd(bases.mT @ target, full_matrices=False)
        correlations = np.zeros((*found.shape[:-1], 1, d))
        correlations[..., 0, : found.shape[-1]] = found
        return np.concatenate([bases @ u @ vt @ np.linalg.inv(unmix), correlations], axis=-2)

    def read(refit: Estimate, resample: Batch) -> Tensor:
        # Loadings take the sample's own covariance as their fixed unit; the basis does not.
        basis = refit.basis(d)[..., : refit.rank]
        if refit.selected is not None:
            kept[refit.selected] += 1
        return facing(np.stack([_whitened(basis, resample), _whitened(basis, rows)], axis=-3))

    def scales(refits: Refits) -> tuple[Tensor, Tensor, Matrix]:
        """Unit bases, loadings, and the relative lengths."""
        bases, fixed = resampler.to_x(refits.values[:, :, :-1]).swapaxes(0, 1)
        lengths = np.hypot.reduce(bases, axis=1, initial=0.0)  # hypot cannot overflow
        relative = lengths / own_length
        units = bases / np.maximum(lengths[:, None], EMPTY)
        return units, standardized_loadings(fit, fixed), relative

    # A selection is not calibrated: that would pull an interval's end away from 0.
    random, pairs = generator(rng), min(nboot, MOST_PAIRS) if fit.estimate.selected is None else 0
    replay = deepcopy(random)
    with progress(resampler.purpose, nboot + pairs) as advance:
        first = resampler.run(nboot, with_replacement(rows, random), read, advance)
        first.check("are left out")
        selected = None if fit.estimate.selected is None else kept / len(first.values)
        second = resampler.run(pairs, with_replacement(rows, replay, random), read, advance)
    outcome = "are left out of the calibration" if second.usable else "so there is no calibration"
    second.check(outcome, essential=False)

    once, twice = scales(first), scales(second) if second.usable else None
    _, i, j = np.intersect1d(first.positions, second.positions, return_indices=True)
    df, bessel = inf, 1.0
    if rows.cluster is not None:
        strata = sampling_units(rows)[1]
        df = sum(len(members) - 1 for members in strata)
        bessel = np.sqrt(1 + len(strata) / df)

    best, best_length = estimate, np.ones(d)
    if needed is not None:
        best = resampler.to_x(facing(_whitened(resampler.from_x(needed), rows))[:-1])
        length = np.hypot.reduce(best, initial=0.0)
        best, best_length = best / length, length / own_length

    def spread(k: int, centre: Matrix, best: Matrix) -> Spread:
        factor = np.ones(d)
        if twice is not None:
            factor = _calibration(once[k][i] - centre, twice[k][j] - once[k][i])
        return Spread(centre, once[k], best, bessel * factor, df)

    basis = spread(0, estimate, best)
    loadings = spread(1, *standardized_loadings(fit, np.stack([estimate, best])))
    if selected is not None:
        unseen, factors = _unseen_errors(fit, estimate), loading_factors(fit, estimate)
        basis, loadings = basis._replace(unseen=unseen / factors), loadings._replace(unseen=unseen)
    correlations = np.minimum(first.values[:, 1, -1], 1)
    return Replicates(
        basis, loadings, once[2], best_length, correlations, len(first.failed), selected
    )


def _unseen_errors(fit: Fit, basis: Matrix) -> Matrix:
    """The standard error that each unselected loading would have, if its column were added.

    That is least squares', for a score of y whose R² is that of the direction between the slices.
    It is at most 1, which a column that the selected ones determine would pass.
    """
    rows, scale, codes = fit.source.rows(PURPOSE), fit.estimate.scale, fit.slices.codes
    root = rows.root_weights()
    x = root * (rows.x[:, scale.kept] - scale.mean[scale.kept])
    scores, x = x @ basis, x / np.hypot.reduce(x)
    scores /= np.hypot.reduce(scores)
    sums = cell_sums(root * scores, codes, fit.slices.count)
    r2 = (sums**2).T @ (1 / np.bincount(codes, root[:, 0] ** 2))
    left = 1 - np.sum((scipy.linalg.orth(x[:, basis.any(axis=1)]).T @ x) ** 2, axis=0)
    n = rows.nobs if rows.cluster is None else len(np.unique(rows.cluster))
    noise, information = np.maximum(1 - r2, 1e-12), n * np.outer(left, r2)
    return np.where(basis == 0, np.sqrt(noise / np.maximum(information, noise)), 0)


def _calibration(first: Tensor, second: Tensor) -> Vector:
    """For each direction, the factor that takes the replicates' spread to the estimator's.

    Repeated rows add noise to a kernel, above all to SAVE's, so resamples can scatter more than
    samples do. Resamples of resamples show by how much, but overstate it, as the noise compounds:
    in simulation the root of the ratio of the two spreads gives the true standard error.
    """
    once, twice = (np.sum(errors**2, axis=(0, 1)) + 1e-20 for errors in (first, second))
    return np.asarray((once / twice) ** 0.25)


def _covariance(basis: Tensor, rows: Batch) -> Tensor:
    """Of the scores, about the mean of the original rows."""
    return scatter(rows.x @ basis, rows.weights) / rows.n


def _whitened(basis: Tensor, rows: Batch) -> Tensor:
    """The same span, with scores of covariance I."""
    return basis @ np.linalg.inv(np.linalg.cholesky(_covariance(basis, rows))).mT
