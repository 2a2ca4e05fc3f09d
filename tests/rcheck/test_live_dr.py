"""Against dr itself, wherever it is installed."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.against_dr import random_case
from sdrformula import SDR, UnsupportedError, sdr
from sdrformula.rcheck import departures
from sdrformula.results import SDRResults
from tests.rcheck.cases import CASES, FRAME, MODEL, N, Replay, fit


@pytest.mark.parametrize("name", CASES)
def test_dr_still_gives_the_stored_replies(name, r_with_dr):
    res = fit(name)
    live, stored = (res.crosscheck(session=s).table for s in (r_with_dr, Replay(name)))
    assert live.status.to_dict() == stored.status.to_dict()
    assert live.dr.to_numpy() == pytest.approx(stored.dr.to_numpy(), 1e-4, 1e-4, nan_ok=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "phdres", "subset": "a > -1"},
        {"method": "save", "group": "g", "weights": "w"},
        {"method": "ire", "nslices": 3, "numdir": 1},
    ],
)
def test_a_table_is_checked_against_its_repeated_rows(options, r_with_dr):
    res = sdr("y ~ ns(a, 2) + b + c", FRAME, freq_weights="count", **options)
    assert res.crosscheck(session=r_with_dr).ok


def test_one_call_with_its_own_r(r_with_dr):
    res = fit("save")
    assert res.crosscheck().ok
    estimate = replace(res.raw.estimate, eigenvectors=res.raw.estimate.eigenvectors[:, ::-1])
    wrong = SDRResults(res.model, res.raw._replace(estimate=estimate))
    assert not wrong.crosscheck(session=r_with_dr).ok


@pytest.mark.filterwarnings("ignore::sdrformula.SDRWarning")
@pytest.mark.parametrize("number", range(1, 9))
def test_random_fits(number, r_with_dr):
    formula, data, options = random_case(number)
    assert sdr(formula, data, **options).crosscheck(2, r_with_dr).ok


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"formula": "pmin(y, 1) ~ a + b + c", "slicing": "arc"}, "dr was then given our slices"),
        ({"formula": "I(count/10 + (a > 0) * 0.1) ~ b + c", "nslices": 9}, departures.NEAR_TIES),
        ({"method": "ire", "group": "g", "nslices": [2, 3]}, departures.FIRST_COUNT),
        ({"method": "save", "group": "g", "pool": True, "nslices": 18}, departures.SMALL_SLICE),
        ({"formula": "y ~ I(a/1e4) + I(b * 100) + c", "group": "g"}, departures.GROUP_SCALE),
        ({"method": "save", "chi2approx": "wood"}, 'both sides use "bx"'),
        ({"formula": "cbind(g, y) ~ a + b + c"}, "a slice for each class"),
        ({"formula": "g ~ a + b + c", "method": "phdres"}, "no coordinate tests"),
    ],
)
def test_awkward_fits(options, reason, r_with_dr):
    report = sdr(**{"formula": MODEL, "data": FRAME} | options).crosscheck(session=r_with_dr)
    assert report.ok
    assert reason in " ".join(str(report).split())


def test_the_branch_of_woods_law_that_dr_has_wrong(r_with_dr):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400, 10)), rng.choice([-1.0, 1.0], 400)
    x[0], y[0] = 1.5 * x[0], 8 * y[0]  # one weight of the law far above the rest
    report = SDR(y, x, "phdres", chi2approx="wood", numdir=1).fit().crosscheck(1, r_with_dr)
    assert report.ok
    assert report.table.reason.str.contains(departures.WOOD).any()


def test_ill_conditioned_predictors_still_agree(r_with_dr):
    x = FRAME[["a", "b", "c"]].to_numpy() @ [[1, 1, 0], [0, 1e-5, 0], [0, 0, 1e8]] + [0, 0, 1e13]
    table = SDR(FRAME.y, x, nslices=3).fit().crosscheck(1, r_with_dr).table
    assert set(table.status) == {"agrees"}


def test_a_fit_that_r_cannot_make_is_refused(r_with_dr):
    frame = FRAME.assign(u=np.arange(N) == 0, v=np.arange(N) == 1)
    with pytest.raises(UnsupportedError, match="no fit to compare with"):
        sdr("y ~ a + u + v", frame, "ire", nslices=5).crosscheck(1, r_with_dr)


def test_a_clustered_fit_is_checked_as_if_its_rows_were_independent(r_with_dr):
    check = sdr("y ~ a + b + c", FRAME, cluster=FRAME.index // 4).crosscheck(session=r_with_dr)
    assert check.ok
    assert "dr has no cluster=" in str(check)
