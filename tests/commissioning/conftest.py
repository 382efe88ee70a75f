from datetime import UTC, datetime

import pytest
from asyncua import ua

from tests.support.commands import SmallServer
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt import running


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def broker():
    with Mosquitto() as broker:
        yield broker


@pytest.fixture(scope="package")
def plc():
    variables = {
        "Kiln.lime": 9.5,
        "Kiln.炉温": 1200.0,
        "Kiln.flow": 1.0,
        "Mill.flow": 2.0,
        "Zero": 0.0,
        "Old": ua.DataValue(3.0, SourceTimestamp=datetime(2020, 1, 1, tzinfo=UTC)),
        "Future": ua.DataValue(3.0, SourceTimestamp=datetime(2200, 1, 1, tzinfo=UTC)),
        "Broken": ua.DataValue(None, ua.StatusCode(ua.StatusCodes.BadSensorFailure)),
        "Lab": ua.DataValue(None, ua.StatusCode(ua.StatusCodes.BadWaitingForInitialData)),
        "Spectrum": [1.0, 2.0],
        'Odd"\x1b[2J': 'x\n[sensors.odd]\nlab = "\x9b"',
        "Text": "running",
        "Out": 0.0,
        "Status": 0,
        "Beat": 0,
    }
    with running(SmallServer(variables, writable=("Out", "Status", "Beat"))) as server:
        yield server
