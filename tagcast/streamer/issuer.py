"""Turns stretches of checked rows into the inputs' health, forecasts and advice."""

from typing import Any

import numpy as np

from tagcast.arrays import Mask, Times
from tagcast.config import SensorConfig
from tagcast.control import Situation
from tagcast.reasons import Reasons
from tagcast.streamer.blocks import ForecastBlock, Outcome
from tagcast.streamer.explain import split_forecasts
from tagcast.streamer.forecaster import Forecaster, Ticks
from tagcast.streamer.heats import Heats
from tagcast.streamer.inputs import Flag, InputReader, Readings
from tagcast.streamer.labs import GradeModels, LabProcessor
from tagcast.streamer.status import InputDoubts, InputHealth, WeighedFaults

_WORTH_REVISING = 0.05  # of the band's width. A heat's forecast that moves less stands as it was
_FAULTS = np.array([flag.fault for flag in Flag], object)


class Issuer:
    """The step from a sensor's inputs and models to what it publishes."""

    def __init__(self, name: str, config: SensorConfig, inputs: InputReader, labs: LabProcessor, heats: Heats) -> None:
        self._name, self._config, self._inputs, self._labs, self._heats = name, config, inputs, labs, heats
        self.doubts = InputDoubts(config, inputs)
        self.health = InputHealth(inputs.watched)
        self.forecaster = Forecaster(name, config, inputs.watched, labs, self.doubts)
        self._standing = np.nan, -1  # the value and status of the last forecast of a heat

    def issue(
        self, rows: Times, readings: Readings, is_tick: Mask, doubts: Reasons, explain: bool, outcome: Outcome
    ) -> None:
        """Takes rows of the window that are of one grade, and between which no result arrives."""
        models = self._labs.models(float(self._inputs.window["grade"][rows[0]]))
        evidence = self.forecaster.evidence(models)
        readings = self.doubts.follow(readings, models, evidence)
        faults = self.doubts.weigh(readings, models, evidence)
        outcome.health += self.health.follow(readings.times, faults)
        places = is_tick.nonzero()[0]
        if self._config.heat and len(places):
            looked_at = self._ticks(rows[places], readings[places], doubts)
            places = places[self._is_news(self.forecaster.forecast(models, looked_at, 0, faults[places]))]
        if not len(places):
            return
        if len(places) < len(rows):
            rows, readings, faults = rows[places], readings[places], faults[places]
        ticks = self._ticks(rows, readings, doubts)
        for horizon, learner in models.learners.items():
            block = self.forecaster.forecast(models, ticks, horizon, faults)
            self._labs.issued.add(block)
            outcome.forecasts.append(block)
            if explain and horizon == 0:
                outcome.parts.append(split_forecasts(learner, ticks.times, ticks.profiles, block.value))
            if models.adviser and horizon == 0:
                outcome.advice += models.adviser.advise(self._situation(models, ticks, faults, block))

    def newest_ticks(self) -> Ticks:
        """The newest row, for asking what would be forecast from it."""
        readings = self.doubts.with_surprises(self._inputs.newest())
        return self._ticks(np.array([len(self._inputs.window) - 1]), readings, ())

    def _ticks(self, rows: Times, readings: Readings, doubts: Reasons) -> Ticks:
        heats: list[str | None] | None = None
        if self._config.heat:
            heats = [heat.id if (heat := self._heats.at(time)) else None for time in readings.times.tolist()]
        columns: list[Any] = [*readings.columns(), self._inputs.window.profiles(rows, self._labs.lags), heats, doubts]
        return Ticks(*columns)

    def _is_news(self, block: ForecastBlock) -> Mask:
        """Which looks at a heat are issued: the first, and those that change the forecast before its result is in."""
        news = np.zeros(len(block.times), bool)
        for row, time in enumerate(block.times.tolist()):
            heat, (value, status) = self._heats.at(time), self._standing
            moved = abs(block.value[row] - value) > _WORTH_REVISING * np.nan_to_num(block.upper[row] - block.lower[row])
            is_open = heat is not None and (heat.start, heat.id) not in self._labs.ledger.results
            if self._heats.starts_at(time) or (is_open and (moved or block.status[row] != status)):
                news[row], self._standing = True, (block.value[row], block.status[row])
        return news

    def _situation(self, models: GradeModels, ticks: Ticks, faults: WeighedFaults, block: ForecastBlock) -> Situation:
        # Most steps are real, and are what advice is for. One that is too small to lower the status is acted on.
        flags = np.where((faults.flags == Flag.STEP) & ~faults.material, np.uint8(Flag.OK), faults.flags)
        return Situation(
            sensor=self._name,
            times=ticks.times,
            profiles=ticks.profiles,
            current=ticks.current,
            faults=_FAULTS[flags[:, : len(self._inputs.names)]],
            status=block.status,
            reasons=block.reasons,
            forecast=block.value,
            warming_up=not models.is_warm,
            valid_for=block.valid_for,
            target=ticks.target,
        )
