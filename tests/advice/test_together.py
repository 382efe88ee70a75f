"""Sensors that share a setpoint, through replay, the live engine and a closed loop."""

import asyncio
import copy
from contextlib import suppress

import polars as pl
import pytest

import tagcast as api
from tagcast.adapters.files import write_record
from tagcast.config import Plant, load_config
from tagcast.config.write import toml_document
from tagcast.events import Advice, Record
from tagcast.live.loop.closed_loop import close_loops
from tagcast.live.reload import ConfigChange
from tagcast.live.service.service import Service
from tagcast.replay import backtest_plant
from tagcast.simulator import Blow
from tagcast.simulator.addresses import OPCUA_URL, Endpoints
from tagcast.simulator.plant_toml import plant_config
from tagcast.store import Store, StoreReader
from tagcast.times import SECOND
from tests.support.commands import tagcast
from tests.support.dosing import plant_tables
from tests.support.dosing_plc import Plc, give_history
from tests.support.engine import Rig
from tests.support.opcua import in_loop, until
from tests.support.plant import at, make_record, row_samples

ROWS = 330
RECORD = make_record(ROWS)
RECORD = Record(RECORD.series | {"z": RECORD.series["y"]}, RECORD.rows)


def tables(**second):
    """Two sensors of one quality, whose targets pull the setpoint opposite ways."""
    move = {"tag": "a", "limits": [-20, 20], "max_step": 0.5, "gain": [1, 4], "dead_time": "0s"}
    sensor = {"lab_stamp": "sampled", "lab_delay": "5min", "inputs": ["a", "b"], "every": "1min", "model": "linear"}
    sensors = {
        "y": sensor | {"lab": "y", "advice": move | {"target": 45}},
        "z": sensor | {"lab": "z", "advice": move | {"target": 55, "max_step": 0.2}} | second,
    }
    return {"tags": {tag: {} for tag in "abyz"}, "sensors": sensors}


def by_tick(advice, sensor):
    return {each.time: each.advised for each in advice if each.sensor == sensor}


@pytest.mark.parametrize("second", [{}, {"every": "3min", "grace": "10s"}])
def test_live_and_replay_give_both_sensors_the_same_advice(tmp_path, second):
    plant = Plant.model_validate(tables(**second), context={"folder": tmp_path})
    replayed = [each for result in backtest_plant(plant, RECORD) for block in result.advice for each in block]
    with Store(plant.state_dir) as store:
        rig = Rig(plant, store, at(0) - SECOND)
        for row in range(ROWS):
            samples = [each for each in row_samples(RECORD, row) if each.tag != "z"]
            rig.step(at(row), samples + [each._replace(tag="z") for each in samples if each.tag == "y"])
            rig.step(at(row) + 2 * SECOND)
            rig.step(at(row) + 10 * SECOND)
    live = [each for each in rig.out if isinstance(each, Advice)]
    assert by_tick(live, "y") == by_tick(live, "z")
    assert by_tick(replayed, "y") == by_tick(replayed, "z")
    assert by_tick(live, "y") == by_tick(replayed, "y")
    steps = [abs(each.advised - each.current) for each in live if each.advised is not None]
    assert len(steps) > 100
    assert 0.19 < max(steps) <= 0.2


def test_a_failure_of_the_joint_advice_stays_with_its_sensors_and_passes(tmp_path, monkeypatch):
    plant = Plant.model_validate(tables(), context={"folder": tmp_path})
    with Store(plant.state_dir) as store:
        rig = Rig(plant, store, at(0) - SECOND)
        for row in range(20):
            with monkeypatch.context() as patch:
                if row == 10:
                    patch.setattr("tagcast.control.AdviceGroup.advise", lambda *_: 1 / 0)
                rig.step(at(row), row_samples(RECORD, row))
                rig.step(at(row) + 10 * SECOND)
    advice = [each for each in rig.out if isinstance(each, Advice)]
    assert {each.sensor for each in advice if "ZeroDivisionError" in each.reason} == {"y", "z"}
    assert {(each.time, "ZeroDivisionError" in each.reason) for each in advice[-2:]} == {(at(19), False)}


def test_the_commands_and_python_keep_them_together(tmp_path):
    export, config, out = (tmp_path / name for name in ("export.csv", "plant.toml", "advice.csv"))
    write_record(RECORD, export)
    config.write_text(toml_document(tables()))
    tagcast("replay", export, "--config", config, "--advice", out)
    written = pl.read_csv(out, infer_schema_length=None).pivot("sensor", index="time", values="advised").drop_nulls()
    assert len(written) > 50
    assert written["y"].equals(written["z"], check_names=False)
    evaluated = api.evaluate(pl.read_csv(export, infer_schema_length=None), config=config, sensor="z")
    assert evaluated.advice["advised"].drop_nulls().to_list() == written["z"].to_list()
    for command in (["run", config], ["replay", export, "--config", config, "--advice", out]):
        assert "y and z share a setpoint" in tagcast(*command, "--sensors", "y").err
    changed = Plant.model_validate(tables(model="last-lab"), context={"folder": tmp_path})
    assert ConfigChange(load_config(config), changed, {}).coming == ["y", "z"]


def test_a_heat_gets_both_amounts_before_the_blow(tmp_path):
    blow = Blow(seed=1)
    config = plant_config(blow, Endpoints(opcua=OPCUA_URL))
    plant = Plant.model_validate(config, context={"folder": tmp_path})
    out = []
    with Store(plant.state_dir) as store:
        rig = Rig(plant, store, blow.now)
        for _ in range(120):
            rig.step(samples=blow.step())
            rig.step(rig.time + 5 * SECOND)  # the data clock stands still, so the heat is forecast
            out.append({(each.sensor, each.tag): each for each in rig.out if isinstance(each, Advice)})
    charged = [each for each in out[50::2] if all(advice.advised is not None for advice in each.values())]
    assert len(charged) > 5
    for each in charged:
        assert len({advice.time for advice in each.values()}) == 1
        assert each["end_carbon", "oxygen"].advised == each["end_temp", "oxygen"].advised
        assert each["end_carbon", "ore"].advised == each["end_temp", "ore"].advised


@in_loop
async def test_two_loops_write_once_and_hold_and_drop_as_one(tmp_path):
    async with Plc().serving() as plc:
        both = plant_tables(plc.url)
        both["tags"]["aim"] = {"from": "plc", "node": "ns=2;s=aim"}
        both["sensors"]["z"] = copy.deepcopy(both["sensors"]["y"])
        both["sensors"]["z"]["advice"] |= {"target": "aim", "target_limits": [45, 55]}
        both["sensors"]["z"]["advice"]["closed_loop"]["status_node"] = "ns=2;s=status2"
        await plc.set("aim", 50.0)
        plant = Plant.model_validate(both, context={"folder": tmp_path})
        give_history(plant)
        with Service(plant) as service:
            task = asyncio.create_task(service.run([close_loops]))
            try:
                await until(lambda: plc["beat"] > 1)
                await plc.enable()
                await until(lambda: abs(plc["dose"] - 10) < 0.5 and plc["status"] == plc["status2"] == 1)
                assert len(plc.writes) == len(set(plc.writes))
                await plc.set("aim", 99.0)
                await until(lambda: plc["status"] == plc["status2"] == 3)
                await plc.set("dose", 3.0)
                await until(lambda: plc["status"] == plc["status2"] == 2)
                await until(lambda: "loop-dropped" in StoreReader(service.plant.state_dir).audit("z", 50)["kind"])
            finally:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task
    for sensor in "yz":
        kinds = StoreReader(service.plant.state_dir).audit(sensor, 50)["kind"]
        assert {"loop-closed", "loop-holding", "loop-dropped"} <= set(kinds)
