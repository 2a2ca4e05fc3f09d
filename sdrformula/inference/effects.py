"""Effects in the units of y, as tables: of the covariates, average slopes, and contrasts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from sdrformula.data import Dataset, Variable
from sdrformula.data.tables.survival import asked_times
from sdrformula.engine.fit import Fit
from sdrformula.engine.progress import progress
from sdrformula.engine.source import Batch, Response
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Vector
from sdrformula.errors import DataError, SDRError, UnsupportedError
from sdrformula.estimators.forward.auto import AutoEstimate
from sdrformula.index import effects
from sdrformula.index.checks import link_pvalue
from sdrformula.index.effects import Effects
from sdrformula.index.linear import critical_value
from sdrformula.index.model import IndexModel

STEP = 1e-4  # of a variable's spread, for a central difference


def own_model(fit: Fit, purpose: str) -> IndexModel:
    """The model that predicts; or with no direction, that of the likeliest one."""
    if not isinstance(estimate := fit.estimate, AutoEstimate):
        raise UnsupportedError(
            f'{purpose} is read from the model of method="auto". Use update(method="auto").'
        )
    return estimate.predicting if estimate.dimension else estimate.model(1)


def effect_table(found: Effects, index: "pd.Index[Any]", level: float) -> pd.DataFrame:
    estimate, error, df = found
    reach = error * critical_value(df, level)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where((estimate == 0) & (error == 0), 0, np.abs(estimate) / error)
    columns = {"estimate": estimate, "std_error": error}
    columns |= {"conf_low": estimate - reach, "conf_high": estimate + reach}
    return pd.DataFrame(columns | {"pvalue": 2 * scipy.special.stdtr(min(df, 1e9), -ratio)}, index)


def covariate_effects(fit: Fit) -> Effects:
    """γ for every covariate column, and for each class but the first; NaN where it is aliased."""
    if not fit.source.schema.covariates:
        raise UnsupportedError(
            'This fit has no covariate columns. Name them with method="auto", covariates="~ age".'
        )
    model = own_model(fit, "covariate_effects()")
    found, kept = effects.covariate_effects(model), model.data.adjustment.kept
    both = np.full(
        (2, len(fit.source.schema.covariates), _comparisons(fit.source.schema.responses[0])), np.nan
    )
    both[:, kept] = np.reshape(found[:2], (2, len(kept), both.shape[2]))
    return Effects(both[0].ravel(), both[1].ravel(), found.df)


def _comparisons(response: Response) -> int:
    return max(len(response.levels or ()) - 1, 1)


def covariate_labels(names: tuple[str, ...], classes: "pd.Index[Any] | None") -> "pd.Index[Any]":
    several = classes is not None and len(classes) > 2
    return _labels(
        list(names), classes[1:].rename("class") if several and classes is not None else None
    )


def _labels(terms: list[str], outcomes: "pd.Index[Any] | None") -> "pd.Index[Any]":
    if outcomes is None:
        return pd.Index(terms, name="term")
    return pd.MultiIndex.from_product([terms, outcomes], names=["term", outcomes.name])


class Averages:
    """Changes in the prediction, averaged over the fitted rows with their weights."""

    def __init__(self, fit: Fit, data: Dataset, times: Any, purpose: str) -> None:
        self.model, self.data = own_model(fit, purpose), data
        weights = fit.source.outcomes().case_weights()
        self.share, self.times = weights / weights.sum(), None
        self.outcomes: pd.Index[Any] | None = None
        if times is not None:
            self.times, labels = survival_times(times, data.schema.responses[0])
            self.outcomes = labels if np.ndim(times) else None
        elif (classes := data.classes[0]) is not None and len(classes) > 2:
            self.outcomes = classes.rename("class")

    def slopes(self, level: float) -> pd.DataFrame:
        """A row for each numeric variable, and for each level of a factor but its baseline."""
        names, found, absorbed = [], [], self.data.schema.absorbed
        chosen = [v for v in self.data.variables() if not (v.offset_only or v.group_only)]
        with progress("Average slopes", len(chosen)) as advance:
            for variable in chosen:
                if variable.levels is None:
                    names.append(variable.name)
                    found.append(self._slope(variable))
                elif set(variable.labels) != set(absorbed):
                    baseline = self._altered({variable.name: variable.levels[0]})
                    for value, label in zip(variable.levels[1:], variable.labels[1:], strict=True):
                        names.append(variable.name + label)
                        found.append(self._change(baseline, self._altered({variable.name: value})))
                advance(1)
        estimates, errors, df = zip(*found, strict=True)
        every = Effects(np.concatenate(estimates), np.concatenate(errors), df[0])
        return effect_table(every, _labels(names, self.outcomes), level)

    def contrast(self, before: Any, after: Any, level: float) -> "pd.Series[float] | pd.DataFrame":
        for values in (before, after):
            if not isinstance(values, Mapping | pd.Series):
                raise SDRError(f'contrast takes two dicts such as {{"age": 50}}, not {values!r}.')
        found = self._change(self._altered(dict(before)), self._altered(dict(after)))
        if self.outcomes is None:
            return effect_table(found, pd.Index(["contrast"]), level).iloc[0]
        return effect_table(found, self.outcomes, level)

    def _altered(self, changes: Mapping[str, Any]) -> Batch:
        rows = self.data.altered(changes)
        if count := np.count_nonzero(np.isnan(rows.x[:, 0])):
            raise DataError(
                f"Setting {', '.join(map(str, changes))} so leaves {count:,} row(s) with a missing "
                "term, as from the log of a negative number. Choose values that the formula takes."
            )
        return rows

    def _slope(self, variable: Variable) -> Effects:
        values = variable.values
        assert values is not None
        step, ends = np.full(len(values), STEP * (values.std() or 1)), []
        if values.min() >= 0:  # small enough not to cross 0, where a log or a root ends
            step = np.where(values == 0, step, np.minimum(step, values / 100))
        for moved in (values - step, values + step):
            rows = self.data.altered({variable.name: moved})
            if (lost := np.isnan(rows.x[:, 0])).any():  # at the end of its range: one side only
                rows = self.data.altered({variable.name: (moved := np.where(lost, values, moved))})
            ends.append((moved, rows))
        (low, before), (high, after) = ends
        found = self._change(before, after, np.maximum(high - low, 1e-300))
        return (
            Effects(found.estimate * np.nan, found.std_error * np.nan, found.df)
            if variable.stepped
            else found
        )

    @own_threads()
    def _change(self, before: Batch, after: Batch, over: Vector | float = 1.0) -> Effects:
        terms = [(before, -self.share / over), (after, self.share / over)]
        estimate, error, df = effects.weighted_sum(self.model, terms, self.times)
        shown = (
            slice(-1, None) if self.outcomes is None else slice(None)
        )  # of two classes, the last
        return Effects(estimate[shown], error[shown], df)


def survival_times(times: Any, response: Response) -> tuple[Vector, "pd.Index[Any]"]:
    """The user's `times=` as numbers, and as labels."""
    if not response.censored:
        raise UnsupportedError("times= is for a censored response, as in Surv(time, status) ~ x.")
    return asked_times(times, response)


@dataclass(frozen=True)
class LinkTest:
    """The test that one direction with a straight link is enough.

    Attributes
    ----------
    pvalue
        A small one says that the mean bends, or needs squares or products of the predictors; or
        that effects differ between groups, or change with time. NaN if the rows are too few.
    glm
        The model that was tested, as R would fit it.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import SDR
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> SDR(x[:, 0] + x[:, 3] > 0, x[:, :3], "auto").fit().link_test().glm
    'glm(family = binomial)'
    """

    pvalue: float
    glm: str


@own_threads()
def link_test(fit: Fit) -> LinkTest:
    model = own_model(fit, "link_test()")
    assert isinstance(fit.estimate, AutoEstimate)
    family, rows = fit.estimate.glm()
    return LinkTest(np.nan if model.obstacle else link_pvalue(family, rows), family.in_r(rows))
