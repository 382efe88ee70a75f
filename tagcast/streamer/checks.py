"""Catches bad signals, for many tags and rows at once. A refused value counts as absent: the last good one holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.config import Tag
from tagcast.streamer.feed import NEVER, Floats, Mask, Times
from tagcast.streamer.habits import FIELDS, Habits
from tagcast.times import MINUTE

# What instruments and gateways send in place of a value.
SENTINELS = np.array([-(2**31), -999999, -99999, -32768, -32767, -9999, -999.25, -999, 9999, 32767, 65535, 99999,
                      999999, 2**31 - 1, 2**32 - 1])  # fmt: skip
HUGE = 1e18


class Flag(IntEnum):
    OK = 0
    BAD_QUALITY = 1
    OUT_OF_RANGE = 2
    SENTINEL = 3
    SPIKE = 4
    FROZEN = 5
    STALE = 6
    NO_DATA = 7
    OUTSIDE_WHAT_WAS_LEARNED = 8

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Checked:
    """A row per time, a column per tag."""

    values: Floats
    stamps: Times
    flags: NDArray[np.uint8]
    lost: Mask  # the value has been held past its age limit
    cadence: Floats  # of each tag, as known before that row


class Checks:
    def __init__(self, tags: Mapping[str, Tag], steered: Mapping[str, tuple[float, float]], lab_delay: int) -> None:
        """`steered` gives the limits inside which advice moves a tag: there it is never doubted."""
        self._names, self._lab_delay = list(tags), lab_delay
        anywhere, nowhere = (-np.inf, np.inf), (np.inf, -np.inf)
        self._limits = np.array([tag.limits or anywhere for tag in tags.values()]).reshape(-1, 2).T
        self._steered = np.array([steered.get(name, nowhere) for name in tags]).reshape(-1, 2).T
        self._on_change = np.array([tag.on_change for tag in tags.values()], bool)
        self._settings = {
            key: np.array([_setting(getattr(tag, key)) for tag in tags.values()])
            for key in ("max_age", "frozen_after", "spike", "step_after")
        }
        self._habits = Habits(len(tags))
        self.value = np.full(len(tags), np.nan)
        self.stamp, self._changed, self._suspect_since = (np.full(len(tags), NEVER) for _ in range(3))
        self._draw_limits()

    def run(self, times: Times, values: Floats, stamps: Times, bad: Mask, running: Mask) -> Checked:
        parts, start = [], 0
        while start < len(times):
            rows = slice(start, start := start + self._habits.room)
            parts.append(self._run(times[rows], values[rows], stamps[rows], bad[rows], running[rows]))
        return Checked(*(parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))))

    def believable(self, column: int, values: Floats) -> Mask:
        """For samples that come too late for the checks in order."""
        low, high = self._usual[:, column]
        suspect = ((values < low) | (values > high)) & np.isfinite(self._jump[column])
        refused = self._refuse(values[:, None], slice(column, column + 1))[:, 0] > 0
        steered = (values >= self._steered[0, column]) & (values <= self._steered[1, column])
        return np.asarray(~refused & (steered | ~suspect))

    def longest_silence(self, column: int) -> float:
        return np.inf if self._on_change[column] else float(self._max_age[column])

    def state(self) -> dict[str, list[float]]:
        kept = [self.value, self.stamp, self._changed, *(getattr(self._habits, name) for name in FIELDS)]
        return dict(zip(self._names, np.array(kept).T.tolist(), strict=True))

    def restore(self, state: Mapping[str, list[float]], rows: int) -> None:
        kept = [self.value, self.stamp, self._changed, *(getattr(self._habits, name) for name in FIELDS)]
        for column, name in enumerate(self._names):
            for array, number in zip(kept, state.get(name, ()), strict=False):
                array[column] = number
        self._habits.rows = rows
        self._draw_limits()

    @property
    def rows(self) -> int:
        return self._habits.rows

    def _draw_limits(self) -> None:
        habits = self._habits

        def chosen(key: str, learned: Floats) -> Floats:
            return np.where(np.isnan(self._settings[key]), learned, self._settings[key])

        span = habits.high - habits.low
        age = habits.age_limit
        self._max_age = chosen("max_age", np.where(self._on_change, np.minimum(age, 5 * self._lab_delay), age))
        self._max_flat = chosen("frozen_after", habits.flat_limit)
        self._jump = chosen("spike", np.where((habits.changes >= 20) & (span > 0), span, np.inf))
        self._confirm = chosen("step_after", np.fmax(1.5 * habits.cadence, min(self._lab_delay / 2, 15 * MINUTE)))
        stated = ~np.isnan(self._settings["spike"])  # a stated jump is a spike wherever it lands
        self._usual = np.where(stated, [[np.inf], [-np.inf]], [habits.low - span, habits.high + span])
        self._rest = np.where(stated, np.inf, 10 * np.fmin(habits.cadence, self._lab_delay + MINUTE))
        self._seen = np.array([habits.low - span / 10, habits.high + span / 10])
        self._absurd = np.fmin(HUGE, np.maximum(1e9, 1e5 * np.maximum(abs(habits.low), abs(habits.high))))

    def _refuse(self, values: Floats, tags: slice = slice(None)) -> NDArray[np.uint8]:
        flags = np.zeros(values.shape, np.uint8)
        low, high = self._limits[:, tags]
        flags[(values < low) | (values > high)] = Flag.OUT_OF_RANGE
        novel = ~((values >= self._seen[0, tags]) & (values <= self._seen[1, tags]))
        if novel.any():
            marker = SENTINELS[SENTINELS.searchsorted(values).clip(max=len(SENTINELS) - 1)] == values
            flags[novel & np.isinf(low) & (marker | (abs(values) >= self._absurd[tags]))] = Flag.SENTINEL
            flags[np.isnan(values)] = Flag.BAD_QUALITY
        return flags

    def _run(
        self, times: Times, raw: Floats, stamps: Times, bad: Mask, running: Mask
    ) -> tuple[Floats, Times, NDArray[np.uint8], Mask, Floats]:
        flags = self._refuse(raw)
        steered = (raw >= self._steered[0]) & (raw <= self._steered[1])
        flags[steered] = Flag.OK
        taken = (flags == Flag.OK) & running[:, None]  # a stop teaches nothing, and leaves no mark on the lags
        values = _hold(raw, taken, self.value)
        before = np.concatenate([self.value[None], values[:-1]])
        jumps = (abs(values - before) > self._jump) & ((values < self._usual[0]) | (values > self._usual[1]))
        if (suspects := np.flatnonzero(jumps.any(axis=0) | (self._suspect_since > NEVER))).size:
            for column in suspects.tolist():
                spikes = self._find_spikes(column, times, raw[:, column], taken[:, column], steered[:, column])
                flags[spikes, column], taken[spikes, column] = Flag.SPIKE, False
            values = _hold(raw, taken, self.value)
            before = np.concatenate([self.value[None], values[:-1]])
        now = times[:, None]
        stamps = _hold(stamps, taken, self.stamp)
        empty = np.isnan(values)
        moved = ((values != before) | ~running[:, None]) & ~empty
        changed = _hold(np.broadcast_to(now, raw.shape), moved, self._changed)
        flags[bad] = Flag.BAD_QUALITY
        fine = flags == Flag.OK
        lost = ((now - stamps > self._max_age) & ~(self._on_change & fine)) | empty
        flags[fine & (now - changed > self._max_flat) & ~steered] = Flag.FROZEN
        flags[fine & lost] = Flag.STALE
        flags[np.isnan(raw) & empty & ~bad] = Flag.NO_DATA
        cadence = np.broadcast_to(self._habits.cadence, raw.shape)
        self.value, self.stamp, self._changed = values[-1].copy(), stamps[-1].copy(), changed[-1].copy()
        if self._habits.see(values, stamps, changed):
            self._draw_limits()
        return values, stamps, flags, lost, cadence

    def _find_spikes(self, column: int, times: Times, raw: Floats, taken: Mask, steered: Mask) -> list[int]:
        """Row by row, which is rare: only from one update of the habits to the next, and only after a jump."""
        last, changed, since = self.value[column], self._changed[column], self._suspect_since[column]
        jump, (low, high) = self._jump[column], self._usual[:, column]
        spikes = []
        for row in np.flatnonzero(taken):
            time, value = times[row], raw[row]
            far = abs(value - last) > jump and (value < low or value > high) and not steered[row]
            rested = time - changed > self._rest[column] and abs(value - last) < 10 * max(abs(last), jump)
            if far and (since > NEVER or not rested):
                since = time if since == NEVER else since
                if time - since < self._confirm[column]:
                    spikes.append(int(row))
                    continue
            last, changed, since = value, changed if value == last else time, NEVER
        self._suspect_since[column] = since
        return spikes


def _setting(given: float | bool | None) -> float:
    return np.nan if given is None else np.inf if given is False else float(given)


def _hold(new: NDArray[Any], taken: Mask, last: NDArray[Any]) -> NDArray[Any]:
    """`new` where taken, and elsewhere the last one that was."""
    if taken.all():
        return new
    rows = np.maximum.accumulate(np.where(taken, np.arange(1, len(new) + 1)[:, None], 0))
    return np.concatenate([last[None], new])[rows, np.arange(new.shape[1])]
