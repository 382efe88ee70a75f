"""Tags from an MQTT broker, and forecasts and advice back to it as JSON."""

from tagcast.adapters.mqtt.client import MqttClient
from tagcast.adapters.mqtt.survey import BrowsedValue, browse

__all__ = ["BrowsedValue", "MqttClient", "browse"]
