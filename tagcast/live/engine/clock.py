"""What the engine asks of a clock, and the machine's own clock."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Container
from typing import NamedTuple

from tagcast.adapters.base import Health
from tagcast.events import Sample
from tagcast.live.engine.pace import Pace
from tagcast.reasons import Cause, Reason, Reasons
from tagcast.times import MINUTE, SECOND, format_duration

log = logging.getLogger("tagcast")

FUTURE = "samples stamped far in the future"
AHEAD = 5 * MINUTE  # an input stamped further ahead than this is refused
SKEW = 30 * SECOND  # a peer's clock that is off by more than this, and more than `every`, lowers the status
SWAMPED_FOR = 15 * SECOND  # after the last sign of it
_LARGE_STEP_BACK = MINUTE  # after a smaller one, ticks just wait
POLL = 0.05  # seconds
_POLL_PER_SENSOR, _LONGEST_POLL = 0.0002, 0.2  # each poll looks at every sensor, so a large fleet is polled less often


class Arrival(NamedTuple):
    """A sample that can be used, with the clock's reading when it came."""

    sample: Sample
    now: int
    overtaken: bool = False  # the ticks before `now` count as issued, so they must be before this is used


class Clock:
    """Says what time it is, which samples to believe, and which ticks are worth issuing. It changes no sensor."""

    waits: bool  # it stands still while the engine works, so nothing can be late

    def __init__(self, wall: Callable[[], int], inputs: Container[str], counts: Counter[str]) -> None:
        self._wall, self._inputs, self._counts = wall, inputs, counts
        self.behind = 0  # how late the last tick was, in ms

    @property
    def now(self) -> int | None:
        """None until it has started."""
        raise NotImplementedError

    @property
    def complete_until(self) -> int | None:
        """The newest time whose inputs have all come."""
        return self.now

    def resume(self, reached: int) -> None:
        """Goes on from the time that the stored run reached, which is `NEVER` for an empty store."""

    def expect(self, paces: Collection[Pace]) -> None:
        """Takes note of how often the sensors tick."""

    def caught_up(self, at: int) -> None:
        """Takes note that all that was delivered by this wall time has been admitted."""

    def stands_still(self) -> bool:
        """Whether it waits for inputs that do not come."""
        return False

    def went_back(self) -> bool:
        """Whether it was set back so far that the sensors must be loaded again."""
        return False

    def admit(self, sample: Sample, received: int) -> list[Arrival]:
        """The samples that can be used, now that this one has come. `received` is by the machine's clock."""
        raise NotImplementedError

    def wait(self, pace: Pace) -> int:
        """How long after its time a tick is issued."""
        raise NotImplementedError

    def oldest_tick(self, pace: Pace, now: int, has_run: bool) -> int:
        """Ticks before this are left out."""
        raise NotImplementedError

    def note_delay(self, sensor: str, pace: Pace, next_tick: int | None, now: int) -> None:
        """Measures how late a sensor is with its next tick, and counts the ticks that are left out."""

    def doubts(self, pace: Pace, connection: str, health: Health) -> Reasons:
        """What speaks against the timeliness of a connection's values."""
        return ()

    def pause(self, until: float) -> float:
        """The seconds that the engine may sleep, if nothing is due before `until`."""
        return POLL


class WallClock(Clock):
    """Time is the machine's. It waits for nobody, so a tick that would be out of date on arrival is left out."""

    waits = False

    def __init__(self, wall: Callable[[], int], inputs: Container[str], counts: Counter[str]) -> None:
        super().__init__(wall, inputs, counts)
        self._last = wall()
        self._named: set[str] = set()
        self._poll = POLL

    @property
    def now(self) -> int:
        return self._wall()

    def expect(self, paces: Collection[Pace]) -> None:
        self._poll = min(max(POLL, _POLL_PER_SENSOR * len(paces)), _LONGEST_POLL)

    def went_back(self) -> bool:
        before, self._last = self._last, self.now
        step_back = before - self._last
        if step_back > _LARGE_STEP_BACK:
            log.warning("the machine's clock went back by %s", format_duration(step_back))
        return step_back > _LARGE_STEP_BACK

    def admit(self, sample: Sample, received: int) -> list[Arrival]:
        if sample.time is None or sample.time <= received + AHEAD or sample.tag not in self._inputs:
            return [Arrival(sample, received)]
        self._counts[FUTURE] += 1
        if sample.tag not in self._named:
            self._named.add(sample.tag)
            log.warning("%s: %s; from here on this is only counted", sample.tag, FUTURE)
        return [Arrival(Sample(sample.tag, None, math.nan), received)]

    def wait(self, pace: Pace) -> int:
        return pace.wait

    def oldest_tick(self, pace: Pace, now: int, has_run: bool) -> int:
        return now - pace.valid_for

    def note_delay(self, sensor: str, pace: Pace, next_tick: int | None, now: int) -> None:
        if next_tick is None or next_tick > now - pace.wait:
            return
        self.behind = now - pace.wait - next_tick
        missed = math.ceil((now - pace.valid_for - next_tick) / pace.interval)
        if missed > 0:
            self._counts["ticks missed"] += missed
            log.warning("%s: behind by %s; %d ticks left out", sensor, format_duration(self.behind), missed)

    def doubts(self, pace: Pace, connection: str, health: Health) -> Reasons:
        if abs(self.now - health.swamped_at) < SWAMPED_FOR:
            return (Reason(Cause.BEHIND, detail=connection),)
        skew = health.skew or 0
        if abs(skew) > max(SKEW, pace.interval):
            return (Reason(Cause.CLOCK_SKEW, numbers=(skew,), detail=connection),)
        return ()

    def pause(self, until: float) -> float:
        return min(self._poll, max(until - self.now, 0) / SECOND)
