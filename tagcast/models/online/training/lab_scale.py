"""What a lab can report, and the scale on which the models learn it."""

import math
import operator
from bisect import bisect_left, bisect_right, insort
from collections import deque
from dataclasses import replace
from typing import Literal

import numpy as np

from tagcast.models.arrays import ModelError
from tagcast.models.base import Example, Floats
from tagcast.models.online.training.history import HISTORY

Transform = Literal["log"]

_RESULTS = 64  # from which the resolution and the detection limit are read
_SAME = 1e-6  # relative; values this close differ only by rounding, as after single precision
_PILE_SHARE, _PILE_LEAST = 0.2, 3  # of the results, and their number, that must sit on a detection limit
_STEP_OF_ZERO = 0.01  # a lab that has only ever reported 0 shows no unit, so any small step must do
_MOST_EXPONENT = 700.0  # exp overflows beyond


class LabScale:
    """Follows the lab's resolution, detection limit and possible range, and applies the transform."""

    def __init__(self, limits: tuple[float, float] | None, transform: Transform | None) -> None:
        if transform not in (None, "log"):
            raise ModelError(f"transform must be 'log' or left out, not {transform!r}")
        self.is_log = transform == "log"
        self.resolution = self._detection_limit = 0.0
        self._limits = limits or (-math.inf, math.inf)
        self._since_negative = HISTORY  # it lapses with the history, so that a restart changes nothing
        self._results: deque[float] = deque()
        self._ranked: list[float] = []
        self._least_positive = _STEP_OF_ZERO

    @property
    def possible(self) -> tuple[float, float]:
        """The lab's limits, and nothing below zero while no result has been."""
        low, high = self._limits
        return max(low, 0.0) if self._since_negative >= HISTORY and high > 0 else low, high

    def learn(self, value: float) -> None:
        self._since_negative = 0 if value < 0 else self._since_negative + 1
        ranked = self._ranked
        self._results.append(value)
        insort(ranked, value)
        if len(ranked) > _RESULTS:
            del ranked[bisect_left(ranked, self._results.popleft())]
        self.resolution = _resolution(ranked)
        if ranked[-1] > 0:
            self._least_positive = ranked[bisect_right(ranked, 0)]
        # Results pile up on their least value at a detection limit, and also where a coarse lab hardly moves.
        # Only in the first case is that value small beside the others.
        piled = bisect_right(ranked, ranked[0]) >= max(_PILE_LEAST, _PILE_SHARE * len(ranked))
        self._detection_limit = ranked[0] if piled and 0 < 2 * ranked[0] <= ranked[-1] else 0.0

    def least_error(self, value: float) -> float:
        """The mean error that rounding alone causes near `value`, on the models' scale."""
        return self.resolution / 4 / (max(value, self._least_positive) if self.is_log else 1.0)

    def to_model(self, value: float) -> float:
        """A result of zero or less has no logarithm. It counts as half the least that the lab has reported."""
        if not self.is_log or math.isnan(value):
            return value
        return math.log(value if value > 0 else self._least_positive / 2)

    def example_to_model(self, example: Example) -> Example:
        if not self.is_log:
            return example
        return replace(
            example,
            value=self.to_model(example.value),
            forecast=self.to_model(example.forecast),
            members={name: self.to_model(value) for name, value in example.members.items()},
            lower=self.to_model(example.lower) if example.lower != 0 else -math.inf,
            upper=self.to_model(example.upper),
        )

    def to_lab(self, values: Floats) -> Floats:
        return np.exp(np.minimum(values, _MOST_EXPONENT)) if self.is_log else values

    def published(self, values: Floats, offset: float) -> Floats:
        """In the lab's units after a recalibration by `offset`, within what it can report."""
        return self.within_possible(self.to_lab(values + offset))

    def from_lab(self, level: float) -> float:
        """A limit on the models' scale."""
        return level if not self.is_log else math.log(level) if level > 0 else -math.inf

    def finish(self, value: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """The bounds, in the lab's units, no closer than the lab can tell and no further than is possible."""
        least = max(self.resolution, self._detection_limit) / 2
        lower, upper = np.minimum(lower, value - least), np.maximum(upper, value + least)
        if self.is_log and self._ranked[0] <= 0:
            lower[lower < self._least_positive] = 0.0
        return self.within_possible(lower), self.within_possible(upper)

    def within_possible(self, values: Floats) -> Floats:
        low, high = self.possible
        values = np.maximum(values, low) if low > -math.inf else values
        return np.minimum(values, high) if high < math.inf else values


def _resolution(ranked: list[float]) -> float:
    """The least step between results. Until three differ, their last digit says more.

    >>> _resolution([2.0, 2.5, 2.5, 4.0]), _resolution([1.95, 1.95]), _resolution([2.0])
    (0.5, 0.01, 0.2)
    """
    size = max(-ranked[0], ranked[-1])
    noise = _SAME * size
    steps: list[float] = sorted(map(operator.sub, ranked[1:], ranked))
    del steps[: bisect_right(steps, noise)]
    if len(steps) > 1:
        return steps[0]
    if not size:
        return _STEP_OF_ZERO
    power = math.floor(math.log10(size))
    while any(abs(value - round(value, -power)) > noise for value in (ranked[0], ranked[-1])):
        power -= 1
    return min(10.0**power, size / 10)
