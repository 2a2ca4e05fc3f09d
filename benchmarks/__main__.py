"""Every timing in one run, beside dr, statsmodels and MAVE where they are installed.

Usage: python -m benchmarks

It takes about half an hour with the R packages. Each part also runs alone.
`out_of_core`, which writes 8 GB, and the simulations are not among them.
"""

import os
import subprocess
import sys

PARTS = [
    "speed_moments",
    "speed_auto",
    "speed_sweep",
    "speed_resampling",
    "ire speed",
    "likelihood speed",
    "accuracy_speed",
    "sparse",
    "diagnostics speed",
]

for part in PARTS:
    print(f"\n## {part}\n", flush=True)
    # This part counts CPU seconds, to which idle BLAS threads would add.
    threads = {"OPENBLAS_NUM_THREADS": "1"} if part == "accuracy_speed" else {}
    command = [sys.executable, "-m", *f"benchmarks.{part}".split()]
    subprocess.run(command, check=True, env=os.environ | threads)
