"""A running service takes a changed config, against real servers on loopback."""

import asyncio
import os
import signal
from contextlib import suppress

import numpy as np
import pytest

from tagcast.adapters.base import wall_time
from tagcast.config import load_config
from tagcast.config.write import toml_document
from tagcast.events import Record, Series
from tagcast.history.history import inputs_of
from tagcast.live.loop.closed_loop import close_loops
from tagcast.live.service.importing import Import
from tagcast.live.service.service import Service
from tagcast.replay import Workers
from tagcast.store import StoreReader
from tagcast.times import MINUTE, format_time, parse_time
from tests.support import opcua
from tests.support.commands import tagcast
from tests.support.dosing import plant_tables
from tests.support.dosing_plc import Plc, give_history
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt import Peer, until
from tests.support.plant import Process, plant_text

TWIN = """
[sensors.z]
lab = "d"
lab_stamp = "sampled"
lab_delay = "0s"
inputs = ["c"]
every = "500ms"
grace = "2s"
model = "last-lab"
publish = [{ to = "broker", topic = "out/z" }]
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGHUP")
def test_a_change_is_taken_a_bad_file_is_refused_and_the_other_sensor_notices_neither(tmp_path):
    config, log = tmp_path / "plant.toml", tmp_path / "logs" / "tagcast.log"
    with Mosquitto() as broker, Peer(broker.port, "out/#") as peer:
        config.write_text(text := plant_text(broker.port, sensor=TWIN, every="500ms", inputs=["a"], model="last-lab"))
        assert "no service is running" in tagcast("reload", config).err
        for tag in "abc":
            peer.send(f"plant/{tag}", "10", retain=True)
        with Process("run", config, "--log-file", log) as service:
            service.wait_for("broker: connected")
            for lab in "yd":
                peer.send(f"plant/{lab}", {"value": 51.5, "time": format_time(wall_time() - MINUTE)})
                until(lambda lab=lab: f"{'y' if lab == 'y' else 'z'}: lab result 51.5" in service.log)
            until(lambda: 51.5 in [each["value"] for each in peer.json("out/y")])

            config.write_text(
                text := text.replace('"y"', '"assay"').replace("\ny =", "\nassay =").replace("out/y", "out/w")
            )
            done = tagcast("reload", config)
            assert (done.status, "y: y is now called assay" in done.out) == (0, True)
            assert until(lambda: peer.json("out/w"))[0]["value"] == 51.5
            assert until(lambda: peer.json("out/y")[-1]["status"] == "bad")

            refusals = {
                "unknown key": text + "colour = 1",
                "clock needs a restart": 'clock = "data"\n' + text,
                "is empty or not set": text.replace(
                    'kind = "mqtt"', 'kind = "mqtt"\nusername = "u"\npassword = { env = "NO_SUCH_SECRET" }'
                ),
            }
            for words, bad in refusals.items():
                config.write_text(bad)
                refused = tagcast("reload", config)
                assert (refused.status, words in refused.err) == (2, True), refused.err
            config.write_text("[")
            service.process.send_signal(signal.SIGHUP)
            service.wait_for("not valid TOML")
            (tmp_path / "other.toml").write_text(text)
            assert "you named another file" in tagcast("reload", tmp_path / "other.toml").err

            config.write_text(text.replace("out/w", "out/v"))
            service.process.send_signal(signal.SIGHUP)
            peer.send("plant/y", {"value": 51.75, "time": format_time(wall_time() - 1000)})
            until(lambda: 51.75 in [each["value"] for each in peer.json("out/v")])
            done_at = format_time(wall_time())
            until(lambda: peer.json("out/z")[-1]["time"] > done_at)
            others = peer.json("out/z")
            assert service.stop() == 0
    assert set(np.diff([parse_time(each["time"]) for each in others])) == {500}
    first = [each["value"] for each in others].index(51.5)
    assert {each["value"] for each in others[first:]} == {51.5}
    assert service.log.count("broker: connected") == 1
    assert "reload by SIGHUP done" in log.read_text()
    assert "Traceback" not in service.log
    reader = StoreReader(tmp_path / "state")
    assert (reader.audit("y", 9)["who"][-1], reader.audit("z", 9)["kind"]) == ("SIGHUP", [])
    assert not list((tmp_path / "state" / "services").iterdir())


def test_the_log_file_has_the_reason_why_the_service_did_not_start(tmp_path):
    (tmp_path / "plant.toml").write_text(plant_text(colour=1))
    with Process("run", "plant.toml", "--log-file", "run.log", cwd=tmp_path) as service:
        assert service.process.wait(120) == 2
    assert "sensors.y.colour: unknown key" in (tmp_path / "run.log").read_text()


@opcua.in_loop
async def test_a_loop_stays_closed_while_a_sensor_on_its_connection_comes_and_goes(tmp_path):
    config = tmp_path / "plant.toml"

    async def reload(tables):
        config.write_text(toml_document(tables))
        assert (await asyncio.to_thread(tagcast, "reload", config)).status == 0

    async with Plc().serving() as plc:
        tables = plant_tables(plc.url)
        tables["sensors"]["y"]["advice"]["max_step"] = 0.01  # so that it is still on its way after the reloads
        config.write_text(toml_document(tables))
        give_history(load_config(config))
        twin = {key: value for key, value in tables["sensors"]["y"].items() if key != "advice"} | {"inputs": ["speed"]}
        more = {"tags": tables["tags"] | {"speed": tables["tags"]["dose"] | {"node": "ns=2;s=beat"}}}
        with Service(load_config(config), source=config) as service:
            task = asyncio.create_task(service.run([close_loops]))
            try:
                await opcua.until(lambda: plc["beat"] > 1)
                await plc.enable()
                await opcua.until(lambda: plc["status"] == 1)
                await reload(tables | more | {"sensors": tables["sensors"] | {"twin": twin}})
                await opcua.until(
                    lambda: service.engine.runners["twin"].forecasts and "speed" in service.engine.router.latest
                )
                await reload(tables)
                writes = len(plc.writes)
                await opcua.until(lambda: len(plc.writes) > writes)
                holds = ("loop-holding", "loop-resumed")  # these follow the forecast's status, and leave it closed
                assert [kind for kind in service.history.audit("y", 99)["kind"] if kind not in holds] == ["loop-closed"]

                tables["sensors"]["y"]["lab_delay"] = "2s"
                await reload(tables)
                await opcua.until(lambda: plc["status"] == 2)
            finally:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task


def test_a_result_that_comes_during_an_import_gets_the_imported_input_too(tmp_path):
    config, reader = tmp_path / "plant.toml", StoreReader(tmp_path / "state")

    def results():
        return reader.lab_results("y", "y", 0, 2**60, profiles=True)

    class Overtaken(Workers):
        """A result is learned after the record has been replayed, and before that is merged."""

        def run(self, tasks, progress=None):
            replayed = super().run(tasks, progress)
            if not results():
                peer.send("plant/y", {"value": 51.5, "time": wall_time()})
                assert "b" not in inputs_of(until(results)[0])
            return replayed

    with Mosquitto() as broker, Peer(broker.port) as peer:
        text = plant_text(broker.port, every="500ms", lab_delay="1s", inputs=["a", "b"], model="last-lab")
        config.write_text(text.replace('"plant/a"', '"plant/a", on_change = true'))
        peer.send("plant/a", "10", retain=True)
        with Process("run", config) as service:
            service.wait_for("broker: connected")
            times = wall_time() + np.arange(-4 * MINUTE, 4 * MINUTE, 500)
            record = Record({"b": Series(times, 7 + np.sin(times / MINUTE))}, times)
            said = list(Import(load_config(config), config, record, "b.csv").run(lambda _: None, Overtaken()))
    assert "inputs filled in for 1 stored results" in said[-1]
    assert "b" in inputs_of(results()[0])
