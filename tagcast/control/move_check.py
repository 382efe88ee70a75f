"""Compares what the moves did with what was expected of them, result by result.

The model speaks for hundreds of results, and is slow to see a feeder that stuck yesterday. So the model is also tested
against a few alternatives, each by a CUSUM of the results' log likelihood ratios.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from tagcast.arrays import Floats
from tagcast.reasons.advice import Objection

# These are in units of log likelihood.
_ALARM = 9.0  # odds of 8,000 to 1 for an alternative
_SUSPICION = 2.0
_MOST_PER_RESULT = 3.5  # so that it takes three results to raise the alarm, and as many to end it
_LEAK = 0.1  # per result: an alternative that gains more slowly than this is left to the model
_MOST_OWED = 1.5 * _ALARM  # what a mended plant has to prove, however long it was broken

_TAIL = 4  # degrees of freedom of a Student's t, so that a wild result counts for little
_UPSET_SHARE, _UPSET_SIZE = 0.1, 2.5  # of results in which the bias jumps, and by how many times the error
_MISTIMED_SHARE, _MISTIMED_BY = 0.03, 3  # of results in which a move shows early or late, and by how many results
_JUMP = 4  # times the error
_LEAP = 4  # times the 90th percentile of an input's steps between results
_LEAST_BIAS_GAIN = 0.3  # however calm the past has been, a new level is accepted within a few results
_CONFIRMED_WITHIN = 2  # moves are confirmed once their real effect is known to lie within this factor of the expected

# Each has a factor on the moves' effect, and one on the other inputs'. An alternative gains once the truth is nearer to
# it than to the model, which is about where advice stops helping.
_ALTERNATIVES = (
    (Objection.MOVES_DO_LITTLE, 0, 1),
    (Objection.MOVES_BACKFIRE, -1, 1),
    (Objection.MOVES_BACKFIRE, -4, 1),
    (Objection.MOVES_OVERSHOOT, 3, 1),
    (Objection.MOVES_OVERSHOOT, 8, 1),
    (Objection.INPUTS_MISLEAD, 1, 0),
)


@dataclass(frozen=True, slots=True)
class MoveCheck:
    """Whether one setpoint's moves have been doing what was expected."""

    objection: Objection | None
    suspect: bool  # an alternative is gaining
    confirmed: bool


class MoveChecker:
    """Takes the results, oldest first, and for each step between them the effect that the model gives each input.

    `error` is the standard deviation of an innovation, and `bias_gain` the share of one that stays in the bias.
    """

    def __init__(self, values: Floats, steps: Floats, setpoints: list[int], error: float, bias_gain: float) -> None:
        self._error, self._bias_gain = error, max(bias_gain, _LEAST_BIAS_GAIN)
        self._steps = steps
        by_others = np.delete(self._steps, setpoints, axis=1)
        self._by_others = by_others.sum(axis=1)
        self._misses = np.diff(values) - self._steps.sum(axis=1)
        # A failing instrument says nothing about the moves.
        leaps = abs(by_others) > np.maximum(_LEAP * np.quantile(abs(by_others), 0.9, axis=0), error)
        self._sound = ~leaps.any(axis=1, keepdims=True)
        # One wild result, or one jump of the bias, would outweigh all others in a regression.
        self._calm = self._sound & (abs(self._misses) <= _JUMP * error)[:, None]

    def check(self, column: int, latitude: float) -> MoveCheck:
        """The model itself allows for effects up to `latitude` times larger or smaller than it expects."""
        by_moves = self._steps[:, column]
        allowed = [(factor, 1) for factor in (1 / latitude, 1, latitude)]
        alternatives = [(moves * latitude if moves > 1 else moves, others) for _, moves, others in _ALTERNATIVES]
        factors = np.array(allowed + alternatives)
        misses = self._misses[:, None] + np.column_stack([by_moves, self._by_others]) @ (1 - factors).T
        likelihoods = self._log_likelihoods(misses * self._sound)
        ratios = likelihoods[:, len(allowed) :] - likelihoods[:, : len(allowed)].max(axis=1, keepdims=True)
        sums = [_cusum(column) for column in ratios.clip(-_MOST_PER_RESULT, _MOST_PER_RESULT).T]
        leader = sums.index(max(sums))
        alarmed, lead = sums[leader]
        suspect = alarmed or lead >= _SUSPICION
        return MoveCheck(
            _ALTERNATIVES[leader][0] if alarmed else None, suspect, not suspect and self._borne_out(by_moves)
        )

    def parabola(self, column: int, values: Floats, curvature: float) -> tuple[Floats, Floats]:
        """An input's slope at zero and its curvature, by the results alone, and their covariance.

        `values` are those that the results were made with. `curvature` is how large one could be, beforehand.
        """
        steps = np.diff(np.column_stack([values, values**2 / 2]), axis=0)
        table = self._innovations(np.column_stack([steps, self._misses + self._steps[:, column]]) * self._calm)
        gram = table.T @ table / self._error**2
        covariance = np.linalg.inv(gram[:2, :2] + np.diag([1e-9 / curvature**2, 1 / curvature**2]))
        return covariance @ gram[:2, 2], np.asarray(covariance, float)

    def _borne_out(self, by_moves: Floats) -> bool:
        """Whether the 95% range of the factor on the moves' effect, over all the results, is close to 1."""
        expected, missed = self._innovations(np.column_stack([by_moves, self._misses]) * self._calm).T
        squares = float(expected @ expected)
        if not squares:
            return False
        factor, margin = 1 + float(expected @ missed) / squares, 2 * self._error / math.sqrt(squares)
        return factor - margin > 1 / _CONFIRMED_WITHIN and factor + margin < _CONFIRMED_WITHIN

    def _innovations(self, steps: Floats) -> Floats:
        """What a filter of the bias leaves of these steps. scipy.signal's would add a second to every start."""
        band = np.array([[1.0], [self._bias_gain - 1]]).repeat(len(steps), axis=1)
        innovations: Floats = lapack.dtbtrs(band, steps, uplo="L", diag="U")[0]
        return innovations

    def _log_likelihoods(self, misses: Floats) -> Floats:
        """Of each unexplained step. A jump of the bias is allowed for, or the moves that answer one would be blamed."""
        jumps = misses * (abs(misses) > _JUMP * self._error)  # the bias takes these in at once
        usual = _density(self._innovations(misses - jumps) + jumps, self._error)
        upset = _density(misses, _UPSET_SIZE * self._error)
        mistimed = _density(_least_net_miss(misses), self._error)
        likelihoods = (1 - _UPSET_SHARE - _MISTIMED_SHARE) * usual + _UPSET_SHARE * upset + _MISTIMED_SHARE * mistimed
        return np.asarray(np.log(likelihoods + 1e-300))


def _density(errors: Floats, scale: float) -> Floats:
    return np.asarray((1 + (errors / scale) ** 2 / _TAIL) ** (-(_TAIL + 1) / 2) / scale)


def _least_net_miss(misses: Floats) -> Floats:
    """A move that shows a little early or late leaves two misses that cancel: the least sum of a run around each."""
    least, totals = abs(misses), np.concatenate([np.zeros_like(misses[:1]), misses.cumsum(axis=0)])
    for length in range(2, min(_MISTIMED_BY + 1, len(misses)) + 1):
        sums = abs(totals[length:] - totals[:-length])
        for end in (least[: len(sums)], least[length - 1 :]):
            np.minimum(end, sums, out=end)
    return least


def _cusum(ratios: Floats) -> tuple[bool, float]:
    """Whether an alternative's alarm is on, and its lead. An alarm ends only when later results take the lead back."""
    totals = np.cumsum(np.append(0, ratios - _LEAK))
    leads = totals - np.minimum.accumulate(totals)
    if leads.max() < _ALARM:
        return False, float(leads[-1])
    first = int((leads >= _ALARM).argmax())
    alarmed, lead = True, float(leads[first])
    for ratio in ratios[first:].tolist():
        lead = min(max(lead + ratio - (0 if alarmed else _LEAK), 0), _MOST_OWED)
        alarmed = lead > 0 if alarmed else lead >= _ALARM
    return alarmed, lead
