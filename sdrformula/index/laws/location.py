"""The law of a numeric response: a mean, a spread and a shape that may each vary with u."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sdrformula.engine.types import Matrix, Vector
from sdrformula.index.families import Multinomial
from sdrformula.index.laws.base import ODDS, PLAIN_ODDS, Component, Curves, Scored, State
from sdrformula.index.laws.student import Student, fit_student
from sdrformula.index.laws.transforms import FITTED, RESOLUTION, Scaled
from sdrformula.index.rows import Rows
from sdrformula.index.smooth import Curve, Form, Smooth, Target, coarse_smooth, smooth

SHAPES = ("odd shape", "even shape")


@dataclass(frozen=True)
class LocationScale:
    """y = m(u) + σ(u)·e, for e normal or from a t law, under which outliers weigh little.

    The columns of `y` are the fields of `Scaled`, on the `scale` named.
    """

    scale: str

    def update(self, u: Matrix, rows: Rows, last: Curves, form: Form) -> State:
        (y, rounding, log_slope), w = Scaled(*rows.y.T), rows.w
        target = Target.noisy(y, w * _precision(rows, last), w.sum(), rounding)
        mean = smooth(u, rows, target, last.get("mean"), form)
        curves = {"mean": mean.curve()._replace(leverage=mean.leverage)}
        residuals, squares = y - mean.fitted[:, 0], _squares(rows, curves["mean"])
        law, parts = _law(rows, curves["mean"], squares), {}
        evidence = law.likelihood(residuals**2 + rounding, w)

        # The steps between need not look again for what was not there.
        look = mean.settings.turn % 3 == 0 or any(name in last for name in ("spread", *SHAPES))
        # With next to no noise, the residuals' pattern is that of the smoother's own error.
        look = look and w @ law.variance > RESOLUTION**2 * w.sum()
        if look and (u.shape[1] or rows.beside.size):
            coarse = coarse_smooth(u, rows, law.precision(squares) * squares - 1, form.apart)
            if "spread" in last or coarse.posterior.evidence > ODDS / 2:
                spread = _smooth_spread(mean, squares, last.get("spread"))
                varying = _law(rows, curves["mean"], squares, spread.fitted[:, 0])
                likelihood = varying.likelihood(residuals**2 + rounding, w)
                if (richer := likelihood - spread.posterior.complexity - ODDS) > evidence:
                    law, evidence = varying, richer
                    parts["spread"], curves["spread"] = Component(spread), spread.curve()
            if w @ (rounding / law.variance) < 0.02 * w.sum():  # else shape would mirror the ties
                for name, wave in _waves(residuals / np.sqrt(law.variance), w, law.df).items():
                    shape = coarse.refit(Target.noisy(wave, w, w.sum(), 1e-3))
                    # For each index, as the noise in the fitted mean can itself pass for shape.
                    if (gain := shape.posterior.evidence - ODDS * max(u.shape[1], 1)) > 0:
                        parts[name], curves[name] = Component(shape), shape.curve()
                        evidence += gain
        account = partial(self._account, list(parts), law.df)
        parts = {"mean": Component(mean, (law.df + 1) / (law.df + 3))} | parts
        evidence += float(
            w @ log_slope - mean.posterior.complexity - PLAIN_ODDS * FITTED.get(self.scale, 0)
        )
        return State(float(evidence), parts, curves, account)

    def _account(self, varying: list[str], df: float) -> str:
        errors = f", with outliers down-weighted (t errors on {df:.0f} df)" * (df < 8)
        if others := " and ".join(dict.fromkeys(name.split()[-1] for name in varying)):
            carrier = f"Its {others} changes from row to row, as well as its mean"
        else:
            carrier = "The mean carries the structure: spread and shape add nothing to it"
        return f"To find the directions, y is modelled on {self.scale}{errors}. {carrier}."


@dataclass(frozen=True)
class Hurdle:
    """One law for whether y differs from its commonest value, and one for what it then is.

    The first two columns of `y` mark the rows that do not and do differ. The rest are for `size`.
    """

    size: LocationScale

    def update(self, u: Matrix, rows: Rows, last: Curves, form: Form) -> State:
        chance = Scored(Multinomial(), "log odds")
        whether = chance.update(u, replace(rows, y=rows.y[:, :2]), last, form)
        others = replace(rows, y=rows.y[:, 2:], w=rows.w * rows.y[:, 1])
        size = self.size.update(u, others, last, form)
        parts, curves = size.parts | whether.parts, size.curves | whether.curves
        account = f"{size.account()} One value is common, so its chance has a model of its own."
        return State(whether.evidence + size.evidence, parts, curves, partial(str, account))


def _precision(rows: Rows, last: Curves) -> Vector:
    """Each row's, under the law of the `last` residuals."""
    if "mean" not in last:
        return 1 / (1 + (rows.y[:, 0] / 3) ** 2)
    squares = _squares(rows, last["mean"])
    log_variance = last["spread"].fitted[:, 0] if "spread" in last else None
    return _law(rows, last["mean"], squares, log_variance).precision(squares)


def _law(rows: Rows, mean: Curve, squares: Vector, log_variance: Vector | None = None) -> Student:
    """The more parameters to a row, the lighter its tails must be.

    Otherwise it would pay to fit some rows exactly, and call the others outliers. That is
    unbounded on fewer than share / (1 − share) degrees of freedom; ten times share keeps clear.
    """
    share = (mean.settings.spent + float(np.sum(rows.w * mean.leverage))) / rows.w.sum()
    return fit_student(squares, rows.w, log_variance, min(10 * share, 8))


def _squares(rows: Rows, mean: Curve) -> Vector:
    """Squared residuals, enlarged by what fitting the curve and the basis took from them."""
    y, rounding, _ = Scaled(*rows.y.T)
    left = (1 - mean.leverage) * max(1 - mean.settings.spent / rows.w.sum(), 0.05)
    return (y - mean.fitted[:, 0]) ** 2 / left + rounding


def _smooth_spread(mean: Smooth, squares: Vector, last: Curve | None) -> Smooth:
    """A Fisher scoring step for log σ²(u). The first fit is to the log squares themselves."""
    rows, leverage = mean.rows, mean.leverage
    if last is None:
        logs = np.log(squares + 0.1 * np.median(squares[rows.w > 0]))
        target = Target.of(logs - rows.w @ logs / rows.w.sum(), 0.3 * rows.w)
    else:
        law = fit_student(squares, rows.w, last.fitted[:, 0])
        information = law.df / (2 * law.df + 6)
        step = (law.precision(squares) * squares - 1) / (2 * information)
        weights = information * rows.w * (1 - leverage)
        target = Target.of(last.fitted[:, 0] + np.minimum(step, 6), weights)
    return smooth(mean.u, rows, target._replace(secondary=True), last, Form(0.5, mean.form.apart))


def _waves(e: Vector, w: Vector, df: float) -> dict[str, Vector]:
    """sin 2e and cos 2e, whose means follow skewness and bimodality.

    They are made orthogonal to the scores for the mean and the spread, so that their evidence adds
    to the model's.
    """
    score = e / (df + e**2)
    known, waves = np.array([np.ones(len(e)), score, e * score]), np.sin(2 * e + [[0], [np.pi / 2]])
    weighted = known * w
    waves -= np.linalg.solve(weighted @ known.T + 1e-9 * np.eye(3), weighted @ waves.T).T @ known
    return dict(zip(SHAPES, waves, strict=True))
