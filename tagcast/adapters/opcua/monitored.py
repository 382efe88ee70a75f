"""What is known of one input node, across sessions. No I/O."""

import math
from collections import deque
from typing import Literal, NamedTuple

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from tagcast.adapters.base import Health, Wiring, wall_time
from tagcast.adapters.opcua.explain import explain_status
from tagcast.adapters.opcua.repeats import Point, PollFilter
from tagcast.adapters.opcua.values import NOT_GOOD, code_of, decode, millis, without_flags
from tagcast.events import Sample
from tagcast.reasons import Reason
from tagcast.reasons.connections import TagProblem
from tagcast.times import DAY, SECOND

LONGEST_GAP = 7 * DAY
LAB_LOOK_BACK = DAY  # a result that came during an outage may be stamped well before it
_OVERFLOW = 0x480  # the status bits with which a server says that it dropped values from a queue
_GONE = (StatusCodes.BadNodeIdUnknown, StatusCodes.BadNodeIdInvalid)
_REMEMBERED_STAMPS = 1000  # more than a day of any lab's results
_POLLS_AWAITED = 2.5  # a repeat is a result once a gateway would have polled again, even after missing a poll
_DELIVERY = 2 * SECOND  # for that poll to reach us

Kind = Literal["live", "initial", "historical"]


class Gap(NamedTuple):
    """A span to ask the history for, up to but not including its end."""

    start: int
    end: int
    unwatched_from: int  # a lab result stamped before this has most likely been seen


class MonitoredNode:
    """Turns one node's notifications into samples for the tags that share it, and remembers what an outage hid."""

    def __init__(self, address: str, tags: list[str], wiring: Wiring, health: Health, lost_at: int | None) -> None:
        self.address = address
        self.tags: list[str] = []
        self.stamped = False  # it belongs to a lab, so an equal value under a new stamp is news
        self.outdated = False  # its tags have changed since it was subscribed to
        self.gone = False  # the server has withdrawn the node
        self.gap: Gap | None = None
        self.fresh = True  # the next notification is the initial value
        self.time: int | None = None  # of the last good value
        self.polls: PollFilter | None = None
        self.results: deque[int] = deque(maxlen=_REMEMBERED_STAMPS)  # the stamps that history need not repeat
        self.restamps: deque[int] = deque(maxlen=_REMEMBERED_STAMPS)  # those of initial values, which may be new
        self._health, self._data_clock, self._lost_at = health, wiring.data_clock, lost_at
        self._earliest = -math.inf if lost_at is not None else None  # a first run looks no further back than its start
        self._value: float | str | None = None  # the last good one
        self._troubled = False
        self._withheld: Point | None = None  # a lab's initial value, until history has told its true stamp
        self._release_at = math.inf  # when the repeats that `polls` holds count as results
        self.assign(tags, wiring)

    def assign(self, tags: list[str], wiring: Wiring) -> None:
        """Set the tags that read this node. With none, it falls silent."""
        stamped = not wiring.stamped.isdisjoint(tags)
        self.outdated |= not tags or stamped != self.stamped or not set(tags) <= set(self.tags)
        self.tags, self.stamped = tags, stamped
        self.polls = (self.polls or PollFilter()) if stamped and not wiring.data_clock else None
        self._lateness = max((wiring.lateness.get(tag, 0) for tag in tags), default=0)
        paired = {tag for lab, companion in wiring.companions.items() for tag in (lab, companion.tag)}
        self._known_by_stamp = stamped and paired.isdisjoint(tags)
        if not tags:
            self.gap = None

    def take(self, data: ua.DataValue, now: int, samples: list[Sample]) -> None:
        """Add the samples for one notification. `now` is the server's time."""
        time = millis(data.SourceTimestamp or data.ServerTimestamp)
        value = decode(data)
        if code_of(data.StatusCode) & _OVERFLOW == _OVERFLOW:
            self._health.counts["overflows"] += 1
            self._health.swamped_at = wall_time()
        kind: Kind = "live"
        if self.fresh:
            kind, self.fresh = "initial", False
            self._note_gap(time, now)
        if value is None:
            self._note_bad(data)
            # A failure often keeps the last good stamp, under which it would pass for old news.
            if self.gone or (time is not None and self.time is not None and time <= self.time):
                time = None
            samples += self.release_repeats(math.inf) + self.samples(time, math.nan, kind)
            return
        if self._troubled:
            self.report(None)
            # A lab's value that returns from Bad is the initial one, though its stamp has moved with the status.
            if (time is not None and time == self.time) or (self.stamped and self._value in (None, value)):
                kind = "initial"
        self.time, self._value = time, value
        if self.stamped and time is not None:
            samples += self._take_result(Point(time, value), kind, now)
        else:
            for tag in self.tags:
                samples.append(Sample(tag, time, value, kind))

    def samples(self, time: int | None, value: float | str, kind: Kind) -> list[Sample]:
        return [Sample(tag, time, value, kind) for tag in self.tags]

    def release_repeats(self, now: float) -> list[Sample]:
        """The held repeats of a lab value, once it is clear that they were no polls."""
        if self.polls is None or now < self._release_at:
            return []
        self._release_at = math.inf
        return self._as_results(self.polls.release())

    def release_initial(self, last_result: Point | None = None) -> list[Sample]:
        """The withheld initial value: under the stamp of the history's last result, if it only repeats that."""
        point, self._withheld = self._withheld, None
        if point and last_result and last_result.value == point.value and last_result.time < point.time:
            point = last_result
        return self.samples(*point, "initial") if point else []

    def lose(self, now: int | None) -> list[Sample]:
        """The link or the node is lost."""
        if not self.fresh:
            self._lost_at = now
        self.fresh, self.gone, self._withheld = True, False, None
        if self.polls:
            self.polls.release()  # they may have been polls; if not, the history has them
        return self.samples(None, math.nan, "live")

    def report(self, problem: Reason | None) -> None:
        self._troubled = problem is not None
        for tag in self.tags:
            if problem is None:
                self._health.problems.pop(tag, None)
            else:
                self._health.problems[tag] = problem

    def unreadable(self, cause: str) -> None:
        self.report(Reason(TagProblem.UNREADABLE, detail=f"{self.address}: {cause}"))

    def _take_result(self, point: Point, kind: Kind, now: int) -> list[Sample]:
        if self._earliest is None:
            self._earliest = min(point.time, now - 2 * self._lateness)
        if kind == "initial":
            self.restamps.append(point.time)
            if self.polls:
                self.polls.restart(point)
            if not (self.gap and self._known_by_stamp):
                return self.samples(*point, kind)
            self._withheld = self._withheld or point
            return []
        if self.polls is None:
            return self._as_results([point])
        dropped = self.polls.dropped
        points = self.polls.take(point)
        self._health.counts["restamped"] += self.polls.dropped - dropped
        self._release_at = now + _POLLS_AWAITED * self.polls.spacing + _DELIVERY
        return self._as_results(points)

    def _as_results(self, points: list[Point]) -> list[Sample]:
        if not self._data_clock:  # there, what was delivered may have been thrown away with a lost link
            self.results.extend(point.time for point in points)
        earlier = self.release_initial() if points else []
        return earlier + [sample for point in points for sample in self.samples(*point, "live")]

    def _note_gap(self, time: int | None, now: int) -> None:
        """`time` is the stamp of the initial value."""
        if self._lost_at is None or (self._data_clock and time is None):
            return
        start = unwatched_from = self._lost_at if self.time is None else self.time + 1
        end = time if time is not None and (self._data_clock or time >= start - 1) else now
        if self.stamped:
            # Results need not come in the order of their stamps, so some may lie beyond the initial one.
            unwatched_from = self._lost_at - 2 * self._lateness
            start = int(max(unwatched_from - LAB_LOOK_BACK, self._earliest or unwatched_from))
            end = max(end, self._lost_at if self._data_clock else now) + 1
        if self.gap:
            start, unwatched_from = min(start, self.gap.start), min(unwatched_from, self.gap.unwatched_from)
        if start < end:
            self.gap = Gap(max(start, end - LONGEST_GAP), end, unwatched_from)

    def _note_bad(self, data: ua.DataValue) -> None:
        code, held = code_of(data.StatusCode), data.Value or ua.Variant()
        self.gone = code in _GONE
        self._health.counts["bad_quality" if code & NOT_GOOD else "malformed"] += 1
        if without_flags(code) == StatusCodes.BadWaitingForInitialData:
            self.report(Reason(TagProblem.NO_VALUE_YET, detail=f"{self.address} (BadWaitingForInitialData)"))
        elif code & NOT_GOOD:
            self.unreadable(explain_status(code))
        elif isinstance(held.Value, list):
            self.unreadable("the node holds an array; use a node that holds one value")
        elif held.Value is None:
            self.report(Reason(TagProblem.NO_VALUE_YET, detail=self.address))
        elif isinstance(held.Value, float):
            self.unreadable(f"the node holds no usable value ({held.Value}); check its source")
        else:
            self.unreadable(f"the node's type is {held.VariantType.name}; use one that holds a number, text or time")
