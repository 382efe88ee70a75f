"""Compares how each tag moves with its habit: a step far beyond it, or noise where there used to be movement."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import Floats, Mask

STEP = 1.6  # times the usual largest step. For normal steps that is 4.7 standard deviations
_BATCH = 200  # changes. The largest of that many is about their 99.5th percentile
_LEAST_CHANGES = 20
_BATCH_WEIGHT = 0.2
_MOST_OF_RANGE = 0.5  # a step of this share of the range is unusual even after a long silence

STILL = 0.3  # of the range that a tag covers in its quiet spells
# Rows over which the range is taken. Each is at most twice the one before, which it is built from.
_SPANS, _JUDGED_FROM = (2, 4, 6, 12, 24, 48, 96, 192), 2
_LEAST_IN_SPAN = 4.5  # changes. The range of fewer values is often small by chance
_RISE_ROWS = 1500  # over which the habit of a quiet spell follows livelier times
# Its fall over 256 rows. A spell that still lasts must not excuse itself before the models have given the tag up.
_FALL, _FALL_WHILE_STILL, _FALL_ROWS = 0.7, 0.98, 256


class MovementHabits:
    """The habits of many tags, an entry per tag. They change only at `update`."""

    # What has been seen since the last update:
    _period_largest: Floats
    _period_changes: Floats
    _period_quiet: Floats
    _period_rows: int

    def __init__(self, tags: int) -> None:
        self._largest = np.zeros(tags)  # the usual largest step of a batch
        self._batch_largest, self._batch_changes = np.zeros(tags), np.zeros(tags)
        self._quiet = np.zeros((len(_SPANS) - _JUDGED_FROM, tags))  # by span: the range in a quiet spell
        self._recent = np.full((_SPANS[-1] - 1, tags), np.nan, order="F")
        self._is_still = np.zeros(tags, bool)
        self._start_period()
        self.draw_limits()

    def steps(self, changes: Floats, intervals: Floats, span: Floats) -> Floats:
        """The changes that are unusual, and 0 for the others. `intervals` are in the tags' usual ones."""
        sizes = abs(changes)
        self._period_largest = np.maximum(self._period_largest, sizes.max(axis=0))
        self._period_changes += (sizes > 0).sum(axis=0)
        if not np.count_nonzero(large := sizes > self._step_limit):
            return np.zeros_like(changes)
        # Like a random walk, a tag gets further in a longer time.
        limit = np.fmin(self._step_limit * np.sqrt(np.fmax(intervals, 1)), _MOST_OF_RANGE * span)
        return np.where(large & (sizes > limit), changes, 0.0)

    def stillness(self, values: Floats) -> Mask:
        """Where a tag wavers, but far less than it ever does. Values are NaN where the tag was not read."""
        count = len(values)
        rows = np.concatenate([self._recent, values])
        self._recent, self._period_rows = rows[count:], self._period_rows + count
        # All tags in one line, which is quicker. A span that reaches into the tag before ends among the old rows.
        low = high = rows.ravel("F")
        lines, covered = np.empty((len(_SPANS) - _JUDGED_FROM, rows.size)), 1
        for place, span in enumerate(_SPANS, -_JUDGED_FROM):
            shift, covered = span - covered, span
            low, high = np.minimum(low[shift:], low[:-shift]), np.maximum(high[shift:], high[:-shift])
            if place >= 0:
                np.subtract(high, low, lines[place, span - 1 :])
        ranges = lines.reshape(len(lines), *rows.shape[::-1])[:, :, -count:]
        least, limits = np.fmin.reduce(ranges, axis=2), STILL * self._quiet
        self._period_quiet = np.fmin(self._period_quiet, least)
        still = np.zeros_like(values, bool)
        if np.count_nonzero(least < limits):
            still = np.logical_or.reduce((ranges > 0) & (ranges < limits[:, :, None])).T
        self._is_still = still[-1]
        return still

    def update(self) -> None:
        """Takes what was seen since the last update into the habits."""
        self._batch_largest = np.maximum(self._batch_largest, self._period_largest)
        self._batch_changes = self._batch_changes + self._period_changes
        if (full := self._batch_changes >= _BATCH).any():
            # A fault counts only up to the limit that it broke, or one would excuse the next.
            blended = self._largest + _BATCH_WEIGHT * (
                np.minimum(self._batch_largest, 2 * self._step_limit) - self._largest
            )
            self._largest = np.where(full, np.where(self._largest > 0, blended, self._batch_largest), self._largest)
            self._batch_largest, self._batch_changes = self._batch_largest * ~full, self._batch_changes * ~full
        seen, rows = np.where(np.isnan(self._period_quiet), self._quiet, self._period_quiet), self._period_rows
        risen = self._quiet + (seen - self._quiet) * min(rows / _RISE_ROWS, 1)
        fallen = self._quiet * np.where(self._is_still, _FALL_WHILE_STILL, _FALL) ** (rows / _FALL_ROWS)
        self._quiet = np.where(seen > self._quiet, risen, np.maximum(seen, fallen))
        in_span = np.array(_SPANS[_JUDGED_FROM:])[:, None] * self._period_changes / rows
        self._quiet[(in_span > 0) & (in_span < _LEAST_IN_SPAN)] = 0
        self._start_period()
        self.draw_limits()

    def draw_limits(self) -> None:
        young = np.where(self._batch_changes >= _LEAST_CHANGES, self._batch_largest, np.inf)
        self._step_limit = STEP * np.where(self._largest > 0, self._largest, young)

    def saved(self) -> dict[str, NDArray[Any]]:
        """The arrays that outlast a restart, by name. Call `draw_limits` after filling them."""
        steps = {"largest": self._largest, "batch_largest": self._batch_largest, "batch_changes": self._batch_changes}
        return steps | {f"quiet_{span}": row for span, row in zip(_SPANS[_JUDGED_FROM:], self._quiet, strict=True)}

    def recall(self, values: Floats) -> None:
        """Takes the last rows from before a restart."""
        self._recent = np.concatenate([self._recent, values])[-len(self._recent) :]

    def _start_period(self) -> None:
        self._period_largest, self._period_changes = np.zeros((2, len(self._largest)))
        self._period_quiet, self._period_rows = np.full(self._quiet.shape, np.nan), 0
