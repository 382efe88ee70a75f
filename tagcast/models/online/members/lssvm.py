"""The streaming LS-SVMs: on lagged inputs, on present ones, on responses, grey, and the paper's literal grey recipe."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.online.contract import ScaledModel
from tagcast.models.online.members.fixed_size import FixedSizeLSSVM
from tagcast.models.online.members.process import process_model_of
from tagcast.models.online.members.selection import FreeLags, choose_inputs, relational_degrees
from tagcast.models.online.members.tuning import tune_kernel
from tagcast.models.online.training.features import BANDS, Newest, beside, coarse, flat
from tagcast.models.online.training.history import GREY, LEVELS, TrainingSet
from tagcast.models.papers.kernel import Expansion, solve, tune
from tagcast.models.process import Setup

_ACCUMULATED = 30  # samples of the literal recipe, which is made for short series
# First guesses of relevance, which tuning refines: all inputs together, each recent lab, and GM(1,1)'s level.
_INPUTS_RELEVANCE, _LAB_RELEVANCE, _GREY_RELEVANCE = 0.5, 0.03, 0.2
_PRESENT_RELEVANCE = 1.5  # of all inputs together, where they are the only features
_RESPONSE_SHARES = 0.1, 0.3, 0.15  # of the inputs now, as the process model has them act, and through free lags
_DEGREE_POWER = 4  # relational degrees lie close together, and a power spreads them
_EVEN_SHARE = 0.1  # of the relevance, spread over all inputs so that tuning can raise any


class _Streaming(ScaledModel):
    """Learns the gap between the lab and `_base`, from `_features`. For `outlier`, see `FixedSizeLSSVM`."""

    _LEVELS = GREY  # how many of the lab's recent levels are features

    def __init__(self, window: TrainingSet, keep: int | None = None, *, outlier: float) -> None:
        self.scaler = choose_inputs(window, keep)
        scaled = self.scaler.scaled(window.profiles())
        signals, relevance = self._prepare(window, scaled)
        then = self.scaler.labs(window.levels_then)
        target = self.scaler.labs(window.targets()) - self._base(then)
        samples = self._with_levels(signals, then), window.times.astype(float), target, window.trust
        self._lssvm = FixedSizeLSSVM(tune_kernel(*samples, relevance), *samples, outlier)
        self._levels = self.scaler.labs(window.levels[-1])

    def learn(self, window: TrainingSet, newest: Newest) -> None:
        then = self.scaler.labs(window.levels_then[-1]) if newest.unseen else self._levels
        target = self.scaler.labs(newest.value) - float(self._base(then))
        self._lssvm.add(self._features(self.scaler.scaled(newest.profiles), then)[0], newest.time, target, newest.trust)
        self._levels = self.scaler.labs(window.levels[-1])

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        gaps = self._lssvm.predict(self._features(self.scaler.scaled(profiles), self._levels), times)
        return self.scaler.undo(gaps + float(self._base(self._levels)))

    def split(self, times: NDArray[np.int64], before: Floats, after: Floats) -> Floats:
        start, end = (self._features(self.scaler.scaled(each), self._levels) for each in (before, after))
        parts = self._lssvm.split(start, end)[:, : end.shape[1] - self._LEVELS] * self.scaler.lab_unit
        return np.asarray(parts.reshape(len(times), len(self.inputs), -1).sum(axis=2))

    @property
    def bias(self) -> float:
        return self._lssvm.bias * self.scaler.lab_unit

    @abstractmethod
    def _prepare(self, window: TrainingSet, scaled: Floats) -> tuple[Floats, Floats]:
        """Learns what `_signals` needs. Gives the window's signals, and a first guess of each feature's relevance."""

    @abstractmethod
    def _signals(self, scaled: Floats) -> Floats:
        """By profile and input: the few numbers that it sees of that input."""

    def _features(self, scaled: Floats, levels: Floats) -> Floats:
        return self._with_levels(self._signals(scaled), levels)

    def _with_levels(self, signals: Floats, levels: Floats) -> Floats:
        return beside(flat(signals), levels[..., : self._LEVELS]) if self._LEVELS else flat(signals)

    def _base(self, levels: Floats) -> Any:
        return 0.0


class StreamingLSSVM(_Streaming):
    """Learns the lab's level from bands of each input's profile."""

    def _prepare(self, window: TrainingSet, scaled: Floats) -> tuple[Floats, Floats]:
        signals = self._signals(scaled)
        _, inputs, bands = signals.shape
        by_band = np.tile(1 / np.arange(1.0, bands + 1), inputs)
        return signals, np.append(_INPUTS_RELEVANCE * by_band / (by_band.sum() or 1.0), np.full(GREY, _LAB_RELEVANCE))

    def _signals(self, scaled: Floats) -> Floats:
        return coarse(scaled, BANDS)


class PresentLSSVM(_Streaming):
    """Learns the lab's level from the present inputs alone. With so few features, it can follow sharper curves."""

    _LEVELS = 0

    def _prepare(self, window: TrainingSet, scaled: Floats) -> tuple[Floats, Floats]:
        self.scaler = self.scaler.of_present()
        inputs = len(self.scaler.inputs)
        return self._signals(scaled), np.full(inputs, _PRESENT_RELEVANCE / max(inputs, 1))

    def _signals(self, scaled: Floats) -> Floats:
        return scaled[:, :, :1]


class ResponseLSSVM(_Streaming):
    """Learns the lab's level from the inputs as they act on it, so that it can add how they act together.

    It sees each input now, through the process model's response, and through a regression on free lags. The last can
    follow a change of an input as well as its level.
    """

    def __init__(self, window: TrainingSet, keep: int | None = None, *, outlier: float, setup: Setup) -> None:
        process, inputs = process_model_of(window, keep, setup), window.present.shape[1]
        self._shapes, self._sizes = process.shapes(inputs), np.zeros(inputs)
        self._sizes[process.inputs] = process.parts(window.profiles()).std(axis=0)
        super().__init__(window, keep, outlier=outlier)

    def _prepare(self, window: TrainingSet, scaled: Floats) -> tuple[Floats, Floats]:
        free, (_, inputs, lags) = FreeLags(self.scaler, window, scaled), scaled.shape
        now = np.eye(1, lags).repeat(inputs, axis=0)
        self._filters = np.stack([now, self._shapes[self.scaler.inputs], free.filters], axis=2)
        signals = self._signals(scaled)
        signals[:, :, -1] = free.held_out_signals()
        sizes, even = self._sizes[self.scaler.inputs] + 1e-12, np.ones(inputs) / max(inputs, 1)
        shares = np.column_stack([even, (2 * sizes / sizes.sum() + even) / 3, (2 * free.shares + even) / 3])
        return signals, np.append(shares * _RESPONSE_SHARES, np.full(GREY, _LAB_RELEVANCE))

    def _signals(self, scaled: Floats) -> Floats:
        by_input: Floats = scaled.swapaxes(0, 1) @ self._filters
        return by_input.swapaxes(0, 1)


class StreamingGreyLSSVM(_Streaming):
    """GM(1,1) carries the lab's level and trend forward, and the LS-SVM learns what that misses.

    It sees each input now, at a relevance that starts from its grey relational degree, and through its dead time.
    """

    _LEVELS = LEVELS

    def _prepare(self, window: TrainingSet, scaled: Floats) -> tuple[Floats, Floats]:
        free = FreeLags(self.scaler, window, scaled)
        self._filters, even = free.filters, _EVEN_SHARE / max(len(free.shares), 1)
        degrees = relational_degrees(self.scaler, window) ** _DEGREE_POWER + 1e-6
        inputs = _INPUTS_RELEVANCE / 2 * np.column_stack([degrees / degrees.sum(), free.shares + even]).ravel()
        return self._signals(scaled), np.concatenate([inputs, np.full(GREY, _LAB_RELEVANCE), [_GREY_RELEVANCE]])

    def _signals(self, scaled: Floats) -> Floats:
        return np.dstack([scaled[:, :, 0], np.vecdot(scaled, self._filters)])

    def _base(self, levels: Floats) -> Any:
        return levels.T[GREY]

    @property
    def bias(self) -> float:
        return math.nan  # GM(1,1)'s level has taken it up


class LiteralGreyLSSVM(ScaledModel):
    """Accumulates the last samples' inputs and labs, fits an LS-SVM to the sums, and differences its forecast back."""

    def __init__(self, window: TrainingSet, keep: int | None = None) -> None:
        self.scaler = choose_inputs(window, keep)
        self._tuning = tune(*self._sums(window))
        self.learn(window)

    def learn(self, window: TrainingSet, newest: Newest | None = None) -> None:
        inputs, labs = self._sums(window)
        solution = solve(inputs, labs, self._tuning.width, self._tuning.gamma)
        self._lssvm = Expansion(inputs, solution.alpha, solution.bias, self._tuning.width)
        self._sum, self._fitted = inputs[-1], float(self._lssvm(inputs[-1:])[0])

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        return self.scaler.undo(self._lssvm(self._sum + self._positive(profiles)) - self._fitted)

    def _sums(self, window: TrainingSet) -> tuple[Floats, Floats]:
        rows = np.flatnonzero(window.newest)[-_ACCUMULATED:]
        return self._positive(window.profiles(rows)).cumsum(axis=0), self.scaler.labs(window.values[rows]).cumsum()

    def _positive(self, profiles: Floats) -> Floats:
        """The present inputs from 0 to 1, as accumulation needs, and a 1 that accumulates to the sample's number."""
        low, high = self.scaler.low[:, 0], self.scaler.high[:, 0]
        return beside((self.scaler.scaled(profiles)[:, :, 0] - low) / (high - low), np.ones(1))
