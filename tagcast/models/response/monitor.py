"""Compares what the moves did with what was expected of them, result by result.

The fit speaks for hundreds of results, and is slow to see a feeder that stuck yesterday. So each result also votes
between the model and a few rival accounts of the plant, and each rival's votes are summed as in a CUSUM chart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tagcast.models.base import Floats
from tagcast.models.response.evidence import Lever, Mismatch
from tagcast.models.response.filters import fading_sums
from tagcast.models.response.fit import MISTIMED_BY, ResponseFit, leaps

# These are in units of log likelihood.
_ALARM = 9.0  # odds of 8,000 to 1 for a rival
_SUSPICION = 2.0
_MOST_PER_RESULT = 3.5  # so that it takes three results to raise the alarm, and as many to end it
_LEAK = 0.1  # per result: a rival that gains more slowly than this is the fit's business
_MOST_OWED = 1.5 * _ALARM  # what a mended plant has to prove, however long it was broken

_TAIL = 4  # degrees of freedom of a Student's t, so that a wild result has a small vote
_UPSET_SHARE, _UPSET_SIZE = 0.1, 2.5  # of results in which the bias jumps, and by how many times the noise
_MISTIMED_SHARE = 0.03
_JUMP = 4  # times the noise
_LEAST_WANDER = 0.3  # however calm the past has been, a new level is accepted within a few results
_CONFIRMED_WITHIN = 2  # a gain is confirmed once its 95% range lies within this factor of the one in use


@dataclass(frozen=True, slots=True)
class MoveCheck:
    """Whether one lever's moves have been doing what was expected."""

    mismatch: Mismatch | None  # of the latest moves
    confirmed: bool  # results bear out the gain in use, and no rival is gaining


def check_moves(values: Floats, inputs: Floats, levers: Sequence[Lever], fit: ResponseFit) -> tuple[MoveCheck, ...]:
    """`inputs` are those that each result was made from, oldest first."""
    columns, steps, changes = [lever.column for lever in levers], np.diff(inputs, axis=0), np.diff(values)
    slopes = fit.free.slopes.copy()
    slopes[columns] = 0
    by_inputs, by_levers = steps @ slopes, steps[:, columns] * fit.slopes[columns]
    # A failing instrument says nothing about the moves.
    sound = ~np.logical_or.reduce(leaps(steps, steps) & (abs(steps * slopes) > fit.free.noise), axis=1)
    checks = []
    for at, (lever, evidence) in enumerate(zip(levers, fit.evidence, strict=True)):
        used = float(fit.slopes[lever.column])
        trusted = sorted([*np.clip([evidence.low, evidence.high], *lever.gain), used], key=abs)
        rivals = list(_rivals(used, trusted[-1]))
        accounts = np.array([(gain, 1) for gain in trusted] + [account for _, account in rivals])
        rest = changes - by_levers.sum(axis=1) + by_levers[:, at]
        misses = rest[:, None] - np.column_stack([steps[:, lever.column], by_inputs]) @ accounts.T
        likelihoods = _log_likelihoods(misses * sound[:, None], fit)
        votes = likelihoods[:, len(trusted) :] - likelihoods[:, : len(trusted)].max(axis=1, keepdims=True)
        tallies = [_tally(column) for column in votes.clip(-_MOST_PER_RESULT, _MOST_PER_RESULT).T]
        leader = tallies.index(max(tallies))
        alarmed, lead = tallies[leader]
        shares = sorted([evidence.low / used, evidence.high / used])
        borne_out = shares[0] > 1 / _CONFIRMED_WITHIN and shares[1] < _CONFIRMED_WITHIN
        checks.append(MoveCheck(rivals[leader][0] if alarmed else None, borne_out and lead < _SUSPICION))
    return tuple(checks)


def _rivals(used: float, strongest: float) -> Iterator[tuple[Mismatch, tuple[float, float]]]:
    """Other accounts of the plant, each with a gain and the share of the inputs' effect that is real.

    A rival gains once the truth is nearer to it than to the model, which is about where advice stops helping.
    """
    yield Mismatch.WEAKER, (0, 1)
    yield Mismatch.WRONG_SIGN, (-used, 1)
    yield Mismatch.WRONG_SIGN, (-4 * used, 1)
    yield Mismatch.STRONGER, (3 * strongest, 1)
    yield Mismatch.STRONGER, (8 * strongest, 1)
    yield Mismatch.INPUTS, (used, 0)


def _log_likelihoods(misses: Floats, fit: ResponseFit) -> Floats:
    """Of each unexplained step. A jump of the bias is allowed for, or the moves that answer one would get the blame."""

    def density(errors: Floats, scale: float) -> Floats:
        return np.asarray((1 + (errors / scale) ** 2 / _TAIL) ** (-(_TAIL + 1) / 2) / scale)

    noise = fit.free.noise
    jumps = misses * (abs(misses) > _JUMP * noise)  # the bias takes these in at once
    surprises = fading_sums(misses - jumps, max(fit.wander, _LEAST_WANDER)) + jumps
    usual, upset = density(surprises, noise), density(misses, _UPSET_SIZE * noise)
    mistimed = density(_least_net_miss(misses), noise)
    likelihoods = (1 - _UPSET_SHARE - _MISTIMED_SHARE) * usual + _UPSET_SHARE * upset + _MISTIMED_SHARE * mistimed
    return np.asarray(np.log(likelihoods + 1e-300))


def _least_net_miss(misses: Floats) -> Floats:
    """A move that shows a little early or late leaves two misses that cancel: the least sum of a run around each."""
    least, totals = abs(misses), np.concatenate([np.zeros_like(misses[:1]), misses.cumsum(axis=0)])
    for length in range(2, min(MISTIMED_BY + 1, len(misses)) + 1):
        sums = abs(totals[length:] - totals[:-length])
        for end in (least[: len(sums)], least[length - 1 :]):
            np.minimum(end, sums, out=end)
    return least


def _tally(votes: Floats) -> tuple[bool, float]:
    """Whether a rival's alarm stands, and its lead. An alarm ends only when later results have taken the lead back."""
    totals = np.cumsum(np.append(0, votes - _LEAK))
    leads = totals - np.minimum.accumulate(totals)
    if leads.max() < _ALARM:
        return False, float(leads[-1])
    first = int((leads >= _ALARM).argmax())
    alarmed, lead = True, float(leads[first])
    for vote in votes[first:].tolist():
        lead = min(max(lead + vote - (0 if alarmed else _LEAK), 0), _MOST_OWED)
        alarmed = lead > 0 if alarmed else lead >= _ALARM
    return alarmed, lead
