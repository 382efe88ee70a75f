"""Questions that an engineer puts to a sensor: what each input does, why the forecast moved, and what if."""

from tagcast.models.insight.effects import Curve
from tagcast.streamer.insight.gains import GradeGains, InputGain
from tagcast.streamer.insight.inspector import Inspector
from tagcast.streamer.insight.parts import Movement, PartsBlock, split_forecasts
from tagcast.streamer.insight.what_if import WhatIf

__all__ = ["Curve", "GradeGains", "InputGain", "Inspector", "Movement", "PartsBlock", "WhatIf", "split_forecasts"]
