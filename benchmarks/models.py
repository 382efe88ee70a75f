"""The batch models' speed against their peers, in CPU time on one thread. Needs the greytheory package.

Run `python benchmarks/models.py`. It exits with 1 if a target is missed.
"""

import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from itertools import cycle

import numpy as np
from greytheory import GreyGM11
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge
from threadpoolctl import threadpool_limits

from tagcast.models import GM11, AFSABPRegressor, LSSVMRegressor, PartitionRegressor, RollingLSSVM

PAPER_SECONDS = 0.012  # the tumbler-strength paper's time for one prediction
WINDOW = 500


def seconds(calls: int, *jobs: Callable[[], object]) -> list[float]:
    """The median CPU time of a call to each job. They take turns, so that a busy spell slows all alike."""
    rounds = [[timeit.timeit(job, timer=time.process_time, number=calls) for job in jobs] for _ in range(9)]
    return list(np.median(rounds, axis=0) / calls)


def report(work: str, ours: float, peer: str, theirs: float, target: float) -> bool:
    met = theirs / ours >= target
    times = f"{ours * 1e6:.1f} µs; {peer} {theirs * 1e6:.0f} µs"
    print(f"{work}: {times}; {theirs / ours:.1f} times as fast (target {target}{'' if met else ', MISSED'})")
    return met


def grey() -> bool:
    series = [2.02, 2.01, 1.99, 1.98, 2.00, 2.01, 2.02, 2.04]
    jobs = (lambda: GM11().fit(series).forecast(1)), (lambda: GreyGM11().fit(series).predict(1))
    np.testing.assert_allclose(*(job() for job in jobs), rtol=1e-6)
    ours, theirs = seconds(1000, *jobs)
    return report("GM11, fit 8 values and forecast 1", ours, "greytheory", theirs, 10)


def rolling() -> bool:
    inputs, target = make_friedman1(2 * WINDOW, noise=1, random_state=0)
    model, samples = RollingLSSVM(width=1.0, gamma=100.0, window=WINDOW), cycle(zip(inputs, target, strict=True))
    for _ in range(WINDOW):
        model.add(*next(samples))

    def update() -> object:
        model.add(*next(samples))
        return model.expansion  # solving for the multipliers is part of the work

    peer = KernelRidge(kernel="rbf", gamma=0.5, alpha=0.01)
    ours, theirs = seconds(30, update, lambda: peer.fit(inputs[:WINDOW], target[:WINDOW]))
    return report(f"LS-SVM window of {WINDOW}, add one and drop one", ours, "KernelRidge", theirs, 4)


def regressors() -> bool:
    inputs, target = make_friedman1(500, 10, noise=1, random_state=0)
    target += 20 * (inputs[:, 9] > 0.5) * inputs[:, 8]  # a second regime, so that the partition has rows to route
    met = True
    for model in (AFSABPRegressor(), PartitionRegressor(), LSSVMRegressor()):
        name, start = type(model).__name__, time.process_time()
        model.fit(inputs, target)
        print(f"{name}, fit 500 rows of 10 inputs: {time.process_time() - start:.2f} s")
        for method in (model.predict, model.predict_array):
            [ours] = seconds(200, partial(method, inputs[:1]))
            met &= report(f"{name}.{method.__name__}, one row", ours, "the paper", PAPER_SECONDS, 10)
    return met


if __name__ == "__main__":
    with threadpool_limits(1):
        results = [grey(), rolling(), regressors()]
    sys.exit(0 if all(results) else 1)
