"""The schedule of a continuous process."""

import numpy as np

from tagcast.arrays import Mask, Times
from tagcast.config import SensorConfig
from tagcast.events import Action, LabResult
from tagcast.models.online import lag_edges
from tagcast.streamer.schedule.base import Placement, Schedule
from tagcast.times import MINUTE, NEVER, SECOND

_ROWS_PER_LAB_DELAY = 30  # a sample time is seldom known more closely than that
_MOST_ROWS_PER_TICK = 60
_GAP_CADENCES = 10  # rows that lie further apart than this, and than the lab delay, have an outage between them


class Periodic(Schedule):
    """Ticks come at whole multiples of `every`. Without that, they come when the caller says, as at a file's rows."""

    holds_forecast = False
    has_lags = True

    def __init__(self, config: SensorConfig) -> None:
        super().__init__()
        self._config = config
        self.step = _row_step(config.every, config.lab_delay) if config.every else 0
        self._given: Times = np.empty(0, np.int64)

    def next_row(self, after: int) -> int | None:
        if self.step:
            return None if after == NEVER else (after // self.step + 1) * self.step
        return int(self._given[0]) if len(self._given) else None

    def take(self, after: int, until: int, most: int) -> tuple[Times, Mask]:
        if self._config.every:
            first = (after // self.step + 1) * self.step
            times = np.arange(first, min(until + 1, first + most * self.step), self.step, dtype=np.int64)
            return times, times % self._config.every == 0
        start, end = self._given.searchsorted([after, until], "right")
        end = min(end, start + most)
        times, self._given = self._given[start:end], self._given[end:]
        return times, np.ones(len(times), bool)

    def add_ticks(self, times: Times) -> None:
        if not self.step:
            # `union1d` hashes, which would add 5% to a replay.
            given = np.sort(np.concatenate([self._given, times]), kind="stable")
            self._given = given[np.diff(given, prepend=given[:1] - 1) > 0]

    def lag_edges(self, cadence: int) -> Times:
        config = self._config
        dead_times = [each.dead_time for each in config.moves] + [each.dead_time for each in config.known.values()]
        return lag_edges(cadence, config.lab_delay, 2 * max(filter(None, dead_times), default=0))

    def place(self, result: LabResult, has_time: bool) -> Placement | None:
        return Placement(result.sampled, result.sampled)

    def place_entry(self, action: Action, now: int) -> tuple[int | None, str | None]:
        return action.start, None

    def row_serves(self, row_time: int, cadence: float, time: int) -> bool:
        silence = time - row_time
        return not (silence > self._config.lab_delay and silence > _GAP_CADENCES * cadence)  # a cadence may be NaN


def _row_step(every: int, lab_delay: int) -> int:
    """The time between rows: finer than the ticks, so that a sample between two ticks finds its own inputs."""
    wanted = min(MINUTE, max(SECOND, lab_delay // _ROWS_PER_LAB_DELAY))
    steps = [every // parts for parts in range(1, _MOST_ROWS_PER_TICK + 1) if every % parts == 0]
    return next((step for step in steps if step <= wanted), steps[-1])
