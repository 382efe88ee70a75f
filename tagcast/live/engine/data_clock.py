"""The clock of sped-up runs, which follows the inputs' stamps."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable

from tagcast.adapters.base import Health
from tagcast.config import SensorConfig
from tagcast.events import Sample
from tagcast.live.engine.clock import FUTURE, POLL, Arrival
from tagcast.live.engine.runner import SensorRunner
from tagcast.reasons import Reasons
from tagcast.times import DAY, NEVER, SECOND, format_time

log = logging.getLogger("tagcast")

LEAP = 7 * DAY  # a longer leap is believed only once further stamps follow it
_LEAP_TICKS = 10  # or one of this many ticks, for a slow sensor
_FOLLOWERS = 3
_MAX_HELD = 100_000  # samples
_CATCH_UP = 100_000  # ticks that a leap may bring
QUIET = SECOND // 2  # of wall time. Values with one stamp come closer together than this


class DataClock:
    """Time is the newest input's stamp. A lab result arrives at the clock's reading, and never moves it."""

    def __init__(self, wall: Callable[[], int], inputs: Container[str], counts: Counter[str]) -> None:
        self.now: int | None = None
        self.behind = 0
        self._inputs, self._counts, self._wall = inputs, counts, wall
        self._heard_at = wall()
        self._still = False
        self._previous: int | None = None  # the reading before `now`
        self._leap = LEAP
        self._resumed_at: int | None = None
        self._held: list[Sample] = []
        self._stamps: set[int] = set()  # of the held inputs

    @property
    def settled(self) -> int | None:
        return self.now if self._still or self._previous is None else self._previous

    def resume(self, runners: Iterable[SensorRunner]) -> None:
        last = NEVER
        for runner in runners:
            self.rejoin(runner)
            last = max(last, runner.sensor.now)
        self.now = self._resumed_at = last + 1 if last > NEVER else None

    def rejoin(self, runner: SensorRunner) -> None:
        runner.load(None)
        self._leap = max(self._leap, _LEAP_TICKS * (runner.config.every or 0))

    def stands_still(self) -> bool:
        return self._still

    def caught_up(self, at: int) -> None:
        self._still = abs(at - self._heard_at) >= QUIET

    def went_back(self) -> bool:
        return False

    def admit(self, sample: Sample, received: int) -> list[Arrival]:
        stamp = sample.time if sample.tag in self._inputs else None
        if stamp is not None:
            self._heard_at, self._still = received, False
        if self.now is not None and (stamp is None or stamp <= self.now + self._leap):
            if self._held and stamp is None:
                return self._hold(sample)
            # The record has gone on where it was, so what leapt ahead was a wrong stamp.
            return [*self._release(self.now + self._leap), self._pass(sample)] if self._held else [self._pass(sample)]
        self._hold(sample)
        if stamp is None:
            return []
        self._stamps.add(stamp)
        if self.now is None:
            # A server's standing values may carry its start-up time, so only a live one starts the clock.
            return self._release(stamp + self._leap) if sample.kind == "live" and _has_value(sample) else []
        near = [each for each in self._stamps if abs(each - stamp) <= self._leap]
        return self._release(max(near)) if len(near) > _FOLLOWERS else []

    def wait(self, config: SensorConfig) -> int:
        """A tick is issued when the first later input comes in. The next heat may be long in coming, so none waits."""
        return 0 if config.heat and self._still else 1

    def is_ready(self, runner: SensorRunner, now: int) -> bool:
        """This clock stands still while the models are rebuilt, so no tick is lost."""
        if not runner.ready:
            runner.warm()
        return True

    def oldest_tick(self, runner: SensorRunner, now: int) -> int:
        every = runner.config.every
        return now if runner.sensor.now == NEVER else now - _CATCH_UP * every if every else NEVER

    def doubts(self, config: SensorConfig, connection: str, health: Health) -> Reasons:
        """None: a value that comes late here still comes at its own time."""
        return ()

    def pause(self, until: float) -> float:
        return POLL

    def _hold(self, sample: Sample) -> list[Arrival]:
        if len(self._held) < _MAX_HELD:
            self._held.append(sample)
        else:
            self._counts["samples dropped"] += 1
        return []

    def _release(self, until: int) -> list[Arrival]:
        kept = [each for each in self._held if each.tag not in self._inputs or (each.time or 0) <= until]
        self._counts[FUTURE] += len(self._held) - len(kept)
        if self.now is None:
            stamps = [each for each in kept if each.tag in self._inputs and each.time is not None]
            standing = [each.time or 0 for each in stamps if each.kind == "initial" and _has_value(each)]
            self.now = max(standing, default=stamps[-1].time)
        self._held, self._stamps = [], set()
        return [self._pass(sample) for sample in kept]

    def _pass(self, sample: Sample) -> Arrival:
        assert self.now is not None
        stamp = sample.time if sample.time is not None and sample.tag in self._inputs else self.now
        if stamp > self.now:
            self._previous, self.now = self.now, stamp
        if stamp < self.now == self._resumed_at and sample.kind == "live":
            self._resumed_at = None
            log.warning(
                "inputs are stamped %s, but the stored run reached %s, and forecasts go on only from there. "
                "To play a record again, give it a `state_dir` of its own",
                format_time(stamp), format_time(self.now - 1),
            )  # fmt: skip
        return Arrival(sample, self.now, overtaken=stamp < self.now)


def _has_value(sample: Sample) -> bool:
    return isinstance(sample.value, str) or not math.isnan(sample.value)
