"""How numbers, counts and long lists are written."""

from collections.abc import Sequence
from math import isnan


def loading(value: float) -> str:
    return f"{value:.2e}" if 0 < abs(value) < 1e-4 else f"{value:.5f}"


def standardized(value: float) -> str:
    return f"{value:z.4f}"


def eigenvalue(value: float) -> str:
    return f"{value:.4f}" if 0.01 <= abs(value) < 1e4 else f"{value:#.4g}"


def effect(value: float) -> str:
    return f"{value:#.4g}"


def statistic(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 1e8 else f"{value:#.3g}"


def pvalue(value: float) -> str:
    if isnan(value):
        return ""
    return f"{value:.4f}" if value >= 1e-3 else f"{value:.2e}" if value >= 1e-300 else "<1e-300"


def count(n: int, noun: str) -> str:
    return f"{n} {noun}" + "s" * (n != 1)


def some(values: Sequence[object], between: str) -> str:
    """A list, with its middle left out if it would fill the page."""
    return between.join(
        map(str, values if len(values) <= 60 else [*values[:50], "...", *values[-5:]])
    )


def largest(shown: int, total: int) -> str:
    """What a table's title adds if rows were left out."""
    return f" (largest {shown} of {total})" if shown < total else ""


def directions(d: int) -> list[str]:
    return [f"Dir{j}" for j in range(1, d + 1)]


def printable(text: str) -> str:
    """Spell out line breaks and control characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
