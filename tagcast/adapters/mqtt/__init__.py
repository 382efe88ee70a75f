"""Tags from an MQTT broker, and forecasts and advice back to it as JSON."""

from tagcast.adapters.mqtt.client import MqttClient

__all__ = ["MqttClient"]
