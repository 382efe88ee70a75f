"""The forecast for inputs that the plant does not have now."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tagcast.config import SensorConfig, Tag
from tagcast.config.plant import nearest
from tagcast.errors import UserError
from tagcast.events import Forecast
from tagcast.models.insight.effects import Finding
from tagcast.models.online import Learner
from tagcast.reasons import Reason
from tagcast.reasons.insight import WhatIfCause
from tagcast.streamer.arrays import Floats
from tagcast.streamer.forecaster import Ticks
from tagcast.streamer.inputs import Flag

_SMALL_MOVE = 0.25  # deviations of an input; within them, an effect that is not known can do little
_BEYOND_SEEN = 0.25  # of the range that an input has been seen in


@dataclass(frozen=True, slots=True)
class WhatIf:
    """The quality once the given values have come through, with the other inputs as they are."""

    forecast: Forecast
    current: float | None  # the forecast without the change
    given: dict[str, float | str]  # with any calculated inputs that follow from them

    @property
    def value(self) -> float | None:
        return self.forecast.value

    @property
    def lower(self) -> float | None:
        return self.forecast.lower

    @property
    def upper(self) -> float | None:
        return self.forecast.upper

    @property
    def status(self) -> str:
        return self.forecast.status

    @property
    def reason(self) -> str:
        return self.forecast.reason

    def message(self) -> dict[str, Any]:
        """The JSON form."""
        return self.forecast.message() | {"current": self.current, "given": self.given}


def input_values(
    given: Mapping[str, float | str], present: Mapping[str, float], tags: Mapping[str, Tag]
) -> dict[str, float]:
    """The given tags as checked numbers, and the calculated inputs that they change. `present` has every input."""
    calcs = {name: calc for name in present if name in tags and (calc := tags[name].calc)}
    allowed = list(dict.fromkeys([*present, *(source for calc in calcs.values() for source in calc.tags)]))
    values = {}
    for tag, value in given.items():
        if tag not in allowed:
            raise UserError(f"{tag!r} is not an input of the sensor; {nearest(tag, allowed)}")
        values[tag] = _number(tag, value, tags.get(tag))
    known = {**present, **values}
    for name, calc in calcs.items():
        if name not in given and given.keys() & calc.tags:
            if lacking := [tag for tag in calc.tags if tag not in known]:
                raise UserError(f"{name} is calculated from {', '.join(lacking)} too; give those, or give {name}")
            values[name] = _number(name, calc({tag: np.array([known[tag]]) for tag in calc.tags})[0], tags[name])
    return values


def _number(name: str, value: float | str, tag: Tag | None) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{name}: expected a number such as 9.8, got {str(value)[:40]!r}")
    if tag and tag.limits and not tag.limits[0] <= number <= tag.limits[1]:
        raise UserError(f"{name}: {number:g} is outside its limits, {tag.limits[0]:g} to {tag.limits[1]:g}")
    return number


def held_at(now: Ticks, values: Mapping[str, float], inputs: Sequence[str], watched: Sequence[str]) -> Ticks:
    """The tick as it would be with the line running, and with these tags healthy and long since at these values."""
    profiles, current, lost, flags = now.profiles.copy(), now.current.copy(), now.lost.copy(), now.flags.copy()
    for tag, value in values.items():
        flags[:, watched.index(tag)] = Flag.OK
        if tag in inputs:
            column = inputs.index(tag)
            profiles[:, column], current[:, column], lost[:, column] = value, value, False
    return replace(
        now, profiles=profiles, current=current, lost=lost, flags=flags, running=np.ones(1, bool), heats=None
    )


def with_effect_doubts(
    forecast: Forecast, config: SensorConfig, learner: Learner, values: Mapping[str, float], profile: Floats
) -> Forecast:
    """Withholds `good` where an input is moved in a way whose effect the results cannot show."""
    if forecast.status == "bad" or not len(learner.training_set):
        return forecast
    names, effects, unknown = config.model_inputs, learner.summary().effects, []
    for tag in (tag for tag in names if tag in values):
        column, value = names.index(tag), values[tag]
        seen, effect = learner.training_set.profiles[:, column, 0], effects[column]
        slack = _BEYOND_SEEN * np.ptp(seen) + 1e-9 * abs(value)
        moved = not abs(value - profile[column, 0]) <= _SMALL_MOVE * seen.std()
        alone = not all(names[other] in values for other in effect.moves_with)
        hidden = effect.finding is Finding.BEYOND_SEARCH or (effect.finding is Finding.TANGLED and alone)
        if moved and (hidden or not seen.min() - slack <= value <= seen.max() + slack):
            unknown.append(tag)
    named = {tag for reason in forecast.reasons for tag in reason.tags}
    if not (unknown := [tag for tag in unknown if tag not in named]):
        return forecast
    reason = Reason(WhatIfCause.EFFECT_UNKNOWN, tuple(unknown))
    return replace(forecast, status="uncertain", reasons=(*forecast.reasons, reason))
