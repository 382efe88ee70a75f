"""Uses every dependency once, as a user would. Only `.ci/lowest` runs it, on the lowest versions that we allow."""

import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from urllib.request import ProxyHandler, build_opener

import openpyxl
import polars as pl
import pytest
from typer.testing import CliRunner

import tagcast
from tagcast.adapters.opcua.certificates import OwnCertificate
from tagcast.adapters.sparkplug import codec
from tagcast.cli import app
from tests.support.mosquitto import Mosquitto, free_port
from tests.support.mqtt import until
from tests.support.plant import Process

EXTRAS = {"amqtt", "dask", "distributed", "psycopg"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_every_module_imports_and_every_command_has_help():
    for module in walk_packages(tagcast.__path__, "tagcast."):
        try:
            if module.name != "tagcast.__main__":
                import_module(module.name)
        except ModuleNotFoundError as error:
            if error.name not in EXTRAS:
                raise
    for command in app.registered_commands:
        name = command.name or command.callback.__name__.replace("_", "-")
        assert name in run("--help")
        assert "Usage" in run(name, "--help")
    mistaken = subprocess.run([sys.executable, "-m", "tagcast", "replay", "--bogus"], capture_output=True, text=True)
    assert (mistaken.returncode, "Traceback" in mistaken.stderr) == (2, False)


def test_exports_become_forecasts_a_report_and_a_config():
    run("simulate", "sinter", "--days", "3", "--out", "plant.csv")
    table = pl.read_csv("plant.csv", infer_schema_length=None).gather_every(5)
    book = openpyxl.Workbook()
    for row in (table.columns, *table.rows()):
        book.active.append(row)
    book.save("plant.xlsx")
    Path("old.csv").write_bytes(table.rename({"mix_temp": "Mischtemperatur °C"}).write_csv().encode("cp1252"))
    sensor = ("--target", "basicity", "--lab-delay", "50min")
    run("replay", "plant.csv", *sensor, "--out", "out.csv", "--report", "report.html")
    assert pl.read_csv("out.csv", infer_schema_length=None)["value"].drop_nulls().is_between(1, 3).all()
    assert "basicity" in Path("report.html").read_text("utf-8")
    run("init", "plant.xlsx", *sensor, "--out", "book.toml")
    run("init", "old.csv", *sensor, "--out", "old.toml")
    assert "mix_temp" in Path("book.toml").read_text("utf-8")
    assert "Mischtemperatur °C" in Path("old.toml").read_text("utf-8")


def test_a_live_sensor_reads_both_protocols_and_serves_its_page():
    page, get = free_port(), build_opener(ProxyHandler({})).open
    with Mosquitto() as broker:
        serving = ("--opcua", f"opc.tcp://127.0.0.1:{free_port()}", "--mqtt", broker.url, "--speed", 3000)
        with Process("simulate", "sinter", *serving, "--config-out", "plant.toml") as simulator:
            simulator.wait_for("Serving")
            with Path("plant.toml").open("a") as file:
                file.write(f"[page]\nlisten = '127.0.0.1:{page}'\n")
            with Process("run", "plant.toml") as service:
                service.wait_for("lab result")
                with get(f"http://127.0.0.1:{page}/api/overview") as answer:
                    assert all(each["up"] for each in json.load(answer)["connections"])
                until(lambda: re.search(rb'sensor="basicity"', get(f"http://127.0.0.1:{page}/metrics").read()))
    assert "Traceback" not in service.log


def test_certificates_and_sparkplug_payloads_are_made_and_read():
    assert OwnCertificate.kept_in(Path(), "client").uri.endswith(":tagcast:client")
    assert codec.find(codec.decode(codec.rebirth_request(1)), codec.REBIRTH) == 1
