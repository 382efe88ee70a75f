"""A live run, with its config on a network share. Only `.ci/windows` runs it, and supplies the broker and the share."""

import json
import os
import tempfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.commands import tagcast
from tests.support.mosquitto import free_port
from tests.support.mqtt import until
from tests.support.plant import Process, plant_text


@pytest.fixture
def share():
    with tempfile.TemporaryDirectory(dir=os.environ["TEST_SHARE"] + "\\") as folder:
        yield Path(folder)


@pytest.mark.parametrize("command", [["run"], ["check", "--wait", "1s"]])
def test_state_on_a_share_is_refused(share, command):
    text = plant_text().replace("mqtt://127.0.0.1:1883", os.environ["TEST_BROKER"])
    (share / "plant.toml").write_text(text)
    with Process(*command, share / "plant.toml") as process:
        assert process.process.wait(120) == 2
    assert "network share" in process.log
    assert "state_dir" in process.log
    assert [each.name for each in share.iterdir()] == ["plant.toml"]


def test_a_live_run_reads_both_protocols_and_takes_a_reload_and_a_backup(share, tmp_path):
    config, page, get = share / "plant.toml", free_port(), build_opener(ProxyHandler({})).open
    serving = ("--opcua", f"opc.tcp://127.0.0.1:{free_port()}", "--mqtt", os.environ["TEST_BROKER"], "--speed", 1200)

    def overview():
        with get(f"http://127.0.0.1:{page}/api/overview") as answer:
            return json.load(answer)

    with Process("simulate", "sinter", *serving, "--config-out", config) as simulator:
        simulator.wait_for("Serving")
        lines = [line for line in config.read_text("utf-8").splitlines() if not line.startswith("state_dir")]
        text = "\n".join([f"state_dir = '{tmp_path}'", *lines, "[page]", f"listen = '127.0.0.1:{page}'"])
        config.write_text(text, "utf-8")
        with Process("run", config, "--log-file", tmp_path / "tagcast.log") as service:
            service.wait_for("lab result")
            until(lambda: any(each["forecasts"][0]["value"] for each in overview()["sensors"]), 120)
            assert [each["up"] for each in overview()["connections"]] == [True, True]
            config.write_text(text.replace("[sensors.basicity]", "[sensors.basicity]\nkeep_inputs = 3"), "utf-8")
            reloaded = tagcast("reload", config)
            assert (reloaded.status, "keep_inputs" in reloaded.out) == (0, True), reloaded.err
            assert tagcast("backup", config, share / "copy.db").status == 0
    assert (share / "copy.db").stat().st_size > 0
    assert "reload by" in (tmp_path / "tagcast.log").read_text("utf-8")
    assert "Traceback" not in service.log
