"""Turns the messages on a lab's tags into results with a sample time. Live runs and replays both come this way."""

import math
from collections import Counter

from tagcast.config import SensorConfig
from tagcast.events import LabResult, Sample
from tagcast.snapshot import AssemblerState
from tagcast.streamer.labels import label
from tagcast.times import DAY, MINUTE, NEVER, SECOND, parse_time

SETTLE = 2 * SECOND  # a value and its companion are written one after the other
PATIENCE = MINUTE  # for the other half, before one alone counts as a correction or a repeated value
AHEAD = 5 * MINUTE  # a sample time further in the future than this is refused
OLDEST = 3660 * DAY
_RESTAMPED_WITHIN = 0.1  # of the lab delay: no lab gives a second result that soon


class LabAssembler:
    """Joins each value to its companion, the tag with its sample time or heat, and leaves out repeated messages."""

    def __init__(self, config: SensorConfig, counts: Counter[str]) -> None:
        self._config, self._counts = config, counts
        self._companion = config.lab_heat or config.lab_time
        self._standing: dict[str, Sample] = {}
        self._fresh: set[str] = set()  # of the value and its companion, those that no result has used yet
        self._since = self._latest = NEVER  # when the first and the last of those arrived
        self._changed = False
        self._previous: tuple[int, float] | None = None  # the last message's stamp and value
        self._recalled: tuple[int, float] | None = None  # the same, of those read from history

    def take(self, sample: Sample, now: int) -> list[LabResult]:
        """Gives the results that are complete by `now`."""
        done = self.settle(now - 1)
        if not label(sample.value):
            return done
        if self._companion and sample.heat is None and sample.reported is None:
            return done + self._take_half(sample, now)
        if sample.tag != self._config.lab or self._repeats(sample, now):
            return done
        return done + self._result(sample, None, now)

    def due(self) -> float:
        """When the messages that wait will count as a result."""
        if not self._fresh:
            return math.inf
        both = len(self._fresh) == 2
        together = both and len({sample.time for sample in self._standing.values()}) == 1
        return max(self._since + (0 if together else SETTLE if both else PATIENCE), self._latest)

    def settle(self, now: int) -> list[LabResult]:
        """Gives the result whose wait is over. It arrives when that ended, however much later it is asked for."""
        due = self.due()
        return self._close(int(due)) if due <= now else []

    def snapshot(self) -> AssemblerState:
        standing = list(self._standing.values())
        return AssemblerState(self._previous, standing, sorted(self._fresh), self._since, self._latest, self._changed)

    def restore(self, state: AssemblerState) -> None:
        self._previous, self._since, self._latest = state.previous, state.since, state.latest
        self._standing = {sample.tag: sample for sample in state.standing if sample.tag in self._config.lab_tags}
        self._fresh, self._changed = set(state.fresh) & set(self._standing), state.changed

    def _take_half(self, sample: Sample, now: int) -> list[LabResult]:
        standing = self._standing.get(sample.tag)
        if sample.tag in self._fresh and standing and standing.value == sample.value:
            return []  # restamped at every poll
        done = self._close(now) if sample.tag in self._fresh and self._changed else []
        if not self._fresh or not self._changed:
            self._since, self._changed = now, False
        self._changed |= standing is None or standing.value != sample.value
        self._standing[sample.tag], self._latest = sample, now
        self._fresh.add(sample.tag)
        return done + self.settle(now)

    def _close(self, now: int) -> list[LabResult]:
        self._fresh = set()
        if len(self._standing) < 2 or not self._changed:
            return []
        return self._result(self._standing[self._config.lab], self._standing[self._companion or ""].value, now)

    def _repeats(self, sample: Sample, now: int) -> bool:
        """Whether this is the standing value again, under a new stamp."""
        previous, stamp = self._previous, now if sample.time is None else sample.time
        if sample.kind == "initial" and sample.time is None:
            return True  # its age is unknown
        if sample.kind == "historical":
            previous, self._recalled = self._recalled, (stamp, float(sample.value))
        else:
            self._previous = (stamp, float(sample.value))
        if not previous or previous[1] != sample.value or sample.heat is not None:
            return False
        soon = abs(stamp - previous[0]) < _RESTAMPED_WITHIN * self._config.lab_delay
        restamped = sample.kind == "initial" or (self._config.lab_repeats == "auto" and soon)
        repeat = self._config.lab_repeats == "ignored" or (restamped and sample.reported is None)
        self._counts["repeated labs"] += repeat
        return repeat

    def _result(self, sample: Sample, companion: float | str | None, now: int) -> list[LabResult]:
        config, heat = self._config, sample.heat if self._config.heat else None
        sampled = now if sample.time is None else sample.time
        if sample.time is None or (config.lab_stamp == "reported" and sample.reported is None):
            sampled -= config.lab_delay
        if companion is not None and config.lab_heat:
            heat = label(companion)
        elif companion is not None:
            try:
                sampled = parse_time(companion.strip()) if isinstance(companion, str) else round(companion)
            except (ValueError, OverflowError):
                sampled = now - 2 * OLDEST
        if not now - OLDEST < sampled <= now + AHEAD or not math.isfinite(value := float(sample.value)):
            self._counts["labs with an impossible sample time"] += 1
            return []
        return [LabResult(sampled, max(now, sampled), value, heat, replayed=sample.kind != "live")]
