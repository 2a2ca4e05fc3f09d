"""Bootstrap standard errors and intervals, against theory, known truth and invariances."""

import pickle
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from benchmarks.coverage import percent_covered, with_bias
from sdrformula import (
    METHODS,
    SDR,
    DataError,
    SDRError,
    TooLargeError,
    UnsupportedError,
    subspace_distance,
)
from sdrformula.engine.fit import Estimate, Method
from sdrformula.engine.scale import Centre
from sdrformula.engine.source import Batch
from sdrformula.inference.draws import with_replacement

rng = np.random.default_rng(0)
N = 300
X, E = rng.normal(size=(N, 4)), rng.normal(size=N)
LINEAR, ROUND = X[:, 0] + 0.5 * E, X[:, 0] ** 2 + X[:, 1] ** 2 + 0.2 * E


def test_standard_errors_of_ols_are_the_sandwich_ones():
    boot = SDR(LINEAR, X, "ols").fit().bootstrap(1, rng=0)
    x = X - X.mean(axis=0)
    slope = np.linalg.lstsq(x, LINEAR)[0]
    influence = (LINEAR - LINEAR.mean() - x @ slope)[:, None] * np.linalg.pinv(x).T
    unit = slope / np.linalg.norm(slope)
    se = np.linalg.norm(influence @ (np.eye(4) - np.outer(unit, unit)), axis=0)
    np.testing.assert_allclose(boot.bse["Dir1"][1:], se[1:] / np.linalg.norm(slope), rtol=0.1)
    assert boot.calibration.item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("method", "d"), [("sir", 1), ("save", 2), ("phdres", 2)])
def test_the_reach_that_is_due_to_chance_is_calibrated(method, d, monkeypatch):
    monkeypatch.setattr("sdrformula.report.bootstrap.needed_span", lambda *_: (None, ""))
    assert all(90 <= r <= 99 for r in percent_covered(method, d, "400, correlated", 30, nboot=59))


@pytest.mark.parametrize("n", [500, 10_000])
def test_intervals_cover_the_direction_of_y_where_sir_is_biased(n):
    covered, by_chance_alone, _ = with_bias("CPS1988", "sir", "u + e/2", n, runs=4, nboot=59)
    assert covered >= 90
    assert n == 500 or by_chance_alone < 70


def test_intervals_are_little_wider_where_there_is_no_bias():
    assert with_bias("normal", "sir", "u + e/2", 500, runs=4, nboot=59)[2] < 1.15


def test_sparse_drops_columns_that_a_resample_makes_constant_and_counts_its_selections():
    x = 1.0 * (np.random.default_rng(0).random((80, 120)) < 0.3)
    x[:, 1] = np.arange(80) == 0  # missing from a third of the resamples
    res = SDR(3 * x[:, 0] + 9 * x[:, 1] + E[:80] / 2, x, "sparse", numdir=1).fit()
    boot = res.bootstrap(1, 12, rng=0)
    assert boot.failed == 0
    assert boot.selected["x1"] == 1
    assert boot.selected["x2"] < 1
    np.testing.assert_allclose(boot.selected, (boot.replicates[..., 0] != 0).mean(axis=0))
    assert boot.conf_int().loc[("Dir1", "x2"), "lower"] <= 0
    assert "x1 100%" in repr(boot)
    assert "not for bias" in boot.note
    assert SDR(LINEAR, X).fit().bootstrap(1, 2, rng=0).selected is None


def test_a_loading_too_small_to_be_selected_lies_within_its_interval():
    x = np.random.default_rng(0).normal(size=(100, 200))
    truth = np.append([1, 0.03, -0.03], np.zeros(197))
    table = SDR(x @ truth + E[:100] / 2, x, "sparse", numdir=1).fit().bootstrap(1, 5, rng=0).tidy()
    assert (table.estimate[1:3] == 0).all()
    assert ((table.conf_low < truth) & (truth < table.conf_high))[1:].all()
    assert table.conf_high[1:].median() < 0.3


def test_a_resample_in_which_sparse_selects_nothing_counts_as_zeros():
    res = SDR(0.3 * X[:, 0] + E, X, "sparse").fit()
    boot = res.bootstrap(1, 30, rng=0)
    assert boot.failed == 0
    assert 0 < np.mean(boot.replicates.any(axis=1)) < 1
    assert np.isfinite(boot.conf_int()).all(axis=None)


def test_tied_eigenvalues_do_not_widen_the_intervals():
    turns = [X[:75], X[:75, [1, 0, 2, 3]] * [-1, 1, 1, 1]]  # by a right angle in the true plane
    x = np.vstack([*turns, *(turn * [-1, -1, 1, 1] for turn in turns)])
    res = SDR(np.tile(ROUND[:75], 4), x, "phdres").fit()
    assert res.eigenvalues["Dir1"] == pytest.approx(res.eigenvalues["Dir2"])
    boot = res.bootstrap(2, 99, rng=0)
    assert boot.bse.to_numpy().max() < 0.1
    assert boot.stability > 0.97
    # One direction alone can point anywhere in that plane.
    assert res.bootstrap(1, 99, rng=0).stability < 0.8


def test_the_record():
    res = SDR(ROUND, pd.DataFrame(X, columns=list("abcd")), "save").fit()
    boot = res.bootstrap(2, 50, rng=1)
    pd.testing.assert_frame_equal(boot.params, res.basis(2))
    assert boot.bse.index.equals(boot.params.index)
    assert list(boot.bse) == ["Dir1", "Dir2"]
    wide, narrow, loadings = boot.conf_int(), boot.conf_int(0.5), res.basis(2).values.T.ravel()
    assert list(wide) == ["lower", "upper"]
    assert list(wide.index) == [(d, name) for d in ("Dir1", "Dir2") for name in "abcd"]
    assert ((wide.lower < narrow.lower) & (narrow.lower < loadings)).all()
    assert ((loadings < narrow.upper) & (narrow.upper <= wide.upper) & (wide.upper <= 1)).all()
    np.testing.assert_allclose(np.linalg.norm(boot.replicates, axis=1), 1)
    distances = [subspace_distance(basis, res.basis(2)) for basis in boot.replicates]
    np.testing.assert_allclose(boot.distances, distances)
    assert repr(pickle.loads(pickle.dumps(boot))) == repr(boot)


def test_the_seed_decides_everything():
    res = SDR(LINEAR, X).fit()
    one, same, other = (res.bootstrap(1, 20, s).bse for s in (1, np.random.default_rng(1), 2))
    assert one.equals(same)
    assert not one.equals(other)


@pytest.mark.parametrize("method", ["save", "pooled"])
def test_alignment_does_not_depend_on_units(method):
    units = np.array([1e-4, 1, 1e3, 5])
    one, other = (SDR(ROUND, x, method).fit().bootstrap(2, 5, rng=0) for x in (X, X * units + 7))
    back = other.replicates * units[:, None]
    cosines = (one.replicates * back).sum(axis=1) / np.linalg.norm(back, axis=1)
    np.testing.assert_allclose(np.abs(cosines), 1)
    assert one.stability == pytest.approx(other.stability)


@pytest.mark.parametrize("name", METHODS)
def test_every_method(name):
    y = np.abs(X[:150, 0]) < 1 if name == "convex" else np.exp(X[:150, 0]) + 0.1 * E[:150]
    boot = SDR(y, X[:150, :3], name, numdir=1).fit().bootstrap(1, 3, rng=0)
    assert boot.failed == 0
    assert np.isfinite(boot.conf_int()).all(axis=None)
    assert (boot.replicates[:, :, 0] @ boot.params["Dir1"].to_numpy() > 0).all()


def test_a_method_without_weights_gets_repeated_rows_and_may_give_any_basis_of_its_span():
    seen = []

    @dataclass(frozen=True, eq=False, kw_only=True)
    class Skewed(Estimate):
        def basis(self, d):
            mix = np.random.default_rng(len(seen)).normal(size=(d, d))
            return np.eye(4, d) @ mix

    class Fixed(Method):
        def fit(self, source, numdir):
            seen.append(source.rows("A test"))
            return Skewed(scale=Centre(np.zeros(4), np.arange(4)), rank=4)

    res = SDR(LINEAR, X - X.mean(axis=0), Fixed()).fit()
    own = res.basis(2)
    boot = res.bootstrap(2, 20, rng=0)
    assert all(rows.n == N and rows.weights is None for rows in seen)
    assert len(np.unique(seen[1].y)) < 0.7 * N
    np.testing.assert_allclose(boot.replicates.mean(axis=0), own, atol=0.05)
    assert boot.stability == pytest.approx(1)


def test_a_refit_knows_where_the_factors_are_once_a_column_is_dropped():
    seen = []

    class Spy(METHODS["sir"]):
        def fit(self, source, numdir):
            seen.append(source.schema)
            return super().fit(source, numdir)

    data = pd.DataFrame({"y": LINEAR, "k": 1.0, "a": X[:, 0], "g": np.resize(list("uvw"), N)})
    with pytest.warns(UserWarning, match="Dropped 'k'"):
        SDR.from_formula("y ~ .", data, Spy()).fit().bootstrap(1, 2, rng=0)
    assert [seen[-1].columns[j] for j in seen[-1].factors[0].columns] == ["gv", "gw"]


def test_unequal_weights_cost_precision():
    weights = np.where(np.arange(N) % 4, 1e-3, 1)  # in effect, a quarter of the rows
    plain, weighted = (
        SDR(LINEAR, X, "ols", weights=w).fit().bootstrap(1, 200, rng=0).bse for w in (None, weights)
    )
    assert (weighted / plain).iloc[1:, 0].mean() == pytest.approx(2, abs=0.4)


def test_one_predictor_has_no_error():
    boot = SDR(LINEAR, X[:, :1]).fit().bootstrap(1, 10, rng=0)
    assert boot.conf_int().to_numpy().tolist() == [[1, 1]]


@pytest.mark.parametrize("standardized", [True, False])
def test_the_plot_draws_the_intervals(standardized):
    boot = SDR(ROUND, X, "save").fit().bootstrap(2, 30, rng=0)
    figure = Figure()
    ax = figure.subplots()
    assert boot.plot(ax, standardized=standardized) is figure
    drawn = [segment[:, 0] for lines in ax.collections[::2] for segment in lines.get_segments()]
    np.testing.assert_allclose(drawn, boot.tidy().iloc[:, -2:] if standardized else boot.conf_int())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x1", "x2", "x3", "x4"]


def test_refusals():
    res = SDR(LINEAR > 0, X).fit()
    for arguments, message in [((0,), "d must"), ((2,), "arbitrary"), ((1, 1), "nboot must")]:
        with pytest.raises(SDRError, match=message):
            res.bootstrap(*arguments)
    for run in (
        res.permutation_test,
        lambda n: res.bootstrap(1, n),
        lambda n: res.select_dimension("ladle", nboot=n),
    ):
        with pytest.raises(TooLargeError, match="over the limit"):
            run(10**9)
    with pytest.raises(SDRError, match="alpha must"):
        res.bootstrap(1, 5, rng=0).conf_int(95)


def test_intervals_cover_when_an_idle_column_has_tiny_units():
    rng, truth, covered = np.random.default_rng(0), np.array([1, 1, 0, 0]) / np.sqrt(2), 0
    for _ in range(20):
        x = rng.normal(size=(200, 4))
        res = SDR(x[:, 0] + x[:, 1] + rng.normal(size=200) / 2, x * [1, 1, 1e-3, 1]).fit()
        ends = res.bootstrap(1, 99, rng=rng).conf_int() * np.sign(res.params.iloc[0, 0])
        covered += (ends.min(axis=1) <= truth) & (truth <= ends.max(axis=1))
        assert np.ptp(ends.iloc[3]) < 0.4  # a loading that is well known stays so
    assert covered.min() >= 17


def test_errors_of_standardised_loadings_are_the_sandwich_ones_in_any_units():
    y, units = LINEAR + X[:, 1], np.array([1e-3, 1, 1e4, 7])
    res = SDR(y, X * units, "ols").fit()
    table = res.bootstrap(1, rng=0).tidy()
    pd.testing.assert_frame_equal(table[["direction", "term", "estimate"]], res.tidy(1))
    z = (X - X.mean(axis=0)) / X.std(axis=0)
    slope = np.linalg.lstsq(z, y)[0]
    influence = (y - y.mean() - z @ slope)[:, None] * np.linalg.pinv(z).T
    size, pull = (z @ slope).std(), z.T @ z @ slope / N
    se = np.linalg.norm(influence - np.outer(influence @ pull, slope) / size**2, axis=0) / size
    np.testing.assert_allclose(table.std_error, se, rtol=0.1)
    np.testing.assert_allclose(table.conf_high - table.conf_low, 2 * 1.96 * se, rtol=0.15)


def test_copies_of_rows_add_no_precision_when_they_are_clusters():
    which = np.arange(100).repeat(4)
    once = SDR(LINEAR[:100], X[:100], "ols").fit().bootstrap(1, 50, rng=0)
    res = SDR(LINEAR[which], X[which], "ols", cluster=which).fit()
    np.testing.assert_allclose(res.bootstrap(1, 50, rng=0).bse, once.bse * (100 / 99) ** 0.5)
    with pytest.raises(UnsupportedError, match="not exchangeable"):
        res.permutation_test(9)


@pytest.mark.parametrize("nested", [True, False])
def test_clusters_are_drawn_whole_and_within_groups_if_they_lie_in_them(nested):
    cluster = 3 * np.random.default_rng(0).integers(12, size=N)
    group = (cluster > 9) * 1 if nested else np.arange(N) % 2
    rows = Batch(X, LINEAR[:, None], group=group, cluster=cluster)
    weights = with_replacement(rows, np.random.default_rng(0))(30).weights
    np.testing.assert_allclose(weights.mean(axis=1), 1)
    each = pd.DataFrame(weights.T).groupby(cluster)
    assert (each.nunique() == 1).all(axis=None)
    counts = 12 * each.first() / each.first().sum()
    np.testing.assert_allclose(counts, counts.round())
    assert np.allclose(counts.loc[:9].sum(), 4) == nested


def test_a_group_that_is_one_cluster_is_refused():
    cluster = np.arange(N) % 10
    with pytest.raises(DataError, match="within one cluster"):
        SDR(LINEAR, X, cluster=cluster, group=cluster == 0).fit().bootstrap(1, 5)


def test_long_work_needs_no_stderr(monkeypatch):
    res = SDR(LINEAR, X).fit()
    expected = res.bootstrap(1, 200, rng=0).bse
    monkeypatch.setattr("sdrformula.engine.progress.QUIET_SECONDS", -1)
    monkeypatch.setattr(sys, "stderr", None)  # as under pythonw
    assert res.bootstrap(1, 200, rng=0).bse.equals(expected)
