"""The cache of fitted numbers changes nothing but the time that a start takes."""

import shutil

import numpy as np
import pytest

from tagcast.config import load_config
from tagcast.events import Action, Series
from tagcast.models.online import member
from tagcast.replay.backtest import feed
from tagcast.store import Store
from tagcast.streamer import Sensor
from tagcast.times import MINUTE, SECOND, format_time
from tests.support.engine import RECORD, Rig
from tests.support.plant import at, make_config, plant_text


@pytest.fixture
def fits(monkeypatch):
    started, fit = [], member.fit_and_probe
    monkeypatch.setattr(member, "fit_and_probe", lambda *args: started.append(1) or fit(*args))
    return started


def test_a_restart_gives_the_same_forecasts_with_the_cache_without_it_and_with_a_damaged_one(tmp_path, fits):
    (tmp_path / "plant.toml").write_text(plant_text(model="auto"))
    plant, values, refitted = load_config(tmp_path / "plant.toml"), [], []
    with Store(tmp_path / "kept") as store:
        (rig := Rig(plant, store, at(0) - SECOND)).play(range(360))
        rig.engine.flush()
    for name in ("deleted", "damaged"):
        shutil.copytree(tmp_path / "kept", tmp_path / name)
    shutil.rmtree(tmp_path / "deleted" / "cache")
    next((tmp_path / "damaged" / "cache").iterdir()).write_bytes(b"half")
    for name in ("kept", "deleted", "damaged"):
        fits.clear()
        with Store(tmp_path / name) as store:
            (rig := Rig(plant, store, at(360) - SECOND)).play(range(360, 390))
        values.append(rig.values())
        refitted.append(bool(fits))
    assert refitted == [False, True, True]
    np.testing.assert_allclose(values[1:], [values[0]] * 2, rtol=1e-9)


def test_a_stop_saves_the_fitted_numbers_only_if_a_result_has_come_or_changed(tmp_path, fits):
    (tmp_path / "plant.toml").write_text(plant_text(model="auto"))
    plant = load_config(tmp_path / "plant.toml")

    def run_and_stop(minutes, *actions):
        """Says whether the models were fitted at the start, and whether the cache was written."""
        fits.clear()
        with Store(tmp_path / "state") as store:
            written = []
            write, store.cache.write = store.cache.write, lambda *args: written.append(write(*args))
            (rig := Rig(plant, store, at(minutes.start) - SECOND)).play(minutes)
            refitted = bool(fits)
            for action in actions:
                rig.engine.act("y", action)
                rig.engine.runners["y"].sensor.prepare()
            rig.engine.flush()
        return refitted, bool(written)

    run_and_stop(range(357))
    assert run_and_stop(range(357, 358)) == (False, False)
    assert run_and_stop(range(358, 359), Action("reject", format_time(at(100)))) == (False, True)
    assert run_and_stop(range(359, 370)) == (False, True)


def test_corrections_in_a_row_need_no_new_fits_and_give_what_a_restart_would(fits):
    sensor, labs = Sensor("y", config := make_config(model="auto")), RECORD.series["y"].values
    feed(sensor, RECORD)
    sensor.advance(at(600))
    for place in (56, 57, 58):
        fits.clear()
        sensor.act(Action("enter", value=labs[place] + 0.1, start=at(10 * place)), at(600))
        sensor.prepare()
        assert bool(fits) == (place == 56)
    restarted = Sensor("y", config)
    restarted.restore(sensor.snapshot())
    assert restarted.what_if({"a": 10}).value == pytest.approx(sensor.what_if({"a": 10}).value, rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_corrections_and_rejections_at_random_give_what_a_restart_would(seed):
    random, labs = np.random.default_rng(seed), RECORD.series["y"].values
    advice = {"target": 50, "tag": "a", "limits": [5, 15], "max_step": 0.5, "gain": [1, 3], "dead_time": "0s"}
    feed(sensor := Sensor("y", config := make_config(model="auto", horizons=["5min"], advice=advice)), RECORD)
    for newest in range(25, 66, 2):
        sensor.advance(now := at(10 * newest + 6))
        place = newest - int(random.integers(6))
        entry = Action("enter", value=labs[place] + random.normal(0, 0.05), start=at(10 * place))
        kind = random.choice(["enter", "reject", "reset-bias"], p=[0.7, 0.25, 0.05])
        sensor.act(entry if kind == "enter" else Action(kind, format_time(at(10 * place))), now)
    restarted = Sensor("y", config)
    restarted.restore(sensor.snapshot())
    for tag in "abcd":
        restarted.add_series(tag, Series(RECORD.rows[657:], RECORD.series[tag].values[657:]))
    ours, theirs = (each.advance(now + MINUTE).messages() for each in (sensor, restarted))
    assert len(ours) == 3
    for name in ("value", "upper", "quality_before"):
        numbers = np.array([[getattr(each, name, None) for each in said] for said in (ours, theirs)], float)
        np.testing.assert_allclose(*numbers, rtol=1e-9)
