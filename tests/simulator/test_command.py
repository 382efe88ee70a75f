import os
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from tagcast.adapters.files import read_record
from tagcast.cli.simulate import simulate
from tagcast.config import load_config
from tagcast.errors import UserError
from tagcast.simulator import FAULTS, PLANTS
from tests.support.mqtt import Peer, until

CSV = """time,炉温,butane
2024-01-01T00:00:00Z,1.5,0.2
2024-01-01T00:30:00Z,1.5,
2024-01-01T01:00:00Z,1.7,0.3
"""
ANY_BROKER = ["--broker", "--mqtt", "mqtt://127.0.0.1:0"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "plant.csv").write_text(CSV, "utf-8")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def invoke(*arguments):
    app = typer.Typer()
    app.command()(simulate)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@contextmanager
def started(*arguments):
    """The command as a process that has begun to serve, and what it has said by then."""
    program = "import typer; from tagcast.cli.simulate import simulate; typer.run(simulate)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([sys.executable, "-c", program, *arguments], **pipes) as process:
        try:
            said = ""
            while "Serving" not in said:
                line = process.stderr.readline()
                assert line, said
                said += line
            yield process, said
        finally:
            process.kill()


@pytest.mark.parametrize(("name", "lab"), [("sinter", "basicity"), ("converter", "oxygen")])
def test_the_written_file_is_the_seeded_plant(name, lab, folder):
    result = invoke(name, "--days", "2", "--seed", "5", "--fault", "spike", "--out", "o.csv", "--config-out", "o.toml")
    assert (result.exit_code, result.stdout) == (0, "")
    read, made = read_record([folder / "o.csv"], [lab]), PLANTS[name](5, ["spike"]).record(2)
    for tag in [lab, *load_config(folder / "o.toml").sensors[lab].inputs]:
        np.testing.assert_array_equal(read.series[tag].times, made.series[tag].times)
        np.testing.assert_array_equal(read.series[tag].values, made.series[tag].values)


def test_a_file_plays_to_its_end_once_someone_listens():
    with started("plant.csv", *ANY_BROKER, "--speed", "1e6", "--exit-at-end") as (process, said):
        assert "butane, as the lab" in said
        assert "1h after" in said
        with Peer(int(said.rpartition(":")[2].strip(".\n")), "sim/#") as peer:
            config = tomllib.loads(process.communicate(timeout=90)[0])
            until(lambda: len(peer.seen) == 5)
        assert process.returncode == 0
    assert [message.topic.split("/")[-1] for message in peer.seen] == ["炉温"] * 3 + ["butane"] * 2
    assert peer.json(config["tags"]["butane"]["topic"])[0] == {"value": 0.2, "time": "2024-01-01T00:00:00Z"}
    assert config["sensors"]["butane"]["every"] == "30min"


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send these to one process")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly(stop):
    with started("sinter", *ANY_BROKER, "--opcua", "opc.tcp://127.0.0.1:0", "--speed", "inf") as (process, said):
        process.send_signal(stop)
        said += process.communicate(timeout=90)[1]
        assert process.returncode == 0
    assert [line.split()[0] for line in said.splitlines() if "Running" not in line] == ["Serving", "Stopped."]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sinter", "--out FILE"),
        ("sintre --broker", "neither a file"),
        ("sinter --out o.csv --days 0", "--days"),
        ("sinter --out o.csv --days 1e9", "--days"),
        ("sinter --out o.csv --seed -1", "--seed"),
        ("sinter --out o.csv --fault fire", "no fault"),
        ("sinter --out o.csv --target basicity", "--target applies to a file"),
        ("sinter --out missing/o.csv --days 1", "cannot write"),
        ("plant.csv", "where to play"),
        ("plant.csv --out plant.csv", "--out applies to a simulated plant"),
        ("plant.csv --broker --target propane", "propane"),
        ("plant.csv --broker --lab-delay soon", "--lab-delay: expected a duration"),
    ],
)
def test_mistakes_are_named(arguments, message, folder):
    with pytest.raises(UserError, match=message):
        invoke(*arguments.split())
    assert [path.name for path in folder.iterdir()] == ["plant.csv"]


def test_help_lists_every_fault():
    text = invoke("--help").stdout
    assert all(fault in text for fault in FAULTS)
