"""The plant.toml that matches a served plant."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tagcast.errors import UserError
from tagcast.simulator.addresses import HEARTBEAT, Endpoints, node, output_id, tag_id, topic
from tagcast.simulator.plant import Plant, TagInfo

_HEADER = """\
# Written by `tagcast simulate`. Start the service with `tagcast run` and the name of this file.
# A simulator that is started again goes back in time: delete the state_dir folder first.
"""


def plant_config(plant: Plant, endpoints: Endpoints) -> dict[str, Any]:
    """The tables of plant.toml. With both protocols, inputs come over OPC UA, labs over MQTT, and outputs go to both.

    >>> from tagcast.simulator import Sinter
    >>> plant_config(Sinter(), Endpoints(mqtt="mqtt://127.0.0.1:1883"))["tags"]["basicity"]["topic"]
    'sim/sinter/basicity'
    """
    connections = {}
    if endpoints.opcua:
        connections["plc"] = {"kind": "opcua", "url": endpoints.opcua, "security": "none", "heartbeat": node(HEARTBEAT)}
    if endpoints.mqtt:
        connections["broker"] = {"kind": "mqtt", "url": endpoints.mqtt}
    # On MQTT a result names its heat itself.
    tags = [tag for tag in plant.tags.values() if not (tag.role == "lab_heat" and endpoints.mqtt)]
    return {
        "state_dir": f"state-{plant.name}",
        "clock": "data",
        "connections": connections,
        "tags": {tag.name: _tag(plant, tag, endpoints) for tag in tags},
        "sensors": {name: _sensor(plant, name, endpoints) for name in plant.sensors},
    }


def _tag(plant: Plant, tag: TagInfo, endpoints: Endpoints) -> dict[str, str]:
    if endpoints.mqtt and (tag.role == "lab" or not endpoints.opcua):
        keys = {"from": "broker", "topic": topic(plant.name, tag.name)}
    else:
        keys = {"from": "plc", "node": node(tag_id(tag.name))}
    return keys | {key: text for key, text in (("unit", tag.unit), ("description", tag.description)) if text}


def _sensor(plant: Plant, name: str, endpoints: Endpoints) -> dict[str, Any]:
    def publish(level: str, **parts: str) -> list[dict[str, str]]:
        nodes = {"to": "plc"} | {key: node(output_id(name, part)) for key, part in parts.items()}
        message = {"to": "broker", "topic": topic(plant.name, name, level)}
        return [output for output, url in ((nodes, endpoints.opcua), (message, endpoints.mqtt)) if url]

    keys = {key: value for key, value in plant.sensors[name].items() if not (key == "lab_heat" and endpoints.mqtt)}
    keys["lab_repeats"] = "new"  # the simulator sends each result once, so an equal value is a result too
    keys["publish"] = publish("forecast", node="Value", status_node="Status", lower_node="Lower", upper_node="Upper")
    if "advice" in keys:
        keys["advice"] = keys["advice"] | {"publish": publish("advice", node="Advice", status_node="AdviceStatus")}
    return keys


def plant_toml(plant: Plant, endpoints: Endpoints) -> str:
    return _HEADER + _table((), plant_config(plant, endpoints))


def _table(path: tuple[str, ...], table: Mapping[str, Any]) -> str:
    inner = {key: value for key, value in table.items() if isinstance(value, dict) and path != ("tags",)}
    lines = "".join(f"{_key(key)} = {_value(value)}\n" for key, value in table.items() if key not in inner)
    title = f"\n[{'.'.join(map(_key, path))}]\n" if path and lines else ""
    return title + lines + "".join(_table((*path, key), value) for key, value in inner.items())


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_value(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + "".join(f"    {_value(each)},\n" for each in value) + "]"
    # JSON's strings, numbers and lists are TOML's too, except that TOML wants DEL escaped.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def write_config(text: str, path: Path) -> None:
    """Creates the file. One that is there already must say the same, since it may hold the user's edits."""
    try:
        if not path.exists():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        elif path.read_text("utf-8-sig", errors="replace") != text:
            raise UserError(f"{path} exists and differs from this plant's config; delete it, or choose another name")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from error
