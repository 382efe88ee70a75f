"""The streaming LS-SVMs: plain, grey, and the paper's literal grey recipe."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.kernel import Expansion, solve, tune
from tagcast.models.online.features import BANDS, beside, coarse, flat
from tagcast.models.online.history import GREY, TrainingSet
from tagcast.models.online.selection import choose_inputs, dead_time_filters, relational_degrees
from tagcast.models.online.tuned_lssvm import TunedLSSVM

_MOST_SAMPLES = 800  # should a refit be long overdue
_SAMPLES = 416  # at a fit; memory grows with their square
_ACCUMULATED = 30  # samples of the literal recipe, which is made for short series
# First guesses of relevance, which tuning refines: all inputs together, each recent lab, and GM(1,1)'s level.
_INPUTS_RELEVANCE, _LAB_RELEVANCE, _GREY_RELEVANCE = 0.5, 0.03, 0.2
_DEGREE_POWER = 4  # relational degrees lie close together, and a power spreads them
_EVEN_SHARE = 0.1  # of the relevance, spread over all inputs so that tuning can raise any


class _Streaming(ABC):
    """Learns the gap between the lab and `_base`, from `_features` and the lab's recent levels."""

    def __init__(self, window: TrainingSet, keep: int | None = None) -> None:
        self.scaler = choose_inputs(window, keep)
        relevance = self._prepare(window, self.scaler.scaled(window.profiles))
        window = window[-_SAMPLES:]
        gaps = np.diff(np.unique(window.times)).astype(np.float64)
        self._origin, self._gap = int(window.times[-1]), float(np.median(gaps)) if gaps.size else 1.0
        rows = self._rows(window.profiles, window.levels_then)
        target = self.scaler.labs(window.targets()) - self._base(window.levels_then)
        self._lssvm = TunedLSSVM(rows, self._clock(window.times), target, window.weights(np.inf), relevance)
        self._levels = window.levels[-1].copy()

    def learn(self, window: TrainingSet) -> None:
        if len(self._lssvm) < _MOST_SAMPLES:
            then = window.levels_then[-1]
            target = float(self.scaler.labs(window.values[-1]) - self._base(then))
            row = self._rows(window.profiles[-1:], then)[0]
            self._lssvm.add(row, float(self._clock(window.times[-1])), target, float(window.trust[-1]))
        self._levels = window.levels[-1].copy()

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        gaps = self._lssvm.predict(self._rows(profiles, self._levels), self._clock(times))
        return self.scaler.undo(gaps + self._base(self._levels))

    @property
    def bias(self) -> float:
        return self._lssvm.bias * self.scaler.lab_unit

    def _clock(self, times: NDArray[np.int64]) -> Floats:
        return (times - self._origin) / self._gap

    @abstractmethod
    def _prepare(self, window: TrainingSet, scaled: Floats) -> Floats:
        """Learns what `_rows` needs. Returns a first guess of the relevance of each of its columns."""

    @abstractmethod
    def _rows(self, profiles: Floats, levels: Floats) -> Floats: ...

    @abstractmethod
    def _base(self, levels: Floats) -> Floats | float: ...


class StreamingLSSVM(_Streaming):
    """Learns the lab's level from bands of each input's profile."""

    def _prepare(self, window: TrainingSet, scaled: Floats) -> Floats:
        _, inputs, bands = coarse(scaled[:1], BANDS).shape
        relevance = np.tile(1 / np.arange(1.0, bands + 1), inputs)
        return np.append(_INPUTS_RELEVANCE * relevance / (relevance.sum() or 1.0), np.full(GREY, _LAB_RELEVANCE))

    def _rows(self, profiles: Floats, levels: Floats) -> Floats:
        return beside(flat(coarse(self.scaler.scaled(profiles), BANDS)), self.scaler.labs(levels[..., :GREY]))

    def _base(self, levels: Floats) -> float:
        return 0.0


class StreamingGreyLSSVM(_Streaming):
    """GM(1,1) carries the lab's level and trend forward, and the LS-SVM learns what that misses.

    It sees each input now, at a relevance that starts from its grey relational degree, and through its dead time.
    """

    def _prepare(self, window: TrainingSet, scaled: Floats) -> Floats:
        self._filters, shares = dead_time_filters(self.scaler, window, scaled)
        degrees = relational_degrees(self.scaler, window) ** _DEGREE_POWER + 1e-6
        inputs = np.append(degrees / degrees.sum(), shares + _EVEN_SHARE / max(len(shares), 1))
        return np.concatenate([_INPUTS_RELEVANCE / 2 * inputs, np.full(GREY, _LAB_RELEVANCE), [_GREY_RELEVANCE]])

    def _rows(self, profiles: Floats, levels: Floats) -> Floats:
        scaled = self.scaler.scaled(profiles)
        return beside(beside(scaled[:, :, 0], np.vecdot(scaled, self._filters)), self.scaler.labs(levels))

    def _base(self, levels: Floats) -> Floats:
        return self.scaler.labs(levels[..., GREY])


class LiteralGreyLSSVM:
    """Accumulates the last samples' inputs and labs, fits an LS-SVM to the sums, and differences its forecast back."""

    def __init__(self, window: TrainingSet, keep: int | None = None) -> None:
        self.scaler = choose_inputs(window, keep)
        self._tuning = tune(*self._sums(window))
        self.learn(window)

    def learn(self, window: TrainingSet) -> None:
        inputs, labs = self._sums(window)
        solution = solve(inputs, labs, self._tuning.width, self._tuning.gamma)
        self._lssvm = Expansion(inputs, solution.alpha, solution.bias, self._tuning.width)
        self._sum, self._fitted = inputs[-1], self._lssvm(inputs[-1:])[0]

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        return self.scaler.undo(self._lssvm(self._sum + self._positive(profiles)) - self._fitted)

    def _sums(self, window: TrainingSet) -> tuple[Floats, Floats]:
        rows = np.flatnonzero(window.newest)[-_ACCUMULATED:]
        return self._positive(window.profiles[rows]).cumsum(axis=0), self.scaler.labs(window.values[rows]).cumsum()

    def _positive(self, profiles: Floats) -> Floats:
        """The present inputs from 0 to 1, as accumulation needs, and a 1 that accumulates to the sample's number."""
        low, high = self.scaler.low[:, 0], self.scaler.high[:, 0]
        return beside((self.scaler.scaled(profiles)[:, :, 0] - low) / (high - low), np.ones(1))
