"""tagcast as a Sparkplug host: it reads the metrics of edge nodes."""

import time

import paho.mqtt.client as paho

from tagcast.adapters.base import Wiring, wall_time
from tagcast.adapters.mqtt.board import Board
from tagcast.adapters.mqtt.intake import Intake
from tagcast.adapters.mqtt.link import Link
from tagcast.adapters.mqtt.login import Login, for_instance
from tagcast.adapters.sparkplug import codec
from tagcast.adapters.sparkplug.node import Node
from tagcast.adapters.sparkplug.state import read_state, write_state
from tagcast.config.kinds.mqtt import check_device
from tagcast.config.kinds.sparkplug import SparkplugConnection
from tagcast.errors import UserError
from tagcast.reasons import Reason


class Host(Link):
    def __init__(self, config: SparkplugConnection, wiring: Wiring, login: Login, name: str, board: Board) -> None:
        super().__init__(login, name, board)
        self._tags, self._intake = wiring.tags, Intake(wiring, board)
        self._nodes: dict[str, Node] = {}
        for tag_name, tag in wiring.tags.items():
            if not tag.device or not tag.metric:
                raise UserError(f"tags.{tag_name} comes from Sparkplug, so it needs both device and metric")
            try:
                group, edge_node, *device = check_device(tag.device).split("/")
            except ValueError as error:
                raise UserError(f"tags.{tag_name}.device: {error}") from None
            key = f"{group}/{edge_node}"
            node = self._nodes[key] = self._nodes.get(key) or Node(key, self._intake, board)
            node.wanted.setdefault("".join(device), {}).setdefault(tag.metric, []).append(tag_name)
        # All of a node's devices, wanted or not: they share one sequence number.
        self._filters = {codec.topic(key, "+") + tail: node for key, node in self._nodes.items() for tail in ("", "/+")}
        host_id = for_instance(config.host_id, wiring) if config.host_id else name
        self._state = codec.state_topic(host_id) if self._nodes and not wiring.checking else None
        self._denials: dict[str, Reason] = {}
        self._since = 0
        self._listening = self._must_announce = False

    def prepare(self) -> None:
        self._since = max(wall_time(), self._since + 1)
        if self._state:
            self.client.will_set(self._state, write_state(False, self._since), qos=1, retain=True)

    def connected(self, resumed: bool) -> None:
        self._listening, self._must_announce, self._denials = False, True, {}
        for node in self._nodes.values():
            node.start()
        self.subscribe(dict.fromkeys([*self._filters, *filter(None, [self._state])], 1))

    def answered(self, topic: str, denial: Reason | None) -> None:
        if node := self._filters.get(topic):
            if denial:
                self._denials[topic] = denial
                self.board.problem(denial, *node.tags())
            elif self._denials.pop(topic, None):
                self._intake.lose(node.tags())
                node.start()

    def subscribed(self) -> None:
        self._listening = True
        self.tick(time.monotonic())
        self.report_up()

    def receive(self, message: paho.MQTTMessage) -> None:
        topic = message.topic
        if topic == self._state:
            state = read_state(bytes(message.payload))
            self._must_announce |= not (state and state[0])
        elif (parts := codec.split_topic(topic)) and parts[1] in self._nodes and not message.retain:
            # A retained birth breaks the specification, and may be that of a node long dead.
            self._nodes[parts[1]].receive(parts[0], parts[2], bytes(message.payload), time.monotonic())

    def tick(self, now: float) -> None:
        self._intake.tick()
        if not self._listening:
            return
        if self._state and self._must_announce:
            self._must_announce = False
            self.client.publish(self._state, write_state(True, self._since), qos=1, retain=True)
        for node in self._nodes.values():
            if node.wants_rebirth(now) and codec.topic(node.name, "+") not in self._denials:
                self.board.count("rebirth_requests")
                self.client.publish(codec.topic(node.name, "NCMD"), codec.rebirth_request(wall_time()))

    def farewell(self) -> None:
        if self._state:
            self.client.publish(self._state, write_state(False, max(wall_time(), self._since)), qos=1, retain=True)

    def lost(self) -> None:
        self._intake.lose(self._tags)
