"""One soft sensor: samples and lab results go in, forecasts and advice come out. Time is an argument."""

import bisect
import math
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.config import SensorConfig, Tag
from tagcast.errors import UserError
from tagcast.events import Action, LabResult, Sample, Series
from tagcast.models.base import Fitter, InlineFitter
from tagcast.models.online import Summary
from tagcast.streamer.advice import Situation
from tagcast.streamer.blocks import ForecastBlock, Outcome
from tagcast.streamer.checks import Flag
from tagcast.streamer.feed import NEVER, Times
from tagcast.streamer.inputs import Inputs, grade_code
from tagcast.streamer.intake import Intake, label
from tagcast.streamer.knowledge import WARM_UP
from tagcast.streamer.labs import Labs
from tagcast.streamer.schedule import Schedule
from tagcast.streamer.status import BAD, assess
from tagcast.times import DAY, MINUTE, format_time

_CELLS = 2**21  # of profiles at a time
_PLAIN = Tag()


class Sensor:
    """`model` overrides the config's with any river or scikit-learn regressor.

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
    ) -> None:
        self.name, self.config, self.tags = name, config, tags or {}
        self.now = NEVER  # everything up to here has been issued
        self.doubt = ""  # from outside, such as a connection's clock skew
        self.counts: Counter[str] = Counter()
        self.schedule = Schedule(config)
        self.inputs = Inputs(config, self.tags)
        self.intake = Intake(config, self.counts)
        lab, model = self.tags.get(config.lab) or Tag(), config.model if model is None else model
        self.labs = Labs(
            config, lab, self.inputs.window, self.schedule.step, model, fitter or InlineFitter(), self.counts
        )
        self.waiting: deque[LabResult] = deque()  # by arrival
        self.valid_for = 2 * config.every + config.wait if config.every else max(config.lab_delay, 10 * MINUTE)
        self._steered = [(self.inputs.names.index(move.tag), move.limits) for move in config.moves]

    def add(self, sample: Sample, now: int) -> list[LabResult]:
        """Takes a sample of any of its tags, a number unless the tag is a label. Gives the results it completes."""
        tag, time, value, kind = sample[:4]
        time = now if time is None else time
        if feed := self.inputs.feeds.get(tag):
            if tag == self.config.grade and value == value:
                value = grade_code(label(value))
            if kind == "initial" and value == value:
                feed.recover()
                time = max(time, feed.newest) if self.tags.get(tag, _PLAIN).on_change else time
            if not feed.add(time, value):  # type: ignore[arg-type]
                self.counts["samples dropped"] += 1
        elif tag == self.config.heat:
            if value == value:
                self.schedule.start_heats([time], [label(value)], self.now)
        elif tag in self.config.lab_tags:
            return [self.expect(result) for result in self.intake.take(sample, now)]
        return []

    def add_series(self, tag: str, series: Series) -> None:
        """Takes many samples of a process tag, which may lie in the future: none is used before its time."""
        values, labels = series.values, series.labels
        if tag in self.config.label_tags:
            labels = labels or [label(value) if value == value else "" for value in values.tolist()]
            if tag == self.config.heat:
                self.schedule.start_heats(series.times.tolist(), labels, self.now)
            values = np.array([grade_code(text) if text else np.nan for text in labels])
        if tag in self.inputs.feeds:
            self.inputs.feeds[tag].add_many(series.times, values)

    def expect(self, result: LabResult) -> LabResult:
        """Queues a lab result, to be used from its arrival on."""
        if self.waiting and result.arrived < self.waiting[-1].arrived:
            bisect.insort(self.waiting, result, key=lambda each: each.arrived)
        else:
            self.waiting.append(result)
        return result

    def act(self, action: Action, now: int) -> list[LabResult]:
        """Gives the results that changed. An entered result is queued like any other."""
        if action.kind != "enter":
            return self.labs.act(action, now)
        if self.config.heat and action.key not in self.schedule.heats:
            raise UserError(f"there is no recent heat {action.key!r}")
        heat = action.key if self.config.heat else None
        sampled = action.start if heat is None else self.schedule.heats[heat]
        if action.value is None or not math.isfinite(action.value) or sampled is None:
            raise UserError("a lab result needs a number and its sample time")
        if sampled > now:
            raise UserError(f"the sample time {format_time(sampled)} is in the future; it is now {format_time(now)}")
        result = LabResult(sampled, now, action.value, heat)
        if result.key not in self.labs.ledger.results and self.labs.ledger.is_too_old(result):
            raise UserError(f"the sample time {format_time(sampled)} is older than the results that the sensor uses")
        return [self.expect(result)]

    def due(self) -> float:
        """The next time at which `advance` has work."""
        row = self.schedule.next_row(max(self.now, self.inputs.window.end))
        return min(math.inf if row is None else row, self.waiting[0].arrived if self.waiting else math.inf)

    def advance(self, until: int, issue_from: int = NEVER) -> Outcome:
        """Issues every tick up to `until`, learning from each result as it arrives. Earlier ticks can be left out."""
        outcome, window = Outcome(), self.inputs.window
        if self.now == NEVER:
            firsts = [int(times[0]) for feed in self.inputs.feeds.values() if len(times := feed.waiting())]
            self.now = min([*firsts, self.schedule.next_row(NEVER) or until, until]) - 1
        after = max(self.now, min(issue_from, until) - self.memory if self.schedule.step else NEVER)
        self.inputs.file_late()
        while len(times := (block := self.schedule.take(after, until))[0]):
            flags, after = self.inputs.read(times), int(times[-1])
            ticks = np.flatnonzero(block[1] & (times >= issue_from))
            rows, times, flags = len(window) - len(times) + ticks, times[ticks], flags[ticks]
            grades = window["grade"][rows]
            changes = [*(np.flatnonzero(grades[1:] != grades[:-1]) + 1).tolist(), len(rows)]
            start, most = 0, max(_CELLS // (32 * len(self.inputs.watched) + 1), 1)
            while start < len(rows):
                self._learn(int(times[start]), outcome)
                end = min(changes[bisect.bisect_right(changes, start)], start + most)
                if self.waiting:
                    end = min(end, int(times.searchsorted(self.waiting[0].arrived)))
                self._issue(rows[start:end], times[start:end], flags[start:end], outcome)
                start = end
            self._learn(after, outcome)
            self._forget(after)
        self._learn(until, outcome)
        self.now = max(self.now, until)
        return outcome

    @property
    def memory(self) -> int:
        """How far back inputs are kept: enough for a late result's sample, and the lags before it."""
        config, step = self.config, self.schedule.step
        lateness = max(4 * config.lab_delay, min(2 * DAY, 8640 * step) if step else 7 * DAY)
        return int(self.labs.lags[-1]) + config.all_horizons[-1] + config.sample_window + lateness

    @property
    def grade(self) -> float:
        return float(self.inputs.window["grade"][-1]) if len(self.inputs.window) else 0.0

    def summary(self, horizon: int = 0) -> Summary:
        """What has been learned about the present grade. Inputs are numbered as in `config.model_inputs`."""
        summary, unit = self.labs.knowledge(self.grade).learners[horizon].summary(), self.labs.cadence
        dead_times = tuple(time and round(time / unit) * unit for time in summary.dead_times)
        return replace(summary, dead_times=dead_times)

    def _learn(self, until: int, outcome: Outcome) -> None:
        while self.waiting and self.waiting[0].arrived <= until:
            result = self.waiting.popleft()
            if self.config.heat:
                if result.heat is None:  # it belongs to the heat that was under way at its sample time
                    window = self.inputs.window
                    row = window.upto(result.sampled) - 1
                    result.heat = self.schedule.heat_at(int(window["time"][row])) if row >= 0 else None
                result.sampled = min(self.schedule.heats.get(result.heat or "", result.sampled), result.arrived)
            outcome.results += self.labs.take(result)

    def _forget(self, now: int) -> None:
        start = now - self.memory
        for table in (self.inputs.window, *self.labs.issued.values()):
            table.forget_before(start)
        self.schedule.forget_heats(now)

    def _issue(self, rows: Times, times: Times, flags: NDArray[np.uint8], outcome: Outcome) -> None:
        window, ledger, inputs = self.inputs.window, self.labs.ledger, len(self.inputs.names)
        knowledge = self.labs.knowledge(float(window["grade"][rows[0]]))
        profiles, count = window.profiles(rows, self.labs.lags), knowledge.count
        # A grade with no result of its own starts from the last lab of any.
        last_lab = knowledge.last_lab if count else ledger.last_value()
        failures: list[tuple[Any, str]] = [
            (~window["running"][rows], "the line is stopped"),
            (math.isnan(last_lab), "no lab result yet"),
            (window["lost"][rows].sum(axis=1) * 2 > inputs, "too many inputs lost"),
        ]
        doubts: list[tuple[Any, str]] = [
            (not math.isnan(last_lab) and count < WARM_UP, f"warming up: {count} of {WARM_UP} lab results"),
            (times > ledger.last_arrival + ledger.overdue_after, "lab results are overdue"),
            (bool(ledger.suspects), "the last lab result is held as implausible"),
            (ledger.shifted, "the lab's level has just shifted"),
            (bool(self.doubt), self.doubt),
        ]
        heats = [self.schedule.heat_at(time) for time in times.tolist()] if self.config.heat else None
        for horizon, learner in knowledge.learners.items():
            said = learner.predict(times, profiles)
            value, marks = said.value if count else np.full(len(rows), last_lab), self._mark(flags, said.outside, rows)
            worse = (knowledge.is_worse_than_last_lab(horizon), "recent error is worse than the last lab's")
            broken = (~np.isfinite(value) & (count > 0), "the model failed")
            status, reason = assess(marks, self.inputs.watched, [*failures, broken], [*doubts, worse])
            numbers = np.empty((len(rows), 3 + said.members.shape[1]))
            numbers[:, 0], numbers[:, 1], numbers[:, 2], numbers[:, 3:] = value, said.margin, last_lab, said.members
            numbers[status == BAD] = np.nan
            self.labs.issued[horizon].append({"time": times, "numbers": numbers})
            value = numbers[:, 0].copy()
            outcome.forecasts.append(
                ForecastBlock(self.name, horizon, times, value, said.margin, status, reason, self.valid_for, heats)
            )
            if knowledge.adviser and horizon == 0:
                current, warming = window["value"][rows], count < WARM_UP
                outcome.advice += knowledge.adviser.advise(
                    Situation(self.name, times, profiles, current, marks[:, :inputs], status, reason, value, warming,
                              self.valid_for)
                )  # fmt: skip

    def _mark(self, flags: NDArray[np.uint8], outside: NDArray[np.bool_], rows: Times) -> NDArray[np.uint8]:
        if not outside.any():
            return flags
        outside, flags = outside.copy(), flags.copy()
        for column, (low, high) in self._steered:
            value = self.inputs.window["value"][rows, column]
            outside[:, column] &= (value < low) | (value > high)
        inputs = flags[:, : outside.shape[1]]
        inputs[outside & (inputs == Flag.OK)] = Flag.OUTSIDE_WHAT_WAS_LEARNED
        return flags
