"""Data that are read a partition at a time: Dask frames and pyarrow datasets."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, reduce
from itertools import islice, repeat
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sdrformula.core.blocks import add_up
from sdrformula.core.types import Matrix
from sdrformula.data.columns import library
from sdrformula.data.table import Table, as_table
from sdrformula.errors import DataError

# A task maps a partition, and the note that goes with it, to a result or None.
Task: TypeAlias = Callable[[Table, Any], Any]
Scores: TypeAlias = Callable[[Table], tuple[Matrix, "pd.Index[Any] | None"]]
PROGRESS_AFTER_SECONDS = 3.0


def changed() -> DataError:
    return DataError(
        "The data gave other rows, or another order, when read again. If files changed, fit "
        "again; if a Dask frame is shuffled or sampled, call .persist() on it or write it out."
    )


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) or library(error) == "pyarrow":
            raise DataError(f"Part of the data cannot be read: {error}") from error
        raise


def _progress(total: int | None) -> Any:
    from tqdm import tqdm

    delay = PROGRESS_AFTER_SECONDS
    return tqdm(total=total, desc="Reading data", unit=" partitions", delay=delay, leave=False)


def _merge(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else add_up(a, b)


class _Step:
    """A task and its note, in a wrapper that Dask does not search for collections."""

    def __init__(self, task: Task, note: Any) -> None:
        self.task, self.note = task, note

    def __call__(self, partition: pd.DataFrame) -> Any:
        return self.task(as_table(partition), self.note)


class DaskPartitions:
    """The partitions of a Dask frame, on whichever scheduler is current."""

    # Dask's workers return each temporary to the system. NumPy gets large ones as huge pages,
    # which makes blocks of 8 MB twice as quick there as blocks that fit the cache.
    block_values = 2**20

    def __init__(self, frame: Any) -> None:
        self.frame = frame.copy()

    def __getstate__(self) -> dict[str, bytes]:
        import cloudpickle  # a graph may hold lambdas

        return {"saved": vars(self).get("saved") or cloudpickle.dumps(self.frame)}

    @cached_property
    def frame(self) -> Any:
        """Unpickled only when needed, so that a saved fit projects new rows without Dask."""
        return pickle.loads(vars(self)["saved"])

    def empty(self) -> Table:
        return as_table(self.frame._meta)  # Dask documents this attribute, despite the underscore

    def count(self) -> int:
        with _reading():
            return len(self.frame)

    def _only(self, names: Sequence[str]) -> Any:
        wanted = set(names)
        return self.frame[[label for label in self.frame.columns if str(label) in wanted]]

    def _parts(self, names: Sequence[str]) -> Any:
        # Full optimisation would merge partitions, more so the fewer columns are read.
        return self._only(names).simplify().to_delayed(optimize_graph=False)

    def run_one(self, task: Task, names: Sequence[str], position: int) -> Any:
        """Apply `task` to one partition."""
        from dask.delayed import delayed

        with _reading():
            return delayed(_Step(task, None), pure=False)(self._parts(names)[position]).compute()

    def run(self, task: Task, names: Sequence[str], notes: Sequence[Any] | None = None) -> Any:
        """Apply `task` to the columns `names` of each partition, and add up in row order."""
        from dask.base import get_scheduler
        from dask.delayed import delayed

        with _reading():
            parts = self._parts(names)
            if notes is not None and len(notes) != len(parts):
                raise changed()
            steps = (_Step(task, note) for note in notes or [None] * len(parts))
            results = [delayed(s, pure=False)(p) for s, p in zip(steps, parts, strict=True)]
            client = getattr(get_scheduler(), "__self__", None)  # type: ignore[no-untyped-call]
            with _progress(len(results)) as bar:
                if library(client) == "distributed":
                    return _on_cluster(client, results, bar)
                return _on_this_machine(results, bar)

    def map_rows(self, f: Scores, names: Sequence[str], columns: Sequence[str]) -> Any:
        def scores(partition: pd.DataFrame) -> pd.DataFrame:
            values, index = f(as_table(partition))
            return pd.DataFrame(values, index=index, columns=list(columns))

        index = self.frame._meta.index
        meta = pd.DataFrame(np.empty((0, len(columns))), index=index, columns=list(columns))
        return self._only(names).map_partitions(scores, meta=meta)


def _on_cluster(client: Any, results: list[Any], bar: Any) -> Any:
    from dask import config

    # Notes travel inside the graph, where the loss of a worker cannot take them with it.
    with config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        futures = client.compute(results)[::-1]
    total = None
    try:
        while futures:
            total = _merge(total, futures.pop().result())
            bar.update()
    finally:
        client.cancel(futures)
    return total


def _on_this_machine(results: list[Any], bar: Any) -> Any:
    from dask.callbacks import Callback
    from dask.delayed import delayed

    keys = {result.key for result in results}
    while len(results) > 1:
        pairs = (results[i : i + 2] for i in range(0, len(results), 2))
        results = [reduce(delayed(_merge), pair) for pair in pairs]
    with Callback(posttask=lambda key, *_: bar.update(key in keys)):  # type: ignore[no-untyped-call]
        return results[0].compute(optimize_graph=False)


class ArrowPartitions:
    """The record batches of a pyarrow dataset, streamed through this process."""

    block_values = 0

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __reduce__(self) -> tuple[Any, ...]:
        if type(self.dataset).__name__ == "InMemoryDataset":  # which cannot be pickled itself
            return _from_arrow_table, (self.dataset.to_table(),)
        return ArrowPartitions, (self.dataset,)

    def empty(self) -> Table:
        return as_table(self.dataset.schema.empty_table())

    def count(self) -> int:
        with _reading():
            return int(self.dataset.count_rows())

    def _tables(self, names: Sequence[str]) -> Iterator[Table]:
        from pyarrow.dataset import field

        # As expressions, so that a dot in a name is not read as a path into a struct.
        columns = {name: field(name) for name in names}
        with _reading():
            batches = self.dataset.to_batches(
                columns=columns, batch_readahead=4, fragment_readahead=2
            )
            yield from map(as_table, batches)

    def run_one(self, task: Task, names: Sequence[str], position: int) -> Any:
        """Apply `task` to one partition."""
        for table in islice(self._tables(names), position, None):
            return task(table, None)
        raise changed()

    def run(self, task: Task, names: Sequence[str], notes: Sequence[Any] | None = None) -> Any:
        """Apply `task` to the columns `names` of each partition, and add up in row order."""
        total, waiting = None, repeat(None) if notes is None else iter(notes)
        with _progress(notes and len(notes)) as bar:  # type: ignore[arg-type]
            for table in self._tables(names):
                if (note := next(waiting, self)) is self:
                    raise changed()
                total = _merge(total, task(table, note))
                bar.update()
        if notes is not None and list(waiting):
            raise changed()
        return total

    def map_rows(self, f: Scores, names: Sequence[str], columns: Sequence[str]) -> Any:
        import pyarrow as pa

        schema = pa.schema([(name, pa.float64()) for name in columns])
        batches = (pa.record_batch(list(f(t)[0].T), schema=schema) for t in self._tables(names))
        return pa.RecordBatchReader.from_batches(schema, batches)


def _from_arrow_table(table: Any) -> ArrowPartitions:
    from pyarrow.dataset import dataset

    return ArrowPartitions(dataset(table))


Partitions: TypeAlias = DaskPartitions | ArrowPartitions


def as_partitions(data: object) -> Partitions | None:
    """`data` as partitions, or None if it is not of a lazy kind."""
    package, kind = library(data), type(data).__name__
    if package == "dask" and kind == "DataFrame":
        return DaskPartitions(data)
    return ArrowPartitions(data) if package == "pyarrow" and kind.endswith("Dataset") else None
