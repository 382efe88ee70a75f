"""The plain MQTT connection."""

from functools import partial
from urllib.parse import quote

from pydantic_core import to_json

from tagcast.adapters.base import Outlet, Wiring, wall_time
from tagcast.adapters.mqtt.backlog import Backlog
from tagcast.adapters.mqtt.buffered import Message
from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.link import BrokerLink
from tagcast.adapters.mqtt.login import BrokerLogin, as_service, client_id, for_instance
from tagcast.adapters.mqtt.outbox import Output, output_of
from tagcast.adapters.mqtt.reader import TopicReader
from tagcast.adapters.mqtt.session import Will
from tagcast.adapters.mqtt.validator import StampValidator
from tagcast.config.kinds.mqtt import MqttConnection
from tagcast.config.tags import Tag
from tagcast.errors import UserError
from tagcast.events import Advice, Forecast
from tagcast.reasons import Cause, Reason
from tagcast.times import SECOND, format_time

HEARTBEAT_SECONDS = 10


class MqttClient(BrokerLink):
    """Reads tags from topics, and publishes at QoS 0 without retain, so that no broker keeps an old number."""

    def __init__(self, config: MqttConnection, wiring: Wiring, beside: BrokerLink | None = None) -> None:
        """It shares the login and the health of the link that it runs `beside`."""
        login, tracker = (beside.login, beside.tracker) if beside else (BrokerLogin(config), HealthTracker())
        super().__init__(login, client_id(config, wiring), tracker, wiring)
        self.health = self.tracker.health
        self._config = config
        self._validator = StampValidator(wiring, self.tracker)
        mark = wiring.state_dir / f"mqtt-{quote(self.name, safe='')}.seen"
        if wiring.tenancy.store_id:  # the last run may have been on another machine
            self._backlog = Backlog(None, wiring.stopped_at)
        else:
            self._backlog = Backlog(None if wiring.checking else mark)
        self._readers: dict[str, TopicReader] = {}
        self._last_sent: dict[Output, Forecast | Advice] = {}
        self._denials: set[str] = set()
        self._next_beat = 0.0
        self._adopt(wiring)

    def rewire(self, wiring: Wiring) -> None:
        """Goes on with other tags and outlets. Those that stay the same notice nothing."""
        self.call_soon(partial(self._rewire, wiring))

    def last_will(self) -> Will | None:
        if not self.status_topic:
            return None
        # That of `check` is empty, so that it could never say that a running service is lost.
        return Will(self.status_topic, b"" if self.checking else _status("lost"), retain=True)

    def connected(self) -> None:
        self._backlog.begin(self.session.resumed)
        self._next_beat = 0.0
        self.outbox.open()
        self.subscriptions.ask(self._qos)

    def answered(self, topic: str, denial: Reason | None) -> None:
        if topic in self._readers and (denial or topic in self._denials):
            self.tracker.problem(denial, *self._readers[topic].tags)
            if denial:
                self._denials.add(topic)
            else:
                self._denials.discard(topic)

    def subscribed(self) -> None:
        if self.persistent:
            self._backlog.await_end(self.session, self.receipts, self.report_up)
        else:
            self.report_up()

    def receive(self, message: Message) -> None:
        origin, reader = self._backlog.origin_of(message), self._readers.get(message.topic)
        if reader is None:  # left in the session by an earlier config
            self.subscriptions.drop(message.topic)
            return
        labs_before = self._validator.lab_samples
        reader.read(bytes(message.payload), origin)
        if message.qos and self._validator.lab_samples > labs_before:
            self.receipts.await_store()

    def send(self, outlet: Outlet, message: Forecast | Advice) -> bool:
        if outlet not in self._outlets:
            return False
        self._send_json(outlet, message)
        self._last_sent[output_of(outlet, message)] = message
        return True

    def tick(self, now: float) -> None:
        self._validator.tick()
        if self.persistent:
            self._backlog.note_time()
        if now >= self._next_beat and not self.client.want_write():
            self._next_beat = now + HEARTBEAT_SECONDS
            self._send_status("running")

    def farewell(self) -> None:
        self._withdraw(list(self._last_sent))
        self._send_status("stopped")

    def lost(self) -> None:
        self._validator.lose(self._validator.wiring.tags)

    def _adopt(self, wiring: Wiring) -> None:
        """Raises UserError for a tag or an outlet that can never work."""
        readers = {}
        for topic, tags in _by_topic(wiring).items():
            reader = self._readers.get(topic)
            if reader is None or reader.tags != tags:
                reader = TopicReader(topic, tags, self._config, self._validator, self.tracker)
            readers[topic] = reader
        self._readers, self._validator.wiring = readers, wiring
        self._outlets = {outlet: _topic_of(outlet) for outlet in wiring.outlets}
        self.status_topic = _status_topic(self._config, as_service(wiring))
        # The broker keeps lab results for us until they are on disk. Not so for a played record: mixing QoS levels
        # would let inputs overtake labs.
        labs = frozenset() if wiring.data_clock else wiring.stamped
        self._qos = {topic: int(not labs.isdisjoint(reader.tags)) for topic, reader in readers.items()}
        self.persistent = any(self._qos.values())

    def _rewire(self, wiring: Wiring) -> None:
        changed = [name for name, tag in self._validator.wiring.tags.items() if wiring.tags.get(name) != tag]
        self.tracker.problem(None, *changed)
        self._withdraw([output for output in self._last_sent if output[0] not in wiring.outlets])
        readers, qos = self._readers, self._qos
        was_persistent, status_topic = self.persistent, self.status_topic
        self._adopt(wiring)
        if not self.is_connected:
            return
        if (self.persistent and not was_persistent) or (self.status_topic and not status_topic):
            self.renew()
            return
        for topic in readers.keys() - self._readers.keys():
            self.subscriptions.drop(topic)
        kept = {topic for topic, reader in readers.items() if self._readers.get(topic) is reader}
        wanted = self._qos.items()
        self.subscriptions.ask({topic: level for topic, level in wanted if topic not in kept or level != qos[topic]})

    def _withdraw(self, outputs: list[Output]) -> None:
        for output in outputs:
            last = self._last_sent.pop(output)
            if self.is_connected:
                when = max(last.time + 1, 0 if self.data_clock else wall_time())
                self._send_json(output[0], _withdrawn(last, when))

    def _send_json(self, outlet: Outlet, message: Forecast | Advice) -> None:
        self.client.publish(self._outlets[outlet], to_json(message.message(), inf_nan_mode="null"))

    def _send_status(self, state: str) -> None:
        """Only where the broker took our will, and retained only if that is: it may hang up on anything else."""
        will = self.session.will
        if will:
            self.client.publish(will.topic, _status(state), retain=will.retain)


def _status(state: str) -> bytes:
    now, online = wall_time(), state == "running"
    return to_json(
        {
            "online": online,
            "state": state,
            "time": None if state == "lost" else format_time(now),  # a will is written long before it is sent
            "valid_until": format_time(now + 3 * HEARTBEAT_SECONDS * SECOND) if online else None,
        }
    )


def _by_topic(wiring: Wiring) -> dict[str, dict[str, Tag]]:
    topics: dict[str, dict[str, Tag]] = {}
    for name, tag in wiring.tags.items():
        if tag.topic is None:
            raise UserError(f"tags.{name} comes from the MQTT connection {wiring.name}, so it needs a topic")
        topics.setdefault(tag.topic, {})[name] = tag
    return topics


def _topic_of(outlet: Outlet) -> str:
    if outlet.output.topic is None:
        raise UserError(f"sensors.{outlet.sensor} publishes to the MQTT connection {outlet.output.to} with no topic")
    return outlet.output.topic


def _status_topic(config: MqttConnection, wiring: Wiring) -> str | None:
    if config.status_topic is False:
        return None
    if config.status_topic:
        return for_instance(config.status_topic, wiring, "/")
    return f"tagcast/status/{client_id(config, wiring)}" if wiring.outlets else None


def _withdrawn(last: Forecast | Advice, when: int) -> Forecast | Advice:
    """The stop message. It is built afresh, so that no number of the last one can stay in it."""
    why = (Reason(Cause.SERVICE_STOPPED),)
    if isinstance(last, Advice):
        return Advice(when, last.sensor, last.tag, None, None, "bad", why, "", when)
    return Forecast(when, last.sensor, last.horizon, None, None, None, "bad", why, when)
