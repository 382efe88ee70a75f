"""Tells a lab's results from its current value sent again. No I/O."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tagcast.times import MINUTE

POLLS_IN_A_ROW = 3  # two equal results in quick succession do happen; so many repeats are a gateway's polls
SLOWEST_POLL = MINUTE


class Point(NamedTuple):
    """A node's value under its stamp."""

    time: int
    value: float | str  # NaN where it was bad

    @property
    def is_bad(self) -> bool:
        return isinstance(self.value, float) and math.isnan(self.value)


class PollFilter:
    """Drops the repeats of a gateway that stamps an unchanged value anew at every poll.

    A quick repeat is held back until it is clear which it is: polls go on repeating, and results do not.
    """

    def __init__(self, polled: bool = False) -> None:
        self.polled = polled  # once this is known, quick repeats are dropped at once
        self.dropped = 0
        self.spacing = 0  # between the last held repeat and the value before it
        self._last: Point | None = None
        self._held: list[Point] = []

    def take(self, point: Point) -> list[Point]:
        """The points that are now known to be no polls."""
        last, self._last = self._last, point
        if last is None or point.value != last.value or not 0 < point.time - last.time <= SLOWEST_POLL:
            return [*self.release(), point]
        self._held.append(point)
        self.spacing = point.time - last.time
        if self.polled or len(self._held) >= POLLS_IN_A_ROW:
            self.polled = True
            self.dropped += len(self.release())
        return []

    def restart(self, point: Point) -> None:
        """Go on from a value that needs no judging. What was held can no longer be judged, and is forgotten."""
        self._last, self._held = point, []

    def release(self) -> list[Point]:
        """What is held, for when no further repeat has come."""
        held, self._held = self._held, []
        return held


class StoredResults:
    """Picks a lab's results out of its node's history, which also holds every restamp and every return from Bad.

    `is_doubtful` names the stamps at which only a changed value counts. `polls` is None where nothing is restamped.
    """

    def __init__(self, is_doubtful: Callable[[int], bool], polls: PollFilter | None) -> None:
        self._is_doubtful, self._polls = is_doubtful, polls
        self._found: list[Point] = []
        self._value: float | str | None = None
        self._unwanted: set[int] = set()  # these go through `polls` too, which learns from them
        self._interrupted = False

    def take(self, points: list[Point]) -> None:
        """The next points, oldest first."""
        for point in points:
            if point.is_bad:
                self._interrupted = True
                continue
            polled = self._polls is not None and self._polls.polled
            if point.value == self._value and (self._interrupted or polled or self._is_doubtful(point.time)):
                self._unwanted.add(point.time)
            for passed in self._polls.take(point) if self._polls else [point]:
                self._found += [] if passed.time in self._unwanted else [passed]
            if polled:
                self._unwanted.clear()  # nothing is held any more
            self._value, self._interrupted = point.value, False

    def finish(self) -> list[Point]:
        held = self._polls.release() if self._polls else []
        return self._found + [point for point in held if point.time not in self._unwanted]


def join(values: list[Point], companions: list[Point]) -> list[tuple[Point, float | str]]:
    """Each change of a companion tag, as a result under the lab's stamp with its sample time or heat.

    The two are written within a minute of each other. A companion that changes alone means an equal result, unless
    the lab has also changed alone: then the stamps do not tell what belongs together, and nothing is guessed.

    >>> rows = join([Point(0, 1.5), Point(200_050, 1.7)], [Point(9, "A"), Point(100_000, "B"), Point(200_000, "C")])
    >>> [(*point, heat) for point, heat in rows]
    [(0, 1.5, 'A'), (100000, 1.5, 'B'), (200050, 1.7, 'C')]
    """
    changes = _changes(companions)
    values, rows = _changes(values), []
    place, current = 0, None
    for number, change in enumerate(changes):
        following = changes[number + 1].time if number + 1 < len(changes) else math.inf
        latest = min(change.time + MINUTE, (change.time + following) / 2)
        time, is_near = change.time, False
        while place < len(values) and values[place].time <= latest:
            value = values[place]
            is_near = value.time >= change.time - MINUTE
            current = value.value if is_near or number == 0 else None
            time = value.time if is_near else change.time
            place += 1
        # The first is where the history begins. Unless a value was written with it, it may be no change.
        if current is not None and (number or is_near):
            rows.append((Point(time, current), change.value))
    return rows


def _changes(points: list[Point]) -> list[Point]:
    return [point for place, point in enumerate(points) if not place or point.value != points[place - 1].value]
