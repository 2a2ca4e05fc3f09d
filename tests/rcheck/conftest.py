import pytest

from sdrformula.rcheck import MissingRError, RSession
from tests.rtools import unavailable


@pytest.fixture(scope="session")
def r():
    """One R for all the live tests."""
    try:
        session = RSession()
    except MissingRError as error:
        unavailable(str(error))
    with session:
        yield session


@pytest.fixture(scope="session")
def r_with_dr(r):
    if r.call("versions")["dr"] is None:
        pytest.skip("the R package dr is not installed")
    return r
