"""Turns the messages on a lab's tags into results with a sample time. Live runs and replays both come this way."""

import math
from collections import Counter, deque
from dataclasses import replace

from tagcast.config import SensorConfig
from tagcast.events import LabResult, Sample
from tagcast.reasons import LabNote, Reason
from tagcast.snapshot import AssemblerState
from tagcast.streamer.labels import label
from tagcast.times import DAY, MINUTE, NEVER, SECOND, parse_time

SETTLE = 2 * SECOND  # a value and its companion are written one after the other
PATIENCE = MINUTE  # for the other half, before one alone counts as a correction or a repeated value
AHEAD = 5 * MINUTE  # a sample time further in the future than this is held
OLDEST = 3660 * DAY
_RESTAMPED_WITHIN = 0.1  # of the lab delay: no lab gives a second result that soon
_MESSAGE_IDS = 200  # more than a broker has in flight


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
        self._interrupted = False  # the tag has been bad since the last message
        self._message_ids: deque[tuple[str, int]] = deque(maxlen=_MESSAGE_IDS)
        self._unstamped_at = NEVER  # the time that the last message without a stamp was given

    def take(self, sample: Sample, now: int) -> list[LabResult]:
        """Gives the results that are complete by `now`."""
        done = self.settle(now - 1)
        if sample.message_id is not None:
            if sample.resent and (sample.tag, sample.message_id) in self._message_ids:
                return done
            self._message_ids.append((sample.tag, sample.message_id))
        if not label(sample.value):
            # A stamp moves with the status, so the value that comes back may be the old one. A lost link has none.
            self._interrupted |= sample.tag == self._config.lab and sample.time is not None and sample.reported is None
            return done
        if self._companion and sample.heat is None and sample.reported is None:
            return done + self._take_half(sample, now)
        if sample.tag != self._config.lab or self._repeats(sample, now):
            return done
        return done + self._result(sample, None, now)

    def cancellation(self, sample: Sample, now: int) -> list[LabResult]:
        """It waits in line like a result, since the one that it takes back may still be waiting."""
        self._previous = None  # should the value come back, it is news
        return [replace(result, note=Reason(LabNote.CANCELLED)) for result in self._result(sample, None, now)]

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
        return AssemblerState(
            previous=self._previous,
            standing=list(self._standing.values()),
            fresh=sorted(self._fresh),
            since=self._since,
            latest=self._latest,
            changed=self._changed,
            interrupted=self._interrupted,
            message_ids=list(self._message_ids),
        )

    def restore(self, state: AssemblerState) -> None:
        self._previous, self._since, self._latest = state.previous, state.since, state.latest
        self._standing = {sample.tag: sample for sample in state.standing if sample.tag in self._config.lab_tags}
        self._fresh, self._changed = set(state.fresh) & set(self._standing), state.changed
        self._interrupted = state.interrupted
        self._message_ids.extend(state.message_ids)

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
        standing = sample.kind == "initial" or (self._interrupted and sample.kind == "live")
        if sample.kind == "historical":
            previous, self._recalled = self._recalled, (stamp, float(sample.value))
        else:
            self._previous, self._interrupted = (stamp, float(sample.value)), False
        if previous is None:
            return sample.kind == "initial" and sample.time is None and not sample.late  # of any age
        if previous[1] != sample.value or sample.heat is not None:
            return False
        soon = abs(stamp - previous[0]) < _RESTAMPED_WITHIN * self._config.lab_delay
        restamped = standing or (self._config.lab_repeats == "auto" and soon)
        repeat = self._config.lab_repeats == "ignored" or (restamped and sample.reported is None)
        self._counts["repeated labs"] += repeat
        return repeat

    def _result(self, sample: Sample, companion: float | str | None, now: int) -> list[LabResult]:
        """A result whose sample time cannot be used gets a note, which has it held."""
        config, value = self._config, float(sample.value)
        if not math.isfinite(value):
            self._counts["labs that are no number"] += 1
            return []
        heat = label(companion) if companion is not None and config.lab_heat else sample.heat if config.heat else None
        result = LabResult(0, now, value, heat, replayed=sample.kind != "live")
        sampled = self._sample_time(sample, None if config.lab_heat else companion, now)
        if sampled is None or not now - OLDEST < sampled < now + OLDEST:
            result.sampled, result.note = self._by_arrival(now), Reason(LabNote.NO_SAMPLE_TIME)
        elif sampled > now + AHEAD:
            result.sampled, result.note = sampled, Reason(LabNote.SAMPLED_IN_FUTURE, numbers=(sampled - now,))
        else:
            result.sampled, result.arrived = sampled, max(now, sampled)
        return [result]

    def _sample_time(self, sample: Sample, companion: float | str | None, now: int) -> int | None:
        if companion is not None:
            try:
                return parse_time(companion.strip()) if isinstance(companion, str) else round(companion)
            except (ValueError, OverflowError):
                return None
        if sample.time is None:
            return None if sample.late or sample.kind == "initial" else self._by_arrival(now)
        is_result_time = self._config.lab_stamp == "reported" and sample.reported in (None, sample.time)
        return sample.time - self._config.lab_delay * is_result_time

    def _by_arrival(self, now: int) -> int:
        """A sample time from the usual delay. Each is a new one, or the second result would correct the first."""
        self._unstamped_at = max(now, self._unstamped_at + 1)
        return self._unstamped_at - self._config.lab_delay
