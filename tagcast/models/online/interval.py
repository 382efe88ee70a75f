"""The 90% interval, by adaptive conformal inference on the errors of issued forecasts."""

import math
from bisect import bisect_left, insort
from collections import deque

from tagcast.models.online.history import HISTORY

MISS_RATE = 0.1
_LEAST_MISS_RATE = 0.03
_SCORES = 400
_STEP = 0.01  # by which a miss or a hit moves the level
_LEAK = 0.01  # the level returns to its nominal value, so that it depends on the last results alone


class Interval:
    """Errors are ranked relative to the recent size of errors, so the interval widens at once in rough times.

    >>> interval = Interval()
    >>> for error in [1, -1, 1, -1] * 100:
    ...     interval.learn(error)
    >>> round(interval.margin, 6)
    1.0
    """

    def __init__(self) -> None:
        self.margin = math.nan
        self.count = 0
        self.usual = 0.0  # the mean size of an error, over about 50 results
        self._recent = 0.0  # over about 10
        self._miss_rate = MISS_RATE
        self._scores: deque[float] = deque()
        self._sizes: deque[float] = deque(maxlen=10)
        self._ranked: list[float] = []
        self._issued: deque[tuple[float, float]] = deque(maxlen=HISTORY)

    def learn(self, error: float, unseen: int = 0) -> None:
        """`unseen` errors came in after this forecast was issued. It is judged by the interval it had then."""
        size = abs(error)
        # Forecasts that were out at the same time err alike. Reacting fully to each would overshoot.
        share = 1 / (1 + unseen)
        if unseen < len(self._issued):
            margin, scale = self._issued[-1 - unseen]
            move = _STEP * (MISS_RATE - (size > margin)) + _LEAK * (MISS_RATE - self._miss_rate)
            self._miss_rate = max(self._miss_rate + share * move, _LEAST_MISS_RATE)
            if scale > 0:
                self._rank(size / scale)
        # A lone outlier should not widen the interval for long.
        counted = min(size, max(10 * (self.usual + self._recent), *self._sizes)) if self.count >= 3 else size
        self._sizes.append(size)
        self.count += 1
        self.usual += (counted - self.usual) * max(0.02 * math.sqrt(share), 1 / self.count)
        self._recent += (counted - self._recent) * max(0.1 * math.sqrt(share), 1 / self.count)
        ranked = self._ranked
        place = min(len(ranked), max(1, math.ceil((len(ranked) + 1) * (1 - self._miss_rate))))
        # With a handful of scores, assume normal errors: 90% lie within about twice the mean size.
        self.margin = (ranked[place - 1] if len(ranked) >= 9 else 1.25) * (self.usual + self._recent)
        self._issued.append((self.margin, self.usual + self._recent))

    def _rank(self, score: float) -> None:
        self._scores.append(score)
        insort(self._ranked, score)
        if len(self._scores) > _SCORES:
            del self._ranked[bisect_left(self._ranked, self._scores.popleft())]
