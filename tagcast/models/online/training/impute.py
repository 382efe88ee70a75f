"""Stand-ins for lost inputs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import Scale
from tagcast.models.base import Floats

_ROWS = 200  # recent enough to show how the inputs move together now
_LEAST_RIDGE = 0.02  # so that twins do not make the system singular
_GIVEN_REACH, _ESTIMATE_REACH = 5, 4  # deviations; a spike in one input must not be copied into another
_HUGE = 1e100  # so that squares stay finite


class Imputer:
    """Estimates a lost input from the others, by the way they moved together at the last results.

    The `known` inputs are not used for that, as they may act on the forecast only in the stated way.

    >>> flow = np.linspace(0, 10, 200)
    >>> imputer = Imputer(np.column_stack([flow, 2 * flow]))
    >>> imputer.fill(np.array([[[3.0], [np.nan]]])).round(1).ravel()
    array([3., 6.])
    """

    def __init__(self, past: Floats, known: Sequence[int] = ()) -> None:
        self._known = known
        self._past = past[-_ROWS:]
        self._solved: tuple[bytes, Scale, Floats] | None = None

    def fill(self, profiles: Floats) -> Floats:
        """The same profiles, all finite."""
        if is_whole(profiles):
            return profiles
        profiles = np.where(np.isfinite(profiles), profiles.clip(-_HUGE, _HUGE), np.nan)
        known = ~np.isnan(profiles)
        lost = np.asarray(~known.any(axis=2))
        partly = ~lost & ~known.all(axis=2)
        if partly.any():
            profiles[partly] = _nearest(profiles[partly])
        waiting = np.asarray(lost.any(axis=1))
        while waiting.any():
            pattern = lost[waiting.argmax()]
            rows = (lost == pattern).all(axis=1)
            profiles[np.ix_(rows, pattern)] = self._estimate(profiles[np.ix_(rows, ~pattern)], pattern)
            waiting &= ~rows
        return profiles

    def _estimate(self, others: Floats, lost: NDArray[np.bool_]) -> Floats | float:
        if not len(self._past):
            return 0.0
        if self._solved is None or self._solved[0] != lost.tobytes():
            scale = Scale.of(self._past)
            scale.factor[list(self._known)] *= lost[list(self._known)]
            past = scale.apply(self._past)
            given = past[:, ~lost]
            # The fewer the results for the number of inputs, the nearer the estimate stays to the mean.
            ridge = np.eye(given.shape[1]) * (_LEAST_RIDGE + given.shape[1] ** 3 / len(past) ** 1.5 / 4)
            self._solved = lost.tobytes(), scale, np.linalg.solve(given.T @ given + ridge, given.T @ past[:, lost]).T
        _, scale, slopes = self._solved
        scaled = ((others - scale.mean[~lost, None]) * scale.factor[~lost, None]).clip(-_GIVEN_REACH, _GIVEN_REACH)
        scaled = (slopes @ scaled).clip(-_ESTIMATE_REACH, _ESTIMATE_REACH)
        estimates: Floats = scaled * scale.deviation[lost, None] + scale.mean[lost, None]
        return estimates


def is_whole(profiles: Floats) -> bool:
    """Whether no number is missing or huge."""
    return bool(np.vdot(profiles, profiles) < _HUGE**2)


def _nearest(rows: Floats) -> Floats:
    """Fills each gap from the nearest later value, or failing that the nearest earlier one."""
    known = ~np.isnan(rows)
    sources = np.where(known, np.arange(rows.shape[1]), known.argmax(axis=1)[:, None])
    return np.take_along_axis(rows, np.maximum.accumulate(sources, axis=1), axis=1)
