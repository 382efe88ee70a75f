"""What moves a lab value besides the inputs: its own scatter, and an unmeasured drift that lingers.

A regression that ignores the drift finds effects in any input that happens to wander, and is far too sure of them.
"""

import math
from functools import cache
from itertools import product

import numpy as np
from scipy.linalg import lapack

from tagcast.models.base import Floats

_DURATIONS = np.geomspace(0.7, 1500, 18)  # how long a drift lingers, in usual gaps between samples
_STRENGTHS = np.geomspace(1e-4, 300, 18)  # the variance that it adds in one such gap, over that of the scatter
_STARTS = [(duration, strength) for duration in (3, 12) for strength in (2, 8, 14)]
_TINY = 1e-12


class Disturbance:
    """Scatter plus a drift that returns to its mean, for samples that are `gaps` apart, in units of the usual gap."""

    def __init__(self, gaps: Floats, duration: float, strength: float) -> None:
        self._kept = np.exp(-gaps / duration)
        drift = strength / -math.expm1(-2 / duration)
        # Less what is kept of the sample before, only neighbours are correlated, so the covariance has three bands.
        variances = np.append(drift + 1, drift * (1 - self._kept**2) + 1 + self._kept**2)
        self._variances, below, _ = lapack.dpttrf(variances, -self._kept)
        self._factor = np.vstack([np.ones(len(variances)), np.append(below, 0)])

    def whiten(self, columns: Floats) -> Floats:
        """Filters each column so that the disturbance in it becomes independent noise of one size."""
        news = np.zeros(columns.shape, order="F")
        np.multiply(columns[:-1], -self._kept[:, None], out=news[1:])
        news += columns
        white: Floats = lapack.dtbtrs(self._factor, news, uplo="L", diag="U", overwrite_b=1)[0]
        white /= np.sqrt(self._variances)[:, None]
        return white

    def deviance(self, design: Floats, values: Floats) -> float:
        """Minus twice the restricted log-likelihood of a regression under this disturbance."""
        white = self.whiten(np.column_stack([design, values]))
        gram = white.T @ white
        gram[np.diag_indices_from(gram)] *= 1 + _TINY * len(values)  # twins among the columns must not break it
        *explaining, left = np.log(np.linalg.cholesky(gram + _TINY**2 * np.eye(len(gram))).diagonal() ** 2)
        return float(np.log(self._variances).sum() + sum(explaining) + (len(values) - design.shape[1]) * left)


def fit_disturbance(times: Floats, design: Floats, values: Floats) -> Disturbance:
    """The disturbance that best explains what `design` leaves of `values`. The rows are in time order."""
    gaps = np.diff(times)
    gaps = gaps / (np.median(gaps) or gaps.mean() or 1.0)

    def at(place: tuple[int, int]) -> Disturbance:
        return Disturbance(gaps, _DURATIONS[place[0]], _STRENGTHS[place[1]])

    @cache
    def deviance(place: tuple[int, int]) -> float:
        inside = 0 <= place[0] < len(_DURATIONS) and 0 <= place[1] < len(_STRENGTHS)
        return at(place).deviance(design, values) if inside else math.inf

    best = min(_STARTS, key=deviance)
    while True:
        near = min(((best[0] + down, best[1] + across) for down, across in product((0, -1, 1), repeat=2)), key=deviance)
        if near == best:
            return at(best)
        best = near
