"""Advice as arrays, a row per tick."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import Floats, Mask, ReasonRows, Statuses, Times
from tagcast.events import STATUSES, Advice
from tagcast.wording import describe
from tagcast.wording.advice import expectation


@dataclass(slots=True)
class AdviceBlock:
    """One sensor's advice for one tag over a stretch of ticks."""

    sensor: str
    tag: str
    times: Times
    current: Floats  # NaN when the tag is bad
    advised: Floats  # NaN when withheld
    status: Statuses
    reasons: ReasonRows
    target: Floats  # NaN without one, and when its tag is bad or outside its limits
    aim: Floats  # the lowest and the highest quality wanted
    before: Floats  # the quality of the material dosed now
    after: Floats  # and what it would be with the moves of all tags
    joint: Mask  # another of the sensor's tags moves
    goal: Floats  # where the tag is heading, which may be several steps away
    saving: Floats  # with all tags at their goals. NaN where none has a price
    decimals: NDArray[np.int64]  # that are worth showing of the quality
    dead_time: Times
    valid_for: int

    @classmethod
    def joined(cls, blocks: Sequence["AdviceBlock"]) -> "AdviceBlock":
        """One for all of these, which are of one sensor and tag."""
        arrays = [each.name for each in fields(cls) if isinstance(getattr(blocks[0], each.name), np.ndarray)]
        columns: dict[str, Any] = {name: np.concatenate([getattr(each, name) for each in blocks]) for name in arrays}
        return replace(blocks[0], **columns)

    def __iter__(self) -> Iterator[Advice]:
        for row, expects in enumerate(self._expectations()):
            time, decimals = int(self.times[row]), int(self.decimals[row])
            outcome: dict[str, Any] = {}
            if expects:
                lowest, highest = self.aim[row] if math.isnan(self.target[row]) else (math.nan, math.nan)
                outcome = {
                    "quality_before": _number(self.before[row], decimals),
                    "quality_after": _number(self.after[row], decimals),
                    "due": time + int(self.dead_time[row]),
                    "aim_low": _number(lowest, decimals),
                    "aim_high": _number(highest, decimals),
                    "goal": _number(self.goal[row]),
                    "saving": _number(self.saving[row], 6),
                }
            yield Advice(
                time=time,
                sensor=self.sensor,
                tag=self.tag,
                current=_number(self.current[row]),
                advised=_number(self.advised[row]),
                status=STATUSES[self.status[row]],
                reasons=self.reasons[row],
                expects=expects,
                valid_until=time + self.valid_for,
                target=_number(self.target[row]),
                **outcome,
            )

    def columns(self) -> dict[str, Any]:
        """The columns of `replay --advice`."""
        return {
            "time": self.times,
            "sensor": [self.sensor] * len(self.times),
            "tag": [self.tag] * len(self.times),
            "current": self.current,
            "advised": self.advised,
            "status": np.array(STATUSES, object)[self.status].tolist(),
            "reason": list(map(cache(describe), self.reasons)),
            "expects": list(self._expectations()),
            "valid_until": self.times + self.valid_for,
        }

    def _expectations(self) -> Iterator[str]:
        """Empty where advice is withheld."""
        scale = 10.0**self.decimals
        before, after = (np.rint(each * scale) / scale for each in (self.before, self.after))
        columns = (self.current, self.advised, before, after, self.decimals, self.dead_time, self.joint)
        return map(partial(_expectation, self.tag, self.sensor), *(each.tolist() for each in columns))


@lru_cache(maxsize=4096)  # once the qualities are rounded, most ticks repeat a recent one
def _expectation(
    tag: str,
    sensor: str,
    current: float,
    advised: float,
    before: float,
    after: float,
    decimals: int,
    dead_time: int,
    joint: bool,
) -> str:
    if math.isnan(advised):
        return ""
    quality = f"{before:.{decimals}f}", f"{after:.{decimals}f}"
    return expectation(tag, (current, advised), sensor, quality, dead_time, joint)


def _number(value: float, decimals: int | None = None) -> float | None:
    if not math.isfinite(value):
        return None
    return float(value) if decimals is None else round(float(value), decimals)
