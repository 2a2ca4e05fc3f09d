"""Put each row in a slice: by class, by a cutting rule, or by the user's labels."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from sdrformula.engine.cells import cell_members
from sdrformula.engine.counts import in_order
from sdrformula.engine.source import Batch, Schema, Source
from sdrformula.engine.types import Codes, Vector
from sdrformula.errors import DataError, SDRError

Sorted = Sequence[float]


@dataclass(frozen=True, eq=False)
class Slices:
    """How the rows were sliced. Slices are numbered from 0, by group and then by rising response.

    The cells of several responses have no such order, and are numbered as they appear, as in dr.

    Attributes
    ----------
    sizes : (h,)
        Observations in each slice.
    group : (h,) or None
        The group that each slice belongs to.

    Examples
    --------
    >>> from sdrformula import slice_response
    >>> slice_response([5, 1, 2, 7], 2).sizes.tolist()
    [2, 2]
    """

    codes: Codes  # `labels` in the narrowest type, which sorts in linear time
    sizes: Codes
    group: Codes | None = None

    def __post_init__(self) -> None:
        self.sizes.setflags(write=False)

    def __repr__(self) -> str:
        return f"<{self.count} slices, of sizes {np.array2string(self.sizes, threshold=50)}>"

    @property
    def labels(self) -> Codes:
        """The slice of each row, (n,).

        Returns
        -------
        ndarray of int

        Examples
        --------
        >>> from sdrformula import slice_response
        >>> slice_response([5, 1, 2, 7], 2).labels.tolist()
        [1, 0, 0, 1]
        """
        return self.codes.astype(np.intp)

    @property
    def count(self) -> int:
        """How many slices there are.

        Returns
        -------
        int

        Examples
        --------
        >>> from sdrformula import slice_response
        >>> slice_response([5, 1, 2, 7], 2).count
        2
        """
        return len(self.sizes)

    @property
    def contrasts(self) -> int:
        """Independent comparisons between slices: their number, less one for each group."""
        return self.count - (1 if self.group is None else int(self.group[-1]) + 1)

    def take(self, rows: Codes) -> "Slices":
        """The same observations' slices, when they are spread over these rows."""
        return Slices(self.codes[rows], self.sizes, self.group)

    def label(self, source: Source) -> Source:
        """The rows that were sliced, with these slices as their labels."""
        return source.with_outcomes(source.outcomes().replace(labels=self.codes))


def dr_default(p: int) -> int:
    """How many slices dr asks for, without groups."""
    return max(8, p + 3)


def within_reach(default: int, n: int, wide: bool = False) -> int:
    """The default, unless it would make slices of one row, or the data are `wide`: then n // 5."""
    return min(default, max(2, n // 5)) if wide or n < 2 * default else default


def whole_root(total: int, responses: int) -> int:
    """The fewest slices of each response that make `total` cells."""
    return next(k for k in count(2) if k**responses >= total)


def make_slices(
    rows: Batch, schema: Schema, nslices: int | Sequence[int] | None, default: int, rule: str
) -> Slices:
    """Slice the first response within each group, the second within those slices, and so on."""
    if rows.labels is not None:
        if nslices is not None:
            raise SDRError("nslices does not apply when slicing gives a label for each row.")
        slices = _split(rows.group, rows.labels.astype(float), rows.counts, None, rule)
    else:
        cells = rows.group
        for j, wanted in enumerate(_requests(schema, nslices, default)):
            slices = _split(cells, rows.y[:, j], rows.counts, wanted, rule)
            cells = slices.codes
        if rows.y.shape[1] > 1 and rows.group is None:
            slices = _by_first_appearance(slices)
    if rows.group is not None:
        group = np.empty(slices.count, dtype=np.intp)
        group[slices.codes] = rows.group
        slices = Slices(slices.codes, slices.sizes, group)
    if slices.contrasts == 0:
        within = " in every group" if schema.groups else ""
        raise DataError(f"All rows fall in one slice{within}, so there is nothing to compare.")
    if slices.count == rows.nobs:
        raise DataError(
            f"Each of the {slices.count} slices would hold a single row. Ask for fewer with "
            "nslices=, or use a response with repeated classes."
        )
    return slices


def _requests(
    schema: Schema, nslices: int | Sequence[int] | None, default: int
) -> list[int | Sequence[int] | None]:
    """For each response, the slices to ask for: one number, one per group, or None for classes."""
    responses = schema.responses
    c = len(responses)
    if nslices is None or isinstance(nslices, int):
        total = nslices or default
        each = total if c == 1 else whole_root(total, c)
        wanted: list[int | Sequence[int] | None] = [each] * c
    elif len(nslices) == c:
        wanted = list(nslices)
    elif c == 1 and len(nslices) == len(schema.groups):
        wanted = [nslices]
    else:
        each_of = f"{len(schema.groups)} groups" if c == 1 and schema.groups else f"{c} responses"
        raise SDRError(f"nslices has {len(nslices)} numbers; give one, or one each for {each_of}.")
    for j, response in enumerate(responses):
        name, levels = response.name, response.levels
        if levels is not None:
            if c == 1 and nslices is not None and np.min(nslices) < len(levels):
                raise SDRError(
                    f"nslices={nslices} does not apply: {name!r} has {len(levels)} classes, and "
                    "each is one slice. Leave nslices out, or merge classes first."
                )
            wanted[j] = None
    return wanted


def _split(
    cells: Codes | None,
    y: Vector,
    counts: Vector | None,
    wanted: int | Sequence[int] | None,
    rule: str,
) -> Slices:
    """Cut y separately within each cell."""
    if cells is None:
        assert not isinstance(wanted, Sequence)
        return _cut(y, counts, wanted, rule)
    codes = np.empty(len(y), dtype=np.intp)
    sizes: list[int] = []
    for cell, members in enumerate(cell_members(cells)):
        own = wanted[cell] if isinstance(wanted, Sequence) else wanted
        part = _cut(y[members], None if counts is None else counts[members], own, rule)
        codes[members] = part.labels + len(sizes)
        sizes.extend(part.sizes)
    return Slices(codes.astype(np.min_scalar_type(len(sizes))), np.array(sizes))


def _by_first_appearance(slices: Slices) -> Slices:
    order = np.argsort(np.unique(slices.codes, return_index=True)[1])
    return Slices(np.argsort(order).astype(slices.codes.dtype)[slices.codes], slices.sizes[order])


def _cut(y: Vector, counts: Vector | None, wanted: int | None, rule: str) -> Slices:
    """Cut y into about so many slices, or one for each value."""
    values = in_order(y, counts)
    ranks = dr_rule(values, len(values)) if wanted is None else RULES[rule](values, wanted)
    ends, starts = np.array([0, *ranks]), np.array([values[rank] for rank in ranks[:-1]])
    return Slices(_locate(y, starts), ends[1:] - ends[:-1])


def _locate(y: Vector, starts: Vector) -> Codes:
    """How many of the sorted `starts` each y has reached."""
    if len(y) < 2000 or len(starts) > 255:
        return starts.searchsorted(y, "right").astype(np.min_scalar_type(len(starts)))
    # Vector comparisons beat a binary search, which would add a third to a large fit's time.
    codes = np.zeros(len(y), dtype=np.uint8)
    for first in range(0, len(y), 2**15):
        stretch, out = np.ascontiguousarray(y[first : first + 2**15]), codes[first : first + 2**15]
        for start in starts:
            out += (stretch >= start).view(np.uint8)
    return codes


# The cutting rules. Each takes the sorted values and the number of slices asked for, and returns
# the rank at which every slice ends. Ties share a slice, and a response that varies gets two.


def dr_rule(y: Sorted, k: int) -> list[int]:
    """dr's default: slices of n // k rows, so a remainder of three or more makes extra slices."""
    n, end, ends = len(y), 0, []
    size = max(n // k, 1)
    while (end := _run_end(y, end + size)) < n - 2:
        ends.append(end)
    # Fewer slices than were asked for can mean that there are only so many values.
    return (_one_per_value(y, k) if len(ends) + 1 < k else []) or _finish(y, ends)


def arc_rule(y: Sorted, k: int) -> list[int]:
    """The rule of the Arc program: the first n % k slices take one more row."""
    n, end = len(y), 0
    size, extra = divmod(n, k)
    ends: list[int] = []
    while end + size < n:
        end = _run_end(y, end + size + (len(ends) < extra))
        ends.append(end)
    return _finish(y, [end for end in ends if end < n - 1])


def even_rule(y: Sorted, k: int) -> list[int]:
    """At most k slices, as equal as ties allow."""
    if ends := _one_per_value(y, k):
        return ends
    n, last = len(y), 0
    smallest = max(n // (2 * k), 1)
    for j in range(1, k):
        target = -(-j * n // k)
        start, end = _run_start(y, target), _run_end(y, target)
        cut = start if target - start < end - target else end
        if last + smallest <= cut <= n - smallest:
            ends.append(last := cut)
    return _finish(y, ends)


RULES: dict[str, Callable[[Sorted, int], list[int]]] = {
    "dr": dr_rule,
    "even": even_rule,
    "arc": arc_rule,
}


def tied(a: float, b: float) -> bool:
    """Whether a ≤ b agree to 15 significant digits, as 0.3 and 0.1 + 0.2 do."""
    return b - a <= 1e-14 * abs(b) and (a == b or f"{a:.14e}" == f"{b:.14e}")


def tie_ends(y: Vector) -> Codes:
    """Every rank at which a run of ties ends, in the sorted array `y`."""
    gap = np.diff(y)
    ends = gap > 1e-14 * np.abs(y[1:])
    for i in np.flatnonzero(~ends & (gap > 0)):
        ends[i] = not tied(y[i], y[i + 1])
    return np.flatnonzero(np.append(ends, True)) + 1


def rank_shares(y: Vector, weights: Vector | None = None) -> Vector:
    """The share of the weight below each y, plus half the share tied with it."""
    order = np.argsort(y)
    ends = tie_ends(y[order])
    upto = ends if weights is None else np.cumsum(weights[order])[ends - 1]
    middle = (upto - np.diff(upto, prepend=0) / 2) / upto[-1]
    ranks = np.empty(len(y))
    ranks[order] = middle.repeat(np.diff(ends, prepend=0))
    return ranks


def _run_end(y: Sorted, rank: int) -> int:
    """The first rank, from this one on, at which a run of ties ends."""
    n = len(y)
    while rank < n and tied(y[rank - 1], y[rank]):
        rank = bisect_right(y, y[rank], rank)
    return rank if rank < n else n


def _run_start(y: Sorted, rank: int) -> int:
    """The last rank, up to this one, at which a run of ties ends; 0 if there is none."""
    while rank > 0 and tied(y[rank - 1], y[rank]):
        rank = bisect_left(y, y[rank - 1], 0, rank)
    return rank


def _one_per_value(y: Sorted, k: int) -> list[int]:
    """A slice for each distinct value if there are at most k of them; otherwise none."""
    n, end, ends = len(y), 0, []
    for _ in range(k):
        ends.append(end := _run_end(y, end + 1))
        if end == n:
            return ends
    return []


def _finish(y: Sorted, ends: list[int]) -> list[int]:
    """Close the last slice. If it would be the only one, cut as near the middle as ties allow."""
    n = len(y)
    if not ends and n > 1:
        cuts = [cut for cut in (_run_start(y, n // 2), _run_end(y, n // 2)) if 0 < cut < n]
        ends = sorted(cuts, key=lambda cut: abs(2 * cut - n))[:1]
    return [*ends, n]
