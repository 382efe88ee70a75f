"""The shapes in which gateways send tags. Each decoder turns one JSON document into readings."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tagcast.adapters.mqtt.values import ABSENT, LONGEST_TEXT, JsonPath, MalformedMessage, follow
from tagcast.config.kinds.mqtt import Shape, TimeUnit

# The field (None for a topic's only value), its value (None if of bad quality), its stamp (None if it has none),
# and its source, where one topic can carry the same field from several.
Reading = tuple[str | None, Any, Any, str]

_HEX = re.compile(r"0[xX]([0-9a-fA-F]{1,8})")
_HEX_IN_BRACKETS = re.compile(rf"\({_HEX.pattern}\)")
_GOOD_WORDS = re.compile(r"good|ok\b|true\b", re.IGNORECASE)
_CLASSIC_GOOD = range(0xC0, 0x100)  # OPC Classic's two quality bits; the rest are details, such as a limit
_UA_DATA = ("ua-data", "ua-keyframe", "ua-deltaframe")


def time_unit(shape: Shape, stated: TimeUnit | None) -> TimeUnit:
    return stated or ("s" if shape == "telegraf" else "ms")


def _object(item: Any, key: str | None = None) -> dict[str, Any]:
    if not isinstance(item, dict):
        raise MalformedMessage("a JSON object was expected; check payload on the connection")
    if key is not None and key not in item:
        raise MalformedMessage(f'it has no "{key}"; set payload on the connection, or field or path on the tag')
    return item


def _each(batch: Any) -> list[Any]:
    return batch if isinstance(batch, list) else [batch]


def _is_good(quality: Any) -> bool:
    """Only what plainly says good is good. A bare code is taken as OPC Classic's, where 0 is bad."""
    code = _code(quality)
    if code is not None:
        return code in _CLASSIC_GOOD
    if not isinstance(quality, str):
        return quality is True
    status = _HEX_IN_BRACKETS.search(quality)
    if status:
        return _is_good_status(int(status[1], 16))
    return bool(_GOOD_WORDS.match(quality))


def _is_good_status(status: Any) -> bool:
    """For a source that speaks OPC UA, where a code's top two bits decide, and 0 is good."""
    code = _code(status)
    return _is_good(status) if code is None else code >> 30 == 0


def _code(quality: Any) -> int | None:
    """A quality that is a bare whole number, also in quotes or in hexadecimal."""
    if isinstance(quality, str):
        quality = quality.strip()
        digits = _HEX.fullmatch(quality)
        if digits:
            return int(digits[1], 16)
        return int(quality) if quality.isdecimal() and len(quality) <= len(str(2**32)) else None
    return int(quality) if type(quality) is int or (type(quality) is float and quality.is_integer()) else None


def _telegraf_good(metric: dict[str, Any]) -> bool:
    """Its OPC UA input gives the status as text, and as bare hexadecimal if it has no name, as with a limit bit."""
    quality = _object(metric["fields"]).get("Quality", _object(metric.get("tags") or {}).get("Quality", True))
    return _is_good_status(quality) if isinstance(quality, str) and _HEX.search(quality) else _is_good(quality)


def _fields(values: dict[str, Any], stamp: Any, prefix: str = "") -> Iterator[Reading]:
    """Nested keys are joined with dots."""
    for key, value in values.items():
        if len(prefix) + len(key) > LONGEST_TEXT:
            continue
        if isinstance(value, dict):
            yield from _fields(value, stamp, f"{prefix}{key}.")
        else:
            yield prefix + key, value, stamp, ""


def _value(document: Any, time_key: str) -> Iterable[Reading]:
    if isinstance(document, str):
        return [(None, document, None, "")]
    good = "quality" not in _object(document, "value") or _is_good(document["quality"])
    return [(None, document["value"] if good else None, document.get(time_key), "")]


def at_path(document: Any, path: JsonPath) -> Any:
    """The value at a path, or ABSENT. A "value", or one of Telegraf's fields, is judged by the quality beside it."""
    holder, raw = follow(document, path[:-1]), follow(document, path)
    if raw is not ABSENT and path[-2:-1] == ("fields",) and isinstance(holder, dict):
        return raw if _telegraf_good({"fields": holder}) else None
    if raw is not ABSENT and path[-1] in ("value", "Value", "v"):
        marks = [holder[key] for key in ("quality", "Quality", "q") if key in holder]
        return raw if all(map(_is_good, marks)) else None
    return raw


def _flat(document: Any, time_key: str) -> Iterator[Reading]:
    for item in _each(document):
        yield from _fields(_object(item), item.get(time_key))


def _thingsboard(document: Any, _: str) -> Iterator[Reading]:
    for item in _each(document):
        yield from _fields(_object(_object(item).get("values", item)), item.get("ts"))


def _kepware(document: Any, _: str) -> Iterator[Reading]:
    for item in _each(_object(document, "values")["values"]):
        name = str(_object(item, "id")["id"])
        yield (
            name,
            item.get("v") if _is_good(item.get("q", True)) else None,
            item.get("t", document.get("timestamp")),
            "",
        )


def _umh(document: Any, _: str) -> Iterable[Reading]:
    values = dict(_object(document, "timestamp_ms"))
    stamp = values.pop("timestamp_ms")
    if values.keys() == {"value"} and not isinstance(values["value"], dict):
        return [(None, values["value"], stamp, "")]
    return _fields(values, stamp)


def _telegraf(document: Any, _: str) -> Iterator[Reading]:
    if isinstance(document, str):
        if "=" in document:
            raise MalformedMessage('it looks like Influx line protocol; set data_format = "json" in Telegraf')
        yield None, document, None, ""
        return
    for metric in _each(_object(document).get("metrics", document)):
        fields, labels = _object(_object(metric, "fields")["fields"]), _object(metric.get("tags") or {})
        good = _telegraf_good(metric)
        series = [f"{key}={label}" for key, label in sorted(labels.items()) if key not in ("host", "Quality")]
        source = ",".join([str(metric.get("name", "")), *series])[:LONGEST_TEXT]
        for name, value in fields.items():
            if name != "Quality":
                yield name, value if good else None, metric.get("timestamp"), source


def _ua_good(holder: dict[str, Any]) -> bool:
    status = holder.get("Status", holder.get("StatusCode"))
    if isinstance(status, dict):
        status = status.get("Code", status.get("Symbol"))
    return status is None or _is_good_status(status)


def _ua_fields(payload: Any, stamp: Any, good: bool, source: str) -> Iterator[Reading]:
    for name, field in _object(payload).items():
        value, own, sound = field, None, good
        if isinstance(field, dict):
            own, sound = field.get("SourceTimestamp"), good and _ua_good(field)
        while isinstance(value, dict):  # a data value around a variant around the number
            value = value.get("Value", value.get("Body"))
        yield name, value if sound else None, own or stamp, source


def _opcua(document: Any, _: str, publisher: str = "") -> Iterator[Reading]:
    for item in _each(document):
        if _object(item).get("MessageType", "ua-data") not in _UA_DATA:
            continue
        sender = str(item.get("PublisherId", publisher))[:LONGEST_TEXT]
        if "Messages" in item:
            yield from _opcua(item["Messages"], _, sender)
        elif "Payload" in item:
            source = f"{sender}/{item.get('DataSetWriterId', '')}".strip("/")[:LONGEST_TEXT]
            yield from _ua_fields(item["Payload"], item.get("Timestamp"), _ua_good(item), source)
        elif "DataSetWriterId" not in item and "MessageType" not in item:
            yield from _ua_fields(item, None, True, sender)


DECODERS: dict[Shape, Callable[[Any, str], Iterable[Reading]]] = {
    "value": _value,
    "flat": _flat,
    "thingsboard": _thingsboard,
    "kepware": _kepware,
    "umh": _umh,
    "telegraf": _telegraf,
    "opcua": _opcua,
}
