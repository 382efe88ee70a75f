"""The simulated blow: how often a heat misses its windows, under the static balance and under advice.

Run `python benchmarks/charge_advice.py [--seeds N]`. It exits with 1 unless advice misses less often. Both go on from
one history, and blow the same heats. Where advice is withheld, the static balance's amounts are blown.
"""

import copy
import sys
import time
from collections import Counter

import numpy as np
from steering import Advisers, arguments, shares
from threadpoolctl import threadpool_limits

from tagcast.simulator.blow import CARBON_WINDOW, SENSORS, TEMP_WINDOW, Blow
from tagcast.times import DAY


def blow(plant: Blow, days: int, advisers: Advisers | None = None, advised: bool = False) -> list[list[float]]:
    """For each heat, how far its carbon and its temperature end from their aims."""
    gaps, until = [], plant.now + days * DAY
    while plant.now < until:
        samples = plant.step()
        charge = {sample.tag: sample.value for sample in samples}
        if advisers:
            advisers.add(samples, plant.now)
        for tag, advice in advisers.advice(plant.now).items() if advisers and advised else ():
            if advice.advised is not None:
                plant.write(tag, advice.advised)
        samples = plant.step()
        if advisers:
            advisers.add(samples, plant.now)
            advisers.learn(plant.now)
        carbon, temp = plant.truth().values()
        gaps.append([carbon - float(charge["target_carbon"]), temp - float(charge["target_temp"])])
    return gaps


def main() -> int:
    given = arguments(__doc__, history=8, days=10)
    gaps: dict[str, list[list[float]]] = {"static balance": [], "advice": []}
    codes = Counter[str]()
    for seed in given.seeds:
        plant, advisers = Blow(seed), Advisers(SENSORS)
        blow(plant, given.history, advisers)
        plant.melter = False
        gaps["static balance"] += blow(copy.deepcopy(plant), given.days)
        gaps["advice"] += blow(plant, given.days, advisers, advised=True)
        codes += advisers.codes
    misses = {name: abs(np.array(each)) > (CARBON_WINDOW, TEMP_WINDOW) for name, each in gaps.items()}
    print(f"{'Simulated':16}carbon  temperature  either, of {len(gaps['advice'])} heats")
    for name, missed in misses.items():
        print(f"{name:16}{missed[:, 0].mean():6.1%}{missed[:, 1].mean():13.1%}{missed.any(axis=1).mean():8.1%}")
    print(shares(codes, 2), f"\n{time.process_time():.0f} s of CPU")
    return int(misses["advice"].any(axis=1).mean() >= misses["static balance"].any(axis=1).mean())


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
