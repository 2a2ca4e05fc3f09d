"""Run R from tests. Without R they skip, unless SDRFORMULA_REQUIRE_R=1 makes that a failure."""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest


def unavailable(reason):
    """Skip the test, or fail it where R is required."""
    if os.environ.get("SDRFORMULA_REQUIRE_R") == "1":
        pytest.fail(f"{reason}, and SDRFORMULA_REQUIRE_R=1")
    pytest.skip(reason)


def require_r():
    if shutil.which("Rscript") is None:
        unavailable("R is not installed (no Rscript on PATH)")


def run_r(script, *args):
    """What the R `script` prints; it finds `args` in commandArgs(TRUE)."""
    require_r()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "script.R")
        path.write_text(script, encoding="utf-8")
        command = ["Rscript", "--no-save", "--no-restore", path, *map(str, args)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@cache
def has_r_package(name):
    """For packages beyond base R, such as dr, whose tests may skip even where R is required."""
    script = "cat(nzchar(system.file(package = commandArgs(TRUE))))"
    return run_r(script, name) == "TRUE"
