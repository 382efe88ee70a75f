"""What the service publishes while a real server, gateway or broker misbehaves."""

import itertools
import json
import time
from types import SimpleNamespace

import numpy as np
import pytest

from tagcast.adapters.base import wall_time
from tagcast.adapters.sparkplug import codec
from tagcast.adapters.sparkplug.codec import OutgoingMetric
from tagcast.reasons import Cause
from tagcast.store import StoreReader
from tagcast.times import HOUR, MINUTE, SECOND, format_time
from tests.support.commands import tagcast
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt import Cable, Peer, until
from tests.support.opcua import Plc
from tests.support.plant import Process

ROUTES = ("opcua", "mqtt", "sparkplug")
PLANT = """
[page]
enabled = false
[connections.plc]
kind = "opcua"
url = "{plc}"
security = "none"
sampling = "0s"
queue_size = 10
[connections.broker]
kind = "mqtt"
url = "{cable}"
[connections.out]
kind = "mqtt"
url = "{broker}"
[connections.uns]
kind = "sparkplug"
url = "{broker}"
[tags]
y = {{ from = "plc", node = "nsu=urn:plant;s=y" }}
opcua = {{ from = "plc", node = "nsu=urn:plant;s=a" }}
mqtt = {{ from = "broker", topic = "a" }}
sparkplug = {{ from = "uns", device = "acme/kiln", metric = "a" }}
"""
SENSOR = """
[sensors.{0}]
lab = "y"
lab_stamp = "sampled"
lab_delay = "2s"
inputs = ["{0}"]
every = "1s"
model = "linear"
publish = [{{ to = "out", topic = "out/{0}" }}]
"""


def prime(folder):
    """The lab is twice the input, which moves slowly, so that a value that stands for long is plainly wrong."""
    rows, random = np.arange(1200), np.random.default_rng(0)
    values = 10 + np.cos((rows - len(rows)) / 20) + random.normal(0, 0.05, len(rows))
    start, lines = (wall_time() // SECOND - len(rows)) * SECOND, ["time,y," + ",".join(ROUTES)]
    for row, value in zip(rows.tolist(), values, strict=True):
        lab = "" if row % 10 else 2 * value + random.normal(0, 0.05)
        lines.append(f"{format_time(start + row * SECOND)},{lab}" + f",{value}" * len(ROUTES))
    (folder / "past.csv").write_text("\n".join(lines))
    primed = tagcast("replay", folder / "past.csv", "--config", folder / "plant.toml", "--prime")
    assert primed.status == 0, primed.err


@pytest.fixture
def plant(tmp_path):
    """A running service whose three sensors are `good`."""
    with Plc(tmp_path) as plc, Mosquitto() as broker, Peer(broker.port, "out/#") as peer, Cable(broker.port) as cable:
        text = PLANT.format(plc=plc.url, broker=broker.url, cable=cable.url)
        (tmp_path / "plant.toml").write_text(text + "".join(map(SENSOR.format, ROUTES)))
        plc.add("a", value=11)
        plc.add("y", status="BadWaitingForInitialData")
        prime(tmp_path)
        numbers, random = itertools.count(), np.random.default_rng(1)

        def send(value, lag=0):
            value, stamp, number = value + random.normal(0, 0.02), wall_time() - lag, next(numbers)
            plc.set("a", value, times=[stamp])
            peer.send("a", {"value": value, "time": stamp})
            payload = codec.encode(wall_time(), [OutgoingMetric("a", codec.DOUBLE, value, stamp)], number % 256)
            peer.send(codec.topic("acme/kiln", "NDATA" if number else "NBIRTH"), payload)
            time.sleep(0.25)

        def latest(route):
            return [{"status": None, "codes": []}, *peer.json(f"out/{route}")][-1]

        with Process("run", "plant.toml", cwd=tmp_path) as service:
            for name in ("plc", "broker", "uns"):
                service.wait_for(f"{name}: connected")
            until(lambda: send(11) or all(latest(route)["status"] == "good" for route in ROUTES), 60)
            yield SimpleNamespace(plc=plc, peer=peer, cable=cable, send=send, latest=latest, service=service)


def test_a_device_that_sets_its_clock_back_leaves_no_old_value_good(plant):
    level = 11
    while level > 10:
        level -= 0.03
        plant.send(level, lag=HOUR)
    for _ in range(12):
        plant.send(10, lag=HOUR)
    for route in ROUTES:
        forecast = plant.latest(route)
        assert forecast["value"] == pytest.approx(20, abs=0.5) or "clock" in forecast["reason"], forecast
        assert forecast["status"] != "good" or forecast["value"] == pytest.approx(20, abs=0.5), forecast


def test_an_overflowed_queue_and_a_flood_of_messages_give_uncertain(plant):
    def is_behind(route):
        forecast = plant.latest(route)
        return forecast["status"] == "uncertain" and Cause.BEHIND in [code["code"] for code in forecast["codes"]]

    until(lambda: plant.plc.set("a", *(11 + n / 1e4 for n in range(100))) or plant.send(11) or is_behind("opcua"))
    assert not is_behind("mqtt")
    plant.cable.pause = 0.2
    large = json.dumps({"value": 11, "padding": "x" * 200_000})
    until(lambda: plant.peer.send("a", large) or plant.send(11) or is_behind("mqtt"))
    assert not is_behind("sparkplug")


def test_a_lab_node_that_returns_from_bad_gives_one_result(plant, tmp_path):
    since = wall_time()
    script = [(22.01, "Good"), (22.01, "BadCommunicationError"), (22.01, "Good"), (0, "BadWaitingForInitialData")]
    for number, (value, status) in enumerate([*script, (22.01, "Good"), (22.02, "Good")]):
        plant.plc.set("y", value, status=status, times=[since - HOUR + 2 * number * MINUTE])

    def results():
        return StoreReader(tmp_path / "state").results("opcua", "y", 0, since - HOUR // 2)["value"]

    until(lambda: 22.02 in results())
    assert sorted(results()) == [22.01, 22.02]
