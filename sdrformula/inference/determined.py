"""Terms that are functions of the other terms, such as squares and interactions.

Given the others, y cannot depend on such a term: a link can always stand in for it. So the null
of its test is true by construction, whatever y is, and only its variables can be tested.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from sdrformula.data import Dataset, Term
from sdrformula.engine.fit import Fit
from sdrformula.engine.spectrum import general_position
from sdrformula.engine.subsample import sort_by
from sdrformula.engine.types import Mask, Matrix

FEW_CELLS = 10  # a spline has knots enough to pass through so many points
SAME = 1e-6  # relative; a stored square may have been rounded to single precision


class Dependence:
    """How the terms of a fit depend on one another, by its formula and some rows `x`.

    Attributes
    ----------
    terms
        Those that have a column in the fit.
    inputs
        For each of their labels, the variables that it is computed from.
    """

    def __init__(self, fit: Fit, x: Matrix) -> None:
        data, self.x, self.kept = Dataset(fit.source), x, fit.estimate.scale.kept
        kept = set(self.kept.tolist())
        self.terms = [term for term in data.terms if kept.intersection(term.columns)]
        self.inputs = {term.label: data.term_inputs(term) for term in self.terms}
        single = [term for term in self.terms if len(term.columns) == 1]
        columns = self._columns(single)
        for made, *sources in chain(_logarithms(columns), _products(columns)):
            label, inputs = single[made].label, (self.inputs[single[j].label] for j in sources)
            if self.inputs[label].isdisjoint(both := frozenset().union(*inputs)):
                self.inputs[label] = both  # it was worked out before the formula saw it

    def determined(self, contrast: Matrix) -> bool:
        """Whether the `contrast` removes whole terms, which are functions of those that stay."""
        removed = set(self.kept[contrast.any(axis=1)].tolist())
        leaving = [term for term in self.terms if removed.intersection(term.columns)]
        staying = [term for term in self.terms if not removed.intersection(term.columns)]
        whole = np.isin(self.kept, [j for term in leaving for j in term.columns]).sum()
        if whole != contrast.shape[1] or not staying:
            return False
        return self._by_formula(leaving, staying) or self._by_cells(leaving, staying)

    def _by_formula(self, leaving: list[Term], staying: list[Term]) -> bool:
        """A term gives away the last of its inputs that is unknown, unless the rows deny it."""
        needed = self._inputs(leaving)
        related = needed | self._inputs([t for t in staying if self.inputs[t.label] & needed])
        sources = [term for term in staying if self.inputs[term.label] <= related]
        known: set[str] = set()
        for _ in related:
            known.update(*(new for t in sources if len(new := self.inputs[t.label] - known) == 1))
        if not sources or not needed <= known:
            return False
        steps, tied = self._steps(leaving, sources)
        # Along one variable a function is smooth too: x is none of x², if it takes both signs.
        smooth = len(related) > 1 or np.mean(steps**2, axis=0).max() < 1
        return bool(smooth and (np.abs(steps[tied]) < SAME).all())

    def _by_cells(self, leaving: list[Term], staying: list[Term]) -> bool:
        if not all(term.label in self._discrete for term in staying):
            return False
        steps, tied = self._steps(leaving, staying)
        few = np.count_nonzero(~tied) < min(FEW_CELLS, len(tied) / 2)
        return bool(few and (np.abs(steps[tied]) < SAME).all())

    def wholes(self) -> list[tuple[str, ...]]:
        """For each variable that has several terms, their labels."""
        variables = sorted(self._inputs(self.terms))
        found = (tuple(k for k, own in self.inputs.items() if name in own) for name in variables)
        return [labels for labels in dict.fromkeys(found) if len(labels) > 1]

    @cached_property
    def _discrete(self) -> set[str]:
        few = [len(np.unique(column)) <= FEW_CELLS for column in self.x[:200].T]
        return {term.label for term in self.terms if all(few[j] for j in term.columns)}

    def _steps(self, terms: list[Term], given: list[Term]) -> tuple[Matrix, Mask]:
        """From row to row in the order of `given`: the change in `terms`, and if `given` ties."""
        order, rank = sort_by(self._columns(given).T)
        values = self._columns(terms)[order]
        return np.diff(values, axis=0) / (values.std(axis=0) + 1e-300), np.diff(rank) == 0

    def _inputs(self, terms: Collection[Term]) -> frozenset[str]:
        return frozenset().union(*(self.inputs[term.label] for term in terms))

    def _columns(self, terms: Sequence[Term]) -> Matrix:
        return self.x[:, [j for term in terms for j in term.columns]]


def _logarithms(x: Matrix) -> list[list[int]]:
    """[i, j] wherever column i is the logarithm of column j, in any units."""
    positive = np.flatnonzero(x.min(axis=0) > 0)
    both = np.hstack([x, np.log(x[:, positive])])
    both -= both.mean(axis=0)
    both /= np.linalg.norm(both, axis=0) + 1e-300
    i, j = np.nonzero(np.abs(both[:, : x.shape[1]].T @ both[:, x.shape[1] :]) > 1 - 100 * SAME**2)
    return np.column_stack([i, positive[j]]).tolist()


def _products(x: Matrix) -> Iterator[tuple[int, int, int]]:
    """(i, j, k) wherever column i is a multiple of the product of columns j and k.

    Two sums over the rows, with arbitrary weights, are then in the same ratio for both.
    """
    x = x / (np.abs(x).max(axis=0) + 1e-300)
    a, b = general_position(len(x), 2).T
    left, right = np.triu_indices(x.shape[1])
    pairs = np.arctan((x.T * a @ x) / (x.T * b @ x + 1e-300))[left, right]
    order, own = np.argsort(pairs), np.arctan(a @ x / (b @ x + 1e-300))
    for i, ends in enumerate(pairs[order].searchsorted(own[:, None] + [-10 * SAME, 10 * SAME])):
        for j, k in zip(*(side[order[slice(*ends)]] for side in (left, right)), strict=True):
            product = x[:, j] * x[:, k]
            multiple = product @ x[:, i] / (product @ product + 1e-300)
            if i not in (j, k) and np.abs(multiple * product - x[:, i]).max() < SAME:
                yield i, j, k
                break
