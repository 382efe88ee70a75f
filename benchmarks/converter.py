"""The simulated converter: the share of heats whose oxygen is foretold within 300 Nm³.

Run `python benchmarks/converter.py [SEEDS]`. The sensor is that of examples/converter/plant.toml. Its rivals are the
static balance, and one least-squares regression on the same inputs, refitted before each heat on the results known.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from tagcast.config import load_config
from tagcast.replay import backtest
from tagcast.simulator import Converter, static_balance

EXAMPLE = Path(__file__).parents[1] / "examples" / "converter" / "plant.toml"
DAYS = 45
UNSCORED = 300  # the first heats
WITHIN = 300  # Nm³


def misses(seed: int) -> dict[str, np.ndarray]:
    """Each method's error against the metered oxygen, on the same heats."""
    plant, record = load_config(EXAMPLE), Converter(seed).record(DAYS)
    names, lab = plant.sensors["oxygen"].inputs, record.series["oxygen"]
    charges = np.column_stack([record.series[name].values for name in names])[record.rows.searchsorted(lab.times)]
    design = np.column_stack([charges, np.ones(len(charges))])

    def sensor(model: str) -> Callable[[int], float]:
        issued = backtest("oxygen", plant.sensors["oxygen"], record, plant.tags, model=model).columns()
        forecasts = dict(zip(issued["time"].tolist(), issued["value"], strict=True))
        return lambda heat: forecasts[lab.times[heat]]

    def regression(heat: int) -> float:
        known = lab.arrived <= lab.times[heat]
        return design[heat] @ np.linalg.lstsq(design[known], lab.values[known])[0]

    methods = {
        "static balance": lambda heat: static_balance(dict(zip(names, charges[heat], strict=True))),
        "single regression": regression,
        "partition": sensor("partition"),
        "auto": sensor("auto"),
    }
    heats = np.arange(UNSCORED, len(charges))
    return {name: np.array([method(heat) for heat in heats]) - lab.values[heats] for name, method in methods.items()}


def main() -> None:
    runs = [misses(seed) for seed in range(1, 1 + int(sys.argv[1] if sys.argv[1:] else 5))]
    print(f"Simulated: {len(runs)} seeds, {sum(len(run['partition']) for run in runs)} heats")
    for name in runs[0]:
        errors = np.concatenate([run[name] for run in runs])
        shares = [(abs(run[name]) <= WITHIN).mean() for run in runs]
        print(
            f"{name:19}within {WITHIN}: {(abs(errors) <= WITHIN).mean():.1%} (seeds: {min(shares):.1%} to "
            f"{max(shares):.1%})   error {np.sqrt(np.mean(errors**2)):.0f} Nm³"
        )
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
