"""When a closed loop may write, and how far. No I/O; time is an argument."""

import logging
import math
from collections import deque
from enum import IntEnum

import numpy as np

from tagcast.config.advice import AdviceConfig, Move
from tagcast.events import Advice
from tagcast.streamer import place
from tagcast.times import NEVER

log = logging.getLogger("tagcast")


class Mode(IntEnum):
    """As written to the status node."""

    ADVISORY = 0
    CLOSED = 1
    DROPPED = 2


class _Setpoint:
    def __init__(self, move: Move) -> None:
        self.move = move
        self.seen = math.nan  # the newest sample; NaN while it is bad
        self.held = math.nan  # the newest good one
        self.unconfirmed: float | None = None  # written and read back, but the subscription has yet to show it
        self.since = NEVER  # the last write, or the closing of the loop
        self.travel: deque[tuple[int, float]] = deque()

    def same(self, one: float, other: float) -> bool:
        """As nearly as a 32-bit node can hold a number."""
        return math.isclose(one, other, rel_tol=2e-7, abs_tol=self.move.quantum / 1000)

    def allowance(self, now: int) -> float:
        """No faster than the rate since the last write, and no more than its amount within any span of its time."""
        assert self.move.max_rate
        amount, span = self.move.max_rate
        while self.travel and self.travel[0][0] <= now - span:
            self.travel.popleft()
        left = amount - sum(distance for _, distance in self.travel)
        return max(min(left, amount * (now - self.since) / span, self.move.max_step), 0)


class LoopGuard:
    """The loop closes only when the enable tag is seen to go from off to on, so nothing is kept over a restart."""

    def __init__(self, sensor: str, config: AdviceConfig) -> None:
        assert config.closed_loop
        self.sensor, self.enable = sensor, config.closed_loop.enable
        self._setpoints = {move.tag: _Setpoint(move) for move in config.moves}
        self._switch = math.nan
        self.mode, self.words = Mode.DROPPED, f"advisory: {self.enable} has not been read yet"
        self._started = False

    def see(self, tag: str, value: float, now: int) -> None:
        """Takes every sample of the enable tag and of the setpoints, in order."""
        if tag == self.enable:
            self._see_switch(value, now)
        elif setpoint := self._setpoints.get(tag):
            before, setpoint.seen = setpoint.held, value
            if math.isnan(value):
                return
            setpoint.held = value
            if setpoint.unconfirmed is not None and setpoint.same(value, setpoint.unconfirmed):
                setpoint.unconfirmed = None
            elif self.mode == Mode.CLOSED and not math.isnan(before) and not setpoint.same(value, before):
                self.drop(f"{tag} was moved to {value:.7g} by someone else")

    def next_write(self, advice: Advice, now: int) -> float | None:
        """What to write for this advice, if anything."""
        setpoint = self._setpoints[advice.tag]
        if self.mode != Mode.CLOSED or advice.advised is None or advice.current is None or now > advice.valid_until:
            return None
        # Advice that started from another value is not about the setpoint as it stands.
        if setpoint.unconfirmed is not None or not setpoint.same(advice.current, setpoint.seen):
            return None
        current = np.array([setpoint.seen])
        value = float(place(setpoint.move, current, advice.advised - current, setpoint.allowance(now))[0])
        return None if math.isnan(value) or setpoint.same(value, setpoint.seen) else value

    def wrote(self, tag: str, value: float, read_back: float, now: int) -> None:
        setpoint = self._setpoints[tag]
        setpoint.travel.append((now, abs(value - setpoint.held)))
        setpoint.since = now
        if setpoint.same(value, read_back):
            setpoint.unconfirmed = value
        else:
            self.drop(f"{tag} reads {read_back:.7g} after {value:.7g} was written")

    def expect_confirmed(self, before: int) -> None:
        """A write that was read back and then never shows in the subscription has been undone."""
        for tag, setpoint in self._setpoints.items():
            unseen = setpoint.unconfirmed is not None and setpoint.since < before and not math.isnan(setpoint.seen)
            if unseen and self.mode == Mode.CLOSED:
                self.drop(f"{tag} did not keep the value {setpoint.unconfirmed:.7g}")

    def drop(self, why: str) -> None:
        self._become(Mode.DROPPED, f"dropped to advisory: {why}. Turn {self.enable} off and on to close the loop")

    def _see_switch(self, value: float, now: int) -> None:
        before, self._switch = self._switch, value
        if value == 0:
            self._become(Mode.ADVISORY, f"advisory: {self.enable} is off")
        elif value != 1:
            self.drop(f"{self.enable} is bad" if math.isnan(value) else f"{self.enable} is {value:g}, not 0 or 1")
        elif before == 0:
            for setpoint in self._setpoints.values():
                setpoint.since, setpoint.unconfirmed = now, None
            self._become(Mode.CLOSED, f"closed: tagcast writes {', '.join(self._setpoints)}")
        elif not self._started:
            self.drop("tagcast has just started")
        self._started = True

    def _become(self, mode: Mode, words: str) -> None:
        if words != self.words:
            log.log(logging.WARNING if mode == Mode.DROPPED else logging.INFO, "%s: loop %s", self.sensor, words)
        self.mode, self.words = mode, words
