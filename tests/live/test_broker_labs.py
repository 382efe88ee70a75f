"""The service's lab results, through a real broker: none is lost, and none is invented."""

import itertools
import json
import subprocess
import sys
import threading
from pathlib import Path

import paho.mqtt.client as paho
import psutil
import pytest

from tagcast.adapters.base import wall_time
from tagcast.adapters.sparkplug import codec
from tagcast.adapters.sparkplug.codec import OutgoingMetric
from tagcast.store import StoreReader
from tagcast.times import HOUR, MINUTE
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt import Cable, Peer, until
from tests.support.plant import Process

PLANT = """
[page]
enabled = false
[connections.broker]
kind = "mqtt"
url = "{url}"
[connections.uns]
kind = "sparkplug"
url = "{url}"
[tags]
flow = {{ from = "broker", topic = "flow" }}
stamped = {{ from = "broker", topic = "stamped" }}
bare = {{ from = "broker", topic = "bare" }}
metric = {{ from = "uns", device = "acme/lab", metric = "Result" }}
"""
SENSOR = """
[sensors.{0}]
lab = "{0}"
lab_stamp = "reported"
lab_delay = "1s"
inputs = ["flow"]
every = "1h"
model = "last-lab"
"""


def start(folder, url):
    sensors = "".join(map(SENSOR.format, ("stamped", "bare", "metric")))
    (folder / "plant.toml").write_text(PLANT.format(url=url) + sensors)
    return Process("run", "plant.toml", cwd=folder)


def stored(folder, lab, last):
    """The lab's values in the store, once `last` is among them."""

    def values():
        snapshot = StoreReader(folder / "state").snapshot(lab, lab, 1000)
        return [each.value for each in (*snapshot.results, *snapshot.waiting)]

    until(lambda: last in values(), 60)
    return sorted(values())


def test_a_value_that_returns_after_bad_quality_or_in_a_birth_is_no_new_result(tmp_path):
    stamps = itertools.count(wall_time() - HOUR, MINUTE)
    with Mosquitto() as broker, Peer(broker.port) as peer, start(tmp_path, broker.url) as service:
        for name in ("broker", "uns"):
            service.wait_for(f"{name}: connected")
        for value, quality in ((9.6, "Good"), (9.6, "Bad"), (9.6, "Good"), (9.7, "Good")):
            peer.send("stamped", {"value": value, "quality": quality, "time": next(stamps)})
            peer.send("bare", {"value": value, "quality": quality})
        for verb, seq, value, quality in [
            ("NBIRTH", 0, 9.6, codec.GOOD),
            ("NDATA", 1, 9.6, codec.BAD),
            ("NDATA", 2, 9.6, codec.GOOD),
            ("NBIRTH", 0, 9.6, codec.GOOD),
            ("NDEATH", None, None, None),
            ("NBIRTH", 0, None, codec.STALE),  # as a gateway is born before it has read its devices
            ("NDATA", 1, 9.6, codec.GOOD),
            ("NDATA", 2, 9.7, codec.GOOD),
        ]:
            metric = OutgoingMetric("Result", codec.DOUBLE, value, next(stamps), quality)
            peer.send(codec.topic("acme/lab", verb), codec.encode(wall_time(), [metric], seq))
        assert [stored(tmp_path, lab, 9.7) for lab in ("stamped", "bare", "metric")] == [[9.6, 9.7]] * 3


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs a limit on another process's files")
def test_a_result_outlives_a_kill_at_its_acknowledgement_and_a_full_disk(tmp_path):
    armed = threading.Event()  # only once the Sparkplug host has acknowledged its own announcement

    def kills_at_the_acknowledgement(packet):
        """The result is on disk by then, but the broker never hears of that."""
        if fatal := packet.kind == paho.PUBACK and armed.is_set():
            armed.clear()
            service.process.kill()
        return fatal

    with (
        Mosquitto() as broker,
        Peer(broker.port) as peer,
        Cable(broker.port, kills_at_the_acknowledgement) as cable,
    ):
        with start(tmp_path, cable.url) as service:
            service.wait_for("broker: connected")
            until(lambda: any(packet.kind == paho.PUBACK for packet in cable.sent))
            armed.set()
            peer.send("bare", 1.5)
            service.process.wait(60)
        assert stored(tmp_path, "bare", 1.5) == [1.5]
        peer.send("bare", 1.6)
        with start(tmp_path, cable.url) as service:
            service.wait_for("broker: connected")
            assert stored(tmp_path, "bare", 1.6) == [1.5, 1.6]
            psutil.Process(service.process.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
            for topic, message in (("bare", 1.7), ("stamped", json.dumps({"value": 1.7, "time": wall_time()}))):
                peer.send(topic, message)
            assert service.process.wait(60) == 2
        with start(tmp_path, cable.url) as service:
            service.wait_for("broker: connected")
            assert [stored(tmp_path, lab, 1.7) for lab in ("bare", "stamped")] == [[1.5, 1.6, 1.7], [1.7]]


def test_a_result_with_a_stamp_that_cannot_be_true_is_held_with_its_cause(tmp_path):
    with Mosquitto() as broker, Peer(broker.port) as peer, start(tmp_path, broker.url) as service:
        for name in ("broker", "uns"):
            service.wait_for(f"{name}: connected")
        for value, stamp in ((1.1, wall_time() + HOUR), (1.2, "yesterday"), (1.3, "1970-01-01T00:00:05Z")):
            peer.send("stamped", {"value": value, "time": stamp})
        for verb, seq, value, stamp in (("NBIRTH", 0, None, wall_time()), ("NDATA", 1, 1.4, 5000)):
            metric = OutgoingMetric("Result", codec.DOUBLE, value, stamp)
            peer.send(codec.topic("acme/lab", verb), codec.encode(wall_time(), [metric], seq))
        assert (stored(tmp_path, "stamped", 1.3), stored(tmp_path, "metric", 1.4)) == ([1.1, 1.2, 1.3], [1.4])
        store = StoreReader(tmp_path / "state")
        until(lambda: all(set(store.results(lab, lab, 0, 2**60)["state"]) == {"held"} for lab in ("stamped", "metric")))
        service.wait_for("stamping local time as UTC")


def test_a_short_soak_loses_and_doubles_nothing():
    soak = Path(__file__).parents[2] / "benchmarks" / "soak.py"
    done = subprocess.run([sys.executable, soak, "--kills", "3"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("0 lost, 0 doubled") == 7
