"""Standard errors of a basis, from each row's influence on the null model's estimate of it.

Only the span is identified. The target is the basis of the true subspace whose scores have the same
covariance with the estimated scores as those have with themselves.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy

from sdrformula.engine.fit import Fit
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Matrix, Tensor, Vector
from sdrformula.inference.sufficiency.model import IndexModel, choose_knots
from sdrformula.inference.sufficiency.search import STEPS, clearly_worse, polished
from sdrformula.inference.sufficiency.tests import Sufficiency

# A direction that stands out from noise less clearly than this was partly chosen by the noise.
CLEAR = 0.001
VARIANCE_PARTS = 3
ROWS_PER_PARAMETER = 3  # of those that a discrete response leaves in doubt


class BasisErrors(NamedTuple):
    """The sampling error of `estimate`, a (p, d) basis of a fit's kept columns.

    Attributes
    ----------
    refit : (p, d)
        The same directions from the null model, which shrinks nothing. Intervals are about these.
    std_error, unit_error : (p, d)
        Of each entry, and of the same once its direction is scaled to length 1. NaN if withheld.
    df : (p, d)
        Of each variance, by Satterthwaite's rule.
    note
        Why directions are withheld, if any are.
    """

    estimate: Matrix
    refit: Matrix
    std_error: Matrix
    unit_error: Matrix
    df: Matrix
    note: str = ""

    @classmethod
    def of(
        cls, estimate: Matrix, refit: Matrix, covariance: Tensor, df: Matrix, note: str
    ) -> "BasisErrors":
        """From each direction's `covariance`, (d, p, p), and the delta method."""
        length = np.linalg.norm(refit, axis=0)
        unit = (refit / length).T
        slope = (np.eye(len(refit)) - unit[:, :, None] * unit[:, None]) / length[:, None, None]
        variances = np.einsum("kjii->kij", [covariance, slope @ covariance @ slope.mT])
        std_error, unit_error = np.sqrt(np.maximum(variances, 0))
        return cls(estimate, refit, std_error, unit_error, df, note)

    def of_unit_length(self) -> "BasisErrors":
        """For directions that are scaled to length 1 after they are estimated."""
        unit = self.refit / np.linalg.norm(self.refit, axis=0)
        return self._replace(refit=unit, std_error=self.unit_error)

    def intervals(self, level: float) -> Tensor:
        """(p, d, 2). Each is stretched, if need be, to reach a little past the estimate."""
        reach = self.std_error * scipy.special.stdtrit(self.df, (1 + level) / 2)
        margin = np.minimum(self.std_error / 2, reach)
        low, high = self.refit - reach, self.refit + reach
        return np.dstack(
            [np.minimum(low, self.estimate - margin), np.maximum(high, self.estimate + margin)]
        )

    @property
    def length_error(self) -> Vector:
        """The size of each direction's error, as a share of its length."""
        return np.linalg.norm(self.std_error, axis=0) / np.linalg.norm(self.refit, axis=0)


def has_errors(fit: Fit) -> bool:
    """Whether the method estimates what the null model does, whatever the law of x."""
    return fit.method.conditions == 0


@own_threads()
def basis_errors(tests: Sufficiency, d: int) -> BasisErrors:
    """The sandwich covariance of the fit's `basis(d)`, or NaN where it would mislead."""
    fit, kept = tests.fit, tests.fit.estimate.scale.kept
    shown = fit.basis(d)
    p = len(kept)

    def withheld(reason: str) -> BasisErrors:
        blank = np.full((p, d), np.nan)
        note = f"No standard errors: {reason}."
        return BasisErrors(shown[kept], shown[kept], blank, blank, np.ones((p, d)), note)

    if reason := tests.obstacle(d):
        return withheld(reason)
    if d == tests.parts.scale.p:
        return withheld("the directions span every predictor, so nothing was reduced")
    if not tests.pvalue(0) < CLEAR:
        return withheld("no direction stands out clearly from noise")
    if tests.misdirected(d):
        return withheld("these are not the directions that y needs")
    own = tests.parts.to_z(shown)
    model = _simplest(tests, np.linalg.qr(own).Q)
    if _too_few_in_doubt(model, len(tests.parts)):
        return withheld("too few rows are rare events, or lie where the classes overlap")

    # A few parts give the variance closely enough, and the test has already stepped on them all.
    sums = [_sums(model), *islice(tests.on_later_parts(_sums, model), VARIANCE_PARTS - 1)]
    share = len(sums) / len(tests.parts)
    information, score, meat = (np.sum(each, axis=0) / share for each in zip(*sums, strict=True))
    floor = 1e-6 * np.eye(len(score))  # in both, so that no information means a vast variance
    bread, meat = np.linalg.inv(information + floor), meat + floor
    best = model.moved(bread @ score)
    if share < 1:
        best = tests.basis(d) @ tests.basis(d).T @ best
    # A step Wδ from `best` moves the basis that faces `own` by lift @ δ @ turn.
    facing = np.linalg.solve(own.T @ best, own.T)
    turn, lift = facing @ own, model.complement - best @ facing @ model.complement
    maps = np.einsum("ab,kj->jabk", np.eye(len(lift.T)), turn).reshape(d, len(lift.T), -1) @ bread
    variance = maps @ meat @ maps.mT
    # Noise inflates the fitted slopes, and so the information, by about the squared angular error.
    doubt = np.einsum("jii->j", variance) / np.sum(turn**2, axis=0)
    unclear = doubt >= (0.5 if tests.pvalue(d - 1) < CLEAR else min(doubt.max() / 2, 0.5))
    widening = np.where(unclear, np.nan, 1 / (1 - np.minimum(doubt, 0.5)))

    to_x = tests.parts.scale.whiten[kept]
    maps = widening[:, None, None] * to_x @ lift @ maps
    influence = maps / np.abs(maps).max(axis=2, keepdims=True).clip(1e-300) @ _scores(model).T
    df = 3 * np.sum(influence**2, axis=2) ** 2 / (np.sum(influence**4, axis=2) + 1e-300)
    names = " and ".join(f"Dir{j + 1}" for j in np.flatnonzero(unclear))
    note = f"No standard errors for {names}: too poorly determined for an interval to hold." * bool(
        names
    )
    df = np.maximum(df.T * len(tests.parts), 1)
    return BasisErrors.of(shown[kept], to_x @ best @ turn, maps @ meat @ maps.mT, df, note)


def _simplest(tests: Sufficiency, start: Matrix) -> IndexModel:
    """Of a plane and splines of some sizes, the likeliest once the basis is integrated out.

    With a faint signal, a search finds a basis along which noise happens to bend. That sharp
    optimum would overstate the information, and its narrowness here counts against it.

    If x takes few values, as factors do, a spline can pass through them all along any basis. It
    then gives way to a plainer model that determines the basis, if one fits about as well.
    """
    sample = tests.parts.first
    plain = (IndexModel(sample, start, choose_knots(sample, start, share)) for share in (0, 1 / 3))
    rivals = [model.refined(STEPS) for model in plain]

    def deviance(model: IndexModel) -> float:
        information = model.normal_equations[0]  # a unit vector's entries have variance 1/p
        precision = information + len(start) * np.eye(len(information))
        return model.deviance + float(np.linalg.slogdet(precision).logabsdet)

    best = polished(sample, tests.basis(start.shape[1]), steps=0)
    rivals += [polished(sample, start), best]
    likeliest = min(rivals, key=deviance)
    plainer = [m for m in rivals[: rivals.index(likeliest)] if not clearly_worse(m, likeliest)]
    return next(filter(_determines_basis, [likeliest, *plainer[::-1]]), likeliest)


def _determines_basis(model: IndexModel) -> bool:
    """Whether the data say more of each coordinate than that the basis has length 1."""
    return bool(np.linalg.eigvalsh(model.normal_equations[0])[0] > len(model.basis))


def _too_few_in_doubt(model: IndexModel, parts: int) -> bool:
    """Whether a discrete response's residuals rest on too few rows for a sandwich."""
    squares = np.sum(model.residuals[: model.sample.located] ** 2, axis=0)
    rows = parts * squares.sum() ** 2 / (squares @ squares + 1e-300)
    if model.sample.hazards:  # an early event's Pearson residual is large, but its weight is small
        rows = parts * model.sample.hazards.column("event").sum()
    needed = ROWS_PER_PARAMETER * model.complement.shape[1] * model.basis.shape[1]
    return model.sample.discrete and rows < needed


def _sums(model: IndexModel) -> tuple[Matrix, Vector, Matrix]:
    """One part's information, its score, and the score's variance."""
    scores = _scores(model)
    return *model.normal_equations, scores.T @ scores


def _scores(model: IndexModel) -> Matrix:
    """Of each row or cluster, with its residual as if it had been left out (HC3)."""
    return model.sample.by_cluster(model.basis_scores(model.enlarged(model.errors)))
