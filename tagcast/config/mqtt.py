"""MQTT and Sparkplug B connections."""

from typing import Literal

from tagcast.config.base import Table, required


class MqttConnection(Table):
    """A `[connections.NAME]` table with `kind = "mqtt"`."""

    kind: Literal["mqtt"] = required("The protocol.")
    url: str = required("The broker, as `mqtt://host:port` or `mqtts://host:port`.")


class SparkplugConnection(Table):
    """A `[connections.NAME]` table with `kind = "sparkplug"`."""

    kind: Literal["sparkplug"] = required("The protocol.")
    url: str = required("The broker, as `mqtt://host:port` or `mqtts://host:port`.")


def check_topic(topic: str) -> str:
    return topic
