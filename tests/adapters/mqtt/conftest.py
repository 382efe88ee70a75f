import pytest

from tests.support.mosquitto import Mosquitto


@pytest.fixture
def broker():
    with Mosquitto() as started:
        yield started
