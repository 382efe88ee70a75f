"""Gives a stored result the inputs that it lacks, from the same result as a record paired it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tagcast.arrays import Floats
from tagcast.events import COURSE_EDGES, Pairing
from tagcast.snapshot import InputRows
from tagcast.streamer import refit

_SAME_PROFILE = 1e-9  # relative; means over other blocks of rows round differently


def completed(old: Pairing, new: Pairing, given: Collection[str], replaceable: Collection[str]) -> Pairing | None:
    """The stored pairing with the `given` inputs of the new one. None if that adds nothing.

    A profile that is there already stays, unless its input is `replaceable`.
    """
    inputs = (*old.inputs, *(name for name in given if name not in old.inputs))
    profiles, filled = {}, set()
    for horizon, grid in old.profiles.items():
        profiles[horizon] = np.vstack([grid, np.full((len(inputs) - len(grid), grid.shape[1]), np.nan)])
        for name in given:
            known, row = profiles[horizon][inputs.index(name)], _profile(new, name, horizon, old.lags)
            differs = name in replaceable and not np.allclose(known, row, rtol=_SAME_PROFILE, atol=0)
            if np.isfinite(row).all() and (np.isnan(known).any() or differs):
                known[:] = row
                filled.add(name)
    if not filled:
        return None
    places = {inputs.index(name) for name in filled}
    hindcasts = {key: each for key, each in old.hindcasts.items() if places.isdisjoint(key[0])}
    imported = tuple(sorted({*old.imported, *filled}))
    return replace(old, inputs=inputs, profiles=profiles, imported=imported, hindcasts=hindcasts)


def begun_lately(rows: InputRows | None, sampled: int, reach: int) -> list[str]:
    """The inputs that the sensor began to read so shortly before a sample that its lags found nothing."""
    if rows is None:
        return []
    first, last = rows.time.searchsorted([sampled - reach, sampled], "right")
    gaps = np.flatnonzero(np.isnan(rows.value[first:last]).any(axis=0))
    return [rows.names[place] for place in gaps]


def _profile(pairing: Pairing, name: str, horizon: int, lags: tuple[int, ...]) -> Floats:
    """One input's profile, for a horizon and lags that the pairing need not have."""
    if lags == COURSE_EDGES and horizon:  # a stage of a batch, for which only a moment no later than it will do
        earlier = [key for key in pairing.profiles if 0 < key <= horizon]
        return pairing.profiles[max(earlier)][pairing.inputs.index(name)] if earlier else np.full(3, np.nan)
    nearest = max(each for each in pairing.profiles if each <= horizon)
    profile = pairing.profiles[nearest][pairing.inputs.index(name)]
    return refit(profile, np.array(pairing.lags), np.array(lags), horizon - nearest)
