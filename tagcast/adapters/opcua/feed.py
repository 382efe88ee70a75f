"""What is known of one input node, across sessions. No I/O."""

import math
from collections import deque
from typing import Literal

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from tagcast.adapters.base import Health
from tagcast.adapters.opcua.explain import explain_status
from tagcast.adapters.opcua.history import Points
from tagcast.adapters.opcua.values import NOT_GOOD, code_of, decode, millis
from tagcast.events import Sample
from tagcast.reasons import Reason
from tagcast.reasons.connections import TagProblem
from tagcast.times import DAY, MINUTE

LONGEST_GAP = 7 * DAY
_OVERFLOW = 0x480
_GONE = (StatusCodes.BadNodeIdUnknown, StatusCodes.BadNodeIdInvalid)
_RESTAMPS = 3  # so many repeats in a row, each within a minute, are polls and not results


class Feed:
    """Turns one node's notifications into samples for the tags that share it, and remembers what an outage hid."""

    def __init__(self, address: str, tags: list[str], stamped: bool, data_clock: bool, health: Health) -> None:
        self.address = address
        self.tags = tags
        self.stamped = stamped
        self.gone = False  # the server has withdrawn the node
        self.gap: tuple[int, int] | None = None  # the span to ask the history for
        self._data_clock = data_clock
        self._health = health
        self._fresh = True  # the next value is the standing one
        self.lost_at: int | None = None
        self._troubled = False
        self._value: float | str | None = None  # the last good one
        self._time: int | None = None
        self._recalled: float | str | None = None  # the value before the part of the gap still to be read
        self._repeats = 0
        self._seen: deque[int] = deque(maxlen=1000)  # the stamps of recent results, which history must not repeat

    def take(self, data: ua.DataValue, now: int, samples: list[Sample]) -> None:
        """Add the samples for one notification. `now` is the server's time."""
        time = millis(data.SourceTimestamp or data.ServerTimestamp)
        value = decode(data)
        if code_of(data.StatusCode) & _OVERFLOW == _OVERFLOW:
            self._health.counts["overflows"] += 1
        kind: Literal["live", "initial"] = "live"
        if self._fresh:
            kind, self._fresh = "initial", False
            self._note_gap(time, now)
        if value is None:
            value = math.nan
            self._note_bad(data)
            # A failure often keeps the last good stamp, under which it would pass for old news.
            if self.gone or (time is not None and self._time is not None and time <= self._time):
                time = None
        else:
            if self._troubled:
                self.report(None)
                if time is not None and time == self._time:
                    kind = "initial"
            restamped = self.stamped and self._is_restamp(time, value) and kind == "live"
            self._time, self._value = time, value
            if restamped:
                self._health.counts["restamped"] += 1
                return
            if self.stamped and time is not None:
                self._seen.append(time)
        for tag in self.tags:
            samples.append(Sample(tag, time, value, kind))

    def lose(self, now: int) -> list[Sample]:
        """The link or the node is lost."""
        if not self._fresh:
            self.lost_at = now
        self._fresh, self.gone = True, False
        return [Sample(tag, None, math.nan) for tag in self.tags]

    def report(self, problem: Reason | None) -> None:
        self._troubled = problem is not None
        for tag in self.tags:
            if problem is None:
                self._health.problems.pop(tag, None)
            else:
                self._health.problems[tag] = problem

    def unreadable(self, cause: str) -> None:
        self.report(Reason(TagProblem.UNREADABLE, detail=f"{self.address}: {cause}"))

    def recall(self, points: Points) -> list[Sample]:
        """The samples for the next stored values of the gap, less those already delivered."""
        seen = set(self._seen)
        samples = []
        for time, value in points:
            if time not in seen and not (self._repeats >= _RESTAMPS and value == self._recalled):
                samples += [Sample(tag, time, value, "historical") for tag in self.tags]
                if self.stamped:
                    self._seen.append(time)
            self._recalled = value
        return samples

    def _note_gap(self, time: int | None, now: int) -> None:
        if self.lost_at is None or (self._data_clock and (time is None or self._time is None)):
            return
        start = self.lost_at if self._time is None else self._time + 1
        end = now if time is None or time < start - 1 else time
        if self._seen and self._repeats < _RESTAMPS and not self._data_clock:
            # A result that came in meanwhile may have been sampled before the last one, or after the standing one.
            start, end = max(min(self._seen), max(self._seen) - DAY), max(end, now)
        elif self._data_clock and time is not None:
            end = time
        if self.gap:
            start = min(start, self.gap[0])
        else:
            self._recalled = self._value
        if start < end:
            self.gap = max(start, end - LONGEST_GAP), end

    def _note_bad(self, data: ua.DataValue) -> None:
        code = code_of(data.StatusCode)
        self.gone = code in _GONE
        if code & NOT_GOOD:
            self._health.counts["bad_quality"] += 1
            if code & 0xFFFF0000 == StatusCodes.BadWaitingForInitialData:
                self.report(Reason(TagProblem.NO_VALUE_YET, detail=f"{self.address} (BadWaitingForInitialData)"))
            else:
                self.unreadable(explain_status(code))
            return
        self._health.counts["malformed"] += 1
        held = data.Value or ua.Variant()
        if isinstance(held.Value, list):
            self.unreadable("the node holds an array; use a node that holds one value")
        elif held.Value is None:
            self.report(Reason(TagProblem.NO_VALUE_YET, detail=self.address))
        elif isinstance(held.Value, float):
            self.unreadable(f"the node holds no usable value ({held.Value}); check its source")
        else:
            self.unreadable(f"the node's type is {held.VariantType.name}; use one that holds a number, text or time")

    def _is_restamp(self, time: int | None, value: float | str) -> bool:
        """Some gateways stamp an unchanged value anew at every poll."""
        if self._data_clock or time is None or self._time is None:
            return False
        repeat = value == self._value and 0 < time - self._time <= MINUTE
        if self._repeats < _RESTAMPS:
            self._repeats = self._repeats + 1 if repeat else 0
        return repeat and self._repeats >= _RESTAMPS
