"""A whole simulated plant, live through mosquitto, with the load generator on the same machine.

Run `python benchmarks/plant.py [--sensors 200] [--minutes 10]`. Each sensor runs `auto` on ten inputs of its own,
sent once a second. It ticks every 10 s, and gets a lab result every two minutes. All start from 500 learned results,
so that slow fits fall due during the run.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import paho.mqtt.client as paho
import psutil
from core import simulated
from rig import Publisher, cpu, free_port, metrics, mosquitto, process, tagcast, total
from threadpoolctl import threadpool_limits

from tagcast.adapters.store import Store
from tagcast.config import Plant, load_config
from tagcast.events import Record, Series
from tagcast.replay import backtest
from tagcast.replay.output import prime
from tagcast.times import SECOND, format_time, parse_time

EVERY, GRACE, LAB_EVERY, LAB_DELAY, LEARNED = 10, 2, 120, 300, 500  # seconds, and a count
SLICES = 20  # of each second, over which its values are spread


def write_config(folder: Path, sensors: int, broker: int, page: int) -> Plant:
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
    return load_config(folder / "plant.toml")


def prime_all(plant: Plant, record: Record, until: int) -> None:
    """One sensor is replayed, and the others get copies. Each lacks a few results, so that fits do not coincide."""
    series = {f"s0_{tag}": Series(each.times[each.times <= until], each.values[each.times <= until])
              for tag, each in record.series.items()}  # fmt: skip
    first = backtest("s0", plant.sensors["s0"], Record(series, record.rows[record.rows <= until]), keep=True)
    with Store(plant.state_dir) as store:
        for number, (name, config) in enumerate(plant.sensors.items()):
            state = json.loads(json.dumps(first.memory.state).replace('"s0_', f'"{name}_'))
            memory = replace(first.memory, state=state, inputs=config.inputs)
            results = [replace(result, inputs=config.inputs) for result in first.results[number % 64 :]]
            prime(store, [replace(first, name=name, config=config, results=results, memory=memory, forecasts=[])], 0)


def send_second(publisher: Publisher, record: Record, sensors: int, second: int) -> None:
    row = record.rows.searchsorted(second * SECOND)
    values = [(tag, each.values[row]) for tag, each in record.series.items() if tag != "lab"]
    x, then = record.series, row - LAB_DELAY // EVERY
    lab = round(x["x0"].values[then - 30] + np.tanh(x["x1"].values[then]) * x["x2"].values[then], 4)
    for part in range(SLICES):
        time.sleep(max(second + part / SLICES - time.time(), 0))
        stamp, share = format_time(second * SECOND + part * SECOND // SLICES), range(part, sensors, SLICES)
        publisher.send((f"s{number}/{tag}", value, stamp) for number in share for tag, value in values)
        sampled = format_time((second - LAB_DELAY) * SECOND)
        publisher.send((f"s{number}/lab", lab, sampled) for number in share if (second + number) % LAB_EVERY == 0)


def main(sensors: int, minutes: float, folder: Path, broker: int) -> None:
    page, now, seen = free_port(), int(time.time()) // EVERY * EVERY, []
    plant, past = write_config(folder, sensors, broker, page), LEARNED * LAB_EVERY
    record = simulated((past + 7200) // EVERY, 10, EVERY * SECOND, LAB_EVERY // EVERY, (now - past) * SECOND)
    prime_all(plant, record, now * SECOND)
    listener = paho.Client(paho.CallbackAPIVersion.VERSION2)
    listener.on_message = lambda _client, _data, message: seen.append((time.time(), json.loads(message.payload)))
    listener.connect("127.0.0.1", broker)
    listener.subscribe("out/#")
    listener.loop_start()
    publisher, started = Publisher(broker), time.time()
    with process(tagcast(folder), folder / "tagcast.log") as service:
        while not total(metrics(page), "connection_up") and time.time() < started + 600:
            time.sleep(0.5)
        time.sleep(1)
        second = int(time.time())
        while len({message["sensor"] for _, message in seen[-2 * sensors :]}) < sensors and second < started + 900:
            send_second(publisher, record, sensors, second := second + 1)
        print(f"restart: first forecast after {seen[0][0] - started:.0f} s, all after {time.time() - started:.0f} s")
        first, used, memory = second + 1, cpu(service), 0
        for second in range(first, first + round(minutes * 60) + EVERY):
            send_second(publisher, record, sensors, second)
            if second % 30 == 0:
                memory = max(memory, sum(each.memory_info().rss for each in (service, *service.children())))
        share = (cpu(service) - used) / (time.time() - first)
        time.sleep(2)
        said = metrics(page)
    ticks = [(received, parse_time(message["time"]) / SECOND, message["status"]) for received, message in seen]
    ticks = [tick for tick in ticks if first <= tick[1] < first + minutes * 60]
    waits = np.array([received - tick - GRACE for received, tick, _ in ticks])
    received = total(said, 'connection_events_total.*event="received"')
    dropped = total(said, '.*event="(?:samples )?dropped"')
    print(f"{sensors} sensors, {sensors * 10:,} values a second, {minutes:g} minutes, {psutil.cpu_count()} cores")
    print(f"values: {publisher.sent:,} sent, {received:,.0f} received, {dropped:,.0f} dropped")
    good, (median, slow) = np.mean([tick[2] == "good" for tick in ticks]), np.quantile(waits, [0.5, 0.99])
    print(f"ticks: {len(ticks):,} of {sensors * minutes * 60 / EVERY:,.0f}; {good:.0%} good")
    print(f"from tick and grace to publication: median {median:.2f} s, 99th percentile {slow:.2f} s")
    print(f"CPU: {share:.0%} of one core; memory: {memory / 2**20:,.0f} MB; late fits: {total(said, 'late_fits'):.0f}")
    print(f"warnings of being behind: {(folder / 'tagcast.log').read_text().count('behind')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sensors", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, mosquitto(Path(scratch)) as port, threadpool_limits(1):
        main(options.sensors, options.minutes, Path(scratch), port)
