"""The recent inputs, and the profiles that models read from them."""

from functools import lru_cache

import numpy as np

from tagcast.arrays import Floats, Times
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
        self._integrate(max(start - 1, 0))
        self._note_spacing(self["time"][max(start - 1, 0) :])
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
        ages, to_profile = _stretches(tuple(lags.tolist()))
        parts = np.empty((len(to_profile), len(rows), len(self.names)))
        self._integrals(rows, ages, out=parts[:-2])
        parts[-2], parts[-1] = self["value"].take(rows, axis=0), self._first
        # One matrix product for the whole is worth about 6% of a replay's time.
        profiles: Floats = (parts.reshape(len(parts), -1).T @ to_profile).reshape(*parts.shape[1:], len(ages))
        lost = self["lost"].take(rows, axis=0)
        if np.count_nonzero(lost):
            profiles[lost] = np.nan
        return profiles

    def courses(self, rows: Times, starts: Times) -> Floats:
        """Per row and input: the value now, its mean since that row's time in `starts`, and its value then."""
        times, values, totals = self["time"], self["value"], self["total"]
        firsts = times.searchsorted(starts)
        ages = (times[rows] - times[firsts])[:, None]
        now = values[rows]
        first = np.where(np.isnan(values[firsts]), now, values[firsts])
        mean = np.where(ages > 0, self._first + (totals[rows] - totals[firsts]) / np.maximum(ages, 1), now)
        # Rounding in the integrals must not make a constant input seem to move.
        mean = np.where((first == now) & np.isclose(mean, now, rtol=1e-9, atol=1e-9 * abs(self._first)), now, mean)
        courses: Floats = np.stack([now, mean, first], axis=2)
        courses[self["lost"][rows]] = np.nan
        return courses

    def snapshot(self) -> InputRows | None:
        """The rows that are new or revised since the last call."""
        if self._unsaved_from is None:
            return None
        rows, self._unsaved_from = self.since(self._unsaved_from), None
        return InputRows(self.names, **{name: rows[name] for name in _SAVED})

    @property
    def saved_until(self) -> int:
        """The rows before this time have been given to a snapshot in their present form."""
        return self.end if self._unsaved_from is None else self._unsaved_from

    def prepend(self, rows: InputRows, until: int) -> None:
        """Takes stored rows up to `until`."""
        rows = rows.arranged(self.names)
        columns = {name: getattr(rows, name) for name in _SAVED} | {"total": np.zeros_like(rows.value)}
        if self.prepend_rows(columns, until):
            self._note_firsts(self["value"])
            self._integrate(0)
            self.end = int(self["time"][-1])

    def _integrals(self, rows: Times, ages: tuple[int, ...], out: Floats) -> None:
        """By age, row and input: the running integral so long before that row."""
        times, totals = self["time"], self["total"]
        back = _rows_back(ages, self._step)  # even rows need no search, which spares a tenth of a replay
        if back is not None and times[rows[0]] - ages[-1] >= max(self._even_from, times[0]):
            totals.take(rows - back, axis=0, out=out, mode="wrap")  # rows may count from the end
            return
        edges = times[rows] - np.array(ages)[:, None]
        in_force = times[1:].searchsorted(edges, "right")  # the row at each edge, or else the first
        since_row = self._gaps(self["value"].take(in_force, axis=0)) * (edges - times[in_force])[..., None]
        out[:] = totals.take(in_force, axis=0) + since_row

    def _note_spacing(self, times: Times) -> None:
        steps = times[1:] - times[:-1]
        if (steps != self._step).any():
            self._step = int(steps[-1])
            self._even_from = int(times[1:][steps != self._step].max(initial=times[0]))

    def _note_firsts(self, values: Floats) -> None:
        if np.isnan(self._first).any():
            firsts = values[np.isfinite(values).argmax(axis=0), np.arange(values.shape[1])]
            self._first = np.where(np.isnan(self._first), firsts, self._first)

    def _gaps(self, values: Floats) -> Floats:
        gaps: Floats = values - self._first
        gaps[np.isnan(gaps)] = 0
        return gaps

    def _integrate(self, start: int) -> None:
        totals, times = self["total"][start:], self["time"][start:]
        totals[1:] = self._gaps(self["value"][start:-1]) * np.diff(times)[:, None]
        np.cumsum(totals, axis=0, out=totals)

    def _touch(self, time: int) -> None:
        self._unsaved_from = time if self._unsaved_from is None else min(time, self._unsaved_from)


@lru_cache(maxsize=64)
def _stretches(lags: tuple[int, ...]) -> tuple[tuple[int, ...], Floats]:
    """The ages of a profile's edges, and the matrix that gives the profile.

    Its rows weigh the integral at each edge, then the present value, and last the value that the integrals count from.
    """
    ages = np.array(lags[1:]) - lags[1]  # a value holds for one cadence from its stamp
    to_profile, older = np.zeros((len(ages) + 2, len(ages))), np.arange(1, len(ages))
    to_profile[older - 1, older], to_profile[older, older] = 1 / np.diff(ages), -1 / np.diff(ages)
    to_profile[-2, 0] = to_profile[-1, older] = 1
    return tuple(ages.tolist()), to_profile


@lru_cache(maxsize=64)
def _rows_back(ages: tuple[int, ...], step: int) -> Times | None:
    """A column of these ages in rows that lie `step` apart. None unless each is a whole number of them."""
    return np.array(ages)[:, None] // step if step and not any(age % step for age in ages) else None


def refit(profile: Floats, lags: Times, new_lags: Times, earlier: int = 0) -> Floats:
    """A profile taken over `lags`, as near as it can be given over `new_lags` and as of `earlier` before."""
    if not earlier and np.array_equal(lags, new_lags):
        return profile
    # Column 0 is an instant: it takes the place of the last moment before time 0. The oldest column goes on for ever.
    old, new = np.append(-1.0, lags[1:] - lags[1]), np.append(-1, new_lags[1:] - new_lags[1]) + earlier
    old[-1] = np.inf
    overlap = (np.minimum(old[1:, None], new[1:]) - np.maximum(old[:-1, None], new[:-1])).clip(0)
    return np.asarray(profile @ (overlap / np.diff(new)))
