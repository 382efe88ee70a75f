"""Finds steps: changes of a tag that are far beyond its habit, whether they come at once or over many rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import Floats, Mask

_SPANS = np.array([1, 3, 6, 12, 24, 48])  # the time scales, in rows
# For each span, the changes in a batch. The largest in a batch is about three standard deviations, if they are normal.
_BATCH = np.maximum(200, 100 * _SPANS)[:, None]
_LEAST_CHANGES = (20 + 50 * (_SPANS - 1))[:, None]  # before a span is judged
_YOUNG_ROOM = 1.2  # times the limit
_BATCH_WEIGHT, _MOST_RISE = 0.2, 4
# The limit in standard deviations of the changes, if they are normal. A sudden fault is easier to see.
_DEVIATIONS = np.where(_SPANS == 1, 5.5, 4.3)[:, None]
_NORMAL_LARGEST, _TAIL_ROOM = 3.25, 2.0  # a largest change beyond that many deviations raises the limit, by this factor
_LARGEST_AMONG = np.maximum(512, 2 * _BATCH)  # the most changes for which that holds
_MOST_OF_RANGE = 0.5  # a change of this share of the range is a step even after a long silence
_COMMON, _SHARE_MEMORY = 0.02, 200  # steps that make up this share of so many recent changes are the tag's habit


class StepDetector:
    """Holds the habits of many tags, a row per span and a column per tag. They change only at `update`.

    A period between two updates in which a tag stepped teaches nothing, since a fault may have been creeping in
    before it was noticed. Otherwise each fault would excuse the next.
    """

    def __init__(self, tags: int) -> None:
        shape = len(_SPANS), tags
        self._largest, self._mean_square = np.zeros((2, *shape))  # of the changes in a usual batch
        self._batch_largest, self._batch_squares, self._batch_changes = np.zeros((3, *shape))
        self._period_largest, self._period_squares, self._period_changes = np.zeros((3, *shape))
        self._period_steps, self._step_share = np.zeros((2, tags))
        self._recent = np.full((tags, _SPANS[-1]), np.nan)
        self._unbroken = np.zeros(tags, np.int64)  # rows since the last step or gap. No span reaches across one
        self.draw_limits()

    def find(
        self, values: Floats, changes: Floats, intervals: Floats, tag_range: Floats, follows: Mask
    ) -> tuple[Floats, Floats]:
        """Each step's size, and that size over its limit. Both are 0 where there is no step.

        `changes` are from the row before, and took `intervals` times the tag's usual one. `follows` says where a row
        and the one before it are both sound, with no gap between.
        """
        moves = self._moves(values.T, changes.T, follows.T)
        largest = abs(moves).max(axis=2)
        steps, rarities = np.zeros_like(values), np.zeros_like(values)
        for tag in (largest > self._limits).any(axis=0).nonzero()[0].tolist():
            ratios = abs(moves[:, tag]) / self._limits[:, tag, None]
            # Like a random walk, a tag gets further in a longer time.
            is_far = abs(changes[:, tag]) > _MOST_OF_RANGE * tag_range[tag]
            ratios[0] /= np.where(is_far, 1, np.sqrt(np.fmax(intervals[:, tag], 1)))
            for row in np.flatnonzero((ratios > 1).any(axis=0)).tolist():
                scale = ratios[:, row].argmax()
                if ratios[scale, row] > 1:
                    steps[row, tag], rarities[row, tag] = moves[scale, tag, row], ratios[scale, row]
                    for place, span in enumerate(_SPANS):  # so that longer spans do not find it again
                        ratios[place, row + 1 : row + span] = moves[place, tag, row + 1 : row + span] = 0
                    self._unbroken[tag] = min(self._unbroken[tag], len(values) - 1 - row)
                    self._period_steps[tag] += 1
            largest[:, tag] = abs(moves[:, tag]).max(axis=1)
        self._period_largest = np.maximum(self._period_largest, largest)
        self._period_squares += np.vecdot(moves, moves)
        self._period_changes += (moves != 0).sum(axis=2)
        return steps, rarities

    def update(self) -> None:
        """Takes the period since the last update into the habits."""
        changes = self._period_changes[0]
        self._step_share += (self._period_steps - changes * self._step_share) / (changes + _SHARE_MEMORY)
        teaches = (self._period_steps == 0) | (self._step_share > _COMMON)
        # A period may overfill a batch, and the largest of n normal changes grows as the root of log n.
        growth = np.sqrt(np.log(np.maximum(changes, _LARGEST_AMONG)) / np.log(_LARGEST_AMONG))
        self._batch_largest = np.maximum(self._batch_largest, teaches * self._period_largest / growth)
        self._batch_squares += teaches * self._period_squares
        self._batch_changes += teaches * self._period_changes
        is_full = self._batch_changes >= _BATCH
        self._largest = np.where(is_full, _blend(self._largest, self._batch_largest), self._largest)
        self._mean_square = np.where(is_full, _blend(self._mean_square, self._batch_mean_square), self._mean_square)
        for batch in (self._batch_largest, self._batch_squares, self._batch_changes):
            batch[is_full] = 0
        for period in (self._period_largest, self._period_squares, self._period_changes, self._period_steps):
            period.fill(0)
        self.draw_limits()

    def draw_limits(self) -> None:
        """Until its first batch is full, a habit rests on few changes, and the limit leaves more room."""
        is_young = self._largest == 0
        largest = np.where(is_young, self._batch_largest, self._largest)
        deviation = np.sqrt(np.where(is_young, self._batch_mean_square, self._mean_square))
        tails = np.divide(largest, deviation, out=np.zeros_like(largest), where=deviation > 0)
        tails = np.maximum.accumulate(np.maximum(tails - _NORMAL_LARGEST, 0))  # longer spans have seen less
        limits = (_DEVIATIONS + _TAIL_ROOM * tails) * deviation
        limits = np.where(deviation > 0, limits, _TAIL_ROOM * largest)
        young_limits = np.where(self._batch_changes >= _LEAST_CHANGES, _YOUNG_ROOM * limits, np.inf)
        self._limits = np.where(is_young, young_limits, limits)

    def saved(self) -> dict[str, NDArray[Any]]:
        """The arrays that outlast a restart, by name. Call `draw_limits` after filling them."""
        by_span = {
            "largest": self._largest,
            "mean_square": self._mean_square,
            "batch_largest": self._batch_largest,
            "batch_squares": self._batch_squares,
            "batch_changes": self._batch_changes,
        }
        arrays = {"step_share": self._step_share}
        for name, rows in by_span.items():
            arrays |= {name if span == 1 else f"{name}_{span}": row for span, row in zip(_SPANS, rows, strict=True)}
        return arrays

    @property
    def _batch_mean_square(self) -> Floats:
        return self._batch_squares / np.maximum(self._batch_changes, 1)

    def _moves(self, values: Floats, changes: Floats, follows: Mask) -> Floats:
        """By span, tag and row: the change over that span. 0 where the tag did not change, or the span is broken.

        The arguments are by tag and row too: numpy is several times as quick along a long last axis.
        """
        count = values.shape[1]
        past = np.concatenate([self._recent, values], axis=1)
        self._recent = past[:, count:].copy()
        rows = np.arange(count)
        unbroken = rows - np.maximum.accumulate(np.where(follows, -1 - self._unbroken[:, None], rows), axis=1)
        self._unbroken = unbroken[:, -1].copy()
        moves: Floats = values - np.array([past[:, -span - count : -span] for span in _SPANS.tolist()])
        moves[unbroken * (changes != 0) < _SPANS[:, None, None]] = 0
        moves[0] = changes
        return moves


def _blend(usual: Floats, batch: Floats) -> Floats:
    """One batch counts for a few times the usual at most."""
    return np.where(usual > 0, usual + _BATCH_WEIGHT * (np.minimum(batch, _MOST_RISE * usual) - usual), batch)
