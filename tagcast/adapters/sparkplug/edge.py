"""tagcast as a Sparkplug edge node: it publishes forecasts and advice."""

import math
import time
from functools import partial

from tagcast.adapters.base import Outlet, Wiring, wall_time
from tagcast.adapters.mqtt.buffered import Message
from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.link import BrokerLink
from tagcast.adapters.mqtt.login import BrokerLogin, as_service, client_id, for_instance
from tagcast.adapters.mqtt.outbox import STALLED_SECONDS, output_of
from tagcast.adapters.mqtt.session import Will
from tagcast.adapters.mqtt.values import MalformedMessage
from tagcast.adapters.sparkplug import codec
from tagcast.adapters.sparkplug.codec import OutgoingMetric
from tagcast.adapters.sparkplug.outputs import folder, to_metrics, void
from tagcast.adapters.sparkplug.state import HostState, read_state, state_topic, state_topic_2_2
from tagcast.config.kinds.sparkplug import SparkplugConnection
from tagcast.errors import UserError
from tagcast.events import Advice, Forecast
from tagcast.reasons import Cause, Reason
from tagcast.reasons.connections import LinkState
from tagcast.times import SECOND

STATE_SECONDS = 1.0  # for the broker to hand over a host's retained state
_BIRTH_SECONDS = 1.0  # at most one birth in this long, however many hosts ask
_SEQUENCE_NUMBERS = 256


class EdgeNode(BrokerLink):
    """Publishes each output as a folder of metrics, and withdraws what has run out."""

    needs_will = True  # to a host, silence means unchanged, so without a death our last number would stand for ever

    def __init__(self, config: SparkplugConnection, wiring: Wiring, login: BrokerLogin, tracker: HealthTracker) -> None:
        if config.group is None:
            raise UserError(f"connections.{wiring.name} needs a group, since sensors publish to it")
        super().__init__(login, f"{client_id(config, wiring)}edge", tracker, wiring)
        self._node = f"{config.group}/{for_instance(config.edge_node, as_service(wiring))}"
        self._primary = config.primary_host
        self._outlets = _by_folder(wiring)
        self._current: dict[str, Forecast | Advice] = {}
        self._bd_seq, self._seq = -1, 0
        self._primary_state: HostState | None = None
        self._primary_since = -math.inf  # the stamp of its newest session, which outlasts our own connections
        self._listening = self._born = self._asked_again = self._asked_for_2_2 = False
        self._next_birth = self._state_due = 0.0

    def rewire(self, wiring: Wiring) -> None:
        self.call_soon(partial(self._rewire, wiring))

    def last_will(self) -> Will:
        # That of `check` has a number that no birth has, so that hosts would ignore it.
        self._bd_seq = _SEQUENCE_NUMBERS if self.checking else (self._bd_seq + 1) % _SEQUENCE_NUMBERS
        now = wall_time()
        death = codec.encode(now, [OutgoingMetric(codec.BD_SEQ, codec.INT64, self._bd_seq, now)])
        return Will(codec.topic(self._node, "NDEATH"), death)

    def connected(self) -> None:
        # What was dropped during the outage may have withdrawn these, so the birth starts empty.
        self._current, self._primary_state, self._state_due = {}, None, math.inf
        self._listening = self._born = self._asked_for_2_2 = False
        topics = [codec.topic(self._node, "NCMD"), *([state_topic(self._primary)] if self._primary else [])]
        self.subscriptions.ask(dict.fromkeys(topics, 1))

    def answered(self, topic: str, denial: Reason | None) -> None:
        if not (self._primary and topic == state_topic_2_2(self._primary)):  # most users have no need of that right
            self.tracker.problem(denial, topic)

    def subscribed(self) -> None:
        self._listening, self._state_due = True, time.monotonic() + STATE_SECONDS
        self._begin()

    def receive(self, message: Message) -> None:
        if message.topic != codec.topic(self._node, "NCMD"):
            self._hear_primary(read_state(bytes(message.payload)))
        elif not message.retain:
            try:
                self._asked_again |= codec.find(codec.decode(bytes(message.payload)), codec.REBIRTH) == 1
            except MalformedMessage:
                self.tracker.count("malformed")

    def send(self, outlet: Outlet, message: Forecast | Advice) -> bool:
        where = folder(*output_of(outlet, message))
        if self._outlets.get(where) != outlet:
            return False
        self._current[where] = message
        self._send("NDATA", to_metrics(where, message))
        return True

    def tick(self, now: float) -> None:
        if not self._born:
            self._await_primary(now)
        elif not self.checking and not self.client.want_write():
            if not self.data_clock:
                overdue = wall_time() - STALLED_SECONDS * SECOND
                self._withdraw([w for w, m in self._current.items() if m.valid_until < overdue], Cause.EXPIRED)
            if self._asked_again and now >= self._next_birth:
                self._next_birth = now + _BIRTH_SECONDS
                self._birth()

    def farewell(self) -> None:
        if self.session.will:
            self.client.publish(*self.session.will)

    def _rewire(self, wiring: Wiring) -> None:
        outlets, is_born = _by_folder(wiring), self.is_connected and self._born
        if is_born:
            self._withdraw([where for where in self._current if where not in outlets], Cause.SERVICE_STOPPED)
        before, self._outlets = self._outlets, outlets
        self._current = {where: last for where, last in self._current.items() if outlets.get(where) == before[where]}
        if is_born and outlets != before:  # only a birth can add or remove a metric
            self._birth()

    def _withdraw(self, folders: list[str], cause: Cause) -> None:
        for where in folders:
            last = self._current.pop(where)
            when = last.time + 1 if self.data_clock else wall_time()
            self._send("NDATA", to_metrics(where, void(self._outlets[where], when, cause)))

    def _await_primary(self, now: float) -> None:
        """Looks for the 2.2 form only when there is no other: some brokers hang up on a topic that we may not read."""
        if not self._primary or now < self._state_due:
            return
        self._state_due = math.inf
        if self._primary_state is None and not self._asked_for_2_2:
            self._asked_for_2_2 = True
            self.subscriptions.ask({state_topic_2_2(self._primary): 1})
        else:
            self.report(self._waiting())

    def _hear_primary(self, state: HostState | None) -> None:
        if state is None:
            return
        if state.since is not None:
            if state.since < self._primary_since:
                return  # of an earlier session of that host, such as its late will
            self._primary_since = state.since
        self._primary_state = state
        if state.online:
            self._begin()
        elif self._born:
            self.hang_up(self._waiting())

    def _waiting(self) -> Reason:
        return Reason(LinkState.AWAITING_PRIMARY_HOST, detail=self._primary or "")

    def _begin(self) -> None:
        may_publish = not self._primary or (self._primary_state and self._primary_state.online)
        if self._born or not self._listening or not may_publish:
            return
        if not self.checking:
            self._birth()
            self.outbox.open()
        self._born = True
        self.report_up()

    def _birth(self) -> None:
        self._seq, self._asked_again, now = 0, False, wall_time()
        metrics = [
            OutgoingMetric(codec.BD_SEQ, codec.INT64, self._bd_seq, now),
            OutgoingMetric(codec.REBIRTH, codec.BOOLEAN, False, now),
        ]
        # Under the data clock, a blank stamped now would outrank every value that follows it.
        blank_time = 0 if self.data_clock else now
        for where, outlet in self._outlets.items():
            message = self._current.get(where)
            if message is None or self.outbox.has_expired(message):
                message = void(outlet, blank_time, Cause.NO_FORECAST_YET)
            metrics += to_metrics(where, message)
        self._send("NBIRTH", metrics)

    def _send(self, verb: str, metrics: list[OutgoingMetric]) -> None:
        self.client.publish(codec.topic(self._node, verb), codec.encode(wall_time(), metrics, self._seq))
        self._seq = (self._seq + 1) % _SEQUENCE_NUMBERS


def _by_folder(wiring: Wiring) -> dict[str, Outlet]:
    outlets: dict[str, Outlet] = {}
    for outlet in wiring.outlets:
        if not outlet.output.metric:
            raise UserError(f"sensors.{outlet.sensor} publishes to Sparkplug with no metric")
        for horizon in (0,) if outlet.advised_tag else outlet.horizons:
            if outlets.setdefault(folder(outlet, horizon), outlet) != outlet:
                raise UserError(f"two outputs publish to the metric {outlet.output.metric}; give each its own")
    return outlets
