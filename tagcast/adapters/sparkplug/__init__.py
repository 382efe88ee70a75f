"""Sparkplug B: a host that reads tags, and an edge node that publishes forecasts and advice."""

from tagcast.adapters.sparkplug.client import SparkplugClient

__all__ = ["SparkplugClient"]
