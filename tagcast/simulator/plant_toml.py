"""The plant.toml that matches a served plant."""

from typing import Any

from tagcast.config.write import toml_document
from tagcast.simulator.addresses import HEARTBEAT, Endpoints, advice_parts, node, output_id, tag_id, topic
from tagcast.simulator.plant import PlantSource, TagInfo

_HEADER = """\
# Written by `tagcast simulate`. Start the service with `tagcast run` and the name of this file.
# A simulator that is started again goes back in time: delete the state_dir folder first.
"""


def plant_config(plant: PlantSource, endpoints: Endpoints) -> dict[str, Any]:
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


def _tag(plant: PlantSource, tag: TagInfo, endpoints: Endpoints) -> dict[str, Any]:
    if endpoints.mqtt and (tag.role == "lab" or not endpoints.opcua):
        keys = {"from": "broker", "topic": topic(plant.name, tag.name)}
    else:
        keys = {"from": "plc", "node": node(tag_id(tag.name))}
    more = {"unit": tag.unit, "description": tag.description, "price": tag.price}
    return keys | {key: value for key, value in more.items() if value}


def _sensor(plant: PlantSource, name: str, endpoints: Endpoints) -> dict[str, Any]:
    def publish(level: str, **parts: str) -> list[dict[str, str]]:
        nodes = {"to": "plc"} | {key: node(output_id(name, part)) for key, part in parts.items()}
        message = {"to": "broker", "topic": topic(plant.name, name, level)}
        return [output for output, url in ((nodes, endpoints.opcua), (message, endpoints.mqtt)) if url]

    keys = {key: value for key, value in plant.sensors[name].items() if not (key == "lab_heat" and endpoints.mqtt)}
    keys["lab_repeats"] = "new"  # the simulator sends each result once, so an equal value is a result too
    keys["publish"] = publish("forecast", node="Value", status_node="Status", lower_node="Lower", upper_node="Upper")
    if "advice" in keys:
        keys["advice"] = keys["advice"] | {"publish": publish("advice", node="Advice", status_node="AdviceStatus")}
    if "also" in keys.get("advice", {}):
        keys["advice"]["also"] = [
            move | {"publish": publish(f"advice-{move['tag']}", **advice_parts(move["tag"]))}
            for move in keys["advice"]["also"]
        ]
    return keys


def plant_toml(plant: PlantSource, endpoints: Endpoints) -> str:
    return _HEADER + toml_document(plant_config(plant, endpoints), inline=["tags"])
