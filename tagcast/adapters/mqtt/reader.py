"""From the messages on one topic to the samples of the tags that read it."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.shapes import DECODERS, Reading, at_path, time_unit
from tagcast.adapters.mqtt.validator import Origin, StampValidator
from tagcast.adapters.mqtt.values import (
    ABSENT,
    LONGEST_TEXT,
    JsonPath,
    MalformedMessage,
    follow,
    load,
    local_time,
    parse_path,
    to_time,
    to_value,
)
from tagcast.config.kinds.mqtt import MqttConnection, Shape
from tagcast.config.tags import Tag
from tagcast.errors import UserError
from tagcast.reasons import Reason
from tagcast.reasons.connections import TagProblem


@dataclass(slots=True)
class _TagAddress:
    """Where in a topic's messages one tag's value lies."""

    tag: str
    address: str  # its field or path, as written
    path: JsonPath | None
    time_path: JsonPath | None
    source: str = ""  # the first that sent this field
    other_source: str = ""  # another that did


class TopicReader:
    """Reads the messages on one topic, for all the tags that name it."""

    def __init__(
        self,
        topic: str,
        tags: dict[str, Tag],
        config: MqttConnection,
        validator: StampValidator,
        tracker: HealthTracker,
    ) -> None:
        self.tags = tags
        self._topic, self._validator, self._tracker = topic, validator, tracker
        self._time_key, self._unit = config.time_key, time_unit(config.payload, config.time_unit)
        self._zone = ZoneInfo(config.timezone) if config.timezone else None
        self._by_path: list[_TagAddress] = []
        self._by_field: dict[Shape, dict[str | None, list[_TagAddress]]] = {}
        self._unseen: dict[str, _TagAddress] = {}
        self._next_naming = 0.0
        for name, tag in tags.items():
            try:
                path, time_path = (parse_path(text) if text is not None else None for text in (tag.path, tag.time_path))
            except ValueError as error:
                raise UserError(f"tags.{name}: {error}") from None
            wanted = self._unseen[name] = _TagAddress(name, tag.path or tag.field or name, path, time_path)
            if path:
                self._by_path.append(wanted)
                continue
            shape = "flat" if tag.field and config.payload == "value" else config.payload
            fields = self._by_field.setdefault(shape, {})
            fields.setdefault(wanted.address, []).append(wanted)
            if shape == "value" or tag.field == "value" or (len(tags) == 1 and tag.field is None):
                fields.setdefault(None, []).append(wanted)

    def read(self, payload: bytes, origin: Origin) -> None:
        """Nothing in the payload makes this raise."""
        if not payload:  # the retained message was cleared
            self._validator.lose(self.tags)
            return
        try:
            document = load(payload)
        except MalformedMessage as error:
            self._refuse("malformed", error, *self.tags)
            return
        for shape, fields in self._by_field.items():
            try:
                readings = list(DECODERS[shape](document, self._time_key))
            except MalformedMessage as error:
                self._refuse("malformed", error, *{each.tag for wanted in fields.values() for each in wanted})
                continue
            for field, raw, stamp, source in readings:
                for wanted in fields.get(field, ()):
                    if source and self._is_mixed(wanted, source):
                        continue
                    self._take(wanted, document, raw, stamp, origin)
                if source:
                    for wanted in fields.get(f"{field}@{source}", ()):
                        self._take(wanted, document, raw, stamp, origin)
            if self._unseen and time.monotonic() >= self._next_naming:
                self._name_unseen(readings)
        for wanted in self._by_path:
            raw = at_path(document, wanted.path or ())
            if raw is not ABSENT:
                self._take(wanted, document, raw, None, origin)
            elif wanted.tag in self._unseen:
                self._tracker.problem(
                    Reason(TagProblem.NOTHING_AT_PATH, (wanted.address,), detail=self._topic), wanted.tag
                )

    def _take(self, wanted: _TagAddress, document: Any, raw: Any, stamp: Any, origin: Origin) -> None:
        if self._unseen:
            self._unseen.pop(wanted.tag, None)
        try:
            value = to_value(raw)
        except MalformedMessage as error:
            self._refuse("malformed", error, wanted.tag)
            return
        heat = _heat(document["heat"]) if isinstance(document, dict) and "heat" in document else None
        try:
            if wanted.time_path:
                stamp = follow(document, wanted.time_path)
                if stamp in (ABSENT, None):
                    raise MalformedMessage("it has nothing at time_path")
            when = None if stamp is None else to_time(stamp, self._unit, self._zone)
            local = local_time(stamp) if self._zone and wanted.tag in self._validator.wiring.stamped else None
            self._validator.take(wanted.tag, when, value, origin, heat, local)
        except MalformedMessage as error:
            if raw is None:  # that the source calls it bad still counts
                self._validator.refuse("bad_stamps", self._topic, error, wanted.tag)
                self._validator.take_bad(wanted.tag)
            elif wanted.tag in self._validator.wiring.stamped:
                self._validator.take_undated(wanted.tag, value, origin, heat, self._topic, error)
            else:
                self._refuse("bad_stamps", error, wanted.tag)

    def _refuse(self, count: str, error: MalformedMessage, *tags: str) -> None:
        """With several tags, it is not known whose value the message held, so they keep the ones that they have."""
        self._validator.refuse(count, self._topic, error, *tags)
        if len(tags) == 1:
            self._validator.miss_change(*tags)

    def _is_mixed(self, wanted: _TagAddress, source: str) -> bool:
        """Two instruments that share a field's name must not pass for one tag."""
        wanted.source = wanted.source or source
        if not wanted.other_source and source != wanted.source:
            wanted.other_source = source
            self._validator.lose([wanted.tag])
        if wanted.other_source:
            choices = f"{wanted.address}@{wanted.source} or {wanted.address}@{wanted.other_source}"
            error = MalformedMessage(f"several sources send this field; set field to {choices}")
            self._validator.refuse("malformed", self._topic, error, wanted.tag)
        return bool(wanted.other_source)

    def _name_unseen(self, readings: Iterable[Reading]) -> None:
        # One text for all of them: a message may rightly hold only a few of a topic's many tags.
        self._next_naming = time.monotonic() + 1
        tags = [tag for tag, wanted in self._unseen.items() if not wanted.path]
        if tags:
            held = tuple(reading[0][:60] for reading in readings if reading[0])[:5]
            self._tracker.problem(Reason(TagProblem.FIELD_NOT_SEEN, held, detail=self._topic), *tags)


def _heat(raw: Any) -> str | None:
    if isinstance(raw, float) and raw.is_integer():
        raw = int(raw)
    if type(raw) not in (str, int):
        return None
    return str(raw).strip()[:LONGEST_TEXT] or None
