"""Improve a basis by Gauss-Newton steps on a likelihood, with the functions profiled out."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sdrformula.core.spectrum import eigen
from sdrformula.core.types import Matrix, Vector
from sdrformula.methods.forward.rows import Rows
from sdrformula.methods.forward.smoother import Curve
from sdrformula.methods.forward.state import Model, State

DAMPING = 20.0  # added to the information, so that no step runs far along a flat direction
SETTLED = 0.2  # a gain in evidence too small to matter


class Trial(NamedTuple):
    """A model fitted on z @ basis."""

    model: Model
    rows: Rows
    basis: Matrix
    state: State


def begin(model: Model, rows: Rows, basis: Matrix) -> Trial:
    return Trial(model, rows, basis, model.update(rows.z @ basis, rows.y, None))


def refine(trial: Trial, steps: int, needed: float = -np.inf) -> Trial:
    """Take up to `steps` steps. Stop when the evidence settles, or could not reach `needed`."""
    model, rows, basis, state = trial
    length, idle = 1.0, 0
    for step in range(steps):
        moved = _move(basis, length, *_equations(rows.z, basis, state))
        update = model.update(rows.z @ moved, rows.y, state.curves)
        gain = update.evidence - state.evidence
        if gain > -1:  # the evidence is approximate, so a small fall is no reason to go back
            basis, state = moved, update
        length = 1.0 if gain > 0 else length / 2
        idle = idle + 1 if gain < SETTLED else 0
        hopeless = step > 0 and state.evidence + abs(gain) * (steps - step) < needed
        if idle == 2 or hopeless:
            break
    return Trial(model, rows, basis, state)


def absorb(model: Model, basis: Matrix, curves: list[Curve], folds: Iterable[Rows]) -> Matrix:
    """The basis after one step on each fold of rows, against the information so far.

    To first order this equals a fit to all the rows, and only one fold's arrays are held at a time.
    """
    information = np.zeros((basis.size, basis.size))
    for z, y in folds:
        u = z @ basis
        state = model.update(u, y, model.carry(curves, u, y))
        gradient, more = _equations(z, basis, state)
        information, curves = information + more, state.curves
        basis = _move(basis, 1.0, gradient, information)
    return basis


def by_influence(trial: Trial) -> Matrix:
    """The rotation that puts first the index along which the distribution changes fastest."""
    total = np.zeros((trial.basis.shape[1],) * 2)
    for _, fit, _, _ in trial.state.parts:
        total += fit.slopes.T * (fit.design.weights / fit.dispersion) @ fit.slopes
    return eigen(total)[1]


def _equations(z: Matrix, basis: Matrix, state: State) -> tuple[Vector, Matrix]:
    """The score and information for the entries of the basis."""
    outside = (z - z @ basis @ basis.T).T
    gradient, information = np.zeros(basis.size), np.zeros((basis.size, basis.size))
    for _, fit, curvature, rows in state.parts:
        design = fit.design
        jacobian = np.multiply(outside[:, rows][:, None], fit.slopes.T, order="C").reshape(
            basis.size, -1
        )
        jacobian -= (jacobian @ design.weights / design.total)[:, None]
        weighted = jacobian * design.weights
        # Whatever a change in the function could do as well says nothing about the basis.
        shared = weighted @ design.turned
        unshared = weighted @ jacobian.T - shared * fit.shrink @ shared.T
        information += curvature / fit.dispersion * unshared
        gradient += jacobian @ fit.scores
    return gradient, information


def _move(basis: Matrix, length: float, gradient: Vector, information: Matrix) -> Matrix:
    step = np.linalg.solve(information + DAMPING * np.eye(basis.size), gradient)
    left, _, right = np.linalg.svd(basis + length * step.reshape(basis.shape), full_matrices=False)
    # The nearest orthonormal basis keeps the meaning of each index, and so the length scales.
    nearest: Matrix = left @ right
    return nearest
