import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from sdrformula import SDR, DataError, SDRError, SDRWarning, UnsupportedError, sdr


def frame(n, seed):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(rng.normal(size=(n, 4)), [f"r{i}" for i in range(n)], list("abcd"))
    mean = df.a + df.b + np.sin(2 * (df.a + df.b))
    return df.assign(
        mean=mean,
        y=mean + 0.3 * rng.normal(size=n),
        k=np.digitize(df.a, [-0.5, 0.5]),
        g=rng.choice(["u", "v"], n),
    )


TRAIN, TEST = frame(500, 0), frame(300, 1).query("abs(a + b) < 4 and abs(a) < 3")  # no far rows
X = "a + b + c + d"


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_it_recovers_the_mean_on_new_rows_at_the_suggested_dimension():
    res = sdr(f"y ~ {X}", TRAIN)
    predicted = res.predict(TEST)
    assert predicted.name == "y"
    assert predicted.index.equals(TEST.index)
    assert (predicted - TEST["mean"]).abs().mean() < 0.1  # the noise is 0.3
    pd.testing.assert_series_equal(predicted, res.predict(TEST, res.select_dimension().d))
    pd.testing.assert_series_equal(res.predict(), res.predict(TRAIN))
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(res)).predict(TEST), predicted)
    np.testing.assert_allclose(res.predict(TEST, 0), TRAIN.y.mean())


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(unit):
    expected = sdr(f"y ~ {X}", TRAIN).predict(d=1)
    scaled = TRAIN.assign(y=TRAIN.y * unit, a=TRAIN.a / unit)
    np.testing.assert_allclose(sdr(f"y ~ {X}", scaled).predict(d=1) / unit, expected, atol=1e-6)


def test_without_tests_cross_validation_picks_the_dimension():
    predicted = sdr(f"y ~ {X}", TRAIN, ridge=0.01).predict(TEST)
    assert (predicted - TEST["mean"]).abs().mean() < 0.1


@pytest.mark.parametrize("left", ["y", "factor(k)", "I(a > 0)", "cbind(y, factor(k))"])
def test_incomplete_rows_stay_in_place(left):
    res, new = sdr(f"{left} ~ {X}", TRAIN), TEST.head(4).copy()
    new.loc["r2", "c"] = np.nan
    predicted = pd.DataFrame(res.predict(new, 1))
    assert predicted.isna().all(axis=1).tolist() == [False, False, True, False]
    whole = pd.DataFrame(res.predict(TEST.head(4), 1))
    np.testing.assert_allclose(predicted.drop("r2").astype(float), whole.drop("r2").astype(float))
    assert pd.DataFrame(res.predict(new.iloc[[2]], 1)).isna().all(axis=None)
    assert len(res.predict(new.iloc[:0], 1)) == 0


@pytest.mark.parametrize(
    ("left", "labels"),
    [
        ("cls", lambda k: np.array(["low", "Mid", "high"])[k]),
        ("cls", lambda k: k > 0),
        ("cls", lambda k: pd.Categorical(10 * k, [20, 10, 0, 99], ordered=True)),
        ("factor(cls)", lambda k: 100_000 * k),
        ("factor(cls)", lambda k: k / 4),
    ],
)
def test_classes_come_back_as_the_users_own_labels(left, labels):
    train, test = (df.assign(cls=labels(df.k.to_numpy())) for df in (TRAIN, TEST))
    res = sdr(f"{left} ~ {X}", train)
    predicted, chances = res.predict(test), res.predict(test, proba=True)
    assert predicted.dtype == test.cls.dtype
    assert (predicted == test.cls).mean() > 0.93
    assert chances.idxmax(axis=1).tolist() == predicted.tolist()
    np.testing.assert_allclose(chances.sum(axis=1), 1)


def test_classes_coded_in_half_precision_come_back_as_their_numbers():
    x = np.random.default_rng(0).normal(size=(100, 2))
    data = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "z": (x[:, 0] > 0).astype("float16") / 2})
    assert (sdr("factor(z) ~ a + b", data).predict(data) == data["z"]).mean() > 0.9


def test_labels_from_arrays_and_other_frames():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    train = TRAIN.assign(cls=np.where(TRAIN.a > 0, "yes", "no"))
    expected = sdr(f"cls ~ {X}", train).predict(TEST).tolist()
    for data in (pl.from_pandas(train), pa.Table.from_pandas(train), train.to_dict("list")):
        assert sdr(f"cls ~ {X}", data).predict(TEST).tolist() == expected
    res = SDR(train.cls.tolist(), train[list("abcd")].to_numpy()).fit()
    assert res.predict(TEST[list("abcd")].to_numpy()).tolist() == expected


def test_a_link_is_learnt_once_and_goes_with_its_result(monkeypatch):
    x = np.random.default_rng(0).normal(size=(100, 3))
    res = SDR(x[:, 0] ** 3, x).fit()
    first = res.predict(d=1)
    monkeypatch.setattr("sdrformula.index.model.fit_mean", None)
    assert res.predict(d=1).equals(first)
    estimate = weakref.ref(res.raw.estimate)
    del res
    gc.collect()
    assert estimate() is None


def test_blocks_of_rows_give_the_same_labels(monkeypatch):
    res = sdr(f"factor(k) ~ {X}", TRAIN, group="g")
    expected = res.predict(TEST, 1)
    monkeypatch.setattr("sdrformula.report.prediction.BLOCK_ROWS", 70)
    pd.testing.assert_series_equal(res.predict(TEST, 1), expected)


def test_a_response_of_zeros_and_ones_is_predicted_between_them():
    predicted = sdr(f"as.numeric(a > 0) ~ {X}", TRAIN).predict(TEST.assign(a=5 * TEST.a))
    assert predicted.between(0, 1).all()


def test_each_group_has_its_own_curve():
    train, test = (df.assign(z=np.where(df.g == "u", df.a, 3 - 2 * df.a)) for df in (TRAIN, TEST))
    res = sdr(f"z ~ {X}", train, group="g", nslices=8)
    assert rms(res.predict(test, 1) - test.z) < 0.15
    assert res.predict(test.head(2).assign(g=["v", None]), 1).isna().tolist() == [False, True]
    crossed = res.update(group="~ g + I(d > 0)", nslices=4)
    pd.testing.assert_series_equal(crossed.predict(train, 1), crossed.predict(d=1))
    with pytest.raises(DataError, match="'w' was not in the fit"):
        res.predict(test.assign(g="w"))
    with pytest.raises(DataError, match="need the column 'g'"):
        res.predict(test.drop(columns="g"))
    with pytest.raises(DataError, match="group= was an array"):
        res.update(group=train.g.to_numpy()).predict(test)


def test_weights_decide_which_rows_count():
    both = pd.concat([TRAIN.assign(w=3.0), TRAIN.assign(y=TRAIN.y + 2, w=1.0)])
    predicted = sdr(f"y ~ {X}", both, weights="w").predict(TEST, 1)
    assert (predicted - TEST["mean"]).mean() == pytest.approx(0.5, abs=0.05)


def test_a_fit_out_of_core_predicts_as_in_memory():
    dd = pytest.importorskip("dask.dataframe")
    lazy = dd.from_pandas(TRAIN.reset_index(drop=True), npartitions=3)
    for left in ("y", "factor(k)"):
        found, expected = (sdr(f"{left} ~ {X}", data).predict(TEST, 1) for data in (lazy, TRAIN))
        pd.testing.assert_series_equal(found, expected)


def test_probabilities_stay_inside_0_and_1_when_the_classes_separate():
    predicted = sdr(f"as.numeric(a > 0) ~ {X}", TRAIN).predict(TEST.assign(a=50 * TEST.a))
    assert predicted.between(0, 1, inclusive="neither").all()
    assert ((predicted > 0.5) == (TEST.a > 0)).mean() > 0.99


def test_the_default_dimension_passes_numdir_when_that_predicts_better():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=600)
    x = rng.normal(size=(600, 6)) + 4 * np.eye(4, 6)[y]
    res = SDR(pd.Categorical(y[:300]), x[:300], numdir=1).fit()
    assert res.prediction_dimension == 3
    assert (res.predict(x[300:]) == y[300:]).mean() > 0.97


def test_directions_that_only_fit_noise_are_not_used():
    rng = np.random.default_rng(0)
    assert SDR(rng.normal(size=100), rng.normal(size=(100, 50))).fit().prediction_dimension == 0


def test_outliers_count_towards_the_mean():
    spoilt = TRAIN.assign(y=TRAIN.y + 1e6 * (np.arange(500) < 4))
    assert sdr(f"y ~ {X}", spoilt).predict().mean() == pytest.approx(spoilt.y.mean())


def test_a_skewed_response_keeps_its_mean():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(5000, 2))
    y = (1 + x[:, 0]) * rng.lognormal(size=5000)
    assert SDR(y, x).fit().predict().mean() == pytest.approx(y.mean(), rel=0.02)


def test_a_straight_link_goes_as_far_as_lm_with_no_warning():
    data = TRAIN.assign(y=TRAIN.y - TRAIN["mean"] + TRAIN.a + TRAIN.b)
    far = TEST.assign(a=TEST.a + 100)
    expected = smf.ols(f"y ~ {X}", data).fit().predict(far)
    np.testing.assert_allclose(sdr(f"y ~ {X}", data, "ols").predict(far), expected, rtol=0.002)


def test_an_amount_is_never_predicted_below_0():
    data = TRAIN.assign(y=(TRAIN.y - TRAIN["mean"] + TRAIN.a + 2).clip(0))
    predicted = sdr(f"y ~ {X}", data).predict(d=1)
    assert predicted.min() == 0
    assert predicted.mean() == pytest.approx(data.y.mean())


def test_a_cluster_of_far_rows_is_not_set_aside():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=(490, 1)), 20 + rng.normal(size=(10, 1))]
    y = np.minimum(x[:, 0], 6) + rng.normal(size=500)
    assert SDR(y, x).fit().predict(d=1).iloc[490:].mean() == pytest.approx(y[490:].mean(), abs=0.2)


def test_a_bent_link_goes_on_as_a_straight_line_with_one_warning(monkeypatch):
    monkeypatch.setattr("sdrformula.report.prediction.BLOCK_ROWS", 2)
    new = TEST.head(5).assign(a=[0, 10, 20, 1e6, -1e6], b=0, c=0, d=0)
    with pytest.warns(SDRWarning, match="^4 rows lay far outside") as caught:
        _, near, further, high, low = sdr(f"y ~ {X}", TRAIN).predict(new, 1)
    assert len(caught) == 1
    slope = (further - near) / 10
    np.testing.assert_allclose([high, -low], 1e6 * slope, rtol=1e-5)
    assert slope == pytest.approx(np.polyfit(TRAIN.a + TRAIN.b, TRAIN.y, 1)[0], rel=0.05)


def test_bad_requests():
    res = sdr(f"y ~ {X}", TRAIN)
    with pytest.raises(UnsupportedError, match="factor"):
        res.predict(TEST, proba=True)
    with pytest.raises(SDRError, match="d=5"):
        res.predict(TEST, 5)
    with pytest.raises(UnsupportedError, match="no response"):
        sdr(f"~ {X}", TRAIN[TRAIN.a.abs() < 1], "convex").predict(TEST)
