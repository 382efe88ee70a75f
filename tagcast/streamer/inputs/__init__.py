"""The process side of a sensor: samples are buffered, checked, and kept as rows in a window."""

from tagcast.streamer.inputs.checks import Flag
from tagcast.streamer.inputs.modes import grade_code
from tagcast.streamer.inputs.reader import InputReader
from tagcast.streamer.inputs.readings import Readings
from tagcast.streamer.inputs.window import InputWindow, refit

__all__ = ["Flag", "InputReader", "InputWindow", "Readings", "grade_code", "refit"]
