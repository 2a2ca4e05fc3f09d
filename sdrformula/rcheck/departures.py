"""Where sdrformula parts from dr on purpose: when, why, and what the number must be instead."""

from math import ceil, nan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sdrformula.core.chisq import chi2_mixture_sf
from sdrformula.core.cuts import tie_ends
from sdrformula.core.scale import Scale
from sdrformula.core.slicing import Slices, dr_default, whole_root
from sdrformula.rcheck.reference import Answer, Question, Reference, whole_weights

if TYPE_CHECKING:
    from sdrformula.results import SDRResults

WEIGHTS = (
    "dr applies case weights twice over, so its fit changes when a predictor is shifted. "
    "We take each moment once under the weights."
)
GROUP_SUM = (
    "dr adds the groups' SIR kernels without their shares of the rows, so its eigenvalues and "
    "statistics are too large. We weight each group by its share."
)
GROUP_SCALE = (
    "dr standardises each group by its own covariance and then mixes the results, which depend "
    "on the units. We put the groups on one scale."
)
GROUP_DF = "dr counts the slices asked for in the degrees of freedom. We count those formed."
POOLED_DF = "With pool=TRUE, dr keeps the degrees of freedom of unpooled partial SAVE."
SMALL_SLICE = "dr's partial SAVE takes the covariance of a slice of one or two rows to be zero."
GROUP_IRE = (
    "dr's partial IRE applies one basis to each group's own coordinates, so it depends on the "
    "order of the rows. We put the groups on one scale."
)
FIRST_COUNT = "dr's partial IRE asks every group for the first group's number of slices."
LOST_DIGITS = "With groups, dr loses digits when the predictors' scales are far apart."
QUADRATIC = (
    "dr applies a statistic for the Hessian to half of it, and so almost never rejects. "
    "We use the F test in the quadratic regression."
)
SHORT_LAW = (
    "With more slices than p + 1, dr's null law keeps only p of its components, and rejects too "
    "often. We keep them all."
)
UNEQUAL_COUNTS = (
    "When groups have different numbers of slices, dr's null law gives them all as many "
    "components as the first."
)
SLICE_MEANS = (
    "dr's sandwich law takes the directions among the slices from unweighted slice means. "
    "We weight them by the slices' sizes, as the kernel does."
)
WOOD = "With very uneven weights, dr takes the wrong tail in Wood's approximation."
IRE_WEIGHT = (
    "dr's IRE coordinate and joint tests weigh by the fit of dimension numdir, and so change "
    "with numdir. Ours weigh by the hypothesis under test."
)
JOINT_DF = "dr's joint test leaves out the r × d degrees of freedom of the coordinate hypothesis."
NEAR_TIES = "Responses that agree to 15 digits are always tied here, and only sometimes in dr."
ROOT = "Rounding in a root makes dr ask for one slice too many on each response."
CELL_LABELS = "With more than ten slices on one of several responses, dr can confuse two cells."
BY_DEFINITION = "Expected: the estimator's definition, computed in base R."


class Departure(NamedTuple):
    """Why a number is not dr's, and what it must be; NaN if there is no exact relation."""

    reason: str
    expected: float = nan


def stopped(message: str) -> str:
    return f'dr stops here with "{" ".join(message.split())}".'


def slices_reason(res: "SDRResults", unaided: Answer) -> str:
    """Why dr's slices may not be ours; "" if they must be."""
    y = res.fit.source.outcomes().y
    nslices: Any = getattr(res.fit.method, "nslices", None)
    if unaided.error:
        return stopped(unaided.error)
    if any(len(tie_ends(np.sort(column))) < len(np.unique(column)) for column in y.T):
        return NEAR_TIES
    if (c := y.shape[1]) == 1:
        return FIRST_COUNT if res.fit.method.name == "ire" and np.size(nslices) > 1 else ""
    if np.size(nslices) == 1:
        total = nslices or dr_default(res.fit.estimate.scale.p)
        if ceil(total ** (1 / c)) != (nslices := whole_root(total, c)):
            return ROOT
    return CELL_LABELS if np.max(nslices) > 10 else ""


def expected_estimate(res: "SDRResults", reference: Reference) -> tuple[Answer, str]:
    """The estimate that ours must equal (empty if none is known), and why it is not dr's."""
    dr, repeated, method = reference.dr, reference.repeated, res.fit.method.name
    rows = res.fit.source.outcomes()
    if repeated is not None and not repeated.error:
        copies = whole_weights(res)
        assert copies is not None
        # The eigenvalue of OLS is a sum over rows, times their number.
        assert repeated.eigenvalues is not None
        values = repeated.eigenvalues / (copies.mean() ** 2 if method == "ols" else 1)
        relation = "Expected: dr's fit to repeated rows."
        return repeated._replace(eigenvalues=values), f"{WEIGHTS} {relation}"
    if dr.error:
        reason = stopped(dr.error)
    elif rows.weights is not None:
        reason = WEIGHTS
    elif rows.group is None:
        return dr, ""
    elif method == "sir" and _like_groups(res) and not _badly_scaled(res):
        g = len(res.fit.source.schema.groups)
        relation = f"Expected: dr's directions, and its eigenvalues over {g} equal groups."
        # dr lists no more eigenvalues than the slices that it asked for.
        defined = reference.definition.eigenvalues
        assert dr.eigenvalues is not None
        assert defined is not None
        values = np.where(np.isnan(dr.eigenvalues), defined, dr.eigenvalues / g)
        return dr._replace(eigenvalues=values), f"{GROUP_SUM} {relation}"
    elif not (reason := _group_reason(res) or LOST_DIGITS * _badly_scaled(res)):
        return dr, ""
    definition = reference.definition
    return definition, reason if definition.error else f"{reason} {BY_DEFINITION}"


def departure_of_test(
    res: "SDRResults", reference: Reference, question: Question, field: str
) -> Departure | None:
    """What excuses one `field` of a test from being dr's, if anything does."""
    dr, rows, method = reference.dr, res.fit.source.outcomes(), res.fit.method.name
    theirs = dr.tests.get(question, {})
    if field not in theirs and (error := dr.error or dr.test_errors.get(question)):
        reason = stopped(error)
    elif rows.weights is not None and field != "df":
        reason = WEIGHTS
    elif method == "phdq":
        reason = "" if field == "df" else QUADRATIC
    elif question.kind == "joint" and field == "df":
        expected = theirs["df"] + len(question.columns) * (question.d or 0)
        return Departure(f"{JOINT_DF} Expected: dr's, with those added.", expected)
    elif method == "ire":
        reason = "" if field == "df" else _ire_reason(res, question)
    elif rows.group is not None:
        reason = _group_test_reason(res, question, field) or LOST_DIGITS * _badly_scaled(res)
    elif method == "sir" and (departure := _sir_departure(res, dr, question, field)):
        return departure
    else:
        for weights, statistic, pvalue in dr.wood:
            if pvalue == theirs.get(field):
                expected = chi2_mixture_sf(statistic, weights, "wood")
                return Departure(f"{WOOD} Expected: the right tail, on dr's weights.", expected)
        return None
    if not reason:
        return None
    defined = reference.definition.tests.get(question, {})
    if field in defined:
        return Departure(f"{reason} {BY_DEFINITION}", defined[field])
    return Departure(reason)


def _group_reason(res: "SDRResults") -> str:
    reasons = [GROUP_SCALE] * (not _pooled(res))
    match res.fit.method.name:
        case "ire":
            return GROUP_IRE
        case "sir":
            reasons.append(GROUP_SUM)
        case "save" if _slices(res).sizes.min() < 3:
            reasons.append(SMALL_SLICE)
    return " ".join(reasons)


def _group_test_reason(res: "SDRResults", question: Question, field: str) -> str:
    slices = _slices(res)
    if res.fit.method.name == "save":
        of_df = POOLED_DF if _pooled(res) and field != "statistic" else ""
        return of_df if field == "df" else f"{_group_reason(res)} {of_df}".strip()
    if question.kind == "dimension":
        return GROUP_DF if field == "df" else _group_reason(res)
    assert slices.group is not None
    counts = np.bincount(slices.group)
    if field == "statistic":
        return ""
    if counts.max() - 1 > res.fit.estimate.scale.p:
        return SHORT_LAW
    return UNEQUAL_COUNTS if np.ptp(counts) else ""


def _sir_departure(
    res: "SDRResults", dr: Answer, question: Question, field: str
) -> Departure | None:
    slices, p, marginal = _slices(res), res.fit.estimate.scale.p, question.d is None
    short = marginal and slices.contrasts > p
    if field == "pvalue_restricted" and short:
        assert dr.eigenvalues is not None
        weights = np.append(1 - dr.eigenvalues, np.ones(slices.contrasts - p))
        expected = chi2_mixture_sf(
            dr.tests[question]["statistic"],
            weights.repeat(len(question.columns)),
            getattr(res.fit.method, "chi2approx", "bx"),
        )
        relation = "Expected: the whole law, from dr's statistic and eigenvalues."
        return Departure(f"{SHORT_LAW} {relation}", expected)
    if field == "pvalue_general" and short:
        return Departure(SHORT_LAW)
    # With no more slices than columns, the marginal test spans them all whatever their weights.
    if field == "pvalue_general" and np.ptp(slices.sizes) and not (marginal and slices.count <= p):
        return Departure(SLICE_MEANS)
    return None


def _ire_reason(res: "SDRResults", question: Question) -> str:
    reasons = [IRE_WEIGHT] * (question.kind != "dimension")
    if question.d != 0 and _slices(res).group is not None:
        reasons.append(GROUP_IRE)
    return " ".join(reasons)


def _pooled(res: "SDRResults") -> bool:
    return getattr(res.fit.method, "pool", False)


def _slices(res: "SDRResults") -> Slices:
    assert res.slices is not None
    return res.slices


def _like_groups(res: "SDRResults") -> bool:
    """Whether the groups are of one size, and taken to share one covariance."""
    slices = _slices(res)
    assert slices.group is not None
    return _pooled(res) and not np.ptp(np.bincount(slices.group, slices.sizes))


def _badly_scaled(res: "SDRResults") -> bool:
    scale = res.fit.estimate.scale
    assert isinstance(scale, Scale)
    return bool(np.linalg.cond(scale.whiten) > 1e3)
