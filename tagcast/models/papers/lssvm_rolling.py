"""An LS-SVM on a rolling window, where adding or dropping a sample costs O(n²)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tagcast.models.arrays import ModelError, as_series, check_counts, check_positive
from tagcast.models.base import Floats
from tagcast.models.papers.kernel import LEAST_EXPONENT, Expansion
from tagcast.models.papers.rolling_system import RollingSystem


class RollingLSSVM:
    """An LS-SVM with an RBF kernel that learns sample by sample. Inputs are used as given: scale them first.

    With `window`, adding to a full window drops the oldest sample.

    >>> model = RollingLSSVM(width=1.0, gamma=1000.0, window=3)
    >>> for x in range(5):
    ...     model.add([x], x * x)
    >>> len(model), model.predict_array(np.array([[3.0]])).round(1)
    (3, array([9.]))
    """

    def __init__(self, width: float, gamma: float, window: int | None = None) -> None:
        check_positive(width=width, gamma=gamma)
        if window is not None:
            check_counts(1, window=window)
        self.width, self.gamma, self.window = width, gamma, window
        self._inputs: Floats = np.empty((0, 0))
        self._system = RollingSystem()
        self._expansion: Expansion | None = None

    def __len__(self) -> int:
        return len(self._system)

    def add(self, x: ArrayLike, y: float, weight: float = 1.0) -> None:
        """Learns one sample. One that is refused changes nothing."""
        row, value = np.array(as_series(x, "inputs")), as_series([y], "lab result")
        check_positive(weight=weight)
        if len(self) and len(row) != self._inputs.shape[1]:
            raise ModelError(f"this sample has {len(row)} inputs, but the earlier ones have {self._inputs.shape[1]}")
        if len(self) == self.window:
            self.drop()
        held = self._inputs.reshape(len(self), len(row))
        column = np.exp(np.maximum(((held - row) ** 2).sum(axis=1) / (-2 * self.width**2), LEAST_EXPONENT))
        link = self._system.link(column)
        self._system.add(link, math.sqrt(max(1 - float(link @ link), 0.0) + 1 / (self.gamma * weight)), value[0])
        self._inputs = np.vstack([held, row])
        self._expansion = None

    def drop(self) -> None:
        """Forgets the oldest sample."""
        if not len(self):
            raise ModelError("there is no sample to drop")
        self._system.drop_oldest()
        self._inputs = self._inputs[1:]
        self._expansion = None

    @property
    def expansion(self) -> Expansion:
        """The model as it is now, with its `alpha` and `bias`. Later updates leave it unchanged."""
        if self._expansion is None:
            if not len(self):
                raise ModelError("add a sample before predicting")
            of_ones, of_target = self._system.solve(np.ones(len(self))), self._system.solve()
            bias = float(of_target.sum() / of_ones.sum())
            self._expansion = Expansion(self._inputs, of_target - bias * of_ones, bias, self.width)
        return self._expansion

    def predict_array(self, X: Floats) -> Floats:
        """A value per row of a 2-D array. A row's result does not depend on the other rows."""
        return self.expansion(X)
