"""The engine: stacks against single fits, failures, memory and the progress bar."""

import re
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from sdrformula import SDR, SIR, DataError, SDRError, SDRWarning, sdr, subspace_distance
from sdrformula.inference import stacks
from sdrformula.inference.bootstrap import with_replacement
from sdrformula.inference.resample import Resampler

rng = np.random.default_rng(0)
N = 120
X = rng.normal(size=(N, 4)) @ (np.eye(4) + 0.3) + 5
Y = (X[:, 0] - 5) + (X[:, 1] - 5) ** 2 + rng.normal(size=N)
W, G, LABELS = rng.uniform(0.3, 2, N), np.arange(N) % 2, np.digitize(Y, [0, 1.5, 3])

STACKING = [
    *[(method, {}) for method in ("ols", "phdy", "phdres")],
    *[(method, {"slicing": LABELS}) for method in ("sir", "save", "directional")],
    *[
        (m, {"slicing": LABELS, "group": G, "pool": p})
        for m in ("sir", "save")
        for p in (False, True)
    ],
]


@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize(("method", "options"), STACKING)
def test_each_stacked_resample_is_the_fit_with_those_weights(method, options, weights):
    resampler = Resampler(SDR(Y, X, method, weights=weights, **options).fit().raw, "A test")
    copies = with_replacement(resampler.rows, np.random.default_rng(1))(3)

    def read(stack, rows):
        assert rows.x.ndim == 3
        return np.stack([resampler.to_x(stack.basis(1))[..., 0], stack.strength], axis=1)

    refits = resampler.run(3, lambda b: copies, read, lambda count: None)
    for (direction, strength), counts in zip(refits.values, copies.weights, strict=True):
        alone = SDR(Y, X, method, weights=counts, **options).fit()
        assert subspace_distance(direction, alone.basis(1).values) < 1e-8
        # pHd's strength has the factor (n − 1)/n, and rows of zero weight are not counted in n.
        factor = (1 - 1 / N) / (1 - 1 / alone.nobs) if method.startswith("phd") else 1
        np.testing.assert_allclose(strength, factor * alone.raw.estimate.strength, atol=1e-9)


@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize(("method", "options"), STACKING[2:])
def test_stacks_and_single_fits_give_the_same_answers(method, options, weights, monkeypatch):
    res = SDR(Y, X, method, weights=weights, numdir=2, **options).fit()

    def answers():
        return [
            res.permutation_test(9, rng=1),
            res.bootstrap(2, 5, rng=1).bse,
            res.select_dimension("ladle", nboot=4, rng=1).table,
            res.select_dimension("augmentation", nboot=4, rng=1).table,
        ]

    stacked = answers()
    monkeypatch.setattr(stacks, "MOST_STACKED", 0)
    for one, other in zip(stacked, answers(), strict=True):
        pd.testing.assert_frame_equal(one, other, rtol=1e-7)


def test_resamples_keep_each_groups_size_and_a_second_stage_draws_from_the_first():
    resampler = Resampler(SDR(Y, X, group=np.arange(N) % 3 == 0).fit().raw, "A test")
    first = with_replacement(resampler.rows, np.random.default_rng(1))(20).weights
    second = with_replacement(resampler.rows, np.random.default_rng(1), np.random.default_rng(2))(
        20
    ).weights
    for counts in (first, second):
        assert (counts[:, ::3].sum(axis=1) == N // 3).all()
        assert (counts.sum(axis=1) == N).all()
    assert (first == 0).mean() == pytest.approx(np.exp(-1), abs=0.03)
    assert not second[first == 0].any()
    assert (second == 0).mean() == pytest.approx(np.exp(np.exp(-1) - 1), abs=0.03)


def test_a_subclass_with_its_own_kernel_is_not_given_stacks():
    @dataclass(frozen=True, kw_only=True)
    class Mine(SIR):
        def kernel(self, m):
            return np.einsum("h,hi,hj->ij", m.share, m.cumulant(1), m.cumulant(1))

    pd.testing.assert_frame_equal(
        SDR(Y, X, Mine()).fit().permutation_test(9, rng=0),
        SDR(Y, X).fit().permutation_test(9, rng=0),
    )


def rare_levels(*sizes):
    level = np.repeat(
        ["common", *(f"rare{j}" for j in range(len(sizes)))], [N - sum(sizes), *sizes]
    )
    return {"y": Y, "a": X[:, 0], "b": X[:, 1], "f": level}


@pytest.mark.parametrize("method", ["sir", "save", "cume"])
def test_resamples_that_lose_a_column_are_counted_and_reported(method):
    res = sdr("y ~ .", rare_levels(2), method)
    with pytest.warns(SDRWarning, match=r"\d+ of 40 resamples could not be fitted.*'frare0'"):
        boot = res.bootstrap(1, 40, rng=0)
    counts = with_replacement(Resampler(res.raw, "A test").rows, np.random.default_rng(0))(
        40
    ).weights
    assert boot.failed == (counts[:, -2:].sum(axis=1) == 0).sum() > 0
    assert len(boot.replicates) == 40 - boot.failed
    assert f"{boot.failed} more could not be fitted" in repr(boot)


def test_a_resample_with_a_constant_response_is_a_failure_not_an_arbitrary_direction():
    res = SDR(np.arange(N) < 2, X).fit()
    with pytest.warns(SDRWarning, match="is constant"):
        assert res.bootstrap(1, 40, rng=0).failed > 0


def test_it_is_an_error_when_most_resamples_fail():
    with pytest.raises(DataError, match="Merge rare levels"):
        sdr("y ~ .", rare_levels(1, 1, 1, 1)).bootstrap(1, 30, rng=0)


def test_memory_does_not_grow_with_the_number_of_permutations():
    x = np.random.default_rng(0).normal(size=(2000, 5))
    res = SDR(x[:, 0], x, numdir=1).fit()
    tracemalloc.start()
    res.permutation_test(400, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * x.nbytes / 5


def test_the_bar_appears_on_stderr_only_when_the_work_is_long(monkeypatch, capsys):
    res = SDR(Y, X).fit()
    monkeypatch.setattr("sdrformula.engine.progress.QUIET_SECONDS", np.inf)
    res.permutation_test(9, rng=0)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("sdrformula.engine.progress.QUIET_SECONDS", -1)
    res.permutation_test(9, rng=0)
    out, err = capsys.readouterr()
    assert out == ""
    assert "36/36" in err


def test_a_long_search_or_save_shows_one_bar(monkeypatch, capsys, tmp_path):
    for seconds, labels in (np.inf, set()), (-1, {"Searching", "Saving"}):
        monkeypatch.setattr("sdrformula.engine.progress.QUIET_SECONDS", seconds)
        SDR(Y[:40], X[:40, :2], "auto", numdir=1).fit().save(tmp_path / "model.json")
        out, err = capsys.readouterr()
        assert (out, set(re.findall(r"(\w+): \d+fit", err))) == ("", labels)
        assert err.count("\n") == len(labels)  # the refits within a save have none of their own


@pytest.mark.parametrize("seed", ["one", -1, 1.5])
def test_a_bad_seed_is_named(seed):
    with pytest.raises(SDRError, match="rng must be"):
        SDR(Y, X).fit().permutation_test(9, rng=seed)
