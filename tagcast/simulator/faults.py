"""What can go wrong in a simulated plant, and when."""

import math
from collections.abc import Iterable
from typing import Any

from tagcast.errors import UserError
from tagcast.simulator.chance import stream
from tagcast.times import DAY, HOUR, MINUTE

FAULTS = ("stuck", "spike", "bad-quality", "stop", "lab-typo", "late-lab", "missing-lab")

# The mean time between episodes, then the shortest and the longest one.
_EPISODES = {
    "stuck": (3 * DAY, 2 * HOUR, 8 * HOUR),
    "spike": (DAY, MINUTE, 3 * MINUTE),
    "bad-quality": (2 * DAY, 10 * MINUTE, 2 * HOUR),
    "stop": (4 * DAY, HOUR, 6 * HOUR),
}
_TYPO_SHARE, _LATE_SHARE, _MISSING_SHARE = 0.02, 0.05, 0.05  # of lab results: a few a month show each


class _Episodes:
    """The timetable of one fault. An episode touches at least one row, however far apart the rows are."""

    def __init__(self, seed: int, fault: str, start: int) -> None:
        self._rng = stream(seed, fault)
        self._gap, self._shortest, self._longest = _EPISODES[fault]
        self._plan(start)

    def _plan(self, after: float) -> None:
        self._begin = after + self._rng.exponential(self._gap)
        self._end = self._begin + self._rng.uniform(self._shortest, self._longest)
        self.pick = int(self._rng.integers(1 << 30))  # decides the tag that is hit
        self._seen = False

    def cover(self, time: int) -> bool:
        if self._seen and time >= self._end:
            self._plan(self._end)
        self._seen = time >= self._begin
        return self._seen


class Faults:
    """Spoils readings and lab results. The timetable depends on the seed alone, whichever faults are on."""

    def __init__(self, names: Iterable[str], seed: int, start: int) -> None:
        self.switch(names)
        self._episodes = {fault: _Episodes(seed, fault, start) for fault in _EPISODES}
        self._seed = seed
        self._lab_streams: dict[str, Any] = {}
        self._held: dict[int, float] = {}

    def switch(self, names: Iterable[str]) -> None:
        """From now on, these faults are on and the others off. `all` stands for every one."""
        wanted = set(names)
        unknown = wanted - {*FAULTS, "all"}
        if unknown:
            raise UserError(f"there is no fault {min(unknown)!r}; choose from {', '.join(FAULTS)} or all")
        self.on = frozenset(FAULTS if "all" in wanted else wanted)

    def _strikes(self, fault: str, time: int) -> bool:
        return self._episodes[fault].cover(time) and fault in self.on

    def stopped(self, time: int) -> bool:
        return self._strikes("stop", time)

    def spoil_readings(self, time: int, values: list[float], instruments: list[int]) -> None:
        """Changes a row in place. Only the instruments stick or spike; any tag can have bad quality."""
        if self._strikes("stuck", time):
            at = instruments[self._episodes["stuck"].pick % len(instruments)]
            values[at] = self._held.setdefault(at, values[at])
        else:
            self._held.clear()
        if self._strikes("spike", time):
            upward, which = divmod(self._episodes["spike"].pick, len(instruments))
            at = instruments[which]
            values[at] = round(values[at] * (1.8 if upward % 2 else 0.3), 3)
        if self._strikes("bad-quality", time):
            values[self._episodes["bad-quality"].pick % len(values)] = math.nan

    def spoil_lab(self, tag: str, value: float, delay: int) -> tuple[float, int] | None:
        """The result as it is reported, and its delay; None if it never comes."""
        if tag not in self._lab_streams:
            self._lab_streams[tag] = stream(self._seed, f"faults of {tag}")
        typo, slip, late, lateness, missing = self._lab_streams[tag].random(5).tolist()
        if "lab-typo" in self.on and typo < _TYPO_SHARE:
            value = round(value * (10 if slip < 0.5 else 0.1), 6)
        if "late-lab" in self.on and late < _LATE_SHARE:
            delay += round(120 + 360 * lateness) * MINUTE
        return None if "missing-lab" in self.on and missing < _MISSING_SHARE else (value, delay)
