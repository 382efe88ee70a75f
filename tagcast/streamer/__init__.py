"""The core: events in, forecasts and advice out. It has no I/O and no clock, so live runs and replays share it."""

from tagcast.streamer.blocks import ForecastBlock, Outcome
from tagcast.streamer.score import Score, score
from tagcast.streamer.sensor import Sensor

__all__ = ["ForecastBlock", "Outcome", "Score", "Sensor", "score"]
