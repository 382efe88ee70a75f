"""When a sensor forecasts, and which forecast a lab sample belongs to: periodic, or by heat."""

from tagcast.config import SensorConfig
from tagcast.streamer.schedule.base import Placement, Schedule
from tagcast.streamer.schedule.by_heat import ByHeat
from tagcast.streamer.schedule.heats import ALTERNATING, Heat
from tagcast.streamer.schedule.periodic import Periodic

__all__ = ["ALTERNATING", "Heat", "Placement", "Schedule", "schedule_for"]


def schedule_for(config: SensorConfig) -> Schedule:
    return ByHeat(config, config.heat) if config.heat else Periodic(config)
