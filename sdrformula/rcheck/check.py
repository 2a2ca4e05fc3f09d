"""A cross-check from start to finish: the design first, and if that agrees, the fit."""

from dataclasses import replace

from sdrformula.engine.counts import parent_rows, repeated
from sdrformula.engine.fit import Fit, fit_method
from sdrformula.engine.source import MemorySource
from sdrformula.errors import UnsupportedError, check_count, check_memory, check_work
from sdrformula.rcheck.bridge import MissingRError, RSession
from sdrformula.rcheck.call import NO_CLUSTERS, Results, dr_options
from sdrformula.rcheck.compare import fit_rows
from sdrformula.rcheck.departures import stopped
from sdrformula.rcheck.design import ask_design, design_rows
from sdrformula.rcheck.reference import ask_dr, list_questions
from sdrformula.rcheck.verdict import CrossCheck

PURPOSE, SMALLER = "crosscheck()", "Check a fit with smaller counts."


def crosscheck(res: Results, d: int = 1, session: RSession | None = None) -> CrossCheck:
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
    notes = []
    if res.raw.source.outcomes().counts is not None:
        notes.append("dr has no freq_weights=, so it was given each row as often as its count.")
        res = type(res)(res.model, _on_repeated_rows(res.raw))
    design = ask_design(res, session)
    rows = list(design_rows(res, design))
    if any(row.status == "differs" for row in rows):
        return CrossCheck(title, rows, ["The designs differ, so the fits were not compared."])

    notes += _notes(res)
    if (outcomes := res.raw.source.outcomes()).cluster is not None:
        notes.append(f"{NO_CLUSTERS} Both sides assume that here.")
        source = res.raw.source.with_outcomes(outcomes.replace(cluster=None))
        res = type(res)(res.model, fit_method(res.raw.method, source, res.model.numdir))
    if getattr(res.raw.method, "chi2approx", "bx") != "bx" and _ignores_wood(res):
        notes.append('dr ignores chi2approx for this method, so both sides use "bx" here.')
        method = replace(res.raw.method, chi2approx="bx")  # type: ignore[call-arg]
        res = type(res)(res.model, res.raw._replace(method=method))
    questions = list_questions(res, design, d)
    if d > 1 and all(q.d != d for q in questions if q.kind != "dimension"):
        notes.append(f"d={d} was not used: this fit has no test given that dimension.")
    reference = ask_dr(res, design, questions, session)
    if reference.dr.error and reference.definition.error:
        raise UnsupportedError(f"There is no fit to compare with: {stopped(reference.dr.error)}")
    if reference.dr.error:
        title += ", which could not make this fit: the referee is base R"
    rows += fit_rows(res, design, reference)
    return CrossCheck(title, rows, notes)


def _on_repeated_rows(fit: Fit) -> Fit:
    """The table's own estimate, beside a row for each observation."""
    rows, estimate = fit.source.rows(PURPOSE), fit.estimate
    parents = parent_rows(rows, PURPOSE, SMALLER)
    if estimate.slices is not None:
        estimate = replace(estimate, slices=estimate.slices.take(parents))
    source = MemorySource(repeated(rows, parents), fit.source.schema)
    return fit._replace(source=source, estimate=estimate)


def _check_size(res: Results) -> None:
    n, p = (
        len(parent_rows(res.raw.source.rows(PURPOSE), PURPOSE, SMALLER)),
        res.raw.estimate.scale.p,
    )
    # The other methods' tests take the covariance of about p² products of columns.
    width = p if res.raw.method.name in ("sir", "ols", "phdy") else p * p
    what, remedy = "The analysis in dr", "Check a fit to fewer rows or predictors."
    check_memory(what, (n + width) * width + 8 * n * p, remedy)
    check_work(what, 100 * (n + width) * width**2, remedy)  # allowing for R's loops


def _ignores_wood(res: Results) -> bool:
    return res.raw.method.name == "save" or bool(res.raw.source.schema.groups)


def _notes(res: Results) -> list[str]:
    """What a reader must know about how dr was asked, and what has no row."""
    method, source = res.raw.method.name, res.raw.source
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
