"""An LS-SVM whose kernel is tuned by its evidence, and which grows by one sample in O(n²).

The kernel has four parts: a curved one, `1 / (1 + distance² / 2)`, and a straight one, both with a relevance per
feature; one that fades with the time between samples, which acts as a Kalman-filtered bias; and a constant.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from tagcast.models.base import Floats
from tagcast.models.online.evidence import invert
from tagcast.models.rolling_system import RollingSystem

_TUNE_ROWS = 300  # the cost of tuning is cubic in this
_ROUNDS = 10  # enough for the steps to settle
_START = np.log([0.5, 1.5, 0.07, 30.0, 0.12])  # curved, straight, bias, its memory in samples, noise
_PULL = np.array([0.3, 0.3, 0.3, 0.5, 0.1])  # towards those values
_RELEVANCE_PULL = 0.45  # of each relevance towards its first guess
_SHARED_PULL = 0.3  # the same for all of them together
_FIRST_STEP, _STEP_GROWTH, _STEP_CUT = 0.5, 1.2, 0.5  # the usual settings of resilient propagation
_FADED = -30  # the least exponent of the fading part: subnormal numbers are slow
_CONSTANT = 0.5  # the prior variance of the target's mean
_LEAST_NOISE = 1e-4  # keeps the system solvable when the labs are exact
_OUTLIER = 2.0  # deviations, from which a sample is allowed more noise


@dataclass(frozen=True, slots=True)
class CompositeKernel:
    """The sizes of the kernel's parts, and a stretch for each feature."""

    stretch: Floats
    curved: float
    straight: float
    bias: float
    memory: float
    noise: float

    @classmethod
    def of(cls, logs: Floats) -> "CompositeKernel":
        curved, straight, bias, memory, noise = np.exp(logs[-5:]).tolist()
        return cls(np.exp(logs[:-5] / 2), curved, straight, bias, memory, noise + _LEAST_NOISE)

    def parts(self, rows: Floats, gaps: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The whole kernel without noise, then its curved, straight and fading parts without their sizes."""
        straight = rows @ rows.T
        halves = 0.5 + 0.5 * straight.diagonal()
        curved = np.add.outer(halves, halves)
        curved -= straight
        np.reciprocal(curved, out=curved)
        fading = np.exp(np.maximum(gaps / -self.memory, _FADED))
        whole = np.full_like(curved, _CONSTANT)
        for size, part in ((self.curved, curved), (self.straight, straight), (self.bias, fading)):
            blas.daxpy(part.ravel(), whole.ravel(), a=size)
        return whole, curved, straight, fading


def tune(rows: Floats, times: Floats, target: Floats, weights: Floats, relevance: Floats) -> CompositeKernel:
    """Climbs the evidence from a first guess of each feature's `relevance`, by a fixed number of steps."""
    rows, times, target, weights = (array[-_TUNE_ROWS:] for array in (rows, times, target, weights))
    gaps = np.abs(np.subtract.outer(times, times))
    start = np.append(np.log(relevance), _START)
    logs, steps, previous = start.copy(), np.full(len(start), _FIRST_STEP), np.zeros(len(start))
    for _ in range(_ROUNDS):
        slope = _evidence_slope(CompositeKernel.of(logs), rows, gaps, target, weights)
        moved = logs - start
        shared = moved[:-5].mean()  # all relevances may move together more freely than one alone
        slope[:-5] -= _RELEVANCE_PULL * (moved[:-5] - shared) + _SHARED_PULL * shared / len(relevance)
        slope[-5:] -= _PULL * moved[-5:]
        # Resilient propagation: a step grows while its slope keeps its sign.
        steps *= np.where(slope * previous > 0, _STEP_GROWTH, np.where(slope * previous < 0, _STEP_CUT, 1.0))
        logs += steps * slope / np.hypot(slope, 1.0)
        previous = slope
    return CompositeKernel.of(logs)


def _evidence_slope(kernel: CompositeKernel, rows: Floats, gaps: Floats, target: Floats, weights: Floats) -> Floats:
    """Of the log evidence, by the logarithm of each relevance and of the five sizes."""
    rows = rows * kernel.stretch
    system, curved, straight, fading = kernel.parts(rows, gaps)
    system.flat[:: len(rows) + 1] += kernel.noise / weights
    inverse = invert(system)
    alpha = inverse @ target
    misfit = blas.dger(-1.0, alpha, alpha, a=inverse.T, overwrite_a=1).T
    sizes = [
        kernel.curved * np.vdot(misfit, curved),
        kernel.straight * np.vdot(misfit, straight),
        kernel.bias * np.vdot(misfit, fading),
        kernel.bias * np.vdot(misfit, np.multiply(fading, gaps, out=fading)) / kernel.memory,
        kernel.noise * (misfit.diagonal() / weights).sum(),
    ]
    curved *= curved
    curved *= misfit
    spreads = curved.sum(axis=1) @ rows**2
    curved *= kernel.curved
    blas.daxpy(misfit.ravel(), curved.ravel(), a=kernel.straight)
    relevances = (rows * (curved @ rows)).sum(axis=0) - kernel.curved * spreads
    slope: Floats = np.append(relevances, sizes) * -0.5
    return slope


class TunedLSSVM:
    """Tunes a `CompositeKernel` on the first samples, and then learns one sample at a time.

    `times` count in typical gaps between samples. Features and target should have a deviation near 1.
    """

    def __init__(self, rows: Floats, times: Floats, target: Floats, weights: Floats, relevance: Floats) -> None:
        self._kernel = kernel = tune(rows, times, target, weights, relevance)
        rows = rows * kernel.stretch
        system = kernel.parts(rows, np.abs(np.subtract.outer(times, times)))[0]
        system.flat[:: len(rows) + 1] += kernel.noise / weights
        # The weighted LS-SVM: leave-one-out errors show which samples to trust less.
        inverse = invert(system.copy())
        precision = inverse.diagonal()
        surprise = np.abs(inverse @ target) / np.sqrt(precision)
        system.flat[:: len(rows) + 1] += np.maximum(surprise / _OUTLIER - 1, 0) / precision
        self._system = RollingSystem(system, target)
        self._centres, self._times = _as_centres(rows), times
        self._solve()

    def __len__(self) -> int:
        return len(self._times)

    def add(self, row: Floats, time: float, target: float, weight: float) -> None:
        kernel = self._kernel
        row = row * kernel.stretch
        centre = _as_centres(row[None])
        straight = self._centres[:, :-2] @ row
        column = kernel.curved / (self._centres[:, -1] + centre[0, -1] - 1 - straight)
        column += kernel.straight * straight + kernel.bias * self._fading(time) + _CONSTANT
        link, forecast = self._system.foresee(column)
        own = kernel.curved + kernel.straight * float(row @ row) + kernel.bias + _CONSTANT
        variance = max(own - float(link @ link), 0.0) + kernel.noise / weight
        error = target - forecast
        deviation = math.sqrt(variance * max(1.0, abs(error) / (_OUTLIER * math.sqrt(variance))))
        self._system.add(link, deviation, target)
        self._times = np.append(self._times, time)
        self._centres = np.concatenate([self._centres, centre])
        self._solve()

    def predict(self, rows: Floats, times: Floats) -> Floats:
        """For times from the newest sample on."""
        kernel = self._kernel
        rows = rows * kernel.stretch
        extended = np.empty((len(rows), rows.shape[1] + 2))
        extended[:, :-2], extended[:, -2], extended[:, -1] = -rows, 0.5 * np.vecdot(rows, rows), 1.0
        distances = extended @ self._centres.T
        curved = np.reciprocal(distances, out=distances) @ self._alpha
        bias = self.bias * np.exp(np.minimum(self._newest - times, 0) / kernel.memory)
        values: Floats = kernel.curved * curved + rows @ self._slopes + bias + self._constant
        return values

    def _fading(self, time: float) -> Floats:
        return np.exp(np.maximum(np.abs(self._times - time) / -self._kernel.memory, _FADED))

    def _solve(self) -> None:
        self._alpha = alpha = self._system.solve()
        self._newest = float(self._times.max())
        sums = alpha @ self._centres
        self._slopes, self._constant = self._kernel.straight * sums[:-2], _CONSTANT * float(sums[-2])
        self.bias = self._kernel.bias * float(alpha @ self._fading(self._newest))
        if not math.isfinite(self.bias + self._constant):
            raise FloatingPointError("the LS-SVM has lost its precision")


def _as_centres(rows: Floats) -> Floats:
    """With two more columns, so that one matrix product gives `1 + distance² / 2`."""
    return np.column_stack([rows, np.ones(len(rows)), 1 + 0.5 * np.vecdot(rows, rows)])
