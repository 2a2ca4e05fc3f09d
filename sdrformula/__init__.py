"""Sufficient dimension reduction with R's formula interface."""

__version__ = "0.1.0"
