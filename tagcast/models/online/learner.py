"""One model for one horizon: it takes lab results as they arrive, and forecasts blocks of ticks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.model_catalog import AUTO, FIT_ROWS
from tagcast.models.arrays import ModelError
from tagcast.models.base import Example, Fitter, Floats, InlineFitter, Prediction
from tagcast.models.online.combination import MemberWeights
from tagcast.models.online.history import HISTORY, LAST, TrainingSet
from tagcast.models.online.member import Member, OnlineModel
from tagcast.models.online.preprocess import ExamplePreprocessor
from tagcast.models.online.registry import methods_of
from tagcast.models.online.summary import Summary, summarise

_RANGE_ROWS = FIT_ROWS
_LEAST_FOR_RANGE = 20  # results; a range of fewer is left all the time
_STANDBY_WEIGHT = 0.02  # the say of a member that has no weight now
_OUTSIDE = 0.5  # of the learned range, beyond it
_INFLUENTIAL = 0.25  # of the strongest input's influence
_BLOCK = 256  # ticks computed at once, which bounds the memory


class Learner:
    """Learns from lab results one at a time, and forecasts the lab from its inputs' profiles.

    `model` is one of `MODEL_NAMES`, or a river or scikit-learn regressor. `lags` are from `lag_edges`.

    >>> learner = Learner("linear", inputs=1, lags=np.array([0, 1]))
    >>> for time in range(50):
    ...     lime = time * 7 % 10
    ...     learner.learn(Example(time, time + 1, time, 1 + 0.1 * lime, np.array([[lime]], float), np.nan, {}))
    >>> learner.predict(np.array([50]), np.array([[[9.0]]])).value.round(2)
    array([1.9])
    """

    def __init__(
        self,
        model: Any,
        inputs: int,
        lags: NDArray[np.int64],
        horizon: int = 0,
        fitter: Fitter | None = None,
        keep_inputs: int | None = None,
    ) -> None:
        methods = methods_of(model)
        self.members = tuple(methods)
        self.count = 0
        self.ages = np.asarray(lags) + horizon  # the profile's edges, counted back from the sample
        self._horizon, self._keep = horizon, keep_inputs
        self._fitter = fitter or InlineFitter()
        self._members = [Member(method, self._fitter, keep_inputs) for method in methods.values()]
        auto = isinstance(model, str) and model == AUTO
        fitted = np.array([method.period is not None for method in methods.values()])
        self._combination = MemberWeights(fitted) if auto else None
        self._preprocessor = ExamplePreprocessor(
            inputs, len(lags) - 1, self.members, clip_outliers=len(methods) > 1, detect_drift=auto
        )
        self._since_drift: int | None = None
        self._weights = np.zeros(len(methods))
        self._bounds = -math.inf, math.inf
        self._watched: tuple[NDArray[np.intp], Floats, Floats] | None = None
        self._summary: Summary | None = None

    def learn(self, example: Example) -> None:
        """Takes results in order of arrival."""
        with np.errstate(all="ignore"):  # a member that overflows is dropped
            self._take(example)
            for member in self._members:
                member.learn(self._preprocessor.history.window, self.count, self._since_drift)
            self._settle()

    def rebuild(self, examples: Sequence[Example], count: int, resets: Sequence[int] = ()) -> None:
        """Brings a fresh learner to where one would be that had learned `count` results, ending with `examples`."""
        examples = examples[-HISTORY:]
        self.count = max(count - len(examples), 0)
        for time in resets:
            self.reset_bias(time)
        if not examples:
            return
        with np.errstate(all="ignore"):
            since_drift = []
            for example in examples:
                self._take(example)
                since_drift.append(self._since_drift)
            for member in self._members:
                member.rebuild(self._preprocessor.history.window, self.count, since_drift)
            self._settle()

    def reset_bias(self, time: int) -> None:
        """The lab was recalibrated at `time`. The first sample from then on sets the level afresh."""
        self._preprocessor.reset_bias(time)

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Prediction:
        """A row per tick. It changes nothing, and never waits for a fit."""
        members = np.full((len(times), len(self.members)), np.nan)
        outside = np.zeros(profiles.shape[:2], bool)
        if not len(self._preprocessor.history.window):
            return Prediction(np.full(len(times), np.nan), math.nan, members, outside)
        with np.errstate(all="ignore"):
            for start in range(0, len(times), _BLOCK):
                rows = slice(start, start + _BLOCK)
                self._ask(times[rows] + self._horizon, self._preprocessor.imputer.fill(profiles[rows]), members[rows])
            value = self._blend(members)
        if self._watched is not None:
            inputs, low, high = self._watched
            watched = profiles.take(inputs, axis=1)
            if (beyond := (watched < low) | (watched > high)).any():
                outside[:, inputs] = beyond.any(axis=2)
        offset = self._preprocessor.offset
        return Prediction(value + offset, self._preprocessor.interval.margin, members + offset, outside)

    def values(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        """The forecasts of `predict`, with nothing else."""
        return self.predict(times, profiles).value

    def filled(self, profiles: Floats) -> Floats:
        """The profiles as the models see them, with an estimate for each lost input."""
        return self._preprocessor.imputer.fill(profiles)

    def to_lab(self, values: Floats) -> Floats:
        """From the training set's scale to the lab's present one."""
        return values + self._preprocessor.offset

    @property
    def training_set(self) -> TrainingSet:
        return self._preprocessor.history.window

    @property
    def models(self) -> dict[str, OnlineModel]:
        """The members that are serving now, by name."""
        members = zip(self.members, self._members, strict=True)
        return {name: member.model for name, member in members if member.model is not None}

    def summary(self) -> Summary:
        if self._summary is None:
            members = dict(zip(self.members, self._members, strict=True))
            window, bias = self._preprocessor.history.window, self._preprocessor.offset
            self._summary = summarise(window, members, self._weights, self.influence(), self.ages, bias, self.to_lab)
        return self._summary

    def _take(self, example: Example) -> None:
        if not abs(example.value) < 1e100:
            raise ModelError(f"a lab result must be a finite number, not {example.value}")
        self.count += 1
        self._preprocessor.add(example, self.count)
        if self._preprocessor.history.window.drift[-1]:
            self._since_drift = 0
        elif self._since_drift is not None:
            self._since_drift += 1

    def _settle(self) -> None:
        """Works out what holds until the next result."""
        window = self._preprocessor.history.window
        able = np.array([member.model is not None for member in self._members])
        if self._combination is not None:
            self._weights = self._combination.weights(window, able, self.count, self._since_drift)
        else:
            self._weights = np.array([1.0] if len(able) == 1 else [not able[1], able[1]], float)
        values = window.values[-_RANGE_ROWS:]
        last = float(window.levels[-1, LAST])
        low, high = min(float(values.min()), last), max(float(values.max()), last)
        self._bounds = low - (high - low), high + (high - low)
        self._watched, self._summary = None, None
        influence = self.influence()
        if len(window) >= _LEAST_FOR_RANGE and influence.any():
            inputs = np.flatnonzero(influence >= _INFLUENTIAL * influence.max())
            seen = window.profiles[-_RANGE_ROWS:, :, 0].T[inputs]
            least, most = seen.min(axis=1)[:, None], seen.max(axis=1)[:, None]
            self._watched = inputs, least - _OUTSIDE * (most - least), most + _OUTSIDE * (most - least)

    def influence(self) -> Floats:
        """Each input's share. Every fitted member has a say, as the weights can turn to it at any time."""
        influence = np.zeros(len(self._preprocessor.appeared))
        for member, weight in zip(self._members, self._weights, strict=True):
            if member.influence is not None:
                influence += (weight + _STANDBY_WEIGHT) * member.influence
        return influence / (influence.sum() or 1.0)

    def _ask(self, times: NDArray[np.int64], profiles: Floats, answers: Floats) -> None:
        for column, member in enumerate(self._members):
            if member.model is not None:
                try:
                    answers[:, column] = member.model.predict(times, profiles)
                except Exception:  # as in learning, a user's own regressor can raise anything
                    continue
        answers[np.isinf(answers)] = np.nan
        np.minimum(np.maximum(answers, self._bounds[0], out=answers), self._bounds[1], out=answers)

    def _blend(self, members: Floats) -> Floats:
        """Where a member has no answer the others share its weight, with the last lab as the last resort."""
        silent = np.isnan(members)
        if not silent.any():
            return members @ self._weights
        weights = np.where(silent, 0.0, self._weights)
        weights[:, 0] += ~weights.any(axis=1)
        value: Floats = np.vecdot(np.where(silent, 0.0, members), weights) / weights.sum(axis=1)
        return value
