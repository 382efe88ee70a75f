"""The plain MQTT connection."""

import time
from dataclasses import replace

import paho.mqtt.client as paho
from pydantic_core import to_json

from tagcast.adapters.base import Outlet, Wiring, wall_time
from tagcast.adapters.mqtt.board import Board
from tagcast.adapters.mqtt.intake import Intake, Kind
from tagcast.adapters.mqtt.link import Link
from tagcast.adapters.mqtt.login import Login, client_id, for_instance
from tagcast.adapters.mqtt.reader import TopicReader
from tagcast.config.kinds.mqtt import MqttConnection
from tagcast.config.tags import Tag
from tagcast.errors import UserError
from tagcast.events import Advice, Forecast
from tagcast.reasons import Cause, Reason
from tagcast.times import SECOND, format_time

HEARTBEAT_SECONDS = 10
SHORT_OUTAGE_SECONDS = 120.0  # after a longer one, the time of receipt says little about a kept message's age
_MOST_CATCH_UP_ROUNDS = 100


class MqttClient(Link):
    """Reads tags from topics, and publishes at QoS 0 without retain, so that no broker keeps an old number."""

    def __init__(self, config: MqttConnection, wiring: Wiring) -> None:
        super().__init__(Login(config), client_id(config, wiring), Board(), wiring.data_clock)
        self.health = self.board.health
        self._wiring = wiring
        self._intake = Intake(wiring, self.board)
        self._readers = {
            topic: TopicReader(topic, tags, config, self._intake, self.board)
            for topic, tags in _by_topic(wiring).items()
        }
        for outlet in wiring.outlets:
            _topic_of(outlet)
        self.status_topic = _status_topic(config, wiring, self.name)
        # The broker keeps lab results for us through an outage. Not so for a played record: mixing QoS levels would
        # let inputs overtake labs.
        keeping = not wiring.data_clock and not wiring.checking
        self._kept = {t: 1 for t, reader in self._readers.items() if keeping and wiring.stamped & set(reader.tags)}
        self.keep_session = bool(self._kept)
        self._last_kept: dict[str, bytes] = {}
        self._last_sent: dict[tuple[str, str, int | str], Forecast | Advice] = {}
        self._denials: set[str] = set()
        self._lost_at = -float("inf")
        self._next_beat = 0.0
        self._rounds = 0  # above 0 while the broker may still be handing over what it kept
        self._heard_kept = self._short_outage = False

    def prepare(self) -> None:
        if self.status_topic:
            self.client.will_set(self.status_topic, self._status("lost"), qos=1, retain=True)

    def connected(self, resumed: bool) -> None:
        self._rounds, self._heard_kept = _MOST_CATCH_UP_ROUNDS if resumed else 0, False
        self._short_outage = time.monotonic() - self._lost_at < SHORT_OUTAGE_SECONDS
        self._next_beat = 0.0
        self.accepting = True
        self.subscribe(dict.fromkeys(self._readers, 0) | self._kept)

    def answered(self, topic: str, denial: Reason | None) -> None:
        if denial or topic in self._denials:
            self.board.problem(denial, *self._readers[topic].tags)
            (self._denials.add if denial else self._denials.discard)(topic)

    def subscribed(self) -> None:
        if self._rounds and self._heard_kept:
            # Kept messages come a few at a time and bear no mark. A round trip that brings none is their end.
            self._rounds, self._heard_kept = self._rounds - 1, False
            self.subscribe(dict([next(iter(self._kept.items()))]))
        else:
            self._rounds = 0
            self.report_up()

    def receive(self, message: paho.MQTTMessage) -> None:
        topic, payload = message.topic, bytes(message.payload)
        reader = self._readers.get(topic)
        if reader is None:
            if self.keep_session:  # left in the session by an earlier config
                self.client.unsubscribe(topic)
            return
        kind: Kind = "initial" if message.retain else "live"
        undated = kind
        if message.qos and not message.retain:
            self._heard_kept = True
            repeated = message.dup and self._last_kept.get(topic) == payload
            self._last_kept[topic] = payload
            if repeated or (self._rounds and not self._short_outage):
                undated = "initial"
        elif self._rounds:
            undated = "initial"  # some brokers keep QoS 0 too
        reader.read(payload, kind, undated)

    def send(self, outlet: Outlet, message: Forecast | Advice) -> None:
        topic = _topic_of(outlet)
        self._send_json(topic, message)
        self._last_sent[topic, message.sensor, message.tag if isinstance(message, Advice) else message.horizon] = (
            message
        )

    def tick(self, now: float) -> None:
        self._intake.tick()
        if self.status_topic and now >= self._next_beat and not self.client.want_write():
            self._next_beat = now + HEARTBEAT_SECONDS
            self.client.publish(self.status_topic, self._status("running"), retain=True)

    def farewell(self) -> None:
        for (topic, _, _), last in self._last_sent.items():
            self._send_json(topic, _withdrawn(last, max(last.time + 1, 0 if self.data_clock else wall_time())))
        if self.status_topic:
            self.client.publish(self.status_topic, self._status("stopped"), retain=True)

    def lost(self) -> None:
        self._lost_at = time.monotonic()
        self._intake.lose(self._wiring.tags)

    def _send_json(self, topic: str, message: Forecast | Advice) -> None:
        self.client.publish(topic, to_json(message.message(), inf_nan_mode="null"))

    def _status(self, state: str) -> bytes:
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


def _status_topic(config: MqttConnection, wiring: Wiring, name: str) -> str | None:
    if config.status_topic is False or wiring.checking:
        return None
    if config.status_topic:
        return for_instance(config.status_topic, wiring, "/")
    return f"tagcast/status/{name}" if wiring.outlets else None


def _withdrawn(last: Forecast | Advice, when: int) -> Forecast | Advice:
    stopped = replace(last, time=when, status="bad", reasons=(Reason(Cause.SERVICE_STOPPED),), valid_until=when)
    if isinstance(stopped, Advice):
        return replace(
            stopped, current=None, advised=None, expects="", quality_before=None, quality_after=None, due=None
        )
    return replace(stopped, value=None, lower=None, upper=None, heat=None)
