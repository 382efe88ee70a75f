"""tagcast as a Sparkplug edge node: it publishes forecasts and advice."""

import paho.mqtt.client as paho

from tagcast.adapters.base import Outlet, Wiring, wall_time
from tagcast.adapters.mqtt.board import Board
from tagcast.adapters.mqtt.link import STALLED_SECONDS, Link
from tagcast.adapters.mqtt.login import Login, for_instance
from tagcast.adapters.mqtt.values import Malformed
from tagcast.adapters.sparkplug import codec
from tagcast.adapters.sparkplug.codec import Metric
from tagcast.adapters.sparkplug.outputs import folder, to_metrics, void
from tagcast.adapters.sparkplug.state import read_state
from tagcast.config.kinds.sparkplug import SparkplugConnection
from tagcast.errors import UserError
from tagcast.events import Advice, Forecast
from tagcast.reasons import Cause, Reason
from tagcast.reasons.connections import LinkState

_BIRTH_SECONDS = 1.0  # at most one birth in this long, however many hosts ask


class Edge(Link):
    def __init__(self, config: SparkplugConnection, wiring: Wiring, login: Login, name: str, board: Board) -> None:
        super().__init__(login, name, board, wiring.data_clock)
        if config.group is None:
            raise UserError(f"connections.{wiring.name} needs a group, since sensors publish to it")
        self._node = f"{config.group}/{for_instance(config.edge_node, wiring)}"
        self._primary = config.primary_host
        self._outlets: dict[str, Outlet] = {}
        for outlet in wiring.outlets:
            if not outlet.output.metric:
                raise UserError(f"sensors.{outlet.sensor} publishes to Sparkplug with no metric")
            for horizon in (0,) if outlet.advised_tag else outlet.horizons:
                if self._outlets.setdefault(folder(outlet, horizon), outlet) != outlet:
                    raise UserError(f"two outputs publish to the metric {outlet.output.metric}; give each its own")
        self._current: dict[str, Forecast | Advice] = {}
        self._next_bd_seq = self._bd_seq = self._seq = 0
        self._primary_since: float | None = None  # of its newest STATE
        self._primary_online = self._listening = self._born = self._asked_again = False
        self._next_birth = 0.0

    def prepare(self) -> None:
        self._bd_seq = self._next_bd_seq
        self.client.will_set(codec.topic(self._node, "NDEATH"), self._death(), qos=1)

    def dialled(self) -> None:
        self._next_bd_seq = (self._bd_seq + 1) % 256

    def connected(self, resumed: bool) -> None:
        # What was dropped during the outage may have withdrawn these, so the birth starts empty.
        self._current, self._primary_since = {}, None
        self._primary_online = self._listening = self._born = False
        topics = [codec.topic(self._node, "NCMD"), *([codec.state_topic(self._primary)] if self._primary else [])]
        self.subscribe(dict.fromkeys(topics, 1))

    def answered(self, topic: str, denial: Reason | None) -> None:
        self.board.problem(denial, topic)

    def subscribed(self) -> None:
        self._listening = True
        self._begin()

    def receive(self, message: paho.MQTTMessage) -> None:
        if self._primary and message.topic == codec.state_topic(self._primary):
            self._hear_primary(read_state(bytes(message.payload)))
        elif not message.retain:
            try:
                self._asked_again |= codec.find(codec.decode(bytes(message.payload)), codec.REBIRTH) == 1
            except Malformed:
                self.board.count("malformed")

    def send(self, outlet: Outlet, message: Forecast | Advice) -> None:
        where = folder(outlet, message.horizon if isinstance(message, Forecast) else 0)
        if where not in self._outlets:  # a new metric needs a new birth
            self._outlets[where] = outlet
            self._birth()
        self._current[where] = message
        self._send("NDATA", to_metrics(where, message))

    def tick(self, now: float) -> None:
        if not self._born or self.client.want_write():
            return
        if not self.data_clock:
            # To a host, silence means unchanged, so a value that has run out must be withdrawn.
            time = wall_time()
            for where in [w for w, m in self._current.items() if m.valid_until + STALLED_SECONDS * 1000 < time]:
                del self._current[where]
                self._send("NDATA", to_metrics(where, void(self._outlets[where], time, Cause.EXPIRED)))
        if self._asked_again and now >= self._next_birth:
            self._next_birth = now + _BIRTH_SECONDS
            self._birth()

    def farewell(self) -> None:
        self.client.publish(codec.topic(self._node, "NDEATH"), self._death(), qos=1)

    def _hear_primary(self, state: tuple[bool, float] | None) -> None:
        if state is None or (self._primary_since is not None and state[1] < self._primary_since):
            return
        self._primary_online = state[0]
        if self._primary_online:
            self._primary_since = state[1]
            self._begin()
        elif self._born:
            self.hang_up(self._waiting())

    def _waiting(self) -> Reason:
        return Reason(LinkState.AWAITING_PRIMARY_HOST, detail=self._primary or "")

    def _begin(self) -> None:
        if self._born or not self._listening:
            return
        if self._primary and not self._primary_online:
            self.report(self._waiting())
            return
        self._birth()
        self._born = self.accepting = True
        self.report_up()

    def _birth(self) -> None:
        self._seq, self._asked_again, time = 0, False, wall_time()
        metrics = [
            Metric(codec.BD_SEQ, codec.INT64, self._bd_seq, time),
            Metric(codec.REBIRTH, codec.BOOLEAN, False, time),
        ]
        # Under the data clock, a blank stamped now would outrank every value that follows it.
        blank_time = 0 if self.data_clock else time
        for where, outlet in self._outlets.items():
            message = self._current.get(where)
            if message is None or self.expired(message):
                message = void(outlet, blank_time, Cause.NO_FORECAST_YET)
            metrics += to_metrics(where, message)
        self._send("NBIRTH", metrics)

    def _send(self, verb: str, metrics: list[Metric]) -> None:
        self.client.publish(codec.topic(self._node, verb), codec.encode(wall_time(), metrics, self._seq))
        self._seq = (self._seq + 1) % 256

    def _death(self) -> bytes:
        time = wall_time()
        return codec.encode(time, [Metric(codec.BD_SEQ, codec.INT64, self._bd_seq, time)])
