"""The sampling error of the directions, from the linearised model.

The directions are the eigenvectors of M, the mean outer product of the link's gradient. So they
err in two ways: their span tilts, and within it they turn, freely where two eigenvalues are close.
"""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import Self

import numpy as np

from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.index.linear import Linear, critical_value
from sdrformula.index.model import IndexModel
from sdrformula.index.rows import Rows, summer
from sdrformula.index.smooth import outer_products

FREE_TURN = 1 / 3  # the variance of sin θ, about, for a turn θ that the data leave open
MOST_TILT = 0.75  # the expected sin² of a direction's error, past which no interval holds


@dataclass(frozen=True)
class BasisErrors:
    """The sampling error of `estimate`, a (p, d) basis of a fit's kept columns.

    Attributes
    ----------
    std_error, unit_error : (p, d)
        Of each entry, and of the same once its direction is scaled to length 1. NaN if withheld.
    df : (p, d)
    tilt : (d,)
        The expected sin² of the angle by which each score errs.
    note
        Why errors are withheld, if any are.
    """

    estimate: Matrix
    std_error: Matrix
    unit_error: Matrix
    df: Matrix
    tilt: Vector
    note: str = ""

    @classmethod
    def withheld(cls, estimate: Matrix, note: str) -> "BasisErrors":
        blank = np.full(estimate.shape, np.nan)
        return cls(estimate, blank, blank, np.ones(estimate.shape), np.zeros(len(blank.T)), note)

    def of_unit_length(self) -> Self:
        """For directions that are scaled to length 1 after they are estimated."""
        return replace(self, std_error=self.unit_error, tilt=np.sum(self.unit_error**2, axis=0))

    def intervals(self, level: float) -> Tensor:
        """(p, d, 2), about the estimate.

        Noise in the other entries takes a share of a direction's length, and so shrinks each entry
        by the cosine of the tilt. The outer end allows for that.
        """
        reach = self.std_error * critical_value(self.df, level)
        shrunk = self.estimate * (1 / np.sqrt(1 - np.minimum(self.tilt, MOST_TILT)) - 1)
        low, high = self.estimate - reach, self.estimate + reach
        return np.dstack([low + np.minimum(shrunk, 0), high + np.maximum(shrunk, 0)])

    @property
    def length_error(self) -> Vector:
        """The size of each direction's error, as a share of its length."""
        return np.linalg.norm(self.std_error, axis=0) / np.linalg.norm(self.estimate, axis=0)


def basis_errors(model: IndexModel, shown: Matrix, clear: int) -> BasisErrors:
    """Of the basis `shown`, which starts with the model's. The first `clear` are not noise."""
    data, (p, d) = model.data, model.basis.shape
    estimate = shown[data.scale.kept]
    reason = model.obstacle if clear else "no direction stands out from noise"
    if p == 1:
        reason = "there is one predictor, so nothing was reduced"
    if reason:
        return BasisErrors.withheld(estimate, f"No standard errors: {reason}.")
    linear, to_x = model.linear, data.whiten[data.scale.kept]
    turn = model.basis.T @ data.to_z(shown[:, :d])
    turn /= (lengths := np.linalg.norm(turn, axis=0))
    # δ is relative to a link that was shrunk, and the tilt to one that is not.
    scale = max(1 + np.trace((linear.stretch @ linear.steps).reshape(d, d)) / d, 1)
    tilts = linear.covariance.mapped(np.eye(len(linear.steps))[linear.starts[-1] :] / scale)
    if not model.at_mode:  # a less efficient method errs by its distance from the mode too
        tilts = tilts._replace(total=tilts.total + np.outer(linear.step, linear.step) / scale**2)
    (turns, by_row), errors = _turns(linear, model.u, turn), BasisErrors.withheld(estimate, "")
    found, unit_errors = errors.std_error.copy(), errors.unit_error.copy()
    for j in range(min(d, clear)):
        own, entries = (
            tilts.mapped(np.asarray(np.kron(np.eye(p - d), turn[:, j]), float)),
            estimate[:, j],
        )
        errors.tilt[j] = np.trace(own.total) + turns[:, j].sum()
        if np.trace(own.total) >= 1:
            continue
        outward, within = (lengths[j] * to_x @ b for b in (model.complement, model.basis @ turn))
        unit = np.eye(len(estimate)) - np.outer(entries, entries)
        for out, a, b in (found, outward, within), (unit_errors, unit @ outward, unit @ within):
            # A turn shortens the direction's own entries too, by half its square.
            out[:, j] = (
                own.errors(a) ** 2 + b**2 @ turns[:, j] + (entries * turns[:, j].sum()) ** 2 / 2
            )
        if d > 1:  # the rows that set the turn also set the deviations that make a loading
            turning = by_row[:, :, j] @ within.T
            scaling = _independent(model.rows, _scaling(model, model.u @ turn[:, j])) * entries
            found[:, j] += np.sum(scaling * (scaling + 2 * turning), axis=0)
    df = np.full(estimate.shape, min(linear.df, 1e9))
    found, unit_errors = np.sqrt(found.clip(0)), np.sqrt(unit_errors)
    return replace(errors, std_error=found, unit_error=unit_errors, df=df, note=_note(found))


def _scaling(model: IndexModel, score: Vector) -> Matrix:
    """(n, p): each row's influence on log sd(column) − log sd(score)."""
    whiten, share = model.data.whiten[model.data.scale.kept], model.rows.w / model.rows.w.sum()
    columns = np.linalg.pinv(whiten / np.abs(whiten).max(axis=1, keepdims=True))
    standard = model.rows.z @ (columns / np.linalg.norm(columns, axis=0))
    return share[:, None] * (standard**2 - score[:, None] ** 2) / 2


def _independent(rows: Rows, terms: Matrix) -> Matrix:
    """The rows' `terms` of some sums, as independent ones whose squares add up to the variance."""
    terms = terms - np.outer(rows.w / rows.w.sum(), terms.sum(axis=0))
    if rows.cluster is not None:
        return summer(rows.cluster) @ terms
    return terms * np.sqrt((1 if rows.chance is None else rows.chance) / rows.counts)[:, None]


def _note(errors: Matrix) -> str:
    absent, notes = np.isnan(errors), []
    if faint := " and ".join(f"Dir{j + 1}" for j in np.flatnonzero(absent.all(axis=0))):
        notes.append(f"No standard errors for {faint}: too poorly determined for an interval.")
    if (absent.any(axis=0) & ~absent.all(axis=0)).any():
        notes.append(
            "No standard errors for columns that single out a cluster: its residuals cannot show "
            "how much they vary."
        )
    return " ".join(notes)


def _turns(linear: Linear, u: Matrix, turn: Matrix) -> tuple[Matrix, Tensor]:
    """The variance of the angle by which direction j (a column) turns towards k (10), (d, d).

    And the `_independent` terms of those angles that are due to the sampling of x.
    """
    d, rows = len(turn), linear.rows
    turns = np.zeros((d, d))
    if d == 1:
        return turns, turns[None]
    pairs = list(zip(linear.precisions, linear.steering, strict=False))
    each = turn.T @ sum(a * outer_products(part.slopes, part.weights) for a, part in pairs) @ turn
    outer, scores, by_links = each.sum(axis=0), u @ turn, np.zeros((d, d, len(linear.steps)))
    for (precision, part), start in zip(pairs, linear.starts, strict=False):
        fit, weighted = part.fit, precision * turn.T @ part.slopes @ part.weights
        for j, moved in enumerate(fit.u + 1e-4 * turn.T[:, None]):
            values = fit.basis.values(moved, fit.basis.kernels(moved), rows.beside, rows.group)
            totals = np.tensordot((values - fit.values) / 1e-4, weighted, 1).swapaxes(0, 1)
            by_links[:, j, start : start + len(part.step)] = totals.reshape(d, -1)
    # The rows' own gradients are a sample, and so is the covariance that whitens x.
    share = (rows.w / rows.w.sum())[:, None, None]
    terms = each + outer.diagonal()[:, None] * share * scores[:, :, None] * scores[:, None]
    terms = _independent(rows, terms.reshape(rows.n, -1)).reshape(-1, d, d) * (1 - np.eye(d))
    for k, j in permutations(range(d), 2):
        by_link, gap = by_links[k, j] + by_links[j, k], outer[j, j] - outer[k, k]
        variance = terms[:, k, j] @ terms[:, k, j] + by_link @ linear.covariance.total @ by_link
        squared_gap = max(gap**2 - 4 * variance, 1e-300)  # noise parts equal eigenvalues
        turns[k, j] = min((variance + outer[k, j] ** 2) / squared_gap, FREE_TURN)
        terms[:, k, j] *= np.sign(gap) * np.sqrt(turns[k, j] / (variance + outer[k, j] ** 2))
    return turns, terms
