"""Simulated exports of awkward shapes, for timing. Each has a lab called `lab`, which follows three of its inputs."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.signal import lfilter

from tagcast.events import Record, Series
from tagcast.times import HOUR, MINUTE

STEP, ROWS_PER_RESULT = 5 * MINUTE, 24
LAB_DELAY = "1h"


@dataclass(frozen=True)
class Export:
    """A record, and the keys that its sensor needs beside its lab and inputs."""

    record: Record
    keys: dict[str, str] = field(default_factory=lambda: {"every": "5min"})

    @property
    def inputs(self) -> list[str]:
        return [tag for tag in self.record.series if tag.startswith("x")]


def smooth(
    results: int, end: int, inputs: int = 10, step: int = STEP, rows_per_result: int = ROWS_PER_RESULT
) -> Record:
    """Inputs that wander, with nothing missing, until `end`."""
    random, rows = np.random.default_rng(0), results * rows_per_result
    times, sampled = end + step * np.arange(-rows, 0), slice(0, -HOUR // step, rows_per_result)
    x = lfilter([0.2], [1, -0.98], random.normal(size=(inputs, rows)))
    lab = 10 + np.roll(x[0], 3) + np.tanh(x[1]) * x[2] + random.normal(0, 0.1, rows)
    series = {f"x{place}": Series(times, (50 + values).round(3)) for place, values in enumerate(x)}
    return Record(series | {"lab": Series(times[sampled], lab[sampled].round(3))}, times)


def wide(results: int, end: int) -> Export:
    """80 inputs."""
    return Export(smooth(results, end, inputs=80))


def gappy(results: int, end: int) -> Export:
    """Each of 20 inputs is missing a tenth of the time, for 15 hours at a stretch."""
    record, random, stretch = smooth(results, end, inputs=20), np.random.default_rng(1), 15 * HOUR // STEP
    for tag in Export(record).inputs:
        stretches = (np.arange(len(record.rows)) + random.integers(stretch)) // stretch
        kept = random.random(stretches[-1] + 1)[stretches] > 0.1
        record.series[tag] = Series(record.rows[kept], record.series[tag].values[kept])
    return Export(record)


def heats(results: int, end: int) -> Export:
    """One row and one result for each heat."""
    record = smooth(results, end, step=2 * HOUR, rows_per_result=1)
    ids = 1000 + np.arange(results)
    record.series["heat"] = Series(record.rows, ids.astype(float), [str(each) for each in ids])
    return Export(record, {"heat": "heat"})


def grades(results: int, end: int) -> Export:
    """10 grades in a random order, each run for eight hours, and each with its own level."""
    record = smooth(results, end)
    grade = np.random.default_rng(1).integers(1, 11, results)[np.arange(len(record.rows)) // (8 * HOUR // STEP)]
    record.series["grade"] = Series(record.rows, grade.astype(float), [f"G{each}" for each in grade])
    lab = record.series["lab"]
    record.series["lab"] = replace(lab, values=lab.values + grade[record.rows.searchsorted(lab.times)] / 10)
    return Export(record, {"every": "5min", "grade": "grade"})


SHAPES = {each.__name__: each for each in (wide, gappy, heats, grades)}
