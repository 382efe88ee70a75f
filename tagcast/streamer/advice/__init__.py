"""Setpoint advice."""

from tagcast.streamer.advice.adviser import AdviceBlock, Adviser, Situation

__all__ = ["AdviceBlock", "Adviser", "Situation"]
