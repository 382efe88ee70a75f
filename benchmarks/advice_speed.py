"""What joint advice adds to the CPU time of 8 sensors that share 8 setpoints: tick by tick, and in a replay.

Run `python benchmarks/advice_speed.py`. The same sensors run with and without their `advice`.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

from tagcast.config import SensorConfig, Tag
from tagcast.control import AdviceGroup
from tagcast.events import Sample, Series
from tagcast.streamer import Sensor
from tagcast.times import MINUTE

SIZE = 8
LAB_EVERY, LEARNED, REPLAYED, TURN, LIVE = 120, 4800, 4800, 1200, 240  # in ticks
SETPOINTS, FEEDS = [f"u{at}" for at in range(SIZE)], [f"d{at}" for at in range(4)]
TAGS = {tag: Tag(price=1.0 + at) for at, tag in enumerate(SETPOINTS)}


def plant(advised: bool) -> Callable[[int], None]:
    """Gives a function that issues all messages up to a tick. Half of the qualities have a target, and half a spec."""
    random, ticks = np.random.default_rng(0), LEARNED + REPLAYED + LIVE + 1
    moved = random.normal(size=(SIZE, ticks // LAB_EVERY + 1)).repeat(LAB_EVERY, axis=1)[:, :ticks]
    inputs = np.vstack([moved, lfilter([0.1], [1, -0.995], random.normal(size=(len(FEEDS), ticks)))])
    gains, times = 0.3 + 2 * np.eye(SIZE, len(inputs)), np.arange(ticks) * MINUTE
    sensors = []
    for at, own in enumerate(gains):
        moves = [
            {"tag": tag, "limits": [-5, 5], "max_step": 0.3, "gain": [gain / 2, gain * 2], "dead_time": "30min"}
            for tag, gain in zip(SETPOINTS, own.tolist(), strict=False)
        ]
        advice = moves[0] | {"also": moves[1:], "priority": at // 2 + 1} | ({"target": 0.0} if at % 2 else {})
        keys = {"lab": "y", "lab_stamp": "sampled", "lab_delay": "30min", "every": "1min", "spec": [-1, 30]}
        config = SensorConfig(**keys, inputs=SETPOINTS + FEEDS, advice=advice if advised else None)
        sensors.append(Sensor(f"y{at}", config, TAGS, shares_setpoints=True))
        for tag, values in zip(config.inputs, inputs, strict=True):
            sensors[-1].add_series(tag, Series(times, values))
        for tick in range(90, ticks, LAB_EVERY):
            result = float(own @ inputs[:, tick - 30] + random.normal(0, 0.1))
            sensors[-1].add(Sample("y", tick * MINUTE, result), (tick + 30) * MINUTE)
    group = AdviceGroup({each.name: each.config for each in sensors}, TAGS) if advised else None

    def issue(until: int) -> None:
        outlooks = [outlook for each in sensors for outlook in each.advance(until * MINUTE).outlooks]
        if group:
            group.advise(outlooks)

    return issue


def seconds(job: Callable[[], None]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def main() -> None:
    """The two plants take turns, so that a change in the machine's speed meets both alike."""
    plants, end = [plant(advised) for advised in (False, True)], LEARNED + REPLAYED
    for issue in plants:
        issue(LEARNED)
    for name, ends in (("in a replay", range(LEARNED, end + 1, TURN)), ("tick by tick", range(end, end + LIVE + 1))):
        costs = [[seconds(partial(issue, until)) for issue in plants] for until in ends[1:]]
        forecasts, both = np.sum(costs, axis=0) / (ends[-1] - ends[0]) * 1000
        print(f"{name:14}forecasts {forecasts:.2f} ms a tick, and advice {both - forecasts:.2f} ms more")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
