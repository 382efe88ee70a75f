"""The core: events in, forecasts and advice out. It has no I/O and no clock, so live runs and replays share it.

Other packages import only what is exported here.
"""

from tagcast.control.moves import place
from tagcast.streamer.blocks import NUMBERS, ForecastBlock
from tagcast.streamer.explain import Curve, GradeGains, InputGain, Movement, PartsBlock, WhatIf
from tagcast.streamer.inputs import grade_code, refit
from tagcast.streamer.labels import labels_of
from tagcast.streamer.labs import PAIRINGS_KEPT, RESULTS_KEPT, WARM_UP, Archive
from tagcast.streamer.outcome import Outcome
from tagcast.streamer.schedule import Heat, schedule_for
from tagcast.streamer.scoring import Score, StageScore, score, score_stages
from tagcast.streamer.sensor import Sensor
from tagcast.streamer.view import InputView, SensorView

__all__ = [
    "NUMBERS",
    "PAIRINGS_KEPT",
    "RESULTS_KEPT",
    "WARM_UP",
    "Archive",
    "Curve",
    "ForecastBlock",
    "GradeGains",
    "Heat",
    "InputGain",
    "InputView",
    "Movement",
    "Outcome",
    "PartsBlock",
    "Score",
    "Sensor",
    "SensorView",
    "StageScore",
    "WhatIf",
    "grade_code",
    "labels_of",
    "place",
    "refit",
    "schedule_for",
    "score",
    "score_stages",
]
