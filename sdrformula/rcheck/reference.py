"""Put a fit's questions to R, and collect the answers as arrays."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sdrformula.core.types import Codes, Matrix, Vector
from sdrformula.data import Column
from sdrformula.data.formula.syntax import EMPTY, Call, Name, Node, parse, walk
from sdrformula.methods.ire import IRE
from sdrformula.rcheck.bridge import RSession
from sdrformula.rcheck.call import dr_formula, dr_options, dr_variables

if TYPE_CHECKING:
    from sdrformula.results import SDRResults

MAX_REPEATED_ROWS = 100_000
# By default dr stops its IRE iterations about four digits short of the minimum.
_CONVERGED = {"eps": 1e-14, "itmax": 3000}


class Design(NamedTuple):
    """R's model matrix and response on the rows used; each column's term; the columns kept."""

    names: list[str]
    x: Matrix
    y: Matrix
    term: Codes
    kept: Codes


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


def ask_design(res: "SDRResults", r: RSession) -> Design:
    """Have R evaluate the formula on the raw variables."""
    data, group = res.model.data, res.fit.source.outcomes().group
    reply = r.call(
        "design",
        formula=tuple(map(_part, reversed(list(walk(parse(dr_formula(res).text())))))),
        variables=tuple(_variable(*item) for item in dr_variables(res).items()),
        rows=(data.rows + 1).tolist(),
        group=[0] * res.nobs if group is None else group.tolist(),
    )
    x, y = (_matrix(reply[name], res.nobs) for name in "xy")
    return Design(reply["names"], x, y, _positions(reply["term"]), _positions(reply["kept"]))


def _part(node: Node) -> dict[str, Any]:
    if isinstance(node, Call):
        return {
            "kind": "call",
            "value": node.function.split("::"),
            "count": len(node.args),
            "keywords": list(node.keywords) or None,
        }
    if isinstance(node, Name):
        return {"kind": "name", "value": node.name}
    if node.value is None and node.text != "NULL":
        return {"kind": "gap" if node == EMPTY else "missing"}
    return {"kind": "constant", "value": node.value}


def _variable(name: str, column: Column) -> dict[str, Any]:
    """A variable as doubles, since rpy2's own conversions change some dtypes silently."""
    values = {"name": name, "values": _flat(column.values + column.labelled)}
    if column.values.ndim == 2:
        names = column.names and list(column.names)
        return values | {"kind": "matrix", "levels": names, "width": column.values.shape[1]}
    return values | {"kind": "date" if column.dates else column.kind, "levels": list(column.levels)}


def list_questions(res: "SDRResults", design: Design, d: int) -> list[Question]:
    """The tests that both packages have, with a coordinate test for each term."""
    method, estimate = res.fit.method.name, res.fit.estimate
    if method == "ols":
        return []
    questions = [Question("dimension", m) for m in res.dimension_test().index]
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


def ask_dr(res: "SDRResults", design: Design, questions: list[Question], r: RSession) -> Reference:
    """Fit R's own design in dr, and in whatever other ways are needed to judge the result."""
    rows, slices, ire = res.fit.source.outcomes(), res.slices, res.fit.method.name == "ire"
    options = dr_options(res) | {"numdir": res.numdir} | (_CONVERGED if ire else {})
    x, y = design.x[:, design.kept], design.y if rows.labels is None else rows.labels

    def run(x: Matrix, y: Any, weights: Vector | None, asked: list[Question]) -> Answer:
        group = None if rows.group is None else _flat(rows.group + 1)
        reply = r.call(
            "run_dr",
            **_sample(x, y, weights, asked),
            group=group,
            options={k: list(v) if isinstance(v, tuple) else v for k, v in options.items()},
        )
        return _answer(reply, x.shape[1], asked)

    dr = unaided = run(x, y, rows.weights, questions)
    if slices is not None:
        y = slices.labels
        options.pop("slice.function", None)
        options["nslices"] = slices.count
        if unaided.labels is None or not same_slices(unaided.labels, slices.labels):
            dr = run(x, y, rows.weights, questions)
    repeated = None
    if not ire and (copies := whole_weights(res)) is not None:
        repeated = run(x.repeat(copies, axis=0), y.repeat(copies, axis=0), None, [])
    return Reference(questions, unaided, dr, ask_definition(res, design, questions, r), repeated)


def ask_definition(
    res: "SDRResults", design: Design, questions: list[Question], r: RSession
) -> Answer:
    """Fit R's own design, on our slices, by the estimator's definition in base R."""
    rows, method = res.fit.source.outcomes(), res.fit.method
    sample = _sample(design.x[:, design.kept], design.y, rows.weights, questions)
    sample["group"] = _flat(rows.group)
    sample["labels"] = None if res.slices is None else _flat(res.slices.labels + 1)
    if isinstance(method, IRE):
        dimensions = range(1, min(res.numdir, res.fit.estimate.rank) + 1)
        spans = tuple(_flat(res.basis(d)) for d in dimensions)
        reply = r.call("define_ire", **sample, steps=method.steps, checked=spans)
    else:
        pool = bool(getattr(method, "pool", False))
        reply = r.call(
            "define_spectral", **sample, method=method.name, pool=pool, numdir=res.numdir
        )
    return _answer(reply, len(design.kept), questions)


def whole_weights(res: "SDRResults") -> Codes | None:
    """The weights, if they are unequal counts that an ungrouped fit can take as repeated rows."""
    rows, given = res.fit.source.outcomes(), res.model.data.source.outcomes().weights
    if given is None or rows.weights is None or rows.group is not None:
        return None
    whole = not np.any(given % 1) and given.sum() <= MAX_REPEATED_ROWS
    return given.astype(np.intp) if whole else None


def same_slices(a: Codes, b: Codes) -> bool:
    """Whether two labellings put the same rows together."""
    return len(np.unique(a)) == len(np.unique(b)) == np.unique([a, b], axis=1).shape[1]


def _sample(x: Matrix, y: Any, weights: Vector | None, questions: list[Question]) -> dict[str, Any]:
    asked = ({"kind": q.kind, "d": q.d, "columns": [j + 1 for j in q.columns]} for q in questions)
    values = {"x": _flat(x), "y": _flat(y), "weights": _flat(weights)}
    return values | {"n": len(x), "questions": tuple(asked)}


def _answer(reply: dict[str, Any], p: int, questions: list[Question]) -> Answer:
    if "error" in reply:
        return Answer(reply["error"][0])
    found = {q: test or {} for q, test in zip(questions, reply["tests"], strict=True)}
    return Answer(
        labels=reply.get("labels") and _positions(reply["labels"]),
        eigenvalues=reply.get("eigenvalues") and np.array(reply["eigenvalues"]),
        bases=[_matrix(basis, p) for basis in reply["bases"]],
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


def _flat(values: Any) -> list[float] | None:
    return None if values is None else np.asarray(values, float).ravel("F").tolist()


def _matrix(values: list[float], rows: int) -> Matrix:
    return np.reshape(values, (rows, -1), order="F")


def _positions(values: list[float]) -> Codes:
    return np.array(values, dtype=np.intp) - 1
