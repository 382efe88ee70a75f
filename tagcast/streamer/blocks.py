"""Forecasts as arrays, a row per tick."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.events import STATUSES, Advice, Forecast, LabResult
from tagcast.streamer.advice import AdviceBlock
from tagcast.streamer.feed import Floats, Times


@dataclass(frozen=True, slots=True)
class ForecastBlock:
    sensor: str
    horizon: int
    times: Times
    value: Floats  # NaN when bad
    margin: float  # half the interval's width
    status: NDArray[np.int8]  # places in STATUSES
    reason: NDArray[Any]
    valid_for: int
    heats: list[str | None] | None

    def __iter__(self) -> Iterator[Forecast]:
        for row, (time, value) in enumerate(zip(self.times.tolist(), self.value.tolist(), strict=True)):
            numbers = (value, value - self.margin, value + self.margin)
            value, lower, upper = (number if math.isfinite(number) else None for number in numbers)
            status, heat = STATUSES[self.status[row]], self.heats[row] if self.heats else None
            until = time + self.valid_for
            yield Forecast(time, self.sensor, self.horizon, value, lower, upper, status, self.reason[row], until, heat)


@dataclass
class Outcome:
    """What a stretch of time brought."""

    forecasts: list[ForecastBlock] = field(default_factory=list)
    advice: list[AdviceBlock] = field(default_factory=list)
    results: list[LabResult] = field(default_factory=list)  # those that are new, or whose state changed

    def messages(self) -> list[Forecast | Advice]:
        """Oldest first."""
        messages: list[Forecast | Advice] = [forecast for block in self.forecasts for forecast in block]
        messages += [advice for block in self.advice for advice in block]
        return sorted(messages, key=lambda message: message.time)
