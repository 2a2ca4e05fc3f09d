"""JSON objects whose fields are checked for type and shape as they are read."""

from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdrformula.engine.types import Codes

T = TypeVar("T")


def numbers(values: ArrayLike | None) -> Any:
    """Nested lists, with null for what is not finite."""
    if values is None:
        return None
    array = np.asarray(values, dtype=float)
    return np.where(np.isfinite(array), array.astype(object), None).tolist()  # type: ignore[call-overload]


class Fields:
    """One object. A field that is absent or wrong is a ValueError that says `where` it is."""

    def __init__(self, values: dict[str, Any], where: str = "") -> None:
        self.values, self.where = values, where

    def wrong(self, key: str, wanted: str) -> ValueError:
        return ValueError(f"{self.where}{key} should be {wanted}")

    def has(self, key: str) -> bool:
        """Whether a field that may be null is not."""
        if key not in self.values:
            raise self.wrong(key, "present")
        return self.values[key] is not None

    def get(self, key: str, kind: type[T]) -> T:
        if not self.has(key) or type(self.values[key]) is not kind:
            raise self.wrong(key, f"of type {kind.__name__}")
        return self.values[key]

    def list_of(self, key: str, kind: type[T]) -> list[T]:
        if any(type(item) is not kind for item in self.get(key, list)):
            raise self.wrong(key, f"a list of {kind.__name__}")
        return self.values[key]

    def length(self, key: str) -> int:
        return len(self.get(key, list))

    def child(self, key: str) -> "Fields":
        return Fields(self.get(key, dict), f"{self.where}{key}.")

    def children(self, key: str, count: int | None = None) -> list["Fields"]:
        items = self.list_of(key, dict)
        if not items or count not in (None, len(items)):
            raise self.wrong(key, f"a list of {count or 'some'} objects")
        return [Fields(item, f"{self.where}{key}[{i}].") for i, item in enumerate(items)]

    def count(self, key: str, least: int, most: float = np.inf) -> int:
        if not least <= (value := self.get(key, int)) <= most:
            raise self.wrong(key, f"from {least} to {most}")
        return value

    def positions(self, key: str, size: int) -> Codes:
        """Some of 0, …, size − 1, in order."""
        items = self.list_of(key, int)
        if items != sorted(set(items)) or not all(0 <= item < size for item in items):
            raise self.wrong(key, f"increasing positions below {size}")
        return np.array(items, dtype=np.intp)

    def width(self, key: str) -> int:
        """Of a matrix's rows."""
        return len(next(iter(self.list_of(key, list)), []))

    def positive(self, key: str, *shape: int) -> NDArray[np.float64]:
        if ((values := self.array(key, *shape)) <= 0).any():
            raise self.wrong(key, "positive")
        return values

    def array(self, key: str, *shape: int, gaps: bool = False) -> NDArray[np.float64]:
        """Numbers of exactly this shape. With `gaps`, null stands for NaN."""
        cells = np.array(self.values[key] if self.has(key) else "", dtype=object)
        # A list with no rows cannot show how long they would be.
        shown = shape if prod(shape) else shape[: shape.index(0) + 1]
        allowed = {int, float, type(None)} if gaps else {int, float}
        if cells.shape != shown or not {*map(type, cells.flat)} <= allowed:
            raise self.wrong(key, f"numbers of shape {shape}")
        return cells.astype(np.float64).reshape(shape)
