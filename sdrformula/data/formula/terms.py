"""Expand a formula into R's terms. The products and nesting of terms are formulaic's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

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
    rewrite,
    walk,
)
from sdrformula.errors import FormulaError, TooLargeError, suggestion

Labels: TypeAlias = tuple[str, ...]  # a term, as the labels of its variables
MAX_PRODUCTS = 250_000
_ALGEBRA = {op.symbol: op for op in DefaultOperatorResolver().operators if op.arity == 2}
_ONLY_INSIDE_I = {"|", "||", "&&", "~"}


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
    """

    response: Node | None
    variables: dict[str, Node]
    written: tuple[Labels, ...]
    intercept: bool = True
    removed: tuple[Node, ...] = ()
    dotted: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()

    @cached_property
    def terms(self) -> tuple[Labels, ...]:
        return tuple(sorted(self.written, key=len))

    @cached_property
    def response_label(self) -> str:
        response = self.response
        return response.name if isinstance(response, Name) else deparse(response or Name("y"))

    def keep(self, terms: Iterable[Labels]) -> "Formula":
        kept = set(terms)
        used = {label for term in kept for label in term}
        variables = {label: node for label, node in self.variables.items() if label in used}
        written = tuple(term for term in self.written if term in kept)
        dotted = self.dotted.intersection(names_in(*variables.values()))
        return Formula(self.response, variables, written, self.intercept, dotted=dotted)

    def text(self) -> str:
        """Text that R expands to the same terms under the same labels."""
        pieces = [":".join(deparse(self.variables[v]) for v in term) for term in self.written]
        if _in_order_of(self.written, _flatten(self.written)) != self.written:
            # R orders the variables of an interaction by their first mention.
            mention = ":".join(map(deparse, self.variables.values()))
            pieces.insert(0, f"{mention} - {mention}")
        left = "" if self.response is None else deparse(self.response) + " "
        return f"{left}~ {' + '.join(pieces) or '1'}{'' if self.intercept else ' - 1'}"


class _Expansion:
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
        terms = [_labels(term) for term in self.expand(right, True)]
        if own and _labels(own) in terms:
            terms.remove(_labels(own))
            self.notes.append(f"The response {own} is also on the right-hand side; it is dropped.")
        used = set(_flatten(terms))
        spare = self.named - used - set(_labels(own) if own else ())
        variables = {label: node for label, node in self.variables.items() if label in used}
        unnamed = (node for label, node in variables.items() if label not in self.named)
        return Formula(
            response,
            variables,
            _in_order_of(terms, self.variables),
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
                    self.subtracted.append(_labels(term))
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


def _labels(term: Any) -> Labels:
    return tuple(factor.expr for factor in term.factors)


def _flatten(terms: Iterable[Labels]) -> Iterable[str]:
    return dict.fromkeys(label for term in terms for label in term)


def _in_order_of(terms: Iterable[Labels], labels: Iterable[str]) -> tuple[Labels, ...]:
    rank = {label: i for i, label in enumerate(labels)}
    return tuple(tuple(sorted(term, key=rank.__getitem__)) for term in terms)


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


def additive(response: Node | None, columns: Iterable[str]) -> Formula:
    """A term for each column. The names never pass through the parser."""
    variables: dict[str, Node] = {deparse(Name(name)): Name(name) for name in columns}
    terms = tuple((label,) for label in variables)
    return Formula(response, variables, terms, dotted=frozenset(names_in(*variables.values())))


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
    return _Expansion(additive(None, (c for c in columns if c not in taken))).formula(left, right)


def update(old: Formula, text: str) -> Formula:
    """R's ``update``: "." stands for the same side of `old`."""
    left, right = sides(text)
    if left is None or left == DOT:
        left = old.response
    elif DOT in walk(left):
        if (inner := old.response) is None:
            raise FormulaError("There is no response for '.' on the left of '~' to stand for.")
        if isinstance(inner, Call) and not inner.function[0].isalpha():
            alone = isinstance(left, Call) and left.function[0].isalpha() and DOT in left.args
            inner = inner if alone or inner.function in "([$" else Call("(", (inner,))
        left = rewrite(left, lambda node: inner if node == DOT else node)
    expansion = _Expansion(old)
    new = expansion.formula(left, right)
    known = set(map(frozenset, old.terms))
    notes = tuple(
        f"Removing {':'.join(term)} changes nothing: {_not_a_term(term, old)}"
        for term in expansion.subtracted
        if len(term) == 1 and frozenset(term) not in known and term[0] not in new.variables
    )
    # R writes the new terms out and reads them again, which can reorder an interaction's name.
    order = _flatten([(deparse(left),) if left else (), *new.terms])
    return replace(
        new,
        variables={label: new.variables[label] for label in order if label in new.variables},
        written=_in_order_of(new.terms, order),
        notes=new.notes + notes,
    )


def select(model: Formula, choice: str | Sequence[str]) -> tuple[int, ...]:
    """Positions in ``model.terms`` of the terms in a formula, or in a list of labels."""
    position = {frozenset(term): i for i, term in enumerate(model.terms)}
    if not isinstance(choice, Iterable):
        raise FormulaError(f"Name terms by a formula such as '~ . - x1', not by {choice!r}.")
    if isinstance(choice, str):
        left, right = sides(choice)
        if left not in (None, DOT, model.response):
            raise FormulaError(f"{choice!r} names another response. Start it with '~'.")
        expansion = _Expansion(model)
        chosen = [_labels(term) for term in expansion.expand(right, True)]
        mentioned = chosen + expansion.subtracted
    else:
        known = {node.name: (v,) for v, node in model.variables.items() if isinstance(node, Name)}
        spelt: dict[str, Labels] = {**known, **{":".join(term): term for term in model.terms}}
        mentioned = chosen = [spelt.get(label) or _read_label(label) for label in map(str, choice)]
    for term in mentioned:
        if frozenset(term) not in position:
            raise FormulaError(_not_a_term(term, model))
    return tuple(sorted({position[frozenset(term)] for term in chosen}))


def _read_label(label: str) -> Labels:
    """A term's label in any spacing or order. It is only parsed, never evaluated."""
    try:
        terms = _Expansion(additive(None, ())).expand(parse(label), True)
    except FormulaError:
        terms = []
    return _labels(terms[0]) if len(terms) == 1 else (label,)


def _not_a_term(term: Labels, model: Formula) -> str:
    label, labels = ":".join(term), [":".join(term) for term in model.terms]
    hint = suggestion(label, labels) or f" Its terms include {', '.join(labels[:8])}."
    return f"{label} is not a term of the model.{hint}"
