"""What the store does, on SQLite and on PostgreSQL alike."""

import math

import pytest

from tagcast.config import load_config
from tagcast.events import Action, Advice, Forecast, LabResult
from tagcast.store import Store, StoreError, StoreReader
from tests.support.plant import plant_text


def fill(location, count=3, sensor="y", lab="lab"):
    with Store(location) as store, store.transaction():
        results = [LabResult(n, n, float(n), state="learned", sample=str(n)) for n in range(count)]
        store.save_results(sensor, lab, results)


@pytest.fixture(params=["sqlite", "postgres"])
def plant(request, tmp_path):
    table = request.getfixturevalue("postgres").store_table(tmp_path) if request.param == "postgres" else ""
    (tmp_path / "plant.toml").write_text(plant_text(sensor=table))
    return load_config(tmp_path / "plant.toml")


def test_a_sensor_has_one_writer_at_a_time(plant):
    assert not StoreReader(plant).exists()
    with Store(plant, ["y"]), Store(plant, ["z"]):
        for sensors in (None, ["x", "y"]):
            with pytest.raises(StoreError, match="another tagcast"):
                Store(plant, sensors)
    with Store(plant):
        assert StoreReader(plant).exists()


def test_only_the_newest_results_of_the_same_lab_are_loaded(plant):
    fill(plant, 10)
    with Store(plant) as store:
        memory = store.load("y", "lab", 4)
        assert ([result.value for result in memory.results], memory.older) == ([6, 7, 8, 9], {0: 6})
        assert store.load("y", "another lab", 4).results == []


def test_advice_is_stored_with_whether_it_was_followed(plant):
    steps = [(9.0, 9.3), (9.3, 9.6), (9.3, 9.3), (9.3, None), (9.3, 9.0)]
    with Store(plant) as store, store.transaction():
        store.save_messages(Advice(n, "y", "lime", *step, "good", (), "", n + 2) for n, step in enumerate(steps))
    assert StoreReader(plant).advice("y", 0, 9)["followed"] == [1, 0, None, None, None]


def test_a_transaction_that_fails_leaves_nothing(plant):
    with Store(plant) as store:
        with pytest.raises(ZeroDivisionError), store.transaction():
            store.save_event("y", 1, "first", "")
            store.save_event("y", 1 // 0, "second", "")
        with store.transaction():
            store.save_event("y", 2, "third", "")
    assert StoreReader(plant).audit("y", 9)["kind"] == ["third"]


def test_text_stays_text_and_numbers_keep_every_digit(plant):
    text = "'; DROP TABLE audit; -- 100% ? :name 炉温"
    forecast = Forecast(1, text, 0, 0.1 + 0.2, -math.inf, 1e-300, "good", (), 2, heat=text)
    with Store(plant) as store:
        with store.transaction():
            store.save_messages([forecast, forecast])
            store.save_action(text, 1, Action("enter", text, math.nan, who=text, comment="a\0b"))
        assert store.last_messages(text) == [forecast]
    audit = StoreReader(plant).audit(text, 9)
    assert (audit["who"], audit["value"], len(audit["comment"][0])) == ([text], [None], 3)


def test_a_rename_keeps_what_the_new_name_already_has(plant):
    fill(plant, 3, "old")
    fill(plant, 1, "new", "assay")
    with Store(plant) as store, store.transaction():
        store.rename("old", "new", {"lab": "assay"})
    reader = StoreReader(plant)
    assert [reader.results(sensor, "assay", 0, 9)["value"] for sensor in ("new", "old")] == [[0, 1, 2], [0]]


def test_pruning_takes_a_limited_span_off_the_old_end(plant):
    with Store(plant) as store, store.transaction():
        store.save_messages(Forecast(time, "y", 0, 1.0, 0.0, 2.0, "good", (), time) for time in range(10))
        store.prune("y", 0, forecasts_before=5, at_most=3)
        store.prune("y", 0, forecasts_before=4, at_most=3)
    assert StoreReader(plant).forecasts("y", 0, 9)["time"] == [4, 5, 6, 7, 8, 9]
