"""`--summary`, `--explain`, `--from` and `--to`, `compare` and `what-if`, as a user runs them."""

import json

import numpy as np
import polars as pl
import pytest

from tagcast.adapters.files import write_record
from tagcast.events import Record
from tests.support.commands import tagcast
from tests.support.plant import changed, make_record, plant_text

RECORD = make_record(900)
ONE = ["record.csv", "--target", "y", "--lab-delay", "5min"]
LINEAR = [*ONE, "--model", "linear"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_record(RECORD, tmp_path / "record.csv")
    (tmp_path / "plant.toml").write_text(plant_text())
    (tmp_path / "blind.toml").write_text(plant_text(inputs=["c", "d"]))
    return tmp_path


def test_the_summary_and_the_terminal_agree(folder):
    done = tagcast("replay", *LINEAR, "--summary", "summary.json", "--explain", "parts.csv", "--out", "out.csv")
    summary = json.loads((folder / "summary.json").read_text())["sensors"]["y"]
    assert (summary["verdict"], summary["samples"]) == ("inputs-help", 89)
    assert summary["error"] < summary["labs_only_error"] <= summary["last_lab_error"]
    a, c = summary["inputs"]["a"], summary["inputs"]["c"]
    assert (a["gain"], a["dead_time"]) == (pytest.approx(2, rel=0.05), 0)
    assert [c[key] for key in ("gain", "gain_low", "gain_high", "dead_time", "influence")] == [None] * 4 + [0]
    assert done.line("y: ").startswith("y: The inputs help.")
    assert f"gain {a['gain']:+.3g} (" in done.line("a ")
    assert "posterior" not in done.out
    parts, out = pl.read_csv("parts.csv"), pl.read_csv("out.csv")
    assert parts.columns == ["time", "sensor", "value", "base", "labs", *"abcd"]
    assert parts["time", "value"].equals(out["time", "value"])
    np.testing.assert_allclose(parts[:, 3:].to_numpy().sum(axis=1), parts["value"].to_numpy(), rtol=1e-12)


def test_a_period_gives_what_a_file_of_that_period_gives():
    pl.read_csv("record.csv")[120:601].write_csv("cut.csv")
    period = ["--from", "2024-03-11 03:00", "--to", "2024-03-11T10:00Z", "--timezone", "Europe/Berlin"]
    tagcast("replay", *LINEAR, *period, "--out", "period.csv")
    tagcast("replay", "cut.csv", *LINEAR[1:], "--out", "file.csv")
    assert pl.read_csv("period.csv").equals(pl.read_csv("file.csv"))


@pytest.mark.parametrize("how", [LINEAR, ["record.csv", "--config", "plant.toml"]])
def test_an_outage_is_named(folder, how):
    record = RECORD
    for tag in "abcd":
        record = changed(record, tag, slice(400, 700), None)
    write_record(Record(record.series, record.series["a"].times), folder / "record.csv")
    assert "from 2024-03-11T06:" in tagcast("replay", *how).line("outages")


def test_models_are_compared_on_the_same_results():
    done = tagcast("compare", *ONE, "--model", "last-lab", "--model", "linear", "--report", "report.html")
    assert done.line("y: ") == "y: on the same 89 lab results, against last-lab"
    assert done.line("linear").endswith("better")


def test_configs_are_compared():
    done = tagcast("compare", "record.csv", "--config", "plant.toml", "--config", "blind.toml")
    assert done.line("blind.toml").endswith("worse")


def test_what_if_answers_from_the_stored_state_and_leaves_it_alone(folder):
    assert tagcast("replay", "record.csv", "--config", "plant.toml", "--prime").status == 0
    before = (folder / "state" / "tagcast.db").read_bytes()
    answer = json.loads(tagcast("what-if", "plant.toml", "a=10.5", "b=10", "--json").out)
    assert (answer["value"], answer["status"]) == (pytest.approx(51, abs=0.15), "good")
    assert tagcast("what-if", "plant.toml", "a=50").line("y: ").endswith("uncertain (outside what was learned: a)")
    assert (folder / "state" / "tagcast.db").read_bytes() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["replay", *LINEAR, "--model", "lssvm"], "--model is given more than once"),
        (["replay", *ONE, "--from", "soon"], "--from: expected a time"),
        (["replay", *ONE, "--from", "2024-03-12", "--to", "2024-03-11"], "is not before"),
        (["replay", *ONE, "--from", "2025-01-01"], "the record runs from 2024-03-11"),
        (["replay", *ONE, "--summary", "record.csv"], "would be overwritten"),
        (["compare", *LINEAR], "say what to compare"),
        (["compare", *LINEAR, "--model", "linear"], "the same one twice"),
        (["compare", *LINEAR, "--model", "magic"], "--model: "),
        (["what-if", "plant.toml", "a"], "expected TAG=VALUE"),
        (["what-if", "plant.toml", "aa=1"], "did you mean 'a'"),
        (["what-if", "plant.toml", "a=1", "--sensor", "x"], "there is no sensor 'x'"),
        (["what-if", "plant.toml", "a=1"], "state"),
    ],
)
def test_a_mistake_gets_a_message(words, message):
    done = tagcast(*words)
    assert done.status == 2
    assert message in done.err
