"""Catches bad signals, for many tags and rows at once. A refused value counts as absent: the last good one holds."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import Flags, Floats, Mask, Times
from tagcast.config import Tag
from tagcast.reasons import InputFault, Reason
from tagcast.sentinels import HUGE, is_sentinel, without_sentinels
from tagcast.snapshot import by_name
from tagcast.streamer.inputs.statistics import FIELDS, TagStatistics
from tagcast.streamer.inputs.steps import StepDetector
from tagcast.streamer.inputs.stillness import StillnessDetector
from tagcast.times import MINUTE, NEVER

_CHANGES_FOR_SPIKES = 20  # before that, a tag's range says too little
_HELD_LAB_DELAYS = 5  # the longest that the last good value of a tag sent on change stands in for a bad one
_STEP_CADENCES = 1.5  # a jump is a step once a second sample has confirmed it
_LONGEST_SPIKE = 15 * MINUTE
_REST_CADENCES = 10  # after a flat spell this long, a jump is a setpoint's move
_TENFOLD = 10  # unless it is this large
_NEAR_RANGE = 0.1  # of a tag's range. Within that of its ends, a number on the list of sentinels is a reading
_ABSURD, _ABSURD_FACTOR = 1e9, 1e5  # a value above both, the second as a multiple of the largest so far
_NOWHERE = np.array([[np.inf], [-np.inf]])
_FEW = 1 / 3  # of the tags. When more than that stop moving together, the plant may just be at rest


class Flag(IntEnum):
    """An `InputFault`, or none, as a small number for arrays."""

    OK = 0
    BAD_QUALITY = 1
    OUT_OF_RANGE = 2
    SENTINEL = 3
    SPIKE = 4
    FROZEN = 5
    STALE = 6
    NO_DATA = 7
    OUTSIDE_WHAT_WAS_LEARNED = 8
    OUT_OF_LINE = 9
    STEP = 10
    JUST_BACK = 11
    CLOCK_SET_BACK = 12

    @property
    def fault(self) -> InputFault | None:
        return InputFault[self.name] if self else None

    def reason(self, tags: tuple[str, ...]) -> Reason:
        return Reason(InputFault[self.name], tags)


class CheckedRows(NamedTuple):
    """A row per time, a column per tag."""

    values: Floats
    stamps: Times
    flags: Flags
    lost: Mask  # the value has been held past its age limit
    cadence: Floats  # of each tag, as known before that row
    sizes: Floats  # of each spike
    steps: Floats  # see Readings
    rarities: Floats
    returns: Floats


class SignalChecks:
    """Checks the rows of some tags in order, and learns from them what is normal for each."""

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
        self._unstated = {key: np.isnan(given) for key, given in self._settings.items()}
        self._statistics = TagStatistics(len(tags))
        self._steps, self._stillness = StepDetector(len(tags)), StillnessDetector(len(tags))
        self._was_sound, self._was_frozen = np.zeros((2, len(tags)), bool)
        self.value = np.full(len(tags), np.nan)
        self.stamp, self._changed, self._suspect_since = (np.full(len(tags), NEVER) for _ in range(3))
        self._saved_habits: list[dict[str, float]] | None = None  # until the limits are drawn again
        self._draw_limits()

    def run(self, times: Times, values: Floats, stamps: Times, bad: Mask, running: Mask) -> CheckedRows:
        if not self._names:
            return CheckedRows(values, stamps, bad.astype(np.uint8), bad, *[values] * 5)
        parts, start = [], 0
        while start < len(times):
            rows = slice(start, start + self._statistics.room)
            start = rows.stop
            parts.append(self._run(times[rows], values[rows], stamps[rows], bad[rows], running[rows]))
        return parts[0] if len(parts) == 1 else CheckedRows(*map(np.concatenate, zip(*parts, strict=True)))

    def believable(self, column: int, values: Floats) -> Mask:
        """For samples that come too late for the checks in order."""
        low, high = self._usual[:, column]
        suspect = ((values < low) | (values > high)) & np.isfinite(self._jump[column])
        refused = self._refuse(values[:, None], slice(column, column + 1))[:, 0] > 0
        steered = (values >= self._steered[0, column]) & (values <= self._steered[1, column])
        return np.asarray(~refused & (steered | ~suspect))

    def longest_silence(self, column: int) -> float:
        return np.inf if self._on_change[column] else float(self._max_age[column])

    def snapshot(self) -> dict[str, dict[str, float]]:
        """By tag. A live sensor asks at every tick, while its habits change only at an update."""
        if self._saved_habits is None:
            self._saved_habits = _by_tag(self._habits())
        pairs = zip(self._saved_habits, _by_tag(self._held()), strict=True)
        return {tag: habits | held for tag, (habits, held) in zip(self._names, pairs, strict=True)}

    def restore(self, state: Mapping[str, Mapping[str, float]], rows: int) -> None:
        for name, array in (self._held() | self._habits()).items():
            for column, tag in enumerate(self._names):
                array[column] = state.get(tag, {}).get(name, array[column])
        self._statistics.rows = rows
        self._draw_limits()
        self._steps.draw_limits()

    def recall(self, names: Sequence[str], values: Floats) -> None:
        """Takes the last rows from before a restart, so that a tag that was frozen is still seen to be."""
        self._stillness.recall(by_name(values, names, self._names, np.nan))

    def _held(self) -> dict[str, NDArray[Any]]:
        return {"value": self.value, "stamp": self.stamp, "changed": self._changed}

    def _habits(self) -> dict[str, NDArray[Any]]:
        statistics = {name: getattr(self._statistics, name) for name in FIELDS}
        return statistics | self._steps.saved() | self._stillness.saved()

    @property
    def rows(self) -> int:
        return self._statistics.rows

    def _draw_limits(self) -> None:
        statistics = self._statistics
        self._saved_habits = None

        def chosen(key: str, learned: Floats) -> Floats:
            return np.where(self._unstated[key], learned, self._settings[key])

        span = statistics.high - statistics.low
        age = statistics.age_limit
        self._max_age = chosen(
            "max_age", np.where(self._on_change, np.minimum(age, _HELD_LAB_DELAYS * self._lab_delay), age)
        )
        self._max_flat = chosen("frozen_after", statistics.flat_limit)
        # A value that ends a gap is news for all the time since. A setpoint's silence is no gap.
        self._gap = np.where(self._on_change & ~statistics.is_lively, np.inf, chosen("max_age", age))
        self._jump = chosen("spike", np.where((statistics.changes >= _CHANGES_FOR_SPIKES) & (span > 0), span, np.inf))
        self._confirm = chosen(
            "step_after", np.fmax(_STEP_CADENCES * statistics.cadence, min(self._lab_delay / 2, _LONGEST_SPIKE))
        )
        learned = self._unstated["spike"]  # a stated jump is a spike wherever it lands
        self._usual = np.where(learned, [statistics.low - span, statistics.high + span], _NOWHERE)
        self._rest = np.where(learned, _REST_CADENCES * np.fmin(statistics.cadence, self._lab_delay + MINUTE), np.inf)
        self._seen = np.array([statistics.low - span * _NEAR_RANGE, statistics.high + span * _NEAR_RANGE])
        self._absurd = np.fmin(HUGE, np.maximum(_ABSURD, _ABSURD_FACTOR * np.maximum(-statistics.low, statistics.high)))
        bounds = np.array([self._limits, self._usual, without_sentinels(*self._seen)])
        self._plain = bounds[:, 0].max(axis=0), bounds[:, 1].min(axis=0)  # no value in here is refused, or a spike

    def _refuse(self, values: Floats, tags: slice = slice(None)) -> Flags:
        flags = np.zeros(values.shape, np.uint8)
        low, high = self._limits[:, tags]
        flags[(values < low) | (values > high)] = Flag.OUT_OF_RANGE
        novel = ~((values >= self._seen[0, tags]) & (values <= self._seen[1, tags]))
        if novel.any():
            wild = abs(values) >= self._absurd[tags]
            wild[novel] |= is_sentinel(values[novel])
            flags[novel & np.isinf(low) & wild] = Flag.SENTINEL
            flags[np.isnan(values)] = Flag.BAD_QUALITY
        return flags

    def _run(self, times: Times, raw: Floats, stamps: Times, bad: Mask, running: Mask) -> CheckedRows:
        now, statistics = times[:, None], self._statistics
        steered = (raw >= self._steered[0]) & (raw <= self._steered[1])
        flags, taken, values = self._accept(times, raw, steered, running)
        sizes = np.zeros_like(raw) if values is raw else np.where(flags == Flag.SPIKE, abs(raw - values), 0.0)
        stamps = _hold(stamps, taken, self.stamp)
        changes, intervals = values - _before(values, self.value), stamps - _before(stamps, self.stamp)
        empty = np.isnan(values)
        changed = np.maximum.accumulate(np.where(((changes != 0) | ~running[:, None]) & ~empty, now, NEVER))
        changed = np.where(changed > NEVER, changed, self._changed)
        lost, sound = (now - stamps > self._max_age) | empty, taken & ~steered
        if np.count_nonzero(bad) or np.count_nonzero(lost):
            flags[bad] = Flag.BAD_QUALITY
            fine = flags == Flag.OK
            lost &= ~(self._on_change & fine) | empty
            flags[fine & lost] = Flag.STALE
            flags[np.isnan(raw) & empty & ~bad] = Flag.NO_DATA
            sound &= flags == Flag.OK
        self._find_frozen(now, values, stamps, changed, sound, flags, lost)
        if not running.all():
            flags[~running] = bad[~running] * Flag.BAD_QUALITY  # a stopped line's readings say nothing of their health
        changes[np.isnan(changes) | steered] = 0
        is_frozen = flags == Flag.FROZEN
        thawed = _before(is_frozen, self._was_frozen) & ~is_frozen
        after_gap = (intervals > self._gap) | thawed
        returns = np.where(after_gap, changes, 0.0)
        sound &= flags == Flag.OK
        follows = sound & _before(sound, self._was_sound) & ~after_gap
        self._was_sound, self._was_frozen = sound[-1].copy(), is_frozen[-1].copy()
        steps, rarities = self._steps.find(
            values, changes, intervals / statistics.cadence, statistics.high - statistics.low, follows
        )
        steps[thawed] = 0  # it is just back
        cadence = np.full_like(raw, statistics.cadence)
        self.value, self.stamp, self._changed = values[-1].copy(), stamps[-1].copy(), changed[-1].copy()
        if statistics.see(values, stamps, changed):
            self._draw_limits()
            self._steps.update()
            self._stillness.update()
        return CheckedRows(values, stamps, flags, lost, cadence, sizes, steps, rarities, returns)

    def _accept(self, times: Times, raw: Floats, steered: Mask, running: Mask) -> tuple[Flags, Mask, Floats]:
        """What is refused and why, what is taken, and the value that holds at each row."""
        plain = (raw >= self._plain[0]) & (raw <= self._plain[1]) & (self._suspect_since == NEVER) & running[:, None]
        if plain.all():
            return np.zeros_like(raw, np.uint8), plain, raw
        flags = self._refuse(raw)
        flags[steered] = Flag.OK
        taken = (flags == Flag.OK) & running[:, None]  # a stop teaches nothing, and leaves no mark on the lags
        values = _hold(raw, taken, self.value)
        unusual = (values < self._usual[0]) | (values > self._usual[1])
        jumps = (abs(values - _before(values, self.value)) > self._jump) & unusual
        suspects = np.flatnonzero(jumps.any(axis=0) | (self._suspect_since > NEVER))
        if suspects.size:
            for column in suspects.tolist():
                spikes = self._find_spikes(column, times, raw[:, column], taken[:, column], steered[:, column])
                flags[spikes, column], taken[spikes, column] = Flag.SPIKE, False
            values = _hold(raw, taken, self.value)
        return flags, taken, values

    def _find_frozen(
        self, now: Times, values: Floats, stamps: Times, changed: Times, sound: Mask, flags: Flags, lost: Mask
    ) -> None:
        """Marks, in `flags` and `lost`, the tags that have stopped moving: wholly, or but for their noise."""
        learned = self._unstated["frozen_after"]
        flat = sound & (now - changed > self._max_flat) & ((values != 0) | ~learned)  # a dose rests at zero
        still = self._stillness.find(np.where(sound, values, np.nan), sound & (changed == now), flat) & learned
        if not np.count_nonzero(flat | still):
            return
        few = (flat | still).sum(axis=1, keepdims=True) <= max(_FEW * len(self._names), len(self._names) > 1)
        flags[flat | (still & few)] = Flag.FROZEN
        lost |= (flat | still) & few  # such a tag is better estimated from the others
        # Silence means unchanged, but no plant stands so still that not one tag has anything to send.
        outage = flat.any(axis=1) & (now[:, 0] - stamps.max(axis=1) > self._max_flat.min())
        flags[outage[:, None] & sound], lost[outage] = Flag.STALE, True

    def _find_spikes(self, column: int, times: Times, raw: Floats, taken: Mask, steered: Mask) -> list[int]:
        """Row by row, which is rare: only from one update of the statistics to the next, and only after a jump."""
        last, changed, since = self.value[column], self._changed[column], self._suspect_since[column]
        jump, (low, high) = self._jump[column], self._usual[:, column]
        spikes = []
        for row in np.flatnonzero(taken):
            time, value = times[row], raw[row]
            far = abs(value - last) > jump and (value < low or value > high) and not steered[row]
            rested = time - changed > self._rest[column] and abs(value - last) < _TENFOLD * max(abs(last), jump)
            if far and (since > NEVER or not rested):
                since = time if since == NEVER else since
                if time - since < self._confirm[column]:
                    spikes.append(int(row))
                    continue
            last, changed, since = value, changed if value == last else time, NEVER
        self._suspect_since[column] = since
        return spikes


def _by_tag(arrays: Mapping[str, NDArray[Any]]) -> list[dict[str, float]]:
    return [dict(zip(arrays, row, strict=True)) for row in np.array(list(arrays.values())).T.tolist()]


def _setting(given: float | bool | None) -> float:
    return np.nan if given is None else np.inf if given is False else float(given)


def _before(rows: NDArray[Any], last: NDArray[Any]) -> NDArray[Any]:
    """The row before each, `last` being that before the first."""
    return np.concatenate([last[None], rows[:-1]])


def _hold(new: NDArray[Any], taken: Mask, last: NDArray[Any]) -> NDArray[Any]:
    """`new` where taken, and elsewhere the last one that was."""
    if taken.all():
        return new
    rows = np.maximum.accumulate(np.where(taken, np.arange(1, len(new) + 1)[:, None], 0))
    return np.concatenate([last[None], new])[rows, np.arange(new.shape[1])]
