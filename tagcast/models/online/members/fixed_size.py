"""A fixed-size LS-SVM, whose cost and memory do not depend on how many samples it has learned.

The kernel's curved part rests on a few *centres* (Nyström's method), which makes the model a Bayesian regression on
features. What the centres miss, and the fading bias, are alike mostly among neighbours in time. So each sample is
judged given the few before it (Vecchia's method), and the *recent* samples correct the forecast.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from tagcast.models.base import Floats
from tagcast.models.online.members.ridge import RecursiveFit, invert
from tagcast.models.online.members.tuning import CONSTANT, CompositeKernel, gaps_among
from tagcast.models.online.training.features import beside

CENTRES, RECENT = 96, 32  # samples
_CROWDING = 1.5  # the centres lie closer together among the newer samples
_BATCH = 64  # samples that a fit judges at once
_JITTER = 1e-6  # so that equal centres leave the system solvable
_FAR = 1e100  # where an empty place of the ring lies
_TAIL = np.array([1.0, 0.0])  # what follows the features of a row: a constant, and room for one more number


class FixedSizeLSSVM:
    """Is fitted to its first samples, and then learns one at a time.

    Features and target should have a deviation near 1, and `times` count in the unit of the kernel's memory.
    A new sample that is more than `outlier` deviations from its forecast is allowed more noise.
    """

    def __init__(
        self, kernel: CompositeKernel, rows: Floats, times: Floats, target: Floats, weights: Floats, outlier: float
    ) -> None:
        self._kernel, self._outlier, self._squares = kernel, outlier, np.append(kernel.stretch**2, _TAIL)
        extended = self._extended([rows])
        ages = np.linspace(0, 1, CENTRES) ** _CROWDING * (len(rows) - 1) if len(rows) > CENTRES else range(len(rows))
        chosen = extended[-1 - np.unique(np.round(ages).astype(int))]
        self._count = count = len(chosen)
        # The centres, then a ring of the recent samples, the straight part's slopes, and a row to spare for the bias.
        self._points = np.zeros((count + RECENT + 2, extended.shape[1]))
        self._points[:count], self._points[count:-2, -2] = self._as_points(chosen), _FAR
        self._alpha = np.ones(len(self._points))
        among = 1 / (chosen @ self._points[:count].T) + _JITTER * np.eye(count)
        root = math.sqrt(kernel.curved) * _inverse_factor(among)  # from closeness to the centres to features
        self._root = lapack.dtrttp(root.T)[0]
        # A sample is its curved features, its straight ones, a constant, and last its target.
        samples = np.hstack([1 / (extended @ self._points[:count].T) @ root.T, extended])
        samples[:, -1] = target
        whitened, missed = [], np.empty((0, 0))
        for first in reversed(range(len(rows) - _BATCH, -_BATCH, -_BATCH)):
            part = slice(max(first - RECENT, 0), first + _BATCH)
            missed = self._missed(extended[part], times[part], samples[part]) + np.diag(kernel.noise / weights[part])
            whitened.append(_inverse_factor(missed)[max(first, 0) - part.start :] @ samples[part])
        table = np.concatenate(whitened)
        gram, prior = table.T @ table, np.concatenate([np.ones(count), kernel.straight * kernel.stretch**2, [CONSTANT]])
        covariance = invert(gram[:-1, :-1] + np.diag(1 / prior))
        self._fit = RecursiveFit(covariance @ gram[:-1, -1], covariance)
        held = min(len(rows), RECENT)
        self._recent, self._times = np.zeros((RECENT, samples.shape[1]), order="F"), np.full(RECENT, -np.inf)
        self._among_recent, self._next = np.eye(RECENT, order="F"), held % RECENT
        self._points[count : count + held], self._recent[:held] = self._as_points(extended[-held:]), samples[-held:]
        self._times[:held], self._among_recent[:held, :held] = times[-held:], missed[-held:, -held:]
        self._newest = float(times.max())
        self._settle(self._fading(self._newest))

    def add(self, features: Sequence[Floats], time: float, target: float, weight: float) -> None:
        """`features` are the parts of one row."""
        kernel, count = self._kernel, self._count
        extended = np.concatenate([*features, _TAIL], axis=None)
        point = extended * self._squares
        extended[-1] = length = blas.ddot(point, extended)
        closeness = np.reciprocal(self._points[:-2].dot(extended))
        curved, fading = blas.dtpmv(count, self._root, closeness[:count], trans=1), self._fading(time)
        sample = np.concatenate([curved, extended])
        sample[-1] = target
        shared = blas.dgemv(-1.0, self._recent[:, :count], curved, kernel.curved, closeness[count:])
        shared = blas.daxpy(fading, shared, RECENT, kernel.bias)
        own = max(kernel.curved - blas.ddot(curved, curved), 0.0) + kernel.bias + kernel.noise / weight
        link = lapack.dpotrs(self._factor, shared, 1)[0]
        error, gain, variance = self._fit.foresee(sample - link.dot(self._recent))
        variance += own - blas.ddot(link, shared)
        more_noise = variance * max(abs(error) / (self._outlier * math.sqrt(variance)) - 1, 0.0)
        self._fit.update(error, gain, variance + more_noise)
        place, self._next = self._next, (self._next + 1) % RECENT
        shared[place], fading[place] = own + more_noise, 1.0
        self._among_recent[place] = self._among_recent[:, place] = shared
        point[-2], point[-1] = -length / 2, -0.5
        np.negative(point, self._points[count + place])
        self._recent[place], self._times[place], self._newest = sample, time, max(self._newest, time)
        self._settle(fading if time == self._newest else self._fading(self._newest))

    def predict(self, features: Sequence[Floats], times: NDArray[Any]) -> Floats:
        """For times from the newest sample on. `features` are the parts of the rows, as `beside` takes them."""
        products = self._points.dot(self._extended(features).T)
        np.divide(1.0, distances := products[:-2], distances)
        np.exp(np.minimum((self._newest - times) / self._kernel.memory, 0.0), products[-1])
        values: Floats = self._alpha.dot(products)
        return values

    @property
    def bias(self) -> float:
        return float(self._alpha[-1])

    def _extended(self, features: Sequence[Floats]) -> Floats:
        """With two more columns, so that the product with a point gives `1 + distance² / 2`."""
        extended = beside(*features, _TAIL)
        extended[:, -1] = np.square(extended).dot(self._squares)
        return extended

    def _as_points(self, extended: Floats) -> Floats:
        points: Floats = extended * -self._squares
        points[:, -2], points[:, -1] = extended[:, -1] / 2, 0.5
        return points

    def _fading(self, time: float) -> Floats:
        """Of each recent sample."""
        fading: Floats = np.exp(abs(self._times - time) / -self._kernel.memory)
        return fading

    def _missed(self, extended: Floats, times: Floats, samples: Floats) -> Floats:
        """The part of the kernel among these samples that their features do not carry."""
        kernel, curved = self._kernel, samples[:, : self._count]
        missed: Floats = kernel.curved / (extended @ self._as_points(extended).T) - curved @ curved.T
        return missed + kernel.bias * kernel.fading(gaps_among(times))

    def _settle(self, fading: Floats) -> None:
        """Works out what `predict` needs. `fading` is that of each recent sample at the newest."""
        kernel, count, slopes = self._kernel, self._count, self._fit.slopes
        self._factor, pushes, failed = lapack.dposv(self._among_recent, self._recent.dot(slopes), 1)
        curved = blas.dgemv(1.0, self._recent[:, :count], pushes, 1.0, slopes[:count], trans=1)
        self._alpha[:count], self._points[-2, :-1] = blas.dtpmv(count, self._root, curved), slopes[count:-1]
        np.multiply(pushes, -kernel.curved, self._alpha[count:-2])
        self._alpha[-1] = bias = -kernel.bias * blas.ddot(pushes, fading)
        if failed or not math.isfinite(bias):
            raise FloatingPointError("the LS-SVM has lost its precision")


def _inverse_factor(system: Floats) -> Floats:
    """The inverse of the lower Cholesky factor, which turns samples of that covariance into independent ones."""
    factor, failed = lapack.dpotrf(system, lower=1)
    if failed:
        raise np.linalg.LinAlgError("the system is not positive definite")
    inverse: Floats = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
    return inverse
