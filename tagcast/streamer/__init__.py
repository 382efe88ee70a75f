"""The core: events in, forecasts and advice out. It has no I/O and no clock, so live runs and replays share it.

Other packages import only what is exported here.
"""

from tagcast.streamer.advice import AdviceBlock
from tagcast.streamer.advice.moves import place
from tagcast.streamer.blocks import NUMBERS, ForecastBlock, Outcome
from tagcast.streamer.labs import RESULTS_KEPT, WARM_UP
from tagcast.streamer.scoring import Score, score
from tagcast.streamer.sensor import Sensor
from tagcast.streamer.view import InputView, SensorView

__all__ = [
    "NUMBERS",
    "RESULTS_KEPT",
    "WARM_UP",
    "AdviceBlock",
    "ForecastBlock",
    "InputView",
    "Outcome",
    "Score",
    "Sensor",
    "SensorView",
    "place",
    "score",
]
