"""The part of the Sparkplug B payload that tagcast uses. Other fields are skipped unread.

Text is declared as bytes, so that one badly encoded name does not spoil a whole birth.
"""

from typing import Any

import proto
from proto import BOOL, BYTES, DOUBLE, FLOAT, UINT32, UINT64, Field, RepeatedField

__protobuf__ = proto.module(
    package="tagcast.sparkplug", manifest={"PropertyValue", "PropertySet", "Template", "Metric", "PayloadMessage"}
)


class PropertyValue(proto.Message):  # type: ignore[misc]
    """The value of a property. Only `Quality` is read, and it is a whole number."""

    type = Field(UINT32, number=1, optional=True)
    int_value = Field(UINT32, number=3, oneof="value")
    long_value = Field(UINT64, number=4, oneof="value")


class PropertySet(proto.Message):  # type: ignore[misc]
    """A metric's properties, as two lists of the same length."""

    keys = RepeatedField(BYTES, number=1)
    values = RepeatedField(PropertyValue, number=2)


class Template(proto.Message):  # type: ignore[misc]
    """A structure of metrics: an instance, or the definition of its type."""

    metrics = RepeatedField("Metric", number=2)
    is_definition = Field(BOOL, number=5, optional=True)


class Metric(proto.Message):  # type: ignore[misc]
    """One value, known by its name or by the alias that a birth gave it."""

    name = Field(BYTES, number=1, optional=True)
    alias = Field(UINT64, number=2, optional=True)
    timestamp = Field(UINT64, number=3, optional=True)
    datatype = Field(UINT32, number=4, optional=True)
    is_historical = Field(BOOL, number=5, optional=True)
    is_null = Field(BOOL, number=7, optional=True)
    properties = Field(PropertySet, number=9)
    int_value = Field(UINT32, number=10, oneof="value")
    long_value = Field(UINT64, number=11, oneof="value")
    float_value = Field(FLOAT, number=12, oneof="value")
    double_value = Field(DOUBLE, number=13, oneof="value")
    boolean_value = Field(BOOL, number=14, oneof="value")
    string_value = Field(BYTES, number=15, oneof="value")
    template_value = Field(Template, number=18, oneof="value")


class PayloadMessage(proto.Message):  # type: ignore[misc]
    """A whole message. A compressed one says so in `uuid`, and carries the real one in `body`."""

    timestamp = Field(UINT64, number=1, optional=True)
    metrics = RepeatedField(Metric, number=2)
    seq = Field(UINT64, number=3, optional=True)
    uuid = Field(BYTES, number=4, optional=True)
    body = Field(BYTES, number=5, optional=True)


Payload: Any = PayloadMessage.pb()  # protobuf's own class, which is faster than the wrapper around it
