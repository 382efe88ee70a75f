"""The live engine with its store, on a clock that the test moves."""

import json
import logging
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from tagcast.adapters.base import Health
from tagcast.config import load_config
from tagcast.events import Action, Sample
from tagcast.live.engine import router
from tagcast.live.engine.clock import FUTURE
from tagcast.live.engine.engine import Engine
from tagcast.live.engine.runner import SensorRunner
from tagcast.models.base import InlineFitter
from tagcast.replay import backtest_plant
from tagcast.store import Store, StoreReader
from tagcast.streamer import score
from tagcast.times import DAY, HOUR, MINUTE, SECOND, format_time
from tests.support.engine import RECORD, Rig
from tests.support.plant import at, changed, plant_text, results_by_key, run

DATA = 'clock = "data"'
FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture
def start(tmp_path):
    @contextmanager
    def start(row=0, **keys):
        (tmp_path / "plant.toml").write_text(plant_text(**keys))
        plant = load_config(tmp_path / "plant.toml")
        with Store(plant.state_dir) as store:
            yield Rig(plant, store, at(row) - SECOND)

    return start


@pytest.mark.parametrize("top", ["", DATA])
def test_live_equals_replay_under_either_clock(start, top):
    with start(top=top) as rig:
        rig.play(range(300))
    assert len(rig.out) == 300 - bool(top)
    np.testing.assert_allclose(rig.values(), run(RECORD).columns()["value"][: len(rig.out)], rtol=1e-9)


def test_a_tick_waits_for_the_grace_and_takes_nothing_that_came_after_its_time(start):
    with start(model="last-lab") as rig:
        rig.play(range(20))
        rig.step(at(20) + SECOND, [Sample("y", at(19), 51.0)])
        assert rig.out[-1].time == at(19)
        rig.step(at(20) + 2 * SECOND)
        assert (rig.out[-1].time, rig.out[-1].value) == (at(20), RECORD.series["y"].values[1])
        rig.play([21])
        assert rig.out[-1].value == 51


@pytest.mark.parametrize(("model", "top"), [("auto", ""), ("linear", DATA)])
def test_after_a_restart_forecasts_intervals_scores_and_pending_samples_are_as_before(start, model, top):
    with start(model=model, top=top) as rig:
        rig.play(range(603))
        before = score(results_by_key(rig.sensor).values())
    with start(603, model=model, top=top) as rig:
        assert score(results_by_key(rig.sensor).values()) == before
        rig.play(range(603, 640))
        pending = results_by_key(rig.sensor)[format_time(at(600))]
    unbroken = run(RECORD, model=model)
    columns = {name: column[(rig.out[0].time - at(0)) // MINUTE :] for name, column in unbroken.columns().items()}
    width = (columns["upper"] - columns["lower"])[: len(rig.out)]
    assert (abs(rig.values() - columns["value"][: len(rig.out)]) < width / 10).all()
    assert rig.out[0].upper - rig.out[0].lower == pytest.approx(width[0], rel=0.02)
    assert rig.out[0].status == "good"
    assert pending.issued[0].value == pytest.approx(unbroken.results[60].issued[0].value)
    assert pending.pairing.profiles[0][0, 0] == RECORD.series["a"].values[600]


def test_a_changed_config_keeps_what_still_applies(start):
    with start(inputs=["c", "b", "a"]) as rig:
        rig.play(range(500))
    with start(500, inputs=["a", "b", "d"], model="auto", lab_delay="20min", horizons=["5min"]) as rig:
        rig.play(range(500, 600))
        assert [each.state for each in rig.sensor.view().results] == ["learned"] * 60
    now = np.array([forecast.value for forecast in rig.out if forecast.horizon == 0])
    labs = RECORD.series["y"].values
    assert np.std(now[::10] - labs[50:60]) < 0.6 * np.diff(labs).std()


def test_what_operators_did_survives_a_restart_and_is_recorded(start, tmp_path):
    with start(model="last-lab") as rig:
        rig.play(range(300), changed(RECORD, "y", 29, 500.0))
        rig.engine.act("y", Action("exclude", start=at(275), end=at(285), who="shift B", comment="probe fouled"))
        rig.engine.act("y", Action("pause"))
    with start(300, model="last-lab") as rig:
        rig.play([300])
        assert rig.out[-1].value == RECORD.series["y"].values[27]
        assert "held" in rig.out[-1].reason
        rig.play(range(301, 310))
    history = StoreReader(tmp_path / "state")
    assert history.results("y", "y", at(270), at(400))["state"] == ["learned", "excluded", "held", "paused"]
    assert history.audit("y", 10)["comment"] == ["probe fouled", ""]


def test_text_and_far_stamps_are_counted_and_reach_no_model(start, caplog):
    junk = [Sample("a", at(250), "I/O Timeout"), Sample("y", at(244), "nan"), Sample("b", at(250) + 400 * DAY, 3.0)]
    with start(top=DATA) as rig:
        rig.play(range(250))
        rig.step(samples=junk)
        rig.play(range(250, 300))
        assert (rig.engine.counts["text in a numeric tag"], rig.engine.counts[FUTURE]) == (2, 1)
    assert "a: text in a numeric tag" in caplog.text
    np.testing.assert_allclose(rig.values(), run(RECORD).columns()["value"][:299], rtol=1e-9)


def test_a_far_stamp_under_the_wall_clock_is_refused(start):
    with start() as rig:
        rig.play(range(250))
        rig.step(at(250), [Sample("a", at(250) + HOUR, 11.0)])
        rig.step(at(250) + 2 * SECOND)
        assert (rig.engine.counts[FUTURE], rig.out[-1].reason) == (1, "bad quality: a")


def test_the_data_clock_follows_a_real_gap_and_ignores_a_servers_start_up_stamps(start):
    with start(top=DATA, every="1h") as rig:
        rig.step(samples=[Sample(tag, at(0) + 900 * DAY, 0.0, "initial") for tag in "abcd"])
        rig.play(range(61))
        assert rig.engine.now == at(60)
        rig.step(samples=[Sample("a", at(row) + 20 * DAY, 10.0) for row in range(5)])
        assert rig.engine.now == at(4) + 20 * DAY
    assert [forecast.time for forecast in rig.out] == list(range(at(0), at(1) + 20 * DAY, HOUR))


@pytest.mark.parametrize(("row", "warnings"), [(0, 1), (30, 0)])
def test_a_record_that_is_played_again_on_its_old_state_is_pointed_out(start, caplog, row, warnings):
    with start(top=DATA) as rig:
        rig.play(range(30))
    with start(top=DATA) as rig:
        rig.play(range(row, 40))
    assert caplog.text.count("To play a record again") == warnings


def test_clock_jumps_bring_no_flood_no_silence_and_no_loss(start, tmp_path, caplog):
    with start() as rig:
        rig.play(range(300))
        rig.step(at(300) + 3000 * DAY)
        assert len(rig.out) <= 303
        assert rig.out[-1].status == "bad"
        assert rig.engine.counts["ticks missed"] > 1e6
        rig.step(at(301) - SECOND)
        rig.play(range(301, 330))
    assert "behind by" in caplog.text
    assert (rig.out[-1].time, rig.out[-1].status) == (at(329), "good")
    assert len(StoreReader(tmp_path / "state").results("y", "y", 0, at(400))["key"]) == 33


def test_a_large_skew_lowers_the_status(start):
    with start() as rig:
        rig.play(range(250))
        rig.engine.health["broker"] = Health(skew=-3 * MINUTE)
        rig.play([250])
    assert (rig.out[-1].status, rig.out[-1].reason) == ("uncertain", "the clock of broker is 3min behind")


@pytest.mark.parametrize("where", ["connection", "queue"])
def test_more_values_than_can_be_taken_in_lower_the_status_while_it_lasts(start, monkeypatch, where):
    with start() as rig:
        rig.play(range(250))
        rig.engine.health["broker"] = Health(swamped_at=at(250) if where == "connection" else 0)
        monkeypatch.setattr(router, "MAX_QUEUED", 3 if where == "queue" else 100)
        rig.play([250])
        monkeypatch.undo()
        rig.play([251])
    assert [each.status for each in rig.out[-3:]] == ["good", "uncertain", "good"]
    assert rig.out[-2].reason.startswith("tagcast is behind on broker")


SECOND_SENSOR = """
[sensors.z]
lab = "d"
lab_stamp = "sampled"
lab_delay = "0s"
inputs = ["a", "y"]
every = "1min"
model = "linear"
"""


def test_a_failing_sensor_says_so_recovers_and_stops_no_other(start, monkeypatch):
    with start(sensor=SECOND_SENSOR, inputs=["a", "b"]) as rig:
        rig.play(range(255))
        monkeypatch.setattr(rig.sensor._labs, "_update", lambda _: 1 / 0)
        rig.play(range(255, 260))
        assert format_time(at(250)) in results_by_key(rig.sensor)
    ours = [forecast for forecast in rig.out if forecast.sensor == "y"]
    assert [forecast.time for forecast in ours] == [at(row) for row in range(260)]
    assert (ours[255].status, ours[255].value, ours[259].status) == ("bad", None, "good")
    assert "ZeroDivisionError" in ours[255].reason
    assert sum(forecast.sensor == "z" for forecast in rig.out) == 260


def test_a_lab_that_is_another_sensors_input_counts_from_its_arrival(start):
    with start(sensor=SECOND_SENSOR, inputs=["a", "b"]) as rig:
        rig.play(range(100))
        window = rig.engine.runners["z"].sensor._inputs.window
        assert window["value"][window.upto(at(94)) - 1, 1] == RECORD.series["y"].values[8]
    live = np.array([forecast.value for forecast in rig.out if forecast.sensor == "z"], float)
    np.testing.assert_allclose(live, backtest_plant(rig.engine.plant, RECORD)[1].columns()["value"][:100], rtol=1e-6)


def test_the_queue_is_bounded_and_spares_labs(start, monkeypatch, caplog):
    monkeypatch.setattr(router, "MAX_QUEUED", 10)
    caplog.set_level(logging.INFO)
    with start() as rig:
        rig.step(at(1), [*(Sample("a", at(1), 1.0) for _ in range(25)), Sample("y", at(0), 50.0)])
        assert rig.engine.counts["samples dropped"] == 15
    assert "lab result 50 received" in caplog.text


def test_old_inputs_and_forecasts_go_and_lab_results_stay(start, tmp_path):
    with start(top='retention = "1d"\n' + DATA, every="1h", model="last-lab") as rig:
        for hour in range(24 * 9):
            rig.step(samples=[Sample("a", at(60 * hour), 1.0), Sample("y", at(60 * hour), 1.0 + hour % 2)])
    with closing(sqlite3.connect(tmp_path / "state" / "tagcast.db")) as db:
        first = {name: db.execute(f"SELECT min(time) FROM {name}").fetchone()[0] for name in ("inputs", "forecasts")}
        assert db.execute("SELECT min(sampled) FROM results").fetchone()[0] == at(0)
    assert first["forecasts"] >= at(0) + 7 * DAY
    assert first["inputs"] >= at(0) + 2 * DAY


def test_a_store_of_the_first_schema_opens_whole(start, tmp_path):
    """Never regenerate this fixture: it stands for what users have stored."""
    (tmp_path / "state").mkdir()
    shutil.copy(FIXTURES / "store-v1.db", tmp_path / "state" / "tagcast.db")
    expected = json.loads((FIXTURES / "store-v1.json").read_text())
    with start(expected["next_row"]) as rig:
        results = results_by_key(rig.sensor).values()
        assert [[each.sampled, each.value, each.state] for each in results] == expected["results"]
        assert [each.value for each in rig.sensor.view().waiting] == expected["waiting"]
        rig.play([expected["next_row"]])
    assert rig.out[-1].status == "good"
    assert rig.out[-1].value == pytest.approx(expected["truth"], abs=1)
    assert StoreReader(tmp_path / "state").audit("y", 10)["kind"] == expected["audit"]


STEADY = """
[connections.plc]
kind = "opcua"
url = "opc.tcp://127.0.0.1:4840"
security = "none"
[tags.setpoint]
from = "plc"
node = "i=1"
"""


@pytest.mark.parametrize("mishap", ["failure", "clock"])
def test_a_steady_setpoint_is_known_again_after_a_sensor_has_started_anew(start, monkeypatch, mishap):
    with start(sensor=STEADY, inputs=["a", "b", "setpoint"]) as rig:
        rig.step(at(0), [Sample("setpoint", at(0), 7.0, "initial")])
        rig.play(range(255))
        if mishap == "failure":
            monkeypatch.setattr(rig.sensor, "advance", lambda *_: 1 / 0)
        rig.play(range(255 if mishap == "failure" else 251, 265))
        assert [(each.used, each.fault) for each in rig.sensor.view().inputs][-1] == (7.0, None)
    assert (rig.out[-1].time, rig.out[-1].status) == (at(264), "good")


@pytest.mark.parametrize("whole", [True, False])
def test_a_receipt_comes_only_once_the_result_or_its_first_half_is_on_disk(start, tmp_path, whole):
    def kill():
        shutil.copytree(tmp_path / "state", tmp_path / "killed")

    keys = {"sensor": '[tags.when]\nfrom = "broker"\ntopic = "when"', "lab_time": "when", "lab_stamp": "companion"}
    halves = [Sample("y", at(9), 51.5), Sample("when", at(9), format_time(at(4)))]
    with start(**keys) as rig:
        rig.play(range(4))
        for sample in halves[: 1 + whole]:
            rig.engine.router.deliver(sample)
        rig.engine.router.when_stored(kill)
        assert not (tmp_path / "killed").exists()
        rig.step()
    with start(4, top='state_dir = "killed"', **keys) as rig:
        rig.step(samples=halves[1 + whole :])
        rig.step(at(10))
        assert [(each.sampled, each.value) for each in rig.sensor.view().results] == [(at(4), 51.5)]


def five_sensors(folder):
    others = "".join(
        f'[sensors.z{n}]\nlab = "y"\nlab_stamp = "sampled"\nlab_delay = "5min"\nevery = "1min"\ninputs = ["a"]\n'
        for n in range(4)
    )
    (folder / "plant.toml").write_text(plant_text(sensor=others))
    return load_config(folder / "plant.toml")


def test_forecasts_are_published_while_later_sensors_still_tick(tmp_path, monkeypatch):
    def slow_advance(runner, *asked):
        published_before.append(len(rig.out))
        rig.time += 60
        return advance(runner, *asked)

    plant, advance, published_before = five_sensors(tmp_path), SensorRunner.advance, []
    with Store(plant.state_dir) as store:
        (rig := Rig(plant, store, at(0) - SECOND)).play(range(2))
        rig.out.clear()
        monkeypatch.setattr(SensorRunner, "advance", slow_advance)
        rig.step(at(2) + 2 * SECOND)
    assert published_before == [0, 0, 2, 2, 4]
    assert [each.sensor for each in rig.out] == list(plant.sensors)


@pytest.mark.parametrize(("rebuild_takes", "ready"), [(50, 5), (300, 2)])
def test_a_start_gives_the_models_as_much_time_as_the_loading_took(tmp_path, monkeypatch, rebuild_takes, ready):
    def taking(span, method):
        def slow(*given, **named):
            method(*given, **named)
            time[0] += span

        return slow

    plant, time = five_sensors(tmp_path), [at(0)]
    monkeypatch.setattr(SensorRunner, "load", taking(100, SensorRunner.load))
    monkeypatch.setattr(SensorRunner, "rebuild", taking(rebuild_takes, SensorRunner.rebuild))
    with Store(plant.state_dir) as store:
        engine = Engine(plant, store, InlineFitter(), [].extend, lambda: time[0])
        engine.load()
        assert sum(runner.is_ready for runner in engine.runners.values()) == ready


def test_sensors_that_are_starting_take_turns_with_those_that_are_ready(tmp_path, monkeypatch):
    def slow_rebuild(runner):
        rebuild(runner)
        time[0] += 300

    plant, time, rebuild, said = five_sensors(tmp_path), [at(0)], SensorRunner.rebuild, []
    monkeypatch.setattr(SensorRunner, "rebuild", slow_rebuild)
    with Store(plant.state_dir) as store:
        engine = Engine(plant, store, InlineFitter(), said.extend, lambda: time[0])
        engine.load()
        assert engine.step() == 0
        assert [runner.is_ready for runner in engine.runners.values()] == [True, True, False, False, False]
        time[0] = at(1) + 2 * SECOND
        engine.step()
        assert {each.sensor for each in said} == {"y", "z0"}
        assert sum(runner.is_ready for runner in engine.runners.values()) == 4
