"""Ridge regression that finds, by marginal likelihood, how far to trust each input and each lag."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from tagcast.models.arrays import invert
from tagcast.models.base import Floats

HUBER = 1.2  # an error beyond this many deviations counts in proportion, and no longer by its square
_ROUNDS = 4  # of MacKay's updates; more would fit the priors to the noise
_LEAST_NOISE = 1e-6  # keeps the system solvable when the labs are exact
_LEAST_FREEDOM = 0.2  # the share of the rows that is always left to judge the noise by
_LAB_PRIOR = 0.1  # the variance of a slope on a recent lab, before any result
# By axis (all, each lag, each input, each column): how many slopes' worth of data the level above counts for.
_PULLS = ((None, 0.5), (0, 1.0), (1, 2.0), ((), 3.0))
_LAB_PULL = 0.1  # the same for the labs' slopes


@dataclass(frozen=True, slots=True)
class Posterior:
    """A fitted regression, with the uncertainty of its slopes."""

    slopes: Floats
    covariance: Floats
    noise: float  # a variance
    precisions: Floats  # by row: the weight that it was given, over the noise


class RecursiveFit:
    """A regression's slopes with their covariance, which learn one sample at a time."""

    def __init__(self, slopes: Floats, covariance: Floats) -> None:
        self.slopes, self.covariance = slopes, covariance

    def innovation(self, row: Floats, target: float) -> tuple[float, Floats, float]:
        """A sample's error, its gain for `update`, and the variance that the slopes give its forecast."""
        gain = self.covariance @ row
        return target - float(row @ self.slopes), gain, float(row @ gain)

    def update(self, error: float, gain: Floats, variance: float) -> None:
        """`variance` is that of the error, with the row's noise."""
        self.slopes += gain * (error / variance)
        # In place, which saves 4% of a replay with `auto`, and 6% of one of many inputs with `linear`.
        self.covariance = blas.dger(-1 / variance, gain, gain, a=self.covariance.T, overwrite_a=True).T


def regress(rows: Floats, target: Floats, weights: Floats, inputs: int, lags: int) -> Posterior:
    """The first `inputs * lags` columns are profiles. Any others are on the scale of the target, about 1.

    MacKay's updates set a prior variance for all the profiles, then per lag, per input and per column.
    Each level is pulled towards the one above, so few results give a plain ridge and many give a sparse fit.
    """
    size, total = inputs * lags, float(weights.sum())
    gram, moment = _normal_equations(rows, target, weights)
    noise = float(weights @ target**2) / total / 2 + _LEAST_NOISE
    start = np.tile(1 / np.arange(1.0, lags + 1), (inputs, 1))
    start *= noise / (float(start.ravel() @ gram.diagonal()[:size]) / total + 1e-3)
    prior = np.append(start, np.full(rows.shape[1] - size, _LAB_PRIOR))
    robust = weights
    for done in range(_ROUNDS):
        covariance = invert(gram / noise + np.diag(1 / prior))
        slopes = covariance @ moment / noise
        earned = np.maximum(1 - covariance.diagonal() / prior, 0)  # how far the data, not the prior, set each slope
        errors = target - rows @ slopes
        noise = float(robust @ errors**2) / max(total - float(earned.sum()), _LEAST_FREEDOM * total) + _LEAST_NOISE
        if done == 1:
            robust = weights / np.maximum(1, np.abs(errors) / (HUBER * np.sqrt(noise)))
            gram, moment = _normal_equations(rows, target, robust)
        squares, shares = slopes[:size].reshape(inputs, lags) ** 2, earned[:size].reshape(inputs, lags)
        profile = start
        for axis, pull in _PULLS:
            found = (squares / profile).sum(axis, keepdims=True) + pull
            profile = profile * found / (shares.sum(axis, keepdims=True) + pull)
        prior = np.append(profile, (slopes[size:] ** 2 + _LAB_PULL * _LAB_PRIOR) / (earned[size:] + _LAB_PULL))
    covariance = invert(gram / noise + np.diag(1 / prior))
    return Posterior(covariance @ moment / noise, covariance, noise, robust / noise)


def _normal_equations(rows: Floats, target: Floats, weights: Floats) -> tuple[Floats, Floats]:
    root = np.sqrt(weights)
    weighted = rows * root[:, None]
    return weighted.T @ weighted, (target * root) @ weighted
