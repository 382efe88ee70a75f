"""A whole simulated plant, live through mosquitto, with the load generator on the same machine.

Run `python benchmarks/plant.py [--sensors 200] [--minutes 10] [--rates 1] [--then N...] [--learned 520] [--cold]`.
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
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import paho.mqtt.client as paho
import psutil
from core import simulated
from rig import Publisher, cpu, free_port, megabytes, metrics, mosquitto, process, tagcast, total
from threadpoolctl import threadpool_limits

from tagcast.config import Plant, load_config
from tagcast.events import Record, Series
from tagcast.history.priming import prime
from tagcast.replay import backtest
from tagcast.store import Store, copy_store, rename_in_snapshot
from tagcast.streamer import Sensor
from tagcast.times import SECOND, format_time, parse_time

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.postgres import Postgres

EVERY, GRACE, LAB_EVERY, LAB_DELAY = 10, 2, 120, 300  # seconds
RECEIVED = 'connection_events_total.*event="received"'
LONGEST_START, MINUTES_THEN = 600, 2  # seconds to wait for a start; minutes for each count of --then
SLICES = 20  # of each second, over which its values are spread


def write_config(folder: Path, sensors: int, broker: int, page: int) -> Path:
    lines = ["[page]", f'listen = "127.0.0.1:{page}"', "[connections.b]", 'kind = "mqtt"']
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
    series = {f"s0_{tag}": Series(each.times[each.times <= until], each.values[each.times <= until])
              for tag, each in record.series.items()}  # fmt: skip
    first = backtest("s0", plant.sensors["s0"], Record(series, record.rows[record.rows <= until]), keep=True)
    fitted = {}
    with Store(plant.state_dir) as store:
        for number, (name, config) in enumerate(plant.sensors.items()):
            snapshot = deepcopy(first.snapshot)
            snapshot.results = snapshot.results[(lacking := number % 64) :]
            if lacking not in fitted:
                (sensor := Sensor("s0", first.config)).restore(deepcopy(snapshot))
                sensor.prepare()
                fitted[lacking] = sensor.fitted()
            rename_in_snapshot(snapshot, {f"s0_{tag}": f"{name}_{tag}" for tag in record.series})
            prime(
                store,
                [replace(first, name=name, config=config, snapshot=snapshot, forecasts=[], fitted=fitted[lacking])],
                0,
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

    def __init__(self, folder: Path, broker: int, most: int, learned: int) -> None:
        self._folder, self._broker, self._page = folder, broker, free_port()
        self._log, self._seen, self._second = folder / "tagcast.log", [], 0
        now, past = int(time.time()) // EVERY * EVERY, learned * LAB_EVERY
        self._record = simulated(
            (past + 14_400) // EVERY, 10, EVERY * SECOND, LAB_EVERY // EVERY, (now - past) * SECOND
        )
        plant = load_config(write_config(folder, most, broker, self._page))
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
        write_config(self._folder, sensors, self._broker, self._page)
        started = time.time()
        with process(tagcast(self._folder), self._log) as service:
            self._await_values(title, sensors, started)
            yield service

    def take_over(self, sensors: int) -> None:
        """Moves the store to PostgreSQL, and times a standby from the kill of the service that it waits for."""
        with Postgres() as database:
            local = write_config(self._folder, sensors, self._broker, self._page)
            folders = [self._folder / name for name in ("first", "second")]
            for folder in folders:
                folder.mkdir()
                with write_config(folder, sensors, self._broker, free_port()).open("a") as config:
                    config.write(f"\n{database.store_table(folder)}")
            old, new = load_config(local), load_config(folders[0] / "plant.toml")
            copy_store(old, new)
            with Store(old) as files, Store(new) as rows:
                for name in new.sensors:
                    rows.cache.write(name, files.cache.read(name, [0]))
            with process(tagcast(folders[0]), self._log) as first:
                self._await_values("start on PostgreSQL", sensors, time.time())
                with process(tagcast(folders[1]), self._log):
                    while "standing by" not in self._log.read_text():
                        self._send(sensors)
                    first.kill()
                    first.wait()
                    self._await_values("take-over after a kill", sensors, time.time())

    def _await_values(self, title: str, sensors: int, started: float) -> None:
        first_values = {}
        self._seen.clear()
        self._second = int(started)
        while len(first_values) < sensors and self._second < started + LONGEST_START:
            self._send(sensors)
            news, self._seen = self._seen, []
            for at, said in news:
                if said["value"] is not None and at > started + 1:  # an earlier one was still on its way
                    first_values.setdefault(said["sensor"], at)
        took = max(first_values.values(), default=self._second) - started
        print(f"\n{title}: {len(first_values):,} of {sensors:,} publish a value after {took:.0f} s", flush=True)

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


def main(options: argparse.Namespace, folder: Path, broker: int) -> None:
    trial = Trial(folder, broker, max([options.sensors, *options.then]), options.learned)
    if options.standby:
        trial.take_over(options.sensors)
        return
    with trial.running("one sensor alone", 1) as service:
        alone = megabytes(service)
    with trial.running("first start", options.sensors):
        pass
    with trial.running("restart", options.sensors) as service:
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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, mosquitto(Path(scratch)) as port, threadpool_limits(1):
        main(options, Path(scratch), port)
