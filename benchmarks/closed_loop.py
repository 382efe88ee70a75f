"""Simulated plants under advice, with all well and with things wrong, against the best correction from lab results.

Run `python benchmarks/closed_loop.py [CASE...] [--plant NAME] [--seeds N] [--history DAYS] [--model NAME]`.
It exits with 1 if a target is missed.

The correction is a PI rule on each lab result, with a Smith predictor for the moves still on their way. It knows the
true gain and dead time, and is tuned on the very runs that it is scored on. The advice first learns from a history
under that rule. Then the operator takes all advice, and goes back to the rule while it is withheld.
"""

import argparse
import copy
import math
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from loop_plants import PROCESSES, Process
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from tagcast.config import SensorConfig
from tagcast.streamer import Sensor
from tagcast.times import DAY, parse_duration

WELL, HARMLESS = 0.45, 1.3  # targets for the spread over the correction's: on the sinter strand with all well; any
FAULT_DAY, STUCK_DAYS = 1, 5  # after the advice takes over

Readings = dict[str, float]


class Case(NamedTuple):
    """What is wrong. Readings are spoilt from FAULT_DAY on, given the row, the fault's first row, and some noise."""

    gain: float = 1  # times the stated one
    dead_time: float = 1
    stuck: bool = False
    spoil: Callable[[Process, Readings, Readings, float], Readings] | None = None
    faults: tuple[str, ...] = ()  # the simulator's own, throughout
    never_moved: bool = False  # in the history


CASES = {
    "all-well": Case(),
    "passing-faults": Case(faults=("all",)),
    "wrong-sign": Case(gain=-1),
    "gain-too-small": Case(gain=0.1),
    "gain-too-large": Case(gain=10),
    "dead-time-too-short": Case(dead_time=0.25),
    "dead-time-too-long": Case(dead_time=4),
    "never-moved": Case(never_moved=True),
    "never-moved-wrong-sign": Case(never_moved=True, gain=-1),
    "feeder-stuck": Case(stuck=True),
    "unit-changed": Case(spoil=lambda of, row, first, noise: {of.main: row[of.main] * 1.8 + 32}),
    "re-ranged": Case(spoil=lambda of, row, first, noise: {of.main: row[of.main] * 1.2}),
    "tags-swapped": Case(spoil=lambda of, row, first, noise: {of.main: row[of.second], of.second: row[of.main]}),
    "stuck-with-noise": Case(spoil=lambda of, row, first, noise: {of.main: first[of.main] + noise}),
    "failed-to-zero": Case(spoil=lambda of, row, first, noise: {of.main: abs(noise)}),
    "idle-input-retired": Case(spoil=lambda of, row, first, noise: {of.idle: math.nan}),
    "idle-input-off": Case(spoil=lambda of, row, first, noise: {of.idle: 0.0}),
}


class Tuning(NamedTuple):
    """Of the correction."""

    integral: float
    proportional: float
    smith: float  # the share of the moves on their way that is counted on


class Correction:
    """An operator who moves the setpoint at each new result. Times are in rows."""

    def __init__(self, process: Process, tuning: Sequence[float]) -> None:
        self._process, self._advice, self._tuning = process, process.sensor["advice"], Tuning(*tuning)
        self._to_come: list[float] = (1 - process.shown[process.shown < 1]).tolist()
        self._gap, self._sampled, self.setpoint = 0.0, 0, process.setpoint
        self._moves: list[tuple[int, float]] = []

    def wanted(self, value: float, sampled: int) -> float:
        """The setpoint that this result calls for."""
        miss, (low, high) = self._advice["target"] - value, self._advice["limits"]
        if abs(miss) > self._process.typo or sampled < self._sampled:
            return self.setpoint
        integral, proportional, smith = self._tuning
        self._moves = [(when, move) for when, move in self._moves if sampled - when < len(self._to_come)]
        pending = sum(move * self._to_come[max(sampled - when, 0)] for when, move in self._moves)
        before, self._gap, self._sampled = self._gap, miss / self._process.gain - smith * pending, sampled
        return float(min(max(self.setpoint + integral * self._gap + proportional * (self._gap - before), low), high))

    def move(self, setpoint: float, now: int) -> None:
        if setpoint != self.setpoint:
            self._moves.append((now, setpoint - self.setpoint))
            self.setpoint = setpoint


class Run:
    """A plant and its operator, row by row. A copy goes on from the same past."""

    def __init__(self, process: Process, seed: int, faults: Sequence[str], tuning: Sequence[float]) -> None:
        self.process, self.plant, self.operator = process, process.make(seed, faults), Correction(process, tuning)
        self.start, self.scored_from = self.plant.now, process.days * DAY // process.row
        self.gaps: list[float] = []  # to target, as a perfect lab would find it; NaN in a stop
        self.labs: list[tuple[int, int, float]] = []  # rows of the sample and of its arrival, and the value
        self.advised: list[float] = []  # NaN while withheld
        self.withheld: Counter[str] = Counter()  # by the code of the first reason

    def go(self, case: Case, sensors: Sequence[Sensor] = (), known_days: float = math.inf) -> "Run":
        """First the history, whose last `known_days` the sensors see. Called again, the scored days."""
        process, plant, operator, first_row = self.process, self.plant, self.operator, len(self.gaps)
        lab, advice, day = process.sensor["lab"], process.sensor["advice"], DAY // process.row
        fault_row, noise = self.scored_from + FAULT_DAY * day, random.Random(1)
        following, first = False, dict[str, float]()
        for row in range(first_row, first_row + self.scored_from):
            samples = plant.step()
            self.gaps.append(plant.truth()[lab] - advice["target"] if getattr(plant, "running", True) else math.nan)
            spoilt = {advice["tag"]: operator.setpoint} if case.stuck else {}
            if case.spoil and sensors and row >= fault_row:
                readings = {sample.tag: float(sample.value) for sample in samples}
                first = first or readings
                spoilt = case.spoil(process, readings, first, noise.gauss(0, 0.04))
            for sensor in sensors if row >= self.scored_from - known_days * day else ():
                for sample in samples:
                    sensor.add(sample._replace(value=spoilt[sample.tag]) if sample.tag in spoilt else sample, plant.now)
                if not first_row and row % day == day - 1:
                    sensor.advance(plant.now)
            for tag, sampled, value, *_ in samples[len(process.sensor["inputs"]) :]:
                if tag == lab and sampled:
                    self.labs.append(((sampled - self.start) // process.row, row, float(value)))
                    wanted = operator.wanted(float(value), self.labs[-1][0])
                    stays = following or (case.never_moved and not first_row)
                    operator.move(operator.setpoint if stays else wanted, row)
            if first_row and sensors and row % process.followed_every == 0:
                block = sensors[0].advance(plant.now).advice[-1]
                self.advised.append(float(block.advised[-1]))
                if not (following := not math.isnan(self.advised[-1])):
                    self.withheld[block.reasons[-1][0].code] += 1
                operator.move(self.advised[-1] if following else operator.setpoint, row)
            if not (case.stuck and 0 <= row - fault_row < STUCK_DAYS * day):
                plant.write(advice["tag"], operator.setpoint)
        return self

    @property
    def spread(self) -> float:
        """The root mean square gap to target, of all that was made in the scored days."""
        return float(np.sqrt(np.nanmean(np.square(self.gaps[self.scored_from :]))))


def linearised(free: Run) -> Callable[[Sequence[float]], float]:
    """The spread under a tuning, from a run with no control plus the setpoint's linear effect. Quick to search."""
    process, gaps = free.process, np.array(free.gaps)
    dosed = np.cumsum(np.isfinite(gaps))  # the delay does not run in a stop
    late = process.gain * (process.shown - 1)

    def spread(tuning: Sequence[float]) -> float:
        operator, size = Correction(process, tuning), dosed[-1] + len(late) + 2
        moved, missing = np.zeros(size), np.zeros(size)  # the moves, and how much of their effect is yet to come
        for sampled, arrived, value in free.labs:
            before, at = operator.setpoint, dosed[arrived] + 1
            effect = missing[dosed[sampled]] + process.gain * moved[: dosed[sampled] + 1].sum()
            operator.move(operator.wanted(value + effect, sampled), arrived)
            missing[at : at + len(late)] += (operator.setpoint - before) * late
            moved[at] += operator.setpoint - before
        steered = gaps + (missing + process.gain * moved.cumsum())[dosed]
        return float(np.sqrt(np.nanmean(steered[free.scored_from :] ** 2)))

    return spread


def tune(free: Sequence[Run]) -> Tuning:
    """The tuning with the least mean spread, searched from starts without the Smith predictor and with it."""
    plants = [linearised(each) for each in free]
    searches = [
        minimize(
            lambda tuning: np.mean([spread(tuning) for spread in plants]),
            start,
            method="Nelder-Mead",
            options={"xatol": 0.02, "initial_simplex": np.vstack([start, start + np.diag([0.1, 0.1, 0.5])])},
        )
        for start in ((0.2, 0.2, 0.0), (0.05, 0.5, 0.0), (0.4, 0.1, 1.0))
    ]
    return Tuning(*min(searches, key=lambda search: search.fun).x.round(2).tolist())


def stated(process: Process, case: Case, model: str) -> Sensor:
    """A sensor with the case's mistakes in its config."""
    advice: dict[str, Any] = dict(process.sensor["advice"])
    advice["gain"] = sorted(case.gain * end for end in advice["gain"])
    advice["dead_time"] = f"{round(case.dead_time * parse_duration(advice['dead_time']))}ms"
    return Sensor("quality", SensorConfig(**process.sensor | {"model": model, "lab_repeats": "new", "advice": advice}))


class Trial(NamedTuple):
    """One case on one seed."""

    advised: Run
    corrected: float  # the spread under the correction alone


def try_cases(process: Process, cases: dict[str, Case], given: argparse.Namespace) -> dict[str, list[Trial]]:
    """By case, a trial per seed. The cases share their history."""
    first, well = next(iter(cases.values())), Case()
    faults, seeds = first.faults, range(given.first_seed, given.first_seed + given.seeds)
    free = [Run(process, seed, faults, (0, 0, 0)).go(well).go(well) for seed in seeds]
    tuning, trials = tune(free), {name: list[Trial]() for name in cases}
    print(f"With no control the spread is {np.mean([each.spread for each in free]):.3f}. {tuning}", flush=True)
    for seed in seeds:
        sensors = {(case.gain, case.dead_time): stated(process, case, given.model) for case in cases.values()}
        history = Run(process, seed, faults, tuning).go(
            Case(never_moved=first.never_moved), list(sensors.values()), given.history
        )
        stuck = {case.stuck for case in cases.values()}
        corrected = {each: copy.deepcopy(history).go(Case(stuck=each)).spread for each in stuck}
        for name, case in cases.items():
            run = copy.deepcopy(history).go(case, [copy.deepcopy(sensors[case.gain, case.dead_time])])
            trials[name].append(Trial(run, corrected[case.stuck]))
    return trials


def summed_up(trials: Sequence[Trial]) -> tuple[float, str]:
    """The spread over the correction's, and the case's line of the table."""
    advice, correction = np.array([(run.spread, corrected) for run, corrected in trials]).T
    advised = np.array([run.advised for run, _ in trials])
    limits = trials[0].advised.process.sensor["advice"]["limits"]
    to_limit = (np.isin(advised[:, 1:], limits) & (abs(np.diff(advised)) > 0)).any(axis=1)
    withheld = sum((run.withheld for run, _ in trials), Counter[str]())
    why = ", ".join(f"{code} {count / advised.size:.0%}" for code, count in withheld.most_common(3))
    ratio = advice.mean() / correction.mean()
    return ratio, (
        f"{advice.mean():6.3f}{correction.mean():12.3f}{ratio:7.2f}{max(advice / correction):12.2f}"
        f"{to_limit.sum():17}{np.isnan(advised).mean():10.0%}  {why}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--plant", choices=PROCESSES, default="sinter")
    parser.add_argument("--model", default="auto", help="the forecast's model")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=101, help="advice was developed on seeds below 100")
    parser.add_argument("--history", type=float, default=math.inf, help="the days of it that the sensor has seen")
    given = parser.parse_args()
    cases, results, missed = {name: CASES[name] for name in given.cases or CASES}, {}, []
    for history in dict.fromkeys((case.faults, case.never_moved) for case in cases.values()):
        alike = {name: case for name, case in cases.items() if (case.faults, case.never_moved) == history}
        results |= try_cases(PROCESSES[given.plant], alike, given)
    print(f"\n{'Simulated':24}advice  correction  ratio  worst seed  runs to a limit  withheld")
    for name in cases:
        ratio, line = summed_up(results[name])
        print(f"{name:24}{line}")
        if ratio > (WELL if (given.plant, name) == ("sinter", "all-well") else HARMLESS):
            missed.append(name)
    print(
        f"\n{'Missed: ' + ', '.join(missed) if missed else 'All targets are met'}; {time.process_time():.0f} s of CPU"
    )
    return int(bool(missed))


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
