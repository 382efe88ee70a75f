"""When a sensor reads its inputs, and when it forecasts."""

import numpy as np

from tagcast.arrays import Mask, Times
from tagcast.config import SensorConfig
from tagcast.streamer.heats import Heats
from tagcast.times import MINUTE, NEVER, SECOND

BLOCK = 4096  # rows at a time, which bounds the memory of a replay
_ROWS_PER_LAB_DELAY = 30  # a sample time is seldom known more closely than that
_MOST_ROWS_PER_TICK = 60


class Schedule:
    """Ticks come every so often, for each heat, or else at the times given to `trigger`."""

    def __init__(self, config: SensorConfig, heats: Heats) -> None:
        self._every = every = config.every
        self._heats = heats if config.heat else None
        self.step = 0  # between rows: finer than the ticks, so that a sample between two ticks finds its own inputs
        if every:
            wanted = min(MINUTE, max(SECOND, config.lab_delay // _ROWS_PER_LAB_DELAY))
            steps = [every // parts for parts in range(1, _MOST_ROWS_PER_TICK + 1) if every % parts == 0]
            self.step = next((step for step in steps if step <= wanted), steps[-1])
        self._triggers: Times = np.empty(0, np.int64)

    def trigger(self, times: Times) -> None:
        self._triggers = np.union1d(self._triggers, times) if len(self._triggers) else times

    def next_row(self, after: int) -> int | None:
        if self.step:
            return None if after == NEVER else (after // self.step + 1) * self.step
        if self._heats:
            return self._heats.next_due()
        return int(self._triggers[0]) if len(self._triggers) else None

    def take(self, after: int, until: int) -> tuple[Times, Mask]:
        """The next block of row times, and which of them are ticks."""
        if self._every:
            first = (after // self.step + 1) * self.step
            times = np.arange(first, min(until + 1, first + BLOCK * self.step), self.step, dtype=np.int64)
            return times, times % self._every == 0
        if self._heats:
            times = self._heats.take(after, until, BLOCK)
        else:
            first, last = self._triggers.searchsorted([after, until], "right")
            last = min(last, first + BLOCK)
            times, self._triggers = self._triggers[first:last], self._triggers[last:]
        return times, np.ones(len(times), bool)
