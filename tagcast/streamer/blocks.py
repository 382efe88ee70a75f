"""Forecasts as arrays, a row per tick."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tagcast.arrays import Floats, Mask, ReasonRows, Statuses, Times
from tagcast.events import STATUSES, Forecast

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
    sample_due: Mask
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
                sample_due=bool(self.sample_due[row]),
                **{name: column[row] if math.isfinite(column[row]) else None for name, column in columns.items()},
            )
