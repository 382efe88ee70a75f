"""Does the fish swarm give back-propagation a better start than chance, for the same CPU time?

Run `python benchmarks/swarm.py [SEEDS]`. The time that the swarm takes is given to two rivals: one random start with
more epochs, and several shorter random starts, of which the one with the least held-out error is kept.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.metrics import root_mean_squared_error

from tagcast.models import AFSABPRegressor
from tagcast.models.base import Floats

LEARNED = 300  # rows; the rest are the test
RESTARTS = 3


def regimes(seed: int) -> tuple[Floats, Floats]:
    random = np.random.default_rng(seed)
    x = random.normal(size=(1300, 10))
    return x, np.where(x[:, 0] < 0, 3 * x[:, 1], 4 - 2 * x[:, 2]) + random.normal(0, 0.5, len(x))


def ripples(seed: int) -> tuple[Floats, Floats]:
    """A surface with many local minima for a network, where a global search has most to offer."""
    random = np.random.default_rng(seed)
    x = random.uniform(-3, 3, (1300, 2))
    return x, np.sin(2 * x[:, 0]) + np.cos(2 * x[:, 1]) + random.normal(0, 0.1, len(x))


CASES: dict[str, Callable[[int], tuple[Floats, Floats]]] = {
    "Friedman 1, simulated": lambda seed: make_friedman1(1300, noise=1, random_state=seed),
    "Two regimes, simulated": regimes,
    "Ripples, simulated": ripples,
    "Diabetes, real": lambda seed: load_diabetes(return_X_y=True),
}


def trial(inputs: Floats, target: Floats, seed: int) -> list[tuple[float, float]]:
    """The test error and CPU time of the swarm and of each rival."""

    def run(*models: AFSABPRegressor) -> tuple[float, float]:
        start = time.process_time()
        fits = [model.fit(inputs[:LEARNED], target[:LEARNED]) for model in models]
        spent = time.process_time() - start
        best = min(fits, key=lambda model: model.holdout_error_)
        return root_mean_squared_error(target[LEARNED:], best.predict(inputs[LEARNED:])), spent

    def random_starts(count: int, epochs: int) -> tuple[float, float]:
        seeds = range(seed * count, (seed + 1) * count)
        return run(*(AFSABPRegressor(fish=1, iterations=0, epochs=epochs // count, random_state=s) for s in seeds))

    swarm = AFSABPRegressor(random_state=seed)
    result = run(swarm)
    epochs = int(swarm.epochs * result[1] / random_starts(1, swarm.epochs)[1])
    return [result, random_starts(1, epochs), random_starts(RESTARTS, epochs)]


def main(seeds: int) -> None:
    print(f"Test error over the swarm's, geometric mean of {seeds} seeds (± two standard errors); CPU time likewise.")
    print(f"\n| Case | One random start | CPU | Best of {RESTARTS} starts | CPU |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        logs = np.log([trial(*case(seed), seed) for seed in range(seeds)])
        ratios = logs[:, 1:] - logs[:, :1]
        means, doubts = np.exp(ratios.mean(axis=0)), 2 * ratios[:, :, 0].std(axis=0, ddof=1) / np.sqrt(seeds)
        cells = [
            f"{error:.2f} ± {error * doubt:.2f} | {cpu:.2f}" for (error, cpu), doubt in zip(means, doubts, strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
