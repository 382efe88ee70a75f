"""The service's two clocks. Each says which samples to believe, and when they arrived."""

from collections import Counter
from collections.abc import Collection

from tagcast.events import Sample
from tagcast.times import DAY, MINUTE, SECOND

AHEAD = 5 * MINUTE  # under the wall clock, an input stamped further ahead than this is refused
LEAP = 7 * DAY  # under the data clock, a longer leap is believed only once further stamps follow it
SKEW = 30 * SECOND  # a peer's clock that is off by more than this, and more than `every`, lowers the status
_FOLLOWERS = 3
_MAX_HELD = 100_000
FUTURE = "samples stamped far in the future"


class DataClock:
    """Time is the newest input's stamp. A lab result arrives at the clock's reading, and never moves it."""

    def __init__(self, inputs: Collection[str], counts: Counter[str], now: int | None, leap: int = LEAP) -> None:
        self.now = now
        self._inputs, self._counts, self._leap = frozenset(inputs), counts, leap
        self._held: list[Sample] = []
        self._stamps: set[int] = set()  # of the held inputs

    def take(self, sample: Sample) -> list[tuple[Sample, int]]:
        """The samples that can now be used, each with the clock's reading at its arrival."""
        stamp = sample.time if sample.tag in self._inputs else None
        if self.now is not None and (stamp is None or stamp <= self.now + self._leap):
            if self._held and stamp is None:
                return self._hold(sample)
            # The record has gone on where it was, so what leapt ahead was a wrong stamp.
            return [*self._release(self.now + self._leap), self._pass(sample)] if self._held else [self._pass(sample)]
        self._hold(sample)
        if stamp is None:
            return []
        self._stamps.add(stamp)
        if self.now is None:
            # A server's standing values may carry its start-up time, so only a live one starts the clock.
            return self._release(stamp + self._leap) if sample.kind == "live" and sample.value == sample.value else []
        near = [each for each in self._stamps if abs(each - stamp) <= self._leap]
        return self._release(max(near)) if len(near) > _FOLLOWERS else []

    def _hold(self, sample: Sample) -> list[tuple[Sample, int]]:
        if len(self._held) < _MAX_HELD:
            self._held.append(sample)
        else:
            self._counts["samples dropped"] += 1
        return []

    def _release(self, until: int) -> list[tuple[Sample, int]]:
        kept = [each for each in self._held if each.tag not in self._inputs or (each.time or 0) <= until]
        self._counts[FUTURE] += len(self._held) - len(kept)
        if self.now is None:
            stamps = [each for each in kept if each.tag in self._inputs and each.time is not None]
            standing = [each.time or 0 for each in stamps if each.kind == "initial" and each.value == each.value]
            self.now = max(standing, default=stamps[-1].time)
        self._held, self._stamps = [], set()
        return [self._pass(sample) for sample in kept]

    def _pass(self, sample: Sample) -> tuple[Sample, int]:
        assert self.now is not None
        if sample.time is not None and sample.time > self.now and sample.tag in self._inputs:
            self.now = sample.time
        return sample, self.now
