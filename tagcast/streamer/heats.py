"""The heats or batches of a sensor that forecasts by heat, and when each is to be forecast."""

import bisect
import heapq
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tagcast.arrays import Floats, Times
from tagcast.config import SensorConfig
from tagcast.events import LabResult
from tagcast.times import DAY, NEVER

_KEPT = 2000  # heats
_ALTERNATING = 3  # vessels that may share a tag. An id that returns after more heats than this has wrapped


class Heat(NamedTuple):
    """One heat, which starts when its id first shows."""

    start: int
    id: str


class Heats:
    """A heat is forecast when its id shows, and again when an input changes while that forecast is valid."""

    def __init__(self, config: SensorConfig) -> None:
        self._valid_for, self._grace = config.valid_for, max(config.wait, 1)
        self._heats: list[Heat] = []  # by start
        self._by_id: dict[str, list[Heat]] = {}
        self._shown = ""  # the id that stands on the tag
        self._values: dict[str, float] = {}  # each input's newest
        self._due: list[int] = []  # a heap of the starts and changes that have not been taken
        self._open_until = NEVER  # the end of the newest forecast's validity

    def show(self, time: int, heat: str, after: int) -> None:
        """Takes a value of the heat's tag. A new heat starts then, or just after `after` if that has passed."""
        if not heat or heat == self._shown:
            return
        self._shown = heat
        if not any(each.id == heat and time - each.start < DAY for each in self._heats[-_ALTERNATING - 1 :]):
            time = max(time, after + 1, self._heats[-1].start + 1 if self._heats else NEVER)
            self._start(Heat(time, heat))
            heapq.heappush(self._due, time)

    def change(self, tag: str, time: int, value: float, after: int) -> None:
        """Takes a value of an input."""
        before, self._values[tag] = self._values.get(tag, math.nan), value
        if value != before and not (math.isnan(value) and math.isnan(before)):
            heapq.heappush(self._due, max(time, after + 1))

    def change_many(self, times: Times, values: Floats) -> None:
        marked = np.nan_to_num(values, nan=np.inf)
        self._due += times[marked != np.append(np.nan, marked[:-1])].tolist()
        heapq.heapify(self._due)

    def next_due(self) -> int | None:
        return self._due[0] if self._due else None

    def take(self, after: int, until: int, most: int) -> Times:
        """The next times at which to look at a heat."""
        times: list[int] = []
        while self._due and self._due[0] <= until and len(times) < most:
            time = heapq.heappop(self._due)
            if time > max([after, *times[-1:]]) and (self.starts_at(time) or self._revises(time)):
                times.append(time)
                self._open_until = time + self._valid_for
        return np.array(times, np.int64)

    def at(self, time: int) -> Heat | None:
        """The heat that is under way."""
        place = self._after(time)
        return self._heats[place - 1] if place else None

    def starts_at(self, time: int) -> bool:
        return (heat := self.at(time)) is not None and heat.start == time

    def latest(self, heat: str, until: int) -> Heat | None:
        """The last heat with this id that had started by then."""
        return next((each for each in reversed(self._by_id.get(heat, ())) if each.start <= until), None)

    def of_result(self, result: LabResult) -> Heat | None:
        """By its id, or else the heat that was under way at its sample time."""
        if result.heat is None:
            return self.at(result.sampled)
        # A sample time that was reckoned from the usual delay may lie a little before the heat's start.
        near = self.latest(result.heat, min(result.sampled + self._valid_for, result.arrived))
        return near or self.latest(result.heat, min(result.sampled + DAY, result.arrived))

    def last_charge(self, heat: Heat, result: LabResult) -> int:
        """The latest time at which the inputs can still be taken for those of this result's heat."""
        # A result that bears the heat's own start says nothing of when the blow was.
        blown = result.sampled if result.sampled > heat.start else heat.start + self._valid_for // 2
        return max(min(blown, self.end_of(heat), result.arrived - 1), heat.start)

    def end_of(self, heat: Heat) -> int:
        """The last moment before the next heat."""
        place = self._after(heat.start)
        return self._heats[place].start - 1 if place < len(self._heats) else -NEVER

    def recent(self, until: int, count: int) -> list[Heat]:
        """The newest first."""
        end = self._after(until)
        return self._heats[max(end - count, 0) : end][::-1]

    def forget(self, now: int) -> None:
        if (old := self._after(now) - _KEPT) > _KEPT:
            self._replace(self._heats[old:])

    def snapshot(self) -> dict[str, int]:
        return {heat.id: heat.start for heat in self._heats[-_KEPT:]}

    def restore(self, starts: Mapping[str, int], until: float, last_tick: int) -> None:
        self._replace(sorted(Heat(start, heat) for heat, start in starts.items() if start <= until))
        self._due = [heat.start for heat in self._heats if heat.start > last_tick]
        self._shown, self._open_until = self._heats[-1].id if self._heats else "", last_tick + self._valid_for

    def _revises(self, time: int) -> bool:
        """Whether a change may be one of this heat's charge. Changes that come together count once, at the last."""
        place = self._after(time)
        next_heat_follows = place < len(self._heats) and self._heats[place].start <= time + self._grace
        more_follow = bool(self._due) and self._due[0] // self._grace == time // self._grace
        return time <= self._open_until and not next_heat_follows and not more_follow

    def _after(self, time: int) -> int:
        """The place of the first heat that starts later."""
        return bisect.bisect_right(self._heats, time, key=lambda heat: heat.start)

    def _start(self, heat: Heat) -> None:
        self._heats.append(heat)
        self._by_id.setdefault(heat.id, []).append(heat)

    def _replace(self, heats: Iterable[Heat]) -> None:
        self._heats, self._by_id = [], {}
        for heat in heats:
            self._start(heat)
