"""An input's present value, without the noise of its newest reading."""

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats

_SPANS = np.array([0, 1, 2, 4, 8])  # of an exponential average, in cadences


def best_smoothing(profiles: Floats, ages: NDArray[np.int64]) -> Floats:
    """For each input, the span of the average that best foretells its next reading. It is 0 for a setpoint."""
    if profiles.shape[2] < 3:
        return np.zeros(profiles.shape[1])
    cadence = float(ages[1] - ages[0])
    earlier = _averages(ages, _SPANS * cadence, np.full(len(_SPANS), cadence))
    misses = np.abs(profiles[:, :, :1] - profiles @ earlier.T).mean(axis=0)
    return np.asarray(cadence * _SPANS[misses.argmin(axis=1)], float)


def present_weights(ages: NDArray[np.int64], spans: Floats, leads: Floats) -> Floats:
    """For each input, the weights on its profile that smooth it over its span, as it was `leads` ago.

    >>> present_weights(np.arange(4), spans=np.array([0.0, 1.0]), leads=np.array([1.0, 0.0])).round(2)
    array([[0.  , 1.  , 0.  ],
           [0.63, 0.23, 0.14]])
    """
    return _averages(ages, spans, (leads - spans).clip(0))


def noise_variances(profiles: Floats) -> Floats:
    """Of each input's readings. Noise is that part of a change which the next reading takes back."""
    if profiles.shape[2] < 3:
        return np.zeros(profiles.shape[1])
    now, before, earlier = profiles[:, :, :3].transpose(2, 0, 1)
    return np.asarray(((now - before) * (earlier - before)).mean(axis=0).clip(0))


def reading_noise(variances: Floats, ages: NDArray[np.int64], weights: Floats) -> float:
    """The noise in a weighted sum of a profile, whose inputs' readings have these `noise_variances`."""
    widths = np.diff(ages)
    return float(np.sqrt(variances @ (weights**2 * widths[0] / widths).sum(axis=1)))


def _averages(ages: NDArray[np.int64], spans: Floats, starts: Floats) -> Floats:
    older: Floats = -np.expm1(-(ages[1:-1] - ages[0] - starts[:, None]).clip(0) / (spans[:, None] + 1e-9))
    return np.diff(older, prepend=0, append=1)
