"""The process side of a sensor: samples are buffered, checked, and kept as rows in a window."""

from tagcast.streamer.inputs.checks import Flag
from tagcast.streamer.inputs.reader import InputReader, grade_code
from tagcast.streamer.inputs.window import InputWindow, refit

__all__ = ["Flag", "InputReader", "InputWindow", "grade_code", "refit"]
