"""The moment methods for a censored response, against their equations and against R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from sdrformula import SDR, SIR, DataError, SDRError, Surv, UnsupportedError, sdr, subspace_distance
from sdrformula.engine.risksets import martingale_residuals, risk_sets
from sdrformula.engine.source import Batch
from sdrformula.estimators import METHODS
from sdrformula.estimators.survival import methods
from tests.data.lazy.helpers import in_arrow, in_dask
from tests.rtools import run_r
from tests.samples import censored, whiten

NAMES = ["sir", "save", "directional"]


def batch(y, **fields):
    return Batch(np.empty((len(y), 0)), y.time[:, None], event=y.status == 1, **fields)


def test_martingale_residuals_are_those_of_r(tmp_path):
    (y, _), rng = censored(80, ties=True), np.random.default_rng(1)
    w, g = rng.uniform(0.5, 2, 80), rng.integers(3, size=80)
    pd.DataFrame({"t": y.time, "s": y.status, "w": w, "g": g}).to_csv(tmp_path / "d.csv")
    script = """library(survival); d <- read.csv(commandArgs(TRUE))
    fit <- coxph(Surv(t, s) ~ strata(g), d, weights = w)
    cat(format(residuals(fit), digits = 15))"""
    theirs = np.array(run_r(script, tmp_path / "d.csv").split(), float)
    assert_allclose(martingale_residuals(batch(y, weights=w, group=g)), theirs, atol=1e-10)


def literal(y, z, labels):
    """Each slice's events, slope, curvature, score and covariance, by loops over the events."""
    (n, p), found = z.shape, []
    for h in np.unique(labels):
        d, e = y.status * (labels == h), np.zeros(n)
        for t in np.unique(y.time[d == 1]):
            failing = (y.time == t) & (d == 1)
            for gone in np.arange(failing.sum()) / failing.sum():  # Efron's rule
                at_risk = (y.time >= t) - gone * failing
                e += at_risk / at_risk.sum()
        k, c = d.sum(), z - e @ z / e.sum()
        v = c.T * e @ c / k
        inverse = np.linalg.inv((k * v + p * np.eye(p)) / (k + p))
        found.append(
            (k, inverse @ (d @ c) / k, inverse @ (c.T * (d - e) @ c) @ inverse / k, d @ c, v)
        )
    return found


@pytest.mark.parametrize("ties", [False, True])
def test_kernels_are_their_equations(ties):
    y, x = censored(150, ties=ties)
    fits = {name: SDR(y, x, name).fit() for name in NAMES}
    labels, z = fits["sir"].slices.labels, whiten(x)
    slices, total = literal(y, z, labels), y.status.sum()
    first = sum(k * np.outer(b, b) for k, b, *_ in slices) / total
    whole = literal(y, z, 0 * labels)[0][2]
    assert_allclose(fits["sir"].kernel, first, atol=1e-12)
    assert_allclose(
        fits["save"].kernel, sum(k * c @ c for k, _, c, *_ in slices) / total, atol=1e-12
    )
    assert_allclose(fits["directional"].kernel, first + whole @ whole / 2, atol=1e-12)
    assert pd.Series(labels).groupby(y.time).nunique().max() == 1
    assert ties or np.ptp([k for k, *_ in slices]) <= 1


def test_the_classical_test_is_the_least_discrepancy():
    y, x = censored(200)
    res = SDR(y, x).fit()
    slices, table = literal(y, whiten(x), res.slices.labels), res.dimension_test(classical=True)
    total = sum(s @ np.linalg.solve(k * v, s) for k, *_, s, v in slices)
    best = minimize(
        lambda b: total - sum((s @ b) ** 2 / (k * b @ v @ b) for k, *_, s, v in slices),
        np.eye(4)[0],
    )
    assert_allclose(table["statistic"][:2], [total, best.fun], rtol=1e-6)
    assert table["df"].tolist() == [16, 9, 4, 1]


@pytest.mark.parametrize("name", ["sir", "directional"])
def test_censoring_that_depends_on_x_does_not_mislead(name):
    y, x = censored(20_000)
    assert subspace_distance(SDR(y, x, name).fit().basis(1), np.eye(4)[0]) < 0.08
    sliced_twice = SDR(np.c_[y.status, y.time], x, name).fit()
    assert subspace_distance(sliced_twice.basis(1), np.eye(4)[0]) > 0.5


def test_directional_is_more_accurate_than_orthodr_on_the_stored_sets():
    folder, rows = Path(__file__).parents[2] / "reference/survival", []
    for case in json.loads((folder / "peers.json").read_text()):
        formula = "Surv({}, {}) ~ x1 + x2 + x3 + x4 + x5 + x6".format(*case["response"])
        res, truth = sdr(formula, pd.read_csv(folder / case["file"]), "directional"), case["truth"]
        ours = subspace_distance(res.basis(len(truth[0])).to_numpy(), truth)
        rows.append(case["errors"] | {"model": case["model"], "ours": ours})
    errors = np.exp(np.log(pd.DataFrame(rows).groupby("model").mean()).mean())
    assert errors["ours"] == errors.min() < 0.45


@pytest.mark.parametrize("name", ["save", "directional"])
def test_order_two_finds_a_bowl(name):
    y, x = censored(2000, log_hazard=lambda x: x[:, 0] ** 2)
    assert subspace_distance(SDR(y, x, name).fit().basis(1), np.eye(4)[0]) < 0.2


@pytest.mark.parametrize("name", [*NAMES, "auto"])
def test_row_order_units_and_the_clock_do_not_matter(name):
    y, x = censored(200, ties=True)
    order, units = np.random.default_rng(0).permutation(200), np.array([1e-3, 1, 50, 1e4])
    res = SDR(y, x, name).fit()
    other = SDR(Surv(np.exp(y.time), y.status + 1)[order], x[order] * units, name).fit()
    assert subspace_distance(res.basis(2), other.basis(2) * units[:, None]) < 1e-6
    assert_allclose(other.predict(x * units, d=1), res.predict(x, d=1), atol=1e-5)
    assert_allclose(
        other.coordinate_test("~ . - x2").pvalue, res.coordinate_test("~ . - x2").pvalue, rtol=1e-4
    )


def test_each_group_has_its_own_risk_sets():
    y, x = censored(300)
    group = np.arange(300) % 3
    status = y.status * (group < 2)  # the last group has no events
    res = SDR(Surv(y.time, status), x, group=group).fit()
    slower = SDR(Surv(y.time * 100.0**group, status), x + group[:, None], group=group).fit()
    assert_allclose(slower.params, res.params, atol=1e-9)
    assert_allclose(slower.dimension_test(), res.dimension_test(), rtol=1e-5)
    assert res.dimension_test()["df"][0] == 4 * 4


def test_few_events_get_few_slices():
    y = Surv(np.arange(40), np.arange(40) % 4 == 0)
    assert_array_equal(risk_sets(batch(y), 4).events, [5, 5])
    assert SDR(y, censored(40)[1], nslices=5).fit().slices.count == 5


def test_a_ridge_allows_more_columns_than_rows():
    y, x = censored(150, p=200, log_hazard=lambda x: 2 * x[:, 0])
    assert SDR(y, x, ridge="auto").fit().params["Dir1"].idxmax() == "x1"


@pytest.mark.parametrize(
    ("name", "kind"), [("sir", in_dask), ("save", in_arrow), ("directional", in_dask)]
)
def test_out_of_core(name, kind):
    y, x = censored(400, ties=True)
    df = pd.DataFrame(x, columns=list("abcd")).assign(t=y.time, s=y.status)
    lazy, res = (sdr("Surv(t, s) ~ .", data, name, numdir=2) for data in (kind(df), df))
    assert_allclose(lazy.params, res.params, atol=1e-9)
    assert_allclose(lazy.dimension_test()["pvalue"], res.dimension_test()["pvalue"], rtol=1e-4)
    assert_allclose(lazy.predict(df, d=1), res.predict(d=1), atol=1e-6)


@pytest.mark.parametrize("name", sorted(METHODS.keys() - {*NAMES, "auto"}))
def test_other_methods_name_those_that_work(name):
    with pytest.raises(UnsupportedError, match='"sir", "save", "directional" or "auto"'):
        SDR(*censored(50), name).fit()


class Mine(SIR):
    def kernel(self, m):
        return m.mean_square(m.cumulant(1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": Mine()}, "kernel of your own"),
        ({"method": "save", "adjust": True}, "adjust= does not apply"),
        ({"slicing": "arc"}, "slicing= does not apply"),
        ({"slicing": np.arange(50) % 2}, "slicing= does not apply"),
        ({"nslices": [2, 3], "group": np.arange(50) % 2}, "one number"),
    ],
)
def test_options_that_slice_y_are_refused(options, message):
    with pytest.raises(SDRError, match=message):
        SDR(*censored(50), **options).fit()


def test_a_fold_with_no_events_is_an_error():
    _, x = censored(50)
    with pytest.raises(DataError, match="no events"):
        SDR(Surv(np.arange(50), np.arange(50) == 3), x).fit().select_dimension("cv")


def test_a_level_that_a_late_risk_set_lacks_takes_a_degree_of_freedom():
    x = np.random.default_rng(0).normal(size=(80, 3))
    x[:, 2] = (np.arange(80) < 55) & (np.arange(80) % 2 == 0)  # none is left in the last slice
    fit = SDR(Surv(np.arange(80) + 1, np.ones(80)), x, nslices=4).fit().raw
    assert [test.df for test in fit.method.dimension_tests(fit, 2)] == [3 * 4 - 1, 2 * 3 - 1]


@pytest.mark.parametrize(("name", "rank"), [("sir", 2), ("save", 4), ("directional", 4)])
def test_only_at_order_1_do_the_slices_limit_the_directions(name, rank):
    res = SDR(*censored(100), name, nslices=2).fit()
    assert res.raw.estimate.rank == np.linalg.matrix_rank(res.kernel) == rank


def test_a_group_with_no_events_adds_no_slice_and_one_with_a_single_event_does():
    (y, x), group = censored(150), np.arange(150) // 50
    status = np.where(group == 2, y.status, np.arange(150) == 50)
    res = SDR(Surv(y.time, status), x, "directional", group=group, nslices=2).fit()
    m = res.raw.estimate.moments
    assert len(m.events) == 1 + 2
    assert_allclose(m.merged().events, [1, status[100:].sum()])


def test_the_automatic_ridge_is_the_one_for_the_martingale_residuals():
    y, x = censored(80, p=20)
    expected = SDR(martingale_residuals(batch(y)), x, ridge="auto").fit().ridge
    assert (
        SDR(y, x, ridge="auto").fit().ridge == expected != SDR(y.time, x, ridge="auto").fit().ridge
    )


def test_the_classical_test_is_left_out_past_a_limit_on_p_times_the_largest_d(monkeypatch):
    fit = SDR(*censored(100)).fit().raw
    monkeypatch.setattr(methods, "MOST_UNKNOWNS", 4 * 2)
    assert [len(fit.method.dimension_tests(fit, d + 1)) for d in (2, 3)] == [3, 0]


def test_slices_are_two_in_each_group_by_default_and_as_many_as_the_events_on_request():
    y, x = censored(300)
    assert SDR(y, x, group=np.arange(300) % 3).fit().slices.count == 3 * 2
    few = Surv(np.arange(40), np.arange(40) % 4 == 0)
    assert SDR(few, x[:40], nslices=10).fit().raw.estimate.moments.events.tolist() == [1] * 10


def test_a_ridge_is_added_to_every_risk_sets_covariance():
    y, x = censored(150)
    res, s = SDR(y, x, ridge=0.3).fit(), np.cov(x.T, bias=True)
    inflated, kernel = s + 0.3 * np.diag(s.diagonal()), 0
    for k, *_, score, v in literal(y, x, res.slices.labels):
        b = np.linalg.solve((k * (v + inflated - s) + 4 * inflated) / (k + 4), score / k)
        kernel += k * np.outer(b, b) / y.status.sum()
    assert_allclose(res.eigenvalues, np.sort(np.linalg.eigvals(kernel @ inflated).real)[::-1])
