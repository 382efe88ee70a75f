"""Turns each lab result into a row of the history."""

import math
from bisect import bisect_right, insort
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tagcast.models.base import Example, Floats
from tagcast.models.online.drift import DriftDetector
from tagcast.models.online.grey import GREY_LABS, grey_level
from tagcast.models.online.history import FAST, HISTORY, LAST, SLOW, TrainingBuffer
from tagcast.models.online.impute import Imputer
from tagcast.models.online.interval import Interval

_OUTLIER = 6.0  # times the usual error: about five standard deviations
_LEAST_ERRORS = 8  # before their usual size means anything
_OPENING = 12  # results
_WILD = 10.0  # times the range of the middle two thirds of those
_FLAT_SPREAD = 0.05  # of the median; stands in for that range where those results are all alike
_CONFIRMING = 0.4  # the share of a surprise that the next result must repeat, to show a real shift
_FAST_GAIN, _SLOW_GAIN = 0.3, 0.08  # the lab's level is averaged over about 3 and 12 results
_LEAST_TRUST = 0.01  # a result with no input still says something about the level


class ExamplePreprocessor:
    """Fills in lost inputs, clips outliers, follows the lab's level, and keeps the interval.

    After a recalibration the history stays on the lab's old scale, so no model has to unlearn anything.
    `offset` leads from that scale to the present one.
    """

    def __init__(
        self, inputs: int, columns: int, members: Sequence[str], *, clip_outliers: bool, detect_drift: bool
    ) -> None:
        self.offset = 0.0
        self._shape, self._members, self._clip_outliers = (inputs, columns), members, clip_outliers
        self._drift = DriftDetector() if detect_drift else None
        self._resets: list[int] = []
        self._recalibrated, self._old_offset = -math.inf, 0.0
        self._opening: list[Example] = []
        self._misled_until = -math.inf
        self._clear()

    def _clear(self) -> None:
        self.history = TrainingBuffer(*self._shape, len(self._members))
        self.imputer = Imputer(self.history.window.profiles)
        self.interval = Interval()
        self.appeared = np.zeros(self._shape[0], bool)
        self._arrivals: deque[int] = deque(maxlen=HISTORY)
        self._offsets: deque[float] = deque(maxlen=HISTORY)
        self._latest: deque[float] = deque(maxlen=GREY_LABS)
        self._latest_time, self._samples = -math.inf, 0
        self._surprise = 0.0  # the last error, if it was large enough to be clipped

    def reset_bias(self, time: int) -> None:
        insort(self._resets, time)

    def add(self, example: Example, count: int) -> None:
        self._append(example, count)
        if self._clip_outliers and len(self._opening) < _OPENING:
            self._opening.append(example)
            if len(self._opening) == _OPENING and not self.offset:
                self._review_opening(count)

    def _review_opening(self, count: int) -> None:
        """The first results had nothing to be judged against. If one was wild, starts again with it set right."""
        values = np.array([example.value for example in self._opening])
        ordered, median = np.sort(values), float(np.median(values))
        spread = ordered[-3] - ordered[2] or _FLAT_SPREAD * abs(median)
        wild = np.abs(values - median) > _WILD * spread
        if spread and wild.any():
            self._clear()
            self._misled_until = self._opening[-1].known
            for place, example in enumerate(self._opening):
                self._append(replace(example, value=median) if wild[place] else example, count - _OPENING + place + 1)

    def _append(self, example: Example, count: int) -> None:
        if example.issued < self._misled_until:
            example = replace(example, forecast=math.nan, members={})
        window = self.history.window
        known = bisect_right(self._arrivals, example.issued)
        then = max(known - 1, 0)
        offset_then = self._offsets[then] if known else 0.0
        forecast = example.forecast - offset_then
        if not math.isfinite(forecast) and known:
            forecast = float(window.levels[then, LAST])  # a cautious stand-in, as after a change of config
        reported = self._calibrated(example, forecast)
        value, confirms, drift = self._judge(reported, forecast, len(window) - known, count)
        newest = example.sampled >= self._latest_time
        if newest:
            self._latest_time = example.sampled
        levels = self._follow(value, confirms) if newest else window.levels[-1]
        profile, trust = self._complete(example.profile)
        self.history.append(
            profiles=profile,
            times=example.sampled,
            values=value,
            reported=reported,
            confirms=confirms,
            newest=newest,
            unseen=len(window) - known,
            levels=levels,
            levels_then=window.levels[then] if len(window) else levels,
            trust=trust,
            drift=drift,
            errors=[value + offset_then - example.members.get(name, math.nan) for name in self._members],
        )
        self._arrivals.append(max(example.known, self._arrivals[-1]) if self._arrivals else example.known)
        self._offsets.append(self.offset)
        self.imputer = Imputer(self.history.window.profiles)

    def _calibrated(self, example: Example, forecast: float) -> float:
        """The result on the history's scale. The first sample after a reset sets the offset."""
        if due := bisect_right(self._resets, example.sampled):
            self._recalibrated, self._old_offset = self._resets[due - 1], self.offset
            del self._resets[:due]
            if self._latest:
                self.offset = example.value - (forecast if math.isfinite(forecast) else self._latest[-1])
        return example.value - (self.offset if example.sampled >= self._recalibrated else self._old_offset)

    def _judge(self, value: float, forecast: float, unseen: int, count: int) -> tuple[float, bool, bool]:
        """The value to learn, whether it confirms the last surprise, and whether it completes a drift."""
        if not math.isfinite(forecast):
            return value, False, False
        error, usual = value - forecast, self.interval.usual
        settled = self.interval.count >= _LEAST_ERRORS
        self.interval.learn(error, unseen)
        limit = _OUTLIER * usual if settled and self._clip_outliers else math.inf
        # A second surprise like the first is a real shift.
        confirms = self._surprise != 0 and error / self._surprise > _CONFIRMING
        if confirms:
            limit = max(limit, 2 * abs(self._surprise))
        self._surprise = error if limit < math.inf and abs(error) > _OUTLIER * usual else 0.0
        drift = self._drift is not None and self._drift.notices(
            error / usual if settled and usual else 1.0, unseen, count
        )
        # A result like the last one is no outlier, however wrong the forecast was.
        last = self._latest[-1] if self._latest else forecast
        return min(max(value, min(forecast, last) - limit), max(forecast, last) + limit), confirms, drift

    def _follow(self, value: float, confirms: bool) -> list[float]:
        window = self.history.window
        if confirms and window.newest[-1]:
            self._latest[-1] = float(window.reported[-1])
        previous = self._latest[-1] if self._latest else value
        fast, slow = window.levels[-1, FAST : SLOW + 1].tolist() if self._latest else (value, value)
        self._latest.append(value)
        self._samples += 1
        fast += (value - fast) * max(_FAST_GAIN, 1 / self._samples)
        slow += (value - slow) * max(_SLOW_GAIN, 1 / self._samples)
        return [value, previous, fast, slow, grey_level(list(self._latest))]

    def _complete(self, profile: Floats) -> tuple[Floats, float]:
        finite = np.isfinite(profile)
        present = finite.any(axis=1)
        filled = self.imputer.fill(profile[None])[0]
        if (first := present & ~self.appeared).any():
            self.history.backfill(first, filled[first, 0])
            self.appeared = self.appeared | first
        if present.all() or not self.appeared.any():
            return filled, 1.0
        return filled, max(_LEAST_TRUST, float(present.sum() / self.appeared.sum()) ** 2)
