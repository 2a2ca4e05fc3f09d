import pytest


def pytest_collection_modifyitems(items):
    """Run each docstring's example as a reader would paste it: with none of its module's names."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.dtest.globs = {"__name__": "__main__"}
