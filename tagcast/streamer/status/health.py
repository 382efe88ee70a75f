"""The health of each watched tag: its fault, since when, and whether that lowers the status."""

import numpy as np

from tagcast.arrays import Times
from tagcast.events import HealthChange
from tagcast.streamer.inputs import Flag
from tagcast.streamer.status.doubts import WeighedFaults
from tagcast.times import NEVER


class InputHealth:
    """Follows the faults row by row, and tells where they change."""

    def __init__(self, tags: list[str]) -> None:
        self._tags = tags
        self.flags = np.zeros(len(tags), np.uint8)
        self.material = np.zeros(len(tags), bool)
        self.since = np.full(len(tags), NEVER)

    def follow(self, times: Times, faults: WeighedFaults) -> list[HealthChange]:
        changes = []
        if np.count_nonzero(faults.flags) or np.count_nonzero(self.flags):
            for row, column in np.argwhere(faults.flags != np.vstack([self.flags, faults.flags[:-1]])).tolist():
                self.since[column] = times[row]
                changes.append(HealthChange(int(times[row]), self._tags[column], Flag(faults.flags[row, column]).fault))
            self.flags, self.material = faults.flags[-1].copy(), faults.material[-1].copy()
        return changes
