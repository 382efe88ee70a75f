"""Linear regression on lagged inputs and recent labs: fitted afresh now and then, and recursively in between."""

import math

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.online.contract import ScaledModel
from tagcast.models.online.members.ridge import HUBER, RecursiveFit, regress
from tagcast.models.online.members.selection import MOST_INPUTS, choose_inputs
from tagcast.models.online.training.features import Newest, beside, flat
from tagcast.models.online.training.history import GREY, TrainingSet

_MOST_GROWTH = 16.0  # of a new row's weight, should a refit be long overdue
_PAST_DRIFT = 0.01  # the weight of rows from before a drift


class RecursiveRegression(ScaledModel):
    """Bayesian ridge regression that learns each result. With no step size to set, it cannot diverge.

    It uses only the strongest `most_inputs`.
    """

    def __init__(
        self, window: TrainingSet, keep: int | None = None, *, half_life: float = 200.0, most_inputs: int = MOST_INPUTS
    ) -> None:
        self.scaler = choose_inputs(window, keep, most_inputs)
        self._growth = 2 ** (1 / half_life)
        inputs = self.scaler.scaled(window.profiles())
        rows = beside(flat(inputs), self.scaler.labs(window.levels_then[:, :GREY]), np.ones(1))
        _, count, lags = inputs.shape
        fit = regress(rows, self.scaler.labs(window.targets()), window.weights(half_life, _PAST_DRIFT), count, lags)
        self._fit, self._noise, self._weight = RecursiveFit(fit.slopes, fit.covariance), fit.noise, 1.0
        self._fold_constant(window)

    def learn(self, window: TrainingSet, newest: Newest) -> None:
        levels = self.scaler.labs(window.levels_then[-1, :GREY])
        row = np.concatenate([self.scaler.scaled(newest.profiles).ravel(), levels, [1.0]])
        error, gain, variance = self._fit.innovation(row, self.scaler.labs(newest.value))
        # Giving each new row more weight forgets the old ones, without winding up the covariance.
        self._weight = min(self._weight * self._growth, _MOST_GROWTH)
        excess = abs(error) / (HUBER * math.sqrt(self._noise + variance))
        self._fit.update(error, gain, variance + self._noise * max(1.0, excess) / (self._weight * newest.trust))
        self._fold_constant(window)

    def predict(self, times: NDArray[np.int64], profiles: Floats) -> Floats:
        values: Floats = flat(self.scaler.scaled(profiles)) @ self._input_slopes + self._constant
        return values

    def split(self, times: NDArray[np.int64], before: Floats, after: Floats) -> Floats:
        changes = self.scaler.scaled(after) - self.scaler.scaled(before)
        return np.asarray(np.vecdot(changes, self._input_slopes.reshape(changes.shape[1:])))

    def _fold_constant(self, window: TrainingSet) -> None:
        """Folds everything that stays the same until the next result into one constant."""
        of_inputs, of_levels = self._fit.slopes[: -GREY - 1], self._fit.slopes[-GREY - 1 : -1]
        constant = float(self.scaler.labs(window.levels[-1, :GREY]) @ of_levels + self._fit.slopes[-1])
        self._input_slopes, self._constant = of_inputs * self.scaler.lab_unit, self.scaler.undo(constant)
        if not math.isfinite(self._constant):
            raise FloatingPointError("the regression has lost its precision")
