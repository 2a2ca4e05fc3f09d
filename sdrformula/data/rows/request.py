"""What the user asked for: a formula, and the variables that weigh, group and choose rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sdrformula.data.formula.evaluate import Evaluator
from sdrformula.data.formula.memory import Memory
from sdrformula.data.formula.syntax import DOT, Name, Node, deparse, names_in, parse, quote, walk
from sdrformula.data.formula.terms import Formula, additive, expand, offset_label
from sdrformula.data.formula.update import update
from sdrformula.data.tables.misread import check_saved_index, index_like
from sdrformula.data.tables.table import Table
from sdrformula.errors import FormulaError, check_choice, warn


class Names(NamedTuple):
    """The text given for each option; None where it was an array, or not given."""

    weights: str | None = None
    group: str | None = None
    subset: str | None = None
    labels: str | None = None
    cluster: str | None = None
    freq_weights: str | None = None
    covariates: str | None = None


class Roles(NamedTuple):
    """The expressions behind each option. An array is a variable with a name like "weights="."""

    weights: tuple[Node, ...] = ()
    group: tuple[Node, ...] = ()
    subset: tuple[Node, ...] = ()
    labels: tuple[Node, ...] = ()
    cluster: tuple[Node, ...] = ()
    freq_weights: tuple[Node, ...] = ()


NO_TERMS = additive(None, ())


class ModelSpec(NamedTuple):
    """Everything but the data. `text` is the formula to display, and None for arrays."""

    formula: Formula = NO_TERMS
    text: str | None = None
    roles: Roles = Roles()
    names: Names = Names()
    missing: str = "raise"
    exog: tuple[str, ...] = ()  # for arrays, the names given to the columns
    covariates: Formula = NO_TERMS
    binomial: bool = False  # whether the response is read as ``glm`` reads it for that family

    @property
    def offsets(self) -> tuple[Node, ...]:
        """Those of both formulas."""
        return self.formula.offsets + self.covariates.offsets

    def beside(self) -> tuple[Node, ...]:
        """All that acts beside the index: the covariates' variables, and the offsets."""
        return (*self.covariates.variables.values(), *self.offsets)

    def arrays(self) -> tuple[str, ...]:
        """The names of the covariates, if they were given as a frame or an array."""
        return () if self.names.covariates else names_in(*self.covariates.variables.values())

    def reserved(self) -> tuple[str, ...]:
        """The columns that "." leaves out. ``subset="age > 30"`` leaves `age` a predictor."""
        roles = self.roles
        others = (*roles.weights, *roles.freq_weights, *roles.subset, *roles.labels)
        bare = (node for node in others if isinstance(node, Name))
        return names_in(*roles.group, *roles.cluster, *bare, *self.beside())

    def expressions(self, predictors: Mapping[str, Node] | None = None) -> tuple[Node, ...]:
        """All that is evaluated; or all with only these `predictors`."""
        predictors = self.formula.variables if predictors is None else predictors
        options = (node for role in self.roles for node in role)
        return (*self.formula.outcomes(), *predictors.values(), *options, *self.beside())

    def revised(
        self, text: str | None, before: "ModelSpec", columns: tuple[str, ...] | None
    ) -> "ModelSpec":
        """Apply the update formula `text`, after a change of roles or to data with `columns`."""
        reserved = self.reserved()
        if text is None and columns and self.text and DOT in walk(parse(self.text)):
            return self._replace(formula=expand(self.text, columns, reserved))
        formula = replace(self.formula, removed=(), notes=())
        if text is not None:
            formula = update(formula, text)
        # A column that "." brought in leaves it on becoming the weights, a group or an offset.
        roles = self._replace(formula=formula).reserved()
        if taken := set(map(quote, formula.dotted.intersection(roles))):
            kept = formula.keep(term for term in formula.terms if taken.isdisjoint(term))
            formula = replace(kept, removed=formula.removed, notes=formula.notes)
        if text is None and not (formula.dotted and set(before.reserved()) - set(reserved)):
            return self._replace(formula=formula)
        return self._replace(formula=formula, text=self.text and formula.text())

    def check(self, evaluator: Evaluator) -> None:
        """Check what can be checked before any row is read."""
        formula, table = self.formula, evaluator.table
        for name in names_in(*formula.removed, *self.covariates.removed):
            if name not in table:  # it must exist, but need not be remembered
                Evaluator(table, Memory(), evaluator.scope).name(name)
        response = formula.response
        if isinstance(response, Name) and response.name not in table:
            _ = evaluator.survival(response) or evaluator.name(response.name)
        self.check_counters(table)
        if self.covariates is not NO_TERMS:
            self.check_covariates()
        for note in formula.notes + self.covariates.notes:
            warn(note)
        if not formula.terms:
            raise FormulaError("The formula has no predictors. Name some after '~', or use '.'.")

    def check_covariates(self) -> None:
        """Refuse a term with two roles, whose effect could not be shared out between them."""
        predictors = set(map(frozenset, self.formula.terms))
        responses = set(map(deparse, self.formula.outcomes()))
        for term in self.covariates.terms:
            label = ":".join(term)
            if frozenset(term) in predictors:
                raise FormulaError(
                    f"{label} is both a predictor and a covariate. Keep it in the formula if it "
                    "belongs in the index, or in covariates= if it acts beside it."
                )
            if label in responses:
                raise FormulaError(f"The response {label} cannot be a covariate.")
        for node in set(self.formula.offsets).intersection(self.covariates.offsets):
            raise FormulaError(f"{offset_label(node)} is in both formulas. Give it once.")

    def check_counters(self, table: Table) -> None:
        """Refuse a saved index or a row number that "." took in."""
        for name in index_like(self.formula.dotted):
            check_saved_index(name, quote(name), table)


def check_missing(missing: str) -> None:
    check_choice("missing", missing, ("raise", "drop"))
