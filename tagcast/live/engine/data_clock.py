"""The clock of sped-up runs, which follows the inputs' stamps."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Container

from tagcast.events import Sample
from tagcast.live.engine.clock import FUTURE, Arrival, Clock
from tagcast.live.engine.pace import Pace
from tagcast.times import DAY, NEVER, SECOND, format_time

log = logging.getLogger("tagcast")

LEAP = 7 * DAY  # a longer leap is believed only once further stamps follow it
_LEAP_TICKS = 10  # or one of this many ticks, for a slow sensor
_FOLLOWERS = 3
_MAX_PENDING = 100_000  # samples
_CATCH_UP = 100_000  # ticks that a leap may bring
QUIET = SECOND // 2  # of wall time. Values with one stamp come closer together than this


class DataClock(Clock):
    """Time is the newest input's stamp. A lab result arrives at the clock's reading, and never moves it."""

    waits = True

    def __init__(self, wall: Callable[[], int], inputs: Container[str], counts: Counter[str]) -> None:
        super().__init__(wall, inputs, counts)
        self._now: int | None = None
        self._previous: int | None = None  # the reading before `now`
        self._heard_at = wall()
        self._still = False
        self._leap = LEAP
        self._resumed_at: int | None = None
        self._pending: list[Sample] = []  # that came before the clock started, or after an unconfirmed leap
        self._stamps: set[int] = set()  # of the pending inputs

    @property
    def now(self) -> int | None:
        return self._now

    @property
    def complete_until(self) -> int | None:
        return self._now if self._still or self._previous is None else self._previous

    def resume(self, reached: int) -> None:
        self._now = self._resumed_at = reached + 1 if reached > NEVER else None

    def expect(self, paces: Collection[Pace]) -> None:
        self._leap = max([LEAP, *(_LEAP_TICKS * pace.interval for pace in paces)])

    def stands_still(self) -> bool:
        return self._still

    def caught_up(self, at: int) -> None:
        self._still = abs(at - self._heard_at) >= QUIET

    def admit(self, sample: Sample, received: int) -> list[Arrival]:
        stamp = sample.time if sample.tag in self._inputs else None
        if stamp is None:
            return self._defer(sample) if self._now is None or self._pending else [self._pass(sample)]
        self._heard_at, self._still = received, False
        if self._now is not None and stamp <= self._now + self._leap:
            # The record has gone on where it was, so whatever leapt ahead had a wrong stamp.
            earlier = self._release(self._now + self._leap) if self._pending else []
            return [*earlier, self._pass(sample)]
        self._defer(sample)
        self._stamps.add(stamp)
        if self._now is None:
            # A server's initial values may carry its start-up time, so only a live one starts the clock.
            return self._release(stamp + self._leap) if sample.kind == "live" and _has_value(sample) else []
        near = [each for each in self._stamps if abs(each - stamp) <= self._leap]
        return self._release(max(near)) if len(near) > _FOLLOWERS else []

    def wait(self, pace: Pace) -> int:
        """A tick is issued when the first later input comes in. The next heat may be long in coming, so none waits."""
        return 0 if self._still and not pace.repeats else 1

    def oldest_tick(self, pace: Pace, now: int, has_run: bool) -> int:
        return pace.ticks_before(now, _CATCH_UP) if has_run else now

    def _defer(self, sample: Sample) -> list[Arrival]:
        if len(self._pending) < _MAX_PENDING:
            self._pending.append(sample)
        else:
            self._counts["samples dropped"] += 1
        return []

    def _release(self, until: int) -> list[Arrival]:
        """Lets the pending samples through, except the inputs that are stamped after `until`."""
        kept = [each for each in self._pending if each.tag not in self._inputs or (each.time or 0) <= until]
        self._counts[FUTURE] += len(self._pending) - len(kept)
        if self._now is None:
            stamped = [each for each in kept if each.tag in self._inputs and each.time is not None]
            initial = [each.time or 0 for each in stamped if each.kind == "initial" and _has_value(each)]
            self._now = max(initial, default=stamped[-1].time)
        self._pending, self._stamps = [], set()
        return [self._pass(sample) for sample in kept]

    def _pass(self, sample: Sample) -> Arrival:
        assert self._now is not None
        stamp = sample.time if sample.time is not None and sample.tag in self._inputs else self._now
        if stamp > self._now:
            self._previous, self._now = self._now, stamp
        if stamp < self._now == self._resumed_at and sample.kind == "live":
            self._resumed_at = None
            log.warning(
                "inputs are stamped %s, but the stored run reached %s, and forecasts go on only from there. "
                "To play a record again, give it a `state_dir` of its own",
                format_time(stamp),
                format_time(self._now - 1),
            )
        return Arrival(sample, self._now, overtaken=stamp < self._now)


def _has_value(sample: Sample) -> bool:
    return isinstance(sample.value, str) or not math.isnan(sample.value)
