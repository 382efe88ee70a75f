"""The quality in the steady state, once some inputs have been moved and held. The process model gives it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tagcast.config import SensorConfig
from tagcast.control import dosed_now
from tagcast.events import Forecast
from tagcast.models.online import Learner
from tagcast.models.process import EffectFinding
from tagcast.reasons import InputFault, Reason
from tagcast.reasons.insight import WhatIfCause
from tagcast.streamer.forecaster import Ticks
from tagcast.streamer.inputs import Flag

_BEYOND_SEEN = 0.25  # of the range that an input has been seen in
_SAME = 1e-4  # of that range: a value this near to the present reading is that reading, as it was displayed


class HeldMove:
    """Some tags of the tick `now`, moved to `values`. The other inputs stay as they are being dosed."""

    def __init__(self, config: SensorConfig, learner: Learner, now: Ticks, values: Mapping[str, float]) -> None:
        self._config, self._learner, self._now, self._values = config, learner, now, values
        self._columns = {tag: column for column, tag in enumerate(config.model_inputs) if tag in values}
        self._seen, self._process = learner.training_set.present, learner.process
        profiles = learner.filled(now.profiles)
        self._held = dosed_now(config, self._process, profiles) if self._process else profiles[:, :, 0].copy()
        self._moved = [tag for tag in self._columns if self._is_moved(tag)]
        self._held[0, [self._columns[tag] for tag in self._moved]] = [values[tag] for tag in self._moved]

    def ticks(self, watched: Sequence[str]) -> Ticks:
        """What the status is judged by: the line runs, and the given tags are healthy."""
        now = self._now
        profiles, current, lost, flags = now.profiles.copy(), now.current.copy(), now.lost.copy(), now.flags.copy()
        flags[:, [watched.index(tag) for tag in self._values]] = Flag.OK
        for tag, column in self._columns.items():
            profiles[:, column], current[:, column], lost[:, column] = self._values[tag], self._values[tag], False
        running = np.ones(1, bool)
        return replace(now, profiles=profiles, current=current, lost=lost, flags=flags, running=running, heats=None)

    def answer(self, judged: Forecast) -> Forecast:
        """The forecast for `ticks`, with the steady state's numbers, and not `good` unless the results back it."""
        steady = self._learner.steady_state(self._held)
        if judged.value is None or steady is None:
            return judged
        numbers = (float(each[0]) for each in (steady.value, steady.lower, steady.upper, steady.off_spec))
        value, lower, upper, off_spec = (None if math.isnan(number) else number for number in numbers)
        forecast = replace(judged, value=value, lower=lower, upper=upper, off_spec=off_spec)
        named = {tag for reason in forecast.reasons for tag in reason.tags}
        doubts = {InputFault.OUTSIDE_WHAT_WAS_LEARNED: self._is_outside, WhatIfCause.EFFECT_UNKNOWN: self._is_unknown}
        for code, applies in doubts.items():
            tags = tuple(tag for tag in self._moved if tag not in named and applies(tag))
            if tags:
                forecast = replace(forecast, status="uncertain", reasons=(*forecast.reasons, Reason(code, tags)))
                named.update(tags)
        return forecast

    def _is_moved(self, tag: str) -> bool:
        column = self._columns[tag]
        span = np.ptp(self._seen[:, column]) if len(self._seen) else 0.0
        return not abs(self._values[tag] - self._now.profiles[0, column, 0]) <= _SAME * span

    def _is_outside(self, tag: str) -> bool:
        seen, value = self._seen[:, self._columns[tag]], self._values[tag]
        slack = _BEYOND_SEEN * np.ptp(seen) + 1e-9 * abs(value)
        return not seen.min() - slack <= value <= seen.max() + slack

    def _is_unknown(self, tag: str) -> bool:
        """The results give it no gain, and none is stated. Inputs that move as one are known only together."""
        assert self._process is not None
        effect, stated = self._process.effects()[self._columns[tag]], self._config.known.get(tag)
        if effect.finding is EffectFinding.TANGLED:
            return not set(effect.moves_with) <= set(self._columns.values())
        return effect.gain is None and not (stated and stated.gain and np.isfinite(stated.gain).all())
