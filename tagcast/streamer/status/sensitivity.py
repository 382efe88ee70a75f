"""How far each input can move a grade's forecast, found by asking its models."""

from functools import cached_property

import numpy as np

from tagcast.arrays import Floats, Mask, Times, runs
from tagcast.models.base import Prediction
from tagcast.streamer.labs import GradeModels

_RECENT = 200  # results that show an input's usual spread
_PROBED = np.array([-9, -5, -1])  # the results at whose operating points the models are asked
_THROUGH = (1, 2, 4, 6, 9)  # lag columns that a step has passed, each time that its effect is looked at
_MATTERS = 0.2  # of the effect of the strongest input
_MOST_OF_IT = 0.6  # of its full effect: a step has then come through


class Sensitivity:
    """Holds for the models as they are between two results. It asks about an input only when that has a fault."""

    def __init__(self, models: GradeModels) -> None:
        self._learner, self._input_rows = models.learners[0], models.input_rows
        known = self._learner.training_set
        self._points = known.profiles(np.maximum(_PROBED, -len(known))) if len(known) else known.profiles()
        self._time = int(known.times.max(initial=0))
        self._gains = np.full(known.present.shape[1], np.nan)
        self._unexplained: dict[bytes, Floats] = {}
        self._response_times = np.zeros(len(self._gains), np.int64)

    @cached_property
    def spread(self) -> Floats:
        """Each input's standard deviation."""
        values = self._learner.training_set.present[-_RECENT:]
        return values.std(axis=0) if len(values) else np.zeros(len(self._gains))

    def unexplained(self, lost: Mask) -> Floats:
        """For each row, the inputs' standard deviations. Of a lost input, only what its estimate misses counts."""
        lost = self._by_profile_row(lost)
        spreads = np.tile(self.spread, (len(lost), 1))
        for start, end in runs(lost):
            if (pattern := lost[start]).any():
                if (key := pattern.tobytes()) not in self._unexplained:
                    seen = self._learner.training_set.present[-_RECENT:, :, None]
                    misses = seen - self._learner.filled(np.where(pattern[:, None], np.nan, seen))
                    self._unexplained[key] = np.where(pattern, np.sqrt((misses**2).mean(axis=(0, 2))), self.spread)
                spreads[start:end] = self._unexplained[key]
        return spreads[:, self._input_rows[0]]

    @cached_property
    def half_width(self) -> float:
        """That of the band with no input lost. NaN while there is no band."""
        if not len(self._points):
            return np.nan
        return float(np.median(self._at_points.upper - self._at_points.lower)) / 2

    @cached_property
    def _at_points(self) -> Prediction:
        return self._learner.predict(np.full(len(self._points), self._time), self._points)

    def gains(self, wanted: Mask) -> Floats:
        """The largest change of the forecast for a lasting step of one unit. 0 for the inputs that are not wanted."""
        wanted = self._by_profile_row(wanted)
        self._probe(wanted)
        return np.asarray(np.where(wanted, self._gains, 0.0)[self._input_rows].sum(axis=0))

    def response_times(self, wanted: Mask) -> Times:
        """For each of the `wanted` inputs, how long its step takes to show in the forecast."""
        self._probe(wanted)
        return self._response_times

    def slowest_response(self) -> int:
        """The longest response time among the inputs that matter."""
        self._probe(np.ones(len(self._gains), bool))
        effects = self._gains * self.spread
        return int(self._response_times[effects >= _MATTERS * effects.max(initial=0)].max(initial=0))

    def _by_profile_row(self, of_inputs: Mask) -> Mask:
        of_rows = np.zeros((*of_inputs.shape[:-1], len(self._gains)), bool)
        of_rows[..., self._input_rows] = of_inputs[..., None, :]
        return of_rows

    def _probe(self, wanted: Mask) -> None:
        if not (new := wanted & np.isnan(self._gains)).any():
            return
        self._gains[new] = 0
        columns = np.flatnonzero(new & (self.spread > 0) & (self._learner.influence() > 0))
        if not len(columns):
            return
        lags = self._points.shape[2]
        through: Times = np.array([*(count for count in _THROUGH if count < lags), lags])
        # By direction, input, lags passed and operating point.
        steps = np.zeros((2, len(columns), len(through), 1, *self._points.shape[1:]))
        for place, column in enumerate(columns):
            steps[0, place, :, 0, column] = self.spread[column] * (np.arange(lags) < through[:, None])
        steps[1] = -steps[0]
        profiles = (self._points + steps).reshape(-1, *self._points.shape[1:])
        values = self._learner.values(np.full(len(profiles), self._time), profiles)
        # Each direction apart, since at the top of a curve they would cancel.
        moves = abs(values.reshape(2, len(columns), len(through), -1) - self._at_points.value).mean(axis=(0, 3))
        moves = np.nan_to_num(moves)
        self._gains[columns] = moves.max(axis=1) / self.spread[columns]
        passed = through[(moves >= _MOST_OF_IT * moves.max(axis=1, keepdims=True)).argmax(axis=1)]
        self._response_times[columns] = self._learner.ages[passed] - self._learner.ages[1]
