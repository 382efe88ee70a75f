"""How a report names a sensor's times: by the plant's clock, by heat, or both."""

import bisect
from dataclasses import dataclass
from typing import Any

import numpy as np

from tagcast.report.trends.plant_time import PlantTime
from tagcast.report.trends.thinning import Columns
from tagcast.wording.insight import rough_duration


@dataclass(frozen=True)
class Timeline:
    """Names instants, periods and their lengths.

    >>> heats = Timeline(PlantTime(None), [0, 3_600_000], ["H1", "H2"])
    >>> heats.text(60_000), heats.period(0, 7_200_000)
    ('1970-01-01 00:01 (heat H1)', '1970-01-01 00:00 to 1970-01-01 02:00 (heats H1 to H2)')
    >>> undated = Timeline(heats.clock, heats.starts, heats.ids, dated=False)
    >>> undated.period(0, 3_600_000), undated.length([(0, 7_200_000)])
    ('heat H1', '2 heats')
    """

    clock: PlantTime
    starts: list[int]  # of the heats; none for a periodic sensor
    ids: list[str]
    dated: bool = True  # false where a file had no times, and those of the record only give its order

    @classmethod
    def of(cls, ticks: Columns, clock: PlantTime, dated: bool) -> "Timeline":
        """From the columns `time` and, if there is one, `heat`."""
        if "heat" not in ticks or not any(ticks["heat"]):
            return cls(clock, [], [])
        heats = ticks["heat"]
        first = np.append(True, heats[1:] != heats[:-1]) & heats.astype(bool)
        return cls(clock, ticks["time"][first].tolist(), heats[first].tolist(), dated)

    def text(self, time: int) -> str:
        return self.period(time, time)

    def period(self, start: int, end: int) -> str:
        """The end is when it was over, so a heat that starts then is not in it."""
        first, last = self._places(start, end)
        if last < 0:
            heats = ""
        elif first == last:
            heats = f"heat {self.ids[last]}"
        else:
            heats = f"heats {self.ids[max(first, 0)]} to {self.ids[last]}"
        if not self.dated:
            return heats or "before the first heat"
        times = self.clock.text(start) + (f" to {self.clock.text(end)}" if end != start else "")
        return f"{times} ({heats})" if heats else times

    def length(self, periods: list[tuple[int, int]]) -> str:
        """Of all these periods together."""
        if self.dated:
            return rough_duration(sum(end - start for start, end in periods))
        count = sum(last - first + 1 for first, last in (self._places(*each) for each in periods))
        return f"{count:,} heat{'s' * (count != 1)}"

    def for_charts(self, start: int, end: int) -> dict[str, Any]:
        """The same for `Timeline` of timeline.js."""
        return {"offsets": self.clock.offsets(start, end), "starts": self.starts, "ids": self.ids, "dated": self.dated}

    def _places(self, start: int, end: int) -> tuple[int, int]:
        """Those of the first and the last heat of a period; -1 before any."""
        return bisect.bisect_right(self.starts, start) - 1, bisect.bisect_right(self.starts, max(end - 1, start)) - 1
