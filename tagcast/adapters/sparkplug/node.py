"""What a host knows of one edge node and its devices. No I/O: messages and the time come in as arguments."""

import difflib
import math
from typing import Any

from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.validator import HISTORICAL, INITIAL, LIVE, Origin, StampValidator
from tagcast.adapters.mqtt.values import MalformedMessage
from tagcast.adapters.sparkplug import codec
from tagcast.adapters.sparkplug.codec import MetricDirectory
from tagcast.reasons import Reason
from tagcast.reasons.connections import TagProblem
from tagcast.times import SECOND

REORDER_SECONDS = 2.0
REBIRTH_SECONDS = (5.0, 300.0)  # between requests: at first, and when they do not help
_MOST_HELD = 100  # messages behind a gap; well below the 256 sequence numbers
_LATEST = 10**13  # the year 2286
_SAME_MOMENT = SECOND  # a metric stamped this close to its birth bears the birth's time, not its own
_MOST_COMPARISONS = 20_000  # of names, to suggest the nearest without holding the link up
_BIRTH_OF_UNKNOWN_AGE = Origin("initial", late=True)
_VERBS = ("NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDEATH")


class RemoteNode:
    """Follows one edge node's births, data and deaths.

    Silence means unchanged, so whenever a change may have been missed, the tags are lost until the next birth.
    """

    def __init__(self, name: str, validator: StampValidator, tracker: HealthTracker) -> None:
        self.name, self._validator, self._tracker = name, validator, tracker
        self.wanted: dict[str, dict[str, list[str]]] = {}  # device ("" for the node itself), metric, tags
        self._next_request, self._wait = 0.0, REBIRTH_SECONDS[0]
        self._born: dict[str, MetricDirectory] = {}
        self._held: dict[int, tuple[str, str, Any]] = {}
        self._awaited: set[str] = set()  # devices that were alive when the node was born again
        self._held_since = self._awaited_since = 0.0
        self._expected: int | None = None
        self._bd_seq: float | str | None = None
        self._last = b""
        self._needs_birth = True

    def tags(self, device: str | None = None) -> list[str]:
        devices = self.wanted.values() if device is None else [self.wanted.get(device, {})]
        return [tag for metrics in devices for tags in metrics.values() for tag in tags]

    def start(self) -> None:
        """A new connection: births are not retained, so we have to ask."""
        self._born, self._held, self._awaited, self._needs_birth = {}, {}, set(), True
        self._next_request, self._wait = 0.0, REBIRTH_SECONDS[0]
        self._tracker.problem(self._unborn(), *self.tags())

    def want(self, wanted: dict[str, dict[str, list[str]]]) -> None:
        """Goes on with other tags. A rebirth brings their current values, and costs the others nothing."""
        if wanted != self.wanted:
            self.wanted, self._needs_birth, self._next_request = wanted, True, 0.0

    def receive(self, verb: str, device: str, data: bytes, now: float) -> None:
        if verb not in _VERBS or verb.startswith("D") != bool(device):
            return
        try:
            payload = codec.decode(data)
            if verb == "NDEATH":
                if self._born and not self._is_of_another_session(payload):
                    self._forget(Reason(TagProblem.NODE_OFFLINE, detail=self.name))
                return
            if verb == "NBIRTH":
                self._reborn(payload, now)
        except MalformedMessage as error:
            self._forget(None)
            self._validator.refuse("malformed", codec.topic(self.name, verb), error, *self.tags())
            return
        repeated, self._last = data == self._last, data
        if not self._born:
            self._next_request = min(self._next_request, now + 6 * REBIRTH_SECONDS[0])  # it is there to be asked
        elif not payload.HasField("seq"):
            self._apply(verb, device, payload)
        elif self._expected in (None, payload.seq % 256):
            self._apply(verb, device, payload)
            self._expected = (payload.seq + 1) % 256
            while self._expected in self._held:
                self._apply(*self._held.pop(self._expected))
                self._expected = (self._expected + 1) % 256
        elif not repeated:
            # What is missing might be a birth that changed the aliases, so nothing after it can be read yet.
            self._held_since = self._held_since if self._held else now
            self._held[payload.seq % 256] = (verb, device, payload)
            if len(self._held) > _MOST_HELD:
                self._give_up_waiting()

    def wants_rebirth(self, now: float) -> bool:
        """Whether to send a request now. Call it regularly."""
        if self._held and now - self._held_since > REORDER_SECONDS:
            self._give_up_waiting()
        if now - self._awaited_since > REORDER_SECONDS:
            self._stop_awaiting()
        if now < self._next_request:
            return False
        if not self._needs_birth:
            self._wait = REBIRTH_SECONDS[0]
            return False
        self._next_request, self._wait = now + self._wait, min(2 * self._wait, REBIRTH_SECONDS[1])
        return True

    def _is_of_another_session(self, death: Any) -> bool:
        """Only a death that shows another `bdSeq` is ignored. If we doubt one wrongly, a rebirth soon mends that."""
        bd_seq = self._born[""].find(death, codec.BD_SEQ)
        return isinstance(bd_seq, float) and not math.isnan(bd_seq) and self._bd_seq not in (None, bd_seq)

    def _unborn(self) -> Reason:
        return Reason(TagProblem.NODE_UNBORN, (codec.topic(self.name, "NCMD"),), detail=self.name)

    def _unborn_device(self, device: str) -> Reason:
        return Reason(TagProblem.DEVICE_UNBORN, detail=f"{self.name}/{device}")

    def _stop_awaiting(self) -> None:
        while self._awaited:
            device = self._awaited.pop()
            self._validator.lose(self.tags(device))
            self._tracker.problem(self._unborn_device(device), *self.tags(device))

    def _give_up_waiting(self) -> None:
        self._tracker.count("gaps")
        self._forget(Reason(TagProblem.MESSAGES_LOST, detail=self.name))

    def _forget(self, why: Reason | None) -> None:
        self._stop_awaiting()
        for device in self._born:
            self._validator.lose(self.tags(device))
        self._born, self._held, self._needs_birth = {}, {}, True
        self._tracker.problem(why, *self.tags())

    def _reborn(self, birth: Any, now: float) -> None:
        bd_seq = codec.find(birth, codec.BD_SEQ)
        # Any host may ask for a rebirth. That is no outage, so the devices get a moment to follow with theirs.
        self._awaited, self._awaited_since = self._awaited | (self._born.keys() - {""}), now
        if bd_seq != self._bd_seq:
            self._stop_awaiting()
        for device in self.wanted.keys() - self._awaited - {""}:
            self._tracker.problem(self._unborn_device(device), *self.tags(device))
        self._bd_seq = bd_seq if isinstance(bd_seq, float) and not math.isnan(bd_seq) else None
        self._born, self._held, self._expected, self._needs_birth = {"": MetricDirectory(birth)}, {}, None, False

    def _apply(self, verb: str, device: str, payload: Any) -> None:
        if device not in self.wanted:
            return
        if verb == "DDEATH":
            self._born.pop(device, None)
            self._awaited.discard(device)
            self._validator.lose(self.tags(device))
            self._tracker.problem(Reason(TagProblem.DEVICE_OFFLINE, detail=f"{self.name}/{device}"), *self.tags(device))
        elif verb.endswith("BIRTH"):
            self._awaited.discard(device)
            if device:
                self._born[device] = MetricDirectory(payload)
            self._name_missing(device)
            self._deliver(device, payload, INITIAL)
        elif device in self._born:
            self._deliver(device, payload, LIVE)
        else:
            self._needs_birth = True

    def _name_missing(self, device: str) -> None:
        declared = self._born[device].datatypes
        missing = [(metric, tags) for metric, tags in self.wanted[device].items() if metric not in declared]
        for metric, tags in missing:
            affordable = len(missing) * len(declared) < _MOST_COMPARISONS
            near = difflib.get_close_matches(metric, declared, 1) if affordable else []
            sender = f"{self.name}/{device}".rstrip("/")
            self._tracker.problem(Reason(TagProblem.NO_SUCH_METRIC, (metric, *near), detail=sender), *tags)
            self._validator.lose(tags)

    def _deliver(self, device: str, payload: Any, origin: Origin) -> None:
        directory, wanted = self._born[device], self.wanted[device]
        for name, metric in directory.read(payload):
            if name is None:
                self._needs_birth = True
                continue
            for tag in wanted.get(name, ()):
                self._take(
                    tag, metric, directory.datatypes[name], payload, HISTORICAL if metric.is_historical else origin
                )

    def _take(self, tag: str, metric: Any, datatype: int, payload: Any, origin: Origin) -> None:
        past = origin is HISTORICAL
        try:
            value = codec.value_of(metric, datatype)
        except MalformedMessage as error:
            self._refuse("malformed", error, tag, past)
            return
        time = metric.timestamp or (0 if past else payload.timestamp)
        try:
            if time > _LATEST or (past and not time):
                raise MalformedMessage("its time stamp is no likely date; check the source's clock")
            if origin is INITIAL and self._hides_its_age(tag, time, payload):
                self._validator.take(tag, None, value, _BIRTH_OF_UNKNOWN_AGE)
            else:
                self._validator.take(tag, time or None, value, origin)
        except MalformedMessage as error:
            if tag in self._validator.wiring.stamped:
                self._validator.take_undated(tag, value, origin, None, self.name, error)
            else:
                self._refuse("bad_stamps", error, tag, past)

    def _refuse(self, count: str, error: MalformedMessage, tag: str, past: bool) -> None:
        self._validator.refuse(count, self.name, error, tag)
        if not past:
            self._validator.take_bad(tag)

    def _hides_its_age(self, tag: str, time: int, birth: Any) -> bool:
        """Many nodes stamp every metric of a birth with the time of the birth, also a lab result that is hours old."""
        wiring = self._validator.wiring
        if tag not in wiring.stamped or wiring.data_clock or self._validator.was_known_lately(tag):
            return False
        return abs(time - int(birth.timestamp)) <= _SAME_MOMENT
