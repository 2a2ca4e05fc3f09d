"""The rival laws of a response, against scipy.stats."""

import numpy as np
import pytest
from scipy import stats

from sdrformula.engine.source import Response
from sdrformula.index.families import Counts, Multinomial
from sdrformula.index.families.amounts import SIZES
from sdrformula.index.laws.base import PLAIN_ODDS, Scored
from sdrformula.index.laws.rivals import rival_laws
from sdrformula.index.laws.student import fit_student
from sdrformula.index.laws.transforms import OWN, Scaled, scales
from sdrformula.index.refine import Problem, attempt, refine
from tests.index.rows import rows_of

E = np.random.default_rng(0).normal(size=450)[300:]


def null_evidence(law, y):
    problem = Problem(law, rows_of(np.zeros((len(y), 1)), y), np.ones(1))
    return refine(attempt(problem, np.empty((1, 0)), {}), 10).evidence


@pytest.mark.parametrize("df", [1, 4, 8, 1000])
def test_the_t_law_is_fitted_by_maximum_likelihood(df):
    e = 3 * np.random.default_rng(df).standard_t(df, 3000)
    law = fit_student(e**2, np.ones(3000))
    scale = np.sqrt(law.variance[0])
    assert law.df == df
    assert scale == pytest.approx(stats.t.fit(e, fdf=df, floc=0)[2], rel=1e-3)
    expected = stats.t.logpdf(e, law.df, scale=scale).sum() - PLAIN_ODDS * (df < 1000)
    assert law.likelihood(e**2, np.ones(3000)) == pytest.approx(expected)


def test_null_evidence_of_counts_and_classes_is_their_likelihood():
    counts = np.random.default_rng(0).negative_binomial(2, 0.4, 500).astype(float)
    best = max(stats.nbinom.logpmf(counts, k, k / (k + counts.mean())).sum() for k in SIZES)
    assert null_evidence(Scored(Counts()), counts[:, None]) == pytest.approx(best, abs=0.01)
    member = (counts > 3).astype(float)
    expected = stats.bernoulli.logpmf(member, member.mean()).sum()
    assert null_evidence(Scored(Multinomial()), np.c_[member, 1 - member]) == pytest.approx(
        expected, abs=0.01
    )


@pytest.mark.parametrize(
    ("y", "name"),
    [
        (np.exp(2 * E), "a log scale"),
        (-np.exp(2 * E), "a reflected log scale"),
        (np.tanh(1.5 * E), "a logit scale"),
        (np.sinh(3 * E), "an arcsinh scale"),
    ],
)
def test_a_transformation_is_offered_with_its_jacobian(y, name):
    offered = scales(np.sort(y), np.ones(len(y)), np.ones(len(y)))
    assert list(offered) == [OWN, name]
    own, other = (Scaled(*columns.T) for columns in offered.values())
    secants = np.log(np.diff(other.y) / np.diff(own.y))
    log_slope = other.log_slope - own.log_slope
    assert np.median(np.abs(secants - (log_slope[1:] + log_slope[:-1]) / 2)) < 1e-3


def test_rival_likelihoods_of_counts_are_on_one_footing():
    counts = np.random.default_rng(0).poisson(30, 2000).astype(float)
    laws = rival_laws(Response("y"), rows_of(np.zeros((2000, 1)), counts))
    rounded, exact = (null_evidence(law, y) for law, y in laws.items())
    assert abs(rounded - exact) < 0.02 * len(counts)
