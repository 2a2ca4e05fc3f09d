"""The null model: each feature of y is a smooth function of u = zB, of its own in each group."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from sdrformula.engine.cells import times
from sdrformula.engine.hermite import squared_norms
from sdrformula.engine.hypothesis import chi2_sf
from sdrformula.engine.progress import tick
from sdrformula.engine.spectrum import inverse_root, nearest_orthonormal
from sdrformula.engine.types import Codes, Matrix, Tensor, Vector
from sdrformula.index.checks import tempered
from sdrformula.inference.sufficiency.censored import smooth_hazards
from sdrformula.inference.sufficiency.polyharmonic import PenalisedFit, Spline, spread_knots
from sdrformula.inference.sufficiency.sample import Sample

DAMPING = 5.0  # added to the information, so that no step runs far along a flat direction
SETTLED = 0.05  # a fall in deviance, for each free coordinate, too small to matter
MOST_KNOTS = 150
MOST_LEVERAGE = 0.95
SURPRISE = 0.05  # the level at which equal variances are given up, at a small cost in power


def choose_knots(sample: Sample, basis: Matrix, richness: float = 1.0) -> list[Codes]:
    """For each group, `richness` times the usual number of its rows, but at most a quarter."""
    knots = []
    for rows, n in zip(sample.groups, sample.sizes, strict=True):
        count = min(richness * _usual_knots(n, basis.shape[1]), n / 4 + 1, MOST_KNOTS)
        knots.append(spread_knots(sample.z[rows] @ basis, round(count)))
    return knots


def _usual_knots(n: float, d: int) -> int:
    return int(min(3 * n ** (d / (d + 3)), 20 * d)) + 1 if d else 0


class NullModel:
    """The fit at one orthonormal `basis`. Whatever has a row for each row is times its root weight.

    Attributes
    ----------
    features : (n, k)
        The sample's, and then measures of spread and correlation made from their residuals.
    deviances : (k,)
        −2 log restricted likelihood. The lower their sum, `deviance`, the better the basis.
    saturation : float
        Near 1 if some feature needs more knots than there are.
    """

    def __init__(self, sample: Sample, basis: Matrix, knots: list[Codes] | None = None) -> None:
        tick()
        self.sample, self.basis, self.u = sample, basis, times(sample.z, basis)
        self.knots = choose_knots(sample, basis) if knots is None else knots
        self.sample = sample = self._linearised(sample)
        each = zip(sample.groups, self.knots, sample.sizes, strict=True)
        self.splines = [
            (rows, Spline(self.u[rows], own, sample.root[rows], sample.worth, n))
            for rows, own, n in each
        ]
        self.features = sample.root * sample.features
        self._smooths = [self._smooth(self.features, sample.floor)]
        self.saturation = max(float(smooth.saturation.max()) for smooth in self._smooths[0])
        if sample.continuous:
            self._add_spreads()
        self.deviances = np.hstack([sum(fit.deviance for fit in own) for own in self._smooths])
        self.deviance = float(self.deviances.sum())
        self.deviance += sample.hazards.offset if sample.hazards else 0.0

    def _linearised(self, sample: Sample) -> Sample:
        """The least-squares problem for these indices: the sample's own, unless y is censored."""
        if sample.hazards is None:
            return sample
        fit = smooth_hazards(sample.hazards, sample.groups, self.u, self.knots)
        return replace(sample, features=fit.response, root=fit.root, hazards=fit)

    @property
    def index(self) -> Matrix:
        """The scores along which the fit varies."""
        return self.u

    @property
    def richness(self) -> float:
        """The `richness` of `choose_knots` that would give as many knots as it has, or more."""
        pairs = zip(self.sample.sizes, self.knots, strict=True)
        d = self.basis.shape[1]
        return max([1, *(len(own) / _usual_knots(n, d) for n, own in pairs if d)])

    def on(self, sample: Sample, basis: Matrix) -> "NullModel":
        """As rich a model, of other rows or on another basis."""
        return NullModel(sample, basis, choose_knots(sample, basis, self.richness))

    def _add_spreads(self) -> None:
        """|ε| − s(u)ε for s the mean sign of ε, which an error in the fitted mean does not move."""
        sample, root = self.sample, self.sample.root
        errors = (self.features - self._fitted(self._smooths[0])) / root
        own = errors[:, sample.continuous]
        signs = (self.smoothed(root * np.sign(own)) / root).clip(-1, 1)
        products = [errors[:, [j]] * errors[:, [k]] for j, k in sample.pairs]
        spreads = root * np.hstack([np.abs(own) - signs * own, *products])
        # They change with the basis, so each is judged against its own variance.
        centred = spreads - root * (root.T @ spreads) / sample.nobs
        spreads /= np.sqrt(squared_norms(centred.T) / sample.nobs) + 1e-100
        self._smooths.append(self._smooth(spreads))
        self.features = np.hstack([self.features, spreads])

    def _smooth(self, values: Matrix, floor: Vector | float = 0.0) -> list[PenalisedFit]:
        standardised = self.sample.hazards is not None
        return [spline.smooth(values[rows], standardised, floor) for rows, spline in self.splines]

    def _fitted(self, smooths: list[PenalisedFit]) -> Matrix:
        pairs = zip(self.splines, smooths, strict=True)
        return _stack([spline.fitted(smooth.coefficients) for (_, spline), smooth in pairs])

    @property
    def fitted(self) -> Matrix:
        """The penalised fit of each feature."""
        return np.hstack([self._fitted(smooths) for smooths in self._smooths])

    def smoothed(self, values: Matrix) -> Matrix:
        """The penalised fit of each column."""
        return self._fitted(self._smooth(values))

    def centred(self, values: Matrix) -> Matrix:
        """What the unpenalised spline in u leaves of each column."""
        return _stack([spline.residuals(values[rows]) for rows, spline in self.splines])

    # The linear model for a small change in the basis

    @cached_property
    def complement(self) -> Matrix:
        """W, (p, p − d): the basis may move to B + Wδ."""
        return np.linalg.qr(self.basis, mode="complete").Q[:, self.basis.shape[1] :]

    @cached_property
    def _errors(self) -> tuple[Matrix, Vector]:
        errors = self.centred(self.features)
        if self.sample.hazards:  # Pearson's residuals
            return errors, np.ones(1)
        return errors, np.sqrt(squared_norms(errors.T) / self.sample.nobs) + 1e-6

    @property
    def noise(self) -> Vector:
        """Each feature's residual standard deviation."""
        return self._errors[1]

    @cached_property
    def unit(self) -> Vector:
        """Each feature's `noise`, with the sample's `floor`, for a row of its `worth`."""
        variance = self.noise**2
        variance[: len(self.sample.floor)] += self.sample.floor
        return np.sqrt(variance / self.sample.worth)

    @cached_property
    def residuals(self) -> Matrix:
        """(k, n), in units of the noise."""
        return np.ascontiguousarray((self._errors[0] / self.unit).T)

    @cached_property
    def slopes(self) -> Tensor:
        """(k, d, n): the gradient in u of each feature's penalised fit, in the same units."""
        return np.dstack(
            [
                spline.gradients(np.hstack([fit.coefficients for fit in smooths]) / self.unit)
                for (_, spline), *smooths in zip(self.splines, *self._smooths, strict=True)
            ]
        )

    @cached_property
    def jacobian(self) -> list[Matrix]:
        """For each feature, how δ moves its fit, less what a change in the spline could do."""
        w = times(self.sample.z, self.complement)
        return [self.centred(row_products(w, slopes.T)) for slopes in self.slopes]

    @cached_property
    def normal_equations(self) -> tuple[Matrix, Vector]:
        """The information about δ, and its score: ΣJ′J and ΣJ′r, without forming each J."""
        w, slopes = times(self.sample.z, self.complement), self.slopes
        d, q = slopes.shape[1], w.shape[1]
        blocks, weights = np.empty((q, d, q, d)), np.einsum("kai,kbi->abi", slopes, slopes)
        for a, b in combinations_with_replacement(range(d), 2):
            blocks[:, a, :, b] = blocks[:, b, :, a] = w.T * weights[a, b] @ w
        information = blocks.reshape(q * d, q * d)
        for own in slopes if d and q else ():
            products = row_products(w, own.T)
            for rows, spline in self.splines:
                shared = spline.effects(products[rows])
                information -= shared.T @ shared
        score = w.T @ np.einsum("kai,ki->ia", slopes, self.residuals)
        return information, score.ravel()

    def moved(self, step: Vector) -> Matrix:
        """The orthonormal basis nearest to B + Wδ, which keeps the meaning of each index."""
        change = self.complement @ step.reshape(self.complement.shape[1], self.basis.shape[1])
        return nearest_orthonormal(self.basis + change)

    def refined(self, steps: int, needed: float = np.inf) -> "NullModel":
        """After Gauss-Newton steps, which end when the basis is well within its sampling error.

        They also end when the deviance is too far above what is `needed` to get there.
        """
        model = self
        settled = SETTLED * self.complement.shape[1] * self.basis.shape[1]
        for _ in range(steps if settled else 0):
            information, score = model.normal_equations
            damping = DAMPING + 1e-9 * information.trace()
            step = np.linalg.solve(information + damping * np.eye(len(score)), score)
            if step @ score < max(settled, (model.deviance - needed) / steps):
                break
            tries = (NullModel(model.sample, model.moved(a * step), model.knots) for a in (1, 0.3))
            better = next((new for new in tries if new.deviance < model.deviance), model)
            model, gain = better, model.deviance - better.deviance
            if gain < settled:
                break
        return model

    # Inference, once one more step has been taken in that linear model

    @cached_property
    def covariance(self) -> Matrix:
        """The inverse of the information."""
        # From the Jacobian itself: a difference of sums loses the digits of a flat direction.
        information = np.asarray(sum(j.T @ j for j in self.jacobian))
        floor = 1e-6 + 1e-13 * information.trace()
        return np.linalg.inv(information + floor * np.eye(len(information)))

    @cached_property
    def step(self) -> Vector:
        """δ, by least squares."""
        return self.covariance @ self.normal_equations[1]

    @cached_property
    def final_residuals(self) -> Matrix:
        """(k, n): orthogonal to the spline and to the Jacobian."""
        return self.residuals - np.array([jacobian @ self.step for jacobian in self.jacobian])

    @cached_property
    def errors(self) -> Matrix:
        """The final residuals, enlarged by what fitting took from them."""
        return self.enlarged(self.final_residuals)

    @property
    def residual_df(self) -> float:
        """Of the first feature."""
        return float(self.sample.nobs - self.sample.counts @ self.leverage[0]) + 1e-6

    @cached_property
    def leverage(self) -> Matrix:
        """(k, n): that of one observation of each row."""
        in_splines = np.hstack([squared_norms(spline.columns) for _, spline in self.splines])
        in_basis = [np.einsum("ij,ij->i", times(j, self.covariance), j) for j in self.jacobian]
        return (in_splines + np.array(in_basis)) / self.sample.counts

    @property
    def kurtosis(self) -> float:
        """The greatest among the features' errors."""
        squares, sample = self.errors**2, self.sample
        fourth = squares**2 @ (sample.nobs / sample.counts)
        return float(np.max(fourth / (squares.sum(axis=1) ** 2 + 1e-300)))

    @cached_property
    def spread(self) -> Vector:
        """Relative variances of the first feature: 1, unless they follow u or the weights."""
        sample, root = self.sample, np.sqrt(self.sample.counts)[:, None]
        squares, u = self.errors[0] ** 2 / sample.counts, tempered(self.index)
        design = root * np.hstack([np.ones_like(root), u, u**2, np.log(sample.root / root)])
        logs = root[:, 0] * np.log(squares + sample.counts @ squares / sample.nobs / 10 + 1e-300)
        logs -= root[:, 0] * (logs @ root) / sample.nobs
        coefficients, _, rank, _ = np.linalg.lstsq(design, logs, rcond=1e-6)
        fitted = design @ coefficients
        statistic = self.residual_df * (fitted @ fitted) / (logs @ logs + 1e-300)
        unequal = rank > 1 and chi2_sf(statistic, rank - 1) < SURPRISE
        return np.exp(unequal * fitted / root[:, 0])

    def partialled(self, columns: Sequence[Matrix]) -> list[Matrix]:
        """What the spline and a step on the basis leave of some columns for each feature."""
        pairs = list(zip(self.jacobian, map(self.centred, columns), strict=True))
        step = self.covariance @ sum(jacobian.T @ own for jacobian, own in pairs)
        return [own - times(jacobian, step) for jacobian, own in pairs]

    def beyond(self, outside: Matrix) -> tuple[Matrix, Vector]:
        """Orthonormal A, and Aδ less the value at which B + Wδ has nothing along `outside`."""
        overlap, d = outside.T @ self.complement, self.basis.shape[1]
        whiten = inverse_root(overlap @ overlap.T)
        contrast = np.kron(whiten @ overlap, np.eye(d)).astype(float)
        return contrast, contrast @ self.step + (whiten @ outside.T @ self.basis).ravel()

    def enlarged(self, values: Matrix) -> Matrix:
        """(I − H)^(−1/2) times each feature's `values`.

        H is the block of the hat matrix for each row or cluster (Bell and McCaffrey 2002).
        """
        if self.sample.cluster is None:
            return values / np.sqrt(1 - np.minimum(self.leverage, MOST_LEVERAGE))
        errors = []
        for jacobian, residuals in zip(self.jacobian, values, strict=True):
            turned = times(jacobian, self.covariance)
            total, term = residuals.copy(), residuals[:, None]
            for j in range(1, 9):  # the binomial series, cut short so that it stays bounded
                term = (2 * j - 1) / (2 * j) * self._within_clusters(term, jacobian, turned)
                total += term[:, 0]
            errors.append(total)
        return np.array(errors)

    def _within_clusters(self, values: Matrix, jacobian: Matrix, turned: Matrix) -> Matrix:
        """Each cluster's block of the hat matrix, times its own `values`."""
        sample, cluster = self.sample, self.sample.cluster
        assert cluster is not None
        image = np.vecdot(turned, sample.by_cluster(jacobian * values)[cluster])
        for rows, spline in self.splines:
            sums = sample.by_cluster(spline.columns * values[rows], rows)
            image[rows] += np.vecdot(spline.columns, sums[cluster[rows]])
        return image[:, None]

    def basis_scores(self, errors: Matrix) -> Matrix:
        """(n, (p − d)d): each row's term in the score for δ, given its `errors`."""
        return np.asarray(sum(j * e[:, None] for j, e in zip(self.jacobian, errors, strict=True)))


def row_products(a: Matrix, b: Matrix) -> Matrix:
    """Each column of `a` times each column of `b`. Each comes out contiguous."""
    return np.multiply(a.T[:, None, :], b.T, order="C").reshape(-1, len(a)).T


def _stack(parts: list[Matrix]) -> Matrix:
    return parts[0] if len(parts) == 1 else np.vstack(parts)
