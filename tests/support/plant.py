"""A small made-up plant for tests of the core: quality follows `a` and `b`; `c` and `d` only go along."""

import json
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from tagcast.config import SensorConfig, Tag
from tagcast.events import STATUSES, Record, Sample, Series
from tagcast.replay import backtest
from tagcast.times import MINUTE, parse_time
from tests.support.mqtt import until

START = parse_time("2024-03-11T00:00:00Z")
TAGCAST = [sys.executable, "-m", "tagcast"]


def at(row):
    return START + row * MINUTE


def make_record(rows=900, lab_every=10, seed=0):
    random = np.random.default_rng(seed)
    a, b, c, d = 10 + lfilter([0.3], [1, -0.9], random.normal(size=(4, rows)))
    times = at(np.arange(rows))
    lab = 50 + 2 * (a - 10) - (b - 10) + random.normal(0, 0.05, rows)
    series = {name: Series(times, values) for name, values in zip("abcd", (a, b, c, d), strict=True)}
    return Record(series | {"y": Series(times[::lab_every], lab[::lab_every])}, times)


def changed(record, tag, rows, value):
    """A copy with those entries of a tag set to `value`, or left out if it is None."""
    series = record.series[tag]
    if value is None:
        series = Series(np.delete(series.times, rows), np.delete(series.values, rows))
    else:
        series = replace(series, values=series.values.copy())
        series.values[rows] = value
    return Record(record.series | {tag: series}, record.rows)


def make_config(**settings):
    base = {"lab": "y", "lab_stamp": "sampled", "lab_delay": "5min", "inputs": list("abcd"), "every": "1min"}
    return SensorConfig.model_validate(base | {"model": "linear"} | settings)


def run(record, tags=None, **settings):
    tags = {name: Tag.model_validate(tag) for name, tag in (tags or {}).items()}
    return backtest("y", make_config(**settings), record, tags)


def results_by_key(sensor):
    """In order of arrival."""
    return {result.key: result for result in reversed(sensor.view(10_000).results)}


def verdict(result, row):
    columns = result.columns()
    return STATUSES[columns["status"][row]], columns["reason"][row]


def tagcast(*words, cwd=None):
    return subprocess.run([*TAGCAST, *map(str, words)], capture_output=True, text=True, cwd=cwd, timeout=240)


def plant_text(port=1883, top="", sensor="", **keys):
    """The made-up plant on MQTT. `keys` replace the sensor's own."""
    keys = {"lab_stamp": "sampled", "lab_delay": "5min", "every": "1min", "model": "linear"} | keys
    tags = "\n".join(f'{tag} = {{ from = "broker", topic = "plant/{tag}" }}' for tag in "abcdy")
    settings = "\n".join(f"{key} = {json.dumps(value)}" for key, value in ({"inputs": list("abcd")} | keys).items())
    return f"""{top}
[page]
enabled = false
[connections.broker]
kind = "mqtt"
url = "mqtt://127.0.0.1:{port}"
[tags]
{tags}
[sensors.y]
lab = "y"
publish = [{{ to = "broker", topic = "out/y" }}]
{settings}
{sensor}
"""


def row_samples(record, row, lab_delay=5):
    """What the plant sends at a row: its inputs, then the lab result that is due."""
    samples = []
    for tag, series in record.series.items():
        time = at(row - lab_delay * (tag == "y"))
        samples += [Sample(tag, time, value) for value in series.values[series.times == time].tolist()]
    return samples


class Process:
    """A tagcast command that keeps running. `log` holds what it has printed so far."""

    def __init__(self, *words, cwd=None):
        self.lines = []
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        self.process = subprocess.Popen([*TAGCAST, *map(str, words)], cwd=cwd, **pipes)
        self._reader = threading.Thread(target=lambda: [self.lines.append(line) for line in self.process.stdout])
        self._reader.start()

    @property
    def log(self):
        return "".join(self.lines)

    def wait_for(self, words, seconds=120):
        until(lambda: words in self.log or self.process.poll() is not None, seconds)
        assert words in self.log, self.log

    def stop(self):
        self.process.terminate()
        status = self.process.wait(60)
        self._reader.join()
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        self.process.stdout.close()
