"""Setpoint advice. It has no I/O and no clock, and knows no sensor: sensors tell it what they expect."""

from tagcast.control.adviser import Adviser, Situation
from tagcast.control.block import AdviceBlock
from tagcast.control.findings import MoveFinding

__all__ = ["AdviceBlock", "Adviser", "MoveFinding", "Situation"]
