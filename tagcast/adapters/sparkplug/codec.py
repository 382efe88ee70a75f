"""Sparkplug topics, payloads and metrics, in tagcast's terms."""

import math
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tagcast.adapters.mqtt.values import LONGEST_TEXT, MalformedMessage, to_value
from tagcast.adapters.sparkplug.schema import Payload

NAMESPACE = "spBv1.0"
MOST_BYTES = 8 << 20  # a birth lists every metric of a node
REBIRTH, BD_SEQ = "Node Control/Rebirth", "bdSeq"
INT32, INT64, DOUBLE, BOOLEAN, STRING, DATETIME = 3, 4, 10, 11, 12, 13
GOOD, BAD, STALE = 192, 0, 500

_SIGNED_BITS = {1: 8, 2: 16, INT32: 32, INT64: 64}
_FIELDS = {
    INT64: "long_value",
    DOUBLE: "double_value",
    BOOLEAN: "boolean_value",
    STRING: "string_value",
    DATETIME: "long_value",
}
_LONGEST_NAME = 4 * LONGEST_TEXT
_COMPRESSED = b"SPBV1.0_COMPRESSED"
_DEFLATE_OR_GZIP = zlib.MAX_WBITS | 32  # zlib tells them apart by their headers


class OutgoingMetric(NamedTuple):
    """One metric to send."""

    name: str
    datatype: int
    value: float | str | None
    time: int
    quality: int | None = None


def topic(node: str, verb: str) -> str:
    """
    >>> topic("acme/kiln", "NDATA")
    'spBv1.0/acme/NDATA/kiln'
    """
    group, rest = node.split("/", 1)
    return f"{NAMESPACE}/{group}/{verb}/{rest}"


def split_topic(text: str) -> tuple[str, str, str] | None:
    """The verb, `group/node`, and the device or "". None for a topic that is not a node's or a device's."""
    parts = text.split("/")
    if parts[0] != NAMESPACE or len(parts) not in (4, 5):
        return None
    return parts[2], f"{parts[1]}/{parts[3]}", "".join(parts[4:])


def encode(time: int, metrics: Iterable[OutgoingMetric], seq: int | None = None) -> bytes:
    payload = Payload(timestamp=time, seq=seq)
    for name, datatype, value, stamp, quality in metrics:
        metric = payload.metrics.add(name=name.encode(), datatype=datatype, timestamp=int(stamp))
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            metric.is_null = True
            quality = None if quality is None else BAD if quality == GOOD else quality
        else:
            setattr(metric, _FIELDS[datatype], value.encode(errors="replace") if isinstance(value, str) else value)
        if quality is not None:
            metric.properties.keys.append(b"Quality")
            metric.properties.values.add(type=INT32, int_value=quality)
    return bytes(payload.SerializeToString())


def rebirth_request(time: int) -> bytes:
    return encode(time, [OutgoingMetric(REBIRTH, BOOLEAN, True, time)])


def decode(data: bytes) -> Any:
    """A payload, unpacked if it came compressed. Raises MalformedMessage."""
    payload = _parse(data)
    if payload.uuid != _COMPRESSED:
        return payload
    inner = _parse(_unpack(payload.body))
    if inner.uuid == _COMPRESSED:
        raise MalformedMessage("it is compressed twice")
    for field in ("seq", "timestamp"):
        if payload.HasField(field) and not inner.HasField(field):
            setattr(inner, field, getattr(payload, field))
    return inner


def _unpack(body: bytes) -> bytes:
    unpacker = zlib.decompressobj(_DEFLATE_OR_GZIP)
    try:
        data = unpacker.decompress(body, MOST_BYTES + 1)
    except zlib.error:
        raise MalformedMessage("it is compressed, but with neither DEFLATE nor GZIP") from None
    if len(data) > MOST_BYTES:
        raise MalformedMessage(f"unpacked, it is larger than the limit of {MOST_BYTES >> 20} MiB")
    if not unpacker.eof:
        raise MalformedMessage("it is compressed, and cut short")
    return data


def _parse(data: bytes) -> Any:
    if len(data) > MOST_BYTES:
        raise MalformedMessage(f"it is larger than the limit of {MOST_BYTES >> 20} MiB")
    try:
        return Payload.FromString(data)
    except DecodeError:
        raise MalformedMessage("it is not a Sparkplug B payload, or is nested more than 100 deep") from None


def find(payload: Any, name: str) -> float | str | None:
    """The value of a metric that travels by name."""
    return next((value_of(m, m.datatype) for m in payload.metrics if m.name == name.encode()), None)


def value_of(metric: Any, datatype: int) -> float | str:
    """NaN when it is null, has no value, or is of any quality but good."""
    field = metric.WhichOneof("value")
    if metric.is_null or field in (None, "template_value") or not _is_good(metric):
        return math.nan
    raw = getattr(metric, field)
    if field == "string_value":
        raw = raw.decode(errors="replace")
    elif (bits := _SIGNED_BITS.get(datatype)) and isinstance(raw, int):
        bits = min(bits, 32) if field == "int_value" else bits
        raw &= (1 << bits) - 1
        raw -= (raw >> (bits - 1)) << bits
    return to_value(raw)


def _is_good(metric: Any) -> bool:
    if not metric.HasField("properties"):
        return True
    pairs = zip(metric.properties.keys, metric.properties.values, strict=False)
    return all((value.int_value or value.long_value) == GOOD for key, value in pairs if key == b"Quality")


class MetricDirectory:
    """What one birth declared: the names behind the aliases, and the data types."""

    def __init__(self, birth: Any) -> None:
        self._names: dict[int, str | None] = {}
        self.datatypes: dict[str, int] = {}
        for metric in birth.metrics:
            name = metric.name.decode(errors="replace")
            if metric.HasField("alias") and self._names.setdefault(metric.alias, name) != name:
                self._names[metric.alias] = None  # given twice, it stands for nothing
            self.datatypes |= {leaf: member.datatype for leaf, member in _leaves(name, metric)}

    def find(self, payload: Any, name: str) -> float | str | None:
        """The value of one of the birth's metrics, whether it travels by name or by alias."""
        return next((value_of(m, self.datatypes[name]) for each, m in self.read(payload) if each == name), None)

    def read(self, payload: Any) -> Iterator[tuple[str | None, Any]]:
        """Each metric with its name, or with None if the birth did not declare it."""
        for metric in payload.metrics:
            name = metric.name.decode(errors="replace") or (
                self._names.get(metric.alias) if metric.HasField("alias") else None
            )
            if name is None:
                yield None, metric
            else:
                for leaf, member in _leaves(name, metric):
                    yield leaf if leaf in self.datatypes else None, member


def _leaves(name: str, metric: Any) -> Iterator[tuple[str, Any]]:
    """A template's members are named `instance/member`, and inherit what the instance says of time and quality."""
    if len(name) > _LONGEST_NAME:
        return
    if not metric.HasField("template_value"):
        yield name, metric
    elif not metric.template_value.is_definition:
        void = metric.is_null or not _is_good(metric)
        for member in metric.template_value.metrics:
            member.timestamp = member.timestamp or metric.timestamp
            member.is_historical |= metric.is_historical
            member.is_null |= void
            yield from _leaves(f"{name}/{member.name.decode(errors='replace')}", member)
