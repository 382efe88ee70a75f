"""A quick choice among hundreds of inputs, so that the cost of a fit hardly grows with their number."""

from typing import NamedTuple

import numpy as np

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats

MOST_INPUTS = 40  # that a fit looks at closely
_BANDS = 6  # of a profile
_KEPT = 0.7  # of the row before, which is taken off each row: roughly what whitening does to a drifting lab


class Screen(NamedTuple):
    """What a quick look has found of each input."""

    kept: Indices
    bounds: Floats  # the largest size of gain that is left open


def screen(profiles: Floats, values: Floats, count: int = MOST_INPUTS) -> Screen:
    """Keeps `count` inputs, by forward selection on bands of their profiles. The rows are in time order.

    Half are those that are selected. The others explain most by themselves, as twins do, or most of what is left.

    >>> profiles = np.random.default_rng(0).normal(size=(200, 100, 6))
    >>> {5, 70} <= set(screen(profiles, 2 * profiles[:, 70, 2] + profiles[:, 5, 0], count=4).kept.tolist())
    True
    """
    rows, inputs, columns = profiles.shape
    starts = np.unique(np.linspace(0, columns, _BANDS, endpoint=False).astype(int))
    bands = np.add.reduceat(profiles, starts, axis=2) / np.diff(starts, append=columns)
    bands -= bands.mean(axis=0)
    # The last candidate of each input is its square, for one that has a peak.
    table = np.column_stack([np.dstack([bands, bands.mean(axis=2) ** 2]).reshape(rows, -1), values])
    table[1:] -= _KEPT * table[:-1]
    table = table[1:] - table[1:].mean(axis=0) if rows > 1 else 0 * table
    candidates, left = table[:, :-1], table[:, -1]
    sizes = np.vecdot(candidates.T, candidates.T) + 1e-300
    free, moments = sizes.copy(), left @ candidates
    alone = (moments**2 / sizes).reshape(inputs, -1).max(axis=1)
    selected, basis = [], np.empty((len(table), 0))
    for _ in range(min(count // 2, len(table) // 4)):
        best = int((moments**2 / np.maximum(free, 1e-3 * sizes)).argmax())
        direction = candidates[:, best] - basis @ (candidates[:, best] @ basis)
        direction /= np.linalg.norm(direction) + 1e-300
        shared, step = direction @ candidates, float(direction @ left)
        free, moments, left = free - shared**2, moments - step * shared, left - step * direction
        basis = np.column_stack([basis, direction])
        selected.append(best // (len(starts) + 1))
    beside = (moments**2 / sizes).reshape(inputs, -1).max(axis=1)
    others = np.column_stack([np.argsort(-alone, kind="stable"), np.argsort(-beside, kind="stable")]).ravel().tolist()
    kept = np.sort(list(dict.fromkeys([*selected, *others]))[:count])
    bounds = (np.abs(moments) + 2 * left.std() * np.sqrt(sizes)) / sizes
    return Screen(kept, bounds.reshape(inputs, -1)[:, :-1].max(axis=1))
