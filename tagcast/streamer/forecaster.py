"""From profiles of the inputs to forecasts with their status. Nothing here changes any state."""

import math
from dataclasses import dataclass

import numpy as np

from tagcast.config import SensorConfig
from tagcast.reasons import Cause, Reason, Reasons
from tagcast.streamer.arrays import Flags, Floats, Mask, Times
from tagcast.streamer.blocks import ForecastBlock
from tagcast.streamer.inputs import Flag
from tagcast.streamer.labs import WARM_UP, GradeModels, Ledger
from tagcast.streamer.status import BAD, Condition, assess


@dataclass(frozen=True, slots=True)
class Ticks:
    """What forecasts are made from, a row per tick. All are of one grade, and no result arrives between them."""

    times: Times
    profiles: Floats  # see models.base.Example
    current: Floats  # each input's last accepted value
    lost: Mask  # of each input
    running: Mask
    flags: Flags  # of each watched tag, the inputs first
    heats: list[str | None] | None = None
    doubts: Reasons = ()  # from outside the core, such as a connection's clock skew


class Forecaster:
    """Asks a grade's models, and says whether to stand behind their answer."""

    def __init__(self, name: str, config: SensorConfig, watched: list[str], ledger: Ledger) -> None:
        self._name, self._config, self._watched, self._ledger = name, config, watched, ledger
        self._steered = [(config.model_inputs.index(move.tag), move.limits) for move in config.moves]

    def forecast(self, models: GradeModels, ticks: Ticks, horizon: int) -> ForecastBlock:
        prediction = models.learners[horizon].predict(ticks.times, ticks.profiles)
        # A grade with no result of its own starts from the last lab of any.
        last_lab = models.last_lab if models.count else self._ledger.last_value()
        value = prediction.value if models.count else np.full(len(ticks.times), last_lab)
        failures: list[Condition] = [
            (~ticks.running, Reason(Cause.LINE_STOPPED)),
            (math.isnan(last_lab), Reason(Cause.NO_LAB_YET)),
            (ticks.lost.sum(axis=1) * 2 > ticks.lost.shape[1], Reason(Cause.INPUTS_LOST)),
            (~np.isfinite(value) & (models.count > 0), Reason(Cause.MODEL_FAILED)),
        ]
        ledger = self._ledger
        doubts: list[Condition] = [
            (
                not math.isnan(last_lab) and models.count < WARM_UP,
                Reason(Cause.WARMING_UP, (), (models.count, WARM_UP)),
            ),
            (ticks.times > ledger.last_arrival + ledger.overdue_after, Reason(Cause.LABS_OVERDUE)),
            (bool(ledger.suspects), Reason(Cause.LAB_HELD)),
            (ledger.shifted, Reason(Cause.LAB_SHIFTED)),
            *((True, reason) for reason in ticks.doubts),
            (models.is_worse_than_last_lab(horizon), Reason(Cause.WORSE_THAN_LAST_LAB)),
        ]
        status, reasons = assess(self._mark(ticks, prediction.outside), self._watched, failures, doubts)
        value = np.where(status == BAD, np.nan, value)
        return ForecastBlock(
            sensor=self._name,
            horizon=horizon,
            times=ticks.times,
            value=value,
            lower=value - prediction.margin,
            upper=value + prediction.margin,
            status=status,
            reasons=reasons,
            valid_for=self._config.valid_for,
            heats=ticks.heats,
            last_lab=last_lab,
            members=prediction.members,
        )

    def _mark(self, ticks: Ticks, outside: Mask) -> Flags:
        if not outside.any():
            return ticks.flags
        outside, flags = outside.copy(), ticks.flags.copy()
        for column, (low, high) in self._steered:
            outside[:, column] &= (ticks.current[:, column] < low) | (ticks.current[:, column] > high)
        inputs = flags[:, : outside.shape[1]]
        inputs[outside & (inputs == Flag.OK)] = Flag.OUTSIDE_WHAT_WAS_LEARNED
        return flags
