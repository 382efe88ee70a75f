"""One model for one horizon: it takes lab results as they arrive, and forecasts blocks of ticks."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tagcast.model_catalog import AUTO, PROCESS
from tagcast.models.arrays import ModelError
from tagcast.models.base import Example, Fitter, Floats, InlineFitter, Prediction
from tagcast.models.online.band import Circumstances, chance_above
from tagcast.models.online.contract import OnlineModel
from tagcast.models.online.ensemble import Answers, Ensemble
from tagcast.models.online.fitted import NotPlainDataError, pack, unpack
from tagcast.models.online.members.process import results_of
from tagcast.models.online.other_grades import checksum_of, inheritance_from
from tagcast.models.online.registry import methods_of
from tagcast.models.online.splitting import parts_after
from tagcast.models.online.summary import Summary, summarise
from tagcast.models.online.training.history import HISTORY, TrainingSet
from tagcast.models.online.training.impute import is_whole
from tagcast.models.online.training.lab_scale import LabScale, Transform
from tagcast.models.online.training.preprocess import ExamplePreprocessor
from tagcast.models.process import INHERITS_UNTIL, KnownEffect, Process, Setup

_HUGE = 1e100  # beyond it, squares overflow
_RECENT_DELAYS = 20  # results that show the usual lab delay
_DEVIATIONS_TO_BOUND = 1.645  # within which 90% of normal errors lie
_BLOCK = 256  # ticks computed at once, which bounds the memory
_LOSS_PROBES = slice(-64, None, 2)  # the results on which the cost of a lost input is measured
_MOST_BEHIND = 128  # results since its numbers were saved, beyond which a learner is quicker to rebuild
_QUIET = np.errstate(all="ignore")  # a member that overflows is dropped


class Learner:
    """Learns from lab results one at a time, and forecasts the lab from its inputs' profiles.

    model: one of `MODEL_NAMES`, a river or scikit-learn regressor, or a "package.module:factory" that gives one.
    lags: from `lag_edges`.
    limits: the lab's possible range, which no value or bound leaves.
    spec: the product's specification, for `Prediction.off_spec`. Either end may be infinite.
    transform: "log" has the models learn the lab's logarithm. All that goes in and out stays in the lab's units.
    known: what is known of some inputs, by their number. The forecast obeys what is firm.
    other_grades: the examples of each other grade, from which the process model starts.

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
        *,
        limits: tuple[float, float] | None = None,
        spec: tuple[float, float] | None = None,
        transform: Transform | None = None,
        known: Mapping[int, KnownEffect] | None = None,
        other_grades: Sequence[Sequence[Example]] = (),
    ) -> None:
        methods = methods_of(model)
        auto = isinstance(model, str) and model == AUTO
        fitter = fitter or InlineFitter()
        self.members = tuple(methods)
        self.count = 0
        self.ages = np.asarray(lags) + horizon  # the profile's edges, counted back from the sample
        self._horizon, self._spec = horizon, spec
        self._lab = LabScale(limits, transform)
        setup = Setup(self.ages, dict(known or {}), self._lab.is_log)
        self._setup = replace(setup, inherited=inheritance_from(other_grades, setup))
        self._other_grades = checksum_of(other_grades)
        self._ensemble = Ensemble(methods, inputs, fitter, keep_inputs, weighted=auto, setup=self._setup)
        self._preprocessor = ExamplePreprocessor(
            inputs,
            len(lags) - 1,
            self.members,
            fitted_members=[name for name, method in methods.items() if method.period is not None],
            clip_outliers=len(methods) > 1,
            detect_drift=PROCESS in methods,
            follow_grey=any(method.reads_grey for method in methods.values()),
            known=self._setup.firm_inputs,
        )
        self._settings = repr((self.members, inputs, self.ages.tolist(), keep_inputs, limits, transform, known))
        self._shared = [fitter, self._setup, *self._ensemble.methods]
        self._resets: list[int] = []
        self._loss_costs: dict[bytes, float] = {}
        self._summary: Summary | None = None
        self._process: Process | None = None

    @_QUIET
    def learn(self, *examples: Example) -> None:
        """Takes results in order of arrival."""
        for example in examples:
            self._take(example)
            self._ensemble.learn(self.training_set, self.count)
        if examples:
            self._ensemble.reweigh(self.training_set, self.count)

    @_QUIET
    def rebuild(self, examples: Sequence[Example], count: int, resets: Sequence[int] = ()) -> None:
        """Brings a fresh learner to where one would be that had learned `count` results, ending with `examples`."""
        examples = examples[-HISTORY:]
        self.count = max(count - len(examples), 0)
        for time in resets:
            self.reset_bias(time)
        if not examples:
            return
        self._preprocessor.rows_held = HISTORY  # the fits that are repeated lie further back
        for example in examples:
            self._take(example)
        self._ensemble.rebuild(self.training_set, self.count)
        self._preprocessor.shorten()

    def resume(self, fitted: bytes, fingerprints: Sequence[int], count: int, resets: Sequence[int] = ()) -> bool:
        """A quick way to `rebuild`, from what `fitted` gave. False if that does not belong to these results.

        It may be from a few results ago, which are then still to be learned: see `count`.
        """
        state = unpack(fitted, self._shared, self._settings_at(count))
        if state is None:
            return False
        then, resets_then, fingerprints_then, *parts = state
        shared = len(fingerprints) - (count - then)
        if not (0 <= count - then <= _MOST_BEHIND and shared > 0 and resets_then == sorted(resets)):
            return False
        if not np.array_equal(fingerprints_then[-shared:], fingerprints[:shared]):
            return False
        self.count, self._resets, self._summary, self._process = then, resets_then, None, None
        self._lab, self._ensemble, self._preprocessor = parts
        return True

    def fitted(self, fingerprints: Sequence[int]) -> bytes | None:
        """All that was learned, as plain arrays for `resume`. None with a user's regressor, or a fit under way.

        `fingerprints` tell apart the last `HISTORY` results that it learned.
        """
        state = self.count, sorted(self._resets), np.array(fingerprints), self._lab, self._ensemble, self._preprocessor
        try:
            return pack(state, self._shared, self._settings_at(self.count))
        except NotPlainDataError:
            return None

    def copy(self) -> Self | None:
        """One that can learn on its own from here. None while a fit is under way."""
        self._process = None  # it is quicker to make again than to copy
        try:
            return copy.deepcopy(self, {id(each): each for each in self._shared})
        except NotPlainDataError:
            return None

    def reset_bias(self, time: int) -> None:
        """The lab was recalibrated at `time`. The first sample from then on sets the level afresh."""
        self._resets.append(time)
        self._preprocessor.reset_bias(time)

    @_QUIET
    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Prediction:
        """A row per tick. It changes nothing, and never waits for a fit."""
        if not len(self.training_set):
            value, lower, upper, off_spec = np.full((4, len(times)), np.nan)
            return Prediction(value, np.full((len(times), len(self.members)), np.nan), lower, upper, off_spec)
        band = self._preprocessor.band
        profiles = self._without_retired(profiles)
        whole = is_whole(profiles)
        value, members, spread = self._forecast(times, profiles, whole)
        scale = band.scale(Circumstances(value, spread, times + (self._horizon - self._preprocessor.latest_sample)))
        if not whole:
            scale = np.hypot(scale, self._loss_cost(profiles))
        below, above = scale * band.below, scale * band.above
        published, lower, upper = self.to_lab(np.array([value, value - below, value + above]))
        lower, upper = self._lab.finish(published, lower, upper)
        off_spec = self._off_spec(value, below, above)
        return Prediction(published, self.to_lab(members), lower, upper, off_spec)

    @_QUIET
    def values(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        """The forecasts of `predict`, with nothing else."""
        if not len(self.training_set):
            return np.full(len(times), np.nan)
        return self.to_lab(self._forecast(times, self._without_retired(profiles))[0])

    @_QUIET
    def split(self, times: NDArray[np.int64], before: Floats, after: Floats) -> Floats:
        """Each input's part in the change of `values` from the one profile `before` to each profile `after`."""
        start, end = self.filled(before), self.filled(after)
        return parts_after(self.to_lab, *self._ensemble.split(times + self._horizon, start, end, self._possible()))

    @_QUIET
    def steady_state(self, values: Floats) -> Prediction | None:
        """What the lab would give once these rows of inputs had come through. None without a process model."""
        process, band = self.process, self._preprocessor.band
        if process is None:
            return None
        steady = process.at(values)
        value, reach = steady.mean, _DEVIATIONS_TO_BOUND * np.sqrt(steady.variance + process.scatter_as_learned**2)
        # It cannot be surer than the forecast itself has proved to be.
        below, above = np.maximum(reach, band.usual * band.below), np.maximum(reach, band.usual * band.above)
        published, lower, upper = self.to_lab(np.array([value, value - below, value + above]))
        lower, upper = self._lab.finish(published, lower, upper)
        return Prediction(published, published[:, None], lower, upper, self._off_spec(value, below, above))

    @property
    def process(self) -> Process | None:
        """The process model, as it is until the next result. None before the first, or if its fit has failed."""
        window = self.training_set
        if self._process is None and len(window):
            with np.errstate(all="ignore"):
                model = self._ensemble.process_model(window, self.count)
            if model is not None:
                newest = window.profiles(window.latest(np.array([len(window)]), 1)[0])[0]
                to_lab = partial(self._lab.published, offset=self._preprocessor.offset)
                results = partial(results_of, window)
                lab_delay = float(np.median((window.arrivals - window.latest_samples)[-_RECENT_DELAYS:]))
                self._process = Process(model, self._setup, newest, results, to_lab, max(lab_delay, 0.0))
        return self._process

    def filled(self, profiles: Floats) -> Floats:
        """The profiles as the models see them, with an estimate for each lost or retired input."""
        return self._preprocessor.imputer.fill(self._without_retired(profiles))

    def to_lab(self, values: Floats) -> Floats:
        """From the training set's scale to the lab's present one, within what the lab can report."""
        return self._lab.published(values, self._preprocessor.offset)

    def influence(self) -> Floats:
        """Each input's share. It is above 0 for every input that can move the forecast."""
        return self._ensemble.influence

    @property
    def missing_for(self) -> NDArray[np.int64]:
        """For each input, how many of the latest results in a row lacked it. From `RETIRED_AFTER` on it is ignored."""
        return self._preprocessor.missing_for

    @property
    def has_all_inputs(self) -> bool:
        """Whether the latest result had every input, so that none is ignored."""
        return self._preprocessor.had_all

    @property
    def training_set(self) -> TrainingSet:
        return self._preprocessor.history.window

    @property
    def models(self) -> dict[str, OnlineModel]:
        """The members that are serving now, by name."""
        return {name: member.model for name, member in self._ensemble.members.items() if member.model is not None}

    def summary(self) -> Summary:
        if self._summary is None:
            members, weights, bias = self._ensemble.members, self._ensemble.weights, self._preprocessor.offset
            self._summary = summarise(
                self.training_set, members, weights, self.influence(), self.process, bias, self.to_lab
            )
        return self._summary

    def _settings_at(self, count: int) -> str:
        """All but its own results that the fitted numbers depend on."""
        return f"{self._settings} {self._other_grades if count <= INHERITS_UNTIL else ''}"

    def _take(self, example: Example) -> None:
        if not abs(example.value) < _HUGE:
            raise ModelError(f"a lab result must be a finite number, not {example.value}")
        self.count += 1
        self._lab.learn(example.value)
        self._preprocessor.add(self._lab.example_to_model(example), self.count, self._lab.least_error(example.value))
        self._loss_costs, self._summary, self._process = {}, None, None

    def _without_retired(self, profiles: Floats) -> Floats:
        return profiles if self.has_all_inputs else np.where(self._preprocessor.retired[:, None], np.nan, profiles)

    def _possible(self) -> tuple[float, float]:
        """The lab's possible range, on the training set's scale."""
        (low, high), offset = self._lab.possible, self._preprocessor.offset
        return self._lab.from_lab(low) - offset, self._lab.from_lab(high) - offset

    def _forecast(self, times: NDArray[np.int64], profiles: Floats, whole: bool = False) -> Answers:
        """On the training set's scale. `whole` says that nothing needs filling in."""
        if len(times) > _BLOCK:
            blocks = (slice(start, start + _BLOCK) for start in range(0, len(times), _BLOCK))
            parts = [self._forecast(times[rows], profiles[rows], whole) for rows in blocks]
            return Answers(*map(np.concatenate, zip(*parts, strict=True)))
        filled = profiles if whole else self._preprocessor.imputer.fill(profiles)
        return self._ensemble.ask(times + self._horizon, filled, self._possible())

    def _loss_cost(self, profiles: Floats) -> Floats | float:
        """For each tick, the mean error that the estimates of its lost inputs add."""
        lost = ~np.isfinite(profiles).any(axis=2) & (self.influence() > 0)
        if not lost.any():
            return 0.0
        patterns, places = np.unique(lost, axis=0, return_inverse=True)
        costs: Floats = np.array([self._cost_of_losing(pattern) for pattern in patterns])[places]
        return costs

    def _cost_of_losing(self, inputs: NDArray[np.bool_]) -> float:
        """How far the forecasts for recent results would have moved without these inputs."""
        if not inputs.any():
            return 0.0
        key = inputs.tobytes()
        if key not in self._loss_costs:
            whole = self._without_retired(self.training_set.profiles(_LOSS_PROBES))
            both = np.concatenate([whole, np.where(inputs[:, None], np.nan, whole)])
            times = np.full(len(both), self._preprocessor.latest_sample)
            usual, without = np.split(self._forecast(times, both)[0], 2)
            self._loss_costs[key] = float(np.abs(without - usual).mean())
        return self._loss_costs[key]

    def _off_spec(self, value: Floats, below: Floats, above: Floats) -> Floats:
        if self._spec is None:
            return value * np.nan
        least, most = self._lab.possible
        low, high = self._spec
        edges = (low if low > least else -math.inf, high if high < most else math.inf)
        over_low, over_high = (
            chance_above(self._lab.from_lab(edge) - self._preprocessor.offset - value, below, above) for edge in edges
        )
        return np.clip(1 - over_low + over_high, 0.0, 1.0)
