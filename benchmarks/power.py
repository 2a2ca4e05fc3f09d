"""The power of `pvalue` beside that of lm, glm and coxph, where their model is the truth.

Run through `python -m benchmarks.level linear [runs]`.
"""

import warnings

import numpy as np
import statsmodels.api as sm
from scipy import stats

from benchmarks.matrices import matrix
from benchmarks.simulate import generator, print_header, print_row
from sdrformula import SDR, DataError, Surv

SIZES = {18: "Prestige", 32: "mtcars", 47: "Credit", 102: "birthwt", 400: "Carseats"}
NONCENTRALITY = 2.7  # in standard errors, for a power of about 75% at large n


def _glm(family):
    return lambda y, x: sm.GLM(1.0 * y, sm.add_constant(x), family).fit()


def _times(eta, rng):
    time, stop = rng.exponential(size=(2, len(eta))) * [np.exp(-eta), np.full(len(eta), 3.0)]
    return Surv(np.minimum(time, stop), time <= stop)


# y from a linear predictor; the information in one row; the size of the other terms; R's fit.
KINDS = {
    "numeric": (
        lambda eta, rng: eta + rng.normal(size=len(eta)),
        1.0,
        1.5,
        lambda y, x: sm.OLS(y, sm.add_constant(x)).fit(),
    ),
    "binary": (
        lambda eta, rng: eta + rng.logistic(size=len(eta)) > 0,
        0.18,
        0.8,
        _glm(sm.families.Binomial()),
    ),
    "count": (
        lambda eta, rng: rng.poisson(np.exp(0.7 + eta)),
        2.2,
        0.5,
        _glm(sm.families.Poisson()),
    ),
    "censored": (_times, 0.65, 0.7, lambda y, x: sm.PHReg(y.time, x, y.status).fit()),
}


def _design(n, rng):
    """n real rows, with one column for each 6 of them, between 3 and 10."""
    whole = matrix(SIZES[n])
    while True:
        columns = rng.permutation(whole.shape[1])[: np.clip(n // 6, 3, 10)]
        x = rng.choice(whole, n, replace=False)[:, columns]
        if np.linalg.matrix_rank(x - x[0]) == x.shape[1]:
            return (x - x.mean(axis=0)) / x.std(axis=0)


def _overall(fit, p):
    """R's test of every slope: F for lm, and otherwise the likelihood ratio."""
    if hasattr(fit, "f_pvalue"):
        return fit.f_pvalue
    null = fit.llnull if hasattr(fit, "llnull") else fit.model.loglike(np.zeros(p))
    return stats.chi2.sf(2 * (fit.llf - null), p)


def _run(kind, n, effect, overall, rng):
    """Our p-value and R's: for the first column, or for d = 0."""
    respond, information, others, reference = KINDS[kind]
    x = _design(n, rng)
    p, size = x.shape[1], effect * NONCENTRALITY / np.sqrt(information)
    if overall:
        u = x @ rng.normal(size=p)
        y = respond(u * size * p**0.2 / np.linalg.norm(u), rng)
        return SDR(y, x).fit()._tests.pvalue(0), _overall(reference(y, x), p)
    u = x[:, 1:] @ rng.normal(size=p - 1)
    own = x[:, 0] - x[:, 1:] @ np.linalg.lstsq(x[:, 1:], x[:, 0])[0]
    y = respond(others * u / u.std() + size * own / np.linalg.norm(own), rng)
    res = SDR(y, x).fit()
    return res.coordinate_test(res.model.exog_names[1:]).pvalue, reference(y, x).pvalues[-p]


def rates(kind, n, effect, overall, runs):
    """The percentage of runs in which we reject, and in which R does."""
    rng, found = generator(kind, n, effect, overall), []
    with warnings.catch_warnings(action="ignore"):  # R's fits separate the classes at times
        while len(found) < runs:
            try:
                found.append(_run(kind, n, effect, overall, rng))
            except (DataError, np.linalg.LinAlgError):  # y is constant, or R's fit fails
                continue
    return 100 * np.mean(np.array(found) <= 0.05, axis=0)


def linear(runs=200):
    print("Each cell: ours / R's\n")
    print_header("y", "n", "A term: power", "Its level", "d = 0: power", "Its level")
    for kind in KINDS:
        for n in SIZES:
            cells = (rates(kind, n, e, whole, runs) for whole in (False, True) for e in (1, 0))
            print_row(kind, n, *(f"{ours:.0f} / {theirs:.0f}" for ours, theirs in cells))
