"""The last results, as arrays. Every fit is a function of these, which is what lets a restart pick up where it was."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats

WINDOW = 1024  # results that are held: the most that any fit sees
HISTORY = 1536  # results that a rebuild needs: those of a fit, and the longest wait for the next
_SLACK = 96  # rows of room made at a time
_FURTHEST = 1e38  # that single precision holds
_DRIFT_ONSET = 5  # a drift is noticed some results after it began

# The columns of `levels` and `levels_then`
LAST, PREVIOUS, FAST, SLOW, GREY = range(5)
LEVELS = 5
FAST_GAIN, SLOW_GAIN = 0.3, 0.08  # the lab's level is averaged over about 3 and 12 results


@dataclass(frozen=True, slots=True)
class TrainingSet:
    """What models learn from: a row per result, in order of arrival.

    Rows never change once written, so a fit may read them at leisure.
    """

    # The profiles, with lost inputs filled in. They are most of a sensor's memory, so they are held in two parts:
    present: Floats  # each input's value at the time
    departures: NDArray[np.floating]  # and its profile less that value, for which single precision is enough
    times: NDArray[np.int64]  # of the samples
    values: Floats  # a result far from its forecast is pulled towards it
    reported: Floats  # not pulled
    confirms: NDArray[np.bool_]  # this result showed that the one before was no outlier
    newest: NDArray[np.bool_]  # no later sample had arrived before it
    unseen: NDArray[np.int64]  # results that arrived between the issue of its forecast and itself
    levels: Floats  # the lab's recent levels once this result was in
    levels_then: Floats  # the same when its forecast was issued
    trust: Floats  # lower where inputs were lost
    lost: NDArray[np.bool_]  # a column per input: its profile is an estimate
    retired: NDArray[np.bool_]  # a column per input: it has been lost for so long that the models do without it
    left_out: NDArray[np.bool_]  # the same: it is retired and not expected back, so fits leave it out
    since_drift: NDArray[np.int64]  # results since a drift was noticed; 0 at the one that showed it
    since_change: NDArray[np.int64]  # results since an input appeared, was left out, or came back from that
    unsettled: NDArray[np.bool_]  # a retired input came back not long ago
    errors: Floats  # of each member's issued forecast; NaN where it issued none
    # Once this result was in:
    arrivals: NDArray[np.int64]  # the latest arrival
    latest_samples: NDArray[np.int64]
    offsets: Floats  # from the scale of `values` to the lab's

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "TrainingSet":
        return TrainingSet(*[getattr(self, name)[rows] for name in self.__slots__])

    @property
    def columns(self) -> int:
        """Of a profile."""
        return int(self.departures.shape[2])

    def profiles(self, rows: slice | NDArray[np.intp] = slice(None)) -> Floats:
        profiles: Floats = self.departures[rows].astype(float)
        profiles += self.present[rows, :, None]
        return profiles

    def with_profiles(self, profiles: Floats) -> "TrainingSet":
        return replace(self, present=profiles[:, :, 0], departures=profiles - profiles[:, :, :1])

    @property
    def drift(self) -> NDArray[np.bool_]:
        """Where a drift was noticed."""
        noticed: NDArray[np.bool_] = self.since_drift == 0
        return noticed

    def targets(self) -> Floats:
        """The values to fit, with the benefit of hindsight on what was an outlier."""
        return np.where(np.append(self.confirms[1:], False), self.reported, self.values)

    def weights(self, half_life: float, past_drift: float = 1.0) -> Floats:
        """How much each row counts. Those from before the latest drift count `past_drift` times as much."""
        weights: Floats = np.exp2(np.arange(1 - len(self), 1) / half_life) * self.trust
        drifts = np.flatnonzero(self.drift)
        if drifts.size:
            weights[: max(0, drifts[-1] - _DRIFT_ONSET)] *= past_drift
        return weights

    def latest(self, known: NDArray[np.int64], count: int) -> NDArray[np.intp]:
        """For each number of `known` rows, the `count` latest samples among them, newest first.

        Where there are too few, the oldest is repeated.
        """
        rows = np.flatnonzero(self.newest)
        if not rows.size:
            return np.zeros((len(known), count), np.intp)
        places = rows.searchsorted(known)[:, None] - np.arange(1, count + 1)
        latest: NDArray[np.intp] = rows[np.maximum(places, 0)]
        return latest


def with_values(window: TrainingSet, values: Floats, reported: Floats) -> TrainingSet:
    """The same rows for another series, with its own recent levels. The fast average stands in for GM(1,1)'s."""
    levels = []
    last = previous = fast = slow = float(values[0])
    count = 0
    for value, newest in zip(values.tolist(), window.newest.tolist(), strict=True):
        if newest:
            count += 1
            last, previous = value, last
            fast += (value - fast) * max(FAST_GAIN, 1 / count)
            slow += (value - slow) * max(SLOW_GAIN, 1 / count)
        levels.append((last, previous, fast, slow, fast))
    table, then = np.array(levels), np.maximum(np.arange(len(window)) - window.unseen - 1, 0)
    return replace(window, values=values, reported=reported, levels=table, levels_then=table[then])


class TrainingBuffer:
    """Holds the last rows in arrays that grow with them."""

    def __init__(self, inputs: int, columns: int, members: int) -> None:
        shapes = {"departures": (inputs, columns), "errors": (members,)}
        shapes |= dict.fromkeys(["present", "lost", "retired", "left_out"], (inputs,))
        shapes |= dict.fromkeys(["levels", "levels_then"], (LEVELS,))
        kinds: dict[str, type] = {"departures": np.float32}
        kinds |= dict.fromkeys(
            ["times", "unseen", "since_drift", "since_change", "arrivals", "latest_samples"], np.int64
        )
        kinds |= dict.fromkeys(["confirms", "newest", "unsettled", "lost", "retired", "left_out"], bool)
        self._arrays: dict[str, Any] = {
            name: np.empty((0, *shapes.get(name, ())), kinds.get(name, float)) for name in TrainingSet.__slots__
        }
        self._end = 0
        self.window = TrainingSet(**self._arrays)

    def __getstate__(self) -> TrainingSet:
        return self.window

    def __setstate__(self, window: TrainingSet) -> None:
        self.window, self._arrays = window, dict.fromkeys(TrainingSet.__slots__)
        self._move()  # later on, the arrays without room would leave holes in memory that nothing fits

    def append(self, profile: Floats, keep: int, **row: Any) -> None:
        """Adds a row, and keeps only the newest `keep`."""
        row["present"] = profile[:, 0]
        row["departures"] = (profile - profile[:, :1]).clip(-_FURTHEST, _FURTHEST)
        if self._end == len(self._arrays["values"]):
            self._move()
        for name, array in self._arrays.items():
            array[self._end] = row[name]
        self._end += 1
        held = slice(max(0, self._end - keep), self._end)
        self.window = TrainingSet(*[array[held] for array in self._arrays.values()])

    def shorten(self, keep: int) -> None:
        self.window = self.window[-keep:]
        self._move()

    def backfill(self, inputs: NDArray[np.bool_], values: Floats) -> None:
        """Takes inputs that appear for the first time to have stood at `values` until now."""
        self._move()
        self._arrays["present"][: self._end, inputs], self._arrays["departures"][: self._end, inputs] = values, 0.0

    def _move(self) -> None:
        """To new arrays, which leaves the windows that were handed out as they are."""
        self._end = len(self.window)
        for name in self._arrays:
            old = getattr(self.window, name)
            self._arrays[name] = np.concatenate([old, np.empty((_SLACK, *old.shape[1:]), old.dtype)])
        self.window = TrainingSet(**self._arrays)[: self._end]
