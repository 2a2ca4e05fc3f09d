"""Python habits, and the errors and warnings for formulas that cannot mean what they seem to."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sdrformula.data import caller_scope, from_formula
from sdrformula.errors import SDRError, SDRWarning, TooLargeError


def x_of(formula, data, scope=None, **options):
    return from_formula(formula, data, scope or {}, **options).source.rows("").x


def test_power_inside_i_is_arithmetic_in_doubles():
    data = {"y": [1, 2, 3, 4], "a": np.array([1, 2, 3, 100], np.int8)}
    assert x_of("y ~ I(a^2)", data).ravel().tolist() == [1, 4, 9, 10000]
    assert x_of("y ~ a:I(a)", data).ravel().tolist() == [1, 4, 9, 10000]


def test_power_between_terms_warns(df):
    with pytest.warns(SDRWarning, match=r"I\(b\^2\)"):
        assert_array_equal(x_of("y ~ b^2", df)[:, 0], df.b)


@pytest.mark.parametrize(
    ("python", "r"),
    [
        ("np.log(b)", "log(b)"),
        ("np.power(b, 3)", "I(b^3)"),
        ("I(b**2)", "I(b^2)"),
        ("C(a)", "factor(a)"),
        ("Q('b')", "b"),
        ("center(b)", "scale(b, scale = FALSE)"),
        ("I(np.pi * b)", "I(pi * b)"),
        ("I(b - np.mean(b))", "I(b - mean(b))"),
        ("np.where(a > 3, b, 0)", "ifelse(a > 3, b, 0)"),
        ("np.clip(b, 1.5, None)", "pmax(b, 1.5)"),
        ("np.round(b, 1)", "round(b, 1)"),
        ("poly(b, 2, raw=True)", "b + I(b^2)"),
        ("bs(b, knots=[1.3, 1.6])", "bs(b, knots = c(1.3, 1.6))"),
        ("I((a > 2) & (a < 7))", "I(a > 2 & a < 7)"),
        ("df.b + df['a']", "b + a"),
        ("df[['a', 'b']]", "a + b"),
        ("df$b + df[, 2]", "b + a"),
    ],
)
def test_python_habits(df, python, r):
    assert_allclose(x_of(f"y ~ {python}", df, {"df": df}), x_of(f"y ~ {r}", df))


def test_callers_own_functions_and_variables(df):
    def shifted(x, by=0):
        return x + by

    def scale(x):  # hides R's, as it would in R
        return 10 * x

    z = pd.Series(np.arange(30.0), index=np.arange(30) + 100)
    (x,) = [x_of("y ~ shifted(b, by = k) + scale(b) + I(b + z)", df, caller_scope()) for k in [2]]
    assert_allclose(x, np.column_stack([df.b + 2, 10 * df.b, df.b + z.to_numpy()]))


def test_imported_namesakes_do_not_hide_rs_functions(df):
    from math import log

    from scipy.stats import zscore

    scope = {"log": log, "scale": zscore}
    assert_array_equal(x_of("y ~ log(b) + scale(b)", df, scope), x_of("y ~ log(b) + scale(b)", df))


def test_functions_cannot_overwrite_data(df):
    def vandal(x):
        x[:] = 0
        return x

    before, z = df.copy(), np.ones(30)
    assert_array_equal(x_of("y ~ vandal(b) + b", df, {"vandal": vandal})[:, 1], before.b)
    with pytest.raises(SDRError, match="takes 1 argument"):
        x_of("y ~ np.cbrt(b, z)", df, {"z": z})
    pd.testing.assert_frame_equal(df, before)
    assert (z == 1).all()


def test_several_lines_and_comments(df):
    dataset = from_formula("y ~ a +   # first\n  log(b)\n + I(g == 'u  #')", df, {})
    assert dataset.formula == "y ~ a + log(b) + I(g == 'u  #')"
    assert dataset.source.schema.columns == ("a", "log(b)", 'I(g == "u  #")TRUE')


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - bb", "Did you mean 'b'?"),
        ("Y ~ .", "Did you mean 'y'?"),
        ("y ~ lgo(b)", "'lgo' is not supported. Did you mean 'log'?"),
        ("y ~ a | g", "group="),
        ("y ~ a + strata(g)", "strata() is not a term here. Use group="),
        ("y ~ a + survival::cluster(g)", "Use cluster="),
        ("y ~ pspline(b)", "ns(x, 3)"),
        ("y ~ a + 2", "2 cannot be a term"),
        ("y ~ b/2", "2 cannot be a term"),
        ("y ~ 1/b", "I(1/b)"),
        ("y ~ b^0.5", "I(b^0.5)"),
        ("y ~ 'b'", "backticks"),
        ("y ~ my var", "backticks"),
        ("y ~ log(b", "unclosed"),
        ("y ~ a +", "trailing"),
        ("y = a", "~ between"),
        ("a + b", "has no '~'"),
        ("y ~ a ~ b", "only one"),
        ("y ~ 1", "no predictors"),
        (". ~ a", "update()"),
        ("y ~ log(.)", "'.' cannot be used inside log(.)"),
        ("y ~ I(a % 2)", "%%"),
        ("y ~ I(a > 1 and a < 3)", "Write &"),
        ("y ~ I(a > 1 && a < 3)", "'&&' is not supported"),
        ("y ~ I(a %o% b)", "'%o%' is not supported"),
        ("y ~ I(1 < a < 3)", "chained"),
        ("y ~ I(if (a) 1 else 2)", "ifelse"),
        ("y ~ I(a:b)", "range"),
        ("y ~ I(a * c(1, 2))", "not recycled"),
        ("y ~ X[:, 0]", "Indexing is R's"),
        ("y ~ X[, 0]", "count from 1"),
        ("y ~ I(b - b.mean())", "write mean(b)"),
        ("y ~ C(g, sum)", "contrasts"),
        ("y ~ log(g)", "text such as 'u'"),
        ("y ~ mean(b)", "mean(b) has 1 value(s), but there are 30 rows"),
        ("y ~ short", "short has 3 value(s)"),
        ("y ~ I(b - mean(ifelse(a > 2, b, NA)))", "na.rm = TRUE"),
        ("y ~ I(b - mean(b, trim = 0.1))", "'trim' is not supported"),
        ("y ~ pnorm(b, 1, 2)", "more arguments"),
        ("y ~ poly(a, 9)", "distinct values"),
        ("y ~ relevel(g, 'z')", "'z' is not one of the levels"),
        ("y ~ factor(a > 0)", "single level"),
        ("y ~ " + "(" * 2000 + "a" + ")" * 2000, "nested too deeply"),
        ("y ~ I(" + "a + " * 30 + "a %o% b)", "'%o%' is not supported"),
        ("y ~ (" + " + ".join(f"x{j}" for j in range(14)) + ")^14", "fewer interactions"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_unsupported_is_named(df, formula, message):
    with pytest.raises(SDRError, match=re.escape(message)):
        x_of(formula, df, {"X": np.ones((30, 2)), "short": [1, 2, 3]})


def test_wide_formulas():
    values = np.random.default_rng(1).normal(size=(5, 2001))
    frame = pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(2000))])
    assert_array_equal(x_of("y ~ .", frame), values[:, 1:])
    assert_array_equal(x_of("y ~ " + " + ".join(frame.columns[1:601]), frame), values[:, 1:601])
    with pytest.raises(TooLargeError, match="2,000 terms"):
        x_of("y ~ .^2", frame)


def test_too_many_dummies_are_refused():
    ids = np.arange(300)
    with pytest.raises(TooLargeError, match="90,000 columns"):
        x_of("y ~ factor(a):factor(b)", {"y": ids, "a": ids, "b": ids})


def test_a_series_in_scope_cannot_have_the_rows_in_another_order(df):
    with pytest.raises(SDRError, match="z has the same row labels"):
        x_of("y ~ z", df.sort_values("b"), {"z": df.b})


def test_a_long_sum_inside_a_call(df):
    dataset = from_formula("y ~ I(" + "a - b * 2 + " * 1000 + "a)", df, {})
    again = pickle.loads(pickle.dumps(dataset)).update("~ . + b", {})
    assert_allclose(again.encode(df)[0][:, 0], 1001 * df.a - 2000 * df.b)
    assert again.source.schema.columns[0].startswith("I(a - b * 2 + a - b")


def test_names_with_combining_marks_and_a_column_called_dot(df):
    thai, hebrew = "น้ำหนัก", "שָׁלוֹם"
    data = df.rename(columns={"a": thai, "b": hebrew, "g": "."})
    dataset = from_formula(f"y ~ {thai} + log({hebrew}) + `.`", data, {})
    assert dataset.source.schema.columns == (thai, f"log({hebrew})", "`.`v", "`.`w")
    assert from_formula("y ~ .", data, {}, group=".").source.schema[:3:2] == (
        (thai, hebrew),
        tuple("uvw"),
    )


def test_columns_have_distinct_names(df):
    dataset = from_formula("y ~ g + gv + cbind(a, a)", df.assign(gv=df.b), {})
    assert dataset.source.schema.columns == (
        "gv[1]",
        "gw",
        "gv",
        "cbind(a, a)a[1]",
        "cbind(a, a)a[2]",
    )


def test_labels_that_pandas_takes_for_one(df):
    with pytest.raises(SDRError, match="0 is False"):
        x_of("y ~ .", df.set_axis(["y", 0, False, "g"], axis=1), {})
