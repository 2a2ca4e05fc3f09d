"""Run R's MAVE package on arrays."""

import hashlib
import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

SCRIPT = """
args <- commandArgs(TRUE)
rows <- as.matrix(read.table(args[1]))
cpu <- function(step) sum(system.time(step)[1:2])
invisible(loadNamespace("MAVE"))
invisible(capture.output({
  seconds <- cpu(fit <- MAVE::mave.compute(rows[, -1], rows[, 1], method = args[2]))
  choosing <- cpu(d <- if (args[2] == "CSOPG") MAVE::mave.dim(fit)$dim.min else NA)
}))
bases <- lapply(fit$dir[seq_len(min(4, ncol(rows) - 1))], unname)
cat(jsonlite::toJSON(list(bases, d, seconds, choosing), digits = NA, auto_unbox = TRUE))
"""


class PeerFit(NamedTuple):
    """Bases for d = 1, 2, …, and CPU seconds. Only CSOPG goes on to choose `d`."""

    bases: list[np.ndarray]
    d: int | None
    seconds: float
    seconds_choosing: float


def run(x: np.ndarray, y: np.ndarray, variant: str, store: Path | None = None) -> PeerFit:
    """Fit one variant. R is slow, so its answers are kept in the folder `store`, if given."""
    rows = np.c_[y, x]
    if store:
        store.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        digest = hashlib.sha256(rows.astype(np.float32).tobytes()).hexdigest()[:16]
        answer = (store or Path(scratch)) / f"{variant}-{digest}.json"
        if not answer.exists():
            np.savetxt(table := Path(scratch, "rows.txt"), rows)
            command = ["Rscript", "--default-packages=utils,stats", "-e", SCRIPT, table, variant]
            answer.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
        bases, d, *seconds = json.loads(answer.read_text())
    return PeerFit([np.array(basis) for basis in bases], d, *seconds)
