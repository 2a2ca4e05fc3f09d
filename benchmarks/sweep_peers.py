"""What the GLM, a forest and boosting make of an analysis, and how every learner is scored."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from sklearn import ensemble, linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

from benchmarks.sweep_draw import Analysis

LEVEL = 0.9  # of prediction intervals
CLEAR = 0.001  # the GLM's p-value for all terms, below which it has a clear effect

Learner = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From training and test rows to means, risks, or a column of chances for each class."""


class Peers(NamedTuple):
    """`widths` are those of the GLM's 95% intervals for the loadings, if they are a fair mark."""

    errors: dict[str, float]
    clear: bool
    widths: pd.Series | None
    pvalues: pd.Series
    interval_score: float


def error(analysis: Analysis, learner: Learner) -> float:
    """Held-out squared error, Brier score or discordance, over that of using no predictors."""
    y = pd.get_dummies(analysis.y) if analysis.has_classes else analysis.y
    y = y.to_numpy(float)
    missed = baseline = 0.0
    for train, test in analysis.folds():
        guess = np.asarray(learner(train, test), float)
        if not np.isfinite(guess).all():
            raise ValueError("A prediction is not finite.")
        if analysis.kind == "survival":
            event = analysis.frame["event"].to_numpy(bool)[test]
            gap = y[test] - y[test, None]
            sooner = event[:, None] & ((gap > 0) | ((gap == 0) & ~event))
            missed += np.sum(1 + np.sign(guess - guess[:, None])[sooner]) / 2
            baseline += sooner.sum() / 2
        else:
            missed += np.sum((y[test] - guess) ** 2)
            baseline += np.sum((y[test] - y[train].mean(axis=0)) ** 2)
    return missed / baseline


def interval_score(y: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """The mean width, plus the charge for misses that makes the score proper."""
    return np.mean(high - low + 2 / (1 - LEVEL) * np.abs(y - np.clip(y, low, high)))


def _cox(x: np.ndarray, rows: pd.DataFrame) -> sm.PHReg:
    return sm.PHReg(rows.iloc[:, 0].to_numpy(float), x, rows["event"].to_numpy(), ties="efron")


def _ridge_cox(x: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Slopes at the penalty with the highest marginal likelihood, by Laplace's approximation."""
    model, identity, slopes, fits = _cox(x, rows), np.eye(x.shape[1]), np.zeros(x.shape[1]), []
    for penalty in np.logspace(3, 0, 7):
        for _ in range(2):  # Newton's steps, from the last penalty's slopes
            information = penalty * identity - model.hessian(slopes)
            slopes = slopes + np.linalg.solve(information, model.score(slopes) - penalty * slopes)
        cost = penalty * slopes @ slopes + np.linalg.slogdet(information / penalty)[1]
        fits.append((cost - 2 * model.loglike(slopes), slopes))
    return min(fits, key=lambda fit: fit[0])[1]


def _martingale_residuals(rows: pd.DataFrame) -> np.ndarray:
    time, event = rows.iloc[:, 0].to_numpy(), rows["event"].to_numpy()
    at_risk = time[:, None] >= time
    return event - at_risk @ (event / at_risk.sum(axis=0))


def _model(name: str, analysis: Analysis):
    classes = analysis.has_classes
    if name == "forest":
        forest = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
        return forest(60, min_samples_leaf=1 if classes else 3, random_state=0)
    if name == "boosting":
        if classes:
            return ensemble.GradientBoostingClassifier(n_estimators=60, random_state=0)
        return ensemble.GradientBoostingRegressor(n_estimators=60, random_state=0)
    if classes:
        model = linear_model.LogisticRegression(solver="newton-cholesky")
        folds = StratifiedKFold(4, shuffle=True, random_state=0)
        return GridSearchCV(model, {"C": np.logspace(-3, 3, 7)}, scoring="neg_log_loss", cv=folds)
    if name == "poisson":
        model = linear_model.PoissonRegressor(solver="newton-cholesky")
        penalties = {"alpha": analysis.y.mean() * np.logspace(-4, 2, 7)}
        folds = KFold(4, shuffle=True, random_state=0)
        return GridSearchCV(model, penalties, scoring="neg_mean_poisson_deviance", cv=folds)
    return linear_model.RidgeCV(np.logspace(-4, 4, 33))


def _learn(name: str, analysis: Analysis, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """For a censored time, the forest and boosting are fitted to martingale residuals."""
    x, y = analysis.design().to_numpy(), analysis.y.to_numpy()[train]
    spread = x[train].std(axis=0)
    x = (x - x[train].mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    if analysis.kind == "survival":
        if name == "glm":
            return x[test] @ _ridge_cox(x[train], analysis.frame.iloc[train])
        y = _martingale_residuals(analysis.frame.iloc[train])
    model = _model(name, analysis).fit(x[train], y)
    return model.predict_proba(x[test]) if analysis.has_classes else model.predict(x[test])


class _Plain(NamedTuple):
    """An unpenalised fit. Several classes have no one vector of slopes."""

    deviance: float
    size: int
    scale: float = 1.0
    df: float = 1e9
    slopes: np.ndarray | None = None
    covariance: np.ndarray | None = None

    def pvalue(self, smaller: "_Plain") -> float:
        lost = self.size - smaller.size
        return stats.f.sf((smaller.deviance - self.deviance) / lost / self.scale, lost, self.df)


def _plain(analysis: Analysis, x: np.ndarray) -> _Plain:
    """`lm`, `glm` (logistic or quasi-Poisson), `multinom` or `coxph`."""
    x, y, (n, p) = stats.zscore(x), analysis.y, x.shape
    if analysis.kind == "survival":
        if p == 0:
            return _Plain(-2 * _cox(np.zeros((n, 1)), analysis.frame).loglike(np.zeros(1)), 0)
        fit = _cox(x, analysis.frame).fit(method="bfgs", maxiter=200)
        return _Plain(-2 * fit.llf, p, slopes=fit.params, covariance=fit.cov_params())
    x = np.c_[np.ones(n), x]
    if analysis.kind == "classes":
        chances = linear_model.LogisticRegression(C=1e4, max_iter=500).fit(x, y).predict_proba(x)
        return _Plain(2 * n * log_loss(y, chances), p * (y.nunique() - 1))
    if analysis.kind == "binary":
        fit = sm.GLM(y.cat.codes.to_numpy(), x, sm.families.Binomial()).fit()
        return _Plain(fit.deviance, p, 1.0, 1e9, fit.params[1:], fit.cov_params()[1:, 1:])
    family = sm.families.Poisson() if analysis.kind == "count" else sm.families.Gaussian()
    fit = sm.GLM(y.to_numpy(float), x, family).fit()
    scale = fit.pearson_chi2 / fit.df_resid
    covariance = scale * fit.normalized_cov_params[1:, 1:]
    return _Plain(fit.deviance, p, scale, fit.df_resid, fit.params[1:], covariance)


def _is_adequate(analysis: Analysis, x: np.ndarray, fit: _Plain) -> bool:
    """No bend in the link (Ramsey's RESET), nor for `lm` a trend in the spread, at 5%."""
    index = stats.zscore(stats.zscore(x) @ fit.slopes)
    powers = np.c_[index**2, index**3]
    if np.linalg.matrix_rank(np.c_[np.ones(len(x)), stats.zscore(x), powers]) < x.shape[1] + 3:
        powers = powers[:, :1]
    if not _plain(analysis, np.c_[x, powers]).pvalue(fit) > 0.05:
        return False
    if analysis.kind in ("number", "skewed"):
        residuals = analysis.y - analysis.y.mean() - stats.zscore(x) @ fit.slopes
        return stats.pearsonr(index, residuals**2).pvalue > 0.05
    return True


def _widths(x: pd.DataFrame, fit: _Plain) -> pd.Series:
    """By the delta method, for slopes that are scaled to give an index of variance 1."""
    pull = np.corrcoef(x.T) @ fit.slopes
    variance = fit.slopes @ pull
    jacobian = (np.eye(len(pull)) - np.outer(fit.slopes, pull) / variance) / np.sqrt(variance)
    errors = np.sqrt(np.diag(jacobian @ fit.covariance @ jacobian.T))
    return pd.Series(2 * stats.t.isf(0.025, fit.df) * errors, x.columns)


def _lm_interval_score(analysis: Analysis) -> float:
    x, y = sm.add_constant(stats.zscore(analysis.design().to_numpy())), analysis.y.to_numpy(float)
    rows = []
    for train, test in analysis.folds():
        ends = sm.OLS(y[train], x[train]).fit().get_prediction(x[test]).conf_int(True, 1 - LEVEL)
        rows.append(np.c_[y[test], ends])
    return interval_score(*np.vstack(rows).T)


def _inference(analysis: Analysis, is_rival: bool) -> tuple[bool, pd.Series | None, pd.Series]:
    design = analysis.design()
    x = design.to_numpy()
    fit = _plain(analysis, x)
    smaller = {term: _plain(analysis, analysis.design(term).to_numpy()) for term in analysis.terms}
    pvalues = pd.Series({term: fit.pvalue(without) for term, without in smaller.items()})
    clear = bool(fit.pvalue(_plain(analysis, x[:, :0])) < CLEAR)
    fair = clear and fit.slopes is not None and is_rival
    if fair and analysis.kind not in ("number", "skewed"):
        fair = np.diag(fit.covariance).max() < 25  # else a slope is running off to infinity
    widths = _widths(design, fit) if fair and _is_adequate(analysis, x, fit) else None
    return clear, widths, pvalues


def measure(analysis: Analysis) -> Peers:
    names = ("glm", "forest", "boosting")
    errors = {name: error(analysis, partial(_learn, name, analysis)) for name in names}
    if analysis.kind == "count":  # one far row can ruin Poisson's error, which would flatter us
        with suppress(ValueError):
            poisson = error(analysis, partial(_learn, "poisson", analysis))
            errors["glm"] = min(errors["glm"], poisson)
    try:
        clear, widths, pvalues = _inference(analysis, errors["glm"] <= 1.05 * min(errors.values()))
    except ValueError:  # the unpenalised fit diverged
        clear, widths, pvalues = False, None, pd.Series(np.nan, analysis.terms)
    score = _lm_interval_score(analysis) if analysis.is_numeric else np.nan
    return Peers(errors, clear, widths, pvalues, score)
