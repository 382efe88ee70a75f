"""Forecasts as arrays, a row per tick."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tagcast.arrays import Floats, ReasonRows, Statuses, Times
from tagcast.control import AdviceBlock
from tagcast.events import STATUSES, Advice, Forecast, HealthChange, LabResult

if TYPE_CHECKING:
    from tagcast.streamer.explain import PartsBlock

NUMBERS = ("value", "lower", "upper", "off_spec")  # the fields of `Forecast` that a block has as arrays


@dataclass(frozen=True, slots=True)
class ForecastBlock:
    """The forecasts of one horizon for a stretch of ticks. Its numbers are NaN where the status is bad."""

    sensor: str
    horizon: int
    times: Times
    value: Floats
    lower: Floats
    upper: Floats
    off_spec: Floats
    status: Statuses
    reasons: ReasonRows
    valid_for: int
    heats: list[str | None] | None
    last_lab: float  # the newest result known
    members: Floats  # a column for each member's own forecast

    def __iter__(self) -> Iterator[Forecast]:
        columns = {name: getattr(self, name).tolist() for name in NUMBERS}
        for row, time in enumerate(self.times.tolist()):
            yield Forecast(
                time=time,
                sensor=self.sensor,
                horizon=self.horizon,
                status=STATUSES[self.status[row]],
                reasons=self.reasons[row],
                valid_until=time + self.valid_for,
                heat=self.heats[row] if self.heats else None,
                **{name: column[row] if math.isfinite(column[row]) else None for name, column in columns.items()},
            )


@dataclass
class Outcome:
    """What a stretch of time brought."""

    forecasts: list[ForecastBlock] = field(default_factory=list)
    advice: list[AdviceBlock] = field(default_factory=list)
    assembled: list[LabResult] = field(default_factory=list)  # whose messages no longer wait for a companion
    results: list[LabResult] = field(default_factory=list)  # those that are new, or whose state changed
    parts: list["PartsBlock"] = field(default_factory=list)  # of the forecasts for now, if asked for
    health: list[HealthChange] = field(default_factory=list)  # of the inputs, whether or not the status suffered

    def extend(self, later: "Outcome") -> None:
        for name, found in vars(later).items():
            getattr(self, name).extend(found)

    def messages(self) -> list[Forecast | Advice]:
        """Oldest first."""
        messages: list[Forecast | Advice] = [forecast for block in self.forecasts for forecast in block]
        messages += [advice for block in self.advice for advice in block]
        return sorted(messages, key=lambda message: message.time)
