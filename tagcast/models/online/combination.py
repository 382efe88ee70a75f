"""Minimum-variance weights for the members, from the errors of what they issued."""

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.online.history import Window

ROWS = 600
HALF_LIFE = 150.0
_PAST_DRIFT = 0.3
_RIDGE = 0.05
_TAIL = 9.0
_BIAS_RATE = 0.2
_BIAS_DOUBT = 20.0


def combine(window: Window, able: NDArray[np.bool_], fitted: NDArray[np.bool_]) -> tuple[Floats, float]:
    """A weight per member, and the bias to add. `able` members can forecast; `fitted` ones use inputs.

    With no errors to go by, the fitted members share alike.
    """
    from scipy.optimize import nnls  # a named model does without it

    weights = np.zeros(len(able))
    errors, shares = window.errors[-ROWS:, able], window[-ROWS:].weights(HALF_LIFE, _PAST_DRIFT)
    if not np.isfinite(errors).all():
        errors, shares = _complete(errors, shares, fitted[able] if fitted[able].any() else able[able])
    sizes = np.vecdot(errors, errors)
    usual = float(shares @ sizes) / (float(shares.sum()) or 1.0)
    if not usual > 0:
        weights[able & fitted if (able & fitted).any() else able] = 1.0
        return weights / weights.sum(), 0.0
    # A few rough results should not decide the weights for hundreds of calm ones.
    damped = shares / (usual + sizes / _TAIL)
    covariance = (errors.T * damped) @ errors / shares.sum()
    covariance += np.diag(covariance.diagonal() * (_RIDGE + 2 / shares.sum()) + 1e-12)
    factor = np.linalg.cholesky(covariance)
    found = nnls(factor.T, np.linalg.solve(factor, np.ones(len(factor))))[0]
    weights[able] = found = found / found.sum()
    return weights, _bias(errors @ found, shares, window.unseen[-ROWS:])


def _complete(errors: Floats, shares: Floats, peers: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """A member that said nothing is taken to have done as its peers did. Where none spoke, the row does not count."""
    known = np.isfinite(errors)
    errors = np.where(known, errors, 0.0)
    spoke = known @ peers.astype(float)
    typical = errors @ peers / np.maximum(spoke, 1)
    return np.where(known, errors, typical[:, None]) * (spoke > 0)[:, None], shares * (spoke > 0)


_FILTER = _BIAS_RATE * (1 - _BIAS_RATE) ** np.arange(20)


def _bias(errors: Floats, shares: Floats, unseen: NDArray[np.int64]) -> float:
    """The filtered error, times the share of it that has proved to carry over to the next forecasts."""
    filtered = np.append(0.0, np.convolve(errors, _FILTER)[: len(errors)])
    then = filtered[np.maximum(np.arange(len(errors)) - unseen, 0)]
    weighted = shares * then
    doubt = _BIAS_DOUBT * float(shares @ errors**2) / float(shares.sum())
    gain = float(weighted @ errors) / (float(weighted @ then) + doubt or 1.0)
    return min(max(gain, 0.0), 1.0) * float(filtered[-1])
