"""Sampling when `sample_due` says so, against a fixed schedule with as many samples, on simulated plants with faults.

Run `python benchmarks/sample_due.py [--plants 12]`. The plants and faults are those of random_faults.py. When sampling
on demand, the routine samples are half as frequent, and one more is taken when due unless another is in the lab.
`--off-spec` takes the extra samples while the chance of being off spec is from 20 to 80% instead.
"""

import argparse
from collections.abc import Callable

import numpy as np
from random_faults import SLOTS, START, WARM_UP, WRONG, Plant

from tagcast.config import SensorConfig
from tagcast.events import Sample
from tagcast.streamer import ForecastBlock, Sensor
from tagcast.times import MINUTE

FIGURES = ("samples", "error", "not good", "wrong and good", "wrong side of spec")


def operate(plant: Plant, routine: np.ndarray, wants_more: Callable[[ForecastBlock], bool] | None) -> np.ndarray:
    """Gives FIGURES for the time after the warm-up. `routine` has the rows of the samples that are taken anyway."""
    step, delay = plant.minutes * MINUTE, plant.lab_rows // 2
    first, limit = WARM_UP * plant.lab_rows, float(np.quantile(plant.truth, 0.85))
    inputs = plant.series()
    settings = {"lab": "lab", "lab_stamp": "sampled", "lab_delay": f"{delay * plant.minutes}min"}
    sensor = Sensor("lab", SensorConfig(**settings, inputs=list(inputs), spec=(-np.inf, limit)))
    for name, series in inputs.items():
        sensor.add_series(name, series)
    sensor.add_ticks(START + np.arange(plant.rows) * step)

    def take(row: int) -> None:
        value = round(plant.truth[row] + plant.lab_noise[row], 3)
        sensor.add(Sample("lab", START + row * step, value), START + (row + delay) * step)
        taken.append(row)

    taken, blocks, waiting = [], [], [*range(0, first, plant.lab_rows), *routine.tolist()]
    looks = range(first, plant.rows, max(plant.lab_rows // 4, 1)) if wants_more else ()
    for row in [*looks, plant.rows - 1]:
        while waiting and waiting[0] <= row:
            take(waiting.pop(0))
        blocks += sensor.advance(START + row * step).forecasts
        if wants_more and row >= taken[-1] + delay and wants_more(blocks[-1]):
            take(row)
    value, lower, upper, status = (
        np.concatenate([getattr(block, name) for block in blocks])[first:]
        for name in ("value", "lower", "upper", "status")
    )
    truth = plant.truth[first:]
    wrong = (status == 0) & (abs(value - truth) > WRONG * (upper - lower) / 2)
    wrong_side = (value > limit) != (truth > limit)
    error = np.sqrt(np.nanmean((value - truth) ** 2))
    return np.array([len(taken) - WARM_UP, error, (status != 0).mean(), wrong.mean(), wrong_side.mean()])


def main(plants: int, off_spec: bool) -> None:
    def wants_more(block: ForecastBlock) -> bool:
        return bool(0.2 < block.off_spec[-1] < 0.8 if off_spec else block.sample_due[-1])

    found = []
    for seed in range(plants):
        plant = Plant(seed)
        for slot in range(SLOTS):
            plant.suffer(plant.draw_fault(slot))
        first = WARM_UP * plant.lab_rows
        on_demand = operate(plant, np.arange(first, plant.rows, 2 * plant.lab_rows), wants_more)
        evenly = np.linspace(first, plant.rows, int(on_demand[0]), endpoint=False).astype(int)
        found.append([on_demand, operate(plant, evenly, None)])
    on_demand, fixed = np.swapaxes(found, 0, 1)
    print(f"{'':20} On demand     Fixed  Plants on which on demand is lower")
    for name, ours, theirs in zip(FIGURES, on_demand.T, fixed.T, strict=True):
        print(f"{name:20} {ours.mean():9.4f} {theirs.mean():9.4f}  {(ours < theirs).sum()} of {plants}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=12)
    parser.add_argument("--off-spec", action="store_true")
    arguments = parser.parse_args()
    main(arguments.plants, arguments.off_spec)
