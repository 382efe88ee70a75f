"""How the timing of a live sensor depends on whether it is periodic or runs by heat."""

from tagcast.config import SensorConfig
from tagcast.reasons import Cause
from tagcast.times import MINUTE, NEVER


class Pace:
    """All spans are in ms."""

    repeats: bool  # a message is soon followed by the next, so none needs to be sent again
    awaited: Cause  # why there is no first forecast yet
    interval: int  # between ticks; 0 if they come irregularly
    reach_at_start: int  # how old a tick may be that is issued after the service starts
    reach: int  # the same, after the sensor was not ready for a moment

    def __init__(self, config: SensorConfig) -> None:
        self.wait, self.valid_for = config.wait, config.valid_for

    def next_tick(self, after: int) -> int | None:
        """None if that cannot be known."""
        raise NotImplementedError

    def last_tick(self, until: int) -> int:
        """The time for a message that has no tick of its own."""
        raise NotImplementedError

    def next_notice(self, after: int) -> int:
        """When a failed sensor says so again."""
        raise NotImplementedError

    def ticks_before(self, time: int, count: int) -> int:
        """The time from which there are at most `count` ticks up to `time`."""
        raise NotImplementedError


class Periodic(Pace):
    """A tick of the past is of no use, since the next one is about to come."""

    repeats, awaited = True, Cause.NO_FORECAST_YET

    def __init__(self, config: SensorConfig, every: int) -> None:
        super().__init__(config)
        self.interval = every
        self.reach_at_start = config.wait
        self.reach = config.wait + every

    def next_tick(self, after: int) -> int:
        return self.last_tick(after) + self.interval

    def last_tick(self, until: int) -> int:
        return until - until % self.interval

    def next_notice(self, after: int) -> int:
        return self.next_tick(after)

    def ticks_before(self, time: int, count: int) -> int:
        return time - count * self.interval


class ByHeat(Pace):
    """A heat is forecast only once, so its forecast is worth issuing for as long as it would be valid."""

    repeats, awaited, interval = False, Cause.NO_HEAT_YET, 0

    def __init__(self, config: SensorConfig) -> None:
        super().__init__(config)
        self.reach_at_start = self.reach = config.valid_for

    def next_tick(self, after: int) -> None:
        return None

    def last_tick(self, until: int) -> int:
        return until

    def next_notice(self, after: int) -> int:
        return after - after % MINUTE + MINUTE

    def ticks_before(self, time: int, count: int) -> int:
        return NEVER


def pace_of(config: SensorConfig) -> Pace:
    return Periodic(config, config.every) if config.every else ByHeat(config)
