"""The processes, or the cluster, on which a command replays its sensors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tagcast.cli.common import progress_bar
from tagcast.errors import UserError

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tagcast.replay import Backtest, Job, Workers


def run_on_workers(
    title: str, work: Sequence["Job"], *, jobs: int | None, dask: str | None = None, **options: bool
) -> list["Backtest"]:
    """Under a progress bar of that title. `options` are those of `backtest`."""
    from tagcast.replay import run_jobs

    with workers_for(work, jobs, dask) as workers, progress_bar(title) as progress:
        return run_jobs(work, workers, progress, **options)


@contextmanager
def workers_for(work: Sequence["Job"], jobs: int | None = None, dask: str | None = None) -> Iterator["Workers"]:
    """What runs the work, by the options. Without any, it gets the cores that it can use."""
    from tagcast.replay.jobs import useful_workers
    from tagcast.replay.workers import MOST_WORKERS, Workers

    if dask and jobs:
        raise UserError("give --jobs or --dask, not both")
    if jobs is not None and not 1 <= jobs <= MOST_WORKERS:
        raise UserError(f"--jobs: expected 1 to {MOST_WORKERS}, got {jobs}")
    workers = jobs or useful_workers(work)
    if dask:
        try:
            from distributed import Client

            client: Any = Client(dask, timeout=10)  # type: ignore[no-untyped-call]
        except ImportError:
            raise UserError('--dask needs the extra of that name: pip install ".[dask]"') from None
        except (OSError, ValueError) as error:
            raise UserError(f"--dask: cannot reach a scheduler at {dask}: {error}") from None
        with client:
            yield Workers(client.get_executor(pure=False))
    elif workers > 1:
        with _processes(workers) as pool:
            yield Workers(pool, None if jobs else workers)
    else:
        yield Workers()


@contextmanager
def _processes(workers: int) -> Iterator["Executor"]:
    from concurrent.futures import BrokenExecutor
    from multiprocessing import active_children

    from tagcast.live.engine.fitter import worker_pool

    with worker_pool(workers, niceness=0) as pool:
        try:
            yield pool
        except BrokenExecutor:
            raise UserError("a worker process died, perhaps for lack of memory; try --jobs 1") from None
        except BaseException:  # after Ctrl+C or a mistake, the pool would wait for all the other sensors
            for worker in active_children():
                worker.terminate()
            raise
