"""Turns the messages on a lab's tags into statements. Live runs and replays both come this way."""

import math
from collections import Counter, deque

from tagcast.config import SensorConfig
from tagcast.events import Sample
from tagcast.reasons import LabNote, Reason
from tagcast.snapshot import AssemblerState
from tagcast.statements import Statement
from tagcast.streamer.labels import label
from tagcast.times import DAY, MINUTE, NEVER, SECOND, parse_time

_BOTH_WRITTEN = 2 * SECOND  # a value and its companion are written one after the other
_PATIENCE = MINUTE  # for the other half, before one alone counts as a correction or a repeated value
AHEAD = 5 * MINUTE  # a sample time further in the future than this is held
OLDEST = 3660 * DAY
_RESTAMPED_WITHIN = 0.1  # of the lab delay: no lab gives a second result that soon
_MESSAGE_IDS = 200  # more than a broker has in flight


class LabAssembler:
    """Joins each value to its companion, the tag with its sample time or heat, and leaves out repeated messages."""

    def __init__(self, sensor: str, config: SensorConfig, counts: Counter[str]) -> None:
        self._sensor, self._config, self._counts = sensor, config, counts
        self._companion = config.lab_heat or config.lab_time
        self._newest: dict[str, Sample] = {}
        self._fresh: set[str] = set()  # of the value and its companion, those that no result has used yet
        self._since = self._latest = NEVER  # when the first and the last of those arrived
        self._changed = False
        self._previous: tuple[int, float] | None = None  # the last message's stamp and value
        self._recalled: tuple[int, float] | None = None  # the same, of those read from history
        self._interrupted = False  # the tag has been bad since the last message
        self._message_ids: deque[tuple[str, int]] = deque(maxlen=_MESSAGE_IDS)
        self._unstamped_at = NEVER  # the time that the last message without a stamp was given

    def take(self, sample: Sample, now: int) -> list[Statement]:
        """Gives the statements that are complete by `now`."""
        done = self.complete(now - 1)
        if sample.cancelled:
            self._previous = None  # should the value come back, it is news
            return done + (self._statement(sample, None, now) if sample.tag == self._config.lab else [])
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
        return done + self._statement(sample, None, now)

    def due(self) -> float:
        """When the messages that wait will count as a statement."""
        if not self._fresh:
            return math.inf
        both = len(self._fresh) == 2
        together = both and len({sample.time for sample in self._newest.values()}) == 1
        return max(self._since + (0 if together else _BOTH_WRITTEN if both else _PATIENCE), self._latest)

    def complete(self, now: int) -> list[Statement]:
        """Gives the statement whose wait is over. It arrives when that ended, however much later it is asked for."""
        due = self.due()
        return self._close(int(due)) if due <= now else []

    def snapshot(self) -> AssemblerState:
        return AssemblerState(
            previous=self._previous,
            standing=list(self._newest.values()),
            fresh=sorted(self._fresh),
            since=self._since,
            latest=self._latest,
            changed=self._changed,
            interrupted=self._interrupted,
            message_ids=list(self._message_ids),
        )

    def restore(self, state: AssemblerState) -> None:
        self._previous, self._since, self._latest = state.previous, state.since, state.latest
        self._newest = {sample.tag: sample for sample in state.standing if sample.tag in self._config.lab_tags}
        self._fresh, self._changed = set(state.fresh) & set(self._newest), state.changed
        self._interrupted = state.interrupted
        self._message_ids.extend(state.message_ids)

    def _take_half(self, sample: Sample, now: int) -> list[Statement]:
        before = self._newest.get(sample.tag)
        if sample.tag in self._fresh and before and before.value == sample.value:
            return []  # restamped at every poll
        done = self._close(now) if sample.tag in self._fresh and self._changed else []
        if not self._fresh or not self._changed:
            self._since, self._changed = now, False
        self._changed |= before is None or before.value != sample.value
        self._newest[sample.tag], self._latest = sample, now
        self._fresh.add(sample.tag)
        return done + self.complete(now)

    def _close(self, now: int) -> list[Statement]:
        self._fresh = set()
        if len(self._newest) < 2 or not self._changed:
            return []
        return self._statement(self._newest[self._config.lab], self._newest[self._companion or ""].value, now)

    def _repeats(self, sample: Sample, now: int) -> bool:
        """Whether this is the present value again, under a new stamp."""
        previous, stamp = self._previous, now if sample.time is None else sample.time
        is_sent_again = sample.kind == "initial" or (self._interrupted and sample.kind == "live")
        if sample.kind == "historical":
            previous, self._recalled = self._recalled, (stamp, float(sample.value))
        else:
            self._previous, self._interrupted = (stamp, float(sample.value)), False
        if previous is None:
            return sample.kind == "initial" and sample.time is None and not sample.late  # of any age
        if previous[1] != sample.value or sample.heat or sample.sample_id or sample.reported is not None:
            return False
        soon = abs(stamp - previous[0]) < _RESTAMPED_WITHIN * self._config.lab_delay
        restamped = is_sent_again or (self._config.lab_repeats == "auto" and soon)
        repeat = self._config.lab_repeats == "ignored" or restamped
        self._counts["repeated labs"] += repeat
        return repeat

    def _statement(self, sample: Sample, companion: float | str | None, now: int) -> list[Statement]:
        config = self._config
        value = math.nan if sample.cancelled and isinstance(sample.value, str) else float(sample.value)
        if not math.isfinite(value) and not sample.cancelled:
            self._counts["labs that are no number"] += 1
            return []
        heat = label(companion) if companion is not None and config.lab_heat else sample.heat
        has_stamp = (sample.time, sample.stamp, None if config.lab_heat else companion) != (None, None, None)
        may_be_held = sample.held or (config.lab_repeats == "ignored" and sample.reported is not None)
        statement = Statement(
            kind="cancel" if sample.cancelled else "value",
            origin="import" if sample.imported else "source",
            arrived=now,
            value=value if math.isfinite(value) else None,
            sample_id=sample.sample_id,
            heat=heat,
            heard_by=None if has_stamp else self._sensor,
            date_order=sample.date_order,
            quality=sample.quality,
            revised=sample.revised,
            is_row=sample.reported is not None,
            is_echo=sample.kind != "live",
            is_held=may_be_held and not (sample.cancelled or heat or sample.sample_id or companion is not None),
        )
        return [self._with_time(statement, sample, None if config.lab_heat else companion)]

    def _with_time(self, statement: Statement, sample: Sample, companion: float | str | None) -> Statement:
        """A sample time that cannot be used is put in doubt, which has the result held."""
        now, lab_delay = statement.arrived, self._config.lab_delay
        instant, local, delay = sample.time, sample.stamp, 0
        if companion is not None:
            instant, local = _time_in(companion), None
        elif instant is None and not sample.late and sample.kind != "initial":
            instant, delay = self._own_stamp(now), lab_delay
        elif self._config.lab_stamp == "reported" and sample.reported in (None, instant):
            delay = lab_delay
        if instant is None or not now - OLDEST < instant - delay < now + OLDEST:
            written = sample.time if local is None and statement.is_row else local  # so that it is known again
            sampled, doubt = self._own_stamp(now) - lab_delay, Reason(LabNote.NO_SAMPLE_TIME)
            return statement._replace(sampled=sampled, delay=lab_delay, local=written, doubt=doubt)
        sampled = instant - delay
        if sampled > now + AHEAD:
            doubt = Reason(LabNote.SAMPLED_IN_FUTURE, numbers=(sampled - now,))
            return statement._replace(sampled=sampled, delay=delay, local=local, doubt=doubt)
        return statement._replace(sampled=sampled, delay=delay, local=local, arrived=max(now, sampled))

    def _own_stamp(self, now: int) -> int:
        """For a message that has none. Each is a new one, or the second result would correct the first."""
        self._unstamped_at = max(now, self._unstamped_at + 1)
        return self._unstamped_at


def _time_in(companion: float | str) -> int | None:
    try:
        return parse_time(companion.strip()) if isinstance(companion, str) else round(companion)
    except (ValueError, OverflowError):
        return None
