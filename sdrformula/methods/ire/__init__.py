"""The inverse regression estimator: SIR's slice means, fitted by weighted least squares."""

from sdrformula.methods.ire.method import IRE

__all__ = ["IRE"]
