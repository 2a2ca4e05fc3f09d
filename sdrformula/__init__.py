"""Sufficient dimension reduction with R's formula interface."""

from sdrformula.api import SDR, sdr
from sdrformula.comparison import compare
from sdrformula.core.chisq import chi2_mixture_sf
from sdrformula.core.cumulants import SliceMoments
from sdrformula.core.spectrum import subspace_distance
from sdrformula.errors import (
    DataError,
    FormulaError,
    SDRError,
    SDRWarning,
    TooLargeError,
    UnsupportedError,
)
from sdrformula.methods import METHODS
from sdrformula.methods.base import SlicedMethod
from sdrformula.methods.convex import Convex
from sdrformula.methods.cume import CUME
from sdrformula.methods.directional import Directional
from sdrformula.methods.forward.auto import Auto
from sdrformula.methods.forward.mave import MAVE, OPG
from sdrformula.methods.iht import IHT
from sdrformula.methods.ire import IRE
from sdrformula.methods.ols import OLS
from sdrformula.methods.phd import PHD, PHDY
from sdrformula.methods.phdq import PHDQ
from sdrformula.methods.pooled import Pooled
from sdrformula.methods.sat import SAT
from sdrformula.methods.save import SAVE
from sdrformula.methods.sir import SIR
from sdrformula.methods.sparse import SparseSIR
from sdrformula.methods.table import support_table
from sdrformula.methods.transformed import CF, Moment
from sdrformula.methods.yincook import Stein4, YinCook
from sdrformula.results import SDRResults
from sdrformula.slices import slice_response
from sdrformula.weights import elliptical_weights

__version__ = "0.1.0"

__all__ = [
    "CF",
    "CUME",
    "IHT",
    "IRE",
    "MAVE",
    "METHODS",
    "OLS",
    "OPG",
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
    "Moment",
    "Pooled",
    "SDRError",
    "SDRResults",
    "SDRWarning",
    "SliceMoments",
    "SlicedMethod",
    "SparseSIR",
    "Stein4",
    "TooLargeError",
    "UnsupportedError",
    "YinCook",
    "chi2_mixture_sf",
    "compare",
    "elliptical_weights",
    "sdr",
    "slice_response",
    "subspace_distance",
    "support_table",
]
