"""One sensor, or all of a plant's, through a record."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tagcast.config import Plant, SensorConfig, Tag
from tagcast.errors import UserError
from tagcast.events import HealthChange, LabResult, Record
from tagcast.models.online import Summary
from tagcast.reasons import InputFault
from tagcast.replay.messages import arrivals, lab_messages
from tagcast.snapshot import SensorSnapshot
from tagcast.streamer import NUMBERS, AdviceBlock, ForecastBlock, Outcome, Score, Sensor, score
from tagcast.times import format_duration, format_time
from tagcast.wording import describe

MAX_TICKS = 50_000_000
_STAGES = 200  # of the progress bar

Progress = Callable[[float], None]


class FaultEpisode(NamedTuple):
    """A stretch of time over which a tag had one fault, whether or not that lowered the status."""

    tag: str
    fault: InputFault
    start: int
    end: int  # when it was gone, or the record's end


@dataclass(frozen=True)
class Backtest:
    """All that one sensor issued and learned over a record."""

    name: str
    config: SensorConfig
    forecasts: list[ForecastBlock]
    advice: list[AdviceBlock]
    results: list[LabResult]  # in order of arrival, each in its final state
    faults: list[FaultEpisode]  # by start
    summary: Summary
    counts: dict[str, int]  # of what was set aside, such as repeated labs
    snapshot: SensorSnapshot | None  # what a live sensor would start from

    def score(self, horizon: int = 0) -> Score:
        return score(self.results, horizon)

    def columns(self, horizon: int = 0) -> dict[str, NDArray[Any]]:
        """time, value, lower, upper, status (a place in STATUSES), reasons, their words as reason, and any heat."""
        blocks = [block for block in self.forecasts if block.horizon == horizon]

        def joined(name: str, kind: type) -> NDArray[Any]:
            return np.concatenate([np.empty(0, kind), *(np.asarray(getattr(block, name), kind) for block in blocks)])

        reasons = joined("reasons", object)
        return {
            "time": joined("times", np.int64),
            **{name: joined(name, float) for name in NUMBERS},
            "status": joined("status", np.int8),
            "reasons": reasons,
            "reason": np.array([describe(each) if each else "" for each in reasons], object),
        } | ({"heat": joined("heats", object)} if self.config.heat else {})


def backtest(
    name: str,
    config: SensorConfig,
    record: Record,
    tags: Mapping[str, Tag] | None = None,
    *,
    model: Any = None,
    keep: bool = False,
    progress: Progress | None = None,
) -> Backtest:
    """A config with neither `every` nor `heat` ticks at the record's rows. `keep` fills `Backtest.snapshot`."""
    if not len(record.rows):
        raise UserError("the record has no process rows")
    start, end = int(record.rows[0]), int(record.rows[-1])
    if config.every and (end - start) // config.every > MAX_TICKS:
        raise UserError(
            f"{name}: the record runs from {format_time(start)} to {format_time(end)}, which at every "
            f"{format_duration(config.every)} is over the limit of {MAX_TICKS:,} ticks. Is a time stamp wrong?"
        )
    sensor = Sensor(name, config, tags, model=model)
    feed(sensor, record)
    outcome = Outcome()
    stages = np.unique(record.rows[np.linspace(0, len(record.rows) - 1, _STAGES).astype(int)]).tolist()
    with threadpool_limits(1):
        sensor.advance(start - 1, issue_from=start)
        for done, until in enumerate(stages, 1):
            outcome.extend(sensor.advance(until))
            if progress:
                progress(done / len(stages))
        snapshot, summary = sensor.snapshot() if keep else None, sensor.summary()
    return Backtest(
        name=name,
        config=config,
        forecasts=outcome.forecasts,
        advice=outcome.advice,
        results=list(dict.fromkeys(outcome.results)),
        faults=_episodes(outcome.health, end),
        summary=summary,
        counts=sensor.view().counts,
        snapshot=snapshot,
    )


def feed(sensor: Sensor, record: Record) -> None:
    """Hands a sensor all of a record. It uses nothing before its time."""
    config = sensor.config
    for tag in sensor.process_tags:
        sensor.add_series(tag, record.series[tag])
    if not config.every and not config.heat:
        sensor.add_ticks(record.rows)
    for sample, arrived in lab_messages(config, record):
        sensor.add(sample, arrived)


def backtest_plant(
    plant: Plant, record: Record, executor: Executor | None = None, keep: bool = False, progress: Progress | None = None
) -> list[Backtest]:
    """Sensors share nothing, so any executor may run them, with the same results."""
    jobs, effective = [], plant.effective_tags()
    owners = {sensor.lab: sensor for sensor in plant.sensors.values()}
    for name, config in plant.sensors.items():
        used = [tag for tag in (*plant.process_tags(name), *config.lab_tags) if tag in record.series]
        tags = {tag: effective[tag] for tag in (*used, *config.model_inputs)}
        series = {tag: record.series[tag] for tag in used}
        for lab in (owners.keys() & series.keys()) - {config.lab}:
            series[lab] = replace(series[lab], arrived=arrivals(owners[lab], record))
        jobs.append((name, config, Record(series, record.rows), tags))
    run = partial(backtest, keep=keep)
    report = progress or (lambda _: None)
    if executor is None:
        return [
            run(*job, progress=lambda share, done=done: report((done + share) / len(jobs)))  # type: ignore[misc]
            for done, job in enumerate(jobs)
        ]
    futures = [executor.submit(run, *job) for job in jobs]
    for done, _ in enumerate(as_completed(futures), 1):
        report(done / len(jobs))
    return [future.result() for future in futures]


def _episodes(changes: Iterable[HealthChange], end: int) -> list[FaultEpisode]:
    episodes: list[FaultEpisode] = []
    latest: dict[str, int] = {}  # by tag: the place of its open episode
    for time, tag, fault in changes:
        if (place := latest.pop(tag, None)) is not None:
            episodes[place] = episodes[place]._replace(end=time)
        if fault:
            latest[tag] = len(episodes)
            episodes.append(FaultEpisode(tag, fault, time, end))
    return episodes
