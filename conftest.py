import gc
import os

import pytest

# The suite runs in two processes, so BLAS gets one thread in each. Tests of threads set their own.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")


def pytest_collection_modifyitems(items):
    """Run each docstring's example as a reader would paste it: with none of its module's names."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.dtest.globs = {"__name__": "__main__"}


def pytest_collection_finish():
    """Spare the garbage collector the many objects that imports have made."""
    gc.freeze()
