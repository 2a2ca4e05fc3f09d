"""Covariates beside the index and effects in y's units, against statsmodels and known truths."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

from sdrformula import DataError, SDRError, SDRWarning, UnsupportedError, sdr, subspace_distance

N = 2000
RNG = np.random.default_rng(0)
DF = pd.DataFrame(RNG.normal(size=(N, 4)), columns=["a", "b", "c", "e"])
DF = DF.assign(
    z=0.6 * DF.a + RNG.normal(size=N), g=RNG.choice(list("uvw"), N), firm=np.arange(N) // 4
)
BESIDE = 0.5 * DF.z - 0.4 * (DF.g == "v")
ETA = 0.5 * DF.a - 0.4 * DF.b + BESIDE
DF = DF.assign(
    gaussian=ETA + DF.e,
    binomial=1 * (RNG.random(N) < expit(ETA)),
    poisson=RNG.poisson(np.exp(ETA)),
    gamma=RNG.gamma(3, np.exp(ETA) / 3),
    time=RNG.exponential(np.exp(-ETA)).clip(max=2),
    kind=np.array(list("pqr"))[
        np.argmax(np.c_[0 * ETA, ETA, DF.c] + RNG.gumbel(size=(N, 3)), axis=1)
    ],
    bent=np.sin(1.5 * (DF.a - DF.b)) + BESIDE + DF.e / 2,
    age=RNG.uniform(20, 80, N),
)
FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
COLUMNS = {"z": "z", "gv": "g[T.v]", "gw": "g[T.w]"}


def fit(response, data=DF, terms="a + b + c", covariates="~ z + g", **options):
    return sdr(f"{response} ~ {terms}", data, "auto", covariates=covariates, numdir=2, **options)


def words(res):
    return " ".join(str(res.summary()).split())


def assert_agrees(table, estimate, error, wider=1.1):
    """To a fifth of a standard error; and the errors, to 10%."""
    assert np.abs((table.estimate.to_numpy() - estimate) / error).max() < 0.2
    ratios = table.std_error.to_numpy() / error
    assert 0.9 < ratios.min() <= ratios.max() < wider


@pytest.mark.parametrize(
    ("name", "named"),
    [*((name, True) for name in FAMILIES), ("gaussian", False), ("poisson", False)],
)
def test_with_a_straight_link_it_is_the_glm(name, named):
    res = fit(name, family=name if named else None)
    glm = smf.glm(f"{name} ~ a + b + c + z + g", DF, family=FAMILIES[name]).fit()
    own = list(COLUMNS.values())
    assert_agrees(res.covariate_effects().loc[list(COLUMNS)], glm.params[own], glm.bse[own])
    slopes = glm.get_margeff().summary_frame().loc[list("abcz")]
    # Gamma slopes rest on the few largest means, where the link is least sure to be straight.
    wider = 1.5 if name == "gamma" else 1.1
    assert_agrees(res.margeff().loc[list("abcz")], slopes["dy/dx"], slopes["Std. Err."], wider)
    assert res.link_test().pvalue > 0.05
    assert "would do" in words(res)
    assert {"gaussian": "the mean", "binomial": "log odds"}.get(name, "log mean") in words(res)


@pytest.mark.parametrize("options", [{}, {"group": "g", "covariates": "~ z"}])
def test_with_a_straight_link_it_is_coxs_model(options):
    res = fit("Surv(time, time < 2)", **options)
    x = DF[list("abcz")].join(
        pd.get_dummies(DF.g, drop_first=True, dtype=float).iloc[:, : 2 * (not options)]
    )
    cox = sm.PHReg(DF.time, x, DF.time < 2, strata=DF.g if options else None).fit()
    assert_agrees(res.covariate_effects(), cox.params[3:], cox.bse[3:])
    assert_agrees(res.margeff(), cox.params, cox.bse)
    assert res.link_test().glm == "coxph"


def test_with_several_classes_it_is_the_multinomial_logit():
    res = fit("kind", covariates="~ z")
    logit = sm.MNLogit(DF.kind, sm.add_constant(DF[list("abcz")])).fit(disp=0)
    assert_agrees(
        res.covariate_effects(), logit.params.loc["z"].to_numpy(), logit.bse.loc["z"].to_numpy()
    )
    slopes = logit.get_margeff()
    assert_agrees(res.margeff(), slopes.margeff.ravel(), slopes.margeff_se.ravel())
    assert res.contrast({"a": 0}, {"a": 1}).index.tolist() == list("pqr")


def test_weights_and_clusters_give_the_sandwich():
    shared = RNG.normal(size=(2, N // 20))[:, DF.index // 20]
    df = DF.assign(
        z=DF.z + shared[0], y=DF.gaussian + shared[0] / 2 + shared[1], w=RNG.lognormal(0, 0.5, N)
    )
    res = fit("y", df, family="gaussian", weights="w", cluster=DF.index // 20)
    wls = smf.wls("y ~ a + b + c + z + g", df, weights=df.w).fit(
        cov_type="cluster", cov_kwds={"groups": DF.index // 20}
    )
    own = list(COLUMNS.values())
    assert_agrees(res.covariate_effects().loc[list(COLUMNS)], wls.params[own], wls.bse[own])


def test_a_bent_index_beside_the_covariates():
    res = fit("bent")
    table = res.covariate_effects()
    assert res.dimension == 1
    assert subspace_distance(res.basis(1), [1, -1, 0]) < 0.05
    assert ((table.conf_low < [0.5, -0.4, 0]) & (table.conf_high > [0.5, -0.4, 0])).all()
    assert res.link_test().pvalue < 1e-10
    assert "lm would not do" in words(res)


@pytest.mark.parametrize(
    "response", ["I(z + e)", "I(z + e > 0)", "exp(z + e)", "I(z + exp(z / 2) * e)"]
)
def test_a_confounder_alone_makes_no_direction(response):
    res = fit(response, DF[:500])
    assert res.dimension == 0
    assert res.dimension_test().pvalue[0] > 0.05
    assert fit(response, DF[:500], covariates=None).dimension > 0


def test_an_offset_has_the_coefficient_1():
    df = DF.assign(y=RNG.poisson(DF.age / 20 * np.exp(ETA)))
    res = fit("y", df, "a + b + offset(log(age))")
    glm = smf.glm("y ~ a + b + z + g", df, family=FAMILIES["poisson"], offset=np.log(df.age)).fit()
    assert_allclose(res.predict(), glm.fittedvalues, rtol=0.02)
    assert_allclose(res.predict(df.assign(age=2 * df.age)), 2 * res.predict())
    own = fit("gaussian", terms="a + b + offset(z / 2)", covariates=None)
    assert_allclose(own.predict(DF.assign(z=DF.z + 2)) - own.predict(), 1)


@pytest.mark.parametrize("name", ["gaussian", "poisson"])
def test_many_fixed_effects_are_absorbed(name):
    df = DF[:600].assign(firm=DF.index[:600] // 10)
    res = fit(name, df, covariates="~ z + factor(firm)", family=name)
    glm = smf.glm(f"{name} ~ a + b + c + z + C(firm)", df, family=FAMILIES[name]).fit(scale="X2")
    assert res.covariate_effects().index.tolist() == ["z"]
    assert_agrees(res.covariate_effects(), glm.params[["z"]], glm.bse[["z"]])
    band = res.predict(interval="confidence")
    assert np.median(np.abs(band.fit - glm.fittedvalues)) < 0.02
    assert np.median(
        (band.upr - band.lwr) / np.ptp(glm.get_prediction().conf_int(), axis=1)
    ) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("response", ["binomial", "Surv(time, time < 2)"])
def test_fixed_effects_that_would_bias_the_fit_are_refused(response):
    with pytest.raises(DataError, match="too large"):
        fit(response, covariates="~ factor(firm)")


def test_aliased_covariates_and_predictors():
    with pytest.warns(SDRWarning, match=r"'I\(2 \* z\)'"):
        res = fit("gaussian", DF[:200], covariates="~ z + I(2 * z)")
    assert res.covariate_effects().estimate.isna().tolist() == [False, True]
    with pytest.raises(DataError, match="'b' is determined by the covariates"):
        fit("gaussian", covariates="~ I(a + b)")


def test_slopes_and_contrasts_are_differences_of_predictions():
    df = DF[:600].assign(y=lambda d: np.exp(d.a / 2 + np.log(d.age) + d.z / 3 + d.e / 5))
    res = fit("y", df, "a * g + log(age)", "~ ns(z, 3)")
    table = res.margeff()

    def change(before, after):
        return np.mean(res.predict(df.assign(**after)) - res.predict(df.assign(**before)))

    assert sorted(table.index) == ["a", "age", "gv", "gw", "z"]
    for name in ("a", "age", "z"):
        slope = change({name: df[name] - 1e-3}, {name: df[name] + 1e-3}) / 2e-3
        assert table.estimate[name] == pytest.approx(slope, rel=1e-3)
    assert table.estimate["gw"] == pytest.approx(change({"g": "u"}, {"g": "w"}))
    before, after = {"a": 0, "z": 0}, {"a": 0.5, "z": 0.2}
    assert res.contrast(before, after).estimate == pytest.approx(change(before, after))


def test_a_contrast_of_groups_on_survival_has_greenwoods_error():
    res = fit("Surv(time, time < 2)", terms="c + e", covariates=None, group="g")
    found = res.contrast({"g": "u"}, {"g": "v"}, times=1.0)
    alive = (DF.time > 1).groupby(DF.g).agg(["mean", "sem"])
    assert found.estimate == pytest.approx(alive["mean"]["v"] - alive["mean"]["u"], abs=0.005)
    assert found.std_error == pytest.approx(np.hypot(*alive["sem"][["u", "v"]]), rel=0.05)
    assert res.margeff(times=[0.5, 1]).index.names == ["term", "time"]


def test_the_link_plot_is_adjusted_for_the_covariates():
    from matplotlib.figure import Figure

    res = fit("bent")
    ax = res.plot("link", ax=Figure().subplots()).axes[0]
    score, curve = ax.lines[0].get_data()
    drawn, inner = ax.collections[0].get_offsets().T, np.abs(score) < 2
    truth = np.sin(
        1.5 * score / np.abs(res.basis(1).Dir1["a"]) * np.sign(res.basis(1).Dir1["a"])
        + 1.5 * (DF.a - DF.b).mean()
    )
    assert np.std((curve - truth)[inner]) < 0.06
    assert np.std(drawn[1] - np.interp(drawn[0], score, curve)) == pytest.approx(0.5, abs=0.03)


def test_what_does_not_apply_is_refused_with_the_way_out():
    with pytest.raises(UnsupportedError, match="auto"):
        sdr("gaussian ~ a + b", DF).margeff()
    with pytest.raises(UnsupportedError, match="covariates="):
        fit("gaussian", DF[:100], covariates=None).covariate_effects()
    with pytest.raises(DataError, match="not negative"):
        fit("gaussian", family="poisson")
    with pytest.raises(SDRError, match="Did you mean 'binomial'"):
        fit("binomial", family="binomal")
    with pytest.raises(SDRError, match="link is the log"):
        fit("gamma", family=sm.families.Gamma())
