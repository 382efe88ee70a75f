"""Setpoint advice."""

from tagcast.streamer.advice.adviser import Adviser, Situation
from tagcast.streamer.advice.block import AdviceBlock
from tagcast.streamer.advice.findings import MoveFinding

__all__ = ["AdviceBlock", "Adviser", "MoveFinding", "Situation"]
