"""One soft sensor: samples and lab results go in, forecasts and advice come out. Time is an argument."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from tagcast.arrays import Times, runs
from tagcast.config import SensorConfig, Tag
from tagcast.control import AdviceGroup
from tagcast.events import Action, LabResult, Sample, Series
from tagcast.models.base import Fitter, InlineFitter
from tagcast.models.online import Summary
from tagcast.reasons import Reasons
from tagcast.snapshot import Fitted, SensorSnapshot, SensorState
from tagcast.statements import Statement
from tagcast.streamer.explain import GradeGains, Inspector, Movement, WhatIf
from tagcast.streamer.inputs import Flag, InputReader
from tagcast.streamer.issuer import Issuer
from tagcast.streamer.labs import RESULTS_KEPT, Archive, LabAssembler, LabProcessor, OperatorActions
from tagcast.streamer.outcome import Outcome
from tagcast.streamer.schedule import schedule_for
from tagcast.streamer.view import InputView, SensorView
from tagcast.times import NEVER

# These bound the memory of a replay:
_READ_CELLS, _LEAST_READ_ROWS = 2**18, 4096  # rows times inputs that are read at once
_PROFILE_ROWS = 2**16  # ticks times inputs that are forecast at once


class Sensor:
    """The one way into the core, for live runs, replays and your own programs.

    `model` overrides the config's with any river or scikit-learn regressor. `other_labs` names the inputs that are
    other sensors' lab results, which count from their arrival. With an `archive`, which reads back its
    snapshots, it keeps only its newest facts in memory.
    One that `shares_setpoints` gives outlooks in place of advice, for the `AdviceGroup` of all who share them.
    Unless it `advises`, it gives neither, and all else stays the same.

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
        archive: Archive | None = None,
        shares_setpoints: bool = False,
        advises: bool = True,
    ) -> None:
        self.name, self.config = name, config
        tags, model = tags or {}, config.model if model is None else model
        self._now = NEVER
        self._advice = AdviceGroup({name: config}, tags) if config.advice and not shares_setpoints else None
        self._counts: Counter[str] = Counter()
        self.schedule = schedule_for(config)
        self._inputs = InputReader(config, tags, other_labs)
        self._assembler = LabAssembler(name, config, self._counts)
        lab = tags.get(config.lab) or Tag()
        fitter = fitter or InlineFitter()
        self._labs = LabProcessor(config, lab, self._inputs.window, self.schedule, model, fitter, self._counts, archive)
        self._actions = OperatorActions(self._labs, self.schedule)
        self._issuer = issuer = Issuer(name, config, self._inputs, self._labs, self.schedule, advises)
        self._inspector = Inspector(config, tags, self._inputs, self._labs, issuer.forecaster, issuer.newest_ticks)

    @property
    def now(self) -> int:
        """Everything up to here has been issued."""
        return self._now

    @property
    def process_tags(self) -> tuple[str, ...]:
        """The measured tags that it reads, its lab's aside."""
        return (*self._inputs.tags, *self.schedule.tags)

    @property
    def input_retention_ms(self) -> int:
        """How far back inputs are kept: enough for a late result's sample, and the lags before it."""
        return self._labs.past.retention

    def add(self, sample: Sample, now: int) -> list[LabResult]:
        """Takes a sample of any of its tags, which arrived at `now`. Gives the lab results that it completes."""
        if sample.cancelled:
            if sample.tag != self.config.lab:
                return []
            if sample.time is not None:
                self._issuer.forecaster.sample_need.note_logged(sample.time, now)
        if sample.tag in self._inputs.tags:
            filed = self._inputs.add(sample, now)
            if filed is None:
                self._counts["samples dropped"] += 1
            elif sample.kind != "historical":
                self.schedule.note_input(sample.tag, *filed, self._now)
        elif sample.tag in self.schedule.tags:
            self.schedule.add(now if sample.time is None else sample.time, sample.value, self._now, sample.kind)
        elif sample.tag in self.config.lab_tags:
            return self._labs.inbox.put(self._assembler.take(sample, now))
        return []

    def add_series(self, tag: str, series: Series) -> None:
        """Takes many samples of a process tag, which may lie in the future: none is used before its time."""
        if tag in self._inputs.tags:
            times, values = self._inputs.add_series(tag, series)
            self.schedule.note_inputs(times, values)
        elif tag in self.schedule.tags:
            self.schedule.add_series(series, self._now)

    def add_ticks(self, times: Times) -> None:
        """Has a sensor with neither `every` nor `heat` forecast at these times. Any other ignores them."""
        self.schedule.add_ticks(times)

    def act(self, action: Action, now: int) -> list[LabResult]:
        """Does what an operator asks, and gives the results that changed. An entered one is queued like any other."""
        self.catch_up()
        return self._actions.do(action, now)

    def catch_up(self) -> list[LabResult]:
        """Takes up what operators have said through the other sensors of its lab. `advance` does that too."""
        return self._labs.catch_up(self._now)

    def take_waiting(self, until: float) -> None:
        """At the end of a record: takes up what arrives until then, with the inputs that it has, and issues nothing."""
        self._labs.inbox.put(self._assembler.complete(-NEVER))
        self._labs.take_arrived(until)

    def due(self) -> float:
        """The next time at which `advance` has work."""
        row = self.schedule.next_row(max(self._now, self._inputs.window.end))
        return min(math.inf if row is None else row, self._labs.inbox.next_arrival, self._assembler.due())

    def advance(self, until: int, issue_from: int = NEVER, doubts: Reasons = (), explain: bool = False) -> Outcome:
        """Issues every tick up to `until`, learning from each result as it arrives.

        Ticks before `issue_from` are left out. `doubts` are the caller's own reasons to withhold `good`.
        `explain` splits each forecast into its parts.
        """
        outcome, window = Outcome(), self._inputs.window
        if self._now == NEVER:
            starts = (self._inputs.first_stamp(), self.schedule.next_row(NEVER), until)
            self._now = min(start for start in starts if start is not None) - 1
        after = max(self._now, min(issue_from, until) - self.input_retention_ms if self.schedule.step else NEVER)
        outcome.results += self.catch_up()
        outcome.assembled = self._labs.inbox.put(self._assembler.complete(until))
        oldest = self._inputs.first_stamp()
        if oldest is not None and oldest <= window.end:
            self._labs.past.recall(oldest)
            self._inputs.file_late()
        most_rows = max(_READ_CELLS // (len(self._inputs.watched) + 1), _LEAST_READ_ROWS)
        while True:
            times, is_tick = self.schedule.take(after, until, most_rows)
            if not len(times):
                break
            readings = self._inputs.read(times)
            rows = np.arange(-len(times), 0)  # counted from the window's end
            is_tick &= times >= issue_from
            for part in self._stretches(rows, outcome):
                self._issuer.issue(rows[part], readings[part], is_tick[part], doubts, explain, outcome)
            after = int(times[-1])
            self._learn(after, outcome)
            self._forget(after)
        self._learn(until, outcome)
        self._now = max(self._now, until)
        if self._advice:
            outcome.advice, outcome.outlooks = self._advice.advise(outcome.outlooks), []
        return outcome

    def prepare(self, fitted: Fitted | None = None) -> int:
        """Rebuilds the present grade's models now, which the next tick would otherwise wait for.

        What `fitted` gave before a restart makes that quick, and changes nothing else. Gives the number of results
        that it lacked.
        """
        models = self._labs.model_cache.get(self._inputs.grade, fitted)
        return models.count - models.resumed_at

    def fitted(self) -> Fitted:
        """What the present grade's models have worked out. Empty if that cannot be saved just now."""
        models = self._labs.model_cache.built(self._inputs.grade)
        return models.fitted() if models and models.is_warm else {}

    def hindcast(self, results: Sequence[LabResult], cadence: int) -> list[LabResult]:
        """Works out what this sensor would have forecast for past results, whose inputs an import has filled in.

        The members' weights and the band go by those forecasts. Gives the results whose pairings now have them.
        """
        self._labs.set_cadence(cadence)
        learned = sorted((each for each in results if each.state == "learned"), key=lambda each: each.arrived)
        changed = []
        for grade in {each.grade for each in learned}:
            of_grade = [each for each in learned if each.grade == grade][-RESULTS_KEPT:]
            self._labs.blank_models(grade).hindcast(of_grade)
            changed += [each for each in of_grade if each.pairing]
        return changed

    def view(self, recent: int = 100) -> SensorView:
        """Quick, and rebuilds nothing. It lists at most `recent` results and heats."""
        ledger, models = self._labs.ledger, self._labs.model_cache.built(self._inputs.grade)
        reset = ledger.resets[-1] if ledger.resets else None
        is_set = reset is None or any(
            each.state == "learned" and each.sampled >= reset for each in ledger.newest_first()
        )
        return SensorView(
            now=self._now,
            grade=self._inputs.grade_names.get(self._inputs.grade),
            inputs=self._input_views(),
            results=tuple(islice(ledger.newest_first(), recent)),
            waiting=tuple(islice(self._labs.inbox.received(), recent)),
            heats=tuple(self.schedule.recent_heats(self._now, recent)),
            exclusions=tuple(ledger.exclusions),
            paused=ledger.paused,
            bias_reset_at=None if is_set else reset,
            moves=self._issuer.adviser.findings(models.process) if models and self._issuer.adviser else (),
            counts=dict(+self._counts),
        )

    def summary(self, horizon: int = 0) -> Summary:
        """What has been learned about the present grade. Inputs are numbered as in `config.model_inputs`."""
        summary, unit = self._labs.models(self._inputs.grade).learners[horizon].summary(), self._labs.cadence
        dead_times = tuple(time and round(time / unit) * unit for time in summary.dead_times)
        return replace(summary, dead_times=dead_times)

    def grades(self) -> list[float]:
        """The codes of those with learned results: the present one, then the most recent. With none, the present."""
        return self._inspector.grades()

    def gains(self, curves: bool = False, grades: Sequence[float] = ()) -> tuple[GradeGains, ...]:
        """What each input does to the lab, for these `grades` or for all. `curves` also probes the models."""
        return self._inspector.gains(curves, grades or self.grades())

    def what_if(self, given: Mapping[str, float | str]) -> WhatIf:
        """The forecast if these tags had long been at these values. It changes nothing."""
        return self._inspector.what_if(given)

    def why_moved(self, span: int) -> Movement | None:
        """The parts of the newest forecast's change over `span` ms. None if either end has no forecast."""
        past = self._labs.past
        past.recall(self._now - span - (self.config.every or 0) - past.reach)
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
            heats=self.schedule.snapshot(),
            stages=self.schedule.stages.state,
            surprises=self._issuer.steps.open,
            real_steps=self._issuer.steps.real,
            lost_inputs=self._issuer.lost_inputs.doubted_until,
            refuted_steps=self._issuer.steps.refuted,
            grade_changes=self._issuer.grade_changes.recent,
        )
        rows, issued = self._inputs.window.snapshot(), labs.issued.snapshot()
        results, statements = labs.ledger.take_changed(), labs.log.take_new()
        return SensorSnapshot(state, results, list(labs.inbox), inputs=rows, issued=issued, statements=statements)

    def restore(self, snapshot: SensorSnapshot, now: int | None = None) -> None:
        """Fills a new sensor. A changed config keeps what still applies.

        Under a wall clock that has been set back to `now`, what is stamped later is left out.
        """
        state, latest = snapshot.state, math.inf if now is None else now
        for result in snapshot.results:
            if now is not None and result.arrived > now:
                result.arrived = now if result.note else max(now, result.sampled)
            result.grade = result.grade if self.config.grade else 0.0
        self._labs.inbox.put(_arrived_by(each, latest) for each in snapshot.waiting)
        self._labs.log.restore(snapshot.statements)
        results = [result for result in snapshot.results if result.sampled <= latest or result.state != "learned"]
        self._labs.ledger.restore(results, snapshot.older, state.ledger if state else None)
        if state and self.config.model_inputs and not self.schedule.has_lags:
            self.schedule.stages.state = state.stages
        self._labs.set_cadence(state.cadence if state else self._labs.cadence)
        self._labs.review_limits()
        if state is None:
            return
        self._now = int(min(state.now, latest))
        self._labs.past.restore((snapshot.inputs, snapshot.issued), self._now, state.lab == self.config.lab)
        self._inputs.restore(state.inputs, latest)
        self.schedule.restore(state.heats, latest, self._inputs.window.end)
        self._issuer.lost_inputs.doubted_until = dict(state.lost_inputs)
        self._issuer.steps.restore(state.surprises, state.real_steps, state.refuted_steps)
        self._issuer.grade_changes.recent = [(time, jump) for time, jump in state.grade_changes if time <= latest]
        if state.lab == self.config.lab:
            self._assembler.restore(state.assembler)
        else:
            self._labs.ledger.read_up_to = 0

    def _stretches(self, rows: Times, outcome: Outcome) -> Iterator[slice]:
        """Cuts rows where the grade changes or a result arrives, and learns what has arrived before each stretch."""
        times = self._inputs.window["time"][rows]
        most = _PROFILE_ROWS // (len(self._inputs.watched) + 1) + 1
        for start, last in runs(self._inputs.window["grade"][rows]):
            while start < last:
                self._learn(int(times[start]), outcome)
                arrival = int(times.searchsorted(min(self._labs.inbox.next_arrival, -NEVER)))
                end = min(last, start + most, arrival)
                yield slice(start, end)
                start = end

    def _learn(self, until: int, outcome: Outcome) -> None:
        outcome.results += self._labs.take_arrived(until)

    def _forget(self, now: int) -> None:
        self._labs.past.forget(now)
        self.schedule.forget(now)

    def _input_views(self) -> tuple[InputView, ...]:
        inputs, health = self._inputs, self._issuer.health
        if not len(inputs.window):
            return tuple(InputView(tag, None, Flag.NO_DATA.fault, None, True) for tag in inputs.watched)
        values = zip(inputs.names, inputs.window["value"][-1].tolist(), strict=True)
        used = {name: value for name, value in values if not math.isnan(value)}
        states = zip(
            inputs.watched, health.flags.tolist(), health.since.tolist(), health.material.tolist(), strict=True
        )
        return tuple(
            InputView(tag, used.get(tag), Flag(flag).fault, since if flag else None, material)
            for tag, flag, since, material in states
        )


def _arrived_by(statement: Statement, latest: float) -> Statement:
    """Under a clock that has been set back, nothing waits for its old arrival."""
    if statement.arrived <= latest:
        return statement
    return statement._replace(arrived=int(latest if statement.doubt else max(latest, statement.sampled)))
