"""Questions put to a running ensemble as a whole, whatever its members are: it is asked again with other inputs."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats

Forecaster = Callable[[Floats], Floats]  # from profiles to a forecast for each


def split_change(forecast: Forecaster, before: Floats, after: Floats, inputs: NDArray[np.intp]) -> Floats:
    """Each input's part in the change of the forecast from one profile to another, a row per pair of profiles.

    The `inputs` are changed one at a time, in order and again in reverse, and the two are averaged. So the parts sum
    to the whole change, and two inputs that act only together share their effect equally. Other inputs get 0.

    >>> area = lambda profiles: profiles[:, 0, 0] * profiles[:, 1, 0]
    >>> split_change(area, np.array([[[1.0], [1.0]]]), np.array([[[3.0], [2.0]]]), inputs=np.array([0, 1]))
    array([[3., 2.]])
    """
    parts = np.zeros(after.shape[:2])
    start = after.copy()
    start[:, inputs] = before[:, inputs]
    first = forecast(start)
    for order in (inputs, inputs[::-1]):
        profiles, so_far = start.copy(), first
        for index in order:
            profiles[:, index] = after[:, index]
            changed = forecast(profiles)
            parts[:, index] += (changed - so_far) / 2
            so_far = changed
    return parts


def response_over_range(forecast: Forecaster, profiles: Floats, index: int, usual: float, points: Floats) -> Floats:
    """The forecast's mean change over `profiles` when one input is held at each of `points`, and not at `usual`."""
    held = np.tile(profiles, (len(points) + 1, 1, 1))
    held[:, index] = np.repeat([usual, *points], len(profiles))[:, None]
    means: Floats = forecast(held).reshape(-1, len(profiles)).mean(axis=1)
    return means[1:] - float(means[0])
