"""Fit SAVE on Parquet files far larger than the workers' memory, against reading them once.

    python -m benchmarks.out_of_core [--rows 50000000] [--folder DIR] [--readers dask pyarrow]

The files (168 bytes a row) go in a temporary folder and are deleted afterwards, unless --folder
names one to keep them in or to reuse.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.dataset as ds
from dask.distributed import Client, LocalCluster

from sdrformula import sdr, subspace_distance

P = 20
ROWS_PER_FILE = 250_000


def write(folder, rows):
    for i, start in enumerate(range(0, rows, ROWS_PER_FILE)):
        if (path := folder / f"{i:05}.parquet").exists():
            continue
        rng = np.random.default_rng(i)
        x = rng.standard_normal((P, min(ROWS_PER_FILE, rows - start)))
        frame = pd.DataFrame(x.T, columns=[f"x{j + 1}" for j in range(P)])
        frame["y"] = x[0] ** 2 + x[1] + 0.5 * rng.standard_normal(x.shape[1])
        frame.to_parquet(path, index=False, use_dictionary=False)


def timed(job):
    """The result, and the better of two times: the first run also fills the page cache."""
    times = []
    for _ in range(2):
        result = None  # so that two fits are never in memory at once
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return result, min(times)


def compare(name, data, read):
    _, reading = timed(read)
    result, fitting = timed(lambda: sdr("y ~ .", data, method="save"))
    distance = subspace_distance(result.basis(2), np.eye(P)[:, :2])
    print(
        f"{name}: read {reading:.1f} s, fit {fitting:.1f} s, ratio {fitting / reading:.2f}; "
        f"n = {result.nobs:,}, distance from the true plane {distance:.4f}",
        flush=True,
    )


def read_with_dask(frame):
    # len(frame) would be answered from the files' metadata, and a pure task from the last result.
    size = dask.delayed(lambda part: part.size, pure=False)
    return dask.compute(*map(size, frame.to_delayed()))


def peak_megabytes():
    import resource  # not on Windows; Linux counts kilobytes

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def with_dask(folder):
    with (
        tempfile.TemporaryDirectory() as scratch,
        dask.config.set({"temporary-directory": scratch}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="1GB",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        frame = dd.read_parquet(folder)
        compare("Dask, 2 workers of 1 GB", frame, lambda: read_with_dask(frame))
        workers = max(client.run(peak_megabytes).values())
        print(f"peak memory: a worker {workers} MB, the client {peak_megabytes()} MB")


def with_pyarrow(folder):
    dataset = ds.dataset(folder)
    compare("pyarrow.dataset", dataset, lambda: sum(map(len, dataset.to_batches())))
    print(f"peak memory: {peak_megabytes()} MB")


READERS = {"dask": with_dask, "pyarrow": with_pyarrow}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--readers", nargs="*", choices=READERS, default=READERS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch, "data")
        folder.mkdir(parents=True, exist_ok=True)
        write(folder, args.rows)
        size = sum(path.stat().st_size for path in folder.glob("*.parquet"))
        print(f"{size / 1e9:.1f} GB of Parquet", flush=True)
        for name in args.readers:  # each in a new process, which has a peak memory of its own
            run = multiprocessing.get_context("spawn").Process(target=READERS[name], args=(folder,))
            run.start()
            run.join()
            if run.exitcode:
                raise SystemExit(run.exitcode)


if __name__ == "__main__":
    main()
