"""What moves a lab value besides the inputs: its own scatter, and a bias that drifts.

A regression that ignores the drift finds effects in any input that happens to wander. It also mistakes an operator's
reaction to earlier results for the plant's response. Both errors go once the results are whitened, since what is left
of each result is then news to the operator too (the prediction-error method).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.linalg import lapack

from tagcast.models.base import Floats

_STEP = 0.6  # of the search, in the logarithms of duration and strength
_MOST_STEPS = 12
_DURATIONS, _STRENGTHS = (0.5, 3000.0), (1e-4, 300.0)
_PRIOR_WIDTHS = 1.0, 1.3  # of those logarithms
_LEAST_VARIANCE = 1e-8  # of the lab's own; keeps a perfect fit solvable


@dataclass(frozen=True, slots=True)
class Disturbance:
    """Scatter, plus a drift that returns to its mean. Time counts in usual gaps between samples."""

    duration: float = 15.0  # how long the drift lingers
    strength: float = 0.3  # the variance that it adds in one gap, over that of the scatter
    scatter: float = 0.15  # a variance

    @property
    def drift(self) -> float:
        """The drift's variance in the long run."""
        return self.scatter * self.strength / -math.expm1(-2 / self.duration)

    def noise(self, trust: Floats | float) -> Floats | float:
        """The variance of results' own errors, which is larger for those that are trusted less."""
        return self.scatter * (1 + (1 / trust - 1) * (1 + self.strength))


class Whitener:
    """Filters columns so that the disturbance in them becomes independent noise of variance 1.

    Less what it keeps of the row before, a row is correlated only with its neighbours. So the covariance is banded,
    and LAPACK's banded routines do in one pass what a Kalman filter would do in a loop.

    With `spans`, each row is the change from one result to the next over that many gaps, and has the scatter of both.
    """

    def __init__(self, disturbance: Disturbance, gaps: Floats, trust: Floats, spans: Floats | None = None) -> None:
        self._disturbance, self._spans = disturbance, spans
        self._kept = kept = np.exp(-gaps / disturbance.duration)
        # The covariance of the scatter: of each row with itself, and with the next.
        own, beside = np.asarray(disturbance.noise(trust)), np.zeros(len(trust))
        if spans is not None:
            own = (own + disturbance.scatter) / spans**2
            beside[:-1] = -disturbance.scatter / (spans[:-1] * spans[1:])
        bands = np.zeros((2 if spans is None else 3, len(trust)))
        bands[0] = own + disturbance.drift
        bands[0, 1:] += kept**2 * (own[:-1] - disturbance.drift) - 2 * kept * beside[:-1]
        bands[1, :-1] = beside[:-1] - kept * own[:-1]
        if spans is not None:
            bands[1, 1:-1] += kept[1:] * kept[:-1] * beside[:-2]
            bands[2, :-2] = -kept[1:] * beside[:-2]
        factor = lapack.dpbtrf(bands, lower=1)[0]
        self.deviations: Floats = factor[0]  # of the innovations
        self._filter = factor / self.deviations  # its diagonal is 1

    def __call__(self, columns: Floats) -> Floats:
        news = np.array(columns.reshape(len(columns), -1), order="F")
        news[1:] -= self._kept[:, None] * news[:-1]
        white: Floats = lapack.dtbtrs(self._filter, news, uplo="L", diag="U", overwrite_b=1)[0] if news.size else news
        white /= self.deviations[:, None]
        return white.reshape(columns.shape)

    def last_state(self, columns: Floats) -> tuple[Floats, Floats]:
        """The last result's scatter and drift, if each column were all disturbance, and those two's covariance."""
        disturbance, links = self._disturbance, np.zeros((len(columns), 2))
        links[-1, 0] = disturbance.scatter / (1.0 if self._spans is None else self._spans[-1])
        links[:, 1] = disturbance.drift * np.append(np.cumprod(self._kept[::-1])[::-1], 1.0)
        links = self(links)
        return links.T @ self(columns), np.diag([disturbance.scatter, disturbance.drift]) - links.T @ links


def fit_disturbance(
    whitener: Callable[[Disturbance], Whitener], table: Floats, start: Disturbance, expected: Disturbance, worth: float
) -> tuple[Disturbance, float]:
    """The likeliest disturbance near `start`, and its deviance for each row (minus twice the log likelihood).

    The last column of `table` is regressed on the others, whose slopes have a prior variance of 1.
    `expected` is what is believed beforehand. Its size is `worth` so many results.
    """
    rows = len(table)
    size = float(np.exp(2 * np.log(whitener(start).deviations).mean()))
    ridge = np.diag(np.append(np.full(table.shape[1] - 1, size), 0) + _LEAST_VARIANCE * 1e-3)

    @cache
    def judged(longer: int, stronger: int) -> tuple[float, float, Disturbance]:
        duration = min(max(start.duration * math.exp(_STEP * longer), _DURATIONS[0]), _DURATIONS[1])
        strength = min(max(start.strength * math.exp(_STEP * stronger), _STRENGTHS[0]), _STRENGTHS[1])
        unit = Disturbance(duration, strength, 1.0)
        whiten = whitener(unit)
        usual = float(np.exp(np.log(whiten.deviations).mean()))
        white = whiten(table) * usual  # the innovations keep the lab's scale, so one ridge suits all candidates
        gram = white.T @ white
        squares = np.linalg.cholesky(gram + ridge + 1e-12 * np.diag(gram.diagonal())).diagonal() ** 2
        believed = worth * min(expected.scatter * (1 + expected.strength), 4 * size)
        variance = max(float(squares[-1] + believed) / (rows + worth), _LEAST_VARIANCE)
        deviance = (rows + worth) * math.log(variance) + float(np.log(squares[:-1] / size).sum())
        away = np.log([duration / expected.duration, strength / expected.strength]) / _PRIOR_WIDTHS
        return deviance + float(away @ away), deviance, replace(unit, scatter=variance / usual**2)

    best = (0, 0)
    for _ in range(_MOST_STEPS):
        moves = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
        near = min(((best[0] + down, best[1] + across) for down, across in moves), key=lambda at: judged(*at)[0])
        if near == best:
            break
        best = near
    _, deviance, found = judged(*best)
    return found, deviance / (rows + worth)
