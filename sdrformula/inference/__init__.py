"""Conclusions from a `Fit`. Nothing here knows which estimator made it."""
