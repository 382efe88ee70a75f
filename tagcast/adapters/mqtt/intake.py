"""The last step on the way in, for plain MQTT and Sparkplug alike: judge the stamp, and hand over the sample."""

import math
import statistics
from collections import deque
from collections.abc import Iterable
from typing import Literal

from tagcast.adapters.base import Wiring, wall_time
from tagcast.adapters.mqtt.board import Board
from tagcast.adapters.mqtt.values import Malformed
from tagcast.events import Sample
from tagcast.reasons import Reason
from tagcast.reasons.connections import TagProblem
from tagcast.times import DAY, format_time

Kind = Literal["live", "initial", "historical"]

_SKEW_PROBES = 21  # their median, so that a few late or wild stamps do not move it
_UNSET_CLOCK = 631_152_000_000  # before 1990


class Intake:
    def __init__(self, wiring: Wiring, board: Board) -> None:
        self._wiring, self._board, self._health = wiring, board, board.health
        self._leads: deque[int] = deque(maxlen=_SKEW_PROBES)
        self._probing = not wiring.data_clock
        self._earliest = 0 if wiring.data_clock else _UNSET_CLOCK
        self._latest = math.inf if wiring.data_clock else 0

    def take(self, tag: str, time: int | None, value: float | str, kind: Kind, heat: str | None = None) -> None:
        """Raises Malformed for a stamp that cannot be true."""
        if time is not None:
            if self._probing and kind == "live" and tag not in self._wiring.stamped:
                self._probing = False
                self._leads.append(time - wall_time())
                self._health.skew = statistics.median_high(self._leads)
            if not self._earliest <= time <= self._latest:
                self._latest = max(self._latest, wall_time() + DAY)  # the clock is read only when it could matter
                if not self._earliest <= time <= self._latest:
                    raise Malformed(f"its time stamp {format_time(time)} is far from now; check the source's clock")
        self._health.counts["received"] += 1
        if tag in self._health.problems:
            self._board.problem(None, tag)
        self._wiring.deliver(Sample(tag, time, value, kind, heat))

    def refuse(self, count: str, where: str, error: Malformed, *tags: str) -> None:
        self._board.count(count)
        self._board.problem(Reason(TagProblem.MESSAGE_REFUSED, (where,), detail=str(error)), *tags)

    def lose(self, tags: Iterable[str]) -> None:
        for tag in tags:
            self._wiring.deliver(Sample(tag, None, math.nan))

    def tick(self) -> None:
        """Let the next live stamp be a probe of the skew. Probing every value would cost more than it tells."""
        self._probing = not self._wiring.data_clock
