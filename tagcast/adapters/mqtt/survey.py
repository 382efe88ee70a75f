"""What is on a broker: its topics, fields and metrics, with the keys of plant.toml that would read them."""

import asyncio
import contextlib
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tagcast.adapters.base import wall_time
from tagcast.adapters.mqtt.buffered import Message
from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.link import BrokerLink
from tagcast.adapters.mqtt.login import BrokerLogin
from tagcast.adapters.mqtt.session import CONNECT_SECONDS
from tagcast.adapters.mqtt.shapes import DECODERS, at_path
from tagcast.adapters.mqtt.values import LONGEST_TEXT, MalformedMessage, load, parse_path, to_value
from tagcast.config.kinds.mqtt import Broker, Shape, check_topic, split_url
from tagcast.errors import UserError
from tagcast.reasons import Reason
from tagcast.wording import describe

_TIME_KEYS = ("ts", "timestamp", "time")


@dataclass(frozen=True)
class BrowsedValue:
    """One value that a broker carries, and how a tag would read it."""

    name: str  # a suggestion for the tag's name; no two are alike
    keys: dict[str, str]  # the tag's keys, apart from `from`
    value: float | str  # the last one seen; NaN for bad quality
    payload_shape: str  # the connection's `payload`, or "sparkplug" for a connection of that kind


async def browse(url: str, config: Broker | None = None, seconds: float = 5, limit: int = 1000) -> list[BrowsedValue]:
    """Listen to every topic for a while, and list at most `limit` values. `config` supplies the login."""
    try:
        split_url(url)
    except ValueError as error:
        raise UserError(str(error)) from None
    if config and split_url(config.url) != split_url(url):
        raise UserError(f"the connection's login is for {config.url}, so it is not sent to {url}")
    survey = _TopicListener(BrokerLogin(config or Broker(url=url)), limit)
    task = asyncio.create_task(survey.run())
    try:
        health, deadline = survey.tracker.health, time.monotonic() + 2 * CONNECT_SECONDS
        while not health.has_tried and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        if not health.up or survey.denial:
            raise UserError(describe(survey.denial or health.state))
        await asyncio.sleep(seconds)
    finally:
        task.cancel()
        await asyncio.wait([task])
    return survey.results()


class _TopicListener(BrokerLink):
    """Listens to every topic, and notes the newest value at each address."""

    def __init__(self, login: BrokerLogin, limit: int) -> None:
        prefix = f"{login.config.client_id}-" if login.config.client_id else "tagcast"
        super().__init__(login, f"{prefix}browse{secrets.token_hex(4)}", HealthTracker())
        self.denial: Reason | None = None
        self._limit = limit
        self._seen: dict[tuple[tuple[str, str], ...], dict[str, tuple[float | str, str]]] = {}  # by keys and source
        self._count = 0
        self._directories: dict[str, Any] = {}
        self._asked_nodes: set[str] = set()

    def connected(self) -> None:
        self.subscriptions.ask({"#": 0})

    def answered(self, topic: str, denial: Reason | None) -> None:
        self.denial = denial

    def receive(self, message: Message) -> None:
        with contextlib.suppress(ValueError):  # what no tag could read is not listed
            topic = check_topic(message.topic)
            if topic.startswith("spBv1.0/"):
                self._sparkplug(topic, bytes(message.payload))
            elif message.payload:
                self._plain(topic, load(bytes(message.payload)))

    def results(self) -> list[BrowsedValue]:
        found = []
        names: set[str] = set()
        for address, sources in sorted(self._seen.copy().items()):
            for source, (value, shape) in sorted(sources.copy().items()):
                keys = dict(address)
                words = keys.get("field") or keys.get("metric") or keys.get("path") or keys["topic"].split("/")[-1]
                if len(sources) > 1:
                    keys["field"] += f"@{source}"
                name = stem = re.sub(r"\W+", "_", words).strip("_") or "tag"
                copies = len(names)
                while name in names:
                    name, copies = f"{stem}_{copies}", copies + 1
                names.add(name)
                found.append(BrowsedValue(name, keys, value, shape))
        return found

    def _note(self, keys: dict[str, str], value: float | str, shape: str, source: str = "") -> None:
        address = tuple(keys.items())
        if source not in self._seen.get(address, ()):
            if self._count >= self._limit:
                return
            self._count += 1
        self._seen.setdefault(address, {})[source] = (value, shape)

    def _plain(self, topic: str, document: Any) -> None:
        shape = _likely_shape(document)
        try:
            readings = list(DECODERS[shape](document, "time")) if shape else []
        except MalformedMessage:
            shape = None
        if shape is None:
            stamped = [key for key in _TIME_KEYS if isinstance(document, dict) and key in document]
            stamp = {"time_path": stamped[0]} if stamped else {}
            for path in _paths(document, ""):
                with contextlib.suppress(MalformedMessage):
                    if path not in stamp.values():
                        self._note(
                            {"topic": topic, "path": path} | stamp,
                            to_value(at_path(document, parse_path(path))),
                            "value",
                        )
            return
        for field, raw, _, source in readings:
            with contextlib.suppress(MalformedMessage):
                if len(field or "") <= LONGEST_TEXT:
                    self._note({"topic": topic} | ({"field": field} if field else {}), to_value(raw), shape, source)

    def _sparkplug(self, topic: str, data: bytes) -> None:
        from tagcast.adapters.sparkplug import codec  # that package builds on this one

        verb, node, device = codec.split_topic(topic) or ("", "", "")
        if verb[1:] not in ("BIRTH", "DATA"):
            return
        sender, payload = f"{node}/{device}".rstrip("/"), codec.decode(data)
        room = max(self._count, len(self._directories), len(self._asked_nodes)) < self._limit
        if verb.endswith("BIRTH") and (room or sender in self._directories):
            self._directories[sender] = codec.MetricDirectory(payload)
        directory = self._directories.get(sender)
        if directory:
            for name, metric in directory.read(payload):
                if name and name != codec.BD_SEQ and not name.startswith("Node Control/") and not metric.is_historical:
                    with contextlib.suppress(MalformedMessage):
                        value = codec.value_of(metric, directory.datatypes[name])
                        self._note({"device": sender, "metric": name}, value, "sparkplug")
        elif room and node not in self._asked_nodes:
            self._asked_nodes.add(node)  # only a birth names the metrics
            self.client.publish(codec.topic(node, "NCMD"), codec.rebirth_request(wall_time()))


def _likely_shape(document: Any) -> Shape | None:
    """A suggestion for the engineer, who sees it beside the value. Reading a tag never guesses."""
    match document[0] if isinstance(document, list) and document else document:
        case str() if isinstance(document, str):
            return "value"
        case {"MessageType": str()} | {"Messages": _} | {"Payload": dict()}:
            return "opcua"
        case {"values": [{"id": _}, *_]}:
            return "kepware"
        case {"ts": _, "values": dict()}:
            return "thingsboard"
        case {"fields": dict()} | {"metrics": [{"fields": dict()}, *_]}:
            return "telegraf"
        case {"timestamp_ms": _}:
            return "umh"
        case {"ts": _} | {"timestamp": _}:
            return None
        case {"value": value} if not isinstance(value, dict | list):
            return "value"
    return None


def _paths(item: Any, path: str) -> Iterator[str]:
    if len(path) > LONGEST_TEXT:
        return
    if isinstance(item, list):
        for position, member in enumerate(item):
            yield from _paths(member, f"{path}[{position}]")
    elif isinstance(item, dict):
        for key, member in item.items():
            if re.fullmatch(r"\w+", key):
                yield from _paths(member, f"{path}.{key}" if path else key)
            elif '"' not in key:
                yield from _paths(member, f'{path}["{key}"]')
    else:
        yield path
