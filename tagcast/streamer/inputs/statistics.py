"""What is normal for each tag, judged by its own past: cadence, range, silences and flat spells."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import Floats, Mask, Times
from tagcast.times import NEVER

_PERIOD = 1024  # rows between updates. Counting rows keeps the result the same however they are cut into blocks.
_CADENCE_MEMORY = 256  # samples
_PARTS = 16  # blocks of rows that are held apart. A row on its own takes several times the memory
MEMORY = 10_000  # samples after which an old extreme has mostly faded
FIELDS = ("low", "high", "cadence", "samples", "changes", "silence", "flat", "stale_share", "frozen_share")

# The limits leave this much room, so that no honest tag of the benchmark's records breaks them often.
_SAMPLES_FOR_AGE = 6
_STALE_CADENCES, _STALE_SILENCES = 5, 2
_CHANGES_FOR_FLAT = 50
# A tag that never rests longer than this, or changes with most samples, is a measurement and not a setpoint.
_LIVELY_CADENCES = 8
_FROZEN_CADENCES, _FROZEN_FLATS = 12, 4
_MOST_RISE = 2  # times the longest spell so far, at one update: a spell just short of the limit may be a fault too
_COMMON, _SHARE_MEMORY = 0.05, 100  # spells over the limit that make up this share of so many are the tag's habit
_FROZEN_FLATS_OF_STEPPED = 50  # a tag that moves in steps, like a setpoint or an assay, may rest far longer


class TagStatistics:
    """Running statistics of many tags, an entry per tag."""

    def __init__(self, tags: int) -> None:
        self.rows = 0
        self.low, self.high = np.full(tags, np.nan), np.full(tags, np.nan)
        self.cadence = np.full(tags, np.nan)  # the usual time between samples
        self.samples, self.changes = np.zeros(tags), np.zeros(tags)
        self.silence = np.zeros(tags)  # the longest time between samples
        self.flat = np.zeros(tags)  # the longest time between changes
        self.stale_share, self.frozen_share = np.zeros((2, tags))  # of the recent spells: those over the limit
        self._seen: list[tuple[NDArray[Any], ...]] = []  # values, stamps and times of change

    @property
    def room(self) -> int:
        """Rows until the next update, which comes sooner while little is known: eight times for each doubling."""
        step = min(1 << max(self.rows.bit_length() - 4, 0), _PERIOD)
        return step - self.rows % step

    @property
    def age_limit(self) -> Floats:
        limit = np.maximum(_STALE_CADENCES * self.cadence, _STALE_SILENCES * self.silence)
        return np.where(self.samples >= _SAMPLES_FOR_AGE, limit, np.inf)

    @property
    def is_lively(self) -> Mask:
        return np.asarray((self.flat <= _LIVELY_CADENCES * self.cadence) | (2 * self.changes > self.samples))

    @property
    def flat_limit(self) -> Floats:
        of_lively = np.maximum(_FROZEN_FLATS * self.flat, _FROZEN_CADENCES * self.cadence)
        limit = np.where(self.is_lively, of_lively, _FROZEN_FLATS_OF_STEPPED * self.flat)
        return np.where(self.changes >= _CHANGES_FOR_FLAT, limit, np.inf)

    def see(self, values: Floats, stamps: Times, changed: Times) -> bool:
        """Takes at most `room` rows of accepted values. True when that led to an update."""
        due = len(values) == self.room
        self.rows += len(values)
        self._seen.append((values, stamps, changed))
        if len(self._seen) > _PARTS:
            self._seen = [tuple(map(np.concatenate, zip(*self._seen, strict=True)))]
        if due:
            values, stamps, changed = (np.concatenate(parts) for parts in zip(*self._seen, strict=True))
            self._seen = [(values[-1:], stamps[-1:], changed[-1:])]
            self._update(values, _gaps(stamps), _gaps(changed))
        return due

    def _update(self, values: Floats, silences: Times, flats: Times) -> None:
        count = (silences > 0).sum(axis=0)
        fade = count / (count + MEMORY)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        self.low = np.fmin(low, self.low + fade * (low - self.low))
        self.high = np.fmax(high, self.high + fade * (high - self.high))
        if not len(silences):
            return
        self.silence, self.stale_share = _longest(silences, self.silence * (1 - fade), self.age_limit, self.stale_share)
        self.flat, self.frozen_share = _longest(flats, self.flat * (1 - fade), self.flat_limit, self.frozen_share)
        middle = np.minimum(len(silences) - count // 2 - 1, len(silences) - 1)
        median = np.sort(silences, axis=0)[middle, np.arange(len(count))]
        past = np.minimum(self.samples, _CADENCE_MEMORY)
        weight = count / np.maximum(count + past, 1)
        blended = np.where(past > 0, self.cadence ** (1 - weight), 1) * np.maximum(median, 1) ** weight
        self.cadence = np.where(count > 0, blended.round(), self.cadence)
        self.samples += count
        self.changes += (flats > 0).sum(axis=0)


def _longest(spells: Times, longest: Floats, limit: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Takes new spells into each tag's longest normal one, and into the share of its spells that broke the limit.

    One that broke it was a fault, and must not excuse the next, unless such spells have become common.
    """
    count, broke = (spells > 0).sum(axis=0), spells > limit
    share = share + (broke.sum(axis=0) - count * share) / (count + _SHARE_MEMORY)
    normal = np.where(broke, 0, spells).max(axis=0)
    normal = np.where(np.isfinite(limit) & (longest > 0), np.minimum(normal, _MOST_RISE * longest), normal)
    seen = np.where(share > _COMMON, np.minimum(spells.max(axis=0), limit), normal)
    return np.maximum(longest, seen), share


def _gaps(times: Times) -> Times:
    """`NEVER` can only come before a tag's first time."""
    gaps: Times = times[1:] - times[:-1]
    return np.where(times[:-1] > NEVER, gaps, 0) if NEVER in times[0].tolist() else gaps
