"""How long wrong forecasts stay `good` after faults drawn at random, on simulated plants drawn at random.

Run `python benchmarks/random_faults.py [--plants 40] [--first-seed 0]`. To measure another release, run it with that
release's Python. A forecast is wrong if it lies over three half-widths of its band from the true quality.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from tagcast.config import SensorConfig
from tagcast.events import Record, Series
from tagcast.replay import backtest
from tagcast.times import MINUTE, parse_time

KINDS = ("offset", "range", "frozen", "frozen with noise", "zero", "silent", "swapped", "setpoint", "lab repeats")
WRONG = 3  # half-widths
WARM_UP, SLOT, SLOTS = 120, 60, 4  # results before the first fault; results for each fault; faults on each plant
START = parse_time("2024-03-01T00:00:00Z")


@dataclass(frozen=True)
class Fault:
    """Times are in rows."""

    kind: str
    tag: int
    size: float  # in standard deviations of the tag
    onset: int  # how long it takes to set in
    length: int
    starts: list[int]  # one for each time that it comes


class Plant:
    """The quality follows some inputs and a setpoint that rests, each after its own dead time and lag."""

    def __init__(self, seed: int) -> None:
        self.random = random = np.random.default_rng(seed)
        self.minutes = int(random.choice([2, 5, 10]))
        self.lab_rows = int(random.choice([60, 120, 240])) // self.minutes
        self.rows = (WARM_UP + SLOT * SLOTS) * self.lab_rows
        self.active = int(random.integers(2, 5))
        count = self.active + int(random.integers(0, 5))
        shared = self._wander(2 * self.lab_rows)
        ties = random.choice([0, 0.5, 0.9], count)
        own = [self._wander(self.lab_rows * random.uniform(1, 6)) for _ in range(count)]
        moves = np.array([tie * shared + np.sqrt(1 - tie**2) * each for tie, each in zip(ties, own, strict=True)])
        self.levels = random.uniform(8, 40, count)  # each input has a standard deviation of 1
        self.noise = random.uniform(0.01, 0.05, count)
        self.inputs = self.levels[:, None] + moves + self.noise[:, None] * random.normal(size=moves.shape)
        self.setpoint = np.full(self.rows, 9.0)
        gains = random.uniform(0.3, 1, self.active) * random.choice([-1, 1], self.active)
        self.truth = 20 + sum(gain * self._response(moves[tag]) for tag, gain in enumerate(gains))
        self.truth += 0.1 * self._wander(15 * self.lab_rows)
        self.lab_noise = random.normal(0, random.uniform(0.05, 0.2), self.rows)
        self.lab_repeats = np.zeros(self.rows, bool)

    def draw_fault(self, slot: int) -> Fault:
        random, lab_rows = self.random, self.lab_rows
        times = int(random.choice([1, 1, 2, 4]))
        room = 48 * lab_rows // times
        first = (WARM_UP + slot * SLOT) * lab_rows
        return Fault(
            kind=str(random.choice(KINDS)),
            tag=int(random.integers(len(self.inputs))),
            size=random.uniform(1, 6) * random.choice([-1, 1]),
            onset=1 if random.random() < 0.4 else round((2 * lab_rows) ** random.random()),
            length=int(random.uniform(2 * lab_rows, room / 2)),
            starts=[first + each * room + int(random.integers(lab_rows)) for each in range(times)],
        )

    def suffer(self, fault: Fault) -> None:
        """Each fault ends at once, as when an instrument is mended."""
        tag, values = fault.tag, self.inputs[fault.tag]
        share = np.minimum(np.arange(1, fault.length + 1) / fault.onset, 1)
        noise = self.noise[tag] * self.random.normal(size=fault.length)
        moved = np.zeros(self.rows)
        for start in fault.starts:
            rows = slice(start, start + fault.length)
            match fault.kind:
                case "offset":
                    values[rows] += share * fault.size
                case "range":
                    values[rows] *= 1 + share * fault.size / self.levels[tag]
                case "frozen":
                    values[rows] = values[start]
                case "frozen with noise":
                    values[rows] = values[start] + noise
                case "zero":
                    values[rows] = (1 - share) * values[rows] + abs(noise)
                case "silent":
                    values[rows] = np.nan
                case "swapped":
                    self.inputs[[tag, tag - 1], rows] = self.inputs[[tag - 1, tag], rows]
                case "setpoint":
                    moved[rows] = share * fault.size
                case "lab repeats":
                    self.lab_repeats[rows] = True
        self.setpoint += moved
        self.truth += 0.5 * self._response(moved)

    def series(self) -> dict[str, Series]:
        times = START + np.arange(self.rows) * self.minutes * MINUTE
        tags = {f"x{number}": values for number, values in enumerate(self.inputs)} | {"setpoint": self.setpoint}
        return {name: Series(times[~np.isnan(values)], values[~np.isnan(values)]) for name, values in tags.items()}

    def replay(self) -> dict[str, np.ndarray]:
        times, inputs = START + np.arange(self.rows) * self.minutes * MINUTE, self.series()
        results = (self.truth + self.lab_noise)[:: self.lab_rows].round(3)
        for sample in np.flatnonzero(self.lab_repeats[:: self.lab_rows]):
            results[sample] = results[sample - 1]
        series = inputs | {"lab": Series(times[:: self.lab_rows], results)}
        delay = f"{self.lab_rows * self.minutes // 2}min"
        config = SensorConfig(lab="lab", lab_stamp="sampled", lab_delay=delay, inputs=list(inputs))
        return backtest("lab", config, Record(series, times)).columns()

    def _wander(self, rows: float) -> np.ndarray:
        kept = np.exp(-1 / rows)
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], self.random.normal(size=self.rows))

    def _response(self, moves: np.ndarray) -> np.ndarray:
        dead_time = int(self.random.integers(self.lab_rows // 2 + 1))
        kept = np.exp(-1 / self.random.uniform(0.1, self.lab_rows / 4))
        return lfilter([0] * dead_time + [1 - kept], [1, -kept], moves)


def trial(seed: int) -> list[tuple[list[Fault], float, float]]:
    """For each slot of one plant: its faults, the hours wrong and `good`, and the share `good`."""
    plant = Plant(seed)
    slots = [[plant.draw_fault(slot) for _ in range(1 + (plant.random.random() < 0.25))] for slot in range(SLOTS)]
    for faults in slots:
        for fault in faults:
            plant.suffer(fault)
    issued = plant.replay()
    good = issued["status"] == 0
    wrong = good & (abs(issued["value"] - plant.truth) > WRONG * (issued["upper"] - issued["lower"]) / 2)
    wrong, good = (each[WARM_UP * plant.lab_rows :].reshape(SLOTS, -1) for each in (wrong, good))
    return list(zip(slots, wrong.sum(axis=1) * plant.minutes / 60, good.mean(axis=1), strict=True))


def main(seeds: range) -> None:
    """Two faults at once share their hours equally."""
    found = defaultdict(list)
    for seed in seeds:
        for faults, hours, good in trial(seed):
            for fault in faults:
                found[fault.kind].append((hours / len(faults), good))
    found = dict(sorted(found.items())) | {"all": [row for rows in found.values() for row in rows]}
    print(f"{'Kind':18} Faults  Hours wrong and good per 100  Share good")
    for kind, rows in found.items():
        hours, good = np.mean(rows, axis=0)
        print(f"{kind:18} {len(rows):6} {100 * hours:29.0f} {good:11.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    main(range(arguments.first_seed, arguments.first_seed + arguments.plants))
