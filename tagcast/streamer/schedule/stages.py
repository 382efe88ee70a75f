"""The stages of a batch whose inputs keep moving while it runs. Each stage is learned, banded and scored on its own."""

import statistics
import zlib

import numpy as np

from tagcast.arrays import Times
from tagcast.snapshot import StagesState

_STARTS = np.array([0, 0.15, 0.35, 0.55, 0.75, 0.9])  # of the usual length. The last stage lasts to the batch's end
_LEAST_ROWS = 6  # a heat with fewer has a charge that may be revised, and no course
_RECENT = 9  # heats
_SLACK = 1.25  # the factor by which the usual length must change, since that rebuilds the models


def stage_starts(length: int) -> Times:
    """The ages at which the stages of a batch of this usual length start. None for a length of 0."""
    return np.unique((_STARTS * length).astype(np.int64)) if length else np.empty(0, np.int64)


class Stages:
    """Follows the heats that have lab results, and finds how long they usually run until their sample."""

    def __init__(self, state: StagesState | None = None) -> None:
        self.state = state or StagesState()

    @property
    def starts(self) -> Times:
        """Empty while most heats have no course."""
        return stage_starts(self.state.length)

    def follow(self, ages: Times) -> bool:
        """Takes the ages of one heat's rows up to its sample. Says whether the stages have changed."""
        before = self.state.length
        recent = [*self.state.recent, (len(ages), int(ages[-1]))][-_RECENT:]
        lengths = [length for rows, length in recent if rows >= _LEAST_ROWS]
        # It takes more to leave the stages than to keep them.
        has_course = 3 * len(lengths) > len(recent) if before else 2 * len(lengths) > len(recent)
        usual = statistics.median_high(lengths) if has_course else 0
        is_alike = before / _SLACK < usual < before * _SLACK
        self.state = StagesState(before if is_alike else usual, recent)
        return self.state.length != before

    def moments(self, ages: Times, start: int) -> Times:
        """Which of a heat's rows its result is learned with: one of each stage that it reached.

        The place in the stage differs from heat to heat, so that the stage's band holds throughout it.
        """
        share = zlib.crc32(str(start).encode()) / 2**32
        firsts = np.unique(ages.searchsorted(self.starts))
        firsts = firsts[firsts < len(ages)]
        return firsts + (share * np.diff(firsts, append=len(ages))).astype(np.int64)
