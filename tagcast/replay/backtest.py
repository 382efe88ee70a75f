"""One sensor, or all of a plant's, through a record."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tagcast.config import Plant, SensorConfig, Tag
from tagcast.errors import UserError
from tagcast.events import LabResult, Memory, Record, Series
from tagcast.models.online import Summary
from tagcast.streamer import ForecastBlock, Score, Sensor, score
from tagcast.streamer.advice import AdviceBlock
from tagcast.streamer.intake import SETTLE
from tagcast.streamer.memory import remember
from tagcast.times import format_duration, format_time, parse_time

MAX_TICKS = 50_000_000
_STAGES = 200

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Backtest:
    name: str
    config: SensorConfig
    forecasts: list[ForecastBlock]
    advice: list[AdviceBlock]
    results: list[LabResult]  # in order of arrival, each in its final state
    summary: Summary
    counts: dict[str, int]  # of what was set aside, such as repeated labs
    memory: Memory | None  # what a live sensor would start from

    def score(self, horizon: int = 0) -> Score:
        return score(self.results, horizon)

    def columns(self, horizon: int = 0) -> dict[str, NDArray[Any]]:
        """time, value, lower, upper, status (a place in STATUSES), reason and, by heat, heat."""
        blocks = [block for block in self.forecasts if block.horizon == horizon]

        def joined(name: str, kind: type) -> NDArray[Any]:
            return np.concatenate([np.empty(0, kind), *(np.asarray(getattr(block, name), kind) for block in blocks)])

        value = joined("value", float)
        margin = np.repeat([block.margin for block in blocks], [len(block.times) for block in blocks]) if blocks else 0
        return {
            "time": joined("times", np.int64),
            "value": value,
            "lower": value - margin,
            "upper": value + margin,
            "status": joined("status", np.int8),
            "reason": joined("reason", object),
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
    """A config with neither `every` nor `heat` ticks at the record's rows. `keep` fills `Backtest.memory`."""
    if not len(record.rows):
        raise UserError("the record has no process rows")
    start, end = int(record.rows[0]), int(record.rows[-1])
    if config.every and (end - start) // config.every > MAX_TICKS:
        raise UserError(
            f"{name}: the record runs from {format_time(start)} to {format_time(end)}, which at every "
            f"{format_duration(config.every)} is over the limit of {MAX_TICKS:,} ticks. Is a time stamp wrong?"
        )
    sensor = Sensor(name, config, tags, model=model)
    for tag in filter(None, [*sensor.inputs.feeds, config.heat]):
        sensor.add_series(tag, record.series[tag])
    if not config.every and not config.heat:
        sensor.schedule.trigger(record.rows)
    for result in _results(config, record):
        sensor.expect(result)
    forecasts, advice, results = [], [], {}
    stages = np.unique(record.rows[np.linspace(0, len(record.rows) - 1, _STAGES).astype(int)]).tolist()
    with threadpool_limits(1):
        sensor.advance(start - 1, issue_from=start)
        for done, until in enumerate(stages, 1):
            outcome = sensor.advance(until)
            forecasts += outcome.forecasts
            advice += outcome.advice
            for result in outcome.results:
                results[result.key] = result
            if progress:
                progress(done / len(stages))
        memory = replace(remember(sensor, start), results=list(sensor.waiting)) if keep else None
        summary = sensor.summary()
    kept = [result if keep else replace(result, profiles={}) for result in results.values()]
    return Backtest(name, config, forecasts, advice, kept, summary, dict(+sensor.counts), memory)


def backtest_plant(
    plant: Plant, record: Record, executor: Executor | None = None, keep: bool = False, progress: Progress | None = None
) -> list[Backtest]:
    """Sensors share nothing, so any executor may run them, with the same results."""
    jobs = []
    for name, config in plant.sensors.items():
        used = [tag for tag in (*plant.process_tags(name), *config.lab_tags) if tag in record.series]
        tags = {tag: plant.tags[tag] for tag in (*used, *config.model_inputs)}
        series = {tag: record.series[tag] for tag in used}
        for other in plant.sensors.values():
            if other.lab in series and other.lab != config.lab:  # as an input, a lab counts from its arrival
                known = _results(other, record)
                times, values = [each.arrived for each in known], [each.value for each in known]
                series[other.lab] = Series(np.array(times, np.int64), np.array(values))
        jobs.append((name, config, Record(series, record.rows), tags))
    report = progress or (lambda _: None)
    if executor is None:
        return [
            backtest(*job, keep=keep, progress=lambda share, done=done: report((done + share) / len(jobs)))  # type: ignore[misc]
            for done, job in enumerate(jobs)
        ]
    futures = [executor.submit(backtest, *job, keep=keep) for job in jobs]
    for done, _ in enumerate(as_completed(futures), 1):
        report(done / len(jobs))
    return [future.result() for future in futures]


def _results(config: SensorConfig, record: Record) -> list[LabResult]:
    lab = record.series[config.lab]
    sampled = lab.times - (config.lab_delay if config.lab_stamp == "reported" and lab.arrived is None else 0)
    arrived = sampled + config.lab_delay if lab.arrived is None else np.maximum(lab.arrived, sampled)
    if config.lab_time in record.series and lab.arrived is None:
        sampled, arrived = _companion_times(config, record.series[config.lab_time or ""], lab), lab.times
    heats = _labels_at(record.series.get(config.lab_heat or ""), lab.times)
    results = zip(sampled.tolist(), arrived.tolist(), lab.values.tolist(), heats, strict=True)
    return sorted((LabResult(*fields) for fields in results if np.isfinite(fields[2])), key=lambda each: each.arrived)


def _companion_times(config: SensorConfig, companion: Series, lab: Series) -> NDArray[np.int64]:
    """For each result, the sample time that its companion tag gave within moments of it."""
    index = companion.times.searchsorted(lab.times + SETTLE, "right") - 1
    try:
        texts = companion.labels or []
        times = [parse_time(texts[row]) if np.isnan(companion.values[row]) else companion.values[row] for row in index]
    except (ValueError, IndexError):
        raise UserError(f"{config.lab_time}: expected a sample time in ISO 8601 beside each result") from None
    return np.minimum(np.array(times, np.int64), lab.times)


def _labels_at(series: Series | None, times: NDArray[np.int64]) -> list[str | None]:
    named = dict(zip(series.times.tolist(), series.labels, strict=True)) if series and series.labels else {}
    return [named.get(time) or None for time in times.tolist()]
