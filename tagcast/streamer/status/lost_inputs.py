"""Keeps the loss of an input that mattered in doubt for a while, though the models soon learn to do without it."""

import numpy as np

from tagcast.arrays import runs
from tagcast.streamer.inputs import Readings
from tagcast.streamer.status.doubts import WeighedFaults
from tagcast.times import HOUR

_LONGEST, _LAB_DELAYS = 12 * HOUR, 12  # whichever is shorter


class LostInputs:
    """With a quick lab, a stuck instrument would otherwise be `good` again before anyone had seen its name."""

    def __init__(self, names: tuple[str, ...], lab_delay: int) -> None:
        self._names, self._length = names, min(_LONGEST, _LAB_DELAYS * lab_delay)
        self.doubted_until: dict[str, int] = {}  # by input

    def follow(self, readings: Readings, faults: WeighedFaults) -> WeighedFaults:
        """Takes all rows in order."""
        if not self.doubted_until and not np.count_nonzero(readings.lost):
            return faults
        lost = readings.lost & (faults.flags[:, : len(self._names)] > 0)
        self.doubted_until = {
            name: until
            for name, until in self.doubted_until.items()
            if name in self._names and lost[0, self._names.index(name)]
        }
        material = faults.material.copy()
        for column in np.flatnonzero(lost.any(axis=0)).tolist():
            name = self._names[column]
            for start, end in runs(lost[:, column]):
                times, counts = readings.times[start:end], material[start:end, column]
                if not lost[start, column]:
                    self.doubted_until.pop(name, None)
                    continue
                if name not in self.doubted_until and counts.any():
                    self.doubted_until[name] = int(times[counts.argmax()]) + self._length
                if name in self.doubted_until:
                    until = self.doubted_until[name]
                    counts |= (times >= until - self._length) & (times < until)
        return WeighedFaults(faults.flags, material)
