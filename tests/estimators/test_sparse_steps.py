"""Each step of sparse SIR on its own, against the manual's account of it."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from sdrformula import SDR, DataError, subspace_distance
from sdrformula.engine.slicing import Slices
from sdrformula.engine.source import Batch
from sdrformula.estimators.sparse import method, search
from sdrformula.estimators.sparse.folds import SETS, Candidates, Folds, TallFolds, split
from tests.samples import whiten

both = pytest.mark.parametrize("kind", [Folds, TallFolds])
N = 43
FOLD = np.arange(N) % 5
NOISE = whiten(np.random.default_rng(0).normal(size=(N, 8)))  # uncorrelated, with variance 1


@both
def test_refits_and_their_errors_are_those_of_each_training_set(kind):
    z, y = NOISE[:, :4], NOISE[:, 0] + 0.05 * NOISE[:, 4]
    folds, columns, scores = kind(z, y[:, None], FOLD), np.array([2, 0]), np.ones((SETS, 1))
    slopes = np.array([folds.refit(k, scores[k], columns, np.ones((2, 1))) for k in range(SETS)])
    candidates, squares = Candidates(columns, slopes), []
    for k in range(SETS):
        expected = np.linalg.lstsq(z[k != FOLD][:, columns], y[k != FOLD])[0]
        assert_allclose(slopes[k, :, 0], expected, atol=1e-8)
        squares += list((y - z[:, columns] @ expected)[k == FOLD] ** 2)
    assert_allclose(np.vstack(list(folds.losses(scores, candidates)))[:, 0], squares, atol=1e-9)
    assert_allclose(folds.assess(scores, candidates)[1], [np.mean(squares)])


def choose(y, *slopes):
    """Among 0 and these `slopes`, which every training set shares."""
    table = np.tile(np.transpose([[0, 0], *slopes]), (SETS, 1, 1))
    folds = Folds(NOISE[:, :2], y[:, None], FOLD)
    return search._choose(folds, np.ones((SETS, 1)), Candidates(np.arange(2), table))


def paired_t(worse, better):
    gain = worse**2 - better**2
    return gain.mean() / stats.sem(gain, ddof=0)


def test_a_direction_must_beat_nothing_by_one_and_a_half_standard_errors():
    for slope in np.linspace(0.3, 0.8, 40):
        y = slope * NOISE[:, 0] + NOISE[:, 2]
        assert (choose(y, [slope, 0]) is None) == (paired_t(y, NOISE[:, 2]) < 1.5)
    assert choose(y, [slope, 0]).error == pytest.approx(1 / y.var())


def test_a_column_that_gains_less_than_half_a_standard_error_is_left_out():
    sizes = set()
    for weak in np.linspace(0.02, 0.4, 40):
        y = 3 * NOISE[:, 0] + weak * NOISE[:, 1] + NOISE[:, 2]
        sizes.add(size := np.count_nonzero(choose(y, [3, weak], [3, 0]).slopes))
        assert size == 1 + (paired_t(y - 3 * NOISE[:, 0], NOISE[:, 2]) > 0.5)
    assert sizes == {1, 2}


@both
@pytest.mark.parametrize("margin", [0.995, 1.005])
def test_a_column_is_added_when_its_t_test_passes_bonferronis_bound(kind, margin):
    z = NOISE[:, :5].copy()
    z[:, 1] = 0.6 * z[:, 0] + 0.8 * z[:, 1]
    y = z[:, 0] + margin * stats.t.isf(0.005, 40) / np.sqrt(40) * NOISE[:, 1] + NOISE[:, 5]
    ols, start = sm.OLS(y, sm.add_constant(z[:, :2])).fit(), np.eye(5)[0]
    passes = ols.pvalues[2] < 0.05 / 5
    assert passes == (margin > 1)
    slopes = search._with_clear_columns(kind(z, y[:, None], FOLD), np.ones(1), start)
    assert_allclose(slopes, [*ols.params[1:], 0, 0, 0] if passes else start)


def test_the_scores_of_y_span_the_broken_lines_in_its_normal_scores():
    y = np.random.default_rng(0).exponential(size=60)
    labels = np.digitize(y.argsort().argsort(), [10, 25])
    source, slices = SDR(y, y[:, None]).fit().raw.source, Slices(labels, np.bincount(labels))
    features, trend = method._features(source, slices)
    v = stats.norm.ppf((stats.rankdata(y) - 0.5) / 60)
    lines = whiten(np.c_[v, abs(v[:, None] - stats.norm.ppf([10 / 60, 25 / 60]))])
    assert_allclose(features @ features.T, lines @ lines.T, atol=1e-9)
    assert_allclose(features @ trend, stats.zscore(v), atol=1e-9)


def test_each_class_takes_its_turns_from_the_first_fold():
    y = np.repeat([0.0, 1, 2], [7, 6, 8])
    order, fold, _ = split(Batch(np.arange(21.0)[:, None], y[:, None]), ordered=False)
    for label, size in enumerate([7, 6, 8]):
        assert fold[y[order] == label].tolist() == [i % 5 for i in range(size)]


def test_clusters_take_turns_along_their_mean_rank_whatever_their_sizes():
    y = np.arange(20.0)[:, None]
    cluster = np.repeat([3, 0, 4, 1, 2], [9, 1, 7, 2, 1])
    fold = split(Batch(y, y, cluster=cluster), ordered=True).fold
    assert fold.tolist() == np.repeat(range(5), [9, 1, 7, 2, 1]).tolist()


def test_ten_rows_with_five_different_ones_are_the_fewest():
    y = np.arange(10.0)[:, None]
    assert np.bincount(*split(Batch(y // 2, y // 2), ordered=True)[1:]).tolist() == [2] * 5
    with pytest.raises(DataError, match="5 different ones"):
        split(Batch(y // 3, y // 3), ordered=True)


@pytest.mark.parametrize(("n", "slices"), [(10, 2), (20, 4), (40, 5)])
def test_by_default_each_of_at_most_five_slices_has_a_row_for_every_fold(n, slices):
    assert SDR(NOISE[:n, 0], NOISE[:n, :2], "sparse", numdir=1).fit().slices.count == slices


@both
def test_the_basis_keeps_the_order_of_the_directions_and_has_uncorrelated_scores(kind):
    z = NOISE[:, :4] @ np.triu(np.ones((4, 4)))
    slopes = np.array([[2.0, 1, 0, 0], [0, 3, 1, 0]])
    found = [search.Direction(row, 0) for row in slopes]
    basis = search.full_basis(kind(z, NOISE[:, 1:4], FOLD), found)
    assert_allclose(np.corrcoef((z @ basis).T), np.eye(3), atol=1e-10)
    for d in (1, 2):
        assert subspace_distance(basis[:, :d], slopes[:d].T) < 1e-7
    assert not basis[3].any()


@pytest.mark.parametrize(
    ("d", "numdir", "note"), [(1, 1, None), (1, 2, "first direction"), (2, 3, "first 2 directions")]
)
def test_the_search_stops_at_the_true_dimension_and_says_what_the_rest_are(d, numdir, note):
    rng, y = np.random.default_rng(0), np.arange(200) % 4
    means = np.array([[1, 0, -1, 0], [0, 1, 0, -1]])[:d].T @ [[2, 2, 0, 0], [0, 0, 1.5, 1.5]][:d]
    x = rng.normal(size=(200, 4)) + means[y]
    res = SDR(np.array(list("abcd"))[y], x, "sparse", numdir=numdir).fit()
    assert res.dimension == d
    assert [note in line for line in res.raw.method.notes(res.raw)[1:]] == [True] * bool(note)


def test_the_size_of_a_candidate_is_that_of_its_fit_to_all_the_rows():
    table = np.tile(np.transpose([[0, 0], [3, 1e-9], [3, 0]]), (SETS, 1, 1))
    table[-1] = table[-1][:, [0, 2, 1]]
    folds = Folds(NOISE[:, :2], 3 * NOISE[:, :1] + NOISE[:, 2:3], FOLD)
    chosen = search._choose(folds, np.ones((SETS, 1)), Candidates(np.arange(2), table))
    assert chosen.slopes.tolist() == [3, 0]


def test_t_tests_add_no_more_than_a_column_for_every_four_rows():
    z = whiten(np.random.default_rng(0).normal(size=(N, 14)))
    folds = Folds(z, z @ 0.3 ** np.arange(14)[:, None], FOLD)
    slopes = search._with_clear_columns(folds, np.ones(1), np.eye(14)[0])
    assert np.flatnonzero(slopes).tolist() == list(range(10))
