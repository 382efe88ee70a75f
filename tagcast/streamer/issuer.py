"""Turns stretches of checked rows into the inputs' health, forecasts and advice."""

from functools import partial

import numpy as np

from tagcast.arrays import Mask, Times, runs
from tagcast.config import SensorConfig
from tagcast.control import Adviser, Situation
from tagcast.reasons import Reasons
from tagcast.streamer.blocks import ForecastBlock
from tagcast.streamer.explain import split_forecasts
from tagcast.streamer.forecaster import Forecaster, Ticks
from tagcast.streamer.inputs import Flag, InputReader, Readings
from tagcast.streamer.labs import GradeModels, LabProcessor
from tagcast.streamer.outcome import Outcome
from tagcast.streamer.schedule import Heat, Schedule
from tagcast.streamer.status import (
    MATERIAL,
    GradeChanges,
    InputDoubts,
    InputHealth,
    LostInputs,
    UnconfirmedSteps,
    WeighedFaults,
)

_FAULTS = np.array([flag.fault for flag in Flag], object)


class Issuer:
    """The step from a sensor's inputs and models to what it publishes."""

    def __init__(
        self,
        name: str,
        config: SensorConfig,
        inputs: InputReader,
        labs: LabProcessor,
        schedule: Schedule,
        advises: bool,
    ) -> None:
        self._name, self._inputs, self._labs, self._schedule = name, inputs, labs, schedule
        self.doubts = InputDoubts(config, inputs)
        self.steps = UnconfirmedSteps(inputs.names)
        self.grade_changes = GradeChanges(config.lab_delay)
        self.adviser = Adviser(config) if config.advice else None
        self._advises, self._has_grades = advises, config.grade is not None
        self.lost_inputs = LostInputs(inputs.names, config.lab_delay)
        self.health = InputHealth(inputs.watched)
        self.forecaster = Forecaster(name, config, inputs.watched, labs, self.doubts)

    def issue(
        self, rows: Times, readings: Readings, is_tick: Mask, doubts: Reasons, explain: bool, outcome: Outcome
    ) -> None:
        """Takes rows of the window that are of one grade, and between which no result arrives."""
        models = self._labs.models(float(self._inputs.window["grade"][rows[0]]))
        if not models.stages:
            self._issue(models, None, rows, readings, is_tick, doubts, explain, outcome)
            return
        stages = self._stages_at(readings.times)
        for start, end in runs(stages):
            part, stage = slice(start, end), models.stages[stages[start]]
            self._issue(models, stage, rows[part], readings[part], is_tick[part], doubts, explain, outcome)

    def _issue(
        self,
        models: GradeModels,
        stage: GradeModels | None,
        rows: Times,
        readings: Readings,
        is_tick: Mask,
        doubts: Reasons,
        explain: bool,
        outcome: Outcome,
    ) -> None:
        track_record = self.forecaster.track_record(models)
        if not stage:  # steps are how a batch goes from phase to phase, so its inputs are judged by their stage's range
            readings = self.steps.follow(readings, track_record, partial(self._response_times, models))
        self._follow_grade(rows[:1], models)
        faults = self.lost_inputs.follow(readings, self.doubts.weigh(readings, stage or models, track_record))
        outcome.health += self.health.follow(readings.times, faults)
        if not is_tick.all():
            rows, readings, faults = rows[is_tick], readings[is_tick], faults[is_tick]
        if not len(rows):
            return
        ticks = self._ticks(models, stage, rows, readings, doubts)
        preview = partial(self.forecaster.forecast, models, ticks, 0, faults)
        wanted = self._schedule.to_issue(ticks.times, preview, self._is_measured)
        if not wanted.all():
            if not wanted.any():
                return
            ticks, faults = self._ticks(models, stage, rows[wanted], readings[wanted], doubts), faults[wanted]
        for horizon, learner in models.learners.items():
            block = self.forecaster.forecast(models, ticks, horizon, faults)
            self._labs.issued.add(block)
            outcome.forecasts.append(block)
            if explain and horizon == 0:
                outcome.parts.append(split_forecasts(learner, ticks.times, ticks.profiles, block.value))
            if self.adviser and self._advises and horizon == 0:
                outcome.outlooks.append(self.adviser.outlook(self._situation(models, ticks, faults, block)))

    def newest_ticks(self) -> Ticks:
        """The newest row, for asking what would be forecast from it."""
        readings, rows = self.steps.mark(self._inputs.newest()), np.array([len(self._inputs.window) - 1])
        return Ticks(**vars(readings), profiles=self._inputs.window.profiles(rows, self._labs.lags))

    def _ticks(
        self, models: GradeModels, stage: GradeModels | None, rows: Times, readings: Readings, doubts: Reasons
    ) -> Ticks:
        window, times, lags = self._inputs.window, readings.times, self._labs.lags
        ticks = Ticks(**vars(readings), profiles=window.profiles(rows, lags), doubts=doubts)
        ticks.heats = self._schedule.heats_at(times)
        if stage:
            ticks.stage = stage, stage.profiles(window, rows, self._schedule.starts_at(times))
        if self.grade_changes.recent:
            track_record = self.forecaster.track_record(models)
            slowest = self.doubts.sensitivity(models).slowest_response
            ticks.changing_grade = self.grade_changes.under_way(times, track_record, lags[-1], slowest)
        return ticks

    def _stages_at(self, times: Times) -> Times:
        return self._schedule.stages.starts.searchsorted(times - self._schedule.starts_at(times), "right") - 1

    def _response_times(self, models: GradeModels, wanted: Mask) -> Times:
        if not self._schedule.has_lags:
            return np.zeros(len(wanted), np.int64)
        return self.doubts.sensitivity(models).response_times(wanted)

    def _follow_grade(self, row: Times, models: GradeModels) -> None:
        """Notes a change of grade at this row, unless both grades have much the same forecast."""
        window = self._inputs.window
        if not self._has_grades or not self._schedule.has_lags or len(window) <= -row[0]:
            return
        before, grade = window["grade"][[row[0] - 1, row[0]]].tolist()
        if not before or before == grade:
            return
        times, profiles = window["time"][row], window.profiles(row, self._labs.lags)
        new = models.learners[0].predict(times, profiles)
        jump = (new.value - self._labs.models(before).learners[0].values(times, profiles)).item()
        if not abs(jump) <= MATERIAL * (new.upper - new.lower).item() / 2:  # also if either is unknown
            self.grade_changes.add(int(times[0]), jump or np.nan)

    def _is_measured(self, heat: Heat) -> bool:
        return self._labs.ledger.at(heat.start, heat.id) is not None

    def _situation(self, models: GradeModels, ticks: Ticks, faults: WeighedFaults, block: ForecastBlock) -> Situation:
        # Most steps are real, and are what advice is for. One that is too small to lower the status is acted on.
        flags = faults.flags * ((faults.flags != Flag.STEP) | faults.material)
        return Situation(
            sensor=self._name,
            times=ticks.times,
            profiles=ticks.profiles,
            current=ticks.current,
            faults=_FAULTS[flags[:, : len(self._inputs.names)]],
            status=block.status,
            reasons=block.reasons,
            process=models.process,
            target=ticks.target,
        )
