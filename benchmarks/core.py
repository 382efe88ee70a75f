"""How the cost of a sensor grows, and what one live forecast costs. Simulated data.

Run `python benchmarks/core.py [growth] [forecast] [flat]`. Times are CPU time on one thread.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from scipy.signal import lfilter
from sklearn.ensemble import ExtraTreesRegressor
from threadpoolctl import threadpool_limits

from tagcast.adapters.files import write_record
from tagcast.config import SensorConfig
from tagcast.events import Record, Sample, Series
from tagcast.streamer import Sensor
from tagcast.times import DAY, HOUR, MINUTE, parse_time

START = parse_time("2023-01-01T00:00:00Z")
TAGCAST = [sys.executable, "-m", "tagcast"]


def simulated(rows: int, inputs: int, step: int = MINUTE, lab_every: int = 120, start: int = START) -> Record:
    """Smooth random inputs, and a lab that follows three of them: one late, and two not linearly."""
    random, times = np.random.default_rng(0), start + np.arange(rows) * step
    x = [lfilter([0.0865], [1, -0.99654], random.normal(size=rows)).round(4) for _ in range(inputs)]
    lab = np.roll(x[0], 30) + np.tanh(x[1]) * x[2] + random.normal(0, 0.1, rows)
    series = {f"x{place}": Series(times, values) for place, values in enumerate(x)}
    return Record(series | {"lab": Series(times[::lab_every], lab[::lab_every].round(4))}, times)


def cost(command: list[str]) -> tuple[float, float]:
    """CPU seconds and peak MB of a process."""
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def growth() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, base = f"{folder}/plant.csv", None
        for title, days, inputs in (
            ("a year", 365, 10),
            ("ten times the rows", 3650, 10),
            ("ten times the inputs", 365, 100),
        ):
            # In a process of its own, since a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, __file__, "--write", path, str(days), str(inputs)], check=True)
            how = ["--target", "lab", "--lab-delay", "1h", "--out", f"{folder}/out.csv"]
            seconds, megabytes = cost([*TAGCAST, "replay", path, *how])
            base = base or (seconds, megabytes)
            slower, larger = seconds / base[0], megabytes / base[1]
            print(f"{title}: {seconds:.1f} s ({slower:.1f} x), {megabytes:.0f} MB ({larger:.1f} x)")


class Live:
    """A sensor that is fed day by day, so that it holds no more than a live one."""

    def __init__(self, days: int) -> None:
        self.record, self.row = simulated(days * 1440, 10), 0
        self.inputs = [tag for tag in self.record.series if tag != "lab"]
        config = SensorConfig(lab="lab", lab_stamp="sampled", lab_delay="1h", inputs=self.inputs, every="1min")
        self.sensor = Sensor("lab", config)

    def day(self, one_by_one: bool) -> list[float]:
        """One by one, it gives each tick's seconds, from taking in the samples to the finished message."""
        rows, series, seconds = slice(self.row, self.row + 1440), self.record.series, []
        self.row += 1440
        times, labs = self.record.rows[rows].tolist(), series["lab"]
        for place in np.flatnonzero((labs.times >= times[0]) & (labs.times <= times[-1])):
            self.sensor.add(Sample("lab", int(labs.times[place]), labs.values[place]), int(labs.times[place]) + HOUR)
        if not one_by_one:
            for tag in self.inputs:
                self.sensor.add_series(tag, Series(series[tag].times[rows], series[tag].values[rows]))
            self.sensor.advance(times[-1])
            return []
        values = np.column_stack([series[tag].values[rows] for tag in self.inputs]).tolist()
        for now, row in zip(times, values, strict=True):
            started = time.process_time()
            for tag, value in zip(self.inputs, row, strict=True):
                self.sensor.add(Sample(tag, now, value), now)
            self.sensor.advance(now).messages()
            seconds.append(time.process_time() - started)
        return seconds


def forecast() -> None:
    live, random = Live(93), np.random.default_rng(0)
    for _ in range(90):
        live.day(False)
    x = random.normal(size=(1000, 10))
    trees, ours, theirs = ExtraTreesRegressor(50, random_state=0).fit(x, x[:, 0] + x[:, 1] * x[:, 2]), [], []
    for _ in range(3):
        ours += live.day(True)
        for row in x[:300]:
            started = time.process_time()
            trees.predict(row[None])
            theirs.append(time.process_time() - started)
    one, other = np.median(ours), np.median(theirs)
    print(f"one live forecast: {one * 1e3:.2f} ms; ExtraTrees(50) {other * 1e3:.2f} ms; ratio {one / other:.2f}")


def flat() -> None:
    live = Live(365)
    for day in range(1, 366):
        if seconds := live.day(day % 73 == 0):
            megabytes = psutil.Process().memory_info().rss / 2**20
            print(f"day {day}: {np.median(seconds) * 1e3:.2f} ms a tick, {megabytes:.0f} MB")


if __name__ == "__main__":
    parts = {"growth": growth, "forecast": forecast, "flat": flat}
    if sys.argv[1:2] == ["--write"]:
        write_record(simulated(int(sys.argv[3]) * DAY // MINUTE, int(sys.argv[4])), Path(sys.argv[2]))
    else:
        with threadpool_limits(1):
            for name in sys.argv[1:] or parts:
                parts[name]()
