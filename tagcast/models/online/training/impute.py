"""Stand-ins for lost inputs."""

from collections.abc import Sequence
from functools import cached_property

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
        self._slopes: dict[bytes, Floats] = {}  # by the inputs that are lost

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
        scale, slopes = self._scaled_past[0], self._slopes_for(lost)
        scaled = ((others - scale.mean[~lost, None]) * scale.factor[~lost, None]).clip(-_GIVEN_REACH, _GIVEN_REACH)
        scaled = (slopes @ scaled).clip(-_ESTIMATE_REACH, _ESTIMATE_REACH)
        estimates: Floats = scaled * scale.deviation[lost, None] + scale.mean[lost, None]
        return estimates

    def _slopes_for(self, lost: NDArray[np.bool_]) -> Floats:
        """Of each lost input on the others."""
        key = lost.tobytes()
        if key not in self._slopes:
            given, asked = self._scaled_past[1].copy(), self._scaled_past[1][:, lost]
            given[:, list(self._known)] = 0.0
            given = given[:, ~lost]
            # The fewer the results for the number of inputs, the nearer the estimate stays to the mean.
            ridge = np.eye(given.shape[1]) * (_LEAST_RIDGE + given.shape[1] ** 3 / len(given) ** 1.5 / 4)
            self._slopes[key] = np.linalg.solve(given.T @ given + ridge, given.T @ asked).T
        return self._slopes[key]

    @cached_property
    def _scaled_past(self) -> tuple[Scale, Floats]:
        scale = Scale.of(self._past)
        return scale, scale.apply(self._past)


def is_whole(profiles: Floats) -> bool:
    """Whether no number is missing or huge."""
    return bool(np.vdot(profiles, profiles) < _HUGE**2)


def _nearest(rows: Floats) -> Floats:
    """Fills each gap from the nearest later value, or failing that the nearest earlier one."""
    known = ~np.isnan(rows)
    sources = np.where(known, np.arange(rows.shape[1]), known.argmax(axis=1)[:, None])
    return np.take_along_axis(rows, np.maximum.accumulate(sources, axis=1), axis=1)
