"""Each family's likelihood, score and weights, against its derivatives and other packages."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from sdrformula.index.families import Amount, Chances, Counts, Multinomial, Quasi
from sdrformula.index.families.amounts import SIZES
from sdrformula.index.families.classes import log_chances
from sdrformula.index.regression import Regression
from tests.index.rows import rows_of

N = 150
RNG = np.random.default_rng(0)
U, W, OFFSET = RNG.normal(size=(N, 2)), RNG.uniform(0.5, 2, N), RNG.normal(size=N) / 3
ETA, DESIGN = U @ [0.6, -0.3] + OFFSET, sm.add_constant(U)
CLASSES = np.argmax(np.c_[U, np.zeros(N)] + RNG.gumbel(size=(N, 3)), axis=1)
GLMS = {
    "gaussian": ("identity", 0, 5 + 3 * ETA + RNG.normal(size=N), sm.families.Gaussian()),
    "poisson": ("log", 1, RNG.poisson(np.exp(1 + ETA)), sm.families.Poisson()),
    "gamma": ("log", 2, RNG.gamma(3, np.exp(ETA)), sm.families.Gamma(sm.families.links.Log())),
    "binomial": ("logit", 1, RNG.binomial(5, expit(ETA)) / 5, sm.families.Binomial()),
}


def scored(family, rows, ridge=1e-12):
    """The fitted values of a straight link, by Fisher scoring."""
    fitted = family.start(rows)
    ridges = np.outer([1e-12, ridge, ridge], np.ones(fitted.shape[1]))
    for _ in range(30):
        target = family.target(rows, fitted, family.scoring(rows, fitted))
        regression = Regression(DESIGN.T, target.weights, ridges, 1, None)
        fitted = DESIGN @ regression.solve(target.products).coefficients
    return fitted


@pytest.mark.parametrize("name", GLMS)
def test_a_quasi_likelihood_is_the_glm(name):
    link, power, y, peer = GLMS[name]
    glm = sm.GLM(y, DESIGN, peer, OFFSET, var_weights=W).fit(tol=1e-13)
    family, columns = Quasi.of(link, power, y, W)
    rows, (origin, unit) = rows_of(U, columns, W, offset=OFFSET), family.units()
    fitted = scored(family, rows)
    assert_allclose(origin + unit * fitted[:, 0], DESIGN @ glm.params, atol=1e-6)
    # The dispersion is profiled out, so likelihoods differ by the log of the deviances' ratio.
    (best, _, weights), moved = family.scoring(rows, fitted), family.scoring(rows, fitted + 0.2)
    deviance = peer.deviance(y, peer.fitted(DESIGN @ glm.params + OFFSET + 0.2 * unit), W)
    assert best - moved.likelihood == pytest.approx(W.sum() / 2 * np.log(deviance / glm.deviance))
    ratio = weights[:, 0, 0] / (W * peer.weights(glm.mu))
    assert_allclose(ratio, ratio[0], rtol=1e-6)


def test_counts_are_negative_binomial_at_the_likeliest_size():
    y = np.random.default_rng(1).negative_binomial(2, 2 / (2 + np.exp(1 + ETA))).astype(float)
    fitted = scored(Counts(), rows := rows_of(U, y, W, offset=OFFSET))
    mean = np.exp(fitted[:, 0] + OFFSET)
    likelihoods = [W @ stats.nbinom.logpmf(y, size, size / (size + mean)) for size in SIZES]
    assert Counts().scoring(rows, fitted).likelihood == pytest.approx(max(likelihoods))
    peer = sm.families.NegativeBinomial(alpha=1 / SIZES[np.argmax(likelihoods)])
    assert_allclose(mean, sm.GLM(y, DESIGN, peer, OFFSET, var_weights=W).fit().mu, rtol=1e-5)


@pytest.mark.parametrize("count", [2, 3])
def test_scoring_steps_reach_the_penalised_logistic_fit(count):
    y = CLASSES.clip(max=count - 1)
    fitted = scored(Multinomial(), rows_of(U, np.eye(count)[y], W), ridge=5)
    peer = LogisticRegression(C=1 / 5, tol=1e-10).fit(U, y, W)
    assert_allclose(np.exp(log_chances(fitted)), peer.predict_proba(U), atol=1e-5)


@pytest.mark.parametrize("count", [2, 3])
def test_the_score_and_weights_of_classes_are_the_likelihoods_derivatives(count):
    rows, k = rows_of(U[:8], np.eye(count)[np.arange(8) % count], W[:8]), count - 1

    def at(values):
        return Multinomial().scoring(rows, values.reshape(8, k))

    _, score, weights = at(values := U[:8, :k].ravel())
    assert_allclose(score.ravel(), approx_fprime(values, lambda v: at(v).likelihood), atol=1e-6)
    second = approx_fprime(values, lambda v: at(v).score.ravel()).reshape(8, k, 8, k)
    assert_allclose(weights, -np.einsum("iaib->iab", second), atol=1e-6)


@pytest.mark.parametrize(
    ("outcome", "k"),
    [
        (Amount("identity", np.array([-1.0, 1])), 1),
        (Amount("log", np.array([0, np.inf]), top=0.5, onward=0.7), 1),
        (Amount("logit", np.array([0.0, 1])), 1),
        (Chances(np.array([[2.0], [7]])), 1),
        (Chances(np.eye(3)), 2),
    ],
)
def test_slopes_are_the_derivatives_of_the_mean(outcome, k):
    for j, h in enumerate(1e-6 * np.eye(k)):
        difference = (outcome(U[:, :k] + h) - outcome(U[:, :k] - h)) / 2e-6
        assert_allclose(outcome.slopes(U[:, :k])[:, j], difference, atol=1e-7)
