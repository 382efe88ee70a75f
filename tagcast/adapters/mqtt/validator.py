"""The last step on the way in, for plain MQTT and Sparkplug alike: judge the stamp, and hand over the sample."""

import math
import statistics
from collections import deque
from collections.abc import Iterable
from typing import Literal, NamedTuple

from tagcast.adapters.base import Wiring, wall_time
from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.values import MalformedMessage
from tagcast.events import Sample
from tagcast.reasons import Reason
from tagcast.reasons.connections import TagProblem
from tagcast.times import DAY, MINUTE, format_time

SHORT_OUTAGE = 2 * MINUTE  # after a longer one, the time of receipt says little about when a result came
_SKEW_PROBES = 21  # their median, so that a few late or wild stamps do not move it
_UNSET_CLOCK = 631_152_000_000  # before 1990


class Origin(NamedTuple):
    """How a message reached us. The fields are those of `Sample`."""

    kind: Literal["live", "initial", "historical"] = "live"
    message_id: int | None = None
    resent: bool = False
    late: bool = False


LIVE, INITIAL, HISTORICAL = Origin("live"), Origin("initial"), Origin("historical")


class StampValidator:
    """Delivers the values whose stamps can be true, and measures the source's clock by them."""

    def __init__(self, wiring: Wiring, tracker: HealthTracker) -> None:
        self.wiring, self._tracker, self._health = wiring, tracker, tracker.health
        self.lab_samples = 0  # delivered so far
        self._leads: deque[int] = deque(maxlen=_SKEW_PROBES)
        self._probing = not wiring.data_clock
        self._earliest = 0 if wiring.data_clock else _UNSET_CLOCK
        self._latest = math.inf if wiring.data_clock else 0
        self._known_until: dict[str, float] = {}  # by lab tag: when it was lost; infinite while it is not
        self._message, self._first_of_message = LIVE, 0

    def take(
        self,
        tag: str,
        time: int | None,
        value: float | str,
        origin: Origin,
        heat: str | None = None,
        local: int | None = None,
    ) -> None:
        """Raises MalformedMessage for a stamp that cannot be true. `local` is a lab's stamp as it was written."""
        is_lab = tag in self.wiring.stamped
        if time is not None:
            if self._probing and not is_lab and origin.kind == "live" and not origin.late:
                self._probe_skew(time)
            if not self._earliest <= time <= self._latest:
                self._latest = max(self._latest, wall_time() + DAY)  # the clock is read only when it could matter
                if not self._earliest <= time <= self._latest:
                    stamp = format_time(time)
                    raise MalformedMessage(f"its time stamp {stamp} is far from now; check the source's clock")
        self._health.counts["received"] += 1
        if tag in self._health.problems:
            self._tracker.problem(None, tag)
        if is_lab:
            self.wiring.deliver(self._lab_sample(tag, time, value, origin, heat)._replace(stamp=local))
        else:
            self.wiring.deliver(Sample(tag, time, value, "initial" if origin.late and not time else origin.kind, heat))

    def take_undated(
        self, tag: str, value: float | str, origin: Origin, heat: str | None, where: str, error: MalformedMessage
    ) -> None:
        """Delivers a lab result whose stamp cannot be used without one, so that it is held and not lost."""
        self._tracker.count("bad_stamps")
        self._tracker.problem(Reason(TagProblem.RESULT_UNDATED, (where,), detail=str(error)), tag)
        sample = self._lab_sample(tag, None, value, origin, heat)
        self.wiring.deliver(sample._replace(late=sample.time is None))

    def take_bad(self, tag: str) -> None:
        """The source calls the value bad, in a message that is otherwise of no use."""
        self.wiring.deliver(Sample(tag, self._stamp_for_bad(tag), math.nan))

    def refuse(self, count: str, where: str, error: MalformedMessage, *tags: str) -> None:
        self._tracker.count(count)
        self._tracker.problem(Reason(TagProblem.MESSAGE_REFUSED, (where,), detail=str(error)), *tags)

    def miss_change(self, tag: str) -> None:
        """A message for this tag was of no use. Where silence means unchanged, the old value must not stay in use."""
        if tag not in self.wiring.stamped and (self.wiring.tags[tag].on_change or tag in self.wiring.labels):
            self.lose([tag])

    def lose(self, tags: Iterable[str]) -> None:
        for tag in tags:
            if tag in self._known_until:
                self._known_until[tag] = min(self._known_until[tag], wall_time())
            self.wiring.deliver(Sample(tag, None, math.nan))

    def was_known_lately(self, lab: str) -> bool:
        """Whether a change of this lab tag that we missed can only have happened a moment ago."""
        return self._known_until.get(lab, -math.inf) > wall_time() - SHORT_OUTAGE

    def tick(self) -> None:
        """Lets the next live stamp be a probe of the skew. Probing every value would cost more than it tells."""
        self._probing = not self.wiring.data_clock

    def _probe_skew(self, time: int) -> None:
        self._probing = False
        self._leads.append(time - wall_time())
        self._health.skew = statistics.median_high(self._leads)

    def _lab_sample(self, tag: str, time: int | None, value: float | str, origin: Origin, heat: str | None) -> Sample:
        if origin is not self._message:
            self._message, self._first_of_message = origin, self.lab_samples
        # A message may hold several results, and each needs an id of its own.
        own_id = None if origin.message_id is None else origin.message_id + self.lab_samples - self._first_of_message
        self.lab_samples += 1
        self._known_until[tag] = math.inf
        if time is None and isinstance(value, float) and math.isnan(value):
            time = self._stamp_for_bad(tag)
        return Sample(tag, time, value, origin.kind, heat, None, own_id, origin.resent, origin.late and time is None)

    def _stamp_for_bad(self, tag: str) -> int | None:
        """The stamp tells the core that a lab's quality is bad, not its link: what returns is no new result."""
        return wall_time() if tag in self.wiring.stamped and not self.wiring.data_clock else None
