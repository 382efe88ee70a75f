"""Advice as arrays, a row per tick."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tagcast.arrays import Floats, ReasonRows, Statuses, Times
from tagcast.events import STATUSES, Advice
from tagcast.wording import describe
from tagcast.wording.advice import expectation


@dataclass(frozen=True, slots=True)
class AdviceBlock:
    """The advice for one tag over a stretch of ticks."""

    sensor: str
    tag: str
    times: Times
    current: Floats  # NaN when the tag is bad
    advised: Floats  # NaN when withheld
    status: Statuses
    reasons: ReasonRows
    target: Floats  # NaN when its tag is bad or outside its limits
    before: Floats  # the quality of the material dosed now
    after: Floats  # and what it would be with the moves of all tags
    decimals: int  # that are worth showing of those two
    dead_time: int
    valid_for: int

    def __iter__(self) -> Iterator[Advice]:
        columns = (self.times, self.current, self.advised, self.before, self.after)
        for row, (time, current, advised, before, after) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            given = not math.isnan(advised)
            yield Advice(
                time=time,
                sensor=self.sensor,
                tag=self.tag,
                current=None if math.isnan(current) else current,
                advised=advised if given else None,
                status=STATUSES[self.status[row]],
                reasons=self.reasons[row],
                expects=self._expects(time, current, advised, before, after),
                valid_until=time + self.valid_for,
                quality_before=round(before, self.decimals) if given else None,
                quality_after=round(after, self.decimals) if given else None,
                due=time + self.dead_time if given else None,
                target=None if math.isnan(target := float(self.target[row])) else target,
            )

    def columns(self) -> dict[str, Any]:
        """The columns of `replay --advice`."""
        columns = (self.times, self.current, self.advised, self.before, self.after)
        return {
            "time": self.times,
            "sensor": [self.sensor] * len(self.times),
            "tag": [self.tag] * len(self.times),
            "current": self.current,
            "advised": self.advised,
            "status": np.array(STATUSES, object)[self.status].tolist(),
            "reason": [describe(each) for each in self.reasons],
            "expects": list(map(self._expects, *(column.tolist() for column in columns))),
            "valid_until": self.times + self.valid_for,
        }

    def _expects(self, time: int, current: float, advised: float, before: float, after: float) -> str:
        if math.isnan(advised):
            return ""
        quality = f"{before:.{self.decimals}f}", f"{after:.{self.decimals}f}"
        return expectation(self.tag, (current, advised), self.sensor, quality, time, time + self.dead_time)
