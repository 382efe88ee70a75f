"""Finds tags that are stuck but for their noise: they waver, and far less than they do even in quiet times."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import Floats, Mask

STILL = 0.3  # of the range that a tag covers in its quiet spells
# The time scales, in rows. Each is at most twice the one before, whose ranges it is built from.
_SPANS, _JUDGED_FROM = (2, 4, 6, 12, 24, 48, 96, 192), 2
_LEAST_IN_SPAN = 4.5  # changes. The range of fewer values is often small by chance
_NOISE = 0.7  # see _is_noise
_RISE_ROWS = 1500  # over which the habit of a quiet spell follows livelier times
# Its fall over 256 rows. A tag that is still most of the time has become calmer, but that is believed only slowly.
_FALL, _FALL_WHILE_STILL, _FALL_ROWS = 0.7, 0.98, 256


class StillnessDetector:
    """Holds the habits of many tags, a row per span and a column per tag. They change only at `update`.

    A period between two updates in which a tag was frozen does not show how quiet it can be.
    """

    def __init__(self, tags: int) -> None:
        self._quiet = np.zeros((len(_SPANS) - _JUDGED_FROM, tags))  # the range in a quiet spell
        self._recent = np.full((_SPANS[-1] - 1, tags), np.nan)
        self._period_quiet = np.full(self._quiet.shape, np.nan)
        self._period_changes, self._period_still = np.zeros((2, tags))
        self._period_flat, self._is_still = np.zeros((2, tags), bool)
        self._period_rows = 0

    def find(self, values: Floats, changed: Mask, flat: Mask) -> Mask:
        """Where a tag is still. Values are NaN where it was not read, and `flat` is where it has frozen wholly."""
        count = len(values)
        past = np.concatenate([self._recent, np.where(flat, np.nan, values)])
        self._recent = past[count:].copy()
        ranges = _ranges(past, count)
        least = np.fmin.reduce(ranges, axis=2)
        still = np.zeros_like(flat)
        tags = (least < STILL * self._quiet).any(axis=0).nonzero()[0]
        if tags.size:
            ranges = ranges[:, tags].mT
            narrow = (ranges > 0) & (ranges < STILL * self._quiet[:, None, tags])
            # A spell starts with plain noise, and lasts for as long as the tag keeps to a narrow range.
            noisy = (narrow & _is_noise(past[:, tags], ranges)).any(axis=0)
            rows = np.arange(count)[:, None]
            last_noisy = np.maximum.accumulate(np.where(noisy, rows, np.where(self._is_still[tags], -1, -2)))
            still[:, tags] = last_noisy > np.maximum.accumulate(np.where(narrow.any(axis=0), -2, rows))
            self._period_still += still.sum(axis=0)
        self._is_still = still[-1].copy()
        self._period_quiet = np.fmin(self._period_quiet, least)
        self._period_changes += changed.sum(axis=0)
        self._period_flat |= flat.any(axis=0)
        self._period_rows += count
        return still

    def update(self) -> None:
        """Takes the period since the last update into the habits."""
        rows, quiet = self._period_rows, self._quiet
        seen = np.where(np.isnan(self._period_quiet), quiet, self._period_quiet)
        in_doubt = self._period_flat | (self._period_still > 0)
        fall = np.where(self._period_still > rows / 2, _FALL_WHILE_STILL, np.where(in_doubt, 1, _FALL))
        fallen = np.maximum(seen, quiet * fall ** (rows / _FALL_ROWS))
        risen = quiet + (seen - quiet) * min(rows / _RISE_ROWS, 1)
        self._quiet = np.where(seen > quiet, risen, fallen)
        in_span = np.array(_SPANS[_JUDGED_FROM:])[:, None] * self._period_changes / rows
        self._quiet[(in_span > 0) & (in_span < _LEAST_IN_SPAN) & ~in_doubt] = 0
        self._period_quiet.fill(np.nan)
        for period in (self._period_changes, self._period_still, self._period_flat):
            period.fill(0)
        self._period_rows = 0

    def saved(self) -> dict[str, NDArray[Any]]:
        """The arrays that outlast a restart, by name."""
        return {f"quiet_{span}": row for span, row in zip(_SPANS[_JUDGED_FROM:], self._quiet, strict=True)}

    def recall(self, values: Floats) -> None:
        """Takes the last rows from before a restart."""
        self._recent = np.concatenate([self._recent, values])[-len(self._recent) :]


def _ranges(past: Floats, count: int) -> Floats:
    """By judged span, tag and row, for the last `count` rows: the range that the tag has covered."""
    ranges = np.empty((len(_SPANS) - _JUDGED_FROM, past.shape[1], count))
    low = high = np.ascontiguousarray(past)
    covered = 1
    for place, span in enumerate(_SPANS, -_JUDGED_FROM):
        shift, covered = span - covered, span
        low, high = np.minimum(low[shift:], low[:-shift]), np.maximum(high[shift:], high[:-shift])
        if place >= 0:
            ranges[place] = (high[-count:] - low[-count:]).T
    return ranges


def _is_noise(past: Floats, ranges: Floats) -> Mask:
    """By span, for the last rows of `past`: whether a tag only goes to and fro. A calm process still wanders.

    In n changes, a random walk travels about half the root of n times its range, and noise much further.
    """
    moves = np.nan_to_num(abs(np.diff(past, axis=0, prepend=np.nan)))
    totals, count = np.cumsum([moves, moves > 0], axis=1), ranges.shape[1]
    in_spans = [totals[:, -count:] - totals[:, 1 - span - count : 1 - span] for span in _SPANS[_JUDGED_FROM:]]
    travelled, changes = np.swapaxes(in_spans, 0, 1)
    return np.asarray(travelled >= _NOISE * np.sqrt(changes) * ranges)
