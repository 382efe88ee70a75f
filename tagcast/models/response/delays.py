"""Weights on the columns of a profile: which stretch of an input's past a sample, or a dose, was made from."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from tagcast.models.base import Floats

# The delays that are tried: a multiple of the stated dead time, and how widely it is spread (a log-normal's sigma).
# A setpoint's delay is refined among the near ones. The far ones serve other inputs, and show a misstated dead time.
_NEAR = (1, 0.87, 1.15, 0.75, 1.32, 0.62, 1.55, 0.5, 1.85)
_FAR = (0.41, 2.2, 0.33, 2.7, 0.25, 3.3, 0.18, 4, 0.1, 5, 0.03, 6.5)
DELAYS = np.array(list(product(_NEAR + _FAR, (0.25, 0.1, 0.55))))
NEAR = np.isin(DELAYS[:, 0], _NEAR)
# In units of -2 log likelihood: a stated dead time is good to about 35%, unless it is plain wrong.
DELAY_PENALTY = np.minimum((np.log(DELAYS[:, 0]) / 0.35) ** 2, 6)
_SMOOTHING = np.array([0.04, 0.08, 0.16, 0.3])  # of the present inputs, in dead times


def delay_kernels(dead_times: Floats, lags: NDArray[np.int64]) -> Floats:
    """By input and delay, the share of a sample that was dosed in each column of a profile."""
    middles = np.maximum(dead_times, 1e-3)[:, None, None] * DELAYS[:, :1]
    older: Floats = ndtr(np.log(_ages(lags) / middles) / DELAYS[:, 1:])
    return np.diff(older, prepend=0, append=1)


def present_weights(profiles: Floats, lags: NDArray[np.int64], dead_time: float, leads: Floats) -> Floats:
    """Each input is smoothed as much as best foretells its next value. One measured upstream is read that far back."""
    if profiles.shape[2] < 3:
        return np.eye(1, profiles.shape[2]).repeat(len(leads), axis=0)

    def averages(start: Floats | float, spans: Floats) -> Floats:
        older: Floats = 1 - np.exp(-(_ages(lags) - start).clip(0) / spans[:, None])
        return np.diff(older, prepend=0, append=1)

    spans = _SMOOTHING * max(dead_time, lags[1])
    misses = profiles[:, :, :1] - profiles @ averages(lags[1] / 2, spans).T
    spans = spans[abs(misses).mean(axis=0).argmin(axis=1)]
    return averages((leads - spans).clip(0)[:, None], spans)


def reading_noise(profiles: Floats, lags: NDArray[np.int64], weights: Floats) -> float:
    """The noise in a weighted sum of a profile. Noise is that part of a change which the next reading takes back."""
    if profiles.shape[2] < 3:
        return 0.0
    changes = np.diff(profiles[:, :, :3])
    noise = (-changes[:, :, 0] * changes[:, :, 1]).mean(axis=0).clip(0)
    return float(np.sqrt(noise @ (weights**2 * lags[1] / np.diff(lags)).sum(axis=1)))


def _ages(lags: NDArray[np.int64]) -> Floats:
    """Where one column of a profile ends and the next begins."""
    return np.asarray(lags[1:-1] - lags[1] / 2)
