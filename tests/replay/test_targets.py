"""Several targets in one run, and options that are given twice."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import tagcast as package
from tagcast.adapters.files import write_record
from tagcast.errors import UserError
from tagcast.events import Record, Series
from tests.support.commands import tagcast
from tests.support.plant import make_record

TARGETS = ["--target", "noise", "--target", "twin", "--target", "y", "--model", "linear"]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """The inputs explain `y`. They say nothing of `noise`, which `twin` all but repeats on the same samples."""
    record, random = make_record(), np.random.default_rng(1)
    times = record.series["y"].times
    noise = Series(times, random.normal(20, 1, len(times)))
    twin = replace(noise, values=noise.values + random.normal(0, 0.01, len(times)))
    path = tmp_path_factory.mktemp("targets") / "export.csv"
    write_record(Record(record.series | {"noise": noise, "twin": twin}, record.rows), path)
    return path


def summary_of(export, tmp_path, *options):
    done = tagcast("replay", export, *options, "--summary", tmp_path / "summary.json")
    assert done.status == 0, done.err
    return json.loads((tmp_path / "summary.json").read_text("utf-8"))["sensors"], done


def test_targets_are_ranked_and_each_scores_as_it_would_alone(export, tmp_path):
    sensors, done = summary_of(export, tmp_path, *TARGETS, "--lab-delay", "5min")
    assert [each["verdict"] for each in sensors.values()] == ["inputs-help", "labs-only", "labs-only"]
    assert next(iter(sensors)) == "y"
    assert done.line("y 0s").endswith("less error a, b")
    assert done.out.index(" y ") < done.out.index(" noise ")
    alone = ["--target", "y", "--model", "linear", "--lab-delay", "5min", "--exclude", "noise,twin"]
    assert sensors["y"] == summary_of(export, tmp_path, *alone)[0]["y"]


def test_two_workers_and_this_process_give_what_one_process_does(export, tmp_path, monkeypatch):
    alone, _ = summary_of(export, tmp_path, *TARGETS, "--lab-delay", "5min")
    monkeypatch.setattr("tagcast.replay.jobs.useful_workers", lambda _: 3)
    assert summary_of(export, tmp_path, *TARGETS, "--lab-delay", "5min")[0] == alone


def test_a_target_among_the_inputs_counts_from_its_own_arrival(export, tmp_path):
    options = ["--target", "noise", "--target", "twin", "--model", "linear", "--inputs", "a,noise,twin"]
    sensors, _ = summary_of(export, tmp_path, *options, "--lab-delay", "0s", "--lab-delay", "5min")
    assert list(sensors["noise"]["inputs"]) in (["a", "twin"], ["twin", "a"])
    assert (sensors["twin"]["verdict"], sensors["noise"]["verdict"]) == ("inputs-help", "labs-only")


def test_an_unnamed_lab_waits_for_the_slowest_target_in_either_order(export):
    delays = {"y": "1min", "noise": "8min"}
    for order in (["y", "noise"], ["noise", "y"]):
        options = [word for name in order for word in ("--target", name, "--lab-delay", delays[name])]
        assert "counts from 8min later" in tagcast("replay", export, *options, "--model", "last-lab").err


def test_init_writes_a_sensor_for_each_target(export, tmp_path):
    options = ["--target", "y", "--target", "noise", "--lab-delay", "5min", "--lab-delay", "1h", "--exclude", "twin"]
    config = tmp_path / "plant.toml"
    assert tagcast("init", export, *options, "--spec", "49:", "--spec", ":", "--out", config).status == 0
    sensors = tomllib.loads(config.read_text("utf-8"))["sensors"]
    assert [(each["lab_delay"], each.get("spec"), each["inputs"]) for each in sensors.values()] == [
        ("5min", [49, np.inf], list("abcd")),
        ("1h", None, list("abcd")),
    ]
    assert set(summary_of(export, tmp_path, "--config", config, "--to", "2024-03-11 03:00")[0]) == {"y", "noise"}


def test_evaluate_ranks_several_targets(export, tmp_path):
    table = pl.read_csv(export, infer_schema_length=None)
    found = package.evaluate(table, ["noise", "y"], lab_delay=["8min", "5min"], spec={"y": (48, 52)}, model="linear")
    assert list(found) == found.ranking["target"].to_list() == ["y", "noise"]
    assert found.ranking["drivers"][0] == "a, b"
    assert (found["y"].backtest.config.spec, found["noise"].backtest.config.lab_delay) == ((48, 52), 480_000)
    assert found["y"].what_if(a=10.5, b=10).value == pytest.approx(51, abs=0.2)
    with pytest.raises(UserError, match="`spec` is a dict by target"):
        package.evaluate(table, ["noise", "y"], lab_delay="5min", spec=(48, 52))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("replay --target y --target y", "--target names y twice"),
        ("replay --target y --lab-delay 1h --lab-delay 2h", "--lab-delay is given 2 times for 1 target"),
        ("replay --target y --target twin --spec 1:2", "one --spec for each --target"),
        ("replay --target y --spec 1,5-2", "--spec: expected LOW:HIGH"),
        ("replay --target y --spec 2:1", "--spec: expected [low, high]"),
        ("replay --target y --timezone UTC --timezone=UTC", "--timezone is given more than once"),
        ("replay --target y --from 2024-03-11 --from 2024-03-12", "--from is given more than once"),
        ("compare --target y --target twin --model linear --model auto", "--target is given more than once"),
        ("init --target y --heat a --heat b", "--heat is given more than once"),
        ("report --out a.html --out b.html", "--out is given more than once"),
    ],
)
def test_mistakes_are_named(export, words, message):
    command, *options = words.split()
    done = tagcast(command, export, *options)
    assert done.status == 2
    assert message in done.err
