"""A fixed-size LS-SVM, whose cost and memory do not depend on how many samples it has learned.

The kernel's curved part rests on a few *centres* (Nyström's method), which makes the model a Bayesian regression on
features. What the centres miss, and the fading bias, are alike mostly among neighbours in time. So each sample is
judged given the few before it (Vecchia's method), and the *recent* samples correct the forecast.
"""

import math

import numpy as np
from scipy.linalg import lapack

from tagcast.models.base import Floats
from tagcast.models.online.evidence import RecursiveFit, invert
from tagcast.models.online.tuning import CONSTANT, CompositeKernel

CENTRES, RECENT = 96, 32  # samples
_CROWDING = 1.5  # the centres lie closer together among the newer samples
_BATCH = 64  # samples that a fit judges at once
_JITTER = 1e-6  # so that equal centres leave the system solvable
_FAR = 1e100  # where an empty place of the ring lies


class FixedSizeLSSVM:
    """Is fitted to its first samples, and then learns one at a time.

    `times` count in typical gaps between samples. Features and target should have a deviation near 1.
    A new sample that is more than `outlier` deviations from its forecast is allowed more noise.
    """

    def __init__(
        self, kernel: CompositeKernel, rows: Floats, times: Floats, target: Floats, weights: Floats, outlier: float
    ) -> None:
        self._kernel, self._outlier = kernel, outlier
        extended = self._extended(rows)
        ages = np.linspace(0, 1, CENTRES) ** _CROWDING * (len(rows) - 1) if len(rows) > CENTRES else range(len(rows))
        chosen = extended[-1 - np.unique(np.round(ages).astype(int))]
        self._count = count = len(chosen)
        # The centres, then a ring of the recent samples, and last the straight part's slopes.
        self._points = np.zeros((count + RECENT + 1, extended.shape[1]))
        self._points[:count], self._points[count:-1, -2] = _as_points(chosen), _FAR
        self._alpha = np.ones(len(self._points))
        among = 1 / (chosen @ self._points[:count].T) + _JITTER * np.eye(count)
        self._root = math.sqrt(kernel.curved) * _inverse_factor(among)  # from closeness to the centres to features
        # A sample is its curved features, its straight ones, a constant, and last its target.
        samples = np.hstack([1 / (extended @ self._points[:count].T) @ self._root.T, extended])
        samples[:, -1] = target
        whitened, missed = [], np.empty((0, 0))
        for first in reversed(range(len(rows) - _BATCH, -_BATCH, -_BATCH)):
            part = slice(max(first - RECENT, 0), first + _BATCH)
            missed = self._missed(extended[part], times[part], samples[part]) + np.diag(kernel.noise / weights[part])
            whitened.append(_inverse_factor(missed)[max(first, 0) - part.start :] @ samples[part])
        table = np.concatenate(whitened)
        gram, prior = table.T @ table, np.repeat([1.0, kernel.straight, CONSTANT], [count, rows.shape[1], 1])
        covariance = invert(gram[:-1, :-1] + np.diag(1 / prior))
        self._fit = RecursiveFit(covariance @ gram[:-1, -1], covariance)
        held = min(len(rows), RECENT)
        self._recent, self._times = np.zeros((RECENT, samples.shape[1])), np.full(RECENT, -np.inf)
        self._among_recent, self._next = np.eye(RECENT, order="F"), held % RECENT
        self._points[count : count + held], self._recent[:held] = _as_points(extended[-held:]), samples[-held:]
        self._times[:held], self._among_recent[:held, :held] = times[-held:], missed[-held:, -held:]
        self._newest = float(times.max())
        self._settle(kernel.fading(self._newest - self._times))

    def add(self, row: Floats, time: float, target: float, weight: float) -> None:
        kernel, count, stretched = self._kernel, self._count, row * self._kernel.stretch
        length = float(stretched.dot(stretched))
        extended = np.concatenate([stretched, (1.0, length)])
        closeness = np.reciprocal(self._points[:-1].dot(extended))
        curved, fading = self._root.dot(closeness[:count]), kernel.fading(np.abs(self._times - time))
        sample = np.concatenate([curved, stretched, (1.0, target)])
        shared = kernel.curved * closeness[count:] - self._recent[:, :count] @ curved + kernel.bias * fading
        own = max(kernel.curved - float(curved.dot(curved)), 0.0) + kernel.bias + kernel.noise / weight
        link = lapack.dpotrs(self._factor, shared, 1)[0]
        news = sample - link.dot(self._recent)
        error, gain, variance = self._fit.foresee(news[:-1], float(news[-1]))
        variance += own - float(link.dot(shared))
        more_noise = variance * max(abs(error) / (self._outlier * math.sqrt(variance)) - 1, 0.0)
        self._fit.update(error, gain, variance + more_noise)
        place, self._next = self._next, (self._next + 1) % RECENT
        shared[place], fading[place] = own + more_noise, 1.0
        self._among_recent[place] = self._among_recent[:, place] = shared
        self._points[count + place] = np.concatenate([-stretched, (1 + length / 2, 0.5)])
        self._recent[place], self._times[place], self._newest = sample, time, max(self._newest, time)
        self._settle(fading if time == self._newest else kernel.fading(self._newest - self._times))

    def predict(self, rows: Floats, times: Floats) -> Floats:
        """For times from the newest sample on."""
        products = self._points.dot(self._extended(rows).T)
        np.divide(1.0, distances := products[:-1], out=distances)
        values: Floats = self._alpha.dot(products)
        values += self.bias * np.exp(np.minimum(self._newest - times, 0.0) / self._kernel.memory)
        return values

    def _extended(self, rows: Floats) -> Floats:
        """Stretched, and with two more columns, so that the product with a point gives `1 + distance² / 2`."""
        extended = np.empty((len(rows), rows.shape[1] + 2))
        extended[:, :-2] = stretched = rows * self._kernel.stretch
        extended[:, -2], extended[:, -1] = 1.0, np.vecdot(stretched, stretched)
        return extended

    def _missed(self, extended: Floats, times: Floats, samples: Floats) -> Floats:
        """The part of the kernel among these samples that their features do not carry."""
        kernel, curved = self._kernel, samples[:, : self._count]
        missed: Floats = kernel.curved / (extended @ _as_points(extended).T) - curved @ curved.T
        return missed + kernel.bias * kernel.fading(np.abs(np.subtract.outer(times, times)))

    def _settle(self, fading: Floats) -> None:
        """Works out what `predict` needs. `fading` is that of each recent sample at the newest."""
        kernel, count, slopes = self._kernel, self._count, self._fit.slopes
        errors = self._recent[:, -1] - self._recent[:, :-1] @ slopes
        self._factor, pulls, failed = lapack.dposv(self._among_recent, errors, 1)
        self._alpha[:count] = (slopes[:count] - pulls @ self._recent[:, :count]).dot(self._root)
        self._alpha[count:-1], self._points[-1, :-1] = kernel.curved * pulls, slopes[count:]
        self.bias = kernel.bias * float(pulls.dot(fading))
        if failed or not math.isfinite(self.bias):
            raise FloatingPointError("the LS-SVM has lost its precision")


def _as_points(extended: Floats) -> Floats:
    points = -extended
    points[:, -2], points[:, -1] = 1 + extended[:, -1] / 2, 0.5
    return points


def _inverse_factor(system: Floats) -> Floats:
    """The inverse of the lower Cholesky factor, which turns samples of that covariance into independent ones."""
    factor, failed = lapack.dpotrf(system, lower=1)
    if failed:
        raise np.linalg.LinAlgError("the system is not positive definite")
    inverse: Floats = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
    return inverse
