"""The recent inputs, and the profiles that models read from them."""

from functools import lru_cache

import numpy as np

from tagcast.arrays import Floats, Mask, Times
from tagcast.snapshot import InputRows
from tagcast.streamer.table import Columns, RollingTable
from tagcast.times import NEVER

_SAVED = ("time", "running", "grade", "cadence", "value", "stamp", "lost")


class InputWindow(RollingTable):
    """The checked inputs of the recent past, with the columns of `InputRows`.

    A running integral of each input makes the mean over any stretch cost two look-ups.
    """

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__()
        self.names = names
        self.end = NEVER  # the newest row's time
        self._first = np.full(len(names), np.nan)  # integrals are of the gap to this, which keeps them small
        self._unsaved_from: int | None = None
        self._step, self._even_from = 0, NEVER  # the time between the newest rows, and since when it has been that

    def extend(self, new: Columns) -> None:
        self._note_firsts(new["value"])
        start = len(self)
        self.append(new | {"total": np.zeros_like(new["value"])})
        self._note_spacing(self._integrate(max(start - 1, 0)))
        self._touch(int(new["time"][0]))
        self.end = int(new["time"][-1])

    def revise(self, column: int, times: Times, values: Floats, longest_silence: float) -> None:
        """Files late samples under their own times, so that they still serve for pairing."""
        start = self.upto(int(times[0]) - 1)
        at = self["time"][start:]
        index = times.searchsorted(at, "right") - 1
        newer = (times[index] > self["stamp"][start:, column]) & self["running"][start:]
        if not newer.any():
            return
        rows, index = start + np.flatnonzero(newer), index[newer]
        self["value"][rows, column], self["stamp"][rows, column] = values[index], times[index]
        self["lost"][rows, column] = at[newer] - times[index] > longest_silence
        if np.isnan(self._first[column]):
            self._first[column] = values[0]
        self._integrate(start)
        self._touch(int(at[0]))

    def profiles(self, rows: Times, lags: Times) -> Floats:
        """Per rising row and input: the value now, then its mean over each ever wider and older stretch of `lags`."""
        times, values = self["time"], self["value"]
        ages, to_profile = _stretches(lags.tobytes())
        parts, back = np.empty((len(to_profile), len(rows), values.shape[1])), _rows_back(lags.tobytes(), self._step)
        if back is not None and times.item(rows.item(0)) - ages.item(-1) >= max(self._even_from, times.item(0)):
            self["total"].take(rows - back, axis=0, out=parts[:-2], mode="wrap")
        else:
            edges = times[rows] - ages
            index = times[1:].searchsorted(edges, "right")  # the row in force at each edge, or else the first
            since = self._gaps(values.take(index, axis=0)) * (edges - times.take(index))[..., None]
            np.add(self["total"].take(index, axis=0), since, out=parts[:-2])
        parts[-2], parts[-1] = values.take(rows, axis=0), self._first
        profiles: Floats = parts.reshape(len(parts), -1).T.dot(to_profile).reshape(*parts.shape[1:], len(ages))
        lost: Mask = self["lost"].take(rows, axis=0)
        if np.count_nonzero(lost):
            profiles[lost] = np.nan
        return profiles

    def snapshot(self) -> InputRows | None:
        """The rows that are new or revised since the last call."""
        if self._unsaved_from is None:
            return None
        rows, self._unsaved_from = self.since(self._unsaved_from), None
        return InputRows(self.names, **{name: rows[name] for name in _SAVED})

    @property
    def saved_until(self) -> int:
        """The rows before this time have been given to a snapshot as they stand."""
        return self.end if self._unsaved_from is None else self._unsaved_from

    def prepend(self, rows: InputRows, until: int) -> None:
        """Takes stored rows up to `until`."""
        rows = rows.arranged(self.names)
        if self.prepend_rows(
            {name: getattr(rows, name) for name in _SAVED} | {"total": np.zeros_like(rows.value)}, until
        ):
            self._note_firsts(self["value"])
            self._step = 0
            self._note_spacing(self._integrate(0))
            self.end = int(self["time"][-1])

    def _note_firsts(self, values: Floats) -> None:
        if np.isnan(self._first).any():
            firsts = values[np.isfinite(values).argmax(axis=0), np.arange(values.shape[1])]
            self._first = np.where(np.isnan(self._first), firsts, self._first)

    def _gaps(self, values: Floats) -> Floats:
        gaps: Floats = values - self._first
        gaps[np.isnan(gaps)] = 0
        return gaps

    def _integrate(self, start: int) -> Times:
        """Gives the steps of time that it took."""
        totals, times = self["total"][start:], self["time"][start:]
        steps: Times = times[1:] - times[:-1]
        totals[1:] = self._gaps(self["value"][start:-1]) * steps[:, None]
        np.cumsum(totals, axis=0, out=totals)
        return steps

    def _note_spacing(self, steps: Times) -> None:
        """Takes the steps that led to the newest rows."""
        if np.count_nonzero(steps != self._step):
            self._step = int(steps[-1])
            even = np.logical_and.accumulate(steps[::-1] == self._step).sum()
            self._even_from = int(self["time"][-1 - even])

    def _touch(self, time: int) -> None:
        self._unsaved_from = time if self._unsaved_from is None else min(time, self._unsaved_from)


@lru_cache
def _stretches(lags: bytes) -> tuple[Times, Floats]:
    """How far back each stretch ends, and what makes a profile of the integrals there, the value and the first one."""
    edges = np.frombuffer(lags, np.int64)[1:]
    to_profile, means = np.zeros((len(edges) + 2, len(edges))), np.arange(1, len(edges))
    to_profile[means - 1, means], to_profile[means, means] = 1 / np.diff(edges), -1 / np.diff(edges)
    to_profile[-2, 0] = to_profile[-1, 1:] = 1
    return (edges - edges[0])[:, None], to_profile  # a value stands for one cadence from its stamp


@lru_cache
def _rows_back(lags: bytes, step: int) -> Times | None:
    """How many evenly spaced rows back each stretch ends. None unless all end at a row."""
    ages = _stretches(lags)[0]
    return None if not step or (ages % step).any() else ages // step


def refit(profile: Floats, lags: Times, new_lags: Times, earlier: int = 0) -> Floats:
    """A profile taken over `lags`, as near as it can be given over `new_lags` and as of `earlier` before."""
    if not earlier and np.array_equal(lags, new_lags):
        return profile
    # Column 0 is an instant: it stands for the last moment before time 0. The oldest column goes on for ever.
    old, new = np.append(-1.0, lags[1:] - lags[1]), np.append(-1, new_lags[1:] - new_lags[1]) + earlier
    old[-1] = np.inf
    overlap = (np.minimum(old[1:, None], new[1:]) - np.maximum(old[:-1, None], new[:-1])).clip(0)
    return np.asarray(profile @ (overlap / np.diff(new)))
