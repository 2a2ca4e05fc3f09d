"""The estimators: the names that `method=` knows them by, and what each supports."""

from dataclasses import fields, replace
from typing import Any

import pandas as pd

from sdrformula import dr_names
from sdrformula.data import Dataset
from sdrformula.engine.fit import Method, declare_options
from sdrformula.errors import SDRError, check_choice, suggestion
from sdrformula.estimators.forward.auto import Auto
from sdrformula.estimators.forward.mave import MAVE, OPG
from sdrformula.estimators.inverse_cumulants.convex import Convex
from sdrformula.estimators.inverse_cumulants.directional import Directional
from sdrformula.estimators.inverse_cumulants.sat import SAT
from sdrformula.estimators.inverse_cumulants.save import SAVE
from sdrformula.estimators.inverse_cumulants.sir import SIR
from sdrformula.estimators.ire import IRE
from sdrformula.estimators.kernel import KernelMethod
from sdrformula.estimators.likelihood.core import CORE
from sdrformula.estimators.likelihood.lad import LAD
from sdrformula.estimators.likelihood.pfc import PFC
from sdrformula.estimators.sparse import SparseSIR
from sdrformula.estimators.stein.cume import CUME
from sdrformula.estimators.stein.iht import IHT
from sdrformula.estimators.stein.ols import OLS
from sdrformula.estimators.stein.phd import PHD, PHDY
from sdrformula.estimators.stein.phdq import PHDQ
from sdrformula.estimators.stein.transformed import CF, Moment, Pooled
from sdrformula.estimators.stein.yincook import Stein4, YinCook

METHODS: dict[str, type[Method]] = {
    "sir": SIR,
    "save": SAVE,
    "sat": SAT,
    "directional": Directional,
    "cume": CUME,
    "ols": OLS,
    "phdy": PHDY,
    "phdres": PHD,
    "phd": PHD,
    "phdq": PHDQ,
    "iht": IHT,
    "yc": YinCook,
    "stein4": Stein4,
    "moment": Moment,
    "cf": CF,
    "pooled": Pooled,
    "convex": Convex,
    "ire": IRE,
    "pfc": PFC,
    "lad": LAD,
    "core": CORE,
    "opg": OPG,
    "mave": MAVE,
    "sparse": SparseSIR,
    "auto": Auto,
}

MethodSpec = str | Method | type[Method]


def resolve(method: MethodSpec, options: dict[str, Any]) -> Method:
    """The estimator for a name, class or instance, with `options` set on it."""
    kind = method_class(method)
    if options and (unknown := options.keys() - option_names(kind)):
        raise SDRError(_unknown_option(kind, min(unknown)))
    return replace(method, **options) if isinstance(method, Method) else kind(**options)


def matched(method: Method, data: Dataset) -> Method:
    """The estimator, once any option with a value for each row is matched to the rows in use."""
    return method.on(data) if isinstance(method, PFC) else method


def method_class(method: MethodSpec) -> type[Method]:
    """The class of an estimator given by name, class or instance."""
    if isinstance(method, str):
        if (name := method.lower()) not in METHODS:
            if name in dr_names.METHODS:
                raise SDRError(f"For R's {method}, write {dr_names.METHODS[name]}.")
            check_choice("method", method, METHODS)
        return METHODS[name]
    kind = method if isinstance(method, type) else type(method)
    if not issubclass(kind, Method):
        raise SDRError(f'method must be a name such as "sir", or an estimator, not {method!r}.')
    return kind


def option_names(kind: type[Method]) -> frozenset[str]:
    """The options that an estimator class takes."""
    declare_options(kind)
    return frozenset(field.name for field in fields(kind))


def _unknown_option(kind: type[Method], option: str) -> str:
    own, method = sorted(option_names(kind)), f'method="{kind.name}"'
    takes = f"takes {', '.join(own)}" if own else "has no options of its own"
    general = ["data", "method", "numdir", "group", "weights", "subset", "missing"]
    general += ["freq_weights", "covariates", "cluster", "context"]
    if option not in dr_names.OPTIONS and (
        others := [name for name, other in METHODS.items() if option in option_names(other)]
    ):
        return f"{method} does not use {option}=, which is for {', '.join(others)}. It {takes}."
    if option in general:
        return f"{option}= is an argument of sdr(), not an option of {method}, which {takes}."
    hint = suggestion(option, own + general)
    if option in dr_names.OPTIONS:
        hint = f" Write {dr_names.OPTIONS[option]}."
    return f"There is no option {option}=.{hint} Beside the arguments of sdr(), {method} {takes}."


def support_table() -> pd.DataFrame:
    """Say which kinds of data each method takes, and which tests it offers.

    The kinds of data combine freely, and each test works with all that its method takes.

    Returns
    -------
    DataFrame
        A row for each method. Whatever is False is refused with an `UnsupportedError`.

    Examples
    --------
    >>> from sdrformula import support_table
    >>> support_table()[["group", "weights", "joint_test"]].loc["sir"].to_dict()
    {'group': True, 'weights': True, 'joint_test': False}
    """
    rows = {
        kind.name: {
            "group": kind.support.groups,
            "weights": kind.support.weights,
            "several responses": kind.support.multivariate,
            "3+ classes": kind.support.classes,
            "censored": kind.support.censored,
            "out of core": kind.support.out_of_core,
            "dimension_test": True,
            "coordinate_test": True,
            "joint_test": kind.joint_test is not Method.joint_test,
            "permutation_test": issubclass(kind, KernelMethod | PFC),
            "options": ", ".join(sorted(option_names(kind))),
        }
        for kind in METHODS.values()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")
