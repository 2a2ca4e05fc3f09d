"""Sufficient dimension reduction with R's formula interface."""

from sdrformula.api import SDR, sdr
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
from sdrformula.methods.iht import IHT
from sdrformula.methods.phd import PHD, PHDY
from sdrformula.methods.phdq import PHDQ
from sdrformula.methods.pooled import Pooled
from sdrformula.methods.sat import SAT
from sdrformula.methods.save import SAVE
from sdrformula.methods.sir import SIR
from sdrformula.methods.stein import CF, OLS, Moment, Stein4, YinCook
from sdrformula.results import SDRResults

__version__ = "0.1.0"

__all__ = [
    "CF",
    "CUME",
    "IHT",
    "METHODS",
    "OLS",
    "PHD",
    "PHDQ",
    "PHDY",
    "SAT",
    "SAVE",
    "SDR",
    "SIR",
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
    "Stein4",
    "TooLargeError",
    "UnsupportedError",
    "YinCook",
    "chi2_mixture_sf",
    "sdr",
    "subspace_distance",
]
