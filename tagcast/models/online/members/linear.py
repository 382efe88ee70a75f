"""Linear regression on lagged inputs and recent labs: fitted afresh now and then, and recursively in between."""

import math

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.online.contract import ScaledModel
from tagcast.models.online.members.ridge import HUBER, RecursiveFit, regress
from tagcast.models.online.members.selection import MOST_INPUTS, choose_inputs
from tagcast.models.online.training.features import Newest, Profiles, beside, flat
from tagcast.models.online.training.history import GREY, TrainingSet

_MOST_GROWTH = 16.0  # of a new row's weight, should a refit be long overdue
_DRIFT_COLUMN = 0.1  # in a model of changes the constant is a steady drift, which is unlikely
_MOST_ANCHORS, _FADED = 40, 0.02  # an average of the last labs ends at this many, or at this weight


class RecursiveRegression(ScaledModel):
    """Bayesian ridge regression that learns each result. With no step size to set, it cannot diverge.

    bias_gain: 0 models the lab's level. Otherwise it models the gap to an average of the last labs, from the inputs'
        gaps to their values at those labs. That is a model plus a bias which takes up this share of each error.
    past_drift: the weight of rows from before a drift.
    most_inputs: it uses only this many, the strongest.
    """

    def __init__(
        self,
        window: TrainingSet,
        keep: int | None = None,
        *,
        bias_gain: float = 0.0,
        half_life: float = 200.0,
        past_drift: float = 1.0,
        most_inputs: int = MOST_INPUTS,
    ) -> None:
        self.scaler = choose_inputs(window, keep, most_inputs)
        self._growth = 2 ** (1 / half_life)
        self._memory = _memory(bias_gain)
        # What follows the inputs in a row: the recent labs, the long-run mean, and a constant.
        self._blank = np.append(np.zeros(GREY + 1), _DRIFT_COLUMN if bias_gain else 1.0)
        self._anchored = np.append(np.ones(GREY + 1), 0.0)
        inputs = self.scaler.scaled(window.profiles())
        anchors = self._anchors(window, np.arange(len(window)) - window.unseen)
        tails = self._tails(self.scaler.labs(window.levels_then), anchors[:, -1:])
        rows = beside(flat(inputs) - anchors[:, :-1], tails)
        target = self.scaler.labs(window.targets()) - anchors[:, -1]
        _, count, lags = inputs.shape
        fit = regress(rows, target, window.weights(half_life, past_drift), count, lags)
        self._fit, self._noise, self._weight = RecursiveFit(fit.slopes, fit.covariance), fit.noise, 1.0
        # The samples that the average is of, newest first.
        self._latest = self._table(window, window.latest(np.array([len(window)]), len(self._memory))[0])
        self._fold_constant(self.scaler.labs(window.levels[-1]))

    def learn(self, window: TrainingSet, newest: Newest) -> None:
        inputs, lab = newest.scaled(self.scaler).ravel(), self.scaler.labs(newest.value)
        anchor, tail = self._anchor, self._tail
        if newest.unseen:
            anchor = self._anchors(window, np.array([len(window) - 1 - newest.unseen]))[0]
            tail = self._tails(self.scaler.labs(window.levels_then[-1]), anchor[-1])
        row = np.concatenate([inputs - anchor[:-1], tail])
        error, gain, variance = self._fit.innovation(row, lab - float(anchor[-1]))
        # Giving each new row more weight forgets the old ones, without winding up the covariance.
        self._weight = min(self._weight * self._growth, _MOST_GROWTH)
        excess = abs(error) / (HUBER * math.sqrt(self._noise + variance))
        self._fit.update(error, gain, variance + self._noise * max(1.0, excess) / (self._weight * newest.trust))
        if len(self._latest) and window.newest[-1]:
            self._latest[1:] = self._latest[:-1]
            self._latest[0, :-1], self._latest[0, -1] = inputs, lab
        self._fold_constant(self.scaler.labs(window.levels[-1]))

    def predict(self, times: NDArray[np.int64], profiles: Profiles) -> Floats:
        values: Floats = flat(profiles.scaled(self.scaler)) @ self._input_slopes + self._constant
        return values

    def split(self, times: NDArray[np.int64], before: Profiles, after: Profiles) -> Floats:
        changes = after.scaled(self.scaler) - before.scaled(self.scaler)
        return np.asarray(np.vecdot(changes, self._input_slopes.reshape(changes.shape[1:])))

    @property
    def bias(self) -> float:
        """What the inputs leave unexplained of the last labs. NaN for a model of the level, which has none."""
        gap = self._anchor[-1] * self.scaler.lab_unit - self._anchor[:-1] @ self._input_slopes
        return float(gap) if len(self._memory) else math.nan

    def _fold_constant(self, levels: Floats) -> None:
        """Folds everything that stays the same until the next result into one constant."""
        self._anchor = anchor = self._memory.dot(self._latest)
        self._tail = self._tails(levels, anchor.item(-1))
        slopes, others = self._fit.slopes[: len(anchor) - 1], self._fit.slopes[len(anchor) - 1 :]
        constant = float(anchor[-1] + self._tail @ others - anchor[:-1] @ slopes)
        self._input_slopes, self._constant = slopes * self.scaler.lab_unit, self.scaler.undo(constant)
        if not math.isfinite(self._constant):
            raise FloatingPointError("the regression has lost its precision")

    def _table(self, window: TrainingSet, rows: slice | NDArray[np.intp]) -> Floats:
        """The inputs of these results, and last their labs."""
        inputs = self.scaler.scaled(window.profiles(rows))
        return beside(flat(inputs), self.scaler.labs(window.values[rows, None]))

    def _tails(self, levels: Floats, anchor: Floats | float) -> Floats:
        """The columns after the inputs."""
        tails: Floats = self._blank - anchor * self._anchored
        tails[..., :GREY] += levels[..., :GREY]
        return tails

    def _anchors(self, window: TrainingSet, known: NDArray[np.int64]) -> Floats:
        """For each number of known results, the inputs' and (last) the lab's average over the latest of them."""
        if not len(self._memory):
            return np.zeros((len(known), self._table(window, slice(0)).shape[1]))
        rows = window.latest(known, len(self._memory))
        table = self._table(window, rows[0])[None] if len(known) == 1 else self._table(window, slice(None))[rows]
        return self._memory @ table


def _memory(gain: float) -> Floats:
    """The weights of an exponential average, newest first, cut off where they fade."""
    if not gain:
        return np.zeros(0)
    weights = (1 - gain) ** np.arange(_MOST_ANCHORS)
    weights = weights[weights > _FADED]
    return weights / float(weights.sum())
