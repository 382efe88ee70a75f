"""Spreads tasks over this process and an executor's workers."""

import gc
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from typing import NamedTuple, TypeVar

from tagcast.replay.backtest import Progress, part_of

T = TypeVar("T")

MOST_WORKERS = 61  # Windows allows no more
_WAKE_EVERY = 0.5  # seconds. Ctrl+C does not end an endless wait on Windows, nor once polars has set its handler


class Workers(NamedTuple):
    """What runs tasks. With no executor, that is this process alone."""

    executor: Executor | None = None
    cores: int | None = None  # that its workers share with this process, if they do

    def run(self, tasks: Sequence[Callable[[Progress | None], T]], progress: Progress | None = None) -> list[T]:
        """Each task takes a function for its progress, or None in a worker. The results are in the tasks' order."""
        report, here = progress or (lambda _: None), self._here(len(tasks))
        futures = [self.executor.submit(_in_worker, task) for task in tasks[here:]] if self.executor else []
        own = [task(part_of(report, done / len(tasks), 1 / len(tasks))) for done, task in enumerate(tasks[:here])]
        running = set(futures)
        while running:
            finished, running = wait(running, _WAKE_EVERY, FIRST_COMPLETED)
            for future in finished:
                future.result()  # so that a failure is told at once
            report(1 - len(running) / len(tasks))
        return own + [future.result() for future in futures]

    def _here(self, tasks: int) -> int:
        """How many of the tasks this process runs. With a core for each, it takes one and spares a worker's start."""
        if self.executor is None:
            return tasks
        return int(self.cores is not None and tasks <= self.cores)


def _in_worker(task: Callable[[None], T]) -> T:
    gc.collect()  # the models of the worker's last sensor refer to each other, and would stay in memory
    return task(None)
