"""Two services on one store in PostgreSQL. `benchmarks/takeover.py` has the faults; these tests have the rest."""

import json
import os
import subprocess
import sys
import urllib.error
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from playwright.sync_api import expect

from tagcast.adapters.base import wall_time
from tagcast.config import load_config
from tagcast.store import StoreReader
from tagcast.times import DAY, MINUTE, format_time
from tests.support.browser import browser, open_tab  # noqa: F401
from tests.support.commands import tagcast
from tests.support.mosquitto import Mosquitto, free_port
from tests.support.mqtt import Peer, until
from tests.support.plant import Process, plant_text
from tests.support.postgres import Postgres

ROOT = Path(__file__).parents[2]
SECOND_SENSOR = """
[sensors.z]
lab = "d"
lab_stamp = "sampled"
lab_delay = "0s"
inputs = ["a"]
every = "1s"
model = "last-lab"
publish = [{ to = "broker", topic = "out/z" }]
"""


class Machine:
    def __init__(self, folder, broker, database):
        folder.mkdir()
        self.config, self.url = folder / "plant.toml", f"http://127.0.0.1:{free_port()}"
        more = SECOND_SENSOR + database.store_table(folder)
        text = plant_text(broker.port, sensor=more, every="1s", inputs=["a"], model="last-lab")
        self.config.write_text(text.replace("enabled = false", f'listen = "{self.url.removeprefix("http://")}"'))

    def get(self, path):
        with build_opener(ProxyHandler({})).open(self.url + path) as answer:
            return answer.read().decode()

    def runs(self):
        """The sensors, once their connection is up."""
        try:
            view = json.loads(self.get("/api/overview"))
        except urllib.error.HTTPError:
            return []
        return [each["name"] for each in view["sensors"] if view["connections"][0]["up"]]

    def edit(self, old, new):
        self.config.write_text(self.config.read_text().replace(old, new))


@pytest.mark.skipif(os.name != "posix", reason="freezes a process")
def test_no_fault_loses_a_result_or_lets_two_publish():
    command = [sys.executable, ROOT / "benchmarks" / "takeover.py", "--takeovers", "5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_standby_says_so_takes_what_is_free_and_follows_commands_from_anywhere(tmp_path, open_tab):  # noqa: F811
    with Postgres() as database, Mosquitto() as broker, Peer(broker.port, "out/#") as peer, ExitStack() as processes:
        first, second, desk = (Machine(tmp_path / name, broker, database) for name in ("first", "second", "desk"))
        store = StoreReader(load_config(desk.config))

        def start(machine, *words, running):
            process = processes.enter_context(Process("run", machine.config, *words))
            process.wait_for("The page is at")
            until(lambda: machine.runs() == running, 120)
            return process

        def send(lab, value):
            peer.send(f"plant/{lab}", {"value": value, "time": format_time(wall_time() - MINUTE)})

        peer.send("plant/a", "10", retain=True)
        part = start(first, "--sensors", "y", running=["y"])
        whole = start(second, running=["z"])
        assert 'tagcast_standby{sensor="y"} 1' in second.get("/metrics")
        send("d", 7.5)
        until(lambda: 7.5 in [each["value"] for each in peer.json("out/z")])

        part.process.kill()
        send("y", 51.5)  # while nobody runs its sensor
        until(lambda: 51.5 in [each["value"] for each in peer.json("out/y")], 120)
        values = [each["value"] for each in peer.json("out/z")]
        assert set(values[values.index(7.5) :]) == {7.5}

        spare = start(first, running=[])
        spare.wait_for("standing by for y, z")
        tab = open_tab(f"{first.url}/")
        expect(tab.locator("#notices")).to_contain_text("This tagcast stands by for 2 sensors")
        for machine in (first, second, desk):
            machine.edit("out/y", "out/w")
        assert tagcast("reload", desk.config).status == 0
        until(lambda: peer.json("out/w"))
        (tmp_path / "old.csv").write_text(f"time,y\n{format_time(wall_time() - DAY)},49.5\n")
        assert tagcast("import", desk.config, tmp_path / "old.csv").status == 0
        until(lambda: store.results("y", "y", 0, wall_time())["value"] == [49.5, 51.5])
        assert "stop it first" in tagcast("copy", desk.config, desk.config).err

        assert whole.stop() == 0
        seen = len(peer.json("out/w"))
        until(lambda: 51.5 in [each["value"] for each in peer.json("out/w")[seen:]], 120)
        expect(tab.locator("#sensors tbody tr")).to_have_count(2)
        database.stop()
        expect(tab.locator("#notices")).to_contain_text("No database")
        assert (peer.json("out/w")[-1]["status"], "tagcast_store_up 0" in first.get("/metrics")) == ("bad", True)
        tab.close()
        assert spare.stop() == 0
    assert "Traceback" not in part.log + whole.log + spare.log
