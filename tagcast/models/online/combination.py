"""Minimum-variance weights for the members, from the errors of what they issued."""

import daqp
import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.online.training.history import TrainingSet

_HALF_LIFE = 200.0  # results; a covariance of seven members needs many
_ROWS = 600  # three half-lives
_PAST_DRIFT = 0.1  # the weight of errors from before a drift
_RIDGE, _LAST_RIDGE = 0.05, 0.005  # by which the covariance's diagonal is raised
_TAIL = 50.0  # times the usual squared error, from which a result counts for less
_FEWEST = 4  # errors; on fewer, a poor member that was lucky would take all the weight
_UNTRIED = 10.0  # times its peers' squared error: how far a member is taken to stray until it has shown otherwise
_HANDICAP = 60.0  # results at which the other members' variances count double; that fades with their square
_MATURE = 64  # results, from the start or from a drift, after which the weights move slowly
_STRIDE = 32  # results between updates of mature weights


class MemberWeights:
    """The weight of each member of `auto`. Once they move slowly, they are worked out only now and then."""

    def __init__(self, fitted: NDArray[np.bool_], favoured: NDArray[np.bool_]) -> None:
        self._fitted, self._favoured = fitted, favoured
        self._basis: tuple[int, bytes] | None = None
        self._weights = np.zeros(len(fitted))

    def weights(self, window: TrainingSet, able: NDArray[np.bool_], count: int) -> Floats:
        mature = len(window) > _MATURE and window.since_drift[-1] > _MATURE
        spare = count % _STRIDE if mature and np.isfinite(window.errors[-_MATURE]).all() else 0
        basis = count - spare, able.tobytes()
        if basis != self._basis:
            self._basis, self._weights = (
                basis,
                minimum_variance(window[: len(window) - spare], able, self._fitted, self._favoured),
            )
        return self._weights


def minimum_variance(
    window: TrainingSet, able: NDArray[np.bool_], fitted: NDArray[np.bool_], favoured: NDArray[np.bool_]
) -> Floats:
    """A weight per member. `able` members can forecast; `fitted` ones use inputs.

    With too few errors to go by, the fitted members share alike. While errors are few they mostly show luck, so
    a `favoured` member, which is known to need the fewest results, keeps the weight unless another is far better.
    """
    weights = np.zeros(len(able))
    errors, shares = window.errors[-_ROWS:, able], window[-_ROWS:].weights(_HALF_LIFE, _PAST_DRIFT)
    unproven: Floats | float = 0.0
    if not np.isfinite(errors).all():
        errors, shares, unproven = _complete(errors, shares, fitted[able] if fitted[able].any() else able[able])
    sizes = np.vecdot(errors, errors)
    usual = float(shares @ sizes) / (float(shares.sum()) or 1.0)
    if not usual > 0 or np.count_nonzero(shares) < _FEWEST:
        weights[able & fitted if (able & fitted).any() else able] = 1.0
        return weights / float(weights.sum())
    # A few rough results should not decide the weights for hundreds of calm ones.
    damped = shares / (usual + sizes / _TAIL)
    covariance = (errors.T * damped) @ errors / shares.sum()
    covariance += np.eye(len(covariance)) * (unproven / usual)
    own = covariance.diagonal().copy()
    if favoured[able].any():
        covariance += np.diag(own * ~favoured[able] * (_HANDICAP / min(len(window), _ROWS)) ** 2)
    first = _least_variance(covariance + np.diag(own * (_RIDGE + 2 / shares.sum()) + 1e-12))
    # Members that hardly differ can hardly be told apart, so those near the first blend are made to share its weight.
    distances = own - 2 * covariance @ first + first @ covariance @ first
    ridge = distances + own * (_LAST_RIDGE + 2 / shares.sum()) + 1e-12
    weights[able] = _least_variance(covariance + np.diag(ridge))
    return weights


def _least_variance(covariance: Floats) -> Floats:
    """The non-negative weights, with a sum of 1, that give errors of this covariance the least variance.

    >>> _least_variance(np.array([[1.0, 1.5, 0.0], [1.5, 4.0, 0.0], [0.0, 0.0, 3.0]]))
    array([0.75, 0.  , 0.25])
    """
    count, deviations = len(covariance), np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(deviations, deviations)  # the solver's tolerances suit a unit diagonal
    linear, no_rows = -deviations.min() / deviations, np.empty((0, count))
    scaled, _, _, details = daqp.solve(
        correlation, linear, no_rows, np.full(count, np.inf), np.zeros(count), primal_tol=1e-12
    )
    is_at_zero = details["lam"] != 0
    weights: Floats = np.where(is_at_zero, 0.0, scaled / deviations)
    return weights / float(weights.sum())


def _complete(errors: Floats, shares: Floats, peers: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
    """A member that said nothing is taken to have done as its peers did. Where none spoke, the row does not count.

    That flatters it, so last comes a variance to add for each, from how far it strayed when it did speak.
    """
    known = np.isfinite(errors)
    errors = np.where(known, errors, 0.0)
    spoke = known @ peers.astype(float)
    typical = errors @ peers / np.maximum(spoke, 1)
    errors, shares = np.where(known, errors, typical[:, None]) * (spoke > 0)[:, None], shares * (spoke > 0)
    total, heard = float(shares.sum()) or 1.0, shares @ known
    strayed = shares @ (errors - typical[:, None]) ** 2 + _UNTRIED * shares @ typical**2 / total
    return errors, shares, strayed / (heard + 1) * (1 - heard / total)
