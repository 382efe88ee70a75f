"""One soft sensor: samples and lab results go in, forecasts and advice come out. Time is an argument."""

import bisect
import math
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from tagcast.config import SensorConfig, Tag
from tagcast.errors import UserError
from tagcast.events import Action, LabResult, Sample, Series
from tagcast.models.base import Fitter, InlineFitter
from tagcast.models.online import Summary
from tagcast.reasons import Reasons
from tagcast.snapshot import SensorSnapshot, SensorState
from tagcast.streamer.advice import Situation
from tagcast.streamer.arrays import Flags, Times, runs
from tagcast.streamer.blocks import Outcome
from tagcast.streamer.forecaster import Forecaster, Ticks
from tagcast.streamer.inputs import Flag, InputReader
from tagcast.streamer.insight import GradeGains, Inspector, Movement, WhatIf, split_forecasts
from tagcast.streamer.labels import label, labels_of
from tagcast.streamer.labs import WARM_UP, LabAssembler, LabProcessor
from tagcast.streamer.schedule import Schedule
from tagcast.streamer.view import InputView, SensorView
from tagcast.times import DAY, NEVER, format_time

_PROFILE_ROWS = 2**16  # ticks times inputs that are forecast at once, which bounds the memory
# A result can be paired for this many lab delays after its sample, and for this many rows if that is longer.
_LATE_LAB_DELAYS, _LATE_ROWS = 4, 8640
_MOST_FOR_LATE_ROWS, _KEPT_WITHOUT_STEP = 2 * DAY, 7 * DAY


class Sensor:
    """The one way into the core, for live runs, replays and your own programs.

    `model` overrides the config's with any river or scikit-learn regressor. `other_labs` names the inputs that are
    other sensors' lab results, which count from their arrival.

    >>> config = SensorConfig(lab="y", lab_stamp="sampled", lab_delay="1min", inputs=["x"], every="1min")
    >>> sensor = Sensor("quality", config)
    >>> _ = sensor.add(Sample("x", 0, 9.2), now=0), sensor.add(Sample("y", 0, 1.95), now=60_000)
    >>> [(forecast.value, forecast.status) for forecast in sensor.advance(60_000).messages()]
    [(None, 'bad'), (1.95, 'uncertain')]
    """

    def __init__(
        self,
        name: str,
        config: SensorConfig,
        tags: Mapping[str, Tag] | None = None,
        fitter: Fitter | None = None,
        model: Any = None,
        other_labs: Collection[str] = (),
    ) -> None:
        self.name, self.config = name, config
        tags, model = tags or {}, config.model if model is None else model
        self._now = NEVER
        self._counts: Counter[str] = Counter()
        self._schedule = Schedule(config)
        self._inputs = InputReader(config, tags, other_labs)
        self._assembler = LabAssembler(config, self._counts)
        self._waiting: deque[LabResult] = deque()  # by arrival
        lab, window, step = tags.get(config.lab) or Tag(), self._inputs.window, self._schedule.step
        self._labs = LabProcessor(config, lab, window, step, model, fitter or InlineFitter(), self._counts)
        self._forecaster = Forecaster(name, config, self._inputs.watched, self._labs.ledger)
        self._inspector = Inspector(config, tags, self._inputs, self._labs, self._forecaster, self._ticks)

    @property
    def now(self) -> int:
        """Everything up to here has been issued."""
        return self._now

    @property
    def process_tags(self) -> tuple[str, ...]:
        """The measured tags that it reads, its lab's aside."""
        return (*self._inputs.tags, *filter(None, [self.config.heat]))

    @property
    def input_retention_ms(self) -> int:
        """How far back inputs are kept: enough for a late result's sample, and the lags before it."""
        config, step = self.config, self._schedule.step
        by_rows = min(_MOST_FOR_LATE_ROWS, _LATE_ROWS * step) if step else _KEPT_WITHOUT_STEP
        lateness = max(_LATE_LAB_DELAYS * config.lab_delay, by_rows)
        return int(self._labs.lags[-1]) + config.all_horizons[-1] + config.sample_window + lateness

    def add(self, sample: Sample, now: int) -> list[LabResult]:
        """Takes a sample of any of its tags, which arrived at `now`. Gives the lab results that it completes."""
        if sample.tag in self._inputs.tags:
            if not self._inputs.add(sample, now):
                self._counts["samples dropped"] += 1
        elif sample.tag == self.config.heat:
            self._schedule.start_heats([now if sample.time is None else sample.time], [label(sample.value)], self._now)
        elif sample.tag in self.config.lab_tags:
            return self._queue(self._assembler.take(sample, now))
        return []

    def add_series(self, tag: str, series: Series) -> None:
        """Takes many samples of a process tag, which may lie in the future: none is used before its time."""
        if tag == self.config.heat:
            self._schedule.start_heats(series.times.tolist(), labels_of(series), self._now)
        if tag in self._inputs.tags:
            self._inputs.add_series(tag, series)

    def add_ticks(self, times: Times) -> None:
        """Has a sensor with neither `every` nor `heat` forecast at these times."""
        self._schedule.trigger(times)

    def act(self, action: Action, now: int) -> list[LabResult]:
        """Does what an operator asks, and gives the results that changed. An entered one is queued like any other."""
        if action.kind != "enter":
            return self._labs.act(action, now)
        heats, ledger = self._schedule.heats, self._labs.ledger
        if self.config.heat and action.key not in heats:
            raise UserError(f"there is no recent heat {action.key!r}")
        heat = action.key if self.config.heat else None
        sampled = action.start if heat is None else heats[heat]
        if action.value is None or not math.isfinite(action.value) or sampled is None:
            raise UserError("a lab result needs a number and its sample time")
        if sampled > now:
            raise UserError(f"the sample time {format_time(sampled)} is in the future; it is now {format_time(now)}")
        result = LabResult(sampled, now, action.value, heat)
        if result.key not in ledger.results and ledger.is_too_old(result):
            raise UserError(f"the sample time {format_time(sampled)} is older than the results that the sensor uses")
        return self._queue([result])

    def due(self) -> float:
        """The next time at which `advance` has work."""
        row = self._schedule.next_row(max(self._now, self._inputs.window.end))
        arrival = self._waiting[0].arrived if self._waiting else math.inf
        return min(math.inf if row is None else row, arrival, self._assembler.due())

    def advance(self, until: int, issue_from: int = NEVER, doubts: Reasons = (), explain: bool = False) -> Outcome:
        """Issues every tick up to `until`, learning from each result as it arrives.

        Ticks before `issue_from` are left out. `doubts` are the caller's own reasons to withhold `good`.
        `explain` splits each forecast into its parts.
        """
        outcome, window = Outcome(), self._inputs.window
        if self._now == NEVER:
            starts = (self._inputs.first_stamp(), self._schedule.next_row(NEVER), until)
            self._now = min(start for start in starts if start is not None) - 1
        after = max(self._now, min(issue_from, until) - self.input_retention_ms if self._schedule.step else NEVER)
        outcome.assembled = self._queue(self._assembler.settle(until))
        self._inputs.file_late()
        while len(times := (block := self._schedule.take(after, until))[0]):
            flags, changes = self._inputs.read(times)
            outcome.health += changes
            ticks = np.flatnonzero(block[1] & (times >= issue_from))
            rows, flags, after = len(window) - len(times) + ticks, flags[ticks], int(times[-1])
            for part in self._stretches(rows, outcome):
                self._issue(rows[part], flags[part], doubts, explain, outcome)
            self._learn(after, outcome)
            self._forget(after)
        self._learn(until, outcome)
        self._now = max(self._now, until)
        return outcome

    def prepare(self) -> None:
        """Rebuilds the present grade's models now, which the next tick would otherwise wait for."""
        self._labs.models(self._inputs.grade)

    def view(self, recent: int = 100) -> SensorView:
        """Quick, and rebuilds nothing. It lists at most `recent` results and heats."""
        inputs, ledger = self._inputs, self._labs.ledger
        values = inputs.window["value"][-1].tolist() if len(inputs.window) else ()
        used = {name: value for name, value in zip(inputs.names, values, strict=False) if not math.isnan(value)}
        flags = zip(inputs.watched, inputs.flags.tolist(), strict=True)
        return SensorView(
            now=self._now,
            grade=inputs.grade_names.get(inputs.grade),
            inputs=tuple(InputView(tag, used.get(tag), Flag(flag).fault) for tag, flag in flags),
            results=tuple(islice(reversed(ledger.results.values()), recent)),
            waiting=tuple(islice(reversed(self._waiting), recent)),
            heats=tuple(islice(reversed(self._schedule.heats), recent)),
            exclusions=tuple(ledger.exclusions),
            paused=ledger.paused,
            counts=dict(+self._counts),
        )

    def summary(self, horizon: int = 0) -> Summary:
        """What has been learned about the present grade. Inputs are numbered as in `config.model_inputs`."""
        summary, unit = self._labs.models(self._inputs.grade).learners[horizon].summary(), self._labs.cadence
        dead_times = tuple(time and round(time / unit) * unit for time in summary.dead_times)
        return replace(summary, dead_times=dead_times)

    def gains(self, curves: bool = False) -> tuple[GradeGains, ...]:
        """What each input does to the lab, for each grade, the present one first. `curves` also probes the models."""
        return self._inspector.gains(curves)

    def what_if(self, given: Mapping[str, float | str]) -> WhatIf:
        """The forecast if these tags had long been at these values. It changes nothing."""
        return self._inspector.what_if(given)

    def why_moved(self, span: int) -> Movement | None:
        """The parts of the newest forecast's change over `span` ms. None if either end has no forecast."""
        return self._inspector.why_moved(span)

    def snapshot(self) -> SensorSnapshot:
        """The small state whole, and the results and rows that have changed since the last snapshot."""
        labs = self._labs
        state = SensorState(
            now=self._now,
            lab=self.config.lab,
            cadence=labs.cadence,
            inputs=self._inputs.snapshot(),
            assembler=self._assembler.snapshot(),
            ledger=labs.ledger.snapshot(),
            heats=dict(self._schedule.heats),
        )
        rows, issued = self._inputs.window.snapshot(), labs.issued.snapshot()
        return SensorSnapshot(state, labs.ledger.take_changed(), list(self._waiting), inputs=rows, issued=issued)

    def restore(self, snapshot: SensorSnapshot, now: int | None = None) -> None:
        """Fills a new sensor. A changed config keeps what still applies.

        Under a wall clock that has been set back to `now`, what is stamped later is left out.
        """
        state, latest = snapshot.state, math.inf if now is None else now
        for result in (*snapshot.results, *snapshot.waiting):
            if now is not None and result.arrived > now:
                result.arrived = max(now, result.sampled)
            result.grade *= bool(self.config.grade)
        self._queue(snapshot.waiting)
        results = [result for result in snapshot.results if result.sampled <= latest]
        self._labs.ledger.restore(results, snapshot.older, state.ledger if state else None)
        self._labs.set_cadence(state.cadence if state else self._labs.cadence)
        if state is None:
            return
        self._now = int(min(state.now, latest))
        heats = {heat: time for heat, time in state.heats.items() if time <= latest}
        self._schedule.start_heats(list(heats.values()), list(heats), NEVER)
        if rows := snapshot.inputs:
            self._inputs.window.restore(replace(rows, grade=rows.grade * bool(self.config.grade)), self._now)
        self._inputs.restore(state.inputs, latest)
        if state.lab == self.config.lab:
            self._assembler.restore(state.assembler)
            self._labs.issued.restore(snapshot.issued, self._now)

    def _queue(self, results: list[LabResult]) -> list[LabResult]:
        """Each is used from its arrival on."""
        for result in results:
            if self._waiting and result.arrived < self._waiting[-1].arrived:
                bisect.insort(self._waiting, result, key=lambda each: each.arrived)
            else:
                self._waiting.append(result)
        return results

    def _stretches(self, rows: Times, outcome: Outcome) -> Iterator[slice]:
        """Cuts ticks where the grade changes or a result arrives, and learns what has arrived before each stretch."""
        times, most = self._inputs.window["time"][rows], _PROFILE_ROWS // (len(self._inputs.watched) + 1) + 1
        for start, last in runs(self._inputs.window["grade"][rows]):
            while start < last:
                self._learn(int(times[start]), outcome)
                arrival = int(times.searchsorted(self._waiting[0].arrived)) if self._waiting else last
                yield slice(start, start := min(last, start + most, arrival))

    def _learn(self, until: int, outcome: Outcome) -> None:
        while self._waiting and self._waiting[0].arrived <= until:
            result = self._waiting.popleft()
            if self.config.heat:
                if result.heat is None:  # it belongs to the heat that was under way at its sample time
                    window = self._inputs.window
                    row = window.upto(result.sampled) - 1
                    result.heat = self._schedule.heat_at(int(window["time"][row])) if row >= 0 else None
                result.sampled = min(self._schedule.heats.get(result.heat or "", result.sampled), result.arrived)
            outcome.results += self._labs.take(result)

    def _forget(self, now: int) -> None:
        start = now - self.input_retention_ms
        self._inputs.window.forget_before(start)
        self._labs.issued.forget_before(start)
        self._schedule.forget_heats(now)

    def _ticks(self, rows: Times, flags: Flags, doubts: Reasons) -> Ticks:
        window = self._inputs.window
        times, profiles = window["time"][rows], window.profiles(rows, self._labs.lags)
        heats = [self._schedule.heat_at(time) for time in times.tolist()] if self.config.heat else None
        current, lost, running = (window[name][rows] for name in ("value", "lost", "running"))
        return Ticks(times, profiles, current, lost, running, flags, heats, doubts)

    def _issue(self, rows: Times, flags: Flags, doubts: Reasons, explain: bool, outcome: Outcome) -> None:
        models = self._labs.models(float(self._inputs.window["grade"][rows[0]]))
        ticks = self._ticks(rows, flags, doubts)
        for horizon in models.learners:
            block = self._forecaster.forecast(models, ticks, horizon)
            self._labs.issued.add(block)
            outcome.forecasts.append(block)
            if explain and horizon == 0:
                outcome.parts.append(split_forecasts(models.learners[0], ticks.times, ticks.profiles, block.value))
            if models.adviser and horizon == 0:
                situation = Situation(
                    sensor=self.name,
                    times=ticks.times,
                    profiles=ticks.profiles,
                    current=ticks.current,
                    flags=flags[:, : len(self._inputs.names)],
                    status=block.status,
                    reasons=block.reasons,
                    forecast=block.value,
                    warming_up=models.count < WARM_UP,
                    valid_for=block.valid_for,
                )
                outcome.advice += models.adviser.advise(situation)
