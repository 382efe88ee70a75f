"""The part of the Sparkplug B payload that tagcast uses, built at run time. Other fields are skipped unread."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Number, type and name. A star marks a repeated field, and a bar the members of the one-of `value`.
# Text is declared as bytes, so that one badly encoded name does not spoil a whole birth.
_MESSAGES = {
    "Payload": ["1 uint64 timestamp", "2 *Metric metrics", "3 uint64 seq"],
    "Metric": [
        "1 bytes name",
        "2 uint64 alias",
        "3 uint64 timestamp",
        "4 uint32 datatype",
        "5 bool is_historical",
        "7 bool is_null",
        "9 PropertySet properties",
        "10 |uint32 int_value",
        "11 |uint64 long_value",
        "12 |float float_value",
        "13 |double double_value",
        "14 |bool boolean_value",
        "15 |bytes string_value",
        "18 |Template template_value",
    ],
    "PropertySet": ["1 *bytes keys", "2 *PropertyValue values"],
    "PropertyValue": ["1 uint32 type", "3 |uint32 int_value", "4 |uint64 long_value"],
    "Template": ["2 *Metric metrics", "5 bool is_definition"],
}


def _build() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for title, lines in _MESSAGES.items():
        message = file.message_type.add(name=title)
        if any("|" in line for line in lines):
            message.oneof_decl.add(name="value")
        for number, marked, name in map(str.split, lines):
            field = message.field.add(name=name, number=int(number))
            field.label = field.LABEL_REPEATED if marked.startswith("*") else field.LABEL_OPTIONAL
            if marked.startswith("|"):
                field.oneof_index = 0
            if (kind := marked.lstrip("*|")) in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _build()
