"""A replay is evidence about the live sensor: the same messages give the same forecasts, statuses and results."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

from tagcast.config import Plant
from tagcast.events import Forecast, Record, Sample, Series
from tagcast.replay import backtest_plant
from tagcast.store import Store
from tagcast.times import MINUTE, SECOND, format_time
from tests.support.engine import Rig
from tests.support.plant import at, changed, make_record, results_by_key

ROWS, DELAY = 170, 20 * MINUTE
# Each way of stamping, with each way of ticking and of treating repeats. The rest is drawn at random.
OPTIONS = [
    options
    for options in itertools.product(
        ("sampled", "reported", "companion"), ("every", "heat", "lab_heat"), ("auto", "new", "ignored")
    )
    if options[:2] != ("companion", "lab_heat")
]


def random_plant(random, folder, stamp, mode, repeats):
    sensor = {"lab": "y", "lab_stamp": stamp, "lab_delay": "20min", "lab_repeats": repeats, "model": "linear"}
    sensor |= {"inputs": ["a", "b", "setpoint", "ratio", "z"]}
    sensor |= {"lab_time": "when"} if stamp == "companion" else {}
    sensor |= {"lab_heat": "y_heat"} if mode == "lab_heat" else {}
    if mode == "every":
        sensor |= {"every": random.choice(["1min", "3min"]), "sample_window": random.choice(["0s", "4min"])}
        sensor |= {"horizons": ["6min"]}
    else:
        sensor |= {"heat": "heat"}
    sensor |= {key: tag for key, tag in (("running", "speed > 0.5"), ("grade", "grade")) if random.random() < 0.4}
    other = {"lab": "z", "lab_stamp": "sampled", "lab_delay": "20min", "inputs": ["a"], "every": "30min"}
    sources = [
        {"from": "plc", "node": "i=1"},
        {"from": "broker", "topic": "t"},
        {"from": "broker", "topic": "t", "on_change": True},
    ]
    names = ("a", "b", "c", "setpoint", "speed", "grade", "heat", "y", "z", "when", "y_heat")
    connections = {
        "plc": {"kind": "opcua", "url": "opc.tcp://127.0.0.1:4840", "security": "none"},
        "broker": {"kind": "mqtt", "url": "mqtt://127.0.0.1:1883"},
    }
    return Plant.model_validate(
        {
            "state_dir": folder,
            "clock": random.choice(["wall", "data"]),
            "connections": connections,  # never opened
            "tags": {name: random.choice(sources) for name in names} | {"ratio": {"calc": "a / c"}},
            "sensors": {"y": sensor, "z": other | {"model": "last-lab"}},
        }
    )


def random_record(random, stamp, mode):
    """With bad and absent samples, a setpoint that comes to rest, a stop, and labs that repeat, err and restamp."""
    record = make_record(ROWS, 4, random.integers(100))
    record = changed(record, "a", random.integers(1, ROWS, 4), random.choice([np.nan, -9999, 80]))
    record = changed(record, "b", np.arange(25) + random.integers(30, 140), None)
    rows, series, lab = np.arange(ROWS), dict(record.series), record.series["y"]
    values = lab.values.round(1)
    for place in random.integers(1, len(values), 6):
        values[place] = values[place - 1]
    values[random.integers(0, len(values), 2)] = random.choice([np.nan, -999, 500], 2)
    again = np.sort(random.choice(len(values), 4, replace=False))
    sampled = np.insert(lab.times, again + 1, lab.times[again] + MINUTE)
    stamps = sampled if stamp == "sampled" else sampled + DELAY
    heats = [f"H{(time - at(0)) // (4 * MINUTE)}" for time in sampled]
    series |= {
        "y": Series(stamps, np.insert(values, again + 1, values[again])),
        "z": Series(at(rows[3::15]), series["d"].values[3::15]),
        "when": Series(stamps, np.full(len(stamps), np.nan), [format_time(time) for time in sampled]),
        "y_heat": Series(stamps, np.full(len(stamps), np.nan), heats),
        "setpoint": Series(at(rows[:60:3]), series["d"].values[:60:3]),
        "speed": Series(at(rows), np.where(abs(rows - random.integers(40, 160)) < 6, 0, 2 + series["d"].values / 50)),
        "grade": Series(at(rows), np.full(ROWS, np.nan), ["fine" if row < 150 else "coarse" for row in rows]),
        "heat": Series(at(rows[::4]), np.full(len(rows[::4]), np.nan), [f"H{row // 4}" for row in rows[::4]]),
    }
    return Record(series, record.rows)


def messages_by_arrival(record, stamp):
    late = {"z": DELAY} | dict.fromkeys(["y", "when", "y_heat"], DELAY * (stamp == "sampled"))
    messages = defaultdict(list)
    for tag, series in sorted(record.series.items(), key=lambda item: item[0] in late):
        for time, value in zip(series.times.tolist(), series.labels or series.values.tolist(), strict=True):
            messages[time + late.get(tag, 0)].append(Sample(tag, time, value))
    return messages


def facts(results, until):
    return [(r.sampled, r.arrived, r.value, r.heat, r.state, r.note) for r in results if r.arrived < until]


@pytest.mark.parametrize(("stamp", "mode", "repeats"), OPTIONS)
def test_the_same_messages_give_the_same_forecasts_statuses_and_results(tmp_path, stamp, mode, repeats):
    random = np.random.default_rng(OPTIONS.index((stamp, mode, repeats)))
    plant, record = random_plant(random, tmp_path, stamp, mode, repeats), random_record(random, stamp, mode)
    messages, end = messages_by_arrival(record, stamp), at(ROWS - 2)
    with Store(tmp_path) as store:
        rig = Rig(plant, store, at(0) - SECOND)
        for row in range(ROWS):
            rig.step(at(row), messages[at(row)])
            rig.step(at(row) + 2 * SECOND)
    replayed = backtest_plant(plant, record)[0]
    live = [each for each in rig.out if isinstance(each, Forecast) and each.sensor == "y"]
    ours, theirs = (
        sorted((each for each in forecasts if each.time < end), key=lambda each: (each.time, each.horizon))
        for forecasts in (live, (each for block in replayed.forecasts for each in block))
    )
    assert [(f.time, f.heat, f.status, f.reasons) for f in ours] == [
        (f.time, f.heat, f.status, f.reasons) for f in theirs
    ]
    numbers = (np.array([(f.value, f.lower, f.upper) for f in each], float) for each in (ours, theirs))
    np.testing.assert_allclose(*numbers, rtol=1e-7)
    assert facts(results_by_key(rig.sensor).values(), end) == facts(replayed.results, end)
    assert sum(each.state == "learned" for each in replayed.results) > 20
