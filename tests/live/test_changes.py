"""A changed config loses nothing, and going back gives the earlier model."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from tagcast.config import load_config
from tagcast.events import Record
from tagcast.history.priming import prime
from tagcast.live.changes import adopt, preview, read_tables
from tagcast.live.stored import load_sensor
from tagcast.reasons import Reason
from tagcast.reasons.changes import Change
from tagcast.replay import backtest_plant
from tagcast.store import Store, StoreReader
from tagcast.times import SECOND
from tests.support.commands import tagcast
from tests.support.engine import RECORD, Rig
from tests.support.plant import at, plant_text, row_samples

TEXT = plant_text()
ROWS = 400
EARLY = Record(RECORD.series, RECORD.rows[:ROWS])


def renamed(text, old, new, more=""):
    return text.replace(f'"{old}"', f'"{new}"').replace(f"\n{old} = {{ ", f"\n{new} = {{ {more}")


def write(folder, text):
    (folder / "plant.toml").write_text(text)
    return load_config(folder / "plant.toml")


@contextmanager
def running(folder, text, row=ROWS):
    plant = write(folder, text)
    with Store(plant.state_dir) as store:
        adopt(store, plant, read_tables(folder / "plant.toml"), "engineer")
        yield Rig(plant, store, at(row) - SECOND)


def next_forecast(folder, text, names=None):
    """From a copy of the state, so that each call gives the same tick. `names` are the record's tags' in `text`."""
    copy = shutil.copytree(folder / "state", folder / f"copy{len(list(folder.iterdir()))}" / "state").parent
    with running(copy, text) as rig:
        rig.step(
            at(ROWS), [each._replace(tag=(names or {}).get(each.tag, each.tag)) for each in row_samples(RECORD, ROWS)]
        )
        rig.step(at(ROWS) + 2 * SECOND)
    return rig.out[-1].value, rig.out[-1].upper, rig.out[-1].status


@pytest.fixture
def folder(tmp_path):
    plant = write(tmp_path, TEXT)
    with Store(plant.state_dir) as store:
        adopt(store, plant, read_tables(tmp_path / "plant.toml"))
        prime(store, backtest_plant(plant, EARLY, keep=True), plant.retention)
    return tmp_path


SWAPPED = TEXT.replace("plant/a", "plant/_").replace("plant/b", "plant/a").replace("plant/_", "plant/b")
CHANGES = {
    "an input": (renamed(TEXT, "a", "ore"), {"a": "ore"}),
    "an input that also moves": (renamed(TEXT, "a", "ore", 'formerly = "a", ').replace("plant/a", "new"), {"a": "ore"}),
    "two that change places": (SWAPPED, {"a": "b", "b": "a"}),
    "the lab": (renamed(TEXT, "y", "assay"), {"y": "assay"}),
    "the sensor": (TEXT.replace("sensors.y", "sensors.grade"), {}),
    "the sensor, whose lab moves": (
        TEXT.replace("sensors.y]", 'sensors.z]\nformerly = "y"').replace("plant/y", "l"),
        {},
    ),
}


@pytest.mark.parametrize("what", CHANGES)
def test_a_new_name_changes_no_forecast_and_neither_does_going_back(folder, what):
    text, names = CHANGES[what]
    before = next_forecast(folder, TEXT)
    assert before[-1] == "good"
    assert next_forecast(folder, text, names) == pytest.approx(before)
    with running(folder, text):
        pass
    assert preview(write(folder, text)) == {}
    assert next_forecast(folder, text, names) == pytest.approx(before)
    assert next_forecast(folder, TEXT) == pytest.approx(before)


def test_an_input_that_takes_another_ones_address_sets_its_own_history_aside_until_it_goes_back(folder):
    before = next_forecast(folder, TEXT)
    with running(
        folder,
        plant_text(inputs=list("acd"))
        .replace('\nb = { from = "broker", topic = "plant/b" }', "")
        .replace("plant/a", "plant/b"),
        ROWS - 1,
    ) as rig:
        result = rig.sensor.view().results[0]
        assert result.pairing.profiles[0][result.inputs.index("a"), 0] == RECORD.series["b"].values[390]
    assert next_forecast(folder, TEXT) == pytest.approx(before)


def test_the_preview_says_what_is_kept_and_lost_and_writes_nothing(folder):
    stored = (folder / "state" / "tagcast.db").read_bytes()
    text = renamed(plant_text(inputs=list("abce"), every="2min"), "a", "ore")
    plant = write(folder, text.replace("[tags]", '[tags]\ne = { from = "broker", topic = "e" }'))
    assert preview(plant)["y"] == [
        Reason(Change.TAG_RENAMED, ("a", "ore")),
        Reason(Change.INPUT_DROPPED, ("d",)),
        Reason(Change.INPUT_ADDED, ("e",), (40, 40)),
        Reason(Change.SETTINGS_CHANGED, ("every", "inputs")),
    ]
    assert load_sensor(plant, "y").view().results[0].inputs == ("ore", "b", "c", "d")
    other_lab = write(folder, renamed(TEXT, "y", "assay").replace("plant/y", "elsewhere"))
    assert Reason(Change.LAB_REPLACED, ("y",), (40,)) in preview(other_lab)["y"]
    assert (folder / "state" / "tagcast.db").read_bytes() == stored


def test_a_process_that_runs_some_sensors_takes_nothing_from_the_others(folder):
    plant = write(folder, TEXT + TEXT[TEXT.index("[sensors.y]") :].replace("sensors.y", "sensors.twin"))
    with Store(plant.state_dir, ["twin"]) as store:
        adopt(store, plant.only(["twin"]))
        assert (store.has_results("y", "y"), store.has_results("twin", "y")) == (True, False)


def test_each_config_is_kept_without_its_comments_and_its_change_is_in_the_audit_trail(folder):
    limited = "# the password is hunter2\n" + TEXT.replace('"plant/y" }', '"plant/y", limits = [0, 99] }')
    for text in (limited, limited, TEXT):
        with running(folder, text):
            pass
    audit = StoreReader(folder / "state").audit("y", 10)
    assert audit["comment"] == [f"config {number}: changed: tags.y.limits" for number in (2, 3)]
    assert (audit["kind"], audit["who"]) == (["config"] * 2, ["engineer"] * 2)
    assert b"hunter2" not in (folder / "state" / "tagcast.db").read_bytes()
    assert len(tagcast("configs", folder / "plant.toml").out.splitlines()) == 3
    assert write(folder, tagcast("configs", folder / "plant.toml", 2).out) == write(folder, limited)


def test_a_released_store_follows_a_stated_former_name(tmp_path):
    (tmp_path / "state").mkdir()
    shutil.copy(Path(__file__).parent.parent / "fixtures" / "store-v1.db", tmp_path / "state" / "tagcast.db")
    text = renamed(TEXT, "a", "ore", 'formerly = "a", ')
    assert preview(write(tmp_path, TEXT)) == {}
    assert preview(write(tmp_path, text)) == {"y": [Reason(Change.TAG_RENAMED, ("a", "ore"))]}
    with running(tmp_path, text, 10_000) as rig:
        assert {result.inputs[0] for result in rig.sensor.view().results} == {"ore"}
