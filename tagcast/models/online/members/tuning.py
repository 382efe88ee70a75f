"""The kernel of the streaming LS-SVMs, and its tuning by marginal likelihood.

The kernel has four parts: a curved one, `1 / (1 + distance² / 2)`, and a straight one, both with a relevance per
feature; one that fades with the time between samples, which acts as a Kalman-filtered bias; and a constant.
"""

from dataclasses import dataclass, replace

import numpy as np

from tagcast.models.arrays import invert
from tagcast.models.base import Floats

_RUNS, _RUN = 4, 160  # runs of samples, judged apart since the cost is cubic in their length
_ROUNDS = 8  # enough for the steps to converge
_START = np.log([0.5, 1.5, 0.07, 30.0, 0.12])  # curved, straight, bias, its memory in samples, noise
_PULL = np.array([0.3, 0.3, 0.3, 0.5, 0.1])  # towards those values
_RELEVANCE_PULL = 0.45  # of each relevance towards its first guess
_SHARED_PULL = 0.3  # the same for all of them together
_FIRST_STEP, _STEP_GROWTH, _STEP_CUT = 0.5, 1.2, 0.5  # the usual settings of resilient propagation
_FADED = -30  # the least exponent of the fading part: subnormal numbers are slow
CONSTANT = 0.5  # the prior variance of the target's mean
_LEAST_NOISE = 1e-4  # keeps the system solvable when the labs are exact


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
        curved, straight, fading = closeness(rows, rows), rows @ rows.T, self.fading(gaps)
        whole = CONSTANT + self.curved * curved + self.straight * straight + self.bias * fading
        return whole, curved, straight, fading

    def fading(self, gaps: Floats) -> Floats:
        fading: Floats = np.exp(np.maximum(gaps * (-1 / self.memory), _FADED))
        return fading


def closeness(points: Floats, others: Floats) -> Floats:
    """The kernel's curved part, with a row for each point and a column for each of the others."""
    near: Floats = (-2 * points) @ others.T
    near += np.vecdot(points, points)[:, None]
    near += 2 + np.vecdot(others, others)
    return np.divide(2, near, out=near)


def gaps_among(times: Floats) -> Floats:
    gaps: Floats = np.abs(np.subtract.outer(times, times))
    return gaps


def tune_kernel(rows: Floats, times: Floats, target: Floats, weights: Floats, relevance: Floats) -> CompositeKernel:
    """Climbs the marginal likelihood from a first guess of each feature's `relevance`, by a fixed number of steps."""
    intervals = np.diff(np.unique(times))
    interval = float(np.median(intervals)) if intervals.size else 1.0  # the memory is tuned in these
    latest, times = np.arange(len(rows))[-_RUNS * _RUN :], (times - times[-1]) / interval
    runs = [
        (rows[part], gaps_among(times[part]), target[part], weights[part])
        for part in np.array_split(latest, -(-len(latest) // _RUN))
    ]
    start, count = np.append(np.log(relevance), _START), max(len(relevance), 1)
    logs, steps, previous = start.copy(), np.full(len(start), _FIRST_STEP), np.zeros(len(start))
    for turn in range(-_ROUNDS, 0):  # each step goes by one run, and the last by the newest
        slope = _likelihood_slope(CompositeKernel.of(logs), *runs[turn % len(runs)]) * len(runs)
        moved = logs - start
        shared = moved[:-5].sum() / count  # all relevances may move together more freely than one alone
        slope[:-5] -= _RELEVANCE_PULL * (moved[:-5] - shared) + _SHARED_PULL * shared / count
        slope[-5:] -= _PULL * moved[-5:]
        # Resilient propagation: a step grows while its slope keeps its sign.
        steps *= np.where(slope * previous > 0, _STEP_GROWTH, np.where(slope * previous < 0, _STEP_CUT, 1.0))
        logs += steps * slope / np.hypot(slope, 1.0)
        previous = slope
    kernel = CompositeKernel.of(logs)
    return replace(kernel, memory=kernel.memory * interval)


def _likelihood_slope(kernel: CompositeKernel, rows: Floats, gaps: Floats, target: Floats, weights: Floats) -> Floats:
    """Of the log marginal likelihood, by the logarithm of each relevance and of the five sizes."""
    rows = rows * kernel.stretch
    system, curved, straight, fading = kernel.parts(rows, gaps)
    system.flat[:: len(rows) + 1] += kernel.noise / weights
    inverse = invert(system)
    alpha = inverse @ target
    misfit = inverse - np.outer(alpha, alpha)
    sizes = [
        kernel.curved * np.vdot(misfit, curved),
        kernel.straight * np.vdot(misfit, straight),
        kernel.bias * np.vdot(misfit, fading),
        kernel.bias * np.vdot(misfit, fading * gaps) / kernel.memory,
        kernel.noise * (misfit.diagonal() / weights).sum(),
    ]
    by_distance = kernel.curved * curved**2 * misfit
    by_product = by_distance + kernel.straight * misfit
    relevances = (rows * (by_product @ rows)).sum(axis=0) - by_distance.sum(axis=1) @ rows**2
    slope: Floats = np.append(relevances, sizes) * -0.5
    return slope
