"""Put a fit's questions to R, and collect the answers as arrays."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from sdrformula.engine.types import Codes, Matrix, Vector
from sdrformula.estimators.ire import IRE
from sdrformula.inference.dimension import testable_dimensions
from sdrformula.rcheck.bridge import RSession, flat, matrix, positions
from sdrformula.rcheck.call import Results, dr_options
from sdrformula.rcheck.design import ModelMatrix

MAX_REPEATED_ROWS = 100_000
# By default dr stops its IRE iterations about four digits short of the minimum.
_CONVERGED = {"eps": 1e-14, "itmax": 3000}


class Question(NamedTuple):
    """A "dimension" test; or a "coordinate" or "joint" test that removes a `term`'s `columns`."""

    kind: str
    d: int | None
    term: str = ""
    columns: tuple[int, ...] = ()


class Answer(NamedTuple):
    """A fit made in R. What it could not compute is missing, with R's message as `error`.

    Attributes
    ----------
    bases
        A basis for each dimension 1, 2, ….
    tests, test_errors
        For each question, the fields of a `Test`, and R's message if it stopped.
    wood
        (weights, statistic, p-value) wherever dr met the branch of Wood's law that it has wrong.
    """

    error: str = ""
    labels: Codes | None = None
    eigenvalues: Vector | None = None
    bases: Sequence[Matrix] = ()
    tests: Mapping[Question, Mapping[str, float]] = {}
    test_errors: Mapping[Question, str] = {}
    wood: Sequence[tuple[Vector, float, float]] = ()


class Reference(NamedTuple):
    """All that R said about one fit.

    Attributes
    ----------
    unaided
        dr's analysis, with dr's slices.
    dr
        The same, unless that failed or its slices are not ours: then dr's analysis of our slices.
    definition
        The estimator from its definition in base R.
    repeated
        With whole weights, dr's estimate from that many copies of each row.
    """

    questions: Sequence[Question]
    unaided: Answer
    dr: Answer
    definition: Answer
    repeated: Answer | None


def list_questions(res: Results, design: ModelMatrix, d: int) -> list[Question]:
    """The tests that both packages have, with a coordinate test for each term."""
    method, estimate = res.raw.method.name, res.raw.estimate
    if method == "ols":
        return []
    tests = res.raw.method.dimension_tests(res.raw, testable_dimensions(res.raw))
    questions = [Question("dimension", m) for m in range(len(tests))]
    if res.slices is None:
        return questions
    kinds: list[tuple[str, int | None]] = [("coordinate", None)]
    if method == "sir" and res.slices.group is None and d < estimate.rank:
        kinds += [("coordinate", d)]
    elif method == "ire" and d < estimate.rank and d <= res.numdir:
        kinds += [("coordinate", d), ("joint", d)]
    for kind, given in kinds:
        for i, term in enumerate(res.model.data.terms):
            columns = tuple(np.flatnonzero(design.term[design.kept] == i).tolist())
            if 0 < len(columns) <= len(design.kept) - (given or 1):
                questions.append(Question(kind, given, term.label, columns))
    return questions


def ask_dr(res: Results, design: ModelMatrix, questions: list[Question], r: RSession) -> Reference:
    """Fit R's own design in dr, and in whatever other ways are needed to judge the result."""
    rows, slices, ire = res.raw.source.outcomes(), res.slices, res.raw.method.name == "ire"
    options = dr_options(res) | {"numdir": res.numdir} | (_CONVERGED if ire else {})
    x, y = design.x[:, design.kept], design.y if rows.labels is None else rows.labels
    group = None if rows.group is None else flat(rows.group + 1)

    def run(x: Matrix, y: Any, weights: Vector | None, asked: list[Question]) -> Answer:
        reply = r.call(
            "run_dr",
            **_sample(x, y, weights, asked),
            group=group,
            options={k: list(v) if isinstance(v, tuple) else v for k, v in options.items()},
        )
        return _answer(reply, x.shape[1], asked)

    dr = unaided = run(x, y, rows.weights, questions)
    if slices is not None:  # from here on, dr is given our slices as its response
        y = slices.labels
        options.pop("slice.function", None)
        options["nslices"] = slices.count
        if unaided.labels is None or not _same_slices(unaided.labels, slices.labels):
            dr = run(x, y, rows.weights, questions)
    repeated = None
    if not ire and (copies := _whole_weights(res)) is not None:
        repeated = run(x.repeat(copies, axis=0), y.repeat(copies, axis=0), None, [])
        if options["method"] == "ols" and repeated.eigenvalues is not None:
            # Its eigenvalue is a sum over rows, times their number.
            repeated = repeated._replace(eigenvalues=repeated.eigenvalues / copies.mean() ** 2)
    return Reference(questions, unaided, dr, ask_definition(res, design, questions, r), repeated)


def ask_definition(
    res: Results, design: ModelMatrix, questions: list[Question], r: RSession
) -> Answer:
    """Fit R's own design, on our slices, by the estimator's definition in base R."""
    rows, method = res.raw.source.outcomes(), res.raw.method
    sample = _sample(design.x[:, design.kept], design.y, rows.weights, questions)
    sample["group"] = flat(rows.group)
    sample["labels"] = None if res.slices is None else flat(res.slices.labels + 1)
    if isinstance(method, IRE):
        dimensions = range(1, min(res.numdir, res.raw.estimate.rank) + 1)
        spans = tuple(flat(res.basis(d)) for d in dimensions)
        reply = r.call("define_ire", **sample, steps=method.steps, checked=spans)
    else:
        pool = bool(getattr(method, "pool", False))
        reply = r.call(
            "define_spectral", **sample, method=method.name, pool=pool, numdir=res.numdir
        )
    return _answer(reply, len(design.kept), questions)


def _whole_weights(res: Results) -> Codes | None:
    """The weights, if they are unequal counts that an ungrouped fit can take as repeated rows."""
    rows, table = res.raw.source.outcomes(), res.model.data.source.outcomes()
    if (given := table.weights) is None or rows.weights is None:
        return None
    if rows.group is not None or table.counts is not None:
        return None
    whole = not np.any(given % 1) and given.sum() <= MAX_REPEATED_ROWS
    return given.astype(np.intp) if whole else None


def _same_slices(a: Codes, b: Codes) -> bool:
    """Whether two labellings put the same rows together."""
    return len(np.unique(a)) == len(np.unique(b)) == np.unique([a, b], axis=1).shape[1]


def _sample(x: Matrix, y: Any, weights: Vector | None, questions: list[Question]) -> dict[str, Any]:
    asked = ({"kind": q.kind, "d": q.d, "columns": [j + 1 for j in q.columns]} for q in questions)
    values = {"x": flat(x), "y": flat(y), "weights": flat(weights)}
    return values | {"n": len(x), "questions": tuple(asked)}


def _answer(reply: dict[str, Any], p: int, questions: list[Question]) -> Answer:
    if "error" in reply:
        return Answer(reply["error"][0])
    found = {q: test or {} for q, test in zip(questions, reply["tests"], strict=True)}
    return Answer(
        labels=reply.get("labels") and positions(reply["labels"]),
        eigenvalues=reply.get("eigenvalues") and np.array(reply["eigenvalues"]),
        bases=[matrix(basis, p) for basis in reply["bases"]],
        tests={
            q: {field: v for field, (v,) in test.items() if field != "error" and not isnan(v)}
            for q, test in found.items()
        },
        test_errors={q: test["error"][0] for q, test in found.items() if "error" in test},
        wood=[
            (np.array(call["weights"]), call["statistic"][0], call["pvalue"][0])
            for call in reply.get("wood") or ()
        ],
    )
