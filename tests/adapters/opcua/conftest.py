import pytest

from tests.support.opcua import Plc


@pytest.fixture(scope="session")
def plc_folder(tmp_path_factory):
    """Shared, so that the server makes its certificate only once."""
    return tmp_path_factory.mktemp("plc")


@pytest.fixture(scope="session")
def plc(plc_folder):
    """Takes 10 nodes a call, like a small PLC. Each test adds nodes of its own."""
    with Plc(plc_folder) as running:
        yield running
