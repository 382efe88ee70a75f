"""When a closed loop may write, and how far. No I/O; time is an argument."""

import math
from collections import deque
from collections.abc import Mapping

import numpy as np

from tagcast.config import SensorConfig
from tagcast.config.setpoints import Setpoint, setpoints_of
from tagcast.control import place
from tagcast.events import Advice
from tagcast.reasons import Reason, Reasons
from tagcast.reasons.advice import LoopCause, LoopMode, LoopState, Objection
from tagcast.times import NEVER

_FLOAT32_PRECISION = 2e-7


class _Written:
    """What the loop knows of one tag that it writes."""

    def __init__(self, setpoint: Setpoint) -> None:
        self.setpoint = setpoint
        self.advice: Advice | None = None  # the newest
        self.seen = math.nan  # the newest sample; NaN while it is bad
        self.held = math.nan  # the newest good one
        self.unconfirmed: float | None = None  # written and read back, but the subscription has yet to show it
        self.since = NEVER  # the last write, or the closing of the loop
        self.travel: deque[tuple[int, float]] = deque()

    def same(self, one: float, other: float) -> bool:
        """As nearly as a 32-bit node can hold a number."""
        return math.isclose(one, other, rel_tol=_FLOAT32_PRECISION, abs_tol=self.setpoint.quantum / 1000)

    def withheld(self, now: int) -> Reasons | None:
        """Why there is no advice to follow; None if there is."""
        if self.advice is None or now > self.advice.valid_until:
            return (Reason(LoopCause.NO_CURRENT_ADVICE),)
        return None if self.advice.status == "good" else self.advice.reasons

    def allowance(self, now: int) -> float:
        """No faster than each rate since the last write, and no more than its amount within any span of its time."""
        longest = max(span for _, span in self.setpoint.max_rates)
        while self.travel and self.travel[0][0] <= now - longest:
            self.travel.popleft()
        most = self.setpoint.max_step
        for amount, span in self.setpoint.max_rates:
            left = amount - sum(distance for time, distance in self.travel if time > now - span)
            most = min(most, left, amount * (now - self.since) / span)
        return max(most, 0)


class LoopGuard:
    """Decides the one state of the loops of sensors that share setpoints.

    It closes only on seeing the last of their enable tags go from off to on, so a restart drops it.
    """

    def __init__(self, sensors: Mapping[str, SensorConfig]) -> None:
        """Those without a `closed_loop` only add their bounds on the setpoints."""
        loops = [each.advice for each in sensors.values() if each.advice and each.advice.closed_loop]
        self.enables = tuple(dict.fromkeys(tag for advice in loops for tag in advice.watched))
        self._tags_by_loop = [[move.tag for move in advice.moves] for advice in loops]
        bounds = setpoints_of(sensors)
        self._setpoints = {tag: _Written(bounds[tag]) for tags in self._tags_by_loop for tag in tags}
        self.setpoints = tuple(self._setpoints)
        self._switches: dict[str, float] = {}  # each enable tag's newest sample
        self._mode = LoopMode.ADVISORY
        self._reasons: Reasons = (Reason(LoopCause.ENABLE_UNREAD, self.enables),)
        self.changes: deque[LoopState] = deque()  # each closing, opening and drop, for the caller to take

    @property
    def closed(self) -> bool:
        """Also while it is holding."""
        return self._mode == LoopMode.CLOSED

    def state(self, now: int) -> LoopState:
        why = self._why_holding(now)
        if self.closed and why is not None:
            return self._state(LoopMode.HOLDING, why)
        return self._state(self._mode, self._reasons)

    def see(self, tag: str, value: float, now: int) -> None:
        """Takes every sample of the enable tags and of the setpoints, in order."""
        if tag in self.enables:
            self._see_switch(tag, value, now)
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
        if advice.tag in self._setpoints:
            self._setpoints[advice.tag].advice = advice
            self._heed_objections()

    def next_write(self, tag: str, now: int) -> float | None:
        """What to write for the newest advice, if anything."""
        setpoint = self._setpoints[tag]
        if not self._may_write(tag, now) or setpoint.unconfirmed is not None:
            return None
        advice = setpoint.advice
        assert advice and advice.current is not None and advice.advised is not None
        # Advice that started from another value is not about the setpoint as it is now.
        if advice.advised == advice.current or not setpoint.same(advice.current, setpoint.seen):
            return None
        current = np.array([setpoint.seen])
        value = float(place([setpoint.setpoint], current, advice.advised - current, setpoint.allowance(now))[0])
        return None if math.isnan(value) or setpoint.same(value, setpoint.seen) else value

    def still_allows(self, tag: str, fresh: Mapping[str, float], now: int) -> bool:
        """Whether to go on with a write, given the enable tag and the setpoint as the server has them this moment.

        The subscription lags. It will bring a change of the enable tag in its turn, so that is not acted on here.
        """
        setpoint = self._setpoints[tag]
        if any(fresh[enable] != 1 for enable in self.enables) or math.isnan(fresh[tag]):
            return False
        if not setpoint.same(fresh[tag], setpoint.seen):
            self.drop(Reason(LoopCause.MOVED_BY_OTHERS, (tag,), (fresh[tag],)))
        return self._may_write(tag, now)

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
        """Opens a closed loop until the operator enables it again. The first cause is kept."""
        if self.closed:
            self._become(LoopMode.DROPPED, *reasons)

    def stop(self) -> None:
        self._become(LoopMode.ADVISORY, Reason(LoopCause.LOOP_STOPPED))

    def _may_write(self, tag: str, now: int) -> bool:
        return self.closed and self._why_holding(now) is None and self._setpoints[tag].withheld(now) is None

    def _why_holding(self, now: int) -> Reasons | None:
        """All hold as soon as one sensor has no advice for any of its setpoints."""
        for tags in self._tags_by_loop:
            withheld = [self._setpoints[tag].withheld(now) for tag in tags]
            if None not in withheld:
                return withheld[0]
        return None

    def _heed_objections(self) -> None:
        for setpoint in self._setpoints.values():
            reasons = setpoint.advice.reasons if setpoint.advice else ()
            if objections := [reason for reason in reasons if isinstance(reason.code, Objection)]:
                self.drop(*objections)

    def _see_switch(self, tag: str, value: float, now: int) -> None:
        before = self._switches.get(tag)
        if before is None and math.isnan(value):
            return  # the server has not been reached yet
        self._switches[tag] = value
        off = tuple(each for each, switch in self._switches.items() if switch == 0)
        bad = tuple(each for each, switch in self._switches.items() if math.isnan(switch))
        odd = [(each, switch) for each, switch in self._switches.items() if switch != 1]
        unread = tuple(each for each in self.enables if each not in self._switches)
        if off:
            self._become(LoopMode.ADVISORY, Reason(LoopCause.ENABLE_OFF, off))
        elif bad:
            # A loop that the operator had open has not dropped.
            mode = LoopMode.ADVISORY if self._mode == LoopMode.ADVISORY else LoopMode.DROPPED
            self._become(mode, Reason(LoopCause.ENABLE_BAD, bad))
        elif odd:
            self._become(LoopMode.DROPPED, Reason(LoopCause.ENABLE_NOT_A_SWITCH, (odd[0][0],), (odd[0][1],)))
        elif unread:
            self._become(LoopMode.ADVISORY, Reason(LoopCause.ENABLE_UNREAD, unread))
        elif before is None:
            self._become(LoopMode.DROPPED, Reason(LoopCause.JUST_STARTED))
        elif before == 0:
            for setpoint in self._setpoints.values():
                setpoint.since, setpoint.unconfirmed = now, None
            self._become(LoopMode.CLOSED)
            self._heed_objections()
        elif self._mode == LoopMode.ADVISORY:  # it was turned on while it could not be read
            self._become(LoopMode.DROPPED, Reason(LoopCause.ENABLE_BAD, (tag,)))

    def _become(self, mode: LoopMode, *reasons: Reason) -> None:
        if (mode, reasons) != (self._mode, self._reasons):
            self._mode, self._reasons = mode, reasons
            self.changes.append(self._state(mode, reasons))

    def _state(self, mode: LoopMode, reasons: Reasons) -> LoopState:
        return LoopState(mode, reasons, self.enables, self.setpoints)
