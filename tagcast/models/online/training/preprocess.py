"""Turns each lab result into a row of the history."""

import math
from bisect import bisect_right, insort
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Example, Floats
from tagcast.models.online.band import LATEST_ERRORS, Circumstances, ErrorBand
from tagcast.models.online.drift import DriftDetector
from tagcast.models.online.members.grey import GREY_LABS, grey_level
from tagcast.models.online.training.history import (
    FAST,
    FAST_GAIN,
    HISTORY,
    LAST,
    SLOW,
    SLOW_GAIN,
    WINDOW,
    TrainingBuffer,
)
from tagcast.models.online.training.impute import Imputer, is_whole

RETIRED_AFTER = LATEST_ERRORS  # results in a row without an input; their errors say what doing without it costs
# For so many results after a retired input came back, any other is expected back within as many, and fits keep it with
# its estimates. Inputs that come and go would otherwise cause a fit every few results.
_EXPECTED_BACK = 256
_OUTLIER = 8.0  # times the usual error: about six standard deviations
_OPENING = 12  # results
_WILD = 10.0  # times the range of the middle two thirds of those
_FLAT_SPREAD = 0.05  # of the median; stands in for that range where those results are all alike
_CONFIRMING = 0.4  # the share of a large error that the next result must repeat, to show a real shift
_LEAST_TRUST = 0.01  # a result with no input still says something about the level


class ExamplePreprocessor:
    """Fills in lost inputs, clips outliers, follows the lab's level, and learns the band.

    After a recalibration the history stays on the lab's old scale, so no model has to unlearn anything.
    `offset` leads from that scale to the present one.
    """

    def __init__(
        self,
        inputs: int,
        columns: int,
        members: Sequence[str],
        *,
        fitted_members: Sequence[str],
        clip_outliers: bool,
        detect_drift: bool,
        follow_grey: bool,
        known: Sequence[int] = (),
    ) -> None:
        self.offset = 0.0
        self.rows_held = WINDOW
        self._known, self._fitted_members = list(known), fitted_members
        self._shape, self._members, self._clip_outliers = (inputs, columns), members, clip_outliers
        self._drift = DriftDetector() if detect_drift else None
        self._follow_grey = follow_grey
        self._resets: list[int] = []
        self._recalibrated, self._old_offset = -math.inf, 0.0
        self._opening: list[Example] = []
        self._misled_until, self._least_error = -math.inf, 0.0
        self._clear()

    def _clear(self) -> None:
        self.history = TrainingBuffer(*self._shape, len(self._members))
        self.imputer = Imputer(self.history.window.present, self._known)
        self.band = ErrorBand()
        self.missing_for = np.zeros(self._shape[0], np.int64)
        self.retired = self._left_out = self._appeared = np.zeros(self._shape[0], bool)
        self.had_all = False  # the last result had every input, so that none is retired
        self._since_drift = self._since_change = self._since_return = HISTORY  # as good as never
        self._latest: deque[float] = deque(maxlen=GREY_LABS)
        self.latest_sample, self._samples = -math.inf, 0
        self._large_error = 0.0  # the last error, if it was large enough to be clipped

    def shorten(self) -> None:
        """Goes back to holding the usual number of rows."""
        self.rows_held = WINDOW
        self.history.shorten(WINDOW)
        self.imputer = Imputer(self.history.window.present, self._known)

    def reset_bias(self, time: int) -> None:
        insort(self._resets, time)

    def add(self, example: Example, count: int, least_error: float) -> None:
        """`least_error` is the mean error that the lab's resolution causes."""
        self._least_error = least_error
        if self._misled_until == math.inf:  # only now do the fits take over that have not seen the wild result
            self._misled_until = example.known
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
            self._misled_until = math.inf
            for place, example in enumerate(self._opening):
                self._append(replace(example, value=median) if wild[place] else example, count - _OPENING + place + 1)

    def _append(self, example: Example, count: int) -> None:
        if example.issued < self._misled_until:
            example = replace(example, forecast=math.nan, members={}, lower=math.nan, upper=math.nan)
        window = self.history.window
        known = int(window.arrivals.searchsorted(example.issued, "right"))
        then = max(known - 1, 0)
        offset_then = float(window.offsets[then]) if known else 0.0
        forecast = example.forecast - offset_then
        if not math.isfinite(forecast) and known:
            forecast = float(window.levels[then, LAST])  # a cautious stand-in, as after a change of config
        reported = self._calibrated(example, forecast)
        profile, lost, trust, retires = self._complete(example.profile)
        unseen, value, confirms = len(window) - known, reported, False
        self._since_drift += 1
        if math.isfinite(forecast):
            value, confirms = self._judge(reported, forecast)
            if trust == 1:  # errors that a lost input explains are no drift, and will end when it is back
                self._watch_for_drift(reported - forecast, unseen, count)
            spread = math.hypot(
                *[example.members.get(name, example.forecast) - example.forecast for name in self._fitted_members]
            )
            age = example.sampled - int(window.latest_samples[then]) if known else 0.0
            self.band.learn(
                reported - forecast,
                Circumstances(forecast, spread if math.isfinite(spread) else 0.0, age),
                unseen=unseen,
                missed=None if math.isnan(example.upper) else not example.lower <= example.value <= example.upper,
                least=self._least_error,
                typical=trust == 1,
                restart=retires,
            )
        newest = example.sampled >= self.latest_sample
        self.latest_sample = max(self.latest_sample, example.sampled)
        levels = self._follow(value, confirms) if newest else window.levels[-1]
        self.history.append(
            profile,
            self.rows_held,
            times=example.sampled,
            values=value,
            reported=reported,
            confirms=confirms,
            newest=newest,
            unseen=unseen,
            levels=levels,
            levels_then=window.levels[then] if len(window) else levels,
            trust=trust,
            lost=lost,
            retired=self.retired,
            left_out=self._left_out,
            since_drift=self._since_drift,
            since_change=self._since_change,
            unsettled=self._since_return < _EXPECTED_BACK,
            errors=[value + offset_then - example.members.get(name, math.nan) for name in self._members],
            arrivals=max(example.known, window.arrivals[-1]) if len(window) else example.known,
            latest_samples=self.latest_sample,
            offsets=self.offset,
        )
        self.imputer = Imputer(self.history.window.present, self._known)

    def _calibrated(self, example: Example, forecast: float) -> float:
        """The result on the history's scale. The first sample after a reset sets the offset."""
        due = bisect_right(self._resets, example.sampled)
        if due:
            self._recalibrated, self._old_offset = self._resets[due - 1], self.offset
            del self._resets[:due]
            if self._latest:
                self.offset = example.value - (forecast if math.isfinite(forecast) else self._latest[-1])
        return example.value - (self.offset if example.sampled >= self._recalibrated else self._old_offset)

    def _judge(self, value: float, forecast: float) -> tuple[float, bool]:
        """The value to learn, and whether it confirms the last large error."""
        error, usual = value - forecast, self.band.usual
        limit = _OUTLIER * usual if usual and self._clip_outliers else math.inf
        # A second large error like the first is a real shift.
        confirms = self._large_error != 0 and error / self._large_error > _CONFIRMING
        if confirms:
            limit = max(limit, 2 * abs(self._large_error))
        self._large_error = error if limit < math.inf and abs(error) > _OUTLIER * usual else 0.0
        # A result like the last one is no outlier, however wrong the forecast was.
        last = self._latest[-1] if self._latest else forecast
        return min(max(value, min(forecast, last) - limit), max(forecast, last) + limit), confirms

    def _watch_for_drift(self, error: float, unseen: int, count: int) -> None:
        usual = self.band.usual
        if self._drift is not None and self._drift.notices(error / usual if usual else 1.0, unseen, count):
            self._since_drift = 0

    def _follow(self, value: float, confirms: bool) -> list[float]:
        window = self.history.window
        if confirms and window.newest[-1]:
            self._latest[-1] = float(window.reported[-1])
        previous = self._latest[-1] if self._latest else value
        fast, slow = window.levels[-1, FAST : SLOW + 1].tolist() if self._latest else (value, value)
        self._latest.append(value)
        self._samples += 1
        fast += (value - fast) * max(FAST_GAIN, 1 / self._samples)
        slow += (value - slow) * max(SLOW_GAIN, 1 / self._samples)
        grey = grey_level(list(self._latest)) if self._follow_grey else fast
        return [value, previous, fast, slow, grey]

    def _complete(self, profile: Floats) -> tuple[Floats, NDArray[np.bool_], float, bool]:
        """The profile filled in, which inputs were lost, how far to trust it, and whether an input retires now."""
        self._since_change += 1
        self._since_return += 1
        if self.had_all and is_whole(profile):
            return profile, self.retired, 1.0, False
        present = np.asarray(np.isfinite(profile).any(axis=1))
        filled, self.had_all = self.imputer.fill(profile[None])[0], bool(present.all())
        if not present.any():  # an outage, or a result from before the inputs: it says nothing about any one of them
            return filled, ~present, _LEAST_TRUST if self._appeared.any() else 1.0, False
        first = present & ~self._appeared
        if first.any():
            self.history.backfill(first, filled[first, 0])
        before = self._appeared & ~self.retired
        self._count_missing(present)
        in_use = self._appeared & ~self.retired
        trust = max(_LEAST_TRUST, float(present.sum() / in_use.sum()) ** 2)
        return filled, ~present, trust, bool((before & ~in_use).any())

    def _count_missing(self, present: NDArray[np.bool_]) -> None:
        """Follows which inputs are retired, and which are left out of fits."""
        fitted = self._appeared & ~self._left_out
        if (present & self._appeared & self.retired).any():
            self._since_return = 0
        self.missing_for = np.where(present, 0, self.missing_for + 1)
        self._appeared, self.retired = self._appeared | present, self.missing_for >= RETIRED_AFTER
        patience = _EXPECTED_BACK if self._since_return < _EXPECTED_BACK else RETIRED_AFTER
        self._left_out = (self._left_out & ~present) | (self.missing_for >= patience)
        if len(self.history.window) and (fitted != self._appeared & ~self._left_out).any():
            self._since_change = 0
