import pytest

from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def server():
    with Postgres() as running:
        yield running


@pytest.fixture
def postgres(server):
    """A server with no store."""
    server.drop_store()
    return server
