"""A fixed-size LS-SVM, whose cost and memory do not depend on how many samples it has learned.

The kernel's curved part rests on a few *centres* (Nyström's method), which makes the model a Bayesian regression on
features. What the centres miss, and the fading bias, are alike mostly among neighbours in time. So each sample is
judged given the few before it (Vecchia's method), and the *recent* samples correct the forecast.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from tagcast.models.arrays import invert
from tagcast.models.base import Floats
from tagcast.models.online.members.ridge import RecursiveFit
from tagcast.models.online.members.tuning import CONSTANT, CompositeKernel, closeness, gaps_among

CENTRES, RECENT = 96, 16  # samples
_CROWDING = 1.5  # the centres lie closer together among the newer samples
_BATCH = 64  # samples that a fit judges at once
_JITTER = 1e-6  # so that equal centres leave the system solvable


class FixedSizeLSSVM:
    """Is fitted to its first samples, and then learns one at a time.

    Rows and target should have a deviation near 1, and `times` count in the unit of the kernel's memory.
    A new sample that is more than `outlier` deviations from its forecast is allowed more noise.
    """

    def __init__(
        self, kernel: CompositeKernel, rows: Floats, times: Floats, target: Floats, weights: Floats, outlier: float
    ) -> None:
        self._kernel, self._outlier = kernel, outlier
        points = rows * kernel.stretch
        ages = np.linspace(0, 1, CENTRES) ** _CROWDING * (len(rows) - 1) if len(rows) > CENTRES else range(len(rows))
        centres = points[-1 - np.unique(np.round(ages).astype(int))]
        self._count = count = len(centres)
        among_centres = closeness(centres, centres) + _JITTER * np.eye(count)
        self._to_features = math.sqrt(kernel.curved) * _whiten(among_centres, np.eye(count))
        curved = closeness(points, centres) @ self._to_features.T
        features = np.column_stack([curved, points, np.ones(len(points))])

        whitened, missed = [], np.empty((0, 0))
        samples = np.column_stack([features, target])
        for first in reversed(range(len(rows) - _BATCH, -_BATCH, -_BATCH)):
            part = slice(max(first - RECENT, 0), first + _BATCH)
            missed = self._missed(points[part], times[part], curved[part]) + np.diag(kernel.noise / weights[part])
            whitened.append(_whiten(missed, samples[part])[max(first, 0) - part.start :])
        table = np.concatenate(whitened)
        gram = table.T @ table
        prior = np.concatenate([np.ones(count), np.full(points.shape[1], kernel.straight), [CONSTANT]])
        covariance = invert(gram[:-1, :-1] + np.diag(1 / prior))
        self._fit = RecursiveFit(covariance @ gram[:-1, -1], covariance)

        # The recent samples lie in a ring with a place to spare. A place that is not in use has no precision.
        self._free = held = min(len(rows), RECENT)  # the place of the next sample
        ring = np.minimum(np.arange(RECENT + 1) - held, -1)
        self._points = np.vstack([centres, points[ring]])
        self._features, self._targets, self._times = features[ring], target[ring], times[ring]
        self._precision = np.pad(invert(missed[-held:, -held:]), (0, len(ring) - held))
        self._newest_time = float(times.max())
        self._solve()

    def add(self, row: Floats, time: float, target: float, weight: float) -> None:
        """Learns one sample."""
        kernel, count = self._kernel, self._count
        point = row * kernel.stretch
        offsets = self._points - point
        near = 2 / (2 + np.vecdot(offsets, offsets))
        curved = self._to_features @ near[:count]
        features = np.concatenate([curved, point, [1.0]])
        # The part of the kernel that the features miss: with each recent sample, and with itself.
        shared = kernel.curved * near[count:] - self._features[:, :count] @ curved
        shared += kernel.bias * kernel.fading(np.abs(self._times - time))
        own = max(kernel.curved - curved @ curved, 0.0) + kernel.bias + kernel.noise / weight
        link = self._precision @ shared
        expected = float(link @ self._targets)
        error, gain, variance = self._fit.innovation(features - link @ self._features, target - expected)
        unexplained = own - link @ shared
        variance += unexplained
        more_noise = variance * max(abs(error) / (self._outlier * math.sqrt(variance)) - 1, 0.0)
        self._fit.update(error, gain, variance + more_noise)

        place = self._free
        self._points[count + place], self._features[place] = point, features
        self._targets[place], self._times[place] = target, time
        link[place] = -1.0
        self._turn_ring(link, unexplained + more_noise)
        self._newest_time = max(self._newest_time, time)
        self._solve()

    def predict(self, rows: Floats, times: NDArray[Any]) -> Floats:
        """For times from the newest sample on."""
        points, slopes = rows * self._kernel.stretch, self._fit.slopes[self._count :]
        bias = self.bias * np.exp(np.minimum((self._newest_time - times) / self._kernel.memory, 0.0))
        values: Floats = closeness(points, self._points) @ self._alpha + points @ slopes[:-1] + slopes[-1] + bias
        return values

    def split(self, before: Floats, after: Floats) -> Floats:
        """Each feature's part in the change of the forecast from the one row `before` to each row `after`.

        The closeness to a point changes by `-near_before * near_after / 2` times the change in the squared distance
        to it. That is a sum over the features, so the parts are exact.
        """
        start, end = before * self._kernel.stretch, after * self._kernel.stretch
        pulls = closeness(end, self._points) * (closeness(start, self._points) * self._alpha)
        curved = pulls @ self._points - pulls.sum(axis=1, keepdims=True) * (start + end) / 2
        return np.asarray((end - start) * (curved + self._fit.slopes[self._count : -1]))

    def _missed(self, points: Floats, times: Floats, curved: Floats) -> Floats:
        """The part of the kernel among these samples that their features do not carry."""
        kernel = self._kernel
        missed: Floats = kernel.curved * closeness(points, points) - curved @ curved.T
        return missed + kernel.bias * kernel.fading(gaps_among(times))

    def _turn_ring(self, residual: Floats, variance: float) -> None:
        """Takes the newest sample into the precision, and the oldest out.

        `residual` weighs the samples so as to give the error of the others' forecast of the newest, with `variance`.
        """
        if not variance > 0:
            raise FloatingPointError("the LS-SVM has lost its precision")
        precision = self._precision
        precision += residual[:, None] * residual / variance
        self._free = oldest = (self._free + 1) % len(residual)
        if precision[oldest, oldest]:
            precision -= precision[oldest, :, None] * precision[oldest] / precision[oldest, oldest]
            precision[oldest] = precision[:, oldest] = 0.0

    def _solve(self) -> None:
        """Works out the bias, and the multiplier of each centre and recent sample."""
        kernel, count, slopes = self._kernel, self._count, self._fit.slopes
        of_recent = self._precision @ (self._targets - self._features @ slopes)
        of_centres = (slopes[:count] - of_recent @ self._features[:, :count]) @ self._to_features
        self._alpha = np.concatenate([of_centres, kernel.curved * of_recent])
        self.bias = kernel.bias * float(of_recent @ kernel.fading(self._newest_time - self._times))
        if not math.isfinite(self.bias):
            raise FloatingPointError("the LS-SVM has lost its precision")


def _whiten(covariance: Floats, samples: Floats) -> Floats:
    """Turns samples of that covariance into independent ones."""
    whitened: Floats = solve_triangular(np.linalg.cholesky(covariance), samples, lower=True, check_finite=False)
    return whitened
