"""When a closed loop may write, and how far. No I/O; time is an argument."""

import math
from collections import deque
from collections.abc import Mapping

import numpy as np

from tagcast.config.advice import AdviceConfig, Move
from tagcast.events import Advice
from tagcast.reasons import Reason, Reasons
from tagcast.reasons.advice import LoopCause, LoopMode, LoopState, Objection
from tagcast.streamer import place
from tagcast.times import NEVER

_FLOAT32_PRECISION = 2e-7


class _Setpoint:
    """What the loop knows of one tag that it writes."""

    def __init__(self, move: Move) -> None:
        self.move = move
        self.advice: Advice | None = None  # the newest
        self.seen = math.nan  # the newest sample; NaN while it is bad
        self.held = math.nan  # the newest good one
        self.unconfirmed: float | None = None  # written and read back, but the subscription has yet to show it
        self.since = NEVER  # the last write, or the closing of the loop
        self.travel: deque[tuple[int, float]] = deque()

    def same(self, one: float, other: float) -> bool:
        """As nearly as a 32-bit node can hold a number."""
        return math.isclose(one, other, rel_tol=_FLOAT32_PRECISION, abs_tol=self.move.quantum / 1000)

    def withheld(self, now: int) -> Reasons | None:
        """Why there is no advice to follow; None if there is."""
        if self.advice is None or now > self.advice.valid_until:
            return (Reason(LoopCause.NO_CURRENT_ADVICE),)
        return None if self.advice.status == "good" else self.advice.reasons

    def allowance(self, now: int) -> float:
        """No faster than the rate since the last write, and no more than its amount within any span of its time."""
        assert self.move.max_rate
        amount, span = self.move.max_rate
        while self.travel and self.travel[0][0] <= now - span:
            self.travel.popleft()
        left = amount - sum(distance for _, distance in self.travel)
        return max(min(left, amount * (now - self.since) / span, self.move.max_step), 0)


class LoopGuard:
    """Decides a loop's state. It closes only on seeing the enable tag go from off to on, so a restart drops it."""

    def __init__(self, config: AdviceConfig) -> None:
        assert config.closed_loop
        self.enable = config.closed_loop.enable
        self._setpoints = {move.tag: _Setpoint(move) for move in config.moves}
        self._switch: float | None = None  # the enable tag's newest sample
        self._mode = LoopMode.DROPPED
        self._reasons: Reasons = (Reason(LoopCause.ENABLE_UNREAD, (self.enable,)),)
        self.changes: deque[LoopState] = deque()  # each closing, opening and drop, for the caller to take

    @property
    def closed(self) -> bool:
        """Also while it is holding."""
        return self._mode == LoopMode.CLOSED

    def state(self, now: int) -> LoopState:
        withheld = [setpoint.withheld(now) for setpoint in self._setpoints.values()]
        if self.closed and None not in withheld:
            return self._state(LoopMode.HOLDING, withheld[0] or ())
        return self._state(self._mode, self._reasons)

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
            elif not math.isnan(before) and not setpoint.same(value, before):
                self.drop(Reason(LoopCause.MOVED_BY_OTHERS, (tag,), (value,)))

    def hear(self, advice: Advice) -> None:
        """Takes every piece of advice. One that lab results object to drops the loop."""
        self._setpoints[advice.tag].advice = advice
        self._heed_objections()

    def next_write(self, tag: str, now: int) -> float | None:
        """What to write for the newest advice, if anything."""
        setpoint = self._setpoints[tag]
        if not self.closed or setpoint.withheld(now) is not None or setpoint.unconfirmed is not None:
            return None
        advice = setpoint.advice
        assert advice and advice.current is not None and advice.advised is not None
        # Advice that started from another value is not about the setpoint as it stands.
        if advice.advised == advice.current or not setpoint.same(advice.current, setpoint.seen):
            return None
        current = np.array([setpoint.seen])
        value = float(place(setpoint.move, current, advice.advised - current, setpoint.allowance(now))[0])
        return None if math.isnan(value) or setpoint.same(value, setpoint.seen) else value

    def still_allows(self, tag: str, fresh: Mapping[str, float], now: int) -> bool:
        """Whether to go on with a write, given the enable tag and the setpoint as the server has them this moment.

        The subscription lags. It will bring a change of the enable tag in its turn, so that is not acted on here.
        """
        setpoint = self._setpoints[tag]
        if fresh[self.enable] != 1 or math.isnan(fresh[tag]):
            return False
        if not setpoint.same(fresh[tag], setpoint.seen):
            self.drop(Reason(LoopCause.MOVED_BY_OTHERS, (tag,), (fresh[tag],)))
        return self.closed and setpoint.withheld(now) is None

    def wrote(self, tag: str, value: float, read_back: float, now: int) -> None:
        setpoint = self._setpoints[tag]
        setpoint.travel.append((now, abs(value - setpoint.held)))
        setpoint.since = now
        if setpoint.same(value, read_back):
            setpoint.unconfirmed = value
        else:
            self.drop(Reason(LoopCause.READS_BACK_OTHERWISE, (tag,), (read_back, value)))

    def expect_confirmed(self, before: int) -> None:
        """A write that was read back and then never shows in the subscription has been undone."""
        for tag, setpoint in self._setpoints.items():
            if setpoint.unconfirmed is not None and setpoint.since < before and not math.isnan(setpoint.seen):
                self.drop(Reason(LoopCause.WRITE_UNDONE, (tag,), (setpoint.unconfirmed,)))

    def drop(self, *reasons: Reason) -> None:
        """Opens a closed loop until the operator enables it again. The first cause stands."""
        if self.closed:
            self._become(LoopMode.DROPPED, *reasons)

    def stop(self) -> None:
        self._become(LoopMode.ADVISORY, Reason(LoopCause.LOOP_STOPPED))

    def _heed_objections(self) -> None:
        for setpoint in self._setpoints.values():
            reasons = setpoint.advice.reasons if setpoint.advice else ()
            if objections := [reason for reason in reasons if isinstance(reason.code, Objection)]:
                self.drop(*objections)

    def _see_switch(self, value: float, now: int) -> None:
        before, self._switch, enable = self._switch, value, (self.enable,)
        if value == 0:
            self._become(LoopMode.ADVISORY, Reason(LoopCause.ENABLE_OFF, enable))
        elif math.isnan(value):
            self._become(LoopMode.DROPPED, Reason(LoopCause.ENABLE_BAD, enable))
        elif value != 1:
            self._become(LoopMode.DROPPED, Reason(LoopCause.ENABLE_NOT_A_SWITCH, enable, (value,)))
        elif before is None:
            self._become(LoopMode.DROPPED, Reason(LoopCause.JUST_STARTED))
        elif before == 0:
            for setpoint in self._setpoints.values():
                setpoint.since, setpoint.unconfirmed = now, None
            self._become(LoopMode.CLOSED)
            self._heed_objections()

    def _become(self, mode: LoopMode, *reasons: Reason) -> None:
        if (mode, reasons) != (self._mode, self._reasons):
            self._mode, self._reasons = mode, reasons
            self.changes.append(self._state(mode, reasons))

    def _state(self, mode: LoopMode, reasons: Reasons) -> LoopState:
        return LoopState(mode, reasons, self.enable, tuple(self._setpoints))
