"""Splits a change of a forecast into a part for each input. The parts have a row per tick, and sum to the change."""

from collections.abc import Callable

import numpy as np

from tagcast.models.arrays import Indices
from tagcast.models.base import Floats


def split_by_probing(forecast: Callable[[Floats], Floats], before: Floats, after: Floats, inputs: Indices) -> Floats:
    """For a model of any kind: the parts of its `inputs` in the change from the one profile `before` to each `after`.

    They are changed one at a time, in order and again in reverse, and the two are averaged. So two inputs that act
    only together share their effect equally. That takes two forecasts for each input.

    >>> area = lambda profiles: profiles[:, 0, 0] * profiles[:, 1, 0]
    >>> split_by_probing(area, np.array([[[1.0], [1.0]]]), np.array([[[3.0], [2.0]]]), inputs=np.array([0, 1]))
    array([[3., 2.]])
    """
    parts, start = np.zeros(after.shape[:2]), np.broadcast_to(before, after.shape)
    first = forecast(start.copy())
    for order in (inputs, inputs[::-1]):
        profiles, so_far = start.copy(), first
        for index in order:
            profiles[:, index] = after[:, index]
            changed = forecast(profiles)
            parts[:, index] += (changed - so_far) / 2
            so_far = changed
    return parts[:, inputs]


def parts_after(rising: Callable[[Floats], Floats], values: Floats, parts: Floats) -> Floats:
    """The parts of `values`, once a rising function has bounded or rescaled those. Each row keeps its proportions.

    >>> parts_after(lambda values: values.clip(max=12), np.array([14.0]), np.array([[3.0, 1.0]]))
    array([[1.5, 0.5]])
    """
    starts = values - parts.sum(axis=1)
    slopes = np.divide(rising(values) - rising(starts), values - starts, np.ones(len(values)), where=values != starts)
    return np.asarray(parts * slopes[:, None])
