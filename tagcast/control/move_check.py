"""Compares what the moves did with what was expected of them, result by result.

The model speaks for hundreds of results, and is slow to see a feeder that stuck yesterday. So the model is also tested
against a few alternatives, each by a CUSUM of the results' log likelihood ratios.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from tagcast.arrays import Floats, Mask
from tagcast.models.arrays import Indices
from tagcast.reasons.advice import Objection

# These are in units of log likelihood.
_ALARM = 9.0  # odds of 8,000 to 1 for an alternative
_SUSPICION = 2.0
_MOST_PER_RESULT = 3.5  # so that it takes three results to raise the alarm, and as many to end it
_LEAK = 0.1  # per result: an alternative that gains more slowly than this is left to the model
_MOST_OWED = 1.5 * _ALARM  # what a mended plant has to prove, however long it was broken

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

    def __init__(self, values: Floats, steps: Floats, setpoints: Indices, error: float, bias_gain: float) -> None:
        self._error, self._bias_gain = error, max(bias_gain, _LEAST_BIAS_GAIN)
        self._by_moves, by_others = steps[:, setpoints], np.delete(steps, setpoints, axis=1)
        self._by_others = by_others.sum(axis=1)
        self._misses = np.diff(values) - steps.sum(axis=1)
        # A failing instrument says nothing about the moves.
        sizes = abs(by_others)
        leaps = sizes > np.maximum(_LEAP * np.sort(sizes, axis=0)[len(sizes) * 9 // 10], error)
        self._sound: Mask = ~np.asarray(leaps.any(axis=1, keepdims=True))
        # One wild result, or one jump of the bias, would outweigh all others in a regression. The steps around it go
        # too: if it was a move that showed early or late, they would say that the move did nothing.
        jumps_near = np.convolve(abs(self._misses) > _JUMP * error, np.ones(2 * _MISTIMED_BY + 1))
        self._calm = self._sound & (jumps_near[_MISTIMED_BY:-_MISTIMED_BY, None] == 0)

    def checks(self, latitudes: Floats) -> list[MoveCheck]:
        """By setpoint. The model allows for effects up to `latitudes` times larger or smaller than it expects."""
        objections, on_moves, on_others = zip(*_ALTERNATIVES, strict=True)
        latitudes, allowed = latitudes[:, None], np.array([-1, 0, 1])
        factors = np.hstack([latitudes**allowed, on_moves * np.where(np.array(on_moves) > 1, latitudes, 1)])
        by_others = np.outer(self._by_others, 1 - np.append(np.ones(len(allowed)), on_others))
        # By result, setpoint and hypothesis.
        misses = (self._misses[:, None] + by_others)[:, None] + self._by_moves[:, :, None] * (1 - factors)
        likelihoods = self._log_likelihoods(misses * self._sound[:, None])
        ratios = likelihoods[..., len(allowed) :] - likelihoods[..., : len(allowed)].max(axis=2, keepdims=True)
        alarms, leads = _cusums(ratios.clip(-_MOST_PER_RESULT, _MOST_PER_RESULT))
        checks = []
        for alarmed, lead, borne_out in zip(alarms.tolist(), leads.tolist(), self._borne_out().tolist(), strict=True):
            is_on, most, objection = max(zip(alarmed, lead, objections, strict=True), key=lambda each: each[:2])
            suspect = is_on or most >= _SUSPICION
            checks.append(MoveCheck(objection if is_on else None, suspect, borne_out and not suspect))
        return checks

    def parabolas(self, values: Floats, curvatures: Floats) -> tuple[Floats, Floats]:
        """By setpoint, its slope at zero and its curvature, by the results alone, and their covariance.

        `values` are those that the results were made with. `curvatures` are how large each could be, beforehand.
        """
        steps = np.diff(values, axis=0), np.diff(values**2, axis=0) / 2, self._misses[:, None] + self._by_moves
        tables = self._innovations(np.stack(steps, axis=2) * self._calm[:, None]).transpose(1, 0, 2)
        grams = tables.mT @ tables / self._error**2
        covariances = np.linalg.inv(grams[:, :2, :2] + np.diag([1e-9, 1]) / curvatures[:, None, None] ** 2)
        return np.matvec(covariances, grams[:, :2, 2]), np.asarray(covariances, float)

    def _borne_out(self) -> Mask:
        """Whether the 95% range of the factor on each one's effect, over all the results, is close to 1."""
        table = self._innovations(np.column_stack([self._by_moves, self._misses]) * self._calm)
        expected, missed = table[:, :-1], table[:, -1]
        squares = (expected**2).sum(axis=0) + 1e-200
        factors, margins = 1 + missed @ expected / squares, 2 * self._error / np.sqrt(squares)
        return np.asarray((factors - margins > 1 / _CONFIRMED_WITHIN) & (factors + margins < _CONFIRMED_WITHIN))

    def _innovations(self, steps: Floats) -> Floats:
        """What a filter of the bias leaves of these steps. scipy.signal's would add a second to every start."""
        band = np.array([[1.0], [self._bias_gain - 1]]).repeat(len(steps), axis=1)
        innovations: Floats = lapack.dtbtrs(band, steps.reshape(len(steps), -1), uplo="L", diag="U")[0]
        return innovations.reshape(steps.shape)

    def _log_likelihoods(self, misses: Floats) -> Floats:
        """Of each unexplained step. A jump of the bias is allowed for, or the moves that answer one would be blamed."""
        jumps = misses * (abs(misses) > _JUMP * self._error)  # the bias takes these in at once
        usual = _density(self._innovations(misses - jumps) + jumps, self._error)
        upset = _density(misses, _UPSET_SIZE * self._error)
        mistimed = _density(_least_net_miss(misses), self._error)
        likelihoods = (1 - _UPSET_SHARE - _MISTIMED_SHARE) * usual + _UPSET_SHARE * upset + _MISTIMED_SHARE * mistimed
        return np.asarray(np.log(likelihoods + 1e-300))


def _density(errors: Floats, scale: float) -> Floats:
    """Student's t with 4 degrees of freedom, but for a constant, so that a wild result counts for little."""
    base = 1 + (errors / (2 * scale)) ** 2
    return np.asarray(1 / (scale * base**2 * np.sqrt(base)))


def _least_net_miss(misses: Floats) -> Floats:
    """A move that shows a little early or late leaves two misses that cancel: the least sum of a run around each."""
    least, totals = abs(misses), np.concatenate([np.zeros_like(misses[:1]), misses.cumsum(axis=0)])
    for length in range(2, min(_MISTIMED_BY + 1, len(misses)) + 1):
        sums = abs(totals[length:] - totals[:-length])
        for end in (least[: len(sums)], least[length - 1 :]):
            np.minimum(end, sums, out=end)
    return least


def _cusums(ratios: Floats) -> tuple[Mask, Floats]:
    """Whether each alternative's alarm is on, and its lead. The first axis is the results'."""
    totals = np.cumsum(np.concatenate([np.zeros_like(ratios[:1]), ratios - _LEAK]), axis=0)
    leads = totals - np.minimum.accumulate(totals)
    alarms, last_leads = leads.max(axis=0) >= _ALARM, leads[-1]
    for at in zip(*np.nonzero(alarms), strict=True):
        first = int((leads[:, *at] >= _ALARM).argmax())
        alarms[at], last_leads[at] = _after_alarm(float(leads[first, *at]), ratios[first:, *at])
    return alarms, last_leads


def _after_alarm(lead: float, ratios: Floats) -> tuple[bool, float]:
    """An alarm ends only when later results take the lead back."""
    alarmed = True
    for ratio in ratios.tolist():
        lead = min(max(lead + ratio - (0 if alarmed else _LEAK), 0), _MOST_OWED)
        alarmed = lead > 0 if alarmed else lead >= _ALARM
    return alarmed, lead
