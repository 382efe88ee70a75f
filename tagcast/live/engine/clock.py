"""What the engine asks of a clock, and the machine's own."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple, Protocol

from tagcast.adapters.base import Health
from tagcast.config import SensorConfig
from tagcast.events import Sample
from tagcast.live.engine.runner import SensorRunner
from tagcast.reasons import Cause, Reason, Reasons
from tagcast.times import MINUTE, NEVER, SECOND, format_duration

log = logging.getLogger("tagcast")

FUTURE = "samples stamped far in the future"
AHEAD = 5 * MINUTE  # an input stamped further ahead than this is refused
SKEW = 30 * SECOND  # a peer's clock that is off by more than this, and more than `every`, lowers the status
SWAMPED_FOR = 15 * SECOND  # after the last sign of it
_LARGE_STEP_BACK = MINUTE  # after a smaller one, ticks just wait
POLL = 0.05  # seconds


class Arrival(NamedTuple):
    """A sample that can be used, with the clock's reading when it came."""

    sample: Sample
    now: int
    overtaken: bool = False  # the ticks before `now` count as issued, so they must be before this is used


class Clock(Protocol):
    """Says what time it is, which samples to believe, and which ticks are worth issuing."""

    behind: int  # how late the last tick was, in ms

    @property
    def now(self) -> int | None:
        """None until it has started."""

    @property
    def settled(self) -> int | None:
        """The newest time whose inputs have all come."""

    def resume(self, runners: Iterable[SensorRunner]) -> None:
        """Has the sensors go back to what the store holds, and goes on from there."""

    def rejoin(self, runner: SensorRunner) -> None:
        """Has one sensor go back to what the store holds, while the others go on."""

    def caught_up(self, at: int) -> None:
        """All that was delivered by this wall time has been admitted."""

    def stands_still(self) -> bool:
        """Whether it waits for inputs that do not come."""

    def went_back(self) -> bool:
        """Whether it was set back so far that the sensors must resume."""

    def admit(self, sample: Sample, received: int) -> list[Arrival]:
        """`received` is by the machine's clock."""

    def wait(self, config: SensorConfig) -> int:
        """How long after its time a tick is issued."""

    def is_ready(self, runner: SensorRunner, now: int) -> bool:
        """Whether a sensor can tick. Its models may have to be rebuilt first."""

    def oldest_tick(self, runner: SensorRunner, now: int) -> int:
        """Ticks before this are left out."""

    def doubts(self, config: SensorConfig, connection: str, health: Health) -> Reasons:
        """What speaks against the timeliness of a connection's values."""

    def pause(self, until: float) -> float:
        """The seconds that the engine may sleep, if nothing is due before `until`."""


class WallClock:
    """Time is the machine's. It waits for nobody, so a tick that would be out of date on arrival is left out."""

    def __init__(self, read: Callable[[], int], inputs: Container[str], counts: Counter[str]) -> None:
        self.behind = 0
        self._read, self._inputs, self._counts = read, inputs, counts
        self._last = read()
        self._named: set[str] = set()

    @property
    def now(self) -> int:
        return self._read()

    @property
    def settled(self) -> int:
        return self.now

    def resume(self, runners: Iterable[SensorRunner]) -> None:
        now = self.now
        for runner in runners:
            runner.load(now)
            # A heat that began meanwhile is still worth its forecast; a tick of the past is not.
            runner.issue_from = now - (runner.config.wait if runner.config.every else runner.config.valid_for)

    def rejoin(self, runner: SensorRunner) -> None:
        runner.load(self.now)
        runner.issue_from = self.now - (_catch_up(runner.config) if runner.sensor.now > NEVER else runner.config.wait)

    def caught_up(self, at: int) -> None:
        pass

    def stands_still(self) -> bool:
        return False

    def went_back(self) -> bool:
        before, self._last = self._last, self.now
        if far := self._last < before - _LARGE_STEP_BACK:
            log.warning("the machine's clock went back by %s", format_duration(before - self._last))
        return far

    def admit(self, sample: Sample, received: int) -> list[Arrival]:
        if sample.time is None or sample.time <= received + AHEAD or sample.tag not in self._inputs:
            return [Arrival(sample, received)]
        self._counts[FUTURE] += 1
        if sample.tag not in self._named:
            self._named.add(sample.tag)
            log.warning("%s: %s; from here on this is only counted", sample.tag, FUTURE)
        return [Arrival(Sample(sample.tag, None, math.nan), received)]

    def wait(self, config: SensorConfig) -> int:
        return config.wait

    def is_ready(self, runner: SensorRunner, now: int) -> bool:
        if not runner.ready:
            runner.issue_from = max(runner.issue_from, now - _catch_up(runner.config))
        return runner.ready

    def oldest_tick(self, runner: SensorRunner, now: int) -> int:
        every, oldest = runner.config.every, now - runner.config.valid_for
        if not every or runner.sensor.now == NEVER or runner.failure:
            return oldest
        first, until = (max(runner.sensor.now, runner.issue_from - 1) // every + 1) * every, now - runner.config.wait
        if first <= until:
            self.behind = until - first
        if first < oldest:
            missed = (oldest - first - 1) // every + 1
            self._counts["ticks missed"] += missed
            log.warning("%s: behind by %s; %d ticks left out", runner.name, format_duration(until - first), missed)
        return oldest

    def doubts(self, config: SensorConfig, connection: str, health: Health) -> Reasons:
        if abs(self.now - health.swamped_at) < SWAMPED_FOR:
            return (Reason(Cause.BEHIND, detail=connection),)
        if abs(skew := health.skew or 0) > max(SKEW, config.every or 0):
            return (Reason(Cause.CLOCK_SKEW, numbers=(skew,), detail=connection),)
        return ()

    def pause(self, until: float) -> float:
        return min(POLL, max(until - self.now, 0) / SECOND)


def _catch_up(config: SensorConfig) -> int:
    """How far back a sensor that was not ready makes up for it: its last tick, or a heat that is still current."""
    return config.wait + config.every if config.every else config.valid_for
