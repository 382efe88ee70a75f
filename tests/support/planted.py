"""Seeded records whose truth is known: labs with no signal, and labs with planted gains."""

import numpy as np
from scipy.signal import lfilter

from tagcast.config import SensorConfig
from tagcast.events import Record, Series
from tagcast.models.online import lag_edges
from tagcast.models.process import ProcessModel, Results, Setup
from tagcast.models.process.effects import estimate_effects
from tagcast.times import MINUTE, parse_time

START, STEP = parse_time("2024-03-11T00:00:00Z"), 10 * MINUTE
NO_SIGNAL = ("white", "drifting", "stepping", "returning")


def wander(random, shape, memory):
    """Noise of deviation 1, of which the share `memory` lingers from one step to the next."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=shape))


def later(values, steps):
    """The same signal after a dead time."""
    return np.concatenate([np.full(steps, values[0]), values[: len(values) - steps]])


def record_of(inputs, lab, lab_every):
    """`inputs` by name and the lab `y`, each a value per step."""
    times = START + STEP * np.arange(len(lab))
    series = {name: Series(times, values) for name, values in inputs.items()}
    return Record(series | {"y": Series(times[::lab_every], lab[::lab_every])}, times)


def config_for(record, **settings):
    inputs = [name for name in record.series if name not in ("y", settings.get("grade"))]
    base = {"lab": "y", "lab_stamp": "sampled", "lab_delay": "30min", "inputs": inputs}
    return SensorConfig.model_validate(base | settings)


def without_signal(kind, seed, results=300, lab_every=4):
    """Four wandering inputs that have nothing to do with the lab."""
    random = np.random.default_rng(seed)
    inputs = 10 + wander(random, (4, results * lab_every), 0.95)
    level = {
        "white": np.zeros(results),
        "drifting": np.cumsum(random.normal(0, 0.4, results)),
        "stepping": np.cumsum(random.normal(0, 6, results) * (random.random(results) < 0.02)),
        "returning": 2 * wander(random, results, 0.7),
    }[kind]
    lab = 50 + level + random.normal(size=results)
    return record_of(dict(zip("abcd", inputs, strict=True)), lab.repeat(lab_every), lab_every)


PLANTED = ("plain", "correlated", "curved", "drifting", "lagged", "controlled")


def with_gains(kind, seed, results=400, lab_every=6):
    """A record, and each input's true gain at its mean and its dead time in steps. `d` does nothing."""
    random = np.random.default_rng(seed)
    steps = results * lab_every
    a, b, c, d = wander(random, (4, steps), 0.95)
    if kind == "correlated":
        b, d = 0.8 * a + 0.6 * b, 0.7 * c + 0.7 * d
    acting = {"a": 2 * later(a, 6), "b": -later(b, 6 if kind == "correlated" else 13), "c": 0.5 * c}
    truth = {"a": (2.0, 6), "b": (-1.0, 6 if kind == "correlated" else 13), "c": (0.5, 0)}
    if kind == "curved":
        acting |= {"a": later(2 * a + 0.5 * a**2, 6), "b": -1.5 * np.tanh(later(b, 13) / 1.5)}
        truth |= {"a": (2 + a.mean(), 6), "b": (-1 / np.cosh(b.mean() / 1.5) ** 2, 13)}
    if kind == "lagged":
        acting["a"], truth["a"] = lfilter([0.2], [1, -0.8], later(2 * a, 4)), (2.0, 7)
    disturbance = random.normal(0, 0.3, steps)
    if kind in ("drifting", "controlled"):
        disturbance += wander(random, steps, 0.995)
    lab = sum(acting.values()) + disturbance
    if kind == "controlled":  # an operator corrects `a` from each result
        moved = np.zeros(steps)
        for step in range(6, steps - 3, lab_every):
            lab[step] += 2 * moved[step - 6]
            moved[step + 3 :] -= 0.15 * lab[step]
        a = a + moved
    inputs = {"a": 10 + a, "b": 200 + 20 * b, "c": 0.5 + c / 100, "d": 10 + d}
    units = {"a": 1, "b": 20, "c": 0.01}
    return record_of(inputs, 50 + lab, lab_every), {
        tag: (gain / units[tag], late) for tag, (gain, late) in truth.items()
    }


def profiles_of(table, rows, edges):
    """`table` has a row for each input, and `edges` count in its columns."""
    past = table[:, np.maximum(rows[:, None] - np.arange(edges[-1]), 0)]
    return (np.add.reduceat(past, edges[:-1], axis=2) / np.diff(edges)).transpose(1, 0, 2)


def effects_of(record):
    """The effects that a sensor would find, without the cost of running one."""
    lab, edges = record.series["y"], lag_edges(1, 3)
    table = np.array([series.values for name, series in record.series.items() if name != "y"])
    rows = record.rows.searchsorted(lab.times)
    profiles = profiles_of(table, rows, edges)
    return dict(zip(record.series, fitted_effects(profiles, lab.values, lab.times, edges * STEP), strict=False))


def fitted_effects(profiles, values, times, ages, is_log=False):
    results = Results(times, profiles, values, np.ones(len(values)), np.ones(profiles.shape[1], bool))
    setup = Setup(ages, is_log=is_log)
    return estimate_effects(ProcessModel(results, setup), results, setup, np.exp if is_log else np.asarray)
