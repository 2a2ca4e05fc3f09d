"""The posterior of the basis: Gauss-Newton steps to its mode, and Laplace's evidence about it.

Each direction has a normal prior on the standardised columns, as in ridge regression, with its own
strength (MacKay 1992). The functions of the indices are profiled out.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sdrformula.engine.spectrum import eigen, nearest_orthonormal
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.index.laws.base import BEND_ODDS, Component, Curves, Law, State
from sdrformula.index.regression import gram_matrix, kronecker_sum
from sdrformula.index.rows import Rows
from sdrformula.index.smooth import SETTLED, Form, outer_products

HOPE = 4  # all the steps to come seldom gain this many times what the last did
DAMPING = 20.0  # added to the information, so that no step runs far along a flat direction
AT_MODE = 0.1  # a step of fewer standard errors than this is not worth taking
FINAL_STEPS = 25


class Problem(NamedTuple):
    """A law, its rows, and the variances of the principal components that z holds."""

    law: Law
    rows: Rows
    variances: Vector
    form: Form = Form()


class Laplace(NamedTuple):
    """The normal approximation to the posterior about an orthonormal basis, (p, d).

    Nearby subspaces are basis + `outward` @ δ @ `turn`′, for δ of shape (p − d, d). In these
    coordinates the prior is independent.

    Attributes
    ----------
    strength : (d,)
        The prior precision of each column of δ.
    score, precision
        The gradient of the log posterior by δ, flattened, and the information with the prior's.
    occam
        The log of Occam's factor, negated: the price of having fitted the basis.
    spent
        The effective number of parameters that each part of the model determines.
    """

    outward: Matrix
    turn: Matrix
    strength: Vector
    score: Vector
    precision: Matrix
    covariance: Matrix
    occam: float
    spent: dict[str, float]


class Trial(NamedTuple):
    """A law fitted on the indices z @ basis, after some `steps`; and whether those `settled`."""

    problem: Problem
    basis: Matrix
    state: State
    laplace: Laplace
    steps: int = 0
    settled: bool = False

    @property
    def evidence(self) -> float:
        spared = 0 if self.problem.form.detail else BEND_ODDS * self.basis.shape[1]
        # Rounded, so that rounding error never decides between equals.
        return round(self.state.evidence - self.laplace.occam + spared, 3)

    @property
    def curves(self) -> Curves:
        spent = self.laplace.spent
        return {k: c.adjusted(spent=spent.get(k, 0.0)) for k, c in self.state.curves.items()}


def attempt(problem: Problem, basis: Matrix, last: Curves) -> Trial:
    """One round of fitting on this basis."""
    state = problem.law.update(problem.rows.z @ basis, problem.rows, last, problem.form)
    return Trial(problem, basis, state, _laplace(problem, basis, state))


def refine(trial: Trial, steps: int, needed: float = -np.inf, patience: int = 2) -> Trial:
    """Take up to `steps` steps. Stop when the evidence settles, or could not reach `needed`."""
    length, idle, taken = 1.0, 0, trial.steps
    for step in range(steps):
        update, taken = attempt(trial.problem, _move(trial, length), trial.curves), taken + 1
        # Occam's factor can rise merely because the weights have sharpened.
        gain = max(update.evidence - trial.evidence, update.state.evidence - trial.state.evidence)
        if gain > -1:  # the evidence is approximate, so a small fall is no reason to go back
            trial = update
        length = 1.0 if gain > 0 else length / 2
        idle = idle + 1 if gain < SETTLED else 0
        hopeless = step > 0 and trial.evidence + HOPE * abs(gain) < needed
        if idle == patience or hopeless:
            break
    return trial._replace(steps=taken, settled=idle == patience)


def settle(trial: Trial) -> Trial:
    """Go on to the mode, with the length scales as they are."""
    length, taken = 1.0, trial.steps
    while (distance := _distance(trial)) > AT_MODE and taken < trial.steps + FINAL_STEPS:
        curves = {name: curve.adjusted(proposal=None) for name, curve in trial.curves.items()}
        update, taken = attempt(trial.problem, _move(trial, length, 0.1), curves), taken + 1
        if update.evidence > trial.evidence - 1 and _distance(update) < distance:
            trial = update._replace(steps=trial.steps)
        elif (length := length / 2) < 0.2:  # what is left is the error of the approximations
            break
    return trial._replace(steps=taken, settled=distance < 1)


def _distance(trial: Trial) -> float:
    """From the mode, by Newton's reckoning: in standard errors, for a typical coordinate."""
    score, covariance = trial.laplace.score, trial.laplace.covariance
    return float(np.sqrt(max(float(score @ covariance @ score), 0) / max(len(score), 1)))


def one_pass(trial: Trial, folds: Iterable[Rows]) -> Matrix:
    """The basis after one step on each fold of rows, against the information so far.

    To first order this equals a fit to all the rows, and only one fold's arrays are held at a time.
    So many rows need no prior.
    """
    (law, _, _, form), basis, curves = trial.problem, trial.basis, trial.curves
    information = DAMPING * np.eye(basis.size)
    for rows in folds:
        u, same = rows.z @ basis, np.eye(basis.shape[1])
        state = law.update(u, rows, {k: c.at(u, rows) for k, c in curves.items()}, form)
        outside, curves = (rows.z - u @ basis.T).T, state.curves
        information += sum(_information(part, outside, same) for part in state.parts.values())
        step = np.linalg.solve(information, (outside @ _row_scores(state)).ravel())
        basis = nearest_orthonormal(basis + step.reshape(basis.shape))
    return basis


def by_influence(state: State) -> tuple[Vector, Matrix]:
    """The eigenvalues and vectors of M: first, the index along which the law changes fastest."""
    rows = next(iter(state.parts.values())).fit.rows
    return eigen(_row_information(state).sum(axis=0) / rows.counts.sum())


def extended(trial: Trial) -> Matrix:
    """The trial's basis, and the further direction that its residuals depend on most.

    That is by Stein's lemma, from their moments with each other direction: alone, times an index,
    and times another such direction. Components that barely vary are shrunk.
    """
    (_, rows, variances, form), basis = trial.problem, trial.basis
    (n, p), d = rows.z.shape, basis.shape[1]
    shrink = np.sqrt(variances / (variances + p / n))[:, None]
    others = shrink * np.linalg.qr(shrink * basis, mode="complete").Q[:, d:]
    outside = rows.z @ others
    partners = np.column_stack([np.full(n, 1.5), rows.z @ basis, outside / 2])
    kernel, mass = np.zeros((p - d, p - d)), rows.w * rows.counts
    for part in trial.state.parts.values():
        residuals = standard_residuals(part)
        for values in (residuals, np.vecdot(residuals, residuals)[:, None]):
            values = values - np.average(values, 0, rows.counts)
            squares = np.vecdot(values, values)
            bounded = values / np.sqrt(9 * squares.mean() + squares + 1e-300)[:, None]
            bounded = (bounded - np.average(bounded, 0, rows.counts))[:, :, None] * np.sqrt(mass)[
                :, None, None
            ]
            for own in rows.groups if form.apart else [slice(None)]:
                moments = kronecker_sum(outside[own].T, bounded[own].mT, partners[own].T)
                kernel += moments @ moments.T
    direction = others @ eigen(kernel)[1][:, 0]
    return np.column_stack([basis, direction / np.linalg.norm(direction)])


def standard_residuals(part: Component) -> Matrix:
    """(n, k), each observation in units of its own standard error."""
    fit = part.fit
    precision = np.einsum("ikk->i", fit.target.weights) * fit.rows.counts / fit.posterior.dispersion
    return fit.residuals / np.sqrt(precision + 1e-300)[:, None]


def _row_scores(state: State) -> Matrix:
    """(n, d) derivatives of each row's log likelihood by its indices."""
    fits = [part.fit for part in state.parts.values()]
    return np.sum([np.einsum("iak,ik->ia", fit.gradients, fit.residuals) for fit in fits], axis=0)


def _row_information(state: State) -> Tensor:
    """(n, d, d) information in each row about its indices."""
    terms = [
        outer_products(fit.gradients, fit.target.weights) * (curvature / fit.posterior.dispersion)
        for fit, curvature, _ in state.parts.values()
    ]
    return np.sum(terms, axis=0)


def _information(part: Component, outside: Matrix, turn: Matrix) -> Matrix:
    """What one part says of δ, when row i's indices move by `turn` @ δ′ @ `outside[:, i]`."""
    fit = part.fit
    gradients = np.einsum("iak,ab->ibk", fit.gradients, turn)
    weights = fit.target.weights
    weighted = gradients * weights if weights.shape[1] == 1 else gradients @ weights
    information = gram_matrix(outside, outer_products(gradients, weights))
    # Whatever a change in the function could do as well says nothing about the basis.
    shared = kronecker_sum(outside, weighted, fit.values)
    if levels := fit.regression.levels:
        overlap = levels.overlap((outside[:, None] * weighted[:, :, 0].T).reshape(-1, len(weights)))
        information -= overlap @ overlap.T
        shared -= overlap @ fit.regression.overlap.T
    shared = shared @ fit.posterior.root
    information -= shared @ shared.T
    return information * (part.curvature / fit.posterior.dispersion)


def _laplace(problem: Problem, basis: Matrix, state: State) -> Laplace:
    (p, d), spread = basis.shape, np.sqrt(problem.variances)[:, None]
    frame, triangle = np.linalg.qr(spread * basis, mode="complete")
    outward, q, n = spread * frame[:, d:], p - d, problem.rows.w.sum()
    influence = _row_information(state).sum(axis=0)
    occam = _orientation(influence, p)
    if not 0 < d < p:
        return Laplace(
            outward, np.eye(d), np.empty(0), np.empty(0), np.eye(0), np.eye(0), occam, {}
        )
    # Directions that have unit length on the standardised columns, and in order of influence.
    slopes, lengths, axes = np.linalg.svd(basis / spread, full_matrices=False)
    root = axes.T * lengths
    rotation = eigen(root.T @ influence @ root)[1]
    turn, outside = root @ rotation, outward.T @ problem.rows.z.T
    pieces = {name: _information(part, outside, turn) for name, part in state.parts.items()}
    information = np.sum(list(pieces.values()), axis=0)

    own = np.einsum("iaja->aij", information.reshape(q, d, q, d))
    strength = _strength(np.maximum(np.linalg.eigvalsh(own), 0), n / 2)
    score = outside @ _row_scores(state) @ turn - frame[:, d:].T @ slopes @ rotation * strength
    prior = np.tile(strength, q) + 1e-12 * information.diagonal().max()
    precision = information + np.diag(prior)
    covariance = np.linalg.inv(precision)
    determined = {name: float(np.vdot(covariance, piece)) for name, piece in pieces.items()}
    # That is the penalty too, unless the prior had to be strengthened. Some rows must be left.
    factor = min(strength.sum() - d, 0.8 * n) / (sum(determined.values()) + 1e-12)
    spent = {name: factor * count for name, count in determined.items()}
    volume = np.linalg.slogdet(precision)[1] - np.log(prior).sum()
    # The prior's density on the subspaces differs from that on δ by this Jacobian.
    jacobian = d * np.log(lengths * np.abs(triangle.diagonal())).sum()
    occam += (volume + strength.sum() - d) / 2 + jacobian
    return Laplace(
        outward, turn, strength, score.ravel(), precision, covariance, float(occam), spent
    )


def _orientation(influence: Matrix, p: int) -> float:
    """Occam's factor for the angles within the subspace, which the length scales and slopes fit.

    Without it an idle direction would pay: the others could turn towards it for nothing. An angle
    has prior precision p, and matters as far as its two directions differ in influence.
    """
    if len(influence) < 2:
        return 0.0
    roots = np.sqrt(np.maximum(eigen(influence)[0], 0))
    information = np.subtract.outer(roots, roots) ** 2  # each pair twice
    return float(np.sum(np.log1p(information / p) + information / (information + p)) / 4)


def _strength(information: Matrix, most: float) -> Vector:
    """The prior precision of each direction, from the eigenvalues (d, p − d) of its information.

    For a direction of unit length, MacKay's rule makes it the number of well-determined
    parameters. The length itself is one. The prior is then strengthened until at `most` so many
    are determined: Laplace's approximation fails for a fit that nearly interpolates.
    """
    strength = np.full((len(information), 1), information.shape[1] / 2 + 1)
    for _ in range(6):
        strength = 1 + (information / (information + strength)).sum(axis=1, keepdims=True)
    while np.sum(information / (information + strength)) > max(most, 1):
        strength *= 1.1
    return strength[:, 0]


def _move(trial: Trial, length: float, caution: float = 1.0) -> Matrix:
    outward, turn, _, score, precision, *_ = trial.laplace
    if not len(score):
        return trial.basis
    damping = caution * DAMPING * np.kron(outward.T @ outward, turn.T @ turn)
    step = np.linalg.solve(precision + damping, score).reshape(-1, len(turn))
    # The weights lag a step behind, so the full step would swing to and fro under heavy tails.
    length *= min(part.curvature for part in trial.state.parts.values())
    return nearest_orthonormal(trial.basis + length * outward @ step @ turn.T)
