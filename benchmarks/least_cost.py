"""The simulated sinter strand: basicity on target and tumbler strength in spec, on the least coal.

Run `python benchmarks/least_cost.py [--seeds N]`. It exits with 1 if a target is missed. Three operators go on from one
history, in which the crew sets coal and water:

- The correction moves coal by an integral rule on each tumbler result, and keeps water at its usual value.
- The optimiser knows the plant's equations. It reads the instruments, and filters a bias from the tumbler results.
- The advice is taken every 15 minutes. While it is withheld, the correction takes over.

The first two correct lime by the best PI rule. Each is tuned, on the very runs that it is scored on, for the least coal
with 5% off spec.
"""

import copy
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from closed_loop import Case, Correction, Run, tune
from loop_plants import PROCESSES
from scipy.optimize import brentq, minimize_scalar
from steering import Advisers, arguments, shares
from threadpoolctl import threadpool_limits

from tagcast.config import Tag
from tagcast.simulator.sinter import PRICES, SENSORS, TARGET, Sinter, strength
from tagcast.times import DAY, MINUTE

SPEC, RISK = SENSORS["tumbler"]["spec"][0], 0.05
LEAST_SHARE, MOST_OFF_SPEC = 0.7, 0.07  # the targets
USUAL_COAL, USUAL_WATER, BEST_WATER, COAL_GAIN = 4.0, 1.2, 7.2, 12.0
DEAD_ROWS, FOLLOWED_EVERY, ROWS_A_DAY = 135, 15, DAY // MINUTE

Readings = dict[str, float]


class Score(NamedTuple):
    """Of the scored days."""

    coal: float
    off_spec: float  # the share of the product
    spread: float  # of basicity about its target


class CoalCorrection:
    """Moves coal by a share of each result's gap to an aim."""

    def __init__(self, share: float, margin: float) -> None:
        self._share, self._aim, self.coal = share, SPEC + margin, USUAL_COAL - 0.1

    def hear(self, value: float, row: int) -> None:
        self.coal = min(max(self.coal + self._share * (self._aim - value) / COAL_GAIN, 3.0), USUAL_COAL + 0.05)

    def setpoints(self, readings: Readings, row: int) -> Readings:
        return {"coal_pct": self.coal, "second_water": USUAL_WATER}


class Optimiser:
    """Solves the plant's own equations for the least coal that gives an aim."""

    def __init__(self, share: float, margin: float) -> None:
        self._share, self._aim, self._bias = share, SPEC + margin, 0.0
        self._expected: dict[int, float] = {}  # by the row of the dose, without the bias

    def hear(self, value: float, row: int) -> None:
        expected = self._expected.get((row - DEAD_ROWS) // FOLLOWED_EVERY * FOLLOWED_EVERY)
        if expected is not None:
            self._bias += self._share * (value - expected - self._bias)

    def setpoints(self, readings: Readings, row: int) -> Readings:
        def tumbler(coal: float, water: float) -> float:
            bed = readings["mix_temp"], readings["bed_depth"], readings["strand_speed"]
            return strength(coal, readings["ore_feo"], readings["first_water"] + water, BEST_WATER, *bed, TARGET)

        coal, water = readings["coal_pct"], readings["second_water"]
        water = minimize_scalar(lambda water: -tumbler(coal, water), bounds=(0, 3), options={"xatol": 0.02}).x
        aim, peak = self._aim - self._bias, max(np.arange(3.7, 4.4, 0.05), key=partial(tumbler, water=water))
        coal = brentq(lambda coal: tumbler(coal, water) - aim, 3, peak) if tumbler(peak, water) > aim else peak
        self._expected[row] = tumbler(coal, water)
        return {"coal_pct": coal, "second_water": water}


Rule = CoalCorrection | Optimiser


class Strand:
    """The plant, and the operator who corrects lime. A copy goes on from the same past."""

    def __init__(self, seed: int, tuning: Sequence[float]) -> None:
        self.plant, self._lime = Sinter(seed, operator=False), Correction(PROCESSES["sinter"], tuning)
        self._start, self._row = self.plant.now, 0

    def go(self, days: int, rule: Rule | None = None, advisers: Advisers | None = None) -> Score:
        """With no rule, it is the history: the crew sets coal and water, and the advisers only learn."""
        plant, rows, recent = self.plant, [], deque[list[float]](maxlen=5)
        advised: Readings = {}
        for row in range(self._row, self._row + days * ROWS_A_DAY):
            samples = plant.step()
            inputs, results = samples[:10], samples[10:]
            recent.append([float(sample.value) for sample in inputs])
            rows.append((inputs[1].value, *plant.truth().values()))
            if advisers:
                advisers.add(samples, plant.now)
            for tag, sampled, value, *_ in results:
                at = ((sampled or 0) - self._start) // MINUTE
                if tag == "basicity":
                    wanted = self._lime.wanted(float(value), at)
                    self._lime.move(advised.get("lime_pct", wanted), row)
                elif rule:
                    rule.hear(float(value), at)
            if rule and row % FOLLOWED_EVERY == 0:
                readings = dict(zip((sample.tag for sample in inputs), np.mean(recent, axis=0).tolist(), strict=True))
                setpoints = rule.setpoints(readings, row)
                if advisers:
                    advised = self._follow(advisers, row)
                    setpoints = setpoints | {"second_water": float(inputs[2].value)} | advised
                    assert isinstance(rule, CoalCorrection)
                    rule.coal = setpoints["coal_pct"]
                for tag, value in setpoints.items():
                    plant.write(tag, value)
            elif advisers and not rule and row % ROWS_A_DAY == ROWS_A_DAY - 1:
                advisers.learn(plant.now)
            plant.write("lime_pct", self._lime.setpoint)
        self._row += days * ROWS_A_DAY
        coal, basicity, tumbler = np.array(rows).T
        return Score(coal.mean(), (tumbler < SPEC).mean(), np.sqrt(np.mean((basicity - TARGET) ** 2)))

    def _follow(self, advisers: Advisers, row: int) -> Readings:
        advised = {
            tag: each.advised for tag, each in advisers.advice(self.plant.now).items() if each.advised is not None
        }
        self._lime.move(advised.get("lime_pct", self._lime.setpoint), row)
        return advised


def mean(scores: Sequence[Score]) -> Score:
    return Score(*np.mean(scores, axis=0).tolist())


def tuned(
    kind: Callable[[float, float], Rule], tried: Sequence[float], histories: Sequence[Strand], days: int
) -> tuple[Score, float, float]:
    """The least coal with RISK off spec, and the share and the margin that give it."""
    best = []
    for share in tried:
        margins = np.array([2.4, 2.0, 1.6, 1.3, 1.0])
        scores = np.array([mean([copy.deepcopy(each).go(days, kind(share, m)) for each in histories]) for m in margins])
        off_spec = np.maximum.accumulate(scores[:, 1])
        *score, margin = (float(np.interp(RISK, off_spec, column)) for column in (*scores.T, margins))
        best.append((Score(*score), share, margin))
    return min(best, key=lambda each: (each[0].off_spec > RISK + 1e-9, each[0].coal))


def main() -> int:
    given = arguments(__doc__, history=30, days=20)
    tuning = tune([Run(PROCESSES["sinter"], seed, (), (0, 0, 0)).go(Case()).go(Case()) for seed in given.seeds])
    tables = {name: table | {"horizons": []} for name, table in SENSORS.items()}
    histories, learned = [], []
    for seed in given.seeds:
        histories.append(Strand(seed, tuning))
        learned.append(Advisers(tables, {tag: Tag(price=price) for tag, price in PRICES.items()}))
        histories[-1].go(given.history, advisers=learned[-1])
    correction, *rule = tuned(CoalCorrection, (0.03, 0.1), histories, given.days)
    optimiser, *_ = tuned(Optimiser, (0.2,), histories, given.days)
    runs = [each.go(given.days, CoalCorrection(*rule), own) for each, own in zip(histories, learned, strict=True)]
    advice = mean(runs)

    print(f"{'Simulated':12}   coal  off spec  basicity")
    for name, score in {"correction": correction, "optimiser": optimiser, "advice": advice}.items():
        print(f"{name:12}{score.coal:7.3f}{score.off_spec:10.1%}{score.spread:10.3f}")
    share = (correction.coal - advice.coal) / (correction.coal - optimiser.coal)
    print(f"Advice gets {share:.0%} of the optimiser's saving. Off spec by seed: ", end="")
    print(", ".join(f"{each.off_spec:.0%}" for each in runs))
    print(f"The spread of basicity is {advice.spread / correction.spread:.2f} of the correction's.")
    print(shares(sum((each.codes for each in learned), Counter[str]()), 3), f"\n{time.process_time():.0f} s of CPU")
    return int(share < LEAST_SHARE or advice.off_spec > MOST_OFF_SPEC)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
