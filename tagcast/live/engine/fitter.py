"""Slow fits in a worker process, so that they never delay a tick."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from typing import Any


def start_worker(niceness: int, gc_thresholds: tuple[int, ...]) -> None:
    """The worker leaves Ctrl+C and SIGHUP to its parent, and ends when the parent does, however that ends."""
    for name in ("SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(niceness)
    gc.set_threshold(*gc_thresholds)

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        if parent:
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def worker_pool(workers: int, niceness: int = 10) -> ProcessPoolExecutor:
    """By default the workers give way to other programs, and so to the ticks."""
    settings = niceness, gc.get_threshold()
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), start_worker, settings)


class WorkerFitter:
    """Hands fits to one worker process, and starts another if that dies."""

    waits = False

    def __init__(self) -> None:
        self.late = 0
        self._pool = worker_pool(1)

    def submit(self, job: Callable[..., Any], /, *args: Any) -> Future[Any]:
        try:
            return self._pool.submit(job, *args)
        except BrokenExecutor:
            self._pool = worker_pool(1)
            return self._pool.submit(job, *args)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
