"""The ways in which an input may act over time: a plain delay, a spread of delays, or a delay and a first-order lag."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from tagcast.models.base import Floats

_DELAYS_PER_COLUMN = 4
_SPREADS = (0.6, 1.2, 2.4)  # deviations of the delay, in widths of its column
_LAG_STEP = 1.6  # from one time constant to the next
_PRIORS = (0.5, 0.2, 0.3)  # of the three families. The simplest gets the most


@dataclass(frozen=True, slots=True)
class Shapes:
    """Candidate responses, a row each. Ages are in cadences."""

    weights: Floats  # the share of the lasting change that each column of a profile brings
    prior: Floats
    half_times: Floats  # the age by which half of the change has come through


@lru_cache(maxsize=16)
def response_shapes(edges: tuple[int, ...]) -> Shapes:
    """The candidates for profiles whose columns begin at these ages, and end at the last."""
    columns, reach = len(edges) - 1, edges[-1]
    if columns == 1:
        return Shapes(np.ones((1, 1)), np.ones(1), np.zeros(1))
    bounds = np.array(edges) - 0.5  # a value stands for half a cadence on either side of its age
    inner, places = bounds[1:-1], np.arange(columns)
    fine = np.linspace(0, columns - 1, (columns - 1) * _DELAYS_PER_COLUMN + 1)
    delays = np.interp(fine[::2], places, (bounds[:-1] + bounds[1:]) / 2)
    widths = np.interp(fine[::2], places, np.diff(bounds))
    # Each candidate is given by the share that has come through at each inner bound.
    plain = [np.clip(places[1:] - place, 0, 1) for place in fine]
    spread = [
        ndtr((inner - delay) / (size * width))
        for delay, width in zip(delays, widths, strict=True)
        for size in _SPREADS
        if delay >= size * width
    ]
    lagged = [
        1 - np.exp(-np.maximum(inner + 0.5 - delay, 0) / lag)
        for delay, width in zip(delays, widths, strict=True)
        for lag in _LAG_STEP ** np.arange(np.log(reach) / np.log(_LAG_STEP))
        if lag >= width / 2 and delay + 2 * lag <= reach
    ]
    families = [(family, prior) for family, prior in zip((plain, spread, lagged), _PRIORS, strict=True) if family]
    through = np.array([[0, *each, 1] for family, _ in families for each in family])
    prior = np.concatenate([np.full(len(family), prior / len(family)) for family, prior in families])
    half_times = np.array([np.interp(0.5, each, bounds) for each in through])
    return Shapes(np.diff(through), prior / prior.sum(), half_times)
