"""The 90% prediction interval of each tick, and the chance of a result beyond any level.

A tick's *scale* is the size of error to expect: that of recent errors, adjusted by this tick's `Circumstances`.
Past errors, each over the scale that it had, say how many scales the band must reach on either side.
"""

import math
from bisect import bisect_left, insort
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from tagcast.models.base import Floats

MISS_RATE = 0.1
MEAN_TO_BOUND = 2.06  # mean sizes of error within which 90% of normal errors lie

# Scale. The powers were fitted to the errors of `auto` on the benchmark's records, all together.
_LONG_GAIN, _RECENT_GAIN = 0.01, 0.1  # errors are averaged over about 100 and 10 results
_LONG_SHARE = 0.25  # of the recent average, so that a few lucky results do not close the band
_ROUGH_SHARE = 0.7  # of the recent average: the least scale, so that the band opens at once in rough times
_USUAL_GAIN = 0.02  # the circumstances are compared with those of about 50 results
_FADING_START = 2  # the first results count less than later ones, as the models are still improving
_SPREAD_POWER, _AGE_POWER = 0.42, 0.3
_LEVEL_PRIOR = 100.0  # results' worth of belief that errors do not depend on the level
_LEVEL_REACH = 3.0  # usual distances from the mean level, beyond which the errors are not taken to grow further
_MOST_FACTOR = 6.0  # by which the circumstances may widen or narrow the band
_OUTLIER = 20.0  # scales; a lone error beyond this should not widen the band for long
LATEST_ERRORS = 6  # enough to tell what an error costs now; a lone one is no guide

# Reach
_SCORES = 400  # enough for a steady 5% quantile
_LEAST_ERRORS = 8  # before the scale is steady enough to rank errors by
_PRIOR_SCORES = 80  # results' worth of belief in normal errors
_PRIOR_SYMMETRY = 100  # results' worth of belief that both sides are alike
_FEW_ERRORS = 1.5  # the reach grows by this over the number of errors, as Student's t does
_STEP = 0.03  # by which a miss stretches the band, in its logarithm; a hit shrinks it by a ninth of that
_LEAK = 0.01  # the stretch returns to 1, so that it depends on the last results alone
_OUTSTANDING = 128  # forecasts that may wait for their results and still be judged by the scale they had


class Circumstances(NamedTuple):
    """What makes a forecast more or less sure than usual: numbers for one result, or arrays for a block of ticks."""

    forecast: Any
    spread: Any  # of the members around the forecast; 0 if that is not known
    age: Any  # the time since the newest sample whose result is known


class _Expectation(NamedTuple):
    """The size of error and the circumstances that were usual at one time."""

    error: float = 0.0
    spread: float = 0.0
    age: float = 0.0
    level: float = 0.0
    level_spread: float = 0.0
    level_slope: float = 0.0  # of the error's logarithm

    def scale(self, now: Circumstances) -> Any:
        factor = _ratio(now.spread + (now.spread == 0) * self.spread, self.spread) ** _SPREAD_POWER
        # No result shows that a forecast is better while the last lab is fresher than usual, so age only widens.
        factor = factor * _ratio(_clip(now.age, self.age, math.inf), self.age) ** _AGE_POWER
        factor = factor * math.exp(self.level_slope) ** self.height(now.forecast)
        return self.error * _clip(factor, 1 / _MOST_FACTOR, _MOST_FACTOR)

    def height(self, forecast: Any) -> Any:
        """Above the usual level, in usual distances from it."""
        return _clip((forecast - self.level) / (self.level_spread or math.inf), -_LEVEL_REACH, _LEVEL_REACH)


def _ratio(value: Any, usual: float) -> Any:
    """1 for a usual value. A third of it is fixed, since no circumstance rules errors out."""
    return value * (2 / 3 / usual) + 1 / 3 if usual else 1.0


def _clip(value: Any, low: float, high: float) -> Any:
    """Keeps a number a plain float, which `np.clip` does not."""
    return value.clip(low, high) if isinstance(value, np.ndarray) else min(max(value, low), high)


class _Average:
    """An exponential average that needs no starting value."""

    def __init__(self, gain: float) -> None:
        self.value, self.count, self._gain = 0.0, 0, gain

    def add(self, value: float, share: float = 1.0) -> None:
        self.count += 1
        self.value += (value - self.value) * max(self._gain * share, _FADING_START / (self.count + _FADING_START - 1))


class ErrorBand:
    """Learns from the errors of issued forecasts how far results lie below and above them.

    >>> band, usual = ErrorBand(), Circumstances(forecast=5.0, spread=0.0, age=1.0)
    >>> for error in np.random.default_rng(0).normal(size=1000):
    ...     band.learn(error, usual)
    >>> [round(float(reach * band.scale(usual))) for reach in (band.below, band.above)]
    [2, 2]
    """

    def __init__(self) -> None:
        self.below = self.above = math.nan  # the band's reach on each side of the forecast, in scales
        self._long, self._recent = _Average(_LONG_GAIN), _Average(_RECENT_GAIN)
        self._usual = [_Average(_USUAL_GAIN) for _ in ("spread", "age")]
        self._level, self._level_spread = _Average(_USUAL_GAIN), _Average(_USUAL_GAIN)
        self._slope_moment = self._slope_weight = self._stretch = self._independent = 0.0
        self._sizes: deque[float] = deque(maxlen=LATEST_ERRORS)
        self._scores: deque[float] = deque()
        self._ranked: list[float] = []
        self._ranked_sizes: list[float] = []
        self._expected: deque[_Expectation] = deque([_Expectation()], maxlen=_OUTSTANDING)

    @property
    def usual(self) -> float:
        """The mean size of error of late, whatever the circumstances. 0 until there have been enough to tell."""
        return self._expected[-1].error if self._long.count >= _LEAST_ERRORS else 0.0

    def scale(self, now: Circumstances) -> Any:
        """The mean size of error to expect."""
        return self._expected[-1].scale(now)

    def learn(
        self,
        error: float,
        then: Circumstances,
        *,
        unseen: int = 0,
        missed: bool | None = None,
        least: float = 0.0,
        typical: bool = True,
        restart: bool = False,
    ) -> None:
        """Takes the error of one forecast.

        unseen: errors that came in after it was issued.
        missed: whether the result lay outside the band that was issued, if there was one.
        least: the scale below which the lab's resolution hides errors.
        typical: False if the error has a cause that the scale does not know, such as an input that was just lost.
        restart: that cause is here to stay, so errors are from now on at least as large as the latest.
        """
        # Forecasts that were out at the same time err alike. Reacting fully to each would overshoot.
        share = 1 / math.sqrt(1 + unseen)
        if missed is not None:
            self._stretch += share * (_STEP * (missed - MISS_RATE) / (1 - MISS_RATE) - _LEAK * self._stretch)
        expected = self._expected[max(-1 - unseen, -len(self._expected))]
        if typical and expected.error > 0 and self._long.count - unseen >= _LEAST_ERRORS:
            score = error / float(expected.scale(then))
            self._rank(score)
            self._learn_slope(abs(score), float(expected.height(then.forecast)), expected.level_slope)
        self._independent += share
        self._learn_size(abs(error), share, least)
        if restart:
            latest = sum(self._sizes) / len(self._sizes)
            self._long.value, self._recent.value = max(self._long.value, latest), max(self._recent.value, latest)
        self._learn_circumstances(then)
        self._expect(least)
        self._set_reach()

    def _learn_size(self, size: float, share: float, least: float) -> None:
        long, sizes = self._long, self._sizes
        counted = min(size, max(_OUTLIER * max(long.value, least), *sizes)) if sizes else size
        sizes.append(size)
        long.add(counted, share)
        self._recent.add(counted, share)

    def _learn_slope(self, size: float, height: float, slope: float) -> None:
        """A running regression of the errors' logarithm on the level, linearised about the slope that was used."""
        excess = min(size, _MOST_FACTOR) - 1 + slope * height
        self._slope_moment += height * excess - _LONG_GAIN / 2 * self._slope_moment
        self._slope_weight += height * height - _LONG_GAIN / 2 * self._slope_weight

    def _learn_circumstances(self, then: Circumstances) -> None:
        for average, value in zip(self._usual, then[1:], strict=True):
            if value > 0:
                average.add(min(value, _OUTLIER * (average.value or value)))
        self._level.add(then.forecast)
        self._level_spread.add(abs(then.forecast - self._level.value))

    def _expect(self, least: float) -> None:
        long, recent = self._long.value, self._recent.value
        error = max(math.sqrt(long * (recent + _LONG_SHARE * (long - recent))), _ROUGH_SHARE * recent, least)
        slope = self._slope_moment / (self._slope_weight + _LEVEL_PRIOR)
        spread, age = (average.value for average in self._usual)
        level_spread = max(self._level_spread.value, least)
        self._expected.append(_Expectation(error, spread, age, self._level.value, level_spread, slope))

    def _rank(self, score: float) -> None:
        self._scores.append(score)
        insort(self._ranked, score)
        insort(self._ranked_sizes, abs(score))
        if len(self._scores) > _SCORES:
            oldest = self._scores.popleft()
            del self._ranked[bisect_left(self._ranked, oldest)]
            del self._ranked_sizes[bisect_left(self._ranked_sizes, abs(oldest))]

    def _set_reach(self) -> None:
        reach, lean = MEAN_TO_BOUND * (1 + _FEW_ERRORS / self._independent), 0.0
        count = len(self._scores)
        if count:
            independent = count * self._independent / self._long.count
            reach += (_quantile(self._ranked_sizes, 1 - MISS_RATE) - reach) * count / (count + _PRIOR_SCORES)
            below = max(-_quantile(self._ranked, MISS_RATE / 2), 0.0)
            above = max(_quantile(self._ranked, 1 - MISS_RATE / 2), 0.0)
            lean = (above - below) / (above + below or 1.0) * independent / (independent + _PRIOR_SYMMETRY)
        reach *= math.exp(self._stretch)
        self.below, self.above = reach * (1 - lean), reach * (1 + lean)


def _quantile(ranked: list[float], share: float) -> float:
    """The value below which the next one falls with this chance."""
    place = min(max((len(ranked) + 1) * share - 1, 0), len(ranked) - 1)
    low = int(place)
    return ranked[low] + (place - low) * (ranked[min(low + 1, len(ranked) - 1)] - ranked[low])


_T_BOUND = 2.1318  # which Student's t with four degrees of freedom exceeds 5 times in 100


def chance_above(gap: Floats, below: Floats, above: Floats) -> Floats:
    """The chance that a result exceeds its forecast by more than `gap`, given the band's reach on each side.

    Each side is half a Student's t with four degrees of freedom, as plants' errors have heavy tails.

    >>> chance_above(np.array([-1.0, 0.0, 3.0]), below=np.ones(3), above=np.full(3, 3.0)).round(3)
    array([0.95, 0.5 , 0.05])
    """
    sine = np.sin(np.arctan2(_T_BOUND * gap, 2 * np.where(gap > 0, above, below)))
    chance: Floats = 0.5 - 0.25 * sine * (3 - sine * sine)
    return chance
