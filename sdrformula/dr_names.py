"""What a user of R types first, and what to write here. These only word errors."""


def _each(advice: dict[str, str]) -> dict[str, str]:
    """A key may hold several names."""
    return {name: instead for names, instead in advice.items() for name in names.split()}


OPTIONS = {
    "na_action": 'missing="drop"',
    "na.action": 'missing="drop"',
    "slice_function": 'slicing="arc", or slicing= a label for each row',
    "slice.function": 'slicing="arc", or slicing= a label for each row',
    "numdir_test": "nothing: likelihood() has a row for each d",
    "numdir.test": "nothing: likelihood() has a row for each d",
    "max_dim": "numdir=",
    "max.dim": "numdir=",
}
# The arguments of glm, coxph, svyglm, feols and statsmodels.
OPTIONS |= _each(
    {
        "offset": 'offset(...) in the formula, with method="auto"',
        "exposure": 'offset(log(...)) in the formula, with method="auto" and family="poisson"',
        "link": 'family= with method="auto", which estimates the link',
        "strata": "group=, for a baseline hazard in each stratum. A survey's strata are not used, "
        "which is conservative",
        "id ids groups": "cluster= for rows that may be dependent, or group= for strata",
        "vcov cov_type cov_kwds se robust": "cluster= for dependent rows, and nothing for unequal "
        "variances, which pvalue and the intervals allow for",
        "ties": "nothing: tied times need no option",
        "split fsplit": "subset= for a fit to each part, or group= for one reduction within them",
        "fixef absorb fe": 'covariates="~ factor(firm)", with method="auto"',
        "contrasts": "relevel() in the formula for another baseline, or ordered() for polynomial "
        "contrasts",
        "start init start_params etastart mustart control maxit": "nothing: the starts and the "
        "stopping rule are chosen for you",
        "design": "data=, with weights= for the sampling weights and cluster= for the first-stage "
        "units",
        "probs": 'weights="1 / probs"',
        "fpc": "nothing: without the correction the errors are conservative",
        "var_weights sample_weight pweights aweights weight": "weights=",
        "fweights freq counts weights_type": "freq_weights= for counts, or weights= for sampling "
        "weights",
        "na_rm na.rm dropna": 'missing="drop"',
        "x y model": "nothing: the result keeps its rows, as res.model",
    }
)

METHODS = {f"p{name}": f'method="{name}" with group=' for name in ("sir", "save", "ire")}
METHODS |= {
    f"{prefix}{name}": f'method="{name}", space="{space}"'
    for prefix, space in (("cs", "central"), ("mean", "mean"))
    for name in ("mave", "opg")
}
METHODS["ksir"] = 'method="sir", or method="cume", which needs no slices'
METHODS["cp_sir"] = 'method="sir", with the response Surv(time, status)'
METHODS |= dict.fromkeys(
    ("dm", "dn", "hmave"), 'method="auto", with the response Surv(time, status)'
)

# The terms of survival, rms, mgcv, fixest, plm, aov, the tidyverse and patsy.
FUNCTIONS = _each(
    {
        "strata strat": "group=, which gives each stratum its own baseline hazard",
        "cluster": "cluster=",
        "frailty frailty.gamma frailty.gaussian frailty.t Error": "cluster=, for tests that allow "
        "for dependent rows",
        "tt": "group= on the variable or its bands, which frees its hazards from being "
        "proportional. A predictor cannot vary with time",
        "Hist Event Srv": "Surv(time, status)",
        "ridge": "the plain terms, with ridge=",
        "pspline rcs s lo nsk lsp fp cr cc bSpline naturalSpline": "a spline of fixed size, such "
        'as ns(x, 3). With method="auto", put it in covariates= to keep it out of the index',
        "te ti t2": 'the plain terms, which method="auto" smooths jointly; or ns(a, 3):ns(b, 3)',
        "pol": "poly(x, 2, raw = TRUE)",
        "weights": "weights=, or freq_weights= for counts",
        "trials": 'cbind(successes, failures), with method="auto" and family="binomial"',
        "exposure": 'offset(log(t)), with method="auto" and family="poisson"',
        "i sunab": 'factor(g), relevel(factor(g), ref = "a") or factor(g):x. Fixed effects go in '
        'covariates=, with method="auto"',
        "l f d L lag lead shift": "a column made first, in time order within each unit, as by "
        'data.groupby("id")["x"].shift(1)',
        "sw sw0 csw csw0 mvsw": "one fit for each formula, as by res.update('. ~ . + z'); or "
        "drop1() and step(). Several responses go in cbind()",
        "ave": 'a column made first, as by data.groupby("id")["x"].transform("mean"); or '
        'covariates="~ factor(id)", with method="auto"',
        "weighted.mean": "sum(w * x) / sum(w)",
        "ref fct_relevel fct_rev reorder fct_reorder Treatment Sum contr.sum contr.treatment "
        "contr.helmert contr.poly": 'relevel(factor(g), ref = "a") for a baseline, '
        "factor(g, levels = ) for an order, or ordered(g) for polynomial contrasts",
        "addNA fct_na_value_to_level": 'ifelse(is.na(g), "missing", as.character(g))',
        "bin cut2 ntile cut_number findInterval": "cut(x, breaks), or "
        "cut(x, quantile(x), include.lowest = TRUE)",
        "if_else fifelse case_when fcase": "ifelse(test, yes, no), nested if need be",
        "between %between%": "I(x >= low & x <= high)",
        "is.element": "I(x %in% c(...))",
        "&&": "&, which works row by row",
        "||": "|, which works row by row",
        "difftime": "end - start, which is in days",
        "year month months weekdays format": "a column made first, as by data.day.dt.year",
        "logit": "qlogis(p)",
        "standardize": "scale(x)",
    }
)

FIELDS = {
    "evalues": "eigenvalues",
    "evectors": "params",
    "M": "kernel",
    "cases": "nobs",
    "slice_info": "slices",
    "directions": "transform()",
    "loglik": "likelihood()",
    "numpar": "likelihood()",
    "llf": "likelihood()",
    "aic": "likelihood()",
    "bic": "likelihood()",
    "Gammahat": "basis()",
    "dir": "basis()",
    "test": "dimension_test()",
}
