"""The summary's two tables of tests, and the sentences that say what to make of them."""

from math import isnan, nan

import numpy as np

from sdrformula.engine.hypothesis import ClassicalTest
from sdrformula.inference.dimension import (
    classical_tests,
    columns,
    first_not_rejected,
    in_place_of_tests,
    leading_pvalues,
    misdirection,
    shortfall,
)
from sdrformula.inference.sufficiency import LEVEL, TOLERABLE_ANGLE, Sufficiency
from sdrformula.report import formats
from sdrformula.report.markup import Grid

SLIGHT = 0.05  # of the variation in y; a plot of y against the scores would not show it
FEW_CLUSTERS = 10  # G clusters give at most a χ² of G on 1 df, which passes 0.001 from 11 on


def conclusions(tests: Sufficiency) -> tuple[list[Grid], list[str]]:
    """The tables that end a summary, and its closing sentences."""
    fit, grids, remarks = tests.fit, [], []
    own, pvalues = fit.estimate.dimension, leading_pvalues(tests)
    if classical := classical_tests(fit):
        grids.append(_classical_grid(classical))
        remarks = [f"The classical test assumes {classical[0].assumes}."]
    if pvalues is None:
        chosen = [] if own is None else [f"Suggested dimension: {own} (the method's own choice)."]
        advice = in_place_of_tests(tests) * (own is None)
        return grids, [*chosen, f"No pvalue: {tests.obstacle(0)}.{advice}", *remarks]

    tested = first_not_rejected(pvalues)
    d = min(tested if own is None else own, fit.numdir)
    more = shortfall(tests, d) if own is None else ""
    if own is not None:
        how = "the method's own choice"
    else:
        if d == len(pvalues) < fit.estimate.scale.p and not more and fit.source.schema.responses:
            pvalues.append(tests.pvalue(d))  # past what the method can show, but it was tested
        passed = d < len(pvalues) and pvalues[d] > LEVEL
        how = f"the first pvalue above {LEVEL}" if passed else "every test rejects"
    sentences = [f"Suggested dimension: {d}{' or more' * bool(more)} ({how})."]
    if not fit.source.schema.responses:
        return grids, [*sentences, *remarks, *filter(None, [more])]

    what = "the mean of y" if fit.method.aim.space == "mean" else "y"
    rows = [[_null(m), formats.pvalue(p)] for m, p in enumerate(pvalues) if not isnan(p)]
    grids.append(Grid(f"Condition-free tests: directions that {what} needs", ["", "pvalue"], rows))
    sentences += filter(None, [_last_direction(tests, d, tested)])
    if d and not isnan(angle := tests.angle(d)):
        chance = ", which may be chance" * (angle > TOLERABLE_ANGLE and not tests.misdirected(d))
        degrees = formats.count(round(angle), "degree")
        sentences.append(f"Angle to the directions that {what} needs: {degrees}{chance}.")
    elif d and not tests.obstacle(d) and tests.cells:
        sentences.append(
            f"The predictors take only {tests.cells} sets of values. Almost any one direction "
            "tells them apart, so the tests cannot ask for more, nor check this one."
        )
    if remarks:
        remarks = [f"Act on pvalue, which asks nothing of the predictors' law. {remarks[0]}"]
    remarks += [test.caveat for test in classical[d : d + 1] if test.caveat]
    cautions = filter(None, [more, misdirection(tests, d), _weights(tests), _clusters(tests)])
    return grids, [*sentences, *remarks, *_sample(tests), *(f"Caution: {c}" for c in cautions)]


def _last_direction(tests: Sufficiency, d: int, tested: int) -> str:
    """A sentence for when the tests count other than d directions, or find the last one slight."""
    if tested < d:
        if isnan(pvalue := tests.pvalue(tested)):
            return f"Whether y needs more than {tested} cannot be tested: {tests.obstacle(tested)}."
        those = f"Dir{d}" if d == tested + 1 else f"Dir{tested + 1} to Dir{d}"
        return f"The tests do not confirm {those} (pvalue {formats.pvalue(pvalue)})."
    k = d + (tested > d)
    if k == d < 2:
        return ""
    further = "A further direction" if d else "A direction"
    subject = f"Direction {d}" if k == d else further
    found = f"{subject} is detectable (pvalue {formats.pvalue(tests.pvalue(k - 1))})"
    before, after = (nan, nan) if tests.obstacle(k) else map(tests.explained, (k - 1, k))
    if isnan(after):
        return f"{found}, though the method leaves it out." * (k > d)
    shares = f"takes the share of y's variation that is explained from {before:.0%} to {after:.0%}"
    if round(100 * after) <= round(100 * before):
        shares = "adds under 1% to the share of y's variation that is explained"
    if after - before < SLIGHT:
        return f"{found} but slight: it {shares}."
    return f"{found}, and {shares}. select_dimension(level={LEVEL}).basis has it." * (k > d)


def _classical_grid(tests: list[ClassicalTest]) -> Grid:
    table = columns([test.values() for test in tests])
    written = {"statistic": formats.statistic, "df": "{:.0f}".format}
    cells = (map(written.get(name, formats.pvalue), values) for name, values in table.items())
    rows = [[_null(m), *row] for m, row in enumerate(zip(*cells, strict=True))]
    header = ["", *(name.replace("pvalue_", "p_") for name in table)]
    return Grid(f"Classical tests: {tests[0].name}", header, rows)


def _null(m: int) -> str:
    return f"{m}D vs >= {m + 1}D"


def _weights(tests: Sufficiency) -> str:
    """A sentence for when a few rows hold so much of the weight that little can be learnt."""
    if not (given := tests.fit.source.outcomes()).weighted:
        return ""
    weights, rows, trimmed = given.case_weights(), given.effective_size, tests.parts.trimmed
    if not trimmed and rows > min(FEW_CLUSTERS, given.nobs / 2):
        return ""
    largest = np.max(weights / given.frequencies()) / weights.sum()
    trimming = f" For pvalue, {formats.count(trimmed, 'weight')} had to be trimmed." * bool(trimmed)
    return (
        f"One row holds {largest:.0%} of the weight, and the directions rest "
        f"on about {rows:.0f} rows' worth.{trimming} Check the weights; if they are counts, pass "
        "them as freq_weights=."
    )


def _clusters(tests: Sufficiency) -> str:
    """A sentence for when no effect, however strong, could give a decisive p-value."""
    cluster = tests.fit.source.outcomes().cluster
    if cluster is None or (count := np.count_nonzero(np.bincount(cluster))) > FEW_CLUSTERS:
        return ""
    return (
        f"With only {count} clusters the tests can miss even a strong direction or predictor. They "
        "need about 40. If these are sites or batches, make them a term in place of cluster=."
    )


def _sample(tests: Sufficiency) -> list[str]:
    used = tests.parts.n
    return [f"pvalue is from a sample of {used:,} rows."] * (used < tests.fit.nobs)
