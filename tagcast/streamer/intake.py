"""Turns the messages on a lab's tags into results with a sample time."""

import math
from collections import Counter

from tagcast.config import SensorConfig
from tagcast.events import LabResult, Sample
from tagcast.times import DAY, MINUTE, SECOND, parse_time

SETTLE = 2 * SECOND  # a value and its companion are written one after the other
PATIENCE = MINUTE  # for the other half, before one alone counts as a correction or a repeated value
AHEAD = 5 * MINUTE  # a sample time further in the future than this is refused
OLDEST = 3660 * DAY


def label(value: float | str) -> str:
    """A heat id or grade as text, whichever way it was sent."""
    return value.strip() if isinstance(value, str) else f"{value:.15g}"


class Intake:
    def __init__(self, config: SensorConfig, counts: Counter[str]) -> None:
        self._config, self._counts = config, counts
        self._companion = config.lab_heat or config.lab_time
        self._standing: dict[str, Sample] = {}
        self._fresh: set[str] = set()  # of the value and its companion, those that no result has used yet
        self._since, self._changed = 0, False
        self.previous: tuple[int, float] | None = None  # the last message's stamp and value
        self._recalled: tuple[int, float] | None = None  # the same, of those read from history

    def take(self, sample: Sample, now: int) -> list[LabResult]:
        if sample.value != sample.value or sample.value == "":
            return []
        if not self._companion or sample.heat is not None:
            return (
                [] if sample.tag != self._config.lab or self._repeats(sample, now) else self._result(sample, None, now)
            )
        standing = self._standing.get(sample.tag)
        if sample.tag in self._fresh and standing and standing.value == sample.value:
            return []  # restamped at every poll
        done = self._close(now) if sample.tag in self._fresh and self._changed else []
        if not self._fresh or not self._changed:
            self._since, self._changed = now, False
        self._changed |= standing is None or standing.value != sample.value
        self._standing[sample.tag] = sample
        self._fresh.add(sample.tag)
        return done + self.settled(now)

    def settled(self, now: int) -> list[LabResult]:
        if not self._fresh:
            return []
        both = len(self._fresh) == 2
        together = both and len({sample.time for sample in self._standing.values()}) == 1
        wait = 0 if together else SETTLE if both else PATIENCE
        return self._close(now) if now - self._since >= wait else []

    def _close(self, now: int) -> list[LabResult]:
        self._fresh = set()
        if len(self._standing) < 2 or not self._changed:
            return []
        return self._result(self._standing[self._config.lab], self._standing[self._companion or ""].value, now)

    def _repeats(self, sample: Sample, now: int) -> bool:
        """Whether this is the standing value again, under a new stamp."""
        previous, stamp = self.previous, now if sample.time is None else sample.time
        if sample.kind == "initial" and sample.time is None:
            return True  # its age is unknown
        if sample.kind == "historical":
            previous, self._recalled = self._recalled, (stamp, float(sample.value))
        else:
            self.previous = (stamp, float(sample.value))
        if not previous or previous[1] != sample.value or sample.heat is not None:
            return False
        soon = abs(stamp - previous[0]) < self._config.lab_delay / 10
        mode = self._config.lab_repeats
        repeat = sample.kind == "initial" or mode == "ignored" or (mode == "auto" and soon)
        self._counts["repeated labs"] += repeat
        return repeat

    def _result(self, sample: Sample, companion: float | str | None, now: int) -> list[LabResult]:
        config, heat = self._config, sample.heat if self._config.heat else None
        sampled = now if sample.time is None else sample.time
        if config.lab_stamp == "reported" or sample.time is None:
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
