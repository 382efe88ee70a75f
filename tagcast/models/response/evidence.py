"""What the lab results say of a setpoint's gain and dead time, when nothing holds the fit to what was stated.

Under feedback, a plain regression mistakes the operator's reaction for the plant's. That bias goes once the
disturbance is modelled well. So each gain is given the disturbance model that suits it best (a profile likelihood),
and a statement is refused only if no such model can reconcile it with the results.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from tagcast.models.base import Floats
from tagcast.models.response.delays import DELAY_PENALTY, DELAYS
from tagcast.models.response.filters import surprises

# These are in units of -2 log likelihood.
_RANGE_95 = 3.84
_DECISIVE = 18  # chance gets this far once in some 40,000 tests, and a sensor tests at every refit
_MATERIAL_DELAY = 0.1  # per result: a dead time that adds less than a tenth to the error's variance does no harm

# Advice still works with a true gain from half the stated range's weak end to 1.5 times its strong end,
# and with a true dead time within a factor of 2.5.
_TOLERATED_GAIN = (0.5, 1.5)
TOLERATED_DELAYS = abs(np.log(DELAYS[:, 0])) < np.log(2.5)

_WANDERS = (0.05, 0.2, 0.5, 1.0)
_MOST_ORDER, _RESULTS_PER_ORDER = 8, 25  # of the autoregression that takes up what the wander leaves
_ROUNDS = 3  # of fitting slopes and autoregression in turn
_TRIED_GAINS = np.sinh(np.linspace(-4, 4, 25))  # in standard errors: dense near the estimate, and out to 27


class Lever(NamedTuple):
    """An input that can be moved, with what the engineer has stated of it."""

    column: int
    gain: tuple[float, float]
    dead_time: int

    @property
    def tolerated(self) -> tuple[float, float]:
        """The weakest and the strongest true gain that advice can work with."""
        weak, strong = sorted(self.gain, key=abs)
        return weak * _TOLERATED_GAIN[0], strong * _TOLERATED_GAIN[1]


class Mismatch(Enum):
    """How a plant differs from what advice takes it to be."""

    WRONG_SIGN = auto()
    WEAKER = auto()
    STRONGER = auto()
    DEAD_TIME = auto()
    INPUTS = auto()  # they no longer act as they did


@dataclass(frozen=True, slots=True)
class GainEvidence:
    """A lever's gain with its 95% range, which is endless where the results say nothing."""

    gain: float = math.nan
    low: float = -math.inf
    high: float = math.inf
    dead_time: float = math.nan
    mismatch: Mismatch | None = None


def weigh_gain(lever: Lever, moved: Mapping[int, Floats], others: Floats, values: Floats, noise: float) -> GainEvidence:
    """`moved` is the lever under some of DELAYS. `others` are the inputs, scaled so that a ridge of 1 suits them."""
    tables = {delay: np.column_stack([others, setpoint, values]) for delay, setpoint in moved.items()}
    # A plain model of the disturbance is misled by cycles. A rich one can mimic the operator. So both must agree.
    richest = min(len(values) // _RESULTS_PER_ORDER, _MOST_ORDER)
    plain, rich = (_weigh(lever, tables, order, noise) for order in (min(richest, 1), richest))
    low, high = min(plain.low, rich.low), max(plain.high, rich.high)
    mismatch = rich.mismatch if plain.mismatch else None
    return GainEvidence((plain.gain + rich.gain) / 2, low, high, rich.dead_time, mismatch)


def _weigh(lever: Lever, tables: Mapping[int, Floats], order: int, noise: float) -> GainEvidence:
    """Under one order of autoregression."""
    allowed = sorted(lever.tolerated)
    delays, curves = np.array(list(tables)), []
    for delay, table in tables.items():
        gains, scores = _profile(table, allowed, order, noise)
        curves.append((gains, scores + DELAY_PENALTY[delay]))
    gains, scores = (np.array(part) for part in zip(*curves, strict=True))
    right_gain, right_delay = (gains >= allowed[0]) & (gains <= allowed[1]), TOLERATED_DELAYS[delays, None]
    against = scores[right_gain & right_delay].min()
    # Feedback echoes old results in the setpoint. So a far delay counts only if it is decisive with the stated gain.
    needed = max(_DECISIVE, _MATERIAL_DELAY * len(table))
    far = scores[right_gain & ~right_delay].min(initial=np.inf)
    misdated = far < against - needed and far < scores[right_delay[:, 0]].min()
    kept = right_delay[:, 0] != misdated
    delays, gains, scores = delays[kept], gains[kept], scores[kept]
    least = scores.min()
    best, scores = np.unravel_index(scores.argmin(), scores.shape), scores - least
    gain, dead_time = float(gains[best]), float(lever.dead_time * DELAYS[delays[best[0]], 0])
    ends = np.array([_range_of(*curve) for curve in zip(gains, scores, strict=True) if curve[1].min() < _RANGE_95])
    low, high = float(ends[:, 0].min()), float(ends[:, 1].max())
    if misdated or against - least < _DECISIVE:
        return GainEvidence(gain, low, high, dead_time, Mismatch.DEAD_TIME if misdated else None)
    weak, strong = lever.tolerated
    opposite = max(low / weak, high / weak) < 0
    mismatch = Mismatch.WRONG_SIGN if opposite else Mismatch.STRONGER if gain / strong > 1 else Mismatch.WEAKER
    return GainEvidence(gain, low, high, dead_time, mismatch)


def _profile(table: Floats, allowed: list[float], order: int, noise: float) -> tuple[Floats, Floats]:
    """Gains in rising order, and -2 log likelihood of each. The last two columns are the lever and the results."""
    count, size, inputs = len(table) - order - 1, table.shape[1], table.shape[1] - 2
    grams = []
    for wander in _WANDERS:
        whitened = surprises(table, wander)
        lagged = np.hstack([whitened[order - lag : len(table) - lag] for lag in range(order + 1)])
        grams.append((lagged.T @ lagged).reshape(order + 1, size, order + 1, size))
    gram, floor = np.array(grams), count * (noise / 100) ** 2
    gains = np.sort(np.append(_gains_to_try(gram[:, 0, :, 0], count, floor), allowed))

    # Below, the first two axes are the wander and the gain.
    by_lags = gram.transpose(0, 1, 3, 2, 4).reshape(len(gram), (order + 1) ** 2, size**2)
    weights, whitening = np.zeros((len(gram), len(gains), size)), np.zeros((len(gram), len(gains), order + 1))
    weights[..., -2], weights[..., -1], whitening[..., 0] = -gains, 1, 1
    for _ in range(_ROUNDS):
        sums = (_outer(whitening) @ by_lags).reshape(*weights.shape, size)
        pull = sums[..., :inputs, inputs:] @ weights[..., inputs:, None]
        weights[..., :inputs] = -np.linalg.solve(sums[..., :inputs, :inputs] + np.eye(inputs), pull)[..., 0]
        moments = (_outer(weights) @ by_lags.transpose(0, 2, 1)).reshape(*whitening.shape, order + 1)
        earlier = moments[..., 1:, 1:] + floor * np.eye(order)
        whitening[..., 1:] = -np.linalg.solve(earlier, moments[..., 1:, :1])[..., 0]
    squares = (moments[..., 0] * whitening).sum(axis=-1) + (weights[..., :inputs] ** 2).sum(axis=-1)
    freedom = max(count - inputs - order - 2, 1)
    return gains, freedom * np.log(np.maximum(squares.min(axis=0), floor))


def _gains_to_try(grams: Floats, count: int, floor: float) -> Floats:
    """About the least-squares gain, under the wander that fits best."""
    inputs = grams.shape[1] - 2
    cross = grams[:, :inputs, inputs:]
    explained = cross.transpose(0, 2, 1) @ np.linalg.solve(grams[:, :inputs, :inputs] + np.eye(inputs), cross)
    (moved, shared), (_, total) = (grams[:, inputs:, inputs:] - explained).transpose(1, 2, 0)
    moved = np.maximum(moved, 1e-12 * grams[:, inputs, inputs] + 1e-100)
    squares = np.maximum(total - shared**2 / moved, floor)
    at = squares.argmin()
    return np.asarray(shared[at] / moved[at] + _TRIED_GAINS * np.sqrt(squares[at] / count / moved[at]))


def _outer(vectors: Floats) -> Floats:
    return (vectors[..., :, None] * vectors[..., None, :]).reshape(*vectors.shape[:-1], -1)


def _range_of(gains: Floats, scores: Floats) -> tuple[float, float]:
    """Where the curve crosses the 95% level. Its root is nearly straight, so that is what is interpolated."""
    inside, roots = np.flatnonzero(scores < _RANGE_95), np.sqrt(scores)

    def crossing(inner: int, outer: int) -> float:
        if not 0 <= outer < len(gains):
            return math.copysign(math.inf, outer - inner)
        return float(np.interp(math.sqrt(_RANGE_95), roots[[inner, outer]], gains[[inner, outer]]))

    return crossing(inside[0], inside[0] - 1), crossing(inside[-1], inside[-1] + 1)
