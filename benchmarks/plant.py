"""A whole simulated plant, live through mosquitto, with the load generator on the same machine.

Run `python benchmarks/plant.py [--sensors 200] [--minutes 10] [--rates 1] [--then N...] [--learned 520] [--cold]`.
`--postgres` keeps the store in PostgreSQL, and `--standby` times a take-over instead.
Each sensor runs `auto` on ten inputs of its own. It ticks every 10 s, and gets a lab result every two minutes. All
start with up to `--learned` results; with 520, slow fits fall due during the run. Each of `--rates` gets its own stage,
with every input sent that many times a second.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import fields, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import paho.mqtt.client as paho
import psutil
from core import simulated
from rig import Publisher, cpu, free_port, megabytes, metrics, mosquitto, process, tagcast, total
from threadpoolctl import threadpool_limits

from tagcast.config import Plant, load_config
from tagcast.events import Record, Series
from tagcast.replay import backtest
from tagcast.snapshot import InputRows, IssuedRows
from tagcast.store import Store, rename_in_snapshot
from tagcast.streamer import Sensor
from tagcast.times import SECOND, format_time, parse_time

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.postgres import Postgres

EVERY, GRACE, LAB_EVERY, LAB_DELAY = 10, 2, 120, 300  # seconds
RECEIVED = 'connection_events_total.*event="received"'
LONGEST_START, MINUTES_THEN = 600, 2  # seconds to wait for a start; minutes for each count of --then
SLICES = 20  # of each second, over which its values are spread
VARIANTS = 64  # of the history, each a result shorter than the last
ROWS = 720  # of inputs, with which each sensor starts

Rows = TypeVar("Rows", InputRows, IssuedRows)


def write_config(folder: Path, sensors: int, broker: int, page: int, database: Postgres | None) -> Path:
    lines = [database.store_table(folder)] if database else []
    lines += ["[page]", f'listen = "127.0.0.1:{page}"', "[connections.b]", 'kind = "mqtt"']
    lines += [f'url = "mqtt://127.0.0.1:{broker}"', "[tags]"]
    for name in (f"s{number}" for number in range(sensors)):
        lines += [
            f'{name}_{tag} = {{ from = "b", topic = "{name}/{tag}" }}' for tag in (*(f"x{n}" for n in range(10)), "lab")
        ]
    for name in (f"s{number}" for number in range(sensors)):
        lines += [f"[sensors.{name}]", f'lab = "{name}_lab"', 'lab_stamp = "sampled"', f'lab_delay = "{LAB_DELAY}s"']
        lines += [f"inputs = {json.dumps([f'{name}_x{n}' for n in range(10)])}", f'every = "{EVERY}s"']
        lines += [f'publish = [{{ to = "b", topic = "out/{name}" }}]']
    (folder / "plant.toml").write_text("\n".join(lines))
    return folder / "plant.toml"


def prime_all(plant: Plant, record: Record, until: int) -> None:
    """One sensor is replayed, and the others get copies. Each lacks a few results, so that fits do not coincide."""
    series = {}
    for tag, each in record.series.items():
        known = each.times <= until - (LAB_DELAY * SECOND if tag == "lab" else 0)
        series[f"s0_{tag}"] = Series(each.times[known], each.values[known])
    first = backtest("s0", plant.sensors["s0"], Record(series, record.rows[record.rows <= until]), keep=True)
    whole, fitted = first.snapshot, {}
    whole.inputs, whole.issued = newest(whole.inputs), {0: newest(whole.issued[0])}
    with Store(plant) as store:
        for number, name in enumerate(plant.sensors):
            lacking = number % VARIANTS
            snapshot = replace(deepcopy(replace(whole, results=[], statements=[])), statements=whole.statements)
            snapshot.results = [replace(each) for each in whole.results[lacking:]]
            if lacking not in fitted:
                (sensor := Sensor("s0", first.config)).restore(deepcopy(snapshot))
                sensor.prepare()
                fitted[lacking] = sensor.fitted()
            rename_in_snapshot(snapshot, {f"s0_{tag}": f"{name}_{tag}" for tag in record.series})
            with store.transaction():
                store.save_snapshot(name, snapshot)
            store.cache.write(name, fitted[lacking])


def newest(rows: Rows) -> Rows:
    """Older rows would only make the set-up slow: a sensor reads them for no result that comes on time."""
    return replace(
        rows, **{each.name: getattr(rows, each.name)[-ROWS:] for each in fields(rows) if each.name != "names"}
    )


def send_second(publisher: Publisher, record: Record, sensors: int, second: int, rate: int = 1) -> None:
    row = record.rows.searchsorted(second * SECOND)
    values = [(tag, each.values[row]) for tag, each in record.series.items() if tag != "lab"]
    x, then = record.series, row - LAB_DELAY // EVERY
    lab = round(x["x0"].values[then - 30] + np.tanh(x["x1"].values[then]) * x["x2"].values[then], 4)
    for part in range(SLICES):
        time.sleep(max(second + part / SLICES - time.time(), 0))
        stamp, share = format_time(second * SECOND + part * SECOND // SLICES), range(part, sensors, SLICES)
        turns = range(part * sensors * rate // SLICES, (part + 1) * sensors * rate // SLICES)
        publisher.send((f"s{turn % sensors}/{tag}", value, stamp) for turn in turns for tag, value in values)
        sampled = format_time((second - LAB_DELAY) * SECOND)
        publisher.send((f"s{number}/lab", lab, sampled) for number in share if (second + number) % LAB_EVERY == 0)


class Trial:
    """The primed plant, its load, and a subscriber to its forecasts."""

    def __init__(self, folder: Path, broker: int, database: Postgres | None, most: int, learned: int) -> None:
        self._folder, self._broker, self._database, self._page = folder, broker, database, free_port()
        self._log, self._seen, self._second = folder / "tagcast.log", [], 0
        now, past = int(time.time()) // EVERY * EVERY, learned * LAB_EVERY
        self._record = simulated(
            (past + 14_400) // EVERY, 10, EVERY * SECOND, LAB_EVERY // EVERY, (now - past) * SECOND
        )
        plant = load_config(write_config(folder, most, broker, self._page, database))
        self.cache = plant.state_dir / "cache"
        prime_all(plant, self._record, now * SECOND)
        self._listener = listener = paho.Client(paho.CallbackAPIVersion.VERSION2)
        listener.on_message = lambda _, __, message: self._seen.append((time.time(), json.loads(message.payload)))
        listener.connect("127.0.0.1", broker)
        listener.subscribe("out/#")
        listener.loop_start()
        self._publisher = Publisher(broker)

    @contextmanager
    def running(self, title: str, sensors: int) -> Iterator[psutil.Popen]:
        """Starts tagcast with the first `sensors`, and keeps the plant going until each has published a value."""
        write_config(self._folder, sensors, self._broker, self._page, self._database)
        started = time.time()
        with process(tagcast(self._folder), self._log) as service:
            self._await_values(title, sensors, started, service)
            yield service

    def take_over(self, sensors: int) -> None:
        """Times a standby from the kill of the service that it waits for."""
        folder = self._folder / "standby"
        folder.mkdir()
        write_config(folder, sensors, self._broker, free_port(), self._database)
        with self.running("first start", sensors) as first, process(tagcast(folder), self._log) as second:
            while "standing by" not in self._log.read_text():
                self._send(sensors)
            first.kill()
            first.wait()
            self._await_values("take-over after a kill", sensors, time.time(), second)

    def _await_values(self, title: str, sensors: int, started: float, service: psutil.Popen) -> None:
        first_values, used = {}, cpu(service)
        self._seen.clear()
        self._second = int(started)
        while len(first_values) < sensors and self._second < started + LONGEST_START:
            self._send(sensors)
            news, self._seen = self._seen, []
            for at, said in news:
                if said["value"] is not None and at > started + 1:  # an earlier one was still on its way
                    first_values.setdefault(said["sensor"], at)
        took = max(first_values.values(), default=self._second) - started
        print(f"\n{title}: {len(first_values):,} of {sensors:,} publish a value after {took:.0f} s")
        print(f"CPU until then: {cpu(service) - used:.1f} s", flush=True)

    def measure(self, service: psutil.Popen, sensors: int, minutes: float, rate: int, alone: float) -> bool:
        """Says whether no value was lost and no tick missed. `alone` is the memory of a service with one sensor."""
        self._log.write_text("")
        time.sleep(1)  # so that all that was sent has been counted
        sent, received = self._publisher.sent, total(metrics(self._page), RECEIVED)
        self._second = int(time.time())
        seconds, used, memory, own = range(self._second + 1, self._second + 1 + round(minutes * 60)), cpu(service), 0, 0
        while self._second < seconds.stop + EVERY:
            self._send(sensors, rate)
            if self._second % 30 == 0:
                memory = max(memory, sum(map(megabytes, (service, *service.children()))))
                own = max(own, megabytes(service))
        share = (cpu(service) - used) / (time.time() - seconds.start)
        time.sleep(1)
        print(f"{sensors:,} sensors, {sensors * 10 * rate:,} values a second, {minutes:g} minutes")
        holds = report(self._seen, seconds, sensors, self._publisher.sent - sent, received, metrics(self._page))
        print(f"CPU: {share:.0%} of one core, of {psutil.cpu_count()}; memory: {memory:,.0f} MB")
        print(f"memory for each sensor beyond the first: {(own - alone) / (sensors - 1):.1f} MB")
        print(f"warnings of being behind: {self._log.read_text().count('behind')}", flush=True)
        return holds

    def _send(self, sensors: int, rate: int = 1) -> None:
        self._second += 1
        send_second(self._publisher, self._record, sensors, self._second, rate)


def main(options: argparse.Namespace, folder: Path, broker: int, database: Postgres | None) -> None:
    trial = Trial(folder, broker, database, max([options.sensors, *options.then]), options.learned)
    if options.standby:
        trial.take_over(options.sensors)
        return
    with trial.running("one sensor alone", 1) as service:
        alone = megabytes(service)
    with trial.running("start", options.sensors) as service:
        for rate in options.rates:
            trial.measure(service, options.sensors, options.minutes, rate, alone)
    for sensors in options.then:
        with trial.running("start", sensors) as service:
            if not trial.measure(service, sensors, MINUTES_THEN, 1, alone):
                break
    if options.cold:
        shutil.rmtree(trial.cache)
        with trial.running("start with no cache", options.sensors):
            pass


def report(seen: list[tuple[float, dict]], seconds: range, sensors: int, sent: int, before: float, said: str) -> bool:
    ticks = [(received, parse_time(message["time"]) // SECOND, message["reason"]) for received, message in seen]
    ticks = [tick for tick in ticks if tick[1] in seconds]
    received = total(said, RECEIVED) - before
    dropped = total(said, '.*event="(?:samples )?dropped"')
    print(f"values: {sent:,} sent, {received:,.0f} received, {dropped:,.0f} dropped")
    doubts = Counter(reason for _, _, reason in ticks if reason)
    print(f"ticks: {len(ticks):,} of {sensors * len(seconds) // EVERY:,}; {doubts.total():,} not good")
    print(*(f"  {count:,} times: {reason}\n" for reason, count in doubts.most_common(2)), end="")
    median, slow = np.quantile([at - tick - GRACE for at, tick, _ in ticks] or [np.nan], [0.5, 0.99])
    print(f"from tick and grace to publication: median {median:.2f} s, 99th percentile {slow:.2f} s")
    print(f"late fits: {total(said, 'late_fits'):.0f}")
    return received >= sent and not dropped and len(ticks) >= sensors * len(seconds) // EVERY


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sensors", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rates", type=int, nargs="+", default=[1])
    parser.add_argument("--then", type=int, nargs="+", default=[], help="larger counts to try, until one breaks")
    parser.add_argument("--learned", type=int, default=520)
    parser.add_argument("--cold", action="store_true", help="in the end, also time a start without the cache")
    parser.add_argument("--standby", action="store_true", help="time only a take-over, with the store in PostgreSQL")
    parser.add_argument("--postgres", action="store_true", help="keep the store in PostgreSQL")
    options = parser.parse_args()
    if options.cold and options.postgres:
        parser.error("--cold deletes the cache's folder, which a store in PostgreSQL does not use")
    with tempfile.TemporaryDirectory() as scratch, mosquitto(Path(scratch)) as port, ExitStack() as held:
        held.enter_context(threadpool_limits(1))
        database = held.enter_context(Postgres()) if options.postgres or options.standby else None
        main(options, Path(scratch), port, database)
