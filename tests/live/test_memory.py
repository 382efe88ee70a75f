"""A live sensor leaves its older rows and results in the store, and behaves as one that holds them all."""

import gc
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from tagcast.config import load_config
from tagcast.events import Action, Sample
from tagcast.history.priming import prime
from tagcast.live.engine.engine import Engine
from tagcast.models.base import InlineFitter
from tagcast.replay import backtest
from tagcast.store import Store
from tagcast.store.archive import StoredArchive
from tagcast.streamer import RESULTS_KEPT, Sensor
from tagcast.times import HOUR, SECOND
from tests.support.engine import Rig
from tests.support.plant import at, changed, make_record, plant_text, results_by_key, row_samples

ROWS = 1400
RECORD = make_record(ROWS + 300)


def primed(folder, record, rows, **settings):
    """A plant whose store holds the record's first rows."""
    (folder / "plant.toml").write_text(plant_text(**settings))
    plant = load_config(folder / "plant.toml")
    for tag, series in record.series.items():
        record = changed(record, tag, np.flatnonzero(series.times >= at(rows - 5 * (tag == "y"))), None)
    with Store(plant.state_dir) as store:
        past = backtest("y", plant.sensors["y"], type(record)(record.series, record.rows[:rows]), keep=True)
        prime(store, [past], 0)
    return plant


class Twins:
    """A live sensor, and one that has loaded all of the same store."""

    def __init__(self, plant, store):
        self.store = store
        self.whole = Sensor("y", plant.sensors["y"], plant.effective_tags())
        self.whole.restore(store.load("y", "y", RESULTS_KEPT))
        self.rig, self.row, self.expected = Rig(plant, store, at(ROWS) - SECOND), ROWS, []

    def play(self, rows, extra=()):
        for row in range(self.row, self.row + rows):
            samples, extra = [*row_samples(RECORD, row), *extra], ()
            self.rig.step(at(row), samples)
            self.rig.step(at(row) + 2 * SECOND)
            for sample in samples:
                self.whole.add(sample, at(row))
            self.expected += self.whole.advance(at(row)).messages()
        self.row += rows

    def act(self, action):
        self.rig.engine.act("y", action)
        self.whole.act(action, self.rig.time)

    def assert_alike(self):
        said = self.rig.out[-len(self.expected) :]
        assert [each.status for each in said] == [each.status for each in self.expected]
        np.testing.assert_allclose([each.value for each in said], [each.value for each in self.expected], rtol=1e-9)
        ours, theirs = results_by_key(self.rig.sensor), results_by_key(self.whole)
        assert [each.state for each in ours.values()] == [each.state for each in theirs.values()]
        stored = self.store.archive("y", "y").pairings(list(ours.values()))
        for (key, result), pairing in zip(theirs.items(), stored, strict=True):
            np.testing.assert_allclose(pairing.profiles[0], result.pairing.profiles[0], rtol=1e-9)
            np.testing.assert_allclose(ours[key].issued[0][:4], result.issued[0][:4], rtol=1e-9)


@pytest.fixture
def twins(tmp_path):
    plant = primed(tmp_path, changed(RECORD, "c", np.arange(300, 340), None), ROWS)
    with Store(plant.state_dir) as store:
        yield Twins(plant, store)


@pytest.mark.parametrize("after", [1, 250])
def test_a_result_that_is_many_hours_late_finds_its_inputs_and_its_forecast(twins, after):
    twins.play(after)
    a, b = (RECORD.series[tag].values[503] - 10 for tag in "ab")
    twins.play(12, [Sample("y", at(503), 50 + 2 * a - b)])
    late = next(each for each in twins.rig.sensor.view().results if each.sampled == at(503))
    assert late.state == "learned"
    assert late.issued[0].value == pytest.approx(late.value, abs=0.3)
    twins.assert_alike()


def test_inputs_that_fill_an_old_gap_serve_a_result_that_comes_later_still(twins):
    missing = RECORD.series["c"].values[300:340]
    twins.play(3, [Sample("c", at(300 + row), value, "historical") for row, value in enumerate(missing.tolist())])
    twins.play(3, [Sample("y", at(335), 50.0)])
    late = next(each for each in twins.rig.sensor.view().results if each.sampled == at(335))
    assert late.pairing.profiles[0][2, 0] == missing[35]
    twins.assert_alike()


def test_an_old_result_that_is_changed_keeps_its_inputs_in_the_store(twins):
    twins.play(2)
    twins.act(Action("enter", value=RECORD.series["y"].values[30] + 0.05, start=at(300)))
    twins.act(Action("exclude", start=at(400), end=at(600)))
    twins.play(12)
    twins.act(Action("include", start=at(400), end=at(600)))
    twins.play(12)
    twins.rig.engine.load()
    twins.assert_alike()


def test_a_move_over_many_hours_can_still_be_explained(twins):
    twins.play(2)
    assert twins.rig.sensor.why_moved(20 * HOUR).change == pytest.approx(twins.whole.why_moved(20 * HOUR).change)


def test_after_a_restart_the_newest_results_have_their_inputs_at_hand_and_the_older_ones_not(tmp_path):
    plant = primed(tmp_path, RECORD, 500)
    with Store(plant.state_dir) as store:
        whole = store.load("y", "y", RESULTS_KEPT).results[::-1]
        held = Rig(plant, store, at(500) - SECOND).sensor.view(RESULTS_KEPT).results[-len(whole) :]
    assert [each.checksum for each in held] == [each.checksum for each in whole]
    assert np.array_equal(held[1].pairing.profiles[0], whole[1].pairing.profiles[0])
    assert (held[-2].is_paired, held[-2].pairing) == (True, None)


def forecasts_after_a_restart(plant, monkeypatch):
    """And how many times older results were read back for them."""
    reads, read = [], StoredArchive.pairings
    with monkeypatch.context() as patch, Store(plant.state_dir) as store:
        patch.setattr(StoredArchive, "pairings", lambda *args: reads.append(1) or read(*args))
        rig = Rig(plant, store, at(ROWS) - SECOND)
        rig.play(range(ROWS, ROWS + 2), RECORD)
        return rig.values(), len(reads)


@pytest.mark.parametrize("change", [None, "value", "profile", "state", "order of inputs"])
def test_the_cache_spares_reading_older_results_unless_one_has_changed(tmp_path, monkeypatch, change):
    (first := tmp_path / "cached").mkdir()
    plant = primed(first, make_record(ROWS, lab_every=4), ROWS, model="linear")
    with Store(plant.state_dir) as store, store.transaction():
        old = store.load("y", "y", RESULTS_KEPT).results[-150]
        match change:
            case "value":
                old.value += 0.5
            case "profile":
                old.pair(replace(old.pairing, profiles={0: old.pairing.profiles[0] + 0.5}))
            case "state":
                old.state = "rejected"
            case "order of inputs":
                old.pair(replace(old.pairing, inputs=old.inputs[::-1]))
        store.save_results("y", "y", [old])
    second = shutil.copytree(first, tmp_path / "plain", ignore=shutil.ignore_patterns("cache"))
    values, reads = forecasts_after_a_restart(plant, monkeypatch)
    assert bool(reads) == bool(change)
    assert np.isfinite(values).any()
    np.testing.assert_allclose(values, forecasts_after_a_restart(load_config(second / "plant.toml"), monkeypatch)[0])


def test_the_cache_follows_a_sensor_that_is_renamed(tmp_path):
    with Store(tmp_path) as store, store.transaction():
        store.cache.write("y", {0: b"now", HOUR: b"ahead"})
        store.rename("y", "z", {})
        assert store.cache.read("z", [0, HOUR]) == {0: b"now", HOUR: b"ahead"}
    assert len(list((tmp_path / "cache").iterdir())) == 2


def test_a_running_sensor_leaves_no_garbage_that_would_wait_for_the_collector(tmp_path):
    rows, record = 4 * RESULTS_KEPT + 100, make_record(4 * RESULTS_KEPT + 200, lab_every=4)
    plant = primed(tmp_path, record, rows, model="auto")
    with Store(plant.state_dir) as store:
        rig = Rig(plant, store, at(rows) - SECOND)
        rig.play(range(rows, rows + 20), record)
        gc.collect()
        gc.disable()
        try:
            rig.play(range(rows + 20, rows + 100), record)  # old results leave the ledger, and the cache is written
            assert gc.collect() == 0
        finally:
            gc.enable()
        assert rig.sensor.view().results[0].sampled > at(rows + 80)


def test_a_sensor_that_has_learned_for_a_long_time_holds_under_four_megabytes(tmp_path):
    plant = primed(tmp_path, make_record(9000, lab_every=4), 9000, model="auto")
    with Store(plant.state_dir) as store:
        tracemalloc.start()
        engine = Engine(plant, store, InlineFitter(), lambda _: None, lambda: at(9000))
        engine.load()
        engine.step()
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert engine.runners["y"].is_ready
        assert len(engine.runners["y"].sensor.view(10_000).results) == RESULTS_KEPT
        assert held < 4 * 2**20
