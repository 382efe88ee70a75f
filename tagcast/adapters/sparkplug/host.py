"""tagcast as a Sparkplug host: it reads the metrics of edge nodes."""

import time
from functools import partial

from tagcast.adapters.base import Wiring, wall_time
from tagcast.adapters.mqtt.buffered import Message
from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.link import BrokerLink
from tagcast.adapters.mqtt.login import BrokerLogin, as_service, client_id, for_instance
from tagcast.adapters.mqtt.session import Will
from tagcast.adapters.mqtt.validator import StampValidator
from tagcast.adapters.sparkplug import codec
from tagcast.adapters.sparkplug.node import RemoteNode
from tagcast.adapters.sparkplug.state import read_state, state_topic, write_state
from tagcast.config.kinds.mqtt import check_device
from tagcast.config.kinds.sparkplug import SparkplugConnection
from tagcast.errors import UserError
from tagcast.reasons import Reason


class HostApplication(BrokerLink):
    """Subscribes to the edge nodes that its tags name, asks them for births, and announces its own state."""

    def __init__(self, config: SparkplugConnection, wiring: Wiring, login: BrokerLogin, tracker: HealthTracker) -> None:
        super().__init__(login, client_id(config, wiring), tracker, wiring)
        self._validator = StampValidator(wiring, tracker)
        self._state_topic = _own_state_topic(config, as_service(wiring))
        self._nodes: dict[str, RemoteNode] = {}
        self._denials: dict[str, Reason] = {}
        self._since = 0
        self._listening = self._must_announce = False
        self._adopt(wiring)

    def rewire(self, wiring: Wiring) -> None:
        self.call_soon(partial(self._rewire, wiring))

    def last_will(self) -> Will | None:
        if not self._state_topic or not self._nodes:
            return None
        # That of `check` is older than any session, so that no one would believe it.
        self._since = 0 if self.checking else max(wall_time(), self._since + 1)
        return Will(self._state_topic, write_state(False, self._since), retain=True)

    def connected(self) -> None:
        self._listening, self._must_announce, self._denials = False, True, {}
        for node in self._nodes.values():
            node.start()
        own_state = [self.session.will.topic] if self.session.will else []
        self.subscriptions.ask(dict.fromkeys([*self._filters, *own_state], 1))

    def answered(self, topic: str, denial: Reason | None) -> None:
        node = self._filters.get(topic)
        if node:
            if denial:
                self._denials[topic] = denial
                self.tracker.problem(denial, *node.tags())
            elif self._denials.pop(topic, None):
                self._validator.lose(node.tags())
                node.start()

    def subscribed(self) -> None:
        self._listening = True
        self.tick(time.monotonic())
        self.report_up()

    def receive(self, message: Message) -> None:
        topic = message.topic
        if topic == self._state_topic:
            state = read_state(bytes(message.payload))
            self._must_announce |= not (state and state.online)
        elif (parts := codec.split_topic(topic)) and parts[1] in self._nodes and not message.retain:
            # A retained birth breaks the specification, and may be that of a node long dead.
            self._nodes[parts[1]].receive(parts[0], parts[2], bytes(message.payload), time.monotonic())

    def tick(self, now: float) -> None:
        self._validator.tick()
        if not self._listening:
            return
        if self._must_announce:
            self._must_announce = False
            self._announce(True, self._since)
        for node in self._nodes.values():
            if node.wants_rebirth(now) and codec.topic(node.name, "+") not in self._denials:
                self.tracker.count("rebirth_requests")
                self.client.publish(codec.topic(node.name, "NCMD"), codec.rebirth_request(wall_time()))

    def farewell(self) -> None:
        self._announce(False, max(wall_time(), self._since))

    def lost(self) -> None:
        self._validator.lose(self._validator.wiring.tags)

    def _announce(self, online: bool, since: int) -> None:
        """In the form in which the broker took our will, and not at all if it took none."""
        will = self.session.will
        if will:
            self.client.publish(*will._replace(payload=write_state(online, since)))

    def _adopt(self, wiring: Wiring) -> None:
        nodes = {}
        for name, wanted in _by_node(wiring).items():
            nodes[name] = self._nodes.get(name) or RemoteNode(name, self._validator, self.tracker)
            nodes[name].want(wanted)
        self._nodes, self._validator.wiring = nodes, wiring
        # All of a node's devices, wanted or not: they share one sequence number.
        self._filters = {codec.topic(name, "+") + tail: node for name, node in nodes.items() for tail in ("", "/+")}

    def _rewire(self, wiring: Wiring) -> None:
        changed = [name for name, tag in self._validator.wiring.tags.items() if wiring.tags.get(name) != tag]
        self.tracker.problem(None, *changed)
        nodes, filters = self._nodes, self._filters
        self._adopt(wiring)
        if not self.is_connected:
            return
        if self._nodes and not nodes:  # only a host with tags has a will
            self.renew()
            return
        for topic in filters.keys() - self._filters.keys():
            self.subscriptions.drop(topic)
        for name in self._nodes.keys() - nodes.keys():
            self._nodes[name].start()
        self.subscriptions.ask({topic: 1 for topic in self._filters if topic not in filters})


def _own_state_topic(config: SparkplugConnection, wiring: Wiring) -> str | None:
    if config.host_id is False:
        return None
    return state_topic(for_instance(config.host_id, wiring) if config.host_id else client_id(config, wiring))


def _by_node(wiring: Wiring) -> dict[str, dict[str, dict[str, list[str]]]]:
    """The tags, by edge node, device and metric."""
    nodes: dict[str, dict[str, dict[str, list[str]]]] = {}
    for name, tag in wiring.tags.items():
        if not tag.device or not tag.metric:
            raise UserError(f"tags.{name} comes from Sparkplug, so it needs both device and metric")
        try:
            group, edge_node, *device = check_device(tag.device).split("/")
        except ValueError as error:
            raise UserError(f"tags.{name}.device: {error}") from None
        metrics = nodes.setdefault(f"{group}/{edge_node}", {}).setdefault("".join(device), {})
        metrics.setdefault(tag.metric, []).append(name)
    return nodes
