"""How the forecast would fare if the lab sampled less often: the record is replayed with results left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tagcast.arrays import Floats, Times
from tagcast.events import LabResult, Record
from tagcast.models.insight.error_ratio import FEWEST, rmse
from tagcast.replay.backtest import Backtest, SamplingScore
from tagcast.replay.difference import Difference
from tagcast.replay.jobs import Job
from tagcast.replay.reading import cut_series
from tagcast.replay.suggestion import with_inputs

_KEEP_ONE_IN = (2, 4, 8)
# A plant has its history whatever it does next. So every run gets this share of the results whole, and is scored later.
_HISTORY = 0.25
_LEAST_KEPT = 5  # of the later results


@dataclass(frozen=True)
class _Thinned:
    """One sensor's job with only every so many of its results."""

    one_in: int
    job: Job


def with_sampling(
    backtests: Sequence[Backtest], jobs: Sequence[Job], run: Callable[[list[Job]], list[Backtest]]
) -> list[Backtest]:
    """The backtests of these jobs, with `sampling` filled in. `run` replays further jobs."""
    thinned = [_thinned(job) for job in jobs]
    runs = iter(run([each.job for own in thinned for each in own]))
    return [
        replace(full, sampling=_scores({1: full} | {each.one_in: next(runs) for each in own}))
        for full, own in zip(backtests, thinned, strict=True)
    ]


def _thinned(job: Job) -> list[_Thinned]:
    """Only those that leave some results after the history."""
    lab = job.record.series[job.config.lab]
    config = with_inputs(job.config, job.config.model_inputs)
    history, thinned = int(_HISTORY * len(lab.times)), []
    for one_in in _KEEP_ONE_IN:
        later = np.arange(history, len(lab.times), one_in)
        if len(lab.times) >= FEWEST and len(later) >= _LEAST_KEPT:
            series = job.record.series | {config.lab: cut_series(lab, np.append(np.arange(history), later))}
            name = f"{job.name}, 1 in {one_in}"  # which no partner knows, so that no joint advice is worked out
            record = Record(series, job.record.rows)
            thinned.append(_Thinned(one_in, job._replace(name=name, config=config, record=record)))
    return thinned


def _scores(runs: dict[int, Backtest]) -> tuple[SamplingScore, ...]:
    """Every run is scored on the full run's results, also on those that it never saw."""
    results = sorted(runs[1].results, key=lambda each: each.sampled)
    if len(results) < FEWEST:
        return ()
    interval = float(np.median(np.diff([each.sampled for each in results])))
    results = [each for each in results[int(_HISTORY * len(results)) :] if each.state == "learned" and 0 in each.issued]
    times = _forecast_times(runs[1], results)
    issued = {one_in: _issued_at(run, times) for one_in, run in runs.items()}
    shared = np.isfinite(list(issued.values())).all(axis=(0, 1))
    if not shared.any():
        return ()
    lab = np.array([each.value for each in results])[shared]
    full_errors = lab - issued[1][0, shared]
    scores = []
    for one_in, numbers in issued.items():
        value, lower, upper = numbers[:, shared]
        coverage = float(np.mean((lower <= lab) & (lab <= upper)))
        change = Difference.between(lab - value, full_errors)
        scores.append(SamplingScore(one_in, one_in * round(interval), len(lab), rmse(lab - value), coverage, change))
    return tuple(scores)


def _forecast_times(full: Backtest, results: Sequence[LabResult]) -> Times:
    """For each result, a time at which the forecast that it was compared with was in force."""
    times = np.array([each.sampled for each in results], np.int64)
    ticks = full.columns()
    for place, result in enumerate(results):
        if result.heat is not None:  # it is filed under its heat's start, and the forecast may have been revised
            own = slice(*ticks["time"].searchsorted([result.sampled, result.arrived]))
            compared = ticks["time"][own][ticks["value"][own] == result.issued[0].value]
            times[place] = compared[-1] if len(compared) else result.sampled
    return times


def _issued_at(run: Backtest, times: Times) -> Floats:
    """The rows value, lower and upper. A composite sample gets their means over its window."""
    ticks = run.columns()
    numbers = np.array([ticks["value"], ticks["lower"], ticks["upper"]])
    ends = ticks["time"].searchsorted(times, "right")
    starts = np.minimum(ticks["time"].searchsorted(times - run.config.sample_window, "right"), ends - 1)
    issued = np.full((3, len(times)), np.nan)
    for place in np.flatnonzero(starts >= 0):
        issued[:, place] = numbers[:, starts[place] : ends[place]].mean(axis=1)
    return issued
