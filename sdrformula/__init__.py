"""Sufficient dimension reduction with R's formula interface."""

from sdrformula.api import SDR, elliptical_weights, sdr, slice_response
from sdrformula.comparison import compare
from sdrformula.data import Surv
from sdrformula.engine.hypothesis import chi2_mixture_sf
from sdrformula.errors import (
    DataError,
    FormulaError,
    SDRError,
    SDRWarning,
    TooLargeError,
    UnsupportedError,
)
from sdrformula.estimators import METHODS, support_table
from sdrformula.estimators.forward.auto import Auto
from sdrformula.estimators.forward.mave import MAVE, OPG
from sdrformula.estimators.inverse_cumulants.convex import Convex
from sdrformula.estimators.inverse_cumulants.directional import Directional
from sdrformula.estimators.inverse_cumulants.sat import SAT
from sdrformula.estimators.inverse_cumulants.save import SAVE
from sdrformula.estimators.inverse_cumulants.sir import SIR
from sdrformula.estimators.inverse_cumulants.sliced import SlicedMethod, SliceMoments
from sdrformula.estimators.ire import IRE
from sdrformula.estimators.likelihood.core import CORE
from sdrformula.estimators.likelihood.lad import LAD
from sdrformula.estimators.likelihood.pfc import PFC
from sdrformula.estimators.sparse import SparseSIR
from sdrformula.estimators.stein.cume import CUME
from sdrformula.estimators.stein.iht import IHT
from sdrformula.estimators.stein.lemma import Stein, SteinMoments
from sdrformula.estimators.stein.ols import OLS
from sdrformula.estimators.stein.phd import PHD, PHDY
from sdrformula.estimators.stein.phdq import PHDQ
from sdrformula.estimators.stein.transformed import CF, Moment, Pooled
from sdrformula.estimators.stein.yincook import Stein4, YinCook
from sdrformula.inference.scores import subspace_distance
from sdrformula.loaded import LoadedResults, load
from sdrformula.results import SDRResults

__version__ = "0.3.0"

__all__ = [
    "CF",
    "CORE",
    "CUME",
    "IHT",
    "IRE",
    "LAD",
    "MAVE",
    "METHODS",
    "OLS",
    "OPG",
    "PFC",
    "PHD",
    "PHDQ",
    "PHDY",
    "SAT",
    "SAVE",
    "SDR",
    "SIR",
    "Auto",
    "Convex",
    "DataError",
    "Directional",
    "FormulaError",
    "LoadedResults",
    "Moment",
    "Pooled",
    "SDRError",
    "SDRResults",
    "SDRWarning",
    "SliceMoments",
    "SlicedMethod",
    "SparseSIR",
    "Stein",
    "Stein4",
    "SteinMoments",
    "Surv",
    "TooLargeError",
    "UnsupportedError",
    "YinCook",
    "chi2_mixture_sf",
    "compare",
    "elliptical_weights",
    "load",
    "sdr",
    "slice_response",
    "subspace_distance",
    "support_table",
]
