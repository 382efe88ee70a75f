"""Notices that the device behind a tag has set its clock back."""

from tagcast.times import MINUTE, NEVER

_DISORDER = MINUTE  # samples may overtake each other by this much
_STEADY = 0.1  # of the lag. A backlog's lag shrinks quickly, and that of a wrong clock stays
_CONVINCING = 3  # samples with one lag


class SourceClock:
    """Follows one tag's stamps. Once they go back, its new values would seem older than the one in use."""

    def __init__(self) -> None:
        self.doubted_from: int | None = None  # since this arrival, it is not known which value is the present one
        self._newest = self._newest_at = NEVER  # the newest stamp, and when it came
        self._lag: int | None = None  # of the stamps behind their arrival, since they went back
        self._steady, self._steady_at = 0, NEVER

    def start_from(self, stamp: int) -> None:
        self._newest = max(self._newest, stamp)

    def time_of(self, stamp: int, now: int) -> int:
        """The time under which to file a live sample: its stamp, or its arrival once the clock is plainly wrong."""
        lag = now - stamp
        if self._lag is not None and lag > _DISORDER and abs(lag - self._lag) <= _STEADY * self._lag:
            self._steady, self._steady_at = self._steady + (now > self._steady_at), now
            if self._steady >= _CONVINCING:
                self.doubted_from = None
                return now
        elif stamp >= self._newest:
            self._newest, self._newest_at, self._lag, self.doubted_from = stamp, now, None, None
        elif stamp < self._newest - _DISORDER and now > self._newest_at:
            self._lag, self._steady, self._steady_at = lag, 1, now
            self.doubted_from = self.doubted_from or now
        return stamp
