"""Two processes that each run one sensor of the same lab."""

import json
from contextlib import ExitStack
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tagcast.adapters.base import wall_time
from tagcast.config import load_config
from tagcast.store import StoreReader
from tagcast.times import MINUTE, format_time
from tests.support.mosquitto import Mosquitto, free_port
from tests.support.mqtt import Peer, until
from tests.support.plant import Process
from tests.support.postgres import Postgres

SENSORS = ("first", "second")
PLANT = """
[page]
listen = "127.0.0.1:{page}"
[connections.broker]
kind = "mqtt"
url = "{broker}"
[tags]
y = {{ from = "broker", topic = "y" }}
"""
SENSOR = """
[sensors.{0}]
lab = "y"
lab_stamp = "sampled"
lab_delay = "5min"
inputs = []
every = "1s"
model = "last-lab"
publish = [{{ to = "broker", topic = "out/{0}" }}]
"""


@pytest.mark.parametrize("database", ["SQLite", "PostgreSQL"])
def test_an_action_through_either_page_reaches_both_sensors_and_their_audit_trails(tmp_path, database):
    with Mosquitto() as broker, Peer(broker.port, "out/#") as peer, ExitStack() as held:
        table = held.enter_context(Postgres()).store_table(tmp_path) if database == "PostgreSQL" else ""
        pages, processes = {name: free_port() for name in SENSORS}, []
        for name, page in pages.items():
            text = table + PLANT.format(page=page, broker=broker.url) + "".join(map(SENSOR.format, SENSORS))
            (tmp_path / f"{name}.toml").write_text(text)
            processes.append(held.enter_context(Process("run", tmp_path / f"{name}.toml", "--sensors", name)))
        for process in processes:
            process.wait_for("The page is at")
            process.wait_for("broker: connected")
        store, now = StoreReader(load_config(tmp_path / "first.toml")), wall_time()
        times = [format_time(now - minutes * MINUTE) for minutes in (30, 20, 10)]

        def act(sensor, kind, **given):
            action = json.dumps({"sensor": sensor, "kind": kind, "who": "Ada"} | given).encode()
            url, headers = f"http://127.0.0.1:{pages[sensor]}/api/actions", {"Content-Type": "application/json"}
            build_opener(ProxyHandler({})).open(Request(url, action, headers)).close()

        def results(sensor):
            found = store.results(sensor, "y", 0, now)
            return list(zip(found["value"], found["state"], strict=True))

        def both_show(value, *expected):
            until(lambda: all(results(name) == list(expected) for name in SENSORS), 60)
            until(lambda: all([{}, *peer.json(f"out/{name}")][-1].get("value") == value for name in SENSORS), 60)

        peer.send("y", {"value": 5.0, "time": times[0]})
        peer.send("y", {"value": 5.2, "time": times[1]})
        both_show(5.2, (5.0, "learned"), (5.2, "learned"))
        act("first", "reject", key=store.results("first", "y", 0, now)["key"][1])
        both_show(5.0, (5.0, "learned"), (5.2, "rejected"))
        act("second", "correct", key=store.results("second", "y", 0, now)["key"][0], value=5.1)
        both_show(5.1, (5.1, "learned"), (5.2, "rejected"))
        act("first", "enter", value=5.3, start=times[2])
        both_show(5.3, (5.1, "learned"), (5.2, "rejected"), (5.3, "learned"))
        for name in SENSORS:
            trail = store.audit(name, 100)
            kinds = [kind for kind, who in zip(trail["kind"], trail["who"], strict=True) if who == "Ada"]
            assert kinds == ["reject", "correct", "enter"]
