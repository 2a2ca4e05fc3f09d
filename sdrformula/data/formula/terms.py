"""A formula as a list of terms, each a product of variables."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeAlias

from sdrformula.data.formula.syntax import Name, Node, deparse, names_in, quote

Labels: TypeAlias = tuple[str, ...]  # a term, as the labels of its variables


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
        if in_order_of(self.written, labels_in(self.written)) != self.written:
            # R orders the variables of an interaction by their first mention.
            mention = ":".join(map(deparse, self.variables.values()))
            pieces.insert(0, f"{mention} - {mention}")
        left = "" if self.response is None else deparse(self.response) + " "
        return f"{left}~ {' + '.join(pieces) or '1'}{'' if self.intercept else ' - 1'}"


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
