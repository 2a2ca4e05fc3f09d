"""Likelihoods for y given η, one class each: its score and weight, and the mean that it implies.

base     what a family offers, and the least-squares problem that a scoring step is
amounts  numbers: quasi-likelihoods, which give R's gaussian, poisson and Gamma; and counts
classes  two classes or more
hazard   censored times
"""

from sdrformula.index.families.amounts import Amount, Counts, Quasi
from sdrformula.index.families.base import Family, Scoring
from sdrformula.index.families.classes import Chances, Multinomial
from sdrformula.index.families.hazard import Baseline, Hazard

__all__ = [
    "Amount",
    "Baseline",
    "Chances",
    "Counts",
    "Family",
    "Hazard",
    "Multinomial",
    "Quasi",
    "Scoring",
]
