"""`tagcast run` as a user starts it, against real servers on loopback."""

import os
import random
import re
import threading
import time

import numpy as np
import polars as pl
import pytest

from tagcast.adapters.base import wall_time
from tagcast.adapters.files import write_record
from tagcast.store import Store, StoreReader
from tagcast.times import MINUTE, format_time, parse_time
from tests.support.mosquitto import Mosquitto, free_port
from tests.support.mqtt import Peer, until
from tests.support.opcua import Plc
from tests.support.plant import Process, make_record, plant_text, tagcast

CLEAN_EXIT = 0 if os.name == "posix" else 1  # Windows has no SIGTERM to send


@pytest.mark.parametrize("protocol", ["opcua", "mqtt"])
def test_under_the_data_clock_a_live_run_equals_a_replay(tmp_path, protocol):
    write_record(make_record(300, 5), tmp_path / "record.csv")
    port = free_port()
    serving = ["--opcua", f"opc.tcp://127.0.0.1:{port}"]
    if protocol == "mqtt":
        serving = ["--broker", "--mqtt", f"mqtt://127.0.0.1:{port}"]
    how = ["--target", "y", "--lab-delay", "5min", "--speed", 6000, "--config-out", "plant.toml"]
    with Process("simulate", "record.csv", *serving, *how, cwd=tmp_path) as simulator:
        simulator.wait_for("Serving")
        with Process("run", "plant.toml", cwd=tmp_path) as service:
            service.wait_for("y: good")
            history = StoreReader(next(tmp_path.glob("state*")))
            until(lambda: len(history.forecasts("y", 0, 2**60)["time"]) == 299, 120)
            assert service.stop() == CLEAN_EXIT
    assert tagcast("replay", "record.csv", "--config", "plant.toml", "--out", "out.csv", cwd=tmp_path).returncode == 0
    live, replayed = history.forecasts("y", 0, 2**60), pl.read_csv(tmp_path / "out.csv")[:299]
    for name in ("value", "lower", "upper"):
        np.testing.assert_allclose(np.array(live[name], float), replayed[name].to_numpy(), rtol=1e-9)
    assert live["status"] == replayed["status"].to_list()
    assert "Traceback" not in service.log


MIXED = """
[page]
enabled = false
[connections.plc]
kind = "opcua"
url = "{plc}"
security = "none"
[connections.broker]
kind = "mqtt"
url = "{broker}"
[tags]
a = {{ from = "plc", node = "nsu=urn:plant;s=a" }}
b = {{ from = "broker", topic = "plant/b" }}
y = {{ from = "broker", topic = "plant/y" }}
[sensors.y]
lab = "y"
lab_stamp = "sampled"
lab_delay = "1s"
inputs = ["a", "b"]
every = "500ms"
model = "last-lab"
publish = [{{ to = "broker", topic = "out/y" }}, {{ to = "plc", node = "nsu=urn:plant;s=out", fail_value = -1 }}]
"""


def test_one_sensor_mixes_both_protocols_under_the_wall_clock_and_junk_stops_nothing(tmp_path):
    with Plc(tmp_path / "plc") as plc, Mosquitto() as broker, Peer(broker.port, "out/y") as peer:
        plc.add("a", value=9.2)
        plc.add("out", type="Float")
        (tmp_path / "plant.toml").write_text(MIXED.format(plc=plc.url, broker=broker.url))
        peer.send("plant/b", "4.5", retain=True)
        with Process("run", "plant.toml", cwd=tmp_path) as service:
            until(lambda: [each for each in peer.json("out/y") if each["reason"] == "no lab result yet"], 120)
            for junk in (b"\xff\x00{", "NaN", '{"value": "off"}', '{"value": [1]}', "[" * 5000):
                peer.send("plant/b", junk)
                peer.send("plant/y", junk)
            peer.send("plant/b", "4.6")
            for number in range(21):
                time.sleep(0.15)  # each is sampled at a time of its own, whose inputs the sensor has
                peer.send("plant/y", {"value": 1.75 + number % 2, "time": format_time(wall_time())})
            until(lambda: plc.get("out")[0] == 1.75)
            forecast = until(lambda: [each for each in peer.json("out/y") if each["status"] == "good"])[-1]
            assert (forecast["sensor"], forecast["horizon"], forecast["value"]) == ("y", 0, 1.75)
            assert parse_time(forecast["time"]) % 500 == 0
            for words in ("plc: connected", "broker: connected", "broker: malformed so far"):
                service.wait_for(words)
            second = tagcast("run", "plant.toml", cwd=tmp_path)
            assert (second.returncode, "another tagcast" in second.stderr) == (2, True)
            assert service.stop() == CLEAN_EXIT
        assert plc.get("out")[0] == -1
        assert until(lambda: peer.json("out/y")[-1]["value"] is None)
    assert "Traceback" not in service.log


def test_a_new_sensor_is_trained_from_a_servers_history_and_its_downtime_is_filled(tmp_path):
    record, end = make_record(300, 10), wall_time() // MINUTE * MINUTE - 2 * MINUTE
    with Plc(tmp_path / "plc") as plc:
        for tag, series in record.series.items():
            plc.add(tag, history=True, value=series.values[0])
        text = re.sub(r'topic = "plant/(\w)"', r'node = "nsu=urn:plant;s=\1"', plant_text())
        text = text.replace('"mqtt"', '"opcua"\nsecurity = "none"').replace("mqtt://127.0.0.1:1883", plc.url)
        (tmp_path / "plant.toml").write_text(re.sub(r"publish = .*", "", text))
        for tag, series in record.series.items():
            plc.set(tag, *series.values.tolist(), times=(series.times - record.rows[-1] + end).tolist())
        trained = tagcast("train", "plant.toml", "--since", "1d", cwd=tmp_path)
        assert trained.returncode == 0, trained.stderr
        history = StoreReader(tmp_path / "state")
        assert history.results("y", "y", 0, end)["state"].count("learned") == 30
        plc.set("y", 50.25, 50.5, times=[end - 2 * MINUTE, end - MINUTE])
        with Process("run", "plant.toml", cwd=tmp_path) as service:
            service.wait_for("lab result 50.25 received")


def test_two_processes_share_one_config_and_a_third_is_refused(tmp_path):
    with Mosquitto() as broker, Peer(broker.port, "out/#") as peer:
        text = plant_text(broker.port, every="200ms")
        twin = text[text.index("[sensors.y]") :].replace("sensors.y", "sensors.z").replace("out/y", "out/z")
        (tmp_path / "plant.toml").write_text(text + twin)
        with (
            Process("run", "plant.toml", "--sensors", "y", cwd=tmp_path) as one,
            Process("run", "plant.toml", "--sensors", "z", cwd=tmp_path) as other,
        ):
            for service in (one, other):
                service.wait_for("broker: connected")
            for tag in "abcd":
                peer.send(f"plant/{tag}", "10")
            peer.send("plant/y", {"value": 51.5, "time": format_time(wall_time() - MINUTE)})
            for name in "yz":
                until(lambda name=name: 51.5 in [each["value"] for each in peer.json(f"out/{name}")])
            assert tagcast("run", "plant.toml", "--sensors", "z", cwd=tmp_path).returncode == 2
            assert ("z: lab result" in one.log, "y: lab result" in other.log) == (False, False)
            assert "lost the link" not in one.log + other.log


def test_no_logged_lab_result_is_lost_in_twenty_kills(tmp_path):
    chance, logged, stop = random.Random(1), set(), threading.Event()
    with Mosquitto() as broker, Peer(broker.port) as peer:
        (tmp_path / "plant.toml").write_text(plant_text(broker.port, every="100ms", lab_delay="200ms"))

        def plant():
            while not stop.wait(0.03):
                now = wall_time()
                for tag in "abcd":
                    peer.send(f"plant/{tag}", {"value": 10 + now % 7, "time": format_time(now)}, qos=0)
                peer.send("plant/y", {"value": 50 + now % 997 / 1000, "time": format_time(now - 200)}, qos=0)

        sender = threading.Thread(target=plant)
        sender.start()
        try:
            for _ in range(20):
                with Process("run", "plant.toml", cwd=tmp_path) as service:
                    service.wait_for("received")
                    time.sleep(chance.uniform(0, 0.5))
                assert "Traceback" not in service.log
                logged.update(re.findall(r"lab result (\S+) received, sampled (\S+Z)", service.log))
        finally:
            stop.set()
            sender.join()
    with Store(tmp_path / "state") as store:
        snapshot = store.load("y", "y", 10**6)
    stored = {(f"{each.value:g}", format_time(each.sampled)) for each in (*snapshot.results, *snapshot.waiting)}
    assert len(logged) >= 20
    assert logged <= stored
