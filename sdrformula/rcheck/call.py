"""What a fit is in dr's terms: its formula, its arguments, and the call as text."""

from collections.abc import Container
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from sdrformula.data import Column
from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.functions.factors import LEVEL_MAKERS
from sdrformula.data.formula.syntax import (
    Call,
    Constant,
    Name,
    Node,
    deparse,
    names_in,
    quote,
    rewrite,
    string,
    walk,
)
from sdrformula.data.formula.terms import Formula
from sdrformula.engine.fit import Fit
from sdrformula.engine.slicing import Slices, dr_default, whole_root, within_reach
from sdrformula.engine.types import Codes
from sdrformula.errors import SDRError, UnsupportedError
from sdrformula.estimators import METHODS
from sdrformula.estimators.ire import IRE
from sdrformula.specification import Specification

DR_METHODS = ("sir", "save", "phdy", "phdres", "phdq", "ols", "ire")
_SHARED_OPTIONS = ("nslices", "pool", "chi2approx", "steps")
_DR_NUMDIR = 4
NO_CLUSTERS = (
    "dr has no cluster=: its directions are the same, but its tests assume independent rows."
)


class Results(Protocol):
    """What is read of a result. The numbers checked are those that the user is shown."""

    def __init__(self, model: Specification, raw: Fit) -> None: ...
    @property
    def model(self) -> Specification: ...
    @property
    def raw(self) -> Fit: ...
    @property
    def nobs(self) -> int: ...
    @property
    def numdir(self) -> int: ...
    @property
    def slices(self) -> Slices | None: ...
    @property
    def eigenvalues(self) -> "pd.Series[float] | None": ...
    def basis(self, d: int) -> pd.DataFrame: ...


def dr_options(res: Results) -> dict[str, Any]:
    """dr's arguments for the estimator, or `UnsupportedError` if dr does not have it."""
    method, schema = res.raw.method, res.raw.source.schema
    if any(response.censored for response in schema.responses):
        raise UnsupportedError("dr takes no censored response, so it cannot make this fit.")
    if method.name not in DR_METHODS or type(method) is not METHODS[method.name]:
        what = f'method="{method.name}"' if type(method) in METHODS.values() else "such estimator"
        raise UnsupportedError(f"dr has no {what}. Its methods are {', '.join(DR_METHODS)}.")
    options: dict[str, Any] = method.options()
    arc = options.get("slicing") == "arc"
    if arc:
        del options["slicing"]
    for name, value in options.items():
        if name not in _SHARED_OPTIONS:
            labels = ", or give dr these slices with update(slicing=res.slices.labels)"
            raise UnsupportedError(
                f"dr has no {name}={value!r}. Refit without it{labels * (name == 'slicing')}."
            )
    rows = res.raw.source.outcomes()
    if rows.labels is not None:
        return {"method": method.name} | options | {"nslices": int(rows.labels.max()) + 1}
    if len(schema.responses) > 1 and (arc or schema.groups):
        what = 'slicing="arc"' if arc else "group="
        raise UnsupportedError(f"dr does not take {what} together with several responses.")
    if res.slices is not None and any(response.levels for response in schema.responses):
        options["nslices"], arc = _class_slices(res, options.get("nslices")), False
    elif isinstance(method, IRE) and "nslices" not in options:
        p = res.raw.estimate.scale.p
        asked = method.default_slices(res.raw.source, p, res.model.numdir)
        if asked < (p if schema.groups else dr_default(p)):
            options["nslices"] = asked
    elif res.slices is not None and "nslices" not in options and rows.group is None:
        default = dr_default(res.raw.estimate.scale.p)
        if (fewer := within_reach(default, res.raw.nobs)) < default:
            options["nslices"] = fewer
    elif rows.group is not None and np.size(options.get("nslices", 0)) > 1:
        # dr takes the groups as they first appear.
        order = np.argsort(np.unique(rows.group, return_index=True)[1])
        options["nslices"] = [options["nslices"][k] for k in order]
    return {"method": method.name} | options | ({"slice.function": "dr.slices.arc"} if arc else {})


def _class_slices(res: Results, nslices: Any) -> list[int]:
    """A request under which dr gives each class a slice of its own."""
    responses = res.raw.source.schema.responses
    if np.size(nslices) != len(responses) or len(responses) == 1:
        total = int(np.max(nslices or dr_default(res.raw.estimate.scale.p)))
        nslices = [whole_root(total, len(responses))] * len(responses)
    return [len(r.levels) if r.levels else k for r, k in zip(responses, nslices, strict=True)]


def formula_to_send(res: Results) -> tuple[Formula, dict[str, Column]]:
    """`dr_formula` for a cross-check, and its variables on all the rows of the input.

    Only doubles reach R, so a call to which the type of a column matters goes as its value.
    """
    data = res.model.data
    columns = {name: _evaluate(res, Name(name)) for name in data.model.memory.inputs}
    typed = {k for k, c in columns.items() if c.narrow or (c.dates and (c.values % 1 > 0).any())}
    typed |= {name for name, column in columns.items() if column.zone}
    # R labels the integer 100000 in full, and the double as 1e+05.
    long = {k for k, c in columns.items() if c.dtype is not None and (abs(c.values) >= 1e5).any()}
    calls = (node for node in walk(*data.model.request.expressions()) if isinstance(node, Call))
    computed = {
        call
        for call in calls
        if (typed | long if call.function in LEVEL_MAKERS else typed).intersection(names_in(call))
    }
    variables = {name: _evaluate(res, node) for name, node in data.in_r(None, computed)[1].items()}
    return dr_formula(res, computed), variables


def input_counts(res: Results) -> Codes | None:
    """The `freq_weights=` of every row of the input, with 1 for any that is missing."""
    if not (nodes := res.model.data.model.request.roles.freq_weights):
        return None
    return np.nan_to_num(_evaluate(res, nodes[0]).values, nan=1).astype(np.intp)


def _evaluate(res: Results, node: Node) -> Column:
    model = res.model.data.model
    with np.errstate(all="ignore"):
        return Evaluator(model.table, model.memory, None).column(node)


def dr_formula(res: Results, computed: Container[Node] = ()) -> Formula:
    """The formula in R's vocabulary, with classes as numbers, which is how dr needs them."""
    formula, responses = res.model.data.in_r(None, computed)[0], res.raw.source.schema.responses
    response = formula.response
    assert response is not None
    if len(responses) == 1 and responses[0].levels:
        response = _codes(response)
    elif isinstance(response, Call) and len(response.args) == len(responses) > 1:
        parts = zip(response.args, responses, strict=True)
        response = response._replace(args=tuple(_codes(a) if r.levels else a for a, r in parts))
    return replace(formula, response=response)


def _codes(node: Node) -> Node:
    return Call("as.integer", (Call("factor", (node,)),))


def to_r(res: Results, data: str = "data") -> str:
    """The call of dr that makes this fit, from a data frame whose name in R is `data`."""
    if not isinstance(data, str) or not data:
        raise SDRError("data must be the name that the data frame has in R, as text.")
    options, formula, (roles, variables) = dr_options(res), dr_formula(res), _roles(res)
    if "labels" in roles:  # dr takes no labels, but gives each value of the response a slice
        formula = replace(formula, response=_codes(roles["labels"][0]))

    arguments = {"data": quote(data)} if res.model.data.model.table.names else {}
    if "group" in roles:
        arguments.setdefault("data", "environment()")  # dr looks for the groups there
        first, *others = roles["group"]
        arguments["group"] = "~" + deparse(
            Call("interaction", (first, *others)) if others else first
        )
    arguments |= {role: deparse(roles[role][0]) for role in ("weights", "subset") if role in roles}
    if "freq_weights" in roles:
        arguments |= _repeating(res, data, roles, variables)
    if res.model.data.n_missing:
        arguments["na.action"] = "na.omit"
    # dr's partial SAVE does not lower its default to the number of columns.
    partial_save = "group" in roles and options["method"] == "save"
    if (res.numdir if partial_save else res.model.numdir) != _DR_NUMDIR:
        options["numdir"] = res.numdir
    arguments |= {name: _literal(name, value) for name, value in options.items()}
    words = [formula.text(), *(f"{name} = {value}" for name, value in arguments.items())]

    lines = [f"dr({', '.join(words)})"]
    for name, node in variables.items():
        if node != Name(name):
            lines.append(f"# {quote(name)} was computed in Python: add it as a column.")
        elif (array := _array_name(node)) != node:
            lines.append(f"# {deparse(array)} stands for the array that was passed in Python.")
    if "weights" in roles or "group" in roles:
        lines.append("# dr treats weights and groups differently: crosscheck() shows how.")
    if res.raw.source.head().cluster is not None:
        lines.append(f"# {NO_CLUSTERS}")
    return "\n".join(lines)


def _repeating(
    res: Results, data: str, roles: dict[str, list[Node]], variables: dict[str, Node]
) -> dict[str, str]:
    """dr has no counts. Repeat the frame's rows, or choose them repeatedly if it has not all."""
    model, counts = res.model.data.model, deparse(roles["freq_weights"][0])
    chosen = [_evaluate(res, node).kind == "logical" for node in model.request.roles.subset]
    if all(chosen) and variables.keys() <= set(model.table.names):
        times = f"with({quote(data)}, pmax({counts}, 0, na.rm = TRUE))"
        return {"data": f"{quote(data)}[rep(seq_len(nrow({quote(data)})), {times}), ]"}
    rows = f"seq_along({counts})"
    if chosen:
        rows = ("which({})" if chosen[0] else "{}").format(deparse(roles["subset"][0]))
    return {"subset": f"rep({rows}, pmax({counts}, 0, na.rm = TRUE)[{rows}])"}


def _roles(res: Results) -> tuple[dict[str, list[Node]], dict[str, Node]]:
    """R's expressions for the weights, group, subset and labels; and all that the call needs."""
    data = res.model.data
    roles: dict[str, list[Node]] = {}
    variables = data.in_r()[1]
    for role, nodes in data.model.request.roles._replace(cluster=())._asdict().items():
        for node in nodes:
            formula, needed = data.in_r(Formula(node, {}, ()))
            assert formula.response is not None
            in_r = rewrite(formula.response, _array_name)
            if role == "subset" and _evaluate(res, node).kind != "logical":
                in_r = Call("+", (in_r, Constant("1", 1.0)))  # R counts rows from 1
            roles.setdefault(role, []).append(in_r)
            variables |= needed
    return roles, variables


def _array_name(node: Node) -> Node:
    """An option that was given as an array is a variable such as "weights=": give it an R name."""
    arrays = {
        "weights=": ".weights",
        "freq_weights=": ".counts",
        "group=": ".group",
        "subset=": ".subset",
        "labels=": ".slices",
    }
    return Name(arrays.get(node.name, node.name)) if isinstance(node, Name) else node


def _literal(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value if name == "slice.function" else string(value).text
    if isinstance(value, bool | np.bool):
        return str(value).upper()
    numbers = ", ".join(map(str, np.ravel(value)))
    return f"c({numbers})" if np.size(value) > 1 else numbers
