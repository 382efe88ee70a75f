"""After the grade's tag has changed, the product follows only a dead time later. Until then it is of neither grade."""

import bisect
from collections.abc import Callable

import numpy as np

from tagcast.arrays import Mask, Times
from tagcast.streamer.status.track_record import CLEAR_MISS, TrackRecord, miss
from tagcast.times import HOUR, NEVER

_KEPT = 64  # changes
_RESPONSE_TIMES = 2  # of the slowest input: the grade's own dead time is not known, but is likely to be no longer
_LEAST = HOUR  # or the lab delay, if that is shorter
_ROOM = 1.5  # times the longest that a result has shown a change to take


class GradeChanges:
    """The recent changes of grade that moved the forecast by a material part of the band."""

    def __init__(self, lab_delay: int) -> None:
        self._least = min(lab_delay, _LEAST)
        self.recent: list[tuple[int, float]] = []  # when, and by how much the forecast moved; NaN if that is unknown

    def add(self, time: int, jump: float) -> None:
        self.recent = [*self.recent, (time, jump)][-_KEPT:]

    def under_way(self, times: Times, track_record: TrackRecord, reach: int, slowest: Callable[[], int]) -> Mask:
        """At which of these times the last change is not yet through. None takes longer than `reach`."""
        changed = self.recent[-1][0] if self.recent else NEVER
        if times[0] >= changed + reach or track_record.all_agree_since(changed, until=changed):
            return np.zeros(len(times), bool)
        length = max(self._least, _RESPONSE_TIMES * slowest(), _ROOM * self._longest_seen(track_record, reach))
        return times < changed + min(length, reach)

    def _longest_seen(self, track_record: TrackRecord, reach: int) -> int:
        """The longest time after a change for which every result was still nearer to the old grade."""
        longest, through = 0, set()
        for result in track_record.compared:
            place = bisect.bisect_right(self.recent, result.sampled, key=lambda change: change[0]) - 1
            if place < 0 or place in through:
                continue
            changed, jump = self.recent[place]
            shortfall = (result.issued[0].value - result.value) / jump
            if shortfall > 0.5 and miss(result) > CLEAR_MISS and result.sampled - changed < reach:
                longest = max(longest, result.sampled - changed)
            else:
                through.add(place)
        return longest
