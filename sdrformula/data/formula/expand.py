"""Expand the text of a formula into R's terms. Products and nesting are formulaic's."""

from functools import lru_cache
from typing import Any

from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.types import Factor, OrderedSet, Term

from sdrformula.data.formula.syntax import (
    DOT,
    Call,
    Constant,
    Name,
    Node,
    deparse,
    names_in,
    parse,
    walk,
)
from sdrformula.data.formula.terms import Formula, Labels, additive, in_order_of, labels_in
from sdrformula.errors import FormulaError, TooLargeError

MAX_PRODUCTS = 250_000
_ALGEBRA = {op.symbol: op for op in DefaultOperatorResolver().operators if op.arity == 2}
_ONLY_INSIDE_I = {"|", "||", "&&", "~"}


@lru_cache(maxsize=128)
def expand(text: str, columns: tuple[str, ...], reserved: tuple[str, ...] = ()) -> Formula:
    """Expand `text`, with "." for the `columns` that are not `reserved` or in the response."""
    left, right = sides(text)
    taken = {*reserved, *(names_in(left) if left else ())}
    if "." in taken:
        raise FormulaError("'.' on the left of '~' has a meaning only in update().")
    if not columns and "." in names_in(right):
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
        case Call("~", (Call("~"), _)):
            raise FormulaError("A formula has only one '~'.")
        case Call("~", (*left, right)):
            return (left[0] if left else None), right
    raise FormulaError(f"The formula {text!r} has no '~'. Write it as 'y ~ x1 + x2'.")


class Expansion:
    """Turns one right-hand side into terms, noting what it meets on the way."""

    def __init__(self, dot: Formula) -> None:
        self.dot = dot
        self.variables: dict[str, Node] = {}
        self.named: set[str] = set()
        self.intercept = True
        self.subtracted: list[Labels] = []
        self.notes: list[str] = []

    def formula(self, response: Node | None, right: Node) -> Formula:
        own = None if response is None else self.variable(response)
        terms = [labels_of(term) for term in self.expand(right, True)]
        if own and labels_of(own) in terms:
            terms.remove(labels_of(own))
            self.notes.append(f"The response {own} is also on the right-hand side; it is dropped.")
        used = set(labels_in(terms))
        spare = self.named - used - set(labels_of(own) if own else ())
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
        )

    def variable(self, node: Node) -> Any:
        try:
            label = deparse(node)
        except RecursionError:
            raise FormulaError("An expression in the formula is nested too deeply.") from None
        self.variables.setdefault(label, node)
        self.named.add(label)
        return Term([Factor(label)])

    def expand(self, node: Node, adding: bool) -> list[Any]:
        match node:
            case Name("."):
                self.variables |= self.dot.variables
                if not self.dot.intercept:
                    self.intercept = not adding
                return [Term(map(Factor, term)) for term in self.dot.written]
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
                if not left or not right:
                    raise FormulaError(
                        f"One side of {symbol!r} in {deparse(node)} has no variables. "
                        f"For arithmetic, write I({deparse(node)})."
                    )
                if symbol == "%in%":  # formulaic's own would add the main effects on the right
                    symbol, right = ":", [Term(f for term in right for f in term.factors)]
                return _combine(symbol, left, right)
            case Call("offset"):
                raise FormulaError(
                    f"{deparse(node)} has no meaning in dimension reduction (dr ignores it). "
                    "Remove it, or subtract it from the response."
                )
            case Call(symbol) if symbol in _ONLY_INSIDE_I:
                raise FormulaError(
                    f"{symbol!r} is not supported between terms. Give groups with group=, "
                    "and put logical expressions inside I()."
                )
        if DOT in walk(node):
            raise FormulaError(f"'.' cannot be used inside {deparse(node).replace('`.`', '.')}.")
        return [self.variable(node)]

    def sum(self, node: Node, adding: bool) -> list[Any]:
        steps: list[tuple[str, Node]] = []  # a loop, as a sum may have thousands of terms
        while isinstance(node, Call) and node.function in ("+", "-"):
            steps.append((node.function, node.args[-1]))
            if len(node.args) == 1:
                break
            node = node.args[0]
        else:
            steps.append(("+", node))
        terms: dict[Any, None] = {}
        for sign, operand in reversed(steps):
            for term in self.expand(operand, adding == (sign == "+")):
                if sign == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
                    self.subtracted.append(labels_of(term))
        return list(terms)

    def power(self, node: Node, base: list[Any], exponent: Node) -> list[Any]:
        text = deparse(node)
        order = exponent.value if isinstance(exponent, Constant) else None
        if not isinstance(order, float) or not order.is_integer() or order < 1:
            raise FormulaError(
                f"In {text}, ^ crosses terms, so it needs a whole number. "
                f"For a power, write I({text})."
            )
        if len(base) == 1:
            self.notes.append(
                f"In a formula {text} means just {base[0]}, as in R. For a power, write I({text})."
            )
        terms = base
        for _ in range(min(int(order), len(base)) - 1):
            terms = _combine(":", base, terms)
        return terms


def _combine(symbol: str, left: list[Any], right: list[Any]) -> list[Any]:
    if len(left) * len(right) > MAX_PRODUCTS:
        raise TooLargeError(
            f"The formula crosses {len(left):,} terms with {len(right):,}; the limit is "
            f"{MAX_PRODUCTS:,} products. Ask for fewer interactions."
        )
    return list(_ALGEBRA[symbol].to_terms(OrderedSet(left), OrderedSet(right)))


def labels_of(term: Any) -> Labels:
    return tuple(factor.expr for factor in term.factors)
