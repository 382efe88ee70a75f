"""Questions put to a running ensemble as a whole, whatever its members are: it is asked again with other inputs."""

from collections.abc import Callable

import numpy as np

from tagcast.models.base import Floats

Forecaster = Callable[[Floats], Floats]  # from profiles to a forecast for each


def response_over_range(forecast: Forecaster, profiles: Floats, index: int, usual: float, points: Floats) -> Floats:
    """The forecast's mean change over `profiles` when one input is held at each of `points`, and not at `usual`."""
    held = np.tile(profiles, (len(points) + 1, 1, 1))
    held[:, index] = np.repeat([usual, *points], len(profiles))[:, None]
    means: Floats = forecast(held).reshape(-1, len(profiles)).mean(axis=1)
    return means[1:] - float(means[0])
