"""The simulated sinter strand in closed loop: no control, the best correction from lab results, and the advice.

Run `python benchmarks/closed_loop.py [--model NAME] [--seeds N]`. It exits with 1 if a target is missed.

The correction is a PI rule on each lab result, with a Smith predictor for the moves still on their way. It is tuned on
the very runs that it is scored on. The advice first learns from a history under that rule, and then takes over.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from tagcast.config import SensorConfig
from tagcast.events import Sample
from tagcast.simulator import Sinter
from tagcast.simulator.sinter import LIME_GAIN, LIME_LIMITS, SENSORS, TARGET
from tagcast.streamer import Sensor
from tagcast.times import DAY, MINUTE

HISTORY = SCORED = 15 * DAY // MINUTE  # rows
FOLLOWED_EVERY = 15  # minutes: how often the advice is taken
DEAD_TIME = 135  # minutes
TYPO = 0.5  # a result this far from target is ignored by the correction
TARGETS = {"no faults": 0.60, "all faults": 1.0}


class Tuning(NamedTuple):
    integral: float
    proportional: float
    smith: float  # the share of the moves on their way that is counted on


class Correction:
    """An operator who knows the true gain and dead time, and who moves lime at each new result."""

    def __init__(self, tuning: Sequence[float]) -> None:
        self._tuning, self._gap, self._sampled = Tuning(*tuning), 0.0, 0
        self._moves: list[tuple[int, float]] = []
        self.lime = 9.5

    def take(self, value: float, sampled: int, now: int) -> None:
        if abs(TARGET - value) > TYPO or sampled < self._sampled:
            return
        integral, proportional, smith = self._tuning
        self._moves = [(when, move) for when, move in self._moves if when > sampled - (DEAD_TIME + 45) * MINUTE]
        pending = sum(move * min((DEAD_TIME + 45 - (sampled - when) / MINUTE) / 90, 1) for when, move in self._moves)
        gap = (TARGET - value) / LIME_GAIN - smith * pending
        lime = self.lime + integral * gap + proportional * (gap - self._gap)
        lime = min(max(lime, LIME_LIMITS[0]), LIME_LIMITS[1])
        self._moves.append((now, lime - self.lime))
        self.lime, self._gap, self._sampled = lime, gap, sampled


class Run(NamedTuple):
    basicity: np.ndarray  # of each row, as a perfect lab would find it
    running: np.ndarray
    lime: np.ndarray
    labs: list[tuple[int, int, float]]  # rows of the sample and of its arrival, and the value

    @property
    def spread(self) -> float:
        """The root mean square gap to target, of all sinter made in the scored days."""
        return float(np.sqrt(np.mean((self.basicity[HISTORY:][self.running[HISTORY:]] - TARGET) ** 2)))

    @property
    def moves_a_day(self) -> float:
        return float(np.count_nonzero(np.diff(self.lime[HISTORY:])) / (SCORED * MINUTE / DAY))


def run(seed: int, faults: Sequence[str], tuning: Sequence[float], sensor: Sensor | None = None) -> Run:
    plant, correction = Sinter(seed, faults, operator=False), Correction(tuning)
    start, lime, rows, labs = plant.now, correction.lime, [], []
    for row in range(HISTORY + SCORED):
        samples: list[Sample] = plant.step()
        rows.append((plant.truth()["basicity"], plant.running, lime))
        for tag, sampled, value, *_ in samples[10:]:
            if tag == "basicity" and sampled:
                labs.append(((sampled - start) // MINUTE, row, float(value)))
                correction.take(float(value), sampled, plant.now)
        if sensor:
            for sample in samples:
                sensor.add(sample, plant.now)
        if not sensor or row < HISTORY:
            lime = correction.lime
            if sensor and row % 1440 == 1439:
                sensor.advance(plant.now)
        elif row % FOLLOWED_EVERY == 0:
            advised = sensor.advance(plant.now).advice[-1].advised[-1]
            lime = lime if np.isnan(advised) else float(advised)
        plant.write("lime_pct", lime)
    basicity, running, limes = np.array(rows).T
    return Run(basicity, running > 0, limes, labs)


def linearised(free: Run) -> Callable[[Sequence[float]], float]:
    """The spread under a tuning, from a run with no control plus the linear effect of lime. Quick enough to search."""
    dosed = np.cumsum(free.running)  # the delay does not run in a stop
    shown = np.cumsum(np.maximum(0, 45 - abs(np.arange(DEAD_TIME + 46) - DEAD_TIME))) / 45**2

    def spread(tuning: Sequence[float]) -> float:
        correction, settled, rising = Correction(tuning), np.zeros(dosed[-1] + 400), np.zeros(dosed[-1] + 400)
        for sampled, arrived, value in free.labs:
            before, at = correction.lime, dosed[arrived] + 1
            effect = rising[dosed[sampled]] + settled[: dosed[sampled] + 1].sum()
            correction.take(value + effect, sampled * MINUTE, arrived * MINUTE)
            rising[at : at + len(shown)] += LIME_GAIN * (correction.lime - before) * shown
            settled[at + len(shown)] += LIME_GAIN * (correction.lime - before)
        return free._replace(basicity=free.basicity + (rising + settled.cumsum())[dosed]).spread

    return spread


def tune(free: Sequence[Run]) -> Tuning:
    plants = [linearised(each) for each in free]
    starts = [(0.2, 0.2, 0.0), (0.4, 0.1, 1.0)]
    options = {"xatol": 0.01, "fatol": 1e-5}
    searches = [
        minimize(
            lambda tuning: np.mean([spread(tuning) for spread in plants]),
            start,
            method="Nelder-Mead",
            options=options | {"initial_simplex": np.vstack([start, start + np.diag([0.1, 0.1, 0.5])])},
        )
        for start in starts
    ]
    return Tuning(*min(searches, key=lambda search: search.fun).x.round(2).tolist())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="last-lab", help="the forecast's model; the advice has its own")
    parser.add_argument("--seeds", type=int, default=10)
    given = parser.parse_args()
    seeds, missed = range(1, given.seeds + 1), False
    config = SensorConfig(**SENSORS["basicity"] | {"model": given.model, "horizons": [], "lab_repeats": "new"})
    for title, faults in (("no faults", ()), ("all faults", ("all",))):
        free = [run(seed, faults, (0, 0, 0)) for seed in seeds]
        tuning = tune(free)
        corrected = [run(seed, faults, tuning) for seed in seeds]
        advised = [run(seed, faults, tuning, Sensor("basicity", config)) for seed in seeds]
        print(f"\nSimulated, {title}; {tuning}; model {given.model}")
        spreads = np.array([[each.spread for each in runs] for runs in (free, corrected, advised)])
        named = {"no control": free, "lab correction": corrected, "advice": advised}
        for (name, runs), row in zip(named.items(), spreads, strict=True):
            print(f"{name:16}spread {row.mean():.4f}   moves a day {np.mean([each.moves_a_day for each in runs]):.0f}")
        ratio, ratios = spreads[2].mean() / spreads[1].mean(), spreads[2] / spreads[1]
        print(f"advice / lab correction: {ratio:.2f} (seeds: {ratios.min():.2f} to {ratios.max():.2f})", flush=True)
        missed |= ratio > TARGETS[title]
    print(f"\n{'A target was missed' if missed else 'Both targets are met'}; {time.process_time():.0f} s of CPU")
    return int(missed)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
