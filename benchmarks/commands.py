"""Times every command, `evaluate` and each request of the page, on a small export and on one ten times as large.

    python -m benchmarks.commands [SECTION...] [--only WORD...] [--sizes small large] [--results 20]

A command is given as a ratio to the plain replay of the same export, and a request to one live tick of its sensor.
The sections are the shapes of `benchmarks/shapes.py`, and `minutes`, `sinter` and `fixed`. All data is simulated.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil
from threadpoolctl import threadpool_limits

from benchmarks import rig
from benchmarks.rig import Cost
from benchmarks.shapes import LAB_DELAY, SHAPES, Export, smooth
from tagcast import evaluate
from tagcast.adapters.base import wall_time
from tagcast.adapters.files import write_record
from tagcast.config import load_config
from tagcast.config.write import toml_document
from tagcast.events import Record
from tagcast.replay.backtest import feed
from tagcast.streamer import Sensor
from tagcast.times import HOUR, MINUTE, format_time

TAGCAST = [sys.executable, "-m", "tagcast"]
SINTER = Path(__file__).resolve().parents[1] / "examples" / "sinter" / "plant.toml"
EXPORT, PLAIN, TICK = "exports/export.csv", "replay", "one tick"
LEAST_TIME = 0.3  # seconds for which a request is repeated, since a process's CPU time is told in hundredths

Row = tuple[str, str, Cost]  # what was timed, what it is compared with, and its cost
Wanted = Callable[[str], bool]


def tagcast(words: str) -> Cost:
    return rig.measure([*TAGCAST, *words.split()])


def timed(commands: dict[str, str], wanted: Wanted) -> Iterator[Row]:
    for name, words in commands.items():
        if name == PLAIN or wanted(name):
            yield name, PLAIN, tagcast(words)


def write_config(name: str, export: Export, port: int, source: str = "exports", **keys: Any) -> None:
    """With a state of its own. Its tags come from the files in the folder `source`."""
    sensor = {"lab": "lab", "lab_stamp": "sampled", "lab_delay": LAB_DELAY, "inputs": export.inputs, "spec": [8, 12]}
    tables = {
        "state_dir": f"state-{name}",
        "clock": "data",
        "page": {"listen": f"127.0.0.1:{port}"},
        "connections": {"drop": {"kind": "folder", "path": source}},
        "tags": {tag: {"from": "drop"} for tag in export.record.series},
        "sensors": {"lab": sensor | export.keys | keys},
    }
    Path(f"{name}.toml").write_text(toml_document(tables))


def shape(export: Export, wanted: Wanted) -> Iterator[Row]:
    """The replays first, then the commands on a primed state, and last the running service."""
    port = rig.free_port()
    Path("quiet").mkdir()
    write_record(export.record, Path(EXPORT))
    for name in ("plant", "imported", "trained", "copy"):
        write_config(name, export, port)
    write_config("linear", export, port, model="linear")
    write_config("live", export, port, source="quiet")
    replay, heat = f"replay {EXPORT} --config plant.toml", "--heat heat" if "heat" in export.keys else ""
    days = (wall_time() - int(export.record.rows[0])) // (24 * HOUR) + 1
    replays = {
        PLAIN: f"{replay} --out out.csv",
        "replay --explain": f"{replay} --explain parts.csv",
        "replay --report": f"{replay} --report report.html --summary summary.json",
        "replay --sampling": f"{replay} --sampling",
        "compare": f"compare {EXPORT} --config plant.toml --config linear.toml",
        "init": f"init {EXPORT} --target lab --lab-delay {LAB_DELAY} {heat} --out draft.toml",
        "import": f"import imported.toml {EXPORT}",
        "train": f"train trained.toml --since {days}d",
        "check": "check plant.toml --wait 1s",
        "browse": "browse plant.toml",
    }
    yield from timed(replays, wanted)
    if wanted("evaluate"):
        table = pl.read_csv(EXPORT, try_parse_dates=True, infer_schema_length=None)
        yield "evaluate", PLAIN, in_process(lambda: evaluate(table, config="plant.toml").forecasts)
    stored = {
        "import, again": f"import live.toml {EXPORT}",
        "report": "report live.toml --out live.html",
        "what-if": "what-if live.toml x0=50.5",
        "configs": "configs live.toml",
        "backup": "backup live.toml backup.db",
        "copy": "copy live.toml copy.toml",
    }
    requests = {name: request for name, request in page_requests(export).items() if wanted(name)}
    serves = requests or wanted("run") or wanted("reload")
    if serves or any(map(wanted, [*stored, "replay --prime"])):
        yield "replay --prime", PLAIN, tagcast(f"replay {EXPORT} --config live.toml --prime")
    yield from timed(stored, wanted)
    if serves:
        with serving("run live.toml", port) as (service, start):
            yield "run, until the page answers", PLAIN, start
            write_config("live", export, port, source="quiet", spec=[7, 13])
            yield from timed({"reload": "reload live.toml"}, wanted)
            yield TICK, TICK, tick(export.record)
            for name, request in requests.items():
                yield name, TICK, answering(service, partial(request, port))


def page_requests(export: Export) -> dict[str, Callable[[int], bytes]]:
    """By name, each as a function of the page's port."""
    start, lab = format_time(int(export.record.rows[0])), export.record.series["lab"]
    paths = ["", "healthz", "metrics", "api/overview"]
    paths += [f"api/{each}?sensor=lab" for each in ("sensor", "why", "gains", "report")]
    paths += [
        f"api/{each}?sensor=lab&start={start}" for each in ("trend", "history/forecasts.csv", "history/results.csv")
    ]
    requests = {f"GET /{path.partition('?')[0]}": partial(fetch, path=path) for path in paths}
    requests["POST /api/what-if"] = partial(fetch, path="api/what-if", sensor="lab", inputs={"x0": 50.5})
    values = count(float(lab.values[-5]), 0.001)

    def correct(port: int) -> bytes:
        """A recent result, and then asks something that waits for the models."""
        key = json.loads(fetch(port, "api/sensor?sensor=lab"))["results"][4]["key"]
        fetch(port, "api/actions", sensor="lab", kind="correct", key=key, value=round(next(values), 4), who="bench")
        return requests["POST /api/what-if"](port)

    return {**requests, "POST /api/actions": correct}


def fetch(port: int, path: str, **body: Any) -> bytes:
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(f"http://127.0.0.1:{port}/{path}", data, {"content-type": "application/json"})
    with urllib.request.urlopen(request, timeout=300) as answer:
        return answer.read()


@contextmanager
def serving(words: str, port: int) -> Iterator[tuple[psutil.Popen, Cost]]:
    """Gives the process, and what it had cost by the time that its page showed no sensor as starting."""
    began, log = time.monotonic(), Path("service.log")
    with rig.process([*TAGCAST, *words.split()], log) as service:
        while not is_ready(port):
            if service.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.1)
        yield service, Cost(rig.cpu(service), time.monotonic() - began)


def is_ready(port: int) -> bool:
    try:
        return b'"starting"' not in fetch(port, "api/overview")
    except OSError:
        return False


def answering(service: psutil.Popen, request: Callable[[], bytes]) -> Cost:
    """The service's cost for one request."""
    before, began, repeats = rig.cpu(service), time.monotonic(), 0
    while time.monotonic() - began < LEAST_TIME:
        request()
        repeats += 1
    return Cost((rig.cpu(service) - before) / repeats, (time.monotonic() - began) / repeats)


def tick(record: Record) -> Cost:
    """The median over the record's last rows, taken one by one."""
    plant = load_config(Path("plant.toml"))
    sensor = Sensor("lab", plant.sensors["lab"], plant.effective_tags())
    feed(sensor, record)
    first, *times = record.rows[-21:].tolist()
    sensor.advance(first)
    costs = [in_process(lambda now=now: sensor.advance(now).messages()) for now in times]
    return Cost(*np.median(costs, axis=0).tolist())


def in_process(work: Callable[[], object]) -> Cost:
    cpu, wall = time.process_time(), time.monotonic()
    work()
    return Cost(time.process_time() - cpu, time.monotonic() - wall)


def minutes(scale: int, wanted: Wanted) -> Iterator[Row]:
    """30 and 300 days of minute rows."""
    write_record(smooth(360 * scale, wall_time() // HOUR * HOUR, step=MINUTE, rows_per_result=120), Path(EXPORT))
    replay = f"replay {EXPORT} --target lab --lab-delay {LAB_DELAY} --out out.csv"
    yield from timed({PLAIN: replay, "replay --explain": f"{replay} --explain parts.csv"}, wanted)


def sinter(scale: int, wanted: Wanted) -> Iterator[Row]:
    """6 and 60 days of the example: two sensors, two horizons and advice, beside one plain sensor."""
    shutil.copy(SINTER, "plant.toml")
    simulating = tagcast(f"simulate sinter --days {6 * scale} --out {EXPORT}")
    commands = {
        PLAIN: f"replay {EXPORT} --target basicity --lab-delay 50min --exclude tumbler --out out.csv",
        "replay the example": f"replay {EXPORT} --config plant.toml --out out.csv --advice advice.csv",
        "import the example": f"import plant.toml {EXPORT}",
    }
    yield from timed(commands, wanted)
    yield "simulate", PLAIN, simulating


def fixed(scale: int, wanted: Wanted) -> Iterator[Row]:
    """What has no size, beside a replay of the smallest export."""
    if scale == 1:
        write_record(smooth(2, wall_time()), Path(EXPORT))
        yield from timed({PLAIN: f"replay {EXPORT} --target lab --lab-delay {LAB_DELAY}", "--help": "--help"}, wanted)
        if wanted("demo"):
            port = rig.free_port()
            with serving(f"demo sinter --port {port}", port) as (_, start):
                yield "demo, until the page answers", PLAIN, start


def run_section(name: str, scale: int, results: int, wanted: Wanted) -> Iterator[Row]:
    """In a folder of its own."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path(EXPORT).parent.mkdir()
        if name in SHAPES:
            yield from shape(SHAPES[name](results * scale, wall_time() // HOUR * HOUR), wanted)
        else:
            yield from OTHERS[name](scale, wanted)


def print_rows(title: str, rows: Iterator[Row]) -> None:
    costs: dict[str, Cost] = {}
    for what, base, cost in rows:
        if not costs:
            print(f"\n{title:30}{'CPU s':>9}{'ratio':>8}{'in wall time':>14}")
        costs[what] = cost
        ratios = f"{cost.cpu / costs[base].cpu:8.1f}{cost.wall / costs[base].wall:14.1f}"
        print(f"{what:30}{cost.cpu:9.4f}{ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help="default: all")
    parser.add_argument("--only", nargs="+", default=[""], help="the rows whose names hold one of these words")
    parser.add_argument("--sizes", nargs="+", choices=SCALES, default=list(SCALES))
    parser.add_argument("--results", type=int, default=20, help="lab results in the small export of a shape")
    options = parser.parse_args()

    def wanted(name: str) -> bool:
        return any(word in name for word in options.only)

    for name in options.sections or [*SHAPES, *OTHERS]:
        for size in options.sizes:
            print_rows(f"{name}, {size}", run_section(name, SCALES[size], options.results, wanted))


OTHERS = {each.__name__: each for each in (minutes, sinter, fixed)}
SCALES = {"small": 1, "large": 10}

if __name__ == "__main__":
    with threadpool_limits(1):
        main()
