"""A quick choice among hundreds of inputs, so that the cost of a fit hardly grows with their number."""

from typing import NamedTuple

import numpy as np

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats

MOST_INPUTS = 40  # that a fit looks at closely
_BANDS = 6  # of a profile
_DIRECTIONS = 2  # that each selected input takes out of the lab
_ROWS_PER_INPUT = 6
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
    widths = np.diff(starts, append=columns)
    to_means = (np.eye(len(starts)) / widths).repeat(widths, axis=0)
    bands = (profiles.reshape(-1, columns) @ to_means).reshape(rows, inputs, -1)
    bands -= bands.mean(axis=0)
    # The last candidate of each input is its square, for one that has a peak.
    candidates, left = _news(np.dstack([bands, bands.mean(axis=2) ** 2]).reshape(rows, -1)), _news(values)
    sizes = np.vecdot(candidates.T, candidates.T) + 1e-300
    moments = left @ candidates
    alone = (moments**2 / sizes).reshape(inputs, -1).max(axis=1)
    selected: list[int] = []
    basis, free = np.empty((rows, 0)), sizes.copy()
    for _ in range(min(count // 2, rows // _ROWS_PER_INPUT)):
        best = int((moments**2 / np.maximum(free, 1e-3 * sizes)).argmax())
        selected.append(best // (len(starts) + 1))
        # Bands are coarse, and what they miss of a strong input would hide a weak one. So its best columns go too.
        own = np.column_stack([candidates[:, best], _news(profiles[:, selected[-1]])])
        for _ in range(min(_DIRECTIONS, columns)):
            rest = own - basis @ (basis.T @ own)
            rest /= np.linalg.norm(rest, axis=0) + 1e-6 * np.linalg.norm(own, axis=0) + 1e-300
            direction = rest[:, np.abs(left @ rest).argmax()]
            shared, step = direction @ candidates, float(direction @ left)
            free, moments, left = free - shared**2, moments - step * shared, left - step * direction
            basis = np.column_stack([basis, direction])
    beside = (moments**2 / sizes).reshape(inputs, -1).max(axis=1)
    others = np.column_stack([np.argsort(-alone, kind="stable"), np.argsort(-beside, kind="stable")]).ravel().tolist()
    kept = np.sort(list(dict.fromkeys([*selected, *others]))[:count])
    bounds = (np.abs(moments) + 2 * left.std() * np.sqrt(sizes)) / sizes
    return Screen(kept, bounds.reshape(inputs, -1)[:, :-1].max(axis=1))


def _news(columns: Floats) -> Floats:
    news = columns - columns.mean(axis=0)
    news[1:] -= _KEPT * news[:-1]
    return np.asarray(news - news.mean(axis=0))
