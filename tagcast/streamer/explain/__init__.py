"""Questions that an engineer puts to a sensor: what each input does, why the forecast moved, and what if."""

from tagcast.models.process import Curve
from tagcast.streamer.explain.gains import GradeGains, InputGain
from tagcast.streamer.explain.inspector import Inspector
from tagcast.streamer.explain.parts import Movement, PartsBlock, split_forecasts
from tagcast.streamer.explain.what_if import WhatIf

__all__ = ["Curve", "GradeGains", "InputGain", "Inspector", "Movement", "PartsBlock", "WhatIf", "split_forecasts"]
