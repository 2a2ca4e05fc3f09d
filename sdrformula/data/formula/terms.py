"""A formula as a list of terms, each a product of variables."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from math import comb
from typing import TypeAlias

from sdrformula.data.formula.foreign import bar_advice, power_advice, second_tilde_advice
from sdrformula.data.formula.syntax import (
    DOT,
    Call,
    Constant,
    Name,
    Node,
    deparse,
    names_in,
    nested,
    parse,
    quote,
    walk,
)
from sdrformula.data.tables.survival import RIGHT_ONLY, is_right
from sdrformula.errors import FormulaError, TooLargeError

Labels: TypeAlias = tuple[str, ...]  # a term, as the labels of its variables
SURV = ("Surv", "survival::Surv", "sdrformula.Surv")
OFFSET = ("offset", "stats::offset")


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula with "." expanded.

    Attributes
    ----------
    variables : dict
        The expression behind each label in the terms.
    written : tuple
        The terms in the order that they arose; `terms` has R's order.
    removed : tuple
        Variables that were mentioned only to be taken out. They must exist, but cost no rows.
    dotted : frozenset
        The columns that only "." brought in.
    notes : tuple
        Warnings for whoever uses the formula.
    offsets : tuple
        The expression inside each ``offset()``.
    """

    response: Node | None
    variables: dict[str, Node]
    written: tuple[Labels, ...]
    intercept: bool = True
    removed: tuple[Node, ...] = ()
    dotted: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    offsets: tuple[Node, ...] = ()

    @cached_property
    def terms(self) -> tuple[Labels, ...]:
        return tuple(sorted(self.written, key=len))

    @cached_property
    def response_label(self) -> str:
        response = self.response
        return response.name if isinstance(response, Name) else deparse(response or Name("y"))

    @cached_property
    def survival(self) -> tuple[Node, Node] | None:
        """The time and the status, if the response is a call of ``Surv``."""
        call = self.response
        is_surv = isinstance(call, Call) and call.function in SURV
        return _time_and_status(call) if isinstance(call, Call) and is_surv else None

    def outcomes(self) -> tuple[Node, ...]:
        """The expressions on the left: the response, or those that it binds together."""
        if isinstance(self.response, Call) and self.response.function == "cbind":
            return self.response.args
        return self.survival or (() if self.response is None else (self.response,))

    def keep(self, terms: Iterable[Labels]) -> "Formula":
        kept = set(terms)
        used = {label for term in kept for label in term}
        variables = {label: node for label, node in self.variables.items() if label in used}
        written = tuple(term for term in self.written if term in kept)
        dotted = self.dotted.intersection(names_in(*variables.values()))
        return replace(
            self, variables=variables, written=written, removed=(), dotted=dotted, notes=()
        )

    def text(self) -> str:
        """Text that R expands to the same terms under the same labels."""
        pieces = [":".join(deparse(self.variables[v]) for v in term) for term in self.written]
        if in_order_of(self.written, labels_in(self.written)) != self.written:
            # R orders the variables of an interaction by their first mention.
            mention = ":".join(map(deparse, self.variables.values()))
            pieces.insert(0, f"{mention} - {mention}")
        pieces += map(offset_label, self.offsets)
        left = "" if self.response is None else deparse(self.response) + " "
        return f"{left}~ {' + '.join(pieces) or '1'}{'' if self.intercept else ' - 1'}"


def offset_label(node: Node) -> str:
    return f"offset({deparse(node)})"


def offset_names(node: Node) -> tuple[str, ...]:
    """The variables that the calls of ``offset`` within `node` mention."""
    return names_in(*(c for c in walk(node) if isinstance(c, Call) and c.function in OFFSET))


def _time_and_status(call: Call) -> tuple[Node, Node]:
    """Match the arguments of R's ``Surv(time, time2, event, type)``."""
    pairs = list(zip(call.keywords or [""] * len(call.args), call.args, strict=True))
    given = {key: arg for key, arg in pairs if key}
    free = [name for name in ("time", "time2", "event", "type") if name not in given]
    given |= zip(free, (arg for key, arg in pairs if not key), strict=False)
    usage = "Write Surv(time, status), or Surv(time = , event = )."
    if len(given) < len(pairs) or given.keys() - {"time", "time2", "event", "type"}:
        raise FormulaError(f"{deparse(call)} has an argument that is not supported. {usage}")
    kind = given.pop("type", Constant("", "right"))
    if len(given) > 2 or not (isinstance(kind, Constant) and is_right(kind.value)):
        raise FormulaError(f"{deparse(call)} is another kind of censoring. {RIGHT_ONLY} {usage}")
    if "time" not in given:
        raise FormulaError(f"{deparse(call)} has no time. {usage}")
    time = given.pop("time")
    # With no status, R takes every time for an event.
    return time, next(iter(given.values()), Call("==", (time, time)))


@lru_cache(maxsize=64)
def additive(response: Node | None, columns: tuple[str, ...]) -> Formula:
    """A term for each column. The names never pass through the parser."""
    variables: dict[str, Node] = {quote(name): Name(name) for name in columns}
    terms = tuple((label,) for label in variables)
    return Formula(response, variables, terms, dotted=frozenset(columns))


def labels_in(terms: Iterable[Labels]) -> Iterable[str]:
    """The variables of these terms, in the order of their first mention."""
    return dict.fromkeys(label for term in terms for label in term)


def in_order_of(terms: Iterable[Labels], labels: Iterable[str]) -> tuple[Labels, ...]:
    """The terms, with the variables of each in the order of `labels`."""
    rank = {label: i for i, label in enumerate(labels)}
    return tuple(tuple(sorted(term, key=rank.__getitem__)) for term in terms)


MAX_PRODUCTS = 250_000
_ONLY_INSIDE_I = {"&&", "~"}


@lru_cache(maxsize=128)
def expand(text: str, columns: tuple[str, ...], reserved: tuple[str, ...] = ()) -> Formula:
    """Expand `text`, with "." for the `columns` not `reserved`, in y or in an offset."""
    left, right = sides(text)
    taken = {*reserved, *(names_in(left) if left else ()), *offset_names(right)}
    if left is not None and DOT in walk(left):
        raise FormulaError("'.' on the left of '~' has a meaning only in update().")
    if not columns and DOT in walk(right):
        raise FormulaError(
            "'.' stands for the columns of the data, but there are none. Pass data=."
        )
    dot = additive(None, tuple(column for column in columns if column not in taken))
    return Expansion(dot).formula(left, right)


def sides(text: str) -> tuple[Node | None, Node]:
    """The left side, if any, and the right side of a formula."""
    if not isinstance(text, str):
        raise FormulaError(
            f"A formula is a string such as 'y ~ x1 + x2', not {type(text).__name__}. "
            "For arrays use SDR(y, X)."
        )
    match parse(text):
        case Call("~", (Call("~"), _)) as formula:
            raise FormulaError(second_tilde_advice(formula))
        case Call("~", (*left, right)):
            return (_unbracketed(left[0]) if left else None), right
    raise FormulaError(f"The formula {text!r} has no '~'. Write it as 'y ~ x1 + x2'.")


def _unbracketed(response: Node) -> Node:
    """Brackets round ``Surv()`` or ``cbind()`` would hide its parts. Others stay in the label."""
    if isinstance(response, Call) and response.function == "(":
        inner = _unbracketed(response.args[0])
        if isinstance(inner, Call) and inner.function in (*SURV, "cbind"):
            return inner
    return response


class Expansion:
    """Turns one right-hand side into terms, noting what it meets on the way."""

    def __init__(self, dot: Formula) -> None:
        self.dot = dot
        self.variables: dict[str, Node] = {}
        self.named: set[str] = set()
        self.intercept = True
        self.subtracted: list[Labels] = []
        self.notes: list[str] = []
        self.offsets: list[Node] = []

    def formula(self, response: Node | None, right: Node) -> Formula:
        own = () if response is None else self.variable(response)
        terms = self.expand(right, True)
        if own in terms:
            terms.remove(own)
            self.notes.append(
                f"The response {own[0]} is also on the right-hand side; it is dropped."
            )
        used = set(labels_in(terms))
        spare = self.named - used - set(own)
        variables = {label: node for label, node in self.variables.items() if label in used}
        unnamed = (node for label, node in variables.items() if label not in self.named)
        return Formula(
            response,
            variables,
            in_order_of(terms, self.variables),
            self.intercept,
            tuple(node for label, node in self.variables.items() if label in spare),
            self.dot.dotted.intersection(names_in(*unnamed)),
            tuple(self.notes),
            tuple(self.offsets),
        )

    def variable(self, node: Node) -> Labels:
        try:
            label = deparse(node)
        except RecursionError:
            raise FormulaError("An expression in the formula is nested too deeply.") from None
        self.variables.setdefault(label, node)
        self.named.add(label)
        return (label,)

    def expand(self, node: Node, adding: bool) -> list[Labels]:
        match node := nested(node):
            case Constant("."):
                self.variables |= self.dot.variables
                if not self.dot.intercept:
                    self.intercept = not adding
                self.change_offsets(self.dot.offsets, adding)
                return list(self.dot.written)
            case Constant(_, value) if value in (0, 1):
                self.intercept = adding == bool(value)
                return []
            case Constant(text, value):
                hint = "Quote a column's name with backticks, and put arithmetic inside I()."
                raise FormulaError(f"{text} cannot be a term of a formula. {hint}")
            case Call("(", (inner,)):
                return self.expand(inner, adding)
            case Call("+" | "-"):
                return self.sum(node, adding)
            case Call("^", (base, exponent)):
                return self.power(node, self.expand(base, adding), exponent)
            case Call("*" | ":" | "/" | "%in%" as symbol, (first, second)):
                left, right = self.expand(first, adding), self.expand(second, adding)
                if (not left or not right) and offset_names(node):
                    raise FormulaError(f"An offset is only added, not crossed: {deparse(node)}.")
                if not left or not right:
                    raise FormulaError(
                        f"One side of {symbol!r} in {deparse(node)} has no variables. "
                        f"For arithmetic, write I({deparse(node)})."
                    )
                if symbol == "%in%":  # formulaic's own would add the main effects on the right
                    symbol, right = ":", [tuple(labels_in(right))]
                return _combine(symbol, left, right)
            case Call(function, args) if function in OFFSET:
                if len(args) != 1 or DOT in walk(node):
                    raise FormulaError(
                        f"{deparse(node)} must hold one value, as in offset(log(t))."
                    )
                self.change_offsets(args, adding)
                return []
            case Call("|" | "||"):
                raise FormulaError(bar_advice(node))
            case Call(symbol) if symbol in _ONLY_INSIDE_I:
                raise FormulaError(
                    f"{symbol!r} is not supported between terms. Give groups with group=, "
                    "and put logical expressions inside I()."
                )
        if DOT in walk(node):
            raise FormulaError(f"'.' cannot be used inside {deparse(node)}.")
        return [self.variable(node)]

    def change_offsets(self, nodes: tuple[Node, ...], adding: bool) -> None:
        self.offsets = [node for node in self.offsets if node not in nodes] + [*nodes] * adding

    def sum(self, node: Node, adding: bool) -> list[Labels]:
        steps: list[tuple[str, Node]] = []  # a loop, as a sum may have thousands of terms
        while isinstance(node, Call) and node.function in ("+", "-"):
            steps.append((node.function, node.args[-1]))
            if len(node.args) == 1:
                break
            node = node.args[0]
        else:
            steps.append(("+", node))
        terms: dict[frozenset[str], Labels] = {}  # a:b is b:a
        for sign, operand in reversed(steps):
            for term in self.expand(operand, adding == (sign == "+")):
                if sign == "+":
                    terms.setdefault(frozenset(term), term)
                else:
                    terms.pop(frozenset(term), None)
                    self.subtracted.append(term)
        return list(terms.values())

    def power(self, node: Call, base: list[Labels], exponent: Node) -> list[Labels]:
        text = deparse(node)
        order = exponent.value if isinstance(exponent, Constant) else None
        if not isinstance(order, float) or not order.is_integer() or order < 1:
            raise FormulaError(power_advice(node))
        if len(base) == 1:
            term = ":".join(base[0])
            self.notes.append(
                f"In a formula {text} means just {term}, as in R. For a power, write I({text})."
            )
        steps, variables = min(int(order), len(base)), len({*labels_in(base)})
        sizes = accumulate(comb(len(base), k) for k in range(1, steps))
        _check_products(len(base), sum(min(size, 2**variables) for size in sizes))
        terms = base
        for _ in range(steps - 1):
            terms = _combine(":", base, terms)
        return terms


def _check_products(left: int, right: int) -> None:
    if left * right > MAX_PRODUCTS:
        raise TooLargeError(
            f"The formula crosses {left:,} terms with {min(right, 10**12):,}; the limit is "
            f"{MAX_PRODUCTS:,} products. Ask for fewer interactions."
        )


def _combine(symbol: str, left: list[Labels], right: list[Labels]) -> list[Labels]:
    """formulaic's crossing and nesting, through the operators that its parser exports."""
    from formulaic.parser import DefaultOperatorResolver
    from formulaic.parser.types import Factor, OrderedSet, Term

    _check_products(len(left), len(right))
    operators = {op.symbol: op for op in DefaultOperatorResolver().operators if op.arity == 2}
    both = (OrderedSet(Term(map(Factor, term)) for term in side) for side in (left, right))
    return [tuple(f.expr for f in term.factors) for term in operators[symbol].to_terms(*both)]
