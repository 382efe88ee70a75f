"""The recent heats or batches of one sensor."""

import bisect
import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from tagcast.times import DAY, NEVER

KEPT = 2000  # heats
ALTERNATING = 3  # vessels that may share a tag. An id that returns after more heats than this has wrapped


class Heat(NamedTuple):
    """One heat, which starts when its id first shows."""

    start: int
    id: str


class Heats:
    """Finds heats by time and by id."""

    def __init__(self, heats: Iterable[Heat] = ()) -> None:
        self._returns: deque[float] = deque([math.inf], ALTERNATING + 1)  # after which the newest heats' ids came back
        self._heats: list[Heat] = []  # by start
        self._by_id: dict[str, list[Heat]] = {}
        for heat in heats:
            self.add(heat)

    def __len__(self) -> int:
        return len(self._heats)

    @property
    def last(self) -> Heat:
        """The one that starts last. Without any, one with no id that started long ago."""
        return self._heats[-1] if self._heats else Heat(NEVER, "")

    @property
    def cycle(self) -> float:
        """The time in which the ids wrap. Infinite until they have been seen to."""
        return min(self._returns)

    def may_have_returned(self, heat: Heat, time: int) -> bool:
        """Whether its id could have come round unseen by then, had the ids wrapped right after the last known heat."""
        started = self.count_started(time)
        if started - self.count_started(heat.start) <= ALTERNATING:
            return False
        span = self._heats[started - 1].start - self._heats[0].start
        return time - heat.start >= span * started / (started - 1)

    def add(self, heat: Heat) -> None:
        """Takes one that starts after all others."""
        namesakes = self._by_id.get(heat.id)
        self._returns.append(heat.start - namesakes[-1].start if namesakes else math.inf)
        self._heats.append(heat)
        self._by_id.setdefault(heat.id, []).append(heat)

    def is_new(self, heat_id: str, time: int) -> bool:
        """Whether an id that shows at this time names a new heat, and not one of another vessel that still runs."""
        return not any(each.id == heat_id and time - each.start < DAY for each in self._heats[-ALTERNATING - 1 :])

    def has_started(self, heat_id: str, time: int) -> bool:
        """Whether an id that showed at this time has been taken already. A heat never starts before it shows."""
        return any(each.start >= time for each in self._by_id.get(heat_id, [])[-1:])

    def at(self, time: int) -> Heat | None:
        """The heat that is under way."""
        started = self.count_started(time)
        return self._heats[started - 1] if started else None

    def starts_at(self, time: int) -> bool:
        heat = self.at(time)
        return heat is not None and heat.start == time

    def next_start(self, time: int) -> int:
        """The start of the first heat after `time`. Far in the future if none is known."""
        started = self.count_started(time)
        return self._heats[started].start if started < len(self._heats) else -NEVER

    def latest(self, heat_id: str, until: int) -> Heat | None:
        """The last heat with this id that had started by then."""
        return next((each for each in reversed(self._by_id.get(heat_id, ())) if each.start <= until), None)

    def count_started(self, time: int) -> int:
        return bisect.bisect_right(self._heats, time, key=lambda heat: heat.start)

    def between(self, first: int, end: int | None = None) -> list[Heat]:
        """By their places in the order of starts."""
        return self._heats[max(first, 0) : end]
