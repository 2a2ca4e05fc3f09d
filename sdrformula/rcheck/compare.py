"""Set a fit beside R's answers, quantity by quantity."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, nan
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import subspace_angles

from sdrformula.core.limits import check_memory, check_work
from sdrformula.core.spectrum import normalize
from sdrformula.core.types import Matrix
from sdrformula.data.formula.syntax import Name, deparse
from sdrformula.errors import UnsupportedError, check_count
from sdrformula.rcheck.bridge import MissingRError, RSession
from sdrformula.rcheck.call import dr_formula, dr_options
from sdrformula.rcheck.departures import (
    departure_of_test,
    expected_estimate,
    slices_reason,
    stopped,
)
from sdrformula.rcheck.reference import (
    Answer,
    Design,
    Question,
    Reference,
    ask_design,
    ask_dr,
    list_questions,
)
from sdrformula.rcheck.report import CrossCheck, Row, judge

if TYPE_CHECKING:
    from sdrformula.results import SDRResults

PRECISION = 1e-8  # relative, on well-conditioned predictors
IRE_PRECISION = 1e-6  # of a minimum found by iteration; its place is known to the square root


def crosscheck(res: "SDRResults", d: int = 1, session: RSession | None = None) -> CrossCheck:
    """Run the same analysis in dr, and compare. See `SDRResults.crosscheck`."""
    check_count("d", d, 1)
    dr_options(res)  # refuse before R starts
    _check_size(res)
    if session is None:
        with RSession() as session:
            return crosscheck(res, d, session)
    versions = session.call("versions")
    if versions["dr"] is None:
        raise MissingRError('crosscheck() needs the R package dr. In R: install.packages("dr")')
    title = f"{res.model.call()} against dr {versions['dr'][0]} in R {versions['r'][0]}"
    design = ask_design(res, session)
    rows = list(design_rows(res, design))
    if any(row.status == "differs" for row in rows):
        return CrossCheck(title, rows, ["The designs differ, so the fits were not compared."])

    notes = _notes(res)
    if getattr(res.fit.method, "chi2approx", "bx") != "bx" and _ignores_wood(res):
        notes.append('dr ignores chi2approx for this method, so both sides use "bx" here.')
        method = replace(res.fit.method, chi2approx="bx")  # type: ignore[call-arg]
        res = type(res)(res.model, res.fit._replace(method=method))
    reference = ask_dr(res, design, list_questions(res, design, d), session)
    if reference.dr.error and reference.definition.error:
        raise UnsupportedError(f"There is no fit to compare with: {stopped(reference.dr.error)}")
    if reference.dr.error:
        title += ", which could not make this fit: the referee is base R"
    rows += fit_rows(res, design, reference)
    return CrossCheck(title, rows, notes)


def _check_size(res: "SDRResults") -> None:
    n, p = res.fit.source.rows("crosscheck()").n, res.fit.estimate.scale.p
    # The other methods' tests take the covariance of about p² products of columns.
    width = p if res.fit.method.name in ("sir", "ols", "phdy") else p * p
    what, remedy = "The analysis in dr", "Check a fit to fewer rows or predictors."
    check_memory(what, (n + width) * width + 8 * n * p, remedy)
    check_work(what, 100 * (n + width) * width**2, remedy)  # allowing for R's loops


def _ignores_wood(res: "SDRResults") -> bool:
    return res.fit.method.name == "save" or bool(res.fit.source.schema.groups)


def _notes(res: "SDRResults") -> list[str]:
    method, source = res.fit.method.name, res.fit.source
    notes = []
    if source.head().labels is not None:
        notes.append("dr takes no slice labels, so it was given them as its response.")
    elif res.slices is not None and any(response.levels for response in source.schema.responses):
        notes.append("dr was asked for a slice for each class. Left alone, it can merge classes.")
    if method == "sir":
        notes.append(
            'pvalue_restricted is the constant-covariance law, which dr gives for pval="general"; '
            'pvalue_general is the sandwich law, which dr gives for pval="restricted".'
        )
    if method == "ire":
        notes.append("dr was run to convergence, with eps = 1e-14 and itmax = 3000.")
    if res.slices is None:
        notes.append(f"dr has no {'' if method == 'ols' else 'coordinate '}tests for {method}.")
    if method not in ("ols", "phdq"):
        notes.append("The column pvalue is our own test, which dr lacks, so it is not listed.")
    return notes


def design_rows(res: "SDRResults", design: Design) -> Iterator[Row]:
    """The design matrix, its names, the response, and the columns that were kept."""
    section, x, y = "Design", res.model.exog, res.fit.source.outcomes().y
    yield judge(section, "design columns", x.shape[1], design.x.shape[1], 0)
    yield judge(section, "response columns", y.shape[1], design.y.shape[1], 0)
    if x.shape != design.x.shape or y.shape != design.y.shape:
        return
    wrong = [pair for pair in _name_pairs(res, design) if pair[0] != pair[1]]
    row = judge(section, "design names unlike R's", len(wrong), 0, 0)
    yield row._replace(reason="R writes {1} for {0}.".format(*wrong[0])) if wrong else row
    yield _worst_entry(section, "design matrix", x, design.x)
    r_y = design.y.copy()
    for column, response in zip(r_y.T, res.fit.source.schema.responses, strict=True):
        if response.levels:  # only the order of the classes' codes has a meaning
            column[:] = np.unique(column, return_inverse=True)[1]
    yield _worst_entry(section, "response", y, r_y)
    kept = res.fit.estimate.scale.kept
    yield judge(section, "columns kept by one only", len(np.setxor1d(kept, design.kept)), 0, 0)


def _name_pairs(res: "SDRResults", design: Design) -> Iterator[tuple[str, str]]:
    """Our name and R's for each column, unless its term had to be reworded for R."""
    same = {
        label
        for label, node in dr_formula(res).variables.items()
        # The columns of an array fit are named without R's backticks.
        if label == deparse(node) and (res.model.formula or node == Name(label))
    }
    names = res.model.exog_names
    for term in res.model.data.terms:
        if term.variables <= same:
            yield from ((names[j], design.names[j]) for j in term.columns)


def _worst_entry(section: str, quantity: str, ours: Matrix, theirs: Matrix) -> Row:
    tolerance = 1e-12 * np.abs(ours).max(axis=0) + PRECISION * np.ptp(ours, axis=0) + 1e-300
    i, j = np.unravel_index(np.argmax((np.abs(ours - theirs) / tolerance).round(2)), ours.shape)
    return judge(section, f"{quantity}, worst entry", ours[i, j], theirs[i, j], tolerance[j])


def fit_rows(res: "SDRResults", design: Design, reference: Reference) -> Iterator[Row]:
    """Slices, eigenvalues, directions and tests."""
    x = design.x[:, design.kept]
    size = np.abs(x).max(axis=0)
    root = np.linalg.qr((x - x.mean(axis=0)) / size, mode="r") / np.sqrt(len(x))
    # Collinearity and large offsets cost both programs digits.
    precision = max(PRECISION, 1e-13 / float(np.linalg.norm(root, -2)))
    yield from _slice_rows(res, reference.unaided)
    yield from _estimate_rows(res, reference, root * size, precision)
    for question in reference.questions:
        iterated = res.fit.method.name == "ire" and question.d != 0
        yield from _test_rows(res, reference, question, max(precision, IRE_PRECISION * iterated))


def _slice_rows(res: "SDRResults", unaided: Answer) -> Iterator[Row]:
    if res.slices is None:
        return
    count = moved = nan
    if unaided.labels is not None:
        count, moved = unaided.labels.max() + 1, np.sum(unaided.labels != res.slices.labels)
    reason = slices_reason(res, unaided)
    reason += " dr was then given our slices." * bool(reason)
    yield judge("Slices", "slices", len(res.slices.sizes), count, 0, reason)
    yield judge("Slices", "rows sliced otherwise", 0, moved, 0, reason)
    miscounted = not np.array_equal(np.bincount(res.slices.labels), res.slices.sizes)
    if miscounted:
        yield judge("Slices", "slice sizes", nan, nan, 0)


def _estimate_rows(
    res: "SDRResults", reference: Reference, root: Matrix, precision: float
) -> Iterator[Row]:
    """`root` takes a direction to the standardised scale, where angles are free of units."""
    section, dr = "Estimate", reference.dr
    expected, reason = expected_estimate(res, reference)
    shown = min(res.numdir, res.fit.estimate.rank)
    # A subspace is as well determined as the gap after its last eigenvalue.
    slack = np.full(shown + 1, max(precision, IRE_PRECISION) ** 0.5)
    if res.eigenvalues is not None and expected.eigenvalues is not None:
        values = expected.eigenvalues
        unit = 1 if res.slices is not None else res.fit.source.outcomes().y.std()
        tolerance = precision * max(abs(values[0]), 1e-4 * unit)
        theirs = np.full(len(values), nan) if dr.eigenvalues is None else dr.eigenvalues
        for j, ours in enumerate(res.eigenvalues):
            name = f"eigenvalue {j + 1}"
            yield judge(section, name, ours, theirs[j], tolerance, reason, values[j])
        slack = tolerance / np.maximum(-np.diff(np.abs(values), prepend=inf, append=-inf), 1e-300)
        slack = np.maximum(slack, precision)

    def basis(answer: Answer, d: int) -> Matrix | None:
        return answer.bases[d - 1] if d <= len(answer.bases) else None

    for d in range(1, shown + 1):
        mine, pair = res.basis(d).to_numpy(), (basis(dr, d), basis(expected, d))
        name = f"subspace angle, d={d}"
        if slack[d] > 0.01:
            yield judge(section, name, 0, nan, nan, "Tied eigenvalues leave it undetermined.")
            continue
        to_dr, to_expected = (
            nan if b is None else subspace_angles(normalize(root @ mine), normalize(root @ b))[0]
            for b in pair
        )
        yield judge(section, name, 0, to_dr, slack[d], reason, to_expected)
        # dr does not iterate IRE's later directions to convergence within their span.
        if (d == 1 or res.eigenvalues is not None) and slack[d - 1] <= 0.01:
            last = mine[:, -1]
            stretch = np.linalg.norm(root @ last) / np.linalg.norm(root, -2)
            theirs, wanted = (_aligned(b, last) for b in pair)
            j = int(np.argmax(np.abs(last - wanted).round(11)))  # rounding noise picks no winner
            limit = float(max(slack[d - 1 : d + 1]) * stretch)
            name = f"Dir{d}, worst loading"
            yield judge(section, name, last[j], theirs[j], limit, reason, wanted[j])


def _aligned(basis: Matrix | None, ours: Matrix) -> Matrix:
    """The last column of `basis` at unit length, with the sign of `ours`."""
    if basis is None:
        return np.full(len(ours), nan)
    last: Matrix = normalize(basis)[:, -1]
    return last if last @ ours >= 0 else -last


def _test_rows(
    res: "SDRResults", reference: Reference, question: Question, precision: float
) -> Iterator[Row]:
    kind, d, term, _ = question
    if kind == "dimension":
        section, name = "Dimension tests", f"dimension {d}"
        ours = {str(k): v for k, v in res.dimension_test().iloc[d or 0].dropna().items()}
    else:
        stay = [other.label for other in res.model.data.terms if other.label != term]
        given = "" if d is None else f", d={d}"
        section = f"{kind.capitalize()} tests{given}"
        name = f"{'joint' if kind == 'joint' else 'drop'} {term}{given}"
        test = res.joint_test(stay, d) if kind == "joint" and d else res.coordinate_test(stay, d)
        ours = {field: value for field, value in test.values().items() if not np.isnan(value)}
    theirs = reference.dr.tests.get(question, {})
    failed = reference.dr.error or question in reference.dr.test_errors
    weighted = res.fit.source.head().weights is not None  # dr's p-values have no counterpart then
    fields = [field for field in ours if field != "pvalue" and (failed or not theirs)]
    for field in dict.fromkeys([*(f for f in theirs if f in ours or not weighted), *fields]):
        value = ours.get(field, nan)
        if field == "df":
            tolerance = 0.0
        elif field == "statistic":
            tolerance = precision * max(abs(value), 1)
        else:  # dr takes 1 − cdf, which is blind below 1e-16
            tolerance = 100 * precision * value + 1e-14
        departure = departure_of_test(res, reference, question, field) or ()
        yield judge(
            section, f"{name}: {field}", value, theirs.get(field, nan), tolerance, *departure
        )
