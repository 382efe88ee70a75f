"""Where the quality settles once some inputs have been moved and held.

The models alone would fall short of it. They count on lab results to show part of every move, and in a what-if none
arrives. So an input whose lasting effect the results have shown moves the forecast by that effect. Only the other
inputs are put to the models, as are all those of a heat, which starts afresh.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tagcast.arrays import Floats
from tagcast.config import SensorConfig
from tagcast.events import Forecast
from tagcast.models.insight.effects import Effect, EffectFinding
from tagcast.models.online import Learner
from tagcast.reasons import InputFault, Reason
from tagcast.reasons.insight import WhatIfCause
from tagcast.streamer.forecaster import Ticks
from tagcast.streamer.inputs import Flag
from tagcast.streamer.schedule import schedule_for

_SMALL_MOVE = 0.25  # deviations of an input; within them, an effect that is not known can do little
_BEYOND_SEEN = 0.25  # of the range that an input has been seen in
_BAND, _RANGE = 1.645, 1.96  # deviations to each side of a 90% band, and of a 95% range


class HeldMove:
    """Some tags of the tick `now`, moved to `values`."""

    def __init__(self, config: SensorConfig, learner: Learner, now: Ticks, values: Mapping[str, float]) -> None:
        self._config, self._now, self._values, self._results = config, now, values, learner.training_set
        self._columns = {tag: column for column, tag in enumerate(config.model_inputs) if tag in values}
        self._effects = learner.summary().effects
        self._present = learner.filled(now.profiles)[0]
        has_lags = schedule_for(config).has_lags
        self._measured = [tag for tag, column in self._columns.items() if self._effects[column].gain and has_lags]

    def ticks(self, watched: Sequence[str]) -> Ticks:
        """What the models are asked: the line runs, and the given tags are healthy."""
        now = self._now
        profiles, current, lost, flags = now.profiles.copy(), now.current.copy(), now.lost.copy(), now.flags.copy()
        flags[:, [watched.index(tag) for tag in self._values]] = Flag.OK
        for tag, column in self._columns.items():
            profiles[:, column] = self._present[column] if tag in self._measured else self._values[tag]
            current[:, column], lost[:, column] = profiles[:, column, 0], False
        running = np.ones(1, bool)
        return replace(now, profiles=profiles, current=current, lost=lost, flags=flags, running=running, heats=None)

    def settle(self, forecast: Forecast, limits: tuple[float, float] | None) -> Forecast:
        """Adds the lasting effects to the models' answer, and withholds `good` where the results cannot back it."""
        if forecast.value is None or not len(self._results):
            return forecast
        if self._measured:
            forecast = self._moved(forecast, forecast.value, limits)
        named = {tag for reason in forecast.reasons for tag in reason.tags}
        doubts = {
            InputFault.OUTSIDE_WHAT_WAS_LEARNED: self._is_outside,
            WhatIfCause.EFFECT_UNKNOWN: self._is_hidden,
        }
        for code, applies in doubts.items():
            if tags := tuple(tag for tag in self._columns if tag not in named and applies(tag)):
                forecast = replace(forecast, status="uncertain", reasons=(*forecast.reasons, Reason(code, tags)))
        return forecast

    def _moved(self, forecast: Forecast, value: float, limits: tuple[float, float] | None) -> Forecast:
        settled, doubt = value, 0.0
        for tag in self._measured:
            effect = self._effects[column := self._columns[tag]]
            ends = np.array([self._present[column] @ effect.weights, self._values[tag]])
            (before, after), margin = _lasting_change(effect, ends, self._slope_limits(tag))
            settled += after - before
            doubt = math.hypot(doubt, margin * _BAND / _RANGE)
        least, most = limits or (-math.inf, math.inf)
        if self._results.reported.min() >= 0:
            least = max(least, 0.0)
        settled = float(min(max(settled, least), most))
        if forecast.lower is None or forecast.upper is None:
            return replace(forecast, value=settled)
        below, above = math.hypot(value - forecast.lower, doubt), math.hypot(forecast.upper - value, doubt)
        return replace(forecast, value=settled, lower=max(settled - below, least), upper=min(settled + above, most))

    def _slope_limits(self, tag: str) -> tuple[float, float]:
        if (known := self._config.known.get(tag)) is None:
            return -math.inf, math.inf
        low, high = known.gain or (-math.inf, math.inf)
        return max(low, 0) if known.sign == "+" else low, min(high, 0) if known.sign == "-" else high

    def _is_outside(self, tag: str) -> bool:
        seen, value = self._results.present[:, self._columns[tag]], self._values[tag]
        slack = _BEYOND_SEEN * np.ptp(seen) + 1e-9 * abs(value)
        return not seen.min() - slack <= value <= seen.max() + slack

    def _is_hidden(self, tag: str) -> bool:
        """Moved away from the inputs that it has always moved with, or acting later than the sensor looks."""
        effect = self._effects[column := self._columns[tag]]
        if abs(self._values[tag] - self._present[column, 0]) <= _SMALL_MOVE * self._results.present[:, column].std():
            return False
        if effect.finding is EffectFinding.TANGLED:
            return not set(effect.moves_with) <= set(self._columns.values())
        return effect.finding is EffectFinding.BEYOND_SEARCH


def _lasting_change(effect: Effect, ends: Floats, slope_limits: tuple[float, float]) -> tuple[Floats, float]:
    """The lab's gap to its usual level at two values of an input, and the 95% margin of the change between them."""
    curve = effect.over_range
    assert curve is not None and effect.usual is not None
    x, y, low, high = map(np.array, (curve.x, curve.y, curve.low, curve.high))
    margins = (high - low) / 2 * np.sign(x - effect.usual)  # an error in the gain tilts the curve about the usual point
    # How far each stretch of the curve is followed from the usual point. The outer two go on for ever.
    starts, stops = np.append(-np.inf, x[1:-1]), np.append(x[1:-1], np.inf)
    followed = np.clip(ends[:, None], starts, stops) - np.clip(effect.usual, starts, stops)
    slopes = (np.diff(y) / np.diff(x)).clip(*slope_limits)
    return followed @ slopes, float((followed[1] - followed[0]) @ (np.diff(margins) / np.diff(x)))
