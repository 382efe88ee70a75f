"""One tag's samples, from their arrival at any rate and in any order until they are read at set times."""

import math

import numpy as np

from tagcast.arrays import Floats, Mask, Times
from tagcast.snapshot import BufferState
from tagcast.times import NEVER

MAX_WAITING = 200_000  # samples, which bounds the memory
_SAVED = 3  # unread samples in a snapshot: enough for the next tick to find the tag's value


class SampleBuffer:
    """Holds one tag's samples until the rows that they belong to are read."""

    def __init__(self) -> None:
        self.value = np.nan  # the newest good sample read so far
        self.stamp = NEVER
        self.bad_stamp = NEVER  # the newest bad one
        self._times: Times = np.empty(0, np.int64)
        self._values: Floats = np.empty(0)
        self._added = NEVER
        self._new_times: list[int] = []
        self._new_values: list[float] = []

    def add(self, time: int, value: float) -> bool:
        """False when too many samples wait already."""
        if len(self._new_times) + len(self._times) >= MAX_WAITING:
            return False
        if math.isnan(value) and time == self._added:
            time += 1  # a status that turns bad often keeps the stamp of the last good value
        self._added = time
        self._new_times.append(time)
        self._new_values.append(value)
        return True

    def recover(self) -> None:
        """The link is back and has sent the tag's present value, whose stamp may be older than the outage."""
        times = self.waiting()
        good = np.isfinite(self._values)
        self._times, self._values = times[good], self._values[good]
        self.bad_stamp = NEVER

    @property
    def newest(self) -> int:
        return int(self.waiting().max(initial=self.stamp))

    def add_many(self, times: Times, values: Floats) -> None:
        if len(self._times):
            times, values = np.concatenate([self._times, times]), np.concatenate([self._values, values])
        if (times[1:] < times[:-1]).any():
            order = times.argsort(kind="stable")
            times, values = times[order], values[order]
        self._times, self._values = times, values

    def waiting(self) -> Times:
        if self._new_times:
            self.add_many(np.array(self._new_times, np.int64), np.array(self._new_values))
            self._new_times, self._new_values = [], []
        return self._times

    def snapshot(self) -> BufferState:
        times, values = self.waiting()[-_SAVED:].tolist(), self._values[-_SAVED:].tolist()
        return BufferState(self.value, self.stamp, self.bad_stamp, times, values)

    def restore(self, state: BufferState, now: float) -> None:
        """What is stamped after `now` is left out."""
        if max(state.stamp, state.bad_stamp) <= now:
            self.value, self.stamp, self.bad_stamp = state.value, state.stamp, state.bad_stamp
        for time, value in zip(state.times, state.values, strict=True):
            if time <= now:
                self.add(time, value)

    def late(self, read_until: int) -> tuple[Times, Floats]:
        """The samples stamped at a time that has been read already."""
        count = self.waiting().searchsorted(read_until, "right")
        return self._times[:count], self._values[:count]

    def read(self, at: Times) -> tuple[Floats, Times, Mask]:
        """At each time: the last good value, its stamp, and whether a bad sample has come since."""
        count = self.waiting().searchsorted(at[-1], "right")
        times, values = self._times[:count], self._values[:count]
        self._times, self._values = self._times[count:], self._values[count:]
        good = np.isfinite(values)
        bad_stamps: Times | int = self.bad_stamp
        if not good.all():
            bad = np.maximum(np.concatenate([[NEVER], times[~good]]), self.bad_stamp)
            bad_stamps = bad[bad.searchsorted(at, "right") - 1]
            self.bad_stamp = int(bad[-1])
            times, values = times[good], values[good]
        first = times.searchsorted(self.stamp)
        times = np.concatenate([[self.stamp], times[first:]])
        values = np.concatenate([[self.value], values[first:]])
        self.stamp, self.value = int(times[-1]), float(values[-1])
        index = times.searchsorted(at, "right") - 1
        stamps = times[index]
        return values[index], stamps, bad_stamps > stamps
