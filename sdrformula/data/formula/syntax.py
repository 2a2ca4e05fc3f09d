"""Read R expressions into trees, and write trees as R does.

Python's parser cannot do this: ``^``, ``!``, ``&`` and dotted names all mean something else there.
"""

import json
import re
from collections.abc import Callable, Container, Iterator
from functools import lru_cache
from operator import add
from typing import NamedTuple, TypeAlias
from unicodedata import category

from sdrformula.data.tables.column import number_text
from sdrformula.dr_names import FUNCTIONS
from sdrformula.errors import FormulaError


class Name(NamedTuple):
    name: str


class Constant(NamedTuple):
    """A number, string or logical with its spelling in R; NULL and NA have no `value`."""

    text: str
    value: float | str | bool | None


class Call(NamedTuple):
    """A function or operator and its arguments; `keywords` has "" for an unnamed argument."""

    function: str
    args: tuple["Node", ...]
    keywords: tuple[str, ...] = ()


Node: TypeAlias = Name | Constant | Call
DOT = Constant(".", None)  # a column of that name is a `Name`
EMPTY = Constant("", None)  # the gap in X[, 1]
# A long run of operators, kept flat so that no code recurses once for each. Its `keywords` are the
# operators, each before its operand.
CHAIN = "chain of operators"
_LONG = 16
_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<number>0[xX][0-9a-fA-F]+L?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?)
    |(?P<name>(?:(?:base|stats|splines|survival)::)?{_NAME})
    |(?P<quoted>`(?:[^`\\]|\\.)*`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<symbol>%[^%\s]*%|\*\*|<-|::|//|\|>|[<>=!]=|&&|\|\||.)""",
    re.VERBOSE | re.DOTALL,
)
_WORDS = {
    "TRUE": Constant("TRUE", True),
    "FALSE": Constant("FALSE", False),
    "NULL": Constant("NULL", None),
    ".": DOT,
    "Inf": Constant("Inf", float("inf")),
    **{word: Constant(word, None) for word in ("NA", "NaN", "NA_real_", "NA_integer_")},
}
_RESERVED = {*_WORDS, "if", "else", "for", "in", "while", "repeat", "function", "next", "break"}
_RESERVED |= {"NA_character_", "NA_complex_", "..."}
# How tightly each operator binds, as in R's ?Syntax. "%" stands for every %op%.
_BINARY = {"~": 1, "|": 2, "||": 2, "&": 3, "&&": 3, "+": 6, "-": 6, "*": 7, "/": 7, "%": 8}
_BINARY |= {":": 9, "^": 11} | dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), 5)
_UNARY = {"~": 1, "!": 4, "+": 10, "-": 10}
_TIGHT = {"/", "^", ":", "%%", "%/%", "$"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_HINTS = {
    "%": "The remainder is written %%.",
    "//": "Whole division is written %/%.",
    "and": "Write & for 'and'.",
    "or": "Write | for 'or'.",
    "if": "Use ifelse(test, yes, no).",
    "=": "A formula has ~ between its sides, and == tests equality.",
    ":": "Indexing is R's: X[, 1:2] is the first two columns.",
    "{": "Put arithmetic inside I().",
    "<-": "Put a space in '< -' to compare with a negative number.",
    "::": "Only base::, stats::, splines:: and survival:: functions are known.",
    "": "Check for an unclosed bracket or a trailing operator.",
}


def _tokens(text: str) -> Iterator[tuple[str, str, int]]:
    """The kind, spelling and position of each token."""
    for match in _TOKEN.finditer(_marks_as_letters(text)):
        yield match.lastgroup or "", text[match.start() : match.end()], match.start()


def _marks_as_letters(text: str) -> str:
    """Combining marks, such as Thai vowels, are part of a name, though not of Python's ``\\w``."""
    return text if text.isascii() else "".join("z" if category(c)[0] == "M" else c for c in text)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        found = [token for token in _tokens(text) if token[0] != "space"]
        self.tokens = [("end", "", len(text)), *reversed(found)]

    def peek(self) -> str:
        kind, token, _ = self.tokens[-1]
        return ("^" if token == "**" else token) if kind == "symbol" else ""

    def accept(self, symbol: str) -> bool:
        return self.peek() == symbol and bool(self.tokens.pop())

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.unexpected()

    def unexpected(self) -> FormulaError:
        _, token, at = self.tokens[-1]
        hint = _HINTS.get(token, "A name with spaces or symbols goes in backticks: `my var`.")
        if token == "::" and (name := self.tokens[-2][1]) in FUNCTIONS:
            hint = f"In place of {name}(), use {FUNCTIONS[name]}."
        what = f"{token!r} after {self.text[max(at - 30, 0) : at]!r}" if token else "end"
        return FormulaError(f"Cannot read the formula: unexpected {what}. {hint}")

    def expression(self, floor: int = 0) -> Node:
        operands, symbols = [self.operand()], [""]
        while (power := _precedence(symbol := self.peek())) > floor:
            self.tokens.pop()
            symbols.append(symbol)
            operands.append(self.expression(power - (symbol == "^")))
            if power == 5 == _precedence(self.peek()):
                raise FormulaError("Comparisons cannot be chained; write a < x & x < b.")
        chain = Call(CHAIN, tuple(operands), tuple(symbols))
        return chain if len(operands) > _LONG and "~" not in symbols else nested(chain)

    def operand(self) -> Node:
        if (symbol := self.peek()) in _UNARY:
            self.tokens.pop()
            return Call(symbol, (self.expression(_UNARY[symbol]),))
        node = self.atom()
        while True:
            if self.accept("$"):
                node = Call("$", (node, self.atom()))
            elif self.accept("["):
                inner = self.arguments("[", "]")
                node = Call("[", (node, *inner.args), inner.keywords and ("", *inner.keywords))
            elif isinstance(node, Name) and self.accept("("):
                node = self.arguments(node.name, ")")
                match node:
                    case Call("Q", (Constant(_, str(name)),)):  # patsy's way to quote a name
                        node = Name(name)
            else:
                return node

    def atom(self) -> Node:
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return Call("(", (inner,))
        if self.accept("["):  # a Python list; it also lets df[["a"]] be read
            return self.arguments("c", "]")
        kind, token, _ = self.tokens[-1]
        if kind in ("symbol", "end") or token in ("if", "function"):
            raise self.unexpected()
        self.tokens.pop()
        if kind == "number":
            digits = token.removesuffix("L")
            value = float(int(digits, 16) if "x" in digits.lower() else digits)
            return Constant(number_text(value), value)
        if kind == "name":
            return _WORDS.get(token) or Name(token)
        text = re.sub(r"\\(u[0-9a-fA-F]{4}|.)", _unescape, token[1:-1], flags=re.DOTALL)
        return Name(text) if kind == "quoted" else string(text)

    def arguments(self, function: str, closer: str) -> Call:
        args: list[Node] = []
        keywords = []
        while args or not self.accept(closer):
            keyword = ""
            if len(self.tokens) > 2 and self.tokens[-2][:2] == ("symbol", "="):
                key = self.atom()
                keyword = key.name if isinstance(key, Name) else deparse(key).strip('"')
                self.tokens.pop()
            keywords.append(keyword)
            gap = function == "[" and self.peek() in (",", closer)
            args.append(EMPTY if gap else self.expression())
            if not self.accept(","):
                self.expect(closer)
                break
        return Call(function, tuple(args), tuple(keywords) if any(keywords) else ())


def nested(node: Node) -> Node:
    """A `CHAIN` as R has it, in calls of two arguments; any other node as it is."""
    if not isinstance(node, Call) or node.function != CHAIN:
        return node
    left = node.args[0]
    for symbol, right in zip(node.keywords[1:], node.args[1:], strict=True):
        left = Call(symbol, (left, right))
    return left


@lru_cache(maxsize=256)
def parse(text: str) -> Node:
    """The tree of one R expression."""
    parser = _Parser(text)
    try:
        tree = parser.expression()
    except RecursionError:
        raise FormulaError("The formula is nested too deeply.") from None
    if len(parser.tokens) > 1:
        raise parser.unexpected()
    return tree


@lru_cache(maxsize=256)
def tidy(text: str) -> str:
    """`text` on one line, without comments or runs of spaces."""
    pieces: list[str] = []
    for kind, token, _ in _tokens(text):
        piece = " " if kind == "space" else token
        if piece != " " or pieces[-1:] != [" "]:
            pieces.append(piece)
    return "".join(pieces).strip()


def deparse(node: Node) -> str:
    """The text that R's ``deparse`` gives, and so R's label for a variable."""
    if isinstance(node, Name):
        return quote(node.name)
    if isinstance(node, Constant):
        return node.text
    function, args = node.function, [deparse(arg) for arg in node.args]
    if function == CHAIN:
        return args[0] + "".join(map(add, map(_spaced, node.keywords[1:]), args[1:]))
    if function == "(":
        return f"({args[0]})"
    if function in _UNARY and len(args) == 1:
        return function + args[0]
    if function == "$" or _precedence(function):
        return _spaced(function).join(args)
    for i, keyword in enumerate(node.keywords):
        if keyword:
            args[i] = f"{quote(keyword)} = {args[i]}"
    if function == "[":
        return f"{args[0]}[{', '.join(args[1:])}]"
    package, colons, function = function.rpartition("::")
    return f"{package and quote(package)}{colons}{quote(function)}({', '.join(args)})"


def _spaced(symbol: str) -> str:
    return symbol if symbol in _TIGHT else f" {symbol} "


def quote(name: str) -> str:
    """`name` as R source: in backticks unless it is a syntactic name."""
    if re.fullmatch(_NAME, _marks_as_letters(name)) and name[0] != "_" and name not in _RESERVED:
        return name
    return "`" + string(name).text[1:-1].replace('\\"', '"').replace("`", "\\`") + "`"


def string(text: str) -> Constant:
    return Constant(json.dumps(text, ensure_ascii=False), text)


def walk(*nodes: Node, closed: Container[Node] = ()) -> Iterator[Node]:
    """The `nodes` and everything inside them, from left to right; but not inside those `closed`."""
    stack = list(reversed(nodes))
    while stack:
        yield (node := stack.pop())
        if isinstance(node, Call) and node not in closed:
            stack.extend(node.args[:1] if node.function == "$" else reversed(node.args))


def names_in(*nodes: Node) -> tuple[str, ...]:
    """The variables that these expressions mention."""
    if not nodes:
        return ()
    return tuple(dict.fromkeys(part.name for part in walk(*nodes) if isinstance(part, Name)))


def rewrite(node: Node, change: Callable[[Node], Node]) -> Node:
    """Apply `change` to every part of a tree, innermost first."""
    if isinstance(node, Call):
        node = node._replace(args=tuple(rewrite(arg, change) for arg in node.args))
    return change(node)


def _precedence(symbol: str) -> int:
    if symbol.startswith("%"):
        return _BINARY["%"] if re.fullmatch(r"%[^%\s]*%", symbol) else 0
    return _BINARY.get(symbol, 0)


def _unescape(match: re.Match[str]) -> str:
    code = match.group(1)
    return chr(int(code[1:], 16)) if len(code) == 5 else _ESCAPES.get(code, code)
