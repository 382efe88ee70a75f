"""One sensor through a record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tagcast.config import SensorConfig, Tag
from tagcast.control import AdviceBlock, MoveFinding, Outlook
from tagcast.errors import UserError
from tagcast.events import HealthChange, LabResult, Record
from tagcast.models.online import Summary
from tagcast.reasons import InputFault
from tagcast.replay.difference import Difference
from tagcast.replay.messages import lab_messages
from tagcast.replay.suggestion import Suggestion, few_inputs, still_act, suggest, with_inputs
from tagcast.snapshot import Fitted, SensorSnapshot
from tagcast.streamer import (
    NUMBERS,
    ForecastBlock,
    GradeGains,
    Outcome,
    PartsBlock,
    Score,
    Sensor,
    StageScore,
    score,
    score_stages,
)
from tagcast.times import format_duration, format_time
from tagcast.wording import describe

MAX_TICKS = 50_000_000
_STAGES = 33  # of the progress bar
_FIRST_RUN = 0.65  # the share of a study's time that the run with all the inputs takes

Progress = Callable[[float], None]


class FaultEpisode(NamedTuple):
    """A stretch of time over which a tag had one fault, whether or not that lowered the status."""

    tag: str
    fault: InputFault
    start: int
    end: int  # when it was gone, or the record's end


class SamplingScore(NamedTuple):
    """How the forecast fared with one lab result in `one_in`. All of a sensor's scores are on the same results."""

    one_in: int
    every: int  # the usual time between the samples that were kept
    samples: int
    error: float
    coverage: float
    change: Difference  # of the error, from that with every result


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
    fitted: Fitted = field(default_factory=dict, repr=False)  # and what would spare it the fits
    gains: tuple[GradeGains, ...] = ()  # what each input does, by the last results of each grade
    moves: tuple[MoveFinding, ...] = ()  # what the results say of each setpoint of the advice
    parts: Sequence[PartsBlock] = ()  # of the forecasts of horizon 0
    outlooks: Sequence[Outlook] = field(default=(), repr=False)
    prices: Mapping[str, float] = field(default_factory=dict)  # of the tags that have one
    stages: tuple[StageScore, ...] = ()  # of batches whose inputs move while they run
    suggestion: Suggestion | None = None
    sampling: tuple[SamplingScore, ...] | None = None  # if `with_sampling` was asked
    sensor: Sensor | None = field(default=None, repr=False)  # as the record left it

    def score(self, horizon: int = 0) -> Score:
        return score(self.results, horizon)

    def columns(self, horizon: int = 0) -> dict[str, NDArray[Any]]:
        """time, value, lower, upper, status (a place in STATUSES), reasons, reason (in words), sample_due, any heat."""
        columns, joined = self.statuses(horizon), partial(self._joined, horizon)
        not_good = np.flatnonzero(columns["status"])
        words = np.full(len(columns["status"]), "", object)
        words[not_good] = list(map(cache(describe), columns["reasons"][not_good]))
        columns |= {name: joined(name, float) for name in NUMBERS}
        columns |= {"reason": words, "sample_due": joined("sample_due", bool)}
        return columns | ({"heat": joined("heats", object)} if self.config.heat else {})

    def statuses(self, horizon: int = 0) -> dict[str, NDArray[Any]]:
        """Those of the `columns` that show when forecasts were not good, and why."""
        joined = partial(self._joined, horizon)
        return {
            "time": joined("times", np.int64),
            "status": joined("status", np.int8),
            "reasons": joined("reasons", object),
        }

    def _joined(self, horizon: int, name: str, kind: type) -> NDArray[Any]:
        parts = [getattr(block, name) for block in self.forecasts if block.horizon == horizon]
        return np.concatenate([np.empty(0, kind), *parts], dtype=kind)


def backtest(
    name: str,
    config: SensorConfig,
    record: Record,
    tags: Mapping[str, Tag] | None = None,
    partners: Sequence[str] = (),
    *,
    model: Any = None,
    keep: bool = False,
    prior: SensorSnapshot | None = None,
    advise: bool = True,
    explain: bool = False,
    study: bool = False,
    survey: bool = False,
    progress: Progress | None = None,
) -> Backtest:
    """A config with neither `every` nor `heat` ticks at the record's rows.

    partners: sensors that it shares setpoints with. It then gives outlooks, for `advise_together`, and no advice.
    keep: fills `Backtest.snapshot`.
    prior: what the sensor knows beforehand, as for an import.
    advise: fills `Backtest.advice`, or the outlooks. That can take as long as the forecasts.
    explain: fills `Backtest.parts`.
    study: for a report, adds the models' curves to the gains, and a suggestion, which takes a second run.
    survey: leaves that suggestion out, for a quick look at several qualities.
    """
    if not len(record.rows):
        raise UserError("the record has no process rows")
    start, end = int(record.rows[0]), int(record.rows[-1])
    if config.every and (end - start) // config.every > MAX_TICKS:
        raise UserError(
            f"{name}: the record runs from {format_time(start)} to {format_time(end)}, which at every "
            f"{format_duration(config.every)} is over the limit of {MAX_TICKS:,} ticks. Is a time stamp wrong?"
        )
    sensor = Sensor(name, config, tags, model=model, shares_setpoints=bool(partners), advises=advise)
    if prior:
        sensor.restore(prior)
    feed(sensor, record)
    outcome = Outcome()
    stages = np.unique(record.rows[np.linspace(0, len(record.rows) - 1, _STAGES).astype(int)]).tolist()
    halfway, few = stages[len(stages) // 2], list[str]()
    suggests = study and not survey
    report, share = progress or (lambda _: None), _FIRST_RUN if suggests else 1.0
    with threadpool_limits(1):
        sensor.advance(start - 1, issue_from=start)
        for done, until in enumerate(stages, 1):
            outcome.extend(sensor.advance(until, explain=explain))
            if suggests and until == halfway:
                few = few_inputs(config, sensor.gains())
            report(share * done / len(stages))
        snapshot, summary, gains = sensor.snapshot() if keep else None, sensor.summary(), sensor.gains(curves=study)
    view = sensor.view(0)
    results, suggestion = list(dict.fromkeys(outcome.results)), None
    if few and still_act(config, few, gains):
        rest = part_of(report, share, 1 - share)
        trial = backtest(name, with_inputs(config, few), record, tags, model=model, advise=False, progress=rest)
        suggestion = suggest(few, halfway, results, trial.results)
    report(1.0)
    return Backtest(
        name=name,
        config=config,
        forecasts=outcome.forecasts,
        advice=outcome.advice,
        outlooks=outcome.outlooks,
        results=results,
        faults=_episodes(outcome.health, end),
        summary=summary,
        counts=view.counts,
        snapshot=snapshot,
        fitted=sensor.fitted() if keep else {},
        gains=gains,
        moves=view.moves,
        parts=outcome.parts,
        prices={tag: each.price for tag, each in (tags or {}).items() if each.price},
        stages=score_stages(results, sensor.schedule.stages.starts.tolist()),
        suggestion=suggestion,
        sensor=sensor,
    )


def feed(sensor: Sensor, record: Record) -> None:
    """Hands a sensor all of a record. It uses nothing before its time."""
    config = sensor.config
    for tag in sensor.process_tags:
        sensor.add_series(tag, record.series[tag])
    sensor.add_ticks(record.rows)
    for sample, arrived in lab_messages(config, record):
        sensor.add(sample, arrived)


def part_of(progress: Progress, start: float, length: float) -> Progress:
    """Reports one step's progress as a stretch of the whole."""
    return lambda share: progress(start + share * length)


def _episodes(changes: Iterable[HealthChange], end: int) -> list[FaultEpisode]:
    episodes: list[FaultEpisode] = []
    latest: dict[str, int] = {}  # by tag: the place of its open episode
    for time, tag, fault in changes:
        place = latest.pop(tag, None)
        if place is not None:
            episodes[place] = episodes[place]._replace(end=time)
        if fault:
            latest[tag] = len(episodes)
            episodes.append(FaultEpisode(tag, fault, time, end))
    return episodes
