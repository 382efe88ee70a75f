"""Setpoint advice. It has no I/O and no clock.

Each sensor's `Adviser` says what it expects of its quality, as an `Outlook`. An `AdviceGroup` turns the outlooks of
all the sensors that share setpoints into one advice for each setpoint.
"""

from tagcast.control.adviser import Adviser, Situation, dosed_now
from tagcast.control.block import AdviceBlock
from tagcast.control.findings import MoveFinding
from tagcast.control.group import AdviceGroup
from tagcast.control.moves import place
from tagcast.control.outlook import Outlook

__all__ = ["AdviceBlock", "AdviceGroup", "Adviser", "MoveFinding", "Outlook", "Situation", "dosed_now", "place"]
