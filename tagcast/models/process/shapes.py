"""The ways in which an input may act over time: a plain delay, a spread of delays, or a delay and a first-order lag."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from tagcast.models.base import Floats

_PLAIN_PER_COLUMN = 4  # delays
_SPREADS = (0.7, 1.6)  # deviations of the delay, in widths of its column
_LAG_STEP = 2.0  # from one time constant to the next
_FAMILY_PRIORS = (0.3, 0.3, 0.4)
_BY_WIDTH = 0.75  # 0 would spread the prior evenly over the columns, and 1 evenly over time
_FAR = 0.6  # of the reach
_AT_ONCE = 0.08  # the prior of no delay at all, as for an instrument beside the sampling point


@dataclass(frozen=True, slots=True)
class Shapes:
    """Candidate responses, a row each."""

    weights: Floats  # the share of the lasting change that each column of a profile brings
    prior: Floats
    half_times: Floats  # the age by which half of the change has come through

    def quantiles(self, belief: Floats, shares: list[float]) -> Floats:
        """Of the half time, given each shape's probability."""
        order = np.argsort(self.half_times, kind="stable")
        return np.interp(shares, belief[order].cumsum() - belief[order] / 2, self.half_times[order]).clip(0)


def response_shapes(ages: NDArray[np.int64]) -> Shapes:
    """The candidates for profiles whose columns have these edges, counted back from the sample.

    >>> shapes = response_shapes(np.array([0, 60, 120, 180]))
    >>> shapes.weights[2], float(shapes.half_times[2])
    (array([0.5, 0.5, 0. ]), 30.0)
    """
    cadence = int(ages[1] - ages[0])
    shapes = _in_cadences(tuple(((ages - ages[0]) // cadence).tolist()))
    return Shapes(shapes.weights, shapes.prior, ages[0] + cadence * shapes.half_times)


@lru_cache(maxsize=16)
def _in_cadences(edges: tuple[int, ...]) -> Shapes:
    columns, reach = len(edges) - 1, edges[-1]
    if columns == 1:
        return Shapes(np.ones((1, 1)), np.ones(1), np.zeros(1))
    bounds = np.array(edges) - 0.5  # a value stands for half a cadence on either side of its age
    inner, places = bounds[1:-1], np.arange(columns)
    fine = np.linspace(0, columns - 1, (columns - 1) * _PLAIN_PER_COLUMN + 1)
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
        if lag >= width / 2 and delay + 3 * lag <= reach and (delay >= lag / 2 or delay == 0)
    ]
    families = [pair for pair in zip((plain, spread, lagged), _FAMILY_PRIORS, strict=True) if pair[0]]
    through = np.array([[0, *each, 1] for family, _ in families for each in family])
    half_times = np.array([np.interp(0.5, each, bounds) for each in through])
    prior = np.concatenate([np.full(len(family), share / len(family)) for family, share in families])
    # The first columns are narrow, and dead times are not as crowded there as the candidates are.
    # The reach is meant to be generous, so its far end is unlikely too.
    prior *= np.interp(half_times, delays, widths) ** _BY_WIDTH / (1 + (half_times / (_FAR * reach)) ** 4)
    prior *= (1 - _AT_ONCE) / prior.sum()
    prior[0] += _AT_ONCE
    return Shapes(np.diff(through), prior, half_times)
