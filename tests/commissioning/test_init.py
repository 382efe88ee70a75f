import tomllib
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tagcast.config import load_config
from tagcast.times import format_time
from tests.support.commands import tagcast
from tests.support.mosquitto import free_port
from tests.support.mqtt import Peer

START = 1_710_115_200_000
INIT = ("init", "export.csv", "--target", "lab", "--lab-delay", "10min")


def export(*columns, lab="lab", step=300_000, above=()):
    rows = [[format_time(START + row * step)] for row in range(200)]
    for row, cells in enumerate(rows):
        cells += [f"{(row * (7 + n)) % 23}.5" for n in range(len(columns))]
        cells.append(f"{row * 7 % 23 / 10 + row % 3 / 100:.2f}" if row % 5 == 0 else "")
    lines = [["time", *columns, lab], *above, *rows]
    Path("export.csv").write_text("".join(",".join(line) + "\n" for line in lines), "utf-8")


def test_the_config_replays_the_export_as_the_options_do():
    export("炉温", "TI101.PV", "CaO %", "a\\b #c", lab="Основность")
    options = ("export.csv", "--target", "Основность", "--lab-delay", "4000s")
    assert tagcast("init", *options).status == 0
    assert '"炉温" = {}' in Path("plant.toml").read_text("utf-8")
    assert tagcast("replay", *options, "--out", "a.csv").status == 0
    assert tagcast("replay", "export.csv", "--config", "plant.toml", "--out", "b.csv").status == 0
    assert len(Path("a.csv").read_bytes().splitlines()) > 150
    assert_frame_equal(pl.read_csv("a.csv"), pl.read_csv("b.csv"), rel_tol=1e-9, abs_tol=0)


@pytest.mark.parametrize(("step", "every"), [(1000, 1000), (59_700, 60_000), (7_200_000, 7_200_000)])
def test_every_is_the_pace_of_the_export(step, every):
    export("a", step=step)
    tagcast(*INIT)
    assert load_config("plant.toml").sensors["lab"].every == every


def test_units_and_descriptions_are_carried():
    export("a", "b", above=[["Description", "Kiln inlet", "Feed", "Basicity"], ["Unit", "°C", "t/h", "%"]])
    tagcast(*INIT, "--exclude", "b")
    tags = load_config("plant.toml").tags
    assert {name: (tag.unit, tag.description) for name, tag in tags.items()} == {
        "a": ("°C", "Kiln inlet"),
        "lab": ("%", "Basicity"),
    }


def test_a_sensor_by_heat():
    tagcast("simulate", "converter", "--days", "2", "--out", "export.csv")
    assert tagcast("init", "export.csv", "--target", "oxygen", "--lab-delay", "30min", "--heat", "heat").status == 0
    sensor = load_config("plant.toml").sensors["oxygen"]
    assert (sensor.heat, sensor.every) == ("heat", None)
    assert tagcast("replay", "export.csv", "--config", "plant.toml").status == 0


def test_another_lab_among_the_inputs_is_pointed_out():
    tagcast("simulate", "sinter", "--days", "2", "--out", "export.csv")
    assert "As rare as one: tumbler." in tagcast("init", "export.csv", "--target", "basicity", "--lab-delay", "1h").err


def test_a_file_is_never_replaced():
    export("a")
    Path("plant.toml").write_text("mine")
    outcome = tagcast(*INIT)
    assert (outcome.status, Path("plant.toml").read_text()) == (2, "mine")
    assert "--out" in outcome.err
    tagcast(*INIT, "--out", "kiln.toml")
    assert load_config("kiln.toml").state_dir.name == "state-kiln"


def test_only_a_whole_and_unique_name_is_matched(plc):
    export("LIME", "炉温", "flow", "ime", "Spectrum")
    outcome = tagcast(*INIT, "--opcua", plc.url)
    nodes = {name: tag.node and tag.node.partition(";s=")[2] for name, tag in load_config("plant.toml").tags.items()}
    assert nodes == {"LIME": "Kiln.lime", "炉温": "Kiln.炉温", "lab": "Lab"} | dict.fromkeys(
        ["flow", "ime", "Spectrum"]
    )
    assert "say where these come from: flow, ime, Spectrum." in outcome.err
    assert '#   from = "plc", node = "nsu=urn:plant;s=Mill.flow"' in Path("plant.toml").read_text("utf-8")


def test_topics_are_matched_and_then_pass_the_check(broker):
    export("a", "b")
    with Peer(broker.port) as peer:
        peer.send("kiln/a", "1.5", retain=True)
        peer.send("gateway", {"values": [{"id": "Kiln.b", "v": 2.5, "q": True}]}, retain=True)
    tagcast(*INIT, "--mqtt", broker.url, "--wait", "2s")
    outcome = tagcast("check", "plant.toml")
    assert outcome.status == 0
    assert outcome.line("a 1.5") and outcome.line("b 2.5") and outcome.line("lab by hand")


def test_an_unreachable_server_still_gives_a_config():
    export("a")
    url = f"opc.tcp://127.0.0.1:{free_port()}"
    outcome = tagcast(*INIT, "--opcua", url)
    assert outcome.status == 0
    assert "nothing listens" in outcome.err
    assert tomllib.loads(Path("plant.toml").read_text("utf-8"))["connections"]["plc"]["url"] == url
